"""The forms in which TOML can give each of the model's types."""

import posixpath
import re
import sys
from collections.abc import Callable
from typing import Any

import attrs

from arena.config import commands
from arena.config.model import (
    NAME,
    NAME_RULE,
    Commands,
    Duration,
    Name,
    Names,
    Overrides,
    Paths,
    Pattern,
    Seconds,
    Setting,
    Size,
    declared_keys,
)
from arena.decoding import Decoder, Mismatch, each, numbered

DURATION = r"([0-9]{1,12}(\.[0-9]+)?) ?([smhd])"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _string(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise expected("a string" if not isinstance(value, str) else "a string without NUL", value)
    return value


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise expected("true or false", value)
    return value


def _count(value: object) -> int:
    if type(value) is not int or value < 1:
        raise expected("a positive whole number", value)
    return value


def _seconds(value: Any) -> float:
    if type(value) not in (int, float) or not 0 < value <= sys.float_info.max:
        raise expected("a positive number of seconds", value)
    return float(value)


def _duration(value: Any) -> float:
    if type(value) in (int, float) and 0 <= value <= sys.float_info.max:
        return float(value)
    written = re.fullmatch(DURATION, value) if isinstance(value, str) else None
    if not written:
        raise expected('a number of seconds, or a time such as "90s", "30m", "12h" or "7d"', value)
    return float(written[1]) * _UNIT_SECONDS[written[3]]


def _name(value: object) -> str:
    if not NAME.fullmatch(name := _string(value)):
        raise expected(NAME_RULE, value)
    return name


def _names(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return (_name(value),)
    if not isinstance(value, list) or not value:
        raise expected("a name or a list of names", value)
    return tuple(each(numbered(value), _name))


def _pattern(value: object) -> str:
    try:
        return re.compile(_string(value)).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise expected(f"a regular expression ({getattr(error, 'msg', error)})", value) from None


def _setting(value: object) -> tuple[str, ...]:
    if isinstance(value, bool):
        return ("yes" if value else "no",)
    if isinstance(value, int | float):
        return (str(value),)
    if isinstance(value, str):
        return (_line(value),)
    if not isinstance(value, list):
        raise expected("a string, a number, a boolean or a list of strings", value)
    return tuple(each(numbered(value), _line))


def _line(value: object) -> str:
    line = _string(value)
    if "\n" in line:
        raise expected("one line", value)
    return line


def _size(value: Any) -> tuple[int, ...]:
    sides = value
    if isinstance(value, str) and (written := re.fullmatch(r"([0-9]{1,5})x([0-9]{1,5})", value)):
        sides = [int(side) for side in written.groups()]
    if (
        not isinstance(sides, list)
        or [type(side) is int and 0 < side <= 10_000 for side in sides] != [True] * 2
    ):
        raise expected('columns and lines, as "120x40" or [120, 40]', value)
    return tuple(sides)


def _path(value: object) -> str:
    if not (path := _string(value)):
        raise expected("a path", value)
    return posixpath.normpath(path)


def _paths(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return (_path(value),)
    if not isinstance(value, list):
        raise expected("a path or a list of paths", value)
    return tuple(each(numbered(value), _path))


def _argv(value: object) -> tuple[str, ...]:
    if not isinstance(value, str | list):
        raise expected("a command: a string, a list of words, or a list of such lists", value)
    try:
        argv = commands.split(_string(value)) if isinstance(value, str) else each(numbered(value), _string)
    except ValueError as error:
        raise Mismatch(str(error)) from None
    if not argv or not argv[0]:
        raise expected("a command", value)
    return tuple(argv)


def _commands(value: object) -> tuple[tuple[str, ...], ...]:
    if isinstance(value, list) and all(isinstance(item, list) for item in value):
        return tuple(each(numbered(value), _argv))
    return (_argv(value),)


def _override(value: object, cls: type) -> dict[str, Any]:
    mistakes: list[str] = []
    values = structure_keys(value, cls, mistakes)
    mistakes += [
        f'"{name}" cannot be overridden.' for name in ("each", "exclude", "overrides") if name in values
    ]
    if values.get("run") == ():
        mistakes.append("run: expected at least one entry, found [].")
    if mistakes:
        raise Mismatch(*mistakes)
    return values


def _overrides(value: object, cls: type) -> dict[str, dict[str, Any]]:
    if not isinstance(value, dict):
        raise expected("a table", value)
    fields = each(
        ((f'"{glob}"', table) for glob, table in value.items()), lambda table: _override(table, cls)
    )
    return dict(zip(map(posixpath.normpath, value), fields, strict=True))


_SCALARS: dict[Any, Callable[[Any], object]] = {
    str: _string,
    int: _count,
    bool: _boolean,
    Commands: _commands,
    Name: _name,
    Names: _names,
    Paths: _paths,
    Pattern: _pattern,
    Seconds: _seconds,
    Duration: _duration,
    Setting: _setting,
    Size: _size,
}
_TOML = Decoder(_SCALARS, "a table", closed=True, fields=declared_keys)
expected = _TOML.expected


def structure_keys(table: object, cls: type, mistakes: list[str]) -> dict[str, Any]:
    """As `Decoder.keys`. The `overrides` of a table have that table's own keys."""
    scalars = _SCALARS | {Overrides: lambda value: _overrides(value, cls)}
    return attrs.evolve(_TOML, scalars=scalars).keys(table, cls, mistakes)
