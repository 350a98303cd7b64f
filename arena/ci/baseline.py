"""`--against`: rerun each failure at another commit, and label it by what happens there.

Explained as `against`: How `arena run --against REF` tells whose failure it is.

It reruns each failure at REF itself, straight afterwards, on the same machine. It goes by what happens there,
never by which files changed. The run still fails. A failed node's `baseline` says what happened at REF:

- `regression`: it passes.
- `pre-existing`: it fails with the same code.
- `new`: it does not exist, REF has no arena, or it fails with another code.
- `flaky`: it both passed and failed in one of the trees; needs `--rounds`.
- `unknown`: it could not run: a pin cannot be fetched, the worktree is outside the repository, or REF's BUILD
  files do not load.

With `--rounds N`, each of N rounds runs REF and then your tree, and a table shows every run with the load
average. A failed node also gets `baseline_reason`, `baseline_log` and `rounds`. The report's `against` has
the `ref` and its `commit`.

- No rerun reads or writes the store, so a flaky example's lucky pass is not kept.
- REF is checked out in a temporary repository that borrows your objects. Your index, stash, hooks and list of
  worktrees are not touched.
- REF runs its own BUILD files at its own pins, with this arena. What `.arena/` has fetched is reused, and
  `LIBTMUX_DOCS_ARENA_<NAME>` does not apply to it. Ignored files that `inputs`, `watches` or a library names
  are copied over.
- Other ignored files are not there, so REF must make them in a prepare step, or it fails for lack of them.
  Git LFS files stay pointers. A package that is installed as editable still leads to your checkout.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

import attrs

from arena.ci.base_checkout import Revision, base_plan
from arena.ci.scratch import afresh, run_aside, scratch_folder, why
from arena.config.project import STATE
from arena.engine.node import CachePolicy, Node, NodeId, Options, closure
from arena.engine.state import write_log
from arena.errors import ArenaError
from arena.report.model import Entry, Report
from arena.result import Code, Result, Status, not_run
from arena.targets.plan import Plan
from arena.targets.selection import artifacts_in, stand_ins
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of
from arena.text import plural

_LOGS_HERE = "logs/rounds"
_LOGS_THERE = "logs/baseline"


class Label(StrEnum):
    """Those that most need the author's attention come first."""

    REGRESSION = "regression"
    NEW = "new"
    UNKNOWN = "unknown"
    FLAKY = "flaky"
    PRE_EXISTING = "pre-existing"


@attrs.frozen
class Turn:
    """One run of the failures in one tree."""

    round: int
    """0 for the run that found them."""
    is_baseline: bool
    load: float
    """The one-minute load average at its end."""
    results: Mapping[NodeId, Result]


def label(here: Sequence[Result], there: Sequence[Result], ref: str) -> tuple[Label, str]:
    """`here` starts with the failure. `there` is empty if the commit has no such node."""
    for results, where in ((here, "here"), (there, f"at {ref}")):
        passes = sum(result.good for result in results)
        if passes and _codes(results):
            return Label.FLAKY, f"it passed {passes} of {len(results)} times {where}"
    if not there:
        return Label.NEW, f"{ref} does not have it"
    if any(result.good for result in there):
        return Label.REGRESSION, f"it passes at {ref}"
    if not _codes(there):
        return Label.UNKNOWN, f"it could not run at {ref}: {there[0].reason}"
    if here[0].code in _codes(there):
        return Label.PRE_EXISTING, f"it fails at {ref} too, with {here[0].code}"
    return Label.NEW, f"it fails at {ref} in another way, with {', '.join(sorted(_codes(there)))}"


def _codes(results: Sequence[Result]) -> set[Code]:
    failures = (result for result in results if result.status is Status.FAILED)
    return {result.code for result in failures if result.code and result.code is not Code.INTERRUPTED}


def table(name: NodeId, turns: Sequence[Turn], ref: str) -> list[str]:
    rows = [("round", "tree", "load", "seconds", str(name))]
    for turn in turns:
        if result := turn.results.get(name):
            tree, verdict = ref if turn.is_baseline else "here", f"{result.status} {result.code or ''}"
            rows.append((str(turn.round), tree, f"{turn.load:.2f}", f"{result.seconds:.2f}", verdict))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def against(
    report: Report,
    session: Session,
    revision: Revision,
    progress: Callable[[str], None],
    *,
    rounds: int | None,
    jobs: int,
) -> Report:
    """Without `rounds` the commit runs once. With it, each round runs the commit and then the user's tree."""
    failed = {}
    for entry in report.entries:
        if entry.result.status is Status.FAILED:
            failed[NodeId(entry.name)] = entry.result
    report = attrs.evolve(
        report, facts={**report.facts, "against": {"ref": revision.ref, "commit": revision.commit}}
    )
    # A verdict may only repeat the failure of what it judges.
    failures = {
        name: result
        for name, result in failed.items()
        if session.nodes[name].cache is not CachePolicy.DERIVED
        or all(failed[need].code is not result.code for need in session.nodes[name].needs if need in failed)
    }
    if not failures:
        return report
    progress(f"rerunning {plural(len(failures), 'failure')} at {revision}")
    turns = [
        Turn(0, False, os.getloadavg()[0], failures),
        *_alternate(session, [*failures], revision, rounds, jobs),
    ]
    facts = {name: _facts(session, name, turns, revision) for name in failures}
    for name in failed.keys() - failures.keys():
        judged = (facts[need] for need in session.nodes[name].needs if need in facts)
        facts[name] = min(judged, key=lambda each: list(Label).index(each["baseline"]))
    notes = []
    for name, result in failures.items():
        # One broken prepare step fails many lends, and is told once.
        if facts.get(result.facts.get("cause", ""), {}).get("baseline") == facts[name]["baseline"]:
            continue
        notes.append(f"{facts[name]['baseline']}: {name}: {facts[name]['baseline_reason']}")
        notes += table(name, turns, revision.ref) if rounds else []
    entries = tuple(_labelled(entry, facts.get(NodeId(entry.name), {})) for entry in report.entries)
    return attrs.evolve(report, entries=entries, notes=(*report.notes, *notes))


