"""mkdocs-include-markdown-plugin: `{% include "path" start="…" end="…" %}`, and `include-markdown`."""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from arena.config import globs
from arena.errors import did_you_mean
from arena.pages import generators
from arena.pages.dialects.embeds import Embed, Preprocessor, as_python_markdown_shows, mkdocs_of
from arena.pages.model import MARKDOWN_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page, Setting, url_fault
from arena.pages.regions import Lines, NoMarkers, Source, dedent

_STRING = r""""(?:[^"\\]|\\.){1,1000}+"|'(?:[^'\\]|\\.){1,1000}+\'"""
_SIGN = r"""include(?:-markdown)?\s+["']"""
_ARGUMENT = re.compile(rf"([\w-]++)=({_STRING}|\S*)")
_ARGUMENTS = (
    *("start", "end", "dedent", "encoding", "exclude", "order", "recursive", "comments", "heading-offset"),
    *("preserve-includer-indent", "trailing-newlines", "rewrite-relative-urls"),
)
_ESCAPE = re.compile(r"""\\[nrt\\"']""")


def _plugin(page: Page) -> Mapping[str, Any] | None:
    """Its options, if mkdocs.yml names it."""
    return config.get("plugins", "include-markdown") if (config := mkdocs_of(page)) else None


def _find(page: Page) -> Iterator[Embed]:
    plugin = _plugin(page)
    defaults = {name: str(value) for name, value in (plugin or {}).items() if value is not None}
    opening = re.escape(defaults.get("opening_tag", "{%"))
    closing = re.escape(defaults.get("closing_tag", "%}"))
    tags = re.compile(rf"{opening}\s*+include(?:-markdown)?\s++({_STRING})((?s:.){{0,2000}}?){closing}")
    for index, tag in page.find(tags):
        file, given = _unquoted(tag[1]), {name: _unquoted(value) for name, value in _ARGUMENT.findall(tag[2])}
        line, text = page.lines[index]
        paths = _resolve(page, file, given.get("exclude", ""))
        if plugin is None and _may_be_template(page, file, paths):
            continue
        if not paths:
            page.warn(line, "this was not read: only a file's name can hold a wildcard, and must match")
        start = tag.start() - page.text.rfind("\n", 0, tag.start()) - 1
        last = page.lines[index + tag[0].count("\n")][0]
        for path in paths:
            directive = _directive(line, last, path, defaults | given, url_fault(file) or _fault(given))
            yield Embed(index, start, min(len(text), start + len(tag[0])), directive)


def _may_be_template(page: Page, file: str, paths: list[Path]) -> bool:
    """Jinja, Liquid and Django spell their own includes alike."""
    if "include_markdown" in page.site.dialects and file.startswith(("./", "../")):
        return False
    return file.endswith(".html") or not any(map(page.sources.exists, paths))


def _unquoted(value: str) -> str:
    inner = value[1:-1] if value[:1] in ("'", '"') else value
    return _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), inner)


def _fault(arguments: Mapping[str, str]) -> str:
    for name in arguments:
        if name not in _ARGUMENTS:
            return f'the argument "{name}" of include is not supported.{did_you_mean(name, _ARGUMENTS)}'
    return ""


def _docs_dir(page: Page) -> Path:
    with page.configuration("source_root", quiet=page.site.source_root is not None):
        if config := mkdocs_of(page):
            return config.folder("docs_dir", default="docs")
    return page.source_root() if page.site.source_root else page.document.top / "docs"


def _resolve(page: Page, file: str, exclude: str) -> list[Path]:
    def resolved(name: str) -> Path:
        return (page.path.parent if name.startswith(("./", "../")) else page.derive(_docs_dir)) / name

    path = resolved(file)
    if not globs.is_glob(file) or page.sources.exists(path):
        return [path]
    names = globs.matching((path.name,), sorted(page.sources.names(path.parent)))
    excluded = resolved(exclude)
    is_excluded = globs.matcher((excluded.name,) if exclude and excluded.parent == path.parent else ())
    return [path.parent / name for name in names if not is_excluded(name)]


def _directive(line: int, last: int, path: Path, arguments: Mapping[str, str], fault: str) -> Directive:
    options = [(name, arguments[name]) for name in ("start", "end") if arguments.get(name)]
    selector = Selector(
        "include_markdown", "markers" if options else "file", encoding=arguments.get("encoding", "utf-8")
    )
    options += [("dedent", "")] if arguments.get("dedent", "").lower() == "true" else []
    region = " ".join(arguments.get("start", "").split()) or None
    return Directive(line, path, selector._replace(options=tuple(options)), region, fault, last_line=last)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    """A marker cuts in the middle of its line. With both, `start` begins a part and `end` toggles."""
    text, start, end = source.text, options.get("start"), options.get("end")
    for name, marker in (("start", start), ("end", end)):
        if marker and marker not in text:
            raise (Broken if name == "end" and start else NoMarkers)(f'has no "{marker}" ({name})')
    markers = "|".join(re.escape(marker) for marker in (start, end) if marker)
    pieces = re.split(f"({markers})", text, maxsplit=0 if start and end else 1)
    lines: Lines = []
    number, is_shown = 1, not start
    has_started = is_shown
    for index, piece in enumerate(pieces):
        if index % 2:
            has_started = has_started or piece == start
            is_shown = piece == start or (has_started and not is_shown)
        elif is_shown:
            first, *rest = enumerate(piece.split("\n"), number)
            before = lines.pop() if lines else (number, "")
            lines += [(first[0] if first[1].strip() else before[0], before[1] + first[1]), *rest]
        number += piece.count("\n")
    return lines


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    return as_python_markdown_shows(dedent(lines) if "dedent" in dict(directive.selector.options) else lines)


_INCLUDES = Preprocessor(_SIGN, lambda page: _plugin(page) is not None, _find, _clean, indents=True)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_SIGN,),
    read=_INCLUDES.read,
    select=select,
    enabled_by=Setting(generators.MKDOCS, "include-markdown"),
)
