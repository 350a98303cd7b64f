"""`arena run`"""

import argparse
import sys
from pathlib import Path

from arena.cli.selecting import add_selectors, positive, selected
from arena.graph.drive import drive
from arena.graph.tasks import JOBS
from arena.nodes import Options, Run
from arena.plan import load_plan
from arena.report.console import Console
from arena.report.document import refusals_reported, to_json
from arena.report.publish import publish


def configure(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser)
    flag = parser.add_argument
    flag("--require", action="store_true", help="fail if anything is not-run")
    flag("--force", action="store_true", help="ignore the record store and the stamps")
    flag("--no-prepare", action="store_true", help="skip prepare steps; no pass is then stored")
    flag("--keep", action="store_true", help="hold the server of a failed lend, and say how to attach")
    flag(
        "-j", "--jobs", type=positive, default=JOBS, metavar="N", help="nodes at once (default: %(default)s)"
    )
    flag("--json", action="store_true", help="print the report; progress then goes to stderr")
    flag("--junit", type=Path, metavar="FILE", help="write the report as JUnit XML")
    flag("--html", type=Path, metavar="FILE", help="write the report as one self-contained page")
    flag("--watch", action="store_true", help="stay, and rerun what each save affects")


def main(args: argparse.Namespace) -> int:
    if not args.watch:
        return _once(args)
    from arena.graph.watch import watch

    return watch(lambda: _once(args))


def _once(args: argparse.Namespace) -> int:
    with refusals_reported():
        run = Run(load_plan(), _options(args))
        names = selected(run, args)
    console = Console(sys.stderr if args.json else sys.stdout)
    report = drive(run, names, console, jobs=1 if args.keep else args.jobs)
    publish(report, run, console, junit=args.junit, html=args.html)
    if args.json:
        sys.stdout.write(to_json(report))
    return 0 if report.ok else 1


def _options(args: argparse.Namespace) -> Options:
    keep = None
    if args.keep:
        from arena.lend import hold_until_dismissed

        keep = hold_until_dismissed
    return Options(force=args.force, require=args.require, no_prepare=args.no_prepare, keep=keep)
