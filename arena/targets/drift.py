"""The task `drift:<worktree>/<path>[#region]` compares each quote of a file or region with what runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from arena.engine.files import FileSet
from arena.engine.node import CachePolicy, Context, Inputs, Node, NodeId, Results
from arena.result import Result
from arena.targets.plan import Kind, Plan
from arena.targets.work import QuoteWork
from arena.text import digest
from arena.workspace.checkout import Worktree

if TYPE_CHECKING:
    from arena.judge.drift import Subject


def _nodes(plan: Plan) -> Iterator[Node]:
    if plan.has_pages:
        yield from (_node(plan, node_id, subject) for node_id, subject in plan.quoted.drift.items())


def _node(plan: Plan, node_id: NodeId, subject: "Subject") -> Node:
    from arena.judge import drift

    tree = plan.trees[subject.worktree]
    texts = {name: f"sha256:{digest(text)}" for name, text in drift.key_parts(subject, tree.checkout).items()}
    return Node(
        id=node_id,
        doc=f"compare the quotes of {subject.name} with what runs",
        work=CompareQuotes(subject.quotes, subject, tree.checkout),
        inputs=Inputs(
            texts,
            (FileSet(tree, paths=(subject.file,)),),
            # The loss of any quote of the file, from any page, can make an entry of known_drift stale.
            site="known_drift" in texts,
        ),
        cache=CachePolicy.SHARED,
        worktree=subject.worktree,
    )


@attrs.frozen(eq=False)
class CompareQuotes(QuoteWork):
    """This work compares the quotes of one file or region with the text that runs."""

    subject: "Subject"
    checkout: Worktree

    def run(self, context: Context, results: Results) -> Result:
        from arena.judge import drift

        return drift.judge(self.subject, self.checkout)

    def refuse(self) -> Result | None:
        from arena.judge import drift

        return drift.cannot_run(self.subject, self.checkout)

    def present(self, result: Result) -> Result:
        from arena.judge import drift

        return drift.attach_page_lines(result, self.subject)


KIND = Kind("drift", "compare each quote with the text that runs", _nodes)
