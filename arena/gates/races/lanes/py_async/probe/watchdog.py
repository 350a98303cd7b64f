"""The watchdog is a thread that `threading` does not know of. It ends the process in a deadlock."""

from __future__ import annotations

import _thread
import asyncio
import os
import sys
from collections.abc import Iterator
from os import _exit, listdir
from time import sleep

from . import journal, tasks, threads
from .journal import Stack
from .threads import UntimedWait

_TICK_SECONDS = 0.02
# The wait is counted in ticks and not seconds, so a machine that stalls the threads stalls the count too.
_TICKS_TO_BE_SURE = 25 * journal.SETTINGS["scale"]
_NESTED = "ARENA_RACE_NESTED"

# A child, such as a server that a test starts, may rightly wait for nothing but its parent's signal.
may_wait_for_ever = _NESTED in os.environ


def start() -> None:
    os.environ[_NESTED] = "1"
    _thread.start_new_thread(_patrol_or_fail, ())


def _patrol_or_fail() -> None:
    """Patrol, and report any failure: a run that went on without its watchdog would look clean."""
    try:
        _patrol()
    except Exception as error:
        journal.record("broken", reason=f"the probe's watchdog failed with {error!r}")


def _patrol() -> None:
    suspects: dict[int, UntimedWait] = {}
    ticks = 0
    while True:
        sleep(_TICK_SECONDS)
        stuck = _find_stuck_waits()
        ticks = ticks + 1 if stuck and stuck == suspects else 0
        suspects = stuck
        if ticks >= _TICKS_TO_BE_SURE and not _any_is_runnable():
            journal.defect(
                "deadlock", "nothing is left that could end these waits", sorted(_list_waiting_stacks(stuck))
            )
            _exit(1)


def _find_stuck_waits() -> dict[int, UntimedWait]:
    """Return the waits of every thread if all wait, or else of those that wait for each other's locks."""
    stacks = sys._current_frames()
    del stacks[_thread.get_ident()]
    tasks.sample(stacks)
    waits = dict(threads.waiting)
    if not may_wait_for_ever and all(
        ident in waits or threads.is_idle_worker(top) for ident, top in stacks.items()
    ):
        return waits
    return {ident: wait for ident, wait in waits.items() if _is_in_cycle(ident, waits)}


def _is_in_cycle(first: int, waits: dict[int, UntimedWait]) -> bool:
    ident: int | None = first
    for length in range(1, len(waits) + 1):
        if ident not in waits:
            return False
        lock = waits[ident].target
        if not isinstance(lock, threads.Lock):
            return False
        ident = lock.holder
        if ident == first:
            # A thread that waits for its own lock is how a condition waits: another will release it.
            return length > 1
    return False


def _any_is_runnable() -> bool:
    """Return whether some other thread only lacks a CPU, as one does whose wait has just ended."""
    try:
        others = set(listdir("/proc/self/task")) - {str(_thread.get_native_id())}
    except OSError:
        return False
    return any(journal.thread_facts(f"self/task/{thread}/stat")[:1] == [b"R"] for thread in others)


def _list_waiting_stacks(stuck: dict[int, UntimedWait]) -> Iterator[tuple[str, Stack]]:
    stacks = sys._current_frames()
    # The threads in a cycle are the cause. The rest only wait for them.
    cycle = {ident: wait for ident, wait in stuck.items() if _is_in_cycle(ident, stuck)}
    for ident, wait in (cycle or stuck).items():
        if isinstance(wait.target, asyncio.AbstractEventLoop):
            for stack in filter(None, tasks.waiting_stacks(wait.target)):
                yield "a task waits", stack
        else:
            stack = journal.own_stack(stacks.get(ident))
            if stack:
                yield "a thread waits", stack
