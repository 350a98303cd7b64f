"""This module checks JSON blocks with Python's own parser."""

import json
import re

from arena.judge.observations import Diagnostic, Parsed, Unchecked
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, syntax_error

_STRING = r'"(?:[^"\\\n]|\\.)*"'
# Strings come first in each pattern, so that nothing inside one is taken for a comment or a placeholder.
_ASIDE = Regex(rf"({_STRING})|//.*|#.*|/\*(?s:.*?)(?:\*/|\Z)|(\.\.\.|…|<[^<>\n]+>)")
_LAST_COMMA = Regex(rf"({_STRING})|,(?=\s*(?:[}}\]]|\Z))")


def _parse(text: str) -> Diagnostic:
    diagnostic = _parse_as_python_does(text)
    if isinstance(diagnostic, Parsed):
        # Pages do show such output of Python's, so it is no error either.
        constant = re.search(r"NaN|Infinity", re.sub(_STRING, "", _without_comments(text)))
        if constant:
            return Unchecked(f"it has {constant[0]}, which JSON does not allow")
    return diagnostic


def _without_comments(text: str) -> str:
    return _ASIDE.sub(lambda found: found[1] or "", text)


def _parse_as_python_does(text: str) -> Diagnostic:
    error = _find_error(text)
    if not error:
        return Parsed()
    if any(found[2] for found in _ASIDE.finditer(text)):
        return Unchecked("it leaves parts out")
    plain = _without_comments(text)
    if plain != text:
        # JSON with comments allows a trailing comma too.
        plain = _LAST_COMMA.sub(lambda found: found[1] or "", plain)
    members = "{" + plain.rstrip().removesuffix(",") + "}"
    if not _find_error(plain) or not _find_error(members) or _is_sequence(plain):
        return Parsed(is_fragment=True)
    return error


def _find_error(text: str) -> Diagnostic | None:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return syntax_error(error.msg.removesuffix(" at"), error.lineno)
    except RecursionError:
        return Unchecked("it is nested too deeply")
    return None


def _is_sequence(text: str) -> bool:
    """Return whether `text` holds several JSON values, as in JSON Lines."""
    return not _find_error("[" + re.sub(r"(?<=[}\]])\n+(?=[{\[])", ",", text) + "]")


BLOCKS = BlockSupport(parse=lambda texts: [_parse(text) for text in texts])
