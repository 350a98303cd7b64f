"""What every node, lend and gate answers with."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Literal, TypeVar

import attrs

K = TypeVar("K")


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    KNOWN = "known"
    NOT_RUN = "not-run"


class Code(StrEnum):
    """Why a result is no pass, or what a finding is about. Reports show these values: they never change."""

    # A lend, in order of precedence.
    DEADLINE = "deadline"
    OUTPUT_LIMIT = "output-limit"
    SERVER_REPLACED = "server-replaced"
    SERVER_STOPPED = "server-stopped"
    STRAY_SERVER = "stray-server"
    NONZERO_EXIT = "nonzero-exit"
    NO_EVIDENCE = "no-evidence"
    BAD_EVIDENCE = "bad-evidence"
    DUPLICATE_EVIDENCE = "duplicate-evidence"
    WRONG_ARTIFACT = "wrong-artifact"
    WRONG_CHALLENGE = "wrong-challenge"
    WRONG_PID = "wrong-pid"
    WRONG_SOCKET = "wrong-socket"
    UNDECLARED_SOURCE = "undeclared-source"
    UNNAMED_SOURCE = "unnamed-source"
    MISSING_SOURCE = "missing-source"
    NO_CONTACT = "no-contact"
    TMUX_ERROR = "tmux-error"
    SERVER_ERROR = "server-error"
    PANE_DIED = "pane-died"
    EXPECTATION = "expectation"
    FAILS_OPEN = "fails-open"
    # What ran.
    NEVER_RAN = "never-ran"
    BLOCK_FAILED = "block-failed"
    NEEDS_SETUP = "needs-setup"
    """A block raised for lack of a name, module, table or file that nothing on its page provides.

    Supply it with the page's `preamble`, `files` or prepare step, or with its service's `setup`. If an
    earlier block would have made it, but failed or was left out, the block is `blocked` instead.
    """
    # What a lend needs.
    PREPARE_FAILED = "prepare-failed"
    BUILD_FAILED = "build-failed"
    UNDECLARED_INPUT = "undeclared-input"
    # Quotes.
    BROKEN_QUOTE = "broken-quote"
    DRIFT = "drift"
    STALE_KNOWN_DRIFT = "stale-known-drift"
    UNACCOUNTED = "unaccounted"
    STALE_EXEMPTION = "stale-exemption"
    UNKNOWN_REASON = "unknown-reason"
    # The race and conformance gates.
    DEFECT = "defect"
    INSUFFICIENT = "insufficient"
    LANE_DEAD = "lane-dead"
    NONCONFORMING = "nonconforming"
    STALE_EXCUSE = "stale-excuse"
    UNREAD_SOURCE = "unread-source"
    # Warnings, which fail only under `strict`.
    IGNORED_CONFIG = "ignored-config"
    SWALLOWED_ERROR = "swallowed-error"
    TYPED_COMMAND_FAILED = "typed-command-failed"
    MET_BY_ECHO = "met-by-echo"
    UNREAD_CONFIG = "unread-config"
    UNREAD_QUOTE = "unread-quote"
    AMBIGUOUS_PATH = "ambiguous-path"
    BAD_STEERING = "bad-steering"
    HIDDEN_LINES = "hidden-lines"
    NEAR_MISS_REGION = "near-miss-region"
    MOVED_LINES = "moved-lines"
    # The list of accepted findings.
    STALE_ACCEPTED = "stale-accepted"
    # Not run.
    MISSING_TOOL = "missing-tool"
    NO_ISOLATION = "no-isolation"
    OTHER_PLATFORM = "other-platform"
    ABSENT_WORKTREE = "absent-worktree"
    NO_PAGES = "no-pages"
    # No verdict could be reached.
    INTERRUPTED = "interrupted"
    ERROR = "error"


class Severity(StrEnum):
    ERROR = "error"
    """Part of why a result failed."""
    WARNING = "warning"
    """Fails only under `strict`."""
    NOTE = "note"
    """Trouble with the machine, such as a missing tracer. It never fails, and is never accepted."""


@attrs.frozen(kw_only=True)
class Finding:
    """One thing that a check found, as data, so that no report has to parse a sentence."""

    severity: Severity
    code: Code | None = None
    """Only a note may lack one."""
    message: str
    """One line, without the place."""
    page: str = ""
    """The page or other file where it is, relative to the project root."""
    line: int = 0
    """Counts from 1; 0 means the whole file."""
    diff: str = ""
    """A unified diff, a traceback or other lines that show it."""
    content: str = ""
    """What it is about, such as a block's text: the same on every machine and after lines have moved.

    `arena accept` knows a finding by its code, its page and this. An error without it cannot be accepted.
    """
    accepted: bool = False
    """Whether targets/accepted.toml lists it. The engine sets this."""

    def __str__(self) -> str:
        place = f"{self.page}:{self.line}" if self.line else self.page
        return f"{place}: {self.message}" if place else self.message


class BlockStatus(StrEnum):
    """What is known of one code block. docs/reports.md gives the meanings."""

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
    """What a check learnt about the code block at one line of a page."""

    page: str
    """Relative to the project root."""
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
    """A verdict and its evidence."""

    status: Status
    code: Code | None = None
    reason: str = ""
    """One line."""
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
    reads: Mapping[str, Literal["content", "existence"]] | None = None
    """The absolute paths that its commands opened, or only looked for. None if they were not watched."""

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
    """`reason` says what would let the node run."""
    return Result(Status.NOT_RUN, code, reason)


def worst(results: Mapping[K, Result]) -> K:
    """The key of the worst result, and of the first where they are equal."""
    order = (Status.FAILED, Status.NOT_RUN, Status.KNOWN, Status.PASSED)
    return min(results, key=lambda name: order.index(results[name].status))
