"""The one runner: a lane's findings count only beside its proof, made in the same run and environment."""

import time

import attrs

from arena.races import proof
from arena.races.examine import examine
from arena.races.job import Request
from arena.races.lanes import AnyLane
from arena.races.model import Execution, Outcome, Verdict
from arena.races.verdict import decide


def run_lane(lane: AnyLane, request: Request) -> Outcome:
    started = time.monotonic()
    # The planted defects are certain, so one run shows them. It goes first and has a deadline of its own:
    # a cold toolchain then warms up outside the user's.
    brief = attrs.evolve(lane.BUDGET, repetitions=1, cpus=lane.BUDGET.cpus[:1])
    live = proof.planted_is_caught(lane, request.env, brief)
    if live.error:
        outcome = Outcome(lane=lane.NAME, files=request.files, execution=Execution(error=live.error))
    else:
        outcome = attrs.evolve(examine(lane, request), dead=live.problem)
    # Quarantine keeps no record that could go stale: a pass is given only by a lane that validates now.
    # Two repetitions, since a lane may need a second to tell a defect from a busy machine.
    twice = attrs.evolve(brief, repetitions=2)
    for remaining in (proof.twin_is_clean, proof.absence_is_noticed):
        if decide(outcome) is Verdict.CLEAN and (check := remaining(lane, request.env, twice)).problem:
            execution = outcome.execution + Execution(error=check.error)
            outcome = attrs.evolve(outcome, execution=execution, dead=f"quarantined: {check.problem}")
    return attrs.evolve(outcome, seconds=time.monotonic() - started)
