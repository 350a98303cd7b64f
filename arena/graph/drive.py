"""This module drives one run of the graph from start to report, for `doit` and for `arena run`."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator, Sequence

from doit.control import TaskControl
from doit.dependency import Dependency, SqliteDB
from doit.runner import MThreadRunner

from arena.engine.node import NodeId, closure
from arena.errors import ArenaError
from arena.graph.reporting import Announcer, build_report
from arena.graph.settings import JOBS, NO_DATABASE
from arena.graph.tasks import Reporter, interleaved, task_to_run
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
            try:
                yield outcome
            except KeyboardInterrupt:
                _ignore_further_signals()
                raise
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
    if not pending:
        return
    tasks = [
        task_to_run(session, session.nodes[node_id])
        for node_id in closure(session.nodes, pending, setup=True)
    ]
    control = TaskControl(tasks)
    control.selected_tasks = pending
    database = Dependency(SqliteDB, NO_DATABASE)
    runner = MThreadRunner(
        database, Reporter(session, announcer), continue_=True, num_process=min(jobs, len(tasks))
    )
    with refused_threads_explained():
        runner.run_all(control.task_dispatcher())


def resolve_cached(session: Session, selected: Sequence[NodeId], announcer: Announcer) -> list[NodeId]:
    """Announce the nodes that take no work. Return the rest, in the order for doit to start them."""
    for node_id in session.resolve_all_from_cache(selected):
        announcer.finished(node_id)
    return interleaved(session, (node_id for node_id in selected if node_id not in session.results))


@contextlib.contextmanager
def refused_threads_explained() -> Iterator[None]:
    """Turn Python's error for a thread that cannot start into one that says what to do."""
    try:
        yield
    except RuntimeError as error:
        if "start new thread" not in str(error):
            raise
        raise ArenaError("the system refuses to start more threads. Ask for fewer jobs.") from None


def _ignore_further_signals() -> None:
    """Clean-up is short, and a second Ctrl-C must not cut it off."""
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
