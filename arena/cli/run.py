"""`arena run`."""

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
from arena.graph.settings import JOBS
from arena.report.console import Console
from arena.report.document import refusals_reported, to_json
from arena.report.model import Entry, Report
from arena.report.publish import never_stale, publish
from arena.result import Result
from arena.targets.plan import Plan, load_plan
from arena.targets.session import Session

if TYPE_CHECKING:
    from arena.ci.job import Job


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
    flag("--shard", type=_shard, metavar="K/N", help="only the Kth of N parts; arena merge joins the reports")
    flag("--against", metavar="REF", help="rerun each failure at REF, and say whose it is")
    flag("--rounds", type=positive, metavar="N", help="with --against: alternate the two trees N times")
    flag("--audit", action="store_true", help="rerun each pass in a copy that holds only its keyed inputs")
    flag("--update", action="store_true", help="rewrite stale output and pasted quotes, and then run")
    flag("--diff", action="store_true", help="with --update: print the changes, and write nothing")
    flag("--keep", action="store_true", help="hold the server of a failed lend, and say how to attach")
    flag(
        "-j", "--jobs", type=positive, default=JOBS, metavar="N", help="nodes at once (default: %(default)s)"
    )
    flag("-v", "--verbose", action="store_true", help="print every task and finding, and cut nothing")
    flag("--json", action="store_true", help="print the report; progress then goes to stderr")
    flag("--junit", type=Path, metavar="FILE", help="write the report as JUnit XML")
    flag("--html", type=Path, metavar="FILE", help="write the report as one self-contained page")
    flag("--watch", action="store_true", help="stay, and rerun what each save affects")


def run_command(args: argparse.Namespace) -> int:
    if args.rounds and args.against is None:
        raise ArenaError("--rounds needs --against REF.")
    if args.diff:
        if not args.update or args.watch or args.json or args.junit or args.html:
            raise ArenaError(
                "--diff needs --update, and makes no report: it takes no --watch, --json, --junit or --html."
            )
        from arena.cli.update import print_diff, update_pages

        return print_diff(update_pages(args, _options(args)))
    if args.watch:
        from arena.graph.watch import watch

        watch(require_root(), _Watched(args), outputs=[args.junit, args.html])
    return 0 if _once(args)[1].ok else 1


class _Watched:
    """The runs of `--watch`. Each lists only what the reader has not seen in the one before."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._last: Mapping[NodeId, Result] = {}
        self._ahead: Session | None = None

    def ahead(self, plan: Plan, targets: Sequence[NodeId]) -> None:
        args = self._args
        # With --changed-since, the last run's selection need not be the next one's.
        if args.changed_since is None and (ids := [each for each in targets if each in self._last]):
            session, console = Session(plan, _options(args)), _console(args, shared=True)
            run_unreported(session, ids, console, _jobs(args))
            self._ahead = session

    def whole(self, plan: Plan | None) -> Session:
        last, ahead, self._last, self._ahead = self._last, self._ahead, {}, None
        just_told = ahead.results if ahead else {}

        def is_old(entry: Entry) -> bool:
            name, result = NodeId(entry.name), entry.result
            before = just_told.get(name) or (last.get(name) if result.cached else None)
            return before is not None and (before.status, before.code) == (result.status, result.code)

        session, report = _once(self._args, plan, ahead, _console(self._args, is_old=is_old))
        self._last = {NodeId(entry.name): entry.result for entry in report.selected}
        return session


def _console(args: argparse.Namespace, **options: Any) -> Console:
    return Console(sys.stderr if args.json else sys.stdout, verbose=args.verbose, **options)


def _jobs(args: argparse.Namespace) -> int:
    return 1 if args.keep else int(args.jobs)


def _once(
    args: argparse.Namespace,
    plan: Plan | None = None,
    earlier: Session | None = None,
    console: Console | None = None,
) -> tuple[Session, Report]:
    console, jobs = console or _console(args), _jobs(args)
    with never_stale(junit=args.junit, html=args.html):
        with refusals_reported():
            if args.update:
                from arena.cli.update import update_pages

                update = update_pages(args, _options(args))
                plan = None
                earlier = None if update.drafts else update.session
            plan = plan or load_plan()
            names = selected(plan, args)
            session = Session(plan, _options(args))
            if earlier:
                session.reuse_results(earlier)
            job = _job(session, names, args)
        report = _drive_job(session, job, console, jobs) if job else drive(session, names, console, jobs=jobs)
    try:
        publish(report, console, junit=args.junit, html=args.html)
    finally:
        if args.json:
            sys.stdout.write(to_json(report))
    for path in filter(None, [args.junit, args.html]):
        _warn_if_input(path, session.plan, console)
    return session, report


def _warn_if_input(path: Path, plan: Plan, console: Console) -> None:
    """Print a note if a report's file has become an input of a worktree's examples."""
    for tree in plan.trees.values():
        inside = None if tree.absent else tree.path_of(Path(os.path.realpath(path)))
        with contextlib.suppress(ArenaError):
            if inside and (inside in tree.files(now=True) or inside in tree.here_files(now=True)):
                console.note(
                    f"{path} is an input of worktree {tree.name}, so writing it reruns every example there."
                    " List it in .gitignore, or write it under .arena/"
                )
                return


def _job(session: Session, names: list[NodeId], args: argparse.Namespace) -> "Job | None":
    if not args.audit and (args.shard, args.changed_since, args.against) == (None, None, None):
        return None
    from arena.ci.job import Job, Request

    lists = {"selectors": args.selectors, "--tag": args.tag, "--exclude": args.exclude}
    switches = {"--require": args.require, "--no-prepare": args.no_prepare}
    switches |= {"--strict": True} if args.strict else {}
    request = Request(
        shard=args.shard,
        changed_since=args.changed_since,
        against=args.against,
        rounds=args.rounds,
        audit=args.audit,
        jobs=args.jobs,
        selection={flag: sorted(set(words)) for flag, words in lists.items()} | switches,
    )
    return Job(session, names, request)


def _drive_job(session: Session, job: "Job", console: Console, jobs: int) -> Report:
    report = job.annotate(drive(session, job.selected, console, jobs=jobs, may_be_empty=job.may_be_empty))
    try:
        return job.examine(report)
    except (KeyboardInterrupt, ArenaError, OSError) as error:
        # What has run is still told, and must not read as a pass.
        why = "the run was interrupted" if isinstance(error, KeyboardInterrupt) else str(error)
        publish(attrs.evolve(report, problems=(*report.problems, why)), console)
        raise


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f'expected K/N with K from 1 to N, such as 2/4, found "{text}"')
    return int(found[1]), int(found[2])


def _options(args: argparse.Namespace) -> Options:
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
    )
