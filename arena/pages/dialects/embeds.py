"""This module serves the dialects that replace text before Markdown is parsed, such as pymdownx and mdBook.

No fence protects their directives. In a code block one is a quote, and in prose it brings a part of the page.

Explained as `other-dialects`: What the plugins of MkDocs, Docusaurus and Hugo can select.

Paths start at the including file, unless stated. Each was checked against the release in brackets.

- `code_import` (remark-code-import 1.2): `#L2`, `#L2-L5` or `#L2-`, with no quote marks. `<rootDir>` is the
  directory of the nearest package.json. Where `native` is read too, it takes the paths that exist only beside
  the page, and those that start with `./` or `../`.
- `include_markdown` (mkdocs-include-markdown-plugin 7.3): `start` and `end`. A path may start at `docs_dir`,
  and a file's name may hold a wildcard. `include-markdown` is read alike. Unless mkdocs.yml names the plugin,
  a tag that may be a template's own is left alone.
- `markdown_include` (markdown-include 0.8, mdx_include 1.4): `!lines=1 3-5}` or `[ln:1,3-5]`, from the base
  path. Column ranges are not supported.
- `include_variants` (markdown-include-variants 0.0.11): `ln[1:5,9]`, from the directory of mkdocs.yml. The
  page shows the file's variants too, such as `a_an_py310.py`, so each is a quote.
- `codeinclude` (mkdocs-codeinclude-plugin 0.3): `lines:2-5`, `block:name` or `inside_block:name`. Its traps
  are a name that opens no brace, and a list of ranges.
- `raw_import` (Vite 8.4, MDX 3.1): the whole file, where its text is first used. `!!raw-loader!` is read
  alike. `/` and `@site/` start at the site, and an alias such as `~/` at its `src`.
- `embedme` (1.22): `#L2-L5`. The fence is a pasted copy. A comment that names no file is broken only if
  package.json mentions embedme. For `--source-root`, set `source_root`.
- `hugo` (0.162 with Docsy): the whole file, from the rendered page, or with `/` from the site. It is a quote
  with `code="true"` or inside a fence, and else a part of the page.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from arena.pages.dialects import markdown
from arena.pages.dialects.markdown import Element
from arena.pages.model import MARKDOWN_SUFFIXES
from arena.pages.page import Directive, Page
from arena.pages.regions import Lines, texts_of
from arena.regex import Regex

Place = Literal["prose", "code", "comment"]

_HTML_EDGE = Regex(r"<!--|-->|</?pre\b|^\s*+(?:~~~|```(?!`*+[^`].*```))")
_CLOSING_EDGES = {"prose": (), "comment": ("-->",), "code": ("</pre", "```", "~~~")}
_INLINE_CODE = Regex("(?<!`)`[^`]+`")


class Embed(NamedTuple):
    """An embed is a directive in columns `start` to `end` of `page.lines[row]`."""

    row: int
    start: int
    end: int
    directive: Directive
    makes_block: bool = False
    """True means that the directive writes a fence of its own, and so is a quote even in prose."""


class Preprocessor(NamedTuple):
    """A preprocessor describes how one tool finds its directives, and what it puts in their place."""

    sign: str
    """The sign is a regular expression that matches any text with one of the tool's directives."""
    renders: Callable[[Page], object]
    """This function returns a true value if the page's site is known to use the tool."""
    find: Callable[[Page], Iterator[Embed]]
    clean: Callable[[Page, Directive, list[str]], list[str]] = lambda page, directive, lines: lines
    """This function handles the escapes, markers and tabs in the inserted lines as the tool does."""
    indents: bool = False
    """True means that a directive's margin goes before every line that it inserts."""
    in_block: Callable[[list[str], str, str], list[str]] = lambda lines, language, margin: lines
    """This function returns what a code block with a given language and margin shows of those lines."""

    def read(self, page: Page) -> None:
        for embed in self.find(page):
            place, element = self._locate(page, embed)
            if place == "prose" and not embed.makes_block:
                page.include(embed.directive).read()
            elif place != "comment":
                self._quote(page, embed.directive, element)

    def _locate(self, page: Page, embed: Embed) -> tuple[Place, Element | None]:
        start, element = page.derive(_find_places)[embed.row]
        if element is not None and element.kind != "html":
            # An indented directive that includes a page is more likely in a container that CommonMark does
            # not know than in a code block.
            is_part = element.kind == "code" and embed.directive.path.suffix in MARKDOWN_SUFFIXES
            if is_part:
                return "prose", element
            return start, element
        before = _INLINE_CODE.sub("", page.lines[embed.row][1][max(0, embed.start - 200) : embed.start])
        if element is None and "`" in before and not self.renders(page):
            return "comment", None  # A site with another renderer only mentions it, in inline code.
        return _advance_place(start, before), element

    def _quote(self, page: Page, directive: Directive, element: Element | None) -> None:
        margin = ""
        language = directive.language
        if element:
            _, opening = page.lines[element.start]
            margin = re.sub(r"[^>]", " ", opening[: element.margin])
            language = language or markdown.language_of(element.info)

        def show(lines: Lines) -> list[str]:
            return self.in_block(self._show(page, directive, lines), language, margin)

        page.quote(directive, show)

    def _show(self, page: Page, directive: Directive, lines: Lines) -> list[str]:
        """Return the text of a quote, in which further directives are quotes too."""
        texts = texts_of(lines)
        if not re.search(self.sign, "\n".join(texts)):
            return self.clean(page, directive, texts)
        inner = page.enter(directive, lines)
        embeds = defaultdict(list)
        for embed in self.find(inner):
            embeds[embed.row].append(embed)
        texts = [self._expand(inner, text, embeds[index]) for index, (_, text) in enumerate(lines)]
        return self.clean(page, directive, "\n".join(texts).split("\n"))

    def _expand(self, page: Page, text: str, embeds: list[Embed]) -> str:
        pieces = []
        position = 0
        for embed in embeds:
            shown = page.quote(embed.directive, functools.partial(self._show, page, embed.directive))
            line_end = f"\n{text[: embed.start]}" if self.indents else "\n"
            pieces += [text[position : embed.start], line_end.join(shown)]
            position = embed.end
        return "".join([*pieces, text[position:]])


