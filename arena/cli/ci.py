"""This module has the commands for CI jobs: `key`, `matrix`, `merge` and `cache`."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from arena.ci.key import PortableKeys
from arena.ci.merge import merge, read_reports
from arena.ci.shards import build_matrix
from arena.cli.selecting import add_selectors, positive, selected
from arena.config.project import load_project
from arena.engine.stores.folder import FolderStore
from arena.engine.stores.settings import cache_folder
from arena.errors import ArenaError
from arena.report.console import Console
from arena.report.document import to_json
from arena.report.model import Report
from arena.targets.plan import load_plan

_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400}


def configure_key(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser)


def key_command(args: argparse.Namespace) -> int:
    plan = load_plan()
    print(PortableKeys(plan).of_all(selected(plan, args)).digest)
    return 0


def configure_matrix(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shards", type=positive, metavar="N", help="how many jobs (default: one for each worktree)"
    )


def matrix_command(args: argparse.Namespace) -> int:
    # $GITHUB_OUTPUT takes a value on one line.
    print(json.dumps(build_matrix(load_plan(), args.shards)))
    return 0


def configure_merge(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("reports", nargs="+", type=Path, metavar="REPORT", help="a shard's report, or a folder of them")
    flag("--json", action="store_true", help="print the joined report; the summary then goes to stderr")
    flag("-o", "--output", type=Path, metavar="FILE", help="write the joined report as JSON")


def merge_command(args: argparse.Namespace) -> int:
    try:
        report = merge(read_reports(args.reports, args.output))
    except ArenaError as error:
        # Overwrite the output file, so that a passing report from an earlier merge is not left there.
        if args.output and os.path.realpath(args.output) not in map(os.path.realpath, args.reports):
            _write(args.output, Report(problems=error.problems))
        raise
    Console(sys.stderr if args.json else sys.stdout).finish(report)
    if args.json:
        sys.stdout.write(to_json(report))
    if args.output:
        _write(args.output, report)
    return 0 if report.ok else 1


def _write(path: Path, report: Report) -> None:
    """Write the report in place, so that `path` may be a link or /dev/stdout."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(to_json(report))


def configure_cache(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    summary = "remove the records that were used longest ago"
    prune = actions.add_parser("prune", help=summary, description=summary)
    prune.add_argument(
        "--max-size",
        type=_amount_parser(_BYTES, "100M"),
        default="100M",
        help="keep this much (default: %(default)s)",
    )
    prune.add_argument(
        "--max-age",
        type=_amount_parser(_SECONDS, "30d"),
        default="30d",
        help="keep this long (default: %(default)s)",
    )


def cache_command(args: argparse.Namespace) -> int:
    project = load_project()
    store = FolderStore(cache_folder(project))
    pruned = store.prune(max_bytes=args.max_size, max_age=args.max_age)
    print(
        f"{store.folder}: removed {pruned.removed}, kept {pruned.kept} ({pruned.kept_bytes / 2**10:.0f} KiB)"
    )
    return 0


def _amount_parser(units: Mapping[str, int], example: str) -> Callable[[str], float]:
    """Return a function that parses a number with one of `units` after it."""

    def parse(text: str) -> float:
        found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]??)(?:i?b)?", text.lower())
        if not found or found[2] not in units:
            raise argparse.ArgumentTypeError(f'expected an amount such as {example}, found "{text}"')
        return float(found[1]) * units[found[2]]

    return parse
