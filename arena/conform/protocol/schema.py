"""The protocol's JSON Schema, generated from its types, and the digest that pins it."""

import hashlib
import json
import types
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import attrs

from arena.conform.protocol import payloads
from arena.conform.protocol.rpc import METHODS, Method

Schema = dict[str, Any]

_ABSENT = {"type": "null"}
_SCALARS: dict[Any, Schema] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number", "minimum": 0},
    types.NoneType: _ABSENT,
}
# A larger bound would not survive a reader whose numbers are doubles, and its digest would differ.
_LARGEST_EXACT = 2**53


def schema() -> Schema:
    """Validates one message. A response does not name its method, so `methods` gives the exact result."""
    definitions: dict[str, Schema] = {}
    id = _of(payloads.U64, definitions)
    methods = {name: _row(method, definitions) for name, method in METHODS.items()}
    calls = [
        _envelope(method={"const": name}, params=row["params"], **({"id": id} if row["result"] else {}))
        for name, row in methods.items()
    ]
    responses = [
        _envelope(id=id, result={"type": "object"}),
        _envelope(id=id, error=_of(payloads.RpcError, definitions)),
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
    """The SHA-256 of the canonical form: compact UTF-8 JSON with sorted keys."""
    text = json.dumps(document, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _row(method: Method, definitions: dict[str, Schema]) -> Schema:
    return {
        "direction": method.direction,
        "kind": method.kind,
        "params": _of(method.params, definitions),
        "result": method.result and _of(method.result, definitions),
    }


def _envelope(**members: Schema) -> Schema:
    absent = dict.fromkeys(("id", "method", "result", "error"), _ABSENT)
    properties = {"jsonrpc": {"const": "2.0"}, **absent, **members}
    return {"type": "object", "required": ["jsonrpc", *members], "properties": properties}


def _of(kind: Any, definitions: dict[str, Schema]) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        span = arguments[1]
        maximum = {"maximum": span.stop - 1} if span.stop <= _LARGEST_EXACT else {"format": "uint64"}
        return {"type": "integer", "minimum": span.start, **maximum}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return {"type": "array", "items": _of(arguments[0], definitions)}
    if origin in (Union, types.UnionType):
        return {"oneOf": [_of(member, definitions) for member in arguments]}
    if kind in _SCALARS:
        return _SCALARS[kind]
    definitions[kind.__name__] = _object(kind, definitions)
    return {"$ref": f"#/$defs/{kind.__name__}"}


def _object(kind: type, definitions: dict[str, Schema]) -> Schema:
    fields = attrs.fields(kind)
    properties = {
        field.name: _of(field.type, definitions)
        | ({"description": field.metadata["help"]} if field.metadata else {})
        for field in fields
    }
    required = [field.name for field in fields if field.default is attrs.NOTHING]
    return {"description": kind.__doc__, "type": "object", "required": required, "properties": properties}
