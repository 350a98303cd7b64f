"""A verdict is the judge's answer for one block: its status, and whatever is wrong with it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol, TypeVar

import attrs

from arena.judge.observations import Error, Missing
from arena.result import BlockStatus

PASSING = (BlockStatus.MATCHED, BlockStatus.RAN, BlockStatus.PARTLY_RAN)
# If checks disagree about a block, the earliest status here wins: faults first, then the strongest evidence.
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
    """If true, the edit applies to the output block that follows the block."""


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
    """An artifact promised to run the block, and the block's lines did not run."""
    RUN_FAILED = "run-failed"
    """The run that the block belongs to failed."""


@attrs.frozen
class Failure:
    """A failure is one thing that is wrong with a block."""

    kind: FailureKind
    message: str
    line: int = 0
    """The failure is on this line of the block, counted from 0."""
    detail: str = ""
    """The detail is a diff or a traceback."""
    statement: str = ""
    """The statement is the code of the step that failed."""
    error: Error | None = None
    missing: Missing | None = None
    printed: str = ""
    """For a mismatch, this is the text that the page should show. For a failed program, it is the stderr."""
    edits: tuple[Edit, ...] = ()
    """These edits would make the page show `printed`. There are none if no edit can."""
    follows_error: bool = False
    """If true, an earlier statement of the block raised, and this failure may be only a consequence."""
    replaces_shown_error: bool = False
    """If true, the page shows an exception here, and the code raised one of another type."""


@attrs.frozen
class Verdict:
    status: BlockStatus
    reason: str = ""
    failures: tuple[Failure, ...] = ()
    """The failures say what is wrong. The first one gives the verdict its reason."""
    executed: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()

    @property
    def passes(self) -> bool:
        """A verdict passes if the block ran and nothing is wrong with it."""
        return self.status in PASSING

    @property
    def raised(self) -> bool:
        """This is true if the block failed in a way that may have kept its later statements from running."""
        harmless = (FailureKind.MISMATCH, FailureKind.DID_NOT_FAIL)
        return any(failure.kind not in harmless for failure in self.failures)

    @property
    def was_stopped(self) -> bool:
        """This is true if the arena ended the block at a time or output limit."""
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
    """Return the verdict that takes precedence among those that several checks or shards gave one block."""
    if len(verdicts) == 1:
        return verdicts[0]
    return min(verdicts, key=lambda verdict: (PRECEDENCE.index(verdict.status), len(verdict.missed)))
