"""This dialect reads Sphinx's directives that show code, in reStructuredText and in MyST.

Explained as `sphinx`: The options and traps of Sphinx's and MyST's includes.

Paths start at the rendered page. It was checked against Sphinx 9.0 and myst-parser 5.2.

`literalinclude` and `include` are read in reStructuredText, in MyST's backtick and colon fences, and in
`eval-rst`; at any depth in lists, definitions, footnotes, tables, tabs and admonitions. One in a `csv-table`,
or on the first line of another directive, is not found.

- `literalinclude` takes `pyobject`, `start-after`, `start-at`, `end-before`, `end-at`, `lines`, `dedent`,
  `tab-width`, `prepend`, `append` and `encoding`.
- `include` is a quote with `code` or `literal`. It takes `start-line`, `end-line`, `start-after`,
  `end-before`, `tab-width` and `encoding`.

Options that only style the block are accepted. `diff` is not supported. The region's name, for drift nodes
and `file#region`, is the `pyobject` or else the start marker's text. Markers inside a region are shown. A
directive that the arena does not know is taken to hold markup, and `only` is taken to be true.

These traps are a `broken-quote`: a marker that first matches a longer name (`setup` in `setup-extra`) when a
later line ends in it; a `dedent` that cuts more than whitespace; in MyST, a value that starts with an
unquoted `#`.
"""

import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from arena.errors import did_you_mean
from arena.pages.dialects._pyobject import find_definitions
from arena.pages.markers import BadMarker, Marker, unless_python_is
from arena.pages.model import RST_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page
from arena.pages.regions import (
    Lines,
    NoMarkers,
    Source,
    dedent,
    numbered_lines,
    texts_of,
    trimmed,
    without_leading_blanks,
)
from arena.regex import Regex

# These directives hold code. Each maps to its language, or to None if its argument names the language.
_CODE: dict[str, str | None] = {
    **dict.fromkeys(("code", "code-block", "code-cell", "sourcecode")),
    **dict.fromkeys(
        ("testcode", "testsetup", "testcleanup", "jupyter-execute", "plot", "click:example"), "python"
    ),
    **dict.fromkeys(("testoutput", "parsed-literal"), "text"),
    **dict.fromkeys(("graphviz", "digraph", "graph"), "dot"),
    "doctest": "pycon",
    "ipython": "ipython",
    "mermaid": "mermaid",
    "uml": "uml",
}
# Each directive of sphinx.ext.doctest belongs to one phase of a test.
_TEST_DIRECTIVES: dict[str, Literal["setup", "test", "cleanup"]] = {
    "testsetup": "setup",
    "doctest": "test",
    "testcode": "test",
    "testoutput": "test",
    "testcleanup": "cleanup",
}
# The content of these directives is not markup.
VERBATIM = (*_CODE, "raw", "math", "toctree", "productionlist")
_LOOKS_LIKE_PYTHON = Regex(
    r"(?:\s*+#.*\n)*+\s*+(?:(?:import|def|class|async|await) \w|from [\w.]+ import |@\w|[\w.]+(?: = |\()"
    r"|(?:with|for|if|while|try)\b.*:\n)"
)

_NUMBER = r"\d{1,9}"
# These tables map each option to a pattern for its value.
_SELECTING = dict.fromkeys(("pyobject", "start-after", "start-at", "end-before", "end-at", "lines"), ".+")
_OPTIONS = {
    **_SELECTING,
    **dict.fromkeys(("prepend", "append", "language", "encoding", "emphasize-lines", "class"), ".+"),
    **dict.fromkeys(("caption", "name", "linenos", "lineno-match", "force"), ".*"),
    "dedent": f"(?:{_NUMBER})?",
    "tab-width": r"\d{1,2}",
    "lineno-start": f"-?{_NUMBER}",
}
# Code in these languages keeps its leading blank lines. The Pygments lexer of any other strips them.
_KEEP_LEADING_LINES = ("none", "default", "python", "python3", "py", "py3", "pycon", "c", "rest")
_EXCLUSIVE = (
    ("start-after", "start-at"),
    ("end-before", "end-at"),
    *(("lineno-match", other) for other in ("lineno-start", "prepend", "append")),
)


_COUNTING = ("start-line", "end-line")
_INCLUDE_SELECTING = {**dict.fromkeys(_COUNTING, f"-?{_NUMBER}"), "start-after": ".+", "end-before": ".+"}
_INCLUDE_OPTIONS = {
    **_INCLUDE_SELECTING,
    **dict.fromkeys(("literal", "code", "number-lines", "class", "name", "relative-images"), ".*"),
    **dict.fromkeys(("encoding", "parser", "relative-docs", "heading-offset"), ".+"),
    "tab-width": r"-?\d{1,2}",
}


class DirectiveCall(NamedTuple):
    """A directive call is one use of a directive in a page."""

    line: int
    name: str
    argument: str
    options: Mapping[str, str]
    content: Lines
    fault: str
    """The fault says what is wrong with the directive's layout. It is empty if nothing is."""


