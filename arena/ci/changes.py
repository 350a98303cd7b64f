"""`--changed-since` selects the nodes whose results could differ from those at another commit.

The commit is exported and planned, and each node's key is compared with its key at that commit. So a file
belongs to the same nodes as it does for the cache, whether an edit is committed, staged or untracked.

Explained as `changed-since`: What `arena run --changed-since REF` selects.

`--changed-since REF` compares the files on disk with the merge base of REF and `HEAD`, so what others have
added to REF selects nothing. Committed, staged, unstaged and untracked edits all count, in submodules too,
and the project may be a subdirectory of its repository. The report's `changed_since` has the `ref` and the
`commit` compared with.

An edit, addition, deletion or rename selects the following:

- a declared input of an artifact or suite; a pin: it, and whatever depends on it.
- a file that a stored pass was seen to read: that target.
- any shared file of the worktree: the targets for which the store has no record, which a note counts.
- a script beside the worktree, such as `../bin/run`: the targets whose commands or prepare steps start it.
- any other file that a prepare step without `watches` sees, such as a deleted example: that step.
- a page, or a file that a page quotes: coverage, those quotes' drift, and the artifacts that run the quoted
  files.
- anything that selects coverage: the drift listed in `known_drift`, and the artifacts that run those files.
- a BUILD file: coverage, its worktree, and whatever depends on that.
- site.toml, arena.toml or the accepted list: everything.

What cannot be compared is selected, and a note says why:

- a worktree outside the repository, absent, or given by an absolute path or a variable; a pinned checkout
  with edits: its targets are selected.
- an input that git ignores, or a link out of the repository: the targets that have it are selected.
- the commit has no arena, or one that cannot be loaded: everything is selected.
- no merge base, as in a shallow clone: REF itself is compared with.
- the clone does not have REF: exit 2. Use `fetch-depth: 0`.

A sparse checkout is compared with the same part of REF. In a partial clone, which actions/checkout makes for
any sparse checkout, git fetches the files of REF that it lacks, so keep its credentials. Line ends that
`core.autocrlf` converted are no change. All of this holds for `--against` too.

A commit does not record tool versions or `env_inputs`, so changing one selects nothing. A plain run with a
restored store sees those too. An empty selection passes, and says so.
"""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import attrs

from arena.ci.base_checkout import Revision, export, is_shallow
from arena.ci.key import ROLES, PortableKeys, find_unlisted_inputs, is_fetched, with_needed_worktrees
from arena.ci.scratch import scratch_folder, summarize_error
from arena.config.project import LOCK_FILE, find_root
from arena.disk import read_json
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.freshness import reads_of_record
from arena.engine.keys import Key
from arena.engine.locations import is_in_project
from arena.engine.node import CachePolicy, Node, NodeId, closure
from arena.engine.reads import WHOLE_WORKTREE, Answers, Ask, Question, Reads
from arena.engine.state import Stamps
from arena.engine.stores.records import Record
from arena.errors import ArenaError
from arena.pages import moved
from arena.pages.model import Quote
from arena.targets.plan import Plan, load_plan
from arena.targets.selection import scripts_of
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of
from arena.text import plural
from arena.workspace.checkout import Checkout, Role, Slot
from arena.workspace.exchange import find_edits
from arena.workspace.files import Digests
from arena.workspace.git import merge_base


@attrs.frozen
class Changes:
    """Changes list the nodes whose results may differ from their results at `base`."""

    base: Revision
    nodes: list[NodeId]
    notes: list[str]
    """The notes say what was compared, and what was selected because it could not be compared."""


