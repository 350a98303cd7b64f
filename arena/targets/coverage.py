"""`coverage`: every quote is run or exempt. It needs no worktree, toolchain or server, and always runs."""

from collections.abc import Iterator, Mapping

import attrs

from arena.config.project import SITE_FILE
from arena.engine.node import Inputs, Kind, Node, NodeId
from arena.engine.plan import Plan
from arena.engine.session import Session
from arena.result import Code, Result, not_run

_DOC = "every quoted file is run or exempt"


def _nodes(plan: Plan) -> Iterator[Node]:
    yield Node(NodeId("coverage"), _DOC, _account, Inputs(site=True), default=plan.has_pages)


def _account(session: Session, _: Mapping[NodeId, Result]) -> Result:
    if not session.plan.has_pages:
        return not_run(Code.NO_PAGES, f"no pages are listed; name them in `pages` of {SITE_FILE}")
    from arena.pages import moved
    from arena.pages.coverage import verdict

    quoted = session.plan.quoted
    result = verdict(quoted.coverage, require=session.options.require)
    moves = moved.warnings(
        quoted.scan, lambda finding: session.ratchet.mark("coverage", [finding])[0].accepted
    )
    return attrs.evolve(result, findings=(*result.findings, *quoted.scan.warnings, *moves))


KIND = Kind("coverage", _DOC, _nodes)
