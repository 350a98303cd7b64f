"""This module edits a project's TOML files as a person would, keeping comments, BOM and line endings."""

import contextlib
import json
import os
import re
import shlex
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from arena.config.globs import is_glob
from arena.config.model import Argv
from arena.disk import write_atomically
from arena.errors import ArenaError
from arena.regex import Regex
from arena.text import one_line

BOM = "\ufeff"
_WIDTH = 110
_BARE_KEY = Regex(r"[A-Za-z0-9_-]+")
_PLAIN_WORD = Regex(r"[\w@%+=:,./{}^-]+", re.ASCII)


def table(header: str, keys: Mapping[str, object], comment: str = "") -> str:
    """Return a table as TOML text. Keys whose value is None are left out."""
    lines = [f"# {line}" for line in textwrap.wrap(one_line(comment), _WIDTH - 2, break_long_words=False)]
    if header:
        lines.append(header)
    for name, value in keys.items():
        if value is None:
            continue
        if name == "preamble" and isinstance(value, Mapping):
            # TOML allows no later `preamble.shell = ...`, which reports suggest, beside an inline table.
            for language, code in value.items():
                lines.append(f"preamble.{key(language)} = {_format_value(code)}")
            continue
        line = f"{key(name)} = {_format_value(value)}"
        if len(line) > _WIDTH and isinstance(value, list | tuple) and len(value) > 1:
            items = "".join(f"  {_format_value(item)},\n" for item in value)
            line = f"{key(name)} = [\n{items}]"
        lines.append(line)
    return "\n".join(lines) + "\n"


def key(name: str) -> str:
    """Return `name` as a TOML key, quoted if it has to be."""
    return name if _BARE_KEY.fullmatch(name) else _format_value(name)


def exactly(file: str) -> str:
    """Return a glob that matches this file and no other."""
    return re.sub(r"[*?\[{]", r"[\g<0>]", file) if is_glob(file) else file


def unique(name: str, taken: Collection[str]) -> str:
    """Return `name`, with a number from 2 up appended if it is already taken."""
    choice = name
    number = 1
    while choice in taken:
        number += 1
        choice = f"{name}-{number}"
    return choice


def commands(argvs: Sequence[Argv]) -> object:
    """Return the simplest TOML value that loads as these commands."""
    if len(argvs) != 1:
        return argvs
    [argv] = argvs
    if all(map(_PLAIN_WORD.fullmatch, argv)) and "=" not in argv[0]:
        return " ".join(argv)
    return argv


def command_line(argv: Argv) -> str:
    """Format a command for a person to read. Placeholders are not quoted."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else shlex.quote(word) for word in argv)


def _format_value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key(name)} = {_format_value(item)}" for name, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def appended(text: str, tables: Sequence[str]) -> str:
    """Return `text` unchanged, followed by `tables` with the same line endings as `text`."""
    gap = ""
    if text.removeprefix(BOM):
        gap = "\n" if text.endswith("\n") else "\n\n"
    return text + (gap + "\n".join(tables)).replace("\n", _detect_line_end(text))


def edited(text: str, change: Callable[[Any], object]) -> str:
    """Return `text` after `change` has edited its TOML document. Comments, BOM and line endings stay."""
    import tomlkit

    body = text.removeprefix(BOM)
    bom = BOM if text.startswith(BOM) else ""
    # tomlkit writes LF, so a CRLF file is edited as LF. One with both kinds keeps each line as it is.
    is_all_crlf = "\r\n" in body and "\n" not in body.replace("\r\n", "")
    if is_all_crlf:
        body = body.replace("\r\n", "\n")
    document = tomlkit.parse(body)
    change(document)
    body = document.as_string()
    if is_all_crlf:
        body = body.replace("\n", "\r\n")
    return bom + body


def extended(text: str, name: str, items: Sequence[str]) -> str:
    """Return `text` with `items` added to the top-level list `name`."""

    import tomlkit

    def extend(document: tomlkit.TOMLDocument) -> None:
        present = document.get(name, [])
        if not isinstance(present, list):
            document[name] = [present, *items]
        elif name in document:
            present.extend(items)
        else:
            document[name] = tomlkit.item(list(items)).multiline(len(_format_value(items)) > _WIDTH - 20)

    return edited(text, extend)


def _detect_line_end(text: str) -> str:
    return "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"


def read(path: Path) -> str:
    """Return a file's text, with its BOM and line ends."""
    return path.read_bytes().decode()


@contextlib.contextmanager
def written(root: Path, files: Mapping[str, str]) -> Iterator[None]:
    """Write `files`, and give them their old text back if the `with` block raises an exception."""
    with contextlib.ExitStack() as undo:
        for name, text in files.items():
            # Write to a symlink's target, so that the symlink stays a symlink.
            path = Path(os.path.realpath(root / name))
            try:
                _write(path, text.encode(), undo)
            except OSError as error:
                raise ArenaError(f"{name}: cannot write it: {error.strerror}. Nothing was changed.") from None
        yield
        undo.pop_all()


def _write(path: Path, content: bytes, undo: contextlib.ExitStack) -> None:
    """Write one file, and add to `undo` whatever reverses that."""
    missing_folders = [parent for parent in path.parents if not os.path.lexists(parent)]
    for folder in reversed(missing_folders):
        folder.mkdir()
        undo.callback(folder.rmdir)
    if path.exists():
        before = path.read_bytes()
        write_atomically(path, content)
        undo.callback(write_atomically, path, before)
    else:
        write_atomically(path, content)
        undo.callback(path.unlink)
