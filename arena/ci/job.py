"""This module does what --shard, --changed-since, --against and --audit add before and after a run."""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from arena.ci.audit import audit
from arena.ci.base_checkout import resolve_revision
from arena.ci.baseline import label_failures
from arena.ci.changes import changed_since
from arena.ci.shards import Shard
from arena.engine.node import NodeId
from arena.report.model import Report
from arena.targets.session import Session
from arena.text import one_line


@attrs.frozen(kw_only=True)
class CiOptions:
    """These options hold the values of the flags with the same names."""

    shard: tuple[int, int] | None
    changed_since: str | None
    against: str | None
    rounds: int | None
    audit: bool
    jobs: int
    selection: Mapping[str, Any]
    """This maps each other flag that decides what a run checks to its value."""


class CiJob:
    """A CI job narrows a run's selection beforehand, and adds to its report afterwards.

    If a ref does not exist, the constructor raises ArenaError, before anything has run.
    """

    def __init__(self, session: Session, selected: Sequence[NodeId], options: CiOptions) -> None:
        self._session = session
        self._options = options
        self._baseline = None
        if options.against is not None:
            self._baseline = resolve_revision(session.plan.project, options.against, "--against")
        self._shard = None
        if options.shard:
            self._shard = Shard(session, *options.shard)
        self._notes: list[str] = []
        self._facts: dict[str, Any] = {}
        self._since: str | None = None
        self.selected = list(selected)
        """These are the nodes to run."""
        self.may_be_empty = ""
        """This says why an empty selection is not an error. If it is "", an empty selection is an error."""
        if self._shard and selected:
            self.selected = self._shard.select_share(selected)
            self.may_be_empty = f"{self._shard} is empty: there is nothing to run"
        if options.changed_since is not None:
            with session.records.secrets_hidden():
                self._select_changed(options.changed_since)

    def annotate(self, report: Report) -> Report:
        """Return the report with notes and facts that say how the selection came about."""
        notes = (*self._notes, *report.notes)
        facts = {**report.facts, **self._facts}
        report = attrs.evolve(report, notes=notes, facts=facts)
        if self._shard is None:
            return report
        selection = {
            **self._options.selection,
            "--changed-since": self._since,
            "--audit": self._options.audit,
        }
        return self._shard.with_manifest(report, self.selected, selection)

    def examine(self, report: Report) -> Report:
        """Return the report with the results of --against and --audit."""
        started = time.monotonic()
        session = self._session
        options = self._options
        with session.records.secrets_hidden():
            # The baseline runs first, while the machine is still in the state in which the failures happened.
            if self._baseline:
                report = label_failures(
                    report, session, self._baseline, _print_progress, rounds=options.rounds, jobs=options.jobs
                )
            if options.audit:
                report = audit(report, session, _print_progress)
        return attrs.evolve(report, seconds=report.seconds + time.monotonic() - started)

    def _select_changed(self, ref: str) -> None:
        """Narrow the selection to the nodes that have changed since `ref`."""
        revision = resolve_revision(self._session.plan.project, ref, "--changed-since")
        changes = changed_since(self._session, self.selected, revision)
        if self.selected:
            within = f" in {self._shard}" if self._shard else ""
            self.may_be_empty = f"nothing{within} has changed since {ref}: there is nothing to run"
        self.selected = changes.nodes
        self._notes = changes.notes
        self._since = changes.base.commit
        self._session.options = self._session.options._replace(since=changes.base.commit)
        self._facts["changed_since"] = {"ref": ref, "commit": changes.base.commit}


def _print_progress(progress: str) -> None:
    print(one_line(progress), file=sys.stderr, flush=True)
