"""The judge's shortcut for a silent run gives the verdict that its whole way gives."""

import random
from pathlib import Path

import attrs

from arena.judge import runs
from arena.judge.observations import Claim, Error, Exchange, Ran, Reply, Step
from arena.pages.model import Block, BlockKind

PROGRAM = Block(Path("/page.md"), 1, "python", BlockKind.PROGRAM, "go()")
ERROR = Error("exception", "ValueError: low", "ValueError")
BLOCKS = [{"fails": True}, {"shown_output": PROGRAM._replace(text="42", follows=True)}]
STEPS = [{"shown": ("42",)}, {"is_doctest": True}, {"claims": 1}, {"echo": True}, {"flags": ("+NUMBER",)}]
REPLIES = [
    {"stdout": "42\n"},
    {"stderr": "low\n"},
    {"error": ERROR},
    {"inner_error": ERROR},
    {"unanswered": "it waited"},
    {"ended_early": True},
    {"claims": (Claim(line=0, shown="1", actual="2", holds=False, is_literal=False),)},
]
RUNS = [{"refusals": ("no",)}, {"omission": "a step"}, {"late_errors": (ERROR,)}, {"after_restart": True}]


def test_no_verdict_depends_on_the_shortcut(monkeypatch):
    rng = random.Random(27)

    def some_of(changes):
        return {name: value for change in changes if rng.random() < 0.08 for name, value in change.items()}

    cases = []
    for _ in range(1500):
        steps = [Step(code="go()", **some_of(STEPS)) for _ in range(rng.randint(1, 2))]
        run = Ran(tuple(Exchange(step, Reply(**some_of(REPLIES))) for step in steps))
        cases.append((PROGRAM._replace(**some_of(BLOCKS)), attrs.evolve(run, **some_of(RUNS))))
    assert 100 < sum(runs._is_uneventful(*case) for case in cases) < 1000
    quick = [runs.judge_run(*case) for case in cases]
    monkeypatch.setattr(runs, "_is_uneventful", lambda block, run: False)
    assert quick == [runs.judge_run(*case) for case in cases]
