"""This module formats a report for GitHub Actions: annotations on the pages' lines, and a step summary.

Explained as `github`: The annotations that a run prints under GitHub Actions.

Where `GITHUB_ACTIONS` is `true`, a run also prints annotations and appends to `GITHUB_STEP_SUMMARY`.

- a failed artifact: an error on each line that quotes it, or else on its BUILD file.
- a block that failed; a quote that never ran, drifts, is broken or unaccounted: an error on its line.
- a warning that is not accepted: a warning on its line, or an error under `strict`.
- a note: a notice.
- a failed prepare step: one error on its BUILD file.
- artifacts that did not run: one warning for each cause.

A page outside the repository, or in a pinned checkout, is named in the message only. GitHub shows only a
step's first few annotations, so every failure gets one before any gets a second; at most 50 of each level are
printed. A message is cut to GitHub's 4,096 characters, and keeps its rerun command. With `--json` they go to
stderr. An example's output cannot issue workflow commands through the log: it is printed behind `|`, with
`##[` spelt `##\\[`. `arena lend` also spells a leading `::` as `:\\:`. A prepare step still inherits the
job's environment, so it can write to `GITHUB_ENV` and the like itself.
"""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from arena.config.project import Project
from arena.report.accounts import Narrator
from arena.report.causes import BlockFailure, Causes, TaskFailure, find_causes, rerun_block_command
from arena.report.excerpts import SCREEN, detail_of
from arena.report.model import Entry, Place, Report
from arena.report.wording import (
    STATUS_WORDS,
    count_tasks,
    describe_finding,
    describe_result,
    describe_time,
    group_not_run,
    name_task,
    summarize,
)
from arena.result import Finding, Status
from arena.text import one_line, plural, printable
from arena.workspace.checkout import repository_of

_MOST_ANNOTATIONS = 50
# The runner cuts a longer message. It counts UTF-16 code units.
_MESSAGE_LENGTH = 4096
# GitHub drops a step's whole summary if it is over 1 MiB, and this summary has four lists.
_BYTES_A_LIST = 200_000


@attrs.frozen
class _Annotation:
    level: str
    title: str
    lines: Sequence[str]
    place: Place | None = None
    rerun: str = ""
    """This command reruns the failure. It ends the message, and is kept even if the lines are cut."""


def annotations(report: Report) -> list[str]:
    """Return the workflow commands that annotate a run."""
    causes = find_causes(report)
    warnings = []
    for reason, entries in group_not_run(report).items():
        lines = Narrator().not_run(reason, entries)
        warnings.append(_Annotation("warning", f"{count_tasks(entries)} not run", lines))
    for warning in report.warnings:
        if not report.fails(warning):
            warnings.append(_annotate_finding(warning, "warning"))
    notices = [_annotate_finding(trouble, "notice") for trouble in report.troubles]

    commands = []
    for level in (_annotate_errors(report, causes), warnings, notices):
        for annotation in level[:_MOST_ANNOTATIONS]:
            commands.append(_format_command(annotation, report.project))
    return commands


def _annotate_errors(report: Report, causes: Causes) -> list[_Annotation]:
    """Return the errors. GitHub shows only ten, so each cause gets one before any gets a second."""
    errors = []
    findings = {str(finding): finding for finding in report.findings}
    for problem in report.problems:
        if problem in findings:
            errors.append(_annotate_finding(findings[problem], "error"))
        else:
            errors.append(_Annotation("error", "arena", [problem]))

    annotated: set[Finding] = set()
    by_cause = [_annotate_blocks(report, bug) for bug in causes.likely_bugs]
    for failure in causes.tasks:
        by_cause.append(_annotate_task(report, failure, annotated))
    for error in (*causes.other_errors, *causes.needs_setup):
        by_cause.append(_annotate_blocks(report, error))
    for warning in causes.warnings:
        if report.fails(warning):
            by_cause.append([_annotate_finding(warning, "error")])
    for turn in itertools.zip_longest(*by_cause):
        errors += filter(None, turn)
    return errors


def _annotate_blocks(report: Report, failure: BlockFailure) -> list[_Annotation]:
    errors = []
    for finding in filter(report.fails, failure.findings):
        rerun = rerun_block_command(report, finding)
        errors.append(attrs.evolve(_annotate_finding(finding, "error"), rerun=rerun))
    return errors


def _annotate_task(report: Report, failure: TaskFailure, annotated: set[Finding]) -> list[_Annotation]:
    """Annotate a task's findings, or else the lines that quote what failed, or else its BUILD file."""
    root = failure.root
    name = name_task(failure.subject)
    fatal = [finding for finding in failure.findings if report.fails(finding)]
    errors = []
    for finding in fatal:
        if finding in annotated:
            continue
        annotated.add(finding)
        error = attrs.evolve(_annotate_finding(finding, "error", name), rerun=failure.rerun)
        if finding.page or not failure.places:
            errors.append(error)
        else:
            # A finding with no page, such as trouble inside a pass, is about the whole example.
            errors += [attrs.evolve(error, place=place) for place in failure.places]
    if any(finding.code is root.result.code for finding in fatal):
        return errors

    lines = Narrator().task_failure(failure)[:-1]
    error = _Annotation("error", f"{name}: {root.result.code}", lines, rerun=failure.rerun)
    if failure.places and (root.artifact or root.quotes):
        return errors + [attrs.evolve(error, place=place) for place in failure.places]
    file = root.page or report.build_file_of(root.worktree)
    if file:
        error = attrs.evolve(error, place=Place(file, 0))
    return [*errors, error]


