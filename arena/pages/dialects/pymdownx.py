"""This dialect reads PyMdown Extensions' snippets: --8<-- "path", with `:first:last` or `:section`.

Explained as `pymdownx`: The forms and traps of PyMdown's snippets.

Paths start at the base path. It was checked against pymdown-extensions 14.0.

There is a one-line form, `--8<-- "path"`, and a block form between two `--8<--` lines. A path can end in
`:section`, or in ranges such as `:2:5,9:`. `:5` runs from line 5 to the end, and negative numbers count from
the end. A leading `;` escapes a directive. `auto_append` is not read. Of two sections with one name, the
first is shown, without marker lines.

These traps are a `broken-quote`: whitespace after the closing quote mark; a path outside the base path,
unless `restrict_base_path` is false.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from arena.pages.dialects._mkdocs import as_python_markdown_shows, mkdocs_of, mkdocs_paths
from arena.pages.dialects.embeds import Embed, Preprocessor
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, url_fault
from arena.pages.regions import (
    Lines,
    Markers,
    RegionMarker,
    Source,
    dedent,
    indentation,
    slice_lines,
    slice_region,
)
from arena.pages.sources import is_in_folder
from arena.regex import Regex

_SCISSORS = Regex(r"""[ \t]*+(;*+)-++8<-++(?:[ \t]++("(?:\\"|[^"])+?"|'(?:\\'|[^'])+?'))?([ \t]*+)""")
_SECTION = Regex(r"8<-++[ \t]++\[[ \t]*(start|end)[ \t]*:[ \t]*([a-z][-\w]*)[ \t]*\]", re.IGNORECASE)
_SLIP = Regex(r"""[ \t]*+-++8<-++[ \t]*+(?:["'“]|[\w./-]+\.\w)""")
_ESCAPE = Regex(r";(?=-++8<-)")
_NUMBER = r"(?:-?\d{1,9})?"
_TARGET = Regex(rf"(.*?)(?::({_NUMBER}(?::{_NUMBER})?(?:,{_NUMBER}(?::{_NUMBER})?)*+)|:([a-zA-Z][-\w]*))?")


def _find_markers(lines: Sequence[str]) -> list[RegionMarker]:
    markers = []
    for number, line in enumerate(lines):
        if "-8<-" not in line:
            continue
        found = _SECTION.search(line)
        if found and not _ESCAPE.search(line):
            markers.append(RegionMarker(number, found[2], opens=found[1].lower() == "start"))
    return markers


MARKERS = Markers(_find_markers, "first", "--8<-- [start:{}]")


def select(source: Source, options: Mapping[str, str]) -> Lines:
    if "section" in options:
        return source.take(slice_region(source, options["section"], MARKERS))
    lines = []
    for part in options["lines"].split(","):
        lines += source.take(_parse_range(part, source))
    return lines


def _parse_range(part: str, source: Source) -> list[int]:
    # pymdownx counts the empty string after a final newline as a line.
    count = len(source.lines) + source.ends_with_newline
    first, _, last = part.partition(":")
    start = max(1, _parse_line_number(first, count) or 1)
    numbers = slice_lines(count, start, _parse_line_number(last, count))
    return [number for number in numbers if number < len(source.lines)]


def _parse_line_number(text: str, count: int) -> int | None:
    """Return a line's number, from 1. A negative one counts from the end of `count` lines."""
    if not text:
        return None
    if text.startswith("-"):
        return count + 1 + int(text)
    return int(text)


def _find_embeds(page: Page) -> Iterator[Embed]:
    in_block = False
    for index, (line, text) in enumerate(page.lines):
        scissors = _SCISSORS.fullmatch(text) if "8<-" in text else None
        target = ""
        fault = ""
        if scissors:
            escape, quoted_target, trailing_space = scissors.groups()
            if escape or (quoted_target and in_block):
                continue
            if quoted_target:
                target = quoted_target[1:-1].strip()
                if trailing_space:
                    fault = "trailing whitespace turns this snippet off: the page shows the directive"
            elif trailing_space:
                page.suspect(line, "trailing whitespace turns this snippet block off", in_code=True)
            else:
                in_block = not in_block
        elif in_block:
            target = text.strip()
        elif "8<-" in text and _SLIP.match(text):
            page.suspect(line, 'this is not read. Expected: --8<-- "path", alone on its line', in_code=True)
        if target and not target.startswith(";"):
            directive = _make_directive(page, line, target[:4096], fault)
            yield Embed(index, len(indentation(text)), len(text), directive)


def _make_directive(page: Page, line: int, target: str, fault: str) -> Directive:
    found = _TARGET.fullmatch(target)
    file, ranges, section = found.groups() if found else (target, None, None)
    selector = Selector("pymdownx")
    if section:
        selector = Selector("pymdownx", "markers", (("section", section),))
    elif ranges:
        selector = Selector("pymdownx", "lines", (("lines", ranges),))
    file = file.strip()
    bases = mkdocs_paths(page, _get_setting(page, "base_path") or ".")
    found_in = [base for base in bases if page.sources.exists(base / file)]
    within = [base for base in found_in if is_in_folder(os.path.normpath(base / file), str(base))]
    path = (within or found_in or bases)[0] / file
    if found_in and not within and _is_restricted(page) and not page.sources.locate(path).refused:
        fault = (
            fault or f"{file} is outside base_path, so pymdownx shows nothing. Set restrict_base_path: false"
        )
    return Directive(line, path, selector, section, fault or url_fault(file))


def _is_restricted(page: Page) -> bool:
    """Return whether paths must lie inside the base path.

    With `snippet_paths`, the renderer's settings are somewhere that the arena does not read.
    """
    return not page.site.snippet_paths and _get_setting(page, "restrict_base_path") is not False


def _get_setting(page: Page, name: str) -> object:
    config = mkdocs_of(page)
    if not config:
        return None
    return config.get("markdown_extensions", "pymdownx.snippets", name)


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    dedents = page.site.dedent_snippets or _get_setting(page, "dedent_subsections") is True
    if dedents and directive.selector.by != "file":
        lines = dedent(lines)
    markers = {marker.line for marker in _find_markers(lines)}
    shown: list[str] = []
    for number, line in enumerate(lines):
        scissors = _SCISSORS.fullmatch(line)
        if number in markers or (scissors and not any(scissors.groups())):
            continue
        unescaped = _ESCAPE.sub("", line, count=1) if scissors or _SECTION.search(line) else line
        shown.append(unescaped)
    return as_python_markdown_shows(shown)


_SNIPPETS = Preprocessor("8<-", mkdocs_of, _find_embeds, _clean, indents=True)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_SNIPPETS.sign,),
    read=_SNIPPETS.read,
    select=select,
    markers=MARKERS,
    default=True,
)
