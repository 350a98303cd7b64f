"""Checks, for a replay, the tools that may be shims. No file says which version such a tool would pick."""

import os

from arena.replay import ToolAnswer


def versions_hold(answers: list[ToolAnswer]) -> bool:
    """Return whether each tool still gives its answer. With none to ask, this imports nothing."""
    if not answers:
        return True
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(answers)) as pool:
        return all(pool.map(_is_unchanged, answers))


def _is_unchanged(answer: ToolAnswer) -> bool:
    from pathlib import Path

    from arena.workspace.versions import ask_version

    program, cwd, env, inherited, said = answer
    # The run kept the credentials of its stores from the program, and so does this.
    base = {name: os.environ[name] for name in inherited if name in os.environ}
    return ask_version(program, Path(cwd), env, base) == said
