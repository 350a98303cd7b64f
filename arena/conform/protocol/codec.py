"""JSON values to payloads and back. Nothing is coerced, and unknown fields are ignored."""

import json
import math
import types
from collections.abc import Callable
from typing import Annotated, Any, Literal, NoReturn, get_args, get_origin

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn

from arena.conform.transcript import clipped


class BadPayload(ValueError):
    """A value that is not of its type. The message names the fields at fault."""


def structure(value: object, kind: Any, where: str) -> Any:
    """`value` as a `kind`. `where` is what a message calls the value, such as "params"."""
    try:
        return _CONVERTER.structure(value, kind)
    except (cattrs.BaseValidationError, BadPayload) as error:
        problems = cattrs.transform_error(error, where, _problem)
    placed = (": ".join(problem.rsplit(" @ ", 1)[::-1]) for problem in problems[:3])
    raise BadPayload("; ".join(placed))


def unstructure(payload: Any) -> dict[str, Any]:
    """Optional fields that are None are left out."""
    value: dict[str, Any] = _CONVERTER.unstructure(payload)
    return value


def _problem(error: BaseException, _: object) -> str:
    return "missing" if isinstance(error, KeyError) else str(error)


def _refuse(expected: str, value: object) -> NoReturn:
    containers: dict[type, str] = {dict: "an object", list: "an array"}
    found = containers.get(type(value)) or clipped(json.dumps(value), 40)
    raise BadPayload(f"expected {expected}, found {found}")


def _scalar(value: object, kind: type) -> object:
    if type(value) is not kind:
        _refuse({str: "a string", bool: "true or false", int: "an integer"}[kind], value)
    return value


def _amount(value: Any, _: object) -> object:
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        _refuse("a number that is not negative", value)
    return value


def _sized_integer(value: object, kind: Any) -> object:
    span = get_args(kind)[1]
    if type(value) is not int or value not in span:
        _refuse(f"an integer from {span.start} to {span.stop - 1}", value)
    return value


def _word(value: object, kind: Any) -> object:
    if value not in get_args(kind):
        _refuse(" or ".join(map(json.dumps, get_args(kind))), value)
    return value


def _array(value: object, kind: Any) -> tuple[object, ...]:
    if not isinstance(value, list):
        _refuse("an array", value)
    return tuple(_CONVERTER.structure(item, get_args(kind)[0]) for item in value)


def _object_hook(kind: type) -> Callable[[Any, Any], object]:
    fields: Callable[[Any, Any], object] = make_dict_structure_fn(kind, _CONVERTER)
    return lambda value, _: fields(value, kind) if isinstance(value, dict) else _refuse("an object", value)


def _is(generic: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) is generic


def _is_tagged_union(kind: Any) -> bool:
    return isinstance(kind, types.UnionType) and all(map(attrs.has, get_args(kind)))


def _tagged(value: object, union: Any) -> object:
    if not isinstance(value, dict):
        _refuse("an object", value)
    words: list[str] = []
    for member in get_args(union):
        tag = attrs.fields(member)[0]
        if value.get(tag.name) in get_args(tag.type):
            return _CONVERTER.structure(value, member)
        words += get_args(tag.type)
    _refuse(f'a "{tag.name}" among {", ".join(words)}', value.get(tag.name))


_CONVERTER = cattrs.Converter(omit_if_default=True, unstruct_collection_overrides={tuple: list})
_CONVERTER.register_structure_hook_factory(attrs.has, _object_hook)
_CONVERTER.register_structure_hook_func(_is_tagged_union, _tagged)
_CONVERTER.register_structure_hook_func(_is(Annotated), _sized_integer)
_CONVERTER.register_structure_hook_func(_is(Literal), _word)
_CONVERTER.register_structure_hook_func(_is(tuple), _array)
_CONVERTER.register_structure_hook(float, _amount)
for _kind in (str, bool, int):
    _CONVERTER.register_structure_hook(_kind, _scalar)
