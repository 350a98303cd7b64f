"""This module finds the comments of a program that claim an output or a value, and writes new ones."""

from __future__ import annotations

import ast
import re
import tokenize

from .marks import FUNCTIONS, bodies_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

OUTPUT = "#> "
"""pytest-examples writes this marker. Its comments hold all that the statement printed in all its runs."""
ARROW = "# => "
PLAIN = "# "
_OUTPUT = re.compile(r"#>(?: (.*)|$)|#>(\S.*)|# > (?!>)(.*)")
_ARROW = re.compile(r"# ?=> ?(\S.*)")
_PLAIN = re.compile(r"# *(?:->|→|(?i:prints|outputs?)\b:?)? *(\S.*)")
# These are annotation markers, such as `(1)!`, and the numbers of a list.
_MARKER = re.compile(r"\(\d+\)!?|\d+\.|\.\.\.")
_QUOTES = ('"""', "'''")


class ClaimComment:
    """A claim comment is one claim, as the page has written it."""

    def __init__(self, statement: ast.stmt, marker: str, shown: str, line: int, line_count: int) -> None:
        self.statement = statement
        self.marker = marker
        self.shown = shown
        self.line = line
        """The claim starts on this line, counted from 0."""
        self.line_count = line_count
        """The claim fills this many whole lines, which is 0 for a comment at the end of a line of code."""


