"""Work out what `arena graph` draws: each node, marked by what a run would do with it. Nothing is written."""

from collections.abc import Mapping, Sequence

from arena.engine.node import CachePolicy, NodeId, closure
from arena.report.diagram import Box, Mark
from arena.result import Result, Status
from arena.targets.session import Session


def build_boxes(session: Session, selected: Sequence[NodeId]) -> list[Box]:
    """Return a box for each selected node and each that they may need, in the graph's own order."""
    drawn = closure(session.nodes, selected, setup=True)
    session.freshness.look_up(drawn)
    marks = {name: _mark(session, name) for name in drawn}
    visited = _visited_by_a_run(session, selected, marks)
    boxes = []
    for name, node in session.nodes.items():
        if name not in marks:
            continue
        mark = marks[name]
        if mark is Mark.STALE and name not in visited:
            mark = Mark.UNNEEDED
        implied = {need for step in node.setup for need in session.nodes[step].needs}
        setup = tuple(step for step in node.setup if step not in implied)
        boxes.append(Box(name, node.worktree, mark, session.freshness.why_stale(name), node.needs, setup))
    return boxes


def _visited_by_a_run(
    session: Session, selected: Sequence[NodeId], marks: Mapping[NodeId, Mark]
) -> set[NodeId]:
    """Return the nodes that a run would look at. Only a stale node needs its set-up."""
    visited, pending = set(selected), list(selected)
    for name in pending:
        further = set(session.nodes[name].needs)
        if marks[name] is Mark.STALE:
            further.update(session.nodes[name].setup)
        pending += further - visited
        visited |= further
    return visited


def _mark(session: Session, name: NodeId) -> Mark:
    node = session.nodes[name]
    if node.cache is CachePolicy.DERIVED:
        below = {_mark(session, need) for need in node.needs}
        return min(below, key=(Mark.STALE, Mark.NOT_RUN, Mark.FRESH).index)
    key = session.freshness.key(name)
    if isinstance(key, Result) and key.status is Status.NOT_RUN:
        return Mark.NOT_RUN
    return Mark.FRESH if session.freshness.is_fresh(name) else Mark.STALE
