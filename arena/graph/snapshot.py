"""A snapshot holds the stat signature of every file that a run's verdicts depend on, for `--watch`."""

import contextlib
import os
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from arena.config.project import config_files
from arena.engine.files import FileSet
from arena.engine.node import NodeId
from arena.engine.tools import scripts_beside
from arena.errors import ArenaError, describe
from arena.memo import ABSENT, changed_at, signature, stat_signature
from arena.targets.plan import Plan, load_plan
from arena.targets.work import artifact_of
from arena.workspace.checkout import Slot
from arena.workspace.files import NEVER_LISTED

_MISTAKES = "the project"
# The file system's clock may be behind by this many nanoseconds.
CLOCK_LAG = 10**7
_UNSEEN = "written during the snapshot"


class ProjectSnapshot:
    """A snapshot holds the plan as it is now, and the signatures of all that the plan depends on.

    Taking one writes nothing and runs nothing.
    """

    def __init__(self, root: Path, outputs: Collection[str] = (), reads: Collection[str] = ()) -> None:
        self._since = time.time_ns() - CLOCK_LAG
        self.plan: Plan | None = None
        """The plan is None while the project has mistakes. The project is then watched until those change."""
        self.sources = set(map(str, config_files(root)))
        """Sources are the inputs that people surely edit: configuration, pages, examples and quoted files."""
        self.examples: dict[str, list[NodeId]] = {}
        """Each example file maps to the targets that run it."""
        self.pages: set[str] = set()
        others = set(reads)
        roots = {str(root)}
        try:
            plan = load_plan(root)
            facts = {_MISTAKES: "", **_collect_facts(plan)}
            for node in plan.targets:
                artifact = artifact_of(node)
                if artifact is None:
                    continue
                for file in artifact.spec.runs:
                    self.examples.setdefault(plan.trees[node.worktree].locate(file), []).append(node.id)
            self.pages = _list_pages(plan)
            self.sources.update(self.examples, self.pages, _list_quoted_files(plan))
            # An edited page may give other nodes, so it takes a new plan.
            for page in self.pages:
                self.examples.pop(page, None)
            others.update(_list_input_files(plan))
            for worktree in plan.checkouts.values():
                roots.add(str(worktree.run.path))
                roots.add(str(worktree.quoted.path))
            self.plan = plan
        except ArenaError as error:
            facts = {_MISTAKES: str(error)}
        except OSError as error:
            facts = {_MISTAKES: describe(error)}
        self.files = self._mark_recent_writes(signatures((self.sources | others).difference(outputs)))
        self._facts = facts
        self.folders = self._mark_recent_writes(signatures(_list_folders(self.files, roots)))

    @classmethod
    def take(
        cls, root: Path, outputs: Collection[str] = (), reads: Collection[str] = ()
    ) -> "ProjectSnapshot":
        """Take a snapshot, and another if a file was written meanwhile, which the plan may have missed."""
        snapshot = cls(root, outputs, reads)
        if _UNSEEN not in snapshot.files.values():
            return snapshot
        time.sleep(CLOCK_LAG / 10**9)
        return cls(root, outputs, reads)

    def add_reads(self, paths: set[str]) -> None:
        """Add the files that the run turned out to read."""
        new_files = paths - self.files.keys()
        self.files |= self._mark_recent_writes(signatures(new_files))
        folders: set[str] = set()
        for path in new_files:
            folders |= _find_event_folders(path)
        self.folders |= signatures(folders - self.folders.keys())

    def _mark_recent_writes(self, signed: dict[str, str]) -> dict[str, str]:
        """Give each file that was written after the snapshot began a signature that it will never match."""
        now = time.time_ns()
        marked = dict(signed)
        for path, file_signature in signed.items():
            if file_signature != ABSENT and self._since <= changed_at(file_signature) <= now:
                marked[path] = _UNSEEN
        return marked

    def touched(self) -> set[str]:
        """Return the files and directories whose stat has changed. This is far cheaper than a snapshot."""
        return {path for path, signed in (self.files | self.folders).items() if signature(path) != signed}

    def changed_since(self, before: "ProjectSnapshot") -> set[str]:
        """Return the paths, and the names of the facts, that differ from an earlier snapshot."""
        current = self.files | self._facts
        earlier = before.files | before._facts
        changed = {name for name, _ in current.items() ^ earlier.items()}
        if _MISTAKES in changed:
            # A project that does not load lists few files. The others did not come or go.
            return changed & current.keys() & earlier.keys()
        return changed


