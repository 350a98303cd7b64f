"""This module tracks which threads the project started, which died of an exception, and which wait."""

from __future__ import annotations

import _thread
import sys
import threading
import traceback
import weakref
from _thread import get_ident
from collections.abc import Callable
from time import monotonic, sleep
from types import FrameType
from typing import Any

from . import journal
from .journal import Stack, wrap

_GRACE_SECONDS = 0.25 * journal.SETTINGS["scale"]
_ORIGIN_DEPTH = 16


class UntimedWait:
    """Only another thread can end an untimed wait: for a lock, a thread, or work for an idle loop."""

    def __init__(self, target: object) -> None:
        self.target = target


waiting: dict[int, UntimedWait] = {}
# This maps each thread to the stack that started it, and to whether the project's code did so directly.
_started: weakref.WeakKeyDictionary[threading.Thread, tuple[Stack, bool]] = weakref.WeakKeyDictionary()


class Lock:
    """This lock says who holds it and who waits. Conditions, events and queues are built on it."""

    _make: Callable[[], Any] = staticmethod(_thread.allocate_lock)

    def __init__(self) -> None:
        self._lock = self._make()
        self.holder: int | None = None

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not blocking or timeout != -1:
            acquired = self._lock.acquire(blocking, timeout)
        else:
            acquired = self._lock.acquire(False) or _wait(self, self._lock.acquire)
        if acquired:
            self.holder = get_ident()
        return bool(acquired)

    __enter__ = acquire

    def release(self) -> None:
        self._lock.release()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_lock"), name)


class _ReentrantLock(Lock):
    _make = staticmethod(_thread.RLock)

    def _acquire_restore(self, state: object) -> None:
        """Take the lock back for a condition, after its wait."""
        _wait(self, lambda: self._lock._acquire_restore(state))
        self.holder = get_ident()


def watch() -> None:
    for name, kind in (("Lock", Lock), ("_allocate_lock", Lock), ("_CRLock", _ReentrantLock)):
        setattr(threading, name, kind)
    wrap(threading.Thread, "start")(_start)
    wrap(threading.Thread, "join")(_join)
    wrap(threading.Thread, "_bootstrap_inner")(_bootstrap)
    track_origins()


def track_origins() -> None:
    sys.set_coroutine_origin_tracking_depth(_ORIGIN_DEPTH)


def alive() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread in _started]


def is_idle_worker(frame: FrameType) -> bool:
    """Return whether the frame is an executor's thread between jobs. Python ends those itself at exit."""
    return frame.f_code.co_name == "_worker" and frame.f_code.co_filename.endswith("futures/thread.py")


def report_leaks() -> bool:
    """Report the threads that still run, and return whether one would keep Python from exiting."""
    until = monotonic() + _GRACE_SECONDS
    leaked = _find_leaked()
    while leaked and monotonic() < until:
        sleep(0.01)
        leaked = _find_leaked()
    for thread in leaked:
        message = "a thread was still running after the last test"
        journal.defect("leaked-thread", message, [("started", _started[thread][0])], silent=True)
    return not all(thread.daemon for thread in leaked)


def raised_at(error: BaseException) -> Stack:
    steps = list(traceback.walk_tb(error.__traceback__))[::-1]
    return journal.own((frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in steps)


def describe(error: BaseException) -> str:
    return traceback.format_exception_only(type(error), error)[-1].strip()[:200]


def _find_leaked() -> list[threading.Thread]:
    """Return the threads that still run. A library's own daemon, such as a queue's feeder, is no leak."""
    stacks = sys._current_frames()
    leaked = []
    for thread in alive():
        frame = stacks.get(thread.ident or 0)
        if not frame or is_idle_worker(frame):
            continue
        _, is_started_by_project = _started[thread]
        if is_started_by_project or not thread.daemon or journal.own_stack(frame):
            leaked.append(thread)
    return leaked


def _wait(target: object, block: Callable[[], Any]) -> Any:
    waiting[get_ident()] = UntimedWait(target)
    try:
        return block()
    finally:
        waiting.pop(get_ident(), None)


def _start(original: Callable[..., None], thread: threading.Thread) -> None:
    caller = sys._getframe(2)
    started = journal.own_stack(caller)
    if started:
        _started[thread] = started, bool(journal.own([journal.site(caller)]))
        journal.window.saw(len(alive()) + 2, threads=True)  # Add the new thread and the main one.
    original(thread)


def _join(original: Callable[..., None], thread: threading.Thread, timeout: float | None = None) -> None:
    if timeout is None:
        _wait(thread, lambda: original(thread))
    else:
        original(thread, timeout)


def _bootstrap(original: Callable[..., None], thread: Any) -> None:
    excepthook = thread._invoke_excepthook

    def on_exception(thread: threading.Thread) -> None:
        error = sys.exc_info()[1]
        if isinstance(error, Exception) and thread in _started:
            accesses = [("raised", raised_at(error)), ("thread started", _started[thread][0])]
            journal.defect("lost-exception", f"a thread died of {describe(error)}", accesses)
        excepthook(thread)

    thread._invoke_excepthook = on_exception
    track_origins()
    journal.trace_calls(shared=threading._trace_hook is not None)  # type: ignore[attr-defined]
    original(thread)
