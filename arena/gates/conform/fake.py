"""The fake is a scripted harness. It touches nothing, and keeps every rule but the one its mode breaks."""

import os
import select
import sys
import time
from typing import Any, Literal, NoReturn

from arena import __version__
from arena.decoding import JSON, Mismatch
from arena.gates.conform import payloads, rpc
from arena.gates.conform.kit import Violated
from arena.process import scaled

Mode = Literal[
    "conformant",
    # These modes break no rule, and leave some case unexercised.
    "no_gate",
    "no_halt",
    "fail_before_gate",
    "no_change_before_gate",
    "result_without_events",
    # These modes break a rule.
    "silent",
    "never_reads_stdin",
    "reject_initialize",
    "accept_any_version",
    "crash",
    "hang",
    "flood",
    "malformed",
    "long_line",
    "invalid_message",
    "unknown_method",
    "bad_event",
    "gate_at_t1",
    "skip_gate",
    "ignore_gate_rejection",
    "pr_open_without_evidence",
    "failed_without_failure",
    "silent_metering",
    "event_after_result",
    "linger_after_result",
    "ignore_halt",
    "refuse_halt",
    "result_after_halt",
    "ack_halt_linger",
    "silent_halt_exit",
]

_GATE_ID = 1
_ORACLE_HASH = "0" * 64
_BAD_LINES: dict[Mode, str] = {
    "malformed": "this line is no message",
    "long_line": rpc.call("unit/event", payloads.LogEvent("log", "agent", "x" * rpc.LINE_LIMIT)).line(),
    "invalid_message": '{"jsonrpc":"2.0"}',
    "unknown_method": '{"jsonrpc":"2.0","method":"unit/gossip","params":{}}',
    "bad_event": '{"jsonrpc":"2.0","method":"unit/event","params":{"type":"metric","tokens_in":"many"}}',
}


