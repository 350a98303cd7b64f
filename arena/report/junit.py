"""A report as JUnit XML: a suite for each worktree, and a case for each selected node."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, indent, tostring

from arena.report.markup import tag
from arena.report.model import Entry, Report, failures
from arena.report.wording import FILE, SCREEN, cause, evidence_lines, failure_lines, finding_lines, plain
from arena.result import Finding, Severity, Status
from arena.targets.session import Session

_NO_WORKTREE = "project"


def to_junit(report: Report, session: Session | None) -> str:
    """It holds a `failure` exactly when the run failed."""
    accounts: dict[str, list[str]] = {}
    told: set[Finding] = set()
    for failure in failures(report, session):
        told.update(failure.root.result.findings)
        # A cause that several cases share is repeated in each, so it gets less room.
        account = "\n".join(failure_lines(failure, plain, SCREEN if failure.others else FILE))
        for entry in failure.affected or [failure.root]:
            accounts.setdefault(entry.name, []).append(account)
    suites: dict[str, list[Element]] = {}
    shown = set(told)
    for entry in report.entries:
        if entry.selected or entry.name in accounts:
            node = session.nodes.get(entry.name) if session else None
            suite = (node and node.worktree) or _NO_WORKTREE
            findings = [found for found in report.findings_of(entry) if found not in told]
            suites.setdefault(suite, []).append(_case(entry, suite, accounts.get(entry.name, []), findings))
            shown.update(findings)
    unowned = [found for found in (*report.warnings, *report.accepted) if found not in shown]
    # Jenkins fails a build whose reports hold no case at all.
    if report.problems or unowned or not suites:
        suites.setdefault(_NO_WORKTREE, []).append(_run_case(report, unowned))
    every = [case for cases in suites.values() for case in cases]
    content = [_suite(name, cases) for name, cases in suites.items()]
    if notes := report.all_findings(Severity.NOTE):
        content[-1].append(tag("system-err", "\n".join(f"note: {note}" for note in notes)))
    root = tag("testsuites", content, name="arena", **_totals(every), time=f"{report.seconds:.3f}")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(name: str, cases: Sequence[Element]) -> Element:
    seconds = sum(float(case.attrib["time"]) for case in cases)
    skipped = _count(cases, "skipped")
    return tag("testsuite", cases, name=name, **_totals(cases), skipped=skipped, time=f"{seconds:.3f}")


def _totals(cases: Sequence[Element]) -> dict[str, int]:
    return {"tests": len(cases), "failures": _count(cases, "failure"), "errors": 0}


def _count(cases: Sequence[Element], outcome: str) -> int:
    return sum(case.find(outcome) is not None for case in cases)


def _case(entry: Entry, suite: str, accounts: Sequence[str], findings: Sequence[Finding]) -> Element:
    result, outcome = entry.result, None
    said = list(finding_lines(findings, plain, FILE))
    if result.status is Status.FAILED:
        outcome = tag("failure", "\n\n".join(accounts), type=result.code, message=cause(result))
    elif result.status is Status.PASSED:
        heading = f"{cause(result)}{' (cached)' if result.cached else ''}"
        said = [heading, *evidence_lines(entry, plain, SCREEN), *said]
    else:
        evidence = "\n".join(evidence_lines(entry, plain, FILE))
        outcome = tag("skipped", evidence, message=f"{result.status}: {cause(result)}")
    return tag(
        "testcase", outcome, _output(said), name=entry.name, classname=suite, time=f"{result.seconds:.3f}"
    )


def _run_case(report: Report, findings: Sequence[Finding]) -> Element:
    outcome = None
    if report.problems:
        outcome = tag("failure", "\n".join(report.problems), type="error", message=report.problems[0])
    elif not report.entries:
        outcome = tag("skipped", "\n".join(report.notes), message="there is nothing to run")
    output = _output(list(finding_lines(findings, plain, FILE)))
    return tag("testcase", outcome, output, name="the run", classname=_NO_WORKTREE, time="0.000")


def _output(lines: Sequence[str]) -> Element | None:
    return tag("system-out", "\n".join(lines)) if lines else None
