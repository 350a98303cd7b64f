"""Define the result that every node, lend and gate returns, and the findings that it holds."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, TypeVar

import attrs

from arena.access import Accesses
from arena.codes import Code as Code

K = TypeVar("K")


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    KNOWN = "known"
    NOT_RUN = "not-run"


class Severity(StrEnum):
    ERROR = "error"
    """An error is part of why a result failed."""
    WARNING = "warning"
    """A warning fails only under `strict`."""
    NOTE = "note"
    """A note is about the machine, such as a missing tracer. It never fails, and is never accepted."""


@attrs.frozen
class Lack:
    """A lack names something that a block needed and did not find, so that it raised."""

    kind: str
    """It is "name", "module", "table" or "file"."""
    name: str
    language: str
    provider: str = ""
    """The `page:line` of the block that would have made it, if one failed or was left out."""


@attrs.frozen(kw_only=True)
class Symptom:
    """A symptom says which statement of a block failed, and how."""

    failure: str
    """The exception's type, the exit status, or a word such as "mismatch"."""
    block_line: int
    """The statement's line, counted from 1 within the block."""
    statement: str
    printed: str = ""
    """For a mismatch, a digest of the printed text."""
    is_likely_bug: bool = False
    """Whether it is a syntax error, an unknown member or stale output."""
    can_update: bool = False
    """Whether `--update` has new text to try."""
    lack: Lack | None = None
    follows_error: bool = False
    """Whether an earlier statement of the block raised."""
    released_contents: tuple[str, ...] = ()
    """The digests by which release 0.1 may have listed the block: it paired fewer fences as output."""


@attrs.frozen(kw_only=True)
class Finding:
    """A finding is one thing that a check found. It is data, so that no report has to parse a sentence."""

    severity: Severity
    code: Code | None = None
    """Only a note may lack one."""
    message: str
    """One line, without the place."""
    page: str = ""
    """The page or other file where it is, relative to the project root."""
    line: int = 0
    """Lines count from 1, and 0 means the whole file."""
    diff: str = ""
    """A unified diff, a traceback or other lines that show it."""
    content: str = ""
    """The finding's subject, such as a block's text. It is the same on any machine, and if lines move.

    `arena accept` knows a finding by its code, its page and this. An error without it cannot be accepted.
    """
    accepted: bool = False
    """Whether targets/accepted.toml lists it. The engine sets this."""
    symptom: Symptom | None = None
    """Only the failure of a block has one. It is judged anew in each run, and no record holds it."""

    def __str__(self) -> str:
        place = f"{self.page}:{self.line}" if self.line else self.page
        return f"{place}: {self.message}" if place else self.message

    def fails(self, *, strict: bool) -> bool:
        """Return whether this finding fails a run. A warning does so only if the run is strict."""
        if self.accepted:
            return False
        return self.severity is Severity.ERROR or (strict and self.severity is Severity.WARNING)


class BlockStatus(StrEnum):
    """A block's status says what is known of it. docs/concepts.md gives the meanings."""

    MATCHED = "matched"
    RAN = "ran"
    PARTLY_RAN = "partly-ran"
    UNOBSERVED = "unobserved"
    COMPILED = "compiled"
    PARSED = "parsed"
    FAILED = "failed"
    BLOCKED = "blocked"
    KNOWN = "known"
    SKIPPED = "skipped"
    NOT_RUN = "not-run"
    UNCHECKED = "unchecked"
    NOT_CODE = "not-code"


@attrs.frozen(kw_only=True)
class BlockResult:
    """A block result holds what a check learnt about the code block at one line of a page."""

    page: str
    """The page's path, relative to the project root."""
    line: int
    language: str = ""
    status: BlockStatus
    path: str = ""
    """The file that a quote shows, relative to the project root."""
    reason: str = ""
    executed: tuple[int, ...] = ()
    """The lines of `path` that the block shows and that ran."""
    missed: tuple[int, ...] = ()
    """The lines of `path` that the block shows and that could have run, but did not."""
    observations: tuple[Any, ...] = attrs.field(default=(), eq=False, repr=False)
    """The `arena.judge.observations` that led to the status. They are neither stored here nor reported."""


@attrs.frozen
class Result:
    """A result holds a verdict and its evidence."""

    status: Status
    code: Code | None = None
    reason: str = ""
    """The reason for the status, on one line."""
    seconds: float = 0.0
    cached: bool = False
    output: str = ""
    """What the commands printed, or a diff."""
    commands: tuple[str, ...] = ()
    """What the lent servers saw."""
    panes: Mapping[str, str] = attrs.field(factory=dict)
    """Screens that a service captured, by name."""
    facts: Mapping[str, Any] = attrs.field(factory=dict)
    """JSON that a kind or a service adds to the node's entry in the report."""
    findings: tuple[Finding, ...] = ()
    blocks: tuple[BlockResult, ...] = ()
    observed: Mapping[str, Any] = attrs.field(factory=dict)
    """JSON for the nodes that judge this one, such as the lines that ran. It is stored, and not reported."""
    reads: Accesses | None = None
    """The file accesses of its commands, or None if they were not traced."""

    @property
    def good(self) -> bool:
        """Whether what depends on it may go on: it passed, or what it found is known."""
        return self.status is Status.PASSED or self.status is Status.KNOWN

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED


def passed(reason: str = "", **evidence: Any) -> Result:
    return Result(Status.PASSED, None, reason, **evidence)


def failed(code: Code, reason: str, **evidence: Any) -> Result:
    return Result(Status.FAILED, code, reason, **evidence)


def not_run(code: Code, reason: str) -> Result:
    """Return the result of a node that could not run. `reason` says what would let it run."""
    return Result(Status.NOT_RUN, code, reason)


def worst(results: Mapping[K, Result]) -> K:
    """Return the key of the worst result. Among equally bad ones, the first wins."""
    order = (Status.FAILED, Status.NOT_RUN, Status.KNOWN, Status.PASSED)
    return min(results, key=lambda name: order.index(results[name].status))
