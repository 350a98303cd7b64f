"""The console in a real terminal: a pane of a private tmux server."""

import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading

import pytest

from arena.engine.node import NodeId, Options
from arena.graph.drive import drive
from arena.report.console import Console
from arena.targets.plan import load_plan
from arena.targets.session import Session
from tests.project import wait_until
from tests.report.showcase import gated, small


class Terminal:
    def __init__(self, site, socket):
        self.site = site
        self.socket = socket

    def tmux(self, *args):
        argv = ["tmux", "-u", "-S", self.socket, "-f", os.devnull, *map(str, args)]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    def start(self, *command, size=(120, 50), env=()):
        line = shlex.join(["env", *env, sys.executable, "-m", *command])
        script = f"trap : INT; echo above; {line}; echo exit=$?; exec sleep 600"
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "-c", self.site.root, "sh", "-c", script)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-", *flags).rstrip()

    def until(self, pattern):
        seen = []
        wait_until(lambda: seen.append(self.screen()) or re.search(pattern, seen[-1], re.M))
        return seen[-1]


@pytest.fixture
def terminal(site):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        terminal = Terminal(small(site), f"{folder}/socket")
        yield terminal
        terminal.tmux("kill-server")


@pytest.mark.parametrize("command", [("arena", "run"), ("doit",)])
def test_progress_is_live_and_results_appear_above_it(terminal, site, command):
    go = gated(site, "a")
    site.append("targets/sh/b.sh", "exit 3\n")
    terminal.start(*command)
    terminal.until(r"^FAIL sh-b .*\n *\n\[=+ *\] 2/3 in [\d.]+ s *\n +[\d.]+ s  lend:sh-a *\Z")
    go.touch()
    lines = [line for line in terminal.until("^exit=1").splitlines() if line.strip() and line[0] != " "]
    starts = [
        "above",
        "FAIL sh-b",
        "PASS sh-a",
        "FAIL sh-b  nonzero-exit",
        "Failed in",
        "Next: arena run sh-b",
        "exit",
    ]
    assert len(lines) == len(starts), lines
    assert all(map(str.startswith, lines, starts)), lines
    assert "\x1b[31m" in terminal.screen("-e")


def test_a_small_terminal_keeps_no_trace_of_the_progress(terminal, site):
    for name in (
        "a",
        "b",
        "with-a-name-that-is-wider-than-the-terminal",
        "端末より広い名前のための例です",
        "e",
    ):
        go = gated(site, name)
    terminal.start("arena", "run", size=(30, 5))
    terminal.until("lend:sh-")
    go.touch()
    screen = terminal.until("^exit=0")
    assert screen.startswith("above\nPASS")
    assert not re.search(r"lend:|\[=* *\]", screen)


@pytest.mark.parametrize("setting", ["NO_COLOR=1", "TERM=dumb"])
def test_colour_can_be_turned_off(terminal, site, setting):
    site.append("targets/sh/b.sh", "printf '\\033[31mred\\033]2;retitled\\007\\033[2J'; exit 3\n")
    terminal.start("arena", "run", env=[setting])
    assert terminal.until("^exit=1").startswith("above")
    assert "\x1b" not in terminal.screen("-e")
    assert "retitled" not in terminal.tmux("display", "-p", "#{pane_title}")


def test_ctrl_c_clears_the_progress_and_says_what_did_not_finish(terminal, site):
    gated(site, "a")
    terminal.start("arena", "run", "sh-a")
    terminal.until("lend:sh-a")
    terminal.tmux("send-keys", "C-c")
    screen = terminal.until("^exit=130")
    assert "NOT-RUN sh-a  interrupted" in screen
    assert "lend:sh-a" not in screen


def test_the_prompt_of_keep_is_not_drawn_over(terminal, site):
    site.append("targets/sh/a.sh", "exit 3\n")
    terminal.start("arena", "run", "--keep", "sh-a")
    prompt = terminal.until("Press Enter")
    assert prompt.startswith("above\nstarting lend:sh-a\nHolding the server")
    attach = shlex.split(re.search("Attach with: (.*)", prompt)[1])
    assert subprocess.run([*attach[:3], "has-session", "-t", "demo"]).returncode == 0
    terminal.tmux("send-keys", "Enter")
    screen = terminal.until("^exit=1")
    assert screen.startswith(prompt)
    assert "rerun with: arena run sh-a" in screen


def test_another_task_of_dodo_py_is_not_drawn_over(terminal, site):
    site.append("dodo.py", 'def task_mine():\n    return {"actions": ["seq 3"], "verbosity": 2}\n')
    terminal.start("doit", "mine", "arena")
    assert re.search(r"^1\n2\n3$", terminal.until("^exit=0"), re.M)


def test_only_real_work_starts_the_thread_that_draws(site, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return True

    def drawing_threads():
        names = []
        start = threading.Thread.start
        with monkeypatch.context() as patch:
            patch.setenv("TERM", "xterm")
            patch.setattr(threading.Thread, "start", lambda self: (names.append(self.name), start(self)))
            assert drive(
                Session(load_plan(site.root), Options()),
                [NodeId("arena:sh-a"), NodeId("coverage")],
                Console(Screen()),
            ).ok
        return sum("tick" in name for name in names)

    small(site)
    assert [drawing_threads(), drawing_threads()] == [1, 0]