def changed_since(session: Session, selected: Sequence[NodeId], revision: Revision) -> Changes:
    """Return the nodes among `selected` that have changed since the merge base of `revision` and HEAD."""
    base, base_note = _find_base(revision)
    with scratch_folder() as folder:
        try:
            export(base.top, base.commit, folder)
            root = base.locate_in_export(session.plan.project.root, folder)
            if find_root(root) != root and not session.plan.project.is_inferred:
                raise ArenaError("it has no arena")
            files = _FileComparison(session.plan, load_plan(root), base, folder)
            comparison = _NodeComparison(session, files)
        except (ArenaError, OSError) as error:
            doubt = f"everything counts as changed, since {base} cannot be planned: {summarize_error(error)}"
            return Changes(base, list(selected), [base_note, doubt])
        nodes = [name for name in selected if comparison.differs(name)]
        nodes += comparison.find_changed_steps(selected, nodes)
        if NodeId("coverage") in nodes and files.then.has_pages:
            moved.compare_with(files.then.quoted.scan, session.plan.project.root)
    notes = [base_note, *files.doubts]
    unrecorded = len(set(comparison.unrecorded) - set(closure(session.nodes, nodes)))
    if unrecorded:
        notes.append(
            f"the store has no record of {plural(unrecorded, 'target')} left out, so a change to a file that"
            f" {'they read' if unrecorded > 1 else 'it reads'} without declaring it cannot be seen"
        )
    return Changes(base, nodes, notes)


def _find_base(revision: Revision) -> tuple[Revision, str]:
    """Return the commit to compare with, and a note that names it.

    The commit is the merge base, because what others have since added to the ref is not this branch's change.
    If there is no merge base, it is `revision` itself.
    """
    commit = merge_base(revision.top, revision.commit)
    if commit is None:
        cause = "this shallow clone shows" if is_shallow(revision.top) else "it has"
        return revision, f"compared with {revision} itself, since {cause} no merge base with HEAD"
    if commit == revision.commit:
        return revision, f"compared with {revision}"
    base = Revision(revision.top, commit, commit)
    return base, f"compared with {base}, the merge base of {revision.ref} and HEAD"


