"""Runs on the side: in a folder that does not last, and with a store that neither gives nor keeps a pass."""

import contextlib
import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from arena.engine.node import NodeId, Options
from arena.errors import ArenaError, describe
from arena.graph.drive import dispatch
from arena.process import Keeper
from arena.report.console import Console
from arena.targets.plan import Plan
from arena.targets.session import Session


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Outside the project, where a search up the parent folders finds none of its files.

    A keeper removes it, after kill -9 too.
    """
    with Keeper() as keeper:
        yield keeper.make_folder(Path(os.path.realpath(tempfile.gettempdir())))


def run_aside(
    plan: Plan, nodes: Sequence[NodeId], options: Options, *, jobs: int = 1, logs: str = "logs"
) -> Session:
    """Run `nodes` quietly, on a plan that was made for this. Stamps save only the set-up that they need."""
    with scratch_folder() as folder:
        session = Session(plan, options, scratch=folder, logs=logs)
        for name in nodes:
            session.stamps.remove(name)
        console = Console(io.StringIO())
        with session.locked(nodes, console.waiting):
            dispatch(session, nodes, console, jobs)
    return session


def why(error: ArenaError | OSError) -> str:
    return error.problems[0].rstrip(".") if isinstance(error, ArenaError) else describe(error)


def afresh(plan: Plan) -> Plan:
    """The same project, with nothing remembered of what its files held."""
    return Plan(plan.project, plan.checkouts)
