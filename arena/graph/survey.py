"""Everything on disk that a run's verdicts depend on, signed by stat, for `--watch`."""

import contextlib
import os
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from arena.config.project import config_files
from arena.engine.node import NodeId
from arena.engine.tools import scripts_beside
from arena.errors import ArenaError, describe
from arena.memo import ABSENT, changed_at, signature, stat_signature
from arena.targets.plan import Plan, load_plan
from arena.targets.work import artifact_of
from arena.workspace.checkout import Slot
from arena.workspace.files import NEVER_LISTED

_MISTAKES = "the project"
# Nanoseconds by which the file system's clock may be behind.
CLOCK_LAG = 10**7
_UNSEEN = "written during the survey"


class Survey:
    """The plan as it is now, and all that it depends on. Taking one writes nothing and runs nothing."""

    def __init__(self, root: Path, outputs: Collection[str] = (), reads: Collection[str] = ()) -> None:
        self._since = time.time_ns() - CLOCK_LAG
        self.plan: Plan | None = None
        """None while the project has mistakes. It is then watched until those change."""
        self.sources = set(map(str, config_files(root)))
        """The inputs that people surely edit."""
        self.examples: dict[str, list[NodeId]] = {}
        """The targets that run each file."""
        self.pages: set[str] = set()
        others, tops = {*reads}, {str(root)}
        try:
            plan = load_plan(root)
            facts = {_MISTAKES: "", **_facts(plan)}
            for node in plan.targets:
                artifact = artifact_of(node)
                for file in artifact.spec.runs if artifact else ():
                    self.examples.setdefault(plan.trees[node.worktree].locate(file), []).append(node.id)
            self.pages = _pages(plan)
            self.sources.update(self.examples, self.pages, _quoted_files(plan))
            # An edited page may give other nodes, so it takes a new plan.
            for page in self.pages:
                self.examples.pop(page, None)
            others.update(_input_files(plan))
            tops |= {str(side.path) for each in plan.checkouts.values() for side in (each.run, each.quoted)}
            self.plan = plan
        except ArenaError as error:
            facts = {_MISTAKES: str(error)}
        except OSError as error:
            facts = {_MISTAKES: describe(error)}
        self.files = self._settled(signatures((self.sources | others).difference(outputs)))
        self._facts = facts
        self.folders = self._settled(signatures(_folders(self.files, tops)))

    @classmethod
    def take(cls, root: Path, outputs: Collection[str] = (), reads: Collection[str] = ()) -> "Survey":
        """Once more if a file was written meanwhile, since the plan may have missed that."""
        survey = cls(root, outputs, reads)
        if _UNSEEN not in survey.files.values():
            return survey
        time.sleep(CLOCK_LAG / 10**9)
        return cls(root, outputs, reads)

    def add_reads(self, paths: set[str]) -> None:
        """Files that the run turned out to read."""
        new = paths - self.files.keys()
        self.files |= self._settled(signatures(new))
        self.folders |= signatures(
            {folder for path in new for folder in _holders(path)} - self.folders.keys()
        )

    def _settled(self, signed: dict[str, str]) -> dict[str, str]:
        """A file that was written after the survey began gets a signature that it will never match."""
        now = time.time_ns()
        return {
            path: _UNSEEN if each != ABSENT and self._since <= changed_at(each) <= now else each
            for path, each in signed.items()
        }

    def touched(self) -> set[str]:
        """Its files and folders whose stat has changed: far cheaper than another survey."""
        return {path for path, signed in (self.files | self.folders).items() if signature(path) != signed}

    def changed_since(self, before: "Survey") -> set[str]:
        now, then = self.files | self._facts, before.files | before._facts
        changed = {name for name, _ in now.items() ^ then.items()}
        # A project that does not load lists few files. The others did not come or go.
        return changed & now.keys() & then.keys() if _MISTAKES in changed else changed


def _facts(plan: Plan) -> dict[str, str]:
    """What matters, and is held by no one file."""
    facts = {
        f"worktree {name}": ascii([(side.absent, side.pin) for side in (checkout.run, checkout.quoted)])
        for name, checkout in plan.checkouts.items()
    }
    facts["the configuration"] = ascii(plan.project.warnings)
    if plan.has_pages:
        # conf.py, mkdocs.yml and included parts decide what the pages show, too.
        scan = plan.quoted.scan
        facts["what the pages show"] = str(hash((scan.blocks, scan.unread, scan.warnings)))
    return facts


def _pages(plan: Plan) -> set[str]:
    """With the parts that they include."""
    scan = plan.quoted.scan if plan.has_pages else None
    return set(map(str, {*scan.pages, *(block.page for block in scan.blocks)})) if scan else set()


def _quoted_files(plan: Plan) -> Iterator[str]:
    if plan.has_pages:
        yield from (str(quote.path) for quote in plan.quoted.scan.quotes)
    if snapshot := plan.project.site.quoted_snapshot:
        yield os.path.normpath(plan.project.root / snapshot)


def _input_files(plan: Plan) -> Iterator[str]:
    for name, checkout in plan.checkouts.items():
        # A sync ends by changing these.
        slots = (Slot(plan.project.state, name, role) for role in ("run", "quoted") if checkout.run.pin)
        yield from (str(path) for slot in slots for path in (slot.stamp, slot.pending))
    for files in {files for node in plan.nodes.values() for files in node.inputs.files}:
        yield from () if files.tree.absent else files.located
    for worktree, tools in {
        (node.worktree, node.inputs.tools) for node in plan.nodes.values() if node.inputs.tools
    }:
        yield from map(str, scripts_beside(plan.trees[worktree], tools))


def _folders(files: Iterable[str], tops: Collection[str]) -> set[str]:
    """Those on the way from a top to a file, and their children, which may be about to get a first file."""
    found = {folder for top in tops for folder in _holders(f"{top}/")}
    for folder in {folder for file in files for folder in _holders(file)}:
        found.add(folder)
        while (folder := os.path.dirname(folder)) not in found and any(
            folder.startswith(f"{top}/") for top in tops
        ):
            found.add(folder)
    children: set[str] = set()
    for folder in found:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            children.update(e.path for e in entries if e.is_dir() and not NEVER_LISTED.fullmatch(e.name))
    return found | children


def _holders(path: str) -> set[str]:
    """Where an event would tell of `path`: the nearest folder that exists, and that of a link's target."""
    paths = (path, os.path.realpath(path)) if os.path.islink(path) else (path,)
    return {_nearest_folder(os.path.dirname(each)) for each in paths}


def _nearest_folder(folder: str) -> str:
    return folder if os.path.isdir(folder) else _nearest_folder(os.path.dirname(folder))


def signatures(paths: Iterable[str]) -> dict[str, str]:
    """Their signatures, but for the file that `arena run --watch > run.log` writes."""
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
