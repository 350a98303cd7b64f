"""This module finds the classes and functions that Sphinx's `pyobject` option can select.

It reads tokens, which unlike `ast` also serve for the syntax of a newer Python.
"""

import tokenize
from collections.abc import Sequence
from typing import NamedTuple

from arena.pages.model import Broken

_IGNORED_TOKENS = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT)


class _LogicalLine(NamedTuple):
    """A logical line is one statement or header, which may take several lines of the file."""

    column: int
    lines: range
    first_words: list[str]


class _OpenDefinition(NamedTuple):
    """An open definition is a class or function whose end has not been reached yet."""

    keyword: str
    name: str
    column: int
    start: int


# This line is indented less than any definition, and so closes them all.
_END_OF_FILE = _LogicalLine(column=-1, lines=range(0), first_words=[""])


def find_definitions(lines: Sequence[str]) -> dict[str, range]:
    """Return the lines of each class and function, with its decorators, by its dotted name."""
    found: dict[str, range] = {}
    stack: list[_OpenDefinition] = []
    first_decorator = None
    previous_end = 0
    for logical_line in [*_split_logical_lines(lines), _END_OF_FILE]:
        while stack and stack[-1].column >= logical_line.column:
            dotted_name = ".".join(definition.name for definition in stack)
            closed = stack.pop()
            # Sphinx does not find a function inside a function.
            is_inner_function = stack and closed.keyword == "def" and stack[-1].keyword == "def"
            if not is_inner_function:
                found[dotted_name] = range(closed.start, previous_end)
        words = logical_line.first_words
        if words[0] == "async":
            words = words[1:]
        start = logical_line.lines.start if first_decorator is None else first_decorator
        if len(words) > 1 and words[0] in ("def", "class"):
            stack.append(_OpenDefinition(words[0], words[1], logical_line.column, start))
        first_decorator = start if words[:1] == ["@"] else None
        previous_end = logical_line.lines.stop
    return found


def _split_logical_lines(lines: Sequence[str]) -> list[_LogicalLine]:
    logical_lines = []
    tokens = []
    ended_lines = (f"{line}\n" for line in lines)
    try:
        for token in tokenize.generate_tokens(ended_lines.__next__):
            if token.type in _IGNORED_TOKENS:
                continue
            if token.type != tokenize.NEWLINE:
                tokens.append(token)
            elif tokens:
                first_row, column = tokens[0].start
                last_row, _ = token.start
                first_words = [word.string for word in tokens[:3]]
                logical_lines.append(_LogicalLine(column, range(first_row - 1, last_row), first_words))
                tokens = []
    except (tokenize.TokenError, SyntaxError) as error:
        raise Broken(f"is not Python, which pyobject needs: {error.args[0]}") from None
    return logical_lines
