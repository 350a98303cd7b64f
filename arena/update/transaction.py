"""This module runs the edited blocks of an update, and writes only those that then pass."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import attrs

from arena.engine.node import NodeId, closure
from arena.judge.accepted import digest_content, locked_list, match_entries, read_accepted, write_accepted
from arena.judge.findings import content_of
from arena.judge.status import judge
from arena.judge.verdict import FailureKind, Verdict
from arena.pages.model import Broken
from arena.pages.update import PageWriter
from arena.result import Finding
from arena.targets.page.artifacts import pages_among
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.text import plural
from arena.update.proposals import BlockKey, Proposal, draft_page, key_of, outcomes_of, propose_updates

Runner = Callable[[Session, Sequence[NodeId]], None]
"""A runner is a function that runs the given tasks of a session."""


def update_output(first: Session, fresh_plan: Callable[[], Plan], run: Runner, writer: PageWriter) -> None:
    """Rewrite the stale output that the session `first` has found."""
    proposals = propose_updates(first, writer)
    if not proposals:
        return
    plan = fresh_plan()
    tasks = _edit_in_memory(plan, proposals)
    second = Session(plan, first.options._replace(force=False))
    for task in closure(second.nodes, tasks):
        if second.nodes[task].runs_code:
            second.forget(task)  # Only a second run shows whether the output is the same each time.
    run(second, tasks)

    by_file: dict[Path, list[Proposal]] = defaultdict(list)
    objections = _find_objections(second, tasks, proposals)
    for key, proposal in proposals.items():
        if key in objections:
            writer.leave_alone(proposal.block.page, objections[key], proposal.block.line)
        else:
            by_file[proposal.target.page.resolve()].append(proposal)

    written: list[Proposal] = []
    for path, verified in by_file.items():
        try:
            draft = draft_page(plan, verified)
        except Broken as error:
            writer.leave_alone(path, str(error))
            continue
        if writer.write(draft, f"the output of {plural(len(verified), 'block')}"):
            written += verified
    if written and first.ratchet.entries and not writer.dry_run:
        _drop_accepted(first, written, writer)


def _edit_in_memory(plan: Plan, proposals: Mapping[BlockKey, Proposal]) -> list[NodeId]:
    """Give the plan's pages their edited blocks, and return the tasks that run any of them."""
    tasks = [proposal.task for proposal in proposals.values()]
    for artifact in pages_among(list(plan.artifacts.values())):
        blocks = []
        for block in artifact.blocks:
            proposal = proposals.get(key_of(block))
            is_edited = proposal is not None and proposal.block.text == block.text
            blocks.append(proposal.apply_to(block) if proposal and is_edited else block)
        if blocks != list(artifact.blocks):
            plan.replace_artifact(attrs.evolve(artifact, blocks=blocks))
            tasks.append(NodeId("lend", artifact.name))
    return list(dict.fromkeys(tasks))


def _find_objections(
    second: Session, tasks: Sequence[NodeId], proposals: Mapping[BlockKey, Proposal]
) -> dict[BlockKey, str]:
    """Return the reason to leave each block alone that was not verified.

    A block is verified if its new text passes in the proposal's task, and fails on no page that has it.
    """
    objections = {}
    passed = set()
    for task in tasks:
        for outcome in outcomes_of(second, task):
            key = key_of(outcome.block)
            if key not in proposals:
                continue
            verdict = outcome.verdict
            if outcome.block.origin:
                # A quoted program's run does not depend on the page, so its block is edited only here.
                verdict = judge(proposals[key].apply_to(outcome.block), outcome.observations)
            if verdict.failures:
                objections[key] = _explain(verdict)
            elif verdict.passes and task == proposals[key].task:
                passed.add(key)
    for key, proposal in proposals.items():
        if key not in passed:
            objections.setdefault(
                key, f"the new text could not be verified: {second.results[proposal.task].reason}"
            )
    return objections


def _explain(verdict: Verdict) -> str:
    if verdict.failures[0].kind is FailureKind.MISMATCH:
        return "it printed something else in a second run. Show the part that varies as ..."
    return f"with the new text it fails: {verdict.reason}"


def _drop_accepted(first: Session, written: Sequence[Proposal], writer: PageWriter) -> None:
    """Drop the accepted entries of the updated blocks. A copy that was left alone keeps its own."""
    project = first.plan.project
    fixed = set()
    spans = []
    for block in (proposal.block for proposal in written):
        fixed.add((project.show(block.page), digest_content(content_of(block))))
        spans.append((project.show(block.page), range(block.line, max(block.text_end, block.line + 1))))

    def remains(finding: Finding) -> bool:
        return not any(finding.page == page and finding.line in lines for page, lines in spans)

    with locked_list(project):
        by_task = defaultdict(list)
        for entry in read_accepted(project):
            by_task[first.task_of(entry)].append(entry)
        kept = []
        for task, entries in by_task.items():
            result = first.results.get(NodeId(task))
            needed = set(match_entries(entries, list(filter(remains, result.findings if result else ()))))
            for index, entry in enumerate(entries):
                if index in needed or (entry.page, entry.content) not in fixed:
                    kept.append(entry)
        dropped = sum(map(len, by_task.values())) - len(kept)
        if dropped:
            write_accepted(project, kept)
            writer.say(f"{project.accepted_file}: dropped {plural(dropped, 'finding')} that this fixed")
