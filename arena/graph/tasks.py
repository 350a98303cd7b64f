"""This module turns nodes into doit tasks, and passes doit's reports about them to the console.

Explained as `tasks`: The tasks of the graph, and doit's commands on them.

Set-up runs only when something that must run needs it, and it is out of date:

- `prepare:<worktree>/<step>` runs a prepare step.
- `build:<artifact>` builds into `{{build}}`. It is out of date if what it read or made has changed, or a step
  before it ran.
- `service:<worktree>/<name>` makes a database's first state.

These run unless a stored pass holds:

- `lend:<artifact>` lends the servers, and runs the example or page and its control.
- `drift:<worktree>/<path>[#region]` compares every quote of that file with what runs.
- `conform:<name>` runs a conformance suite.

These are judged in every run that selects them:

- `arena:<artifact>` is the verdict on its lend, its drift, and whether its quotes ran.
- `lines:<worktree>/<path>` judges the quotes of a file that several artifacts run.
- `syntax:<language>` parses the inline blocks that have changed.
- `page:<worktree>` says why some pages of a `[[page]]` have no block that can run.
- `coverage` checks that every quote is run or exempt.
- `race:<worktree>/<name>` runs a detector lane.

A bare run selects all but set-up and race lanes, and coverage only if there are pages. Eight tasks run at
once (`-j`), and a failure stops only what depends on it. A worktree runs one prepare step or build at a time.
A second arena in the same checkout waits for the worktrees that the first is working in, and then uses its
passes.

The doit variables `require=0` or `1`, `strict=1`, `force=1` (or `-a`) and `isolate=0` stand for the flags of
`arena run`. Put doit's own flags before task names: `doit -n 4 'arena:go-*'`.

- `doit list --all -s` and `doit info TASK` show what would run, and why. They write nothing.
- `doit forget [TASK…]` removes those records and stamps: for `arena:x`, those of its lend and drift.
- `doit clean [TASK…]` removes `{{build}}` and `{{shared}}` directories. Passes stay, and so do files in a
  worktree.

Whatever could turn a failure into a pass is refused: `doit ignore`, `--single`, `-P process`, another
`--reporter` or database, and any other variable.

Tasks of your own can share `dodo.py`, and one with `task_dep = ["arena"]` runs only after every verdict has
passed. The arena's tasks are refused in their `setup`, whose failure would not stop them. doit keeps no
database there, so their `file_dep` never makes them up to date.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from doit.control import TaskControl
from doit.dependency import Dependency, SqliteDB
from doit.reporter import ConsoleReporter
from doit.runner import MThreadRunner
from doit.task import Task

from arena.engine.node import CachePolicy, Node, NodeId, closure
from arena.graph.reporting import Announcer
from arena.graph.settings import NO_DATABASE
from arena.targets.session import Session
from arena.targets.work import artifact_of


def run_tasks(session: Session, pending: list[NodeId], announcer: Announcer, jobs: int) -> None:
    """Have doit's dispatcher run `pending` and all that they need, without the `doit` command."""
    needed = closure(session.nodes, pending, setup=True)
    control = TaskControl([task_to_run(session, session.nodes[node_id]) for node_id in needed])
    control.selected_tasks = pending
    database = Dependency(SqliteDB, NO_DATABASE)
    reporter = Reporter(session, announcer)
    runner = MThreadRunner(database, reporter, continue_=True, num_process=min(jobs, len(needed)))
    runner.run_all(control.task_dispatcher())


def task_to_run(session: Session, node: Node) -> Task:
    """Return the task that runs `node`. It does not wait for a node that already has its result."""

    def is_up_to_date(task: Task) -> bool:
        if node.id not in session.results and not session.resolve_from_cache(node.id):
            return False
        # A node that cannot start must fail, or what depends on it would run. It needs no set-up for that.
        task.setup_tasks = []
        return session.results[node.id].good

    needs = [need for need in node.needs if need not in session.results]
    setup = [step for step in node.setup if step not in session.results]
    return _make_task(session, node, task_dep=needs, setup=setup, uptodate=[is_up_to_date])


