"""`lines:<worktree>/<file>` judges the quotes of a file that several artifacts run, from all of their lends.

Each quote needs to run only once among them. An artifact's own verdict judges the files that it alone runs.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from arena.engine.node import CachePolicy, Context, Node, NodeId, Results, Work
from arena.result import Result, passed
from arena.targets.artifacts import Artifact
from arena.targets.plan import Kind, Plan
from arena.text import plural


def _nodes(plan: Plan) -> Iterator[Node]:
    if not plan.has_pages:
        return
    drift_nodes: dict[NodeId, list[NodeId]] = defaultdict(list)
    for drift, runners in plan.quoted.runners.items():
        if len(runners) > 1:
            drift_nodes[NodeId("lines", plan.quoted.file_name(drift))].append(drift)
    for node_id, drifts in drift_nodes.items():
        artifacts = list(plan.quoted.runners[drifts[0]])
        lends = [NodeId("lend", artifact.name) for artifact in artifacts]
        yield Node(
            id=node_id,
            doc=f"check that the artifacts which run {node_id.name} execute its quotes",
            work=JudgeSharedFile(plan, drifts, artifacts),
            cache=CachePolicy.DERIVED,
            needs=(*lends, *drifts),
            worktree=plan.quoted.drift[drifts[0]].worktree,
        )


@attrs.frozen(eq=False)
class JudgeSharedFile(Work):
    """This work judges the quotes of a file that several artifacts run."""

    plan: Plan
    drifts: Sequence[NodeId]
    artifacts: Sequence[Artifact]

    def run(self, context: Context, results: Results) -> Result:
        """Judge the quotes. A lend or a drift that did not pass is left for its own verdict to report."""
        from arena.targets.quote_runs import QuoteVerdicts

        lends = {artifact: results[NodeId("lend", artifact.name)] for artifact in self.artifacts}
        if not any(lend.good for lend in lends.values()):
            return passed("none of its artifacts passed, so there are no lines to judge", cached=True)
        verdicts = QuoteVerdicts(self.plan)
        for drift in self.drifts:
            verdicts.judge_subject(drift, results[drift], lends)
        cached = all(result.cached for result in results.values())
        return verdicts.apply_to(passed(f"judged from {plural(len(lends), 'artifact')}", cached=cached))


KIND = Kind("lines", "check that the quotes of a file which several artifacts run were executed", _nodes)
