"""This module groups a run's failures by cause, in the order in which a maintainer should read them."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from arena.report.model import Entry, Place, Report
from arena.result import Code, Finding, Lack, Severity, Status, Symptom

_BLOCK_CODES = (Code.BLOCK_FAILED, Code.NEEDS_SETUP)
_SYNTAX_ERRORS = ("SyntaxError", "IndentationError")


class TaskFailure(NamedTuple):
    """A task failure is a task that failed for some reason other than a block. It may fail many others."""

    root: Entry
    """The root is the task that went wrong."""
    affected: tuple[Entry, ...]
    """These selected tasks fail because of the root."""
    subject: Entry
    """The heading names this task. It is the affected task if there is only one, and otherwise the root."""
    findings: tuple[Finding, ...]
    """These are the root's findings, apart from those of failed blocks."""
    places: tuple[Place, ...]
    """The failure concerns the quotes at these places."""
    rerun: str
    """This command reproduces the failure."""

    @property
    def others(self) -> list[Entry]:
        return [entry for entry in self.affected if entry is not self.subject]


@attrs.define
class BlockFailure:
    """A block failure is one thing that is wrong with a block, with the blocks that fail for that reason."""

    finding: Finding
    repeats: list[Finding] = attrs.field(factory=list)
    """Repeats are the same failure in other blocks."""
    blocked: list[Finding] = attrs.field(factory=list)
    """These findings are of blocks that lack what one of the failed blocks would have made."""
    consequences: list[Finding] = attrs.field(factory=list)
    """Consequences are later statements of the same blocks that failed too, perhaps only as a result."""

    @property
    def findings(self) -> list[Finding]:
        return [self.finding, *self.repeats, *self.blocked, *self.consequences]

    @property
    def lack(self) -> Lack | None:
        return self.finding.symptom.lack if self.finding.symptom else None

    @property
    def is_likely_bug(self) -> bool:
        return self.finding.symptom is not None and self.finding.symptom.is_likely_bug

    @property
    def can_update(self) -> bool:
        return self.finding.symptom is not None and self.finding.symptom.can_update


class Causes(NamedTuple):
    """The causes hold every failure and warning of a run, once. Formats show the fields in this order."""

    likely_bugs: Sequence[BlockFailure]
    """Likely bugs are syntax errors, unknown members and stale output."""
    tasks: Sequence[TaskFailure]
    other_errors: Sequence[BlockFailure]
    needs_setup: Sequence[BlockFailure]
    """Each missing name, module, table or file has one item. The one that most blocks lack comes first."""
    warnings: Sequence[Finding]
    """These are the warnings that none of the other fields shows."""

    @property
    def blocks(self) -> list[BlockFailure]:
        return [*self.likely_bugs, *self.other_errors, *self.needs_setup]


def find_causes(report: Report) -> Causes:
    tasks = _find_task_failures(report)
    likely_bugs = []
    other_errors = []
    needs_setup = []
    for cause in _group_block_failures(report):
        if cause.is_likely_bug:
            likely_bugs.append(cause)
        elif cause.lack:
            needs_setup.append(cause)
        else:
            other_errors.append(cause)
    needs_setup.sort(key=lambda cause: -len(cause.repeats) - len(cause.blocked))
    return Causes(likely_bugs, tasks, other_errors, needs_setup, _remaining_warnings(report, tasks))


def _remaining_warnings(report: Report, tasks: Sequence[TaskFailure]) -> list[Finding]:
    """Return the warnings that no failure shows. One with no place gets its task's page or artifact."""
    shown: set[Finding] = set()
    for failure in tasks:
        shown.update(failure.findings)
    owners: dict[Finding, list[str]] = {}
    for entry in report.entries:
        for finding in entry.result.findings:
            if not finding.page:
                owners.setdefault(finding, []).append(entry.page or entry.artifact or entry.label)
    warnings = []
    for warning in report.warnings:
        if warning not in shown and not is_of_block(warning):
            for place in dict.fromkeys(owners.get(warning, [warning.page])):
                warnings.append(attrs.evolve(warning, page=place))
    return warnings


def _group_block_failures(report: Report) -> list[BlockFailure]:
    """Return the causes of the failed blocks, in page order. A blocked block joins its blocker's cause."""
    causes: dict[tuple[object, ...], BlockFailure] = {}
    by_block: dict[str, BlockFailure] = {}
    for finding, entry in _block_findings(report).items():
        symptom = finding.symptom
        lack = symptom.lack if symptom else None
        block = report.block_at(Place.of(finding))
        block_place = str(Place(finding.page, block.line)) if block else None
        if symptom and symptom.follows_error and block_place in by_block and not _stands_out(symptom):
            by_block[block_place].consequences.append(finding)
            continue
        cause = None
        if lack and lack.provider:
            # If the provider was only left out, the set-up that other blocks need would unblock this one too.
            same_lack = (entry.worktree, attrs.evolve(lack, provider=""))
            cause = by_block.get(lack.provider) or causes.get(same_lack)
        if cause:
            cause.blocked.append(finding)
        else:
            cause = causes.setdefault(_cause_key(finding, entry), BlockFailure(finding))
            if cause.finding is not finding:
                cause.repeats.append(finding)
        if block_place and not (symptom and symptom.failure == "mismatch"):
            by_block.setdefault(block_place, cause)
    return list(causes.values())


