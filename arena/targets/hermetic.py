"""This module decides what a target's commands may see and change: their environment and directories."""

import threading
from pathlib import Path
from weakref import WeakKeyDictionary

import attrs

from arena.config.model import LendSpec
from arena.engine.files import WorktreeFiles
from arena.run import environment
from arena.run.services import Example
from arena.targets.plan import Plan
from arena.workspace.checkout import repository_of

_SEARCHING = threading.Lock()
_stale_by_plan: WeakKeyDictionary[Plan, dict[Path, list[Path]]] = WeakKeyDictionary()


def make_hermetic(
    plan: Plan, tree: WorktreeFiles, example: Example, own_folder: Path, spec: LendSpec | None = None
) -> Example:
    """Return `example` with a fixed environment, and with what it may read and write if it is isolated."""
    if spec:
        base_env = environment.for_example((*spec.env_inputs, *spec.secrets), keep_home=spec.keep_home)
    else:
        base_env = environment.for_example(())
    shared = Path(tree.placeholders["shared"])
    worktrees = [other.root for other in plan.trees.values()]
    return attrs.evolve(
        example,
        base_env=base_env,
        worktree=tree.root,
        readable=(_repository(plan), plan.project.root, plan.project.state, *worktrees),
        writable=(shared, own_folder),
        caches=shared / ".cache",
        hidden=stale_files(plan, tree),
    )


def against_stale_files(plan: Plan, tree: WorktreeFiles) -> dict[str, str]:
    """Return the variables that keep a command outside any sandbox from trusting stale cached files."""
    return environment.variables_against_stale_files() if stale_files(plan, tree) else {}


def stale_files(plan: Plan, tree: WorktreeFiles) -> tuple[Path, ...]:
    """Return the cached files that a toolchain would run in place of changed sources. A plan looks once."""
    tops = [_repository(plan)]
    if tree.root.is_relative_to(plan.project.state) or not tree.root.is_relative_to(tops[0]):
        tops.append(tree.root)
    with _SEARCHING:
        found = _stale_by_plan.setdefault(plan, {})
        for top in tops:
            if top not in found:
                found[top] = environment.find_stale_files(top)
    stale = []
    for top in tops:
        stale += found[top]
    return tuple(stale)


def _repository(plan: Plan) -> Path:
    return repository_of(plan.project.root) or plan.project.root
