"""This module joins what the pages quote to the artifacts that run it."""

import copy
import os
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path

from arena.config.globs import is_glob
from arena.config.model import BuildFile
from arena.config.project import Project
from arena.engine.node import NodeId
from arena.judge.coverage import ArtifactRuns, Coverage, account, fits, run_path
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
    """`Quoted` indexes the site's quotes by drift node, by file and by the artifacts that run them.

    Its `drift` holds the subject of each drift node, by the node's name.
    """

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
        self.drift_of = cache(self._find_drift_nodes)
        self._memo = memo
        self._run_pages = run_pages
        self.scan = self._mark_run_files_as_code(
            scan_site(project, checkouts, memo, run_pages), artifacts.values()
        )
        self.drift = _index_subjects_by_node(self.scan)
        self._blocks = _index_blocks_by_quote(self.scan)
        self._has_expectations = any(block.has_expectations for block in self._blocks.values())
        self._by_path: dict[str, list[NodeId]] = {}
        for name, subject in self.drift.items():
            self._by_path.setdefault(run_path(checkouts[subject.worktree], subject.file), []).append(name)

    def read_again(self, drift: Collection[NodeId]) -> "Quoted":
        """Return a copy that is good for these drift nodes alone, after an edit of the files they quote."""
        quoting_parts = set()
        runners: list[Artifact] = []
        for name in drift:
            for quote in self.drift[name].of_file:
                quoting_parts.add(quote.page)
            runners += self.runners.get(name, ())
        site_pages = find_pages(self._project, self._checkouts).pages
        pages = {}
        for page, blocks in self.scan.documents.items():
            if any(block.page in quoting_parts for block in blocks):
                pages[str(page)] = site_pages.get(str(page)) or self._run_pages[str(page)]
        scan = scan_pages(self._project, self._checkouts, self._memo, pages)

        refreshed = copy.copy(self)
        refreshed.scan = self._mark_run_files_as_code(scan, runners)
        subjects_by_node = _index_subjects_by_node(refreshed.scan)
        refreshed.drift = {name: subject for name, subject in subjects_by_node.items() if name in drift}
        refreshed._blocks = _index_blocks_by_quote(refreshed.scan)
        return refreshed

    def _find_drift_nodes(self, artifact: Artifact) -> dict[NodeId, str]:
        """Return the drift nodes of the files that `artifact` runs, whichever worktree the quotes belong to.

        Each comes with the file's name in `runs`, which an artifact of an absent worktree may not know.
        """
        checkout = artifact.tree.checkout
        files_by_path = {}
        if artifact.tree.absent:
            for path in self._by_path:
                if fits(path, checkout, artifact.might_run):
                    files_by_path[path] = ""
        else:
            for file in artifact.spec.runs:
                for path in self._resolve_paths(checkout, file):
                    files_by_path[path] = file
        nodes = {}
        for path, file in files_by_path.items():
            for name in self._by_path.get(path, ()):
                nodes[name] = file
        return nodes

    @cached_property
    def runners(self) -> dict[NodeId, dict[Artifact, str]]:
        """Each drift node whose file is run maps to the artifacts that run it, as `drift_of` gives them."""
        found: dict[NodeId, dict[Artifact, str]] = {}
        for artifact in self._artifacts.values():
            for name, file in self.drift_of(artifact).items():
                found.setdefault(name, {})[artifact] = file
        return found

    def file_name(self, drift: NodeId) -> str:
        """Return the name of a drift node, without its region."""
        subject = self.drift[drift]
        return f"{subject.worktree}/{subject.file}".translate(_ESCAPES)

    def owned_elsewhere(self, artifact: Artifact) -> list[tuple[BuildFile, str]]:
        """Return the quoted files that `artifact` runs and another worktree owns, as that one names them."""
        found = []
        for name in self.drift_of(artifact):
            subject = self.drift[name]
            if subject.worktree != artifact.tree.name:
                found.append((self._project.builds[subject.worktree], subject.file))
        return found

    def quotes_of(self, artifact: Artifact) -> list[Quote]:
        quotes: list[Quote] = []
        for name in self.drift_of(artifact):
            quotes += self.drift[name].quotes
        return quotes

    def block_of(self, quote: Quote) -> Block:
        return self._blocks[quote.page, quote.line, quote.path]

    def blocks_of(self, artifact: Artifact) -> list[Block]:
        """Return the blocks that quote the files which `artifact` runs, apart from the skipped ones."""
        blocks = [self.block_of(quote) for quote in self.quotes_of(artifact)]
        return [block for block in blocks if not self.waivers.is_skipped(block)]

    def expecting_blocks_of(self, artifact: Artifact) -> list[Block]:
        """Return the artifact's blocks for which the page shows output or expects a failure."""
        if not self._has_expectations:
            return []
        return [block for block in self.blocks_of(artifact) if block.has_expectations]

    @cached_property
    def coverage(self) -> Coverage:
        return account(
            self._project,
            self._checkouts,
            self.scan,
            map(self._make_runner, self._artifacts.values()),
            self.waivers,
        )

    def _make_runner(self, artifact: Artifact) -> ArtifactRuns:
        if artifact.generator or (artifact.tree.absent and any(map(is_glob, artifact.spec.runs))):
            return ArtifactRuns(artifact.name, artifact.tree.name, (), artifact.might_run)
        runs = (self._find_quoted_name(artifact, file) for file in artifact.spec.runs)
        return ArtifactRuns(artifact.name, artifact.tree.name, tuple(dict.fromkeys(runs)))

    def _find_quoted_name(self, artifact: Artifact, file: str) -> str:
        """Return `file`, or the file that it is a symlink to if pages quote only that one."""
        written, real = self._resolve_paths(artifact.tree.checkout, file)
        if written in self._by_path or real not in self._by_path:
            return file
        return os.path.relpath(real, artifact.tree.root)

    def _resolve_paths(self, checkout: Worktree, file: str) -> tuple[str, str]:
        """Return the path of `file` as `runs` has it, and with symlinks resolved, as quotes have it."""
        path = run_path(checkout, file)
        return path, self._real_path(path)

    def _mark_run_files_as_code(self, scan: Scan, artifacts: Iterable[Artifact]) -> Scan:
        """Return `scan` with each quote of a file that one of `artifacts` runs marked as code.

        A wide `not_code` glob must not hide the drift of such a file.
        """
        if not self._project.site.not_code:
            return scan
        run_paths: set[str] = set()
        for artifact in artifacts:
            for file in artifact.spec.runs:
                run_paths.update(self._resolve_paths(artifact.tree.checkout, file))

        blocks = []
        for block in scan.blocks:
            quote = block.origin
            if quote and quote.not_code and quote.worktree and not quote.is_excerpt:
                path = run_path(self._checkouts[quote.worktree], quote.file)
                if path in run_paths:
                    block = block._replace(origin=quote._replace(not_code=False))
            blocks.append(block)
        quotes = [block.origin for block in blocks if block.origin]
        copies = [quote for quote in scan.quotes if quote.is_copy]
        return scan._replace(blocks=tuple(blocks), quotes=(*quotes, *copies))


def _index_blocks_by_quote(scan: Scan) -> dict[tuple[Path, int, Path], Block]:
    return {(block.page, block.line, block.origin.path): block for block in scan.blocks if block.origin}


def _index_subjects_by_node(scan: Scan) -> dict[NodeId, Subject]:
    return {NodeId("drift", subject.name.translate(_ESCAPES)): subject for subject in subjects(scan).values()}
