"""The values that lanes and their runner exchange, and the verdict over them.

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
    """The verdicts, in order of precedence. docs/races.md gives the meanings."""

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
    """An outermost function, which is the unit of coverage."""

    name: str
    first: int
    last: int
    spawns: bool = False
    """Whether it starts a goroutine, a thread or a task."""

    def holds(self, line: int) -> bool:
        return self.first <= line <= self.last


@attrs.frozen
class Spawn:
    """The lines of one expression that starts a goroutine, a thread or a task, with its arguments."""

    first: int
    last: int

    @property
    def lines(self) -> range:
        return range(self.first, self.last + 1)


@attrs.frozen
class Touched:
    """A file and what changed in it. With no ranges and no cuts, it only stands near a deleted file."""

    path: Path
    ranges: tuple[tuple[int, int], ...] | None = None
    """The first and last line of each change, or None for the whole file."""
    cuts: tuple[int, ...] = ()
    """The lines after which something was deleted."""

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
    """Return whether `file` is the project's code, and not a library that is kept in its folder."""
    return file.is_relative_to(project) and _LIBRARY_FOLDERS.isdisjoint(file.relative_to(project).parts)


@attrs.frozen
class Frame:
    file: Path
    line: int
    function: str = ""


@attrs.frozen
class DefectSide:
    """One side of a defect, placed at its innermost frame in the project."""

    what: str
    file: Path | None
    """The file is None if the detector lost the stack."""
    line: int
    function: str = ""
    stack: tuple[Frame, ...] = attrs.field(default=(), eq=False)
    """Innermost first. It goes on with the frames that started the thread or task, where those are known."""

    @classmethod
    def within(cls, what: str, stack: Sequence[Frame], is_own: Callable[[Path], bool]) -> "DefectSide | None":
        """Place an access at the innermost frame of the project's own code, if there is one."""
        frame = next((frame for frame in stack if is_own(frame.file)), None)
        return cls(what, frame.file, frame.line, frame.function, tuple(stack)) if frame else None


@attrs.frozen
class Defect:
    """What a detector or a lint rule found. A lint finding's first access is the line at fault."""

    kind: str
    message: str
    accesses: tuple[DefectSide, ...]
    lint: bool = False
    seen: int = 1
    """This is the number of runs in which it was seen."""
    silent: bool = False
    """Whether its program still exits 0, so that it cannot explain a failed run."""
    seed: int = 0
    """The seed of the first run that showed it, or 0 if that was not perturbed."""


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
    """What one parse of a file gives."""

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
    """The plain runs of each program at each count of CPUs, and also its perturbed runs."""
    cpus: tuple[int, ...] = (2, 8)
    deadline: float = 600.0
    """Seconds for the builds and plain runs together. The perturbed runs get as many again."""


@attrs.frozen
class LaneStep:
    label: str
    """What a report calls it."""
    argv: tuple[str, ...]
    cwd: Path
    passes: tuple[int, ...] = (0,)
    """The exit statuses with which it has not failed."""


@attrs.frozen
class LanePlan:
    """What exercises the touched files: `builds` once, then `runs` under the budget, with `env` added."""

    builds: tuple[LaneStep, ...] = ()
    runs: tuple[LaneStep, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=dict)
    unreached: Mapping[Path, str] = attrs.field(factory=dict)
    """This maps each file that may not run to the reason."""


@attrs.frozen(kw_only=True)
class Gap:
    """Touched code that the detector did not see: a spawn, a function, or with neither a whole file."""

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
    """What the detector saw, in one run or in many."""

    defects: tuple[Defect, ...] = ()
    entered: frozenset[tuple[Path, int]] = frozenset()
    """The file and first line of each function that ran under it."""
    lines_run: frozenset[tuple[Path, int]] = frozenset()
    """Lines that ran under it. A lane may leave out those that are in no `Spawn`."""
    gaps: tuple[Gap, ...] = ()
    """Code that ran, but that it cannot see into."""
    parallelism: int = 0
    runs: int = 0
    """Only those in which it proved to be on."""
    perturbed: int = 0
    """How many more runs had a seed."""
    can_perturb: bool = False
    """Whether a seed would change the schedule."""
    failures: tuple[DefectSide, ...] = ()
    """Where each test failed."""
    stuck: tuple[Defect, ...] = ()
    """What was waiting when the probe last looked. It is reported only if the run times out."""
    contact: bool = False
    """Whether a lent server was used."""
    blind_to: frozenset[str] = frozenset()
    """The kinds of defect that this version of the toolchain cannot find."""
    notes: frozenset[str] = frozenset()
    """What was not looked for, and why."""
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
    """A `concurrency-ok: <reason>` comment."""

    file: Path
    line: int
    reason: str
    covers: tuple[str, ...] = ()
    """The kinds of defect that it lifted, and `unexercised` for a function. A stale one has none."""


@attrs.frozen(kw_only=True)
class LaneOutcome:
    """Everything that one lane found."""

    lane: str
    files: tuple[Path, ...] = ()
    execution: Execution = Execution()
    gaps: tuple[Gap, ...] = ()
    excused: int = 0
    """How many defects were excused."""
    excuses: tuple[Excuse, ...] = ()
    lent: bool = False
    needs_parallelism: bool = True
    lint_only: bool = False
    advice: tuple[Defect, ...] = ()
    """The lint findings in tests, which often break a rule on purpose. They fail nothing."""
    dead: str = ""
    """Why the lane has not proved itself. Empty if it has."""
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
