"""`arena races` runs the race gate, and needs no project."""

import argparse
import json
import math
import os
import sys
from pathlib import Path

from arena.config import commands
from arena.errors import ArenaError
from arena.gates.races import LANES, gate, lanes, missing_programs, report, runner
from arena.gates.races.model import RaceVerdict


def configure_races(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", type=Path, metavar="PATH", help="a folder or a file (default: this folder)")
    add("--since", metavar="REF", help="only what changed since HEAD left REF (default: every file)")
    add("--lane", action="append", default=[], help=f"only this lane, of {', '.join(LANES)}; may be repeated")
    add("--exclude", action="append", default=[], metavar="GLOB", help="files that do not count as touched")
    add("--command", type=_command, default=(), help="what exercises the files, in place of the lane's own")
    add("--programs", action="store_true", help="also run touched programs that are no tests")
    add("--lend", action="store_true", help="lend a tmux server to each run")
    add("--lint-only", action="store_true", help="apply the lint rules, and build and run nothing")
    add("--require", action="store_true", help="fail if a touched source file is unread")
    add("--repetitions", type=_count, metavar="N", help="runs at each count of CPUs")
    add("--cpus", type=_counts, metavar="N,…", help="the counts of CPUs to run at (default: 2,8)")
    add("--deadline", type=_seconds, metavar="SECONDS", help="for each lane (default: 600)")
    add("--validate", nargs="?", const="", metavar="LANE", help="try a lane, or all, on its own fixtures")
    add("--json", action="store_true", help="print the report as JSON")


def races_command(args: argparse.Namespace) -> int:
    options = gate.RaceOptions(
        path=args.path or Path(),
        since=args.since,
        lane_names=[args.validate] if args.validate else args.lane,
        exclude=args.exclude,
        command=args.command,
        programs=args.programs,
        lend=args.lend,
        lint_only=args.lint_only,
        require=args.require,
        repetitions=args.repetitions,
        cpus=args.cpus,
        deadline=args.deadline,
    )
    if args.lint_only and (args.command or args.programs or args.lend or args.validate is not None):
        raise ArenaError("--lint-only runs nothing: it takes no --command, --programs, --lend or --validate.")
    if args.validate is None:
        return _gate(options, args.json)
    if args.path or args.since or args.exclude or args.command or args.programs or args.lend:
        raise ArenaError("--validate runs a lane's own fixtures: it takes only a lane, a budget and --json.")
    return _validate(options, args.json)


def _gate(options: gate.RaceOptions, as_json: bool) -> int:
    run = gate.Gate(options)
    for outcome in run.run():
        if not as_json:
            print(report.text(outcome, options.base, options.again(outcome.lane)), end="", flush=True)
    summary = run.summary()
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        print(report.unread_text(run.unread, options.base), end="")
        if all(entry["verdict"] != summary["verdict"] for entry in summary["lanes"]):
            print(report.plain(f"{summary['verdict']}: {summary['reason']}"))
        elif len(run.outcomes) > 1:
            print(f"verdict: {summary['verdict']}")
    return int(RaceVerdict(summary["verdict"]).fails)


def _validate(options: gate.RaceOptions, as_json: bool) -> int:
    entries = []
    for lane in map(lanes.load, options.lane_names or LANES):
        why = "" if options.lane_names else _why_not_validated(lane)
        if why:
            print(f"{lane.name}: not validated: {why}", file=sys.stderr if as_json else sys.stdout)
            continue
        with runner.private_folder() as shared:
            checks = runner.Validation(lane, dict(os.environ), options.budget(lane), shared).all()
        entries.append(report.validation_json(lane.name, checks))
        if not as_json:
            print(report.validation_text(lane.name, checks), end="", flush=True)
    ok = bool(entries) and all(entry["ok"] for entry in entries)
    if as_json:
        print(json.dumps({"schema": 1, "ok": ok, "lanes": entries}, indent=2))
    return 0 if ok else 1


def _why_not_validated(lane: lanes.AnyLane) -> str:
    """Return why a bare `--validate` leaves `lane` out. Few machines have the toolchains of all lanes."""
    if not lane.is_default:
        return "it runs only when it is named"
    missing = missing_programs(lane.name)
    return f"not found on PATH: {', '.join(missing)}" if missing else ""


def _command(text: str) -> tuple[str, ...]:
    try:
        argv = commands.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not argv:
        raise argparse.ArgumentTypeError("expected a command")
    return argv


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, found {text!r}")
    return int(text)


def _counts(text: str) -> tuple[int, ...]:
    return tuple(map(_count, text.split(",")))


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, found {text!r}")
    return seconds
