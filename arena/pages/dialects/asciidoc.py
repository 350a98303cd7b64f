"""AsciiDoc: its listings, and `include::path[]`, which in a listing is a quote.

An include depends on the lines before it, so attributes, conditionals and blocks are all followed.

Explained as `asciidoc`: The options and traps of AsciiDoc's and Antora's includes.

Paths start at the including file. It was checked against Asciidoctor.js 4.1 and Antora 3.1.

`include::path[]` is a quote in a listing, literal or source block. It takes `lines`, `tag`, `tags` (with `*`,
`**` and `!`), `indent`, `encoding` and `opts=optional`; a block's `indent` and `tabsize` apply too. Attribute
entries, `ifdef`, `ifndef` and `ifeval` are followed as for the HTML backend. A tag that is used twice shows
all of its parts. Callouts stay as the file has them.

Antora's resource ids, such as `demo:guide:example$a.java`, resolve in the page's own component or one in a
directory beside it. The version is ignored. An include from any other component is a warning.

`asciidoc_attributes` sets attributes from outside the pages. A page may change one whose value ends in `@`. A
chapter that a listed page includes is read with that page's attributes.

These traps are a `broken-quote`: an attribute in the path that is not set; an unquoted comma in `lines` or
`tags`, after which Asciidoctor drops the rest.
"""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.errors import did_you_mean
from arena.pages.dialects import antora
from arena.pages.model import ASCIIDOC_SUFFIXES, Broken, Selector
from arena.pages.page import Dialect, Directive, Page, url_fault
from arena.pages.regions import (
    Lines,
    Marker,
    Markers,
    Source,
    dedent,
    slice_lines,
    spans_of,
    without_leading_blanks,
)

_INCLUDE = re.compile(r"include::([^\s\[][^\[]*+)(?<!\s)\[(.*)\]")
_TAG = re.compile(r"\b(tag|end)::(\S{1,200}?)\[\](?= |$)")
_OPTIONS = ("lines", "tag", "tags", "indent", "encoding", "leveloffset", "opts", "options", "depth")
# Only in these does Asciidoctor look for further directives.
_PREPROCESSED = (*ASCIIDOC_SUFFIXES, ".ad", ".txt")
_ENTRY = re.compile(r":(!?\w[^:]*):(?:[ \t]+(.*))?")
_REFERENCE = re.compile(r"\{(\w[\w-]*)\}")
_CONDITIONAL = re.compile(r"(ifdef|ifndef|ifeval|endif)::([^\s\[]*)\[(.*)\]")
_COMPARISON = re.compile(r"(.+?)([=!<>]=|[<>])(.+)")
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_LISTED = re.compile(r"""\s*+(?:([\w-]++)\s*=\s*)?(?:"([^"]*)"|'([^']*)'|([^,]*))\s*,?""")
_DELIMITER = re.compile(r"--|([-.=*_+/])\1{3,}|[|,:!]={3,}|```(?!`).*")
_PREAMBLE = re.compile(r"\[.*\]|\.[^\s.].*|//.*|:!?\w[^:]*:(?: .*)?|\+|=+ .*")
_LIST_ITEM = re.compile(r"\s++(?:[-*.]++|\d++\.|<\w++>) |.*(?:::|;;)(?: |$)")
_VERBATIM_STYLES = ("source", "listing", "literal")
_BUILT_IN = {
    **dict.fromkeys(("asciidoctor", "empty", "backend-html5", "basebackend-html", "filetype-html"), ""),
    "backend": "html5",
    "basebackend": "html",
    "filetype": "html",
    "doctype": "article",
    "asciidoctor-version": "2",
    "outfilesuffix": ".html",
    "safe-mode-level": "0",
    "safe-mode-name": "unsafe",
    "safe-mode-unsafe": "",
    "sp": " ",
}


def attribute_list(text: str) -> dict[str, str]:
    """`a,b=c` as {"1": "a", "b": "c"}."""
    return {
        found[1] or str(position): value
        for position, found in enumerate(_LISTED.finditer(text), 1)
        if (value := (found[2] or found[3] or found[4] or "").strip()) or found[1]
    }


