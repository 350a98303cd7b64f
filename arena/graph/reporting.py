"""This module turns a run into what `arena.report` shows: entries as it goes, and a `Report` at its end."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from arena.engine.node import CachePolicy, NodeId
from arena.pages.model import Quote
from arena.report.console import Console
from arena.report.model import Entry, Exempted, Report, nothing_could_run
from arena.result import BlockResult, Code, Finding, Result, Severity, Status, not_run
from arena.targets.page.spec import PageSpec
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of

_NO_GIT = "git is not installed, so a file that .gitignore matches is no input even if git tracks it"
_UNFINISHED = not_run(Code.INTERRUPTED, "the run ended before it did")


class Announcer:
    """An announcer tells a console about each node of a run, as soon as the node has its result."""

    def __init__(self, session: Session, selected: Sequence[NodeId], console: Console) -> None:
        self._session = session
        self._selected = set(selected)
        self._console = console
        self._announced: set[NodeId] = set()
        self._verdicts: dict[NodeId, list[NodeId]] = defaultdict(list)
        """Each node maps to the selected verdicts that wait for it."""
        for name in selected:
            if session.nodes[name].cache is CachePolicy.DERIVED:
                for need in session.nodes[name].needs:
                    self._verdicts[need].append(name)
        entries = [build_entry(session, name) for name in selected]
        console.begin(entries, may_prompt=session.options.keep is not None)

    def started(self, name: NodeId) -> None:
        """Announce a node that starts programs. The others take no time worth showing."""
        node = self._session.nodes[name]
        if node.runs_code or (node.cache is CachePolicy.LOCAL and not self._session.options.keep):
            self._console.started(name)

    def finished(self, name: NodeId) -> None:
        if name in self._announced:
            return
        self._announced.add(name)
        session = self._session
        cause = session.nodes.get(session.results[name].facts.get("cause", ""))
        is_stopped = cause is not None and artifact_of(cause) is None
        entry = build_entry(session, name, selected=name in self._selected)
        self._console.finished(entry, is_stopped=is_stopped)
        # doit would start every example that is ready before it gave any of them its verdict.
        for verdict in self._verdicts.get(name, ()):
            if self._announced.issuperset(session.nodes[verdict].needs):
                session.execute(verdict)
                self.finished(verdict)


def build_entry(session: Session, name: NodeId, *, selected: bool = True) -> Entry:
    """Return what the report says about one node."""
    plan = session.plan
    node = session.nodes[name]
    artifact = artifact_of(node)
    page = ""
    quotes = quotes_of(node)
    if artifact:
        if isinstance(artifact.spec, PageSpec) and not artifact.generator:
            page = plan.project.show(artifact.tree.locate(artifact.values["file"]))
        quotes = tuple(plan.quoted.quotes_of(artifact)) if plan.has_pages else ()
    return Entry(
        name=name,
        result=_drop_repeated_findings(session.results.get(name, _UNFINISHED)),
        log=session.logs.get(name) or None,
        selected=selected,
        parts=node.needs if node.cache is CachePolicy.DERIVED else (),
        runs_code=node.runs_code,
        page=page,
        shares_page=artifact is not None and artifact.values.get("file", "").startswith("//"),
        worktree=node.worktree,
        artifact=artifact.name if artifact else "",
        files=artifact.spec.runs if artifact else (),
        quotes=quotes,
        is_setup=node.cache is CachePolicy.LOCAL,
    )


def _drop_repeated_findings(result: Result) -> Result:
    """Drop the findings that repeat a program's exit code at each quote. They exist for `accept` to list."""
    if result.code is not Code.NONZERO_EXIT or result.good:
        return result
    findings = [finding for finding in result.findings if finding.code is not Code.BLOCK_FAILED]
    return attrs.evolve(result, findings=tuple(findings))


