"""The harness suite against the fake's modes, and against scripts that misbehave in finer ways."""

import os
import tracemalloc
from typing import get_args

import pytest

from arena.gates.conform.fake import Mode
from arena.gates.conform.kit import CaseLimits, CaseVerdict
from arena.gates.conform.rpc import LINE_LIMIT
from tests.conform.harnesses import (
    PATIENT,
    SHORT_CLOCK,
    SHORT_GRACE,
    check,
    fake,
    messages,
    script,
)

SHORT_START = CaseLimits(wall_clock=120, grace=0.3)
BROKEN = [
    ("silent", "happy_path_t1", SHORT_START, "NoInitializeResponse", "let 0.3 s pass"),
    ("reject_initialize", "happy_path_t1", PATIENT, "InitializeRejected", "error -32001"),
    ("accept_any_version", "version_mismatch_refused", PATIENT, "VersionMismatchAccepted", "99.0"),
    ("crash", "happy_path_t1", PATIENT, "ExitedWithoutResult", "exited with status 3"),
    ("hang", "happy_path_t1", SHORT_CLOCK, "WallClockExceeded", "of 0.5 s allowed"),
    ("flood", "happy_path_t1", SHORT_CLOCK, "WallClockExceeded", "of 0.5 s allowed"),
    ("never_reads_stdin", "happy_path_t1", SHORT_CLOCK, "WallClockExceeded", "of 0.5 s allowed"),
    ("malformed", "happy_path_t1", PATIENT, "Malformed", "not JSON: this line is no message"),
    ("long_line", "happy_path_t1", PATIENT, "Malformed", "more than 1 MiB"),
    ("invalid_message", "happy_path_t1", PATIENT, "InvalidMessage", "neither a method nor an id"),
    ("unknown_method", "happy_path_t1", PATIENT, "UnknownMethod", "unit/gossip"),
    ("bad_event", "happy_path_t1", PATIENT, "InvalidResult", "unit/event: tokens_in: expected an integer"),
    ("gate_at_t1", "happy_path_t1", PATIENT, "UnexpectedGateRequest", "t1"),
    ("skip_gate", "gate_approved_t2", PATIENT, "GateNotRequested", "pr_open"),
    ("skip_gate", "gate_rejected_t2", PATIENT, "GateNotRequested", "pr_open"),
    ("skip_gate", "abandon", PATIENT, "GateNotRequested", "pr_open"),
    ("ignore_gate_rejection", "gate_rejected_t2", PATIENT, "GateRejectionIgnored", "pr_open"),
    ("pr_open_without_evidence", "happy_path_t1", PATIENT, "InvalidResult", "without evidence"),
    ("failed_without_failure", "happy_path_t1", PATIENT, "InvalidResult", "without a failure"),
    ("silent_metering", "happy_path_t1", PATIENT, "MeteringDeclaredButSilent", "without a metric"),
    ("event_after_result", "happy_path_t1", PATIENT, "MessageAfterResult", "unit/event"),
    ("linger_after_result", "happy_path_t1", SHORT_GRACE, "DidNotExitAfterResult", "0.3 s"),
    ("ignore_halt", "halt", SHORT_GRACE, "InterruptNotHonored", "without answering unit/halt"),
    ("refuse_halt", "abandon", PATIENT, "InterruptNotHonored", "refused unit/abandon"),
    ("result_after_halt", "halt", PATIENT, "InterruptNotHonored", "unit/result after unit/halt"),
    ("ack_halt_linger", "halt", CaseLimits(120, 2, 60), "InterruptNotHonored", "did not exit"),
    ("silent_halt_exit", "halt", PATIENT, "InterruptNotHonored", "status 0 without answering"),
]
SKIPPED = [
    ("no_gate", "gate_approved_t2", "declares no oracle gate"),
    ("no_gate", "gate_rejected_t2", "declares no oracle gate"),
    ("no_halt", "halt", "declares halt: false"),
    ("fail_before_gate", "gate_approved_t2", "ended failed before it asked for the gate"),
    ("fail_before_gate", "halt", "ended failed before it asked for the gate"),
    ("no_change_before_gate", "gate_rejected_t2", "ended no_change before it asked for the gate"),
    ("result_without_events", "halt", "ended no_change before unit/halt could be sent"),
    ("result_without_events", "abandon", "ended no_change before unit/abandon could be sent"),
]


