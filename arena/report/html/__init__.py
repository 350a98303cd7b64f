"""This package renders a report as one self-contained HTML page, for whoever maintains the docs."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from arena.report.html.sections import build_sections
from arena.report.html.widgets import WORST_FIRST, fact
from arena.report.markup import Content, tag
from arena.report.model import Report
from arena.report.wording import describe_finding, summarize_tasks
from arena.result import BlockResult, BlockStatus, Status
from arena.text import plural


def to_html(report: Report) -> str:
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    # With this policy, a text that somehow escaped its element could still run nothing and load nothing.
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; img-src data:"
    project = report.project.root.name if report.project else "arena"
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
        tag("div", fact("Run", summarize_tasks(report)), id="tasks-total"),
        tag("div", _tally(report.blocks), id="blocks-total") if report.blocks else None,
        _messages("failed", report.problems),
        _messages("unchecked", [*report.notes, *map(describe_finding, report.troubles)]),
    ]
    sections = build_sections(report)
    nothing = tag("p", "Nothing matches.", id="nothing", hidden="")
    body = [tag("header", header), _toolbar(sections), tag("main", sections, nothing), tag("script", script)]
    page = tag("html", tag("head", head), tag("body", body), lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _messages(state: str, texts: Sequence[str]) -> Element | None:
    return tag("pre", "\n".join(texts), class_=f"message {state}") if texts else None


def _tally(blocks: Sequence[BlockResult]) -> Content:
    """Return the count of each block status, and a bar chart of the counts.

    The chart is SVG, since the content security policy allows no `style` attribute.
    """
    counts = Counter(block.status for block in blocks)
    bar, legend = [], []
    start = 0
    for status in filter(counts.get, BlockStatus):
        title = tag("title", f"{counts[status]} {status}")
        bar.append(tag("rect", title, x=start, width=counts[status], height=1, class_=status))
        legend.append(tag("span", f"{counts[status]} {status}", class_=f"key {status}"))
        start += counts[status]
    total = tag("span", f"{len(blocks)} on {plural(len({block.page for block in blocks}), 'page')}")
    return (
        fact("Blocks", tag("span", total, legend, class_="legend")),
        tag("svg", bar, viewBox=f"0 0 {len(blocks)} 1", preserveAspectRatio="none", aria_hidden="true"),
    )


def _toolbar(sections: Sequence[Element]) -> Element:
    """Return the links to the sections, and the filter. The filter is hidden until the script reveals it."""
    states: set[str | None] = set()
    for section in sections:
        states.update(row.get("data-state") for row in section.iter("details"))
    buttons = []
    for state in WORST_FIRST:
        if state in states:
            buttons.append(
                tag("button", state, type="button", value=state, aria_pressed="false", class_=state)
            )
    search = tag("input", type="search", placeholder="Filter", aria_label="Filter by page, file or text")
    links = [tag("a", section.findtext("h2"), href=f"#{section.get('id')}") for section in sections]
    return tag("nav", tag("div", links), tag("div", buttons, search, id="filter", hidden=""))
