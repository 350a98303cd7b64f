"""Sphinx's directives that show code, whether reStructuredText or MyST spells them.

Explained as `sphinx`: The options and traps of Sphinx's and MyST's includes.

Paths start at the rendered page. It was checked against Sphinx 9.0 and myst-parser 5.2.

`literalinclude` and `include`, in reStructuredText, in MyST's backtick and colon fences, and in `eval-rst`;
at any depth in lists, definitions, footnotes, tables, tabs and admonitions. One in a `csv-table`, or on the
first line of another directive, is not found.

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
import tokenize
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from arena.errors import did_you_mean
from arena.pages.markers import BadMarker, Marker, unless_python_is
from arena.pages.model import RST_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page
from arena.pages.regions import (
    Lines,
    NoMarkers,
    Source,
    dedent,
    numbered_lines,
    trimmed,
    without_leading_blanks,
)

# The directives that hold code, each with its language, or None where the argument names it.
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
# The directives whose content is not markup.
_TEST_DIRECTIVES: dict[str, Literal["setup", "test", "cleanup"]] = {
    "testsetup": "setup",
    "doctest": "test",
    "testcode": "test",
    "testoutput": "test",
    "testcleanup": "cleanup",
}
VERBATIM = (*_CODE, "raw", "math", "toctree", "productionlist")
_LOOKS_LIKE_PYTHON = re.compile(
    r"(?:\s*+#.*\n)*+\s*+(?:(?:import|def|class|async|await) \w|from [\w.]+ import |@\w|[\w.]+(?: = |\()"
    r"|(?:with|for|if|while|try)\b.*:\n)"
)

_NUMBER = r"\d{1,9}"
# Each option, with a pattern for its value.
_SELECTING = dict.fromkeys(("pyobject", "start-after", "start-at", "end-before", "end-at", "lines"), ".+")
_OPTIONS = {
    **_SELECTING,
    **dict.fromkeys(("prepend", "append", "language", "encoding", "emphasize-lines", "class"), ".+"),
    **dict.fromkeys(("caption", "name", "linenos", "lineno-match", "force"), ".*"),
    "dedent": f"(?:{_NUMBER})?",
    "tab-width": r"\d{1,2}",
    "lineno-start": f"-?{_NUMBER}",
}
# Any other language gets a Pygments lexer that strips them.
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


class Call(NamedTuple):
    """One use of a directive."""

    line: int
    name: str
    argument: str
    options: Mapping[str, str]
    content: Lines
    fault: str
    """What is wrong with its layout."""


def read(page: Page, call: Call, highlight: str = "") -> None:
    """`highlight` is the language of code that names none."""
    if call.name == "literalinclude":
        _literalinclude(page, call)
    elif call.name == "include":
        _include(page, call)
    elif call.name in _TEST_DIRECTIVES:
        _read_test(page, call)
    elif call.name in _CODE and (content := trimmed(call.content)):
        named = _CODE[call.name] or call.argument.partition(" ")[0].lower()
        title = call.options.get("caption", "").strip("`")
        page.code(
            call.line, named or default_language(content, highlight), content, title=title, guessed=not named
        )


def _read_test(page: Page, call: Call) -> None:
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
    """Sphinx highlights unlabelled code as Python if it can."""
    if highlight not in ("", "default"):
        return highlight
    return "python" if _LOOKS_LIKE_PYTHON.match("".join(f"{text}\n" for _, text in code[:20])) else ""


def _include(page: Page, call: Call) -> None:
    """docutils's `include` brings a part of the page, or with `:code:` or `:literal:` a quote."""
    argument, options, is_rst = call.argument.replace("\n", ""), call.options, page.suffix in RST_SUFFIXES
    if argument.startswith("<") and argument.endswith(">"):
        return  # One of docutils's own files of substitutions.
    selector = _selector(options, _INCLUDE_SELECTING, _COUNTING)
    selector = selector._replace(options=(*selector.options, ("include", "")))
    fault = call.fault or _check("include", argument, options, _INCLUDE_OPTIONS)
    region = " ".join(options.get("start-after", "").split()) or None
    directive = Directive(
        call.line, _resolve(page, argument), selector, region, fault, language=options.get("code", "")
    )

    def show(lines: Lines) -> list[str]:
        width = int(options.get("tab-width", 8)) if is_rst else -1
        texts = [text.expandtabs(width) if width >= 0 else text for _, text in lines]
        return without_leading_blanks(texts) if options.get("code") else texts

    if "code" in options or "literal" in options:
        page.quote(directive, show)
    else:
        part = page.include(directive)
        is_markdown = re.search("myst|markdown|commonmark", options.get("parser", ""))
        (part.nested(part.lines, ".md") if is_markdown else part).read()