class Fake:
    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._lines = rpc.LineBuffer()
        self._initialized = False
        self._order: payloads.WorkOrder | None = None
        self._gate_reply: payloads.GateReply | None = None
        self._capabilities = payloads.Capabilities(
            isolation="none",
            metering="none" if mode == "result_without_events" else "usd",
            gates=() if mode in ("no_gate", "result_without_events") else ("oracle",),
            delivery="bundle",
            resume=True,
            halt=mode != "no_halt",
        )

    def run(self) -> None:
        """Work on one unit. A closed stdin or an interrupt ends it early, with SystemExit."""
        if self._mode == "never_reads_stdin":
            self._answer_initialize(1, payloads.VERSION)
        if self._mode in ("silent", "never_reads_stdin"):
            _hang()
        while self._order is None:
            self._serve()
        _send(rpc.call("unit/result", self._work(self._order)))
        if self._mode == "event_after_result":
            _emit(payloads.LogEvent("log", "system", "one more thing"))
        if self._mode == "linger_after_result":
            _hang()

    def _work(self, order: payloads.WorkOrder) -> payloads.UnitResult:
        if self._mode == "result_without_events":
            return payloads.UnitResult("no_change")
        _observe(payloads.Milestone("provisioned"))
        self._misbehave()
        # Without a gate to wait at, this pause is the control plane's only chance to interrupt.
        until = time.monotonic() + (0.05 if self._capabilities.gates else scaled(1.0))
        while (remaining := until - time.monotonic()) > 0:
            self._serve(remaining)
        self._report_cost()
        if self._mode == "failed_without_failure":
            return payloads.UnitResult("failed")
        if order.tier != "t1" and self._mode == "fail_before_gate":
            return _make_failure("no oracle could be written")
        if order.tier != "t1" and self._mode == "no_change_before_gate":
            return payloads.UnitResult("no_change")
        gated = self._needs_gate(order)
        if gated and not self._ask_for_gate() and self._mode != "ignore_gate_rejection":
            return _make_failure("the oracle was rejected")
        self._build(order)
        bundle = payloads.BundleDelivery("bundle", f"{order.unit_id}.bundle")
        test = payloads.CheckRun(order.test_cmd, 0)
        evidence = payloads.Evidence(
            order.branch, "0" * 40, bundle, test, None, _ORACLE_HASH if gated else None
        )
        if self._mode == "pr_open_without_evidence":
            return payloads.UnitResult("pr_open")
        return payloads.UnitResult("pr_open", evidence)

    def _misbehave(self) -> None:
        if self._mode in _BAD_LINES:
            print(_BAD_LINES[self._mode], flush=True)
        if self._mode == "crash":
            sys.exit(3)
        if self._mode == "hang":
            _hang()
        while self._mode == "flood":
            _emit(payloads.LogEvent("log", "agent", "still thinking"))

    def _needs_gate(self, order: payloads.WorkOrder) -> bool:
        if self._mode in ("gate_at_t1", "skip_gate"):
            return self._mode == "gate_at_t1"
        return order.tier != "t1" and not (order.resume and order.resume.oracle_frozen)

    def _ask_for_gate(self) -> bool:
        _observe(payloads.Milestone("oracle_frozen"))
        request = payloads.GateRequest(
            "oracle", ("tests/test_oracle.py",), _ORACLE_HASH, "One scripted test."
        )
        _send(rpc.call("gate/request", request, _GATE_ID))
        while self._gate_reply is None:
            self._serve()
        return self._gate_reply.approved

    def _build(self, order: payloads.WorkOrder) -> None:
        _emit(payloads.LogEvent("log", "agent", f"working on {order.work_item.ref}"))
        _emit(payloads.ErrorEvent("error", "agent", retryable=True, detail="a scripted hiccup"))
        _observe(payloads.Milestone("build_finished"))
        _observe(payloads.Milestone("checks_passed"))
        for round in range(1, order.caps.min_review_rounds + 1):
            _emit(payloads.FindingEvent("finding", round, "minor", "a scripted remark", resolved=True))
            _observe(payloads.ReviewFinished("review_finished", round, 0, checks_green=True))
        _emit(payloads.ArtifactEvent("artifact", "branch", order.branch))
        self._report_cost()

    def _report_cost(self) -> None:
        if self._mode != "silent_metering":
            _emit(payloads.MetricEvent("metric", tokens_in=100, tokens_out=20, cost_usd=0.01, elapsed_ms=50))

    def _serve(self, timeout: float | None = None) -> None:
        """Act on the control plane's next message if it is complete, or else read more of it from stdin."""
        try:
            line = self._lines.take()
            if line:
                self._dispatch(rpc.parse(line))
            elif self._lines.ended:
                sys.exit(0)
            elif select.select([sys.stdin], [], [], timeout)[0]:
                self._lines.feed(os.read(sys.stdin.fileno(), 2**16))
        except (Violated, Mismatch) as error:
            sys.exit(f"arena conform fake: the control plane broke the protocol: {error}")

    def _dispatch(self, message: rpc.Message) -> None:
        if message.kind == "response" and message.id == _GATE_ID:
            answer = {"approved": False} if message.error else message.result
            self._gate_reply = JSON.decode(answer, payloads.GateReply)
        if message.kind != "request":
            return
        method = rpc.METHODS.get(message.method or "")
        if method is None or method.direction != "control_plane_to_harness":
            _send(rpc.refusal(message.id, rpc.UNKNOWN_METHOD, f"unknown method {message}"))
            return
        try:
            params = JSON.decode({} if message.params is None else message.params, method.params)
        except Mismatch as error:
            _send(rpc.refusal(message.id, rpc.BAD_PARAMS, str(error)))
        else:
            self._answer(message, params)

    def _answer(self, request: rpc.Message, params: Any) -> None:
        if request.method == "initialize":
            self._answer_initialize(request.id, params.protocol_version)
        elif request.method in ("unit/halt", "unit/abandon"):
            self._stop(request.id)
        elif request.method == "unit/start" and (self._order or not self._initialized):
            _send(rpc.refusal(request.id, rpc.BAD_PARAMS, "a harness takes one unit, after initialize"))
        else:
            if request.method == "unit/start":
                self._order = params
            _send(rpc.response(request.id, payloads.Empty()))

    def _answer_initialize(self, id: int | None, version: str) -> None:
        acceptable = rpc.compatible(version) or self._mode == "accept_any_version"
        self._initialized = acceptable and self._mode != "reject_initialize"
        if self._initialized:
            info = payloads.HarnessInfo("arena-fake", __version__)
            _send(rpc.response(id, payloads.InitializeResult(payloads.VERSION, info, self._capabilities)))
        else:
            _send(rpc.refusal(id, rpc.UNSUPPORTED_VERSION, f"version {version} is not supported"))

    def _stop(self, id: int | None) -> None:
        if self._mode == "refuse_halt":
            _send(rpc.refusal(id, rpc.UNKNOWN_METHOD, "this harness does not stop"))
        if self._mode in ("ignore_halt", "refuse_halt"):
            return
        if self._mode != "silent_halt_exit":
            _send(rpc.response(id, payloads.Empty()))
        if self._mode == "result_after_halt":
            _send(rpc.call("unit/result", _make_failure("interrupted")))
        if self._mode == "ack_halt_linger":
            # The fake closes stdout too, so that only a kit that watches the process notices.
            os.close(sys.stdout.fileno())
            _hang()
        sys.exit(0)


def _make_failure(why: str) -> payloads.UnitResult:
    return payloads.UnitResult("failed", failure=payloads.Failure("agent", why))


def _send(message: rpc.Message) -> None:
    print(message.line(), flush=True)


def _emit(event: payloads.Event) -> None:
    _send(rpc.call("unit/event", event))


def _observe(observation: payloads.Milestone | payloads.ReviewFinished) -> None:
    _emit(payloads.ObservedEvent("observed", observation))


def _hang() -> NoReturn:
    while True:
        time.sleep(3600)
