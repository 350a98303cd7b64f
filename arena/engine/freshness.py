"""Whether each node would run, and why. Asking writes nothing."""

import threading
from collections.abc import Iterable, Mapping

from arena.engine.keys import Key, differences
from arena.engine.node import Acceptance, CachePolicy, Node, NodeId
from arena.engine.reads import Reads
from arena.engine.state import History, Stamps
from arena.engine.stores.records import Record, Records
from arena.engine.workspace import Workspace
from arena.errors import ArenaError, describe
from arena.result import Code, Result, Status, failed

_SHOWN_DIFFERENCES = 3
# Seconds that each worktree's thread has to itself. One that probes no tool is done by then, and threads
# that only stat files would slow each other down.
_HEAD_START = 0.01


class Freshness:
    def __init__(
        self,
        workspace: Workspace,
        nodes: Mapping[NodeId, Node],
        records: Records,
        history: History,
        acceptance: Acceptance,
    ) -> None:
        self.reads = Reads(workspace)
        self.stamps = Stamps(workspace.project.state / "stamps")
        self._workspace = workspace
        self._nodes = nodes
        self._records = records
        self._history = history
        self._acceptance = acceptance
        self._keys: dict[NodeId, Key | Result] = {}
        self._stored: dict[NodeId, Record | None] = {}
        self._hits: dict[NodeId, Result] = {}

    def look_up(self, ids: Iterable[NodeId]) -> None:
        """Key these nodes and fetch their records, all at once."""
        by_worktree: dict[str, list[NodeId]] = {}
        for node_id in ids:
            if self._nodes[node_id].cache is not CachePolicy.DERIVED:
                by_worktree.setdefault(self._nodes[node_id].worktree, []).append(node_id)
        # One thread for each worktree, since probing its tools is mostly waiting.
        threads = [
            threading.Thread(target=lambda group=group: list(map(self.key, group)), daemon=True)
            for group in by_worktree.values()
        ]
        for thread in threads:
            thread.start()
            thread.join(_HEAD_START)
        for thread in threads:
            thread.join()
        self._fetch([node_id for group in by_worktree.values() for node_id in group])

    def refresh_lookups(self, ids: Iterable[NodeId]) -> None:
        """Another arena may have run them while this one waited for their worktree."""
        self._fetch(ids)

    def key(self, node_id: NodeId) -> Key | Result:
        """Its key, or the result of a node that must not start."""
        if node_id not in self._keys:
            node, keys = self._nodes[node_id], self._workspace.keys
            try:
                key = keys.cannot_run(node) or (Key() if node.cache is CachePolicy.NEVER else keys.of(node))
            except Exception as error:
                key = as_failure(error)
            self._keys.setdefault(node_id, key)
        return self._keys[node_id]

    def stored(self, node_id: NodeId) -> Record | None:
        """The record under its key, whether or not that still holds."""
        if node_id not in self._stored:
            self._fetch([node_id])
        return self._stored.get(node_id)

    def hit(self, node_id: NodeId) -> Result | None:
        """Its stored pass, if that holds."""
        if (
            node_id not in self._hits
            and (record := self.stored(node_id))
            and not self._flaws(node_id, record)
        ):
            self._hits[node_id] = record.result
        return self._hits.get(node_id)

    def is_fresh(self, node_id: NodeId) -> bool:
        if self._nodes[node_id].cache is CachePolicy.SHARED:
            return self.hit(node_id) is not None
        return not self.why_stale(node_id)

    def why_stale(self, node_id: NodeId) -> str:
        """Empty for a node that would be skipped."""
        node, key = self._nodes[node_id], self.key(node_id)
        if isinstance(key, Result):
            return f"{key.status}: {key.reason}"
        if node.cache is CachePolicy.NEVER:
            return "it always runs"
        if node.cache is CachePolicy.SHARED:
            return "" if self.hit(node_id) else self._why_missed(node_id)
        if stale := next((need for need in node.needs if not self.is_fresh(need)), None):
            return f"{stale} must run first"
        return self.why_unstamped(node, key) if node.cache is CachePolicy.LOCAL else ""

    def why_unstamped(self, node: Node, key: Key) -> str:
        """Empty if a LOCAL node's stamp holds."""
        stale = self.stamps.why_stale(node.id, key.digest, node.needs)
        if not stale:
            stale = node.work.why_outdated(self.stamps.result(node.id))
        return stale or next(self.reads.changes(self.stamps.reads(node.id)), "")

    def changes(self, node_id: NodeId) -> list[str] | None:
        """What differs from its last pass, or None if it has had none here."""
        if (record := self.stored(node_id)) and (flaws := self._flaws(node_id, record)):
            return flaws
        before, key = self._history.last_pass(node_id), self.key(node_id)
        return None if before is None or isinstance(key, Result) else differences(before, key.all_parts())

    def _fetch(self, ids: Iterable[NodeId]) -> None:
        shared = (node_id for node_id in ids if self._nodes[node_id].cache is CachePolicy.SHARED)
        wanted = {key.digest: node_id for node_id in shared if isinstance(key := self.key(node_id), Key)}
        found = self._records.get_many(wanted) if wanted else {}
        self._stored.update({node_id: found.get(key) for key, node_id in wanted.items()})

    def _flaws(self, node_id: NodeId, record: Record) -> list[str]:
        """Why a record under the right key does not count."""
        node = self._nodes[node_id]
        if not record.siblings <= self._workspace.keys.siblings(node):
            return ["a file is gone that a prepare step without `watches` may have read"]
        result = record.result
        outdated = node.work.why_outdated(result)
        if outdated:
            return [outdated]
        if (
            result.status is Status.KNOWN
            and not self._acceptance.accept(node_id, node.work.present(result)).good
        ):
            return ["a failure that it had is no longer accepted"]
        return list(self.reads.changes(record.reads))

    def _why_missed(self, node_id: NodeId) -> str:
        changes = self.changes(node_id)
        if changes is None:
            return "the store has no pass under its key, and it has not passed in this checkout"
        if not changes:
            return "nothing changed since its last pass, but the record is gone: it failed or was forgotten"
        more = len(changes) - _SHOWN_DIFFERENCES
        return "; ".join(changes[:_SHOWN_DIFFERENCES]) + (f"; and {more} more" if more > 0 else "")


def as_failure(error: Exception) -> Result:
    """One node's trouble fails that node, and the others go on."""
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
