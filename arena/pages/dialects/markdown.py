"""This dialect reads the code blocks, headings and comments of Markdown and MDX. Others build on it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from arena.pages import languages, markers
from arena.pages.dialects._book import language_in_book
from arena.pages.dialects.sphinx import VERBATIM
from arena.pages.model import MARKDOWN_SUFFIXES, Broken, Testing
from arena.pages.page import MAX_DEPTH, Dialect, Page
from arena.pages.regions import Lines, dedent, texts_of
from arena.regex import Regex
from arena.text import digest

Kind = Literal["fence", "container", "code", "html", "comment", "snippet", "heading", "remark"]

_KINDS: dict[str, Kind] = {
    "fence": "fence",
    "code_block": "code",
    "html_block": "html",
    "comment": "comment",
    "snippet": "snippet",
    "heading_open": "heading",
    "remark": "remark",
}
_TAB_EDGE = Regex(r"""\s*<(?:/Tab(?:Item)?>|Tab(?:Item)?\s[^>]*?\b(?:value|label|title)=["']([^"']+))""")
_LANGUAGE = Regex(r"[\w#+-]*+(?!=)")
_ATTRIBUTE = Regex(r"""([\w.:-]+)(?:[ \t]*=[ \t]*(?:\{?"([^"]*)"|\{?'([^']*)'|([^\s,}]*)))?|"[^"]*\"""")
_BRACKETED_TITLE = Regex(r" \[([^\]]+)\]$")
_DIRECTIVE = Regex(r"\{([A-Za-z][\w:.-]*)\}(?:\s+(.*))?$")
_COMMENT = Regex(r"<!--((?s:.*?))(?:-->|\Z)|\{/\*((?s:.*?))(?:\*/|\Z)")
_HEADING_ID = Regex(r" \{ ?#[^{}]*\}$")


class Element(NamedTuple):
    """An element is a block of Markdown that is not plain prose."""

    kind: Kind
    """A container is a MyST directive that holds Markdown; "code" is indented; a remark is MyST's `%`."""
    start: int
    """The element starts on this line, counted from 0."""
    end: int
    """This line is the first one after the element."""
    text: str = ""
    """A code block's text is its body, with a newline after each line. Other elements have all their text."""
    info: str = ""
    """The info is the text after a fence's opening marks, or a heading's level."""
    margin: int = 0
    """The lists and block quotes around a code block take up this many columns."""

    @property
    def body(self) -> list[str]:
        return self.text.split("\n")[:-1]

    @property
    def is_closed(self) -> bool:
        return self.end - self.start == self.text.count("\n") + 2


def parse(lines: Sequence[str], *, mdx: bool = False, offset: int = 0, depth: int = 0) -> Iterator[Element]:
    """Yield the elements in order. The elements inside a container follow the container."""
    from arena.pages.dialects import _commonmark

    if depth > MAX_DEPTH:
        raise Broken(f"nests directives more than {MAX_DEPTH} deep")
    tokens = _commonmark.parser(mdx).parse("\n".join([*lines, ""]))
    for index, token in enumerate(tokens):
        if token.level >= _commonmark.NESTING - 1:
            raise Broken(f"nests blocks more than {_commonmark.NESTING} deep")
        kind = _KINDS.get(token.type)
        if not token.map or not kind:
            continue
        start, end = token.map
        margin = 0
        if kind == "code":
            margin = 4
        elif kind == "fence" and token.level:
            margin = lines[start].find(token.markup)
        element = Element(kind, offset + start, offset + end, token.content, token.info.strip(), margin)
        if kind == "heading":
            yield element._replace(text=tokens[index + 1].content, info=token.tag[1:])
            continue
        directive = directive_of(element.info)
        if directive and _holds_markdown(directive[0]):
            yield element._replace(kind="container")
            _, skipped = split_options(element.body)
            # As in MDX, indentation in a glossary makes no code block: it marks a definition.
            is_like_mdx = mdx or directive[0] == "glossary"
            yield from parse(
                element.body[skipped:], mdx=is_like_mdx, offset=element.start + 1 + skipped, depth=depth + 1
            )
        else:
            yield element


def elements(page: Page) -> list[Element]:
    return page.derive(_parse_page)


def _parse_page(page: Page) -> list[Element]:
    def as_json() -> list[dict[str, Any]]:
        texts = texts_of(page.lines)
        return [element._asdict() for element in parse(texts, mdx=page.suffix == ".mdx")]

    return [Element(**fields) for fields in page.remember(digest(page.text), as_json)]


def fences(page: Page) -> Iterator[tuple[int, Element]]:
    """Yield each fence that is no MyST directive, with its line."""
    for element in elements(page):
        if element.kind == "fence" and not directive_of(element.info):
            yield page.lines[element.start][0], element


def body_of(page: Page, element: Element) -> Lines:
    """Return the numbered lines of a code block, without the fence around them."""
    first = element.start if element.kind == "code" else element.start + 1
    return [(page.lines[index][0], text) for index, text in enumerate(element.body, first)]


def margin_of(opening: str) -> str:
    """Return what the lists and block quotes around a fence put before each line of its body."""
    return re.sub(r"[^>\t]", " ", re.split("[`~]", opening, maxsplit=1)[0])


def language_of(info: str) -> str:
    found = _LANGUAGE.match(info.lstrip("{. "))
    if found:
        return found[0].lower()
    return ""


def attributes_of(info: str) -> list[tuple[str, str]]:
    """Return each `name=value` of a fence."""
    if "=" not in info:
        return []
    attributes = []
    for found in _ATTRIBUTE.finditer(info):
        name, double_quoted, single_quoted, bare = found.groups()
        has_value = found.lastindex not in (None, 1)
        if has_value:
            attributes.append((name, double_quoted or single_quoted or bare or ""))
    return attributes


def title_of(info: str) -> str:
    if " " not in info:
        return ""
    attributes = dict(attributes_of(info))
    title = attributes.get("title") or attributes.get("filename")
    if title:
        return title
    bracketed = _BRACKETED_TITLE.search(info[-400:])
    if bracketed:
        return bracketed[1]
    return ""


def directive_of(info: str) -> tuple[str, str] | None:
    """Return the name and the argument if a fence is a MyST directive, and otherwise None."""
    if not info.startswith("{"):
        return None
    found = _DIRECTIVE.match(info)
    if not found:
        return None
    name = found[1].lower()
    if languages.is_known(name) and name not in VERBATIM:
        return None  # Quarto's `{python}` is only a language.
    return name, found[2] or ""


def _holds_markdown(directive: str) -> bool:
    return directive not in VERBATIM and directive not in ("eval-rst", "literalinclude", "include")


def split_options(body: Sequence[str]) -> tuple[list[str], int]:
    """Return the YAML lines of a MyST directive's options, and how many lines of `body` they take up."""
    if body and body[0].startswith("---"):
        end = 1
        while end < len(body) and not body[end].startswith("---"):
            end += 1
        return dedent(body[1:end]), end + 1
    options = []
    for text in body:
        if not re.match(r"\s*:(?!::)", text):
            break
        options.append(text.lstrip().removeprefix(":"))
    return options, len(options)


def _read(page: Page) -> None:
    remarks: list[Element] = []
    for element in elements(page):
        line = page.lines[element.start][0]
        if remarks and not _continues_remark(remarks, element):
            _read_remarks(page, remarks)
            remarks = []
        if element.kind == "heading":
            page.heading(line, int(element.info), _HEADING_ID.sub("", element.text))
        elif element.kind == "code":
            # Material for MkDocs has the annotations of a fence in a list, which pages often indent.
            language = "markdown" if element.text.startswith("1. ") else ""
            page.code(line, language, body_of(page, element))
        elif element.kind == "remark":
            remarks.append(element)
        elif element.kind in ("html", "comment"):
            _read_comments(page, line, element.text)
        elif element.kind == "fence" and not directive_of(element.info):
            _read_fence(page, line, element)
    if remarks:
        _read_remarks(page, remarks)


def _continues_remark(remarks: Sequence[Element], element: Element) -> bool:
    """Return whether `element` is a further `%` line of an invisible block. Other remarks take one line."""
    return element.kind == "remark" and element.start == remarks[-1].end and "code" in remarks[0].text


def _read_remarks(page: Page, remarks: Sequence[Element]) -> None:
    page.comment(page.lines[remarks[0].start][0], "\n".join(remark.text[1:] for remark in remarks))


def _read_comments(page: Page, line: int, html: str) -> None:
    position = 0
    for comment in _COMMENT.finditer(html):
        line += html.count("\n", position, comment.start())
        position = comment.start()
        page.comment(line, comment[1] or comment[2] or "")


def _read_fence(page: Page, line: int, fence: Element) -> None:
    language = language_in_book(page, language_of(fence.info))
    options = _parse_options(fence.info, language)
    testing = page.testing
    if languages.canonical(language) == "python":
        testing = _read_python_fence(page, line, options, dict(attributes_of(fence.info)))
    page.code(
        line,
        language,
        body_of(page, fence),
        title=title_of(fence.info),
        margin=margin_of(page.written[line]),
        options=options,
        testing=testing,
        tab=page.derive(_find_tabs).get(line, ""),
    )


def _find_tabs(page: Page) -> dict[int, str]:
    """Return the name of the MDX tab that each line is in, for those that are in one."""
    tabs = {}
    name = ""
    for line, text in page.lines:
        edge = _TAB_EDGE.match(text) if "Tab" in text else None
        if edge:
            name = edge[1] or ""
        if name:
            tabs[line] = name
    return tabs


def _read_python_fence(
    page: Page, line: int, options: Sequence[str], attributes: Mapping[str, str]
) -> Testing:
    """Report the markers that other testers put on a Python fence, and return how they would run it."""
    if options or attributes:
        with page.reading_markers(line):
            for marker in markers.read_fence(options, attributes):
                page.mark(line, marker)
    testing = page.testing
    if attributes.get("test") == "no-print-intercept":
        testing = testing._replace(flags=("+IGNORE_OUTPUT",))
    if page.document.quotes_only or page.document.tester.name != "pytest-examples":
        return testing
    if "group" in attributes:
        return testing._replace(namespace=f"group {attributes['group']}")
    is_exempt = attributes.get("lint") == "skip" or "continuation" in options
    return testing._replace(is_linted=page.document.tester.lints and not is_exempt)


def _parse_options(info: str, language: str) -> tuple[str, ...]:
    """Return the bare words of a fence other than its language, such as `ignore` in `rust,ignore`."""
    if info.lower() == language:
        return ()
    words = [found[1] for found in _ATTRIBUTE.finditer(info) if found.lastindex == 1]
    return tuple(word for word in words if word.lower() != language)


DIALECT = Dialect(suffixes=MARKDOWN_SUFFIXES, signs=("(?i:arena):",), inline=True, read=_read, quotes=False)
