"""What every node, lend and gate answers with."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import attrs


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    KNOWN = "known"
    NOT_RUN = "not-run"


class Code(StrEnum):
    """Why a result is not a pass. The values appear in reports, so they never change."""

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
    PANE_DIED = "pane-died"
    EXPECTATION = "expectation"
    FAILS_OPEN = "fails-open"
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
    # Not run.
    MISSING_TOOL = "missing-tool"
    OTHER_PLATFORM = "other-platform"
    ABSENT_WORKTREE = "absent-worktree"
    NO_PAGES = "no-pages"
    # No verdict could be reached.
    INTERRUPTED = "interrupted"
    ERROR = "error"


@attrs.frozen
class Result:
    """A verdict and its evidence.

    `reason` is one line. `output` is what the commands printed, or a diff. `commands` and `panes` are what a
    lent server saw and showed. `facts` is JSON that one kind of node adds to its entry in the report.
    """

    status: Status
    code: Code | None = None
    reason: str = ""
    seconds: float = 0.0
    cached: bool = False
    output: str = ""
    commands: tuple[str, ...] = ()
    panes: Mapping[str, str] = attrs.field(factory=dict)
    facts: Mapping[str, Any] = attrs.field(factory=dict)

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
