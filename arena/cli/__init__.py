"""This package implements the `arena` command.

This module imports little, because a replayed run needs nothing else.
"""

import sys
from collections.abc import Sequence

from arena.replay import RECORDING, identify_run, replay
from arena.workspace.shims import versions_hold


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or in `sys.argv` if `argv` is None, and return its exit code."""
    try:
        if argv is None:
            return _run_own_process(sys.argv[1:])
        from arena.cli.commands import dispatch
        from arena.interrupts import interruptible

        with interruptible():
            return dispatch(argv)
    except KeyboardInterrupt:
        print("arena: interrupted", file=sys.stderr)
        return 130


def _run_own_process(arguments: list[str]) -> int:
    try:
        identity = identify_run(arguments)
        if replay(identity, versions_hold, RECORDING):
            return 0
    except BrokenPipeError:
        from arena.errors import reader_gone

        return reader_gone()
    except OSError:
        identity = b""  # The working directory is gone. The command will report that.

    from arena.interrupts import interruptible

    with interruptible():
        return _run_and_record(arguments, identity)


def _run_and_record(arguments: list[str], identity: bytes) -> int:
    from arena.recorder import recording
    from arena.startup import collect_rarely

    collect_rarely()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    with recording(identity, RECORDING):
        from arena.cli.commands import dispatch

        return dispatch(arguments)
