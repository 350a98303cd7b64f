"""This dialect reads markdown-include-variants, as in FastAPI's docs: `{* path ln[1:5] hl[2] title["…"] *}`.

Below the file that it names, the page shows that file's variants, so each of those is a quote too.
"""

import functools
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from arena.pages import generators
from arena.pages.dialects._mkdocs import as_python_markdown_shows
from arena.pages.dialects.embeds import place_of
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, Setting
from arena.pages.regions import Lines, Source, numbered_lines, texts_of
from arena.regex import Regex

_INCLUDE = Regex(r"\{\*\s*+(\S+\.\w+)(\s.*)?\*\}")
_OPTION = Regex(r"\b(\w++)\[([^\]]++)\]")
_VARIANT = Regex(r"(?:_non_an|_an)?(?:_py[1-9]\d+)?$")


def _read(page: Page) -> None:
    for index, (line, text) in enumerate(page.lines):
        found = _INCLUDE.fullmatch(text[:4096])
        if found and place_of(page, index) == "prose":
            _read_include(page, line, found[1], _OPTION.findall(found[2] or ""))


def _read_include(page: Page, line: int, file: str, options: list[tuple[str, str]]) -> None:
    start = page.folder_with(*generators.MKDOCS) or page.document.top
    path = Path(os.path.normpath(start / file))
    numbers = ",".join(value for name, value in options if name == "ln")
    whole = Selector("include_variants")
    # `ln[0]` shows only the folded preview of the whole file.
    selector = whole if numbers in ("", "0") else Selector("include_variants", "lines", (("lines", numbers),))
    fault = _check_options(options)
    title = dict(options).get("title", "").strip('"')

    def show(lines: Lines) -> list[str]:
        count = len(page.sources.read(page.sources.locate(path)).lines)
        return _show(lines, [] if selector is whole else _parse_ranges(numbers, count), count)

    shown = page.quote(Directive(line, path, selector, fault=fault, language="python", title=title), show)
    if shown:
        for variant in _find_variants(page, path):
            directive = Directive(line, variant, whole, language="python", title=title)
            page.quote(directive, lambda lines: _show(lines, [], 0))


def _check_options(options: list[tuple[str, str]]) -> str:
    for name, _ in options:
        if name not in ("ln", "hl", "title"):
            return f'the option "{name}" is not supported: expected ln, hl or title'
    return ""


def _parse_ranges(numbers: str, count: int) -> list[list[int]]:
    return sorted(numbered_lines([part.replace(":", "-")], count) for part in numbers.split(","))


def select(source: Source, options: Mapping[str, str]) -> Lines:
    lines = []
    for numbers in _parse_ranges(options["lines"], len(source.lines)):
        lines += source.take(numbers)
    return lines


def _show(lines: Lines, ranges: list[list[int]], count: int) -> list[str]:
    """Return the lines, with a comment wherever code is left out. The file has `count` lines."""
    texts = texts_of(lines)
    if not ranges:
        return as_python_markdown_shows(texts)
    shown = []
    if ranges[0][0] > 0:
        shown += ["# Code above omitted 👆", ""]
    position = 0
    for index, numbers in enumerate(ranges):
        if index > 0:
            shown += ["", "# Code here omitted 👈", ""]
        shown += texts[position : position + len(numbers)]
        position += len(numbers)
    if ranges[-1][-1] + 1 < count:
        shown += ["", "# Code below omitted 👇"]
    return as_python_markdown_shows(shown)


def _find_variants(page: Page, path: Path) -> list[Path]:
    """Return a file's variants, such as `a_an_py310.py` beside `a.py`.

    If the file has none, return the same file in the variants of a directory above it.
    """
    for level in (path, *path.parents):
        if level == page.document.top or not level.name:
            break
        family = _group_variants(page.sources.names(level.parent)).get(_strip_variant(level.name), ())
        others = [level.parent / name / path.relative_to(level) for name in family if name != level.name]
        existing = list(filter(page.sources.exists, others))
        is_variant = _strip_variant(level.name) != level.name
        if existing or is_variant:
            return existing
    return []


def _strip_variant(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return _VARIANT.sub("", stem, count=1) + suffix


@functools.lru_cache(maxsize=64)
def _group_variants(names: frozenset[str]) -> dict[str, list[str]]:
    families = defaultdict(list)
    for name in sorted(names):
        families[_strip_variant(name)].append(name)
    return families


DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(r"\{\*",),
    read=_read,
    select=select,
    enabled_by=Setting(generators.MKDOCS, "markdown_include_variants"),
)
