"""`--audit` reruns each artifact that passed, in a copy that holds only its keyed inputs.

A pass in a copy that several artifacts share is believed. A failure counts only in a copy of the artifact's
own, and only if the artifact then passes in the real tree once more.

Explained as `audit`: How `arena run --audit` finds an input that no key holds.

After the run, each artifact that passed is prepared, built and lent again, uncached, in a temporary copy that
holds only its keyed inputs. If it fails there and passes once more in the real tree, it fails with
`undeclared-input`, and its pass is removed from the store. The node's `suspects` name the undeclared files
that it was seen to read. Its prepare steps are treated as follows:

- If all list `watches`, they run once for the artifacts that share them. A failure is retried in a copy of
  its own.
- If one has no `watches`, they run for each artifact, since such a step can hand one example's file to
  another.
- If one fails without the pages, or has no `watches` and fails without the other examples, it runs among
  those files too, which are then removed. Its outputs stay, so the audit is `partial`.

The node's `audit` is `passed`, `partial` or `failed`. Audits run one at a time, so they suit a nightly job.

The audit does not see a file that is read by an absolute path, or whose absence the example tolerates. Where
artifacts share a copy, they also share what their builds and runs leave in `{{shared}}` and in `outputs`. The
copy has no `.git`. Conformance suites are not audited, and `--against` does not label an audit's failure.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import attrs

from arena.ci.scratch import renew_plan, run_aside, scratch_folder
from arena.config.model import BuildFile, Paths, ServiceSpec
from arena.config.project import STATE, Project
from arena.config.site import Site
from arena.disk import write_json
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.node import CachePolicy, NodeId, Options
from arena.engine.state import write_log
from arena.memo import ABSENT, signature
from arena.removal import remove_tree
from arena.report.model import Entry, Report
from arena.result import Code, Result, Status, passed, worst
from arena.targets.artifacts import Artifact
from arena.targets.plan import Plan
from arena.targets.prepare import step_ids
from arena.targets.recipes import with_dependencies
from arena.targets.selection import artifacts_in, input_paths
from arena.targets.session import Session
from arena.text import listed, plural
from arena.workspace.checkout import Checkout, Worktree
from arena.workspace.sync import attempt

_MAX_NAMES_SHOWN = 3


def audit(report: Report, session: Session, progress: Callable[[str], None]) -> Report:
    """Rerun each artifact that passed in a copy of its keyed inputs, and return the updated report."""
    plan = session.plan
    lends = []
    for entry in report.entries:
        node_id = NodeId(entry.name)
        if entry.result.good and node_id.kind == "lend":
            lends.append(node_id)
    # Artifacts of one worktree with the same prepare steps can share a copy.
    groups: dict[tuple[str, tuple[str, ...]], list[Artifact]] = {}
    for artifact in artifacts_in(plan, lends):
        groups.setdefault((artifact.tree.name, artifact.spec.prepare), []).append(artifact)
    notes = []
    for (worktree, _), group in groups.items():
        progress(f"auditing {plural(len(group), 'artifact')} of worktree {worktree}")
        partly_audited = []
        for artifact, result, is_strict in _run_in_copies(plan, group, session.options.no_isolate):
            _record_audit(session, artifact, result, "passed" if is_strict else "partial")
            if result.passed and not is_strict:
                partly_audited.append(artifact.name)
        if partly_audited:
            notes.append(
                f"audited in part: {listed(partly_audited, _MAX_NAMES_SHOWN)}. A prepare step of worktree"
                f" {worktree} fails without the pages or the other examples, so what it makes of them was"
                " left in the copy"
            )
    failure_count = sum(session.results[name].status is Status.FAILED for name in lends)
    notes.append(f"audited {plural(len(lends), 'artifact')}: {failure_count} failed")
    entries = tuple(_update_entry(session, entry, set(lends)) for entry in report.entries)
    return attrs.evolve(report, entries=entries, notes=(*report.notes, *notes))


def _run_in_copies(
    plan: Plan, group: list[Artifact], no_isolate: bool
) -> Iterator[tuple[Artifact, Result, bool]]:
    """Run the artifacts of `group` in copies of their keyed inputs.

    Yield each artifact, its result, and whether its prepare steps passed with only the keyed files.
    """
    tree = group[0].tree
    steps = group[0].spec.prepare
    keyed = {}
    for artifact in group:
        keyed[artifact] = input_paths(plan, plan.nodes[NodeId("lend", artifact.name)])
    # A step without `watches` may read any example, and pass it to the other artifacts through its outputs.
    watches_all = any(tree.build.prepare[step].watches is None for step in with_dependencies(tree, steps))
    results: dict[Artifact, Result] = {}
    if len(group) > 1 and not watches_all:
        results = _run_in_one_copy(plan, keyed, set.intersection(*keyed.values()), no_isolate)
    for artifact, files in keyed.items():
        if artifact not in results or not results[artifact].passed:
            results |= _run_in_one_copy(plan, {artifact: files}, files, no_isolate)

    # If a prepare step failed with only the keyed files, try once more with the other files that it may read.
    unprepared = {}
    for artifact in group:
        if results[artifact].code is Code.PREPARE_FAILED:
            unprepared[artifact] = keyed[artifact]
    extra_files = _find_extra_step_files(tree, watches_all) if unprepared else set()
    if extra_files:
        if watches_all:
            keyed_files = set.union(*unprepared.values())
        else:
            keyed_files = set.intersection(*unprepared.values())
        results |= _run_in_one_copy(plan, unprepared, keyed_files | extra_files, no_isolate)
    for artifact in group:
        yield artifact, results[artifact], artifact not in unprepared


def _find_extra_step_files(tree: WorktreeFiles, watches_all: bool) -> set[str]:
    """Return the files that a prepare step may read although an artifact's key does not hold them.

    Any step may read a page, as `pip install .` reads the README.
    """
    files = FileSet(tree, "everything" if watches_all else "none", paths=tuple(tree.pages()))
    return set(files.located)


def _run_in_one_copy(
    plan: Plan, keyed: Mapping[Artifact, set[str]], for_steps: set[str], no_isolate: bool
) -> dict[Artifact, Result]:
    """Run the prepare steps in a new copy of the files `for_steps`, then run each artifact there.

    For each artifact, the copy holds that artifact's own keyed files and what the steps made.
    """
    first = next(iter(keyed))
    with scratch_folder() as folder:
        copy = AuditCopy(plan, first.tree, folder)
        prepared = attempt(partial(copy.prepare, first.spec.prepare, for_steps))
        if not prepared.passed:
            return dict.fromkeys(keyed, prepared)
        results = {}
        for artifact, files in keyed.items():
            results[artifact] = attempt(partial(copy.lend, artifact, files, no_isolate))
        return results


def _record_audit(session: Session, artifact: Artifact, in_copy: Result, audit_status: str) -> None:
    """Update the session with an artifact's result in the copy. A failure is retried in the real tree."""
    name = NodeId("lend", artifact.name)
    if in_copy.passed or _fails_only_known_blocks(in_copy, session.results[name]):
        session.results[name] = _with_facts(session.results[name], audit=audit_status)
        return
    session.forget(name)
    # The pass may have come from the store, and be stale because of the undeclared input.
    options = Options(no_prepare=session.options.no_prepare, no_isolate=session.options.no_isolate)
    again = run_aside(renew_plan(session.plan), [name], options)
    result = again.results[name]
    if result.good:
        result = _blame_undeclared_input(again, name, in_copy)
    session.results[name] = _with_facts(result, audit="failed")
    log = write_log(f"{session.plan.project.state}/logs", name, "", result)
    session.logs[name] = f"{STATE}/logs/{log}"


