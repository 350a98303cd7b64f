"""`build:<artifact>`: build an example into its own folder."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from arena.disk import remove_tree
from arena.engine.artifacts import Artifact
from arena.engine.node import CachePolicy, Kind, Node, NodeId
from arena.engine.plan import Plan
from arena.engine.session import Session
from arena.memo import signature
from arena.result import Code, Result
from arena.targets.prepare import step_ids
from arena.targets.watching import Watching


def setup_ids(artifact: Artifact) -> tuple[NodeId, ...]:
    """What must have passed before `artifact`'s program can start."""
    steps = step_ids(artifact.tree, artifact.spec.prepare)
    return (*steps, NodeId("build", artifact.name)) if artifact.spec.build else steps


def _nodes(plan: Plan) -> Iterator[Node]:
    for artifact in plan.artifacts.values():
        if artifact.spec.build:
            folder = plan.build_folder(artifact)
            watching = Watching.of(plan, NodeId("build", artifact.name), artifact)
            yield Node(
                id=watching.node,
                doc=f"build {artifact.address}",
                action=partial(_build, artifact, watching),
                inputs=plan.recipes.build(artifact),
                cache=CachePolicy.LOCAL,
                needs=step_ids(artifact.tree, artifact.spec.prepare),
                worktree=artifact.tree.name,
                default=False,
                artifact=artifact,
                outdated=partial(_outdated, watching),
                folder=folder,
                outputs=partial(_outputs, folder),
            )


def _build(artifact: Artifact, watching: Watching, session: Session, _: Mapping[NodeId, Result]) -> Result:
    spec = artifact.spec
    return watching.set_up(
        session,
        spec.build,
        session.plan.placeholders(artifact),
        cwd=spec.build_cwd,
        env=spec.env,
        deadline=spec.build_deadline,
        failure=Code.BUILD_FAILED,
        before=partial(empty_build_folder, session.plan, artifact),
    )


def empty_build_folder(plan: Plan, artifact: Artifact) -> None:
    """So that a recipe which makes nothing cannot pass off an earlier one's program as its own."""
    remove_tree(folder := plan.build_folder(artifact))
    folder.mkdir(parents=True)


def _outdated(watching: Watching, result: Result) -> str:
    if not watching.lines and result.observed.get("asked", {}).get("lines"):
        return "it was built for its lines to be watched"
    return watching.outdated(result)


def _outputs(top: Path) -> dict[str, str] | None:
    """None for a build that wrote elsewhere: nothing then shows that its output is still its own."""
    walk = list(os.walk(top))
    files = [os.path.join(folder, name) for folder, _, names in walk for name in names]
    signed = {file: signature(file) for file in files if os.path.exists(file)}
    # The folders' signatures show a file that a run has added.
    return signed | {folder: signature(folder) for folder, _, _ in walk} if signed else None


KIND = Kind("build", "build each artifact", _nodes)
