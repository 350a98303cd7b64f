"""`arena conform` runs a suite against a program, plays a harness, or prints the protocol's schema."""

import argparse
import json
import math
import os
import sys
from pathlib import Path
from typing import Any, get_args

from arena.config.ci import is_ci
from arena.errors import ArenaError, did_you_mean
from arena.gates.conform.fake import Fake, Mode
from arena.gates.conform.kit import CaseLimits, ProgramUnderTest, SuiteReport, run_cases
from arena.gates.conform.rpc import digest, schema
from arena.gates.conform.suites import GRACE, WALL_CLOCK, Suite, cases_of


def configure_conform(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="WHAT", required=True)

    harness = _add_suite_parser(commands, "harness", "check a harness against the harness protocol", "unit")
    harness.add_argument(
        "--grace-secs",
        type=_parse_seconds,
        metavar="N",
        help=f"time to answer initialize, to obey an interrupt, and to exit (default: {GRACE:g})",
    )

    adapter = _add_suite_parser(commands, "adapter", "check an example's adapter against the contract", "run")
    adapter.add_argument("--artifact", metavar="NAME", help="the name to give in LIBTMUX_ARENA_ARTIFACT")
    adapter.add_argument(
        "--source", action="append", metavar="NAME", help="a source that prints its own record; repeatable"
    )

    fake = _add_parser(commands, "fake", "play a scripted harness on stdin and stdout")
    fake.add_argument(
        "--mode", help=f"{', '.join(get_args(Mode))} (default: HARNESS_FAKE_MODE, or the first)"
    )
    fake.set_defaults(conform=_play_harness)

    schema = _add_parser(commands, "schema", "print the JSON Schema of the harness protocol")
    schema.add_argument("--digest", action="store_true", help="print its canonical SHA-256 instead")
    schema.set_defaults(conform=_print_schema)


def conform_command(args: argparse.Namespace) -> int:
    status: int = args.conform(args)
    return status


def _add_parser(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    return parser


def _add_suite_parser(commands: Any, suite: Suite, summary: str, timed: str) -> argparse.ArgumentParser:
    parser = _add_parser(commands, suite, summary)
    parser.usage = "%(prog)s [options] -- COMMAND..."
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="the program, and its arguments")
    parser.add_argument("--json", action="store_true", help="print the cases, violations and transcripts")
    parser.add_argument("--transcript", action="store_true", help="print the transcript of every case")
    parser.add_argument("--case", action="append", metavar="NAME", help="run only this case; repeatable")
    parser.add_argument(
        "--require",
        action=argparse.BooleanOptionalAction,
        default=is_ci(),
        help="fail if a harness failed before it reached a case (default: on when CI is set)",
    )
    parser.add_argument(
        "--wall-clock-secs",
        type=_parse_seconds,
        default=WALL_CLOCK[suite],
        metavar="N",
        help=f"time for one {timed} (default: %(default)s)",
    )
    parser.set_defaults(conform=_run_suite, suite=suite, grace_secs=GRACE, artifact=None, source=[])
    return parser


def _parse_seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, found {text!r}")


def _run_suite(args: argparse.Namespace) -> int:
    from arena.process import scaled
    from arena.text import escape_github_commands

    cases = {case.__name__: case for case in cases_of(args.suite)}
    for name in args.case or ():
        if name not in cases:
            raise ArenaError(f'--case: the {args.suite} suite has no "{name}".{did_you_mean(name, cases)}')
    program = ProgramUnderTest(
        argv=tuple(args.command),
        cwd=Path.cwd(),
        stderr=2,
        artifact=args.artifact,
        sources=tuple(dict.fromkeys(args.source)),
    )
    limits = CaseLimits(scaled(args.wall_clock_secs), scaled(args.grace_secs))
    selected = [case for name, case in cases.items() if not args.case or name in args.case]
    reports = []
    for case in run_cases(selected, program, limits):
        reports.append(case)
        if not args.json:
            print(escape_github_commands(case.shown(whole_transcript=args.transcript)), flush=True)
    report = SuiteReport(tuple(reports), args.require)
    if not report.ok and not report.counts["failed"]:
        print(f"arena conform: {report.problem}", file=sys.stderr)
    if args.json:
        # The escape leaves the JSON value the same, and stops a GitHub runner reading `##[` as a command.
        print(json.dumps(report.as_json(), indent=2).replace("##[", "#\\u0023["))
    else:
        print(report.summary)
    if report.ok:
        return 0
    return 1


def _play_harness(args: argparse.Namespace) -> int:
    mode: Any = args.mode or os.environ.get("HARNESS_FAKE_MODE") or "conformant"
    if mode not in get_args(Mode):
        where = "--mode" if args.mode else "HARNESS_FAKE_MODE"
        raise ArenaError(f'{where}: unknown mode "{mode}".{did_you_mean(mode, get_args(Mode))}')
    Fake(mode).run()
    return 0


def _print_schema(args: argparse.Namespace) -> int:
    print(digest(schema()) if args.digest else json.dumps(schema(), indent=2))
    return 0
