"""This module implements `arena run`."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from arena.cli.selecting import add_selectors, positive, selected
from arena.config.ci import is_ci
from arena.config.project import require_root
from arena.engine.node import NodeId, Options
from arena.errors import ArenaError
from arena.graph.drive import drive, run_unreported
from arena.graph.rehearsal import offer_next_report
from arena.graph.settings import JOBS
from arena.report.console import Console
from arena.report.document import refusals_reported, to_json
from arena.report.model import Entry, Report
from arena.report.publish import never_stale, publish
from arena.result import Result
from arena.targets.plan import Plan, load_plan
from arena.targets.session import Session

if TYPE_CHECKING:
    from arena.ci.job import CiJob


def configure_run(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser)
    flag = parser.add_argument
    flag(
        "--require",
        action=argparse.BooleanOptionalAction,
        default=is_ci(),
        help="fail if anything is not-run (default: on when CI is set)",
    )
    flag("--strict", action="store_true", help="fail on a warning that is not accepted")
    flag("--force", action="store_true", help="ignore the record store and the stamps")
    flag("--no-prepare", action="store_true", help="skip prepare steps; no pass is then stored")
    flag("--no-isolate", action="store_true", help="run examples with your own rights, in no sandbox")
    flag("--changed-since", metavar="REF", help="only what differs from the merge base of REF and HEAD")
    flag(
        "--shard",
        type=_parse_shard,
        metavar="K/N",
        help="only the Kth of N parts; arena merge joins the reports",
    )
    flag("--against", metavar="REF", help="rerun each failure at REF, and say whose it is")
    flag("--rounds", type=positive, metavar="N", help="with --against: alternate the two trees N times")
    flag("--audit", action="store_true", help="rerun each pass in a copy that holds only its keyed inputs")
    flag("--update", action="store_true", help="rewrite stale output and pasted quotes, and then run")
    flag("--diff", action="store_true", help="with --update: print the changes, and write nothing")
    flag("--keep", action="store_true", help="hold the server of a failed lend, and say how to attach")
    flag(
        "-j", "--jobs", type=positive, default=JOBS, metavar="N", help="tasks at once (default: %(default)s)"
    )
    flag("-v", "--verbose", action="store_true", help="print every task and finding, and cut nothing")
    flag("--json", action="store_true", help="print the report; progress then goes to stderr")
    flag("--junit", type=Path, metavar="FILE", help="write the report as JUnit XML")
    flag("--html", type=Path, metavar="FILE", help="write the report as one self-contained page")
    flag("--watch", action="store_true", help="stay, and rerun what each save affects")


def run_command(args: argparse.Namespace) -> int:
    _check_combination(args)
    if args.diff:
        from arena.cli.update import print_diff, update_pages

        return print_diff(update_pages(args, _engine_options(args)))
    if args.watch:
        from arena.graph.watch import watch

        watch(require_root(), _WatchedRuns(args), outputs=[args.junit, args.html])
    session, report = _run_once(args, _make_console(args))
    offer_next_report(session, report, lambda: _make_console(args))
    return 0 if report.ok else 1


def _check_combination(args: argparse.Namespace) -> None:
    if args.rounds and args.against is None:
        raise ArenaError("--rounds needs --against REF.")
    if args.diff and not args.update:
        raise ArenaError("--diff needs --update.")
    if args.diff and (args.watch or args.json or args.junit or args.html):
        raise ArenaError("--diff makes no report, so it takes no --watch, --json, --junit or --html.")


class _WatchedRuns:
    """This class performs the runs of `--watch`. Each run lists only results that the user has not seen."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._last_results: Mapping[NodeId, Result] = {}
        self._early_session: Session | None = None

    def ahead(self, plan: Plan, targets: Sequence[NodeId]) -> None:
        """Run the examples that were just saved, before the whole project is loaded again."""
        args = self._args
        names = [name for name in targets if name in self._last_results]
        # With --changed-since, the last run's selection need not be the next one's.
        if names and args.changed_since is None:
            session = Session(plan, _engine_options(args))
            run_unreported(session, names, _make_console(args, shared=True), _count_jobs(args))
            self._early_session = session

    def whole(self, plan: Plan | None) -> Session:
        """Run the whole selection, and reuse what `ahead` has just run."""
        last_results = self._last_results
        early_session = self._early_session
        # If this run raises, the next one lists everything again.
        self._last_results = {}
        self._early_session = None

        def is_old(entry: Entry) -> bool:
            name = NodeId(entry.name)
            seen = early_session.results.get(name) if early_session else None
            if seen is None and entry.result.cached:
                seen = last_results.get(name)
            return seen is not None and (seen.status, seen.code) == (entry.result.status, entry.result.code)

        console = _make_console(self._args, is_old=is_old)
        session, report = _run_once(self._args, console, plan, early_session)
        self._last_results = {NodeId(entry.name): entry.result for entry in report.selected}
        return session


