"""This module writes a report as JUnit XML.

Each page is a suite with a case for each block, and each other task is a case.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, indent, tostring

from arena.report.accounts import Narrator
from arena.report.causes import TaskFailure, find_causes, is_of_block
from arena.report.excerpts import FILE, SCREEN
from arena.report.markup import tag
from arena.report.model import Entry, Place, Report
from arena.report.wording import describe_finding, describe_result
from arena.result import BlockResult, BlockStatus, Finding, Status

_NO_WORKTREE = "project"
# Nothing shows that a block with one of these statuses works, so it must not look like a pass.
_SKIPPED = (
    BlockStatus.PARSED,
    BlockStatus.BLOCKED,
    BlockStatus.KNOWN,
    BlockStatus.SKIPPED,
    BlockStatus.NOT_RUN,
    BlockStatus.UNCHECKED,
)


def to_junit(report: Report) -> str:
    """Return the JUnit XML, which holds a `failure` if and only if the run failed."""
    suites: dict[str, list[Element]] = {}
    all_cases = _CaseBuilder(report).build_all()
    for case in all_cases:
        suites.setdefault(case.attrib["classname"], []).append(case)
    content = [_make_suite(name, cases) for name, cases in suites.items()]
    if report.troubles:
        content[-1].append(tag("system-err", "\n".join(f"note: {note}" for note in report.troubles)))

    root = tag("testsuites", content, name="arena", **_totals(all_cases), time=f"{report.seconds:.3f}")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _make_suite(name: str, cases: Sequence[Element]) -> Element:
    seconds = sum(float(case.attrib["time"]) for case in cases)
    skipped = _count(cases, "skipped")
    return tag("testsuite", cases, name=name, **_totals(cases), skipped=skipped, time=f"{seconds:.3f}")


def _totals(cases: Sequence[Element]) -> dict[str, int]:
    return {"tests": len(cases), "failures": _count(cases, "failure"), "errors": 0}


def _count(cases: Sequence[Element], outcome: str) -> int:
    return sum(case.find(outcome) is not None for case in cases)


class _CaseBuilder:
    """A case builder makes the test cases of one report, and shows each finding in only one of them."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._narrator = Narrator(FILE)
        self._shown: set[Finding] = set()
        self._failures: dict[str, list[TaskFailure]] = {}
        for failure in find_causes(report).tasks:
            for entry in failure.affected or [failure.root]:
                self._failures.setdefault(entry.name, []).append(failure)

    def build_all(self) -> list[Element]:
        cases = list(self._make_block_cases())
        has_failed_block = _count(cases, "failure") > 0
        for failures in self._failures.values():
            for failure in failures:
                self._shown.update(failure.findings)
        for entry in self._report.entries:
            is_told_by_blocks = bool(cases) and (bool(entry.page) or entry.is_static_check)
            if entry.result.status is Status.FAILED:
                needs_case = entry.name in self._failures or not has_failed_block
            else:
                needs_case = entry.selected and not is_told_by_blocks
            if needs_case:
                cases.append(self._make_task_case(entry))
        unshown = self._take_unshown([*self._report.warnings, *self._report.accepted])
        # Jenkins fails a build whose reports hold no case at all.
        if self._report.problems or unshown or not cases:
            cases.append(self._make_run_case(unshown))
        return cases

    def _make_block_cases(self) -> Iterator[Element]:
        pages = self._checked_pages()
        seen: Counter[Place] = Counter()
        for block in self._report.blocks or ():
            place = Place.of(block)
            findings = self._report.findings_by_block.get(place, [])
            if block.page in pages and (block.status is not BlockStatus.NOT_CODE or findings):
                # One directive can show several files.
                seen[place] += 1
                name = str(place) if seen[place] == 1 else f"{place} ({seen[place]})"
                yield self._make_block_case(name, block, findings)

    def _checked_pages(self) -> set[str]:
        """Return the pages that this run looked at, so that a shard does not list the others as skipped."""
        if "coverage" in self._report.by_name:
            return {block.page for block in self._report.blocks or ()}
        pages = {finding.page for finding in self._report.all_findings}
        for entry in self._report.entries:
            pages.update(block.page for block in entry.result.blocks)
            pages.update(place.page for place in self._report.places_of(entry.quotes))
        return pages

    def _make_block_case(self, name: str, block: BlockResult, findings: Sequence[Finding]) -> Element:
        self._shown.update(findings)
        lines = []
        for finding in findings:
            lines += self._narrator.block_finding(self._report, finding)
        status = ": ".join(filter(None, [block.status, block.reason]))
        failing = [finding for finding in findings if self._report.fails(finding)]
        if failing:
            message = failing[0].message if is_of_block(failing[0]) else describe_finding(failing[0])
            outcome = tag("failure", "\n".join(lines), type=failing[0].code, message=message)
        elif block.status is BlockStatus.FAILED:
            outcome = tag("failure", "\n".join(lines), type=block.status, message=block.reason)
        elif block.status in _SKIPPED:
            outcome = tag("skipped", "\n".join(lines), message=status)
        else:
            outcome = tag("system-out", "\n".join([status, *lines]))
        page = block.page
        return tag("testcase", outcome, name=name, classname=page, file=page, line=block.line, time="0.000")

    def _make_task_case(self, entry: Entry) -> Element:
        result = entry.result
        outcome = None
        lines = self._describe(self._take_unshown(self._report.findings_of(entry)))
        if result.status is Status.FAILED:
            accounts = []
            for failure in self._failures.get(entry.name, ()):
                # A cause that several cases share is repeated in each, so it gets less room.
                accounts += [*Narrator(SCREEN if failure.others else FILE).task_failure(failure), ""]
            outcome = tag(
                "failure", "\n".join(accounts[:-1]), type=result.code, message=describe_result(result)
            )
        elif result.status is Status.PASSED:
            heading = describe_result(result)
            if result.cached:
                heading += " (cached)"
            lines = [heading, *Narrator(SCREEN).evidence(entry), *lines]
        else:
            evidence = "\n".join(self._narrator.evidence(entry))
            outcome = tag("skipped", evidence, message=f"{result.status}: {describe_result(result)}")
        suite = entry.worktree or _NO_WORKTREE
        time = f"{result.seconds:.3f}"
        return tag("testcase", outcome, _system_out(lines), name=entry.name, classname=suite, time=time)

    def _make_run_case(self, findings: Sequence[Finding]) -> Element:
        report = self._report
        outcome = None
        if report.problems:
            outcome = tag("failure", "\n".join(report.problems), type="error", message=report.problems[0])
        elif not report.entries:
            outcome = tag("skipped", "\n".join(report.notes), message="there is nothing to run")
        output = _system_out(self._describe(findings))
        return tag("testcase", outcome, output, name="the run", classname=_NO_WORKTREE, time="0.000")

    def _take_unshown(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that no case has shown yet, and count them as shown."""
        unshown = [finding for finding in findings if finding not in self._shown]
        self._shown.update(unshown)
        return unshown

    def _describe(self, findings: Sequence[Finding]) -> list[str]:
        return [*self._narrator.findings(findings), *self._narrator.accepted(findings)]


def _system_out(lines: Sequence[str]) -> Element | None:
    return tag("system-out", "\n".join(lines)) if lines else None
