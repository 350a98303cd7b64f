"""This module defines the error that bad input raises, and the wording that such errors share."""

import os
import signal
import sys
from collections.abc import Iterable


class ArenaError(Exception):
    """This error reports bad usage or input. Each problem gets a line of its own, and the exit code is 2."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def did_you_mean(word: str, valid: Iterable[str]) -> str:
    """Return a sentence to append to an error, which gives the nearest valid name or else the first few."""
    import difflib

    names = sorted(set(valid))
    nearest = difflib.get_close_matches(word, names, n=1)
    if nearest:
        return f' Did you mean "{nearest[0]}"?'
    if not names:
        return ""
    ending = ", …" if len(names) > 12 else "."
    return f" Expected one of: {', '.join(names[:12])}{ending}"


def describe(error: OSError) -> str:
    """Return the file and the cause of a system error, without Python's errno prefix."""
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause


def reader_gone() -> int:
    """Return the exit code for a broken pipe. Further output is dropped, or the last flush would fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 128 + signal.SIGPIPE