def tasks_to_query(session: Session) -> Iterator[Task]:
    """Yield a task for each node, for `doit list`, `info`, `forget` and `clean`."""
    for node in session.nodes.values():
        cleaners = [_CleanAction(session, owner) for owner in _find_nodes_to_clean(session, node)]
        uptodate = [_FreshnessCheck(session, node.id)]
        yield _make_task(
            session, node, task_dep=node.needs, setup=node.setup, uptodate=uptodate, clean=cleaners
        )


def group_tasks(session: Session, ids: Iterable[NodeId]) -> Iterator[Task]:
    """Yield a task for each kind, which runs the nodes of that kind among `ids`.

    It lists them by exact name, because doit's wildcards take quadratic time.
    """
    members: dict[str, list[NodeId]] = {kind: [] for kind in session.plan.kinds if kind not in session.nodes}
    for node_id in ids:
        if node_id.kind in members:
            members[node_id.kind].append(node_id)
    for kind, task_dep in members.items():
        yield Task(kind, None, doc=session.plan.kinds[kind].doc, has_subtask=True, task_dep=task_dep)


def _make_task(session: Session, node: Node, **options: Any) -> Task:
    """Return the doit task for `node`. It has no `file_dep`, since doit's checker trusts the mtime."""
    return Task(
        node.id,
        [lambda: session.execute(node.id).good],
        doc=node.doc,
        subtask_of=node.id.kind if node.id.name else None,
        # Capturing, or any verbosity, swaps sys.stdout, which threads then leave swapped.
        io={"capture": False},
        verbosity=0,
        **options,
    )


class _FreshnessCheck:
    """This `uptodate` check for doit writes nothing. `doit info` prints its repr as the reason."""

    def __init__(self, session: Session, node_id: NodeId) -> None:
        self._freshness = session.freshness
        self._id = node_id

    def __call__(self) -> bool:
        return self._freshness.is_fresh(self._id)

    def __repr__(self) -> str:
        return self._freshness.why_stale(self._id)


class _CleanAction:
    """This `clean` action for doit removes the directory of one node."""

    def __init__(self, session: Session, node: Node) -> None:
        self._session = session
        self._node = node

    def __call__(self) -> None:
        self._session.clean(self._node.id)

    def __repr__(self) -> str:
        assert self._node.folder
        # doit prints this without its first character, which it takes for a bracket.
        return f" remove {self._session.plan.project.show(self._node.folder)}"


def _find_nodes_to_clean(session: Session, node: Node) -> list[Node]:
    """Return the nodes whose directories are removed when `node` is cleaned.

    A verdict or a lend has nothing of its own to remove, so cleaning it cleans its build.
    """
    if node.cache is CachePolicy.LOCAL:
        return [node] if node.folder else []
    builds = []
    for node_id in closure(session.nodes, [node.id], setup=True):
        needed = session.nodes[node_id]
        if needed.folder and artifact_of(needed):
            builds.append(needed)
    return builds


class Reporter(ConsoleReporter):  # type: ignore[misc]
    """This reporter passes doit's events about the arena's tasks to an announcer.

    Other tasks of the same dodo.py are reported as doit would report them.
    """

    def __init__(self, session: Session, announcer: Announcer) -> None:
        super().__init__(sys.stdout, {})
        self._session = session
        self._announcer = announcer
        self._already_announced = set(session.results)

    def execute_task(self, task: Task) -> None:
        if task.name not in self._session.nodes:
            super().execute_task(task)
        elif task.name not in self._session.results:
            self._announcer.started(task.name)

    def add_success(self, task: Task) -> None:
        self._announce_result(task)

    def skip_uptodate(self, task: Task) -> None:
        if not self._announce_result(task):
            super().skip_uptodate(task)

    def add_failure(self, task: Task, fail: Any) -> None:
        if not self._announce_result(task) and not task.has_subtask:
            super().add_failure(task, fail)

    def _announce_result(self, task: Task) -> bool:
        """Announce the result of `task`, and return whether it is one of the arena's tasks."""
        if task.name in self._session.nodes and task.name not in self._already_announced:
            # doit skips the action of a task whose dependency failed, but the node still has a verdict.
            self._session.execute(task.name)
            self._announcer.finished(task.name)
        return task.name in self._session.nodes
