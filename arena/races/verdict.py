"""From what a lane found to its verdict. Nothing here runs or reads anything."""

import re
from collections.abc import Iterable, Iterator

from arena.races.model import Defect, Execution, Gap, Outcome, Source, Touched, Verdict

LEAST_PARALLELISM = 2
_EXCUSE = re.compile(r"(?<![\w-])concurrency-ok:[^\w\n]*\w")


def decide(outcome: Outcome) -> Verdict:
    execution = outcome.execution
    if execution.error:
        return Verdict.ERROR
    if outcome.dead:
        return Verdict.LANE_DEAD
    if execution.defects:
        return Verdict.DEFECT
    if outcome.gaps or not execution.runs or execution.parallelism < LEAST_PARALLELISM:
        return Verdict.INSUFFICIENT
    if outcome.lent and not execution.contact:
        return Verdict.INSUFFICIENT
    return Verdict.CLEAN


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=list(Verdict).index)


def is_excused(source: Source, line: int) -> bool:
    """Whether a comment on `line`, or on the line above, says `concurrency-ok:` and gives a reason."""
    return any(_EXCUSE.search(source.comments.get(number, "")) for number in (line, line - 1))


def touched_findings(touched: Touched, source: Source) -> list[Defect]:
    """A finding with two sides, such as a double close, counts when either was touched."""
    return [
        finding
        for finding in source.findings
        if any(touched.holds(access.line) for access in finding.accesses)
    ]


def gaps(touched: Touched, source: Source, execution: Execution, why: str = "") -> Iterator[Gap]:
    """Some function of a changed file must have run; so must each that was edited, or is new and spawns."""
    if not touched.is_changed:
        return
    missed = [
        function for function in source.functions if (touched.path, function.first) not in execution.entered
    ]
    owed = [function for function in missed if not is_excused(source, function.first)]
    if owed and len(missed) == len(source.functions):
        yield Gap(file=touched.path, why=why)
        return
    for function in owed:
        if touched.edits(function) or (touched.ranges is None and function.spawns):
            yield Gap(file=touched.path, function=function)