def _literalinclude(page: Page, call: Call) -> None:
    options, fault = call.options, call.fault
    for one, other in _EXCLUSIVE:
        if one in options and other in options:
            fault = fault or f'literalinclude cannot take both "{one}" and "{other}"'
    selector = _selector(options, _SELECTING, ("lines",))
    region = options.get("pyobject") or options.get("start-after") or options.get("start-at")
    fault = fault or _check("literalinclude", call.argument, options, _OPTIONS)
    directive = Directive(
        call.line,
        _resolve(page, call.argument),
        selector,
        region and " ".join(region.split()),
        fault,
        language=options.get("language", ""),
        title=options.get("caption", "").strip("`"),
    )
    page.quote(directive, lambda lines: _show([text for _, text in lines], options))


def _resolve(page: Page, argument: str) -> Path:
    """Even in an included part, a path starts at the page that is rendered."""
    if argument.startswith("/"):
        return Path(os.path.normpath(page.source_root("conf.py") / argument.lstrip("/")))
    return page.document.path.parent / argument


def _check(name: str, argument: str, options: Mapping[str, str], known: Mapping[str, str]) -> str:
    """The first fault in a directive's argument and options."""
    if not argument:
        return f"{name} names no file"
    for option, value in options.items():
        if option not in known:
            hint = "" if option == "diff" else did_you_mean(option, known)
            return f'the option "{option}" of {name} is not supported.{hint}'
        if not re.fullmatch(known[option], value, re.DOTALL):
            return f'the option "{option}" of {name} ' + (
                f'cannot be "{value}"' if value else "needs a value"
            )
    return ""


def _selector(options: Mapping[str, str], selecting: Mapping[str, str], counting: Sequence[str]) -> Selector:
    chosen = tuple((name, options[name]) for name in selecting if name in options)
    encoding = options.get("encoding") or "utf-8"
    if not chosen:
        return Selector("sphinx", encoding=encoding)
    return Selector(
        "sphinx", "lines" if all(n in counting for n, _ in chosen) else "markers", chosen, encoding
    )


def _show(lines: list[str], options: Mapping[str, str]) -> list[str]:
    if "tab-width" in options:
        lines = [line.expandtabs(int(options["tab-width"])) for line in lines]
    if columns := options.get("dedent"):
        if any(line[: int(columns)].strip() for line in lines):
            raise Broken(f"loses more than whitespace to :dedent: {columns}")
        lines = [line[int(columns) :] for line in lines]
    elif "dedent" in options:
        lines = dedent(lines)
    before, after = ([options[name]] if name in options else [] for name in ("prepend", "append"))
    lines = before + lines + after
    return lines if options.get("language", "none") in _KEEP_LEADING_LINES else without_leading_blanks(lines)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    return (_select_included if "include" in options else _select_literal)(source, options)


def _select_included(source: Source, options: Mapping[str, str]) -> Lines:
    """Lines count from 0, as in a Python slice, and a marker cuts in the middle of its line."""
    start, end = (int(options[name]) if name in options else None for name in _COUNTING)
    span = range(len(source.lines))[start:end]
    text, first = "\n".join(source.lines[start:end]), span.start + 1
    if marker := options.get("start-after"):
        before, found, text = text.partition(marker)
        if not found:
            raise NoMarkers(f'has no "{marker}" (start-after)')
        first += (before + found).count("\n")
    if marker := options.get("end-before"):
        text, found, _ = text.partition(marker)
        if not found:
            missing = Broken if "start-after" in options else NoMarkers
            raise missing(f'has no "{marker}" (end-before) from line {first} on')
    return list(enumerate(text.split("\n"), first))


