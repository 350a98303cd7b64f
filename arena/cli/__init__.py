"""The `arena` command. This module imports little, since a replayed run needs nothing else."""

import sys
from collections.abc import Sequence

from arena.replay import ToolAnswer, identify_run, replay


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or else the process's own, and return its exit status."""
    if argv is None:
        return _run_own_process(sys.argv[1:])
    from arena.cli.commands import dispatch

    return dispatch(argv)


def _run_own_process(arguments: list[str]) -> int:
    try:
        identity = identify_run(arguments)
        if replay(identity, _versions_hold):
            return 0
    except BrokenPipeError:
        from arena.errors import reader_gone

        return reader_gone()
    except OSError:
        identity = b""  # The working directory is gone, which the command will say.

    from arena.recorder import recording
    from arena.startup import collect_rarely

    collect_rarely()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    with recording(identity):
        from arena.cli.commands import dispatch

        return dispatch(arguments)


def _versions_hold(answers: list[ToolAnswer]) -> bool:
    """Ask each tool that may be a shim again, since no file says which version it would pick."""
    if not answers:
        return True
    from arena.workspace.versions import are_unchanged

    return are_unchanged(answers)
