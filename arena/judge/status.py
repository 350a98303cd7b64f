"""This module holds `judge`, from which every block, inline or quoted, gets its status."""

from collections.abc import Sequence
from typing import TypeVar

import attrs

from arena.config.waivers import Spelling, Waiver
from arena.judge.observations import (
    Compiled,
    Faulted,
    LineHits,
    Observation,
    Parsed,
    Promised,
    Ran,
    Rejected,
    RunFailed,
    Skipped,
    Unavailable,
    Unchecked,
    UsedAsFile,
    UsedAsOutput,
)
from arena.judge.runs import judge_run
from arena.judge.verdict import Failure, FailureKind, Verdict, failing, strongest
from arena.pages.code import find_language
from arena.pages.model import Block, BlockKind
from arena.result import BlockStatus
from arena.text import listed

T = TypeVar("T")
FRAGMENT = "it is a fragment"
ONLY_DEFINES = "it only defines things, and nothing calls them"
_NOT_CODE = (BlockKind.OUTPUT, BlockKind.PROSE, BlockKind.PICTURE)
_NO_VERDICT_ALONE = Promised | Faulted


def judge(block: Block, observations: Sequence[Observation], waivers: Sequence[Waiver] = ()) -> Verdict:
    """Return the verdict on `block`, from all that was observed of it and the waivers that apply to it."""
    by_spelling = {waiver.spelling: waiver for waiver in reversed(waivers)} if waivers else {}
    verdict = _judge_evidence(block, observations, by_spelling)
    for observation in observations:
        if isinstance(observation, Faulted):
            return attrs.evolve(verdict, status=BlockStatus.FAILED, reason=observation.reason)
    if Spelling.ACCEPTED in by_spelling and verdict.status is not BlockStatus.BLOCKED:
        return attrs.evolve(verdict, status=BlockStatus.KNOWN)
    return verdict


def _only(kind: type[T], observations: Sequence[Observation]) -> list[T]:
    return [observation for observation in observations if isinstance(observation, kind)]


def _judge_evidence(
    block: Block, observations: Sequence[Observation], waivers: dict[Spelling, Waiver]
) -> Verdict:
    if Spelling.NOT_CODE in waivers:
        return Verdict(BlockStatus.NOT_CODE, waivers[Spelling.NOT_CODE].reason)
    skip = waivers.get(Spelling.SKIP)
    if skip and block.origin:
        # The quote's artifact still runs the file, and the artifact's own result reports on that run.
        return Verdict(BlockStatus.SKIPPED, skip.reason)
    verdicts = []
    runs = []
    for observation in observations:
        if isinstance(observation, Ran):
            runs.append(observation)
        elif not isinstance(observation, _NO_VERDICT_ALONE):
            verdicts.append(_judge_observation(block, observation))
    if runs:
        verdicts.append(_judge_runs(block, runs, observations, waivers.get(Spelling.NOT_REACHED)))
    left_out = skip or waivers.get(Spelling.EXEMPT)
    if left_out:
        verdicts = [verdict for verdict in verdicts if verdict.status is not BlockStatus.NOT_RUN]
        verdicts.insert(0, Verdict(BlockStatus.SKIPPED, left_out.reason))
    if not verdicts:
        return _judge_unseen(block)
    verdict = strongest(verdicts)
    if verdict.status is BlockStatus.PARSED and not verdict.reason:
        # Keep the status `parsed`, and add the runner's reason for not running the block.
        reasons = [observation.reason for observation in _only(Unchecked, observations)]
        if reasons:
            return attrs.evolve(verdict, reason=reasons[0])
    return verdict


def _judge_unseen(block: Block) -> Verdict:
    if block.origin:
        return Verdict(BlockStatus.UNCHECKED, "this run did not select all that checks it")
    if block.may_be_output:
        return Verdict(BlockStatus.UNCHECKED, "it may be output, and nothing like it was seen to be printed")
    if block.kind in _NOT_CODE:
        return Verdict(BlockStatus.NOT_CODE)
    if not block.language:
        return Verdict(BlockStatus.UNCHECKED, "it names no language")
    language = find_language(block)
    if language and language.services:
        reason = f'it runs only on a page that has service = "{language.services[0]}"'
        return Verdict(BlockStatus.UNCHECKED, reason)
    return Verdict(BlockStatus.UNCHECKED, f"nothing in this run checks its language, {block.language}")


def _judge_observation(block: Block, observation: Observation) -> Verdict:
    """Judge an observation that needs no other to be understood."""
    match observation:
        case Parsed(is_fragment):
            return Verdict(BlockStatus.PARSED, FRAGMENT if is_fragment else "")
        case Compiled(reason):
            return Verdict(BlockStatus.COMPILED, reason)
        case Rejected():
            return _judge_rejection(block, observation)
        case Unchecked(reason):
            return Verdict(BlockStatus.UNCHECKED, reason)
        case Unavailable(reason):
            return Verdict(BlockStatus.NOT_RUN, reason)
        case Skipped(reason):
            return Verdict(BlockStatus.SKIPPED, reason)
        case UsedAsFile(name):
            return Verdict(BlockStatus.UNOBSERVED, f"it became {name}, which a passing block read")
        case UsedAsOutput():
            return Verdict(BlockStatus.NOT_CODE)
        case RunFailed(reason, detail):
            return failing(Failure(FailureKind.RUN_FAILED, reason, detail=detail))
    raise TypeError(observation)


