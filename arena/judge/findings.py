"""This module turns verdicts into the block results and findings of a report, at current page lines."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from arena.judge.observations import Observation
from arena.judge.status import judge
from arena.judge.symptoms import describe_symptom
from arena.judge.verdict import Verdict
from arena.pages.model import Block
from arena.regex import Regex
from arena.result import BlockResult, BlockStatus, Code, Finding, Result, Severity, Status
from arena.text import one_line, plural, printable

ShowPath = Callable[[Path], str]
"""A `ShowPath` function formats a path as reports show it."""
_LABEL = Regex(r'<block (\d+)>(", line |:)(\d+)')
_LONGEST_DETAIL = 4000


def label(index: int) -> str:
    """Return the file name that interpreters give to a page's block number `index`."""
    return f"<block {index}>"


def block_result(
    block: Block, verdict: Verdict, show: ShowPath, observations: Sequence[Observation] = ()
) -> BlockResult:
    """Return the result that reports show for `block`.

    The result carries the observations, so that the block can be judged again for the whole run.
    """
    return BlockResult(
        page=show(block.page),
        line=block.line,
        language=block.language,
        status=verdict.status,
        path=show(block.origin.path) if block.origin else "",
        reason=verdict.reason,
        executed=_in_file(block, verdict.executed),
        missed=_in_file(block, verdict.missed),
        observations=tuple(observations),
    )


def failure_findings(
    block: Block, verdict: Verdict, show: ShowPath, others: Sequence[Block] = ()
) -> list[Finding]:
    """Return a finding for each failure of a block. `others` are the blocks of its page's run."""
    findings = []
    for number, failure in enumerate(verdict.failures):
        code, provider = Code.BLOCK_FAILED, ""
        if failure.missing and failure.missing.provider is None:
            code = Code.NEEDS_SETUP
        elif failure.missing and failure.missing.provider is not None:
            earlier = others[failure.missing.provider]
            provider = f"{show(earlier.page)}:{earlier.line}"
        finding = Finding(
            severity=Severity.WARNING if verdict.status is BlockStatus.BLOCKED else Severity.ERROR,
            code=code,
            message=one_line(failure.message if number else verdict.reason),
            page=show(block.page),
            line=block.page_line(failure.line),
            diff=printable(failure.detail[:_LONGEST_DETAIL]),
            content=content_of(block),
            symptom=describe_symptom(block, failure, provider),
        )
        findings.append(finding)
    return findings


def content_of(block: Block) -> str:
    """Return the text by which the accepted list identifies a block."""
    if block.shown_output and block.shown_output.follows and block.shown_output.text:
        return f"{block.text}\n{block.shown_output.text}"
    return block.text


def with_verdicts(
    result: Result, blocks: Sequence[Block], observations: Sequence[Sequence[Observation]], show: ShowPath
) -> Result:
    """Judge each block from its observations, and add the verdicts to `result`.

    A failed block makes the result fail.
    """
    show = functools.cache(show)
    results, findings = [], []
    for block, observed in zip(blocks, observations, strict=True):
        verdict = judge(block, observed)
        if verdict.failures:
            verdict = _with_page_lines(verdict, blocks, show)
            findings += failure_findings(block, verdict, show, blocks)
        results.append(block_result(block, verdict, show, observed))
    result = attrs.evolve(result, blocks=tuple(results), findings=(*result.findings, *findings))
    if not result.good:
        return result
    counts = Counter(block.status for block in results)
    summary = ", ".join(f"{counts[status]} {status}" for status in BlockStatus if counts[status])
    reason = "; ".join(filter(None, [f"{plural(len(results), 'block')}: {summary}", result.reason]))
    if not counts[BlockStatus.FAILED]:
        return attrs.evolve(result, reason=reason)
    facts = dict(result.facts)
    if facts.get("proved") == "exit":
        del facts["proved"]
    return attrs.evolve(result, status=Status.FAILED, code=Code.BLOCK_FAILED, reason=reason, facts=facts)


def _with_page_lines(verdict: Verdict, blocks: Sequence[Block], show: ShowPath) -> Verdict:
    """Replace each `label` in the verdict's texts with the page and line that it stands for today."""

    def relabel(found: re.Match[str]) -> str:
        index, separator, line = int(found[1]), found[2], int(found[3])
        if index >= len(blocks):
            return found[0]
        return f"{show(blocks[index].page)}{separator}{blocks[index].page_line(line - 1)}"

    failures = [
        attrs.evolve(failure, detail=_LABEL.sub(relabel, failure.detail)) for failure in verdict.failures
    ]
    return attrs.evolve(verdict, reason=_LABEL.sub(relabel, verdict.reason), failures=tuple(failures))


def _in_file(block: Block, lines: tuple[int, ...]) -> tuple[int, ...]:
    """Convert line numbers within a block to those of its page. A quote's already count in its file."""
    if block.origin or not lines:
        return lines
    return tuple(dict.fromkeys(map(block.page_line, lines)))
