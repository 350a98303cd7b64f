"""This module checks TOML blocks with Python's own parser."""

import re
import tomllib

from arena.judge.observations import Diagnostic, Parsed, Unchecked
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, syntax_error

_ELIDED = Regex(r"(?:^|[=\[{,])[ \t]*(?:\.\.\.|…|<[\w -]+>)", re.MULTILINE)


def _parse(text: str) -> Diagnostic:
    try:
        tomllib.loads(text)
    except RecursionError:
        return Unchecked("it is nested too deeply")
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        # Pages show alternatives by setting one key twice.
        if message.startswith(("Cannot overwrite", "Cannot declare")):
            return Parsed(is_fragment=True)
        if _ELIDED.search(text):
            return Unchecked("it leaves parts out")
        if _is_newer(text):
            return Unchecked("its syntax is newer than TOML 1.0")
        line = re.match(r"line (\d+)", place)
        return syntax_error(message, int(line[1]) if line else text.count("\n") + 1)
    return Parsed()


def _is_newer(text: str) -> bool:
    import tomlkit

    try:
        tomlkit.parse(text)
    except tomlkit.exceptions.TOMLKitError:
        return False
    return True


BLOCKS = BlockSupport(parse=lambda texts: [_parse(text) for text in texts])
