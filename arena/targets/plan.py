"""A plan is a project resolved into worktrees, artifacts and nodes. Every command starts from one.

Making a plan lists the directories that generators look in. It hashes no file and runs no program until a key
is asked for, and it writes nothing until its workspace is saved.
"""

from collections.abc import Callable, Iterable, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import attrs

from arena.config.model import NAME, NAME_RULE, Table
from arena.config.placeholders import used
from arena.config.project import Project, load_project, require_root
from arena.config.waivers import Waiver
from arena.engine.files import WorktreeFiles
from arena.engine.keys import Keys
from arena.engine.node import Node, NodeId, closure
from arena.engine.state import Stamps
from arena.engine.workspace import Workspace, open_memo
from arena.errors import ArenaError
from arena.memo import Memo
from arena.pages.model import PAGE_SUFFIXES
from arena.plugins import discover_kinds
from arena.result import Finding
from arena.targets.artifacts import Artifact, Dependencies, expand
from arena.targets.checks import check_build
from arena.targets.recipes import Recipes
from arena.targets.work import artifact_of, quotes_of
from arena.workspace.checkout import Worktree, locate

if TYPE_CHECKING:
    from arena.targets.quoted import Quoted


class Kind(NamedTuple):
    """A kind is one sort of node. A module of `arena.targets` offers it as `KIND`."""

    name: str
    """The ids of the kind's nodes start with this name. The doit task that groups them has it too."""
    doc: str
    nodes: Callable[["Plan"], Iterable[Node]]
    table: Table | None = None
    """This is the kind's section of BUILD.toml. `BuildFile.of(table.spec)` gives a file's tables."""
    check: Callable[["Plan"], Iterable[str]] = lambda plan: ()
    """This function yields the mistakes in the kind's tables that types do not show, each with its file."""
    resolve: Callable[["Plan", Sequence[Artifact]], Iterable[Artifact]] = lambda plan, matches: matches
    """If the kind's table is a subclass of `LendSpec`, this function completes one table's artifacts."""
    prepares: bool = False
    """If this is true, `--no-prepare` leaves the kind's nodes out."""
    on_lock: Callable[["Plan", Stamps, Set[str]], Iterable[Finding]] = lambda plan, stamps, worktrees: ()
    """This is called with the worktrees in which a program is about to start, once they are locked."""


def all_kinds() -> dict[str, Kind]:
    return {kind.name: kind for kind in discover_kinds()}


def load_plan(start: Path | None = None) -> "Plan":
    """Return the plan of the project around `start`, or raise one ArenaError with all of its mistakes."""
    problems: list[str] = []
    root = require_root(start)
    memo = open_memo(root)
    project = load_project(root, problems, memo)
    try:
        checkouts = locate(project)
    except ArenaError as error:
        raise ArenaError(*problems, *error.problems) from None
    return Plan(project, checkouts, problems, memo)


