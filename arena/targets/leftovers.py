"""This module tracks what builds leave for later builds, so that a warm build cannot pass an old program.

make, Cargo and the like decide by modification times and declared dependencies what to make again, and both
can be wrong. So each traced build is taken apart into units: the sources that one process opened, and the
files that came of them. A later build that reuses such a file depends on those sources, and is stale if one
of them has changed.

Explained as `warm-builds`: How a build that reuses old products is kept from passing an old program.

make, Cargo and MSBuild trust modification times and declared dependencies. The arena notes which sources went
into each file that a build leaves in the worktree or `{{shared}}`, and a later build that reuses the file
depends on those too.

If a build reuses a file after its source, its Makefile or its recipe has changed, the arena removes that file
and builds again, from clean if need be. `--force` always builds from clean. Only untracked files that a build
was seen to create, and that nobody has changed since, are removed. A stale file of any other kind fails the
build, which names it.

For a product of yours, the build fails if a source has changed but kept an old modification time, and is not
read again. An artifact whose `run` starts make, ninja or Cargo instead runs again in a copy of its worktree,
where such a source looks new.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.access import Access, is_within
from arena.disk import read_json, write_atomically, write_json
from arena.engine.files import WorktreeFiles
from arena.engine.node import Context, NodeId
from arena.engine.state import Stamps
from arena.memo import changed_at, signature
from arena.regex import Regex
from arena.result import Code, Finding, Result, Severity, failed
from arena.targets.plan import Plan
from arena.text import listed
from arena.workspace.checkout import repository_of
from arena.workspace.files import NEVER_LISTED, Digests

if TYPE_CHECKING:
    from arena.run.tracing.trace import Process, Trace

# These programs start other programs, and remake nothing when the commands in their own files change.
_COORDINATORS = Regex(r"g?make|ninja|(ba|da|a|k|z)?sh|busybox")
_MAKE = Regex("g?make")
_DIRECTORY = "directory"


@attrs.define(eq=False)
class BuildUnit:
    """A build unit holds some products of a build, with the sources that they were made from."""

    node: str
    recipe: str
    """This is a digest of the node's recipe, environment variables and tools."""
    sources: dict[str, str]
    """Each source maps to its digest. The sources are in the order in which they were opened."""
    products: list[str]
    is_incremental: bool = False
    """An incremental unit's process wrote the products itself, so it may rightly keep some after a change."""
    is_certain: bool = True
    """A unit is certain if its products surely depend on its sources, and were not just made beside them."""


@attrs.frozen
class Staleness:
    """A staleness says why a build must not have reused some products."""

    products: list[str]
    source: str
    """This is the source that changed. An empty string means that the recipe changed."""
    is_certain: bool


def removal_marker(plan: Plan, tree: WorktreeFiles) -> Path:
    """Return the file that is rewritten whenever leftovers are removed, which outdates builds' stamps."""
    return Stamps(plan.project.state / "stamps").leftovers_file(tree.name).with_suffix(".removed")


