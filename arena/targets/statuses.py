"""This module gives every block its status after a run, by judging all that the run's nodes saw of it."""

import functools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from arena.config.waivers import Spelling, Waiver
from arena.judge.findings import block_result
from arena.judge.observations import Faulted, Observation, Ran, RunFailed, Unavailable, UsedAsOutput
from arena.judge.runs import shows_output_of
from arena.judge.status import judge
from arena.pages.model import Block
from arena.result import BlockResult, BlockStatus, Code, Finding, Severity, Status
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of

_Place = tuple[str, int]
# One directive can show several files, so the quoted path is a part of a block's identity.
_BlockId = tuple[str, int, str]


def block_statuses(session: Session) -> tuple[BlockResult, ...]:
    """Return one result for each of `Scan.blocks`, in that order."""
    quoted = session.plan.quoted
    show = functools.cache(session.plan.project.show)
    observed = _gather_observations(session)
    all_findings = [finding for result in session.results.values() for finding in result.findings]
    findings = findings_by_block(session.plan, all_findings)
    results = []
    for block in quoted.scan.blocks:
        page = show(block.page)
        observations = list(
            observed.get((page, block.line, show(block.origin.path) if block.origin else ""), ())
        )
        output = block.shown_output
        if output and output.may_be_output:
            runs = [observation for observation in observations if isinstance(observation, Ran)]
            if any(shows_output_of(block, run) for run in runs):
                observed[show(output.page), output.line, ""].append(UsedAsOutput())
        waivers = quoted.waivers.of(block)
        for finding in findings.get((page, block.line), ()):
            if finding.severity is Severity.ERROR and finding.accepted:
                waivers.append(Waiver(Spelling.ACCEPTED, finding.content, finding.message))
            elif finding.severity is Severity.ERROR:
                observations.append(Faulted(f"{finding.code}: {finding.message}"))
        results.append(block_result(block, judge(block, observations, waivers), show))
    return tuple(_with_excerpts(quoted.scan.blocks, results))


def _gather_observations(session: Session) -> dict[_BlockId, list[Observation]]:
    """Collect what each node saw of blocks.

    A quote also gets an observation if its lend failed, or if its lend or its drift was not-run.
    """
    quoted, show = session.plan.quoted, session.plan.project.show
    observed: dict[_BlockId, list[Observation]] = defaultdict(list)
    for node_id, node in session.nodes.items():
        result = session.results.get(node_id)
        if result is None:
            continue
        for block in result.blocks:
            observed[block.page, block.line, block.path] += block.observations
        # A page that fails for some of its blocks has said which, and that is no fault of its other blocks.
        if result.good or (result.blocks and result.code in (Code.BLOCK_FAILED, Code.NEEDS_SETUP)):
            continue
        artifact = artifact_of(node) if node.runs_code else None
        reason = f"{result.code}: {result.reason}"
        for quote in quoted.quotes_of(artifact) if artifact else quotes_of(node):
            block_id = show(quote.page), quote.line, show(quote.path)
            if result.status is Status.NOT_RUN:
                observed[block_id].append(Unavailable(reason))
            elif artifact:
                observed[block_id].append(RunFailed(reason))
    return observed


def _with_excerpts(blocks: Sequence[Block], results: Sequence[BlockResult]) -> Iterator[BlockResult]:
    """Yield `results`, with each excerpt given the status of the block on its page whose lines it repeats."""
    titled: dict[Path, list[tuple[Block, BlockResult]]] = defaultdict(list)
    for block, result in zip(blocks, results, strict=True):
        if block.title:
            titled[block.page].append((block, result))
    for block, result in zip(blocks, results, strict=True):
        quote = block.origin
        if not (quote and quote.is_excerpt and result.status is BlockStatus.NOT_CODE):
            yield result
            continue
        excerpt = attrs.evolve(result, status=BlockStatus.UNCHECKED, reason=quote.error or "")
        for whole, whole_result in titled[block.page]:
            if quote.lines and whole.text_line <= quote.lines[0] < whole.text_end:
                reason = f"it repeats a part of the block at line {whole.line}"
                excerpt = attrs.evolve(result, status=whole_result.status, reason=reason)
        yield excerpt


def findings_by_block(plan: Plan, findings: Iterable[Finding]) -> dict[_Place, list[Finding]]:
    """Group findings by the page and first line of their block. Those outside any block are left out."""
    by_block: dict[_Place, list[Finding]] = defaultdict(list)
    placed = dict.fromkeys(finding for finding in findings if finding.line)
    if not placed:
        return by_block
    show = functools.cache(plan.project.show)
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for block in sorted(plan.quoted.scan.blocks, key=lambda block: block.line):
        spans[show(block.page)].append((block.line, max(block.text_end, block.line + 1)))
    for finding in placed:
        index = bisect_right(spans[finding.page], finding.line, key=lambda span: span[0])
        if index:
            start, end = spans[finding.page][index - 1]
            if finding.line < end:
                by_block[finding.page, start].append(finding)
    return by_block
