"""mdBook's `{{#include}}`, `{{#rustdoc_include}}` and `{{#playground}}`.

Explained as `mdbook`: The forms and traps of mdBook's includes.

Paths start at the including file. It was checked against mdBook 0.5.2.

The directives are `{{#include path}}`, `{{#rustdoc_include path}}` and `{{#playground path}}`. The first two
take `:anchor`, `:5` for that line alone, `:2:5`, `:5:` or `::5`. A backslash escapes a directive. The text
leaves out the Rust lines that mdBook folds away. In inline code, a directive counts only in a book's `src`,
and beside a book only if its file exists. One that is split over two lines is not found.

An anchor with no end runs to the end of the file. Of two anchors with one name the first is shown, and both
by `rustdoc_include`.

These traps are a `broken-quote`: an anchor with no end that is opened twice, or is followed by an end marker
that closes nothing; a space in the path; several lines in a fence inside a list or block quote, where mdBook
indents only the first.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from arena.pages.dialects._book import is_chapter
from arena.pages.dialects.embeds import Embed, Preprocessor
from arena.pages.model import MARKDOWN_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page
from arena.pages.regions import Lines, Marker, Markers, Source, slice_lines, slice_region

_LINK = re.compile(r"\\\{\{#.*|\{\{\s*+#(include|rustdoc_include|playground|playpen)\s++([^}]{1,4096}+)\}\}")
_ANCHOR = re.compile(r"ANCHOR(_END)?:\s*([\w-]+)")
_RANGE = re.compile(r"(\d{0,9})(:\d{0,9})?")


def _find_markers(lines: Sequence[str]) -> list[Marker]:
    found = ((number, _ANCHOR.search(line)) for number, line in enumerate(lines) if "ANCHOR" in line)
    return [Marker(number, anchor[2], opens=not anchor[1]) for number, anchor in found if anchor]


MARKERS = Markers(_find_markers, "first", "ANCHOR: {}", open_ended=True)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    if "anchor" in options:
        markers = MARKERS._replace(repeated="all") if "rustdoc" in options else MARKERS
        return source.take(slice_region(source, options["anchor"], markers))
    first, colon, last = options["lines"].partition(":")
    start = max(1, int(first or 1))
    return source.take(slice_lines(len(source.lines), start, int(last) if last else None if colon else start))


def _find(page: Page) -> Iterator[Embed]:
    for index, (line, text) in enumerate(page.lines):
        for link in _LINK.finditer(text) if "{{" in text else ():
            if link[1]:
                directive = _directive(page, line, link[1], link[2].split())
                if page.sources.exists(directive.path) or page.derive(is_chapter) is not False:
                    yield Embed(index, *link.span(), directive, makes_block=link[1].startswith("play"))


def _directive(page: Page, line: int, kind: str, words: list[str]) -> Directive:
    if kind.startswith("play"):
        return Directive(line, page.path.parent / words[0], Selector("mdbook"), language="rust")
    file, _, part = words[0].partition(":")
    path, selector, anchor, fault = page.path.parent / file, Selector("mdbook"), None, ""
    if words[1:]:
        path = page.path.parent / " ".join(words).partition(":")[0]
        fault = f'mdBook ends a path at its first space, and drops "{" ".join(words[1:])}"'
    elif _RANGE.fullmatch(part):
        selector = Selector("mdbook", "lines", (("lines", part),)) if part.strip(":") else selector
    elif ":" in part:
        fault = f'expected an anchor or a range such as 2:10, found "{part}"'
    else:
        anchor, rustdoc = part, (("rustdoc", ""),) if kind == "rustdoc_include" else ()
        selector = Selector("mdbook", "markers", (("anchor", part), *rustdoc))
    return Directive(line, path, selector, anchor, fault)


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    return [line.replace("\\{{#", "{{#", 1) for line in lines]


def _in_block(lines: list[str], language: str, margin: str) -> list[str]:
    """The lines as their code block shows them. A list or block quote needs `margin` before each."""
    if margin and any(not line.startswith(margin) for line in lines[1:] if line.strip() or margin.strip()):
        raise Broken("falls out of its indented code block: mdBook indents only the first line")
    if language != "rust":
        return lines
    visible = (line for line in lines if not re.match(r"\s*#(?: |$)", line))
    return [re.sub(r"^(\s*)##", r"\1#", line) for line in visible]


_LINKS = Preprocessor(r"\{\{\s*+#", is_chapter, _find, _clean, in_block=_in_block)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_LINKS.sign,),
    read=_LINKS.read,
    select=select,
    markers=MARKERS,
    default=True,
)
