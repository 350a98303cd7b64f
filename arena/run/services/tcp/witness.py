"""This module records the commands that a TCP server has seen from an example, and those that it refused."""

import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from arena.run.services.lease import quoted
from arena.run.services.trouble import is_tolerated

MAX_COMMAND_LENGTH = 500
_MAX_LISTED = 1000


class _Refusal(NamedTuple):
    text: str
    recovery: Hashable | None


class Witness:
    """A witness records the commands and refusals of one server.

    Each connection calls it from threads of its own. Its memory use is bounded, however long they go on.
    """

    def __init__(self, tolerates: Sequence[str] = ()) -> None:
        self.count = 0
        self.commands: list[str] = []
        self._tolerates = tolerates
        self._refusals: list[_Refusal] = []
        self._lock = threading.Lock()

    @property
    def refusals(self) -> list[str]:
        with self._lock:
            return [refusal.text for refusal in self._refusals]

    def saw(self, command: str) -> None:
        with self._lock:
            self.count += 1
            if self.count <= _MAX_LISTED:
                self.commands.append(command[:MAX_COMMAND_LENGTH])

    def refused(self, command: str, error: str, *, recovery: Hashable | None = None) -> None:
        """Record an error. For one that drivers handle, `recovery` names the step that shows they did."""
        if is_tolerated(self._tolerates, error, command):
            return
        subject = quoted(command) if command else "a client"
        with self._lock:
            # A full list still takes one error of each sort, since all the others may be withdrawn.
            is_full = len(self._refusals) >= _MAX_LISTED
            if is_full and any(refusal.recovery == recovery for refusal in self._refusals):
                return
            self._refusals.append(_Refusal(f"{subject}: {error[:MAX_COMMAND_LENGTH]}", recovery))

    def recovered(self, recovery: Hashable) -> None:
        """Withdraw the errors so far that were recorded with this `recovery`."""
        with self._lock:
            self._refusals = [refusal for refusal in self._refusals if refusal.recovery != recovery]