class _FileComparison:
    """A file comparison tells whether a file or a checkout differs from what `base` had.

    Whatever cannot be compared counts as different. `now` is the plan of the user's tree, and `then` is the
    plan of `base`, which is exported in `folder`.
    """

    def __init__(self, now: Plan, then: Plan, base: Revision, folder: Path) -> None:
        self.now = now
        self.then = then
        self.doubts: dict[str, None] = {}
        """The keys are notes on what could not be compared, in order and without repeats."""
        self._base = base
        self._folder = folder
        self._digests = Digests(lambda: then.memo("compared"))
        self.file_differs = cache(self._compare_file)
        self.checkout_differs = cache(self._compare_checkout)
        self._has_incomparable_file = cache(self._find_incomparable_file)
        self._listed = cache(_list_known_files)

    def cannot_compare(self, key: Key) -> bool:
        """Return whether `key` holds a file that the commit does not record, such as one that git ignores."""
        return any(map(self._has_incomparable_file, key.walk()))

    def is_in_repository(self, plan: Plan, path: Path) -> bool:
        """Return whether a path of either plan lies in the repository, and outside .arena/.

        The project may be a subdirectory of the repository, with pages beside it.
        """
        top = self._base.top if plan is self.now else self._folder
        return path.is_relative_to(top) and not path.is_relative_to(plan.project.state)

    def is_exported(self, path: Path) -> bool:
        """Return whether the export shows what the commit had at `path`."""
        return self._find_separate_checkout(path) is None and not self._leaves_repository(path)

    def _find_separate_checkout(self, path: Path) -> tuple[WorktreeFiles, Role] | None:
        """Return the worktree and role of the checkout that holds `path`, if no commit records its files."""
        for tree in self.now.trees.values():
            for role in ROLES:
                checkout = _select_checkout(tree, role)
                is_apart = checkout.pin or checkout.override or not path.is_relative_to(self._base.top)
                if is_apart and path.is_relative_to(checkout.path):
                    return tree, role
        return None

    def _compare_file(self, path: Path) -> bool:
        separate = self._find_separate_checkout(path)
        if separate:
            return self.checkout_differs(*separate)
        if self._leaves_repository(path):
            return self._count_as_changed(self.now.project.show(path), "it lies outside the repository")
        try:
            return self._digests.of(str(path)) != self._digests.of(str(self._locate_in_export(path)))
        except OSError:
            return True

    def _compare_checkout(self, tree: WorktreeFiles, role: Role) -> bool:
        """Return whether a checkout differs as a whole.

        This is False for a directory of the repository, since its files are compared one by one.
        """
        checkout = _select_checkout(tree, role)
        what = f"worktree {tree.name}"
        if checkout.override:
            return self._count_as_changed(what, f"{checkout.override} replaces it")
        before = self.then.trees.get(tree.name)
        if checkout.pin:
            if before is None or _select_checkout(before, role).pin != checkout.pin:
                return True
            if not checkout.absent and self._is_edited(tree, checkout):
                return self._count_as_changed(what, "it has edits")
            return False
        if checkout.absent:
            return self._count_as_changed(what, checkout.absent)
        if self._leaves_repository(checkout.path):
            return self._count_as_changed(what, "it lies outside the repository")
        if before and not _select_checkout(before, role).path.is_relative_to(self._folder):
            # The commit's plan would read today's files.
            return self._count_as_changed(
                what, f"its path in {self._base} is absolute, or leaves the repository"
            )
        if before and not self._locate_in_export(checkout.path).is_dir():
            return self._count_as_changed(what, f"{self._base} does not have its folder")
        return False

    def _is_edited(self, tree: WorktreeFiles, checkout: Checkout) -> bool:
        role: Role = "run" if checkout.path == tree.root else "quoted"
        slot = Slot(self.now.project.state.resolve(), tree.name, role)
        synced_digests = read_json(slot.digests(checkout.pin))
        if find_edits(checkout.path, synced_digests, synced_digests, tree.is_output):
            return True
        if role != "run":
            return False
        # A sync does not count an ignored file as an edit, but a target may have it among its inputs.
        return bool(find_unlisted_inputs(self.now, tree) - synced_digests.keys())

    def _find_incomparable_file(self, key: Key) -> bool:
        for part, content in key.parts.items():
            if part.startswith("file "):
                name = part.removeprefix("file ")
                worktree, _, file = name.partition(":")
                tree = self.now.trees[worktree]
                path = Path(tree.locate(file))
                if " -> " in content and self._leaves_repository(path):
                    return self._count_as_changed(name, "it links outside the repository")
                if file not in self._listed(tree) and self.file_differs(path):
                    return self._count_as_changed(name, "git ignores it")
        return False

    def _leaves_repository(self, path: Path) -> bool:
        """Return whether `path` lies outside the repository, or links outside it in the commit.

        In the export, an absolute symlink still points to today's file, so the two cannot be compared.
        """
        if not path.is_relative_to(self._base.top):
            return True
        return not Path(os.path.realpath(self._locate_in_export(path))).is_relative_to(self._folder)

    def _locate_in_export(self, path: Path) -> Path:
        return self._base.locate_in_export(path, self._folder)

    def _count_as_changed(self, what: str, why: str) -> bool:
        """Note why something cannot be compared, and return True."""
        self.doubts[f"{what} counts as changed: {why}"] = None
        return True


def _list_known_files(tree: WorktreeFiles) -> set[str]:
    """Return the files of a worktree and of its BUILD file's directory that git does not ignore."""
    files = set(tree.here_files())
    if not tree.absent:
        files.update(tree.files())
    return files


def _select_checkout(tree: WorktreeFiles, role: Role) -> Checkout:
    return tree.checkout.run if role == "run" else tree.checkout.quoted


