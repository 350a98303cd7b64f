"""The one region slicer. A dialect brings its `Markers`: how they are spelled, and what a repeat means."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

import attrs

from arena.errors import did_you_mean
from arena.quotes.model import Broken


class NoMarkers(Broken):
    """The file does not mark this region at all, which is no fault in a file that only runs."""


@attrs.frozen
class Marker:
    """A line, counted from 0, that opens or closes a region. An end without a name closes the innermost."""

    line: int
    name: str
    opens: bool


@attrs.frozen
class Markers:
    """One dialect's markers. `form` shows how one opens a region, with `{}` for the name."""

    find: Callable[[Sequence[str]], list[Marker]]
    repeated: Literal["error", "first", "all"]
    form: str


@attrs.define
class Span:
    """The lines of a region's two markers."""

    start: int
    end: int | None = None


@attrs.frozen
class Outline:
    spans: dict[str, list[Span]]
    marker_lines: frozenset[int]


@attrs.frozen
class Source:
    """A file's lines. It is outlined once for each dialect, however many quotes name it."""

    lines: Sequence[str]
    _outlines: dict[object, Outline] = attrs.field(factory=dict, init=False, eq=False, repr=False)

    def outline(self, markers: Markers) -> Outline:
        if markers.find not in self._outlines:
            self._outlines[markers.find] = _pair(markers.find(self.lines))
        return self._outlines[markers.find]


def _pair(markers: list[Marker]) -> Outline:
    spans: dict[str, list[Span]] = defaultdict(list)
    opened: dict[str, list[Span]] = defaultdict(list)
    for marker in markers:
        if marker.opens:
            span = Span(marker.line)
            spans[marker.name].append(span)
            for name in {marker.name, ""}:
                opened[name].append(span)
            continue
        stack = opened[marker.name]
        while stack and stack[-1].end is not None:
            stack.pop()
        if stack:
            stack.pop().end = marker.line
    return Outline(dict(spans), frozenset(marker.line for marker in markers))


def spans_of(source: Source, name: str, markers: Markers) -> list[range]:
    """The lines between the markers of each part of a region."""
    outline = source.outline(markers)
    spans = outline.spans.get(name)
    if not spans:
        hint = did_you_mean(name, list(outline.spans)[:100]) or f' Mark it with "{markers.form.format(name)}"'
        raise NoMarkers(f'has no region "{name}".{hint}')
    if len(spans) > 1 and markers.repeated == "error":
        raise Broken(f'opens region "{name}" twice, on lines {spans[0].start + 1} and {spans[1].start + 1}')
    parts = []
    for span in spans[:1] if markers.repeated == "first" else spans:
        if span.end is None:
            raise Broken(f'has no end marker for region "{name}", which opens on line {span.start + 1}')
        parts.append(range(span.start + 1, span.end))
    return parts


def slice_region(source: Source, name: str, markers: Markers) -> list[int]:
    """The numbers, from 0, of a region's lines, without marker lines. Never none: that raises Broken."""
    parts = spans_of(source, name, markers)
    numbers = sorted({number for part in parts for number in part} - source.outline(markers).marker_lines)
    if not any(source.lines[number].strip() for number in numbers):
        raise Broken(f'has nothing in region "{name}", which opens on line {parts[0].start}')
    return numbers


def slice_lines(count: int, first: int, last: int | None) -> range:
    """Lines `first` to `last`, counted from 1, of `count`. A range that leaves them has gone stale."""
    if max(first, last or 0) > count:
        raise Broken(f"has no line {max(first, last or 0)}: the last is {count}")
    if last is not None and last < first:
        raise Broken(f"has no lines from {first} to {last}")
    return range(first - 1, count if last is None else last)
