"""The adapter suite, against an adapter that keeps the contract and against each way to break it."""

import subprocess
from pathlib import Path

import pytest

from arena.gates.conform.kit import CaseLimits, CaseVerdict, ProgramUnderTest, run_cases
from arena.gates.conform.suites import cases_of, run_suite
from arena.result import Code, Status
from arena.run.services.sockets import ClosedDoor
from tests.conform.harnesses import ARENA
from tests.toolchains import need, tmux_version

ADAPTER = ("sh", str(Path(__file__).with_name("adapter.sh")))
CASES = {case.__name__: case for case in cases_of("adapter")}


@pytest.fixture
def check(tmp_path):
    need("tmux")

    def check(lapse, case, wall_clock=120):
        program = ProgramUnderTest(argv=(*ADAPTER, lapse), cwd=tmp_path)
        return next(run_cases([CASES[case]], program, CaseLimits(wall_clock, 60)))

    return check


@pytest.fixture
def suite(tmp_path):
    need("tmux")
    return lambda *argv: run_suite("adapter", argv, cwd=tmp_path, env={})


@pytest.mark.parametrize("version", ["3.2a", "3.6a"])
def test_an_adapter_that_keeps_the_contract_passes_every_case(suite, version, monkeypatch):
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_TMUX", tmux_version(version))
    result = suite(*ADAPTER)
    assert (result.passed, result.reason) == (True, "8 passed, 0 skipped, 0 failed"), result.output


@pytest.mark.parametrize(
    ("lapse", "case", "violation", "detail"),
    [
        ("mute", "valid_evidence", "NoEvidence", "printed no LIBTMUX_ARENA_EVIDENCE line"),
        ("guesses", "valid_evidence", "InvalidEvidence", "wrong-challenge: "),
        ("has-sources", "valid_evidence", "InvalidEvidence", "duplicate-evidence: "),
        ("exits-nonzero", "valid_evidence", "NonzeroExit", "status 3"),
        ("floods", "valid_evidence", "OutputLimitExceeded", "8 MiB"),
        ("shrugs", "fails_closed_without_socket", "FailsOpen", "it exited 0"),
        ("falls-back-to-default", "fails_closed_without_socket", "FailsOpen", "it started a server"),
        ("reads-descriptor", "fails_closed_without_socket", "FailsOpen", "printed evidence"),
        ("works-first", "fails_closed_on_dead_socket", "FailsOpen", "read the challenge first"),
        ("uses-path", "fails_closed_without_tmux", "FailsOpen", "exited 0 and printed evidence"),
        ("also-uses-path", "fails_closed_without_tmux", "FailsOpen", 'it sent the lent server "has-session"'),
        ("ignores-descriptor", "inert_without_descriptor", "NotInert", "unset it printed evidence"),
        ("empty-descriptor-activates", "inert_without_descriptor", "NotInert", "empty it printed evidence"),
        ("touches-while-inert", "inert_without_descriptor", "NotInert", 'sent the lent server "new-session'),
        ("caches-for-server", "reads_challenge_afresh", "StaleChallenge", "new challenge"),
        ("caches-for-ever", "reads_challenge_afresh", "StaleChallenge", "new challenge"),
        ("stops-server", "leaves_server_running", "ServerStopped", "the lent server"),
        ("replaces-server", "leaves_server_running", "ServerReplaced", "answers in place of"),
        ("strays", "leaves_server_running", "StrayServer", "/other"),
        ("splits-path", "space_in_socket_path", "SocketPathMangled", "exited with status 1"),
    ],
)
def test_a_misbehaving_adapter_gets_its_violation(check, lapse, case, violation, detail):
    report = check(lapse, case)
    assert (report.verdict, report.violation) == (CaseVerdict.FAIL, violation), report.shown()
    assert detail in report.detail


def test_hanging_is_not_failing_closed(check):
    assert check("hangs-without-socket", "fails_closed_without_socket", 3).violation == "WallClockExceeded"


def test_an_example_that_cannot_run_twice_is_not_called_stale(check):
    assert check("runs-once", "reads_challenge_afresh").verdict is CaseVerdict.SKIP


@pytest.mark.parametrize(("program", "violation"), [("false", "NonzeroExit"), ("./absent", "SpawnFailed")])
def test_a_program_that_always_fails_passes_no_case(suite, program, violation):
    result = suite(program)
    assert result.code is Code.NONCONFORMING
    assert result.reason.startswith("0 passed")
    assert f"valid_evidence ({violation})" in result.reason


def test_a_failure_carries_what_the_adapter_said(suite):
    assert "< it went wrong" in suite(*ADAPTER, "exits-nonzero").output


@pytest.mark.parametrize("lapse", ["none", "falls-back-to-default"])
def test_a_plain_client_never_reaches_the_callers_server(suite, lapse, tmp_path_factory, monkeypatch):
    callers = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMUX", f"{callers}/s,1,0")
    monkeypatch.setenv("TMUX_TMPDIR", str(callers))
    with ClosedDoor(callers / "s") as door:
        result = suite(*ADAPTER, lapse)
    assert result.passed == (lapse == "none")
    assert (door.attempts, list(callers.iterdir())) == (0, [])


def test_without_tmux_the_suite_is_not_run(suite, monkeypatch):
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_TMUX", "/absent/tmux")
    result = suite(*ADAPTER)
    assert (result.status, result.code) == (Status.NOT_RUN, Code.MISSING_TOOL)


@pytest.mark.parametrize(
    ("lapse", "options", "status"),
    [
        ("insists-on-name", "--artifact sh-example", 0),
        ("insists-on-name", "--case valid_evidence", 1),
        ("has-sources", "--source a --source b", 0),
    ],
)
def test_the_command_line_gives_the_artifacts_name_and_sources(lapse, options, status):
    need("tmux")
    argv = [*ARENA, "conform", "adapter", *options.split(), "--", *ADAPTER, lapse]
    done = subprocess.run(argv, capture_output=True, text=True)
    summary = "0 passed, 0 skipped, 1 failed" if status else "8 passed, 0 skipped, 0 failed"
    assert (done.returncode, done.stdout.splitlines()[-1]) == (status, summary)


def test_a_server_that_the_example_starts_itself_runs_none_of_the_caller_s_start_up_files(
    tmp_path, monkeypatch
):
    for name, value in {"HOME": str(tmp_path), "SHELL": need("bash", "tmux")}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / ".profile").write_text("touch ~/profile-ran\n")
    keys = "'touch ~/typed; tmux wait-for -S up' Enter"
    inert = f"tmux -f /dev/null new-session -d; tmux send-keys {keys}; tmux wait-for up"
    script = f'[ -z "$LIBTMUX_ARENA_DESCRIPTOR" ] || exec "$@"; {inert}'
    program = ProgramUnderTest(argv=("sh", "-c", script, "sh", *ADAPTER), cwd=tmp_path)
    assert (
        next(run_cases([CASES["inert_without_descriptor"]], program, CaseLimits(120, 60))).verdict
        is CaseVerdict.PASS
    )
    assert [(tmp_path / name).exists() for name in ("typed", "profile-ran")] == [True, False]
