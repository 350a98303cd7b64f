import subprocess
import sys
from pathlib import Path

import pytest

from arena.result import Code
from benchmarks import soak
from tests.lend.cases import CASES
from tests.toolchains import need, need_isolation

CHECKOUT = Path(__file__).parents[2]


def python(*arguments, under=()):
    return subprocess.run([*under, sys.executable, *arguments], cwd=CHECKOUT, capture_output=True, text=True)


@pytest.mark.slow
def test_a_short_soak_has_no_wrong_verdict_and_leaves_nothing():
    need_isolation()
    need("postgres", "redis-server", "redis-cli", "valkey-server")
    done = python("-m", "benchmarks.soak", "--lends", "24")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("24 lends, 8 at a time: 0 wrong verdicts, 0 things left")


def test_the_soak_notices_a_wrong_verdict():
    wrong = soak.judged("mislabelled", CASES["conforming"][0], Code.WRONG_PID)
    assert wrong.startswith("mislabelled: expected wrong-pid, got a pass")


def test_the_soak_notices_each_kind_of_leftover():
    need_isolation()
    leaky = """
import socket, subprocess
from benchmarks import soak
def leak(lends, jobs, seed, roots):
    leak.socket = socket.socket(socket.AF_UNIX)
    leak.socket.bind(str(roots / "socket"))
    leak.process = subprocess.Popen(["sleep", "600"])
    while not open(f"/proc/{leak.process.pid}/cmdline").read(): pass
    subprocess.run(["sh", "-c", f"ipcmk -M 1 >&2; mount -t tmpfs {roots} /dev/shm"], check=True)
    return []
soak.soak = leak
raise SystemExit(soak.main())
"""
    done = python("-c", leaky, under=[need("unshare"), "--map-root-user", "--mount", "--ipc"])
    assert done.returncode == 1
    kinds = [line.partition(" left: ")[0] for line in done.stdout.splitlines()[:-1]]
    assert sorted(kinds) == ["descriptor", "mount", "path", "process", "shared memory", "socket"]
