"""This module finds the quotes by line number whose text has moved, so that a page shows other lines.

Nothing on such a page says what it was meant to show. So the file is remembered as it was when the directive
was first seen, and a diff against today's file says where those lines went.
"""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from arena.config.project import STATE, make_state
from arena.disk import read_json, write_json
from arena.pages.model import Broken, Quote, Scan
from arena.pages.regions import Source, common_start
from arena.pages.sources import decode, read_bytes
from arena.regex import Regex
from arena.result import Code, Finding, Severity
from arena.text import digest, one_line

_FILE = "line-quotes.json"
# This matches a number in a directive, but not one that counts from the end, as in AsciiDoc's `5..-1`.
NUMBER = Regex(r"(?<![.:]-)(?<!\d)\d+")


class Sighting(NamedTuple):
    """A sighting records a quote as it was when its numbers were last known to be right."""

    options: str
    excerpt: str
    lines: Sequence[int]
    file: str
    """The file's text had this digest at the time of the sighting."""


class Move(NamedTuple):
    """A move says where the lines that a quote showed have gone."""

    quote: Quote
    lines: Sequence[int]
    """The lines that the quote showed now have these numbers."""
    options: Mapping[str, str] | None
    """These are the directive's options with new numbers. None means that no numbers select those lines."""

    def finding(self, root: Path) -> Finding:
        first = min(self.lines)
        last = max(self.lines)
        where = f"line {first}" if first == last else f"lines {first}-{last}"
        cure = "run: arena quotes --update" if self.options else "correct the numbers"
        message = f"the text that it showed is now on {where} of {self.quote.key}; {cure}"
        return _make_warning(self.quote, root, message)


def _make_warning(quote: Quote, root: Path, message: str) -> Finding:
    return Finding(
        severity=Severity.WARNING,
        code=Code.MOVED_LINES,
        message=one_line(message),
        page=os.path.relpath(quote.page, root),
        line=quote.line,
        content=f"{quote.key} {dict(quote.selector.options)}\n{quote.excerpt}",
    )


def warnings(scan: Scan, is_accepted: Callable[[Finding], bool] = lambda _: False) -> list[Finding]:
    """Return a warning for each quote that has moved, and remember the others as they are now."""
    quotes = [quote for quote in scan.quotes if quote.selector.by == "lines"]
    if not quotes:
        return []
    # An accepted move is reported on every machine. Otherwise a machine that never saw the move would call
    # its entry in the accepted list stale.
    accepted = {}
    for quote in quotes:
        finding = _make_warning(quote, scan.root, "it shows other lines than it once did")
        if is_accepted(finding):
            accepted[quote] = finding
    history = QuoteHistory(scan.root)
    moves = history.moves(scan, accepted)
    history.save()
    return [*accepted.values(), *(move.finding(scan.root) for move in moves)]


def compare_with(base: Scan, root: Path) -> None:
    """Have the project at `root` look for moves since `base`, the scan of an earlier commit."""
    history = QuoteHistory(root)
    history.learn(base)
    make_state(root)
    history.save()


class QuoteHistory:
    """A quote history remembers what the line-number quotes of a project showed.

    The history is local state. Where it is missing, no quote is found to have moved.
    """

    def __init__(self, root: Path) -> None:
        self._path = root / STATE / _FILE
        self._saved = read_json(self._path)
        self._quotes: dict[str, list[Sighting]] = {}
        try:
            for key, rows in self._saved["quotes"].items():
                self._quotes[key] = [Sighting(*row) for row in rows]
            self._files: dict[str, str] = dict(self._saved["files"])
        except (KeyError, TypeError, ValueError, AttributeError):
            self._quotes = {}
            self._files = {}
        self._text = functools.cache(_read_with_digest)

    def learn(self, scan: Scan) -> None:
        """Record the quotes of `scan` as showing the right lines."""
        for key, quotes in _group_line_quotes(scan).items():
            if not quotes[0].absent:
                self._quotes[key] = list(map(self._record_sighting, quotes))

    def moves(self, scan: Scan, accepted: Collection[Quote] = ()) -> list[Move]:
        """Return the quotes that have moved. Any other quote is taken to be right as it is now."""
        found = []
        for key, quotes in _group_line_quotes(scan).items():
            sightings = []
            for quote, before in zip(
                quotes, _pair_with_sightings(quotes, self._quotes.get(key, [])), strict=True
            ):
                if before and (quote.absent or before.excerpt == quote.excerpt):
                    sightings.append(before)
                    continue
                move = None
                if before and quote not in accepted:
                    move = self._find_move(quote, before)
                if before and move:
                    sightings.append(before)
                    found.append(move)
                else:
                    sightings.append(self._record_sighting(quote))
            self._quotes[key] = sightings
        return found

    def save(self) -> None:
        """Write the history if the project has a state directory. A read-only project remembers nothing."""
        used = set()
        rows = {}
        for key, sightings in self._quotes.items():
            used.update([sighting.file for sighting in sightings])
            rows[key] = list(map(list, sightings))
        document: dict[str, Any] = {
            "quotes": rows,
            "files": {name: text for name, text in self._files.items() if name in used},
        }
        if self._quotes and document != self._saved and self._path.parent.is_dir():
            with contextlib.suppress(OSError):
                write_json(self._path, document)

    def _record_sighting(self, quote: Quote) -> Sighting:
        text, name = self._text(quote.path, quote.selector.encoding)
        self._files[name] = text
        return Sighting(ascii(quote.selector.options), quote.excerpt, [*quote.lines], name)

    def _find_move(self, quote: Quote, before: Sighting) -> Move | None:
        """Return where the lines that the quote showed `before` are now, or None if they have not moved."""
        old = Source.of(self._files.get(before.file, ""))
        new_text, _ = self._text(quote.path, quote.selector.encoding)
        new = Source.of(new_text)
        shown = []
        for line, text in zip(before.lines, before.excerpt.split("\n"), strict=False):
            if text.strip():
                shown.append(line)
        new_numbers = _follow_lines(shown, old.lines, new.lines)
        if all(line == new_line for line, new_line in new_numbers.items()):
            return None

        def renumber(line: int) -> int:
            nearest = min(new_numbers, key=lambda known: abs(known - line))
            return line + new_numbers[nearest] - nearest

        lines = list(map(renumber, shown))
        options = {}
        for name, value in quote.selector.options:
            options[name] = NUMBER.sub(lambda number: str(renumber(int(number[0]))), value)
        # A range with no end takes in new lines by itself.
        if options == dict(quote.selector.options) and set(lines) <= set(quote.lines):
            return None
        if set(lines) <= _select_numbers(quote, options, new):
            return Move(quote, lines, options)
        return Move(quote, lines, None)


