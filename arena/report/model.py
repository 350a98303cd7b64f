"""A `Report` says what a run found, and whether that is a pass. It holds all that any format shows."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs

from arena.config.model import Exemption
from arena.config.project import Project
from arena.pages.model import Block, Quote, Scan
from arena.result import BlockResult, Finding, Result, Severity, Status

VERDICT = "arena"
"""A task of this kind gives the verdict on an artifact."""


class Place(NamedTuple):
    """A place is a line of a page. The page is relative to the project root, and line 0 means all of it."""

    page: str
    line: int

    @classmethod
    def of(cls, subject: Finding | BlockResult) -> "Place":
        return cls(subject.page, subject.line)

    def __str__(self) -> str:
        return f"{self.page}:{self.line}" if self.line else self.page


class Entry(NamedTuple):
    """An entry holds one task and its result."""

    name: str
    result: Result
    log: str | None = None
    """The path of the task's log file is relative to the project root."""
    selected: bool = True
    """This is false for a task that ran only because another needed it."""
    parts: tuple[str, ...] = ()
    """A verdict combines the results of these tasks. The first of them ran the example."""
    runs_code: bool = False
    page: str = ""
    """If the task's artifact is a page, this is the page whose blocks it runs."""
    shares_page: bool = False
    """This is true if the page is the site's, so that other worktrees may run other blocks of it."""
    worktree: str = ""
    artifact: str = ""
    """The task builds, runs or judges the artifact of this name."""
    files: tuple[str, ...] = ()
    """The task's artifact runs these files."""
    quotes: tuple[Quote, ...] = ()
    """The task compares these quotes with their source, or they show the files of its artifact."""
    is_setup: bool = False
    """This is true for a prepare step, a build, and the set-up of a database."""

    @property
    def is_verdict(self) -> bool:
        return self.name.startswith(f"{VERDICT}:")

    @property
    def is_static_check(self) -> bool:
        """A static check only reads pages and files, as the syntax, drift and coverage tasks do."""
        return not (self.is_verdict or self.runs_code or self.is_setup)

    @property
    def selector(self) -> str:
        """The selector is the artifact's name for a verdict, and otherwise the task's own name."""
        return self.name.removeprefix(f"{VERDICT}:")

    @property
    def label(self) -> str:
        """Reports show this label: the page for a task that runs or judges one, or else the selector."""
        if self.page and (self.is_verdict or (self.runs_code and self.selected)):
            return f"{self.page} ({self.worktree})" if self.shares_page else self.page
        return self.selector


class Exempted(NamedTuple):
    """`Exempted` holds one `[[exempt]]` table, and the quotes that it applies to."""

    worktree: str
    exemption: Exemption
    quotes: tuple[Quote, ...]


