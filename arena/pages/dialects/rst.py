"""This dialect reads reStructuredText's literal blocks, doctests, titles and directives, at any depth."""

import contextlib
import re

import attrs

from arena.pages import generators
from arena.pages.dialects import sphinx
from arena.pages.model import RST_SUFFIXES
from arena.pages.page import Dialect, Page
from arena.pages.regions import Lines, dedent, trimmed
from arena.regex import Regex

# An item starts with a bullet, an enumerator, a field name or a footnote's label. A new block follows that.
_ITEM = Regex(
    r"(?:[-*+•‣⁃]|\(?(?:\d+|#|[a-zA-Z]|[ivxlc]+|[IVXLC]+)[.)]|:[^:`\s][^:`]*:|\.\. +\[[^\]\s]+\])(?: +|$)"  # noqa: RUF001
)
_DIRECTIVE = Regex(r"\.\. +(\w+(?:[-.:+]\w+)*) ?::(?: +|$)")
_TARGET = Regex(r"\.\. +_\S.*:(?: |$)")
_CELL = Regex(r"\| *(?=(?:[-*] +)?\.\. +(?:(?:literal)?include|code|code-block)::)")
_TABLE_BORDER = Regex(r" *=++(?: ++=++)++")
_OPTION = Regex(r":([^:\s][^:]*):(?: +|$)")
_SIGN = Regex(r"^[ \t]*+\.\. (?:(?:literal)?include|code-block|toctree)::", re.MULTILINE)
_COLUMNS = 50
_ADORNMENT = Regex(r"([^\w\s])\1{2,}")


@attrs.define
class _RstReader:
    """An RST reader walks through the lines of one page. `texts` has them with their tabs expanded."""

    page: Page
    texts: list[str]
    highlight: str = ""
    """The last `highlight` directive set this language."""

    def read(self) -> None:
        texts = self.texts
        index = 0
        paragraph = None  # This is the column of the open paragraph, if there is one.
        while index < len(texts):
            text = texts[index]
            column = _count_indent(text)
            following = index + 1
            if not text:
                if paragraph is not None and texts[index - 1].endswith("::"):
                    following = self._find_block_end(index, paragraph)
                    self._read_literal(index, following)
                paragraph = None
            elif paragraph is not None and _is_underline(text, texts[index - 1], paragraph):
                self._read_title(index - 1)
                paragraph = None
            elif column == paragraph:
                self._read_cells(index)
            elif _TABLE_BORDER.fullmatch(text):
                following = self._read_simple_table(index)
                paragraph = None
            else:
                following, paragraph = self._read_block(index)
            index = following

    def _line_number(self, index: int) -> int:
        return self.page.lines[index][0]

    def _dedent_lines(self, start: int, end: int) -> Lines:
        return [
            (self._line_number(index), text)
            for index, text in enumerate(dedent(self.texts[start:end]), start)
        ]

    def _find_block_end(self, start: int, column: int) -> int:
        """Return the first line from `start` on that is not indented beyond `column`."""
        for index in range(start, len(self.texts)):
            if self.texts[index][: column + 1].strip():
                return index
        return len(self.texts)

    def _read_title(self, index: int) -> None:
        """Report a title. Its level is the order in which its style first occurs."""
        underline = self.texts[index + 1]
        style = underline[-1]
        has_overline = index > 0 and self.texts[index - 1] == underline
        if has_overline:
            style *= 2
        styles = self.page.document.heading_styles
        if style not in styles:
            styles.append(style)
        self.page.heading(self._line_number(index), styles.index(style), self.texts[index].strip())

    def _read_literal(self, start: int, end: int) -> None:
        body = trimmed(self._dedent_lines(start, end))
        if body:
            self.page.code(body[0][0], sphinx.default_language(body, self.highlight), body, guessed=True)

    def _read_block(self, index: int) -> tuple[int, int | None]:
        """Read the line that starts a block. Return the next line, and the column of an open paragraph."""
        texts = self.texts
        text = texts[index]
        if text.startswith(">>> ", _count_indent(text)):
            return self._read_doctest(index), None
        start, column = _skip_item_markers(text)
        directive = _DIRECTIVE.match(text, start)
        if directive:
            return self._read_directive(index, column, directive[1].lower(), text[directive.end() :])
        if _TARGET.match(text, start):
            return index + 1, None  # Unlike a comment, a target does not take the indented blocks below it.
        if text[start : start + 3] in ("..", ".. "):
            is_empty = text[start:] == ".." and texts[index + 1 : index + 2] == [""]
            end = index + 1 if is_empty else self._find_block_end(index + 1, column)
            self.page.comment(
                self._line_number(index), "\n".join([text[start + 2 :], *texts[index + 1 : end]])
            )
            return end, None
        if start == len(text) or _ADORNMENT.fullmatch(text, start):
            return index + 1, None
        return index + 1, column

    def _read_doctest(self, start: int) -> int:
        """Read a `>>>` block, and return the line after it."""
        end = start
        while end < len(self.texts) and self.texts[end]:
            end += 1
        testing = self.page.testing._replace(by_doctest=True)
        self.page.code(self._line_number(start), "pycon", self._dedent_lines(start, end), testing=testing)
        return end

    def _read_directive(self, index: int, column: int, name: str, argument: str) -> tuple[int, int | None]:
        """Read a directive. Return the next line, and the column of an open paragraph."""
        if name in ("literalinclude", "include") or name in sphinx.VERBATIM:
            end = self._find_block_end(index + 1, column)
            call = _parse_call(self._line_number(index), name, argument, self._dedent_lines(index + 1, end))
            sphinx.read(self.page, call, self.highlight)
            return end, None
        if name == "highlight":
            self.highlight = argument.lower()
        if argument.endswith("::"):
            return index + 1, column + 3
        return index + 1, None

    def _read_cells(self, index: int) -> None:
        """Read the directives in a row of a grid table."""
        texts = self.texts
        if not texts[index].endswith("|"):
            return
        for cell in _CELL.finditer(texts[index]):
            left = cell.start()
            end = index + 1
            columns = slice(cell.end(), texts[index].index("|", cell.end()))
            while end < len(texts) and texts[end][left : left + 1] == "|" and texts[end][columns][:1] == " ":
                end += 1
            _read(
                self.page.nested([(self._line_number(row), texts[row][columns]) for row in range(index, end)])
            )

    def _read_simple_table(self, top: int) -> int:
        """Read each column of a simple table as a page, and return the line after the table.

        In such a page, a blank line separates the table's rows.
        """
        texts = self.texts
        end = len(texts)
        for row in range(top + 1, len(texts)):
            is_before_blank = row + 1 == len(texts) or not texts[row + 1]
            if is_before_blank and _TABLE_BORDER.fullmatch(texts[row]):
                end = row
                break
        edges = [column.start() for column in re.finditer("=+", texts[top])][:_COLUMNS]
        for left, right in zip(edges, [*edges[1:], None], strict=True):
            cells: Lines = []
            for row in range(top + 1, end):
                starts_table_row = texts[row][: edges[1]].strip()
                if starts_table_row:
                    cells.append((self._line_number(row), ""))
                cells.append((self._line_number(row), texts[row][left:right]))
            _read(self.page.nested(cells))
        return end + 1


