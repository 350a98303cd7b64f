"""This module fails a prepare step or a build that has missed a change to one of its sources."""

from collections.abc import Collection
from pathlib import Path

from arena.access import Access
from arena.disk import file_name
from arena.engine.files import WorktreeFiles
from arena.engine.node import NodeId
from arena.result import Code, Result, failed
from arena.run.isolation import describe_missed
from arena.run.tracing.missed_changes import SourceHistory
from arena.run.tracing.trace import Trace
from arena.targets.plan import Plan
from arena.targets.trace_options import is_source
from arena.workspace.files import Digests


def check_sources(
    plan: Plan,
    tree: WorktreeFiles,
    node: NodeId,
    trace: Trace,
    result: Result,
    code: Code,
    exempt: Collection[str] = (),
) -> Result:
    """Return `result`, or a failure with `code` if the traced commands missed a change to a source.

    The `exempt` sources are checked in another way.
    """
    if not result.passed:
        return result
    file = plan.project.state / "stamps" / f"{file_name(f'sources:{node}')}.json"
    history = SourceHistory(file, Digests(lambda: plan.memo("reads")))
    missed = [path for path in history.find_missed(trace) if path not in exempt]
    if missed:
        reason = describe_missed(plan.project.show(Path(path)) for path in missed)
        return failed(code, reason, output=result.output)
    used = [path for path, access in trace.found.items() if access is Access.CONTENT]
    history.record(path for path in used if is_source(tree, path))
    return result
