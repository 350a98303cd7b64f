"""A `conform:<name>` node runs a conformance suite, and is cached as a lend is."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import attrs

from arena.config.model import Commands, Name, Paths, Table, key, table
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.node import CachePolicy, Context, Inputs, Node, NodeId, Results, Work
from arena.engine.tools import tools_of
from arena.errors import did_you_mean
from arena.result import Result
from arena.targets.artifacts import GENERATOR_PLACEHOLDERS, Artifact
from arena.targets.build import setup_ids
from arena.targets.checks import check_target
from arena.targets.commands import fill_commands, fill_env, fill_folder
from arena.targets.hermetic import against_stale_files
from arena.targets.lend import check_not_exempt
from arena.targets.plan import Kind, Plan
from arena.targets.prepare import step_ids
from arena.targets.recipes import merged, recipe_texts
from arena.targets.service import lend_inputs, service_tools


@attrs.frozen(kw_only=True)
class Conformance:
    """`[[conformance]]`: a suite run against a program."""

    name: Name = key("Unique in the project.")
    suite: Literal["harness", "adapter"] = key("The suite.")
    command: Commands = key("The program under test: one command.")
    prepare: tuple[str, ...] = key("The prepare steps that it needs.", ())
    artifact: str | None = key("An artifact of this file whose `{{build}}` and name the command uses.", None)
    inputs: Paths = key("Further files that it reads, ignored ones too.", ())
    tools: tuple[str, ...] = key("Programs that it needs on PATH, beside the command's first word.", ())
    cwd: str = key("Where it starts.", ".")
    env: dict[str, str] = table("Variables to set.")


def _make_nodes(plan: Plan) -> Iterator[Node]:
    for tree in plan.trees.values():
        for suite in tree.build.of(Conformance):
            yield _make_node(plan, tree, suite)


def _make_node(plan: Plan, tree: WorktreeFiles, suite: Conformance) -> Node:
    artifact = _find_artifact(plan, tree, suite)
    tools = tools_of((*tree.build.worktree.tools, *suite.tools), suite.command, suite.env, suite.cwd)
    own = Inputs(
        texts={**recipe_texts("suite", suite), "the gates' source": plan.code.gates_digest},
        # A suite declares no `runs`, so any file of the worktree may be the program under test.
        files=(FileSet(tree, "everything"), FileSet(tree, disk_globs=suite.inputs)),
        tools=(*tools, *service_tools(["tmux"])) if suite.suite == "adapter" else tuple(tools),
    )
    setup = list(step_ids(tree, suite.prepare))
    if artifact:
        setup += setup_ids(artifact)
    return Node(
        id=NodeId("conform", suite.name),
        doc=f"the {suite.suite} suite on targets/{tree.name}:{suite.name}",
        work=RunSuite(plan, tree, suite, artifact),
        inputs=merged(
            own, plan.recipes.steps(tree, suite.prepare), lend_inputs(plan, artifact) if artifact else own
        ),
        cache=CachePolicy.SHARED,
        setup=tuple(dict.fromkeys(setup)),
        worktree=tree.name,
        target=suite.name,
        runs_code=True,
    )


@attrs.frozen(eq=False)
class RunSuite(Work):
    """This work runs one conformance suite."""

    plan: Plan
    tree: WorktreeFiles
    suite: Conformance
    borrowed: Artifact | None

    def run(self, context: Context, results: Results) -> Result:
        return _run(self.plan, self.tree, self.suite, self.borrowed, require=context.options.require)

    def why_outdated(self, result: Result) -> str:
        # A pass with unreached cases would fail under `--require`, and that option is not in the cache key.
        if result.facts.get("unreached"):
            return "the harness failed before it reached a case"
        return ""

    def refuse(self) -> Result | None:
        if self.borrowed is None:
            return None
        return check_not_exempt(self.plan, self.borrowed)


def _find_artifact(plan: Plan, tree: WorktreeFiles, suite: Conformance) -> Artifact | None:
    """Return the artifact whose build and name the suite uses, if it has one."""
    artifact = plan.artifacts.get(suite.artifact or "")
    if artifact and artifact.tree is tree:
        return artifact
    return None


def _run(
    plan: Plan, tree: WorktreeFiles, suite: Conformance, artifact: Artifact | None, *, require: bool
) -> Result:
    from arena.gates.conform.suites import run_suite
    from arena.run.tracing.observer import unwatched_variables

    if artifact:
        values = plan.placeholders(artifact)
        run_files = [Path(tree.locate(file)) for file in artifact.spec.runs]
        declared_env = {**artifact.spec.env, **suite.env}
    else:
        values = {**tree.placeholders, "name": suite.name}
        run_files = []
        declared_env = suite.env
    env = unwatched_variables(run_files) | against_stale_files(plan, tree) | fill_env(declared_env, values)
    return run_suite(
        suite.suite,
        fill_commands(suite.command, values)[0],
        cwd=fill_folder(suite.cwd, values),
        env=env,
        artifact=artifact.name if artifact else None,
        sources=artifact.spec.options.get("sources", ()) if artifact else (),
        require=require,
    )


def _check(plan: Plan) -> Iterator[str]:
    files: dict[str, str] = {}
    for tree in plan.trees.values():
        for suite in tree.build.of(Conformance):
            placeholders = ("build", *GENERATOR_PLACEHOLDERS) if suite.artifact else ()
            mistakes = list(check_target(suite, tree.build, placeholders))
            if len(suite.command) > 1:
                mistakes.append(f"command: expected one command, found {len(suite.command)}.")
            if suite.artifact is not None and not tree.absent and not _find_artifact(plan, tree, suite):
                names = [artifact.name for artifact in plan.artifacts.values() if artifact.tree is tree]
                hint = did_you_mean(suite.artifact, names)
                mistakes.append(f'artifact: this file has no artifact "{suite.artifact}".{hint}')
            if suite.name in files:
                mistakes.append(f"duplicate name: {files[suite.name]} has it too.")
            files.setdefault(suite.name, tree.build.label)
            for mistake in mistakes:
                yield f'{tree.build.label}: conformance "{suite.name}": {mistake}'


KIND = Kind(
    "conform", "run the conformance suites", _make_nodes, Table("conformance", Conformance), check=_check
)
