"""Run a plan again and again under a detector. Lanes differ only in how they arm it and read it."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from arena.process import Keeper
from arena.races.job import Job
from arena.races.model import Execution, LaneError, Plan, Step

# Given a run's empty folder and its count of CPUs: the variables that make the detector report there.
Arm = Callable[[Path, int], Mapping[str, str]]
# Given that folder afterwards, and what the command printed: what the detector saw.
Read = Callable[[Path, str], Execution]


def stress(job: Job, plan: Plan, arm: Arm, read: Read) -> Execution:
    """Stop at the first error, and keep what was found until then."""
    total = Execution()
    racy: set[Step] = set()
    steps = plan.runs
    try:
        for build in plan.builds:
            job.check(build, plan.env)
        for cpus in (cpus for _ in range(job.budget.repetitions) for cpus in job.budget.cpus):
            watched = []
            for step in steps:
                failure, seen = _run_once(job, plan, step, cpus, arm, read)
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
    job: Job, plan: Plan, step: Step, cpus: int, arm: Arm, read: Read
) -> tuple[LaneError | None, Execution]:
    """A non-zero exit, which a race may explain, and what the detector saw."""
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=job.scratch))
    try:
        with _stage(job, {**job.env, **plan.env, **arm(folder, cpus)}) as (env, keeper):
            finished = job.run(step, env, keeper)
    except LaneError as error:
        # A race that came before a hang or a crash is often its cause.
        return None, Execution(error=error) + read(folder, error.output)
    failure = LaneError(f"{step.label} {finished.problem}, and no defect explains it", finished.output)
    return None if finished.ok else failure, read(folder, finished.output)


@contextlib.contextmanager
def _stage(job: Job, env: Mapping[str, str]) -> Iterator[tuple[Mapping[str, str], Keeper]]:
    """Where one run happens. What it starts ends with it, and it cannot find the user's own tmux server."""
    with Keeper() as keeper:
        private = keeper.make_folder(Path(tempfile.gettempdir()))
        outside = {name: value for name, value in env.items() if name not in ("TMUX", "TMUX_PANE")}
        yield {**outside, "TMUX_TMPDIR": os.fspath(private)}, keeper
