"""`--audit`: rerun what passed, in a copy that holds only its keyed inputs.

A pass in a copy that several artifacts share is believed. A failure counts only in a copy of the artifact's
own, and only if the artifact then passes in the real tree once more.

Explained as `audit`: How `arena run --audit` finds an input that no key holds.

After the run, each artifact that passed is prepared, built and lent again, uncached, in a temporary copy that
holds only its keyed inputs. If it fails there and passes once more in the real tree, it fails with
`undeclared-input`, and its pass is removed from the store. The node's `suspects` name the undeclared files
that it was seen to read. Its prepare steps are treated as follows:

- all list `watches`: run once for the artifacts that share them. A failure is retried in a copy of its own.
- one has no `watches`: run for each artifact, since such a step can hand one example's file to another.
- one fails without the pages, or has no `watches` and fails without the other examples: run among those files
  too, which are then removed; their outputs stay, so the audit is `partial`.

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

from arena.ci.scratch import afresh, run_aside, scratch_folder
from arena.config.model import BuildFile, Paths, ServiceSpec
from arena.config.project import STATE, Project
from arena.config.site import Site
from arena.disk import remove_tree, write_json
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.node import CachePolicy, NodeId, Options
from arena.engine.state import write_log
from arena.memo import ABSENT, signature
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

_SHOWN = 3


def audit(report: Report, session: Session, progress: Callable[[str], None]) -> Report:
    plan = session.plan
    nodes = (session.nodes[NodeId(entry.name)] for entry in report.entries if entry.result.good)
    lends = [node.id for node in nodes if node.id.kind == "lend"]
    groups: dict[tuple[str, tuple[str, ...]], list[Artifact]] = {}
    for artifact in artifacts_in(plan, lends):
        groups.setdefault((artifact.tree.name, artifact.spec.prepare), []).append(artifact)
    notes = []
    for (worktree, _), group in groups.items():
        progress(f"auditing {plural(len(group), 'artifact')} of worktree {worktree}")
        lenient = []
        for artifact, result, is_strict in _in_copies(plan, group, session.options.no_isolate):
            _record(session, artifact, result, "passed" if is_strict else "partial")
            lenient += [artifact.name] if result.passed and not is_strict else []
        if lenient:
            notes.append(
                f"audited in part: {listed(lenient, _SHOWN)}. A prepare step of worktree {worktree} fails"
                " without the pages or the other examples, so what it makes of them was left in the copy"
            )
    faults = sum(session.results[name].status is Status.FAILED for name in lends)
    notes.append(f"audited {plural(len(lends), 'artifact')}: {faults} failed")
    entries = tuple(_updated(session, entry, {*lends}) for entry in report.entries)
    return attrs.evolve(report, entries=entries, notes=(*report.notes, *notes))


def _in_copies(
    plan: Plan, group: list[Artifact], no_isolate: bool
) -> Iterator[tuple[Artifact, Result, bool]]:
    """Each artifact's result, and whether its prepare steps saw only keyed files too."""
    tree, steps = group[0].tree, group[0].spec.prepare
    keyed = {artifact: _keyed(plan, artifact) for artifact in group}
    # A step without `watches` may read any example, and hand it on to the others in its outputs.
    watches_all = any(tree.build.prepare[step].watches is None for step in with_dependencies(tree, steps))
    results: dict[Artifact, Result] = {}
    if group[1:] and not watches_all:
        results = _in_one_copy(plan, keyed, set.intersection(*keyed.values()), no_isolate)
    for artifact, files in keyed.items():
        if artifact not in results or not results[artifact].passed:
            results |= _in_one_copy(plan, {artifact: files}, files, no_isolate)
    unprepared = {a: keyed[a] for a in group if results[a].code is Code.PREPARE_FAILED}
    if unprepared and (more := _also_seen_by_steps(tree, watches_all)):
        known = (set.union if watches_all else set.intersection)(*unprepared.values())
        results |= _in_one_copy(plan, unprepared, known | more, no_isolate)
    return ((artifact, results[artifact], artifact not in unprepared) for artifact in group)


def _also_seen_by_steps(tree: WorktreeFiles, watches_all: bool) -> set[str]:
    """Any step may read a page, as `pip install .` reads the README."""
    return {*FileSet(tree, "everything" if watches_all else "none", paths=tuple(tree.pages())).located}


