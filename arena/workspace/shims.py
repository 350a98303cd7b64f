"""Checks, for a replay, the tools that may be shims. No file says which version such a tool would pick."""

from arena.replay import ToolAnswer


def versions_hold(answers: list[ToolAnswer]) -> bool:
    """Return whether each tool still gives its answer. With none to ask, this imports nothing."""
    if not answers:
        return True
    from arena.workspace.versions import are_unchanged

    return are_unchanged(answers)
