"""This module checks a TOML value against one of the model's types, and converts it.

A type may have several forms.
"""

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
from arena.decoding import Decoder, Mismatch, convert_all, label_by_number

DURATION = r"([0-9]{1,12}(\.[0-9]+)?) ?([smhd])"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _parse_string(value: object) -> str:
    if not isinstance(value, str):
        raise expected("a string", value)
    if "\0" in value:
        raise expected("a string without NUL", value)
    return value


def _parse_boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise expected("true or false", value)
    return value


def _parse_count(value: object) -> int:
    if type(value) is not int or value < 1:
        raise expected("a positive whole number", value)
    return value


def _parse_seconds(value: Any) -> float:
    if type(value) not in (int, float) or not 0 < value <= sys.float_info.max:
        raise expected("a positive number of seconds", value)
    return float(value)


def _parse_duration(value: Any) -> float:
    if type(value) in (int, float) and 0 <= value <= sys.float_info.max:
        return float(value)
    written = re.fullmatch(DURATION, value) if isinstance(value, str) else None
    if not written:
        raise expected('a number of seconds, or a time such as "90s", "30m", "12h" or "7d"', value)
    return float(written[1]) * _UNIT_SECONDS[written[3]]


def _parse_name(value: object) -> str:
    name = _parse_string(value)
    if not NAME.fullmatch(name):
        raise expected(NAME_RULE, value)
    return name


def _parse_names(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return (_parse_name(value),)
    if not isinstance(value, list) or not value:
        raise expected("a name or a list of names", value)
    return tuple(convert_all(label_by_number(value), _parse_name))


def _parse_pattern(value: object) -> str:
    try:
        return re.compile(_parse_string(value)).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise expected(f"a regular expression ({getattr(error, 'msg', error)})", value) from None


def _parse_setting(value: object) -> tuple[str, ...]:
    if isinstance(value, bool):
        return ("yes" if value else "no",)
    if isinstance(value, int | float):
        return (str(value),)
    if isinstance(value, str):
        return (_parse_line(value),)
    if not isinstance(value, list):
        raise expected("a string, a number, a boolean or a list of strings", value)
    return tuple(convert_all(label_by_number(value), _parse_line))


def _parse_line(value: object) -> str:
    line = _parse_string(value)
    if "\n" in line:
        raise expected("one line", value)
    return line


def _parse_size(value: Any) -> tuple[int, ...]:
    sides = value
    if isinstance(value, str):
        written = re.fullmatch(r"([0-9]{1,5})x([0-9]{1,5})", value)
        if written:
            sides = [int(written[1]), int(written[2])]
    is_pair = isinstance(sides, list) and len(sides) == 2
    if not is_pair or not all(type(side) is int and 0 < side <= 10_000 for side in sides):
        raise expected('columns and lines, as "120x40" or [120, 40]', value)
    return tuple(sides)


def _parse_path(value: object) -> str:
    path = _parse_string(value)
    if not path:
        raise expected("a path", value)
    return posixpath.normpath(path)


def _parse_paths(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return (_parse_path(value),)
    if not isinstance(value, list):
        raise expected("a path or a list of paths", value)
    return tuple(convert_all(label_by_number(value), _parse_path))


def _parse_argv(value: object) -> tuple[str, ...]:
    if not isinstance(value, str | list):
        raise expected("a command: a string, a list of words, or a list of such lists", value)
    try:
        if isinstance(value, str):
            argv = commands.split(_parse_string(value))
        else:
            argv = tuple(convert_all(label_by_number(value), _parse_string))
    except ValueError as error:
        raise Mismatch(str(error)) from None
    if not argv or not argv[0]:
        raise expected("a command", value)
    return argv


def _parse_commands(value: object) -> tuple[tuple[str, ...], ...]:
    if isinstance(value, list) and all(isinstance(item, list) for item in value):
        return tuple(convert_all(label_by_number(value), _parse_argv))
    return (_parse_argv(value),)


def _parse_override(value: object, cls: type) -> dict[str, Any]:
    mistakes: list[str] = []
    values = structure_keys(value, cls, mistakes)
    for name in ("each", "exclude", "overrides"):
        if name in values:
            mistakes.append(f'"{name}" cannot be overridden.')
    if values.get("run") == ():
        mistakes.append("run: expected at least one entry, found [].")
    if mistakes:
        raise Mismatch(*mistakes)
    return values


def _parse_overrides(value: object, cls: type) -> dict[str, dict[str, Any]]:
    if not isinstance(value, dict):
        raise expected("a table", value)
    labelled = [(f'"{glob}"', table) for glob, table in value.items()]
    fields = convert_all(labelled, lambda table: _parse_override(table, cls))
    return dict(zip(map(posixpath.normpath, value), fields, strict=True))


_SCALARS: dict[Any, Callable[[Any], object]] = {
    str: _parse_string,
    int: _parse_count,
    bool: _parse_boolean,
    Commands: _parse_commands,
    Name: _parse_name,
    Names: _parse_names,
    Paths: _parse_paths,
    Pattern: _parse_pattern,
    Seconds: _parse_seconds,
    Duration: _parse_duration,
    Setting: _parse_setting,
    Size: _parse_size,
}
_TOML = Decoder(_SCALARS, "a table", closed=True, fields=declared_keys)
expected = _TOML.expected


def structure_keys(table: object, cls: type, mistakes: list[str]) -> dict[str, Any]:
    """Return the valid keys of a TOML table for `cls`, converted, and add the others to `mistakes`.

    The `overrides` of a table take that table's own keys.
    """
    scalars = _SCALARS | {Overrides: lambda value: _parse_overrides(value, cls)}
    return attrs.evolve(_TOML, scalars=scalars).keys(table, cls, mistakes)