def read(page: Page, call: DirectiveCall, highlight: str = "") -> None:
    """Report the block or quote that a directive makes. `highlight` is the language of unlabelled code."""
    if call.name == "literalinclude":
        _read_literalinclude(page, call)
    elif call.name == "include":
        _read_include(page, call)
    elif call.name in _TEST_DIRECTIVES:
        _read_test(page, call)
    elif call.name in _CODE:
        _read_code(page, call, highlight)


def _read_code(page: Page, call: DirectiveCall, highlight: str) -> None:
    content = trimmed(call.content)
    is_caption = call.name == "plot" and call.argument  # Its code is in the file that it names.
    if not content or is_caption:
        return
    named = _CODE[call.name] or call.argument.partition(" ")[0].lower()
    language = named or default_language(content, highlight)
    title = call.options.get("caption", "").strip("`")
    page.code(call.line, language, content, title=title, guessed=not named)


def _read_test(page: Page, call: DirectiveCall) -> None:
    """Read a directive of sphinx.ext.doctest."""
    content = trimmed(call.content)
    if not content:
        return
    groups = [name.strip() for name in call.argument.split(",")]
    testing = page.testing._replace(
        by_doctest=True,
        phase=_TEST_DIRECTIVES[call.name],
        groups=tuple("" if name == "default" else name for name in groups),
    )
    with page.reading_markers(call.line):
        if "skipif" in call.options:
            condition = call.options["skipif"].strip()
            page.mark(call.line, Marker("skip", f"skipif: {condition}", condition))
        if "pyversion" in call.options:
            version = call.options["pyversion"]
            page.mark(call.line, Marker("skip", f"it needs Python {version}", unless_python_is(version)))
        flags = tuple(call.options.get("options", "").replace(",", " ").split())
        if not all(re.fullmatch(r"[+-][A-Z_0-9]+", flag) for flag in flags):
            raise BadMarker("doctest flags, as in :options: +ELLIPSIS, -NORMALIZE_WHITESPACE")
        testing = testing._replace(flags=flags)
    language = _CODE[call.name] or ""
    page.code(call.line, language, content, testing=testing, is_output=call.name == "testoutput")


def default_language(code: Lines, highlight: str) -> str:
    """Return the language of unlabelled code. By default, Sphinx highlights it as Python if it can."""
    if highlight not in ("", "default"):
        return highlight
    start = "".join(f"{text}\n" for _, text in code[:20])
    if _LOOKS_LIKE_PYTHON.match(start):
        return "python"
    return ""


def _read_include(page: Page, call: DirectiveCall) -> None:
    """Read docutils's `include`, which brings a part of the page, or with `:code:` or `:literal:` a quote."""
    argument = call.argument.replace("\n", "")
    options = call.options
    if argument.startswith("<") and argument.endswith(">"):
        return  # The argument names one of docutils's own files of substitutions.
    selector = _make_selector(options, _INCLUDE_SELECTING, _COUNTING)
    selector = selector._replace(options=(*selector.options, ("include", "")))
    fault = call.fault or _check_options("include", argument, options, _INCLUDE_OPTIONS)
    region = " ".join(options.get("start-after", "").split()) or None
    directive = Directive(
        call.line, _resolve(page, argument), selector, region, fault, language=options.get("code", "")
    )

    def show(lines: Lines) -> list[str]:
        texts = texts_of(lines)
        if page.suffix in RST_SUFFIXES:
            width = int(options.get("tab-width", 8))
            if width >= 0:
                texts = [text.expandtabs(width) for text in texts]
        if options.get("code"):
            return without_leading_blanks(texts)
        return texts

    if "code" in options or "literal" in options:
        page.quote(directive, show)
    else:
        part = page.include(directive)
        if re.search("myst|markdown|commonmark", options.get("parser", "")):
            part = part.nested(part.lines, ".md")
        part.read()


def _read_literalinclude(page: Page, call: DirectiveCall) -> None:
    options = call.options
    fault = call.fault
    for one, other in _EXCLUSIVE:
        if one in options and other in options:
            fault = fault or f'literalinclude cannot take both "{one}" and "{other}"'
    selector = _make_selector(options, _SELECTING, ("lines",))
    region = options.get("pyobject") or options.get("start-after") or options.get("start-at")
    fault = fault or _check_options("literalinclude", call.argument, options, _OPTIONS)
    directive = Directive(
        call.line,
        _resolve(page, call.argument),
        selector,
        region and " ".join(region.split()),
        fault,
        language=options.get("language", ""),
        title=options.get("caption", "").strip("`"),
    )
    page.quote(directive, lambda lines: _show(texts_of(lines), options))


def _resolve(page: Page, argument: str) -> Path:
    """Return the path that a directive names. Even in an included part, it starts at the rendered page."""
    if argument.startswith("/"):
        return Path(os.path.normpath(page.source_root("conf.py") / argument.lstrip("/")))
    return page.document.path.parent / argument


