"""This dialect reads mkdocs-include-markdown-plugin's `{% include "path" start="…" end="…" %}`.

The `include-markdown` tag is read in the same way.
"""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from arena.config import globs
from arena.errors import did_you_mean
from arena.pages import generators
from arena.pages.dialects._mkdocs import as_python_markdown_shows, mkdocs_of
from arena.pages.dialects.embeds import Embed, Preprocessor
from arena.pages.model import MARKDOWN_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page, Setting, url_fault
from arena.pages.regions import Lines, NoMarkers, Source, dedent
from arena.regex import Regex

_STRING = r""""(?:[^"\\]|\\.){1,1000}+"|'(?:[^'\\]|\\.){1,1000}+\'"""
_SIGN = r"""include(?:-markdown)?\s+["']"""
_ARGUMENT = Regex(rf"([\w-]++)=({_STRING}|\S*)")
_ARGUMENTS = (
    *("start", "end", "dedent", "encoding", "exclude", "order", "recursive", "comments", "heading-offset"),
    *("preserve-includer-indent", "trailing-newlines", "rewrite-relative-urls"),
)
_ESCAPE = Regex(r"""\\[nrt\\"']""")


def _get_plugin_options(page: Page) -> Mapping[str, Any] | None:
    """Return the options of the plugin, or None if mkdocs.yml does not name it."""
    config = mkdocs_of(page)
    if not config:
        return None
    options: Mapping[str, Any] | None = config.get("plugins", "include-markdown")
    return options


def _find_embeds(page: Page) -> Iterator[Embed]:
    plugin = _get_plugin_options(page)
    defaults = {name: str(value) for name, value in (plugin or {}).items() if value is not None}
    opening = re.escape(defaults.get("opening_tag", "{%"))
    closing = re.escape(defaults.get("closing_tag", "%}"))
    tags = Regex(rf"{opening}\s*+include(?:-markdown)?\s++({_STRING})((?s:.){{0,2000}}?){closing}")
    for index, tag in page.find(tags):
        file = _unquote(tag[1])
        given = {name: _unquote(value) for name, value in _ARGUMENT.findall(tag[2])}
        line, text = page.lines[index]
        paths = _resolve(page, file, given.get("exclude", ""))
        if plugin is None and _may_be_template(page, file, paths):
            continue
        if not paths:
            page.warn(line, "this was not read: only a file's name can hold a wildcard, and must match")
        start = tag.start() - page.text.rfind("\n", 0, tag.start()) - 1
        last = page.lines[index + tag[0].count("\n")][0]
        for path in paths:
            directive = _make_directive(
                line, last, path, defaults | given, url_fault(file) or _check_arguments(given)
            )
            yield Embed(index, start, min(len(text), start + len(tag[0])), directive)


def _may_be_template(page: Page, file: str, paths: list[Path]) -> bool:
    """Return whether a tag may belong to Jinja, Liquid or Django, which spell their includes alike."""
    if "include_markdown" in page.site.dialects and file.startswith(("./", "../")):
        return False
    return file.endswith(".html") or not any(map(page.sources.exists, paths))


def _unquote(value: str) -> str:
    inner = value[1:-1] if value[:1] in ("'", '"') else value
    return _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), inner)


def _check_arguments(arguments: Mapping[str, str]) -> str:
    for name in arguments:
        if name not in _ARGUMENTS:
            return f'the argument "{name}" of include is not supported.{did_you_mean(name, _ARGUMENTS)}'
    return ""


def _find_docs_dir(page: Page) -> Path:
    with page.configuration("source_root", quiet=page.site.source_root is not None):
        config = mkdocs_of(page)
        if config:
            return config.folder("docs_dir", default="docs")
    if page.site.source_root:
        return page.source_root()
    return page.document.top / "docs"


def _resolve(page: Page, file: str, exclude: str) -> list[Path]:
    def locate(name: str) -> Path:
        if name.startswith(("./", "../")):
            return page.path.parent / name
        return page.derive(_find_docs_dir) / name

    path = locate(file)
    if not globs.is_glob(file) or page.sources.exists(path):
        return [path]
    names = globs.matching((path.name,), sorted(page.sources.names(path.parent)))
    excluded = locate(exclude)
    is_excluded = globs.matcher((excluded.name,) if exclude and excluded.parent == path.parent else ())
    return [path.parent / name for name in names if not is_excluded(name)]


def _make_directive(line: int, last: int, path: Path, arguments: Mapping[str, str], fault: str) -> Directive:
    options = [(name, arguments[name]) for name in ("start", "end") if arguments.get(name)]
    selector = Selector(
        "include_markdown", "markers" if options else "file", encoding=arguments.get("encoding", "utf-8")
    )
    if arguments.get("dedent", "").lower() == "true":
        options.append(("dedent", ""))
    region = " ".join(arguments.get("start", "").split()) or None
    return Directive(line, path, selector._replace(options=tuple(options)), region, fault, last_line=last)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    """Select the text between the markers, which cut in the middle of their lines.

    If both markers are given, each `start` begins a part, and each `end` toggles whether text is shown.
    """
    text = source.text
    start = options.get("start")
    end = options.get("end")
    if start and start not in text:
        raise NoMarkers(f'has no "{start}" (start)')
    if end and end not in text:
        error = Broken if start else NoMarkers
        raise error(f'has no "{end}" (end)')
    markers = "|".join(re.escape(marker) for marker in (start, end) if marker)
    pieces = re.split(f"({markers})", text, maxsplit=0 if start and end else 1)
    lines: Lines = []
    number = 1
    has_started = not start
    is_shown = has_started
    for index, piece in enumerate(pieces):
        is_marker = index % 2 == 1
        if is_marker and piece == start:
            has_started = True
            is_shown = True
        elif is_marker:
            is_shown = has_started and not is_shown
        elif is_shown:
            _append_piece(lines, piece, number)
        number += piece.count("\n")
    return lines


def _append_piece(lines: Lines, piece: str, number: int) -> None:
    """Add text that starts on line `number` of the file. Its first line continues the last of `lines`."""
    first, *rest = piece.split("\n")
    if lines:
        last_number, last_text = lines[-1]
        lines[-1] = (number if first.strip() else last_number, last_text + first)
    else:
        lines.append((number, first))
    lines.extend(enumerate(rest, number + 1))


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    if "dedent" in dict(directive.selector.options):
        lines = dedent(lines)
    return as_python_markdown_shows(lines)


_INCLUDES = Preprocessor(
    _SIGN, lambda page: _get_plugin_options(page) is not None, _find_embeds, _clean, indents=True
)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_SIGN,),
    read=_INCLUDES.read,
    select=select,
    enabled_by=Setting(generators.MKDOCS, "include-markdown"),
)
