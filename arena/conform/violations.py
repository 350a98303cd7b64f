"""The rules that a program can break, by name."""

from enum import StrEnum


class Violation(StrEnum):
    """The values appear in reports, and other kits share the harness's, so they never change."""

    SPAWN_FAILED = "SpawnFailed"
    WALL_CLOCK_EXCEEDED = "WallClockExceeded"
    # A harness.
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
    # An adapter.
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
    """Ends a case as FAIL. `detail` says what the program did, with the program as its subject."""

    def __init__(self, violation: Violation, detail: str) -> None:
        super().__init__(f"{violation}: {detail}")
        self.violation = violation
        self.detail = detail


class NotExercised(Exception):
    """Ends a case as SKIP: the path that it checks was never taken."""
