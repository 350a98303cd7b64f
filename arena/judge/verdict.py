"""A verdict is the judge's answer for one block: its status, and whatever is wrong with it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol, TypeVar

import attrs

from arena.judge.observations import Error, Missing
from arena.result import BlockStatus

PASSING = (BlockStatus.MATCHED, BlockStatus.RAN, BlockStatus.PARTLY_RAN)
# Where checks differ on a block, the first of these stands: a fault, and then the strongest evidence.
PRECEDENCE = (
    BlockStatus.FAILED,
    BlockStatus.BLOCKED,
    BlockStatus.KNOWN,
    BlockStatus.MATCHED,
    BlockStatus.RAN,
    BlockStatus.PARTLY_RAN,
    BlockStatus.UNOBSERVED,
    BlockStatus.NOT_RUN,
    BlockStatus.COMPILED,
    BlockStatus.SKIPPED,
    BlockStatus.PARSED,
    BlockStatus.UNCHECKED,
    BlockStatus.NOT_CODE,
)


@attrs.frozen(kw_only=True)
class Edit:
    """An edit replaces stale output: the block's lines from `start` up to `end` become `lines`."""

    start: int
    end: int
    lines: tuple[str, ...]
    in_output: bool = False
    """Whether the lines are those of the output block that follows the block."""


class FailureKind(StrEnum):
    REJECTED = "rejected"
    """A parser or a compiler found an error."""
    RAISED = "raised"
    """The code raised, exited non-zero or was stopped, and the page does not expect that."""
    REFUSED = "refused"
    """A lent server refused a command, and the page does not show that."""
    MISMATCH = "mismatch"
    """The code printed something other than what the page shows."""
    DID_NOT_FAIL = "did-not-fail"
    """The block is marked `fails`, and it succeeded."""
    NEVER_RAN = "never-ran"
    """The block promised to run, and its lines did not."""
    RUN_FAILED = "run-failed"
    """The run around the block failed."""


@attrs.frozen
class Failure:
    """A failure is one thing that is wrong with a block."""

    kind: FailureKind
    message: str
    line: int = 0
    """The line of the block, counted from 0."""
    detail: str = ""
    """A diff or a traceback."""
    statement: str = ""
    """The code of the step that failed."""
    error: Error | None = None
    missing: Missing | None = None
    printed: str = ""
    """For a mismatch, the text that the page should show. For a program that failed, its stderr."""
    edits: tuple[Edit, ...] = ()
    """The edits that would make the page show that text, if any can."""
    follows_error: bool = False
    """Whether an earlier statement of the block raised, of which this may be only a consequence."""
    replaces_shown_error: bool = False
    """Whether the page shows an exception here, and the code raised one of another type."""


@attrs.frozen
class Verdict:
    status: BlockStatus
    reason: str = ""
    failures: tuple[Failure, ...] = ()
    """What is wrong, with the failure that gives the reason first."""
    executed: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()

    @property
    def passes(self) -> bool:
        """Return whether the block ran and nothing is wrong with it."""
        return self.status in PASSING

    @property
    def raised(self) -> bool:
        """Return whether the block failed in a way that may have kept its later statements from running."""
        harmless = (FailureKind.MISMATCH, FailureKind.DID_NOT_FAIL)
        return any(failure.kind not in harmless for failure in self.failures)

    @property
    def was_stopped(self) -> bool:
        """Return whether the arena ended the block, for its time or its output."""
        return any(failure.error and failure.error.kind == "stopped" for failure in self.failures)

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for failure in self.failures for edit in failure.edits)


def failing(*failures: Failure) -> Verdict:
    """Return the verdict on a block that has these failures."""
    return Verdict(BlockStatus.FAILED, failures[0].message, failures)


class _HasStatus(Protocol):
    @property
    def status(self) -> BlockStatus: ...

    @property
    def missed(self) -> tuple[int, ...]: ...


T = TypeVar("T", bound=_HasStatus)


def strongest(verdicts: Sequence[T]) -> T:
    """Return the verdict that stands, among those that several checks or shards gave one block."""
    if len(verdicts) == 1:
        return verdicts[0]
    return min(verdicts, key=lambda verdict: (PRECEDENCE.index(verdict.status), len(verdict.missed)))
