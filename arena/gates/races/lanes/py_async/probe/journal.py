"""The journal tells the lane of this process's defects, the touched functions that ran, and parallelism."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator

# The probe binds each function that it calls as it loads, since a test may patch the module later.
from json import dumps, load
from os import close, getpid, read, write
from os import open as open_file
from os.path import realpath
from types import FrameType
from typing import Any

# A site is a file, a line and a function.
Site = tuple[str, int, str]
# A stack has its innermost site first.
Stack = list[Site]

HERE = os.path.dirname(__file__)
with open(os.path.join(HERE, "settings.json"), encoding="utf-8") as _file:
    SETTINGS = load(_file)
_FOLDER = os.environ["ARENA_RACE_RUN"]
_TOUCHED = frozenset(SETTINGS["touched"])
_FUNCTIONS = frozenset((file, *function) for file in _TOUCHED for function in SETTINGS["touched"][file])
_unseen_spawn_lines = {file: set(lines) for file, lines in SETTINGS["spawns"].items()}

# This holds the site that defines the running test, if there is one. It is added to the end of each stack,
# since a task's own stack does not reach the test.
test: Stack = []


def record(kind: str, /, **fields: object) -> None:
    descriptor = open_file(f"{_FOLDER}/journal.{getpid()}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    write(descriptor, dumps({"record": kind, **fields}).encode() + b"\n")
    close(descriptor)


def defect(kind: str, message: str, accesses: Iterable[tuple[str, Stack]], *, silent: bool = False) -> None:
    record("defect", kind=kind, message=message, accesses=list(accesses), silent=silent)


def thread_facts(name: str) -> list[bytes]:
    """Return the fields of a file below /proc, after the program's name if it has one.

    The list is empty on a system other than Linux.
    """
    try:
        descriptor = open_file(f"/proc/{name}", os.O_RDONLY)
        try:
            return read(descriptor, 1024).rpartition(b")")[2].split()
        finally:
            close(descriptor)
    except OSError:
        return []


def wrap(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Return a decorator that replaces `owner.name`. The replacement's first argument is the original."""

    def install(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        setattr(
            owner,
            name,
            functools.wraps(original)(lambda *args, **named: replacement(original, *args, **named)),
        )

    return install


@functools.cache
def _own_path(filename: str) -> str | None:
    path = realpath(filename)
    if path in _TOUCHED:
        return path
    foreign = filename.startswith(("<", HERE)) or "/site-packages/" in path
    if path.startswith(SETTINGS["top"].rstrip("/") + "/") and not foreign:
        return path
    return None


@functools.cache
def touched_path(filename: str) -> str | None:
    path = _own_path(filename)
    if path in _TOUCHED:
        return path
    return None


def own(sites: Iterable[Site]) -> Stack:
    """Return these sites and then the running test's, or nothing if none is in the project's own code."""
    stack = [place for place in sites if not place[0].startswith(HERE)]
    if first_own(stack):
        return stack + test
    return []


def first_own(stack: Stack) -> Site | None:
    return next((place for place in stack if _own_path(place[0])), None)


def frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def site(frame: FrameType) -> Site:
    return frame.f_code.co_filename, frame.f_lineno or frame.f_code.co_firstlineno, frame.f_code.co_name


def own_stack(frame: FrameType | None) -> Stack:
    return own(map(site, frames(frame)))


class _Window:
    """A window is one test, or a whole process without pytest.

    A window's parallelism counts once it enters touched code. `told` holds the highest parallelism that has
    been recorded so far, and whether threads were seen.
    """

    def __init__(self) -> None:
        self.entered: set[Site] = set()
        self.told = (0, False)
        self.may_trace = True
        self.begin(alive=1)

    def begin(self, alive: int) -> None:
        self.is_open = True
        self.peak = alive
        self.has_threads = alive > 1
        self.reached: bool = not _FUNCTIONS

    def end(self) -> None:
        self.saw(1)
        self.is_open = False

    def saw(self, alive: int, *, threads: bool = False) -> None:
        self.peak = max(self.peak, alive)
        self.has_threads = self.has_threads or threads
        news = (max(self.peak, self.told[0]), self.has_threads or self.told[1])
        if self.is_open and self.reached and news != self.told:
            self.told = news
            record("watched", parallelism=self.peak, can_perturb=self.has_threads and self.may_trace)
            if self.has_threads and not self.may_trace:
                record("note", text="threads were not perturbed: that would displace another tracer")

    def enter(self, function: Site) -> None:
        # Code that runs during an import, outside any test, does not count. A module's own body does.
        if self.is_open or function[2] == "<module>":
            if function not in self.entered and function in _FUNCTIONS:
                self.entered.add(function)
                record("entered", lines=[function[:2]])
            if not self.reached:
                self.reached = True
                self.saw(1)


window = _Window()


def on_event(frame: FrameType, event: str, _: object) -> None:
    if event != "call":
        return
    path = touched_path(frame.f_code.co_filename)
    if path:
        window.enter((path, frame.f_code.co_firstlineno, frame.f_code.co_name))
    if frame.f_back:
        _note_call_from(frame.f_back)


def _note_call_from(caller: FrameType) -> None:
    """Record a spawn by the call that it makes. Line events would displace coverage.py's tracer."""
    path = touched_path(caller.f_code.co_filename)
    if path and caller.f_lineno in _unseen_spawn_lines[path]:
        _unseen_spawn_lines[path].discard(caller.f_lineno)
        record("ran", lines=[(path, caller.f_lineno)])


def trace_calls(*, shared: bool = False) -> None:
    """Watch the calls that this thread makes.

    Tracing is cheaper than profiling. Profiling is used if another tracer, such as coverage.py's, is set or
    is about to be (`shared`).
    """
    if shared or sys.gettrace() not in (None, on_event):
        sys.setprofile(on_event)
    else:
        sys.settrace(on_event)
