"""This dialect reads markdown-include's `{!path!lines=1 3-5}` and mdx_include's `{!> path [ln:1,3-5] !}`."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from arena.pages import generators
from arena.pages.dialects._mkdocs import as_python_markdown_shows, mkdocs_of, mkdocs_paths
from arena.pages.dialects.embeds import Embed, Preprocessor
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, Setting, url_fault
from arena.pages.regions import Lines, Source, numbered_lines
from arena.regex import Regex

_INCLUDE = Regex(
    r"(?<!\\)\{![+-]?>?\s*+(?P<file>[^\s!{}|\[][^!{}|\[]{0,1000}?)\s*+(?:\[ln:(?P<ln>[^\]]{0,200})\]\s*+)?"
    r"(?:\|\s*+(?P<encoding>[\w-]+)\s*+)?!(?:lines=(?P<lines>[\d -]+))?\}"
)
_PATH = Regex(r"[\w./-]+\.\w+")
_MARKDOWN_INCLUDE_NAMES = ("markdown_include.include", "markdown_include")


def _find_extension(page: Page) -> tuple[str, Mapping[str, Any]]:
    """Return the name and the options of the extension that mkdocs.yml names, if it names one."""
    config = mkdocs_of(page)
    extensions = config.get("markdown_extensions") if config else {}
    for name in (*_MARKDOWN_INCLUDE_NAMES, "mdx_include"):
        if name in extensions:
            return name, extensions[name]
    return "", {}


def _find_embeds(page: Page) -> Iterator[Embed]:
    for index, (line, text) in enumerate(page.lines):
        if "{!" not in text:
            continue
        for found in _INCLUDE.finditer(text):
            extension, options = _find_extension(page)
            file = found["file"]
            if not extension and not _PATH.fullmatch(file):
                continue
            encoding = found["encoding"] or str(options.get("encoding", "utf-8"))
            selector = Selector("markdown_include", encoding=encoding)
            numbers = found["ln"] or found["lines"]
            if numbers:
                selector = selector._replace(by="lines", options=(("lines", numbers),))
            directive = Directive(line, _resolve(page, file, options), selector, fault=url_fault(file))
            yield Embed(index, *found.span(), directive)


def _resolve(page: Page, file: str, options: Mapping[str, Any]) -> Path:
    if options.get("recursive_relative_path") and page.trail:
        return page.path.parent / file
    choices = [base / file for base in mkdocs_paths(page, options.get("base_path", "."))]
    return next(filter(page.sources.exists, choices), choices[0])


def select(source: Source, options: Mapping[str, str]) -> Lines:
    return source.take(numbered_lines(re.split(r"[\s,]+", options["lines"].strip()), len(source.lines)))


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    """Strip the text as markdown-include does, or put blank lines between ranges as mdx_include does."""
    extension, _ = _find_extension(page)
    if extension in _MARKDOWN_INCLUDE_NAMES:
        return as_python_markdown_shows("\n".join(lines).strip().split("\n"))
    shown = []
    rest = iter(lines)
    ranges = dict(directive.selector.options).get("lines", "").split(",")
    for part in ranges[:-1]:
        count = len(page.sources.read(page.sources.locate(directive.path), directive.selector.encoding).lines)
        shown += [*itertools.islice(rest, len(numbered_lines([part], count))), "", ""]
    return as_python_markdown_shows([*shown, *rest])


_INCLUDES = Preprocessor(r"\{!", mkdocs_of, _find_embeds, _clean)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_INCLUDES.sign,),
    read=_INCLUDES.read,
    select=select,
    enabled_by=Setting(generators.MKDOCS, r"markdown_include\b|mdx_include"),
)
