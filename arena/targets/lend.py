"""`lend:<artifact>`: run an example against a lent server, then the withheld control."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import attrs

from arena.config.model import Expectation, keys_of
from arena.config.placeholders import fill
from arena.engine.node import CachePolicy, Context, Node, NodeId, Results
from arena.engine.state import Stamps
from arena.result import Code, Finding, Result, failed
from arena.run.services import Example
from arena.targets.artifacts import Artifact
from arena.targets.build import empty_build_folder, setup_ids
from arena.targets.commands import fill_commands, fill_env, fill_folder
from arena.targets.plan import Kind, Plan
from arena.targets.service import folders_of, lend_inputs, service_ids, services_of
from arena.targets.watching import Watching
from arena.targets.work import ArtifactWork
from arena.workspace.checkout import repository_of


def _nodes(plan: Plan) -> Iterator[Node]:
    """An artifact with no `run`, such as a page, gets its node from the kind that declared it."""
    return (lend_node(plan, artifact) for artifact in plan.artifacts.values() if artifact.spec.run)


def lend_node(plan: Plan, artifact: Artifact) -> Node:
    watching = Watching.of(plan, NodeId("lend", artifact.name), artifact)
    return Node(
        id=watching.node,
        doc=f"run {artifact.address} against a private server",
        work=Lend(artifact, plan, watching),
        inputs=lend_inputs(plan, artifact),
        cache=CachePolicy.SHARED,
        setup=tuple(dict.fromkeys([*setup_ids(artifact), *service_ids(artifact)])),
        worktree=artifact.tree.name,
        default=False,
        runs_code=True,
    )


def refusal(plan: Plan, artifact: Artifact) -> Result | None:
    """An exemption may be all that keeps a destructive file from running, so it wins over a target."""
    files = []
    if (own := artifact.tree.build).exemptions:
        files += [(own, file) for file in dict.fromkeys(artifact.resolved_runs() + artifact.spec.runs)]
    if plan.has_pages:
        files += plan.quoted.owned_elsewhere(artifact)
    for build, file in files:
        from arena.pages.exemptions import exemption_for

        if exemption := exemption_for(build, file):
            reason = f"not started: it runs {file}, which {build.label} exempts as {exemption.code}"
            return failed(Code.STALE_EXEMPTION, f"{reason}; remove the exemption, or exclude the file")
    return None


def example_of(plan: Plan, artifact: Artifact) -> Example:
    """`artifact`'s recipe with its placeholders filled in."""
    spec, values = artifact.spec, plan.placeholders(artifact)
    example = Example(
        name=artifact.name,
        commands=fill_commands(spec.run, values),
        cwd=fill_folder(spec.cwd, values),
        env=fill_env(spec.env, values),
        service=services_of(plan, artifact),
        isolate=spec.isolate,
        expect=tuple(_filled(entry, values) for entry in spec.expect),
        tolerates=spec.tolerates,
        deadline=spec.deadline,
        options=spec.options,
    )
    return folders_of(plan, artifact.tree, example, plan.build_folder(artifact))


def make_ready(plan: Plan, artifact: Artifact) -> Result | None:
    """The last steps before a lend. A result says why it must not start."""
    # Ask again: its set-up may have made a link to an exempt file.
    if refused := refusal(plan, artifact):
        return refused
    if not artifact.spec.build:
        empty_build_folder(plan, artifact)
    return None


@attrs.frozen(eq=False)
class Lend(ArtifactWork):
    """Runs an artifact against its services, and then the control."""

    plan: Plan
    watching: Watching

    def run(self, context: Context, results: Results) -> Result:
        from arena.run.tracing.scope import watched_lend

        refused = make_ready(self.plan, self.artifact)
        if refused:
            return refused
        example = example_of(self.plan, self.artifact)
        return watched_lend(example, self.watching.scope(context), keep=context.options.keep)

    def refuse(self) -> Result | None:
        return refusal(self.plan, self.artifact)

    def why_outdated(self, result: Result) -> str:
        return self.watching.outdated(result)


def _filled(entry: Expectation, values: Mapping[str, str]) -> Expectation:
    keys: dict[str, Any] = {key: text and fill(text, values) for key, text in keys_of(entry).items()}
    return Expectation(**keys)


def _on_lock(plan: Plan, stamps: Stamps, worktrees: Set[str]) -> Iterable[Finding]:
    from arena.languages.python.probe import remove_old_bytecode

    repository = repository_of(plan.project.root) or plan.project.root
    remove_old_bytecode(repository)
    for worktree in worktrees:
        root = plan.trees[worktree].root
        if root.is_relative_to(plan.project.state) or not root.is_relative_to(repository):
            remove_old_bytecode(root)
    return ()


KIND = Kind("lend", "run each artifact against a private server, with proof", _nodes, on_lock=_on_lock)
