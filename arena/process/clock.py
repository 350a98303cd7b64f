"""Deadlines are measured by this clock. It stands still while this process is suspended, as by Ctrl-Z.

A thread reads the clock ten times a second, so a much longer gap between two readings is a suspension.
Signal handlers would not do: SIGSTOP has none, and other threads wake before the one for SIGCONT has run.
"""

import threading
import time

_TICK = 0.1
_SHORTEST_SUSPENSION = 0.5


class _Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ticker: threading.Thread | None = None
        self._last_reading = 0.0
        self._suspended = 0.0

    def now(self) -> float:
        """Return seconds since an arbitrary moment. Never compare them with `time.monotonic()`."""
        with self._lock:
            reading = time.monotonic()
            if self._ticker is None or not self._ticker.is_alive():
                self._ticker = threading.Thread(target=self._tick, name="arena-clock", daemon=True)
                self._ticker.start()
            elif reading - self._last_reading > _SHORTEST_SUSPENSION:
                self._suspended += reading - self._last_reading - _TICK
            self._last_reading = reading
            return reading - self._suspended

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK)
            self.now()


now = _Clock().now


def wait(event: threading.Event, seconds: float) -> bool:
    """Wait as `event.wait(seconds)` does, but by this clock."""
    until = now() + seconds
    while True:
        remaining = until - now()
        if remaining <= 0:
            return event.is_set()
        if event.wait(min(remaining, threading.TIMEOUT_MAX)):
            return True
