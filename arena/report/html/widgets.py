"""This module builds the small elements that the HTML report is made of. They know nothing of a run."""

from collections.abc import Iterable
from urllib.parse import quote as url_quote
from xml.etree.ElementTree import Element

from arena.report.markup import Content, tag

# These are the states of blocks, tasks and findings. Pages and filter buttons come in this order.
WORST_FIRST = (
    *("failed", "needs-setup", "blocked", "warning", "not-run", "known", "partly-ran", "unchecked"),
    *("unobserved", "parsed", "compiled", "passed", "ran", "matched", "skipped", "not-code"),
)
_DIFF_CLASSES = {"---": "head", "+++": "head", "@@": "head", "+": "added", "-": "removed"}


def anchor(kind: str, name: str) -> str:
    return f"{kind}-{url_quote(name, safe='/:', errors='backslashreplace')}"


def link(kind: str, name: str, text: str) -> Element:
    return tag("a", text, href=f"#{anchor(kind, name)}")


def comma_separated(parts: Iterable[Content]) -> list[Content]:
    separated: list[Content] = []
    for part in parts:
        separated += [", ", part]
    return separated[1:]


def row(state: str, heading: Content, aside: Content, body: Content, id_: str | None = None) -> Element:
    """Return a row that shows one line and unfolds to show `body`. The filter shows and hides rows."""
    badge = tag("span", state, class_=f"badge {state}")
    line = tag("summary", badge, tag("span", heading, class_="name"), tag("span", aside, class_="aside"))
    return tag("details", line, tag("div", body, class_="body"), class_="row", id=id_, data_state=state)


def unfolded(element: Element) -> Element:
    element.set("open", "")
    return element


def section(name: str, title: str, *content: Content) -> Element:
    return tag("section", tag("h2", title), content, id=name, class_="group")


def listing(name: str, title: str, rows: Iterable[Element]) -> Element | None:
    """Return a section of rows, or None if there are none."""
    card = tag("div", rows, class_="card")
    return section(name, title, card) if len(card) else None


def fact(name: str, content: Content) -> Element | None:
    """Return a labelled value, or None if the value is empty."""
    if isinstance(content, str | list) and not content:
        return None
    return tag("p", tag("b", name), " ", tag("span", content), class_="fact")


def reason(text: str) -> Element | None:
    return tag("p", text, class_="why") if text else None


def command(text: str) -> Element:
    return tag("code", text, class_="command")


def figure(caption: str, lines: list[str], kind: str = "") -> Element | None:
    """Return preformatted lines under a caption, or None if there are none. A "diff" is coloured."""
    if not lines:
        return None
    content: Content = "\n".join(lines)
    if kind == "diff":
        content = [tag("span", f"{line}\n", class_=_diff_class(line)) for line in lines]
    return tag("figure", tag("figcaption", caption), tag("pre", content, class_=kind or None))


def _diff_class(line: str) -> str | None:
    for start, name in _DIFF_CLASSES.items():
        if line.startswith(start):
            return name
    return None
