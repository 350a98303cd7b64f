"""In the harness suite, the kit plays the control plane, and each case starts a fresh harness."""

import math
from typing import Any, Literal

from arena.decoding import JSON, Mismatch
from arena.gates.conform import payloads, rpc
from arena.gates.conform.connection import Connection, connect
from arena.gates.conform.kit import NotExercised, Trial, Unreached, Violated, Violation
from arena.process import clock, missed_deadline, scaled

Interrupt = Literal["unit/halt", "unit/abandon"]

_INITIALIZE_ID = 1
_START_ID = 2
_INTERRUPT_ID = 3
_OTHER_MAJOR = "99.0"
# A unit with no gate is interrupted this many seconds after its first event. A result can always cross the
# interrupt in the pipes, but a unit that ends by itself does not end at both of these times.
_FIRST_PAUSE = 0.05
_SECOND_PAUSE = 0.25


def version_mismatch_refused(trial: Trial) -> None:
    with connect(trial) as connection:
        error = _offer_version(connection, _OTHER_MAJOR).error
    if error is None:
        raise Violated(Violation.VERSION_MISMATCH_ACCEPTED, f"accepted protocol version {_OTHER_MAJOR}")
    if error.code != rpc.UNSUPPORTED_VERSION:
        detail = f"refused version {_OTHER_MAJOR} with error {error.code}, not {rpc.UNSUPPORTED_VERSION}"
        raise Violated(Violation.INVALID_MESSAGE, detail)


def happy_path_t1(trial: Trial) -> None:
    with connect(trial) as connection:
        UnitDriver(connection, _initialize(connection), "t1").run()


def gate_approved_t2(trial: Trial) -> None:
    _answer_gate(trial, approve=True)


def gate_rejected_t2(trial: Trial) -> None:
    _answer_gate(trial, approve=False)


def halt(trial: Trial) -> None:
    _interrupt(trial, "unit/halt")


def abandon(trial: Trial) -> None:
    _interrupt(trial, "unit/abandon")


CASES = (version_mismatch_refused, happy_path_t1, gate_approved_t2, gate_rejected_t2, halt, abandon)


def _answer_gate(trial: Trial, *, approve: bool) -> None:
    with connect(trial) as connection:
        capabilities = _initialize(connection)
        if "oracle" not in capabilities.gates:
            raise NotExercised("declares no oracle gate")
        unit = UnitDriver(connection, capabilities, "t2", approve=approve)
        result = unit.run()
    assert result, "only an interrupt ends a unit without a result"
    if not unit.asked_for_gate:
        raise _ended_before_gate(result)
    if result.outcome == "pr_open" and not approve:
        raise Violated(Violation.GATE_REJECTION_IGNORED, "ended pr_open after its oracle was rejected")


def _interrupt(trial: Trial, method: Interrupt) -> None:
    try:
        _interrupt_after(_FIRST_PAUSE, trial, method)
    except Crossed:
        trial.transcript.add("note", f"the result may have crossed {method}: trying again, later in the unit")
        _interrupt_after(_SECOND_PAUSE, trial, method)


def _interrupt_after(pause: float, trial: Trial, method: Interrupt) -> None:
    with connect(trial) as connection:
        capabilities = _initialize(connection)
        if method == "unit/halt" and not capabilities.halt:
            raise NotExercised("declares halt: false")
        # A harness that waits at a gate cannot outrun the interrupt.
        gated = "oracle" in capabilities.gates
        result = UnitDriver(
            connection, capabilities, "t2" if gated else "t1", interrupt=method, pause=pause
        ).run()
    if result and gated:
        raise _ended_before_gate(result)
    if result:
        raise _skip(result, f"{method} could be sent")


def _ended_before_gate(result: payloads.UnitResult) -> Exception:
    if result.outcome == "pr_open":
        return Violated(Violation.GATE_NOT_REQUESTED, "ended a t2 unit pr_open without a gate/request")
    return _skip(result, "it asked for the gate")


def _skip(result: payloads.UnitResult, event: str) -> NotExercised:
    """Return the exception that skips the case, for a unit that ended before `event`."""
    detail = f"ended {result.outcome} before {event}"
    if result.outcome == "failed":
        return Unreached(detail)
    return NotExercised(detail)


def _initialize(connection: Connection) -> payloads.Capabilities:
    response = _offer_version(connection, payloads.VERSION)
    if response.error:
        detail = _describe_refusal(f"version {payloads.VERSION}", response.error)
        raise Violated(Violation.INITIALIZE_REJECTED, detail)
    answer: payloads.InitializeResult = _decode_result(response, "initialize")
    if not rpc.compatible(answer.protocol_version):
        detail = f'accepted version {payloads.VERSION}, but speaks "{answer.protocol_version}"'
        raise Violated(Violation.VERSION_MISMATCH_ACCEPTED, detail)
    return answer.capabilities


def _offer_version(connection: Connection, version: str) -> rpc.Message:
    allowed = connection.limits.start_up
    until = clock.now() + allowed
    connection.send(rpc.call("initialize", payloads.InitializeParams(version), _INITIALIZE_ID), until)
    message = connection.receive(until)
    if message is None:
        problem = connection.explain_silence() or f"let {allowed:g} s pass"
        raise Violated(Violation.NO_INITIALIZE_RESPONSE, f"{problem} without answering initialize")
    if message.kind != "response" or message.id != _INITIALIZE_ID:
        raise Violated(Violation.NO_INITIALIZE_RESPONSE, f"sent {message} before answering initialize")
    return message