@pytest.mark.parametrize(
    ("mode", "case", "limits", "violation", "detail"), BROKEN, ids=[f"{r[0]}-{r[1]}" for r in BROKEN]
)
def test_a_misbehaving_fake_gets_its_violation(mode, case, limits, violation, detail):
    report = check(fake(mode), case, limits)
    assert (report.verdict, report.violation) == (CaseVerdict.FAIL, violation)
    assert detail in report.detail


@pytest.mark.parametrize(("mode", "case", "why"), SKIPPED)
def test_a_path_that_was_not_taken_is_skipped(mode, case, why):
    report = check(fake(mode), case)
    assert (report.verdict, report.detail) == (CaseVerdict.SKIP, why)


def test_every_mode_of_the_fake_is_proved():
    assert {row[0] for row in BROKEN + SKIPPED} == set(get_args(Mode)) - {"conformant"}


@pytest.mark.parametrize(
    ("mode", "case"),
    [("no_halt", "abandon"), ("silent_metering", "gate_rejected_t2"), ("skip_gate", "happy_path_t1")],
)
def test_a_rule_binds_only_where_it_applies(mode, case):
    assert check(fake(mode), case).verdict is CaseVerdict.PASS


def test_a_program_that_cannot_start_is_named(tmp_path):
    report = check((str(tmp_path / "absent"),), "halt")
    assert report.violation == "SpawnFailed"
    assert "absent: No such file or directory" in report.detail


@pytest.mark.parametrize(
    "body",
    [
        "greet(); ack(); raw(RESULT)",
        "greet('0.9', novelty=1); ack(); raw(RESULT)",
        r"raw('\n \r\n'); greet(); ack(); raw(EVENT.replace('\n', '\r\n') + RESULT.strip())",
        "greet(); ack(); [raw(c) for c in RESULT]",
        "greet(); start = read(); raw(EVENT); send(id=start['id'], result={}, error=None); raw(RESULT)",
        "greet(); ack(); raw(RESULT); sys.stdin.read()",
        f"greet(); ack(); raw(EVENT.strip().ljust({LINE_LIMIT}) + '\\n' + RESULT)",
    ],
)
def test_what_the_protocol_allows_passes(body):
    assert check(script(body), "happy_path_t1").verdict is CaseVerdict.PASS


@pytest.mark.parametrize(
    ("body", "violation", "detail"),
    [
        ("", "NoInitializeResponse", "exited with status 0 without answering initialize"),
        ("raw(EVENT)", "NoInitializeResponse", "sent unit/event before answering"),
        ("greet('1.0')", "VersionMismatchAccepted", 'speaks "1.0"'),
        ("greet(halt=1)", "InvalidResult", "capabilities: halt: expected true or false, found 1"),
        ("greet(); raw(RESULT)", "InvalidMessage", "without answering unit/start"),
        ("greet(); ack(); send(id=2, result={})", "InvalidMessage", "no request is waiting"),
        (
            "greet(); send(id=2, error=dict(code=-32602, message='no'))",
            "InvalidMessage",
            "refused unit/start",
        ),
        ("greet(); send(id=2, result=[])", "InvalidResult", "expected an object"),
        ("greet(); ack(); send(id=9, method='unit/halt')", "UnknownMethod", "only a control plane"),
        ("greet(); ack(); send(id=9, method='unit/result')", "UnknownMethod", "as a request"),
        ("greet(); ack(); raw(RESULT * 2)", "MessageAfterResult", "unit/result"),
        ("greet(); ack(); raw(RESULT); sys.stdin.read(); raw('bye')", "Malformed", "bye"),
        ("greet(); ack(); os.close(1); sys.stdin.read()", "ExitedWithoutResult", "closed stdout"),
        ("greet(); ack(); os.kill(os.getpid(), 9)", "ExitedWithoutResult", "signal 9"),
        ("greet(metering='usd'); ack(); raw(RESULT)", "MeteringDeclaredButSilent", "no_change"),
        ("while True: raw('x' * 65536)", "Malformed", "more than 1 MiB"),
        (r"raw(b'\x1b[2J\xff\n')", "Malformed", r"not UTF-8: \x1b[2J\xff"),
    ],
)
def test_a_misbehaving_script_gets_its_violation(body, violation, detail):
    report = check(script(body), "happy_path_t1")
    assert report.violation == violation
    assert detail in report.detail
    assert "\x1b" not in report.shown(whole_transcript=True)