def _read_with_digest(path: Path, encoding: str) -> tuple[str, str]:
    """Return a file's text and the digest of that text. A file that cannot be read counts as empty."""
    try:
        text = decode(read_bytes(path), encoding)
    except Broken:
        text = ""
    return text, digest(text)


def _group_line_quotes(scan: Scan) -> dict[str, list[Quote]]:
    groups = defaultdict(list)
    for quote in scan.quotes:
        if quote.selector.by == "lines":
            groups[f"{os.path.relpath(quote.page, scan.root)} {quote.key}"].append(quote)
    return groups


def _pair_with_sightings(quotes: Sequence[Quote], sightings: Sequence[Sighting]) -> Iterator[Sighting | None]:
    """Yield the sighting of each of a page's quotes of one file, or None if its numbers were edited."""
    by_options = {sighting.options: sighting for sighting in sightings}
    excerpts = {sighting.excerpt for sighting in sightings}
    for index, quote in enumerate(quotes):
        options = ascii(quote.selector.options)
        if len(quotes) == len(sightings):
            yield sightings[index] if sightings[index].options == options else None
        else:
            # A mended quote may have taken the numbers that its neighbour had.
            yield None if quote.excerpt in excerpts else by_options.get(options)


def _follow_lines(lines: Sequence[int], old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Return the new number of each of `lines` that is still there, or nothing if most were rewritten."""
    old = tuple(map(str.strip, old))
    new = tuple(map(str.strip, new))
    line_map = _map_lines(old, new)
    new_numbers = {line: line_map[line] for line in lines if line in line_map}
    if 2 * len(new_numbers) >= len(lines):
        return new_numbers
    # A diff keeps the order of lines, so it loses a passage that was moved past another.
    passage = old[min(lines) - 1 : max(lines)]
    starts = []
    for index, text in enumerate(new):
        if passage and text == passage[0] and new[index : index + len(passage)] == passage:
            starts.append(index)
    is_unique = len(starts) == 1 and "\n".join(old).count("\n".join(passage)) == 1
    if not is_unique:
        return {}
    shift = starts[0] + 1 - min(lines)
    return {line: line + shift for line in lines}


@functools.lru_cache(maxsize=4)
def _map_lines(old: tuple[str, ...], new: tuple[str, ...]) -> dict[int, int]:
    """Map each line number of `old` that survives to its number in `new`. Both count from 1.

    difflib's time is quadratic, so it is spared the equal lines at both ends.
    """
    import difflib

    head = common_start(old, new)
    tail = common_start(old[head:][::-1], new[head:][::-1])
    matcher = difflib.SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    blocks = [(head + a, head + b, size) for a, b, size in matcher.get_matching_blocks()]
    blocks += [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
    line_map = {}
    for old_start, new_start, size in blocks:
        for step in range(1, size + 1):
            line_map[old_start + step] = new_start + step
    return line_map


def _select_numbers(quote: Quote, options: Mapping[str, str], source: Source) -> set[int]:
    from arena.pages.dialects import select

    selector = quote.selector._replace(options=tuple(options.items()))
    try:
        return {number for number, _ in select(selector, source)}
    except Broken:
        return set()