class Leftovers:
    """`Leftovers` tracks what one worktree's builds left. Use it only while no other build runs there."""

    def __init__(self, plan: Plan, tree: WorktreeFiles) -> None:
        self._plan = plan
        self._tree = tree
        self._file = Stamps(plan.project.state / "stamps").leftovers_file(tree.name)
        self._shared = os.path.join(tree.placeholders["shared"], "")
        self._signatures: dict[str, str] = {}
        """Each product that nobody has changed since a build wrote it maps to its signature."""
        self._created: set[str] = set()
        """These products did not exist until a build made them."""
        self._units: list[BuildUnit] = []
        self.reused: set[str] = set()
        """The latest build looked at these earlier products, and did not make them again."""
        self.inherited: set[str] = set()
        """The `reused` products were made from these sources."""
        self.stale: list[Staleness] = []
        self.trace: Trace | None = None
        """This is the trace of the latest build."""
        self._load()

    def record(self, context: Context, trace: "Trace", started: int) -> None:
        """Record a build that has just ended, and work out `reused`, `inherited` and `stale`."""
        digests = Digests(lambda: self._plan.memo("reads"))
        self.trace = trace
        node = context.node
        is_source = context.is_project_path
        found = trace.found
        earlier = {path for path in self._signatures if not is_within(path, trace.replaced)}
        self.reused = {path for path in earlier if path in found and os.path.isfile(path)}
        self._add_products(trace, found, is_source)

        def digest_of(source: str) -> str:
            content = digests.of(source)
            was_edited = os.path.exists(source) and changed_at(signature(source)) >= started
            if was_edited and source in trace.touched:
                # `arena touch` changes the ctime of a source, and leaves its mtime before the build's start.
                was_edited = os.stat(source).st_mtime_ns >= started
            if was_edited and source not in trace.wrote:
                return "unknown"
            return content

        def counts_as_source(path: str) -> bool:
            is_made = path in self._signatures or is_within(path, trace.replaced)
            is_never_listed = any(
                map(NEVER_LISTED.fullmatch, os.path.relpath(path, self._tree.root).split("/"))
            )
            return not is_made and not is_never_listed and os.path.isfile(path)

        sources = {path for path in found if found[path] is Access.CONTENT and is_source(path)}
        flow = _DataFlow(trace, set(filter(counts_as_source, sources)))
        recipe = self._recipe_of(node)
        new_units = []
        for process, products, is_incremental, is_certain in flow.units():
            lasting = sorted(products & self._signatures.keys())
            if lasting:
                process_sources = {source: digest_of(source) for source in flow.sources[process]}
                new_units.append(
                    BuildUnit(node, recipe, process_sources, lasting, is_incremental, is_certain)
                )
        self._check_units(earlier, flow, digest_of)
        self._units += new_units
        self._save()

    def remove_stale(self) -> bool:
        """Remove the stale products that the latest build reused, and return whether any could be removed."""
        stale = set()
        for staleness in self.stale:
            stale.update(staleness.products)
        # A reused file that belongs to no incremental unit may have been made from the stale ones, and a tool
        # may not notice that they are gone.
        vouched_for = set()
        for unit in self._units:
            if unit.is_incremental:
                vouched_for.update(unit.products)
        return self._remove(stale | (self.reused - vouched_for))

    def remove_all(self) -> bool:
        """Remove every product that may be removed, and return whether there was any."""
        return self._remove(set(self._signatures))

    def judge(self, result: Result) -> Result:
        """Return the latest build's result with the reads that it inherits, or a failure if it is stale."""
        if not result.passed:
            return result
        # Other tools notice by themselves that a command has changed, or that a source is gone.
        ran_make = self.trace and any(_MAKE.fullmatch(process.name) for process in self.trace.processes)
        for staleness in self.stale:
            reason = self._describe(staleness)
            if staleness.is_certain or ran_make:
                return failed(Code.BUILD_FAILED, reason, output=result.output)
            note = Finding(severity=Severity.NOTE, message=reason)
            result = attrs.evolve(result, findings=(*result.findings, note))
        reused = sorted(path for path in self.reused & self._created if not path.startswith(self._shared))
        observed = {**result.observed, "wrote": [*result.observed.get("wrote", ()), *reused]}
        if result.reads is None:
            return attrs.evolve(result, observed=observed)
        files = {path: access for path, access in result.reads.files.items() if path not in self._created}
        reads = result.reads._replace(
            files=files | dict.fromkeys(self.inherited, Access.CONTENT),
            listings=result.reads.listings - self._created,
            incidental=result.reads.incidental - self.inherited,
        )
        return attrs.evolve(result, observed=observed, reads=reads)

    def _describe(self, staleness: Staleness) -> str:
        show = self._plan.project.show
        cause = show(Path(staleness.source)) if staleness.source else "its recipe or its tools"
        product = listed([show(Path(path)) for path in staleness.products], 5)
        return (
            f"{cause} changed, but the build reused {product}, which was made before that. The arena removes"
            f" only untracked files that it saw a build create, so remove {product} yourself"
        )

    def _add_products(
        self, trace: "Trace", found: dict[str, Access], is_source: Callable[[str], bool]
    ) -> None:
        for path in trace.wrote:
            is_in_shared = path.startswith(self._shared)
            if not (is_in_shared or is_source(path)) or "/__pycache__" in path or "/.git/" in path:
                continue
            # A file that the build read and then rewrote, such as a lock file, is still a source.
            is_rewritten = found.get(path) is Access.CONTENT and not is_in_shared
            is_appended = path not in trace.replaced and not is_within(path, trace.replaced)
            if path not in self._signatures and (is_rewritten or is_appended):
                continue
            origin = trace.moved.get(path)
            has_foreign_content = origin in found and origin not in self._created
            is_listed = self._tree.is_listed(os.path.relpath(path, self._tree.root))
            if has_foreign_content:
                self._created.discard(path)
            elif path not in found and not is_listed:
                self._created.add(path)
            self._signatures[path] = ""
        # Linking to a file changes its ctime, so even those that the build did not write are signed again.
        self._signatures = {path: _sign(path) for path in self._signatures if os.path.lexists(path)}
        self._created &= self._signatures.keys()

    def _check_units(self, earlier: set[str], flow: "_DataFlow", digest_of: Callable[[str], str]) -> None:
        """Compare each unit whose products were reused with today's sources."""
        self.inherited = set()
        self.stale = []
        kept = []
        for unit in self._units:
            unit.products = [path for path in unit.products if path in earlier and path in self._signatures]
            if unit.products:
                kept.append(unit)
            reused = sorted(self.reused.intersection(unit.products))
            if not reused:
                continue
            changed = [source for source, content in unit.sources.items() if digest_of(source) != content]
            if changed and unit.is_incremental and flow.has_opened([next(iter(unit.sources)), *changed]):
                unit.sources.update({source: digest_of(source) for source in changed})
                changed = []
            derived = sorted((flow.derived_from(set(reused)) - earlier) & self._signatures.keys())
            if derived and unit.is_certain:
                kept.append(
                    BuildUnit(unit.node, unit.recipe, dict(unit.sources), derived, is_incremental=False)
                )
            self.inherited.update(filter(os.path.lexists, unit.sources))
            products = list(dict.fromkeys([*reused, *unit.products, *derived]))
            if changed:
                is_certain = unit.is_certain and os.path.exists(changed[0])
                self.stale.append(Staleness(products, changed[0], is_certain))
            elif self._has_other_recipe(unit):
                self.stale.append(Staleness(products, "", is_certain=False))
        self._units = kept

    def _has_other_recipe(self, unit: BuildUnit) -> bool:
        return unit.node in self._plan.nodes and self._recipe_of(NodeId(unit.node)) != unit.recipe

    def _recipe_of(self, node: NodeId) -> str:
        return self._plan.keys.of_recipe(self._plan.nodes[node]).digest

    def _remove(self, paths: set[str]) -> bool:
        """Remove those of `paths` that a build created, that are unchanged, and that git does not track."""
        removable = self._select_untracked(paths & self._created)
        if not removable:
            return False
        write_atomically(removal_marker(self._plan, self._tree), b"")
        # Check every signature before removing anything, since removing one hard link changes the ctime of
        # the other.
        unchanged = [path for path in removable if _sign(path) == self._signatures[path]]
        for path in sorted(unchanged, reverse=True):
            with contextlib.suppress(OSError):
                if self._signatures[path] == _DIRECTORY:
                    os.rmdir(path)
                else:
                    os.unlink(path)
        self._signatures = {path: _sign(path) for path in self._signatures if os.path.lexists(path)}
        self._created &= self._signatures.keys()
        self._save()
        return True

    def _select_untracked(self, paths: Iterable[str]) -> list[str]:
        from arena.workspace.git import tracked_files

        in_shared = []
        in_worktree = []
        for path in paths:
            if path.startswith(self._shared):
                in_shared.append(path)
            elif path.startswith(os.path.join(self._tree.root, "")):
                in_worktree.append(path)
        repository = repository_of(self._tree.root)
        if not in_worktree or repository is None:
            return in_shared + in_worktree
        names = tracked_files(repository)
        if names is None:
            return in_shared
        tracked = {os.path.join(repository, name) for name in names}
        return in_shared + [path for path in in_worktree if path not in tracked]

    def _load(self) -> None:
        saved = read_json(self._file)
        with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
            for path, (signed, was_created) in saved["products"].items():
                if _sign(path) == signed:
                    self._signatures[path] = signed
                    if was_created:
                        self._created.add(path)
            self._units = [BuildUnit(**fields) for fields in saved["units"]]

    def _save(self) -> None:
        if not self._signatures and not self._file.exists():
            return
        marker = removal_marker(self._plan, self._tree)
        if not marker.exists():
            write_atomically(marker, b"")
        products = {path: [signed, path in self._created] for path, signed in self._signatures.items()}
        write_json(self._file, {"products": products, "units": [attrs.asdict(unit) for unit in self._units]})


