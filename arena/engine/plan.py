"""The plan: a project resolved into worktrees, artifacts and nodes. Every command starts from one.

Making a plan lists the folders that generators look in. It hashes no file and runs no program until a key is
asked for, and it writes nothing until `Plan.save` is called.
"""

import copy
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.config.model import NAME, NAME_RULE
from arena.config.placeholders import used
from arena.config.project import SITE_FILE, STATE, Project, load_project, require_root
from arena.engine.artifacts import Artifact, Dependencies, expand
from arena.engine.checks import check_build
from arena.engine.files import WorktreeFiles
from arena.engine.inputs import Recipes
from arena.engine.keys import Keys, LoadedCode
from arena.engine.node import Kind, Node, NodeId, closure
from arena.engine.stores import open_url
from arena.engine.stores.folder import FolderStore
from arena.engine.stores.records import Records
from arena.engine.tools import Toolbox
from arena.errors import ArenaError, did_you_mean
from arena.memo import Memo
from arena.plugins import discover_kinds
from arena.workspace.checkout import Worktree, locate
from arena.workspace.files import Digests
from arena.workspace.tools import Tools

if TYPE_CHECKING:
    from arena.engine.quoted import Quoted

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_MODES = ("read", "write")


def all_kinds() -> dict[str, Kind]:
    return {kind.name: kind for kind in discover_kinds()}


def load_plan(start: Path | None = None) -> "Plan":
    """The plan of the project around `start`. Raises one ArenaError with every mistake of every file."""
    problems: list[str] = []
    root = require_root(start)
    code = LoadedCode.of_this_process(root / STATE / "memo/source.json")
    parsed = Memo(root / STATE / "memo/project.json", code.key.digest)
    project = load_project(root, problems, parsed)
    try:
        checkouts = locate(project)
    except ArenaError as error:
        raise ArenaError(*problems, *error.problems) from None
    return Plan(project, checkouts, problems, [parsed])


