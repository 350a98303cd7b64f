"""A report as one self-contained page, for whoever maintains the docs."""

import base64
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from urllib.parse import quote as url_quote
from xml.etree.ElementTree import Element, tostring

from arena.config.model import Exemption
from arena.engine.node import CachePolicy
from arena.pages.model import Block, Quote
from arena.report.block_status import exemption_of, findings_by_block
from arena.report.markup import Content, tag
from arena.report.model import VERDICT, Entry, Failure, Place, Report, failures
from arena.report.wording import (
    FILE,
    block_counts,
    cause,
    cause_of,
    described,
    diff_of,
    excerpt,
    is_read_from_its_start,
    is_unified,
    labelled,
    output_of,
    summary,
    timing,
)
from arena.result import BlockResult, BlockStatus, Code, Finding, Result, Severity, Status
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of
from arena.text import plural

_DIFF_LINES = {"---": "head", "+++": "head", "@@": "head", "+": "added", "-": "removed"}
# The states of blocks, tasks and findings. Pages and filter buttons come in this order.
_WORST_FIRST = (
    *("failed", "blocked", "warning", "not-run", "known", "partly-ran", "unchecked", "unobserved"),
    *("parsed", "passed", "ran", "matched", "skipped", "not-code"),
)


def to_html(report: Report, session: Session | None) -> str:
    """Without `session`, as when bad input stopped the run, the page has only what `report` itself says."""
    sections = _Sections(report, session).all() if session else []
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    # Should a text ever get out of its element, it could still run nothing and load nothing.
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; img-src data:"
    project = session.plan.project.root.name if session else "arena"
    verdict = Status.PASSED if report.ok else Status.FAILED
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{project}: {verdict}"),
        tag("style", style),
    ]
    header = [
        tag("h1", f"{project} ", tag("span", verdict, class_=f"verdict {verdict}")),
        tag("div", _fact("Tasks", summary(report)), id="tasks-total"),
        tag("div", _tally(report.blocks), id="blocks-total") if report.blocks else None,
        _messages("failed", report.problems),
        _messages("unchecked", [*report.notes, *map(described, report.all_findings(Severity.NOTE))]),
    ]
    nothing = tag("p", "Nothing matches.", id="nothing", hidden="")
    body = [tag("header", header), _toolbar(sections), tag("main", sections, nothing), tag("script", script)]
    page = tag("html", tag("head", head), tag("body", body), lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _messages(state: str, texts: Sequence[str]) -> Element | None:
    return tag("pre", "\n".join(texts), class_=f"message {state}") if texts else None


def _tally(blocks: Sequence[BlockResult]) -> Content:
    counts = Counter(block.status for block in blocks)
    # SVG, since the policy allows no style attribute.
    bar, legend, start = [], [], 0
    for status in filter(counts.get, BlockStatus):
        title = tag("title", f"{counts[status]} {status}")
        bar.append(tag("rect", title, x=start, width=counts[status], height=1, class_=status))
        legend.append(tag("span", f"{counts[status]} {status}", class_=f"key {status}"))
        start += counts[status]
    total = tag("span", f"{len(blocks)} on {plural(len({block.page for block in blocks}), 'page')}")
    return (
        _fact("Blocks", tag("span", total, legend, class_="legend")),
        tag("svg", bar, viewBox=f"0 0 {len(blocks)} 1", preserveAspectRatio="none", aria_hidden="true"),
    )


def _toolbar(sections: Sequence[Element]) -> Element:
    """The script reveals the filter: without one, the page is whole and only lacks that."""
    present = {each.get("data-state") for part in sections for each in part.iter("details")}
    buttons = [
        tag("button", state, type="button", value=state, aria_pressed="false", class_=state)
        for state in _WORST_FIRST
        if state in present
    ]
    search = tag("input", type="search", placeholder="Filter", aria_label="Filter by page, file or text")
    links = [tag("a", part.findtext("h2"), href=f"#{part.get('id')}") for part in sections]
    return tag("nav", tag("div", links), tag("div", buttons, search, id="filter", hidden=""))


class _Sections:
    def __init__(self, report: Report, session: Session) -> None:
        self._report, self._session, self._plan = report, session, session.plan
        self._scan = self._plan.quoted.scan if report.blocks is not None else None
        self._places = {Place(block.page, block.line) for block in report.blocks or ()}
        every = (found for entry in report.entries for found in entry.result.findings)
        self._in_block = findings_by_block(self._plan, every) if self._scan else {}
        self._block_of = {each: Place(*place) for place, found in self._in_block.items() for each in found}
        self._runners: dict[Quote, list[Entry]] = defaultdict(list)
        self._compared: dict[Quote, Result] = {}
        for entry in report.entries:
            self._compared |= dict.fromkeys(quotes_of(session.nodes[entry.name]), entry.result)
            for quote in self._quotes_of(entry):
                self._runners[quote].append(entry)

    def all(self) -> list[Element]:
        report, nodes = self._report, self._session.nodes
        artifacts = [entry for entry in report.entries if entry.name.kind == VERDICT]
        others = [
            entry
            for entry in report.entries
            if entry.name.kind != VERDICT
            and (
                entry.selected
                or (nodes[entry.name].cache is CachePolicy.LOCAL and not artifact_of(nodes[entry.name]))
            )
        ]
        sections = [
            _listing("failures", "Failures", map(self._failure, failures(report, self._session))),
            _listing("warnings", "Warnings", map(self._warning, report.warnings)),
            self._pages(),
            _listing("artifacts", "Artifacts", map(self._node, artifacts)),
            _listing("exemptions", "Exemptions", self._exemptions()),
            _listing("accepted", "Accepted", map(self._warning, report.accepted)),
            _listing("checks", "Other checks", map(self._node, others)),
        ]
        return [each for each in sections if each is not None]

    def _failure(self, failure: Failure) -> Element:
        others = [_link("node", entry.name, labelled(entry)) for entry in failure.others]
        body = [
            tag("p", cause_of(failure), class_="why"),
            _fact("It fails", _joined(others)) if others else None,
            _fact("Quoted by", self._links(failure.places)) if failure.places else None,
            _fact("Rerun with", tag("code", failure.rerun, class_="command")),
            _fact("Log", failure.root.log) if failure.root.log else None,
            self._findings(failure.root.result.findings, failure.root.result.reason),
            _evidence(failure.root),
        ]
        return _row(Status.FAILED, labelled(failure.subject), cause_of(failure), body, is_open=True)

    def _warning(self, finding: Finding) -> Element:
        place = Place(finding.page, finding.line)
        body = [
            tag("p", finding.message, class_="why"),
            _fact("Where", self._where(finding)) if finding.page else None,
            _detail(finding),
        ]
        state = "known" if finding.accepted else "warning"
        heading = f"{place}  {finding.code}".strip()
        return _row(state, heading, finding.message, body, is_open=not finding.accepted)

    def _node(self, entry: Entry) -> Element:
        result, artifact = entry.result, artifact_of(self._session.nodes[entry.name])
        body: list[Content] = [tag("p", cause(result), class_="why") if cause(result) else None]
        if artifact and entry.parts:
            body.append(_fact("Files", ", ".join(artifact.spec.runs)) if artifact.spec.runs else None)
            body.append(
                _fact("Quoted by", self._links(map(self._place, self._quotes_of(entry))) or "no page")
            )
        body.append(self._findings(self._report.findings_of(entry), result.reason))
        # A verdict has the evidence of its worst part, but here the example's own is wanted.
        ran = self._report.by_name.get(entry.parts[0], entry) if entry.parts else entry
        body.append(None if "cause" in ran.result.facts else _evidence(ran))
        time = tag("span", timing(result), class_="time") if result.seconds else None
        return _row(result.status, [labelled(entry), time], cause(result), body, _anchor("node", entry.name))

    def _pages(self) -> Element | None:
        if self._scan is None:
            return None
        by_page: dict[str, list[tuple[Block, BlockResult]]] = defaultdict(list)
        for block, result in zip(self._scan.blocks, self._report.blocks or (), strict=True):
            by_page[result.page].append((block, result))
        cards = []
        for page in sorted(
            by_page, key=lambda page: min(_WORST_FIRST.index(r.status) for _, r in by_page[page])
        ):
            # An included part can stand at one place several times, with other attributes.
            first = {block.line: block for block, _ in reversed(by_page[page])}
            rows = [
                self._block(
                    block, result, self._in_block.get((page, block.line), ()), first[block.line] is block
                )
                for block, result in by_page[page]
            ]
            counts = tag("span", block_counts(result for _, result in by_page[page]), class_="aside")
            cards.append(tag("article", tag("h3", tag("span", page), counts), rows, class_="card group"))
        unread = [
            _row(Status.NOT_RUN, each.pages, "not read", tag("p", each.reason), is_open=True)
            for each in self._scan.unread
        ]
        shown = (os.path.relpath(page, self._scan.root) for page in self._scan.pages)
        if bare := [tag("li", page) for page in shown if page not in by_page]:
            heading = tag("summary", f"{plural(len(bare), 'page')} with no code blocks")
            cards.append(tag("details", heading, tag("ul", bare), class_="bare"))
        return _section("pages", "Pages", tag("div", unread, class_="card") if unread else None, cards)

    def _block(
        self, block: Block, result: BlockResult, findings: Sequence[Finding], has_anchor: bool
    ) -> Element:
        quote = block.origin
        is_told = any(result.reason.endswith(finding.message) for finding in findings)
        body: list[Content] = [
            tag("p", result.reason, class_="why") if result.reason and not is_told else None,
            self._about(quote) if quote else None,
            self._findings(findings),
            _source(block, result),
        ]
        if quote:
            name = quote.key if quote.region is None else f"{quote.key}#{quote.region}"
        else:
            name = block.title or block.text.strip().partition("\n")[0][:60]
        heading: Content = [tag("span", f"line {block.line}", class_="line"), name]
        missed = f"{plural(len(result.missed), 'line')} did not run" if result.missed else ""
        id_ = _anchor("quote", str(Place(result.page, result.line))) if has_anchor else None
        return _row(result.status, heading, result.reason or missed or result.language, body, id_)

    def _about(self, quote: Quote) -> Iterator[Content]:
        if runners := [_link("node", entry.name, entry.label) for entry in self._runners.get(quote, ())]:
            yield _fact("Artifacts", _joined(runners))
        if exemption := exemption_of(self._plan, quote):
            yield _excuse(exemption)
        if (compared := self._compared.get(quote)) and compared.good:
            yield _fact("Text", compared.reason)
            yield _figure("How they differ", _start_of(compared.output), "diff")

    def _exemptions(self) -> Iterator[Element]:
        if self._scan is None:
            return
        excused: dict[tuple[str | None, Exemption | None], list[Place]] = defaultdict(list)
        for quote in self._scan.quotes:
            excused[quote.worktree, exemption_of(self._plan, quote)].append(self._place(quote))
        for name, build in self._plan.project.builds.items():
            for exemption in build.exemptions:
                links = self._links(excused[name, exemption])
                body = [
                    _excuse(exemption),
                    _fact("Quoted by", links) if links else None,
                    _fact("Declared in", build.label),
                ]
                paths = ", ".join(f"{name}:{path}" for path in exemption.path)
                yield _row(BlockStatus.SKIPPED, paths, exemption.code, body, is_open=True)

    def _findings(self, findings: Iterable[Finding], heading: str = "") -> Iterator[Content]:
        """A finding that `heading` already tells of shows only its details."""
        shown = [finding for finding in findings if finding.severity is not Severity.NOTE]
        for finding in shown[: FILE.findings]:
            if str(finding) != heading:
                name = "Known" if finding.accepted else finding.severity.capitalize()
                where = (self._where(finding), ": ") if finding.page else None
                yield _fact(name, f"{finding.code}: ", where, finding.message)
            yield _detail(finding)
        if more := shown[FILE.findings :]:
            yield tag("p", f"and {plural(len(more), 'more finding')}")

    def _where(self, finding: Finding) -> Content:
        """Its place, as a link to the block that it lies in."""
        place, block = str(Place(finding.page, finding.line)), self._block_of.get(finding)
        return _link("quote", str(block), place) if block else place

    def _quotes_of(self, entry: Entry) -> list[Quote]:
        """Those that a verdict covers."""
        return [quote for part in entry.parts for quote in quotes_of(self._session.nodes[part])]

    def _place(self, quote: Quote) -> Place:
        return Place(os.path.relpath(quote.page, self._plan.project.root), quote.line)

    def _links(self, places: Iterable[Place]) -> list[Content]:
        return _joined(
            _link("quote", str(place), str(place)) if place in self._places else tag("span", str(place))
            for place in dict.fromkeys(places)
        )


def _source(block: Block, result: BlockResult) -> Element | None:
    """The block's lines with their numbers, marked as a coverage report marks them."""
    quote = block.origin
    numbered: Iterable[tuple[int, str]]
    if quote and quote.lines and (result.executed or result.missed or quote.pasted is None):
        caption, numbered = result.path, zip(quote.lines, quote.excerpt.split("\n"), strict=False)
    elif block.text_line and not quote:
        caption, numbered = "", enumerate(block.text.split("\n"), block.text_line)
    else:
        return _figure("What the page shows", _start_of(block.text))
    marks = dict.fromkeys(result.executed, "executed") | dict.fromkeys(result.missed, "missed")
    lines = [
        tag("span", f"{text[: FILE.columns]}\n", class_=marks.get(number), data_line=number)
        for number, text in numbered
    ]
    names = {"executed": "ran", "missed": "did not run"}
    keys = [tag("span", name, class_=f"key {mark}") for mark, name in names.items() if mark in marks.values()]
    return tag("figure", tag("figcaption", caption, keys), tag("pre", lines, class_="source"))


def _detail(finding: Finding) -> Element | None:
    caption, kind = ("How they differ", "diff") if is_unified(finding.diff) else ("Details", "tail")
    return _figure(caption, diff_of(finding, FILE), kind)


def _evidence(entry: Entry) -> Iterator[Content]:
    result = entry.result
    if result.code is Code.DRIFT:
        yield _figure("How they differ", output_of(entry, FILE), "diff")
    else:
        yield _figure("Output", output_of(entry, FILE), "" if is_read_from_its_start(result) else "tail")
    yield _figure("Commands that the server saw", _start_of("\n".join(result.commands)))
    panes = [
        _figure(
            f"Pane {pane} at the end", excerpt(text, FILE.pane_lines, FILE.columns) or ["(empty)"], "pane"
        )
        for pane, text in list(result.panes.items())[: FILE.panes]
    ]
    yield tag("div", panes, class_="panes") if panes else None
    if (more := len(result.panes) - len(panes)) > 0:
        yield tag("p", f"and {plural(more, 'more pane')}")


def _excuse(exemption: Exemption) -> Content:
    is_ungated = exemption.gate.strip().lower() == "none"
    gate = (
        tag("span", "none: nothing runs it", class_="ungated") if is_ungated else tag("code", exemption.gate)
    )
    return _fact("Exempt", tag("code", exemption.code), f" {exemption.why}"), _fact("Gate", gate)


def _anchor(kind: str, name: str) -> str:
    return f"{kind}-{url_quote(name, safe='/:', errors='backslashreplace')}"


def _link(kind: str, name: str, text: str) -> Element:
    return tag("a", text, href=f"#{_anchor(kind, name)}")


def _joined(parts: Iterable[Element]) -> list[Content]:
    return [(", " if number else None, part) for number, part in enumerate(parts)]


def _row(
    state: str,
    heading: Content,
    aside: Content,
    body: Content,
    id_: str | None = None,
    *,
    is_open: bool = False,
) -> Element:
    """One line that unfolds. The filter shows and hides these."""
    badge = tag("span", state, class_=f"badge {state}")
    line = tag("summary", badge, tag("span", heading, class_="name"), tag("span", aside, class_="aside"))
    content = (line, tag("div", body, class_="body"))
    return tag("details", content, class_="row", id=id_, data_state=state, open="" if is_open else None)


def _section(name: str, title: str, *content: Content) -> Element:
    return tag("section", tag("h2", title), content, id=name, class_="group")


def _listing(name: str, title: str, rows: Iterable[Element]) -> Element | None:
    card = tag("div", rows, class_="card")
    return _section(name, title, card) if len(card) else None


def _fact(name: str, *content: Content) -> Element:
    return tag("p", tag("b", name), " ", tag("span", content), class_="fact")


def _start_of(text: str) -> list[str]:
    return excerpt(text, FILE.lines, FILE.columns, from_start=True)


def _figure(caption: str, lines: list[str], kind: str = "") -> Element | None:
    if not lines:
        return None
    content: Content = "\n".join(lines)
    if kind == "diff":
        content = [tag("span", f"{line}\n", class_=_diff_class(line)) for line in lines]
    return tag("figure", tag("figcaption", caption), tag("pre", content, class_=kind or None))


def _diff_class(line: str) -> str | None:
    return next((name for start, name in _DIFF_LINES.items() if line.startswith(start)), None)
