"""This module compares texts, ignoring common indentation, trailing whitespace and line ends."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from arena.pages.model import Quote
from arena.pages.regions import common_start, dedent, indentation

_STARTS_TRIED = 100
_DIFF_LINES = 2000


def normalize(lines: Sequence[str]) -> list[str]:
    """Return the form in which texts are compared: dedented, with no outer blank lines or trailing space."""
    text = "\n".join(map(_trim, dedent(lines))).strip("\n")
    if text:
        return text.split("\n")
    return []


def _trim(line: str) -> str:
    """Strip trailing whitespace.

    A space after a backslash stops it from continuing the line, so that space stays, in a form that shows.
    """
    trimmed = line.rstrip()
    backslashes = len(trimmed) - len(trimmed.rstrip("\\"))
    if backslashes % 2 and trimmed != line:
        return f"{trimmed}␠"
    return trimmed


def is_stale(quote: Quote) -> bool:
    """Return whether the quote has a pasted body that no longer matches its source."""
    if quote.pasted is None or quote.text is None:
        return False
    return normalize(quote.pasted.split("\n")) != normalize(quote.text.split("\n"))


def place(quote: Quote, root: Path) -> str:
    return f"{os.path.relpath(quote.page, root)}:{quote.line}"


class LineIndex:
    """A line index holds a file's lines that are not blank, so that a search costs no pass over the file."""

    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        self.lines = [(number, _trim(text)) for number, text in lines if text.strip()]
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._indents: dict[str, set[str]] = defaultdict(set)
        for position, (_, text) in enumerate(self.lines):
            self._positions[text].append(position)
            self._indents[text.lstrip(" \t")].add(indentation(text))

    def find(self, shown: Sequence[str]) -> list[int] | None:
        """Return the position in `lines` of each shown line that is not blank, as close together as possible.

        They must occur in order, or the result is None. They may be indented further, but only all by the
        same amount.
        """
        wanted = [line for line in normalize(shown) if line]
        if not wanted:
            return []
        return min(self._find_matches(wanted), key=lambda match: match[-1] - match[0], default=None)

    def _find_matches(self, wanted: Sequence[str]) -> Iterable[list[int]]:
        shown_indent = indentation(wanted[0])
        for indent in sorted(self._indents.get(wanted[0].lstrip(" \t"), ())):
            if indent.endswith(shown_indent):
                margin = indent.removesuffix(shown_indent)
                yield from _pick_ascending([self._positions.get(margin + line, []) for line in wanted])


def _pick_ascending(choices: list[list[int]]) -> Iterable[list[int]]:
    """Yield ways to pick one number of each sorted list so that they ascend, each as tight as it can be."""
    start = -1
    for _ in range(_STARTS_TRIED):
        # Go forwards to the earliest possible end, and then backwards from it to the latest possible start.
        end = start
        for numbers in choices:
            index = bisect_right(numbers, end)
            if index == len(numbers):
                return
            end = numbers[index]
        start = end + 1
        picked = []
        for numbers in reversed(choices):
            start = numbers[bisect_left(numbers, start) - 1]
            picked.append(start)
        yield picked[::-1]


def nearest(shown: Sequence[str], lines: Sequence[str]) -> list[str]:
    """Return the stretch of `lines` that most resembles `shown`, to print a diff against."""
    import difflib

    wanted = [line.strip() for line in shown[:_DIFF_LINES]]
    present = [line.strip() for line in lines[:_DIFF_LINES]]
    matches = []
    for match in difflib.SequenceMatcher(None, wanted, present).get_matching_blocks():
        matched_text = "".join(wanted[match.a : match.a + match.size])
        if re.search(r"\w", matched_text):
            matches.append(match)
    if not matches:
        return normalize(lines[: len(shown) + 20])
    start = max(0, matches[0].b - matches[0].a)
    end = matches[-1].b + len(shown) - matches[-1].a
    return normalize(lines[start:end])


def hunks(shown: Sequence[str], other: Sequence[str]) -> str:
    """Return a unified diff without its header. Its length is bounded, since difflib's time is quadratic."""
    import difflib

    same = common_start(shown, other)
    skipped = max(0, same - 3)
    stretch = slice(skipped, skipped + _DIFF_LINES)
    lines = list(difflib.unified_diff(shown[stretch], other[stretch], lineterm=""))[2:]
    for index, line in enumerate(lines):
        if line.startswith("@@"):
            lines[index] = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
    if max(len(shown), len(other)) > stretch.stop:
        lines.append(f"(compared up to line {stretch.stop})")
    return "\n".join(lines)
