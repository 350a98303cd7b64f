"""This module runs a plan many times under a detector: plain first, then perturbed by one seed after another.

Lanes differ only in how they arm the detector and read it. Every probe is told the run's directory in
ARENA_RACE_RUN, and its seed, or 0, in ARENA_RACE_SCHEDULE.
"""

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import unquote

import attrs

from arena.gates.races.job import LaneJob, stage
from arena.gates.races.model import (
    SCHEDULE_DEPENDENT,
    Defect,
    DefectSide,
    Execution,
    Frame,
    LaneError,
    LanePlan,
    LaneStep,
    ParsedFile,
    TimedOut,
    distinct,
    entered_at,
)
from arena.process import clock
from arena.text import plural

Arm = Callable[[Path, int], Mapping[str, str]]
"""An `Arm` takes a run's empty directory and its CPU count.

It returns the environment variables that make the detector report to that directory.
"""
Read = Callable[[Path, str], Execution]
"""A `Read` takes a finished run's directory and the command's output, and returns what the detector saw."""

_MOST_CONTROLS = 3
# Finding one of these takes seconds or several runs, and finding it again tells nothing.
_FOUND_ONCE = ("deadlock", "leaked-handle", SCHEDULE_DEPENDENT)
_UNKNOWN = DefectSide("outside the project", None, 0)


def stress(
    job: LaneJob, plan: LanePlan, read: Read, arm: Arm = lambda *_: {}, *, serial: bool = False
) -> Execution:
    """Run the plan under its budget. Stop at the first error, and keep what was found until then.

    `serial` means that the code runs serially on one CPU, so using more CPUs is itself a perturbation.
    """
    runner = _Stress(job, plan, read, arm, serial)
    try:
        runner.run()
    except LaneError as error:
        runner.total += Execution(error=error)
    return attrs.evolve(runner.total, defects=distinct(runner.total.defects))


@attrs.define
class _Stress:
    job: LaneJob
    plan: LanePlan
    read: Read
    arm: Arm
    serial: bool
    total: Execution = Execution()
    explained: set[LaneStep] = attrs.field(factory=set)
    """Each of these steps has shown a defect that may make it fail."""
    perturbable: set[LaneStep] = attrs.field(factory=set)

    def run(self) -> None:
        budget = self.job.budget
        steps = list(self.plan.runs)
        for build in self.plan.builds:
            self.job.build(build, self.plan.env)
        for cpus in budget.cpus * (1 if self.job.seed else budget.repetitions):
            steps = [step for step in steps if self._attempt(step, cpus, 0)]
        steps = [step for step in steps if step in self.perturbable]
        self.job = attrs.evolve(self.job, started=clock.now())
        for number in range(1, budget.repetitions + 1):
            if steps and self.job.seconds_left < self.job.seconds_allowed / 2:
                note = f"the deadline left time for {number - 1} of {plural(budget.repetitions, 'seed')}"
                self.total += Execution(notes=frozenset([note]))
                return
            seed = self.job.seed or number
            steps = [
                step for step in steps if self._attempt(step, budget.cpus[-seed % len(budget.cpus)], seed)
            ]

    def _attempt(self, step: LaneStep, cpus: int, seed: int) -> bool:
        """Run `step`, and return whether to run it again.

        A step that ran nothing under the detector is set-up, and is not repeated.
        """
        failure, seen = self._run(step, cpus, seed)
        if failure and step not in self.explained:
            if not (seed or (self.serial and cpus > 1)) or not self._passes_serially(step, cpus):
                raise failure
            seen = self._schedule_dependent(seen, cpus, seed)
            # An excuse can lift a test's failure in a run with a seed, but not in a run without one.
            if not seen.defects and not seed:
                raise failure
        return bool(seen.runs or failure) and all(found.kind not in _FOUND_ONCE for found in seen.defects)

    def _passes_serially(self, step: LaneStep, cpus: int) -> bool:
        controls = range(min(self.job.budget.repetitions, _MOST_CONTROLS))
        return not any(self._run(step, 1 if self.serial else cpus, 0, counts=False)[0] for _ in controls)

    def _schedule_dependent(self, seen: Execution, cpus: int, seed: int) -> Execution:
        when = "when its schedule is perturbed" if seed else f"on {cpus} CPUs"
        message = f"a test that passes {'on one CPU' if self.serial else 'otherwise'} fails {when}"
        failed = [Defect(SCHEDULE_DEPENDENT, message, (place,)) for place in seen.failures or [_UNKNOWN]]
        defects = self._unexcused(failed, seed)
        self.total += Execution(defects=defects)
        return attrs.evolve(seen, defects=defects)

    def _unexcused(self, sightings: list[Defect], seed: int) -> tuple[Defect, ...]:
        """Drop the excused sightings, and only then merge: one test's excuse must not lift another's."""
        standing = distinct(defect for defect in sightings if not self.job.is_excused(defect))
        return tuple(attrs.evolve(defect, seen=1, seed=seed) for defect in standing)

    def _run(
        self, step: LaneStep, cpus: int, seed: int, *, counts: bool = True
    ) -> tuple[LaneError | None, Execution]:
        """Run `step` once. Return its failure, which a defect may explain, and what the detector saw."""
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self.job.scratch))
        ours = {"ARENA_RACE_RUN": str(folder), "ARENA_RACE_SCHEDULE": str(seed)}
        env = {**self.job.env, **self.plan.env, **self.arm(folder, cpus), **ours}
        failure = None
        try:
            with stage(self.job.lend, step.cwd, env) as place:
                finished = self.job.run(step, place.env, place.keeper)
                seen = Execution(contact=place.was_contacted())
            seen += self.read(folder, finished.output)
            if finished.returncode not in step.passes:
                reason = f"{step.label} {finished.problem}, and no defect explains it"
                failure = LaneError(reason, finished.output)
        except LaneError as error:
            # A race that came before a hang or a crash is often its cause.
            seen = Execution(error=error) + self.read(folder, error.output)
        sightings = [*seen.defects, *(seen.stuck if isinstance(seen.error, TimedOut) else ())]
        seen = attrs.evolve(seen, defects=self._unexcused(sightings, seed))
        plain = seen.runs if counts and not seed else 0
        perturbed = seen.runs if seed else 0
        self.total += attrs.evolve(seen, runs=plain, perturbed=perturbed, failures=(), stuck=())
        if seen.error:
            raise seen.error
        if not all(defect.silent for defect in seen.defects):
            self.explained.add(step)
        if seen.can_perturb:
            self.perturbable.add(step)
        return failure, seen


