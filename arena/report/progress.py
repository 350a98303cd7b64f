"""This module shows that a run is alive between results: live on a terminal, and now and then in a log."""

import contextlib
import os
import threading
import time
from typing import TextIO

from arena.report.accounts import Paint
from arena.text import escape_github_commands, listed, one_line

_BAR_WIDTH = 20
_ERASE = "\r\x1b[J"
# A line that wrapped would make the cursor return to the wrong line.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class LogProgress:
    """A `LogProgress` writes lines to a stream, and names the running tasks after each long silence.

    Its thread starts with the first task that does real work, so a run with nothing to do has none.
    """

    SECONDS_A_TICK = 1.0
    SECONDS_OF_SILENCE = 30.0

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._running: dict[str, float] = {}
        self._last_write = time.monotonic()
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def write(self, text: str, *, flush: bool) -> None:
        with self._lock:
            self._clear()
            self._stream.write(escape_github_commands(text))
            self._last_write = time.monotonic()
            if flush:
                self._stream.flush()

    def started(self, name: str) -> None:
        with self._lock:
            self._running[name] = time.monotonic()
            if self._thread is None and not self._ended.is_set():
                # The lines of cached results are not flushed one by one, and must not wait for this task.
                self._stream.flush()
                self._thread = threading.Thread(target=self._tick_until_ended, daemon=True)
                self._thread.start()

    def finished(self, name: str, *, is_selected: bool) -> None:
        with self._lock:
            self._running.pop(name, None)

    def end(self) -> None:
        with self._lock:
            self._clear()
            self._ended.set()

    def _clear(self) -> None:
        """Erase any temporary output that `_tick` has drawn. A log has none."""

    def _tick_until_ended(self) -> None:
        while not self._ended.wait(self.SECONDS_A_TICK):
            # If the stream's reader has gone away, the run must still write its report.
            with self._lock, contextlib.suppress(OSError):
                if not self._ended.is_set():
                    self._tick(time.monotonic())

    def _tick(self, now: float) -> None:
        if self._running and now - self._last_write >= self.SECONDS_OF_SILENCE:
            tasks = [f"{name} ({now - since:.0f} s)" for name, since in self._running.items()]
            self._stream.write(escape_github_commands(f"still running: {one_line(listed(tasks, 4))}\n"))
            self._stream.flush()
            self._last_write = now


class LiveProgress(LogProgress):
    """A `LiveProgress` draws a bar and the running tasks below the results, and erases them at the end.

    The cursor rests above them and is never hidden, so kill -9 leaves the terminal as it found it.
    """

    SECONDS_A_TICK = 0.1

    def __init__(self, stream: TextIO, paint: Paint, total: int) -> None:
        super().__init__(stream)
        self._paint = paint
        self._total = total
        self._done = 0
        self._began = time.monotonic()
        self._is_drawn = False

    def finished(self, name: str, *, is_selected: bool) -> None:
        super().finished(name, is_selected=is_selected)
        self._done += is_selected

    def _clear(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            with contextlib.suppress(OSError):
                self._stream.write(_ERASE)
                self._stream.flush()

    def _tick(self, now: float) -> None:
        size = os.get_terminal_size(self._stream.fileno())
        # A terminal that does not know its size reports 0.
        width, height = size.columns or 80, size.lines or 24
        filled = _BAR_WIDTH * self._done // max(1, self._total)
        bar = f"[{'=' * filled:{_BAR_WIDTH}}] {self._done}/{self._total} in {now - self._began:.1f} s"
        lines = [bar[: width - 1]]
        for name, since in self._running.items():
            lines.append(self._paint(one_line(f"{now - since:6.1f} s  {name}")[: width - 1], "faint"))
        lines = lines[: max(1, height - 2)]
        # Each line is overwritten and then cleared to its end: erasing them all first would flicker.
        frame = "".join(f"\n\r{line}\x1b[K" for line in lines)
        self._is_drawn = True
        self._stream.write(f"{_NO_WRAP}{frame}\x1b[J{_WRAP}\x1b[{len(lines)}A\r")
        self._stream.flush()
