"""This module builds the sections of the HTML report. Failures come in the console's order, folded."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from arena.report.causes import BlockFailure, TaskFailure, find_causes, rerun_block_command
from arena.report.excerpts import code_at
from arena.report.html.details import (
    link_places,
    link_tasks,
    show_code,
    show_detail,
    show_evidence,
    show_exemption,
    show_findings,
)
from arena.report.html.pages import PagesSection
from arena.report.html.widgets import anchor, command, fact, listing, reason, row, unfolded
from arena.report.markup import Content, tag
from arena.report.model import Entry, Place, Report
from arena.report.wording import describe_cause, describe_failure, describe_result, describe_time, name_task
from arena.result import BlockStatus, Finding, Status


def build_sections(report: Report) -> list[Element]:
    causes = find_causes(report)
    failures = [_show_task_failure(report, failure) for failure in causes.tasks]
    failures += [_show_block_failure(report, error) for error in causes.other_errors]
    artifacts = []
    others = []
    for entry in report.entries:
        if entry.is_verdict:
            artifacts.append(_show_task(report, entry))
        elif entry.selected or (entry.is_setup and not entry.artifact):
            others.append(_show_task(report, entry))
    sections = [
        listing("bugs", "Likely bugs", [_show_block_failure(report, bug) for bug in causes.likely_bugs]),
        listing("failures", "Failures", failures),
        listing("setup", "Needs set-up", [_show_block_failure(report, lack) for lack in causes.needs_setup]),
        listing("warnings", "Warnings", [_show_finding(report, warning) for warning in causes.warnings]),
        PagesSection(report, report.scan).build() if report.scan else None,
        listing("artifacts", "Artifacts", artifacts),
        listing("exemptions", "Exemptions", _show_exemptions(report)),
        listing("accepted", "Accepted", [_show_finding(report, finding) for finding in report.accepted]),
        listing("checks", "Other checks", others),
    ]
    return [section for section in sections if section is not None]


def _show_block_failure(report: Report, failure: BlockFailure) -> Element:
    finding = failure.finding
    place = Place.of(finding)
    state = "needs-setup" if failure.lack else "failed"
    cause = describe_cause(failure).removeprefix(f"{state}: ")
    body = [
        reason(cause),
        fact("Fix", report.advice.get(finding, "")),
        show_code("", code_at(report, finding), {place.line: "missed"}),
        show_detail(finding),
        fact("Where", link_places(report, map(Place.of, (finding, *failure.repeats)))),
        fact("It blocks", link_places(report, map(Place.of, failure.blocked))),
        fact("Then fails", link_places(report, map(Place.of, failure.consequences))),
        fact("Rerun with", command(rerun_block_command(report, finding))),
    ]
    return row(state, str(place), cause, body)


def _show_task_failure(report: Report, failure: TaskFailure) -> Element:
    body: Content = [
        reason(describe_failure(failure)),
        fact("It fails", link_tasks(failure.others)),
        fact("Quoted by", link_places(report, failure.places)),
        fact("Rerun with", command(failure.rerun)),
        fact("Log", failure.root.log or ""),
        show_findings(report, failure.findings, failure.root.result.reason),
        show_evidence(failure.root),
    ]
    return row(Status.FAILED, name_task(failure.subject), describe_failure(failure), body)


def _show_finding(report: Report, finding: Finding) -> Element:
    place = Place.of(finding)
    body = [reason(finding.message), fact("Where", link_places(report, [place])), show_detail(finding)]
    state = "known" if finding.accepted else "warning"
    return row(state, f"{place}  {finding.code}".strip(), finding.message, body)


def _show_task(report: Report, entry: Entry) -> Element:
    result = entry.result
    body: list[Content] = [reason(describe_result(result))]
    if entry.is_verdict and not entry.page:
        body.append(fact("Files", ", ".join(entry.files)))
        body.append(fact("Quoted by", link_places(report, report.places_of(entry.quotes)) or "no page"))
    body.append(show_findings(report, report.findings_of(entry), result.reason))
    # A verdict has the evidence of its worst part. Show that of the part which ran the example instead.
    example = entry
    if entry.parts:
        example = report.by_name.get(entry.parts[0], entry)
    if "cause" not in example.result.facts:
        body.append(show_evidence(example))
    heading: list[Content] = [name_task(entry)]
    if result.seconds:
        heading.append(tag("span", describe_time(result), class_="time"))
    return row(result.status, heading, describe_result(result), body, anchor("node", entry.name))


def _show_exemptions(report: Report) -> Iterator[Element]:
    for worktree, exemption, quotes in report.exempted:
        body = [
            show_exemption(exemption),
            fact("Quoted by", link_places(report, report.places_of(quotes))),
            fact("Declared in", report.build_file_of(worktree)),
        ]
        paths = ", ".join(f"{worktree}:{path}" for path in exemption.path)
        yield unfolded(row(BlockStatus.SKIPPED, paths, exemption.code, body))
