"""This module lends a tmux server by itself, for a caller that runs the example in its own way."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import cast

from arena.run.lend import running
from arena.run.sandbox import parent_folder
from arena.run.services import Example
from arena.run.services.tmux import Proof
from arena.run.services.tmux.lease import TmuxLease
from arena.run.services.tmux.loan import Loan


@contextlib.contextmanager
def lent_server(
    name: str,
    *,
    proof: Proof = "adapter",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    size: tuple[int, int] | None = None,
    keep_home: bool = False,
    prefix: str = "arena-",
) -> Iterator[Loan]:
    """Start a tmux server for the artifact `name`, and remove all of it on exit. Raises CannotLend.

    `env` adds to the contract's environment. `prefix` starts the root's name.
    """
    options = {"proof": proof, "size": size}
    example = Example(
        name=name, cwd=cwd or parent_folder(), env=env or {}, keep_home=keep_home, options=options
    )
    with running(example, prefix=prefix) as attempt:
        yield cast(TmuxLease, attempt.leases["tmux"]).loan
