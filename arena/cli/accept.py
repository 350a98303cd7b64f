"""`arena accept` lists today's findings as known, or drops the entries that no longer apply."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

import attrs

from arena.ci.scratch import run_aside
from arena.cli.selecting import add_selectors, positive, selected
from arena.engine.node import NodeId, Options
from arena.graph.drive import drive, run_unreported
from arena.graph.settings import JOBS
from arena.judge.accepted import VARIES, Accepted, locked_list, write_accepted
from arena.judge.ratchet import Ratchet, Review
from arena.report.console import Console
from arena.report.document import refusals_reported
from arena.report.publish import publish
from arena.result import Finding
from arena.targets.plan import load_plan
from arena.targets.session import Session
from arena.text import one_line, plural


def configure_accept(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser)
    parser.add_argument(
        "--prune",
        action="store_true",
        help="accept nothing new: drop the entries that no longer apply, and complete those of release 0.1",
    )
    parser.add_argument("--no-isolate", action="store_true", help="as for arena run")
    parser.add_argument("-j", "--jobs", type=positive, default=JOBS, metavar="N", help="tasks at once")


def accept_command(args: argparse.Namespace) -> int:
    """Update the accepted list, and return the exit code of a run with the new list."""
    with refusals_reported():
        session, names = _start(args)
    print("checking what there is to accept", file=sys.stderr, flush=True)
    run_unreported(session, names, Console.for_progress_only(), args.jobs)
    review = session.review(session.ratchet)
    varying = _find_varying(args, _entries_for(session, _findings_to_list(review, args.prune)))

    project = session.plan.project
    with locked_list(project):
        # Another `arena accept` may have changed the list while the examples ran.
        ratchet = Ratchet(project, session.task_of, strict=False)
        review = session.review(ratchet)
        added = []
        for entry in _entries_for(session, _findings_to_list(review, args.prune)):
            added.append(attrs.evolve(entry, printed=VARIES) if entry in varying else entry)
        dropped = [*review.stale, *review.unspecific] if args.prune else review.superseded
        entries = Counter(ratchet.entries) - Counter(dropped) + Counter(added)
        if added or dropped:
            write_accepted(project, entries.elements())

    if args.prune:
        _print_entries("dropped", review.stale)
        change = f"dropped {len(review.stale)}"
        if review.unspecific:
            change += f", completed {len(review.unspecific)}"
    else:
        _print_entries("accepted", added)
        change = f"added {len(added)}"
        if dropped:
            change += f" in place of {len(dropped)}"
    print(f"{project.accepted_file}: {change}, {plural(entries.total(), 'finding')} in all\n")

    session, names = _start(args)
    console = Console(sys.stdout)
    report = drive(session, names, console, jobs=args.jobs)
    publish(report, console)
    return 0 if report.ok else 1


def _start(args: argparse.Namespace) -> tuple[Session, list[NodeId]]:
    plan = load_plan()
    names = selected(plan, args)
    return Session(plan, Options(no_isolate=args.no_isolate)), names


def _findings_to_list(review: Review, prune: bool) -> list[tuple[str, Finding]]:
    return review.covered_whole if prune else review.unlisted


def _entries_for(session: Session, findings: Iterable[tuple[str, Finding]]) -> list[Accepted]:
    entries = []
    for task, finding in findings:
        worktree = session.nodes[NodeId(task)].worktree if task else ""
        entries.append(Accepted.of(finding, task, worktree))
    return entries


def _find_varying(args: argparse.Namespace, entries: Sequence[Accepted]) -> set[Accepted]:
    """Rerun the tasks that have a mismatch, and return the entries whose printed text differs this time."""
    mismatches = {entry for entry in entries if entry.printed}
    if not mismatches:
        return set()
    tasks = sorted({NodeId(entry.task) for entry in mismatches})
    plan = load_plan()
    selected(plan, args)  # This cuts the same pages short as in the first run.
    second = run_aside(plan, tasks, Options(no_isolate=args.no_isolate), jobs=args.jobs)
    findings = [(task, finding) for task in tasks for finding in second.results[task].findings]
    if_same = set(_entries_for(second, findings))
    seen_again = {attrs.evolve(entry, printed="") for entry in if_same}
    return {entry for entry in mismatches - if_same if attrs.evolve(entry, printed="") in seen_again}


def _print_entries(verb: str, entries: Iterable[Accepted]) -> None:
    for entry in entries:
        print(one_line(f"{verb} {entry.code}: {entry.page}: {entry.message}"))
