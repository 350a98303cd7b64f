"""The task `coverage` checks that every quote is run or exempt.

It needs no worktree, toolchain or server, and always runs.
"""

from collections.abc import Iterator

import attrs

from arena.engine.node import Context, Inputs, Node, NodeId, Results, Work
from arena.result import Code, Finding, Result, not_run, passed
from arena.targets.plan import Kind, Plan

_DOC = "every quoted file is run or exempt"


def _nodes(plan: Plan) -> Iterator[Node]:
    yield Node(NodeId("coverage"), _DOC, CheckCoverage(plan), Inputs(site=True), default=plan.has_pages)


@attrs.frozen(eq=False)
class CheckCoverage(Work):
    """This work checks that every quoted file is run or exempt."""

    plan: Plan

    def run(self, context: Context, results: Results) -> Result:
        if not self.plan.has_pages:
            return not_run(
                Code.NO_PAGES, f"no pages are listed; name them in `pages` of {self.plan.project.site_file}"
            )
        from arena.judge.coverage import find_stale_not_code, verdict
        from arena.pages import moved

        def is_accepted(finding: Finding) -> bool:
            marked = context.acceptance.accept(context.node, passed(findings=(finding,)))
            return marked.findings[0].accepted

        quoted = self.plan.quoted
        result = verdict(quoted.coverage, require=context.options.require)
        moves = moved.warnings(quoted.scan, is_accepted)
        stale = find_stale_not_code(self.plan.project, quoted.scan)
        return attrs.evolve(result, findings=(*result.findings, *quoted.scan.warnings, *moves, *stale))


KIND = Kind("coverage", _DOC, _nodes)
