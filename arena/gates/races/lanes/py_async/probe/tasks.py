"""This module finds asyncio's defects: an unawaited coroutine, an unretrieved exception, a blocked loop."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import inspect
import subprocess
import sys
import threading
import warnings
from _thread import get_ident
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from operator import is_not
from time import monotonic, thread_time
from types import CoroutineType, FrameType
from typing import Any

from . import journal, schedule, threads
from .journal import Site, Stack, wrap

_BLOCKED_SECONDS = 0.1 * journal.SETTINGS["scale"]
# Counting tasks takes time in proportion to their number, and this many is proof enough.
_MOST_COUNTED = 64


class _LoopTurn:
    """A loop turn is one callback. Its clock stops while the thread waits for a CPU or for the collector."""

    collecting = 0.0
    is_collecting = False

    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        self.started = monotonic()
        self.cpu = thread_time()
        self.excused = self._excused()
        self.is_starting = False
        self.stacks: tuple[Stack, Stack] = ([], [])

    def seconds(self) -> float:
        return monotonic() - self.started - (self._excused() - self.excused)

    def _excused(self) -> float:
        times = journal.thread_facts("thread-self/schedstat")
        return _LoopTurn.collecting + (int(times[1]) / 1e9 if times else 0.0)


_turns: dict[int, _LoopTurn] = {}
# Each open `pytest.warns` or `assertWarns` has a function here that returns whether it expects a warning.
expected_warnings: list[Callable[[Warning], bool]] = []


def watch() -> None:
    wrap(warnings, "_warn_unawaited_coroutine")(_on_unawaited)
    wrap(asyncio.BaseEventLoop, "call_exception_handler")(_on_unhandled)
    wrap(asyncio.BaseEventLoop, "create_task")(_create_task)
    wrap(asyncio.BaseEventLoop, "create_future")(_create_future)
    wrap(asyncio.BaseEventLoop, "run_forever")(_run_forever)
    wrap(asyncio.BaseEventLoop, "_run_once")(_run_once)
    wrap(asyncio.Handle, "_run")(_take_turn)
    gc.callbacks.append(_on_collection)


def sample(stacks: dict[int, FrameType]) -> None:
    """Note where each slow callback is. The watchdog calls this."""
    for ident, turn in list(_turns.items()):
        if not any(turn.stacks) and monotonic() - turn.started > _BLOCKED_SECONDS / 2:
            frames = list(takewhile(partial(is_not, turn.frame), journal.frames(stacks.get(ident))))
            turn.is_starting = turn.is_starting or any(map(_starts_something, frames))
            if not turn.is_starting and _turns.get(ident) is turn:
                coroutines = (frame for frame in frames if frame.f_code.co_flags & inspect.CO_COROUTINE)
                turn.stacks = (
                    journal.own(map(journal.site, frames)),
                    journal.own(map(journal.site, coroutines)),
                )


def waiting_stacks(loop: asyncio.AbstractEventLoop) -> list[Stack]:
    return [journal.own(list(_follow_awaits(task.get_coro()))[::-1]) for task in asyncio.all_tasks(loop)]


def report_unfinished() -> None:
    """Report unawaited coroutines and lost exceptions. Python does so only as it frees them, maybe never."""
    gc.collect()
    for thing in gc.get_objects():
        if type(thing) is CoroutineType and inspect.getcoroutinestate(thing) == inspect.CORO_CREATED:
            _report_unawaited(thing)
        elif issubclass(type(thing), asyncio.Future) and getattr(thing, "_log_traceback", False):
            _report_lost(thing._exception, thing, thing._loop)


def _starts_something(frame: FrameType) -> bool:
    """Return whether a frame imports, or starts a thread or a process. That time is not the code's fault."""
    file, _, function = journal.site(frame)
    waits_for_start = (file, function) in (
        (threading.__file__, "start"),
        (subprocess.__file__, "_execute_child"),
    )
    return waits_for_start or file.startswith("<frozen importlib")


def _follow_awaits(coroutine: Any) -> Iterator[Site]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield journal.site(frame)
        coroutine = coroutine.cr_await


def _on_unawaited(original: Callable[..., None], coroutine: CoroutineType[Any, Any, Any]) -> None:
    warning = RuntimeWarning(f"coroutine '{coroutine.__qualname__}' was never awaited")
    if not any(expects(warning) for expects in expected_warnings):
        _report_unawaited(coroutine)
    original(coroutine)


