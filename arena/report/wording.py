"""Every format shares these short phrases: a task's name and cause, the counts, and the next step."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from arena.report.causes import (
    BlockFailure,
    Causes,
    TaskFailure,
    is_of_block,
    rerun_block_command,
    rerun_command,
    speaks_for_itself,
)
from arena.report.model import Entry, Place, Report
from arena.result import BlockResult, BlockStatus, Code, Finding, Result, Severity, Status
from arena.text import one_line, plural

STATUS_WORDS = {
    Status.PASSED: "PASS",
    Status.FAILED: "FAIL",
    Status.KNOWN: "KNOWN",
    Status.NOT_RUN: "NOT-RUN",
}
_PROOFS = {"contact": "proved contact only", "exit": "exited 0", "expect": "met its expectations"}


class NextStep(NamedTuple):
    """A next step is a command to type after a failed run, with what it does."""

    command: str
    effect: str


def name_task(entry: Entry) -> str:
    """Return a task's label, followed by how `--against` classified its failure, if it did."""
    baseline = entry.result.facts.get("baseline")
    return f"{entry.label} [{baseline}]" if baseline else entry.label


def describe_result(result: Result) -> str:
    """Return a result's code and reason, on one line."""
    if result.status is Status.KNOWN:
        # The reason already says what is known.
        proof = _PROOFS.get(str(result.facts.get("proved")))
        return one_line("; ".join(filter(None, [proof, result.reason])))
    return one_line(": ".join(filter(None, [result.code, result.reason])))


def describe_failure(failure: TaskFailure) -> str:
    """Return the cause of a failure. The text names the root task if that is set-up which tasks share."""
    root = failure.root
    subject = failure.subject
    if root is subject or root.name in subject.parts or root.name.partition(":")[2] == subject.selector:
        return describe_result(root.result)
    return one_line(f"{root.result.code}: {root.name}: {root.result.reason}")


def describe_finding(finding: Finding) -> str:
    """Return a finding on one line, which starts with `path:line` so that editors can follow it."""
    parts = [str(Place.of(finding))]
    if finding.severity is Severity.WARNING:
        parts.append("warning")
    if finding.code and not is_of_block(finding):
        parts.append(finding.code)
    parts.append(finding.message)
    return one_line(": ".join(filter(None, parts)))


def describe_cause(failure: BlockFailure) -> str:
    """Return the cause that a group of failed blocks shares, without their pages and lines."""
    lack = failure.lack
    if lack is None:
        return failure.finding.message
    count = 1 + len(failure.repeats)
    verb = "needs" if count == 1 else "need"
    need = f"{plural(count, 'block')} {verb} the {lack.kind} {lack.name}"
    if lack.provider:
        return one_line(f"blocked: {need}, which the block at {lack.provider} did not get to make")
    return one_line(f"{Code.NEEDS_SETUP}: {need}")


def describe_time(result: Result) -> str:
    """Return how long a task took. A cached pass has the time of the run that made it."""
    return f"{result.seconds:.2f} s{' cached' if result.cached else ''}"


def summarize(report: Report) -> str:
    """Return the verdict of a run and its counts, on one line."""
    sentences = [summarize_tasks(report)]
    if report.blocks is not None:
        sentences.append(summarize_blocks(report.blocks))
    return ". ".join(sentences)


def summarize_tasks(report: Report) -> str:
    pages = []
    artifacts = []
    others = []
    for entry in report.selected:
        if entry.page and not entry.is_setup:
            pages.append(entry)
        elif entry.is_verdict:
            artifacts.append(entry)
        else:
            others.append(entry)
    if pages or artifacts:
        others = list(filter(speaks_for_itself, others))

    outcome = "Passed" if report.ok else "Failed"
    verdict = f"{outcome} in {report.seconds:.2f} s"
    cached = sum(entry.result.cached for entry in (*pages, *artifacts, *others))
    if cached:
        verdict += f" ({cached} cached)"
    sentences = [verdict]
    for noun, entries in {"page": pages, "artifact": artifacts, "task": others}.items():
        counts = Counter(entry.result.status for entry in entries)
        if counts:
            totals = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
            sentences.append(f"{plural(len(entries), noun)}: {totals}")
    return ". ".join(sentences)


def summarize_blocks(blocks: Sequence[BlockResult]) -> str:
    if not blocks:
        return "0 blocks"
    return f"{plural(len(blocks), 'block')}: {count_statuses(blocks)}"


def count_statuses(blocks: Iterable[BlockResult]) -> str:
    counts = Counter(block.status for block in blocks)
    return ", ".join(f"{counts[status]} {status}" for status in BlockStatus if counts[status])


def count_tasks(entries: Sequence[Entry]) -> str:
    """Return how many tasks these are, in the most specific word that fits them all."""
    if not all(entry.is_verdict for entry in entries):
        return plural(len(entries), "task")
    if all(entry.page for entry in entries):
        return plural(len(entries), "page")
    return plural(len(entries), "artifact")


def group_not_run(report: Report) -> dict[str, list[Entry]]:
    """Return the selected tasks that could not run, by the reason."""
    groups: dict[str, list[Entry]] = {}
    for entry in report.selected:
        if entry.result.status is Status.NOT_RUN:
            groups.setdefault(describe_result(entry.result), []).append(entry)
    return groups


def suggest_next_steps(report: Report, causes: Causes) -> list[NextStep]:
    if report.ok:
        return []
    steps = []
    if causes.likely_bugs or (causes.blocks and not causes.tasks):
        steps.append(
            NextStep(rerun_block_command(report, causes.blocks[0].finding), "reruns the first failure")
        )
    elif causes.tasks:
        steps.append(NextStep(causes.tasks[0].rerun, "reruns the first failure"))
    stale_pages = {cause.finding.page for cause in causes.likely_bugs if cause.can_update}
    if stale_pages:
        words = ["--update", *stale_pages] if len(stale_pages) == 1 else ["--update"]
        steps.append(NextStep(rerun_command(report, *words), "rewrites stale output; add --diff to preview"))
    if causes.tasks and causes.tasks[0].root.result.code:
        code = causes.tasks[0].root.result.code
        steps.append(NextStep(f"arena explain {code}", "says what that code means, and the usual fix"))
    if causes.blocks or any(map(report.fails, report.warnings)):
        command = "arena accept --no-isolate" if "--no-isolate" in report.flags else "arena accept"
        steps.append(NextStep(command, "lists today's findings as known, so that only new ones fail"))
    return steps
