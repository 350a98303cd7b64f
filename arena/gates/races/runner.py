"""This module runs a lane and validates it. A lane's findings count only with checks made in the same run.

A lane's fixtures are small projects: `twin`, and one or more whose names begin with `planted`. Their files
end in `.in`, so that no tool takes them for the project's own code. A comment `planted: KIND` marks each line
at which the detector must report a defect.
"""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from arena.errors import describe
from arena.gates.races import absent_programs
from arena.gates.races.excuses import Excuses
from arena.gates.races.job import LaneJob, LaneRequest
from arena.gates.races.lanes import AnyLane
from arena.gates.races.model import (
    Budget,
    Defect,
    Excuse,
    Execution,
    Gap,
    LaneError,
    LaneOutcome,
    ParsedFile,
    RaceVerdict,
    Touched,
    decide,
)
from arena.gates.races.report import Check, reason
from arena.process import Keeper, clock
from arena.regex import Regex

_MARK = Regex(r"planted: ([a-z-]+)")


def run_lane(lane: AnyLane, request: LaneRequest) -> LaneOutcome:
    started = clock.now()
    with private_folder() as shared:
        if request.lint_only:
            outcome = examine(lane, request, shared)
        else:
            outcome = _examine_and_validate(lane, request, shared)
    return attrs.evolve(outcome, seconds=clock.now() - started)


def _examine_and_validate(lane: AnyLane, request: LaneRequest, shared: Path) -> LaneOutcome:
    # The planted defects always occur, so one run shows them. They go first and have a deadline of their own,
    # so a cold toolchain warms up outside the user's deadline.
    once = attrs.evolve(lane.budget, repetitions=1, cpus=(2,))
    planted = Validation(lane, request.env, once, shared).planted_is_caught()
    if planted.error:
        return LaneOutcome(lane=lane.name, files=request.files, execution=Execution(error=planted.error))
    outcome = attrs.evolve(examine(lane, request, shared), dead=planted.problem)
    if decide(outcome) is not RaceVerdict.CLEAN:
        return outcome

    # No validation is stored, so none can go stale: a lane passes only if it validates in this run.
    # A lane may need a second repetition to tell a defect from a busy machine.
    validation = Validation(lane, request.env, attrs.evolve(once, repetitions=2), shared)
    for make_check in (validation.twin_is_clean, validation.absence_is_noticed):
        check = make_check()
        if check.problem:
            execution = outcome.execution + Execution(error=check.error)
            return attrs.evolve(outcome, execution=execution, dead=f"quarantined: {check.problem}")
    return outcome


def examine(lane: AnyLane, request: LaneRequest, shared: Path) -> LaneOutcome:
    """Run the lane on the touched files, without validating the lane."""
    try:
        missing = absent_programs(lane.programs, request.env)
        if missing and not request.lint_only:
            raise LaneError(f"not found on PATH: {', '.join(missing)}")
        with private_folder() as scratch:
            return _examine(
                lane, LaneJob(**attrs.asdict(request, recurse=False), scratch=scratch, shared=shared)
            )
    except (LaneError, OSError) as error:
        cause = error if isinstance(error, LaneError) else LaneError(describe(error))
        return LaneOutcome(lane=lane.name, files=request.files, execution=Execution(error=cause))


def _examine(lane: AnyLane, job: LaneJob) -> LaneOutcome:
    def is_test(file: Path) -> bool:
        return job.is_own(file) and file.suffix in lane.suffixes and lane.is_test(job.relative(file))

    def parse(file: Path) -> ParsedFile:
        source: ParsedFile = lane.parse(attrs.evolve(job, touched=(Touched(file),)))[file]
        return source

    sources = lane.parse(job)
    excuses = Excuses(sources, is_test, parse)
    findings: list[Defect] = []
    advice: list[Defect] = []
    for touched in job.touched:
        if is_test(touched.path):
            advice += excuses.findings(touched)
        else:
            findings += excuses.findings(touched)

    execution = Execution(defects=tuple(findings))
    gaps: list[Gap] = []
    stale: list[Excuse] = []
    if not job.lint_only:
        plan = lane.plan(job, sources)
        execution = lane.detect(attrs.evolve(job, is_excused=excuses.lifts), sources, plan) + execution
        if not execution.error:
            for touched in job.touched:
                gaps += excuses.gaps(touched, execution, plan.unreached.get(touched.path, ""))
        # A defect may have cut a run short, before the test that needs an excuse.
        if execution.runs and not execution.error and all(found.lint for found in execution.defects):
            stale += list(excuses.stale(job.touched, execution))
    return LaneOutcome(
        lane=lane.name,
        files=job.files,
        execution=execution,
        gaps=tuple(gaps),
        advice=tuple(advice),
        excused=excuses.count,
        excuses=(*excuses.used(), *stale),
        lent=job.lend is not None,
        needs_parallelism=lane.needs_parallelism,
        lint_only=job.lint_only,
    )


