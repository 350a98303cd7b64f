"""mkdocs-codeinclude-plugin: `[title](path) inside_block:name` between `<!--codeinclude-->` comments."""

import itertools
import re
from collections.abc import Iterator, Mapping

from arena.pages import generators
from arena.pages.dialects.embeds import as_python_markdown_shows, place_of
from arena.pages.model import MARKDOWN_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page, Setting
from arena.pages.regions import Lines, NoMarkers, Source, dedent, indentation, numbered_lines

_OPENING, _CLOSING = "<!--codeinclude-->", "<!--/codeinclude-->"
_LINK = re.compile(r"\[([^\]]*+)\]\(([^)]++)\)\s*+(.*)")
_PARAMETER = re.compile(r"(lines):(\d+(?:-\d+)?)|(block|inside_block):([\w-]+)")


def _read(page: Page) -> None:
    opened = None
    for index, (_, text) in enumerate(page.lines):
        if text.strip() == _OPENING and place_of(page, index) != "code":
            _warn_if_open(page, opened)
            opened = index
        elif text.strip() == _CLOSING and opened is not None:
            _read_links(page, [(n, it.strip()) for n, it in page.lines[opened + 1 : index]])
            opened = None
    _warn_if_open(page, opened)


def _warn_if_open(page: Page, index: int | None) -> None:
    if index is not None:
        page.warn(page.lines[index][0], f"this was not read: it has no {_CLOSING}")


def _read_links(page: Page, lines: Lines) -> None:
    lines = [(line, text) for line, text in lines if text]
    for (line, text), (_, following) in zip(lines, [*lines[1:], (0, "")], strict=False):
        if link := _LINK.fullmatch(text):
            parameter = link[3] or ("" if _LINK.fullmatch(following) else following)
            page.quote(_directive(page, line, link[1].strip(), link[2], parameter), _show)
        elif not _PARAMETER.fullmatch(text):
            page.warn(line, 'this was not read: expected a link, as in "[title](path) block:name"')


def _directive(page: Page, line: int, title: str, file: str, parameter: str) -> Directive:
    selector, region, fault = Selector("codeinclude"), None, ""
    if found := _PARAMETER.fullmatch(parameter):
        option, region = (found[1] or found[3], found[2] or found[4]), found[4]
        selector = Selector("codeinclude", "markers" if region else "lines", (option,))
    elif parameter:
        fault = (
            f'codeinclude does not read "{parameter}": expected lines:2-5, block:name or inside_block:name'
        )
    return Directive(line, page.path.parent / file, selector, region, fault, title=title)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    ((option, value),) = options.items()
    if option == "lines":
        return source.take(numbered_lines([value], len(source.lines)))
    blocks = list(_blocks(source, value))
    if not blocks:
        raise NoMarkers(f'has no line with "{value}" that opens a brace, so the page shows the whole file')
    if blocks[-1].stop > len(source.lines):
        raise Broken(f'never closes the brace of "{value}" on line {blocks[-1].start + 1}')
    return source.take(number for block in blocks for number in (block if option == "block" else block[1:-1]))


def _blocks(source: Source, name: str) -> Iterator[range]:
    """From each line that holds `name` and a brace, to the line that balances it, or else past the end."""
    done = 0
    for start in source.containing(name):
        if start < done or "{" not in source.lines[start]:
            continue
        depth, done = 0, len(source.lines) + 1
        for number in range(start, len(source.lines)):
            depth += source.lines[number].count("{") - source.lines[number].count("}")
            if depth <= 0:
                done = number + 1
                break
        yield range(start, done)


def _show(lines: Lines) -> list[str]:
    """With an ellipsis wherever lines are left out."""
    texts = [text for _, text in lines[:1]]
    for (before, above), (number, text) in itertools.pairwise(lines):
        if number > before + 1:
            texts += ["", f"{' ' * len(indentation(above))}⋯", ""]
        texts.append(text)
    return as_python_markdown_shows(dedent(texts))


DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_OPENING,),
    read=_read,
    select=select,
    enabled_by=Setting(generators.MKDOCS, "codeinclude"),
)
