"""This module decodes parsed TOML or JSON into attrs classes, and gives the JSON Schema of what it accepts.

Nothing is coerced: "3" is no integer, and "ab" is no list. A class's annotations say what it takes: scalars,
`Literal`, `StrEnum`, `tuple[X, ...]`, `dict[str, X]`, other classes, `X | None`, `Any`, and unions of classes
whose first field is a `Literal` that tells them apart.
"""

import functools
import json
import math
import types
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import attrs

from arena.errors import did_you_mean

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")
Schema = dict[str, Any]
_UNIONS = (Union, types.UnionType)
# A larger bound would not survive a reader of the schema whose numbers are doubles.
_LARGEST_EXACT = 2**53


class Mismatch(ValueError):
    """A mismatch says what is wrong with a value. Each mistake starts with the keys that lead to it."""

    def __init__(self, *mistakes: str) -> None:
        super().__init__(" ".join(mistakes[:3]))
        self.mistakes = mistakes


def convert_all(items: Iterable[tuple[str, Any]], convert: Callable[[Any], T]) -> list[T]:
    """Convert labelled values, and raise the mistakes of all of them together."""
    values = []
    mistakes = []
    for label, item in items:
        try:
            values.append(convert(item))
        except Mismatch as error:
            mistakes += [f"{label}: {mistake}" for mistake in error.mistakes]
    if mistakes:
        raise Mismatch(*mistakes)
    return values


def label_by_number(items: Iterable[T]) -> Iterable[tuple[str, T]]:
    """Pair each item with the label by which a mistake names it, such as "entry 1"."""
    return ((f"entry {number}", item) for number, item in enumerate(items, 1))


@attrs.frozen(slots=False, eq=False)
class Decoder:
    """A decoder wraps a cattrs converter. It refuses what cattrs would coerce, and collects every mistake."""

    scalars: Mapping[Any, Callable[[Any], object]]
    """Each simple type maps to a function that checks and converts a value, or raises Mismatch."""
    mapping: str
    """Messages call a mapping by this name, such as "a table" or "an object"."""
    closed: bool = False
    """A closed decoder treats an unknown key as a mistake."""
    fields: Callable[[type], Mapping[str, Any]] = attrs.fields_dict

    def decode(self, value: object, kind: Any) -> Any:
        """Return `value` converted to the type `kind`, or raise Mismatch."""
        return self._converter.structure(value, kind)

    def keys(self, table: object, cls: type, mistakes: list[str]) -> dict[str, Any]:
        """Return the keys of `table` that are valid for `cls`, decoded. Add the others to `mistakes`."""
        if not isinstance(table, dict):
            mistakes.extend(self.expected(self.mapping, table).mistakes)
            return {}
        fields = self.fields(cls)
        values = {}
        for name, value in table.items():
            if name in fields:
                try:
                    values[name] = self.decode(value, fields[name].type)
                except Mismatch as error:
                    mistakes.extend(f"{name}: {mistake}" for mistake in error.mistakes)
            elif self.closed:
                mistakes.append(f'unknown key "{name}".{did_you_mean(name, fields)}')
        return values

    def expected(self, what: str, found: object) -> Mismatch:
        """Return the error for a value that is not `what`."""
        if isinstance(found, dict):
            shown = self.mapping
        else:
            shown = json.dumps(found, ensure_ascii=False, default=str)
        if len(shown) > 60:
            shown = shown[:59] + "…"
        return Mismatch(f"expected {what}, found {shown}.")

    @functools.cached_property
    def _converter(self) -> "cattrs.BaseConverter":
        import cattrs  # It is slow to import, and a run with nothing to do decodes nothing.

        converter = cattrs.BaseConverter()
        by_origin: dict[object, Callable[[Any, Any], object]] = {
            Annotated: self._decode_bounded_int,
            Literal: lambda value, kind: _check_choice(value, get_args(kind)),
            tuple: self._decode_list,
            dict: self._decode_dict,
            **dict.fromkeys(_UNIONS, self._decode_union),
        }
        converter.register_structure_hook_func(attrs.has, self._decode_instance)
        converter.register_structure_hook_factory(
            lambda kind: get_origin(kind) in by_origin, lambda kind: by_origin[get_origin(kind)]
        )
        converter.register_structure_hook(
            StrEnum, lambda value, kind: kind(_check_choice(value, tuple(kind)))
        )
        for scalar in self.scalars:
            converter.register_structure_hook(scalar, lambda value, kind: self.scalars[kind](value))
        return converter

    def _decode_bounded_int(self, value: object, kind: Any) -> int:
        span = get_args(kind)[1]
        if type(value) is not int or value not in span:
            raise self.expected(f"an integer from {span.start} to {span.stop - 1}", value)
        return value

    def _decode_list(self, value: object, kind: Any) -> tuple[object, ...]:
        if not isinstance(value, list):
            raise self.expected("a list", value)
        return tuple(convert_all(label_by_number(value), lambda item: self.decode(item, get_args(kind)[0])))

    def _decode_dict(self, value: object, kind: Any) -> dict[str, object]:
        table = self._check_mapping(value)
        items = convert_all(table.items(), lambda item: self.decode(item, get_args(kind)[1]))
        return dict(zip(table, items, strict=True))

    def _decode_union(self, value: object, kind: Any) -> object:
        members = get_args(kind)
        if types.NoneType in members:
            return None if value is None else self.decode(value, members[0])
        # The first field of each class is a Literal, whose value tells the classes apart.
        tag_key = attrs.fields(members[0])[0].name
        class_by_tag = {}
        for cls in members:
            for tag in get_args(attrs.fields(cls)[0].type):
                class_by_tag[tag] = cls
        tag = self._check_mapping(value).get(tag_key)
        try:
            _check_choice(tag, tuple(class_by_tag))
        except Mismatch as error:
            raise Mismatch(f"{tag_key}: {error}") from None
        return self._decode_instance(value, class_by_tag[tag])

    def _decode_instance(self, value: object, cls: type) -> object:
        table = self._check_mapping(value)
        mistakes: list[str] = []
        values = self.keys(table, cls, mistakes)
        mistakes += [f'missing key "{name}".' for name in required_keys(cls) if name not in table]
        if mistakes:
            raise Mismatch(*mistakes)
        return cls(**values)

    def _check_mapping(self, value: object) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise self.expected(self.mapping, value)
        return value


