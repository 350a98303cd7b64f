"""Witnessed lending: what the server's own log and panes say."""

import socket
import sys

import pytest

from arena.config.model import Expectation
from arena.lend import lend
from arena.result import Code
from arena.run.services.tmux import inspection
from tests.lend.cases import witnessed

pytestmark = pytest.mark.usefixtures("old_and_new_tmux")
UNTIL_DONE = "until tmux has -t =done 2>/dev/null; do sleep 0.01; done"
DEAD = "until [ \"$(tmux display -p -t job '#{pane_dead_status}')\" = 3 ]; do sleep 0.01; done"


def test_reads_chains_and_control_mode_are_all_seen_oldest_first():
    script = (
        "tmux new -d -s a \\; rename-window b && tmux list-panes >/dev/null &&"
        " tmux set-hook -g after-list-windows 'new -d -s done' &&"
        f" {{ echo list-windows; {UNTIL_DONE}; }} | tmux -C attach"
    )
    result = lend(witnessed(script))
    assert result.passed, result
    assert result.commands[:3] == ("new-session -d -s a", "rename-window b", "list-panes")
    assert "list-windows" in result.commands


def test_the_supervisors_own_looking_is_no_contact():
    assert lend(witnessed("true", expect=(Expectation(absent="x"),))).code is Code.NO_CONTACT


def test_an_early_error_is_seen_past_the_default_message_limit():
    many = "set -g @n 1 \\; " * 150
    result = lend(witnessed(f"tmux killw -t nope; for n in $(seq 8); do tmux {many} ls; done"))
    assert (result.code, len(result.commands)) == (Code.TMUX_ERROR, 1209)


def test_the_log_starts_although_a_copy_of_the_first_probe_stays_open(monkeypatch):
    """As one does in the child of another thread, between its fork and its exec."""
    copies, connect = [], socket.socket.connect

    def connect_and_copy(probe, path):
        connect(probe, path)
        copies.append(probe.dup())

    monkeypatch.setattr(socket.socket, "connect", connect_and_copy)
    result = lend(witnessed("tmux new -d cat"))
    for copy in copies:
        copy.close()
    assert (result.code, bool(copies)) == (None, True)


def test_a_log_that_lost_its_start_proves_nothing():
    result = lend(witnessed("tmux killw -t nope; tmux set -s message-limit 3; tmux new -d"))
    assert result.code is Code.ERROR
    assert "log has lost its start" in result.reason


def test_an_error_may_span_lines():
    result = lend(witnessed("tmux new -d; tmux killw -t 'two\nlines'; tmux ls"))
    assert result.code is Code.TMUX_ERROR
    assert result.reason.endswith("can't find window: two\\nlines")


def test_listing_a_server_that_is_still_empty_is_a_probe():
    assert lend(witnessed("tmux list-windows -a; tmux new -d")).passed
    assert lend(witnessed("tmux new -d; tmux list-windows -t nope; tmux ls")).code is Code.TMUX_ERROR


def test_a_status_line_message_is_no_refusal():
    script = f"tmux new -d && {{ {UNTIL_DONE}; }} | tmux -C attach \\; display hello \\; new -d -s done"
    assert lend(witnessed(script)).passed


def test_a_message_that_nobody_saw_does_not_hide_the_next_error():
    script = "tmux new -d; tmux display hello; tmux no-such-command; tmux has"
    assert lend(witnessed(script)).code is Code.TMUX_ERROR


