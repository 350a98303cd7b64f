"""Whether the lines that pages quote were seen to run.

An artifact's verdict judges the files that it alone runs. A file that several run owes each quote only once,
so `lines:<worktree>/<file>` judges it, from all of their lends.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from arena.engine.node import CachePolicy, Context, Node, NodeId, Results, Work
from arena.pages.model import Quote
from arena.result import BlockResult, BlockStatus, Code, Finding, Result, Severity, Status, passed
from arena.targets.artifacts import Artifact
from arena.targets.plan import Kind, Plan
from arena.text import listed, one_line, plural, printable


class Seen(NamedTuple):
    """What the runs of one file showed of its executable lines, by the numbers of the run side."""

    executed: frozenset[int] = frozenset()
    missed: frozenset[int] = frozenset()
    unknown: frozenset[int] = frozenset()
    reason: str = ""
    """Why lines are unknown, or why there is no data."""
    has_data: bool = False


def seen_by(artifact: Artifact, file: str, lend: Result) -> Seen:
    if artifact.spec.lines == "off":
        return Seen(reason=f'{artifact.name} has lines = "off"')
    stored: Mapping[str, Any] | None = lend.observed.get("lines", {}).get(file)
    if stored is None:
        return Seen(reason=f"{artifact.name} {'watches no lines' if lend.good else 'did not pass'}")
    if "executed" not in stored:
        return Seen(reason=stored["reason"])
    executed, missed, unknown = (frozenset(stored[state]) for state in ("executed", "missed", "unknown"))
    return Seen(executed, missed, unknown, stored["reason"], has_data=True)


def together(runs: Sequence[Seen]) -> Seen:
    """A line has run if it ran in any of them, and is missed only if each of them missed it."""
    executed = frozenset[int]().union(*(run.executed for run in runs))
    missed = frozenset.intersection(*(run.missed for run in runs))
    unknown = frozenset[int]().union(*(run.missed | run.unknown for run in runs)) - executed - missed
    reason = next((run.reason for run in runs if run.reason), "")
    return Seen(executed, missed, unknown, reason, any(run.has_data for run in runs))


class Judgement:
    """Gathers the status of quotes, and what is wrong with them."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.blocks: list[BlockResult] = []
        self.findings: list[Finding] = []

    def judge(self, drift: NodeId, compared: Result, seen: Seen, *, needs_all: bool) -> None:
        """The quotes of a drift node. Its result, `compared`, aligns them with the run side."""
        from arena.pages.exemptions import not_reached, quote_name

        subject = self._plan.quoted.drift[drift]
        build, name = self._plan.project.builds[subject.worktree], quote_name(subject.file, subject.region)
        excuse = not_reached(build, subject.file, subject.region)
        all_ran = True
        for quote in subject.quotes:
            block = self._block(quote, compared, seen)
            falls_short = bool(block.missed) and (needs_all or not block.executed)
            all_ran &= bool(block.executed) and not falls_short
            if falls_short and excuse:
                status = BlockStatus.PARTLY_RAN if block.executed else BlockStatus.SKIPPED
                block = attrs.evolve(block, status=status, reason=f"not-reached: {excuse.why}")
            elif falls_short:
                self.findings.append(_never_ran(quote, block, name, build.label))
            self.blocks.append(block)
        if excuse and all_ran:
            message = f'"{name}" is exempt as not-reached, but it ran. Remove the exemption'
            self.fail(Code.STALE_EXEMPTION, message, build.label)

    def credit(self, drift: NodeId, compared: Result, seen: Seen) -> None:
        """What one artifact can say of a file that others run too: what it ran, and no fault."""
        reason = f"another artifact may run it: lines:{self._plan.quoted.file_name(drift)} judges that"
        for quote in self._plan.quoted.drift[drift].quotes:
            block = self._block(quote, compared, seen)
            is_missed = block.status is BlockStatus.FAILED
            self.blocks.append(self._placed(quote, BlockStatus.UNOBSERVED, reason) if is_missed else block)

    def fail_quotes(self, drift: NodeId, reason: str) -> None:
        quotes = self._plan.quoted.drift[drift].quotes
        self.blocks += [self._placed(quote, BlockStatus.FAILED, reason) for quote in quotes]

    def fail(self, code: Code, message: str, file: str) -> None:
        self.findings.append(
            Finding(severity=Severity.ERROR, code=code, message=one_line(message), page=file)
        )

    def applied_to(self, result: Result) -> Result:
        """`result` with these blocks and findings in place of its own. A finding fails it."""
        result = attrs.evolve(result, blocks=tuple(self.blocks), findings=tuple(self.findings))
        if not self.findings or result.status is Status.FAILED:
            return result
        first, *others = self.findings
        reason = f"{first} (and {len(others)} more)" if others else str(first)
        return attrs.evolve(result, status=Status.FAILED, code=first.code, reason=reason)

    def _block(self, quote: Quote, compared: Result, seen: Seen) -> BlockResult:
        from arena.pages.drift import run_lines

        if (numbers := run_lines(compared, quote)) is None:
            return self._placed(quote, BlockStatus.UNOBSERVED, "what ran is not the text that it shows")

        def shown(lines: frozenset[int]) -> tuple[int, ...]:
            return tuple(here for here, there in zip(quote.lines, numbers, strict=False) if there in lines)

        executed, missed, unknown = shown(seen.executed), shown(seen.missed), shown(seen.unknown)
        if not seen.has_data or (unknown and not executed):
            return self._placed(quote, BlockStatus.UNOBSERVED, seen.reason)
        if executed:
            status = BlockStatus.PARTLY_RAN if missed or unknown else BlockStatus.RAN
            return self._placed(
                quote, status, seen.reason if unknown else "", executed=executed, missed=missed
            )
        if missed:
            return self._placed(quote, BlockStatus.FAILED, "none of its lines ran", missed=missed)
        return self._placed(quote, BlockStatus.RAN, "its file was used, and it holds nothing to execute")

    def _placed(self, quote: Quote, status: BlockStatus, reason: str, **lines: Any) -> BlockResult:
        page, path = self._plan.project.show(quote.page), self._plan.project.show(quote.path)
        return BlockResult(page=page, line=quote.line, path=path, status=status, reason=reason, **lines)


