"""How a test ended, and which outcomes earn their file a record."""

from collections.abc import Collection
from enum import Enum, auto


class Outcome(Enum):
    UNFINISHED = auto()
    FAILED = auto()
    SKIPPED = auto()
    PASSED_WITHOUT_CONTACT = auto()
    PASSED = auto()


def objection(outcomes: Collection[Outcome]) -> str | None:
    """Why a file whose tests ended like this gets no record, if it does not."""
    if not outcomes:
        return "no test was collected"
    if Outcome.FAILED in outcomes:
        return "a test failed"
    if Outcome.UNFINISHED in outcomes:
        return "a test did not run"
    if Outcome.PASSED in outcomes:
        return None
    if Outcome.PASSED_WITHOUT_CONTACT in outcomes:
        return "no test that passed sent the lent server a command"
    return "every test was skipped"
