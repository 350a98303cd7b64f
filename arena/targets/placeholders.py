"""`{{name}}` in commands, `env` and `cwd`. What is filled in is never read for placeholders itself."""

import re
from collections.abc import Iterable, Mapping

from arena.errors import did_you_mean

_PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_][\w-]*)\s*\}\}")


def fill(text: str, values: Mapping[str, str]) -> str:
    if "{{" not in text:
        return text
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def used(texts: Iterable[str]) -> set[str]:
    return {name for text in texts if "{{" in text for name in _PLACEHOLDER.findall(text)}


def unknown(texts: Iterable[str], valid: Iterable[str]) -> list[str]:
    """A mistake for each placeholder in `texts` that is not valid there."""
    names = set(valid)
    return [
        f'unknown placeholder "{{{{{name}}}}}".{did_you_mean(name, names)}'
        for name in sorted(used(texts) - names)
    ]
