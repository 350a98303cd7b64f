"""Split a command string as a POSIX shell would, and refuse what only a real shell could do."""

import re
import shlex

from arena.config.model import Argv

_PIECE = re.compile(
    r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?P<operator>\|\|?|&&?|>>?|[<;`\n]|\$(?:\w+|\{[^}]*\}?|[(@?]))""",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def split(text: str) -> Argv:
    """Raises ValueError with a message for the user."""
    text = text.strip()
    if assignment := _ASSIGNMENT.match(text):
        raise ValueError(f'no shell runs, so "{assignment[0]}" sets nothing. Put it in `env`.')
    try:
        return tuple(shlex.split(_PIECE.sub(_for_shlex, text)))
    except ValueError as error:
        if "quotation" in str(error) or "escaped" in str(error):
            raise ValueError("a quote mark or backslash is left open.") from None
        raise


def _for_shlex(piece: re.Match[str]) -> str:
    if operator := piece["operator"]:
        shown = "line break" if operator == "\n" else f'"{operator}"'
        raise ValueError(
            f"no shell runs, so the unquoted {shown} would not work. Use sh -c '…', or quote it."
        )
    if piece[0].startswith("'"):
        return piece[0]
    # shlex keeps these backslashes where a shell drops them.
    return re.sub(r"\\(.)", lambda pair: _unescaped(pair, piece[0][0] == '"'), piece[0], flags=re.DOTALL)


def _unescaped(pair: re.Match[str], quoted: bool) -> str:
    if pair[1] == "\n":
        return ""
    return pair[1] if quoted and pair[1] in "$`" else pair[0]