def _check_options(name: str, argument: str, options: Mapping[str, str], known: Mapping[str, str]) -> str:
    """Return the first fault in a directive's argument and options, or an empty string."""
    if not argument:
        return f"{name} names no file"
    for option, value in options.items():
        if option not in known:
            hint = "" if option == "diff" else did_you_mean(option, known)
            return f'the option "{option}" of {name} is not supported.{hint}'
        if not re.fullmatch(known[option], value, re.DOTALL):
            if not value:
                return f'the option "{option}" of {name} needs a value'
            return f'the option "{option}" of {name} cannot be "{value}"'
    return ""


def _make_selector(
    options: Mapping[str, str], selecting: Mapping[str, str], counting: Sequence[str]
) -> Selector:
    chosen = tuple((name, options[name]) for name in selecting if name in options)
    encoding = options.get("encoding") or "utf-8"
    if not chosen:
        return Selector("sphinx", encoding=encoding)
    if all(name in counting for name, _ in chosen):
        return Selector("sphinx", "lines", chosen, encoding)
    return Selector("sphinx", "markers", chosen, encoding)


def _show(lines: list[str], options: Mapping[str, str]) -> list[str]:
    if "tab-width" in options:
        lines = [line.expandtabs(int(options["tab-width"])) for line in lines]
    columns = options.get("dedent")
    if columns:
        if any(line[: int(columns)].strip() for line in lines):
            raise Broken(f"loses more than whitespace to :dedent: {columns}")
        lines = [line[int(columns) :] for line in lines]
    elif "dedent" in options:
        lines = dedent(lines)
    if "prepend" in options:
        lines = [options["prepend"], *lines]
    if "append" in options:
        lines = [*lines, options["append"]]
    if options.get("language", "none") in _KEEP_LEADING_LINES:
        return lines
    return without_leading_blanks(lines)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    if "include" in options:
        return _select_included(source, options)
    return _select_literal(source, options)


def _select_included(source: Source, options: Mapping[str, str]) -> Lines:
    """Select as `include` does: lines count from 0, as in a slice, and a marker cuts inside its line."""
    start, end = (int(options[name]) if name in options else None for name in _COUNTING)
    span = range(len(source.lines))[start:end]
    text = "\n".join(source.lines[start:end])
    first = span.start + 1
    marker = options.get("start-after")
    if marker:
        before, found, text = text.partition(marker)
        if not found:
            raise NoMarkers(f'has no "{marker}" (start-after)')
        first += (before + found).count("\n")
    marker = options.get("end-before")
    if marker:
        text, found, _ = text.partition(marker)
        if not found:
            missing = Broken if "start-after" in options else NoMarkers
            raise missing(f'has no "{marker}" (end-before) from line {first} on')
    return list(enumerate(text.split("\n"), first))


def _select_literal(python_source: Source, options: Mapping[str, str]) -> Lines:
    """Select as `literalinclude` does: each option cuts what the one before it left.

    A marker is any text, found anywhere in a line.
    """
    source = python_source.derive(_split_like_sphinx)
    span = range(len(source.lines))
    # NoMarkers means that this file does not mark the region at all. Once one marker has been found, a
    # missing one is a broken quote instead.
    error_if_missing: Callable[[str], Broken] = NoMarkers
    name = options.get("pyobject")
    if name:
        definitions = python_source.derive(find_definitions)
        if name not in definitions:
            raise NoMarkers(f'defines no "{name}".{did_you_mean(name, list(definitions)[:100])}')
        span = definitions[name]
    for option in ("start-after", "start-at", "end-before", "end-at"):
        marker = options.get(option)
        if not marker:
            continue
        searched = span[1:] if option == "end-before" else span
        cut = _find_marker(source, searched, option, marker)
        if cut is None:
            after = f" from line {span.start + 1} on" if span.start else ""
            raise error_if_missing(f'has no line with "{marker}" ({option}){after}')
        if option in ("start-after", "end-at"):
            cut += 1
        span = range(cut, span.stop) if option.startswith("start") else range(span.start, cut)
        error_if_missing = Broken
    ranges = options.get("lines")
    if ranges:
        return source.take(span[index] for index in numbered_lines(ranges.split(","), len(span)))
    return source.take(span)


def _split_like_sphinx(lines: Sequence[str]) -> Source:
    """Split the lines as Sphinx does: a form feed ends one, even where `pyobject` has counted without it."""
    return Source("".join(f"{line}\n" for line in lines).splitlines())


def _find_marker(source: Source, span: range, option: str, marker: str) -> int | None:
    """Return the index of the first line in `span` that holds the marker, or None.

    Raise Broken if the marker is only a part of a longer name there, and a later line ends with it.
    """
    hits = itertools.takewhile(span.__contains__, source.containing(marker, span.start))
    first = next(hits, None)
    if first is None:
        return None
    is_in_longer_name = re.search(rf"{re.escape(marker)}(?<=\w)-?\w", source.lines[first])
    if is_in_longer_name:
        for later in hits:
            if source.lines[later].rstrip().endswith(marker):
                raise Broken(
                    f'has "{marker}" on line {later + 1}, '
                    f"but {option} finds a longer name on line {first + 1}"
                )
    return first


DIALECT = Dialect(select=select, default=True)