def build_report(
    session: Session,
    selected: Sequence[NodeId],
    *,
    seconds: float,
    may_be_empty: str = "",
    earlier: Report | None = None,
) -> Report:
    """Return the report of the run in `session`.

    `may_be_empty` says why it is right if nothing is selected, as for a shard that has no artifact.

    `earlier` is a report on the same plan. Its blocks are not judged again if their evidence is the same.
    """
    plan = session.plan
    chosen = set(selected)
    entries = []
    for name in session.nodes:
        if name in chosen or name in session.results:
            entries.append(build_entry(session, name, selected=name in chosen))

    findings = list(_list_run_findings(session))
    problems = [str(finding) for finding in findings if finding.severity is Severity.ERROR]
    if entries or not may_be_empty:
        problems = [*_check_completeness(session, entries), *problems]

    overrides = {}
    for worktree in plan.checkouts.values():
        for checkout in (worktree.run, worktree.quoted):
            if checkout.override:
                overrides[checkout.override] = str(checkout.path)
    notes = [f"{variable} puts {path} in place of a worktree" for variable, path in overrides.items()]
    if may_be_empty and not selected:
        notes.append(may_be_empty)

    return Report(
        entries=tuple(entries),
        problems=tuple(problems),
        notes=tuple(notes),
        findings=tuple(findings),
        blocks=_judge_blocks(session, entries, earlier),
        seconds=seconds,
        facts={"overrides": overrides} if overrides else {},
        project=plan.project,
        scan=plan.quoted.scan if plan.has_pages else None,
        exempted=tuple(_list_exemptions(plan)),
        advice=dict(_advise(session)),
        strict=session.ratchet.strict,
        flags=tuple(_list_verdict_flags(session)),
    )


def _has_same_evidence(report: Report, entries: Sequence[Entry]) -> bool:
    """Return whether `entries` say the same of every block as the entries of `report`."""

    def evidence(entries: Sequence[Entry]) -> list[object]:
        found: list[object] = []
        for entry in entries:
            result = entry.result
            if result.blocks or result.findings or not result.good:
                found.append((entry.name, result.blocks, result.findings, result.good or result))
        return found

    return evidence(report.entries) == evidence(entries)


def _list_run_findings(session: Session) -> Iterator[Finding]:
    """Yield the findings that belong to no node. A warning that fails the run becomes an error."""
    for finding in session.findings:
        if session.ratchet.fails(finding):
            yield attrs.evolve(finding, severity=Severity.ERROR)
        else:
            yield finding
    if any(tree.listing.lacks_git for tree in session.plan.trees.values()):
        yield Finding(severity=Severity.NOTE, message=_NO_GIT)


def _check_completeness(session: Session, entries: Sequence[Entry]) -> Iterator[str]:
    """Yield the reason, if there is one, why the run checked too little to pass."""
    if any(entry.name not in session.results for entry in entries):
        yield "the run was interrupted"
    elif not entries:
        yield "nothing was selected, so nothing was checked"
    elif nothing_could_run(entries):
        yield "nothing selected could run"
    elif session.options.require and any(entry.result.status is Status.NOT_RUN for entry in entries):
        yield "something was not run, and everything is required"


def _advise(session: Session) -> Iterator[tuple[Finding, str]]:
    """Yield each new finding of a block that lacks something, with the set-up that would supply it."""
    suggestions: dict[tuple[str, str, str, str], str] = {}
    for name, result in session.results.items():
        for finding in result.findings:
            lack = finding.symptom.lack if finding.symptom else None
            if lack is None or finding.accepted:
                continue
            from arena.targets.page.advice import suggest_setup
            from arena.targets.page.artifacts import PageArtifact

            artifact = artifact_of(session.nodes[name])
            if isinstance(artifact, PageArtifact):
                key = (artifact.tree.name, lack.kind, lack.name, lack.language)
                if key not in suggestions:
                    suggestions[key] = suggest_setup(session.plan, artifact, lack)
                yield finding, suggestions[key]


def _list_verdict_flags(session: Session) -> Iterator[str]:
    for name in ("require", "strict", "no_prepare", "no_isolate"):
        if getattr(session.options, name):
            yield f"--{name.replace('_', '-')}"


def _judge_blocks(
    session: Session, entries: Sequence[Entry], earlier: Report | None
) -> tuple[BlockResult, ...] | None:
    """Return the status of every block. Those of `earlier` are reused if its evidence is the same."""
    if earlier and _has_same_evidence(earlier, entries):
        return earlier.blocks
    if not session.plan.has_pages:
        return None
    # A project without pages does not pay for importing this.
    from arena.targets.statuses import block_statuses

    return block_statuses(session)


def _list_exemptions(plan: Plan) -> Iterator[Exempted]:
    """Yield each exemption of the project, with the quotes that it excuses."""
    builds = plan.project.builds
    if not (plan.has_pages and any(build.exemptions for build in builds.values())):
        return
    quotes: dict[tuple[str, str], list[Quote]] = defaultdict(list)
    for block in plan.quoted.scan.blocks:
        if not block.origin:
            continue
        waiver = plan.quoted.waivers.reason_not_to_run(block)
        if waiver:
            quotes[waiver.written_at, waiver.matches].append(block.origin)
    for name, build in builds.items():
        for exemption in build.exemptions:
            excused = []
            for path in exemption.path:
                excused += quotes[build.label, path]
            yield Exempted(name, exemption, tuple(excused))
