"""This module works out what `arena graph` draws, and writes nothing.

Each node is marked by what a run would do with it.
"""

from collections.abc import Mapping, Sequence

from arena.engine.node import CachePolicy, NodeId, closure
from arena.report.diagram import Box, Mark
from arena.result import Result, Status
from arena.targets.session import Session


def build_boxes(session: Session, selected: Sequence[NodeId]) -> list[Box]:
    """Return a box for each selected node and each that they may need, in the graph's own order."""
    drawn = closure(session.nodes, selected, setup=True)
    session.freshness.look_up(drawn)
    marks = {name: _choose_mark(session, name) for name in drawn}
    visited = _find_visited_nodes(session, selected, marks)
    boxes = []
    for name, node in session.nodes.items():
        if name not in marks:
            continue
        mark = marks[name]
        if mark is Mark.STALE and name not in visited:
            mark = Mark.UNNEEDED
        implied: set[NodeId] = set()
        for step in node.setup:
            implied.update(session.nodes[step].needs)
        setup = tuple(step for step in node.setup if step not in implied)
        boxes.append(Box(name, node.worktree, mark, session.freshness.why_stale(name), node.needs, setup))
    return boxes


def _find_visited_nodes(
    session: Session, selected: Sequence[NodeId], marks: Mapping[NodeId, Mark]
) -> set[NodeId]:
    """Return the nodes that a run would look at. Only a stale node needs its set-up."""
    visited = set(selected)
    pending = list(selected)
    for name in pending:  # The list grows while the loop runs.
        further = set(session.nodes[name].needs)
        if marks[name] is Mark.STALE:
            further.update(session.nodes[name].setup)
        pending += further - visited
        visited |= further
    return visited


def _choose_mark(session: Session, name: NodeId) -> Mark:
    """Return what a run would do with a node. A verdict takes the worst mark of the nodes that it needs."""
    node = session.nodes[name]
    if node.cache is CachePolicy.DERIVED:
        below = {_choose_mark(session, need) for need in node.needs}
        return min(below, key=(Mark.STALE, Mark.NOT_RUN, Mark.FRESH).index)
    key = session.freshness.key(name)
    if isinstance(key, Result) and key.status is Status.NOT_RUN:
        return Mark.NOT_RUN
    return Mark.FRESH if session.freshness.is_fresh(name) else Mark.STALE
