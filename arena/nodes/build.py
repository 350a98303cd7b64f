"""`build:<artifact>`: build an example into its own folder."""

import os
from collections.abc import Mapping

from arena.cache.memo import signature
from arena.nodes.commands import remove_folder, run_in_turn
from arena.nodes.node import Memory, Node, Options
from arena.nodes.prepare import prepare_names
from arena.plan import Plan
from arena.plan.generators import Resolved
from arena.result import Code, Result


def setup_names(artifact: Resolved, options: Options) -> tuple[str, ...]:
    """What must have passed before `artifact`'s program can start."""
    steps = prepare_names(artifact.tree, artifact.spec.prepare, options)
    return (*steps, f"build:{artifact.name}") if artifact.spec.build else steps


def build_node(plan: Plan, artifact: Resolved, options: Options) -> Node:
    spec = artifact.spec

    def action(_: Mapping[str, Result]) -> Result:
        # Empty, so that a build which makes nothing cannot pass off the last one's program as its own.
        remove_folder(plan.build_folder(artifact))
        plan.build_folder(artifact).mkdir(parents=True)
        return run_in_turn(
            spec.build,
            plan.placeholders(artifact),
            cwd=spec.build_cwd,
            env=spec.env,
            deadline=spec.build_deadline,
            failure=Code.BUILD_FAILED,
        )

    def outputs() -> dict[str, str] | None:
        walk = list(os.walk(plan.build_folder(artifact)))
        files = [os.path.join(folder, name) for folder, _, names in walk for name in names]
        signed = {file: signature(file) for file in files if os.path.exists(file)}
        # A build that writes elsewhere leaves no evidence that its output is still its own. The folders'
        # signatures show a file that a run has added.
        return signed | {folder: signature(folder) for folder, _, _ in walk} if signed else None

    return Node(
        name=f"build:{artifact.name}",
        doc=f"build {artifact.address}",
        action=action,
        memory=Memory.STAMP,
        worktree=artifact.tree.name,
        needs=prepare_names(artifact.tree, spec.prepare, options),
        key=lambda: plan.keys.build(artifact),
        blocker=lambda: plan.keys.blocker(artifact, lends=False),
        outputs=outputs,
        folder=lambda: plan.build_folder(artifact),
    )
