"""A session is one run of a plan: the engine's executor, with the findings that concern the whole site."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from arena.engine.executor import Executor
from arena.engine.node import CachePolicy, Node, NodeId, Options, closure
from arena.judge.accepted import BLOCK_CODES, Accepted
from arena.judge.ratchet import Ratchet, Review
from arena.result import BlockStatus, Finding, Result, Severity
from arena.run.secrets import Masker, find_credentials
from arena.targets.lend import Lend
from arena.targets.plan import Plan


class Session(Executor):
    """A session runs the nodes of `plan`. Commands and schedulers use it; work gets only a `Context`."""

    def __init__(
        self, plan: Plan, options: Options | None = None, *, scratch: Path | None = None, logs: str = "logs"
    ) -> None:
        options = options or Options()
        nodes = _without_preparing(plan) if options.no_prepare else plan.nodes
        if options.no_isolate:
            nodes = {node.id: _without_isolation(node) for node in nodes.values()}
        self.plan = plan
        self.ratchet = Ratchet(plan.project, self.task_of, strict=options.strict)
        super().__init__(plan.workspace, nodes, options, self.ratchet, scratch=scratch, logs=logs)

    @contextlib.contextmanager
    def locked(self, selected: Iterable[NodeId], waiting: Callable[[str], None]) -> Iterator[set[str]]:
        """Lock as the executor does, and then let each kind tidy the worktrees that have work."""
        ids = closure(self.nodes, selected)
        self._note_refused_pages(ids)
        with super().locked(ids, waiting) as starting:
            for kind in self.plan.kinds.values():
                is_skipped = kind.prepares and self.options.no_prepare
                if starting and not is_skipped:
                    for finding in kind.on_lock(self.plan, self.stamps, starting):
                        self.notes[str(finding)] = finding
            yield starting

    def predict_next_run(self, selected: Sequence[NodeId]) -> "Session | None":
        """Return the finished session of a run that would follow this one, or None if that would have work.

        Results that came from the cache are taken over. The others must now be found there.
        """
        following = Session(self.plan, self.options)
        wanted = set(closure(self.nodes, selected))
        following._note_refused_pages(wanted)
        for node in self.nodes.values():
            if node.id not in wanted:
                continue
            result = self.results[node.id]
            was_cached = result.cached and node.id not in self._executing
            only_reads = node.cache is CachePolicy.NEVER and not (node.runs_code or node.folder)
            if only_reads and node.inputs.pages and not node.needs:
                # Such a check remembers what it has found in each block.
                result = attrs.evolve(result, cached=True)
                was_cached = True
            if was_cached and all(following.results[need] is self.results[need] for need in node.needs):
                following.results[node.id] = result
                following.logs[node.id] = self.logs.get(node.id, "")
            elif not following.resolve_from_cache(node.id):
                if not (only_reads or node.cache is CachePolicy.DERIVED):
                    return None
                following.execute(node.id)
        return following if following.was_idle else None

    @property
    def findings(self) -> list[Finding]:
        """These findings concern the whole run and not one node. An error among them fails the run."""
        notes = [Finding(severity=Severity.NOTE, message=text) for text in self.records.troubles.values()]
        about_the_list = self.ratchet.report(self.review(self.ratchet)) if self.ratchet.entries else []
        warnings = self.ratchet.mark("", self.plan.project.warnings)
        return [*warnings, *about_the_list, *notes, *self.notes.values()]

    def review(self, ratchet: Ratchet) -> Review:
        """Compare an accepted list with what this run found. The task "" is the project itself."""
        found: dict[str, Sequence[Finding]] = {"": self.plan.project.warnings}
        checked = {""}
        for node_id, result in self.results.items():
            found[node_id] = result.findings
            if self._found_everything(node_id):
                checked.add(node_id)
        if ratchet.entries and self._saw_every_page():
            absent = {name for name, tree in self.plan.trees.items() if tree.absent}
            for entry in ratchet.entries:
                task = self.task_of(entry)
                if task and task not in self.nodes and entry.worktree not in absent:
                    found[task] = ()
                    checked.add(task)
        return ratchet.review(found, checked)

    def task_of(self, entry: Accepted) -> str:
        """Return the task that an accepted entry holds for. The entry of a renamed page task follows it."""
        node = self.plan.nodes.get(NodeId(entry.task))
        runs_no_page = node is not None and not node.inputs.pages
        if NodeId(entry.task).kind != "lend" or runs_no_page:
            return entry.task
        lends = self._lends_by_page.get((entry.worktree, entry.page), [])
        return lends[0] if len(lends) == 1 else entry.task

    @functools.cached_property
    def _lends_by_page(self) -> dict[tuple[str, str], list[NodeId]]:
        """Each worktree and page map to the lends that run blocks of that page."""
        lends = defaultdict(list)
        for node in self.plan.nodes.values():
            if isinstance(node.work, Lend):
                for page in node.inputs.pages:
                    lends[node.worktree, self.plan.project.show(page)].append(node.id)
        return lends

    def _found_everything(self, node_id: NodeId) -> bool:
        """Return whether a task ran far enough to have every finding that it could have."""
        node = self.nodes[node_id]
        result = self.results[node_id]
        if node_id in self.plan.partial:
            return False
        if node.cache is CachePolicy.DERIVED:
            # Had the lines of an unobserved block been watched, the task might have found one that never ran.
            is_unobserved = any(block.status is BlockStatus.UNOBSERVED for block in result.blocks)
            if is_unobserved or not all(self.results[need].good for need in node.needs):
                return False
        if result.good or result.code in BLOCK_CODES:
            return True
        return any(finding.code is result.code for finding in result.findings)

    def _saw_every_page(self) -> bool:
        """Return whether this run scanned every page. Only then is an entry with no task surely stale."""
        if not self.plan.has_pages:
            return True
        looked = any(self.nodes[node_id].inputs.site for node_id in self.results)
        return looked and all(unread.kind == "unmatched" for unread in self.plan.quoted.scan.unread)

    def _attempt(self, node: Node, before: Mapping[NodeId, Result]) -> Result:
        """Do the node's work, and mask every secret of the project in its result.

        Prepare steps and gates get all the caller's environment variables.
        """
        result = self._masker.mask_result(super()._attempt(node, before))
        return self._credential_masker.mask_logs(result)

    @functools.cached_property
    def _masker(self) -> Masker:
        return Masker(self.plan.secrets)

    @functools.cached_property
    def _credential_masker(self) -> Masker:
        return Masker(find_credentials())

    def _note_refused_pages(self, ids: Iterable[NodeId]) -> None:
        """Add a note for each unreadable page, unless the coverage task will report it as an error."""
        if not self.plan.has_pages:
            return
        for node_id in ids:
            node = self.nodes[node_id]
            if node.inputs.site and not node.worktree:
                return
        for unread in self.plan.quoted.scan.unread:
            if unread.kind == "refused":
                self.note(unread.pages, f"{unread}. Its quotes were not checked")


def _without_isolation(node: Node) -> Node:
    """Give a lend a different cache key, so that a pass which had the network never counts as isolated."""
    if not isinstance(node.work, Lend):
        return node
    return node._replace(inputs=node.inputs._replace(texts={**node.inputs.texts, "isolation": "off"}))


def _without_preparing(plan: Plan) -> dict[NodeId, Node]:
    """Return the plan's nodes, changed so that only a prepare step waits for a prepare step."""

    def drop_prepare_steps(ids: tuple[NodeId, ...]) -> tuple[NodeId, ...]:
        return tuple(node_id for node_id in ids if not plan.kinds[node_id.kind].prepares)

    nodes = {}
    for node in plan.nodes.values():
        if not plan.kinds[node.id.kind].prepares:
            node = node._replace(needs=drop_prepare_steps(node.needs), setup=drop_prepare_steps(node.setup))
        nodes[node.id] = node
    return nodes
