"""The kit: run cases against a program, and sum up their verdicts."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import attrs

from arena.conform.transcript import Line, Transcript, clipped
from arena.conform.violations import NotExercised, Violated, Violation
from arena.result import Code, Result, failed, passed
from arena.text import one_line

_LONGEST_DETAIL = 400


@attrs.frozen(kw_only=True)
class Program:
    """What is under test. `env` adds to the environment; `stderr` is the descriptor for a harness's log."""

    argv: tuple[str, ...]
    cwd: Path
    env: Mapping[str, str] = attrs.field(factory=dict)
    stderr: int | None = None
    artifact: str | None = None
    sources: tuple[str, ...] = ()


@attrs.frozen
class Limits:
    """Seconds, already scaled: for a unit or a run; to obey or to exit; to answer `initialize`."""

    wall_clock: float
    grace: float
    start_up: float = attrs.Factory(lambda self: self.grace, takes_self=True)


@attrs.frozen
class Trial:
    """What one case works with. `known` is what the earlier cases of its run have established."""

    program: Program
    limits: Limits
    known: dict[str, bool]
    transcript: Transcript = attrs.Factory(Transcript)


# A case passes by returning. Otherwise it raises Violated or NotExercised.
Case = Callable[[Trial], None]


class Verdict(Enum):
    PASS = "passed"
    SKIP = "skipped"
    FAIL = "failed"


@attrs.frozen
class CaseReport:
    name: str
    verdict: Verdict
    violation: Violation | None
    detail: str
    transcript: tuple[Line, ...]

    def shown(self, *, whole_transcript: bool = False, last: int = 6) -> str:
        """The verdict's line and, under a failure, the end of the transcript."""
        why = f"{self.violation}: {self.detail}" if self.violation else self.detail
        if whole_transcript:
            lines = [str(line) for line in self.transcript]
        else:
            lines = [clipped(str(line), 200) for line in self.transcript[-last:] if self.violation]
        return "\n      ".join([f"{self.verdict.name}  {self.name}  {why}".rstrip(), *lines])

    def as_json(self) -> dict[str, Any]:
        violation = self.violation and self.violation.value
        return {
            "name": self.name,
            "status": self.verdict.value,
            "violation": violation,
            "detail": self.detail,
        }


def run_cases(cases: Iterable[Case], program: Program, limits: Limits) -> Iterator[CaseReport]:
    known: dict[str, bool] = {}
    return (_run_case(case, Trial(program, limits, known)) for case in cases)


def _run_case(case: Case, trial: Trial) -> CaseReport:
    verdict, violation, detail = Verdict.PASS, None, ""
    try:
        case(trial)
    except NotExercised as why:
        verdict, detail = Verdict.SKIP, str(why)
    except Violated as broken:
        verdict, violation, detail = Verdict.FAIL, broken.violation, broken.detail
    detail = one_line(clipped(detail, _LONGEST_DETAIL))
    return CaseReport(case.__name__, verdict, violation, detail, trial.transcript.lines())


@attrs.frozen
class SuiteReport:
    cases: tuple[CaseReport, ...]

    @property
    def counts(self) -> dict[str, int]:
        return {verdict.value: sum(case.verdict is verdict for case in self.cases) for verdict in Verdict}

    @property
    def ok(self) -> bool:
        """Skips prove nothing, so at least one case must pass."""
        return self.counts["passed"] > 0 and self.counts["failed"] == 0

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} {word}" for word, count in self.counts.items())

    def as_json(self) -> dict[str, Any]:
        cases = [
            {**case.as_json(), "transcript": [attrs.asdict(line) for line in case.transcript]}
            for case in self.cases
        ]
        return {"schema": 1, "ok": self.ok, **self.counts, "cases": cases}

    def as_result(self, *, started: float, stderr: str) -> Result:
        lines = [*stderr.splitlines(), *(case.shown(last=30) for case in self.cases)]
        evidence = {
            "seconds": time.monotonic() - started,
            "output": "".join(f"{line}\n" for line in lines),
            "facts": {"cases": [case.as_json() for case in self.cases]},
        }
        if self.ok:
            return passed(self.summary, **evidence)
        broken = ", ".join(f"{case.name} ({case.violation})" for case in self.cases if case.violation)
        return failed(Code.NONCONFORMING, f"{self.summary}: {broken or 'no case was exercised'}", **evidence)
