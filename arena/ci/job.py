"""What `arena run` does around the graph for --shard, --changed-since, --against and --audit."""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from arena.ci.audit import audit
from arena.ci.base_checkout import resolve
from arena.ci.baseline import against
from arena.ci.changes import changed_since
from arena.ci.shards import Shard
from arena.engine.node import NodeId
from arena.report.model import Report
from arena.targets.session import Session
from arena.text import one_line


@attrs.frozen(kw_only=True)
class Request:
    """The flags of the same names."""

    shard: tuple[int, int] | None
    changed_since: str | None
    against: str | None
    rounds: int | None
    audit: bool
    jobs: int
    selection: Mapping[str, Any]
    """The other arguments that decide what a run checks, by flag."""


class Job:
    """`selected` is what to run, and `may_be_empty` why it is right if that is nothing.

    A ref that does not exist raises ArenaError here, before anything has run.
    """

    def __init__(self, session: Session, selected: Sequence[NodeId], request: Request) -> None:
        self._session, self._request = session, request
        project = session.plan.project
        self._baseline = None if request.against is None else resolve(project, request.against, "--against")
        self._shard = Shard(session, *request.shard) if request.shard else None
        self._notes: list[str] = []
        self._facts: dict[str, Any] = {}
        self._since: str | None = None
        self.selected = list(selected)
        self.may_be_empty = ""
        if self._shard and selected:
            self.selected = self._shard.part_of(selected)
            self.may_be_empty = f"{self._shard} is empty: there is nothing to run"
        if request.changed_since is not None:
            with session.records.secrets_hidden():
                self._keep_changed(request.changed_since)

    def annotate(self, report: Report) -> Report:
        """Say how the selection came about."""
        notes, facts = (*self._notes, *report.notes), {**report.facts, **self._facts}
        report = attrs.evolve(report, notes=notes, facts=facts)
        if self._shard is None:
            return report
        selection = {
            **self._request.selection,
            "--changed-since": self._since,
            "--audit": self._request.audit,
        }
        return self._shard.with_manifest(report, self.selected, selection)

    def examine(self, report: Report) -> Report:
        """The baseline goes first, while the machine is still as the failures found it."""
        started, request = time.monotonic(), self._request
        with self._session.records.secrets_hidden():
            if self._baseline:
                report = against(
                    report, self._session, self._baseline, _say, rounds=request.rounds, jobs=request.jobs
                )
            if request.audit:
                report = audit(report, self._session, _say)
        return attrs.evolve(report, seconds=report.seconds + time.monotonic() - started)

    def _keep_changed(self, ref: str) -> None:
        changes = changed_since(
            self._session, self.selected, resolve(self._session.plan.project, ref, "--changed-since")
        )
        if self.selected:
            within = f" in {self._shard}" if self._shard else ""
            self.may_be_empty = f"nothing{within} has changed since {ref}: there is nothing to run"
        self.selected, self._notes, self._since = changes.nodes, changes.notes, changes.base.commit
        self._session.options = self._session.options._replace(since=changes.base.commit)
        self._facts["changed_since"] = {"ref": ref, "commit": changes.base.commit}


def _say(progress: str) -> None:
    print(one_line(progress), file=sys.stderr, flush=True)
