"""What the pages quote, joined to the artifacts that run it."""

import copy
import os
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path

from arena.config.globs import is_glob
from arena.config.model import BuildFile
from arena.config.project import Project
from arena.engine.node import NodeId
from arena.judge.coverage import Coverage, Runner, account, fits, run_path
from arena.judge.drift import Subject, subjects
from arena.judge.waivers import SiteWaivers
from arena.memo import Memo
from arena.pages.listing import find_pages
from arena.pages.model import Block, Quote, Scan
from arena.pages.scan import scan_pages, scan_site
from arena.pages.sources import real_paths
from arena.targets.artifacts import Artifact
from arena.workspace.checkout import Worktree

# doit reads these in a task's name as a variable or a wildcard.
_ESCAPES = {ord(mark): f"%{ord(mark):02X}" for mark in "%=*["}


class Quoted:
    """`drift` holds the subject of each drift node, by the node's name."""

    def __init__(
        self,
        project: Project,
        checkouts: Mapping[str, Worktree],
        artifacts: Mapping[str, Artifact],
        memo: Memo,
        run_pages: Mapping[str, Path],
        waivers: SiteWaivers,
    ) -> None:
        self.waivers = waivers
        self._project = project
        self._checkouts = checkouts
        self._artifacts = artifacts
        self._real_path = real_paths()
        self.drift_of = cache(self._drift_of)
        self._memo = memo
        self._run_pages = run_pages
        self.scan = self._with_run_files_as_code(
            scan_site(project, checkouts, memo, run_pages), artifacts.values()
        )
        self.drift = _by_node(self.scan)
        self._blocks = _by_quote(self.scan)
        self._has_expectations = any(block.has_expectations for block in self._blocks.values())
        self._by_path: dict[str, list[NodeId]] = {}
        for name, subject in self.drift.items():
            self._by_path.setdefault(run_path(checkouts[subject.worktree], subject.file), []).append(name)

    def read_again(self, drift: Collection[NodeId]) -> "Quoted":
        """For these drift nodes alone, after an edit of the files that they quote."""
        parts = {quote.page for name in drift for quote in self.drift[name].of_file}
        showing = (
            page for page, blocks in self.scan.documents.items() if any(it.page in parts for it in blocks)
        )
        again = copy.copy(self)
        runners = (artifact for name in drift for artifact in self.runners[name])
        tops = find_pages(self._project, self._checkouts).pages
        pages = {page: tops.get(page) or self._run_pages[page] for page in map(str, showing)}
        again.scan = self._with_run_files_as_code(
            scan_pages(self._project, self._checkouts, self._memo, pages), runners
        )
        again.drift = {name: subject for name, subject in _by_node(again.scan).items() if name in drift}
        again._blocks = _by_quote(again.scan)
        return again

    def _drift_of(self, artifact: Artifact) -> dict[NodeId, str]:
        """The drift nodes of the files that `artifact` runs, whichever worktree their quotes belong to.

        Each comes with the file's name in `runs`, which an artifact of an absent worktree may not know.
        """
        checkout = artifact.tree.checkout
        if artifact.tree.absent:
            paths = {path: "" for path in self._by_path if fits(path, checkout, artifact.might_run)}
        else:
            paths = {path: file for file in artifact.spec.runs for path in self._paths(checkout, file)}
        return {name: file for path, file in paths.items() for name in self._by_path.get(path, ())}

    @cached_property
    def runners(self) -> dict[NodeId, dict[Artifact, str]]:
        """For each drift node whose file is run, the artifacts that run it, as `drift_of` gives them."""
        found: dict[NodeId, dict[Artifact, str]] = {}
        for artifact in self._artifacts.values():
            for name, file in self.drift_of(artifact).items():
                found.setdefault(name, {})[artifact] = file
        return found

    def file_name(self, drift: NodeId) -> str:
        """The name of a drift node, without its region."""
        subject = self.drift[drift]
        return f"{subject.worktree}/{subject.file}".translate(_ESCAPES)

    def owned_elsewhere(self, artifact: Artifact) -> list[tuple[BuildFile, str]]:
        """The quoted files that `artifact` runs and another worktree owns, as that one names them."""
        found = (self.drift[name] for name in self.drift_of(artifact))
        return [
            (self._project.builds[it.worktree], it.file) for it in found if it.worktree != artifact.tree.name
        ]

    def quotes_of(self, artifact: Artifact) -> list[Quote]:
        return [quote for name in self.drift_of(artifact) for quote in self.drift[name].quotes]

    def block_of(self, quote: Quote) -> Block:
        return self._blocks[quote.page, quote.line, quote.path]

    def blocks_of(self, artifact: Artifact) -> list[Block]:
        """Return the blocks that quote the files which `artifact` runs, apart from the skipped ones."""
        blocks = [self.block_of(quote) for quote in self.quotes_of(artifact)]
        return [block for block in blocks if not self.waivers.is_skipped(block)]

    def expecting_blocks_of(self, artifact: Artifact) -> list[Block]:
        """Return the artifact's blocks of which their page says what they print, or that they fail."""
        if not self._has_expectations:
            return []
        return [block for block in self.blocks_of(artifact) if block.has_expectations]

    @cached_property
    def coverage(self) -> Coverage:
        return account(
            self._project,
            self._checkouts,
            self.scan,
            map(self._runner, self._artifacts.values()),
            self.waivers,
        )

    def _runner(self, artifact: Artifact) -> Runner:
        if artifact.generator or (artifact.tree.absent and any(map(is_glob, artifact.spec.runs))):
            return Runner(artifact.name, artifact.tree.name, (), artifact.might_run)
        runs = (self._as_quoted(artifact, file) for file in artifact.spec.runs)
        return Runner(artifact.name, artifact.tree.name, tuple(dict.fromkeys(runs)))

    def _as_quoted(self, artifact: Artifact, file: str) -> str:
        """The file that a link leads to, if pages quote only that one."""
        written, real = self._paths(artifact.tree.checkout, file)
        if written in self._by_path or real not in self._by_path:
            return file
        return os.path.relpath(real, artifact.tree.root)

    def _paths(self, checkout: Worktree, file: str) -> tuple[str, str]:
        """As `runs` has it, and with links resolved, as quotes are."""
        return (path := run_path(checkout, file)), self._real_path(path)

    def _with_run_files_as_code(self, scan: Scan, artifacts: Iterable[Artifact]) -> Scan:
        """A wide `not_code` glob must not hide the drift of a file that an artifact runs."""
        if not self._project.site.not_code:
            return scan
        run = {
            path
            for artifact in artifacts
            for file in artifact.spec.runs
            for path in self._paths(artifact.tree.checkout, file)
        }

        def as_code(block: Block) -> Block:
            quote = block.origin
            if not (quote and quote.not_code and quote.worktree) or quote.is_excerpt:
                return block
            is_run = run_path(self._checkouts[quote.worktree], quote.file) in run
            return block._replace(origin=quote._replace(not_code=False)) if is_run else block

        blocks = tuple(map(as_code, scan.blocks))
        copies = [quote for quote in scan.quotes if quote.is_copy]
        return scan._replace(
            blocks=blocks, quotes=(*(block.origin for block in blocks if block.origin), *copies)
        )


def _by_quote(scan: Scan) -> dict[tuple[Path, int, Path], Block]:
    return {(block.page, block.line, block.origin.path): block for block in scan.blocks if block.origin}


def _by_node(scan: Scan) -> dict[NodeId, Subject]:
    return {NodeId("drift", subject.name.translate(_ESCAPES)): subject for subject in subjects(scan).values()}
