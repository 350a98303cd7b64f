"""This module defines the values that lanes and their runner exchange, and decides the verdict from them.

Paths are absolute and resolved until they are shown. Nothing here runs or reads anything.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path

import attrs

LEAST_PARALLELISM = 2
SCHEDULE_DEPENDENT = "schedule-dependent"
_LIBRARY_FOLDERS = frozenset({"vendor", "node_modules", "site-packages"})


class RaceVerdict(StrEnum):
    """The verdicts are listed in order of precedence. docs/races.md gives their meanings."""

    ERROR = "error"
    LANE_DEAD = "lane-dead"
    DEFECT = "defect"
    INSUFFICIENT = "insufficient"
    LINTED = "linted"
    CLEAN = "clean"
    UNREAD = "unread"

    @property
    def fails(self) -> bool:
        return self not in (RaceVerdict.LINTED, RaceVerdict.CLEAN, RaceVerdict.UNREAD)


class LaneError(Exception):
    """A lane could not do its work. `reason` is one line; `output` is what the command at fault printed."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.output = output


class TimedOut(LaneError):
    """A command was still running at the deadline."""


@attrs.frozen
class Function:
    """Coverage is counted by outermost function. `first` and `last` are the function's line numbers."""

    name: str
    first: int
    last: int
    spawns: bool = False
    """This is true if the function starts a goroutine, a thread or a task."""

    def holds(self, line: int) -> bool:
        return self.first <= line <= self.last


@attrs.frozen
class Spawn:
    """A spawn is an expression that starts a goroutine, a thread or a task, with its arguments."""

    first: int
    last: int

    @property
    def lines(self) -> range:
        return range(self.first, self.last + 1)


@attrs.frozen
class Touched:
    """A touched file has a path, and the lines that changed in it.

    A file with empty `ranges` and no `cuts` did not change. It counts only because it is near a deleted file.
    """

    path: Path
    ranges: tuple[tuple[int, int], ...] | None = None
    """Each range is the first and last line of a change. None means that the whole file is touched."""
    cuts: tuple[int, ...] = ()
    """A cut is a line after which something was deleted."""

    @property
    def is_whole(self) -> bool:
        return self.ranges is None

    @property
    def is_changed(self) -> bool:
        return self.ranges != () or bool(self.cuts)

    def holds(self, line: int) -> bool:
        return self.ranges is None or any(first <= line <= last for first, last in self.ranges)

    def edits(self, code: Function | Spawn) -> bool:
        """Return whether a change lies inside `code`. That is false for a file that is touched as a whole."""
        written = any(first <= code.last and code.first <= last for first, last in self.ranges or ())
        return written or any(code.first <= cut < code.last for cut in self.cuts)


def is_own(file: Path, project: Path) -> bool:
    """Return whether `file` is the project's code, and not a library that is kept in its directory."""
    return file.is_relative_to(project) and _LIBRARY_FOLDERS.isdisjoint(file.relative_to(project).parts)


@attrs.frozen
class Frame:
    file: Path
    line: int
    function: str = ""


@attrs.frozen
class DefectSide:
    """A side is one access or wait that takes part in a defect, at its innermost frame in the project."""

    what: str
    file: Path | None
    """The file is None if the detector lost the stack."""
    line: int
    function: str = ""
    stack: tuple[Frame, ...] = attrs.field(default=(), eq=False)
    """The innermost frame is first. The frames that started the thread or task come last, if known."""

    @classmethod
    def within(cls, what: str, stack: Sequence[Frame], is_own: Callable[[Path], bool]) -> "DefectSide | None":
        """Place an access at the innermost frame of the project's own code, if there is one."""
        frame = next((frame for frame in stack if is_own(frame.file)), None)
        return cls(what, frame.file, frame.line, frame.function, tuple(stack)) if frame else None


@attrs.frozen
class Defect:
    """A detector or a lint rule finds a defect. A lint finding's first access is the line at fault."""

    kind: str
    message: str
    accesses: tuple[DefectSide, ...]
    lint: bool = False
    seen: int = 1
    """The defect was seen in this many runs."""
    silent: bool = False
    """A silent defect lets its program exit 0, so it cannot explain a failed run."""
    seed: int = 0
    """The first run that showed the defect had this seed. The seed is 0 if that run was not perturbed."""


def distinct(defects: Iterable[Defect]) -> tuple[Defect, ...]:
    """Merge the defects that have the same kind and set of lines, and add up how often they were seen."""
    merged: dict[object, Defect] = {}
    for defect in defects:
        key = (defect.kind, frozenset((access.file, access.line) for access in defect.accesses))
        known = merged.get(key)
        merged[key] = attrs.evolve(known, seen=known.seen + defect.seen) if known else defect
    return tuple(merged.values())


@attrs.frozen
class ParsedFile:
    """A parsed file holds the functions, lint findings, comments and spawns of one source file."""

    functions: tuple[Function, ...] = ()
    findings: tuple[Defect, ...] = ()
    comments: Mapping[int, str] = attrs.field(factory=dict)
    """This maps a line number to the comment on that line."""
    spawns: tuple[Spawn, ...] = ()


def entered_at(
    sources: Mapping[Path, ParsedFile], lines: Iterable[tuple[Path, int]]
) -> frozenset[tuple[Path, int]]:
    """Return the file and first line of each function that holds one of the `lines` that ran."""
    entered = set()
    for file, line in set(lines):
        for function in sources.get(file, ParsedFile()).functions:
            if function.holds(line):
                entered.add((file, function.first))
    return frozenset(entered)