def is_print(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and getattr(call.func, "id", "") == "print"


def is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return False
    return not _MARKER.fullmatch(text.partition("#")[0].strip())


def write_lines(marker: str, outputs: Sequence[str], after_print: bool) -> list[str]:
    """Return the lines, without indentation, that would claim `outputs` below their statement."""
    text = "\n".join(outputs)
    lines = [line.rstrip() for line in text.split("\n")]
    quotes = [quote for quote in _QUOTES if quote not in text]
    fits_in_string = quotes and not re.search(r"\\[xuUN]", text)
    if len(outputs) == 1 < len(lines) and marker == OUTPUT and after_print and fits_in_string:
        return [quotes[0], *lines, quotes[0]]
    return [f"{marker}{line}".rstrip() for line in lines]


def find_claims(statements: list[ast.stmt], lines: Sequence[str]) -> list[ClaimComment]:
    """Return the claims of a program, in the order of its text."""
    finder = _Finder(lines)
    claims = []
    for statement in _statements_by_last_line(statements, lines):
        claim = finder.find(statement)
        if claim:
            claims.append(claim)
    return claims


def _statements_by_last_line(body: list[ast.stmt], lines: Sequence[str]) -> list[ast.stmt]:
    """Return, for each line where statements end, the one that a comment on or below that line is about."""
    chosen: dict[int, ast.stmt] = {}
    for statement in _walk(body):
        last = statement.end_lineno or statement.lineno
        below = "".join(lines[last : last + 1])
        is_aligned = below.lstrip().startswith("#") and _indentation(below) == statement.col_offset
        is_compound = any(bodies_of(statement))
        outer = chosen.get(last)
        if is_compound and (not is_aligned or isinstance(statement, (*FUNCTIONS, ast.ClassDef))):
            continue
        # A comment that lines up with a loop is about the whole loop.
        if not (outer and any(bodies_of(outer))):
            chosen[last] = statement
    return [chosen[last] for last in sorted(chosen)]


def _walk(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        for inner in bodies_of(statement):
            yield from _walk(inner)


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


class _Finder:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._comments: dict[int, str] = {}
        """This maps a line, counted from 0, to the comment on it."""
        for token in tokenize.generate_tokens(iter(lines).__next__):
            if token.type == tokenize.COMMENT:
                self._comments[token.start[0] - 1] = token.string.rstrip()

    def find(self, statement: ast.stmt) -> ClaimComment | None:
        last = (statement.end_lineno or statement.lineno) - 1
        if not _can_claim(statement, "".join(self._lines[statement.lineno - 1 : last + 1])):
            return None
        return (
            self._read_output_below(statement, last + 1)
            or self._read_comment(statement, last)
            or (self._read_comment(statement, last + 1) if self._comment_line(last + 1) else None)
        )

    def _comment_line(self, number: int) -> str:
        """Return the comment on a line that holds nothing else."""
        is_alone = "".join(self._lines[number : number + 1]).lstrip().startswith("#")
        return self._comments.get(number, "") if is_alone else ""

    def _read_output_below(self, statement: ast.stmt, start: int) -> ClaimComment | None:
        """Read the `#>` lines below a statement, or a triple-quoted string that lines up with a `print`."""
        shown = []
        for number in range(start, len(self._lines)):
            text = _output_in(self._comment_line(number), statement)
            if text is None:
                break
            shown.append(text)
        if shown:
            return ClaimComment(statement, OUTPUT, "\n".join(shown), start, len(shown))
        closing = self._closing_quote(start) if is_print(statement) and start < len(self._lines) else None
        if not closing or _indentation(self._lines[start]) != statement.col_offset:
            return None
        margin = self._lines[start][: statement.col_offset]
        for line in self._lines[start + 1 : closing]:
            shown.append(line[len(margin) :].rstrip() if line.startswith(margin) else line.strip())
        return ClaimComment(statement, OUTPUT, "\n".join(shown), start, closing + 1 - start)

    def _closing_quote(self, start: int) -> int | None:
        quote = self._lines[start].strip()
        if quote in _QUOTES:
            for number in range(start + 1, len(self._lines)):
                if quote in self._lines[number]:
                    return number if self._lines[number].strip() == quote else None
        return None

    def _read_comment(self, statement: ast.stmt, number: int) -> ClaimComment | None:
        """Read a claim that starts in the comment on one line, and may go on below."""
        comment = self._comments.get(number, "")
        is_alone = bool(self._comment_line(number))
        output = _output_in(comment, statement)
        if output is not None:
            return ClaimComment(statement, OUTPUT, output, number, 0)
        arrow = _ARROW.fullmatch(comment)
        found = arrow or _PLAIN.fullmatch(comment)
        if not found:
            return None
        shown = [found[1]]
        while True:
            below = self._comment_line(number + len(shown))
            next_arrow = _ARROW.fullmatch(below)
            if below and _is_open("".join(shown)):
                shown.append(next_arrow[1] if next_arrow else below[1:])
            elif arrow and next_arrow:
                shown.append(next_arrow[1])
            else:
                break
        text = "\n".join(shown)
        if not _is_claim(statement, text, has_arrow=bool(arrow)):
            return None
        marker = ARROW if arrow else PLAIN
        return ClaimComment(statement, marker, text, number, len(shown) if is_alone else 0)


def _can_claim(statement: ast.stmt, code: str) -> bool:
    """Return whether the worker could see a statement's output or value."""
    if isinstance(statement, ast.Expr) and isinstance(getattr(statement.value, "value", None), str):
        return "\n" not in code.strip()
    if not is_print(statement) and re.search(r"\b(os\.system|subprocess\.(run|call|check_call))\(", code):
        return False
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    return isinstance(statement, (ast.Expr, ast.Assign)) or any(bodies_of(statement))


def _output_in(comment: str, statement: ast.stmt) -> str | None:
    found = _OUTPUT.fullmatch(comment)
    # A formatter turns `#>` into `# >`, which is also how a comment quotes something.
    if not found or (comment.startswith("# ") and not is_print(statement)):
        return None
    return found[1] or found[2] or found[3] or ""


def _is_open(text: str) -> bool:
    return text[0] in "([{" and sum(map(text.count, "([{")) > sum(map(text.count, ")]}"))


def _is_claim(statement: ast.stmt, text: str, has_arrow: bool) -> bool:
    if has_arrow:
        looks_like_value = re.fullmatch(r"(?s)<.*>|[\w.]+\(.*\)|[\[({].*[\])}]|-?[\d.]+\.\.\.", text)
        return is_print(statement) or is_literal(text) or bool(looks_like_value)
    if not (is_print(statement) and is_literal(text)):
        return False
    # A number after `print("start")` tells the order in which things happen.
    arguments = statement.value.args  # type: ignore[attr-defined]
    prints_fixed_text = all(isinstance(getattr(argument, "value", None), str) for argument in arguments)
    return not (prints_fixed_text and text.isdigit())
