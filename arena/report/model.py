"""What a run found, whether that is a pass, and the causes of its failures."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs

from arena.engine.node import CachePolicy, NodeId
from arena.result import BlockResult, Code, Finding, Result, Severity, Status, not_run
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of

VERDICT = "arena"
"""The kind of node that gives the verdict on an artifact."""
_NO_GIT = "git is not installed, so a file that .gitignore matches is no input even if git tracks it"


class Entry(NamedTuple):
    """One node and its result."""

    name: NodeId
    result: Result
    log: str | None = None
    """Relative to the project root."""
    selected: bool = True
    """False for a node that ran only because another needed it."""
    parts: tuple[NodeId, ...] = ()
    """For a verdict, the nodes whose results it combines. The first is the one that ran the example."""
    runs_code: bool = False

    @property
    def label(self) -> str:
        return label(self.name)


def label(node: NodeId) -> str:
    """An artifact goes by its own name, and any other node by its task's."""
    return node.name if node.kind == VERDICT else node


@attrs.frozen(kw_only=True, slots=False)
class Report:
    entries: tuple[Entry, ...] = ()
    problems: tuple[str, ...] = ()
    """What fails the run although no node did."""
    notes: tuple[str, ...] = ()
    """Remarks on how the run was made, such as what it was compared with."""
    findings: tuple[Finding, ...] = ()
    """Those of the run and of no node. Each error among them is in `problems` too."""
    blocks: tuple[BlockResult, ...] | None = None
    """One for each code block, in the order of `Scan.blocks`. None if the project has no pages."""
    seconds: float = 0.0
    facts: Mapping[str, Any] = attrs.field(factory=dict)
    """JSON that is added to the report's top level."""

    @property
    def selected(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.selected]

    @property
    def ok(self) -> bool:
        return not self.problems and all(entry.result.status is not Status.FAILED for entry in self.entries)

    @cached_property
    def by_name(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.entries}

    def findings_of(self, entry: Entry) -> list[Finding]:
        """Its own, and those of its parts."""
        parts = (self.by_name[name] for name in entry.parts if name in self.by_name)
        return list(dict.fromkeys(found for each in (entry, *parts) for found in each.result.findings))

    def all_findings(self, severity: Severity) -> list[Finding]:
        """Of the run and of every node. What several nodes found is there once."""
        every = (*self.findings, *(found for entry in self.entries for found in entry.result.findings))
        return list(dict.fromkeys(found for found in every if found.severity is severity))

    @property
    def warnings(self) -> list[Finding]:
        """Those that are not accepted."""
        return [found for found in self.all_findings(Severity.WARNING) if not found.accepted]

    @property
    def accepted(self) -> list[Finding]:
        return [found for severity in Severity for found in self.all_findings(severity) if found.accepted]


def entry_of(session: Session, name: NodeId, *, selected: bool = True) -> Entry:
    node = session.nodes[name]
    result = session.results.get(name) or not_run(Code.INTERRUPTED, "the run ended before it did")
    parts = node.needs if node.cache is CachePolicy.DERIVED else ()
    return Entry(name, result, session.logs.get(name) or None, selected, parts, node.runs_code)


def report_of(
    session: Session, selected: Sequence[NodeId], *, seconds: float, may_be_empty: str = ""
) -> Report:
    """`may_be_empty` says why selecting nothing is right, as for a shard that has no artifact."""
    chosen = set(selected)
    entries = tuple(
        entry_of(session, name, selected=name in chosen)
        for name in session.nodes
        if name in chosen or name in session.results
    )
    findings = tuple(
        attrs.evolve(found, severity=Severity.ERROR) if session.ratchet.fails(found) else found
        for found in session.findings
    )
    if any(tree.listing.lacks_git for tree in session.plan.trees.values()):
        findings += (Finding(severity=Severity.NOTE, message=_NO_GIT),)
    errors = (str(found) for found in findings if found.severity is Severity.ERROR)
    overrides = {
        checkout.override: str(checkout.path)
        for worktree in session.plan.checkouts.values()
        for checkout in (worktree.run, worktree.quoted)
        if checkout.override
    }
    notes = [f"{variable} puts {path} in place of a worktree" for variable, path in overrides.items()]
    return Report(
        entries=entries,
        problems=(*_problems(session, entries, bool(may_be_empty)), *errors),
        notes=(*notes, *([may_be_empty] if may_be_empty and not selected else [])),
        findings=findings,
        blocks=_blocks(session),
        seconds=seconds,
        facts={"overrides": overrides} if overrides else {},
    )


