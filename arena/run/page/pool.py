"""This module lets threads share objects that are slow to start. Each thread uses one at a time."""

import functools
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

_MOST_IDLE = 4
_LEAST_PATIENCE = 0.2
# One member beyond the number of cores is worth starting once the time since the last start is this many
# times as long as a start takes.
_PAYBACK = 4


@functools.cache
def count_cores() -> int:
    return os.cpu_count() or 1


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class _Group:
    """A group counts the busy and the starting members of one key, and decides when to start another."""

    def __init__(self, lock: threading.Lock) -> None:
        self.changed = threading.Condition(lock)
        self.busy = 0
        self.starting = 0
        self.seconds_to_start = 0.0
        self.last_start = 0.0
        self.last_progress = 0.0

    def needs_another(self) -> bool:
        cores = count_cores()
        if self.busy < cores:
            return True
        if self.starting:
            return False
        now = time.monotonic()
        # A member idles while its user is judged, so on a long run one more keeps every core at work.
        is_long_run = now - self.last_start > _PAYBACK * self.seconds_to_start
        is_stuck = now - self.last_progress > max(_LEAST_PATIENCE, self.seconds_to_start)
        return is_stuck or (is_long_run and self.busy == cores)


class Pool(Generic[T]):
    """A pool lends out members, and members with the same key are interchangeable.

    Having many more members than cores would only repeat the cost of starting them. So a thread waits for a
    busy member. It starts another if none comes free for longer than a start takes, as when their users
    sleep.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: dict[Hashable, _Group] = defaultdict(lambda: _Group(self._lock))
        self._idle: list[tuple[_Group, T]] = []
        self._refused: set[_Group] = set()
        self.last_run_ended = 0
        """The last run ended at this time, in nanoseconds. An older member has been kept from that run."""

    def take(self, key: Hashable, start: Callable[[], T | None]) -> T | None:
        """Return an idle or new member, which the caller must pass to `give_back`.

        Once `start` has returned None for a key, this method returns None for that key too.
        """
        with self._lock:
            group = self._groups[key]
            while True:
                if group in self._refused:
                    return None
                for entry in self._idle:
                    if entry[0] is group:
                        self._idle.remove(entry)
                        group.busy += 1
                        return entry[1]
                if group.needs_another():
                    break
                group.changed.wait(_LEAST_PATIENCE)
            group.busy += 1
            group.starting += 1
        return self._start(group, start)

    def give_back(self, key: Hashable, member: T, *, is_reusable: bool) -> None:
        surplus = [] if is_reusable else [member]
        with self._lock:
            group = self._groups[key]
            group.busy -= 1
            group.last_progress = time.monotonic()
            if is_reusable:
                self._idle.append((group, member))
            if len(self._idle) > _MOST_IDLE:
                surplus.append(self._idle.pop(0)[1])
            group.changed.notify()
        for unwanted in surplus:
            unwanted.close()

    def end_run(self) -> None:
        """Keep the idle members for a later run, and let that run retry the keys that failed to start."""
        with self._lock:
            self._refused.clear()
            self.last_run_ended = time.time_ns()

    def close_idle(self) -> None:
        with self._lock:
            idle = self._idle
            self._idle = []
            self._refused.clear()
        for _, member in idle:
            member.close()

    def _start(self, group: _Group, start: Callable[[], T | None]) -> T | None:
        started = time.monotonic()
        member = None
        try:
            member = start()
            return member
        finally:
            with self._lock:
                group.starting -= 1
                group.last_start = group.last_progress = time.monotonic()
                group.seconds_to_start = group.last_start - started
                if member is None:
                    group.busy -= 1
                    self._refused.add(group)
                    group.changed.notify_all()
