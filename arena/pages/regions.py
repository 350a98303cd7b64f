"""This module holds a file as lines, and selects some of them by number or as a region between markers.

Each dialect brings its `Markers`, which say how markers are spelled and what a repeated name means.
"""

import functools
import itertools
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast

import attrs

from arena.errors import did_you_mean
from arena.pages.model import Broken

T = TypeVar("T")
# Each item is a line's number in its file, counted from 1, and the line's text.
Lines = list[tuple[int, str]]


class NoMarkers(Broken):
    """The file does not mark this region at all. That is not an error for a file on the run side."""


class RegionMarker(NamedTuple):
    """A region marker is a line, counted from 0, that opens or closes a region.

    An end marker without a name closes the innermost region.
    """

    line: int
    name: str
    opens: bool


Finder = Callable[[Sequence[str]], list[RegionMarker]]


class Markers(NamedTuple):
    """These rules say how one dialect marks regions."""

    find: Finder
    repeated: Literal["error", "first", "all"]
    """This says which parts are selected if one name opens twice."""
    form: str
    """The form is a template for an opening marker, with `{}` for the name."""
    nests: bool = False
    """True means that a region can open again inside itself. Otherwise its next end marker closes both."""
    loose: bool = False
    """True means that any punctuation may start a marker, so that a line of code can look like one."""
    open_ended: bool = False
    """True means that a region with no end marker runs to the end of the file."""


@attrs.define
class Span:
    """A span has the lines of a region's two markers, counted from 0."""

    start: int
    end: int | None = None


class RegionOutline(NamedTuple):
    """A region outline says where each region of a file starts and ends."""

    spans: dict[str, list[Span]]
    marker_lines: frozenset[int]
    strays: list[int]
    """The strays are the lines of the end markers that close nothing."""


