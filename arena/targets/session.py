"""One run of a plan: the engine's executor, with the findings that concern the whole site."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from arena.engine.executor import Executor
from arena.engine.node import CachePolicy, Node, NodeId, Options, closure
from arena.judge.ratchet import BLOCK_CODES, Accepted, Ratchet
from arena.judge.waivers import find_stale
from arena.result import BlockStatus, Finding, Severity
from arena.targets.plan import Plan


class Session(Executor):
    """Runs the nodes of `plan`. Commands and schedulers use it; a node's work gets only a `Context`."""

    def __init__(
        self, plan: Plan, options: Options | None = None, *, scratch: Path | None = None, logs: str = "logs"
    ) -> None:
        options = options or Options()
        nodes = _without_preparing(plan) if options.no_prepare else plan.nodes
        self.plan = plan
        self.ratchet = Ratchet(plan.project, strict=options.strict)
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

    @property
    def findings(self) -> list[Finding]:
        """Those that concern the run and not one node. An error among them fails the run."""
        notes = [Finding(severity=Severity.NOTE, message=text) for text in self.records.troubles.values()]
        examined, needed = self._review_accepted()
        file = self.ratchet.file
        stale = find_stale(
            (entry.waiver(file) for entry in examined), (entry.waiver(file) for entry in needed)
        )
        return [*self.ratchet.mark("", self.plan.project.warnings), *stale, *notes, *self.notes.values()]

    def checked(self) -> dict[str, Sequence[Finding]]:
        """The findings of each task that ran far enough to find all there are. "" is the project itself."""
        found: dict[str, Sequence[Finding]] = {"": self.plan.project.warnings}
        for node_id, result in self.results.items():
            if (node := self.nodes[node_id]).cache is CachePolicy.DERIVED and (
                not all(self.results[need].good for need in node.needs)
                or any(block.status is BlockStatus.UNOBSERVED for block in result.blocks)
            ):
                continue  # With all its lines watched, it might have found that one never ran.
            is_own_failure = result.code in BLOCK_CODES or any(
                finding.code is result.code for finding in result.findings
            )
            if result.good or is_own_failure:
                found[node_id] = result.findings
        return found

    def stale_accepted(self) -> list[Accepted]:
        """The entries of accepted.toml whose place this run checked, and did not find them there."""
        examined, needed = self._review_accepted()
        return list((Counter(examined) - Counter(needed)).elements())

    def _review_accepted(self) -> tuple[list[Accepted], list[Accepted]]:
        """Return the accepted entries whose task this run checked, and those that are still needed."""
        if not self.ratchet.entries:
            return [], []
        found = self.checked()
        if self._saw_every_page():
            absent = {name for name, tree in self.plan.trees.items() if tree.absent}
            entries = (entry for entry in self.ratchet.entries if entry.worktree not in absent)
            found |= {entry.task: () for entry in entries if entry.task and entry.task not in self.nodes}
        examined = [entry for entry in self.ratchet.entries if entry.task in found]
        return examined, list(self.ratchet.needed(found))

    def _saw_every_page(self) -> bool:
        """Return whether this run scanned every page. Only then is an entry with no task surely stale."""
        if not self.plan.has_pages:
            return True
        looked = any(self.nodes[node_id].inputs.site for node_id in self.results)
        return looked and all(unread.kind == "unmatched" for unread in self.plan.quoted.scan.unread)

    def _note_refused_pages(self, ids: Iterable[NodeId]) -> None:
        """Add a note for each unreadable page, unless the coverage task will report it as an error."""
        if self.plan.has_pages and not any(
            self.nodes[each].inputs.site and not self.nodes[each].worktree for each in ids
        ):
            for unread in self.plan.quoted.scan.unread:
                if unread.kind == "refused":
                    self.note(unread.pages, f"{unread}. Its quotes were not checked")


def _without_preparing(plan: Plan) -> dict[NodeId, Node]:
    """The plan's nodes, of which none waits for a prepare step, but for other prepare steps."""

    def kept(ids: tuple[NodeId, ...]) -> tuple[NodeId, ...]:
        return tuple(each for each in ids if not plan.kinds[each.kind].prepares)

    return {
        node.id: node._replace(needs=kept(node.needs), setup=kept(node.setup)) if kept((node.id,)) else node
        for node in plan.nodes.values()
    }