class Crossed(Violated):
    """A result came while the interrupt was unanswered: the harness ignored it, or had not yet seen it."""


def work_order(tier: payloads.Tier, wall_clock: float) -> payloads.WorkOrder:
    """Return a work order that points at nothing real."""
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


class UnitDriver:
    """A unit driver leads one unit from `unit/start` to its result, or to an honoured interrupt.

    At tier t2, the driver answers the gate request with `approve`, or sends `interrupt` instead. At tier t1,
    the interrupt follows the first event by `pause` seconds.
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
        self._started = clock.now()
        self._deadline = self._started + connection.limits.wall_clock
        self._interrupt_due = math.inf
        self._interrupted = False

    def run(self) -> payloads.UnitResult | None:
        """Return the unit's result, or None after an honoured interrupt. Raise Violated for a broken rule."""
        self._request(_START_ID, "unit/start", work_order(self._tier, self._connection.limits.wall_clock))
        while True:
            message = self._connection.receive(min(self._deadline, self._interrupt_due))
            if message:
                result = self._take(message)
                if result:
                    self._finish(result)
                    return result
            elif self._interrupt_due < math.inf and not self._connection.at_eof:
                self._send_interrupt()
            elif self._interrupted:
                self._check_interrupt()
                return None
            else:
                ending = self._connection.explain_silence()
                if ending:
                    raise Violated(Violation.EXITED_WITHOUT_RESULT, f"{ending} before unit/result")
                late = missed_deadline(clock.now() - self._started, self._connection.limits.wall_clock)
                raise Violated(Violation.WALL_CLOCK_EXCEEDED, late)

    def _request(self, id: int, method: str, params: object) -> None:
        self._unanswered[id] = method
        self._connection.send(rpc.call(method, params, id), self._deadline)

    def _send_interrupt(self) -> None:
        if self._interrupt and not self._interrupted:
            self._interrupted = True
            self._interrupt_due = math.inf
            self._deadline = min(self._deadline, clock.now() + self._connection.limits.grace)
            self._request(_INTERRUPT_ID, self._interrupt, payloads.Empty())

    def _take(self, message: rpc.Message) -> payloads.UnitResult | None:
        if message.kind == "response":
            self._take_response(message)
            return None
        if self._interrupted and message.method == "unit/result":
            kind = Crossed if self._tier == "t1" and _INTERRUPT_ID in self._unanswered else Violated
            raise kind(Violation.INTERRUPT_NOT_HONORED, f"sent unit/result after {self._interrupt}")
        payload = _decode_params(message)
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
            is_interrupt = method == self._interrupt
            violation = Violation.INTERRUPT_NOT_HONORED if is_interrupt else Violation.INVALID_MESSAGE
            raise Violated(violation, _describe_refusal(method, response.error))
        _decode_result(response, method)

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
            self._interrupt_due = min(self._interrupt_due, clock.now() + scaled(self._pause))

    def _finish(self, result: payloads.UnitResult) -> None:
        _check_result(result, owes_metric=self._owes_metric)
        grace = self._connection.limits.grace
        until = clock.now() + grace
        self._connection.close_stdin()
        message = self._connection.receive(until)
        if message:
            raise Violated(Violation.MESSAGE_AFTER_RESULT, f"sent {message} after unit/result")
        if not self._connection.wait_for_exit(until):
            raise Violated(Violation.DID_NOT_EXIT_AFTER_RESULT, f"still ran {grace:g} s after unit/result")
        self._check_start_answered()

    def _check_interrupt(self) -> None:
        connection = self._connection
        if _INTERRUPT_ID in self._unanswered:
            ending = connection.explain_silence() or "ran out of time"
            problem = f"{ending} without answering {self._interrupt}"
        elif not connection.wait_for_exit(self._deadline):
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


def _decode_params(message: rpc.Message) -> Any:
    """Return the payload of a request or notification that a harness sent."""
    method = rpc.METHODS.get(message.method or "")
    if method is None:
        raise Violated(Violation.UNKNOWN_METHOD, f'sent "{message}", which is not in the protocol')
    if method.direction != "harness_to_control_plane":
        raise Violated(Violation.UNKNOWN_METHOD, f"sent {message}, which only a control plane sends")
    if method.kind != message.kind:
        raise Violated(Violation.UNKNOWN_METHOD, f"sent {message} as a {message.kind}, not a {method.kind}")
    return _decode_payload(message.params, method.params, f"sent a bad {message}")


def _decode_result(response: rpc.Message, method: str) -> Any:
    return _decode_payload(response.result, rpc.METHODS[method].result, f"answered {method} badly")


def _decode_payload(value: object, kind: Any, complaint: str) -> Any:
    try:
        return JSON.decode(value, kind)
    except Mismatch as error:
        raise Violated(Violation.INVALID_RESULT, f"{complaint}: {error}") from None


def _describe_refusal(method: str, error: payloads.RpcError) -> str:
    return f"refused {method} with error {error.code} ({error.message})"


def _check_result(result: payloads.UnitResult, *, owes_metric: bool) -> None:
    if result.outcome == "pr_open" and result.evidence is None:
        raise Violated(Violation.INVALID_RESULT, "ended pr_open without evidence")
    if result.outcome == "failed" and result.failure is None:
        raise Violated(Violation.INVALID_RESULT, "ended failed without a failure")
    if owes_metric and result.outcome != "failed":
        detail = f"declares metering usd, and ended {result.outcome} without a metric"
        raise Violated(Violation.METERING_DECLARED_BUT_SILENT, detail)
