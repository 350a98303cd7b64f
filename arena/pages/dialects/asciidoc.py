"""This dialect reads AsciiDoc's listings, and `include::path[]`, which in a listing is a quote.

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
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from arena.errors import did_you_mean
from arena.pages.dialects import antora
from arena.pages.dialects._asciidoc_filters import MARKERS, select
from arena.pages.model import ASCIIDOC_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, url_fault
from arena.pages.regions import (
    Lines,
    dedent,
    texts_of,
    without_leading_blanks,
)
from arena.regex import Regex

_INCLUDE = Regex(r"include::([^\s\[][^\[]*+)(?<!\s)\[(.*)\]")
_OPTIONS = ("lines", "tag", "tags", "indent", "encoding", "leveloffset", "opts", "options", "depth")
# Asciidoctor looks for further directives only in included files with these suffixes.
_PREPROCESSED = (*ASCIIDOC_SUFFIXES, ".ad", ".txt")
_ENTRY = Regex(r":(!?\w[^:]*):(?:[ \t]+(.*))?")
_REFERENCE = Regex(r"\{(\w[\w-]*)\}")
_CONDITIONAL = Regex(r"(ifdef|ifndef|ifeval|endif)::([^\s\[]*)\[(.*)\]")
_COMPARISON = Regex(r"(.+?)([=!<>]=|[<>])(.+)")
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_LISTED = Regex(r"""\s*+(?:([\w-]++)\s*=\s*)?(?:"([^"]*)"|'([^']*)'|([^,]*))\s*,?""")
_DELIMITER = Regex(r"--|([-.=*_+/])\1{3,}|[|,:!]={3,}|```(?!`).*")
_PREAMBLE = Regex(r"\[.*\]|\.[^\s.].*|//.*|:!?\w[^:]*:(?: .*)?|\+|=+ .*")
_LIST_ITEM = Regex(r"\s++(?:[-*.]++|\d++\.|<\w++>) |.*(?:::|;;)(?: |$)")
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


def parse_attribute_list(text: str) -> dict[str, str]:
    """Parse a list such as `a,b=c` as {"1": "a", "b": "c"}."""
    attributes = {}
    for position, found in enumerate(_LISTED.finditer(text), 1):
        name, double_quoted, single_quoted, bare = found.groups()
        value = (double_quoted or single_quoted or bare or "").strip()
        if name or value:
            attributes[name or str(position)] = value
    return attributes


@attrs.define
class Attributes:
    """This class holds the values that a document's attributes have at the line that is being read.

    As on Asciidoctor's command line, a page cannot change what site.toml sets, unless that ends in `@`.
    """

    values: dict[str, str]
    locked: frozenset[str]
    conditions: list[bool] = attrs.field(factory=list)

    @classmethod
    def of(cls, page: Page) -> "Attributes":
        path = page.document.path
        root = str(page.sources.root)
        outside = antora.attributes(page) | page.site.asciidoc_attributes
        given = {name.lower(): value for name, value in outside.items()}
        values = _BUILT_IN | {"docdir": str(path.parent), "docfile": str(path), "docname": path.stem}
        values["docfilesuffix"] = path.suffix
        attributes = cls(values, frozenset(name for name, value in given.items() if not value.endswith("@")))
        for name, value in given.items():
            values[name] = attributes.substitute(value.removesuffix("@").replace("{root}", root))
        return attributes

    def substitute(self, text: str) -> str:
        # No path is this long, and values that double each other must end somewhere.
        return _REFERENCE.sub(lambda found: self.values.get(found[1].lower(), found[0]), text[:4096])[:4096]

    def assign(self, text: str) -> None:
        """Set or unset an attribute, if the line is an attribute entry."""
        entry = _ENTRY.fullmatch(text)
        if not entry:
            return
        name = entry[1].strip("!").lower()
        if name in self.locked:
            return
        if "!" in entry[1]:
            self.values.pop(name, None)
        else:
            self.values[name] = self.substitute(entry[2] or "")

    def apply_conditionals(self, text: str) -> str | None:
        """Return what the conditionals leave of a line, or None if they leave nothing."""
        is_open = not self.conditions or self.conditions[-1]
        found = "::" in text and _CONDITIONAL.fullmatch(text)
        if not found:
            if is_open:
                return text
            return None
        keyword, names, inner = found.groups()
        if keyword == "endif":
            del self.conditions[-1:]
            return None
        if not is_open:
            holds = False
        elif keyword == "ifeval":
            holds = self._compare(inner)
        elif keyword == "ifdef":
            holds = self._is_set(names)
        else:
            holds = not self._is_set(names)
        if inner and keyword != "ifeval":
            if holds:
                return inner
            return None
        self.conditions.append(holds)
        return None

    def _is_set(self, names: str) -> bool:
        """Return whether any name of `a,b` is set, or every name of `a+b`."""
        doctype = f"doctype-{self.values.get('doctype')}"
        if "," in names:
            return any(name in self.values or name == doctype for name in names.lower().split(","))
        return all(name in self.values or name == doctype for name in names.lower().split("+"))

    def _compare(self, expression: str) -> bool:
        found = _COMPARISON.fullmatch(_REFERENCE.sub("", self.substitute(expression)))
        try:
            return found is not None and _OPERATORS[found[2]](
                _parse_operand(found[1]), _parse_operand(found[3])
            )
        except TypeError:
            return False


