"""This dialect reads mdBook's `{{#include}}`, `{{#rustdoc_include}}` and `{{#playground}}`.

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
from arena.pages.regions import Lines, Markers, RegionMarker, Source, slice_lines, slice_region
from arena.regex import Regex

_LINK = Regex(r"\\\{\{#.*|\{\{\s*+#(include|rustdoc_include|playground|playpen)\s++([^}]{1,4096}+)\}\}")
_ANCHOR = Regex(r"ANCHOR(_END)?:\s*([\w-]+)")
_RANGE = Regex(r"(\d{0,9})(:\d{0,9})?")


def _find_markers(lines: Sequence[str]) -> list[RegionMarker]:
    markers = []
    for number, line in enumerate(lines):
        if "ANCHOR" not in line:
            continue
        anchor = _ANCHOR.search(line)
        if anchor:
            markers.append(RegionMarker(number, anchor[2], opens=not anchor[1]))
    return markers


MARKERS = Markers(_find_markers, "first", "ANCHOR: {}", open_ended=True)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    if "anchor" in options:
        markers = MARKERS._replace(repeated="all") if "rustdoc" in options else MARKERS
        return source.take(slice_region(source, options["anchor"], markers))
    first, colon, last = options["lines"].partition(":")
    start = max(1, int(first or 1))
    end: int | None = start
    if colon:
        end = int(last) if last else None
    return source.take(slice_lines(len(source.lines), start, end))


def _find_embeds(page: Page) -> Iterator[Embed]:
    for index, (line, text) in enumerate(page.lines):
        if "{{" not in text:
            continue
        for link in _LINK.finditer(text):
            kind, arguments = link.groups()
            if not kind:
                continue  # A backslash escapes the directive.
            directive = _make_directive(page, line, kind, arguments.split())
            if page.sources.exists(directive.path) or page.derive(is_chapter) is not False:
                yield Embed(index, *link.span(), directive, makes_block=kind.startswith("play"))


def _make_directive(page: Page, line: int, kind: str, words: list[str]) -> Directive:
    whole_file = Selector("mdbook")
    if kind.startswith("play"):
        return Directive(line, page.path.parent / words[0], whole_file, language="rust")
    file, _, part = " ".join(words).partition(":")
    path = page.path.parent / file
    if len(words) > 1:
        fault = f'mdBook ends a path at its first space, and drops "{" ".join(words[1:])}"'
        return Directive(line, path, whole_file, fault=fault)
    if part in ("", ":"):
        return Directive(line, path, whole_file)
    if _RANGE.fullmatch(part):
        return Directive(line, path, Selector("mdbook", "lines", (("lines", part),)))
    if ":" in part:
        fault = f'expected an anchor or a range such as 2:10, found "{part}"'
        return Directive(line, path, whole_file, fault=fault)
    options = [("anchor", part)]
    if kind == "rustdoc_include":
        options.append(("rustdoc", ""))
    return Directive(line, path, Selector("mdbook", "markers", tuple(options)), part)


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    return [line.replace("\\{{#", "{{#", 1) for line in lines]


def _show_in_block(lines: list[str], language: str, margin: str) -> list[str]:
    """Return the lines as their code block shows them. A list or block quote needs `margin` before each."""
    if margin:
        for line in lines[1:]:
            needs_margin = line.strip() or margin.strip()
            if needs_margin and not line.startswith(margin):
                raise Broken("falls out of its indented code block: mdBook indents only the first line")
    if language != "rust":
        return lines
    shown = []
    for line in lines:
        is_folded_away = re.match(r"\s*#(?: |$)", line)
        if not is_folded_away:
            shown.append(re.sub(r"^(\s*)##", r"\1#", line))
    return shown


_LINKS = Preprocessor(r"\{\{\s*+#", is_chapter, _find_embeds, _clean, in_block=_show_in_block)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_LINKS.sign,),
    read=_LINKS.read,
    select=select,
    markers=MARKERS,
    default=True,
)
