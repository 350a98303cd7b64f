"""This module is the Python interface that lends private servers to an example, and judges their use.

`lend` runs one `Example`, and checks the proof that it used its servers. `lent_server` gives a bare tmux
`Loan` to a gate with its own rules.

Explained as `python-api`: How to lend a server from Python.

`arena.lend.lend(Example(name=..., commands=..., cwd=..., proof="witness"))` returns a result with `passed`,
`reason` and `commands`. Its `expect` takes `Expectation` values.

Any thread may call `lend`. `keep=hold_until_dismissed` gives `--keep`. For a gate with rules of its own,
`with lent_server(name) as loan` gives a `Loan`, or raises `CannotLend`. Start programs with `loan.env` under
`loan.keeper`; `evidence_faults(stdout)`, `server_faults()` and `stray_faults()` each return a list of
`Fault`, a code with a reason. A loan also has `socket`, `pid`, `root`, `challenge` and `replace_challenge()`.
"""

from arena.config.model import Expectation
from arena.run.holding import hold_until_dismissed
from arena.run.lend import lend
from arena.run.lent_server import lent_server
from arena.run.services import CannotLend, Example
from arena.run.services.lease import Fault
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