def _never_ran(quote: Quote, block: BlockResult, name: str, build_file: str) -> Finding:
    lines = f"line{'s' * (len(block.missed) > 1)} {listed(list(map(str, block.missed)), 8)}"
    what = f'{lines} never ran, and lines = "all"' if block.executed else f"none of its lines ran ({lines})"
    texts = dict(zip(quote.lines, quote.excerpt.split("\n"), strict=False))
    shown = [printable(f"{block.path}:{line}: {texts[line].strip()}") for line in block.missed[:8]]
    exemption = (
        f"If it is not meant to run here, add this to {build_file}:",
        "[[exempt]]",
        f"path = {json.dumps(name, ensure_ascii=False)}",
        'code = "not-reached"',
        'why = "…"',
        'gate = "none"',
    )
    return Finding(
        severity=Severity.ERROR,
        code=Code.NEVER_RAN,
        message=one_line(f"it quotes {name}, but {what}"),
        page=block.page,
        line=block.line,
        diff="\n".join((*shown, *exemption)),
        content=f"{name}\n{quote.excerpt}",
    )


def _nodes(plan: Plan) -> Iterator[Node]:
    if not plan.has_pages:
        return
    files: dict[NodeId, list[NodeId]] = {}
    for drift, runners in plan.quoted.runners.items():
        if len(runners) > 1:
            files.setdefault(NodeId("lines", plan.quoted.file_name(drift)), []).append(drift)
    for node_id, drifts in files.items():
        runners = plan.quoted.runners[drifts[0]]
        yield Node(
            id=node_id,
            doc=f"check that the artifacts which run {node_id.name} execute its quotes",
            work=JudgeSharedFile(plan, drifts, runners),
            cache=CachePolicy.DERIVED,
            needs=(*(NodeId("lend", artifact.name) for artifact in runners), *drifts),
            worktree=plan.quoted.drift[drifts[0]].worktree,
        )


@attrs.frozen(eq=False)
class JudgeSharedFile(Work):
    """Judges the quotes of a file that several artifacts run."""

    plan: Plan
    drifts: Sequence[NodeId]
    runners: Mapping[Artifact, str]

    def run(self, context: Context, results: Results) -> Result:
        """A lend or a drift that did not pass is its own verdict's to report."""
        lends = {artifact: results[NodeId("lend", artifact.name)] for artifact in self.runners}
        if not any(lend.good for lend in lends.values()):
            return passed("none of its artifacts passed, so there are no lines to judge", cached=True)
        seen = together([seen_by(artifact, file, lends[artifact]) for artifact, file in self.runners.items()])
        needs_all = any(artifact.spec.lines == "all" for artifact in self.runners)
        judgement = Judgement(self.plan)
        for drift in self.drifts:
            judgement.judge(drift, results[drift], seen, needs_all=needs_all)
        cached = all(result.cached for result in results.values())
        return judgement.applied_to(
            passed(f"judged from {plural(len(self.runners), 'artifact')}", cached=cached)
        )


KIND = Kind("lines", "check that the quotes of a file which several artifacts run were executed", _nodes)
