"""The JSON-RPC envelope, one object a line, and the table of methods."""

import json
from typing import Any, Literal, NoReturn

import attrs

from arena.conform.protocol import payloads
from arena.conform.protocol.codec import BadPayload, structure, unstructure
from arena.conform.transcript import clipped
from arena.conform.violations import Violated, Violation

LINE_LIMIT = 2**20
UNSUPPORTED_VERSION, UNKNOWN_METHOD, BAD_PARAMS = -32001, -32601, -32602


@attrs.frozen
class Method:
    """A method without a result is a notification."""

    direction: Literal["control_plane_to_harness", "harness_to_control_plane"]
    params: Any
    result: Any = None

    @property
    def kind(self) -> str:
        return "request" if self.result else "notification"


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
    """A request (id and method), a notification (method) or a response (id, and a result or an error)."""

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
        return "notification" if self.id is None else "request"

    def __str__(self) -> str:
        return f"a response to id {self.id}" if self.method is None else clipped(self.method, 80)

    def line(self) -> str:
        return json.dumps(unstructure(self), separators=(",", ":"))


def call(method: str, params: object, id: int | None = None) -> Message:
    return Message("2.0", id, method, params=unstructure(params))


def response(id: int | None, result: object) -> Message:
    return Message("2.0", id, result=unstructure(result))


def refusal(id: int | None, code: int, why: str) -> Message:
    return Message("2.0", id, error=payloads.RpcError(code, why))


def compatible(version: str) -> bool:
    return version.partition(".")[0] == payloads.VERSION.partition(".")[0]


def parse(line: bytes) -> Message:
    """Raises Violated: Malformed for what is no message, InvalidMessage for one of no valid shape."""
    try:
        message: Message = structure(json.loads(line.decode(), parse_constant=_not_json), Message, "message")
    except BadPayload as error:
        raise Violated(Violation.MALFORMED, f"wrote a line that is no message: {error}") from None
    except (ValueError, RecursionError) as error:
        what = "UTF-8" if isinstance(error, UnicodeDecodeError) else "JSON"
        text = clipped(line.decode(errors="backslashreplace"), 80)
        raise Violated(Violation.MALFORMED, f"wrote a line that is not {what}: {text}") from None
    if problem := _shape_problem(message):
        raise Violated(Violation.INVALID_MESSAGE, f"sent {problem}")
    return message


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)


def _shape_problem(message: Message) -> str:
    answers = (message.result is not None) + (message.error is not None)
    if message.jsonrpc != "2.0":
        return 'a message whose "jsonrpc" is not "2.0"'
    if message.method is not None:
        return "a message with both a method and a result or an error" if answers else ""
    if message.id is None:
        return "a message with neither a method nor an id"
    return "" if answers == 1 else f"{message} without exactly one of a result and an error"
