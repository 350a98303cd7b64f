"""This module says whether each node would run, and why. Asking writes nothing."""

import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping

from arena.engine.keys import Key, differences
from arena.engine.node import Acceptance, CachePolicy, Node, NodeId
from arena.engine.reads import WHOLE_WORKTREE, Answers, Question, merge_reads
from arena.engine.state import History, Stamps
from arena.engine.stores.records import Record, Records
from arena.engine.workspace import Workspace
from arena.errors import ArenaError, describe
from arena.result import Code, Result, Status, failed

_SHOWN_DIFFERENCES = 3
# Each worktree's thread runs alone for this many seconds before the next starts. A thread that probes no tool
# is done by then, and threads that only stat files would slow each other down.
_HEAD_START = 0.01


class Freshness:
    """`Freshness` keys the nodes of one run, and finds the records and stamps that still hold for them."""

    def __init__(
        self,
        workspace: Workspace,
        nodes: Mapping[NodeId, Node],
        records: Records,
        history: History,
        acceptance: Acceptance,
    ) -> None:
        self.stamps = Stamps(workspace.project.state / "stamps")
        self.answers = Answers(workspace, self.stamps)
        """These answers describe the files and programs as this run first saw them."""
        self._workspace = workspace
        self._nodes = nodes
        self._records = records
        self._history = history
        self._acceptance = acceptance
        self._keys: dict[NodeId, Key | Result] = {}
        self._hits: dict[NodeId, Record | None] = {}
        self._oldest_trusted = time.time() - workspace.project.site.cache.max_age

    def look_up(self, ids: Iterable[NodeId]) -> None:
        """Compute the cache keys of these nodes, and fetch all their records at once."""
        by_worktree: dict[str, list[NodeId]] = {}
        for node_id in ids:
            if self._nodes[node_id].cache is not CachePolicy.DERIVED:
                by_worktree.setdefault(self._nodes[node_id].worktree, []).append(node_id)
        # Each worktree gets a thread, since probing its tools is mostly waiting.
        threads = []
        keyed = []
        for group in by_worktree.values():
            thread = threading.Thread(target=self._key_all, args=[group], daemon=True)
            thread.start()
            thread.join(_HEAD_START)
            threads.append(thread)
            keyed += group
        for thread in threads:
            thread.join()
        self._fetch(keyed)

    def _key_all(self, ids: Iterable[NodeId]) -> None:
        for node_id in ids:
            self.key(node_id)

    def refresh_lookups(self, ids: Iterable[NodeId]) -> None:
        """Fetch these nodes' records again. Another arena may have run them while this one waited."""
        self._fetch(ids)

    def key(self, node_id: NodeId) -> Key | Result:
        """Return the node's key, or the result of a node that must not start."""
        if node_id not in self._keys:
            node = self._nodes[node_id]
            keys = self._workspace.keys
            try:
                key = keys.cannot_run(node) or (Key() if node.cache is CachePolicy.NEVER else keys.of(node))
            except Exception as error:
                key = as_failure(error)
            self._keys.setdefault(node_id, key)
        return self._keys[node_id]

    def holding_record(self, node_id: NodeId) -> Record | None:
        """Return the record under the node's key that is still valid, if there is one."""
        if node_id not in self._hits:
            self._fetch([node_id])
        return self._hits.get(node_id)

    def hit(self, node_id: NodeId) -> Result | None:
        """Return the node's stored pass, if one is still valid."""
        record = self.holding_record(node_id)
        return record.result if record else None

    def stored(self, node_id: NodeId) -> Record | None:
        """Return the node's valid record, or else the most recently used one under its key."""
        return self.holding_record(node_id) or next(self._candidates(node_id), None)

    def has_contradicting_record(self, node_id: NodeId) -> bool:
        """Return whether a record may say that the node passes on the files as they are."""
        answers = Answers(self._workspace, self.stamps)
        if self.holding_record(node_id) or not self._records.is_complete:
            return True
        return any(answers.hold(reads_of_record(record)) for record in self._candidates(node_id))

    def find_same_products(self, node_id: NodeId) -> Record | None:
        """Return a record whose run read nothing that differs today, now that its set-up has run again."""
        answers = Answers(self._workspace, self.stamps)
        for record in self._candidates(node_id):
            if record.products is None or self._why_untrusted(node_id, record):
                continue
            if answers.hold(record.reads) and answers.hold(record.products):
                return record
        return None

    def first_expiry(self) -> float:
        """Return when the first of the records that hold will be too old, in seconds since the epoch."""
        times = [record.prepared_at for record in self._hits.values() if record and record.prepared_at]
        return min(times, default=math.inf) + self._workspace.project.site.cache.max_age

    def has_expired(self, prepared_at: float | None) -> bool:
        return prepared_at is not None and prepared_at < self._oldest_trusted

    def is_fresh(self, node_id: NodeId) -> bool:
        if self._nodes[node_id].cache is CachePolicy.SHARED:
            return self.hit(node_id) is not None
        return not self.why_stale(node_id)

    def why_stale(self, node_id: NodeId) -> str:
        """Say why a node would run. Return "" if it would be skipped."""
        node = self._nodes[node_id]
        key = self.key(node_id)
        if isinstance(key, Result):
            return f"{key.status}: {key.reason}"
        if node.cache is CachePolicy.NEVER:
            return "it always runs"
        if node.cache is CachePolicy.SHARED:
            return "" if self.hit(node_id) else self._why_missed(node_id)
        for need in node.needs:
            if not self.is_fresh(need):
                return f"{need} must run first"
        if node.cache is CachePolicy.LOCAL:
            return self.why_unstamped(node, key)
        return ""

    def why_unstamped(self, node: Node, key: Key) -> str:
        """Say why a LOCAL node's stamp does not hold. Return "" if it does."""
        stale = self.stamps.why_stale(node.id, key.digest, node.needs)
        if not stale:
            stale = node.work.why_outdated(self.stamps.result(node.id))
        if not stale and node.inputs.expires and self.has_expired(self.stamps.written_at(node.id)):
            stale = "it last ran longer ago than [cache] max_age"
        return stale or next(self.answers.describe_changes(self.stamps.reads(node.id)), "")

    def changes(self, node_id: NodeId) -> list[str] | None:
        """Return what differs from the node's last pass, or None if it has had none here."""
        record = self.stored(node_id)
        flaws = self._flaws(node_id, record) if record else []
        if flaws:
            return flaws
        before = self._history.last_pass(node_id)
        key = self.key(node_id)
        if before is None or isinstance(key, Result):
            return None
        return differences(before, key.all_parts())

    def _fetch(self, ids: Iterable[NodeId]) -> None:
        wanted: dict[str, NodeId] = {}
        for node_id in ids:
            key = self.key(node_id) if self._nodes[node_id].cache is CachePolicy.SHARED else None
            if isinstance(key, Key):
                wanted[key.digest] = node_id

        def holds(digest: str, record: Record) -> bool:
            if self._why_untrusted(wanted[digest], record):
                return False
            return self.answers.hold(record.reads) and self.answers.hold(record.setup_reads)

        found = self._records.find_many(wanted, holds) if wanted else {}
        for digest, node_id in wanted.items():
            self._hits[node_id] = found.get(digest)

    def _candidates(self, node_id: NodeId) -> Iterator[Record]:
        self.holding_record(node_id)
        key = self.key(node_id)
        if isinstance(key, Key):
            yield from self._records.candidates(key.digest, node_id)

    def _why_untrusted(self, node_id: NodeId, record: Record) -> str:
        """Say why a record does not count, whatever its reads are."""
        work = self._nodes[node_id].work
        result = record.result
        if self.has_expired(record.prepared_at):
            return "its prepare steps ran longer ago than [cache] max_age"
        if result.status is Status.KNOWN and not self._acceptance.accept(node_id, work.present(result)).good:
            return "a failure that it had is no longer accepted"
        return work.why_outdated(result)

    def _flaws(self, node_id: NodeId, record: Record) -> list[str]:
        """Return the reasons why a record under the right key does not count."""
        untrusted = self._why_untrusted(node_id, record)
        if untrusted:
            return [untrusted]
        flaws: list[str] = []
        for reads in (record.reads, record.setup_reads):
            for question in self.answers.changed(reads):
                named = self._name_changed_files(question, reads[question])
                flaws += named or self.answers.describe_changes({question: reads[question]})
        return list(dict.fromkeys(flaws))

    def _name_changed_files(self, question: str, before: str) -> list[str]:
        """Return the files that differ behind a question about a whole worktree, if the history has them."""
        if not question.startswith(WHOLE_WORKTREE):
            return []
        parts = self._history.parts_of(before.removeprefix("sha256:"))
        if parts is None:
            return []
        return differences(parts, self.answers.key_of_files(Question.parse(question)).all_parts())

    def _why_missed(self, node_id: NodeId) -> str:
        changes = self.changes(node_id)
        if changes is None:
            return "the store has no pass under its key, and it has not passed in this checkout"
        if not changes:
            return "nothing changed since its last pass, but the record is gone: it failed or was forgotten"
        more = len(changes) - _SHOWN_DIFFERENCES
        shown = changes[:_SHOWN_DIFFERENCES]
        if more > 0:
            shown.append(f"and {more} more")
        return "; ".join(shown)


def reads_of_record(record: Record) -> dict[str, str]:
    """Return what a record's run and its set-up read."""
    return merge_reads([record.reads, record.setup_reads])


def as_failure(error: Exception) -> Result:
    """Return the result of a node whose work raised `error`. Only that node fails, and the others go on."""
    if isinstance(error, ArenaError):
        return failed(Code.ERROR, " ".join(error.problems))
    if isinstance(error, OSError):
        return failed(Code.ERROR, describe(error))
    import traceback

    from arena.process import KeeperGone

    if isinstance(error, KeeperGone):
        return failed(Code.INTERRUPTED, str(error))
    trace = "".join(traceback.format_exception(error))
    return failed(Code.ERROR, f"a bug in the arena: {error!r}", output=trace)
