"""Verdicts do not depend on load. CONFORM_RUNS=50 makes this the long form."""

import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from arena.gates.conform.suites import run_suite
from arena.process import Keeper
from tests.conform.harnesses import fake, script
from tests.toolchains import need

pytestmark = pytest.mark.slow

RUNS = int(os.environ.get("CONFORM_RUNS", "2"))
# With no gate and no pause, its result races every interrupt.
HASTY = """
    if "99.0" in sys.stdin.buffer.peek().decode():
        send(id=read()["id"], error=dict(code=-32001, message="no"))
    else:
        greet(); ack(); raw(EVENT); raw(RESULT)
"""
SUBJECTS = [
    ("harness", fake("conformant"), "6 passed, 0 skipped, 0 failed"),
    ("harness", script(HASTY), "2 passed, 4 skipped, 0 failed"),
    (
        "harness",
        fake("silent_halt_exit"),
        "4 passed, 0 skipped, 2 failed: halt (InterruptNotHonored), abandon (InterruptNotHonored)",
    ),
    ("adapter", ("sh", str(Path(__file__).with_name("adapter.sh"))), "8 passed, 0 skipped, 0 failed"),
]


@pytest.fixture
def busy_cores():
    with Keeper() as keeper:
        for _ in range(min(os.cpu_count(), 4)):
            keeper.spawn([sys.executable, "-c", "while True: pass"], cwd=Path.cwd(), env=os.environ)
        yield


@pytest.mark.usefixtures("busy_cores")
def test_every_run_under_load_gives_the_same_verdicts(monkeypatch):
    need("tmux")
    if "CONFORM_RUNS" not in os.environ:
        # The short form shares the machine with the other tests, so it may not rely on the usual grace.
        monkeypatch.setenv("ARENA_DEADLINE_SCALE", "10")

    def tally(suite, argv):
        return Counter(run_suite(suite, argv, cwd=Path.cwd(), env={}).reason for _ in range(RUNS))

    with ThreadPoolExecutor(len(SUBJECTS)) as pool:
        tallies = [pool.submit(tally, suite, argv) for suite, argv, _ in SUBJECTS]
    assert [each.result() for each in tallies] == [{summary: RUNS} for *_, summary in SUBJECTS]
