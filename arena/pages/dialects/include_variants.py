"""markdown-include-variants, as in FastAPI's docs: `{* path ln[1:5] hl[2] title["…"] *}`.

Below the file that it names, the page shows that file's variants, so each of those is a quote too.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from arena.pages import generators
from arena.pages.dialects.embeds import as_python_markdown_shows, place_of
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, Setting
from arena.pages.regions import Lines, Source, numbered_lines

_INCLUDE = re.compile(r"\{\*\s*+(\S+\.\w+)(\s.*)?\*\}")
_OPTION = re.compile(r"\b(\w++)\[([^\]]++)\]")
_VARIANT = re.compile(r"(?:_non_an|_an)?(?:_py[1-9]\d+)?$")


def _read(page: Page) -> None:
    for index, (line, text) in enumerate(page.lines):
        if (found := _INCLUDE.fullmatch(text[:4096])) and place_of(page, index) == "prose":
            _read_include(page, line, found[1], _OPTION.findall(found[2] or ""))


def _read_include(page: Page, line: int, file: str, options: list[tuple[str, str]]) -> None:
    start = page.folder_with(*generators.MKDOCS) or page.document.top
    path = Path(os.path.normpath(start / file))
    numbers = ",".join(value for name, value in options if name == "ln")
    whole = Selector("include_variants")
    # `ln[0]` shows only the folded preview of the whole file.
    selector = whole if numbers in ("", "0") else Selector("include_variants", "lines", (("lines", numbers),))
    unknown = next((name for name, _ in options if name not in ("ln", "hl", "title")), "")
    fault = unknown and f'the option "{unknown}" is not supported: expected ln, hl or title'
    title = dict(options).get("title", "").strip('"')

    def show(lines: Lines) -> list[str]:
        count = len(page.sources.read(page.sources.locate(path)).lines)
        return _show(lines, [] if selector is whole else _ranges(numbers, count), count)

    if page.quote(Directive(line, path, selector, fault=fault, language="python", title=title), show):
        for variant in _variants(page, path):
            page.quote(
                Directive(line, variant, whole, language="python", title=title), lambda it: _show(it, [], 0)
            )


def _ranges(numbers: str, count: int) -> list[list[int]]:
    return sorted(numbered_lines([part.replace(":", "-")], count) for part in numbers.split(","))


def select(source: Source, options: Mapping[str, str]) -> Lines:
    return source.take(number for part in _ranges(options["lines"], len(source.lines)) for number in part)


def _show(lines: Lines, ranges: list[list[int]], count: int) -> list[str]:
    """With a comment wherever code is left out."""
    texts = [text for _, text in lines]
    if ranges:
        rest = iter(texts)
        texts = ["# Code above omitted 👆", ""] if ranges[0][0] else []
        for index, part in enumerate(ranges):
            texts += ["", "# Code here omitted 👈", ""] if index else []
            texts += [next(rest) for _ in part]
        texts += ["", "# Code below omitted 👇"] if ranges[-1][-1] + 1 < count else []
    return as_python_markdown_shows(texts)


def _variants(page: Page, path: Path) -> list[Path]:
    """Files such as `a_an_py310.py` beside `a.py`; or else the same file in such a variant of a folder."""
    for level in (path, *path.parents):
        if level == page.document.top or not level.name:
            break
        family = _families(page.sources.names(level.parent)).get(_family(level.name), ())
        others = [level.parent / name / path.relative_to(level) for name in family if name != level.name]
        if (others := list(filter(page.sources.exists, others))) or _family(level.name) != level.name:
            return others
    return []


def _family(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return _VARIANT.sub("", stem, count=1) + suffix


@functools.lru_cache(maxsize=64)
def _families(names: frozenset[str]) -> dict[str, list[str]]:
    families = defaultdict(list)
    for name in sorted(names):
        families[_family(name)].append(name)
    return families


DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(r"\{\*",),
    read=_read,
    select=select,
    enabled_by=Setting(generators.MKDOCS, "markdown_include_variants"),
)