def _fails_only_known_blocks(in_copy: Result, here: Result) -> bool:
    """Return whether only accepted blocks failed in the copy, which has no list of accepted findings."""
    known = {finding.content for finding in here.findings if finding.accepted}
    codes = (Code.BLOCK_FAILED, Code.NEEDS_SETUP)
    failing = {finding.content for finding in in_copy.findings if finding.code in codes}
    return in_copy.code in codes and bool(failing) and failing <= known


def _blame_undeclared_input(session: Session, name: NodeId, in_copy: Result) -> Result:
    """Return the result for an artifact that passes in the real tree and fails in the copy."""
    if in_copy.code in (Code.ERROR, Code.INTERRUPTED):
        return attrs.evolve(in_copy, reason=f"it could not be audited: {in_copy.reason}")
    found = [question for question, answer in session.reads_of(name).items() if answer != ABSENT]
    keyed = input_paths(session.plan, session.nodes[name])
    unkeyed = set(session.freshness.answers.project_files(found)) - keyed
    likely = sorted(session.plan.project.show(Path(path)) for path in unkeyed)
    reads = f"It reads {listed(likely, _MAX_NAMES_SHOWN)}" if likely else "Find what else it reads"
    reason = (
        f"it passes here, and not in a copy of its keyed inputs ({in_copy.code}: {in_copy.reason})."
        f" {reads}: name that in `inputs` or `dependencies`"
    )
    facts = {"suspects": likely}
    return attrs.evolve(in_copy, status=Status.FAILED, code=Code.UNDECLARED_INPUT, reason=reason, facts=facts)