def _report_unawaited(coroutine: CoroutineType[Any, Any, Any]) -> None:
    code = coroutine.cr_code
    created = journal.own(coroutine.cr_origin or ())
    defined = journal.own([(code.co_filename, code.co_firstlineno, code.co_name)])
    if created or defined:
        what, stack = ("created", created) if created else ("defined", defined)
        # The collector may free the coroutine during any later test, whose excuse must not cover it.
        if _LoopTurn.is_collecting and journal.test:
            stack.pop()
        message = f"the coroutine {coroutine.__qualname__} was never awaited"
        journal.defect("never-awaited", message, [(what, stack)])


def _on_unhandled(original: Callable[..., None], loop: object, context: dict[str, Any]) -> None:
    task = context.get("future") or context.get("task")
    if context.get("exception") and (task or "handle" in context):
        _report_lost(context["exception"], task, loop)
    elif task:
        created = getattr(task, "_arena_created", None)
        if created:
            journal.defect("lost-task", "a task was freed before it finished", [("task created", created)])
    original(loop, context)


def _report_lost(error: BaseException, future: object, loop: object) -> None:
    raised = threads.raised_at(error)
    created = getattr(future, "_arena_created", [])
    # The running test may only have garbage-collected the future. The test that ran its loop is at fault.
    raised = raised[: len(raised) - len(journal.test)]
    started = [] if created else getattr(loop, "_arena_started", [])
    what = "task created" if isinstance(future, asyncio.Task) else "future created"
    accesses = [("raised", raised + started), (what, created)]
    message = f"nothing retrieved {threads.describe(error)}"
    journal.defect("lost-exception", message, accesses if raised or created else [("its loop ran", started)])


def _run_forever(original: Callable[..., None], loop: Any) -> None:
    loop._arena_started = journal.own_stack(sys._getframe()) or list(journal.test)
    original(loop)


def _create_future(original: Callable[..., Any], loop: asyncio.AbstractEventLoop) -> Any:
    future = original(loop)
    future._arena_created = journal.own_stack(sys._getframe())
    return future


def _create_task(
    original: Callable[..., Any], loop: asyncio.AbstractEventLoop, *args: Any, **named: Any
) -> Any:
    task = original(loop, *args, **named)
    created = journal.own_stack(sys._getframe())
    if created:
        with contextlib.suppress(AttributeError):
            task._arena_created = created
        if journal.window.peak < _MOST_COUNTED:
            journal.window.saw(len(asyncio.all_tasks(loop)))
    return task


def _run_once(original: Callable[..., None], loop: Any) -> None:
    # With no callback, timer, signal or descriptor but its own pipe, only another thread can wake the loop.
    idle = not (loop._ready or loop._stopping or getattr(loop, "_signal_handlers", None))
    idle = idle and all(timer.cancelled() for timer in loop._scheduled)
    if idle and len(getattr(loop._selector, "get_map", list)()) == 1:
        threads.waiting[get_ident()] = threads.UntimedWait(loop)
    try:
        original(loop)
    finally:
        threads.waiting.pop(get_ident(), None)


def _take_turn(original: Callable[..., None], handle: Any) -> None:
    ident = get_ident()
    threads.waiting.pop(ident, None)
    threads.track_origins()  # A loop that leaves debug mode switches this off.
    turn = _LoopTurn(sys._getframe())
    _turns[ident] = turn
    try:
        original(handle)
    finally:
        _turns.pop(ident, None)
        # A slow turn does not count in a perturbed run, where the pauses and the tracing are to blame.
        is_slow = not schedule.SEED and monotonic() - turn.started >= _BLOCKED_SECONDS
        if is_slow:
            seconds = turn.seconds()
            if seconds >= _BLOCKED_SECONDS:
                _report_blocked(turn, seconds, handle)


def _report_blocked(turn: _LoopTurn, seconds: float, handle: Any) -> None:
    innermost, coroutine = turn.stacks
    # The watchdog cannot take a sample while a call holds the GIL. The task still names its coroutine.
    task = getattr(handle._callback, "__self__", None)
    was_busy = not turn.is_starting and thread_time() - turn.cpu >= _BLOCKED_SECONDS
    if not innermost and was_busy and isinstance(task, asyncio.Task):
        code = getattr(task.get_coro(), "cr_code", None)
        innermost = journal.own([(code.co_filename, code.co_firstlineno, code.co_name)] if code else [])
    if innermost:
        is_direct = journal.first_own(coroutine) == journal.first_own(innermost)
        accesses = [("blocks", innermost), ("called by a coroutine", [] if is_direct else coroutine)]
        journal.defect("blocked-loop", f"one step held the event loop for {seconds:.2f} s", accesses)


def _on_collection(phase: str, _: object) -> None:
    _LoopTurn.is_collecting = phase == "start"
    _LoopTurn.collecting += monotonic() if phase == "stop" else -monotonic()
