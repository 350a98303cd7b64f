"""This module records the files that a language's code reads in the arena's own, untraced process.

To compile a page, a language may read a manifest or list installed packages. The page's pass depends on those
reads as it does on what its programs read.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from arena.access import Access, Accesses

_LISTING_EVENTS = ("os.listdir", "os.scandir")
_current = threading.local()


class OwnReads:
    """This class collects what one thread has read below one directory."""

    def __init__(self, directory: Path) -> None:
        self._prefix = os.path.join(directory, "")
        self._files: dict[str, Access] = {}
        self._listings: set[str] = set()

    @property
    def accesses(self) -> Accesses:
        return Accesses(files=self._files, listings=frozenset(self._listings))

    def add(self, event: str, path: str) -> None:
        path = os.path.abspath(path)
        if not f"{path}/".startswith(self._prefix) or not _is_called_by_a_language():
            return
        if not os.path.exists(path):
            self._files[path] = Access.ABSENT
        elif event in _LISTING_EVENTS:
            self._files[path] = Access.TYPE
            self._listings.add(path)
        else:
            self._files[path] = Access.CONTENT


@contextlib.contextmanager
def record_own_reads(directory: Path) -> Iterator[OwnReads]:
    """Record what languages open or list below `directory` in this thread. A mere stat is not seen."""
    _install_hook()
    _current.reads = OwnReads(directory)
    try:
        yield _current.reads
    finally:
        _current.reads = None


@functools.cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" and event not in _LISTING_EVENTS:
        return
    reads = getattr(_current, "reads", None)
    if reads and isinstance(arguments[0], str | bytes | os.PathLike):
        reads.add(event, os.fsdecode(arguments[0]))


def _is_called_by_a_language() -> bool:
    """Return whether a language's code caused the current read.

    The import system and the sandbox read files too, but a page does not depend on those.
    """
    frame: FrameType | None = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("arena.languages."):
            return True
        if module.startswith(("importlib", "arena.run.lend", "arena.run.isolation")):
            return False
        frame = frame.f_back
    return False
