"""This module turns the result of a lend into observations of the blocks that quote its files."""

import json
from collections.abc import Mapping, Sequence

import attrs

from arena.config.waivers import Spelling, quote_name, waivers_of
from arena.engine.node import NodeId
from arena.judge import drift
from arena.judge.findings import block_result, failure_findings
from arena.judge.observations import Exchange, LineHits, Observation, Promised, Ran, RunFailed, from_json
from arena.judge.status import judge
from arena.judge.verdict import FailureKind, Verdict
from arena.judge.waivers import find_stale
from arena.pages.model import Block, Quote
from arena.result import BlockResult, Code, Finding, Result, Severity, Status
from arena.targets.artifacts import Artifact
from arena.targets.plan import Plan
from arena.text import one_line, printable

_LONGEST_OUTPUT = 4000


def observe_quote(block: Block, artifact: Artifact, file: str, lend: Result, compared: Result) -> Ran:
    """Return what one lend saw of a quote.

    `compared` is the result of the quote's drift node, which maps the quote's lines to those of the file that
    ran.
    """
    assert block.origin
    lines = _line_hits(block.origin, artifact, file, lend, compared)
    is_region = block.origin.selector.by != "file"
    if "run" not in lend.observed or (is_region and not block.has_expectations):
        return Ran(lines=lines)
    run: Ran = from_json(lend.observed["run"])
    if is_region and not judge(block, [run]).passes:
        # Another quote expects the program's error, which may lie outside this region.
        [exchange] = run.exchanges
        run = Ran((Exchange(exchange.step, attrs.evolve(exchange.reply, error=None)),))
    return attrs.evolve(run, lines=lines)


def blame_quotes(plan: Plan, artifact: Artifact, lend: Result) -> Result:
    """Give a program's non-zero exit a finding at each of its quotes, as an inline block would have."""
    findings = list(lend.findings)
    for block in plan.quoted.blocks_of(artifact):
        verdict = judge(block, [RunFailed(lend.reason, lend.output[-_LONGEST_OUTPUT:])])
        findings += failure_findings(block, verdict, plan.project.show)
    return attrs.evolve(lend, findings=tuple(findings))


def _line_hits(quote: Quote, artifact: Artifact, file: str, lend: Result, compared: Result) -> LineHits:
    run_numbers = drift.run_lines(compared, quote)
    stored = lend.observed.get("lines", {}).get(file)
    if run_numbers is None:
        return LineHits(was_watched=False, reason="what ran is not the text that it shows")
    if artifact.spec.line_rule == "off":
        return LineHits(was_watched=False, reason=f'{artifact.name} has lines = "off"')
    if stored is None:
        why = "watches no lines" if lend.good else "did not pass"
        return LineHits(was_watched=False, reason=f"{artifact.name} {why}")
    if "executed" not in stored:
        return LineHits(was_watched=False, reason=stored["reason"])

    def shown_lines(state: str) -> tuple[int, ...]:
        in_state = set(stored[state])
        pairs = zip(quote.lines, run_numbers, strict=False)
        return tuple(shown for shown, run in pairs if run in in_state)

    return LineHits(
        executed=shown_lines("executed"),
        missed=shown_lines("missed"),
        unknown=shown_lines("unknown"),
        reason=stored["reason"],
    )


class QuoteVerdicts:
    """This collects the verdicts on quotes, and the findings that follow, for one node's result."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._blocks: list[BlockResult] = []
        self._findings: list[Finding] = []

    def judge_subject(self, node: NodeId, compared: Result, lends: Mapping[Artifact, Result]) -> None:
        """Judge the quotes of one drift node from `lends`.

        If other artifacts run the file too, this reports no fault: their runs may yet satisfy the quote.
        """
        quoted = self._plan.quoted
        files = quoted.runners[node]
        is_complete = len(lends) == len(files)
        promise = Promised(all_lines=any(artifact.spec.line_rule == "all" for artifact in lends))
        has_all_run = True
        for quote in quoted.drift[node].quotes:
            block = quoted.block_of(quote)
            observations: list[Observation] = []
            for artifact, lend in lends.items():
                observations.append(observe_quote(block, artifact, files[artifact], lend, compared))
            if is_complete:
                observations.append(promise)
            verdict = judge(block, observations, quoted.waivers.of(block))
            if not verdict.executed or (verdict.missed and promise.all_lines):
                has_all_run = False
            if is_complete or not verdict.failures:
                self._add(block, observations, verdict)
            if is_complete and verdict.failures:
                self._findings += self._describe_failures(block, quote, verdict)
        if is_complete and has_all_run:
            subject = quoted.drift[node]
            waivers = waivers_of(self._plan.project.builds[subject.worktree])
            not_reached = waivers.covering(Spelling.NOT_REACHED, subject.file, subject.region)
            self._findings += find_stale(not_reached, (), because="it is exempt as not-reached, but it ran")

    def fail_subject(self, node: NodeId, reason: str) -> None:
        """Fail the quotes of one drift node, for a fault that has a finding of its own."""
        quoted = self._plan.quoted
        for quote in quoted.drift[node].quotes:
            block, observations = quoted.block_of(quote), [RunFailed(reason)]
            self._add(block, observations, judge(block, observations, quoted.waivers.of(block)))

    def _add(self, block: Block, observations: Sequence[Observation], verdict: Verdict) -> None:
        self._blocks.append(block_result(block, verdict, self._plan.project.show, observations))

    def fail(self, code: Code, message: str, file: str) -> None:
        finding = Finding(severity=Severity.ERROR, code=code, message=one_line(message), page=file)
        self._findings.append(finding)

    def apply_to(self, result: Result) -> Result:
        """Return `result` with these blocks and findings in place of its own. A finding fails it."""
        result = attrs.evolve(result, blocks=tuple(self._blocks), findings=tuple(self._findings))
        if not self._findings or result.status is Status.FAILED:
            return result
        first, *others = self._findings
        reason = f"{first} (and {len(others)} more)" if others else str(first)
        return attrs.evolve(result, status=Status.FAILED, code=first.code, reason=reason)

    def _describe_failures(self, block: Block, quote: Quote, verdict: Verdict) -> list[Finding]:
        show = self._plan.project.show
        if verdict.failures[0].kind is not FailureKind.NEVER_RAN:
            return failure_findings(block, verdict, show)
        name = quote_name(quote.file, quote.region)
        texts = dict(zip(quote.lines, quote.excerpt.split("\n"), strict=False))
        detail = [
            printable(f"{show(quote.path)}:{line}: {texts[line].strip()}") for line in verdict.missed[:8]
        ]
        build = self._plan.project.builds[quote.worktree or ""]
        detail += [
            f"If it is not meant to run here, add this to {build.label}:",
            "[[exempt]]",
            f"path = {json.dumps(name, ensure_ascii=False)}",
            'code = "not-reached"',
            'why = "…"',
            'gate = "none"',
        ]
        finding = Finding(
            severity=Severity.ERROR,
            code=Code.NEVER_RAN,
            message=one_line(f"it quotes {name}, but {verdict.reason}"),
            page=show(block.page),
            line=block.line,
            diff="\n".join(detail),
            content=f"{name}\n{quote.excerpt}",
        )
        return [finding]
