"""A document collects what the dialects find in one rendered page, and puts it in order as blocks."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from arena.config.site import Site
from arena.pages import languages
from arena.pages.code import language_of
from arena.pages.markers import BadMarker, Marker, Steering
from arena.pages.model import MODULE_SUFFIX, Block, Quote
from arena.pages.output import mark_output
from arena.pages.sources import Sources
from arena.pages.testers import Tester, apply_conventions, find_tester
from arena.result import Finding


class CodeEntry(NamedTuple):
    """A code entry is a code block as the page has it, before the quotes in it are known."""

    block: Block
    written: Mapping[int, str]

    def mark_if_output(self, before: "CodeEntry | None") -> Block:
        """Return the block, marked as the output of the code before it where the page presents it so."""
        if before is None or before.written is not self.written:
            return self.block._replace(follows=False)
        between = [self.written.get(line, "") for line in range(before.block.text_end, self.block.line)]
        return mark_output(self.block, before.block, between)


class QuoteEntry(NamedTuple):
    """A quote entry is a directive that quotes a file. It may turn out to lie in a code block."""

    block: Block
    written: Mapping[int, str]
    end: int
    """This line is the first one after the directive."""


class HeadingEntry(NamedTuple):
    level: int
    text: str


class MarkerEntry(NamedTuple):
    marker: Marker
    warning: Finding
    """This warning is given if the marker turns out to apply to no block."""


DocumentEntry = HeadingEntry | MarkerEntry | CodeEntry | QuoteEntry


@attrs.define(slots=False)
class Document:
    """A document is a page that is rendered, with all that its dialects find in it and in its parts."""

    path: Path
    top: Path
    """The top is the root directory of the project or checkout that lists the page."""
    site: Site
    sources: Sources
    listed: Sequence[str]
    """The quotes of these dialects are read. A quote of a dialect that is not in use gets a warning."""
    quotes_only: bool
    """True means that inline blocks may be left out, so a page with no sign of a quote needs no parser."""
    parsed_before: Mapping[str, Any]
    """`Page.remember` kept these values when the page was last read."""
    parsed: dict[str, Any] = attrs.field(factory=dict)
    includes: set[str] = attrs.field(factory=set)
    """These are the files that the page includes in full."""
    excerpts: set[str] = attrs.field(factory=set)
    """These are the files from which the page includes only some lines."""
    packages: set[str] = attrs.field(factory=set)
    """These are the Python packages whose docstrings the page shows."""
    has_read_settings: bool = False
    """This is True once a dialect has read `site`, so that the result depends on the site's settings."""
    included_bytes: int = 0
    warnings: list[Finding] = attrs.field(factory=list)
    suspects: dict[Path, dict[int, tuple[Finding, bool]]] = attrs.field(factory=lambda: defaultdict(dict))
    """This maps each file and line to a warning, which is given unless a dialect reads that line.

    The flag says whether to give the warning even if the line is in a code block or a comment.
    """
    directives: set[tuple[Path, int]] = attrs.field(factory=set)
    """These are the lines that a dialect has read as a directive, or has warned of."""
    verbatim: dict[Path, set[int]] = attrs.field(factory=lambda: defaultdict(set))
    """This maps each file to the numbers of its lines that lie in code blocks or comments."""
    used: set[str] = attrs.field(factory=set)
    """These are the dialects of the directives that the page holds."""
    copies: list[Quote] = attrs.field(factory=list)
    """These are the sources of the inline blocks that are marked as copies."""
    heading_styles: list[str] = attrs.field(factory=list)
    entries: list[tuple[tuple[int, ...], DocumentEntry]] = attrs.field(factory=list)
    """An entry's position is the lines of the directives that lead to its file, and then its own line."""

    @functools.cached_property
    def tester(self) -> Tester:
        folders = folders_up(self.path.parent, self.top)
        return find_tester(self.sources, folders, is_module=self.path.suffix == MODULE_SUFFIX)

    @property
    def is_self_contained(self) -> bool:
        """A self-contained page has no directive, and reads the same under any settings."""
        return not (self.has_read_settings or self.used or self.copies)

    def blocks(self) -> list[Block]:
        """Return the page's blocks from top to bottom, each with its section headings and markers applied."""
        blocks = []
        headings: list[HeadingEntry] = []
        steering = Steering()
        unused: list[Finding] = []
        for entry in self._group_entries():
            if isinstance(entry, MarkerEntry):
                self._add_marker(steering, entry, unused)
            elif isinstance(entry, HeadingEntry):
                headings = [outer for outer in headings if outer.level < entry.level]
                headings.append(entry)
                steering.end_section()
                self.warnings += unused
                unused.clear()
            else:
                above = tuple(heading.text for heading in headings)
                blocks += [block._replace(headings=above + block.headings) for block in steering.apply(entry)]
                unused.clear()
        self.warnings += unused
        for path in self.suspects:
            self.warnings += self.list_suspect_warnings(path)
        if self.path.suffix == MODULE_SUFFIX:
            # No tester runs the `::` literals of a docstring, which are mostly sketches.
            blocks = [block for block in blocks if block.has_prompts or not block.guessed]
        if not self.quotes_only and any(language_of(block) == "python" for block in blocks):
            return apply_conventions(blocks, self.tester)
        return blocks

    def _add_marker(self, steering: Steering, placed: MarkerEntry, unused: list[Finding]) -> None:
        try:
            steering.add(placed.marker)
        except BadMarker as error:
            self.warnings.append(attrs.evolve(placed.warning, message=describe_bad_marker(error)))
        if placed.marker.action in ("skip", "fails"):
            unused.append(placed.warning)

    def list_suspect_warnings(self, path: Path) -> Iterator[Finding]:
        """Yield the warnings for the suspect lines of a file that nothing has explained yet."""
        for line, (warning, in_code) in self.suspects[path].items():
            if (path, line) not in self.directives and (in_code or line not in self.verbatim[path]):
                yield warning

    def _group_entries(self) -> Iterator[HeadingEntry | MarkerEntry | list[Block]]:
        """Yield the entries in order, with each code block and the quotes in it as one list."""
        entries = sorted(self.entries, key=lambda entry: (entry[0], isinstance(entry[1], QuoteEntry)))
        index = 0
        before: CodeEntry | None = None
        while index < len(entries):
            position, entry = entries[index]
            index += 1
            if isinstance(entry, CodeEntry):
                start = index
                end = (*position[:-1], entry.block.text_end)
                while index < len(entries) and entries[index][0] < end:
                    index += 1
                quotes = [inner.block for _, inner in entries[start:index] if isinstance(inner, QuoteEntry)]
                if len(quotes) < index - start:
                    index = start  # The block is not code after all: it includes a part of the page.
                    continue
                if quotes:
                    blocks = _expand_quotes(entry.block, quotes, self.directives)
                else:
                    blocks = [entry.mark_if_output(before)]
                yield blocks
                before = CodeEntry(blocks[-1]._replace(text_end=entry.block.text_end), entry.written)
            elif isinstance(entry, QuoteEntry):
                block = _complete_quote(entry.block)
                yield [block]
                before = CodeEntry(block._replace(text_end=entry.end), entry.written)
            else:
                if isinstance(entry, HeadingEntry):
                    before = None
                yield entry


