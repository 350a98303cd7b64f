"""Two arenas at once, signals, and kill -9 at any moment."""

import os
import random
import shutil
import signal
import tempfile
import threading
import time
from pathlib import Path

import pytest

from tests import outbox
from tests.graph.counted import BUILD, NAMES, declare, example, gate, ran
from tests.project import wait_until


@pytest.fixture
def roots(counted):
    """A short TMPDIR of the site's own, in which whatever is left over shows."""
    with tempfile.TemporaryDirectory() as folder:
        counted.env["TMPDIR"] = folder
        yield Path(folder)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_two_arenas_in_one_checkout_share_the_work_and_both_end_right(counted):
    counted.write(example("a"), gate(counted, "lend"))
    counted.write(example("b"), "false\n")
    with counted.start("doit") as first:
        wait_until((counted.root / "lend.reached").exists)
        with counted.start("arena", "run", "--exclude", "sh-b") as second:
            assert "waiting for another arena" in second.stderr.readline()
            counted.write("lend.go", "")
            second.communicate()
        first.communicate()
    assert (first.returncode, second.returncode) == (1, 0)
    assert counted.executed() == ran(*NAMES, prepare=True)


@pytest.mark.parametrize("command", [["doit"], ["doit", "-n", "0"], ["arena", "run"]])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_signal_leaves_no_process_no_root_and_no_passing_report(counted, roots, command, number):
    counted.passes("sh-b")
    record = outbox.append_command(counted.root / "pids", "$(tmux display -p '#{pid}') $$") + "\n"
    counted.write(example("a"), record + gate(counted, "lend"))
    with counted.start(*command) as running:
        wait_until((counted.root / "lend.reached").exists)
        running.send_signal(number)
        _, stderr = running.communicate()
    assert "Traceback" not in stderr
    pids = list(map(int, (counted.root / "pids").read_text().split()))
    if number == signal.SIGKILL:
        wait_until(lambda: not any(map(is_alive, pids)) and not any(roots.iterdir()))
        assert not (counted.root / ".arena/report.json").exists()
    else:
        assert (running.returncode, any(map(is_alive, pids)), list(roots.iterdir())) == (130, False, [])
        assert (counted.report["ok"], counted.nodes["arena:sh-a"]["code"]) == (False, "interrupted")


@pytest.mark.parametrize("command", [["doit"], ["arena", "run"]])
def test_a_ctrl_c_that_reaches_a_tmux_client_first_is_not_blamed_on_the_example(counted, command):
    """A terminal signals every process of the group. Here only a client gets the signal."""
    signalled = counted.root / "signalled"
    wrapper = f"""\
        #!/bin/sh
        case "$*" in *'tmux #{{version}}'*) : > {signalled}; kill -INT $$ ;; esac
        exec {shutil.which("tmux")} "$@"
    """
    folder = counted.write("bin/tmux", wrapper, 0o755).parent
    counted.env["PATH"] = f"{folder}:{os.environ['PATH']}"
    done = counted.run(*command)
    assert (done.returncode, signalled.exists()) == (0, True), done.stdout


@pytest.mark.slow
def test_the_state_after_kill_9_at_any_moment_gives_the_right_verdicts(counted, roots):
    # Each output appears in two steps, so one that was cut off would fail a later lend if it were trusted.
    slowly = '["sh", "-c", "echo false > $2; sleep 0.02; cp $1 $2", "sh", "{{file}}"'
    counted.replace(BUILD, '["cp", "{{file}}"', slowly)
    started = time.monotonic()
    counted.passes()
    duration = time.monotonic() - started
    chance = random.Random(4)
    for round_number in range(8):
        broken = chance.choice(NAMES)
        counted.write("targets/sh/deps.txt", f"{round_number}\n")
        for name in NAMES:
            counted.write(example(name), "false\n" if name == broken else "true\n")
        with counted.start("arena", "run") as running:
            time.sleep(duration * chance.uniform(0.3, 1.0))
            running.kill()
        wait_until(lambda: not any(roots.iterdir()))
        counted.arena("run")
        failed = [name for name in NAMES if counted.nodes[f"arena:sh-{name}"]["status"] != "passed"]
        assert (failed, counted.report["warnings"]) == ([broken], [])


def test_damaged_local_state_costs_only_time(counted):
    counted.passes()
    for garbage in (
        b"",
        b"\xff{",
        b"[]",
        b'{"edition": "", "entries": {"x": 3}, "outputs": 7, "lend:sh-a": []}',
    ):
        for path in [
            p for name in ("history", "memo", "stamps") for p in counted.root.glob(f".arena/{name}/*")
        ]:
            path.write_bytes(garbage)
        counted.append(example("a"), "#\n")
        counted.arena("why", "sh-a")
        assert counted.passes() == ran("a", prepare=True)


def test_after_an_interrupted_run_the_same_process_lends_again(site):
    declare(site).write(example("a"), f"kill -INT {os.getpid()}; sleep 600\n")
    assert site.arena("run", "--no-isolate", "sh-a").returncode == 130
    site.write(example("a"), "true\n")
    site.executed()
    assert site.passes("sh-a") == ran("a")


def test_no_more_threads_start_than_there_are_tasks(site, monkeypatch):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
    declare(site).passes("sh-a", "-j", "400")
    assert 1 < len(started) < 40
