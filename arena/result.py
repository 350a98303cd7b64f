"""This module defines the result that every node, lend and gate returns, and the findings that it holds."""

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
    """The kind is "name", "module", "table" or "file"."""
    name: str
    language: str
    provider: str = ""
    """If a block that failed or was left out would have made the missing thing, this is its `page:line`."""


@attrs.frozen(kw_only=True)
class Symptom:
    """A symptom says which statement of a block failed, and how."""

    failure: str
    """The failure is the exception's type, the exit code, or a word such as "mismatch"."""
    block_line: int
    """The statement is at this line, counted from 1 within the block."""
    statement: str
    printed: str = ""
    """For a mismatch, this is a digest of the printed text."""
    is_likely_bug: bool = False
    """A likely bug is a syntax error, an unknown member or stale output."""
    can_update: bool = False
    """This is true if `--update` has new text to try."""
    lack: Lack | None = None
    follows_error: bool = False
    """This is true if an earlier statement of the block raised."""
    released_contents: tuple[str, ...] = ()
    """Release 0.1 may have listed the block under these digests, since it paired fewer fences as output."""


@attrs.frozen(kw_only=True)
class Finding:
    """A finding is one thing that a check found. It is data, so that no report has to parse a sentence."""

    severity: Severity
    code: Code | None = None
    """Only a note may lack a code."""
    message: str
    """The message is one line, and does not include the place."""
    page: str = ""
    """The finding is in this page or other file. The path is relative to the project root."""
    line: int = 0
    """Lines count from 1, and 0 means the whole file."""
    diff: str = ""
    """A unified diff, a traceback or other lines here show what was found."""
    content: str = ""
    """The content is the finding's subject, such as a block's text.

    It is the same on any machine, and if lines move.

    `arena accept` knows a finding by its code, its page and its content. An error without content cannot be
    accepted.
    """
    accepted: bool = False
    """The engine sets this if targets/accepted.toml lists the finding."""
    symptom: Symptom | None = None
    """Only the failure of a block has a symptom. It is judged anew in each run, and no record holds it."""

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
    """The page's path is relative to the project root."""
    line: int
    language: str = ""
    status: BlockStatus
    path: str = ""
    """For a quote, this is the file that it shows, relative to the project root."""
    reason: str = ""
    executed: tuple[int, ...] = ()
    """The block shows these lines of `path`, and they ran."""
    missed: tuple[int, ...] = ()
    """The block shows these lines of `path`, and they could have run but did not."""
    observations: tuple[Any, ...] = attrs.field(default=(), eq=False, repr=False)
    """These `arena.judge.observations` led to the status. They are neither stored here nor reported."""


@attrs.frozen
class Result:
    """A result holds a verdict and its evidence."""

    status: Status
    code: Code | None = None
    reason: str = ""
    """The reason explains the status in one line."""
    seconds: float = 0.0
    cached: bool = False
    output: str = ""
    """The output is what the commands printed, or a diff."""
    commands: tuple[str, ...] = ()
    """The lent servers received these commands."""
    panes: Mapping[str, str] = attrs.field(factory=dict)
    """A service captured these screens. Each is stored under its name."""
    facts: Mapping[str, Any] = attrs.field(factory=dict)
    """Facts are JSON values that a kind or a service adds to the node's entry in the report."""
    findings: tuple[Finding, ...] = ()
    blocks: tuple[BlockResult, ...] = ()
    observed: Mapping[str, Any] = attrs.field(factory=dict)
    """These JSON values, such as the lines that ran, are for the nodes that judge this result.

    They are stored, and not reported.
    """
    reads: Accesses | None = None
    """These are the file accesses of the node's commands. None means that they were not traced."""

    @property
    def good(self) -> bool:
        """A result is good if it passed or its failures are known. The nodes that depend on it may go on."""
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
