"""`drift:<worktree>/<path>[#region]`: every quote of one file or region, against the text that runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from arena.engine.files import FileSet
from arena.engine.node import CachePolicy, Inputs, Kind, Node, NodeId
from arena.engine.plan import Plan
from arena.text import digest

if TYPE_CHECKING:
    from arena.pages.drift import Subject


def _nodes(plan: Plan) -> Iterator[Node]:
    if plan.has_pages:
        yield from (_node(plan, node_id, subject) for node_id, subject in plan.quoted.drift.items())


def _node(plan: Plan, node_id: NodeId, subject: "Subject") -> Node:
    from arena.pages import drift

    tree = plan.trees[subject.worktree]
    texts = {name: f"sha256:{digest(text)}" for name, text in drift.key_parts(subject, tree.checkout).items()}
    return Node(
        id=node_id,
        doc=f"compare the quotes of {subject.name} with what runs",
        action=lambda *_: drift.judge(subject, tree.checkout),
        inputs=Inputs(
            texts,
            (FileSet(tree, paths=(subject.file,)),),
            quotes=subject.quotes,
            # The loss of any quote of the file, from any page, can make an entry of known_drift stale.
            site="known_drift" in texts,
        ),
        cache=CachePolicy.SHARED,
        worktree=subject.worktree,
        cannot_run=lambda: drift.cannot_run(subject, tree.checkout),
        locate=lambda result: drift.located(result, subject),
    )


KIND = Kind("drift", "compare each quote with the text that runs", _nodes)
