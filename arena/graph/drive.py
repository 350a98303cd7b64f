"""This module drives one run of the graph from start to report, for `doit` and for `arena run`."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence

from arena.engine.node import NodeId
from arena.errors import ArenaError
from arena.graph.reporting import Announcer, build_report
from arena.graph.settings import JOBS
from arena.report.console import Console
from arena.report.document import REPORT_FILE
from arena.report.model import Report
from arena.report.publish import publish
from arena.targets.session import Session


class ReportHolder:
    """This object holds the report once the run has ended."""

    report = Report()


@contextlib.contextmanager
def reported(
    session: Session, selected: Sequence[NodeId], console: Console, may_be_empty: str = ""
) -> Iterator[ReportHolder]:
    """Lock the session while doit runs the tasks, and build the report afterwards.

    An interrupted run is reported too, and its exception is then raised again.
    """
    started = time.monotonic()
    state = session.plan.project.make_state()
    # After kill -9, the last run's report must not be read as this one's. If it cannot be removed, `publish`
    # says so after the verdicts.
    with contextlib.suppress(OSError):
        (state / REPORT_FILE).unlink()
    outcome = ReportHolder()
    try:
        with session.locked(selected, console.waiting):
            yield outcome
    except (KeyboardInterrupt, BrokenPipeError):
        outcome.report = build_report(session, selected, seconds=time.monotonic() - started)
        publish(outcome.report, console)
        raise
    finally:
        console.close()
    outcome.report = build_report(
        session, selected, seconds=time.monotonic() - started, may_be_empty=may_be_empty
    )


def drive(
    session: Session,
    selected: Sequence[NodeId],
    console: Console,
    *,
    jobs: int = JOBS,
    may_be_empty: str = "",
) -> Report:
    """Run `selected` with doit's own dispatcher.

    The caller publishes the report, and may add to it first.
    """
    with reported(session, selected, console, may_be_empty) as outcome:
        dispatch(session, selected, console, jobs)
    return outcome.report


def run_unreported(session: Session, selected: Sequence[NodeId], console: Console, jobs: int) -> None:
    """Run `selected` for its results alone. No report is made, and the last one stays in place."""
    with session.locked(selected, console.waiting), contextlib.closing(console):
        dispatch(session, selected, console, jobs)


def dispatch(session: Session, selected: Sequence[NodeId], console: Console, jobs: int) -> None:
    """Run the tasks of `selected`, and make no report. The session must be locked."""
    announcer = Announcer(session, selected, console)
    pending = resolve_cached(session, selected, announcer)
    if pending:
        # doit is slow to import, and by now the sandbox is being tried out on another core.
        from arena.graph.tasks import run_tasks

        with refused_threads_explained():
            run_tasks(session, pending, announcer, jobs)


def resolve_cached(session: Session, selected: Sequence[NodeId], announcer: Announcer) -> list[NodeId]:
    """Announce the nodes that take no work. Return the rest, in the order for doit to start them."""
    for node_id in session.resolve_all_from_cache(selected):
        announcer.finished(node_id)
    return _interleaved(session, (node_id for node_id in selected if node_id not in session.results))


@contextlib.contextmanager
def refused_threads_explained() -> Iterator[None]:
    """Turn Python's error for a thread that cannot start into one that says what to do."""
    try:
        yield
    except RuntimeError as error:
        if "start new thread" not in str(error):
            raise
        raise ArenaError("the system refuses to start more threads. Ask for fewer jobs.") from None


def _interleaved(session: Session, ids: Iterable[NodeId]) -> list[NodeId]:
    """Return `ids` in an order that takes one node from each worktree in turn.

    A worktree builds one thing at a time, and a task that waits for that holds a worker.
    """
    by_worktree: dict[str, list[NodeId]] = {}
    for node_id in dict.fromkeys(ids):
        by_worktree.setdefault(session.nodes[node_id].worktree, []).append(node_id)
    ordered: list[NodeId] = []
    for turn in itertools.zip_longest(*by_worktree.values()):
        ordered += filter(None, turn)
    return ordered