def read_journals(job: LaneJob, sources: Mapping[Path, ParsedFile], folder: Path, output: str) -> Execution:
    """Read what probes wrote to `journal.PID`: one JSON object a line, whose `record` says what it is.

    A stack is a list of `[file, line, function]`, innermost first.

        watched                     the probe is on; may have `parallelism` and `can_perturb`
        entered  lines              `[file, line]` for each function that ran
        ran      lines              `[file, line]` for a line of each spawn that ran
        defect   kind, message, accesses (each `[what, stack]`), and perhaps `silent`
        stuck    as a defect        what waits now; it replaces the last such record of its process
        failed   stack              a test failed
        note     text               something was not looked for
        broken   reason             the run cannot be trusted
    """

    def access(what: str, stack: list[tuple[str, int, str]]) -> DefectSide | None:
        return DefectSide.within(what, [frame_at(*frame) for frame in stack], job.is_own)

    total = Execution()
    for journal in sorted(folder.glob("journal.*")):
        try:
            records = [json.loads(line) for line in journal.read_bytes().splitlines()]
        except ValueError:
            return Execution(error=LaneError("the probe's journal could not be parsed", output))
        defects, stuck, lines = [], [], []
        for record in records:
            match record["record"]:
                case "watched":
                    parallelism = record.get("parallelism", 1)
                    can_perturb = record.get("can_perturb", False)
                    total += Execution(runs=1, parallelism=parallelism, can_perturb=can_perturb)
                case "entered":
                    lines += _real_lines(record["lines"])
                case "ran":
                    total += Execution(lines_run=frozenset(_real_lines(record["lines"])))
                case "failed":
                    total += Execution(failures=(access("fails", record["stack"]) or _UNKNOWN,))
                case "note":
                    total += Execution(notes=frozenset([record["text"]]))
                case "broken":
                    total += Execution(error=LaneError(record["reason"], output))
                case "defect" | "stuck" as sort:
                    accesses = [access(what, stack) for what, stack in record["accesses"]]
                    places = tuple(dict.fromkeys(filter(None, accesses)))
                    silent = record.get("silent", False)
                    defect = Defect(record["kind"], record["message"], places or (_UNKNOWN,), silent=silent)
                    if sort == "defect":
                        defects.append(defect)
                    else:
                        stuck = [defect] if places else []
        total += Execution(defects=tuple(defects), stuck=tuple(stuck), entered=entered_at(sources, lines))
    return attrs.evolve(total, runs=min(total.runs, 1))


def _real_lines(lines: list[tuple[str, int]]) -> list[tuple[Path, int]]:
    return [(Path(os.path.realpath(file)), line) for file, line in lines]


def frame_at(file: str, line: int | str, function: str = "") -> Frame:
    """Make a frame from a path or a URL. A name such as `<string>` stays as it is."""
    file = unquote(file.removeprefix("file://")) if file.startswith("file://") else file
    return Frame(Path(os.path.realpath(file) if os.path.isabs(file) else file), int(line), function)
