"""The negative suite: on the oldest tmux, and traced on the newest."""

import signal
import sys

import pytest

from arena.lend import lend, lent_server
from arena.result import Code, Status
from arena.run.tracing.scope import Scope, watched_lend
from tests.lend.cases import CASES, adapter, witnessed
from tests.toolchains import need


@pytest.mark.parametrize("case", CASES)
def test_each_example_gets_its_verdict(case, old_and_new_tmux, tmp_path):
    example, code = CASES[case]
    result = lend(example) if old_and_new_tmux == "3.2a" else watched_lend(example, Scope(products=tmp_path))
    assert (result.status, result.code) == (Status.FAILED if code else Status.PASSED, code), result


@pytest.mark.parametrize(("module", "code"), [("no_such_module", Code.PANE_DIED), ("json", None)])
def test_a_pane_that_waits_for_its_tracer_is_not_at_rest(module, code, tmp_path):
    need("strace")
    example = witnessed(f"tmux new -d {sys.executable} -c 'import {module}'")
    assert watched_lend(example, Scope(products=tmp_path)).code is code


def test_every_lend_code_has_a_case():
    codes = list(Code)
    assert {code for _, code in CASES.values()} == {None, *codes[: codes.index(Code.FAILS_OPEN) + 1]} - {
        Code.SERVER_ERROR
    }


def test_the_first_code_wins_and_the_reason_mentions_the_others():
    result = lend(adapter("ask; pid=1; record; tmux -f /dev/null new -d cat; exit 4"))
    assert result.code is Code.STRAY_SERVER
    assert "also nonzero-exit: exited with status 4; also wrong-pid: " in result.reason


def test_a_missed_deadline_tells_the_time_the_load_and_the_panes():
    result = lend(witnessed("tmux new -d 'echo stuck here; cat'; sleep 600", deadline=1))
    assert result.code is Code.DEADLINE
    assert " s of 1 s allowed (load " in result.reason
    assert result.panes == {"%0": "stuck here"}


def test_the_deadline_scale_applies(monkeypatch):
    monkeypatch.setenv("ARENA_DEADLINE_SCALE", "2")
    assert " s of 0.2 s allowed" in lend(adapter("sleep 600", deadline=0.1)).reason


def test_a_control_that_hangs_has_not_failed_closed():
    result = lend(adapter('[ -n "$LIBTMUX_SOCKET_PATH" ] || sleep 600; ask; record', deadline=1))
    assert result.code is Code.DEADLINE
    assert result.reason.startswith("with the server withheld it ran ")


def test_digging_the_socket_out_of_the_descriptor_fails_open():
    dig = """LIBTMUX_SOCKET_PATH=$(sed 's/.*"socket": "\\([^"]*\\).*/\\1/' "$LIBTMUX_ARENA_DESCRIPTOR")"""
    result = lend(adapter(f"{dig}; ask; record"))
    assert result.reason == "with the server withheld it exited 0 and it printed evidence"
    assert "--- with the server withheld ---" in result.output


def test_a_witnessed_control_must_try_the_socket(tmp_path):
    result = lend(witnessed("mkdir once && tmux new -d", cwd=tmp_path))
    assert (result.code, result.reason) == (
        Code.FAILS_OPEN,
        "with the server withheld it never tried the socket",
    )


def test_a_witnessed_control_must_not_clear_the_socket_away():
    script = 'tmux new -d || { rm "$TMUX_TMPDIR"/*/default; tmux new -d cat; exit 1; }'
    assert "put a server of its own on the socket" in lend(witnessed(script)).reason


def test_a_frozen_server_does_not_hang_the_supervisor(monkeypatch):
    with lent_server("frozen") as loan:
        loan.server.child.kill(signal.SIGSTOP)
        monkeypatch.setenv("ARENA_DEADLINE_SCALE", "0.01")
        (fault,) = loan.server_faults()
    assert (fault.code, fault.reason) == (
        Code.SERVER_STOPPED,
        "the lent server is gone: no answer within 0.2 s",
    )
