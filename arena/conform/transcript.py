"""What passed between the kit and a program, in bounded memory."""

from collections import deque
from typing import Literal

import attrs

from arena.text import one_line

Speaker = Literal["kit", "program", "note"]

_LONGEST_LINE = 16 * 2**10
_KEPT_AT_EACH_END = 100
_MARKS = {"kit": ">", "program": "<", "note": "#"}


@attrs.frozen
class Line:
    speaker: Speaker
    text: str

    def __str__(self) -> str:
        return f"{_MARKS[self.speaker]} {one_line(self.text)}"


class Transcript:
    """Keeps the first and the last lines: a flood loses only its middle."""

    def __init__(self) -> None:
        self._first: list[Line] = []
        self._last: deque[Line] = deque(maxlen=_KEPT_AT_EACH_END)
        self._count = 0

    def add(self, speaker: Speaker, text: str) -> None:
        self._count += 1
        kept = self._first if len(self._first) < _KEPT_AT_EACH_END else self._last
        kept.append(Line(speaker, clipped(text, _LONGEST_LINE)))

    def lines(self) -> tuple[Line, ...]:
        lost = self._count - len(self._first) - len(self._last)
        gap = [Line("note", f"{lost} lines left out")] if lost else []
        return (*self._first, *gap, *self._last)


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