def _in_one_copy(
    plan: Plan, keyed: Mapping[Artifact, set[str]], for_steps: set[str], no_isolate: bool
) -> dict[Artifact, Result]:
    first = next(iter(keyed))
    with scratch_folder() as folder:
        copy = AuditCopy(plan, first.tree, folder)
        prepared = attempt(partial(copy.prepare, first.spec.prepare, for_steps))
        return {
            artifact: attempt(partial(copy.lend, artifact, files, no_isolate))
            if prepared.passed
            else prepared
            for artifact, files in keyed.items()
        }


def _keyed(plan: Plan, artifact: Artifact) -> set[str]:
    return input_paths(plan, plan.nodes[NodeId("lend", artifact.name)])


def _record(session: Session, artifact: Artifact, in_copy: Result, depth: str) -> None:
    name = NodeId("lend", artifact.name)
    if in_copy.passed or _fails_only_known_blocks(in_copy, session.results[name]):
        session.results[name] = _with_facts(session.results[name], audit=depth)
        return
    session.forget(name)
    # The pass may have come from the store, and be stale for this very reason.
    options = Options(no_prepare=session.options.no_prepare, no_isolate=session.options.no_isolate)
    again = run_aside(afresh(session.plan), [name], options)
    result = _undeclared(again, name, in_copy) if again.results[name].good else again.results[name]
    session.results[name] = _with_facts(result, audit="failed")
    session.logs[name] = f"{STATE}/logs/{write_log(f'{session.plan.project.state}/logs', name, '', result)}"


def _fails_only_known_blocks(in_copy: Result, here: Result) -> bool:
    """The copy has no list of accepted findings."""
    known = {finding.content for finding in here.findings if finding.accepted}
    codes = (Code.BLOCK_FAILED, Code.NEEDS_SETUP)
    failing = {finding.content for finding in in_copy.findings if finding.code in codes}
    return in_copy.code in codes and failing <= known


def _undeclared(session: Session, name: NodeId, in_copy: Result) -> Result:
    if in_copy.code in (Code.ERROR, Code.INTERRUPTED):
        return attrs.evolve(in_copy, reason=f"it could not be audited: {in_copy.reason}")
    found = [question for question, answer in session.reads_of(name).items() if answer != ABSENT]
    keyed = input_paths(session.plan, session.nodes[name])
    unkeyed = set(session.freshness.answers.project_files(found)) - keyed
    likely = sorted(session.plan.project.show(Path(path)) for path in unkeyed)
    reads = f"It reads {listed(likely, _SHOWN)}" if likely else "Find what else it reads"
    reason = (
        f"it passes here, and not in a copy of its keyed inputs ({in_copy.code}: {in_copy.reason})."
        f" {reads}: name that in `inputs` or `dependencies`"
    )
    facts = {"suspects": likely}
    return attrs.evolve(in_copy, status=Status.FAILED, code=Code.UNDECLARED_INPUT, reason=reason, facts=facts)


def _updated(session: Session, entry: Entry, audited: set[NodeId]) -> Entry:
    """The lends that were audited, and the verdicts on them."""
    name = NodeId(entry.name)
    node = session.nodes[name]
    if node.cache is CachePolicy.DERIVED and node.needs[0] in audited:
        session.results.pop(name, None)
        session.execute(name)
    elif name not in audited:
        return entry
    # Where only a quote had failed, `--against` may have labelled the verdict.
    result = _with_facts(session.results[name], **{**entry.result.facts, **session.results[name].facts})
    return entry._replace(result=result, log=session.logs.get(name) or None)


def _with_facts(result: Result, **facts: object) -> Result:
    return attrs.evolve(result, facts={**result.facts, **facts})


