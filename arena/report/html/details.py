"""This module builds what several sections of the HTML report show: places, findings, code and evidence."""

from collections.abc import Iterable, Iterator, Mapping
from xml.etree.ElementTree import Element

from arena.config.model import Exemption
from arena.report.excerpts import (
    FILE,
    detail_of,
    head,
    is_read_from_its_start,
    is_unified_diff,
    output_of,
    tail,
)
from arena.report.html.widgets import comma_separated, fact, figure, link
from arena.report.markup import Content, tag
from arena.report.model import Entry, Place, Report
from arena.report.wording import name_task
from arena.result import Code, Finding, Severity
from arena.text import plural


def link_places(report: Report, places: Iterable[Place]) -> list[Content]:
    """Return each place as a link to the block that holds it, or as text if no block does."""
    links: list[Content] = []
    for place in filter(str, dict.fromkeys(places)):
        block = report.block_at(place)
        if block:
            links.append(link("quote", str(Place(place.page, block.line)), str(place)))
        else:
            links.append(str(place))
    return comma_separated(links)


def link_tasks(entries: Iterable[Entry]) -> list[Content]:
    return comma_separated(link("node", entry.name, name_task(entry)) for entry in entries)


def show_findings(report: Report, findings: Iterable[Finding], heading: str = "") -> Iterator[Content]:
    """Yield each error and warning. A finding whose text is `heading` shows only its diff."""
    shown = [finding for finding in findings if finding.severity is not Severity.NOTE]
    for finding in shown[: FILE.findings]:
        if str(finding) != heading:
            name = "Known" if finding.accepted else finding.severity.capitalize()
            place = [link_places(report, [Place.of(finding)]), ": "] if finding.page else None
            yield fact(name, [place, f"{finding.code}: {finding.message}"])
        yield show_detail(finding)
    if len(shown) > FILE.findings:
        yield tag("p", f"and {plural(len(shown) - FILE.findings, 'more finding')}")


def show_detail(finding: Finding) -> Element | None:
    if is_unified_diff(finding.diff):
        return figure("How they differ", detail_of(finding, FILE), "diff")
    return figure("Details", detail_of(finding, FILE), "tail")


def show_code(caption: Content, lines: Iterable[tuple[int, str]], marks: Mapping[int, str]) -> Element | None:
    """Return numbered lines of code. `marks` maps line numbers to CSS classes."""
    spans = []
    for number, text in lines:
        spans.append(tag("span", f"{text[: FILE.columns]}\n", class_=marks.get(number), data_line=number))
    if not spans:
        return None
    return tag("figure", tag("figcaption", caption), tag("pre", spans, class_="source"))


def show_evidence(entry: Entry) -> Iterator[Content]:
    """Yield what a task printed, what its servers saw, and what its panes showed at the end."""
    result = entry.result
    if result.code is Code.DRIFT:
        yield figure("How they differ", output_of(entry, FILE), "diff")
    else:
        yield figure("Output", output_of(entry, FILE), "" if is_read_from_its_start(result) else "tail")
    yield figure("Commands that the server saw", start_of("\n".join(result.commands)))
    panes = []
    for pane, text in list(result.panes.items())[: FILE.panes]:
        lines = tail(text, FILE.pane_lines, FILE.columns) or ["(empty)"]
        panes.append(figure(f"Pane {pane} at the end", lines, "pane"))
    if panes:
        yield tag("div", panes, class_="panes")
    if len(result.panes) > len(panes):
        yield tag("p", f"and {plural(len(result.panes) - len(panes), 'more pane')}")


def show_exemption(exemption: Exemption) -> Content:
    gate = tag("code", exemption.gate)
    if exemption.gate.strip().lower() == "none":
        gate = tag("span", "none: nothing runs it", class_="ungated")
    return [fact("Exempt", [tag("code", exemption.code), f" {exemption.why}"]), fact("Gate", gate)]


def start_of(text: str) -> list[str]:
    return head(text, FILE.lines, FILE.columns)