def _check_choice(value: object, choices: tuple[str, ...]) -> object:
    if value not in choices:
        word = str(value)[:60]
        raise Mismatch(f'unknown value "{word}".{did_you_mean(word, choices)}')
    return value


def required_keys(cls: type) -> list[str]:
    return [field.name for field in attrs.fields(cls) if field.default is attrs.NOTHING]


def _make_json_check(what: str, accepts: Callable[[Any], bool]) -> Callable[[Any], object]:
    def check(value: object) -> object:
        if not accepts(value):
            raise JSON.expected(what, value)
        return value

    return check


JSON: Decoder = Decoder(
    {
        str: _make_json_check("a string", lambda value: type(value) is str),
        bool: _make_json_check("true or false", lambda value: type(value) is bool),
        int: _make_json_check("an integer", lambda value: type(value) is int),
        float: _make_json_check(
            "a number that is not negative",
            lambda value: type(value) in (int, float) and 0 <= value < math.inf,
        ),
    },
    "an object",
)
"""This decoder ignores unknown keys. A `float` is an amount, such as seconds or dollars."""


@attrs.frozen
class Schemas:
    """This class makes the JSON Schema of any type that a `Decoder` accepts."""

    scalars: Mapping[Any, Schema]
    """Each simple type maps to its schema. NoneType is among them only if the format has a null."""
    of_class: Callable[[type], Schema]
    """This gives a class's schema, which is usually `self.object(cls)` with more rules, or a reference."""
    fields: Callable[[type], Mapping[str, Any]] = attrs.fields_dict

    def of(self, kind: Any) -> Schema:
        if kind in self.scalars:
            return self.scalars[kind]
        origin = get_origin(kind)
        arguments = get_args(kind)
        if origin is Annotated:
            span = arguments[1]
            if span.stop > _LARGEST_EXACT:
                return {"type": "integer", "minimum": span.start, "format": "uint64"}
            return {"type": "integer", "minimum": span.start, "maximum": span.stop - 1}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is tuple:
            return {"type": "array", "items": self.of(arguments[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if origin in _UNIONS:
            members = []
            for member in arguments:
                if member is not types.NoneType or member in self.scalars:
                    members.append(self.of(member))
            return {"oneOf": members} if len(members) > 1 else members[0]
        return self.of_class(kind)

    def object(self, cls: type) -> Schema:
        """Return the schema of an attrs class, with a property for each field."""
        properties = {}
        for name, field in self.fields(cls).items():
            properties[name] = dict(self.of(field.type))
            if field.metadata:
                properties[name]["description"] = field.metadata["help"]
        required = required_keys(cls)
        return {"description": cls.__doc__, "type": "object", "required": required, "properties": properties}