def test_another_major_must_be_refused_with_its_own_code():
    refusing = "send(id=read()['id'], error=dict(code={}, message='no'))".format
    assert check(script(refusing(-32001)), "version_mismatch_refused").verdict is CaseVerdict.PASS
    assert check(script(refusing(-32602)), "version_mismatch_refused").violation == "InvalidMessage"


def test_the_interrupt_takes_the_place_of_the_gates_answer():
    report = check(script("greet(gates=['oracle']); ack(); raw(EVENT + GATE); ack()"), "halt")
    assert report.verdict is CaseVerdict.PASS
    assert [m.get("method") for m in messages(report, "kit")] == ["initialize", "unit/start", "unit/halt"]


@pytest.mark.parametrize(
    ("then", "verdict"),
    [
        ("raw(EVENT); ack()", CaseVerdict.PASS),
        ("raw(EVENT); halt = read(); raw(EVENT); send(id=halt['id'], result={})", CaseVerdict.PASS),
        ("raw(EVENT); read(); raw(RESULT)", CaseVerdict.FAIL),
        ("raw(EVENT + RESULT)", CaseVerdict.SKIP),
    ],
)
def test_without_a_gate_the_interrupt_follows_the_first_event(then, verdict):
    assert check(script(f"greet(); ack(); {then}"), "abandon").verdict is verdict


@pytest.mark.parametrize(
    ("answer", "verdict"), [("", CaseVerdict.SKIP), ("send(id=3, result={});", CaseVerdict.FAIL)]
)
def test_a_result_that_crossed_the_interrupt_once_is_not_held_against_a_harness(answer, verdict, tmp_path):
    body = f"""
        greet(); ack()
        if os.path.exists({str(tmp_path / "ran")!r}): raw(EVENT + RESULT)
        else: os.mkdir({str(tmp_path / "ran")!r}); raw(EVENT); read(); {answer} raw(RESULT)
    """
    assert check(script(body), "abandon").verdict is verdict


def test_the_wall_clock_bounds_an_interrupt_without_renaming_its_violation():
    deaf = script("greet(gates=['oracle']); ack(); raw(GATE); sys.stdin.read()")
    assert check(deaf, "halt", CaseLimits(wall_clock=2, grace=3600)).violation == "InterruptNotHonored"


def test_a_closed_stdin_does_not_help_a_harness_to_honour_an_interrupt():
    waiting = script("greet(); ack(); raw(EVENT); ack(); sys.stdin.read()")
    assert check(waiting, "halt", SHORT_GRACE).violation == "InterruptNotHonored"


@pytest.mark.parametrize(
    ("then", "case", "violation"),
    [("", "happy_path_t1", "ExitedWithoutResult"), ("raw(EVENT); ack()", "halt", "InterruptNotHonored")],
)
def test_a_child_that_holds_stdout_hides_nothing(then, case, violation):
    body = f"subprocess.Popen(['sleep', '600']); greet(); ack(); {then}"
    report = check(script(body), case, CaseLimits(wall_clock=3600, grace=2, start_up=60))
    assert report.violation == violation
    assert "holds its stdout" in report.detail


@pytest.mark.parametrize("flood", ["EVENT", "GATE", r"'\n'", "EVENT.replace('hello', 'x' * 500_000)"])
@pytest.mark.slow
def test_a_flood_from_a_harness_that_reads_nothing_takes_bounded_memory(flood):
    body = f"greet(gates=['oracle']); ack(); text = {flood}\nwhile True: raw(text * (1 + 9999 // len(text)))"
    tracemalloc.start()
    try:
        report = check(script(body), "gate_approved_t2", CaseLimits(wall_clock=1, grace=0.1, start_up=60))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert report.violation == "WallClockExceeded"
    assert len(report.transcript) <= 201
    assert peak < 10 * 2**20


def test_a_harness_that_stopped_reading_cannot_block_the_kit():
    body = "greet(gates=['oracle']); ack(); raw(GATE * 5000); time.sleep(600)"
    assert check(script(body), "gate_approved_t2", CaseLimits(2, 0.1, 60)).violation == "WallClockExceeded"


@pytest.mark.parametrize("then", ["raw(RESULT)", r"raw('garbage\n'); time.sleep(600)"])
def test_no_process_outlives_its_case(tmp_path, then):
    body = f"""
        child = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, start_new_session=True)
        with open({str(tmp_path / "pids")!r}, "w") as file: print(os.getpid(), child.pid, file=file)
        greet(); ack(); {then}
    """
    check(script(body), "happy_path_t1")
    harness, child = map(int, (tmp_path / "pids").read_text().split())
    for pid in (harness, child):
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
