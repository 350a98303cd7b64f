"""Progress on a terminal: a few lines that redraw in place, and are gone when the run ends."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import TextIO

from arena.report.lines import Paint
from arena.result import Status
from arena.text import listed, one_line

_SECONDS_A_FRAME = 0.1
_BAR = 20
_ERASE = "\r\x1b[J"
# A line that wrapped would put the count of lines out.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class Live:
    """The cursor rests above the lines, and is never hidden: kill -9 leaves the terminal as it found it."""

    def __init__(self, stream: TextIO, paint: Paint, total: int) -> None:
        self._stream = stream
        self._paint = paint
        self._total = total
        self._done = 0
        self._failed: list[str] = []
        self._running: dict[str, float] = {}
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def started(self, name: str) -> None:
        with self._lock:
            self._running[name] = time.monotonic()
            if self._thread is None and not self._ended.is_set():
                self._thread = threading.Thread(target=self._redraw_until_ended, daemon=True)
                self._thread.start()

    def settled(self, name: str, *, counts: bool, failed_as: str = "") -> None:
        with self._lock:
            self._running.pop(name, None)
            self._done += counts
            self._failed += [failed_as] if failed_as else []

    def end(self) -> None:
        with self._lock:
            if self._thread and not self._ended.is_set():
                self._write(_ERASE)
            self._ended.set()

    def _redraw_until_ended(self) -> None:
        while not self._ended.wait(_SECONDS_A_FRAME):
            with self._lock, contextlib.suppress(OSError):
                if not self._ended.is_set():
                    self._draw(os.get_terminal_size(self._stream.fileno()))

    def _draw(self, size: os.terminal_size) -> None:
        # A terminal that tells no size says 0.
        lines = list(self._lines(size.columns or 80))[: max(1, (size.lines or 24) - 2)]
        # Each line is overwritten and then cleared to its end: erasing them all first would flicker.
        frame = "".join(f"\n\r{line}\x1b[K" for line in lines)
        self._write(f"{_NO_WRAP}{frame}\x1b[J{_WRAP}\x1b[{len(lines)}A\r")

    def _lines(self, columns: int) -> Iterator[str]:
        now = time.monotonic()
        filled = _BAR * self._done // max(1, self._total)
        bar = f"[{'=' * filled}{' ' * (_BAR - filled)}]"
        yield f"{bar} {self._done}/{self._total} in {now - self._began:.1f} s"[: columns - 1]
        if self._failed:
            failed = one_line(f"{len(self._failed)} failed: {listed(self._failed, 5)}")
            yield self._paint(failed[: columns - 1], Status.FAILED)
        for name, since in self._running.items():
            yield self._paint(one_line(f"{now - since:6.1f} s  {name}")[: columns - 1], "faint")

    def _write(self, text: str) -> None:
        # A terminal that has gone must not cost the run its report.
        with contextlib.suppress(OSError):
            self._stream.write(text)
            self._stream.flush()