class _DataFlow:
    """A data flow says which files of one traced build were made from which sources."""

    def __init__(self, trace: "Trace", sources: set[str]) -> None:
        self._processes = trace.processes
        self.sources: dict[Process, list[str]] = {}
        """Each process maps to the sources that it opened, in order."""
        self._written_below: dict[Process, set[str]] = defaultdict(set)
        """Each process maps to the paths that it and its descendants wrote."""
        self._consumers: dict[str, list[Process]] = defaultdict(list)
        """Each file maps to the processes that read it and no source, as assemblers, linkers and `cp` do."""
        for process in trace.processes:
            is_version_control = process.name == "git"
            self.sources[process] = []
            if not is_version_control:
                self.sources[process] = [path for path in process.opened if path in sources]
            ancestor: Process | None = process
            while ancestor:
                self._written_below[ancestor] |= process.wrote
                ancestor = ancestor.parent
            if self._only_passes_on(process):
                for path in process.opened:
                    self._consumers[path].append(process)

    def has_opened(self, paths: Iterable[str]) -> bool:
        """Return whether one process opened all of `paths`."""
        return any(all(path in process.opened for path in paths) for process in self._processes)

    def units(self) -> list[tuple["Process", set[str], bool, bool]]:
        """Return the process, products, `is_incremental` and `is_certain` of each unit."""
        units = []
        for process in self._processes:
            if not self.sources[process]:
                continue
            own = _files_among(self._written_below[process])
            if _COORDINATORS.fullmatch(process.name):
                units.append((process, own, False, False))
                continue
            start = set(self._written_below[process])
            if process.parent and self._only_passes_on(process.parent):
                # A compiler's driver may connect its stages with pipes.
                start |= self._written_below[process.parent]
            derived = self.derived_from(start) - own
            units += [(process, own, True, True), (process, derived, False, True)]
            if not own and not derived:
                units.append((process, self._written_around(process), False, False))
        return units

    def _only_passes_on(self, process: "Process") -> bool:
        return not self.sources[process] and not _COORDINATORS.fullmatch(process.name)

    def derived_from(self, paths: set[str]) -> set[str]:
        """Return the files among `paths`, and all that were made from them with no further source."""
        reached = {path for path in paths if not path.startswith(("/dev/", "/proc/"))}
        pending = list(reached)
        while pending:
            for consumer in self._consumers.get(pending.pop(), ()):
                for path in _outputs_of(consumer) - reached:
                    if not path.startswith(("/dev/", "/proc/")):
                        reached.add(path)
                        pending.append(path)
        return _files_among(reached)

    def _written_around(self, process: "Process") -> set[str]:
        """Return the files written by the nearest ancestor of `process` that wrote any.

        A process that wrote no file has answered through a pipe to that ancestor.
        """
        ancestor = process.parent
        while ancestor:
            written = _files_among(self._written_below[ancestor])
            if written:
                return written
            ancestor = ancestor.parent
        return set()


def _outputs_of(process: "Process") -> set[str]:
    """Return what `process` wrote. If its output is redirected, its shell is what opened the file."""
    if process.wrote or not process.parent or not _COORDINATORS.fullmatch(process.parent.name):
        return process.wrote
    return process.parent.wrote


def _files_among(paths: Iterable[str]) -> set[str]:
    return set(filter(os.path.isfile, paths))


def _sign(path: str) -> str:
    """Return the signature of `path`. A directory gets a constant, since its own changes with its files."""
    return _DIRECTORY if os.path.isdir(path) and not os.path.islink(path) else signature(path)