def _make_console(args: argparse.Namespace, **options: Any) -> Console:
    return Console(sys.stderr if args.json else sys.stdout, verbose=args.verbose, **options)


def _count_jobs(args: argparse.Namespace) -> int:
    """Return how many tasks may run at once. `--keep` prompts the user, so it allows only one."""
    return 1 if args.keep else int(args.jobs)


def _run_once(
    args: argparse.Namespace, console: Console, plan: Plan | None = None, earlier: Session | None = None
) -> tuple[Session, Report]:
    """Run the selection and publish its report. The results of `earlier` that still hold are reused."""
    with never_stale(junit=args.junit, html=args.html):
        with refusals_reported():
            session, names = _start_session(args, plan, earlier)
            ci_job = _make_ci_job(session, names, args)
        if ci_job:
            report = _drive_ci_job(session, ci_job, console, _count_jobs(args))
        else:
            report = drive(session, names, console, jobs=_count_jobs(args))
    try:
        publish(report, console, junit=args.junit, html=args.html)
    finally:
        if args.json:
            sys.stdout.write(to_json(report))
    for path in filter(None, [args.junit, args.html]):
        _warn_if_input(path, session.plan, console)
    return session, report


def _start_session(
    args: argparse.Namespace, plan: Plan | None, earlier: Session | None
) -> tuple[Session, list[NodeId]]:
    """Return a session and the tasks to run in it. With `--update`, the pages are rewritten first."""
    if args.update:
        from arena.cli.update import update_pages

        update = update_pages(args, _engine_options(args))
        plan = None
        # With --keep, a failure must happen again for its server to be held.
        earlier = None if update.drafts or args.keep else update.session
    plan = plan or load_plan()
    names = selected(plan, args)
    session = Session(plan, _engine_options(args))
    if earlier:
        session.reuse_results(earlier)
    return session, names


def _warn_if_input(path: Path, plan: Plan, console: Console) -> None:
    """Print a note if a report's file has become an input of a worktree's examples."""
    for tree in plan.trees.values():
        inside = None if tree.absent else tree.path_of(Path(os.path.realpath(path)))
        with contextlib.suppress(ArenaError):
            if inside and (inside in tree.files(now=True) or inside in tree.here_files(now=True)):
                console.note(
                    f"{path} is an input of worktree {tree.name}, so writing it can rerun examples there."
                    " List it in .gitignore, or write it under .arena/"
                )
                return


def _make_ci_job(session: Session, names: list[NodeId], args: argparse.Namespace) -> "CiJob | None":
    """Return what --shard, --changed-since, --against and --audit add to a run, or None without them."""
    if not args.audit and (args.shard, args.changed_since, args.against) == (None, None, None):
        return None
    from arena.ci.job import CiJob, CiOptions

    selection = {
        "selectors": sorted(set(args.selectors)),
        "--tag": sorted(set(args.tag)),
        "--exclude": sorted(set(args.exclude)),
        "--require": args.require,
        "--no-prepare": args.no_prepare,
    }
    if args.strict:
        selection["--strict"] = True
    ci_options = CiOptions(
        shard=args.shard,
        changed_since=args.changed_since,
        against=args.against,
        rounds=args.rounds,
        audit=args.audit,
        jobs=args.jobs,
        selection=selection,
    )
    return CiJob(session, names, ci_options)


def _drive_ci_job(session: Session, job: "CiJob", console: Console, jobs: int) -> Report:
    report = job.annotate(drive(session, job.selected, console, jobs=jobs, may_be_empty=job.may_be_empty))
    try:
        return job.examine(report)
    except (KeyboardInterrupt, ArenaError, OSError) as error:
        # The results so far are still published, and must not read as a pass.
        why = "the run was interrupted" if isinstance(error, KeyboardInterrupt) else str(error)
        publish(attrs.evolve(report, problems=(*report.problems, why)), console)
        raise


def _parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f'expected K/N with K from 1 to N, such as 2/4, found "{text}"')
    return int(found[1]), int(found[2])


def _engine_options(args: argparse.Namespace) -> Options:
    keep = None
    if args.keep:
        from arena.lend import hold_until_dismissed

        keep = hold_until_dismissed
    return Options(
        force=args.force,
        require=args.require,
        strict=args.strict,
        no_prepare=args.no_prepare,
        no_isolate=args.no_isolate,
        keep=keep,
        watch=args.watch,
    )