def _alternate(
    session: Session, names: list[NodeId], revision: Revision, rounds: int | None, jobs: int
) -> list[Turn]:
    options = Options(
        require=session.options.require, strict=session.options.strict, no_isolate=session.options.no_isolate
    )
    turns = []
    with scratch_folder() as folder:
        there, unrunnable = _baseline(session, names, revision, folder)
        present = _present(there, names) if there else []
        for number in range(1, (rounds or 1) + 1):
            results = _rerun(there, present, options, jobs) if there and present else {}
            turns.append(Turn(number, True, os.getloadavg()[0], unrunnable | results))
            if rounds:
                as_asked = options._replace(no_prepare=session.options.no_prepare)
                results = _rerun(session.plan, names, as_asked, jobs)
                turns.append(Turn(number, False, os.getloadavg()[0], results))
    return turns


def _present(plan: Plan, names: Sequence[NodeId]) -> list[NodeId]:
    nodes = plan.nodes
    return [name for name in names if name in nodes and (plan.has_pages or not nodes[name].inputs.site)]


def _rerun(plan: Plan, names: Sequence[NodeId], options: Options, jobs: int) -> dict[NodeId, Result]:
    return run_aside(afresh(plan), names, options, jobs=jobs, logs=_LOGS_HERE).results


def _baseline(
    session: Session, names: list[NodeId], revision: Revision, folder: Path
) -> tuple[Plan | None, dict[NodeId, Result]]:
    """The commit's plan, and a result for each node that it may have although the plan does not show it."""
    parts = {name: [session.nodes[each] for each in closure(session.nodes, [name])] for name in names}
    nodes = [node for group in parts.values() for node in group]
    worktrees = {node.worktree for node in nodes}
    if any(node.inputs.site or quotes_of(node) for node in nodes):
        # Any worktree may hold the page, so the commit gets all that this checkout has.
        worktrees |= {name for name, tree in session.plan.trees.items() if not tree.absent}
    artifacts = [artifact.name for artifact in artifacts_in(session.plan, names)]
    try:
        there = base_plan(session.plan, revision, folder, worktrees, artifacts)
    except (ArenaError, OSError) as error:
        return None, dict.fromkeys(names, not_run(Code.ERROR, why(error)))
    if there is None:
        return None, {}
    hidden = {name: max(_hidden_by(there, node, worktrees) for node in parts[name]) for name in names}
    return there, {name: not_run(Code.ABSENT_WORKTREE, cause) for name, cause in hidden.items() if cause}


def _hidden_by(plan: Plan, node: Node, wanted: Collection[str]) -> str:
    if quotes_of(node):
        unread = plan.quoted.scan.unread if plan.has_pages else ()
        absent = (pages for pages in unread if pages.kind == "absent" and pages.worktree in wanted)
        return next(map(str, absent), "")
    artifact = artifact_of(node)
    generators = stand_ins(plan, artifact.name) if artifact else []
    trees = [plan.trees.get(each.worktree) for each in (node, *generators)]
    return next((f"worktree {tree.name}: {tree.absent}" for tree in trees if tree and tree.absent), "")


def _facts(session: Session, name: NodeId, turns: Sequence[Turn], revision: Revision) -> dict[str, Any]:
    taken = [(turn, turn.results[name]) for turn in turns if name in turn.results]
    here = [result for turn, result in taken if not turn.is_baseline]
    there = [result for turn, result in taken if turn.is_baseline]
    found, reason = label(here, there, str(revision))
    log = there and write_log(str(session.plan.project.state / _LOGS_THERE), name, "", there[-1])
    return {
        "baseline": found,
        "baseline_reason": reason,
        "baseline_log": f"{STATE}/{_LOGS_THERE}/{log}" if log else None,
        "rounds": [
            {
                "round": turn.round,
                "tree": "baseline" if turn.is_baseline else "here",
                "status": result.status,
                "code": result.code,
                "seconds": round(result.seconds, 3),
                "load": round(turn.load, 2),
            }
            for turn, result in taken
        ],
    }


def _labelled(entry: Entry, facts: dict[str, Any]) -> Entry:
    return entry._replace(result=attrs.evolve(entry.result, facts={**entry.result.facts, **facts}))