def _blocks(session: Session) -> tuple[BlockResult, ...] | None:
    if not session.plan.has_pages:
        return None
    # Late: a project without pages loads nothing that reads them.
    from arena.report.block_status import block_statuses

    return block_statuses(session)


def _problems(session: Session, entries: Sequence[Entry], may_be_empty: bool) -> Iterator[str]:
    if any(entry.name not in session.results for entry in entries):
        yield "the run was interrupted"
    elif not entries:
        yield from () if may_be_empty else ["nothing was selected, so nothing was checked"]
    elif nothing_could_run(entries):
        yield "nothing selected could run"
    elif session.options.require and any(entry.result.status is Status.NOT_RUN for entry in entries):
        yield "something was not run, and everything is required"


def nothing_could_run(entries: Sequence[Entry]) -> bool:
    """Coverage needs no toolchain, so it alone must not turn a run green in which no example started."""
    deciding = [entry for entry in entries if entry.runs_code] or entries
    return all(entry.result.status is Status.NOT_RUN for entry in deciding)


class Place(NamedTuple):
    """A line of a page, which is relative to the project root."""

    page: str
    line: int

    def __str__(self) -> str:
        return f"{self.page}:{self.line}" if self.line else self.page


class Failure(NamedTuple):
    """One cause, which every report tells once, however many nodes fail through it."""

    root: Entry
    """The node that went wrong."""
    affected: tuple[Entry, ...]
    """The selected nodes that fail through it."""
    subject: Entry
    """What the account is headed by: the one affected node, or else the root."""
    places: tuple[Place, ...]
    """The quotes that it concerns."""
    rerun: str
    """A command that fails in the same way."""

    @property
    def others(self) -> list[Entry]:
        return [entry for entry in self.affected if entry is not self.subject]


def failures(report: Report, session: Session | None) -> list[Failure]:
    """A merged report has no session, and so no quotes to name."""
    failed = {name: entry for name, entry in report.by_name.items() if entry.result.status is Status.FAILED}
    affected: dict[str, list[Entry]] = {}
    for entry in failed.values():
        for root in _roots(entry, failed):
            affected.setdefault(root, []).extend([entry] if entry.selected else [])
    return [_failure(failed[root], entries, session) for root, entries in affected.items()]


def _roots(entry: Entry, failed: Mapping[str, Entry]) -> list[str]:
    if parts := [failed[name] for name in entry.parts if name in failed]:
        roots = [root for part in parts for root in _roots(part, failed)]
        # A verdict that failed for a reason which none of its parts has is a root too.
        is_inherited = any(part.result.code is entry.result.code for part in parts)
        has_errors = any(finding.severity is Severity.ERROR for finding in entry.result.findings)
        return roots if is_inherited and not has_errors else [entry.name, *roots]
    stopped_by = str(entry.result.facts.get("cause"))
    return [stopped_by if stopped_by in failed else entry.name]


def _failure(root: Entry, affected: Sequence[Entry], session: Session | None) -> Failure:
    subject = affected[0] if len(affected) == 1 else root
    # Only the flags that can change a verdict. A failure is never cached, so it needs no --force.
    options = session.options._asdict() if session else {}
    flags = [
        f"--{name.replace('_', '-')}" for name in ("require", "strict", "no_prepare") if options.get(name)
    ]
    flags += ["--audit"] if root.result.code is Code.UNDECLARED_INPUT else []
    selector = subject.name if subject.label.startswith("-") else subject.label
    places = _places(session, root, affected) if session and session.plan.has_pages else ()
    return Failure(root, tuple(affected), subject, places, shlex.join(["arena", "run", *flags, selector]))


def _places(session: Session, root: Entry, affected: Iterable[Entry]) -> tuple[Place, ...]:
    """The quotes that `root` judges, or else those of the artifacts that it fails."""
    plan = session.plan
    artifacts = filter(None, (artifact_of(session.nodes[entry.name]) for entry in (root, *affected)))
    quotes = quotes_of(session.nodes[root.name]) or (q for a in artifacts for q in plan.quoted.quotes_of(a))
    return tuple(dict.fromkeys(Place(os.path.relpath(q.page, plan.project.root), q.line) for q in quotes))