@attrs.frozen
class Budget:
    repetitions: int
    """Each program gets this many plain runs at each CPU count, and this many perturbed runs."""
    cpus: tuple[int, ...] = (2, 8)
    deadline: float = 600.0
    """The builds and plain runs together may take this many seconds. The perturbed runs get as many again."""


@attrs.frozen
class LaneStep:
    label: str
    """Reports call the step by this label."""
    argv: tuple[str, ...]
    cwd: Path
    passes: tuple[int, ...] = (0,)
    """The step has not failed if it ends with one of these exit codes."""


@attrs.frozen
class LanePlan:
    """A plan exercises the touched files.

    `builds` run once, and then `runs` repeat under the budget. `env` is added to the environment of both.
    """

    builds: tuple[LaneStep, ...] = ()
    runs: tuple[LaneStep, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=dict)
    unreached: Mapping[Path, str] = attrs.field(factory=dict)
    """This maps each file that might not run to the reason to report if none of its functions runs."""


@attrs.frozen(kw_only=True)
class Gap:
    """A gap is touched code that the detector did not see: a spawn, a function, or else a whole file."""

    file: Path
    function: Function | None = None
    spawn: Spawn | None = None
    why: str = ""

    @property
    def line(self) -> int | None:
        code = self.spawn or self.function
        return code.first if code else None


@attrs.frozen(kw_only=True)
class Execution:
    """An execution holds what the detector saw, in one run or in many."""

    defects: tuple[Defect, ...] = ()
    entered: frozenset[tuple[Path, int]] = frozenset()
    """Each entry is the file and first line of a function that ran under the detector."""
    lines_run: frozenset[tuple[Path, int]] = frozenset()
    """These lines ran under the detector. A lane may leave out the lines that are in no `Spawn`."""
    gaps: tuple[Gap, ...] = ()
    """This code ran, but the detector cannot see into it."""
    parallelism: int = 0
    runs: int = 0
    """A run counts only if there is evidence that the detector was on."""
    perturbed: int = 0
    """This many runs had a seed. They are not counted in `runs`."""
    can_perturb: bool = False
    """This is true if a seed would change the schedule."""
    failures: tuple[DefectSide, ...] = ()
    """Each failure is the place at which a test failed."""
    stuck: tuple[Defect, ...] = ()
    """The probe saw these waits when it last looked. They are reported only if the run times out."""
    contact: bool = False
    """This is true if some run used a lent server."""
    blind_to: frozenset[str] = frozenset()
    """This version of the toolchain cannot find these kinds of defect."""
    notes: frozenset[str] = frozenset()
    """Each note says what was not looked for, and why."""
    error: LaneError | None = None

    def __add__(self, other: "Execution") -> "Execution":
        return Execution(
            defects=self.defects + other.defects,
            entered=self.entered | other.entered,
            lines_run=self.lines_run | other.lines_run,
            gaps=self.gaps + other.gaps,
            parallelism=max(self.parallelism, other.parallelism),
            runs=self.runs + other.runs,
            perturbed=self.perturbed + other.perturbed,
            can_perturb=self.can_perturb or other.can_perturb,
            failures=self.failures + other.failures,
            stuck=self.stuck + other.stuck,
            contact=self.contact or other.contact,
            blind_to=self.blind_to | other.blind_to,
            notes=self.notes | other.notes,
            error=self.error or other.error,
        )


@attrs.frozen
class Excuse:
    """An excuse is a `concurrency-ok: <reason>` comment."""

    file: Path
    line: int
    reason: str
    covers: tuple[str, ...] = ()
    """The excuse lifted these kinds of defect, or `unexercised` for a gap. A stale excuse covers nothing."""


@attrs.frozen(kw_only=True)
class LaneOutcome:
    """An outcome holds everything that one lane found."""

    lane: str
    files: tuple[Path, ...] = ()
    execution: Execution = Execution()
    gaps: tuple[Gap, ...] = ()
    excused: int = 0
    """This many defects were excused."""
    excuses: tuple[Excuse, ...] = ()
    lent: bool = False
    needs_parallelism: bool = True
    lint_only: bool = False
    advice: tuple[Defect, ...] = ()
    """Lint findings in tests are advice and fail nothing, because tests often break a rule on purpose."""
    dead: str = ""
    """This says why the lane has not proved itself. It is empty if the lane has."""
    seconds: float = 0.0


def decide(outcome: LaneOutcome) -> RaceVerdict:
    execution = outcome.execution
    if execution.error:
        return RaceVerdict.ERROR
    if outcome.dead:
        return RaceVerdict.LANE_DEAD
    if execution.defects:
        return RaceVerdict.DEFECT
    if outcome.lint_only:
        return RaceVerdict.LINTED
    too_serial = outcome.needs_parallelism and execution.parallelism < LEAST_PARALLELISM
    if outcome.gaps or not execution.runs or too_serial or (outcome.lent and not execution.contact):
        return RaceVerdict.INSUFFICIENT
    return RaceVerdict.CLEAN


def worst(verdicts: Iterable[RaceVerdict]) -> RaceVerdict:
    return min(verdicts, key=list(RaceVerdict).index)
