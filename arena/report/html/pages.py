"""This module builds the section of the HTML report that lists every page, with its blocks' statuses."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

from arena.config.model import Exemption
from arena.pages.model import Block, Quote, Scan
from arena.report.html.details import link_tasks, show_code, show_exemption, show_findings, start_of
from arena.report.html.widgets import WORST_FIRST, anchor, fact, figure, reason, row, section, unfolded
from arena.report.markup import Content, tag
from arena.report.model import Entry, Place, Report
from arena.report.wording import count_statuses
from arena.result import BlockResult, Result, Status
from arena.text import plural


class PagesSection:
    """A `PagesSection` builds the section for one report, and knows which tasks checked each quote."""

    def __init__(self, report: Report, scan: Scan) -> None:
        self._report = report
        self._scan = scan
        self._anchored: set[Place] = set()
        self._runners: dict[Quote, list[Entry]] = defaultdict(list)
        self._comparisons: dict[Quote, Result] = {}
        self._exemptions: dict[Quote, Exemption] = {}
        for entry in report.entries:
            for quote in entry.quotes:
                if entry.is_verdict:
                    self._runners[quote].append(entry)
                elif not entry.artifact:
                    self._comparisons[quote] = entry.result
        for exempted in report.exempted:
            self._exemptions |= dict.fromkeys(exempted.quotes, exempted.exemption)

    def build(self) -> Element:
        by_page: dict[str, list[tuple[Block, BlockResult]]] = defaultdict(list)
        for block, result in zip(self._scan.blocks, self._report.blocks or (), strict=True):
            by_page[result.page].append((block, result))

        def worst_status(page: str) -> int:
            return min(WORST_FIRST.index(result.status) for _, result in by_page[page])

        cards = [self._page_card(page, by_page[page]) for page in sorted(by_page, key=worst_status)]
        names = [os.path.relpath(page, self._scan.root) for page in self._scan.pages]
        bare = [tag("li", name) for name in names if name not in by_page]
        if bare:
            heading = tag("summary", f"{plural(len(bare), 'page')} with no code blocks")
            cards.append(tag("details", heading, tag("ul", bare), class_="bare"))
        unread = []
        for pages in self._scan.unread:
            unread.append(unfolded(row(Status.NOT_RUN, pages.pages, "not read", tag("p", pages.reason))))
        if unread:
            cards.insert(0, tag("div", unread, class_="card"))
        return section("pages", "Pages", cards)

    def _page_card(self, page: str, blocks: Sequence[tuple[Block, BlockResult]]) -> Element:
        counts = tag("span", count_statuses(result for _, result in blocks), class_="aside")
        rows = [self._block_row(block, result) for block, result in blocks]
        return tag("article", tag("h3", tag("span", page), counts), rows, class_="card group")

    def _block_row(self, block: Block, result: BlockResult) -> Element:
        place, quote = Place.of(result), block.origin
        findings = self._report.findings_by_block.get(place, [])
        body: list[Content] = []
        if not any(result.reason.endswith(finding.message) for finding in findings):
            body.append(reason(result.reason))
        if quote:
            body += self._about_quote(quote)
        body += [show_findings(self._report, findings), _show_source(block, result)]

        aside = result.reason or result.language
        if result.missed and not result.reason:
            aside = f"{plural(len(result.missed), 'line')} did not run"
        # An included part can stand at one place several times, and only the first gets the anchor.
        id_ = None if place in self._anchored else anchor("quote", str(place))
        self._anchored.add(place)
        heading: Content = [tag("span", f"line {block.line}", class_="line"), _name_block(block)]
        return row(result.status, heading, aside, body, id_)

    def _about_quote(self, quote: Quote) -> Iterator[Content]:
        yield fact("Artifacts", link_tasks(self._runners.get(quote, ())))
        if quote in self._exemptions:
            yield show_exemption(self._exemptions[quote])
        comparison = self._comparisons.get(quote)
        if comparison and comparison.good:
            yield fact("Text", comparison.reason)
            yield figure("How they differ", start_of(comparison.output), "diff")


def _name_block(block: Block) -> str:
    quote = block.origin
    if quote is None:
        return block.title or block.text.strip().partition("\n")[0][:60]
    if quote.region is None:
        return quote.key
    return f"{quote.key}#{quote.region}"


def _show_source(block: Block, result: BlockResult) -> Element | None:
    """Return the block's lines with their numbers, marked as a coverage report marks them."""
    quote = block.origin
    lines: Iterable[tuple[int, str]]
    if quote and quote.lines and (result.executed or result.missed or quote.pasted is None):
        lines = zip(quote.lines, quote.excerpt.split("\n"), strict=False)
    elif block.text_line and not quote:
        lines = enumerate(block.text.split("\n"), block.text_line)
    else:
        return figure("What the page shows", start_of(block.text))
    caption: list[Content] = [result.path]
    if result.executed:
        caption.append(tag("span", "ran", class_="key executed"))
    if result.missed:
        caption.append(tag("span", "did not run", class_="key missed"))
    marks = dict.fromkeys(result.executed, "executed") | dict.fromkeys(result.missed, "missed")
    return show_code(caption, lines, marks)
