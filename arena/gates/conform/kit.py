"""The kit names the rules that a program can break, keeps a transcript of each case, and sums them up."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, StrEnum
from pathlib import Path
from typing import Any, Literal

import attrs

from arena.process import clock
from arena.result import Code, Result, failed, passed
from arena.text import one_line

Speaker = Literal["kit", "program", "note"]

_LONGEST_LINE = 16 * 2**10
_KEPT_AT_EACH_END = 100
_MARKS = {"kit": ">", "program": "<", "note": "#"}
_LONGEST_DETAIL = 400


class Violation(StrEnum):
    """A violation names a broken rule.

    The values must not change, because reports show them and other kits share some.
    """

    SPAWN_FAILED = "SpawnFailed"
    WALL_CLOCK_EXCEEDED = "WallClockExceeded"
    # These rules are for a harness.
    NO_INITIALIZE_RESPONSE = "NoInitializeResponse"
    INITIALIZE_REJECTED = "InitializeRejected"
    VERSION_MISMATCH_ACCEPTED = "VersionMismatchAccepted"
    MALFORMED = "Malformed"
    INVALID_MESSAGE = "InvalidMessage"
    UNKNOWN_METHOD = "UnknownMethod"
    UNEXPECTED_GATE_REQUEST = "UnexpectedGateRequest"
    GATE_NOT_REQUESTED = "GateNotRequested"
    GATE_REJECTION_IGNORED = "GateRejectionIgnored"
    INVALID_RESULT = "InvalidResult"
    METERING_DECLARED_BUT_SILENT = "MeteringDeclaredButSilent"
    EXITED_WITHOUT_RESULT = "ExitedWithoutResult"
    MESSAGE_AFTER_RESULT = "MessageAfterResult"
    DID_NOT_EXIT_AFTER_RESULT = "DidNotExitAfterResult"
    INTERRUPT_NOT_HONORED = "InterruptNotHonored"
    # These rules are for an adapter.
    NONZERO_EXIT = "NonzeroExit"
    OUTPUT_LIMIT_EXCEEDED = "OutputLimitExceeded"
    NO_EVIDENCE = "NoEvidence"
    INVALID_EVIDENCE = "InvalidEvidence"
    FAILS_OPEN = "FailsOpen"
    NOT_INERT = "NotInert"
    STALE_CHALLENGE = "StaleChallenge"
    SERVER_STOPPED = "ServerStopped"
    SERVER_REPLACED = "ServerReplaced"
    STRAY_SERVER = "StrayServer"
    SOCKET_PATH_MANGLED = "SocketPathMangled"


class Violated(Exception):
    """This exception ends a case as FAIL. `detail` says what the program did, such as "exited 0"."""

    def __init__(self, violation: Violation, detail: str) -> None:
        super().__init__(f"{violation}: {detail}")
        self.violation = violation
        self.detail = detail


class NotExercised(Exception):
    """This exception ends a case as SKIP, because the path that the case checks was never taken."""


class Unreached(NotExercised):
    """This exception ends a case as SKIP because the program failed earlier, not because it opted out."""


@attrs.frozen
class TranscriptLine:
    speaker: Speaker
    text: str

    def __str__(self) -> str:
        return f"{_MARKS[self.speaker]} {one_line(self.text)}"


class Transcript:
    """A transcript keeps the first and the last lines of a case, so that a flood loses only its middle."""

    def __init__(self) -> None:
        self._first: list[TranscriptLine] = []
        self._last: deque[TranscriptLine] = deque(maxlen=_KEPT_AT_EACH_END)
        self._count = 0

    def add(self, speaker: Speaker, text: str) -> None:
        self._count += 1
        kept = self._first if len(self._first) < _KEPT_AT_EACH_END else self._last
        kept.append(TranscriptLine(speaker, clipped(text, _LONGEST_LINE)))

    def lines(self) -> tuple[TranscriptLine, ...]:
        lost = self._count - len(self._first) - len(self._last)
        gap = [TranscriptLine("note", f"{lost} lines left out")] if lost else []
        return (*self._first, *gap, *self._last)


def clipped(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return f"{text[:length]}…"


@attrs.frozen(kw_only=True)
class ProgramUnderTest:
    """A program under test is a harness or an adapter, with the settings that start it."""

    argv: tuple[str, ...]
    cwd: Path
    env: Mapping[str, str] = attrs.field(factory=dict)
    """These variables are added to this process's environment."""
    stderr: int | None = None
    """A harness writes its log to this file descriptor."""
    artifact: str | None = None
    """An adapter is given this name in LIBTMUX_ARENA_ARTIFACT."""
    sources: tuple[str, ...] = ()
    """An adapter must print a record for each of these sources."""


