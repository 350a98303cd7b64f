"""The status of every code block after a run: what the nodes learnt of it, or else what its page says."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from arena.config.model import Exemption
from arena.pages.exemptions import excuse_for
from arena.pages.model import Block, BlockKind, Quote
from arena.result import BlockResult, BlockStatus, Finding, Result, Severity, Status
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of

# Where checks differ on a block, the first of these stands: a fault, and then the strongest evidence.
PRECEDENCE = (
    BlockStatus.FAILED,
    BlockStatus.BLOCKED,
    BlockStatus.KNOWN,
    BlockStatus.MATCHED,
    BlockStatus.RAN,
    BlockStatus.PARTLY_RAN,
    BlockStatus.UNOBSERVED,
    BlockStatus.NOT_RUN,
    BlockStatus.SKIPPED,
    BlockStatus.PARSED,
    BlockStatus.UNCHECKED,
    BlockStatus.NOT_CODE,
)
_NOT_CODE = (BlockKind.OUTPUT, BlockKind.PROSE, BlockKind.PICTURE)

_Place = tuple[str, int]


def block_statuses(session: Session) -> tuple[BlockResult, ...]:
    """One for each of `Scan.blocks`, in that order."""
    scan = session.plan.quoted.scan
    relative = _relative_to(scan.root)
    results = [session.results[name] for name in session.nodes if name in session.results]
    learnt: dict[_Place, list[BlockResult]] = defaultdict(list)
    for result in results:
        for each in result.blocks:
            learnt[each.page, each.line].append(each)
    findings = findings_by_block(session.plan, (found for result in results for found in result.findings))
    quotes = _QuoteStatus(session)
    statuses = []
    for block in scan.blocks:
        page, quote = relative(block.page), block.origin
        status, reason = quotes.of(quote) if quote else _inline_status(block)
        path = relative(quote.path) if quote else ""
        own = BlockResult(
            page=page, line=block.line, language=block.language, status=status, path=path, reason=reason
        )
        checked = _checked(own, learnt.get((page, block.line), ()))
        statuses.append(_judged(checked, findings.get((page, block.line), ())))
    return tuple(_with_excerpts(scan.blocks, statuses))


def _checked(presumed: BlockResult, at_its_place: Iterable[BlockResult]) -> BlockResult:
    """What the checks learnt of a block, in place of what its page and its artifacts' verdicts suggest."""
    # One directive can show several files.
    checks = [each for each in at_its_place if each.path in ("", presumed.path)]
    if not checks:
        return presumed
    # Parsing says nothing of whether it ran, and no check can undo the failure of its artifact.
    if presumed.status is BlockStatus.FAILED or all(each.status is BlockStatus.PARSED for each in checks):
        checks.append(presumed)
    return attrs.evolve(combined(checks), language=presumed.language, path=presumed.path)


def combined(results: Sequence[BlockResult]) -> BlockResult:
    """The one that stands among what several checks, or shards, say of a block."""
    return min(results, key=lambda result: (PRECEDENCE.index(result.status), len(result.missed)))


def _with_excerpts(blocks: Sequence[Block], statuses: Sequence[BlockResult]) -> Iterator[BlockResult]:
    """An excerpt repeats lines of another block of its page, and is as sound as that one."""
    whole: dict[Path, list[tuple[Block, BlockResult]]] = defaultdict(list)
    for block, result in zip(blocks, statuses, strict=True):
        if block.title:
            whole[block.page].append((block, result))
    for block, result in zip(blocks, statuses, strict=True):
        if (quote := block.origin) and result.status is BlockStatus.NOT_CODE and quote.is_excerpt:
            status, reason = BlockStatus.UNCHECKED, quote.error or ""
            for other, found in whole[block.page] if quote.lines else ():
                if other.text_line <= quote.lines[0] < other.text_end:
                    status, reason = found.status, f"it repeats a part of the block at line {other.line}"
            result = attrs.evolve(result, status=status, reason=reason)
        yield result


