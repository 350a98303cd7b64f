"""`--changed-since`: the nodes that could come out otherwise than at another commit.

The commit is exported and planned, and each node's key is compared with its own there. So the rules for who
owns a file are the cache's, and it makes no difference whether an edit is committed, staged or untracked.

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
from arena.ci.key import ROLES, PortableKeys, is_fetched, reach, unlisted_inputs
from arena.ci.scratch import scratch_folder, why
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
    base: Revision
    nodes: list[NodeId]
    notes: list[str]
    """What was compared, and what was selected because it could not be."""


def changed_since(session: Session, selected: Sequence[NodeId], revision: Revision) -> Changes:
    base, how = _base(revision)
    with scratch_folder() as folder:
        try:
            export(base.top, base.commit, folder)
            root = base.counterpart(session.plan.project.root, folder)
            if find_root(root) != root and not session.plan.project.is_inferred:
                raise ArenaError("it has no arena")
            difference = _Difference(session.plan, load_plan(root), base, folder)
            comparison = _Comparison(session, difference)
        except (ArenaError, OSError) as error:
            doubt = f"everything counts as changed, since {base} cannot be planned: {why(error)}"
            return Changes(base, list(selected), [how, doubt])
        nodes = [name for name in selected if comparison.differs(name)]
        nodes += comparison.steps_left_over(selected, nodes)
        if NodeId("coverage") in nodes and difference.then.has_pages:
            moved.compare_with(difference.then.quoted.scan, session.plan.project.root)
    notes = [how, *difference.doubts]
    if unrecorded := len({*comparison.unrecorded} - {*closure(session.nodes, nodes)}):
        notes.append(
            f"the store has no record of {plural(unrecorded, 'target')} left out, so a change to a file that"
            f" {'they read' if unrecorded > 1 else 'it reads'} without declaring it cannot be seen"
        )
    return Changes(base, nodes, notes)


def _base(revision: Revision) -> tuple[Revision, str]:
    """What others have added to the ref since this branch left it is not this branch's change."""
    commit = merge_base(revision.top, revision.commit)
    if commit is None:
        cause = "this shallow clone shows" if is_shallow(revision.top) else "it has"
        return revision, f"compared with {revision} itself, since {cause} no merge base with HEAD"
    if commit == revision.commit:
        return revision, f"compared with {revision}"
    base = Revision(revision.top, commit, commit)
    return base, f"compared with {base}, the merge base of {revision.ref} and HEAD"


