"""This module finds the stale output in a run's results, and proposes the edits that are safe to try."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import attrs

from arena.engine.node import NodeId
from arena.judge.accepted import BLOCK_CODES
from arena.judge.status import judge
from arena.judge.verdict import FailureKind
from arena.pages.code import language_of
from arena.pages.model import Block, Broken
from arena.pages.rewrite import LineEdit, PageDraft, apply_edits, check_editable, read_page, rewrite
from arena.pages.scan import parse_draft
from arena.pages.update import PageWriter
from arena.result import Result
from arena.run.page.planning import split_block
from arena.run.secrets import Masker
from arena.targets.lend import secrets_of
from arena.targets.page.artifacts import PageArtifact, settings_of, top_of
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.targets.work import artifact_of
from arena.update.screening import find_objection
from arena.update.trust import Outcome, find_doubt

BlockKey = tuple[Path, int]
"""A block key is a block's file and line. Symlinks are resolved, as several pages may include the file."""


@attrs.frozen
class Proposal:
    """A proposal holds the edits that should make one block pass."""

    block: Block
    target: Block
    """The target is the block whose lines change: `block` itself, or the block that shows its output."""
    edits: tuple[LineEdit, ...]
    task: NodeId
    """This task's result showed that the block is stale."""
    top: Path
    """The block's page is read from this directory."""

    def apply_to(self, block: Block) -> Block:
        """Return `block` as it would be after the edits.

        `block` must be this proposal's block, as read from any of the pages that include it.
        """
        text = apply_edits(self.target.text, self.edits)
        if self.target is self.block:
            return block._replace(text=text)
        return block._replace(shown_output=self.target._replace(text=text))


def key_of(block: Block) -> BlockKey:
    return block.page.resolve(), block.line


def propose_updates(session: Session, writer: PageWriter) -> dict[BlockKey, Proposal]:
    """Return a proposal for each stale block that may be updated. `writer` is told why the others may not."""
    proposals: dict[BlockKey, Proposal] = {}
    seen = set()
    for task in session.nodes:
        outcomes = outcomes_of(session, task)
        for index, outcome in enumerate(outcomes):
            key = key_of(outcome.block)
            if key in seen or not _shows_stale_output(outcome):
                continue
            seen.add(key)
            try:
                proposals[key] = _propose(session, task, outcome, outcomes[:index])
            except Broken as error:
                writer.leave_alone(outcome.block.page, str(error), outcome.block.line)
    return proposals


def outcomes_of(session: Session, task: NodeId) -> list[Outcome]:
    """Return the blocks that a task ran, or the quotes that it judged, in the order of their page."""
    result, plan = session.results.get(task), session.plan
    if result is None or not result.blocks:
        return []
    artifact = artifact_of(session.nodes[task])
    blocks: Sequence[Block] = ()
    if isinstance(artifact, PageArtifact) and session.nodes[task].runs_code:
        blocks = artifact.blocks
    elif any(block.path for block in result.blocks):
        show = plan.project.show
        quoting = {}
        for block in plan.quoted.scan.blocks:
            if block.origin:
                quoting[show(block.page), block.line, show(block.origin.path)] = block
        blocks = [quoting[block.page, block.line, block.path] for block in result.blocks if block.path]
    if len(blocks) != len(result.blocks):
        return []
    outcomes = []
    for block, block_result in zip(blocks, result.blocks, strict=True):
        observations = block_result.observations
        outcomes.append(Outcome(block, observations, judge(block, observations)))
    return outcomes


def _shows_stale_output(outcome: Outcome) -> bool:
    """Return whether a statement of the block failed to produce the output that the page shows for it."""
    shows_output = set()
    for exchange in outcome.run.exchanges if outcome.run else ():
        if exchange.step.shown or (outcome.block.shown_output and outcome.block.shown_output.follows):
            shows_output.add(exchange.step.code)
    for failure in outcome.verdict.failures:
        if failure.follows_error:
            continue
        if failure.kind is FailureKind.MISMATCH or (
            failure.statement in shows_output and not failure.missing
        ):
            return True
    return False


def _propose(session: Session, task: NodeId, outcome: Outcome, earlier: Sequence[Outcome]) -> Proposal:
    """Return the proposal for a stale block. Raises Broken, with the reason to leave it alone."""
    plan, block = session.plan, outcome.block
    artifact = artifact_of(session.nodes[task])
    _check_run(session.results[task], outcome)
    top = plan.project.root
    if isinstance(artifact, PageArtifact):
        top = top_of(plan, artifact)
        preamble = settings_of(artifact).preamble.get(language_of(block), "")
        doubt = find_doubt(outcome, earlier if artifact.spec.session == "page" else (), preamble)
        if doubt:
            raise Broken(f"its output may be wrong: {doubt}")

    for failure in outcome.verdict.failures:
        if not failure.edits:
            line = block.page_line(failure.line)
            raise Broken(f"it is not clear what line {line} should show. Correct it by hand")
    edits = outcome.verdict.edits
    if len({edit.in_output for edit in edits}) > 1:
        raise Broken("both its comments and its output are stale. Correct one by hand")
    target = block.shown_output if block.shown_output and edits[0].in_output else block
    line_edits = tuple(LineEdit(edit.start, edit.end, edit.lines) for edit in edits)
    proposal = Proposal(block, target, line_edits, task, top)

    new_lines = [line for edit in edits for line in edit.lines]
    directories = [plan.project.root, *(tree.root for tree in plan.trees.values())]
    objection = find_objection(target.text, new_lines, directories, Masker(secrets_of(plan, artifact)))
    if objection:
        raise Broken(objection)
    if block.has_prompts and _inputs_of(proposal.apply_to(block)) != _inputs_of(block):
        raise Broken("the new output would read as input")
    check_editable(target.page, plan.project.root)
    draft_page(plan, [proposal])
    return proposal


def _check_run(result: Result, outcome: Outcome) -> None:
    """Raise Broken unless stale output is all that is wrong."""
    if not result.good and result.code not in BLOCK_CODES:
        raise Broken(f"its run failed with {result.code}: {result.reason}")
    for failure in outcome.verdict.failures:
        line = outcome.block.page_line(failure.line)
        if failure.kind is not FailureKind.MISMATCH:
            raise Broken(f"line {line} fails in a way that the page does not show: {failure.message}")


def _inputs_of(block: Block) -> list[str]:
    return [step.code for step in split_block(block)]


def draft_page(plan: Plan, proposals: Sequence[Proposal]) -> PageDraft:
    """Return the new text of the one file that these proposals edit. Raises Broken."""
    path = proposals[0].target.page
    edits: Mapping[Block, Sequence[LineEdit]] = {proposal.target: proposal.edits for proposal in proposals}
    parse = partial(parse_draft, plan.project, plan.checkouts, path, proposals[0].top)
    before = read_page(path)
    return PageDraft(path, before, rewrite(before, edits, parse))
