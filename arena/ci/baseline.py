"""`--against` reruns each failure at another commit, and labels it by what happens there.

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

from arena.ci.base_checkout import Revision, plan_revision
from arena.ci.scratch import renew_plan, run_aside, scratch_folder, summarize_error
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

_RERUN_LOGS = "logs/rounds"
_BASELINE_LOGS = "logs/baseline"


class BaselineLabel(StrEnum):
    """A label says how a failure compares with the baseline. The most urgent labels come first."""

    REGRESSION = "regression"
    NEW = "new"
    UNKNOWN = "unknown"
    FLAKY = "flaky"
    PRE_EXISTING = "pre-existing"


@attrs.frozen
class _TreeRun:
    """A tree run is one run of the failed nodes, either at the baseline or in the user's tree."""

    round: int
    """Round 0 is the run that found the failures."""
    is_baseline: bool
    load: float
    """This is the one-minute load average at the end of the run."""
    results: Mapping[NodeId, Result]


def choose_label(here: Sequence[Result], at_base: Sequence[Result], ref: str) -> tuple[BaselineLabel, str]:
    """Return a failure's label and the reason for it.

    `here` holds the results in the user's tree, starting with the failure. `at_base` holds the results at the
    baseline commit, and is empty if that commit has no such node.
    """
    for results, where in ((here, "here"), (at_base, f"at {ref}")):
        passes = sum(result.good for result in results)
        if passes and _collect_failure_codes(results):
            return BaselineLabel.FLAKY, f"it passed {passes} of {len(results)} times {where}"
    if not at_base:
        return BaselineLabel.NEW, f"{ref} does not have it"
    if any(result.good for result in at_base):
        return BaselineLabel.REGRESSION, f"it passes at {ref}"
    base_codes = _collect_failure_codes(at_base)
    if not base_codes:
        return BaselineLabel.UNKNOWN, f"it could not run at {ref}: {at_base[0].reason}"
    if here[0].code in base_codes:
        return BaselineLabel.PRE_EXISTING, f"it fails at {ref} too, with {here[0].code}"
    return BaselineLabel.NEW, f"it fails at {ref} in another way, with {', '.join(sorted(base_codes))}"


def _collect_failure_codes(results: Sequence[Result]) -> set[Code]:
    codes: set[Code] = set()
    for result in results:
        if result.status is Status.FAILED and result.code and result.code is not Code.INTERRUPTED:
            codes.add(result.code)
    return codes


def _format_rounds(name: NodeId, runs: Sequence[_TreeRun], ref: str) -> list[str]:
    """Return the lines of a table that shows each run of one node."""
    rows = [("round", "tree", "load", "seconds", str(name))]
    for run in runs:
        result = run.results.get(name)
        if result:
            tree = ref if run.is_baseline else "here"
            verdict = f"{result.status} {result.code or ''}"
            rows.append((str(run.round), tree, f"{run.load:.2f}", f"{result.seconds:.2f}", verdict))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def label_failures(
    report: Report,
    session: Session,
    revision: Revision,
    progress: Callable[[str], None],
    *,
    rounds: int | None,
    jobs: int,
) -> Report:
    """Rerun the report's failures at `revision`, and return the report with a label on each.

    Without `rounds`, the failures run once at the commit. With `rounds`, each round runs them at the commit
    and then in the user's tree.
    """
    failed = {}
    for entry in report.entries:
        if entry.result.status is Status.FAILED:
            failed[NodeId(entry.name)] = entry.result
    against = {"ref": revision.ref, "commit": revision.commit}
    report = attrs.evolve(report, facts={**report.facts, "against": against})
    to_rerun = {}
    for name, result in failed.items():
        if not _only_repeats_a_failure(session.nodes[name], result, failed):
            to_rerun[name] = result
    if not to_rerun:
        return report

    progress(f"rerunning {plural(len(to_rerun), 'failure')} at {revision}")
    runs = [_TreeRun(round=0, is_baseline=False, load=os.getloadavg()[0], results=to_rerun)]
    runs += _run_rounds(session, list(to_rerun), revision, rounds, jobs)
    facts = {name: _collect_facts(session, name, runs, revision) for name in to_rerun}
    for name in failed.keys() - to_rerun.keys():
        # A verdict takes the most urgent label among the nodes that it judges.
        judged = [facts[need] for need in session.nodes[name].needs if need in facts]
        facts[name] = min(judged, key=lambda need_facts: list(BaselineLabel).index(need_facts["baseline"]))

    notes = []
    for name, result in to_rerun.items():
        label = facts[name]["baseline"]
        cause_facts = facts.get(result.facts.get("cause", ""), {})
        # One broken prepare step fails many lends, and is reported once.
        if cause_facts.get("baseline") == label:
            continue
        notes.append(f"{label}: {name}: {facts[name]['baseline_reason']}")
        if rounds:
            notes += _format_rounds(name, runs, revision.ref)
    entries = tuple(_add_facts(entry, facts.get(NodeId(entry.name), {})) for entry in report.entries)
    return attrs.evolve(report, entries=entries, notes=(*report.notes, *notes))