class _NodeComparison:
    """A node comparison tells whether a node's result could differ from its result at the commit."""

    def __init__(self, session: Session, files: _FileComparison) -> None:
        self._session = session
        self._files = files
        self._now = files.now
        self._then = files.then
        self._keys_now = PortableKeys(self._now)
        self._keys_then = PortableKeys(self._then)
        self._nodes_then = self._then.nodes
        self._answers_then = Answers(self._then.workspace, Stamps(self._then.project.state / "stamps"))
        self.unrecorded: list[NodeId] = []
        """The store has no record of these nodes, so only their declared inputs were compared."""
        self._own_inputs_differ = cache(self._compare_inputs)
        self._site_differs = cache(self._compare_site)

    def differs(self, node_id: NodeId) -> bool:
        project = self._now.project
        if self._any_file_differs([project.site_file, project.accepted_file]):
            return True
        below = closure(self._now.nodes, [node_id])
        return any(map(self._own_inputs_differ, below)) or self._lost_a_quote(self._now.nodes[node_id])

    def find_changed_steps(self, selected: Sequence[NodeId], changed: Sequence[NodeId]) -> list[NodeId]:
        """Return the prepare steps that may now fail, and that none of `changed` needs.

        A step without `watches` reads files that are no input of its targets, such as a deleted example.
        """
        nodes = self._session.nodes
        needed = set(closure(nodes, changed, setup=True))
        steps: dict[NodeId, None] = {}
        for node_id in closure(nodes, selected):
            node = nodes[node_id]
            differing = []
            for step in closure(nodes, node.setup):
                if step not in needed and step not in steps and self._reads_a_changed_worktree(nodes[step]):
                    differing.append(step)
            if differing and not self._now.keys.cannot_run(node):
                steps |= dict.fromkeys(differing)
        return list(steps)

    def _reads_a_changed_worktree(self, step: Node) -> bool:
        tree = self._now.trees.get(step.worktree)
        if tree is None or FileSet(tree, "everything") not in step.inputs.files or is_fetched(tree):
            return False
        try:
            now = self._now.keys.of_files(FileSet(tree, "everything"))
            then = self._then.keys.of_files(FileSet(self._then.trees[tree.name], "everything"))
            return now.digest != then.digest
        except (KeyError, ArenaError, OSError):
            return True

    def _compare_inputs(self, node_id: NodeId) -> bool:
        """Return whether a node's own inputs differ, leaving aside the nodes that it needs."""
        node = self._now.nodes[node_id]
        before = self._nodes_then.get(node_id)
        if node.inputs.site and self._site_differs():
            return True
        if any(map(self._files.file_differs, node.inputs.pages)):
            return True
        if before and self._pages_differ(node, before):
            return True
        if not node.worktree or node.cache is CachePolicy.DERIVED:
            return False
        if quotes_of(node):
            return self._quoted_sources_differ(node, before)
        record = self._find_record(node)
        if record is None:
            return self._key_differs(node, before, is_traced=False)
        reads = reads_of_record(record)
        is_traced = not any(name.startswith(WHOLE_WORKTREE) for name in reads)
        return self._key_differs(node, before, is_traced) or self._read_a_changed_file(reads)

    def _quoted_sources_differ(self, node: Node, before: Node | None) -> bool:
        """Return whether a node's quotes, or the files that they come from, differ.

        The sources are compared instead of the node's key, since the export may lack the quoted checkout.
        """
        sources = [self._now.trees[node.worktree].build.path]
        for file_set in node.inputs.files:
            for path in file_set.paths:
                sources.append(file_set.tree.root / path)
        if any(map(self._files.file_differs, sources)):
            return True
        quotes_before = quotes_of(before) if before else ()
        return self._quotes_differ(quotes_of(node), quotes_before)

    def _pages_differ(self, node: Node, before: Node) -> bool:
        """Return whether a page was added to or removed from those whose blocks `node` checks."""
        return self._name_pages(self._now, node.inputs.pages) != self._name_pages(
            self._then, before.inputs.pages
        )

    def _name_pages(self, plan: Plan, pages: Iterable[Path]) -> set[str]:
        """Return the project-relative names of those of a plan's `pages` that lie in the repository."""
        return {plan.project.show(page) for page in pages if self._files.is_in_repository(plan, page)}

    def _key_differs(self, node: Node, before: Node | None, is_traced: bool) -> bool:
        plan = self._now
        files = self._files
        tree = plan.trees[node.worktree]
        if is_fetched(tree):
            names = with_needed_worktrees(plan, [tree.name])
        else:
            names = [tree.name, *(file_set.tree.name for file_set in node.inputs.files)]
        for name in dict.fromkeys(names):
            needed = plan.trees[name]
            if files.file_differs(needed.build.path) or files.checkout_differs(needed, "run"):
                return True
        if any(map(files.file_differs, scripts_of(plan, node))):
            return True
        try:
            now = self._keys_now.of(node, is_traced=is_traced)
            if files.cannot_compare(now):
                return True
            # The export has no pinned checkout, and so none of the artifacts that are generated there.
            if is_fetched(tree):
                return now.digest != self._keys_then.of_worktree(tree.name).digest
            return before is None or now.digest != self._keys_then.of(before, is_traced=is_traced).digest
        except (KeyError, ArenaError, OSError):
            return True  # Running the node will show what is wrong.

    def _find_record(self, node: Node) -> Record | None:
        """Return the record that tells what a node reads, if the store has one."""
        if not node.runs_code or node.cache is not CachePolicy.SHARED or self._now.keys.cannot_run(node):
            return None
        record = self._session.freshness.stored(node.id)
        if record is None:
            self.unrecorded.append(node.id)
        return record

    def _read_a_changed_file(self, reads: Reads) -> bool:
        answers = self._session.freshness.answers
        # A stale record does not show what the node would read now.
        if not answers.hold(reads):
            return True
        for question in map(Question.parse, reads):
            is_about_files = question.kind in (Ask.CONTENT, Ask.SIZE, Ask.TYPE, Ask.LISTING, Ask.MODULES)
            if not is_about_files or not is_in_project(question.subject):
                continue
            if self._answer_differs(question, reads[str(question)]):
                return True
        return False

    def _answer_differs(self, question: Question, today: str) -> bool:
        """Return whether the commit's answer to a question about a file may differ from `today`."""
        path = self._session.freshness.answers.locations.path_of(question.subject)
        if path is None:
            return True
        if not self._files.is_exported(Path(path)):
            return self._files.file_differs(Path(path))
        return self._answers_then.of(str(question)) != today

    def _lost_a_quote(self, node: Node) -> bool:
        """Return whether the commit had a quote of this artifact that no page has now."""
        artifact = artifact_of(node)
        if not (node.target and artifact and self._then.has_pages):
            return False
        # Quotes are matched to an artifact by path, so look the artifact up at its path in the export.
        exported = attrs.evolve(artifact, tree=self._then.trees[node.worktree])
        return not set(self._then.quoted.drift_of(exported)).issubset(node.needs)

    def _compare_site(self) -> bool:
        now = self._now
        then = self._then
        if not now.has_pages or not then.has_pages:
            return now.has_pages != then.has_pages
        return (
            self._any_file_differs([LOCK_FILE, *(build.label for build in now.project.builds.values())])
            or self._outline_site(now) != self._outline_site(then)
            or any(map(self._files.file_differs, now.quoted.scan.pages))
            or self._quotes_differ(now.quoted.scan.quotes, then.quoted.scan.quotes)
        )

    def _quotes_differ(self, now: Sequence[Quote], then: Sequence[Quote]) -> bool:
        differs = self._files.file_differs
        return (
            self._any_file_differs(filter(None, [self._now.project.site.quoted_snapshot]))
            or any(differs(quote.page) or differs(quote.path) for quote in now)
            # An unchanged page can quote something else if a renderer's settings or an including page
            # changed.
            or self._list_directives(self._now, now) != self._list_directives(self._then, then)
        )

    def _list_directives(self, plan: Plan, quotes: Iterable[Quote]) -> set[object]:
        directives: set[object] = set()
        for quote in quotes:
            if self._files.is_in_repository(plan, quote.page):
                page = plan.project.show(quote.page)
                directives.add((page, quote.line, quote.key, quote.selector, bool(quote.error)))
        return directives

    def _outline_site(self, plan: Plan) -> tuple[object, ...]:
        """Return a plan's worktrees, pages and artifacts' `runs`, without anything that a sync affects."""
        pages = self._name_pages(plan, plan.quoted.scan.pages)
        runs = set()
        for artifact in plan.artifacts.values():
            if not is_fetched(artifact.tree):
                runs.add((artifact.name, artifact.spec.runs, artifact.resolved_runs()))
        return set(plan.trees), pages, runs

    def _any_file_differs(self, paths: Iterable[str]) -> bool:
        return any(self._files.file_differs(self._now.project.root / path) for path in paths)
