"""This module runs nodes apart from the main run.

They use a temporary directory, and a store that neither supplies nor keeps a pass.
"""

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
    """Yield a temporary directory. A keeper removes it, even after kill -9.

    It lies outside the project, so a search up its parent directories finds none of the project's files.
    """
    with Keeper() as keeper:
        yield keeper.make_folder(Path(os.path.realpath(tempfile.gettempdir())))


def run_aside(
    plan: Plan, nodes: Sequence[NodeId], options: Options, *, jobs: int = 1, logs: str = "logs"
) -> Session:
    """Run `nodes` quietly, and return the finished session. `plan` must have been made for this run.

    The nodes themselves always run. A set-up node that they need is skipped if its stamp is current.
    """
    with scratch_folder() as folder:
        session = Session(plan, options, scratch=folder, logs=logs)
        for name in nodes:
            session.stamps.remove(name)
        console = Console(io.StringIO())
        with session.locked(nodes, console.waiting):
            dispatch(session, nodes, console, jobs)
    return session


def summarize_error(error: ArenaError | OSError) -> str:
    """Return an error's first line, in a form that can end a sentence."""
    if isinstance(error, ArenaError):
        return error.problems[0].rstrip(".")
    return describe(error)


def renew_plan(plan: Plan) -> Plan:
    """Return a new plan of the same project, with nothing cached about the content of its files."""
    return Plan(plan.project, plan.checkouts)