@attrs.frozen
class CaseLimits:
    """The time limits of a case are in seconds, and are already scaled."""

    wall_clock: float
    """One unit of a harness, or one run of an adapter, may take this long."""
    grace: float
    """A harness has this long to obey an interrupt, or to exit."""
    start_up: float = attrs.Factory(lambda self: self.grace, takes_self=True)
    """A harness has this long to answer `initialize`."""


@attrs.frozen
class Trial:
    """A trial holds what one case works with. `known` is what the earlier cases have established."""

    program: ProgramUnderTest
    limits: CaseLimits
    known: dict[str, bool]
    transcript: Transcript = attrs.Factory(Transcript)


# A case passes by returning. Otherwise it raises Violated or NotExercised.
Case = Callable[[Trial], None]


class CaseVerdict(Enum):
    PASS = "passed"
    SKIP = "skipped"
    FAIL = "failed"


@attrs.frozen
class CaseReport:
    name: str
    verdict: CaseVerdict
    violation: Violation | None
    detail: str
    transcript: tuple[TranscriptLine, ...]
    unreached: bool = False

    def shown(self, *, whole_transcript: bool = False, last: int = 6) -> str:
        """Return the verdict's line and, under a failure, the end of the transcript."""
        why = f"{self.violation}: {self.detail}" if self.violation else self.detail
        if whole_transcript:
            lines = [str(line) for line in self.transcript]
        elif self.violation:
            lines = [clipped(str(line), 200) for line in self.transcript[-last:]]
        else:
            lines = []
        return "\n      ".join([f"{self.verdict.name}  {self.name}  {why}".rstrip(), *lines])

    def as_json(self) -> dict[str, Any]:
        violation = self.violation and self.violation.value
        return {
            "name": self.name,
            "status": self.verdict.value,
            "violation": violation,
            "detail": self.detail,
        }


def run_cases(cases: Iterable[Case], program: ProgramUnderTest, limits: CaseLimits) -> Iterator[CaseReport]:
    known: dict[str, bool] = {}
    return (_run_case(case, Trial(program, limits, known)) for case in cases)


def _run_case(case: Case, trial: Trial) -> CaseReport:
    def report(
        verdict: CaseVerdict, detail: str = "", violation: Violation | None = None, *, unreached: bool = False
    ) -> CaseReport:
        detail = one_line(clipped(detail, _LONGEST_DETAIL))
        return CaseReport(case.__name__, verdict, violation, detail, trial.transcript.lines(), unreached)

    try:
        case(trial)
    except NotExercised as skip:
        return report(CaseVerdict.SKIP, str(skip), unreached=isinstance(skip, Unreached))
    except Violated as error:
        return report(CaseVerdict.FAIL, error.detail, error.violation)
    return report(CaseVerdict.PASS)


@attrs.frozen
class SuiteReport:
    cases: tuple[CaseReport, ...]
    require: bool = False
    """If this is true, the suite fails when the program failed before it reached some case."""

    @property
    def counts(self) -> dict[str, int]:
        counts = {verdict.value: 0 for verdict in CaseVerdict}
        for case in self.cases:
            counts[case.verdict.value] += 1
        return counts

    @property
    def unreached(self) -> list[str]:
        return [case.name for case in self.cases if case.unreached]

    @property
    def problem(self) -> str:
        """The problem says why the suite fails. It is empty if the suite passes."""
        violations = [f"{case.name} ({case.violation})" for case in self.cases if case.violation]
        if violations:
            return ", ".join(violations)
        if self.require and self.unreached:
            return f"the harness failed before it reached {', '.join(self.unreached)}"
        if not self.counts["passed"]:
            return "no case was exercised, so nothing is proved"
        return ""

    @property
    def ok(self) -> bool:
        return not self.problem

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} {word}" for word, count in self.counts.items())

    def as_json(self) -> dict[str, Any]:
        cases = []
        for case in self.cases:
            transcript = [attrs.asdict(line) for line in case.transcript]
            cases.append({**case.as_json(), "transcript": transcript})
        return {"schema": 1, "ok": self.ok, **self.counts, "unreached": self.unreached, "cases": cases}

    def as_result(self, *, started: float, stderr: str) -> Result:
        lines = [*stderr.splitlines(), *(case.shown(last=30) for case in self.cases)]
        facts: dict[str, Any] = {"cases": [case.as_json() for case in self.cases]}
        if self.unreached:
            facts["unreached"] = self.unreached
        evidence: dict[str, Any] = {
            "seconds": clock.now() - started,
            "output": "".join(f"{line}\n" for line in lines),
            "facts": facts,
        }
        if self.ok:
            return passed(self.summary, **evidence)
        return failed(Code.NONCONFORMING, f"{self.summary}: {self.problem}", **evidence)
