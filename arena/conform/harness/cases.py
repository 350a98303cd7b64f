"""The six cases of the harness suite."""

import time

from arena.conform.harness import rules
from arena.conform.harness.connection import Connection, connect
from arena.conform.harness.unit import Crossed, Interrupt, Unit
from arena.conform.kit import Trial
from arena.conform.protocol import payloads, rpc
from arena.conform.violations import NotExercised, Violated, Violation

_INITIALIZE_ID = 1
_OTHER_MAJOR = "99.0"
# Seconds from a gateless unit's first event to its interrupt. A result can cross the interrupt in the pipes
# whenever that is sent, but a unit that ends by itself does not end at both of these times.
_FIRST_PAUSE, _SECOND_PAUSE = 0.05, 0.25


def version_mismatch_refused(trial: Trial) -> None:
    with connect(trial) as connection:
        error = _offer(connection, _OTHER_MAJOR).error
    if error is None:
        raise Violated(Violation.VERSION_MISMATCH_ACCEPTED, f"accepted protocol version {_OTHER_MAJOR}")
    if error.code != rpc.UNSUPPORTED_VERSION:
        detail = f"refused version {_OTHER_MAJOR} with error {error.code}, not {rpc.UNSUPPORTED_VERSION}"
        raise Violated(Violation.INVALID_MESSAGE, detail)


def happy_path_t1(trial: Trial) -> None:
    with connect(trial) as connection:
        Unit(connection, _initialize(connection), "t1").run()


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
        unit = Unit(connection, capabilities, "t2", approve=approve)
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
        result = Unit(connection, capabilities, "t2" if gated else "t1", interrupt=method, pause=pause).run()
    if result and gated:
        raise _ended_before_gate(result)
    if result:
        raise NotExercised(f"ended {result.outcome} before {method} could be sent")


def _ended_before_gate(result: payloads.UnitResult) -> Exception:
    if result.outcome == "pr_open":
        return Violated(Violation.GATE_NOT_REQUESTED, "ended a t2 unit pr_open without a gate/request")
    return NotExercised(f"ended {result.outcome} before it asked for the gate")


def _initialize(connection: Connection) -> payloads.Capabilities:
    response = _offer(connection, payloads.VERSION)
    if response.error:
        detail = rules.refused(f"version {payloads.VERSION}", response.error)
        raise Violated(Violation.INITIALIZE_REJECTED, detail)
    answer: payloads.InitializeResult = rules.result_of(response, "initialize")
    if not rpc.compatible(answer.protocol_version):
        detail = f'accepted version {payloads.VERSION}, but speaks "{answer.protocol_version}"'
        raise Violated(Violation.VERSION_MISMATCH_ACCEPTED, detail)
    return answer.capabilities


def _offer(connection: Connection, version: str) -> rpc.Message:
    allowed = connection.limits.start_up
    until = time.monotonic() + allowed
    connection.send(rpc.call("initialize", payloads.InitializeParams(version), _INITIALIZE_ID), until)
    message = connection.receive(until)
    if message is None:
        problem = connection.ending() or f"let {allowed:g} s pass"
        raise Violated(Violation.NO_INITIALIZE_RESPONSE, f"{problem} without answering initialize")
    if message.kind != "response" or message.id != _INITIALIZE_ID:
        raise Violated(Violation.NO_INITIALIZE_RESPONSE, f"sent {message} before answering initialize")
    return message
