"""The small pieces that the page's sections share."""

from collections.abc import Iterator
from urllib.parse import quote
from xml.etree.ElementTree import Element

from arena.report.excerpt import FILE, excerpt, is_read_from_its_start, output_of
from arena.report.markup import Content, tag
from arena.result import Code, Result
from arena.text import plural

_DIFF_LINES = {"---": "head", "+++": "head", "@@": "head", "+": "added", "-": "removed"}


def anchor(kind: str, name: str) -> str:
    return f"{kind}-{quote(name, safe='/:', errors='backslashreplace')}"


def link(kind: str, name: str, text: str) -> Element:
    return tag("a", text, href=f"#{anchor(kind, name)}")


def joined(parts: list[Element]) -> Iterator[Content]:
    for number, part in enumerate(parts):
        yield (", " if number else None, part)


def badge(state: str) -> Element:
    return tag("span", state, class_=f"badge {state}")


def row(
    state: str, heading: Content, aside: Content, body: Content, id_: str | None, is_open: bool
) -> Element:
    """One line that unfolds. The filter shows and hides these."""
    summary = tag(
        "summary", badge(state), tag("span", heading, class_="name"), tag("span", aside, class_="aside")
    )
    return tag(
        "details",
        summary,
        tag("div", body, class_="body"),
        class_="row",
        id=id_,
        data_state=state,
        open="" if is_open else None,
    )


def section(name: str, title: str, *content: Content) -> Element:
    return tag("section", tag("h2", title), content, id=name, class_="group")


def fact(name: str, *content: Content) -> Element:
    return tag("p", tag("b", name), " ", tag("span", content), class_="fact")


def figure(caption: str, lines: list[str], kind: str = "") -> Element | None:
    if not lines:
        return None
    content: Content = "\n".join(lines)
    if kind == "diff":
        content = [tag("span", f"{line}\n", class_=_diff_class(line)) for line in lines]
    return tag("figure", tag("figcaption", caption), tag("pre", content, class_=kind or None))


def shown(caption: str, text: str, kind: str = "") -> Element | None:
    return figure(caption, excerpt(text, FILE.lines, FILE.columns, from_start=True), kind)


def evidence(result: Result) -> Iterator[Content]:
    if result.code is Code.DRIFT:
        yield figure("How they differ", output_of(result, FILE), "diff")
    else:
        yield figure("Output", output_of(result, FILE), "" if is_read_from_its_start(result) else "tail")
    yield shown("Commands that the server saw", "\n".join(result.commands))
    panes = [
        figure(f"Pane {pane} at the end", excerpt(text, FILE.pane_lines, FILE.columns) or ["(empty)"], "pane")
        for pane, text in list(result.panes.items())[: FILE.panes]
    ]
    yield tag("div", panes, class_="panes") if panes else None
    if (more := len(result.panes) - len(panes)) > 0:
        yield tag("p", f"and {plural(more, 'more pane')}")


def _diff_class(line: str) -> str | None:
    return next((name for start, name in _DIFF_LINES.items() if line.startswith(start)), None)