def place_of(page: Page, index: int) -> Place:
    """Return whether `page.lines[index]` starts in prose, in code or in a comment."""
    return page.derive(_find_places)[index][0]


def _find_places(page: Page) -> list[tuple[Place, Element | None]]:
    """Return the place that each line starts in, and the element that holds the line.

    A `<pre>`, or a fence that only Python-Markdown sees, can span several elements.
    """
    element_by_line = {}
    for block in markdown.elements(page):
        if block.kind not in ("container", "heading", "remark"):
            for index in range(block.start, block.end):
                element_by_line[index] = block
    places: list[tuple[Place, Element | None]] = []
    place: Place = "prose"
    for index, (_, text) in enumerate(page.lines):
        element = element_by_line.get(index)
        kind = element.kind if element else "text"
        if kind == "fence" or (place == "comment" and kind != "html"):
            place = "prose"
        if kind in ("text", "html"):
            places.append((place, element))
        elif kind == "comment":
            places.append(("comment", element))
        else:
            places.append(("code", element))
        if kind in ("text", "html", "code") and ("<" in text or ">" in text or "``" in text or "~~" in text):
            place = _advance_place(place, text if kind == "html" else _INLINE_CODE.sub("", text))
    return places


def _advance_place(place: Place, html: str) -> Place:
    """Return the place at the end of `html`, which starts in `place`."""
    for edge in map(str.strip, _HTML_EDGE.findall(html)):
        if place == "prose" and edge == "<!--":
            place = "comment"
        elif place == "prose" and edge in ("<pre", "```", "~~~"):
            place = "code"
        elif edge in _CLOSING_EDGES[place]:
            place = "prose"
    return place
