"""Run a plan again and again under a detector. Lanes differ only in how they arm it and read it."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import attrs

from arena.races.job import Job
from arena.races.model import Execution, LaneError, Plan, Step
from arena.races.stage import stage

# Given a run's empty folder and its count of CPUs: the variables that make the detector report there.
Arm = Callable[[Path, int], Mapping[str, str]]
# Given that folder afterwards, and what the command printed: what the detector saw.
Read = Callable[[Path, str], Execution]


def stress(job: Job, plan: Plan, arm: Arm, read: Read) -> Execution:
    """Stop at the first error, and keep what was found until then. ARENA_RACE_RUN names each run's folder."""
    total = Execution()
    racy: set[Step] = set()
    steps = plan.runs
    try:
        # A build may run tests too, as CMake's POST_BUILD does.
        with stage(None, job.root, {**job.env, **plan.env}) as place:
            for build in plan.builds:
                attrs.evolve(job, env=place.env).check(build)
        for cpus in (cpus for _ in range(job.budget.repetitions) for cpus in job.budget.cpus):
            watched = []
            for step in steps:
                folder = Path(tempfile.mkdtemp(prefix="run-", dir=job.scratch))
                env = {**job.env, **plan.env, **arm(folder, cpus), "ARENA_RACE_RUN": str(folder)}
                failure, seen = _run_once(job, step, env, folder, read)
                total += seen
                if seen.defects:
                    racy.add(step)
                if seen.error:
                    return total
                if failure and step not in racy:
                    raise failure
                if seen.runs:
                    watched.append(step)
            # A step that ran nothing under the detector is set-up, and once is enough.
            steps = tuple(watched)
    except LaneError as error:
        return total + Execution(error=error)
    return total


def _run_once(
    job: Job, step: Step, env: Mapping[str, str], folder: Path, read: Read
) -> tuple[LaneError | None, Execution]:
    """A failing exit status, which a defect may explain, and what the detector saw."""
    try:
        with stage(job.lend, step.cwd, env) as place:
            finished = job.run(step, place.env, place.keeper)
            contact = Execution(contact=place.was_contacted())
    except LaneError as error:
        # A race that came before a hang or a crash is often its cause.
        return None, Execution(error=error) + read(folder, error.output)
    failure = LaneError(f"{step.label} {finished.problem}, and no defect explains it", finished.output)
    return None if finished.returncode in step.passes else failure, contact + read(folder, finished.output)