class Plan:
    def __init__(
        self,
        project: Project,
        checkouts: dict[str, Worktree],
        problems: Iterable[str] = (),
        memos: Iterable[Memo] = (),
    ) -> None:
        """`problems` are the mistakes found so far. `memos` are saved with the plan's own."""
        self.project = project
        self.checkouts = checkouts
        self.kinds = all_kinds()
        self.code = LoadedCode.of_this_process(project.state / "memo/source.json")
        self._builds = project.state / "build"
        self._memos: dict[str, Memo] = {}
        self._other_memos = (self.code.memo, *memos)
        self._problems = list(problems)
        self.trees = {name: self._tree(checkout) for name, checkout in checkouts.items()}
        self.artifacts: dict[str, Artifact] = {}
        self.idle_artifacts: list[Artifact] = []
        for tree in self.trees.values():
            self._problems += [f"{tree.build.label}: {mistake}" for mistake in check_build(tree.build)]
            self._add_artifacts(tree)
        self.dependencies = Dependencies(self.trees, self.artifacts.values())
        self._problems += [mistake for kind in self.kinds.values() for mistake in kind.check(self)]
        if found := list(dict.fromkeys(self._problems + self.dependencies.mistakes)):
            raise ArenaError(*sorted(found, key=lambda problem: problem.partition(": ")[0]))
        self.recipes = Recipes(self.dependencies)
        self.keys = self._new_keys()

    def after_edit(self, targets: Iterable[NodeId]) -> "Plan":
        """This plan, good for `targets` alone, after only the content of their examples has changed.

        It reads their files and pages again, and nothing else. This plan must not be used afterwards.
        """
        plan = copy.copy(self)
        for tree in plan.trees.values():
            tree.digests = tree.digests.afresh()
        plan.keys = plan._new_keys()
        judging = [each for each in closure(self.nodes, targets) if self.nodes[each].inputs.quotes]
        if judging:
            plan.quoted = self.quoted.read_again(judging)
            renewed = (
                node for kind in {each.kind for each in judging} for node in self.kinds[kind].nodes(plan)
            )
            plan.nodes = self.nodes | {node.id: node for node in renewed}
        return plan

    def _new_keys(self) -> Keys:
        tools = Tools(self.memo("tools"), Digests(lambda: self.memo("tool-files")))
        return Keys(self.trees, Toolbox(tools), self.code)

    @cached_property
    def working_nodes(self) -> list[Node]:
        """The nodes of all kinds but those that prepare, whose inputs depend on who uses them."""
        return [node for kind in self.kinds.values() if not kind.prepares for node in kind.nodes(self)]

    @cached_property
    def nodes(self) -> dict[NodeId, Node]:
        """Every node of every kind, each after those that it needs."""
        made: dict[NodeId, Node] = {}
        steps = (node for kind in self.kinds.values() if kind.prepares for node in kind.nodes(self))
        for node in (*self.working_nodes, *steps):
            if (first := made.setdefault(node.id, node)) is not node:
                files = dict.fromkeys(
                    self.trees[it.worktree].build.label for it in (first, node) if it.worktree
                )
                raise ArenaError(f'{" and ".join(files)}: two targets give the task "{node.id}". Rename one.')
        ordered: dict[NodeId, Node] = {}

        def add(node: Node) -> None:
            for need in (*node.setup, *node.needs):
                if need not in ordered:
                    add(made[need])
            ordered[node.id] = node

        # Artifacts first, in the order of their BUILD files, and what concerns the whole site last.
        for node in sorted(made.values(), key=lambda it: (not (it.artifact and it.target), not it.worktree)):
            add(node)
        return ordered

    @cached_property
    def targets(self) -> list[Node]:
        """The nodes that give the verdict on a target of BUILD.toml."""
        return [node for node in self.nodes.values() if node.target]

    @cached_property
    def quoted(self) -> "Quoted":
        """Reads the pages, unless their stat says that they are as the last run saw them."""
        from arena.engine.quoted import Quoted

        run_pages = {tree.locate(page): tree.root for tree in self.trees.values() for page in tree.run_pages}
        return Quoted(self.project, self.checkouts, self.artifacts, self.memo("pages"), run_pages)

    @cached_property
    def has_pages(self) -> bool:
        """Whether anything speaks of pages. If not, there is no drift or coverage to check."""
        builds = self.project.builds.values()
        declared = (build.worktree.pages or build.exemptions or build.known_drift for build in builds)
        return (
            bool(self.project.site.pages) or any(declared) or any(it.run_pages for it in self.trees.values())
        )

    def memo(self, name: str) -> Memo:
        """What another version of the arena worked out is not used."""
        if name not in self._memos:
            self._memos.setdefault(
                name, Memo(self.project.state / "memo" / f"{name}.json", self.code.key.digest)
            )
        return self._memos[name]

    def save(self) -> None:
        """Keep what was worked out by stat, for the next run."""
        memos = [memo for memo in (*self._other_memos, *self._memos.values()) if memo.changed]
        if memos and not self.code.is_replaced():
            for memo in memos:
                memo.save()

    def build_folder(self, artifact: Artifact) -> Path:
        return self._builds / artifact.name

    def placeholders(self, artifact: Artifact) -> dict[str, str]:
        return {**artifact.tree.placeholders, **artifact.values, "build": str(self.build_folder(artifact))}

    @cached_property
    def cache_folder(self) -> Path:
        return Path(os.path.realpath(cache_folder(self.project)))

    def _tree(self, checkout: Worktree) -> WorktreeFiles:
        # Its own quoted checkout is no input, even where that lies inside the one that runs.
        quoted = [checkout.quoted.path] if checkout.quoted.path != checkout.run.path else []
        digests = Digests(lambda: self.memo(f"files-{checkout.name}"))
        foreign = [*quoted, self.cache_folder / "v1"]
        return WorktreeFiles(self.project, checkout, self.memo("listings"), digests, foreign)

    def _add_artifacts(self, tree: WorktreeFiles) -> None:
        for spec in tree.build.artifacts:
            mistakes: list[str] = []
            matches = list(expand(spec, tree, mistakes))
            kind = next((it for it in self.kinds.values() if it.table and it.table.spec is type(spec)), None)
            for artifact in kind.resolve(self, matches) if kind and matches else matches:
                if artifact.is_idle:
                    self.idle_artifacts.append(artifact)
                else:
                    self._add(artifact, mistakes)
            self._problems += [f"{tree.build.label}: {spec.label}: {mistake}" for mistake in mistakes]

    def _add(self, artifact: Artifact, mistakes: list[str]) -> None:
        name = artifact.name
        if artifact.generator:
            number = 1
            while name in self.artifacts:
                name = f"{artifact.name}-{(number := number + 1)}"
            artifact = attrs.evolve(artifact, spec=attrs.evolve(artifact.spec, name=name))
        # An unknown placeholder is reported with the other keys.
        if not NAME.fullmatch(name) and not used([name]):
            mistakes.append(f'name: expected {NAME_RULE}, found "{name}".')
        artifact.tree.run_files.update(artifact.spec.runs)
        first = self.artifacts.setdefault(name, artifact)
        if first is not artifact and not used([name]):
            other = first.values.get("file") if first.tree is artifact.tree else None
            mistakes.append(
                f'duplicate name "{name}": an artifact of {other or first.tree.build.label} has it too.'
            )


def cache_folder(project: Project) -> Path:
    """The folder that the settings name for records. A relative one counts from the project root."""
    chosen = os.environ.get("ARENA_CACHE", "")
    chosen = chosen if chosen and not _URL.match(chosen) else project.site.cache.path
    # A link stays: if it leads to a share that is not mounted, no folder may be made in that one's place.
    return project.root / os.path.expanduser(chosen)


def open_records(project: Project) -> Records:
    """As ARENA_CACHE, ARENA_CACHE_MODE and `[cache]` ask. A variable overrides the file."""
    mode, chosen = os.environ.get("ARENA_CACHE_MODE") or "write", os.environ.get("ARENA_CACHE", "")
    if mode not in _MODES:
        raise ArenaError(f'ARENA_CACHE_MODE: unknown value "{mode}".{did_you_mean(mode, _MODES)}')
    if _URL.match(project.site.cache.path):
        raise ArenaError(f"{SITE_FILE}: cache: path: expected a folder. A URL belongs in `url`.")
    url = (chosen if _URL.match(chosen) else None) if chosen else project.site.cache.url
    try:
        shared = None if url is None else open_url(url)
    except ValueError as error:
        raise ArenaError(f"{'ARENA_CACHE' if chosen else f'{SITE_FILE}: cache: url'}: {error}") from None
    local = named = FolderStore(cache_folder(project))
    is_own = named.folder == project.state / "cache"
    if mode == "read" and not is_own:
        local, shared = FolderStore(project.state / "cache"), shared or named
    records = Records(local, project.state / "revoked", shared, may_share=mode == "write")
    if not is_own and not named.folder.is_dir():
        records.note(named, "it is not there, so nothing is cached yet")
    return records
