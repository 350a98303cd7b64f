"""This module computes cache keys that need no toolchain and no sync.

Such a key holds a node's inputs without its tools, and a pin in place of a pinned worktree's files. The
functions at the end report what the BUILD files alone say about a worktree, whether or not it is checked out.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from arena.config.model import BuildFile, LendSpec
from arena.config.project import Project
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.keys import Key, variable_parts
from arena.engine.node import Node, NodeId, closure
from arena.targets.artifacts import parse_address, variants
from arena.targets.plan import Plan
from arena.targets.recipes import recipe_texts
from arena.targets.work import quotes_of
from arena.workspace.checkout import Role
from arena.workspace.lockfile import is_pinned

ROLES: tuple[Role, ...] = ("run", "quoted")


class PortableKeys:
    """Portable keys are the same in every checkout of a commit, whatever is installed or synced there."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._worktrees: dict[str, Key] = {}

    def of_all(self, ids: Iterable[NodeId], worktrees: Iterable[str] = ()) -> Key:
        """Return one key for these nodes, all that they need, and these whole worktrees.

        Quotes are left out, because judging them again costs less than a cache miss.
        """
        keys = [self._plan.code.key]
        for node_id in closure(self._plan.nodes, ids):
            node = self._plan.nodes[node_id]
            if node.inputs.files and not quotes_of(node):
                keys.append(self.of(node))
        for worktree in worktrees:
            keys.append(self.of_worktree(worktree))
        # Drop repeated keys, since a generator that is not checked out stands for any number of artifacts.
        unique = {key.digest: key for key in keys}
        return Key(groups=unique.values())

    def of(self, node: Node, *, is_traced: bool = False) -> Key:
        """Return the key of a node's own inputs.

        With `is_traced`, the key leaves out the files that the node only might read.
        """
        if node.worktree and _may_lack_files(self._plan.trees[node.worktree]):
            return self.of_worktree(node.worktree)
        inputs = node.inputs
        lacking = [files.tree.name for files in inputs.files if _may_lack_files(files.tree)]
        keyed_whole = with_needed_worktrees(self._plan, lacking)
        file_sets = inputs.keyed_files if is_traced else inputs.files
        parts = {**inputs.texts, **variable_parts(inputs.variables)}
        groups = []
        for files in file_sets:
            if files.tree.name not in keyed_whole:
                groups.append(self._plan.keys.of_files(files))
        for name in keyed_whole:
            groups.append(self._key_one_worktree(name))
        return Key(parts, groups)

    def of_worktree(self, worktree: str) -> Key:
        """Return one key for all of a worktree's targets, and the worktrees that they need."""
        return Key(groups=map(self._key_one_worktree, with_needed_worktrees(self._plan, [worktree])))

    def _key_one_worktree(self, name: str) -> Key:
        if name not in self._worktrees:
            plan = self._plan
            tree = plan.trees[name]
            if _may_lack_files(tree):
                sets = [FileSet(tree, "here")]
            else:
                sets = [FileSet(tree, "everything"), *_find_globbed_sets(plan, tree)]
            parts = {"worktree": name, "pin": tree.checkout.run.pin, **_collect_recipe_parts(tree)}
            self._worktrees[name] = Key(parts, map(plan.keys.of_files, sets))
        return self._worktrees[name]


def _may_lack_files(tree: WorktreeFiles) -> bool:
    """Return whether a checkout of the project may be without this worktree's files."""
    return is_fetched(tree) or bool(tree.absent)


def _collect_recipe_parts(tree: WorktreeFiles) -> dict[str, str]:
    """Return the parts of a key that come from a worktree's BUILD file."""
    build = tree.build
    parts = {"tools": ascii(build.worktree.tools), "pages": ascii(build.worktree.pages)}
    for name, step in build.prepare.items():
        parts |= recipe_texts(f"prepare step {name}", step)
    tables: list[object] = []
    for spec in (*build.libraries, *build.targets):
        if isinstance(spec, LendSpec):
            tables += variants([spec])
        else:
            tables.append(spec)
    for number, table in enumerate(tables):
        parts |= recipe_texts(f"table {number}", table)
        if isinstance(table, LendSpec):
            parts[f"table {number} matches"] = ascii((table.each, table.exclude, list(table.overrides)))
            parts |= variable_parts(table.env_inputs)
    return parts


def with_needed_worktrees(plan: Plan, worktrees: Iterable[str]) -> list[str]:
    """Return these worktrees and all that their targets depend on, sorted."""
    reached = set()
    pending = list(worktrees)
    while pending:
        name = pending.pop()
        if name not in reached:
            reached.add(name)
            pending += _find_needed_worktrees(plan, plan.trees[name].build)
    return sorted(reached)


def _find_needed_worktrees(plan: Plan, build: BuildFile) -> list[str]:
    """Return the worktrees that a BUILD file's `dependencies` name."""
    lends = [spec for spec in build.targets if isinstance(spec, LendSpec)]
    dependencies: list[str] = []
    for lend in variants(lends):
        dependencies += lend.dependencies
    for library in build.libraries:
        dependencies += library.dependencies
    named = set()
    for dependency in dependencies:
        address = parse_address(dependency)
        if address and address.worktree:
            named.add(address.worktree)
    if not named <= plan.trees.keys():
        # A placeholder in a worktree's name could stand for any of them.
        return sorted(plan.trees)
    return sorted(named)


def _find_globbed_sets(plan: Plan, tree: WorktreeFiles) -> list[FileSet]:
    """Return the sets of `tree`'s files that any node names by a glob, which may match ignored files."""
    sets = []
    for node in plan.nodes.values():
        for files in node.inputs.files:
            if files.tree is tree and (files.globs or files.disk_globs):
                sets.append(FileSet(tree, globs=files.globs, disk_globs=files.disk_globs))
    return list(dict.fromkeys(sets))


def find_unlisted_inputs(plan: Plan, tree: WorktreeFiles) -> set[str]:
    """Return the files that keys hold only because `inputs`, `watches` or a library names them."""
    listed = set(tree.files())
    named: set[str] = set()
    for files in _find_globbed_sets(plan, tree):
        named.update(files.files)
    # A listed file has a second path through a symlinked directory. That path is not an unlisted input.
    return {file for file in named - listed if tree.path_of(_resolve_parent(tree.root / file)) not in listed}


def _resolve_parent(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)


def is_fetched(tree: WorktreeFiles) -> bool:
    """Return whether `arena sync` supplies a worktree's files, so that a pin can stand for them."""
    return is_pinned(tree.build.worktree) and not tree.checkout.run.override


def is_projects_own(project: Project, path: Path) -> bool:
    """Return whether every checkout of the project has this path without a sync."""
    return path.is_relative_to(project.root) and not path.is_relative_to(project.state)