def _select_literal(source: Source, options: Mapping[str, str]) -> Lines:
    """Each option cuts what the one before it left. A marker is any text, found anywhere in a line."""
    as_python, source = source, source.derive(_as_sphinx_counts)
    span = range(len(source.lines))
    missing: Callable[[str], Broken] = NoMarkers
    if name := options.get("pyobject"):
        definitions = as_python.derive(_definitions)
        if name not in definitions:
            raise NoMarkers(f'defines no "{name}".{did_you_mean(name, list(definitions)[:100])}')
        span = definitions[name]
    for option in ("start-after", "start-at", "end-before", "end-at"):
        if marker := options.get(option):
            number = _find(source, span[1:] if option == "end-before" else span, option, marker)
            if number is None:
                after = f" from line {span.start + 1} on" if span.start else ""
                raise missing(f'has no line with "{marker}" ({option}){after}')
            cut = number + (option in ("start-after", "end-at"))
            span = range(cut, span.stop) if option.startswith("start") else range(span.start, cut)
            missing = Broken
    if spec := options.get("lines"):
        return source.take(span[index] for index in numbered_lines(spec.split(","), len(span)))
    return source.take(span)


def _as_sphinx_counts(lines: Sequence[str]) -> Source:
    """To Sphinx a form feed ends a line, even where `pyobject` has counted without it."""
    return Source("".join(f"{line}\n" for line in lines).splitlines())


def _find(source: Source, span: range, option: str, marker: str) -> int | None:
    hits = itertools.takewhile(span.__contains__, source.containing(marker, span.start))
    first = next(hits, None)
    if first is not None and re.search(rf"{re.escape(marker)}(?<=\w)-?\w", source.lines[first]):
        meant = next((number for number in hits if source.lines[number].rstrip().endswith(marker)), None)
        if meant is not None:
            raise Broken(
                f'has "{marker}" on line {meant + 1}, but {option} finds a longer name on line {first + 1}'
            )
    return first


def _definitions(lines: Sequence[str]) -> dict[str, range]:
    """Classes and functions by dotted name. Tokens, unlike `ast`, also serve for a newer Python's syntax."""
    found: dict[str, range] = {}
    opened: list[tuple[str, int, int, str]] = []
    decorated, end = None, 0
    for column, start, last, words in [*_statements(lines), (-1, 0, 0, [""])]:
        while opened and opened[-1][1] >= column:
            name = ".".join(name for name, *_ in opened)
            _, _, first, kind = opened.pop()
            # Sphinx does not find a function inside a function.
            if not (opened and kind == opened[-1][3] == "def"):
                found[name] = range(first, end)
        words = words[1:] if words[0] == "async" else words
        if len(words) > 1 and words[0] in ("def", "class"):
            opened.append((words[1], column, start if decorated is None else decorated, words[0]))
        decorated = None if words[:1] != ["@"] else start if decorated is None else decorated
        end = last
    return found


def _statements(lines: Sequence[str]) -> list[tuple[int, int, int, list[str]]]:
    """Each logical line: its column, the range of its lines, and its first words."""
    skipped = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT)
    statements, tokens = [], []
    try:
        for token in tokenize.generate_tokens((f"{line}\n" for line in lines).__next__):
            if token.type not in (*skipped, tokenize.NEWLINE):
                tokens.append(token)
            elif token.type == tokenize.NEWLINE and tokens:
                row, column = tokens[0].start
                statements.append((column, row - 1, token.start[0], [word.string for word in tokens[:3]]))
                tokens = []
    except (tokenize.TokenError, SyntaxError) as error:
        raise Broken(f"is not Python, which pyobject needs: {error.args[0]}") from None
    return statements


DIALECT = Dialect(select=select, default=True)
