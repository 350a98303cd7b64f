"""This module checks TOML blocks with Python's own parser."""

import contextlib
import re
import tomllib

from arena.judge.observations import Diagnostic, Parsed, Unchecked
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, syntax_error

_ELIDED = Regex(r"(?:^|[=\[{,])[ \t]*(?:\.\.\.|…|<[\w -]+>)", re.MULTILINE)


def _parse(text: str) -> Diagnostic:
    lines = text.split("\n")
    start = 0
    while True:
        rest = "\n".join(lines[start:])
        try:
            tomllib.loads(rest)
            return Parsed(is_fragment=start > 0)
        except RecursionError:
            return Unchecked("it is nested too deeply")
        except tomllib.TOMLDecodeError as error:
            message, _, place = str(error).rpartition(" (at ")
        found = re.match(r"line (\d+)", place)
        line = start + int(found[1]) if found else len(lines)
        # Pages show alternatives by setting one key twice. The second then starts a document of its own.
        is_repeated = message.startswith(("Cannot overwrite", "Cannot declare"))
        sound_lines = _count_sound_lines(lines[start:line]) if is_repeated else 0
        if not sound_lines:
            break
        start += sound_lines
    if _ELIDED.search(text):
        return Unchecked("it leaves parts out")
    if _is_newer(rest):
        return Unchecked("its syntax is newer than TOML 1.0")
    return syntax_error(message, line)


def _count_sound_lines(lines: list[str]) -> int:
    """Return how many lines come before the last statement, which is the only faulty one."""
    for count in reversed(range(len(lines))):
        if "=" in lines[count] or lines[count].lstrip().startswith("["):
            with contextlib.suppress(tomllib.TOMLDecodeError):
                tomllib.loads("\n".join(lines[:count]))
                return count
    return 0


def _is_newer(text: str) -> bool:
    import tomlkit

    try:
        tomlkit.parse(text)
    except tomlkit.exceptions.TOMLKitError:
        return False
    return True


BLOCKS = BlockSupport(parse=lambda texts: [_parse(text) for text in texts])
