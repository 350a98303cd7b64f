"""reStructuredText: its literal blocks, doctest blocks, titles and Sphinx directives, at any depth."""

import contextlib
import re

import attrs

from arena.pages import generators
from arena.pages.dialects import sphinx
from arena.pages.model import RST_SUFFIXES
from arena.pages.page import Dialect, Page
from arena.pages.regions import Lines, dedent, trimmed

# A bullet, an enumerator, a field name or a footnote's label: a new block starts after it.
_ITEM = re.compile(
    r"(?:[-*+•‣⁃]|\(?(?:\d+|#|[a-zA-Z]|[ivxlc]+|[IVXLC]+)[.)]|:[^:`\s][^:`]*:|\.\. +\[[^\]\s]+\])(?: +|$)"  # noqa: RUF001
)
_DIRECTIVE = re.compile(r"\.\. +(\w+(?:[-.:+]\w+)*) ?::(?: +|$)")
_TARGET = re.compile(r"\.\. +_\S.*:(?: |$)")
_CELL = re.compile(r"\| *(?=(?:[-*] +)?\.\. +(?:(?:literal)?include|code|code-block)::)")
_TABLE_BORDER = re.compile(r" *=++(?: ++=++)++")
_OPTION = re.compile(r":([^:\s][^:]*):(?: +|$)")
_SIGN = re.compile(r"^[ \t]*+\.\. (?:(?:literal)?include|code-block|toctree)::", re.MULTILINE)
_COLUMNS = 50
_ADORNMENT = re.compile(r"([^\w\s])\1{2,}")


@attrs.define
class _Reader:
    page: Page
    texts: list[str]
    highlight: str = ""
    """The language that the last `highlight` directive set."""

    def read(self) -> None:
        texts = self.texts
        index, paragraph = 0, None  # `paragraph` is the column of the one that is open.
        while index < len(texts):
            text, column, following = texts[index], _column(texts[index]), index + 1
            if not text:
                if paragraph is not None and texts[index - 1].endswith("::"):
                    following = self._block_end(index, paragraph)
                    self._read_literal(index, following)
                paragraph = None
            elif paragraph is not None and _underlines(text, texts[index - 1], paragraph):
                self._read_title(index - 1)
                paragraph = None
            elif column == paragraph:
                self._read_cells(index)
            elif _TABLE_BORDER.fullmatch(text):
                following, paragraph = self._read_simple_table(index), None
            else:
                following, paragraph = self._read_block(index)
            index = following

    def _line(self, index: int) -> int:
        return self.page.lines[index][0]

    def _dedented(self, start: int, end: int) -> Lines:
        return [(self._line(index), text) for index, text in enumerate(dedent(self.texts[start:end]), start)]

    def _block_end(self, start: int, column: int) -> int:
        """The first line from `start` on that is not indented beyond `column`."""
        outside = (
            index for index in range(start, len(self.texts)) if self.texts[index][: column + 1].strip()
        )
        return next(outside, len(self.texts))

    def _read_title(self, index: int) -> None:
        """A title's level is the order in which its style first occurs."""
        underline, styles = self.texts[index + 1], self.page.document.heading_styles
        style = underline[-1] * (2 if index and self.texts[index - 1] == underline else 1)
        styles += [] if style in styles else [style]
        self.page.heading(self._line(index), styles.index(style), self.texts[index].strip())

    def _read_literal(self, start: int, end: int) -> None:
        if body := trimmed(self._dedented(start, end)):
            self.page.code(body[0][0], sphinx.default_language(body, self.highlight), body, guessed=True)

    def _read_block(self, index: int) -> tuple[int, int | None]:
        """Read the line that starts a block. Returns the next line, and the column of an open paragraph."""
        texts, text = self.texts, self.texts[index]
        column = start = _column(text)
        if text.startswith(">>> ", start):
            end = next((row for row in range(index, len(texts)) if not texts[row]), len(texts))
            testing = self.page.testing._replace(by_doctest=True)
            self.page.code(self._line(index), "pycon", self._dedented(index, end), testing=testing)
            return end, None
        while item := _ITEM.match(text, start):
            # The body of a field or a footnote hangs at whatever indentation its next lines have.
            start, column = item.end(), start + 3 if text[start] in ":." else item.end()
        if directive := _DIRECTIVE.match(text, start):
            name, argument = directive[1].lower(), text[directive.end() :]
            if name in ("literalinclude", "include") or name in sphinx.VERBATIM:
                end = self._block_end(index + 1, column)
                call = _call(self._line(index), name, argument, self._dedented(index + 1, end))
                sphinx.read(self.page, call, self.highlight)
                return end, None
            self.highlight = argument.lower() if name == "highlight" else self.highlight
            return index + 1, column + 3 if argument.endswith("::") else None
        if _TARGET.match(text, start):
            return index + 1, None  # Unlike a comment, it does not take the indented blocks below it.
        if text[start : start + 3] in ("..", ".. "):
            is_empty = text[start:] == ".." and texts[index + 1 : index + 2] == [""]
            end = index + 1 if is_empty else self._block_end(index + 1, column)
            self.page.comment(self._line(index), "\n".join([text[start + 2 :], *texts[index + 1 : end]]))
            return end, None
        return index + 1, None if start == len(text) or _ADORNMENT.fullmatch(text, start) else column

    def _read_cells(self, index: int) -> None:
        """Directives in a row of a grid table."""
        texts = self.texts
        for cell in _CELL.finditer(texts[index]) if texts[index].endswith("|") else ():
            left, end = cell.start(), index + 1
            columns = slice(cell.end(), texts[index].index("|", cell.end()))
            while end < len(texts) and texts[end][left : left + 1] == "|" and texts[end][columns][:1] == " ":
                end += 1
            _read(self.page.nested([(self._line(row), texts[row][columns]) for row in range(index, end)]))

    def _read_simple_table(self, top: int) -> int:
        """Read each column as a page, in which a blank line parts the rows. Returns the line after it."""
        texts = self.texts
        borders = (row for row in range(top + 1, len(texts)) if _TABLE_BORDER.fullmatch(texts[row]))
        end = next((row for row in borders if not any(texts[row + 1 : row + 2])), len(texts))
        edges = [column.start() for column in re.finditer("=+", texts[top])][:_COLUMNS]
        for left, right in zip(edges, [*edges[1:], None], strict=True):
            cells: Lines = []
            for row in range(top + 1, end):
                cells += [(self._line(row), "")] if texts[row][: edges[1]].strip() else []
                cells.append((self._line(row), texts[row][left:right]))
            _read(self.page.nested(cells))
        return end + 1


