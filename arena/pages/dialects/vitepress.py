"""VitePress's `<<< path#region{highlights}` and `<!--@include: path#region{first,last}-->`.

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
from arena.pages.regions import Lines, Marker, Markers, Source, dedent, slice_lines, slice_region, spans_of

# What follows the path: a region, then highlights and a language in braces, then a title.
_SNIPPET = re.compile(r"(.+?)(?:#([\w-]+))? ?(?:\{([^{}]*)\})? ?(?:\[(.+)\])?")
_INCLUDE = re.compile(r"<!--\s*+@include:(.{1,1000}?)-->")
_TARGET = re.compile(r"(.*?)(?:#([\w-]+))?(?:\{(\d{0,9},\d{0,9})\})?")
_NOTATION = re.compile(r" ?\[!code (?:\+\+|--|focus|highlight|hl|error|warning)(?::\d+)?\]")
_EMPTY_COMMENT = re.compile(r"(?://|#|--|;;?|%%?|/\* ?\*/|<!-- ?-->|\{/\* ?\*/\})$")
# A region ends, and loses inner markers, only in the comment style that opened it.
_STYLES = (
    ("// ?#?", ""),
    (r"/\* ?#", r" ?\*/"),
    ("#pragma ", ""),
    ("<!-- #?", " -->"),
    ("# ?", ""),
)


def _find_markers(styles: Sequence[tuple[str, str]], lines: Sequence[str]) -> list[Marker]:
    patterns = [re.compile(rf"{before}(end)?region ([\w*-]+){after}") for before, after in styles]
    return [
        Marker(number, found[2], opens=not found[1])
        for number, line in enumerate(lines)
        if "region " in line
        for pattern in patterns
        if (found := pattern.fullmatch(line.strip()))
    ]


MARKERS, *_BY_STYLE = (
    Markers(functools.partial(_find_markers, styles), "first", "// #region {}")
    for styles in (_STYLES, *([style] for style in _STYLES))
)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    numbers: Sequence[int] = range(len(source.lines))
    if name := options.get("region"):
        styles = [markers for markers in _BY_STYLE if name in source.outline(markers).spans]
        markers = min(styles, key=lambda style: source.outline(style).spans[name][0].start, default=MARKERS)
        section = source.derive(_sections).get(name) if "include" in options and not styles else None
        numbers = section or (
            spans_of(source, name, markers)[0]
            if "include" in options
            else slice_region(source, name, markers)
        )
    first, _, last = options.get("lines", "").partition(",")
    chosen = slice_lines(len(numbers), max(1, int(first or 1)), int(last) if last else None)
    return source.take(numbers[index] for index in chosen)


def _sections(lines: Sequence[str]) -> dict[str, range]:
    """By each heading's anchor, the lines below it, up to the next heading that is as high."""
    sections: dict[str, range] = {}
    ends = [len(lines)] * 7
    for heading in reversed([it for it in markdown.parse(lines) if it.kind == "heading"]):
        level, custom = int(heading.info), re.search(r"\{#([\w-]+)\}$", heading.text[-200:])
        anchor = (
            custom[1]
            if custom
            else re.sub(r"^(?=\d)", "_", "-".join(re.findall(r"[^\W_]+", heading.text.lower())))
        )
        sections[anchor] = range(heading.end, ends[level])
        ends[level:] = [heading.start] * (7 - level)
    return sections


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
        texts = [text for _, text in lines]
        return _clean(page, directive, dedent(texts) if region else texts)

    page.quote(directive, show)


def _resolve(page: Page, beside: Path, file: str) -> Path:
    if file.startswith("@"):
        return page.derive(_source_folder) / file[1:].lstrip("/")
    return beside.parent / file


def _source_folder(page: Page) -> Path:
    folder = page.source_root(".vitepress")
    with page.configuration("source_root"):
        return generators.vitepress_source(page.sources, folder) if page.site.source_root is None else folder
    return folder


def _find(page: Page) -> Iterator[Embed]:
    for index, (line, text) in enumerate(page.lines):
        for include in _INCLUDE.finditer(text):
            if found := _TARGET.fullmatch(include[1].strip()):
                yield Embed(index, *include.span(), _directive(page, line, *found.groups("")))


def _directive(page: Page, line: int, file: str, region: str, numbers: str) -> Directive:
    options = (("include", ""), ("region", region), ("lines", numbers))
    selector = Selector("vitepress", "markers" if region else "lines" if numbers else "file", options)
    return Directive(line, _resolve(page, page.path, file), selector, region or None)


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    """The highlighter takes `// [!code focus]` and its kind away, and a line that holds nothing else."""
    shown = []
    for line in lines:
        if (bare := _NOTATION.sub("", line)) == line:
            shown.append(line)
        elif bare := _EMPTY_COMMENT.sub("", bare.rstrip()).rstrip():
            shown.append(bare)
    return shown


_INCLUDES = Preprocessor("@include:", lambda page: page.folder_with(".vitepress"), _find, _clean)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=("<<<", "@include:"),
    read=_read,
    select=select,
    markers=MARKERS,
    default=True,
)
