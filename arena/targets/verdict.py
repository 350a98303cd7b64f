"""`arena:<artifact>` judges an artifact by its lend, and by whether each of its quotes matches and ran."""

from collections.abc import Iterator, Mapping

import attrs

from arena.engine.node import CachePolicy, Context, Node, NodeId, Results
from arena.result import Code, Result, Status, worst
from arena.targets.plan import Kind, Plan
from arena.targets.work import ArtifactWork


def _nodes(plan: Plan) -> Iterator[Node]:
    for artifact in plan.artifacts.values():
        needs = [NodeId("lend", artifact.name)]
        if plan.has_pages:
            needs.extend(plan.quoted.drift_of(artifact))
        yield Node(
            id=NodeId("arena", artifact.name),
            doc=f"the verdict on {artifact.address}",
            work=JudgeArtifact(artifact, plan),
            cache=CachePolicy.DERIVED,
            needs=tuple(needs),
            worktree=artifact.tree.name,
            target=artifact.name,
        )


@attrs.frozen(eq=False)
class JudgeArtifact(ArtifactWork):
    """This work gives the verdict on an artifact from its lend and the drift of its quotes."""

    plan: Plan

    def run(self, context: Context, results: Results) -> Result:
        result = _combine(results)
        lend = results[NodeId("lend", self.artifact.name)]
        spec = self.artifact.spec
        # A build or a prepare step may have used a file that the run has no need to open.
        unopened = () if spec.build or spec.prepare else lend.observed.get("unopened", ())
        has_run = lend.good and lend.code is not Code.NONZERO_EXIT
        files = self.plan.quoted.drift_of(self.artifact) if self.plan.has_pages and has_run else {}
        if not (files or unopened):
            return attrs.evolve(result, blocks=(), findings=())

        from arena.targets.quote_runs import QuoteVerdicts

        verdicts = QuoteVerdicts(self.plan)
        for file in unopened:
            message = f'artifact "{spec.name}" never opened {file}. Correct its `run` or its `runs`'
            verdicts.fail(Code.NEVER_RAN, message, self.artifact.tree.build.label)
        for drift, file in files.items():
            if file in unopened:
                verdicts.fail_subject(drift, f"{spec.name} never opened its file")
            else:
                verdicts.judge_subject(drift, results[drift], {self.artifact: lend})
        return verdicts.apply_to(result)


def _combine(results: Mapping[NodeId, Result]) -> Result:
    """Return the worst of the results, with the time and the failures of the others. The lend comes first."""
    name = worst(results)
    decisive = results[name]
    lend_name, lend = next(iter(results.items()))
    others = [other for other, result in results.items() if other != name and result.status is Status.FAILED]
    reason = decisive.reason if name == lend_name else f"{name}: {decisive.reason}"
    if others:
        reason += f"; also failed: {', '.join(others)}"
    return attrs.evolve(
        decisive,
        reason=reason,
        seconds=sum(result.seconds for result in results.values()),
        cached=all(result.cached for result in results.values()),
        facts=lend.facts,
    )


KIND = Kind("arena", "each artifact's verdict: its lend, and the drift of its quotes", _nodes)