@attrs.frozen
class Validation:
    """A validation makes the three checks that show that a lane's verdicts can be trusted."""

    lane: AnyLane
    env: Mapping[str, str]
    budget: Budget
    shared: Path

    def all(self) -> list[Check]:
        return [self.planted_is_caught(), self.twin_is_clean(), self.absence_is_noticed()]

    def planted_is_caught(self) -> Check:
        name = "planted defect caught"
        fixtures = self._fixtures("planted*")
        if not fixtures or not all(map(_marks, fixtures)):
            return Check(name, "it ships no planted defect")
        for fixture in fixtures:
            execution = self._try(fixture, self.env)[0].execution
            error = execution.error
            if error:
                cause = LaneError(f"its planted defect could not be run: {error.reason}", error.output)
                return Check(name, cause.reason, cause)
            missed_marks = _marks(fixture) - _detected_places(execution)
            missed = {kind for kind, _, _ in missed_marks} - execution.blind_to
            if missed:
                return Check(name, f"the detector did not report its planted {', '.join(sorted(missed))}")
        return Check(name)

    def twin_is_clean(self) -> Check:
        name = "twin clean"
        twins = self._fixtures("twin")
        if not twins:
            return Check(name, "it ships no correctly synchronised twin")
        outcome, folder = self._try(twins[0], self.env)
        verdict = decide(outcome)
        if verdict is RaceVerdict.CLEAN:
            return Check(name)
        return Check(name, f"its twin is {verdict}: {reason(outcome, folder)}", outcome.execution.error)

    def absence_is_noticed(self) -> Check:
        name = "no verdict without the toolchain"
        for fixture in self._fixtures("*"):
            outcome, _ = self._try(fixture, {**self.env, "PATH": str(fixture)})
            verdict = decide(outcome)
            if verdict in (RaceVerdict.CLEAN, RaceVerdict.DEFECT):
                return Check(name, f"with nothing on PATH it calls its fixture {fixture.name} {verdict}")
        return Check(name)

    def _fixtures(self, pattern: str) -> list[Path]:
        return sorted(self.lane.folder.glob(f"fixtures/{pattern}/"))

    def _try(self, fixture: Path, env: Mapping[str, str]) -> tuple[LaneOutcome, Path]:
        with private_folder() as folder:
            for file in fixture.glob("*.in"):
                (folder / file.stem).write_bytes(file.read_bytes())
            files = (file for file in sorted(folder.iterdir()) if file.suffix in self.lane.suffixes)
            touched = tuple(map(Touched, files))
            request = LaneRequest(root=folder, top=folder, touched=touched, budget=self.budget, env=env)
            return examine(self.lane, request, self.shared), folder


def _marks(fixture: Path) -> set[tuple[str, str, int]]:
    """Return the kind, file name and line of each defect that is planted in a fixture."""
    marks = set()
    for file in fixture.glob("*.in"):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if mark := _MARK.search(line):
                marks.add((mark[1], file.stem, number))
    return marks


def _detected_places(execution: Execution) -> set[tuple[str, str, int]]:
    """Return what the detector found, in the form of `_marks`. Lint findings do not prove that it works."""
    places = set()
    for defect in execution.defects:
        for access in defect.accesses:
            if access.file and not defect.lint:
                places.add((defect.kind, access.file.name, access.line))
    return places


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    with Keeper() as keeper:
        yield keeper.make_folder(Path(tempfile.gettempdir()).resolve(), "arena-races-")