def _stands_out(symptom: Symptom) -> bool:
    """Return whether a failure is a likely bug even after an earlier error, as an unknown member is."""
    return symptom.is_likely_bug and symptom.failure not in ("mismatch", "NameError")


def _cause_key(finding: Finding, entry: Entry) -> tuple[object, ...]:
    """Return what two findings must share to have one cause."""
    symptom = finding.symptom
    if symptom and symptom.lack:
        return entry.worktree, symptom.lack
    # Only an exception's message names a cause. "output differs" and "exited with status 1" do not.
    first_word = finding.message.partition(" ")[0]
    if symptom and first_word.endswith(f"{symptom.failure}:") and symptom.failure not in _SYNTAX_ERRORS:
        return entry.worktree, finding.message
    return (finding,)


def is_of_block(finding: Finding) -> bool:
    """Return whether a finding says that a block failed.

    Reports show such a finding at its page and line, not under its task.
    """
    return finding.code in _BLOCK_CODES and bool(finding.page)


def rerun_command(report: Report, *words: str) -> str:
    """Return the `arena run` command for `words`, with this run's flags.

    The command needs no --force, because failures are not cached.
    """
    return shlex.join(["arena", "run", *report.flags, *words])


def rerun_block_command(report: Report, finding: Finding) -> str:
    return rerun_command(report, str(Place.of(finding)))


def _block_findings(report: Report) -> dict[Finding, Entry]:
    """Return the block failures that are not accepted, in page order, each with the task that found it."""
    owners: dict[Finding, Entry] = {}
    for entry in sorted(report.entries, key=lambda entry: not entry.runs_code):
        for finding in entry.result.findings:
            owners.setdefault(finding, entry)
    findings = []
    for finding in filter(is_of_block, report.all_findings):
        # A program that exits non-zero fails each of its quotes. They are listed under its task instead.
        if not (finding.accepted or owners[finding].result.code is Code.NONZERO_EXIT):
            findings.append(finding)
    return {finding: owners[finding] for finding in sorted(findings, key=Place.of)}


def _find_task_failures(report: Report) -> list[TaskFailure]:
    failed = {entry.name: entry for entry in report.entries if entry.result.status is Status.FAILED}
    affected: dict[str, list[Entry]] = {}
    for entry in failed.values():
        for root in _find_roots(entry, failed):
            affected.setdefault(root, [])
            if entry.selected:
                affected[root].append(entry)
    failures = []
    for root, entries in affected.items():
        if not fails_only_by_blocks(failed[root]):
            failures.append(_task_failure(report, failed[root], entries))
    return failures


def fails_only_by_blocks(entry: Entry) -> bool:
    """Return whether a task's failed blocks fully explain the task's failure."""
    new = [finding for finding in entry.result.findings if not finding.accepted]
    errors = [finding for finding in new if finding.severity is Severity.ERROR]
    return entry.result.code in _BLOCK_CODES and any(map(is_of_block, new)) and all(map(is_of_block, errors))


def speaks_for_itself(entry: Entry) -> bool:
    """Return whether a task needs a mention of its own. A static check's result shows in its blocks."""
    return not (entry.is_static_check and (entry.result.good or fails_only_by_blocks(entry)))


def _find_roots(entry: Entry, failed: Mapping[str, Entry]) -> list[str]:
    """Return the names of the tasks that are the root causes of a failed task."""
    parts = [failed[name] for name in entry.parts if name in failed]
    if not parts:
        stopped_by = str(entry.result.facts.get("cause"))
        return [stopped_by if stopped_by in failed else entry.name]
    roots = []
    for part in parts:
        roots += _find_roots(part, failed)
    # A verdict that failed for a reason which none of its parts has is a root too.
    is_inherited = any(part.result.code is entry.result.code for part in parts)
    has_errors = any(finding.severity is Severity.ERROR for finding in entry.result.findings)
    if is_inherited and not has_errors:
        return roots
    return [entry.name, *roots]


def _task_failure(report: Report, root: Entry, affected: Sequence[Entry]) -> TaskFailure:
    subject = affected[0] if len(affected) == 1 else root
    words = [subject.name if subject.selector.startswith("-") else subject.selector]
    if root.result.code is Code.UNDECLARED_INPUT:
        words.insert(0, "--audit")
    quotes = list(root.quotes)
    if not quotes:
        for entry in affected:
            quotes += entry.quotes
    return TaskFailure(
        root=root,
        affected=tuple(affected),
        subject=subject,
        findings=tuple(finding for finding in root.result.findings if not is_of_block(finding)),
        places=tuple(report.places_of(quotes)),
        rerun=rerun_command(report, *words),
    )