class AuditCopy:
    """A copy of the project that holds only chosen files, for the artifacts of one worktree.

    Each file lies where it would if `folder` were `/`, so relative paths between worktrees still hold.
    """

    def __init__(self, plan: Plan, tree: WorktreeFiles, folder: Path) -> None:
        self._tree = tree
        self._folder = folder
        self._home = plan.project.root
        self._mirrored = [self._home, *(each.root for each in plan.trees.values())]
        self._copied: dict[Path, str] = {}
        self._prepared: set[Path] = set()
        self._sources = cache(lambda file: list(self._follow(Path(file))))
        self._place = cache(lambda path: folder / path.relative_to("/"))
        for kept in (self._home, tree.root, tree.here):
            self._place(kept).mkdir(parents=True, exist_ok=True)

    def prepare(self, steps: Sequence[str], files: Collection[str]) -> Result:
        """Run the steps among `files`. What they make stays for every artifact that follows."""
        self._hold(files)
        before = set(self._walk())
        names = step_ids(self._tree, steps)
        results = run_aside(self._plan(), names, Options()).results if names else {}
        self._prepared = set(self._walk()) - before
        # A step may rewrite a file, such as a lock file, and the artifacts then see it as it was left.
        self._copied = {path: signature(path) for path in self._copied}
        return results[worst(results)] if results else passed()

    def lend(self, artifact: Artifact, files: Collection[str], no_isolate: bool) -> Result:
        """Build and lend among `files`, with nothing left of the artifact before."""
        self._hold(files)
        plan = self._plan()
        plan.artifacts[artifact.name] = attrs.evolve(artifact, tree=plan.trees[self._tree.name])
        name = NodeId("lend", artifact.name)
        result = run_aside(plan, [name], Options(no_prepare=True, no_isolate=no_isolate)).results[name]
        remove_tree(plan.build_folder(artifact))
        return result

    def _hold(self, files: Collection[str]) -> None:
        """Make the copy hold exactly `files`, unchanged, beside what the prepare steps made."""
        wanted = {self._place(source): source for file in files for source in self._sources(file)}
        for path in set(self._walk()) - self._prepared:
            if path not in wanted or self._copied.get(path) != signature(path):
                path.unlink()
                self._prune(path.parent)
        for path, source in wanted.items():
            if not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                self._copy(source, path)
        self._copied = {path: signature(path) for path in wanted}

    def _follow(self, file: Path) -> Iterator[Path]:
        """A file, and each link on the way to it: a key holds what a link leads to as well."""
        reached = Path("/")
        for part in file.parts[1:]:
            if (reached := reached / part).is_symlink():
                yield reached
                if not self._is_mirrored(reached := Path(os.path.realpath(reached))):
                    return
        if reached.is_file():
            yield reached

    def _copy(self, source: Path, path: Path) -> None:
        if not source.is_symlink():
            shutil.copy(source, path)
        elif self._is_mirrored(target := Path(os.path.realpath(source))):
            path.symlink_to(os.path.relpath(target, source.parent))
        else:
            path.symlink_to(target)

    def _walk(self) -> Iterable[Path]:
        """Every file and link but the copy's own state and the steps' declared outputs."""
        state, root = self._place(self._home) / STATE, os.path.join(self._place(self._tree.root), "")
        checkouts = {self._place(folder) for folder in self._mirrored}
        pending = [self._folder, *(folder for folder in checkouts if folder.is_relative_to(state))]
        for folder in pending:
            for path in folder.iterdir() if folder.is_dir() else ():
                is_output = str(path).startswith(root) and self._tree.is_output(str(path).removeprefix(root))
                if path.is_dir() and not path.is_symlink():
                    pending += [] if path == state or is_output else [path]
                elif not is_output:
                    yield path

    def _prune(self, folder: Path) -> None:
        kept = [self._place(each) for each in (self._home, self._tree.root, self._tree.here)]
        while folder not in kept and not any(folder.iterdir()):
            folder.rmdir()
            folder = folder.parent

    def _plan(self) -> Plan:
        """With no targets, since the files of most are not here. It keeps steps, tools and services."""
        real = self._tree.build
        worktree = attrs.evolve(real.worktree, pages=Paths(()))
        path = self._place(self._tree.here) / real.path.name
        services: dict[type, tuple[ServiceSpec, ...]] = {ServiceSpec: real.of(ServiceSpec)}
        build = BuildFile(name=real.name, path=path, worktree=worktree, prepare=real.prepare, tables=services)
        project = Project(self._place(self._home), Site(), {real.name: build})
        # No key of the copy is kept, so it need not hash its files. But a list may not be empty.
        write_json(listing := project.state / "files.json", ["none"])
        side = Checkout(self._place(self._tree.root), listing=listing)
        return Plan(project, {real.name: Worktree(build, side, side)})

    def _is_mirrored(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._mirrored))
