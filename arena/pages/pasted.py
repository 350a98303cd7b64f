"""This module brings pasted copies of quoted files up to date. A page is refreshed whole or not at all."""

import graphlib
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path

from arena.pages.compare import is_stale
from arena.pages.dialects import markdown, native, select
from arena.pages.model import Block, BlockKind, Broken, Quote
from arena.pages.regions import Lines, Source, split_lines
from arena.pages.rewrite import EscapesBlock, LineEdit, PageDraft, read_page, rewrite


def draft_copies(page: Path, quotes: Sequence[Quote]) -> PageDraft:
    """Return the page with its stale copies refreshed. `quotes` are all those of `page`. Raises Broken."""
    for quote in quotes:
        if quote.error:
            raise Broken(f"the quote on line {quote.line} is broken")
    text = read_page(page)
    stale = {quote.line: quote for quote in quotes if is_stale(quote)}
    if not stale:
        return PageDraft(page, text, text)

    # A link may have another suffix than the file that it leads to.
    parse = partial(_parse_fences, quotes[0].page)
    _check_fences_are_closed(quotes[0].page, text)
    fences = {fence.line: fence for fence in parse(text)}
    edits = {}
    for line, quote in stale.items():
        source = quote.text or ""
        # An empty fence is one that the site fills, so no later update would bring the copy back.
        if not source.strip():
            raise Broken(f"{quote.file} is empty, and would erase the copy on line {line}")
        fence = fences.get(line)
        if fence is None or f"{fence.text}\n" != quote.pasted:
            raise Broken(f"the fence on line {line} has changed since it was read")
        edits[fence] = [LineEdit(0, fence.text_end - fence.text_line, tuple(source.split("\n")))]
    try:
        return PageDraft(page, text, rewrite(text, edits, parse))
    except EscapesBlock as error:
        quote = stale[error.block.line]
        raise Broken(
            f"{quote.file} would close the fence on line {quote.line}. Make that fence longer"
        ) from None


def _parse_fences(page: Path, text: str) -> list[Block]:
    """Return each fence as a block that holds its pasted text. A scan's blocks hold the source's text."""
    lines = split_lines(text)
    blocks = []
    for element in markdown.parse(lines, mdx=_is_mdx(page)):
        if element.kind != "fence":
            continue
        margin = markdown.margin_of(lines[element.start])
        if margin.endswith(">"):
            margin += " "
        line = element.start + 1
        body = element.body
        block = Block(page, line, "", BlockKind.PROGRAM, "\n".join(body))
        blocks.append(block._replace(text_line=line + 1, text_end=line + 1 + len(body), margin=margin))
    return blocks


def _is_mdx(page: Path) -> bool:
    return page.suffix.lower() == ".mdx"


def _check_fences_are_closed(page: Path, text: str) -> None:
    """Raise Broken if a fence is not closed.

    Such a fence ends where a later one does, so an update would erase the prose between them.
    """
    lines = split_lines(text)
    for element in markdown.parse(lines, mdx=_is_mdx(page)):
        if element.kind not in ("fence", "container"):
            continue
        line = element.start + 1
        if not element.is_closed:
            raise Broken(f"the fence on line {line} is never closed")
        edge = re.search("`{3,}|~{3,}", lines[element.start])
        for inner_line, inner_text in enumerate(element.body, line + 1):
            if edge and re.match(f" {{0,3}}{edge[0]}", inner_text):
                raise Broken(
                    f"the fence on line {line} runs into the one on line {inner_line}. Close it first"
                )


def resolve_chains(
    pages: Mapping[Path, Sequence[Quote]], refused: Mapping[Path, str]
) -> tuple[dict[Path, list[Quote]], dict[Path, str]]:
    """Return each page's quotes with their final text, and the reason for each page that cannot be updated.

    A copy may show a page that holds copies of its own, so its final text depends on that page's update. A
    copy of a refused page shows that page as it is now. The keys are the real paths of the pages.
    """
    refused = dict(refused)
    copied = {quote.path for quote in chain.from_iterable(pages.values()) if _is_copy(quote)}
    while True:
        editable = {page: quotes for page, quotes in pages.items() if page not in refused}
        resolver = _ChainResolver({page: quotes for page, quotes in editable.items() if page in copied})
        resolver.resolve(list(chain.from_iterable(editable.values())))
        if not resolver.refused:
            return {page: resolver.final(quotes) for page, quotes in pages.items()}, refused
        refused |= resolver.refused


def _is_copy(quote: Quote) -> bool:
    return quote.pasted is not None and quote.text is not None


class _ChainResolver:
    """A chain resolver works out the final text of copies that show other pages with copies.

    It supposes that every page of `copied` can be updated, so its texts hold only if it refuses no page.
    """

    def __init__(self, copied: Mapping[Path, Sequence[Quote]]) -> None:
        self.refused: dict[Path, str] = {}
        self._copied = copied
        self._final: dict[Quote, Quote] = {}
        self._updated_source = cache(self._draft_source)

    def final(self, quotes: Sequence[Quote]) -> list[Quote]:
        return [self._final.get(quote, quote) for quote in quotes]

    def resolve(self, quotes: Sequence[Quote]) -> None:
        inner_copies = {}
        for quote in quotes:
            if _is_copy(quote) and quote.path in self._copied:
                inner_copies[quote] = self._copies_shown_by(quote)
        try:
            order = list(graphlib.TopologicalSorter(inner_copies).static_order())
        except graphlib.CycleError as error:
            self._refuse_cycle(error.args[1][::-1])
            return
        for quote in order:
            if inner_copies.get(quote):
                self._resolve_quote(quote, inner_copies[quote])
        for page, page_quotes in self._copied.items():
            self._updated_source(page, tuple(self.final(page_quotes)))

    def _copies_shown_by(self, quote: Quote) -> list[Quote]:
        """Return the copies whose bodies `quote` shows. Pages may quote other regions of each other."""
        lines = self._select(quote, ())
        if not lines:
            return []
        first, _ = lines[0]
        last, _ = lines[-1]
        copies = []
        for inner in filter(_is_copy, self._copied[quote.path]):
            body_end = inner.line + (inner.pasted or "").count("\n")
            if inner.line < last and first <= body_end:
                copies.append(inner)
        return copies

    def _resolve_quote(self, quote: Quote, inner_copies: Sequence[Quote]) -> None:
        lines = self._select(quote, tuple(self.final(inner_copies)))
        if lines:
            shown = native.show(quote.selector, lines)
            self._final[quote] = quote._replace(text="\n".join(shown).rstrip("\n"))

    def _select(self, quote: Quote, updated: tuple[Quote, ...]) -> Lines:
        """Return the lines that `quote` takes from its page once the copies in `updated` are refreshed."""
        source = self._updated_source(quote.path, updated)
        if source is None:
            return []
        try:
            return select(quote.selector, source)
        except Broken as error:
            why = f"once updated, {quote.file} {error}, which breaks the quote on line {quote.line}"
            self.refused.setdefault(quote.page.resolve(), why)
            return []

    def _draft_source(self, page: Path, quotes: tuple[Quote, ...]) -> Source | None:
        try:
            return Source.of(draft_copies(page, quotes).after)
        except Broken as error:
            self.refused.setdefault(page, str(error))
            return None

    def _refuse_cycle(self, cycle: Sequence[Quote]) -> None:
        path = " -> ".join(f"{os.path.relpath(quote.page)}:{quote.line}" for quote in cycle)
        for quote in cycle:
            why = (
                f"the copy on line {quote.line} would hold itself: {path}. Quote a region that leaves it out"
            )
            self.refused.setdefault(quote.page.resolve(), why)