@attrs.frozen(kw_only=True, slots=False)
class Report:
    """A report holds the results of one run.

    A merged report, and that of a run which never started, have no `project` and no `scan`.
    """

    entries: tuple[Entry, ...] = ()
    problems: tuple[str, ...] = ()
    """Problems are the reasons why the run fails although no task did."""
    notes: tuple[str, ...] = ()
    """Notes say how the run was made, such as what it was compared with."""
    findings: tuple[Finding, ...] = ()
    """These findings belong to no task. Each error among them is in `problems` too."""
    blocks: tuple[BlockResult, ...] | None = None
    """There is one result for each of `scan.blocks`, in that order, or None if the project has no pages."""
    seconds: float = 0.0
    facts: Mapping[str, Any] = attrs.field(factory=dict)
    """The facts are added to the top level of report.json."""
    project: Project | None = None
    scan: Scan | None = None
    exempted: tuple[Exempted, ...] = ()
    advice: Mapping[Finding, str] = attrs.field(factory=dict)
    """For each block that lacks something, the advice says what to add to the configuration."""
    strict: bool = False
    """If true, a warning that is not accepted fails the run."""
    flags: tuple[str, ...] = ()
    """These flags of the run can change a verdict, so a command that reruns a failure repeats them."""

    @property
    def selected(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.selected]

    @property
    def ok(self) -> bool:
        return not self.problems and all(entry.result.status is not Status.FAILED for entry in self.entries)

    @cached_property
    def by_name(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.entries}

    def fails(self, finding: Finding) -> bool:
        return finding.fails(strict=self.strict)

    def findings_of(self, entry: Entry) -> list[Finding]:
        """Return the findings of a task and of its parts."""
        findings = list(entry.result.findings)
        for name in entry.parts:
            if name in self.by_name:
                findings += self.by_name[name].result.findings
        return list(dict.fromkeys(findings))

    @cached_property
    def all_findings(self) -> list[Finding]:
        """The list has the findings of the run and of every task. What several tasks found is in it once."""
        findings = list(self.findings)
        # A page's run and the syntax task both find a syntax error. The run gives more detail, so it wins.
        for entry in sorted(self.entries, key=lambda entry: not entry.runs_code):
            findings += entry.result.findings
        distinct: dict[tuple[object, ...], Finding] = {}
        for finding in findings:
            key = (Place.of(finding), finding.severity, finding.code, finding.message, finding.accepted)
            distinct.setdefault(key, finding)
        return list(distinct.values())

    @property
    def warnings(self) -> list[Finding]:
        """Only the warnings that are not accepted are listed."""
        warnings = [finding for finding in self.all_findings if finding.severity is Severity.WARNING]
        return [warning for warning in warnings if not warning.accepted]

    @property
    def accepted(self) -> list[Finding]:
        return [finding for finding in self.all_findings if finding.accepted]

    @property
    def troubles(self) -> list[Finding]:
        """Troubles are the findings about the machine. They never fail a run."""
        return [finding for finding in self.all_findings if finding.severity is Severity.NOTE]

    def places_of(self, quotes: Iterable[Quote]) -> list[Place]:
        if self.project is None:
            return []
        places = [Place(os.path.relpath(quote.page, self.project.root), quote.line) for quote in quotes]
        return list(dict.fromkeys(places))

    def build_file_of(self, worktree: str) -> str:
        """Return the path of the file that declares a worktree, or "" if that is not known."""
        if self.project is None or worktree not in self.project.builds:
            return ""
        return self.project.builds[worktree].label

    def block_at(self, place: Place) -> Block | None:
        """Return the block that holds this line."""
        blocks = self._blocks_by_page.get(place.page, [])
        index = bisect_right(blocks, place.line, key=lambda block: block.line)
        if index == 0:
            return None
        block = blocks[index - 1]
        return block if place.line < max(block.text_end, block.line + 1) else None

    @cached_property
    def findings_by_block(self) -> dict[Place, list[Finding]]:
        """This maps the place where a block starts to the findings that lie in the block."""
        by_block: dict[Place, list[Finding]] = {}
        for finding in self.all_findings:
            block = self.block_at(Place.of(finding))
            if block:
                by_block.setdefault(Place(finding.page, block.line), []).append(finding)
        return by_block

    @cached_property
    def _blocks_by_page(self) -> dict[str, list[Block]]:
        by_page: dict[str, list[Block]] = {}
        if self.scan and self.blocks:
            for block, result in zip(self.scan.blocks, self.blocks, strict=True):
                by_page.setdefault(result.page, []).append(block)
        for blocks in by_page.values():
            blocks.sort(key=lambda block: block.line)
        return by_page


def nothing_could_run(entries: Sequence[Entry]) -> bool:
    """Return whether no example started, or, if no task runs code, whether no task did.

    The coverage task needs no toolchain, so its pass must not hide that no example could run.
    """
    deciding = [entry for entry in entries if entry.runs_code] or entries
    return all(entry.result.status is Status.NOT_RUN for entry in deciding)