@attrs.define
class Attributes:
    """As on Asciidoctor's command line, a page cannot change what site.toml sets, unless that ends in `@`."""

    values: dict[str, str]
    locked: frozenset[str]
    conditions: list[bool] = attrs.field(factory=list)

    @classmethod
    def of(cls, page: Page) -> "Attributes":
        path, root = page.document.path, str(page.sources.root)
        outside = antora.attributes(page) | page.site.asciidoc_attributes
        given = {name.lower(): value for name, value in outside.items()}
        values = _BUILT_IN | {"docdir": str(path.parent), "docfile": str(path), "docname": path.stem}
        values["docfilesuffix"] = path.suffix
        attributes = cls(values, frozenset(name for name, value in given.items() if not value.endswith("@")))
        for name, value in given.items():
            values[name] = attributes.fill(value.removesuffix("@").replace("{root}", root))
        return attributes

    def fill(self, text: str) -> str:
        # No path is this long, and values that double each other must end somewhere.
        return _REFERENCE.sub(lambda found: self.values.get(found[1].lower(), found[0]), text[:4096])[:4096]

    def assign(self, text: str) -> None:
        if (entry := _ENTRY.fullmatch(text)) and (name := entry[1].strip("!").lower()) not in self.locked:
            if "!" in entry[1]:
                self.values.pop(name, None)
            else:
                self.values[name] = self.fill(entry[2] or "")

    def admit(self, text: str) -> str | None:
        """What the conditionals leave of a line."""
        is_open = not self.conditions or self.conditions[-1]
        if "::" not in text or not (found := _CONDITIONAL.fullmatch(text)):
            return text if is_open else None
        keyword, names, inner = found.groups()
        if keyword == "endif":
            del self.conditions[-1:]
            return None
        holds = is_open and (self._compare(inner) if keyword == "ifeval" else self._is_set(names))
        holds = is_open and not holds if keyword == "ifndef" else holds
        if inner and keyword != "ifeval":
            return inner if holds else None
        self.conditions.append(holds)
        return None

    def _is_set(self, names: str) -> bool:
        test, separator = (any, ",") if "," in names else (all, "+")
        doctype = f"doctype-{self.values.get('doctype')}"
        return test(name in self.values or name == doctype for name in names.lower().split(separator))

    def _compare(self, expression: str) -> bool:
        found = _COMPARISON.fullmatch(_REFERENCE.sub("", self.fill(expression)))
        try:
            return found is not None and _OPERATORS[found[2]](_operand(found[1]), _operand(found[3]))
        except TypeError:
            return False


def _operand(text: str) -> str | float:
    text = text.strip()
    return float(text) if re.fullmatch(r"-?\d+(?:\.\d+)?", text) else text.strip("\"'")


