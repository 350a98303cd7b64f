"""This dialect reads mkdocs-codeinclude-plugin's `[title](path) inside_block:name`.

Such links stand between `<!--codeinclude-->` comments.
"""

import itertools
from collections.abc import Iterator, Mapping

from arena.pages import generators
from arena.pages.dialects._mkdocs import as_python_markdown_shows
from arena.pages.dialects.embeds import place_of
from arena.pages.model import MARKDOWN_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page, Setting
from arena.pages.regions import Lines, NoMarkers, Source, dedent, indentation, numbered_lines, texts_of
from arena.regex import Regex

_OPENING = "<!--codeinclude-->"
_CLOSING = "<!--/codeinclude-->"
_LINK = Regex(r"\[([^\]]*+)\]\(([^)]++)\)\s*+(.*)")
_PARAMETER = Regex(r"(lines):(\d+(?:-\d+)?)|(block|inside_block):([\w-]+)")


def _read(page: Page) -> None:
    opened = None
    for index, (_, text) in enumerate(page.lines):
        if text.strip() == _OPENING and place_of(page, index) != "code":
            _warn_if_open(page, opened)
            opened = index
        elif text.strip() == _CLOSING and opened is not None:
            _read_links(page, page.lines[opened + 1 : index])
            opened = None
    _warn_if_open(page, opened)


def _warn_if_open(page: Page, index: int | None) -> None:
    if index is not None:
        page.warn(page.lines[index][0], f"this was not read: it has no {_CLOSING}")


def _read_links(page: Page, lines: Lines) -> None:
    lines = [(line, text.strip()) for line, text in lines if text.strip()]
    for (line, text), (_, following) in zip(lines, [*lines[1:], (0, "")], strict=False):
        link = _LINK.fullmatch(text)
        if link:
            title, file, parameter = link.groups()
            if not parameter and not _LINK.fullmatch(following):
                parameter = following
            page.quote(_make_directive(page, line, title.strip(), file, parameter), _show)
        elif not _PARAMETER.fullmatch(text):
            page.warn(line, 'this was not read: expected a link, as in "[title](path) block:name"')


def _make_directive(page: Page, line: int, title: str, file: str, parameter: str) -> Directive:
    selector = Selector("codeinclude")
    region = None
    fault = ""
    found = _PARAMETER.fullmatch(parameter)
    if found:
        _, numbers, option, region = found.groups()
        if region:
            selector = Selector("codeinclude", "markers", ((option, region),))
        else:
            selector = Selector("codeinclude", "lines", (("lines", numbers),))
    elif parameter:
        fault = (
            f'codeinclude does not read "{parameter}": expected lines:2-5, block:name or inside_block:name'
        )
    return Directive(line, page.path.parent / file, selector, region, fault, title=title)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    ((option, value),) = options.items()
    if option == "lines":
        return source.take(numbered_lines([value], len(source.lines)))
    blocks = list(_find_blocks(source, value))
    if not blocks:
        raise NoMarkers(f'has no line with "{value}" that opens a brace, so the page shows the whole file')
    if blocks[-1].stop > len(source.lines):
        raise Broken(f'never closes the brace of "{value}" on line {blocks[-1].start + 1}')
    lines = []
    for block in blocks:
        lines += source.take(block if option == "block" else block[1:-1])
    return lines


def _find_blocks(source: Source, name: str) -> Iterator[range]:
    """Yield the range from each line with `name` and a brace to the line that balances the brace.

    If no line does, the range goes past the end of the file.
    """
    block_end = 0
    for start in source.containing(name):
        if start < block_end or "{" not in source.lines[start]:
            continue
        depth = 0
        block_end = len(source.lines) + 1
        for number in range(start, len(source.lines)):
            depth += source.lines[number].count("{") - source.lines[number].count("}")
            if depth <= 0:
                block_end = number + 1
                break
        yield range(start, block_end)


def _show(lines: Lines) -> list[str]:
    """Return the lines, with an ellipsis wherever some are left out."""
    texts = texts_of(lines[:1])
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