def _update_entry(session: Session, entry: Entry, audited: set[NodeId]) -> Entry:
    """Return the entry with its result after the audit, if it is an audited lend or the verdict on one."""
    name = NodeId(entry.name)
    node = session.nodes[name]
    if node.cache is CachePolicy.DERIVED and node.needs[0] in audited:
        session.results.pop(name, None)
        session.execute(name)
    elif name not in audited:
        return entry
    # If only a quote failed, `--against` may have labelled the verdict, so keep the entry's facts.
    facts = {**entry.result.facts, **session.results[name].facts}
    result = _with_facts(session.results[name], **facts)
    return entry._replace(result=result, log=session.logs.get(name) or None)


def _with_facts(result: Result, **facts: object) -> Result:
    return attrs.evolve(result, facts={**result.facts, **facts})


class AuditCopy:
    """An audit copy holds only chosen files of the project, for the artifacts of one worktree.

    Each file lies where it would if `folder` were `/`, so relative paths between worktrees still hold.
    """

    def __init__(self, plan: Plan, tree: WorktreeFiles, folder: Path) -> None:
        self._tree = tree
        self._folder = folder
        self._project_root = plan.project.root
        self._mirrored = [self._project_root, *(other.root for other in plan.trees.values())]
        """Only files from these real directories are mirrored in the copy."""
        self._copied: dict[Path, str] = {}
        """This maps each copied file to its signature, which shows whether a run has changed the file."""
        self._prepared: set[Path] = set()
        """The prepare steps made these files."""
        self._sources = cache(lambda file: list(self._follow_links(Path(file))))
        self._place_in_copy = cache(lambda path: folder / path.relative_to("/"))
        for kept in (self._project_root, tree.root, tree.here):
            self._place_in_copy(kept).mkdir(parents=True, exist_ok=True)

    def prepare(self, steps: Sequence[str], files: Collection[str]) -> Result:
        """Run the steps in a copy of `files`. What they make stays for every artifact that follows."""
        self._reset_to(files)
        before = set(self._walk())
        names = step_ids(self._tree, steps)
        results = {}
        if names:
            results = run_aside(self._make_plan(), names, Options()).results
        self._prepared = set(self._walk()) - before
        # A step may rewrite a file, such as a lock file. The artifacts must then see the rewritten file.
        self._copied = {path: signature(path) for path in self._copied}
        return results[worst(results)] if results else passed()

    def lend(self, artifact: Artifact, files: Collection[str], no_isolate: bool) -> Result:
        """Build and lend `artifact` in a copy of `files`, with nothing left from the previous artifact."""
        self._reset_to(files)
        plan = self._make_plan()
        plan.artifacts[artifact.name] = attrs.evolve(artifact, tree=plan.trees[self._tree.name])
        name = NodeId("lend", artifact.name)
        result = run_aside(plan, [name], Options(no_prepare=True, no_isolate=no_isolate)).results[name]
        remove_tree(plan.build_folder(artifact))
        return result

    def _reset_to(self, files: Collection[str]) -> None:
        """Make the copy hold exactly `files`, unchanged, beside what the prepare steps made."""
        wanted = {}
        for file in files:
            for source in self._sources(file):
                wanted[self._place_in_copy(source)] = source
        for path in set(self._walk()) - self._prepared:
            if path not in wanted or self._copied.get(path) != signature(path):
                path.unlink()
                self._remove_empty_parents(path.parent)
        for path, source in wanted.items():
            if not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                self._copy(source, path)
        self._copied = {path: signature(path) for path in wanted}

    def _follow_links(self, file: Path) -> Iterator[Path]:
        """Yield each symlink on the way to `file`, and then the file. A key also covers a link's target."""
        reached = Path("/")
        for part in file.parts[1:]:
            reached = reached / part
            if reached.is_symlink():
                yield reached
                reached = Path(os.path.realpath(reached))
                if not self._is_mirrored(reached):
                    return
        if reached.is_file():
            yield reached

    def _copy(self, source: Path, path: Path) -> None:
        if not source.is_symlink():
            shutil.copy(source, path)
            return
        target = Path(os.path.realpath(source))
        if self._is_mirrored(target):
            path.symlink_to(os.path.relpath(target, source.parent))
        else:
            path.symlink_to(target)

    def _walk(self) -> Iterable[Path]:
        """Yield every file and link in the copy, except its own state and the steps' declared outputs."""
        state = self._place_in_copy(self._project_root) / STATE
        root_prefix = os.path.join(self._place_in_copy(self._tree.root), "")
        checkouts = {self._place_in_copy(folder) for folder in self._mirrored}
        # Pinned checkouts lie inside the state directory, which is not entered otherwise.
        pinned_checkouts = [folder for folder in checkouts if folder.is_relative_to(state)]
        pending = [self._folder, *pinned_checkouts]
        for folder in pending:
            if not folder.is_dir():
                continue
            for path in folder.iterdir():
                name = str(path)
                if name.startswith(root_prefix) and self._tree.is_output(name.removeprefix(root_prefix)):
                    continue
                if path.is_symlink() or not path.is_dir():
                    yield path
                elif path != state:
                    pending.append(path)

    def _remove_empty_parents(self, folder: Path) -> None:
        kept = [self._place_in_copy(path) for path in (self._project_root, self._tree.root, self._tree.here)]
        while folder not in kept and not any(folder.iterdir()):
            folder.rmdir()
            folder = folder.parent

    def _make_plan(self) -> Plan:
        """Return a plan of the copy, with the worktree's prepare steps, tools and services.

        It has no targets, since the files of most of them are not in the copy.
        """
        real = self._tree.build
        worktree = attrs.evolve(real.worktree, pages=Paths(()))
        path = self._place_in_copy(self._tree.here) / real.path.name
        services: dict[type, tuple[ServiceSpec, ...]] = {ServiceSpec: real.of(ServiceSpec)}
        build = BuildFile(name=real.name, path=path, worktree=worktree, prepare=real.prepare, tables=services)
        project = Project(self._place_in_copy(self._project_root), Site(), {real.name: build})
        # The copy's cache keys are never stored, so its files need no hashing. The listing holds a dummy name
        # because it must not be empty.
        listing = project.state / "files.json"
        write_json(listing, ["none"])
        checkout = Checkout(self._place_in_copy(self._tree.root), listing=listing)
        return Plan(project, {real.name: Worktree(build, checkout, checkout)})

    def _is_mirrored(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._mirrored))