@attrs.define
class Blocks:
    """Which block the next line falls in. `verbatim` holds the attributes of a block that shows code."""

    verbatim: Mapping[str, str] | None = None
    is_comment: bool = False
    _closer: str | None = None
    _pending: dict[str, str] = attrs.field(factory=dict)
    _paragraph: list[str] = attrs.field(factory=list)
    # The delimiters of the open blocks that hold markup. There are no titles in those.
    _around: set[str] = attrs.field(factory=set)
    _start: tuple[Page, int] | None = None
    """Where the open verbatim block starts."""
    _body: Lines = attrs.field(factory=list)

    @classmethod
    def literal(cls) -> "Blocks":
        """A verbatim block that no line closes."""
        return cls({}, closer="\n")

    def about_to_read(self, page: Page, line: int) -> Mapping[str, str] | None:
        """`verbatim`, for a line that may be the first of a styled paragraph."""
        if self._closer is None and self._style() in _VERBATIM_STYLES:
            self._open(page, line, "")
        return self.verbatim

    def feed(self, page: Page, line: int, text: str) -> None:
        if self._closer is not None:
            if text == self._closer:
                self.close()
            self.keep(page, line, text)
        elif not text:
            self._paragraph = []
        elif not self._around and self._underlines_title(text):
            page.heading(line, "=-~^+".index(text[0]) + 1, self._paragraph[0])
            self._paragraph, self._pending = [], {}
        elif _DELIMITER.fullmatch(text):
            self._delimit(page, line, text)
        elif _PREAMBLE.fullmatch(text):
            self._paragraph = []
            self._read_preamble(page, line, text)
        elif self._style() in (*_VERBATIM_STYLES, "comment") or (text[0] in " \t" and self._is_literal(text)):
            self._open(page, line, "", is_comment=self._style() == "comment")
            self.keep(page, line, text)
        else:
            self._pending = {}
            self._paragraph.append(text)

    def keep(self, page: Page, line: int, text: str) -> None:
        if self._start and page is self._start[0]:
            self._body.append((line, text))

    def close(self) -> None:
        if self._start and self.verbatim is not None:
            (page, line), body = self._start, self._body
            if not self._closer:
                body = list(
                    zip((number for number, _ in body), dedent([text for _, text in body]), strict=True)
                )
            language = self.verbatim.get("language") or self.verbatim.get("2", "")
            page.code(line, language.lower(), body, title=self.verbatim.get("title", ""), margin="")
        self.verbatim, self.is_comment, self._closer, self._start, self._body = None, False, None, None, []

    def _read_preamble(self, page: Page, line: int, text: str) -> None:
        if text[0] == "[" and text[1] != "[":
            self._pending |= attribute_list(text[1:-1])
        elif text[0] == ".":
            self._pending["title"] = text[1:]
        elif text[0] == "=":
            marks, _, title = text.partition(" ")
            page.heading(line, len(marks), title.strip())
        elif text[0] == "/":
            page.comment(line, text[2:])

    def _is_literal(self, text: str) -> bool:
        """Whether an indented line starts a literal paragraph, and not a list item."""
        return not self._paragraph and not self._around & {"|==="} and not _LIST_ITEM.match(text)

    def _style(self) -> str:
        style = re.split("[#.%]", self._pending["1"])[0] if "1" in self._pending else ""
        return style or ("source" if "2" in self._pending else "")

    def _underlines_title(self, text: str) -> bool:
        is_line = len(self._paragraph) == 1 and text[0] in "=-~^+" and not text.strip(text[0])
        return is_line and abs(len(text) - len(self._paragraph[0])) < 2 and self._paragraph[0][0].isalnum()

    def _delimit(self, page: Page, line: int, text: str) -> None:
        if text[0] == "/" or (text == "--" and self._style() == "comment"):
            self._open(page, line, text, is_comment=True)
        elif text[0] in "-.`" and (text != "--" or self._style() in _VERBATIM_STYLES):
            self._pending |= {"2": text[3:].partition(",")[0].strip()} if text[0] == "`" and text[3:] else {}
            self._open(page, line, "```" if text[0] == "`" else text)
        else:
            self._around ^= {text}
            self._paragraph, self._pending = [], {}

    def _open(self, page: Page, line: int, closer: str, *, is_comment: bool = False) -> None:
        self.verbatim, self.is_comment = None if is_comment else self._pending, is_comment
        self._closer, self._paragraph, self._pending = closer, [], {}
        self._start = None if is_comment else (page, line)


def _read(page: Page) -> None:
    blocks = Blocks()
    _Reader(Attributes.of(page), blocks).read(page)
    blocks.close()


@attrs.frozen
class _Reader:
    """An included file goes on in the blocks and with the attributes that its includer has reached."""

    attributes: Attributes
    blocks: Blocks

    def read(self, page: Page) -> list[str]:
        """Returns the lines that the preprocessor makes of the page's."""
        made = []
        for line, written in page.lines:
            text = written.rstrip() if self.blocks.is_comment else self.attributes.admit(written.rstrip())
            if text is None:
                continue
            if not self.blocks.is_comment and (include := _INCLUDE.fullmatch(text)):
                made += self._include(page, line, include[1], include[2])
                self.blocks.keep(page, line, text)
                continue
            made.append(text[1:] if text.startswith("\\include::") else text)
            if self.blocks.verbatim is None and not self.blocks.is_comment:
                self.attributes.assign(text)
            self.blocks.feed(page, line, text)
        return made

    def _include(self, page: Page, line: int, target: str, written: str) -> list[str]:
        options = attribute_list(self.attributes.fill(written))
        target = self.attributes.fill(target)
        if (path := antora.resolve(page, target)) is None:
            page.warn(line, "this was not read: it is in an Antora component that is not beside this one")
            return []
        directive = _directive(page, line, target, path, options)
        is_optional = "optional" in options.get("opts", options.get("options", ""))
        if is_optional and not page.sources.exists(directive.path):
            return []
        is_markup = directive.path.suffix in _PREPROCESSED
        block = self.blocks.about_to_read(page, line)
        if block is None:
            part = page.include(directive)
            return self.read(part) if is_markup else []

        def show(lines: Lines) -> list[str]:
            texts = [text for _, text in lines]
            if is_markup:
                texts = attrs.evolve(self, blocks=Blocks.literal()).read(page.enter(directive, lines))
            return _show(texts, options, block, self.attributes.values)

        return page.quote(directive, show)


