"""`arena conform` as a user runs it, and `run_suite` as the graph does."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from arena.gates.conform.rpc import digest
from arena.gates.conform.suites import run_suite
from arena.result import Code
from tests.conform.harnesses import ARENA, CASES, fake, script

INITIALIZE = {"method": "initialize", "params": {"protocol_version": "0.7"}}


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setenv("ARENA_DEADLINE_SCALE", "10")
    monkeypatch.delenv("HARNESS_FAKE_MODE", raising=False)


def conform(*arguments, stdin="", **env):
    argv = [*ARENA, "conform", *arguments]
    return subprocess.run(argv, input=stdin, env=os.environ | env, capture_output=True, text=True)


def test_the_fake_passes_six_of_six():
    done = conform("harness", "--", *ARENA, "conform", "fake")
    assert done.stdout.splitlines() == [*(f"PASS  {name}" for name in CASES), "6 passed, 0 skipped, 0 failed"]
    assert done.returncode == 0


def test_a_failure_shows_its_violation_and_the_last_messages():
    case = ("--case", "happy_path_t1")
    done = conform("harness", *case, "--", *ARENA, "conform", "fake", HARNESS_FAKE_MODE="silent_metering")
    first, *_, result, last = done.stdout.splitlines()
    assert first.startswith("FAIL  happy_path_t1  MeteringDeclaredButSilent: ")
    assert result.startswith('      < {"jsonrpc":"2.0","method":"unit/result"')
    assert (last, done.returncode) == ("0 passed, 0 skipped, 1 failed", 1)


@pytest.mark.parametrize("form", ["--transcript", "--json"])
def test_a_transcript_holds_no_workflow_command(form):
    done = conform("harness", form, "--case", "halt", "--", "echo", "##[group]", GITHUB_ACTIONS="true")
    assert "[group]" in done.stdout
    assert "##[" not in done.stdout


def test_a_run_with_no_pass_fails():
    done = conform("harness", "--case", "halt", "--", *fake("no_halt"))
    assert (done.stdout.splitlines()[-1], done.returncode) == ("0 passed, 1 skipped, 0 failed", 1)
    assert "nothing is proved" in done.stderr


def test_json_has_the_cases_and_stderr_is_passed_through():
    done = conform("harness", "--json", "--", "sh", "-c", 'echo "log $*" >&2; echo junk', "sh", "--", "-x")
    report = json.loads(done.stdout)
    assert (report["ok"], report["failed"], done.returncode) == (False, 6, 1)
    assert [(case["name"], case["violation"]) for case in report["cases"]] == [
        (c, "Malformed") for c in CASES
    ]
    assert report["cases"][0]["transcript"][-1] == {"speaker": "program", "text": "junk"}
    assert done.stderr == "log -- -x\n" * 6


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("harness --grace-secs 0 -- true", "expected a positive number of seconds, found '0'"),
        ("harness --wall-clock-secs nan -- true", "found 'nan'"),
        ("harness --", "required: COMMAND"),
        ("harness --case hlat -- true", 'Did you mean "halt"?'),
        ("fake --mode carsh", 'Did you mean "crash"?'),
    ],
)
def test_bad_usage_exits_2(arguments, complaint):
    done = conform(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_the_printed_digest_is_that_of_the_printed_schema():
    assert conform("schema", "--digest").stdout.strip() == digest(json.loads(conform("schema").stdout))


def test_the_fake_answers_every_request_and_leaves_when_stdin_closes():
    requests = [
        INITIALIZE,
        {"method": "nope"},
        {"method": "unit/start", "params": {}},
        {"method": "unit/resume"},
    ]
    lines = [json.dumps({"jsonrpc": "2.0", "id": id, **request}) for id, request in enumerate(requests)]
    done = conform("fake", stdin="\n\n".join(lines))
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    codes = {answer["id"]: answer.get("error", {}).get("code") for answer in answers}
    assert (codes, done.returncode) == ({0: None, 1: -32601, 2: -32602, 3: None}, 0)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_a_kit_that_is_stopped(number, status):
    harness = script("print(os.getpid(), file=sys.stderr, flush=True); time.sleep(600)")
    with subprocess.Popen(
        [*ARENA, "conform", "harness", "--", *harness],
        stderr=subprocess.PIPE,
    ) as kit:
        pid = int(kit.stderr.readline())
        kit.send_signal(number)
        assert kit.wait(60) == status
    until = time.monotonic() + 60
    while subprocess.run(["sh", "-c", f"kill -0 {pid}"], capture_output=True).returncode == 0:
        assert time.monotonic() < until


def test_run_suite_answers_each_thread_with_a_result_and_prints_nothing(tmp_path, capfd):
    argv = [
        "sh",
        "-c",
        'yes | head -c 999999 >&2; echo "in $PWD" >&2; exec "$@"',
        "sh",
        *ARENA,
        "conform",
        "fake",
    ]

    def run(mode):
        return run_suite("harness", argv, cwd=tmp_path, env={"HARNESS_FAKE_MODE": mode})

    with ThreadPoolExecutor() as pool:
        good, bad = pool.map(run, ["conformant", "ignore_gate_rejection"])
    assert (good.passed, good.reason) == (True, "6 passed, 0 skipped, 0 failed")
    assert [case["name"] for case in good.facts["cases"]] == list(CASES)
    assert bad.code is Code.NONCONFORMING
    assert bad.reason == "5 passed, 0 skipped, 1 failed: gate_rejected_t2 (GateRejectionIgnored)"
    assert f"in {tmp_path}\n" in bad.output
    assert len(bad.output) < 100_000
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_harness_that_fails_before_a_case_fails_under_require_or_in_ci():
    def status(mode, *options, ci=""):
        cases = ("--case", "happy_path_t1", "--case", "gate_approved_t2")
        return conform("harness", *cases, *options, "--", *fake(mode), CI=ci).returncode

    assert status("fail_before_gate") == status("fail_before_gate", "--no-require", ci="true") == 0
    assert status("fail_before_gate", "--require") == status("fail_before_gate", ci="true") == 1
    assert status("no_gate", "--require") == status("no_change_before_gate", "--require") == 0


@pytest.mark.slow
def test_an_earlier_pass_does_not_hide_an_unreached_case_from_require(site):
    command = json.dumps(fake("fail_before_gate"))
    site.write("targets/h/BUILD.toml", f'[[conformance]]\nname = "h"\nsuite = "harness"\ncommand = {command}')
    site.write("targets/h/notes.txt", "")
    site.env["CI"] = ""
    assert site.arena("run").returncode == 0
    required = site.arena("run", "--require")
    assert required.returncode == 1
    assert "failed before it reached gate_approved_t2" in required.stdout
