"""The task `prepare:<worktree>/<step>` runs a set-up command that a worktree's targets share.

Explained as `prepare`: When a prepare step runs, and where it may write.

A step runs when a build or lend that names it must run, and then only if its recipe, its tools or its
`watches` changed, one of its `outputs` is gone, or it is too old. Since it may compile the artifacts and
suites that name it, it also reruns for their `tools`, `env_inputs` and dependencies in other worktrees.
Without `watches` it watches every file, examples too, and all their inputs. A step that fails, or does not
make its outputs, fails its artifacts with `prepare-failed`. One whose `watches` match no file at all gets a
note.

Write products to `{{shared}}`. When a step's recipe changes or a watched file is deleted, that directory is
emptied and the steps that name it run again as needed, so no product outlives its source. Whatever a command
writes into the worktree must be in `outputs` or in a `.gitignore`, or a step without `watches` has an input
that changed during the run.

A step fails if a source that it once read has changed but kept an old modification time, as after `cp -p`,
and it does not read that source again. A tool such as make has then kept an old product. `touch` the file.

Whatever a step or a build leaves running is killed when it ends, so start no daemon: pass
`--disable-build-servers`, Gradle's `--no-daemon` or their like. `--no-prepare` skips the steps, and stores no
pass.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.config import globs
from arena.config.model import Prepare
from arena.config.placeholders import fill, used
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.keys import Key
from arena.engine.node import CachePolicy, Context, Inputs, Node, NodeId, Results, Work, closure
from arena.engine.state import EXISTS, Stamps
from arena.engine.tools import tools_of
from arena.errors import ArenaError
from arena.removal import remove_tree
from arena.result import Code, Finding, Result, Severity, failed
from arena.targets.artifacts import variants
from arena.targets.checks import texts
from arena.targets.hermetic import against_stale_files
from arena.targets.plan import Kind, Plan
from arena.targets.recipes import recipe_texts
from arena.targets.trace_options import TraceOptions

if TYPE_CHECKING:
    from arena.run.tracing.trace import Trace


def step_ids(tree: WorktreeFiles, steps: Iterable[str]) -> tuple[NodeId, ...]:
    return tuple(NodeId("prepare", f"{tree.name}/{step}") for step in dict.fromkeys(steps))


def _nodes(plan: Plan) -> Iterator[Node]:
    steps = {}
    nodes = {}
    for tree in plan.trees.values():
        for name in tree.build.prepare:
            [node_id] = step_ids(tree, [name])
            steps[node_id] = (tree, name)
            nodes[node_id] = _make_node(plan, node_id, tree, name)
    user_inputs: dict[NodeId, list[Inputs]] = {node_id: [] for node_id in nodes}
    for user in plan.working_nodes:
        # A race lane has every file as its input, and is never cached, so it must not rerun a shared step.
        if user.cache is CachePolicy.SHARED:
            named_steps = [step for step in user.setup if step in nodes]
            for node_id in closure(nodes, named_steps):
                user_inputs[node_id].append(user.inputs)
    for node_id, (tree, name) in steps.items():
        yield nodes[node_id]._replace(inputs=_collect_inputs(plan, tree, name, user_inputs[node_id]))


def _make_node(plan: Plan, node_id: NodeId, tree: WorktreeFiles, name: str) -> Node:
    # A step's writes are traced, so that they can be left out of the reads of the nodes that use the step.
    trace_options = TraceOptions(
        node_id, plan.project.state, trace=all(spec.trace for spec in variants(tree.build.artifacts))
    )
    return Node(
        id=node_id,
        doc=f"set up worktree {tree.name}",
        work=RunStep(plan, tree, name, trace_options),
        cache=CachePolicy.LOCAL,
        needs=step_ids(tree, tree.build.prepare[name].dependencies),
        worktree=tree.name,
        default=False,
        folder=Path(tree.placeholders["shared"]),
    )


def _collect_inputs(plan: Plan, tree: WorktreeFiles, name: str, users: list[Inputs]) -> Inputs:
    """Return the inputs of a step, given those of the targets that use it.

    They include those targets' variables and declared tools, since the step may compile the targets.
    """
    step = tree.build.prepare[name]
    own = plan.recipes.steps(tree, (name,))
    watches_everything = step.watches is None
    files = [FileSet(tree, "everything") if step.watches is None else FileSet(tree, globs=step.watches)]
    declared_tools = []
    variables: list[str] = []
    for inputs in users:
        for file_set in inputs.files:
            # `watches` cannot name another worktree, so its users' files there count too.
            if not file_set.tree.absent and (watches_everything or file_set.tree is not tree):
                files.append(file_set)
        for tool in inputs.tools:
            if tool.declared and tool.word not in declared_tools:
                declared_tools.append(tool.word)
        variables += inputs.variables
    optional_tools = [tool._replace(optional=True) for tool in tools_of(declared_tools, (), step.env)]
    return Inputs(
        texts=own.texts,
        files=tuple(dict.fromkeys(files)),
        tools=(*own.tools, *optional_tools),
        variables=tuple(dict.fromkeys(variables)),
        expires=True,
        arena=False,
    )


@attrs.frozen(eq=False)
class RunStep(Work):
    """This work runs the commands of one prepare step."""

    plan: Plan
    tree: WorktreeFiles
    name: str
    trace_options: TraceOptions

    def why_outdated(self, result: Result) -> str:
        return self.trace_options.outdated(result)

    def list_outputs(self) -> dict[str, str]:
        return _list_outputs(self.tree, self.name)

    def run(self, context: Context, results: Results) -> Result:
        from arena.targets.missed_changes import check_sources

        traces: list[Trace] = []
        tree = self.tree
        name = self.name
        step = tree.build.prepare[name]
        result = self.trace_options.set_up(
            context,
            step.command,
            {**tree.placeholders, "name": name},
            cwd=step.cwd,
            env=step.env,
            deadline=step.deadline,
            failure=Code.PREPARE_FAILED,
            base_env={**os.environ, **against_stale_files(self.plan, tree)},
            on_trace=traces.append,
        )
        if traces:
            result = check_sources(self.plan, tree, context.node, traces[-1], result, Code.PREPARE_FAILED)
        if not result.passed:
            return result
        missing = [output for output in step.outputs if not _expand_output(tree, name, output)]
        if missing:
            reason = f"it exited 0 without making its output {', '.join(missing)}"
            return failed(Code.PREPARE_FAILED, reason, output=result.output)
        return result


def _list_outputs(tree: WorktreeFiles, name: str) -> dict[str, str]:
    """Return the paths that must go on existing for the stamp of a step to hold."""
    step = tree.build.prepare[name]
    paths = []
    if _uses_shared(step):
        paths.append(tree.placeholders["shared"])
    for output in step.outputs:
        paths += _expand_output(tree, name, output)
    return dict.fromkeys(paths, EXISTS)


def _expand_output(tree: WorktreeFiles, name: str, output: str) -> list[str]:
    """Return the existing paths that one of a step's `outputs` matches."""
    path = tree.root / fill(output, {**tree.placeholders, "name": name})
    if os.path.exists(path):
        return [str(path)]
    base = next(folder for folder in path.parents if folder.is_dir())
    pattern = path.relative_to(base).as_posix()
    return [str(base / file) for file in globs.expand(base, pattern) or globs.expand(base, f"{pattern}/*")]


