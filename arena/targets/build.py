"""The task `build:<artifact>` builds an example into its own directory."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.engine.node import CachePolicy, Context, Node, NodeId, Results
from arena.memo import signature
from arena.removal import remove_tree
from arena.result import Code, Result
from arena.run import environment
from arena.targets.artifacts import Artifact
from arena.targets.hermetic import against_stale_files
from arena.targets.plan import Kind, Plan
from arena.targets.prepare import step_ids
from arena.targets.trace_options import TraceOptions
from arena.targets.work import ArtifactWork

if TYPE_CHECKING:
    from arena.targets.leftovers import Leftovers


def setup_ids(artifact: Artifact) -> tuple[NodeId, ...]:
    """Return the nodes that must have passed before the artifact's program can start."""
    steps = step_ids(artifact.tree, artifact.spec.prepare)
    return (*steps, NodeId("build", artifact.name)) if artifact.spec.build else steps


def _nodes(plan: Plan) -> Iterator[Node]:
    for artifact in plan.artifacts.values():
        if artifact.spec.build:
            folder = plan.build_folder(artifact)
            trace_options = TraceOptions.of(plan, NodeId("build", artifact.name), artifact)
            yield Node(
                id=trace_options.node,
                doc=f"build {artifact.address}",
                work=Build(artifact, plan, trace_options),
                inputs=plan.recipes.build(artifact),
                cache=CachePolicy.LOCAL,
                needs=step_ids(artifact.tree, artifact.spec.prepare),
                worktree=artifact.tree.name,
                default=False,
                folder=folder,
            )


@attrs.frozen(eq=False)
class Build(ArtifactWork):
    """This work runs an artifact's `build` commands."""

    plan: Plan
    trace_options: TraceOptions

    def run(self, context: Context, results: Results) -> Result:
        """Build the artifact. If the build reused stale products, remove them and build again.

        If that build fails or is stale too, remove all products and build a third time.
        """
        from arena.targets.leftovers import Leftovers
        from arena.targets.missed_changes import check_sources

        tree = self.artifact.tree
        leftovers = Leftovers(self.plan, tree)
        result = self._attempt(context, leftovers)
        if leftovers.stale and leftovers.remove_stale():
            result = self._attempt(context, leftovers)
            if (leftovers.stale or not result.passed) and leftovers.remove_all():
                result = self._attempt(context, leftovers)
        result = leftovers.judge(result)
        if not leftovers.trace:
            return result
        # The leftovers know nothing of the products that the user or a prepare step has made.
        exempt = {*leftovers.inherited, *filter(self.trace_options.is_other_example, leftovers.trace.found)}
        return check_sources(
            self.plan, tree, context.node, leftovers.trace, result, Code.BUILD_FAILED, exempt
        )

    def start_clean(self) -> None:
        from arena.targets.leftovers import Leftovers

        Leftovers(self.plan, self.artifact.tree).remove_all()

    def _attempt(self, context: Context, leftovers: "Leftovers") -> Result:
        started = time.time_ns()
        spec = self.artifact.spec
        base_env = environment.for_build((*spec.env_inputs, *spec.secrets))
        return self.trace_options.set_up(
            context,
            spec.build,
            self.plan.placeholders(self.artifact),
            cwd=spec.build_cwd,
            env=spec.env,
            deadline=spec.build_deadline,
            failure=Code.BUILD_FAILED,
            base_env=base_env | against_stale_files(self.plan, self.artifact.tree),
            before=partial(empty_build_folder, self.plan, self.artifact),
            on_trace=lambda trace: leftovers.record(context, trace, started),
        )

    def why_outdated(self, result: Result) -> str:
        if not self.trace_options.lines and result.observed.get("asked", {}).get("lines"):
            return "it was built for its lines to be watched"
        return self.trace_options.outdated(result)

    def list_outputs(self) -> dict[str, str] | None:
        from arena.targets.leftovers import removal_marker

        outputs = _outputs(self.plan.build_folder(self.artifact))
        # The program may need files that the build left outside its own directory.
        marker = removal_marker(self.plan, self.artifact.tree)
        if outputs and marker.exists():
            outputs[str(marker)] = signature(marker)
        return outputs


def empty_build_folder(plan: Plan, artifact: Artifact) -> None:
    """Empty the build directory, so that a build which makes nothing cannot pass with an earlier program."""
    folder = plan.build_folder(artifact)
    remove_tree(folder)
    folder.mkdir(parents=True)


def _outputs(top: Path) -> dict[str, str] | None:
    """Return the signature of each file and directory under `top`, or None if it holds no file.

    A build that left no file there wrote elsewhere, so nothing shows that its output is unchanged.
    """
    walk = list(os.walk(top))
    files = [os.path.join(folder, name) for folder, _, names in walk for name in names]
    signed = {file: signature(file) for file in files if os.path.exists(file)}
    # The directories' signatures show a file that a run has added.
    return signed | {folder: signature(folder) for folder, _, _ in walk} if signed else None


KIND = Kind("build", "build each artifact", _nodes)