class Plan:
    """A plan holds a project's worktrees and artifacts, and makes their nodes when they are first needed."""

    def __init__(
        self,
        project: Project,
        checkouts: dict[str, Worktree],
        problems: Iterable[str] = (),
        memo: Memo | None = None,
    ) -> None:
        """Resolve `project`, or raise one ArenaError with all of its mistakes.

        `problems` are the mistakes found so far. `memo` is the one that the project was loaded with.
        """
        self.project = project
        self.checkouts = checkouts
        self.kinds = all_kinds()
        self.workspace = Workspace(project, checkouts, PAGE_SUFFIXES, memo)
        self.trees = self.workspace.trees
        self.code = self.workspace.code
        self.memo = self.workspace.memo
        self._builds = project.state / "build"
        self._problems = list(problems)
        self.artifacts: dict[str, Artifact] = {}
        self.idle_artifacts: list[Artifact] = []
        self.skipped_sections: dict[tuple[Path, int], Waiver] = {}
        """The page and line of each block under a skipped heading map to that heading's `skip` entry."""
        self.partial: set[NodeId] = set()
        """The selection has cut these tasks short, so they say nothing of their other blocks."""
        self.only_pages: dict[NodeId, set[Path]] = {}
        """Each site-wide task that only a path selected maps to the pages that it is limited to."""
        for tree in self.trees.values():
            self._problems += [f"{tree.build.label}: {mistake}" for mistake in check_build(tree.build)]
            self._add_artifacts(tree)
        self.dependencies = Dependencies(self.trees, self.artifacts.values())
        for kind in self.kinds.values():
            self._problems += kind.check(self)
        found = dict.fromkeys(self._problems + self.dependencies.mistakes)
        if found:
            raise ArenaError(*sorted(found, key=lambda problem: problem.partition(": ")[0]))
        self.recipes = Recipes(self.dependencies)

    @property
    def keys(self) -> Keys:
        return self.workspace.keys

    def replace_artifact(self, artifact: Artifact) -> None:
        """Put `artifact` in place of the one with its name. Call this before a session is made."""
        self.artifacts[artifact.name] = artifact
        for cached in ("working_nodes", "nodes", "targets"):
            self.__dict__.pop(cached, None)

    def refresh(self, targets: Iterable[NodeId]) -> None:
        """Read the files and pages of `targets` again, after only the content of their examples changed.

        From then on the plan is good for `targets` alone.
        """
        self.workspace.forget_contents()
        judging = [node_id for node_id in closure(self.nodes, targets) if quotes_of(self.nodes[node_id])]
        if judging:
            self.quoted = self.quoted.read_again(judging)
            for kind in {node_id.kind for node_id in judging}:
                self.nodes = self.nodes | {node.id: node for node in self.kinds[kind].nodes(self)}

    @cached_property
    def working_nodes(self) -> list[Node]:
        """These are all nodes but the prepare steps, whose inputs depend on the nodes that use them."""
        nodes: list[Node] = []
        for kind in self.kinds.values():
            if not kind.prepares:
                nodes += kind.nodes(self)
        return nodes

    @cached_property
    def nodes(self) -> dict[NodeId, Node]:
        """This holds every node of every kind, each after the nodes that it needs."""
        unordered = list(self.working_nodes)
        for kind in self.kinds.values():
            if kind.prepares:
                unordered += kind.nodes(self)
        made: dict[NodeId, Node] = {}
        for node in unordered:
            first = made.setdefault(node.id, node)
            if first is not node:
                worktrees = filter(None, [first.worktree, node.worktree])
                files = dict.fromkeys(self.trees[name].build.label for name in worktrees)
                raise ArenaError(f'{" and ".join(files)}: two targets give the task "{node.id}". Rename one.')
        ordered: dict[NodeId, Node] = {}

        def add(node: Node) -> None:
            for need in (*node.setup, *node.needs):
                if need not in ordered:
                    add(made[need])
            ordered[node.id] = node

        def rank(node: Node) -> tuple[bool, bool]:
            is_artifact_verdict = bool(artifact_of(node) and node.target)
            return not is_artifact_verdict, not node.worktree

        # Artifacts come first, in the order of their BUILD files. Nodes for the whole site come last.
        for node in sorted(made.values(), key=rank):
            add(node)
        return ordered

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        """These are the environment variables that any artifact names in `secrets`."""
        return tuple(sorted({name for artifact in self.artifacts.values() for name in artifact.spec.secrets}))

    @cached_property
    def targets(self) -> list[Node]:
        """Each of these nodes gives the verdict on a target of BUILD.toml."""
        return [node for node in self.nodes.values() if node.target]

    @cached_property
    def quoted(self) -> "Quoted":
        """This index says what the pages quote. A page is read again only if its stat has changed."""
        from arena.judge.waivers import SiteWaivers
        from arena.targets.quoted import Quoted

        run_pages = {}
        for tree in self.trees.values():
            for page in tree.run_pages:
                run_pages[tree.locate(page)] = tree.root
        waivers = SiteWaivers(self.project.builds, self.skipped_sections)
        return Quoted(self.project, self.checkouts, self.artifacts, self.memo("pages"), run_pages, waivers)

    @cached_property
    def has_pages(self) -> bool:
        """This is true if the configuration mentions any page. If not, no drift or coverage is checked."""
        if self.project.site.pages:
            return True
        for build in self.project.builds.values():
            if build.worktree.pages or build.exemptions or build.known_drift:
                return True
        return any(tree.run_pages for tree in self.trees.values())

    def build_folder(self, artifact: Artifact) -> Path:
        return self._builds / artifact.name

    def placeholders(self, artifact: Artifact) -> dict[str, str]:
        return {**artifact.tree.placeholders, **artifact.values, "build": str(self.build_folder(artifact))}

    def _add_artifacts(self, tree: WorktreeFiles) -> None:
        for spec in tree.build.artifacts:
            mistakes: list[str] = []
            matches = list(expand(spec, tree, mistakes))
            artifacts: Iterable[Artifact] = matches
            for kind in self.kinds.values():
                if matches and kind.table and kind.table.spec is type(spec):
                    artifacts = kind.resolve(self, matches)
                    break
            for artifact in artifacts:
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
                number += 1
                name = f"{artifact.name}-{number}"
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
