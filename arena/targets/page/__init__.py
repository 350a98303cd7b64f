"""This package makes an artifact for each page of a `[[page]]` table that has blocks to run.

The artifact's `lend:` task runs those blocks in place of `run` commands.

The task `page:<worktree>` says why no block of the other matching pages can run.
"""

from collections.abc import Iterable, Sequence

from arena.config.model import Table
from arena.engine.node import Node
from arena.targets.artifacts import Artifact
from arena.targets.page.spec import PageSpec
from arena.targets.plan import Kind, Plan


def _is_used(plan: Plan) -> bool:
    """Return whether the project has a `[[page]]`. One without does not pay for importing the runners."""
    artifacts = (*plan.artifacts.values(), *plan.idle_artifacts)
    return any(isinstance(artifact.spec, PageSpec) for artifact in artifacts)


def _resolve(plan: Plan, matches: Sequence[Artifact]) -> Iterable[Artifact]:
    from arena.targets.page.artifacts import resolve

    return resolve(plan, matches)


def _check(plan: Plan) -> Iterable[str]:
    if not _is_used(plan):
        return ()
    from arena.targets.page.artifacts import check

    return check(plan)


def _nodes(plan: Plan) -> Iterable[Node]:
    if not _is_used(plan):
        return ()
    from arena.targets.page.nodes import nodes

    return nodes(plan)


KIND = Kind(
    "page",
    "say why some pages of a [[page]] have no block that can run",
    _nodes,
    Table("page", PageSpec),
    check=_check,
    resolve=_resolve,
)
