"""This module rewrites the stale output that a run found on pages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from arena.engine.node import NodeId
from arena.errors import describe
from arena.judge.observations import from_json
from arena.judge.status import judge
from arena.judge.verdict import Verdict
from arena.pages.model import Block, Broken
from arena.pages.rewrite import Draft, LineEdit, apply_edits, check_editable, read_page, rewrite
from arena.pages.scan import parse_draft
from arena.result import Code, Result
from arena.run.page.planning import split_block
from arena.targets.page.artifacts import PageArtifact, pages_among, top_of
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.text import plural


def update_pages(session: Session) -> Iterator[str]:
    """Rewrite the stale output that this run found, and yield a line about each page that has some."""
    plan = session.plan
    for artifact in pages_among([*plan.artifacts.values()]):
        result = session.results.get(NodeId("lend", artifact.name))
        if not (result and artifact.page and "blocks" in result.observed):
            continue
        observations = from_json(result.observed["blocks"])
        verdicts = [judge(*pair) for pair in zip(artifact.blocks, observations, strict=True)]
        stale = [verdict for verdict in verdicts if verdict.edits]
        if not stale:
            continue
        name = plan.project.show(artifact.page)
        try:
            _check_trustworthy(plan, artifact, result, verdicts)
            for draft in list(_drafts(plan, artifact, verdicts)):
                draft.write()
        except Broken as error:
            yield f"{name}: left alone: {error}"
        except OSError as error:
            yield f"{name}: left alone: {describe(error)}"
        else:
            yield f"{name}: updated the output of {plural(len(stale), 'block')}"


def _check_trustworthy(
    plan: Plan, artifact: PageArtifact, result: Result, verdicts: Sequence[Verdict]
) -> None:
    """Raise Broken if what the page's blocks printed may be wrong."""
    if result.code is not Code.BLOCK_FAILED:
        raise Broken(result.reason)
    accepted = {(finding.page, finding.line) for finding in result.findings if finding.accepted}
    for block, verdict in zip(artifact.blocks, verdicts, strict=True):
        if not verdict.raised:
            continue
        if (plan.project.show(block.page), block.page_line(verdict.failures[0].line)) not in accepted:
            raise Broken(f"the block on line {block.line} failed, so later output may be wrong")


def _drafts(plan: Plan, artifact: PageArtifact, verdicts: Sequence[Verdict]) -> Iterator[Draft]:
    edits: dict[Path, dict[Block, list[LineEdit]]] = defaultdict(lambda: defaultdict(list))
    for block, verdict in zip(artifact.blocks, verdicts, strict=True):
        for edit in verdict.edits:
            target = block.shown_output if edit.in_output and block.shown_output else block
            edits[target.page][target].append(LineEdit(edit.start, edit.end, edit.lines))
        if verdict.edits and block.has_prompts:
            _check_input_is_kept(block, edits[block.page][block])
    for path, edits_by_block in edits.items():
        check_editable(path, plan.project.root)
        parse = partial(parse_draft, plan.project, plan.checkouts, path, top_of(plan, artifact))
        before = read_page(path)
        yield Draft(path, before, rewrite(before, edits_by_block, parse))


def _check_input_is_kept(block: Block, edits: Sequence[LineEdit]) -> None:
    edited = block._replace(text=apply_edits(block.text, edits))
    if [step.code for step in split_block(edited)] != [step.code for step in split_block(block)]:
        raise Broken(f"the output of the block on line {block.line} would read as input")
