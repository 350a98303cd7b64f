"""This module applies `strict`, which makes warnings fail, and the accepted list, which only shrinks."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import attrs

from arena.config.project import Project
from arena.config.waivers import Spelling, Waiver
from arena.judge.accepted import (
    BLOCK_CODES,
    Accepted,
    is_acceptable,
    match_entries,
    read_accepted,
    subject_of,
)
from arena.judge.waivers import find_stale
from arena.result import Code, Finding, Result, Severity, Status
from arena.text import one_line, plural


@attrs.define
class Review:
    """A review is the result of comparing the accepted list with the findings of a run."""

    unlisted: list[tuple[str, Finding]] = attrs.field(factory=list)
    """These findings could be accepted, but the list lacks them. Each is paired with its task."""
    stale: list[Accepted] = attrs.field(factory=list)
    """An entry is stale if its task was checked and no longer reports its finding."""
    superseded: list[Accepted] = attrs.field(factory=list)
    """An entry is superseded if its block now fails in another way.

    The new failure may have kept the entry's statement from running.
    """
    unspecific: list[Accepted] = attrs.field(factory=list)
    """An unspecific entry covers every failure of its block, as those written by release 0.1 do."""
    covered_whole: list[tuple[str, Finding]] = attrs.field(factory=list)
    """The `unspecific` entries cover these findings. Each is paired with its task."""


class Ratchet:
    """A ratchet decides which findings are known, and which of the others fail."""

    def __init__(self, project: Project, task_of: Callable[[Accepted], str], *, strict: bool) -> None:
        """Read the accepted list. `task_of` returns the name of the task that an entry applies to."""
        self._file = project.accepted_file
        self.entries = read_accepted(project)
        # An accepted list implies `strict`, since the list would be useless if new warnings passed.
        self.strict = strict or project.site.strict or os.path.lexists(project.root / self._file)
        self._by_task: dict[str, list[Accepted]] = defaultdict(list)
        for entry in self.entries:
            self._by_task[task_of(entry)].append(entry)

    def mark(self, task: str, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        """Return the findings of a task, with `accepted` set on each."""
        findings = tuple(findings)
        matches = match_entries(self._by_task.get(task, ()), findings)
        pairs = zip(findings, matches, strict=True)
        return tuple(attrs.evolve(finding, accepted=match is not None) for finding, match in pairs)

    def fails(self, finding: Finding) -> bool:
        return finding.fails(strict=self.strict)

    def accept(self, task: str, result: Result) -> Result:
        """Return `result` with its accepted findings marked.

        A result that failed through its blocks becomes `known` if all its errors are accepted.
        """
        if not result.findings:
            return result
        findings = self.mark(task, result.findings)
        result = attrs.evolve(result, findings=findings)
        errors = [finding for finding in findings if finding.severity is Severity.ERROR]
        if result.code in (*BLOCK_CODES, Code.NONZERO_EXIT) and errors:
            if not all(error.accepted for error in errors):
                return attrs.evolve(result, status=Status.FAILED)
            return attrs.evolve(result, status=Status.KNOWN, reason=f"{result.reason}; accepted")
        return result

    def enforce(self, result: Result) -> Result:
        """Apply the warnings of a result that `accept` has marked, and return the new result.

        A warning that fails makes the result `failed`. Otherwise an accepted warning makes a pass `known`.
        """
        warnings = [finding for finding in result.findings if finding.severity is Severity.WARNING]
        if not warnings or not result.good:
            return result
        fatal = list(filter(self.fails, warnings))
        if fatal:
            reason = str(fatal[0])
            if len(fatal) > 1:
                reason += f" (and {plural(len(fatal) - 1, 'more warning')})"
            return attrs.evolve(result, status=Status.FAILED, code=fatal[0].code, reason=one_line(reason))
        known = [warning for warning in warnings if warning.accepted]
        if result.passed and known:
            reason = "; ".join(filter(None, [result.reason, f"{plural(len(known), 'warning')} accepted"]))
            return attrs.evolve(result, status=Status.KNOWN, code=known[0].code, reason=reason)
        return result

    def review(self, found: Mapping[str, Sequence[Finding]], checked: Collection[str]) -> Review:
        """Compare the accepted list with each task's findings.

        Only the findings of the `checked` tasks are complete, so only their entries can be stale.
        """
        review = Review()
        for task, findings in found.items():
            entries = self._by_task.get(task, [])
            matches = match_entries(entries, findings)
            changed = set()
            unspecific = set()
            for finding, match in zip(findings, matches, strict=True):
                if match is None and is_acceptable(finding):
                    review.unlisted.append((task, finding))
                    changed.add(subject_of(finding))
                elif match is not None and finding.symptom and not entries[match].failure:
                    review.covered_whole.append((task, finding))
                    unspecific.add(match)
            used = set(matches)
            for index, entry in enumerate(entries):
                if index in unspecific:
                    review.unspecific.append(entry)
                elif index not in used and entry.subject in changed:
                    review.superseded.append(entry)
                elif index not in used and task in checked:
                    review.stale.append(entry)
        return review

    def report(self, review: Review) -> list[Finding]:
        """Return an error for each stale entry, and a note if some entries cover a whole block."""
        waivers = []
        for entry in review.stale:
            why = f"{entry.page} ({entry.message})".lstrip()
            waivers.append(Waiver(Spelling.ACCEPTED, entry.content, why, self._file, entry.code))
        findings = find_stale(waivers, ())
        if review.unspecific:
            blocks = plural(len(review.unspecific), "block")
            message = f"it accepts any failure of {blocks}. To accept only today's, run: arena accept --prune"
            findings.append(Finding(severity=Severity.NOTE, message=message, page=self._file))
        return findings