def _directive(page: Page, line: int, target: str, path: Path, options: Mapping[str, str]) -> Directive:
    encoding = options.get("encoding") or "utf-8"
    tags = options.get("tag") or options.get("tags")
    selector = Selector("asciidoc", encoding=encoding)
    if options.get("lines"):
        selector, tags = Selector("asciidoc", "lines", (("lines", options["lines"]),), encoding), None
    elif tags:
        selector = Selector("asciidoc", "markers", (("tags", tags),), encoding)
    fault = url_fault(target) or _fault(options)
    if (unset := re.search(r"\{([\w-]+)\}", target)) and not page.sources.exists(path):
        fault = f'the attribute "{unset[1]}" is not set. Set it under [asciidoc_attributes] in site.toml'
    return Directive(line, path, selector, tags, fault)


def _fault(options: Mapping[str, str]) -> str:
    for name, value in options.items():
        if name.isdecimal():
            return f'"{value}" is not an option of include, which drops it. Part a list with ; or quote it'
        if name not in _OPTIONS:
            return f'the option "{name}" of include is not supported.{did_you_mean(name, _OPTIONS)}'
        if name in ("lines", "tag", "tags") and not value:
            return f'the option "{name}" of include needs a value'
    return ""


def _show(
    lines: list[str], options: Mapping[str, str], block: Mapping[str, str], document: Mapping[str, str]
) -> list[str]:
    indent = _number(block.get("indent"), document.get("source-indent"), options.get("indent"))
    if tabsize := _number(block.get("tabsize"), document.get("tabsize")):
        lines = [line.expandtabs(tabsize) for line in lines]
    if indent is not None:
        lines = [line and " " * indent + line for line in dedent(lines)]
    return without_leading_blanks(lines)


def _number(*choices: str | None) -> int | None:
    return next((int(choice) for choice in choices if choice and re.fullmatch(r"\d{1,2}", choice)), None)


def _find_markers(lines: Sequence[str]) -> list[Marker]:
    found = ((number, _TAG.search(line)) for number, line in enumerate(lines) if "[]" in line)
    return [Marker(number, tag[2], opens=tag[1] == "tag") for number, tag in found if tag]


MARKERS = Markers(_find_markers, "all", "tag::{}[]", nests=True)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    """Both options are filters: what they let through stays in the file's order."""
    spec = options.get("lines") or options["tags"]
    parts = [part.strip() for part in spec.split("," if "," in spec else ";") if part.strip()]
    if "lines" in options:
        return source.take(sorted({number for part in parts for number in _range(part, len(source.lines))}))
    return source.take(_tagged(source, {part.lstrip("!"): not part.startswith("!") for part in parts}))


def _range(part: str, count: int) -> range:
    if not (found := re.fullmatch(r"([1-9]\d{0,8})(\.\.(?:-1|(\d{1,9}))?)?", part)):
        raise Broken(f'has no lines "{part}": expected numbers and ranges, as in 1;3..5;9..')
    return slice_lines(
        count, int(found[1]), int(found[3]) if found[3] else None if found[2] else int(found[1])
    )


def _tagged(source: Source, tags: dict[str, bool]) -> list[int]:
    """`**` decides for lines outside any tag and `*` for tags not named; the innermost tag wins."""
    named = {name: wanted for name, wanted in tags.items() if name not in ("*", "**")}
    outline = source.outline(MARKERS)
    for name, wanted in named.items():
        if wanted or name in outline.spans:
            spans_of(source, name, MARKERS)
    others = tags.get("*")
    if "**" in tags:
        outside = tags["**"]
        others = True if others is None and not outside and list(named.values())[:1] == [False] else others
    else:
        outside = not any(named.values()) if others is None else next(iter(tags)) == "*" and not others
    starts = {
        span.start: (name, span.end or len(source.lines))
        for name in (named if others is None else outline.spans)
        for span in outline.spans.get(name, ())
    }
    numbers: list[int] = []
    opened: list[tuple[int, bool]] = []
    for number in range(len(source.lines)):
        while opened and opened[-1][0] <= number:
            opened.pop()
        if number in starts:
            name, end = starts[number]
            opened.append((end, named.get(name, bool(others) and (not opened or opened[-1][1]))))
        elif number not in outline.marker_lines and (opened[-1][1] if opened else outside):
            numbers.append(number)
    return numbers


DIALECT = Dialect(
    suffixes=ASCIIDOC_SUFFIXES,
    signs=("include::", "arena:"),
    inline=True,
    read=_read,
    select=select,
    markers=MARKERS,
    claims=lambda page: "\ninclude::" in f"\n{page.text}",
    default=True,
)
