"""Drive one unit from `unit/start` to its result, or to an honoured interrupt."""

import math
import time
from typing import Literal

from arena.conform.harness import rules
from arena.conform.harness.connection import Connection
from arena.conform.protocol import payloads, rpc
from arena.conform.violations import Violated, Violation
from arena.process import missed_deadline, scaled

Interrupt = Literal["unit/halt", "unit/abandon"]

_START_ID, _INTERRUPT_ID = 2, 3


class Crossed(Violated):
    """A result came while the interrupt was unanswered: the harness ignored it, or had not yet seen it."""


def work_order(tier: payloads.Tier, wall_clock: float) -> payloads.WorkOrder:
    """An order that points at nothing real."""
    return payloads.WorkOrder(
        unit_id=f"conformance-{tier}",
        work_item=payloads.WorkItem("issue", "example/conformance#1"),
        tier=tier,
        task="A conformance check: change nothing outside this unit.",
        repo=payloads.Repo("https://example.invalid/example/conformance.git", "example/conformance", "main"),
        branch=f"agent/conformance-{tier}",
        test_cmd="true",
        caps=payloads.Caps(usd=1.0, wall_clock_secs=min(math.ceil(wall_clock), 2**32), min_review_rounds=1),
    )


class Unit:
    """At t2 the gate gets `approve`, or `interrupt` in its place.

    At t1 the interrupt follows the first event by `pause` seconds.
    """

    def __init__(
        self,
        connection: Connection,
        capabilities: payloads.Capabilities,
        tier: payloads.Tier,
        *,
        approve: bool = True,
        interrupt: Interrupt | None = None,
        pause: float = 0.0,
    ) -> None:
        self.asked_for_gate = False
        self._connection = connection
        self._tier = tier
        self._approve = approve
        self._interrupt = interrupt
        self._pause = pause
        self._owes_metric = capabilities.metering == "usd"
        self._unanswered: dict[int | None, str] = {}
        self._started = time.monotonic()
        self._deadline = self._started + connection.limits.wall_clock
        self._interrupt_due = math.inf
        self._interrupted = False

    def run(self) -> payloads.UnitResult | None:
        """The result, or None after an honoured interrupt. Raises Violated."""
        self._request(_START_ID, "unit/start", work_order(self._tier, self._connection.limits.wall_clock))
        while True:
            if message := self._connection.receive(min(self._deadline, self._interrupt_due)):
                if result := self._take(message):
                    self._finish(result)
                    return result
            elif self._interrupt_due < math.inf and not self._connection.at_eof:
                self._send_interrupt()
            elif self._interrupted:
                self._check_interrupt()
                return None
            elif ending := self._connection.ending():
                raise Violated(Violation.EXITED_WITHOUT_RESULT, f"{ending} before unit/result")
            else:
                late = missed_deadline(time.monotonic() - self._started, self._connection.limits.wall_clock)
                raise Violated(Violation.WALL_CLOCK_EXCEEDED, late)

    def _request(self, id: int, method: str, params: object) -> None:
        self._unanswered[id] = method
        self._connection.send(rpc.call(method, params, id), self._deadline)

    def _send_interrupt(self) -> None:
        if self._interrupt and not self._interrupted:
            self._interrupted, self._interrupt_due = True, math.inf
            self._deadline = min(self._deadline, time.monotonic() + self._connection.limits.grace)
            self._request(_INTERRUPT_ID, self._interrupt, payloads.Empty())

    def _take(self, message: rpc.Message) -> payloads.UnitResult | None:
        if message.kind == "response":
            self._take_response(message)
            return None
        if self._interrupted and message.method == "unit/result":
            kind = Crossed if self._tier == "t1" and _INTERRUPT_ID in self._unanswered else Violated
            raise kind(Violation.INTERRUPT_NOT_HONORED, f"sent unit/result after {self._interrupt}")
        payload = rules.params_of(message)
        if isinstance(payload, payloads.UnitResult):
            return payload
        if isinstance(payload, payloads.GateRequest):
            self._take_gate_request(message)
        else:
            self._take_event(payload)
        return None

    def _take_response(self, response: rpc.Message) -> None:
        method = self._unanswered.pop(response.id, None)
        if method is None:
            raise Violated(Violation.INVALID_MESSAGE, f"sent {response}, which no request is waiting for")
        if response.error:
            ours = method == self._interrupt
            violation = Violation.INTERRUPT_NOT_HONORED if ours else Violation.INVALID_MESSAGE
            raise Violated(violation, rules.refused(method, response.error))
        rules.result_of(response, method)

    def _take_gate_request(self, request: rpc.Message) -> None:
        if self._tier == "t1":
            raise Violated(Violation.UNEXPECTED_GATE_REQUEST, "asked for the oracle gate in a t1 unit")
        self.asked_for_gate = True
        if self._interrupt:
            self._send_interrupt()
        else:
            self._connection.send(rpc.response(request.id, payloads.GateReply(self._approve)), self._deadline)

    def _take_event(self, event: payloads.Event) -> None:
        if isinstance(event, payloads.MetricEvent):
            self._owes_metric = False
        if self._interrupt and self._tier == "t1" and not self._interrupted:
            self._interrupt_due = min(self._interrupt_due, time.monotonic() + scaled(self._pause))

    def _finish(self, result: payloads.UnitResult) -> None:
        rules.check_result(result, owes_metric=self._owes_metric)
        grace = self._connection.limits.grace
        until = time.monotonic() + grace
        self._connection.close_stdin()
        if message := self._connection.receive(until):
            raise Violated(Violation.MESSAGE_AFTER_RESULT, f"sent {message} after unit/result")
        if not self._connection.exit(until):
            raise Violated(Violation.DID_NOT_EXIT_AFTER_RESULT, f"still ran {grace:g} s after unit/result")
        self._check_start_answered()

    def _check_interrupt(self) -> None:
        connection = self._connection
        if _INTERRUPT_ID in self._unanswered:
            ending = connection.ending() or "ran out of time"
            problem = f"{ending} without answering {self._interrupt}"
        elif not connection.exit(self._deadline):
            problem = f"answered {self._interrupt}, but did not exit in time"
        elif not connection.at_eof:
            problem = f"answered {self._interrupt} and exited, but left a process that holds its stdout"
        else:
            self._check_start_answered()
            return
        raise Violated(Violation.INTERRUPT_NOT_HONORED, problem)

    def _check_start_answered(self) -> None:
        if _START_ID in self._unanswered:
            raise Violated(Violation.INVALID_MESSAGE, "ended the unit without answering unit/start")