def _read(page: Page) -> None:
    _Reader(page, [text.expandtabs(8).rstrip() for _, text in page.lines]).read()


def _column(text: str) -> int:
    return len(text) - len(text.lstrip(" "))


def _underlines(text: str, title: str, column: int) -> bool:
    """A title such as "Go" needs no more than its own length. One with an overline may be indented."""
    line = text.lstrip(" ")
    is_aligned = _column(text) == column or (_column(text) == 0 and len(text) >= len(title))
    return is_aligned and bool(_ADORNMENT.fullmatch(line * 3 if len(text) >= len(title) else line))


def _call(line: int, name: str, argument: str, block: Lines) -> sphinx.Call:
    """`block` is what follows a directive's first line: the rest of its argument, options and content."""
    end = next((index for index, (_, text) in enumerate(block) if not text), len(block))
    if name in sphinx.VERBATIM and end and not block[0][1].startswith(":"):
        end = 0  # Code that follows at once, with no blank line.
    fault = ""
    if any(text for _, text in block[end:]):
        fault = f"{name} takes no content: its options must follow it with no blank line"
    words = current = [argument]
    values: dict[str, list[str]] = {}
    for _, text in block[:end]:
        if option := _OPTION.match(text):
            fault = f'the option "{option[1]}" is given twice' if option[1].lower() in values else fault
            current = values[option[1].lower()] = [text[option.end() :]]
        else:
            if text.startswith(":") or (values and not text.startswith(" ")):
                fault = f'expected an option, as in ":lines: 1-5", found "{text}"'
            current.append(text)
    options = {key: "\n".join([first, *dedent(rest)]).strip("\n") for key, (first, *rest) in values.items()}
    return sphinx.Call(line, name, "\n".join(words).strip(), options, block[end:], fault)


def _claims(page: Page) -> bool:
    """By Sphinx's `source_suffix`, or else by its directives."""
    with contextlib.suppress(generators.Unreadable):
        config = generators.find(page.sources, page.folder_with("conf.py"), ["conf.py"])
        if config and (parser := generators.sphinx_suffixes(config).get(page.path.suffix)):
            return parser == "restructuredtext"
    return bool(_SIGN.search(page.text))


_SIGNS = (r"\.\.\s+(?i:(?:literal)?include)", "arena:")
DIALECT = Dialect(suffixes=RST_SUFFIXES, signs=_SIGNS, inline=True, read=_read, claims=_claims, quotes=False)
