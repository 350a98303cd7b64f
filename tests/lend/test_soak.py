import subprocess
import sys
from pathlib import Path

from arena.result import Code
from benchmarks import soak
from tests.lend.cases import CASES

CHECKOUT = Path(__file__).parents[2]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, capture_output=True, text=True)


def test_a_short_soak_has_no_wrong_verdict_and_leaves_nothing():
    done = python("-m", "benchmarks.soak", "--lends", "100")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("100 lends, 8 at a time: 0 wrong verdicts, 0 things left")


def test_the_soak_notices_a_wrong_verdict(monkeypatch):
    monkeypatch.setitem(CASES, "mislabelled", (CASES["conforming"][0], Code.WRONG_PID))
    assert soak.judged("mislabelled").startswith("mislabelled: expected wrong-pid, got a pass")


def test_the_soak_notices_each_kind_of_leftover():
    leaky = """
import socket, subprocess
from benchmarks import soak
def leak(lends, jobs, seed, roots):
    leak.socket = socket.socket(socket.AF_UNIX)
    leak.socket.bind(str(roots / "socket"))
    leak.process = subprocess.Popen(["sleep", "600"])
    while not open(f"/proc/{leak.process.pid}/cmdline").read(): pass
    return []
soak.soak = leak
raise SystemExit(soak.main())
"""
    done = python("-c", leaky)
    assert done.returncode == 1
    kinds = [line.partition(" left: ")[0] for line in done.stdout.splitlines()[:-1]]
    assert kinds == ["descriptor", "path", "socket", "process"]