def _on_lock(plan: Plan, stamps: Stamps, worktrees: Set[str]) -> Iterator[Finding]:
    for worktree in sorted(worktrees):
        _discard_leftovers(plan, stamps, plan.trees[worktree])
        yield from _check_watches(plan.trees[worktree])


def _discard_leftovers(plan: Plan, stamps: Stamps, tree: WorktreeFiles) -> None:
    """Empty `{{shared}}` once a recipe or a watched file that it was made from is gone, or it is too old.

    A step that reruns replaces its products, but would leave those that it no longer makes.
    """
    origins = set()
    spared = set()
    has_expired = False
    for name, step in tree.build.prepare.items():
        [node_id] = step_ids(tree, [name])
        origins.add(f"{node_id} {Key(recipe_texts('', step)).digest}")
        if not _uses_shared(step):
            spared.add(node_id)
        elif time.time() - (stamps.written_at(node_id) or time.time()) > plan.project.site.cache.max_age:
            # An installer that finds its packages in place downloads nothing.
            has_expired = True
        # Files that cannot be listed fail the step's own key, and nothing else.
        with contextlib.suppress(ArenaError, OSError):
            for files in plan.nodes[node_id].inputs.files:
                origins.update(f"file {files.tree.name}:{file}" for file in files.files)
    former_origins = stamps.origins(tree.name)
    folder = Path(tree.placeholders["shared"])
    if former_origins is None or not former_origins <= origins or not folder.is_dir() or has_expired:
        former_steps = set()
        for origin in former_origins or ():
            if not origin.startswith("file "):
                former_steps.add(origin.split()[0])
        local = {node.id for node in plan.nodes.values() if node.worktree == tree.name and node.folder}
        for stamped in (former_steps | local) - spared:
            stamps.remove(stamped)
        remove_tree(folder)
    if former_origins != origins:
        stamps.write_origins(tree.name, origins)


def _check_watches(tree: WorktreeFiles) -> Iterator[Finding]:
    """Yield a note for each step that no edit can rerun, as after a typo in its `watches`."""
    for name, step in tree.build.prepare.items():
        with contextlib.suppress(ArenaError, OSError):
            watches = step.watches or ()
            if watches and not any(map(tree.is_output, watches)) and not FileSet(tree, globs=watches).files:
                message = f'prepare step "{name}": watches: no file matches, so no edit reruns it.'
                yield Finding(
                    severity=Severity.NOTE,
                    page=tree.build.label,
                    message=f"{message} Correct them, or write []",
                )


def _uses_shared(step: Prepare) -> bool:
    return "shared" in used(texts((step.command, step.env, step.cwd, step.outputs)))


KIND = Kind(
    "prepare",
    "run the set-up commands that a worktree's targets share",
    _nodes,
    prepares=True,
    on_lock=_on_lock,
)
