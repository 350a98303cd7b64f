"""Verdicts do not depend on load. CONFORM_RUNS=50 makes this the long form."""

import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from arena.conform import run_suite
from arena.process import Keeper
from tests.conform.harnesses import fake

RUNS = int(os.environ.get("CONFORM_RUNS", "2"))


@pytest.fixture
def busy_cores():
    with Keeper() as keeper:
        for _ in range(min(os.cpu_count(), 4)):
            keeper.spawn([sys.executable, "-c", "while True: pass"], cwd=Path.cwd(), env=os.environ)
        yield


@pytest.mark.usefixtures("busy_cores")
@pytest.mark.parametrize(
    ("suite", "argv", "summary"),
    [
        ("harness", fake("conformant"), "6 passed, 0 skipped, 0 failed"),
        (
            "harness",
            fake("silent_halt_exit"),
            "4 passed, 0 skipped, 2 failed: halt (InterruptNotHonored), abandon (InterruptNotHonored)",
        ),
    ],
    ids=["conformant", "silent_halt_exit"],
)
def test_every_run_under_load_gives_the_same_verdicts(suite, argv, summary, monkeypatch):
    if "CONFORM_RUNS" not in os.environ:
        # The short form shares the machine with the other tests, so it may not rely on the usual grace.
        monkeypatch.setenv("ARENA_DEADLINE_SCALE", "10")
    reasons = Counter(run_suite(suite, argv, cwd=Path.cwd(), env={}).reason for _ in range(RUNS))
    assert reasons == {summary: RUNS}