class _Difference:
    """Whether a file or a checkout differs from what `base` had. What cannot be told counts as different.

    `then` is the plan of `base`, which is exported in `folder`.
    """

    def __init__(self, now: Plan, then: Plan, base: Revision, folder: Path) -> None:
        self.now, self.then = now, then
        self.doubts: dict[str, None] = {}
        """What could not be told, each once."""
        self._base, self._folder = base, folder
        self._digests = Digests(lambda: then.memo("compared"))
        self.of_file = cache(self._compare_file)
        self.of_checkout = cache(self._compare_checkout)
        self._is_doubtful = cache(self._doubt_files)
        self._listed = cache(lambda tree: {*tree.here_files(), *(() if tree.absent else tree.files())})

    def cannot_compare(self, key: Key) -> bool:
        """Whether a key holds a file of which the commit knows nothing."""
        return any(map(self._is_doubtful, key.walk()))

    def is_in_repository(self, plan: Plan, path: Path) -> bool:
        """For a path of either plan. The project may be a subfolder, with pages beside it."""
        top = self._base.top if plan is self.now else self._folder
        return path.is_relative_to(top) and not path.is_relative_to(plan.project.state)

    def is_exported(self, path: Path) -> bool:
        """Return whether the export shows what the commit had at `path`."""
        return self._separate_checkout(path) is None and not self._leaves(path)

    def _separate_checkout(self, path: Path) -> tuple[WorktreeFiles, Role] | None:
        """Return the checkout that holds `path`, if that is no part of the repository's commits."""
        for tree in self.now.trees.values():
            for role in ROLES:
                checkout = _checkout(tree, role)
                is_apart = checkout.pin or checkout.override or not path.is_relative_to(self._base.top)
                if is_apart and path.is_relative_to(checkout.path):
                    return tree, role
        return None

    def _compare_file(self, path: Path) -> bool:
        separate = self._separate_checkout(path)
        if separate:
            return self.of_checkout(*separate)
        if self._leaves(path):
            return self._doubt(self.now.project.show(path), "it lies outside the repository")
        try:
            return self._digests.of(str(path)) != self._digests.of(str(self._counterpart(path)))
        except OSError:
            return True

    def _compare_checkout(self, tree: WorktreeFiles, role: Role) -> bool:
        """As a whole. A folder of the repository is False here, since its files are compared one by one."""
        checkout, what = _checkout(tree, role), f"worktree {tree.name}"
        if checkout.override:
            return self._doubt(what, f"{checkout.override} replaces it")
        before = self.then.trees.get(tree.name)
        if checkout.pin:
            if before is None or _checkout(before, role).pin != checkout.pin:
                return True
            return (
                not checkout.absent and self._is_edited(tree, checkout) and self._doubt(what, "it has edits")
            )
        if checkout.absent:
            return self._doubt(what, checkout.absent)
        if self._leaves(checkout.path):
            return self._doubt(what, "it lies outside the repository")
        if before and not _checkout(before, role).path.is_relative_to(self._folder):
            # The commit's plan would read today's files.
            return self._doubt(what, f"its path in {self._base} is absolute, or leaves the repository")
        if before and not self._counterpart(checkout.path).is_dir():
            return self._doubt(what, f"{self._base} does not have its folder")
        return False

    def _is_edited(self, tree: WorktreeFiles, checkout: Checkout) -> bool:
        role: Role = "run" if checkout.path == tree.root else "quoted"
        made = read_json(Slot(self.now.project.state.resolve(), tree.name, role).digests(checkout.pin))
        if find_edits(checkout.path, made, made, tree.is_output):
            return True
        # To a sync an ignored file is no edit, but a target may have it among its inputs.
        named = unlisted_inputs(self.now, tree) if role == "run" else set()
        return bool(named - made.keys())

    def _doubt_files(self, key: Key) -> bool:
        for part, content in key.parts.items():
            if part.startswith("file "):
                worktree, _, file = (name := part.removeprefix("file ")).partition(":")
                tree = self.now.trees[worktree]
                path = Path(tree.locate(file))
                if " -> " in content and self._leaves(path):
                    return self._doubt(name, "it links outside the repository")
                if file not in self._listed(tree) and self.of_file(path):
                    return self._doubt(name, "git ignores it")
        return False

    def _leaves(self, path: Path) -> bool:
        """An absolute link leads to today's file from the export too."""
        if not path.is_relative_to(self._base.top):
            return True
        return not Path(os.path.realpath(self._counterpart(path))).is_relative_to(self._folder)

    def _counterpart(self, path: Path) -> Path:
        return self._base.counterpart(path, self._folder)

    def _doubt(self, what: str, why: str) -> bool:
        self.doubts[f"{what} counts as changed: {why}"] = None
        return True


def _checkout(tree: WorktreeFiles, role: Role) -> Checkout:
    return tree.checkout.run if role == "run" else tree.checkout.quoted


