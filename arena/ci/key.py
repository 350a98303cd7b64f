"""Keys that need no toolchain and no sync: a node's inputs without tools, and with pins for pinned files.

The functions below them say what the BUILD files alone tell of a worktree, checked out or not.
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
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._worktrees: dict[str, Key] = {}

    def of_all(self, ids: Iterable[NodeId], worktrees: Iterable[str] = ()) -> Key:
        """Quotes have no part in it: judging them again costs less than a cache that is missed."""
        nodes = map(self._plan.nodes.__getitem__, closure(self._plan.nodes, ids))
        own = (self.of(node) for node in nodes if node.inputs.files and not quotes_of(node))
        keys = [self._plan.code.key, *own, *map(self.whole, worktrees)]
        # A set, since a generator that is not checked out stands for any number of artifacts.
        return Key(groups={key.digest: key for key in keys}.values())

    def of(self, node: Node, *, is_traced: bool = False) -> Key:
        """Return the key of a node's own inputs. `is_traced` leaves out those that it only might read."""
        if node.worktree and _is_opaque(self._plan.trees[node.worktree]):
            return self.whole(node.worktree)
        inputs = node.inputs
        opaque = reach(self._plan, (files.tree.name for files in inputs.files if _is_opaque(files.tree)))
        file_sets = inputs.keyed_files if is_traced else inputs.files
        visible = (self._plan.keys.of_files(files) for files in file_sets if files.tree.name not in opaque)
        parts = {**inputs.texts, **variable_parts(inputs.variables)}
        return Key(parts, [*visible, *map(self._worktree, opaque)])

    def whole(self, worktree: str) -> Key:
        """For all of a worktree's targets at once."""
        return Key(groups=map(self._worktree, reach(self._plan, [worktree])))

    def _worktree(self, name: str) -> Key:
        if name not in self._worktrees:
            plan, tree = self._plan, self._plan.trees[name]
            sets = (
                [FileSet(tree, "here")]
                if _is_opaque(tree)
                else [FileSet(tree, "everything"), *named_sets(plan, tree)]
            )
            parts = {"worktree": name, "pin": tree.checkout.run.pin, **_recipes(tree)}
            self._worktrees[name] = Key(parts, map(plan.keys.of_files, sets))
        return self._worktrees[name]


def _is_opaque(tree: WorktreeFiles) -> bool:
    """Whether its files may be missing here."""
    return is_fetched(tree) or bool(tree.absent)


def _recipes(tree: WorktreeFiles) -> dict[str, str]:
    build = tree.build
    parts = {"tools": ascii(build.worktree.tools), "pages": ascii(build.worktree.pages)}
    for name, step in build.prepare.items():
        parts |= recipe_texts(f"prepare step {name}", step)
    tables = (
        variants([it]) if isinstance(it, LendSpec) else [it] for it in (*build.libraries, *build.targets)
    )
    for number, table in enumerate(table for group in tables for table in group):
        parts |= recipe_texts(f"table {number}", table)
        if isinstance(table, LendSpec):
            parts[f"table {number} matches"] = ascii((table.each, table.exclude, list(table.overrides)))
            parts |= variable_parts(table.env_inputs)
    return parts


def reach(plan: Plan, worktrees: Iterable[str]) -> list[str]:
    """These worktrees, and all that their targets depend on, sorted."""
    reached = list(dict.fromkeys(worktrees))
    for name in reached:
        reached += [other for other in _depended_on(plan, plan.trees[name].build) if other not in reached]
    return sorted(reached)


def _depended_on(plan: Plan, build: BuildFile) -> list[str]:
    written = [
        text
        for spec in variants(it for it in build.targets if isinstance(it, LendSpec))
        for text in spec.dependencies
    ]
    written += [text for library in build.libraries for text in library.dependencies]
    named = {address.worktree for address in map(parse_address, written) if address and address.worktree}
    # A placeholder in a worktree's name could stand for any of them.
    return sorted(named if named <= plan.trees.keys() else plan.trees)


def named_sets(plan: Plan, tree: WorktreeFiles) -> list[FileSet]:
    """The sets of `tree`'s files that any node names by a glob, which may match ignored files."""
    sets = (files for node in plan.nodes.values() for files in node.inputs.files if files.tree is tree)
    globs = (FileSet(tree, globs=files.globs, disk_globs=files.disk_globs) for files in sets)
    return [files for files in dict.fromkeys(globs) if files.globs or files.disk_globs]


def unlisted_inputs(plan: Plan, tree: WorktreeFiles) -> set[str]:
    """The files that keys hold only because `inputs`, `watches` or a library names them."""
    listed = {*tree.files()}
    named = {file for files in named_sets(plan, tree) for file in files.files} - listed
    # Below a linked folder, a listed file has a second name.
    return {file for file in named if tree.path_of(_in_real_folder(tree.root / file)) not in listed}


def _in_real_folder(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)


def is_fetched(tree: WorktreeFiles) -> bool:
    """Whether `arena sync` supplies its files, so that a pin can stand for them."""
    return is_pinned(tree.build.worktree) and not tree.checkout.run.override


def is_projects_own(project: Project, path: Path) -> bool:
    """Whether every checkout of the project has this path without a sync."""
    return path.is_relative_to(project.root) and not path.is_relative_to(project.state)
