"""Under GitHub Actions: annotations on the pages' lines, and a step summary."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from arena.config.project import Project
from arena.report.model import Entry, Failure, Place, Report, failures
from arena.report.wording import (
    SCREEN,
    WORDS,
    block_summary,
    cause,
    counted,
    described,
    diff_of,
    failure_lines,
    finding_lines,
    labelled,
    not_run_by_cause,
    not_run_lines,
    plain,
    summary,
    timing,
)
from arena.result import Finding, Severity, Status
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of
from arena.text import one_line, plural, printable
from arena.workspace.checkout import repository_of

_MOST_ANNOTATIONS = 50
# The runner cuts a longer message. It counts UTF-16 code units.
_MESSAGE_LENGTH = 4096
# GitHub drops a step's whole summary above 1 MiB, and this one has four lists.
_BYTES_A_LIST = 200_000


@attrs.frozen
class _Annotation:
    level: str
    title: str
    lines: Sequence[str]
    place: Place | None = None
    rerun: str = ""
    """A last line, which is kept where the others are cut."""


def annotations(report: Report, session: Session) -> list[str]:
    """Workflow commands. GitHub shows ten of a level, so each failure gets one before any gets a second."""
    of_run = {str(finding): finding for finding in report.findings}
    errors = [
        _of_finding(of_run[problem], "error", "arena")
        if problem in of_run
        else _Annotation("error", "arena", [problem])
        for problem in report.problems
    ]
    told: set[Finding] = set()
    each_failure = [list(_of_failure(failure, session, told)) for failure in failures(report, session)]
    errors += [each for turn in itertools.zip_longest(*each_failure) for each in turn if each]
    warnings = [
        _Annotation("warning", f"{counted(entries)} not run", not_run_lines(why, entries))
        for why, entries in not_run_by_cause(report).items()
    ]
    warnings += [_of_finding(each, "warning", "arena") for each in report.warnings if each not in told]
    notices = [_of_finding(each, "notice", "arena") for each in report.all_findings(Severity.NOTE)]
    project = session.plan.project
    top = _repository(project.root)
    return [
        _command(each, project, top)
        for level in (errors, warnings, notices)
        for each in level[:_MOST_ANNOTATIONS]
    ]


def _of_failure(failure: Failure, session: Session, told: set[Finding]) -> Iterator[_Annotation]:
    """On its findings, or else on the lines that quote what failed, or else on its BUILD file."""
    result, name, rerun = failure.root.result, labelled(failure.subject), f"rerun with: {failure.rerun}"
    fatal = [each for each in result.findings if session.ratchet.fails(each)]
    for finding in fatal:
        if finding not in told:
            told.add(finding)
            # A finding with no page, such as trouble inside a pass, is about the whole example.
            for place in [None] if finding.page else failure.places or [None]:
                yield _of_finding(finding, "error", name, rerun, place)
    if any(finding.code is result.code for finding in fatal):
        return
    node = session.nodes[failure.root.name]
    build = session.plan.project.builds.get(node.worktree)
    places = failure.places if artifact_of(node) or quotes_of(node) else ()
    lines = list(failure_lines(failure))[:-1]
    for place in places or [Place(build.label, 0) if build else None]:
        yield _Annotation("error", f"{name}: {result.code}", lines, place, rerun)


def _of_finding(
    finding: Finding, level: str, name: str, rerun: str = "", place: Place | None = None
) -> _Annotation:
    title = f"{name}: {finding.code}" if finding.code else name
    place = Place(finding.page, finding.line) if finding.page else place
    return _Annotation(level, title, [described(finding), *diff_of(finding, SCREEN)], place, rerun)


def _repository(root: Path) -> Path:
    """What GitHub takes an annotation's file to be relative to."""
    workspace = Path(os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or root))
    return repository_of(root) or (workspace if root.is_relative_to(workspace) else root)


def _command(annotation: _Annotation, project: Project, top: Path) -> str:
    properties = {"title": one_line(annotation.title)}
    if place := annotation.place:
        file = Path(os.path.normpath(project.root / place.page))
        if file.is_relative_to(top) and not file.is_relative_to(project.state):
            line = {"line": str(place.line)} if place.line else {}
            properties = {"file": str(file.relative_to(top)), **line, **properties}
    listed = ",".join(f"{name}={_escaped(_inert(value), ':,')}" for name, value in properties.items())
    body = _inert(printable("\n".join(annotation.lines)))
    ending = annotation.rerun and _inert(f"\n{one_line(annotation.rerun)}")
    return f"::{annotation.level} {listed}::{_escaped(_fitted(body, ending))}"


def _fitted(body: str, ending: str) -> str:
    """`body` and `ending`, with as much cut from `body` as the runner's limit requires."""
    room = 2 * _MESSAGE_LENGTH - len(ending.encode("utf-16-le"))
    if len(units := body.encode("utf-16-le")) > room:
        body = units[: max(0, room - 2)].decode("utf-16-le", "ignore") + "…"
    return body + ending


def _inert(text: str) -> str:
    return text.replace("##[", "##\\[")


def _escaped(text: str, further: str = "") -> str:
    return re.sub(f"[%\r\n{further}]", lambda mark: f"%{ord(mark[0]):02X}", text)


def step_summary(report: Report, session: Session) -> str:
    """Markdown. Other programs' text is in fences that it cannot close."""
    verdict = "passed" if report.ok else "failed"
    blocks = [f"## The arena {verdict}\n\n{summary(report)}\n"]
    blocks += [] if report.blocks is None else [f"{block_summary(report.blocks)}\n"]
    notes = [*report.notes, *(f"note: {note}" for note in report.all_findings(Severity.NOTE))]
    blocks += [_fenced(lines) for lines in (report.problems, notes) if lines]
    found = failures(report, session)
    blocks += _within(map(_account, found), "failure")
    told = {finding for failure in found for finding in failure.root.result.findings}
    warnings = (_fenced(finding_lines([each], plain, SCREEN)) for each in report.warnings if each not in told)
    blocks += _within(warnings, "warning")
    blocks += [_fenced(finding_lines(report.accepted, plain, SCREEN))] if report.accepted else []
    absences = (_fenced(not_run_lines(*group)) for group in not_run_by_cause(report).items())
    blocks += _within(absences, "cause")
    if ran := [entry for entry in report.selected if entry.result.status is not Status.NOT_RUN]:
        rows = "".join(_within(map(_row, ran), "row"))
        table = f"| verdict | node | time | reason |\n|---|---|--:|---|\n{rows}"
        blocks.append(f"<details><summary>{counted(ran)}</summary>\n\n{table}\n</details>\n")
    return "\n".join(blocks) + "\n"


def _within(blocks: Iterable[str], noun: str) -> Iterator[str]:
    pending, size = iter(blocks), 0
    for block in pending:
        if (size := size + len(block.encode())) > _BYTES_A_LIST:
            more = plural(1 + sum(1 for _ in pending), f"more {noun}")
            yield f"\n… and {more}: see `.arena/report.json`.\n"
            return
        yield block


def _account(failure: Failure) -> str:
    return f"### {_cell(labelled(failure.subject))}\n\n{_fenced(failure_lines(failure))}"


def _row(entry: Entry) -> str:
    result = entry.result
    said = str(result.code) if result.status is Status.FAILED else cause(result)
    return f"| {WORDS[result.status]} | {_cell(labelled(entry))} | {timing(result)} | {_cell(said)} |\n"


def _cell(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]", lambda mark: f"\\{mark[0]}", one_line(text[:400]))


def _fenced(lines: Iterable[str]) -> str:
    text = printable("\n".join(lines))
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}\n"
