"""This module shares things that are slow to start among threads, each of which uses one at a time."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

_MOST_IDLE = 4
_LEAST_PATIENCE = 0.2


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class Pool(Generic[T]):
    """Members with the same key can replace each other.

    More members than cores would only repeat their start. So a thread waits for a busy member, unless none
    comes free for longer than a start takes, as when their users sleep.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._idle: list[tuple[Hashable, T]] = []
        self._busy = Counter[Hashable]()
        self._starting = Counter[Hashable]()
        self._patience: dict[Hashable, float] = {}
        self._last_progress: dict[Hashable, float] = {}
        self._refused: set[Hashable] = set()
        self.last_run_ended = 0
        """When the last run ended, in nanoseconds. A member that is older has been kept from that run."""

    def take(self, key: Hashable, start: Callable[[], T | None]) -> T | None:
        """Return a member for `give_back`. Once `start` has returned None for a key, so does this."""
        with self._changed:
            while True:
                if key in self._refused:
                    return None
                for entry in self._idle:
                    if entry[0] == key:
                        self._idle.remove(entry)
                        self._busy[key] += 1
                        return entry[1]
                if self._needs_another(key):
                    break
                self._changed.wait(_LEAST_PATIENCE)
            self._busy[key] += 1
            self._starting[key] += 1
        return self._start(key, start)

    def give_back(self, key: Hashable, member: T, *, is_reusable: bool) -> None:
        surplus = [] if is_reusable else [member]
        with self._changed:
            self._busy[key] -= 1
            self._last_progress[key] = time.monotonic()
            if is_reusable:
                self._idle.append((key, member))
            if len(self._idle) > _MOST_IDLE:
                surplus.append(self._idle.pop(0)[1])
            self._changed.notify_all()
        for unwanted in surplus:
            unwanted.close()

    def end_run(self) -> None:
        """Keep the idle members for a later run, which may also start one that this run could not."""
        with self._changed:
            self._refused.clear()
            self.last_run_ended = time.time_ns()

    def close_idle(self) -> None:
        with self._changed:
            idle = self._idle
            self._idle = []
            self._refused.clear()
        for _, member in idle:
            member.close()

    def _needs_another(self, key: Hashable) -> bool:
        if self._busy[key] < (os.cpu_count() or 1):
            return True
        if self._starting[key]:
            return False
        return time.monotonic() - self._last_progress[key] > self._patience[key]

    def _start(self, key: Hashable, start: Callable[[], T | None]) -> T | None:
        started = time.monotonic()
        member = None
        try:
            member = start()
            return member
        finally:
            with self._changed:
                self._starting[key] -= 1
                self._last_progress[key] = time.monotonic()
                self._patience[key] = max(_LEAST_PATIENCE, time.monotonic() - started)
                if member is None:
                    self._busy[key] -= 1
                    self._refused.add(key)
                self._changed.notify_all()