def _only_repeats_a_failure(node: Node, result: Result, failed: Mapping[NodeId, Result]) -> bool:
    """Return whether `node` is a verdict that failed with the same code as a node that it judges."""
    if node.cache is not CachePolicy.DERIVED:
        return False
    return any(failed[need].code is result.code for need in node.needs if need in failed)


def _run_rounds(
    session: Session, names: list[NodeId], revision: Revision, rounds: int | None, jobs: int
) -> list[_TreeRun]:
    options = Options(
        require=session.options.require, strict=session.options.strict, no_isolate=session.options.no_isolate
    )
    runs = []
    with scratch_folder() as folder:
        at_base, unrunnable = _plan_baseline(session, names, revision, folder)
        present = _keep_runnable(at_base, names) if at_base else []
        for number in range(1, (rounds or 1) + 1):
            results = {}
            if at_base and present:
                results = _rerun(at_base, present, options, jobs)
            runs.append(_TreeRun(number, True, os.getloadavg()[0], unrunnable | results))
            if rounds:
                as_asked = options._replace(no_prepare=session.options.no_prepare)
                results = _rerun(session.plan, names, as_asked, jobs)
                runs.append(_TreeRun(number, False, os.getloadavg()[0], results))
    return runs


def _keep_runnable(plan: Plan, names: Sequence[NodeId]) -> list[NodeId]:
    """Return the `names` that `plan` has a node for. If `plan` has no pages, omit nodes that need them."""
    nodes = plan.nodes
    return [name for name in names if name in nodes and (plan.has_pages or not nodes[name].inputs.site)]


def _rerun(plan: Plan, names: Sequence[NodeId], options: Options, jobs: int) -> dict[NodeId, Result]:
    return run_aside(renew_plan(plan), names, options, jobs=jobs, logs=_RERUN_LOGS).results


def _plan_baseline(
    session: Session, names: list[NodeId], revision: Revision, folder: Path
) -> tuple[Plan | None, dict[NodeId, Result]]:
    """Return the commit's plan, or None if it has none, and a `not-run` result for some of `names`.

    Those are the nodes that the commit may have, but that cannot run there.
    """
    closures = {}
    nodes = []
    for name in names:
        closures[name] = [session.nodes[needed] for needed in closure(session.nodes, [name])]
        nodes += closures[name]
    worktrees = {node.worktree for node in nodes}
    if any(node.inputs.site or quotes_of(node) for node in nodes):
        # Any worktree may hold the page, so sync every worktree that is present in the user's checkout.
        worktrees |= {name for name, tree in session.plan.trees.items() if not tree.absent}
    artifacts = [artifact.name for artifact in artifacts_in(session.plan, names)]
    try:
        at_base = plan_revision(session.plan, revision, folder, worktrees, artifacts)
    except (ArenaError, OSError) as error:
        return None, dict.fromkeys(names, not_run(Code.ERROR, summarize_error(error)))
    if at_base is None:
        return None, {}
    unrunnable = {}
    for name in names:
        # Any reason sorts after the empty string.
        reason = max(_explain_absence(at_base, node, worktrees) for node in closures[name])
        if reason:
            unrunnable[name] = not_run(Code.ABSENT_WORKTREE, reason)
    return at_base, unrunnable


def _explain_absence(plan: Plan, node: Node, wanted: Collection[str]) -> str:
    """Return a message naming an absent worktree that may hide `node` from `plan`, or "" if none does."""
    if quotes_of(node):
        if plan.has_pages:
            for unread in plan.quoted.scan.unread:
                if unread.kind == "absent" and unread.worktree in wanted:
                    return str(unread)
        return ""
    worktrees = [node.worktree]
    artifact = artifact_of(node)
    if artifact:
        worktrees += [generator.worktree for generator in stand_ins(plan, artifact.name)]
    for worktree in worktrees:
        tree = plan.trees.get(worktree)
        if tree and tree.absent:
            return f"worktree {tree.name}: {tree.absent}"
    return ""


def _collect_facts(
    session: Session, name: NodeId, runs: Sequence[_TreeRun], revision: Revision
) -> dict[str, Any]:
    """Return the fields that --against adds to a failed node's report, and write the baseline's log."""
    here = []
    at_base = []
    rounds = []
    for run in runs:
        if name not in run.results:
            continue
        result = run.results[name]
        if run.is_baseline:
            at_base.append(result)
        else:
            here.append(result)
        rounds.append(
            {
                "round": run.round,
                "tree": "baseline" if run.is_baseline else "here",
                "status": result.status,
                "code": result.code,
                "seconds": round(result.seconds, 3),
                "load": round(run.load, 2),
            }
        )
    label, reason = choose_label(here, at_base, str(revision))
    log_path = None
    if at_base:
        log = write_log(str(session.plan.project.state / _BASELINE_LOGS), name, "", at_base[-1])
        if log:
            log_path = f"{STATE}/{_BASELINE_LOGS}/{log}"
    return {"baseline": label, "baseline_reason": reason, "baseline_log": log_path, "rounds": rounds}


def _add_facts(entry: Entry, facts: dict[str, Any]) -> Entry:
    return entry._replace(result=attrs.evolve(entry.result, facts={**entry.result.facts, **facts}))