def _annotate_finding(finding: Finding, level: str, name: str = "arena") -> _Annotation:
    title = f"{name}: {finding.code}" if finding.code else name
    place = Place.of(finding) if finding.page else None
    return _Annotation(level, title, [describe_finding(finding), *detail_of(finding, SCREEN)], place)


def _format_command(annotation: _Annotation, project: Project | None) -> str:
    properties: dict[str, str] = {}
    if annotation.place and project:
        properties |= _locate_annotation(annotation.place, project)
    properties["title"] = one_line(annotation.title)
    listed = ",".join(f"{name}={_escape(_disarm(value), ':,')}" for name, value in properties.items())
    body = _disarm(printable("\n".join(annotation.lines)))
    ending = ""
    if annotation.rerun:
        ending = _disarm(f"\nrerun with: {one_line(annotation.rerun)}")
    return f"::{annotation.level} {listed}::{_escape(_fit(body, ending))}"


def _locate_annotation(place: Place, project: Project) -> dict[str, str]:
    """Return the properties that place an annotation. GitHub knows only the files of the repository."""
    top = repository_of(project.root)
    if top is None:
        workspace = Path(os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or project.root))
        top = workspace if project.root.is_relative_to(workspace) else project.root
    file = Path(os.path.normpath(project.root / place.page))
    if not file.is_relative_to(top) or file.is_relative_to(project.state):
        return {}
    properties = {"file": str(file.relative_to(top))}
    if place.line:
        properties["line"] = str(place.line)
    return properties


def _fit(body: str, ending: str) -> str:
    """Return `body` and `ending`, with as much cut from `body` as the runner's limit requires."""
    room = 2 * _MESSAGE_LENGTH - len(ending.encode("utf-16-le"))
    encoded = body.encode("utf-16-le")
    if len(encoded) > room:
        body = encoded[: max(0, room - 2)].decode("utf-16-le", "ignore") + "…"
    return body + ending


def _disarm(text: str) -> str:
    """Escape `##[`, which a GitHub runner reads as the start of a command anywhere in a line."""
    return text.replace("##[", "##\\[")


def _escape(text: str, further_characters: str = "") -> str:
    return re.sub(f"[%\r\n{further_characters}]", lambda mark: f"%{ord(mark[0]):02X}", text)


def step_summary(report: Report) -> str:
    """Return the summary as Markdown. Other programs' text is in fences that it cannot close."""
    narrator = Narrator()
    causes = find_causes(report)
    verdict = "passed" if report.ok else "failed"
    parts = [f"## The arena {verdict}\n\n{summarize(report)}\n"]
    if report.problems:
        parts.append(_fence(report.problems))
    notes = list(report.notes)
    for trouble in report.troubles:
        notes.append(f"note: {trouble}")
    if notes:
        parts.append(_fence(notes))

    accounts = [narrator.block_failure(report, bug) for bug in causes.likely_bugs]
    for failure in causes.tasks:
        accounts.append(narrator.task_failure(failure))
    for error in (*causes.other_errors, *causes.needs_setup):
        accounts.append(narrator.block_failure(report, error))
    parts += _limit_size(map(_fence, accounts), "failure")
    parts += _limit_size((_fence(narrator.findings([warning])) for warning in causes.warnings), "warning")
    if report.accepted:
        parts.append(_fence(narrator.accepted(report.accepted)))
    not_run = [narrator.not_run(reason, entries) for reason, entries in group_not_run(report).items()]
    parts += _limit_size(map(_fence, not_run), "cause")

    ran = [entry for entry in report.selected if entry.result.status is not Status.NOT_RUN]
    if ran:
        rows = "".join(_limit_size(map(_format_row, ran), "row"))
        table = f"| verdict | task | time | reason |\n|---|---|--:|---|\n{rows}"
        parts.append(f"<details><summary>{count_tasks(ran)}</summary>\n\n{table}\n</details>\n")
    return "\n".join(parts) + "\n"


def _limit_size(parts: Iterable[str], noun: str) -> Iterator[str]:
    """Yield as many parts as fit in one list of the summary, and then a line that counts the rest."""
    pending = iter(parts)
    size = 0
    for part in pending:
        size += len(part.encode())
        if size > _BYTES_A_LIST:
            more = plural(1 + sum(1 for _ in pending), f"more {noun}")
            yield f"\n… and {more}: see `.arena/report.json`.\n"
            return
        yield part


def _format_row(entry: Entry) -> str:
    result = entry.result
    reason = str(result.code) if result.status is Status.FAILED else describe_result(result)
    cells = [
        STATUS_WORDS[result.status],
        _escape_cell(name_task(entry)),
        describe_time(result),
        _escape_cell(reason),
    ]
    return f"| {' | '.join(cells)} |\n"


def _escape_cell(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]", lambda mark: f"\\{mark[0]}", one_line(text[:400]))


def _fence(lines: Iterable[str]) -> str:
    text = printable("\n".join(lines))
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}text\n{text}\n{fence}\n"
