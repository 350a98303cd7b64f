"""Lend private servers to an example, and judge the proof that the example used them.

`lend` does all of it for one `Example`. `lent_server` gives a bare tmux `Loan` to a gate with its own rules.
"""

from arena.config.model import Expectation
from arena.run.holding import hold_until_dismissed
from arena.run.lend import lend
from arena.run.services import CannotLend, Example
from arena.run.services.lease import Fault
from arena.run.services.tmux.lease import lent_server
from arena.run.services.tmux.loan import Loan

__all__ = [
    "CannotLend",
    "Example",
    "Expectation",
    "Fault",
    "Loan",
    "hold_until_dismissed",
    "lend",
    "lent_server",
]