def _parse_operand(text: str) -> str | float:
    text = text.strip()
    if re.fullmatch(r"-?\d+(?:\.\d+)?", text):
        return float(text)
    return text.strip("\"'")


def _style_of(attributes: Mapping[str, str]) -> str:
    """Return the style that a block's attributes give it. A language implies "source"."""
    style = re.split("[#.%]", attributes.get("1", ""))[0]
    if not style and "2" in attributes:
        return "source"
    return style


def _language_of(attributes: Mapping[str, str]) -> str:
    """Return a block's language. For a diagram, as in `[plantuml,flow]`, the second attribute is a name."""
    positional = attributes.get("2", "") if _style_of(attributes) in _VERBATIM_STYLES else ""
    return attributes.get("language") or positional


@attrs.define
class BlockTracker:
    """A block tracker knows which block the next line falls in.

    `verbatim` holds the attributes of the open block, if that block shows code.
    """

    verbatim: Mapping[str, str] | None = None
    is_comment: bool = False
    _closer: str | None = None
    _pending: dict[str, str] = attrs.field(factory=dict)
    _paragraph: list[str] = attrs.field(factory=list)
    # These are the delimiters of the open blocks that hold markup. Such blocks have no section titles.
    _around: set[str] = attrs.field(factory=set)
    _start: tuple[Page, int] | None = None
    """The open verbatim block starts at this page and line."""
    _body: Lines = attrs.field(factory=list)

    @classmethod
    def literal(cls) -> "BlockTracker":
        """Return a tracker that is inside a verbatim block which no line closes."""
        return cls({}, closer="\n")

    def about_to_read(self, page: Page, line: int) -> Mapping[str, str] | None:
        """Return the attributes of the verbatim block that a line is in, or None if it is in none.

        If the line starts a paragraph with a style such as `[source]`, this opens that block first.
        """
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
            self._end_paragraph()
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
        """Leave the open block, and report it if it shows code."""
        if self._start and self.verbatim is not None:
            page, line = self._start
            body = self._body
            if not self._closer:
                numbers = [number for number, _ in body]
                texts = dedent(texts_of(body))
                body = list(zip(numbers, texts, strict=True))
            language = _language_of(self.verbatim)
            page.code(line, language.lower(), body, title=self.verbatim.get("title", ""), margin="")
        self.verbatim = None
        self.is_comment = False
        self._closer = None
        self._start = None
        self._body = []

    def _end_paragraph(self) -> None:
        self._paragraph = []
        self._pending = {}

    def _read_preamble(self, page: Page, line: int, text: str) -> None:
        if text[0] == "[" and text[1] != "[":
            self._pending |= parse_attribute_list(text[1:-1])
        elif text[0] == ".":
            self._pending["title"] = text[1:]
        elif text[0] == "=":
            marks, _, title = text.partition(" ")
            page.heading(line, len(marks), title.strip())
        elif text[0] == "/":
            page.comment(line, text[2:])

    def _is_literal(self, text: str) -> bool:
        """Return whether an indented line starts a literal paragraph, and not a list item."""
        return not self._paragraph and "|===" not in self._around and not _LIST_ITEM.match(text)

    def _style(self) -> str:
        """Return the style that an attribute list gives the next block."""
        return _style_of(self._pending)

    def _underlines_title(self, text: str) -> bool:
        is_line = len(self._paragraph) == 1 and text[0] in "=-~^+" and not text.strip(text[0])
        return is_line and abs(len(text) - len(self._paragraph[0])) < 2 and self._paragraph[0][0].isalnum()

    def _delimit(self, page: Page, line: int, text: str) -> None:
        if text[0] == "/" or (text == "--" and self._style() == "comment"):
            self._open(page, line, text, is_comment=True)
        elif text[0] == "`":
            info = text[3:]
            if info:
                self._pending["2"] = info.partition(",")[0].strip()
            self._open(page, line, "```")
        elif text[0] in "-." and (text != "--" or self._style() in _VERBATIM_STYLES):
            self._open(page, line, text)
        else:
            self._around ^= {text}
            self._end_paragraph()

    def _open(self, page: Page, line: int, closer: str, *, is_comment: bool = False) -> None:
        self.is_comment = is_comment
        self.verbatim = None if is_comment else self._pending
        self._start = None if is_comment else (page, line)
        self._closer = closer
        self._end_paragraph()


