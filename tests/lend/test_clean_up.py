"""However a lend ends, nothing of it is left, and nothing else is touched."""

import os
import signal
import subprocess
import sys

import pytest

from arena.process import Keeper, process_tree
from arena.run.services.lease import Root
from arena.run.services.tmux.client import ask
from arena.run.services.tmux.server import start
from arena.run.services.tmux.witness import read_log
from tests.process.watching import alive, eventually
from tests.toolchains import need

# Everything that a process-group kill would miss. The strays would fail a run that is meant to pass.
UNRULY = """
tmux new-session -d "trap '' HUP TERM; touch pane; while :; do sleep 600; done" || exit 1
env -i setsid sleep 600 &
(setsid sh -c "trap '' HUP TERM; sleep 600" &)
if [ "$0" != pass ]; then
    tmux -L other new-session -d cat
    tmux -S "$1/own" new-session -d "trap '' HUP; sleep 600"
fi
until [ -e pane ]; do sleep 0.01; done
touch ready
until [ -e go ]; do sleep 0.01; done
[ "$0" = pass ]
"""
ENDINGS = {
    "pass": 0,
    "failure": 1,
    "deadline": 1,
    "SIGINT": 130,
    "SIGTERM": 130,
    "SIGHUP": -signal.SIGHUP,
    "SIGKILL": -signal.SIGKILL,
}


@pytest.fixture
def bystander(roots):
    """The user's own server: the default one under a TMUX_TMPDIR of this test's."""
    socket = roots / "user" / f"tmux-{os.getuid()}" / "default"
    socket.parent.mkdir(0o700, parents=True)
    with Keeper() as keeper:
        env = os.environ | {"HOME": str(roots / "user"), "TMUX_TMPDIR": str(roots / "user")}
        server = start(Root(roots, keeper), need("tmux"), socket, os.devnull, cwd=roots, env=env)
        ask(server, ["new-session", "-d", "-s", "mine", "cat"])
        yield server


def untouched(server):
    sessions = ask(server, ["list-sessions", "-F", "#S"])
    return sessions == "mine" and read_log(server, "$0").commands == ()


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_is_left_and_the_users_server_is_untouched(ending, roots, tmp_path, bystander):
    argv = [sys.executable, "-m", "arena", "lend", "--deadline", "2" if ending == "deadline" else "120"]
    arena = subprocess.Popen(
        [*argv, "--", "sh", "-c", UNRULY, ending, roots],
        cwd=tmp_path,
        env=bystander.env | {"TMUX": f"{bystander.socket},{bystander.child.pid},0", "TMUX_PANE": "%0"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        eventually((tmp_path / "ready").exists)
        processes = process_tree.descendants(arena.pid)
        assert len(processes) >= 7
        if ending.startswith("SIG"):
            os.killpg(arena.pid, getattr(signal, ending))
        elif ending != "deadline":
            (tmp_path / "go").touch()
        assert arena.wait(120) == ENDINGS[ending]
        if ENDINGS[ending] < 0:
            eventually(lambda: not any(map(alive, processes)))
        assert list(filter(alive, processes)) == []
        assert list(roots.glob("arena-*")) == []
        assert b"Traceback" not in arena.communicate()[1]
    finally:
        arena.kill()
    assert untouched(bystander)


def test_a_lend_started_in_a_pane_of_the_users_server_leaves_it_alone(bystander, tmp_path, old_and_new_tmux):
    """The pane's terminal is the supervisor's stdin, which changes how the log names its clients."""
    lend = f"LIBTMUX_DOCS_ARENA_TMUX={os.environ['LIBTMUX_DOCS_ARENA_TMUX']} {sys.executable} -m arena lend"
    script = (
        f"{lend} --stops-server -- sh -c 'tmux new -d -s lent && tmux kill-server' >out;"
        f" {lend} -- true >>out; touch done"
    )
    ask(bystander, ["new-window", "-c", str(tmp_path), script])
    eventually((tmp_path / "done").exists)
    lines = [line.rpartition(" [")[0] or line for line in (tmp_path / "out").read_text().splitlines()]
    assert lines == [
        "The server saw:",
        "  new-session -d -s lent",
        "  kill-server",
        "PASS proved contact only (2 commands witnessed)",
        "FAIL no-contact: the lent server saw no command",
    ]
    assert untouched(bystander)
