"""This dialect reads VitePress's `<<< path#region{highlights}` and `<!--@include: path#region{1,9}-->`.

Explained as `vitepress`: The forms of VitePress's includes.

Paths start at the rendered page, and `@` is `srcDir`. It was checked against VitePress 1.6.4.

The forms are `<<< path#region{highlights} [title]`, where the braces select nothing; and `<!--@include:
path#region{first,last}-->`, where they do. `@include` is replaced even inside a fence, keeps inner markers,
and starts its path at the including file. Notations such as `[!code focus]` are left out of the text.

An end marker repeats the region's name, in the comment style that opened it. Of two regions with one name,
the first is shown. `@include` also takes a heading's anchor as a region.
"""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from arena.pages import generators
from arena.pages.dialects import markdown
from arena.pages.dialects.embeds import Embed, Preprocessor
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page
from arena.pages.regions import (
    Lines,
    Markers,
    RegionMarker,
    Source,
    dedent,
    slice_lines,
    slice_region,
    spans_of,
    texts_of,
)
from arena.regex import Regex

# The path may be followed by a region, then highlights and a language in braces, and then a title.
_SNIPPET = Regex(r"(.+?)(?:#([\w-]+))? ?(?:\{([^{}]*)\})? ?(?:\[(.+)\])?")
_INCLUDE = Regex(r"<!--\s*+@include:(.{1,1000}?)-->")
_TARGET = Regex(r"(.*?)(?:#([\w-]+))?(?:\{(\d{0,9},\d{0,9})\})?")
_NOTATION = Regex(r" ?\[!code (?:\+\+|--|focus|highlight|hl|error|warning)(?::\d+)?\]")
_EMPTY_COMMENT = Regex(r"(?://|#|--|;;?|%%?|/\* ?\*/|<!-- ?-->|\{/\* ?\*/\})$")
# A region ends, and loses inner markers, only in the comment style that opened it.
_STYLES = (
    ("// ?#?", ""),
    (r"/\* ?#", r" ?\*/"),
    ("#pragma ", ""),
    ("<!-- #?", " -->"),
    ("# ?", ""),
)


def _find_markers(styles: Sequence[tuple[str, str]], lines: Sequence[str]) -> list[RegionMarker]:
    patterns = [re.compile(rf"{before}(end)?region ([\w*-]+){after}") for before, after in styles]
    markers = []
    for number, line in enumerate(lines):
        if "region " not in line:
            continue
        for pattern in patterns:
            found = pattern.fullmatch(line.strip())
            if found:
                markers.append(RegionMarker(number, found[2], opens=not found[1]))
    return markers


def _make_markers(styles: Sequence[tuple[str, str]]) -> Markers:
    return Markers(functools.partial(_find_markers, styles), "first", "// #region {}")


MARKERS = _make_markers(_STYLES)
_BY_STYLE = [_make_markers([style]) for style in _STYLES]


def select(source: Source, options: Mapping[str, str]) -> Lines:
    numbers: Sequence[int] = range(len(source.lines))
    if options.get("region"):
        numbers = _select_region(source, options["region"], is_include="include" in options)
    first, _, last = options.get("lines", "").partition(",")
    chosen = slice_lines(len(numbers), max(1, int(first or 1)), int(last) if last else None)
    return source.take(numbers[index] for index in chosen)


def _select_region(source: Source, name: str, *, is_include: bool) -> Sequence[int]:
    """Return the lines of a region, from 0, in the comment style that opens it first."""
    styles = [markers for markers in _BY_STYLE if name in source.outline(markers).spans]
    markers = min(styles, key=lambda style: source.outline(style).spans[name][0].start, default=MARKERS)
    if not is_include:
        return slice_region(source, name, markers)
    if not styles:
        section = source.derive(_find_sections).get(name)
        if section:
            return section
    return spans_of(source, name, markers)[0]


def _find_sections(lines: Sequence[str]) -> dict[str, range]:
    """Map each heading's anchor to the lines below it, up to the next heading of the same or higher rank."""
    headings = [element for element in markdown.parse(lines) if element.kind == "heading"]
    sections: dict[str, range] = {}
    end_by_level = [len(lines)] * 7
    for heading in reversed(headings):
        level = int(heading.info)
        sections[_make_anchor(heading.text)] = range(heading.end, end_by_level[level])
        end_by_level[level:] = [heading.start] * (7 - level)
    return sections


def _make_anchor(heading: str) -> str:
    custom = re.search(r"\{#([\w-]+)\}$", heading[-200:])
    if custom:
        return custom[1]
    slug = "-".join(re.findall(r"[^\W_]+", heading.lower()))
    return re.sub(r"^(?=\d)", "_", slug)


def _read(page: Page) -> None:
    for element in markdown.elements(page):
        if element.kind == "snippet":
            _read_snippet(page, page.lines[element.start][0], element.text)
    _INCLUDES.read(page)


def _read_snippet(page: Page, line: int, text: str) -> None:
    target = text[3:4096].strip()
    found = _SNIPPET.fullmatch(target)
    file, region, braces, title = found.groups("") if found else (target, "", "", "")
    language = next((word for word in re.split("[ :]", braces) if word[:1].isalpha()), "")
    selector = Selector("vitepress", "markers", (("region", region),)) if region else Selector("vitepress")
    directive = Directive(
        line,
        _resolve(page, page.document.path, file),
        selector,
        region or None,
        language=language,
        title=title,
    )

    def show(lines: Lines) -> list[str]:
        texts = texts_of(lines)
        return _clean(page, directive, dedent(texts) if region else texts)

    page.quote(directive, show)


def _resolve(page: Page, beside: Path, file: str) -> Path:
    if file.startswith("@"):
        return page.derive(_find_source_dir) / file[1:].lstrip("/")
    return beside.parent / file


def _find_source_dir(page: Page) -> Path:
    folder = page.source_root(".vitepress")
    with page.configuration("source_root"):
        if page.site.source_root is None:
            return generators.vitepress_source(page.sources, folder)
    return folder


def _find_embeds(page: Page) -> Iterator[Embed]:
    for index, (line, text) in enumerate(page.lines):
        for include in _INCLUDE.finditer(text):
            found = _TARGET.fullmatch(include[1].strip())
            if found:
                yield Embed(index, *include.span(), _make_directive(page, line, *found.groups("")))


def _make_directive(page: Page, line: int, file: str, region: str, numbers: str) -> Directive:
    options = (("include", ""), ("region", region), ("lines", numbers))
    if region:
        selector = Selector("vitepress", "markers", options)
    elif numbers:
        selector = Selector("vitepress", "lines", options)
    else:
        selector = Selector("vitepress", "file", options)
    return Directive(line, _resolve(page, page.path, file), selector, region or None)


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    """Remove notations such as `// [!code focus]`, and lines with nothing else, as the highlighter does."""
    shown = []
    for line in lines:
        without_notation = _NOTATION.sub("", line)
        if without_notation == line:
            shown.append(line)
            continue
        code = _EMPTY_COMMENT.sub("", without_notation.rstrip()).rstrip()
        if code:
            shown.append(code)
    return shown


_INCLUDES = Preprocessor("@include:", lambda page: page.folder_with(".vitepress"), _find_embeds, _clean)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=("<<<", "@include:"),
    read=_read,
    select=select,
    markers=MARKERS,
    default=True,
)
