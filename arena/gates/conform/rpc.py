"""This module defines the harness protocol's JSON-RPC envelope, its methods, and its JSON Schema."""

import hashlib
import json
import math
import types
from collections import deque
from typing import Any, Literal

import attrs

from arena.decoding import JSON, Mismatch, Schema, Schemas
from arena.gates.conform import payloads
from arena.gates.conform.kit import Violated, Violation, clipped
from arena.regex import Regex

LINE_LIMIT = 2**20
UNSUPPORTED_VERSION = -32001
UNKNOWN_METHOD = -32601
BAD_PARAMS = -32602
_MAX_DEPTH = 127
_LONE_SURROGATE = Regex(r"[\ud800-\udfff]")
_ABSENT = {"type": "null"}
_SCALARS: dict[Any, Schema] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number", "minimum": 0},
    types.NoneType: _ABSENT,
}


@attrs.frozen
class Method:
    """A method has a direction and payload types. A method without a result type is a notification."""

    direction: Literal["control_plane_to_harness", "harness_to_control_plane"]
    params: Any
    result: Any = None

    @property
    def kind(self) -> str:
        if self.result:
            return "request"
        return "notification"


METHODS = {
    "initialize": Method("control_plane_to_harness", payloads.InitializeParams, payloads.InitializeResult),
    "unit/start": Method("control_plane_to_harness", payloads.WorkOrder, payloads.Empty),
    "unit/halt": Method("control_plane_to_harness", payloads.Empty, payloads.Empty),
    "unit/resume": Method("control_plane_to_harness", payloads.Empty, payloads.Empty),
    "unit/abandon": Method("control_plane_to_harness", payloads.Empty, payloads.Empty),
    "gate/request": Method("harness_to_control_plane", payloads.GateRequest, payloads.GateReply),
    "unit/event": Method("harness_to_control_plane", payloads.Event),
    "unit/result": Method("harness_to_control_plane", payloads.UnitResult),
}


@attrs.frozen
class Message:
    """A message is a request (id and method), a notification (method) or a response (id, and an answer)."""

    jsonrpc: str
    id: payloads.U64 | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: payloads.RpcError | None = None

    @property
    def kind(self) -> str:
        if self.method is None:
            return "response"
        if self.id is None:
            return "notification"
        return "request"

    def __str__(self) -> str:
        if self.method is None:
            return f"a response to id {self.id}"
        return clipped(self.method, 80)

    def line(self) -> str:
        return json.dumps(encode(self), separators=(",", ":"))


def call(method: str, params: object, id: int | None = None) -> Message:
    return Message("2.0", id, method, params=encode(params))


def response(id: int | None, result: object) -> Message:
    return Message("2.0", id, result=encode(result))


def refusal(id: int | None, code: int, why: str) -> Message:
    return Message("2.0", id, error=payloads.RpcError(code, why))


def compatible(version: str) -> bool:
    return version.partition(".")[0] == payloads.VERSION.partition(".")[0]


def encode(payload: Any) -> dict[str, Any]:
    """Convert a payload to a JSON object. Optional fields that are None are left out."""

    def as_list(_: object, __: object, value: object) -> object:
        if isinstance(value, tuple):
            return list(value)
        return value

    return attrs.asdict(payload, filter=lambda _, value: value is not None, value_serializer=as_list)


def parse(line: bytes) -> Message:
    """Parse a line, or raise Violated: Malformed if it is no message, InvalidMessage for a wrong shape."""
    try:
        message: Message = JSON.decode(_load(line.decode()), Message)
    except Mismatch as error:
        raise Violated(Violation.MALFORMED, f"wrote a line that is no message: {error}") from None
    except (ValueError, RecursionError) as error:
        what = "UTF-8" if isinstance(error, UnicodeDecodeError) else "JSON"
        text = clipped(line.decode(errors="backslashreplace"), 80)
        raise Violated(Violation.MALFORMED, f"wrote a line that is not {what}: {text}") from None
    problem = _check_shape(message)
    if problem:
        raise Violated(Violation.INVALID_MESSAGE, f"sent {problem}")
    return message


def _load(text: str) -> object:
    """Read JSON as strictly as serde_json does, since control planes are written in Rust."""
    keys: list[str] = []

    def note_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
        # The envelope is the last object to be closed, so its keys are the ones that remain.
        keys[:] = (key for key, _ in pairs)
        return dict(pairs)

    value = json.loads(
        text,
        object_pairs_hook=note_keys,
        parse_int=_parse_integer,
        parse_float=_parse_finite,
        parse_constant=_parse_finite,
    )
    for key in attrs.fields_dict(Message):
        if keys.count(key) > 1:
            raise Mismatch(f'"{key}" is given twice.')
    _check_nested(value, 1)
    return value