def _read(page: Page) -> None:
    _RstReader(page, [text.expandtabs(8).rstrip() for _, text in page.lines]).read()


def _count_indent(text: str) -> int:
    return len(text) - len(text.lstrip(" "))


def _skip_item_markers(text: str) -> tuple[int, int]:
    """Return where a line's text starts after any bullets or labels, and the column of that text's block."""
    start = _count_indent(text)
    column = start
    while item := _ITEM.match(text, start):
        # The body of a field or a footnote hangs at whatever indentation its next lines have.
        is_field_or_footnote = text[start] in ":."
        column = start + 3 if is_field_or_footnote else item.end()
        start = item.end()
    return start, column


def _is_underline(text: str, title: str, column: int) -> bool:
    """Return whether `text` is the underline of `title`, which starts at `column`."""
    covers_title = len(text) >= len(title)
    # A title with an overline may be indented.
    is_aligned = _count_indent(text) == column or (_count_indent(text) == 0 and covers_title)
    if not is_aligned:
        return False
    adornment = text.lstrip(" ")
    if covers_title:
        adornment *= 3  # A short title, such as "Go", needs no more than its own length.
    return bool(_ADORNMENT.fullmatch(adornment))


def _parse_call(line: int, name: str, argument: str, block: Lines) -> sphinx.DirectiveCall:
    """Parse a directive. `block` holds its later lines: the rest of its argument, its options and content."""
    end = 0
    while end < len(block) and block[end][1]:
        end += 1
    if name in sphinx.VERBATIM and end and not block[0][1].startswith(":"):
        end = 0  # The code follows at once, with no blank line.
    fault = ""
    if any(text for _, text in block[end:]):
        fault = f"{name} takes no content: its options must follow it with no blank line"
    argument_lines = [argument]
    option_lines: dict[str, list[str]] = {}
    current = argument_lines
    for _, text in block[:end]:
        option = _OPTION.match(text)
        if option:
            if option[1].lower() in option_lines:
                fault = f'the option "{option[1]}" is given twice'
            current = [text[option.end() :]]
            option_lines[option[1].lower()] = current
        else:
            if text.startswith(":") or (option_lines and not text.startswith(" ")):
                fault = f'expected an option, as in ":lines: 1-5", found "{text}"'
            current.append(text)
    options = {}
    for key, (first, *rest) in option_lines.items():
        options[key] = "\n".join([first, *dedent(rest)]).strip("\n")
    return sphinx.DirectiveCall(line, name, "\n".join(argument_lines).strip(), options, block[end:], fault)


def _claims(page: Page) -> bool:
    """Return whether a page is reStructuredText, by Sphinx's `source_suffix` or else by its directives."""
    with contextlib.suppress(generators.Unreadable):
        config = generators.find(page.sources, page.folder_with("conf.py"), ["conf.py"])
        if config:
            parser = generators.sphinx_suffixes(config).get(page.path.suffix)
            if parser:
                return parser == "restructuredtext"
    return bool(_SIGN.search(page.text))


_SIGNS = (r"\.\.\s+(?i:(?:literal)?include)", "arena:")
DIALECT = Dialect(suffixes=RST_SUFFIXES, signs=_SIGNS, inline=True, read=_read, claims=_claims, quotes=False)