def describe_bad_marker(error: BadMarker) -> str:
    return f"this marker steers nothing: expected {error}"


def _complete_quote(block: Block, language: str = "", title: str = "") -> Block:
    """Fill in a quote's language, kind and title. The arguments are those of the code block around it."""
    language = block.language or language
    if not language and block.origin:
        language = block.origin.path.suffix[1:].lower()
    kind = languages.kind_of(language, block.text)
    return block._replace(language=language, kind=kind, title=block.title or title)


def _expand_quotes(code: Block, quotes: list[Block], directives: set[tuple[Path, int]]) -> list[Block]:
    """Return the quotes in a code block as blocks, after the code block itself if it has words of its own."""
    blocks = [_complete_quote(quote, code.language, code.title) for quote in quotes]
    quoted_text = {quote.line: quote.text for quote in quotes if quote.page == code.page}
    if code.line in quoted_text:
        return blocks
    shown = []
    has_own_words = False
    for line, text in enumerate(code.text.split("\n"), code.text_line):
        if line in quoted_text:
            shown.append(quoted_text[line])
        elif (code.page, line) not in directives:
            shown.append(text)
            has_own_words = has_own_words or bool(re.search(r"[^\W\d]", text))
    if not has_own_words:
        return blocks
    return [code._replace(text="\n".join(shown), text_line=0, text_end=0, margin=None), *blocks]


@functools.lru_cache(maxsize=64)
def folders_up(folder: Path, top: Path) -> Sequence[Path]:
    is_last = folder in (top, folder.parent)
    if is_last:
        return (folder,)
    return (folder, *folders_up(folder.parent, top))