@pytest.mark.parametrize(
    "source",
    [
        "(cd sub; tmux source my.conf)",
        "tmux source 's*/*.conf' \\; ls",
        "tmux source - <sub/my.conf",
        "cp sub/my.conf gone; tmux source gone; rm gone",
    ],
)
def test_a_syntax_error_is_seen_wherever_the_file_was(source, tmp_path):
    (tmp_path / "sub").mkdir()
    example = witnessed(f"tmux source -q optional.conf; {source}; tmux new -d", cwd=tmp_path)
    for line, code in (("set -g status off", None), ("no-such-command", Code.TMUX_ERROR)):
        (tmp_path / "sub/my.conf").write_text(line + "\n")
        assert lend(example).code is code


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("set -g status off", None),
        ("set -g no-such-option on", Code.TMUX_ERROR),
        ("no-such-command", Code.TMUX_ERROR),
    ],
)
def test_an_error_in_a_sourced_file_is_seen(line, code, tmp_path):
    (tmp_path / "my file.conf").write_text(line + "\n")
    assert lend(witnessed("tmux source-file 'my file.conf'; tmux new -d", cwd=tmp_path)).code is code


def test_a_running_server_ignores_the_examples_config_flag_which_is_a_warning(tmp_path):
    (tmp_path / "my.conf").write_text("set -g @read yes\n")
    result = lend(
        witnessed("tmux -f my.conf new -d && tmux -f /dev/null display -p '<#{@read}>'", cwd=tmp_path)
    )
    assert (result.code, result.output) == (None, "<>\n")
    assert [each.message.partition(":")[0] for each in result.findings] == ["tmux -f my.conf was never read"]


def test_attaching_without_a_terminal_fails():
    assert lend(witnessed("tmux new -d && tmux attach")).code is Code.NONZERO_EXIT


@pytest.mark.parametrize(
    ("script", "pattern", "code"),
    [
        ("tmux new -d; tmux killw -t nope; tmux ls", "^can't find window", Code.TMUX_ERROR),
        ("tmux new -d; tmux killw -t nope; tmux ls", "^kill-window -t nope", Code.TMUX_ERROR),
        ("tmux new -d 'exit 3'", "died with status 3", Code.PANE_DIED),
    ],
)
def test_only_a_matching_pattern_tolerates(script, pattern, code):
    assert lend(witnessed(script, tolerates=("other", pattern))).passed
    assert lend(witnessed(script, tolerates=("other",))).code is code


@pytest.mark.parametrize(
    "script",
    [
        f"tmux new -d -s job 'exit 3' && {DEAD} && tmux kill-session -t job",
        "tmux set-hook -g pane-died 'set -g @mine 1' && tmux new -d 'exit 3'",
        "tmux new -d 'kill -KILL $$'",
        f"tmux new -d '{sys.executable} -c \"import no_such_module\"'",
    ],
    ids=["cleared-away", "hook-replaced", "by-signal", "after-the-example"],
)
def test_a_dead_pane_is_seen(script):
    assert lend(witnessed(script)).code is Code.PANE_DIED


def test_a_pane_that_remains_after_exit_0_or_is_killed_has_not_died():
    script = "tmux set -g remain-on-exit on && tmux new -d true && tmux neww cat && tmux kill-window"
    assert lend(witnessed(script)).passed


def test_a_busy_pane_does_not_hold_up_the_verdict():
    assert lend(witnessed("tmux new -d 'while :; do :; done'")).passed


def test_a_declared_stop_is_judged_as_the_server_was_just_before():
    stop = " && tmux kill-server && ! tmux has 2>/dev/null"
    shows = (Expectation(pane="a", shows="hello"),)
    result = lend(witnessed("tmux new -d -s a 'echo hello; cat'" + stop, stops_server=True, expect=shows))
    assert (result.code, result.commands[1:], result.panes) == (None, ("kill-server",), {"%0": "hello"})
    assert (
        lend(witnessed("tmux killw -t nope; tmux new -d" + stop, stops_server=True)).code is Code.TMUX_ERROR
    )
    assert lend(witnessed("tmux new -d false" + stop, stops_server=True)).code is Code.PANE_DIED
    assert lend(witnessed("tmux new -d", stops_server=True)).passed


