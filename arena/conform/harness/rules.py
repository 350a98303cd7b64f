"""The rules that need no clock: what a message may hold, and how a unit may end."""

from typing import Any

from arena.conform.protocol import payloads, rpc
from arena.conform.protocol.codec import BadPayload, structure
from arena.conform.violations import Violated, Violation


def params_of(message: rpc.Message) -> Any:
    """The payload of a request or notification that a harness sent."""
    method = rpc.METHODS.get(message.method or "")
    if method is None:
        raise Violated(Violation.UNKNOWN_METHOD, f'sent "{message}", which is not in the protocol')
    if method.direction != "harness_to_control_plane":
        raise Violated(Violation.UNKNOWN_METHOD, f"sent {message}, which only a control plane sends")
    if method.kind != message.kind:
        raise Violated(Violation.UNKNOWN_METHOD, f"sent {message} as a {message.kind}, not a {method.kind}")
    return _payload(message.params, method.params, "params", f"sent a bad {message}")


def result_of(response: rpc.Message, method: str) -> Any:
    return _payload(response.result, rpc.METHODS[method].result, "result", f"answered {method} badly")


def _payload(value: object, kind: Any, where: str, complaint: str) -> Any:
    try:
        return structure(value, kind, where)
    except BadPayload as error:
        raise Violated(Violation.INVALID_RESULT, f"{complaint}: {error}") from None


def refused(method: str, error: payloads.RpcError) -> str:
    return f"refused {method} with error {error.code} ({error.message})"


def check_result(result: payloads.UnitResult, *, owes_metric: bool) -> None:
    if result.outcome == "pr_open" and result.evidence is None:
        raise Violated(Violation.INVALID_RESULT, "ended pr_open without evidence")
    if result.outcome == "failed" and result.failure is None:
        raise Violated(Violation.INVALID_RESULT, "ended failed without a failure")
    if owes_metric and result.outcome != "failed":
        detail = f"declares metering usd, and ended {result.outcome} without a metric"
        raise Violated(Violation.METERING_DECLARED_BUT_SILENT, detail)
