"""markdown-include's `{!path!}` and `{!path!lines=1 3-5}`, and mdx_include's `{!> path [ln:1,3-5] !}`."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from arena.pages import generators
from arena.pages.dialects.embeds import Embed, Preprocessor, as_python_markdown_shows, mkdocs_of, mkdocs_paths
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, Setting, url_fault
from arena.pages.regions import Lines, Source, numbered_lines

_INCLUDE = re.compile(
    r"(?<!\\)\{![+-]?>?\s*+(?P<file>[^\s!{}|\[][^!{}|\[]{0,1000}?)\s*+(?:\[ln:(?P<ln>[^\]]{0,200})\]\s*+)?"
    r"(?:\|\s*+(?P<encoding>[\w-]+)\s*+)?!(?:lines=(?P<lines>[\d -]+))?\}"
)
_PATH = re.compile(r"[\w./-]+\.\w+")
_ORIGINALS = ("markdown_include.include", "markdown_include")


def _extension(page: Page) -> tuple[str, Mapping[str, Any]]:
    """The one that mkdocs.yml names, with its options."""
    config = mkdocs_of(page)
    extensions = config.get("markdown_extensions") if config else {}
    return next(
        ((name, extensions[name]) for name in (*_ORIGINALS, "mdx_include") if name in extensions), ("", {})
    )


def _find(page: Page) -> Iterator[Embed]:
    for index, (line, text) in enumerate(page.lines):
        for found in _INCLUDE.finditer(text) if "{!" in text else ():
            name, options = _extension(page)
            if name or _PATH.fullmatch(found["file"]):
                encoding = found["encoding"] or str(options.get("encoding", "utf-8"))
                numbers = found["ln"] or found["lines"]
                selector = Selector("markdown_include", encoding=encoding)
                selector = (
                    selector._replace(by="lines", options=(("lines", numbers),)) if numbers else selector
                )
                path = _resolve(page, found["file"], options)
                yield Embed(
                    index, *found.span(), Directive(line, path, selector, fault=url_fault(found["file"]))
                )


def _resolve(page: Page, file: str, options: Mapping[str, Any]) -> Path:
    if options.get("recursive_relative_path") and page.trail:
        return page.path.parent / file
    choices = [base / file for base in mkdocs_paths(page, options.get("base_path", "."))]
    return next(filter(page.sources.exists, choices), choices[0])


def select(source: Source, options: Mapping[str, str]) -> Lines:
    return source.take(numbered_lines(re.split(r"[\s,]+", options["lines"].strip()), len(source.lines)))


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    """markdown-include strips the text, indentation and all. mdx_include parts ranges with blank lines."""
    if _extension(page)[0] in _ORIGINALS:
        return as_python_markdown_shows("\n".join(lines).strip().split("\n"))
    shown, rest = [], iter(lines)
    for part in dict(directive.selector.options).get("lines", "").split(",")[:-1]:
        count = len(page.sources.read(page.sources.locate(directive.path), directive.selector.encoding).lines)
        shown += [*itertools.islice(rest, len(numbered_lines([part], count))), "", ""]
    return as_python_markdown_shows([*shown, *rest])


_INCLUDES = Preprocessor(r"\{!", mkdocs_of, _find, _clean)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_INCLUDES.sign,),
    read=_INCLUDES.read,
    select=select,
    enabled_by=Setting(generators.MKDOCS, r"markdown_include\b|mdx_include"),
)