def _judge_rejection(block: Block, rejection: Rejected) -> Verdict:
    if block.fails or rejection.is_expected:
        return Verdict(BlockStatus.UNCHECKED, "it does not parse, as the page says")
    if block.has_doubtful_language:
        reason = f"it does not parse as {block.language}, and may be something else"
        return Verdict(BlockStatus.UNCHECKED, reason)
    return failing(Failure(FailureKind.REJECTED, rejection.message, rejection.line, rejection.detail))


def _judge_runs(
    block: Block, runs: Sequence[Ran], observations: Sequence[Observation], not_reached: Waiver | None
) -> Verdict:
    """Judge all the runs of a block together, since each may execute other lines of it."""
    # A quote's run has no exchange if only its lines were watched.
    verdicts = [judge_run(block, run) for run in runs if run.exchanges] or [Verdict(BlockStatus.RAN)]
    if block.origin and any(verdict.passes for verdict in verdicts):
        # Artifacts may run one file in several ways, and the page describes only one of them.
        verdicts = [verdict for verdict in verdicts if verdict.passes]
    verdict = strongest(verdicts)
    hits = [run.lines for run in runs if run.lines]
    if not hits:
        return verdict
    lines = _merge_hits(hits)
    promises = _only(Promised, observations)
    needs_all = any(promise.all_lines for promise in promises)
    falls_short = bool(lines.missed) and (needs_all or not lines.executed)
    only_defines = not (block.origin or lines.executed or any(run.omission for run in runs))
    if promises and falls_short:
        verdict = _judge_broken_promise(lines, not_reached)
    elif block.origin and lines.missed and not lines.executed:
        return Verdict(
            BlockStatus.UNOBSERVED, "its lines did not run here, and another artifact may run them"
        )
    elif verdict.status is BlockStatus.RAN or (verdict.status is BlockStatus.PARTLY_RAN and only_defines):
        verdict = _judge_lines(block, verdict, lines, observations)
    return Verdict(verdict.status, verdict.reason, verdict.failures, lines.executed, lines.missed)


def _merge_hits(hits: Sequence[LineHits]) -> LineHits:
    """Merge the line hits of several runs.

    A line is executed if any run executed it, and missed only if every run missed it.
    """
    if len(hits) == 1 and not (hits[0].missed or hits[0].unknown):
        return hits[0]
    executed: set[int] = set()
    missed = set(hits[0].missed)
    executable: set[int] = set()
    for lines in hits:
        executed.update(lines.executed)
        missed.intersection_update(lines.missed)
        executable.update(lines.missed, lines.unknown)
    reasons = [lines.reason for lines in hits if lines.reason]
    return LineHits(
        executed=tuple(sorted(executed)),
        missed=tuple(sorted(missed)),
        unknown=tuple(sorted(executable - executed - missed)),
        was_watched=any(lines.was_watched for lines in hits),
        reason="".join(reasons[:1]),
    )


def _judge_broken_promise(lines: LineHits, not_reached: Waiver | None) -> Verdict:
    if not_reached:
        status = BlockStatus.PARTLY_RAN if lines.executed else BlockStatus.SKIPPED
        return Verdict(status, not_reached.reason)
    noun = "lines" if len(lines.missed) > 1 else "line"
    numbers = f"{noun} {listed([str(line) for line in lines.missed], 8)}"
    if lines.executed:
        return failing(Failure(FailureKind.NEVER_RAN, f'{numbers} never ran, and lines = "all"'))
    return failing(Failure(FailureKind.NEVER_RAN, f"none of its lines ran ({numbers})"))


def _judge_lines(
    block: Block, verdict: Verdict, lines: LineHits, observations: Sequence[Observation]
) -> Verdict:
    """Refine the verdict `ran` by how much of the block was seen to execute."""
    if not lines.was_watched or (lines.unknown and not lines.executed):
        return Verdict(BlockStatus.UNOBSERVED, lines.reason)
    if lines.executed and (lines.missed or lines.unknown):
        return Verdict(BlockStatus.PARTLY_RAN, lines.reason if lines.unknown else verdict.reason)
    if lines.executed:
        return verdict
    if (block.origin and not lines.missed) or block.fails:
        return Verdict(BlockStatus.RAN, verdict.reason or "it holds nothing more to execute")
    for doubt in _only(Unchecked, observations):
        return Verdict(BlockStatus.UNCHECKED, doubt.reason)
    status = BlockStatus.COMPILED if _only(Compiled, observations) else BlockStatus.PARSED
    return Verdict(status, ONLY_DEFINES)
