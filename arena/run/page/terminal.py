"""This module makes the pseudo-terminals on which a page gets its second try."""

import contextlib
import os
import re
import termios

from arena.regex import Regex

_ROWS_AND_COLUMNS = (24, 80)
_OUTPUT_FLAGS = 1
_LOCAL_FLAGS = 3
_CONTROL_SEQUENCE = Regex(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\0]*(?:\x07|\x1b\\)|\(B|[=>78])")


def open_terminal() -> tuple[int, int]:
    """Return the two ends of a new terminal, in the order of `os.pipe`. It does not echo or add CRs."""
    reader, writer = os.openpty()
    attributes = termios.tcgetattr(writer)
    attributes[_OUTPUT_FLAGS] &= ~termios.OPOST
    attributes[_LOCAL_FLAGS] &= ~termios.ECHO
    termios.tcsetattr(writer, termios.TCSANOW, attributes)
    termios.tcsetwinsize(writer, _ROWS_AND_COLUMNS)
    return reader, writer


def type_end_of_input(terminal: int) -> None:
    """Press Ctrl-D ahead of time, so that no command waits for a person. Each press ends only one read."""
    with contextlib.suppress(OSError):
        os.write(terminal, b"\x04" * 32)


def as_displayed(output: str) -> str:
    """Remove control sequences, and keep only the last version of a line that was redrawn."""
    pieces = re.split(r"([\n\0])", _CONTROL_SEQUENCE.sub("", output))
    return "".join(piece.rstrip("\r").rpartition("\r")[2] for piece in pieces)