@pytest.mark.parametrize(
    "stop", ["tmux kill-ser", "pid=$(tmux display -p '#{pid}') && kill -KILL $pid && gone $pid"]
)
def test_a_stop_that_takes_the_log_with_it_fails(stop):
    result = lend(witnessed(f"tmux new -d && {stop}", stops_server=True))
    assert result.code is Code.SERVER_STOPPED
    assert "spelt in full" in result.reason


@pytest.mark.parametrize("stops_server", [False, True])
def test_a_crash_of_tmux_is_told_as_one(stops_server):
    crash = "tmux new -d && kill -SEGV $(tmux display -p '#{pid}') && while tmux -N has; do :; done"
    result = lend(witnessed(crash, stops_server=stops_server))
    assert (result.code, result.reason) == (
        Code.SERVER_STOPPED,
        "tmux crashed with SIGSEGV; another version may not",
    )


def test_a_declared_stop_does_not_excuse_a_successor():
    script = "pid=$(tmux new -dPF '#{pid}') && tmux kill-server && gone $pid && tmux new -d cat"
    assert lend(witnessed(script, stops_server=True)).code is Code.SERVER_REPLACED


def test_libtmuxs_context_manager_stops_the_server():
    code = "import libtmux\nwith libtmux.Server() as server:\n    server.new_session('a')"
    commands = ((sys.executable, "-c", code),)
    assert lend(witnessed("", commands=commands, stops_server=True)).passed


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        ("list-windows", ""),
        ("split-windw", "unknown command"),
        ("kill-pane -Y", "-Y"),
        ("display 'a' }", "syntax"),
    ],
)
def test_a_line_that_a_control_client_mistypes_is_a_refusal(line, refusal):
    lines = f'echo ls; echo "{line}"; echo new -ds done; {UNTIL_DONE}'
    example = witnessed(f"tmux new -d && {{ {lines}; }} | tmux -C attach >/dev/null")
    result = lend(example)
    assert result.code is (Code.TMUX_ERROR if refusal else None)
    assert not refusal or (f'"{line}"' in result.reason and refusal in result.reason)


def test_a_control_client_keeps_its_pid():
    code = (
        "from subprocess import *; c = Popen(['tmux', '-C'], stdin=PIPE, stdout=PIPE, text=True)\n"
        "print('list-clients -F \"pid #{client_pid}\"', file=c.stdin, flush=True)\n"
        "assert f'pid {c.pid}\\n' == next(line for line in c.stdout if line.startswith('pid'))"
    )
    assert lend(witnessed("", commands=((sys.executable, "-c", code),))).passed


def test_a_bell_is_no_refusal():
    script = (
        "tmux new -ds a cat \\; set -g visual-bell on \\; set-hook -g alert-bell 'wait-for -S rung' &&"
        " tmux new -d 'TMUX= tmux attach -t a' && until tmux lsc | grep -q .; do sleep 0.01; done &&"
        " tmux neww -t a: 'printf \"\\a\"; cat' && tmux wait-for rung"
    )
    assert lend(witnessed(script)).passed


def test_an_empty_pane_is_not_dead():
    script = "tmux new -ds a && echo hello | tmux split-window -dI"
    assert lend(witnessed(script, expect=(Expectation(exists="a:0.1"),))).passed


def test_without_proc_a_pane_that_fails_as_it_starts_is_still_seen(monkeypatch):
    monkeypatch.setattr(inspection, "_PROC", "/nowhere")
    monkeypatch.setattr(inspection.process_tree, "activity", None)
    work = "n=0; while [ $n -lt 30000 ]; do n=$((n + 1)); done"
    assert lend(witnessed(f"tmux new -d sh -c '{work}; exit 3'")).code is Code.PANE_DIED
    assert lend(witnessed(f"tmux new -d sh -c '{work}; cat'")).passed


def test_panes_run_the_default_shell_that_the_example_sets():
    script = "tmux set -g default-shell /bin/dash && tmux new -d"
    assert lend(witnessed(script, expect=(Expectation(command="dash"),))).passed
