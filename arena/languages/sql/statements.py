"""This module splits SQL into statements, by the rules that psql's own scanner follows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from arena.regex import Regex

_DEEPEST_COMMENT = 8


def _block_comment(depth: int) -> str:
    """Return the pattern of a comment that may hold further comments, as PostgreSQL allows."""
    inner = f"|{_block_comment(depth - 1)}" if depth > 1 else ""
    return rf"/\*(?:[^*/]|\*(?!/)|/(?!\*){inner})*+\*/"


_TOKEN = Regex(
    rf"(?P<comment>--[^\n]*|{_block_comment(_DEEPEST_COMMENT)})"
    r"""|(?P<quoted>[eE]'(?:[^'\\]|\\.|'')*+'|'[^']*+'|"[^"]*+"|(?P<tag>\$(?:[A-Za-z_]\w*)?\$).*?(?P=tag))"""
    r"|(?P<meta>\\[^\n]*)"
    r"""|(?P<unclosed>['"]|/\*|\$(?:[A-Za-z_]\w*)?\$)"""
    r"|(?P<word>\w[\w$]*)|(?P<space>\s+)|(?P<mark>.)",
    re.DOTALL,
)
_READS_DATA = Regex(r"\\?copy\b.*\bfrom\s+stdin\b", re.IGNORECASE | re.DOTALL)
_END_OF_DATA = Regex(r"^\\\.[ \t]*$", re.MULTILINE)
_DEFINES_ROUTINE = Regex(r"create\s+(or\s+replace\s+)?(function|procedure)\b", re.IGNORECASE)


class SqlStatement(NamedTuple):
    """A statement is one SQL statement or one of psql's backslash commands."""

    text: str
    line: int
    """The statement starts on this line, counted from 0."""
    bare: str
    """The bare text has no comments, and each quoted part in it is emptied."""
    is_ended: bool = True
    """A statement is ended if a semicolon or a backslash command closes it."""
    lacks: str = ""
    """This names what the statement lacks, such as a closing parenthesis, or else is empty."""


def split_statements(script: str) -> Iterator[SqlStatement]:
    position = line = 0
    while position < len(script):
        token = _TOKEN.match(script, position)
        assert token
        if token["comment"] or token["space"] or token[0] == ";":
            consumed = token[0]
        else:
            statement = _read_statement(script, position, line)
            yield statement
            consumed = statement.text
        position += len(consumed)
        line += consumed.count("\n")


def _read_statement(script: str, start: int, line: int) -> SqlStatement:
    bare: list[str] = []
    parentheses = bodies = 0
    defines_routine = _DEFINES_ROUTINE.match(script, start)
    for token in _TOKEN.finditer(script, start):
        if token["unclosed"]:
            return SqlStatement(script[start:], line, "".join(bare), False, f"the end of {token[0]}")
        bare.append(_bare_text(token))
        parentheses += (token[0] == "(") - (token[0] == ")")
        if defines_routine and token["word"]:
            # The semicolons inside BEGIN ATOMIC … END do not end the definition.
            bodies += (token[0].lower() in ("begin", "case")) - (token[0].lower() == "end")
        if token["meta"] or (token[0] == ";" and parentheses <= 0 and bodies <= 0):
            return _with_data(script, start, SqlStatement(script[start : token.end()], line, "".join(bare)))
    lacks = "a closing parenthesis" if parentheses > 0 else "END" * (bodies > 0)
    return SqlStatement(script[start:], line, "".join(bare), False, lacks)


def _bare_text(token: re.Match[str]) -> str:
    if token["comment"]:
        return " "
    return "''" if token["quoted"] else token[0]


def _with_data(script: str, start: int, statement: SqlStatement) -> SqlStatement:
    """Add to `COPY … FROM STDIN` the rows that follow it."""
    if not _READS_DATA.match(statement.bare):
        return statement
    end = _END_OF_DATA.search(script, start + len(statement.text))
    if not end:
        return statement._replace(lacks="its data")
    return statement._replace(text=script[start : end.end()])
