"""Each module here knows how one markup writes a code block, or how one renderer quotes a file.

A module is found by its `DIALECT`, so no list names them. The right answer is what the real renderer shows.

Explained as `markup`: What counts as a code block, and as a quote.

Every code block of the markup is found, quoted or not, also inside lists, tabs and admonitions. Code that is
written in HTML or in a component, such as `<pre>` or ``<Code code={`…`} />``, is no block.

- Markdown (`.md`, `.markdown`, `.myst`): fences, indented blocks, MyST's directives and `eval-rst`. MDX
  (`.mdx`): fences.
- reStructuredText (`.rst`, `.rest`): `::` literals, doctest blocks, `code-block`, `testcode` and their kind.
  A literal with no language runs as Python only if it parses, and has an import, a definition or a call.
- AsciiDoc (`.adoc`, `.asciidoc`, `.asc`): listing, literal and source blocks.

A page with another suffix goes by Sphinx's `source_suffix`, or else by its directives.

A block is a program, a `>>>` session, a transcript with `$` prompts, output, configuration, prose or a
picture. Its language decides, and then its text. One with no language counts as a program, unless it starts
with a prompt, draws boxes, or follows a line such as "It prints:". In reStructuredText its language is that
of `highlight`, or else Python if it starts like Python.

A directive that brings text into prose, outside any code block, includes a part of the page. That is no
quote, but it must resolve, and the blocks in it count. A directive in a comment does not count.

- Pages and quoted files are UTF-8, with or without a BOM, with any line ends. A directive's own `encoding` is
  honoured.
- A page or quoted file over 16 MiB is refused before it is read. A refused page fails `coverage`, and a run
  without `coverage` warns of it.
- Pages include each other at most 32 deep, and 32 MiB in all.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.config.project import Project
from arena.errors import ArenaError, did_you_mean
from arena.pages.document import Document
from arena.pages.model import Broken, Selector
from arena.pages.page import Dialect, Page
from arena.pages.regions import Lines, Source, split_lines
from arena.pages.sources import Sources, decode, read_bytes
from arena.plugins import cached, discover
from arena.regex import Regex

_CODE = Regex(r"\s*+(?!(?i:rem|dnl|c)\s)\w")


def dialects() -> Mapping[str, Dialect]:
    return discover(__name__, "DIALECT")


def quoting_dialects() -> tuple[str, ...]:
    """Return the names that `dialects` in site.toml may hold."""
    return tuple(name for name, dialect in dialects().items() if dialect.quotes)


@cached
def page_suffixes() -> tuple[str, ...]:
    """Return the suffixes that make a file a page, wherever the file is."""
    markups = (dialect for dialect in dialects().values() if not dialect.is_source)
    return tuple(dict.fromkeys(suffix for dialect in markups for suffix in dialect.suffixes))


class SiteReader:
    """A site reader turns each page of one site into a `Document`, with the dialects that the site uses."""

    def __init__(self, project: Project, sources: Sources, *, all_dialects: bool, quotes_only: bool) -> None:
        site = project.site
        for name in site.dialects:
            known = quoting_dialects()
            if name not in known:
                raise ArenaError(
                    f'{project.site_file}: dialects: unknown dialect "{name}".{did_you_mean(name, known)}'
                )
        self.page_suffixes = page_suffixes()
        self._site = site
        self._sources = sources
        self._suffixes = {suffix for dialect in dialects().values() for suffix in dialect.suffixes}
        self._quotes_only = quotes_only
        self._listed = site.dialects or [
            name for name, dialect in dialects().items() if dialect.default or all_dialects
        ]

    def read(
        self, path: Path, top: Path, parsed_before: Mapping[str, Any], text: str | None = None
    ) -> Document:
        """Read the page at `path`, or `text` in its place. Raises Broken if it cannot be read."""
        if text is None:
            text = decode(read_bytes(path))
        texts = split_lines(text)
        lines = list(enumerate(texts, 1))
        document = Document(
            path, top, self._site, self._sources, self._listed, self._quotes_only, parsed_before
        )
        page = Page(document, dialects(), path, lines, path.suffix.lower(), dict(lines))
        try:
            if page.suffix not in self._suffixes:
                page = attrs.evolve(page, suffix=_guess_suffix(page))
            page.read()
        except RecursionError:
            raise Broken("nests directives and included pages too deeply") from None
        return document


def _guess_suffix(page: Page) -> str:
    for dialect in dialects().values():
        if dialect.claims(page):
            return dialect.suffixes[0]
    return ".md"


def select(selector: Selector, source: Source) -> Lines:
    """Return the lines of `source` that a quote shows, with their line numbers.

    Raises Broken if the selector does not fit the file.
    """
    return dialects()[selector.dialect].lines(selector, source)


def without_markers(selector: Selector, lines: Sequence[str]) -> list[str]:
    """Return `lines` without those that only mark a region, since the run side often has no markers."""
    markers = dialects()[selector.dialect].markers
    if markers is None:
        return list(lines)
    spans, marked, _ = Source(lines).outline(markers)
    # In a whole file, a loose marker that never ends may be code, as `:region: eu` is.
    if markers.loose and selector.by == "file":
        for parts in spans.values():
            if any(span.end is None for span in parts):
                return list(lines)
    return [line for number, line in enumerate(lines) if number not in marked or _CODE.match(line)]