def _parse_integer(text: str) -> float:
    """Parse a JSON integer. As in Rust's serde_json, `-0` is a float, so integer fields refuse it."""
    if text == "-0":
        return -0.0
    return int(text)


def _parse_finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise Mismatch(f"{clipped(text, 40)} is no number that a double can hold.")
    return number


def _check_nested(value: object, depth: int) -> None:
    if isinstance(value, str):
        half = _LONE_SURROGATE.search(value)
        if half:
            raise Mismatch(f"a string has the lone surrogate {half[0]!a}, perhaps half of an emoji.")
    if isinstance(value, dict | list):
        if depth > _MAX_DEPTH:
            raise Mismatch(f"it is nested more than {_MAX_DEPTH} deep.")
        items = list(value)
        if isinstance(value, dict):
            items += value.values()
        for item in items:
            _check_nested(item, depth + 1)


def _check_shape(message: Message) -> str:
    answers = (message.result is not None) + (message.error is not None)
    if message.jsonrpc != "2.0":
        return 'a message whose "jsonrpc" is not "2.0"'
    if message.method is not None:
        if answers:
            return "a message with both a method and a result or an error"
        return ""
    if message.id is None:
        return "a message with neither a method nor an id"
    if answers == 1:
        return ""
    return f"{message} without exactly one of a result and an error"


class LineBuffer:
    """A line buffer cuts a byte stream into lines.

    Its memory is bounded, provided that `feed` is called only after `take` has returned None.
    """

    def __init__(self) -> None:
        self.ended = False
        self._whole: deque[bytes] = deque()
        self._partial = b""

    def feed(self, chunk: bytes) -> None:
        """Add a chunk of the stream. An empty chunk is the end of the stream, which ends a line too."""
        self.ended = not chunk
        *whole, self._partial = (self._partial + (chunk or b"\n")).split(b"\n")
        self._whole.extend(line for line in whole if line.strip() or len(line) > LINE_LIMIT)

    def take(self) -> bytes | None:
        """Return the next line that is not blank, if one is complete."""
        line = self._whole.popleft() if self._whole else None
        if len(line or self._partial) > LINE_LIMIT:
            raise Violated(Violation.MALFORMED, f"wrote a line of more than {LINE_LIMIT // 2**20} MiB")
        return line


def schema() -> Schema:
    """Return the JSON Schema of one message.

    A response does not name its method, so the key `methods` gives the exact result of each.
    """
    definitions: dict[str, Schema] = {}

    def reference(cls: type) -> Schema:
        definitions[cls.__name__] = schemas.object(cls)
        return {"$ref": f"#/$defs/{cls.__name__}"}

    schemas = Schemas(_SCALARS, reference)
    id = schemas.of(payloads.U64)
    methods = {name: _describe_method(method, schemas) for name, method in METHODS.items()}
    calls = []
    for name, row in methods.items():
        members = {"method": {"const": name}, "params": row["params"]}
        if row["result"]:
            members["id"] = id
        calls.append(_make_envelope_schema(**members))
    responses = [
        _make_envelope_schema(id=id, result={"type": "object"}),
        _make_envelope_schema(id=id, error=schemas.of(payloads.RpcError)),
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Harness protocol",
        "description": "One JSON-RPC 2.0 message between a control plane and a harness.",
        "protocol_version": payloads.VERSION,
        "methods": methods,
        "oneOf": [*calls, *responses],
        "$defs": dict(sorted(definitions.items())),
    }


def digest(document: object) -> str:
    """Return the SHA-256 of a document's canonical form, which is compact UTF-8 JSON with sorted keys."""
    text = json.dumps(document, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _describe_method(method: Method, schemas: Schemas) -> Schema:
    return {
        "direction": method.direction,
        "kind": method.kind,
        "params": schemas.of(method.params),
        "result": method.result and schemas.of(method.result),
    }


def _make_envelope_schema(**members: Schema) -> Schema:
    absent = dict.fromkeys(("id", "method", "result", "error"), _ABSENT)
    properties = {"jsonrpc": {"const": "2.0"}, **absent, **members}
    return {"type": "object", "required": ["jsonrpc", *members], "properties": properties}