@attrs.frozen
class Source:
    """A source holds a file's lines. What is derived from them is derived once, however many quotes ask."""

    lines: Sequence[str]
    ends_with_newline: bool = True
    _derived: dict[object, Any] = attrs.field(factory=dict, init=False, eq=False, repr=False)

    @staticmethod
    @functools.lru_cache(maxsize=16)
    def of(text: str) -> "Source":
        """Split a text into lines. This is cached, since each region's drift node reads the whole file."""
        return Source(split_lines(text), text.endswith(("\n", "\r")))

    @property
    def text(self) -> str:
        return self.derive("\n".join)

    def containing(self, text: str, start: int = 0) -> Iterator[int]:
        """Yield the numbers, from 0, of the lines from `start` on that hold `text`.

        Searching the whole text is much quicker than a loop over the lines.
        """
        if "\n" in text:
            return
        offsets = self.derive(_find_line_offsets)
        while start < len(self.lines):
            found = self.text.find(text, offsets[start])
            if found < 0:
                return
            start = bisect_right(offsets, found)
            yield start - 1

    def whole(self) -> Lines:
        return list(enumerate(self.lines, 1))

    def take(self, numbers: Iterable[int]) -> Lines:
        return [(number + 1, self.lines[number]) for number in numbers]

    def derive(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return `function(lines, *arguments)`, which is computed only once."""
        key = (function, *arguments)
        if key not in self._derived:
            self._derived[key] = function(self.lines, *arguments)
        return cast(T, self._derived[key])

    def outline(self, markers: Markers) -> RegionOutline:
        return self.derive(_find_regions, markers.find, markers.nests)


def _find_line_offsets(lines: Sequence[str]) -> list[int]:
    return list(itertools.accumulate((len(line) + 1 for line in lines), initial=0))


def _find_regions(lines: Sequence[str], find: Finder, nests: bool) -> RegionOutline:
    markers = find(lines)
    spans: dict[str, list[Span]] = defaultdict(list)
    opened: dict[str, list[Span]] = defaultdict(list)
    strays = []
    for marker in markers:
        if marker.opens:
            span = Span(marker.line)
            spans[marker.name].append(span)
            for name in {marker.name, ""}:
                opened[name].append(span)
            continue
        stack = opened[marker.name]
        if not stack:
            strays.append(marker.line)
        while stack:
            span = stack.pop()
            if span.end is None:
                span.end = marker.line
                if nests or not marker.name:
                    break
    return RegionOutline(dict(spans), frozenset(marker.line for marker in markers), strays)


def spans_of(source: Source, name: str, markers: Markers) -> list[range]:
    """Return the lines between the markers of each part of a region, or raise Broken."""
    outline = source.outline(markers)
    spans = outline.spans.get(name)
    if not spans:
        hint = (
            did_you_mean(name, itertools.islice(outline.spans, 100))
            or f' Mark it with "{markers.form.format(name)}"'
        )
        raise NoMarkers(f'has no region "{name}".{hint}')
    chosen = spans[:1] if markers.repeated == "first" else spans
    unended = next((span for span in chosen if span.end is None), None)
    if len(spans) > 1 and (markers.repeated == "error" or (unended and markers.open_ended)):
        raise Broken(f'opens region "{name}" twice, on lines {spans[0].start + 1} and {spans[1].start + 1}')
    if unended:
        fault = f'has no end marker for region "{name}", which opens on line {unended.start + 1}'
        if not markers.open_ended:
            raise Broken(fault)
        for stray in outline.strays:
            if stray > unended.start:
                raise Broken(f"{fault}, and the end marker on line {stray + 1} closes nothing")
    return [range(span.start + 1, span.end or len(source.lines)) for span in chosen]


def slice_region(source: Source, name: str, markers: Markers) -> list[int]:
    """Return the numbers, from 0, of a region's lines, without marker lines. Raise Broken if it is empty."""
    parts = spans_of(source, name, markers)
    inside = set(itertools.chain.from_iterable(parts))
    numbers = sorted(inside - source.outline(markers).marker_lines)
    if not any(source.lines[number].strip() for number in numbers):
        raise Broken(f'has nothing in region "{name}", which opens on line {parts[0].start}')
    return numbers


def slice_lines(count: int, first: int, last: int | None) -> range:
    """Return the indexes of lines `first` to `last`, which count from 1, in a file of `count` lines.

    A range that leaves the file has gone stale, and raises Broken.
    """
    if max(first, last or 0) > count:
        raise Broken(f"has no line {max(first, last or 0)}: the last is {count}")
    if last is not None and last < first:
        raise Broken(f"has no lines from {first} to {last}")
    return range(first - 1, count if last is None else last)


def numbered_lines(parts: Iterable[str], count: int) -> list[int]:
    """Return the numbers, from 0, of the lines in parts such as "2", "4-6", "-3" and "9-", in that order."""
    numbers: list[int] = []
    for part in map(str.strip, parts):
        bounds = _parse_range(part)
        if bounds is None or bounds[0] == 0:
            raise Broken(f'has no lines "{part}": expected numbers and ranges, as in 1,3-5,9-')
        numbers += slice_lines(count, *bounds)
    return numbers


def _parse_range(part: str) -> tuple[int, int | None] | None:
    """Return the first and the last line of a range, or None if it is malformed. "9-" has no last line."""
    found = re.fullmatch(r"(\d{1,9})?\s*+(-)?\s*+(\d{1,9})?", part)
    if not found:
        return None
    first, dash, last = found.groups()
    if dash and last:
        return int(first or 1), int(last)
    if dash and first:
        return int(first), None
    if first and not last:
        return int(first), int(first)
    return None


def linked_lines(source: Source, fragment: str) -> Lines:
    """Return the lines that a URL fragment such as "L2-L5" selects.

    The tools that take such a fragment count an empty line after a final newline, so a range may name it.
    """
    numbers = numbered_lines([fragment.replace("L", "")], len(source.lines) + source.ends_with_newline)
    return source.take(number for number in numbers if number < len(source.lines))


def texts_of(lines: Lines) -> list[str]:
    """Return the lines without their numbers."""
    return [text for _, text in lines]


def trimmed(lines: Lines) -> Lines:
    """Return the lines without the blank ones at either end."""
    filled = [index for index, (_, text) in enumerate(lines) if text.strip()]
    if filled:
        return lines[filled[0] : filled[-1] + 1]
    return []


def split_lines(text: str) -> list[str]:
    """Split a text into lines, without the BOM and the line ends. A form feed or U+2028 ends no line."""
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if lines[-1]:
        return lines
    return lines[:-1]


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def common_start(one: Sequence[str], other: Sequence[str]) -> int:
    """Return the length of the common prefix of two strings, or of two lists of lines."""
    for index, (left, right) in enumerate(zip(one, other, strict=False)):
        if left != right:
            return index
    return min(len(one), len(other))


def dedent(lines: Sequence[str]) -> list[str]:
    indents = {indentation(line) for line in lines if line.strip()}
    margin = common_start(min(indents, default=""), max(indents, default=""))
    return [line[margin:] if line.strip() else "" for line in lines]


def without_leading_blanks(lines: list[str]) -> list[str]:
    for index, line in enumerate(lines):
        if line.strip():
            return lines[index:]
    return list(lines)