def _relative_to(root: Path) -> Callable[[Path], str]:
    """As `os.path.relpath`, which is too slow to call for each block of a run with nothing to do."""
    top = os.path.join(root, "")
    return lambda path: (
        text[len(top) :] if (text := str(path)).startswith(top) else os.path.relpath(text, root)
    )


def findings_by_block(plan: Plan, findings: Iterable[Finding]) -> dict[_Place, list[Finding]]:
    """By the page and first line of the block that each lies in. Those outside any block are left out."""
    found: dict[_Place, list[Finding]] = defaultdict(list)
    if not (placed := dict.fromkeys(finding for finding in findings if finding.line)):
        return found
    scan = plan.quoted.scan
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    relative = _relative_to(scan.root)
    for block in sorted(scan.blocks, key=lambda block: block.line):
        spans[relative(block.page)].append((block.line, max(block.text_end, block.line + 1)))
    for finding in placed:
        if index := bisect_right(spans[finding.page], finding.line, key=lambda span: span[0]):
            start, end = spans[finding.page][index - 1]
            if finding.line < end:
                found[finding.page, start].append(finding)
    return found


def _judged(block: BlockResult, findings: Sequence[Finding]) -> BlockResult:
    errors = [finding for finding in findings if finding.severity is Severity.ERROR]
    new = [error for error in errors if not error.accepted]
    if new and block.status is not BlockStatus.BLOCKED:
        return attrs.evolve(block, status=BlockStatus.FAILED, reason=f"{new[0].code}: {new[0].message}")
    return attrs.evolve(block, status=BlockStatus.KNOWN) if errors and not new else block


def _inline_status(block: Block) -> tuple[BlockStatus, str]:
    if block.skip:
        return BlockStatus.SKIPPED, block.skip
    return BlockStatus.NOT_CODE if block.kind in _NOT_CODE else BlockStatus.UNCHECKED, ""


def exemption_of(plan: Plan, quote: Quote) -> Exemption | None:
    build = plan.project.builds.get(quote.worktree or "")
    return excuse_for(build, quote.file, quote.region) if build and not quote.not_code else None


class _QuoteStatus:
    """What follows for a quote from the verdicts on its file, without knowing which lines ran."""

    def __init__(self, session: Session) -> None:
        self._plan = session.plan
        self._compared: dict[Quote, Result] = {}
        self._runs: dict[Quote, list[Result]] = defaultdict(list)
        for name, node in session.nodes.items():
            if result := session.results.get(name):
                artifact = artifact_of(node)
                if node.runs_code and artifact:
                    for quote in self._plan.quoted.quotes_of(artifact):
                        self._runs[quote].append(result)
                elif name in self._plan.quoted.drift:
                    self._compared |= dict.fromkeys(quotes_of(node), result)

    def of(self, quote: Quote) -> tuple[BlockStatus, str]:
        return next(
            self._candidates(quote), (BlockStatus.UNCHECKED, "this run did not select all that checks it")
        )

    def _candidates(self, quote: Quote) -> Iterator[tuple[BlockStatus, str]]:
        """The first is the answer."""
        if quote.not_code:
            yield BlockStatus.NOT_CODE, "it is listed in not_code"
        runs, compared = self._runs.get(quote, ()), self._compared.get(quote)
        for run in runs:
            if run.status is Status.FAILED:
                yield BlockStatus.FAILED, f"{run.code}: {run.reason}"
        if not runs and (exemption := exemption_of(self._plan, quote)):
            yield BlockStatus.SKIPPED, f"exempt as {exemption.code}: {exemption.why}"
        if compared and compared.status is not Status.NOT_RUN and any(run.good for run in runs):
            unwatched = "its artifact passed, and its lines were not watched"
            yield BlockStatus.UNOBSERVED, unwatched if compared.passed else compared.reason
        for result in (*runs, compared):
            if result and result.status is Status.NOT_RUN:
                yield BlockStatus.NOT_RUN, f"{result.code}: {result.reason}"
