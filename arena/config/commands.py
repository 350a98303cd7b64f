"""This module splits a command string as a POSIX shell would, and refuses what only a shell could do."""

import re
import shlex

from arena.config.model import Argv
from arena.regex import Regex

# This matches a quoted string, an escaped character, or an operator that only a shell understands.
_PIECE = Regex(
    r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?P<operator>\|\|?|&&?|>>?|[<;`\n]|\$(?:\w+|\{[^}]*\}?|[(@?]))""",
    re.DOTALL,
)
_ASSIGNMENT = Regex(r"[A-Za-z_]\w*=")


def split(text: str) -> Argv:
    """Return the words of a command, or raise ValueError with a message for the user."""
    text = text.strip()
    assignment = _ASSIGNMENT.match(text)
    if assignment:
        raise ValueError(f'no shell runs, so "{assignment[0]}" sets nothing. Put it in `env`.')
    try:
        return tuple(shlex.split(_PIECE.sub(_prepare_for_shlex, text)))
    except ValueError as error:
        if "quotation" in str(error) or "escaped" in str(error):
            raise ValueError("a quote mark or backslash is left open.") from None
        raise


def _prepare_for_shlex(piece: re.Match[str]) -> str:
    """Return a piece of a command in a form that shlex reads as a shell would. Refuse a shell operator."""
    operator = piece["operator"]
    if operator:
        shown = "line break" if operator == "\n" else f'"{operator}"'
        raise ValueError(
            f"no shell runs, so the unquoted {shown} would not work. Use sh -c '…', or quote it."
        )
    if piece[0].startswith("'"):
        return piece[0]
    in_double_quotes = piece[0].startswith('"')
    return re.sub(r"\\(.)", lambda escape: _unescape(escape, in_double_quotes), piece[0], flags=re.DOTALL)


def _unescape(escape: re.Match[str], in_double_quotes: bool) -> str:
    """Drop a backslash where a shell drops it and shlex would keep it."""
    character = escape[1]
    if character == "\n":
        return ""
    if in_double_quotes and character in "$`":
        return character
    return escape[0]