def _collect_facts(plan: Plan) -> dict[str, str]:
    """Return what the verdicts depend on that no single file holds, as texts to compare."""
    facts = {}
    for name, worktree in plan.checkouts.items():
        states = [(checkout.absent, checkout.pin) for checkout in (worktree.run, worktree.quoted)]
        facts[f"worktree {name}"] = ascii(states)
    facts["the configuration"] = ascii(plan.project.warnings)
    if plan.has_pages:
        # conf.py, mkdocs.yml and included parts decide what the pages show, too.
        scan = plan.quoted.scan
        facts["what the pages show"] = str(hash((scan.blocks, scan.unread, scan.warnings)))
    return facts


def _list_pages(plan: Plan) -> set[str]:
    """Return the paths of the pages, and of the parts that they include."""
    if not plan.has_pages:
        return set()
    pages = set(plan.quoted.scan.pages)
    for block in plan.quoted.scan.blocks:
        pages.add(block.page)
    return set(map(str, pages))


def _list_quoted_files(plan: Plan) -> Iterator[str]:
    if plan.has_pages:
        for quote in plan.quoted.scan.quotes:
            yield str(quote.path)
    if plan.project.site.quoted_snapshot:
        yield os.path.normpath(plan.project.root / plan.project.site.quoted_snapshot)


def _list_input_files(plan: Plan) -> Iterator[str]:
    for name, checkout in plan.checkouts.items():
        if not checkout.run.pin:
            continue
        # The last thing that `arena sync` does is to change these files.
        for role in ("run", "quoted"):
            slot = Slot(plan.project.state, name, role)
            yield str(slot.stamp)
            yield str(slot.pending)
    file_sets: set[FileSet] = set()
    tool_lists = set()
    for node in plan.nodes.values():
        file_sets.update(node.inputs.files)
        if node.inputs.tools:
            tool_lists.add((node.worktree, node.inputs.tools))
    for file_set in file_sets:
        if not file_set.tree.absent:
            yield from file_set.located
    for worktree, tools in tool_lists:
        yield from map(str, scripts_beside(plan.trees[worktree], tools))


def _list_folders(files: Iterable[str], roots: Collection[str]) -> set[str]:
    """Return the directories to watch: those on the way from one of `roots` to a file, and their children.

    A child is included because it may be about to get its first file.
    """
    root_prefixes = tuple(f"{root}/" for root in roots)
    found: set[str] = set()
    for prefix in root_prefixes:
        found |= _find_event_folders(prefix)
    innermost: set[str] = set()
    for file in files:
        innermost |= _find_event_folders(file)
    for folder in innermost:
        found.add(folder)
        parent = os.path.dirname(folder)
        while parent not in found and parent.startswith(root_prefixes):
            found.add(parent)
            parent = os.path.dirname(parent)
    children: set[str] = set()
    for folder in found:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir() and not NEVER_LISTED.fullmatch(entry.name):
                    children.add(entry.path)
    return found | children


def _find_event_folders(path: str) -> set[str]:
    """Return the directories that get an event when `path` changes.

    They are the nearest one that exists and, for a symlink, that of its target too.
    """
    folders = {_find_existing_folder(os.path.dirname(path))}
    if os.path.islink(path):
        folders.add(_find_existing_folder(os.path.dirname(os.path.realpath(path))))
    return folders


def _find_existing_folder(folder: str) -> str:
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder


def signatures(paths: Iterable[str]) -> dict[str, str]:
    """Return the signature of each path, except for the file that `arena run --watch > run.log` writes."""
    streams = [os.fstat(descriptor) for descriptor in (1, 2)]
    signed = {}
    for path in paths:
        try:
            found = os.stat(path)
        except OSError:
            signed[path] = ABSENT
            continue
        if not any(os.path.samestat(found, stream) for stream in streams):
            signed[path] = stat_signature(found)
    return signed
