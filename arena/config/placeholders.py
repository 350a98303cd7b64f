"""This module fills in placeholders such as `{{name}}`. It never searches a filled-in value for more.

Explained as `placeholders`: What `{{name}}` and its like stand for.

Placeholders are filled in after a command is split, so a value with a space stays one word. They work in
commands, `env`, `cwd`, `outputs` and `expect`.

- `{{build}}`: the artifact's own directory under `.arena/`, emptied before its build.
- `{{shared}}`: the worktree's directory under `.arena/`, kept between runs.
- `{{worktree}}`, `{{here}}`: the worktree's root; the BUILD file's directory, for your own helper files.
- `{{name}}`: the name of the artifact or step.
- `{{python}}`: the Python that runs the arena.
- `{{adapters}}`: the directory of the pytest plugin.
- `{{file}}`, `{{dir}}`, `{{dirname}}`, `{{stem}}`, `{{ext}}`, `{{slug}}`: for the match
  `examples/layout/main.go`: that path, `examples/layout`, `layout`, `main`, `go` and `examples-layout-main`.

Those of a match also work in `name`, `runs`, `inputs`, `sources`, `dependencies` and `tags`.
"""

from collections.abc import Iterable, Mapping

from arena.errors import did_you_mean
from arena.regex import Regex

_PLACEHOLDER = Regex(r"\{\{\s*([A-Za-z_][\w-]*)\s*\}\}")
_UNCLOSED = Regex(r"\{\{(\w+)\}(?!\})")


def fill(text: str, values: Mapping[str, str]) -> str:
    """Return `text` with its placeholders filled in. One that `values` lacks is left as it is."""
    if "{{" not in text:
        return text
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def used(texts: Iterable[str]) -> set[str]:
    """Return the names of the placeholders in `texts`."""
    names: set[str] = set()
    for text in texts:
        if "{{" in text:
            names.update(_PLACEHOLDER.findall(text))
    return names


def unknown(texts: Iterable[str], valid: Iterable[str]) -> list[str]:
    """Return a message for each placeholder in `texts` that is not valid there, or is left open."""
    valid_names = set(valid)
    with_braces = [text for text in texts if "{{" in text]
    unclosed = set()
    for text in with_braces:
        for found in _UNCLOSED.finditer(text):
            if found[1] in valid_names:
                unclosed.add(found[0])
    mistakes = [f'"{text}" lacks a closing brace.' for text in sorted(unclosed)]
    for name in sorted(used(with_braces) - valid_names):
        mistakes.append(f'unknown placeholder "{{{{{name}}}}}".{did_you_mean(name, valid_names)}')
    return mistakes
