"""This module decides what a target's commands may see and change: their environment and directories."""

import threading
from collections.abc import Hashable
from pathlib import Path
from weakref import WeakKeyDictionary

import attrs

from arena.config.model import LendSpec
from arena.engine.files import WorktreeFiles
from arena.run import environment
from arena.run.services import Example
from arena.targets.plan import Plan
from arena.workspace.checkout import repository_of


class _Surroundings:
    """This caches what all of a plan's examples need: the repository, stale files and environments."""

    def __init__(self, project_root: Path) -> None:
        self.repository = repository_of(project_root) or project_root
        self.stale_files: dict[Path, list[Path]] = {}
        self.environments: dict[Hashable, dict[str, str]] = {}


_LOCK = threading.Lock()
_surroundings: WeakKeyDictionary[Plan, _Surroundings] = WeakKeyDictionary()


def make_hermetic(
    plan: Plan, tree: WorktreeFiles, example: Example, own_folder: Path, spec: LendSpec | None = None
) -> Example:
    """Return `example` with a fixed environment, and with what it may read and write if it is isolated."""
    shared = Path(tree.placeholders["shared"])
    worktrees = [other.root for other in plan.trees.values()]
    return attrs.evolve(
        example,
        base_env=_base_environment(plan, tree, spec) if spec else environment.for_example(()),
        worktree=tree.root,
        readable=(_surroundings_of(plan).repository, plan.project.root, plan.project.state, *worktrees),
        writable=(shared, own_folder),
        caches=shared / ".cache",
        hidden=stale_files(plan, tree),
    )


def against_stale_files(plan: Plan, tree: WorktreeFiles) -> dict[str, str]:
    """Return the variables that keep a command outside any sandbox from trusting stale cached files."""
    return environment.variables_against_stale_files() if stale_files(plan, tree) else {}


def stale_files(plan: Plan, tree: WorktreeFiles) -> tuple[Path, ...]:
    """Return the cached files that a toolchain would run in place of changed sources.

    Each directory is searched only once for a plan.
    """
    surroundings = _surroundings_of(plan)
    tops = [surroundings.repository]
    if tree.root.is_relative_to(plan.project.state) or not tree.root.is_relative_to(tops[0]):
        tops.append(tree.root)
    stale = []
    with _LOCK:
        for top in tops:
            if top not in surroundings.stale_files:
                surroundings.stale_files[top] = environment.find_stale_files(top)
            stale += surroundings.stale_files[top]
    return tuple(stale)


def _base_environment(plan: Plan, tree: WorktreeFiles, spec: LendSpec) -> dict[str, str]:
    """Return the environment that the example of `spec` starts from."""
    passed = (*spec.env_inputs, *spec.secrets)
    # A prepare step or a build may install a toolchain, which the environment then leads to.
    setup = (tree.name, spec.prepare, spec.name if spec.build else "")
    key = (passed, spec.keep_home, setup)
    environments = _surroundings_of(plan).environments
    if key not in environments:
        environments[key] = environment.for_example(passed, keep_home=spec.keep_home)
    return environments[key]


def _surroundings_of(plan: Plan) -> _Surroundings:
    with _LOCK:
        if plan not in _surroundings:
            _surroundings[plan] = _Surroundings(plan.project.root)
        return _surroundings[plan]