class _Comparison:
    """Whether a node could come out otherwise than at the commit."""

    def __init__(self, session: Session, difference: _Difference) -> None:
        self._session = session
        self._difference = difference
        self._now, self._then = now, then = difference.now, difference.then
        self._keys_now, self._keys_then = PortableKeys(now), PortableKeys(then)
        self._nodes_then = then.nodes
        self._answers_then = Answers(then.workspace, Stamps(then.project.state / "stamps"))
        self.unrecorded: list[NodeId] = []
        """The nodes that count as unchanged by their declared inputs alone."""
        self._own_inputs_differ = cache(self._compare_inputs)
        self._site_differs = cache(self._compare_site)

    def differs(self, node_id: NodeId) -> bool:
        project = self._now.project
        if self._any_file_differs([project.site_file, project.accepted_file]):
            return True
        below = closure(self._now.nodes, [node_id])
        return any(map(self._own_inputs_differ, below)) or self._lost_a_quote(self._now.nodes[node_id])

    def steps_left_over(self, selected: Sequence[NodeId], changed: Sequence[NodeId]) -> list[NodeId]:
        """The prepare steps that may now fail, and that none of `changed` needs.

        A step without `watches` reads files that are no input of its targets, such as a deleted example.
        """
        nodes = self._session.nodes
        needed = {*closure(nodes, changed, setup=True)}
        steps: dict[NodeId, None] = {}
        for node in map(nodes.__getitem__, closure(nodes, selected)):
            others = (each for each in closure(nodes, node.setup) if each not in needed and each not in steps)
            differing = [each for each in others if self._reads_a_changed_worktree(nodes[each])]
            if differing and not self._now.keys.cannot_run(node):
                steps |= dict.fromkeys(differing)
        return list(steps)

    def _reads_a_changed_worktree(self, step: Node) -> bool:
        tree = self._now.trees.get(step.worktree)
        if tree is None or FileSet(tree, "everything") not in step.inputs.files or is_fetched(tree):
            return False
        try:
            plans = (self._now, self._then)
            now, then = (plan.keys.of_files(FileSet(plan.trees[tree.name], "everything")) for plan in plans)
            return now.digest != then.digest
        except (KeyError, ArenaError, OSError):
            return True

    def _compare_inputs(self, node_id: NodeId) -> bool:
        node, before = self._now.nodes[node_id], self._nodes_then.get(node_id)
        inputs, of_file = node.inputs, self._difference.of_file
        if inputs.site and self._site_differs():
            return True
        if any(map(of_file, inputs.pages)) or (before and self._pages_differ(node, before)):
            return True
        if not node.worktree or node.cache is CachePolicy.DERIVED:
            return False
        if not quotes_of(node):
            record = self._record_of(node)
            is_traced = record is not None and not any(
                name.startswith(WHOLE_WORKTREE) for name in reads_of_record(record)
            )
            if self._key_differs(node, before, is_traced):
                return True
            return record is not None and self._read_a_changed_file(reads_of_record(record))
        # What a quote shows may come from a checkout that the export lacks, so compare its sources instead.
        files = [self._now.trees[node.worktree].build.path]
        files += [each.tree.root / path for each in inputs.files for path in each.paths]
        return any(map(of_file, files)) or self._quotes_differ(
            quotes_of(node), quotes_of(before) if before else ()
        )

    def _pages_differ(self, node: Node, before: Node) -> bool:
        """Whether a page has come or gone among those whose blocks it checks."""
        now, then = (
            {plan.project.show(page) for page in pages if self._difference.is_in_repository(plan, page)}
            for plan, pages in ((self._now, node.inputs.pages), (self._then, before.inputs.pages))
        )
        return now != then

    def _key_differs(self, node: Node, before: Node | None, is_traced: bool) -> bool:
        plan, difference = self._now, self._difference
        tree = plan.trees[node.worktree]
        names = (
            reach(plan, [tree.name])
            if is_fetched(tree)
            else [tree.name, *(it.tree.name for it in node.inputs.files)]
        )
        needed = map(plan.trees.__getitem__, dict.fromkeys(names))
        if any(difference.of_file(each.build.path) or difference.of_checkout(each, "run") for each in needed):
            return True
        if any(map(difference.of_file, scripts_of(plan, node))):
            return True
        try:
            now = self._keys_now.of(node, is_traced=is_traced)
            if difference.cannot_compare(now):
                return True
            # The export has no pinned checkout, and so none of the artifacts that are generated there.
            if is_fetched(tree):
                return now.digest != self._keys_then.whole(tree.name).digest
            return before is None or now.digest != self._keys_then.of(before, is_traced=is_traced).digest
        except (KeyError, ArenaError, OSError):
            return True  # Running it will tell what is wrong.

    def _record_of(self, node: Node) -> Record | None:
        """Return the record that tells what a node reads, if the store has one."""
        if not node.runs_code or node.cache is not CachePolicy.SHARED or self._now.keys.cannot_run(node):
            return None
        record = self._session.freshness.stored(node.id)
        if record is None:
            self.unrecorded.append(node.id)
        return record

    def _read_a_changed_file(self, reads: Reads) -> bool:
        answers = self._session.freshness.answers
        # A record that no longer holds does not tell what the node would read now.
        if not answers.hold(reads):
            return True
        for question in map(Question.parse, reads):
            is_about_files = question.kind in (Ask.CONTENT, Ask.SIZE, Ask.TYPE, Ask.LISTING, Ask.MODULES)
            if (
                is_about_files
                and is_in_project(question.subject)
                and self._answer_differs(question, reads[str(question)])
            ):
                return True
        return False

    def _answer_differs(self, question: Question, today: str) -> bool:
        """Return whether the commit may answer a question about the project's files otherwise."""
        path = self._session.freshness.answers.locations.path_of(question.subject)
        if path is None:
            return True
        if not self._difference.is_exported(Path(path)):
            return self._difference.of_file(Path(path))
        return self._answers_then.of(str(question)) != today

    def _lost_a_quote(self, node: Node) -> bool:
        artifact = artifact_of(node)
        if not (node.target and artifact and self._then.has_pages):
            return False
        # Quotes are joined to an artifact by path, so ask for it where the export has it.
        exported = attrs.evolve(artifact, tree=self._then.trees[node.worktree])
        return not {*self._then.quoted.drift_of(exported)} <= {*node.needs}

    def _compare_site(self) -> bool:
        now, then = self._now, self._then
        if not now.has_pages or not then.has_pages:
            return now.has_pages != then.has_pages
        return (
            self._any_file_differs([LOCK_FILE, *(build.label for build in now.project.builds.values())])
            or self._outline(now) != self._outline(then)
            or any(map(self._difference.of_file, now.quoted.scan.pages))
            or self._quotes_differ(now.quoted.scan.quotes, then.quoted.scan.quotes)
        )

    def _quotes_differ(self, now: Sequence[Quote], then: Sequence[Quote]) -> bool:
        differs = self._difference.of_file
        return (
            self._any_file_differs(filter(None, [self._now.project.site.quoted_snapshot]))
            or any(differs(quote.page) or differs(quote.path) for quote in now)
            # A renderer's settings, or the page that includes it, can make the same page quote otherwise.
            or self._directives(self._now, now) != self._directives(self._then, then)
        )

    def _directives(self, plan: Plan, quotes: Iterable[Quote]) -> set[object]:
        own = (quote for quote in quotes if self._difference.is_in_repository(plan, quote.page))
        return {(plan.project.show(q.page), q.line, q.key, q.selector, bool(q.error)) for q in own}

    def _outline(self, plan: Plan) -> tuple[object, ...]:
        """The worktrees, the pages and what runs, as far as no sync has a say in them."""
        pages = (page for page in plan.quoted.scan.pages if self._difference.is_in_repository(plan, page))
        local = (artifact for artifact in plan.artifacts.values() if not is_fetched(artifact.tree))
        runs = {(artifact.name, artifact.spec.runs, artifact.resolved_runs()) for artifact in local}
        return {*plan.trees}, set(map(plan.project.show, pages)), runs

    def _any_file_differs(self, paths: Iterable[str]) -> bool:
        return any(self._difference.of_file(self._now.project.root / path) for path in paths)