def _read(page: Page) -> None:
    blocks = BlockTracker()
    _AsciiDocReader(Attributes.of(page), blocks).read(page)
    blocks.close()


@attrs.frozen
class _AsciiDocReader:
    """An AsciiDoc reader goes through a page and the files that it includes.

    An included file starts with the open blocks and the attributes that hold at its include directive.
    """

    attributes: Attributes
    blocks: BlockTracker

    def read(self, page: Page) -> list[str]:
        """Read the page, and return the lines that the preprocessor makes of it."""
        preprocessed = []
        for line, written in page.lines:
            text = (
                written.rstrip()
                if self.blocks.is_comment
                else self.attributes.apply_conditionals(written.rstrip())
            )
            if text is None:
                continue
            include = _INCLUDE.fullmatch(text)
            if include and not self.blocks.is_comment:
                preprocessed += self._include(page, line, include[1], include[2])
                self.blocks.keep(page, line, text)
                continue
            preprocessed.append(text[1:] if text.startswith("\\include::") else text)
            if self.blocks.verbatim is None and not self.blocks.is_comment:
                self.attributes.assign(text)
            self.blocks.feed(page, line, text)
        return preprocessed

    def _include(self, page: Page, line: int, target: str, written: str) -> list[str]:
        options = parse_attribute_list(self.attributes.substitute(written))
        target = self.attributes.substitute(target)
        path = antora.resolve(page, target)
        if path is None:
            page.warn(line, "this was not read: it is in an Antora component that is not beside this one")
            return []
        directive = _make_directive(page, line, target, path, options)
        is_optional = "optional" in options.get("opts", options.get("options", ""))
        if is_optional and not page.sources.exists(directive.path):
            return []
        is_markup = directive.path.suffix in _PREPROCESSED
        block = self.blocks.about_to_read(page, line)
        if block is None:
            part = page.include(directive)
            if is_markup:
                return self.read(part)
            return []

        def show(lines: Lines) -> list[str]:
            texts = texts_of(lines)
            if is_markup:
                texts = attrs.evolve(self, blocks=BlockTracker.literal()).read(page.enter(directive, lines))
            return _show(texts, options, block, self.attributes.values)

        return page.quote(directive, show)


def _make_directive(page: Page, line: int, target: str, path: Path, options: Mapping[str, str]) -> Directive:
    encoding = options.get("encoding") or "utf-8"
    tags = options.get("tag") or options.get("tags")
    selector = Selector("asciidoc", encoding=encoding)
    if options.get("lines"):
        selector = Selector("asciidoc", "lines", (("lines", options["lines"]),), encoding)
        tags = None
    elif tags:
        selector = Selector("asciidoc", "markers", (("tags", tags),), encoding)
    fault = url_fault(target) or _check_options(options)
    unset = re.search(r"\{([\w-]+)\}", target)
    if unset and not page.sources.exists(path):
        fault = f'the attribute "{unset[1]}" is not set. Set it under [asciidoc_attributes] in site.toml'
    return Directive(line, path, selector, tags, fault)


def _check_options(options: Mapping[str, str]) -> str:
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
    indent = _pick_number(block.get("indent"), document.get("source-indent"), options.get("indent"))
    tabsize = _pick_number(block.get("tabsize"), document.get("tabsize"))
    if tabsize:
        lines = [line.expandtabs(tabsize) for line in lines]
    if indent is not None:
        lines = [line and " " * indent + line for line in dedent(lines)]
    return without_leading_blanks(lines)


def _pick_number(*choices: str | None) -> int | None:
    for choice in choices:
        if choice and re.fullmatch(r"\d{1,2}", choice):
            return int(choice)
    return None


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
