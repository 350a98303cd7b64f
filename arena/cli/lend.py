"""`arena lend -- COMMAND…` runs one command against a lent server, and needs no project."""

import argparse
import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path

from arena.config.model import Expectation
from arena.errors import ArenaError
from arena.process import KeeperGone
from arena.result import Result, Status
from arena.run.holding import hold_until_dismissed
from arena.run.lend import lend, mistakes
from arena.run.services import Example
from arena.text import escape_github_commands, one_line

_LINES_OF_A_PANE = 20
_LABELS = {Status.PASSED: "PASS", Status.FAILED: "FAIL", Status.NOT_RUN: "NOT RUN"}
_EXPECT_FLAGS = {
    "exists": ("TARGET", "a session, window or pane that must exist afterwards"),
    "absent": ("TARGET", "one that must not"),
    "shows": ("TEXT", "text that some pane must show within the deadline"),
    "never_shows": ("TEXT", "text that no pane may show"),
    "stdout": ("TEXT", "text that the command must print"),
}


def configure_lend(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION…] -- COMMAND…"
    add = parser.add_argument
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="what to run; no shell is involved")
    add(
        "--service",
        action="append",
        metavar="NAME",
        help="tmux (the default), postgres, redis, valkey or none",
    )
    add("--isolate", action="store_true", default=None, help="no network, and read-only files")
    add("--proof", choices=("witness", "adapter"), default="witness", help="default: witness")
    add("--name", default="lend", help="the artifact name that an adapter is given (default: lend)")
    add("--source", action="append", default=[], metavar="NAME", help="adapter: a source that must report")
    add("--deadline", type=_parse_seconds, default=180.0, metavar="SECONDS", help="default: 180")
    add("--size", type=_parse_size, metavar="WxH", help="the size of new windows")
    add("--tolerates", action="append", default=[], metavar="REGEX", help="an error to let pass")
    add("--stops-server", action="store_true", help="the command ends with kill-server")
    add("--own-servers", action="store_true", help="the command may start tmux servers of its own")
    add("--keep-home", action="store_true", help="keep your HOME in place of the private one")
    add("--keep", action="store_true", help="after a failure, hold the server and say how to attach")
    expect = parser.add_argument_group("expectations (each can be repeated)")
    for key, (metavar, summary) in _EXPECT_FLAGS.items():
        expect.add_argument(
            f"--{key.replace('_', '-')}", action="append", default=[], metavar=metavar, help=summary
        )
    expect.add_argument(
        "--query",
        action="append",
        nargs=2,
        default=[],
        metavar=("QUERY", "ANSWER"),
        help="what a database must answer",
    )


def lend_command(args: argparse.Namespace) -> int:
    command = tuple(args.command[1:] if args.command[:1] == ["--"] else args.command)
    if not command:
        raise ArenaError("arena lend: no command given. Try: arena lend -- tmux new-session -d")
    expect = []
    for key in _EXPECT_FLAGS:
        expect += [Expectation(**{key: text}) for text in getattr(args, key)]
    for query, answer in args.query:
        expect.append(Expectation(options={"query": query, "answers": answer}))
    example = Example(
        name=args.name,
        commands=(command,),
        cwd=Path.cwd(),
        service=args.service or "tmux",
        isolate=args.isolate,
        keep_home=args.keep_home,
        expect=tuple(expect),
        tolerates=tuple(args.tolerates),
        options={
            "proof": args.proof,
            "sources": tuple(args.source),
            "size": args.size,
            "stops_server": args.stops_server,
            "own_servers": args.own_servers,
        },
        deadline=args.deadline,
    )
    return 0 if _lend_and_print(example, keep=args.keep).passed else 1


def _lend_and_print(example: Example, *, keep: bool) -> Result:
    """Run the example and print its result once. With `keep`, print it before the server is held."""
    problems = list(mistakes(example))
    if problems:
        raise ArenaError(*(f"arena lend: {one_line(problem)}" for problem in problems))
    has_printed = False

    def print_once(result: Result) -> None:
        nonlocal has_printed
        if not has_printed:
            print(escape_github_commands("\n".join(map(one_line, _describe_result(result)))), flush=True)
        has_printed = True

    def hold(how_to_attach: str, result: Result) -> None:
        print_once(result)
        hold_until_dismissed(how_to_attach, result)

    try:
        result = lend(example, keep=hold if keep else None)
    except KeeperGone:
        raise KeyboardInterrupt from None
    print_once(result)
    return result


def _describe_result(result: Result) -> Iterator[str]:
    yield from (line.expandtabs() for line in result.output.splitlines())
    if result.commands:
        yield "The server saw:"
        yield from (f"  {command}" for command in result.commands)
    for pane, text in result.panes.items():
        if text and not result.passed:
            yield f"Pane {pane} shows:"
            lines = [line for line in text.split("\n") if line]
            yield from (f"  {line.expandtabs()}" for line in lines[-_LINES_OF_A_PANE:])
    yield from (f"{finding.severity}: {finding.code}: {finding.message}" for finding in result.findings)
    code = f"{result.code}: " if result.code else ""
    yield f"{_LABELS[result.status]} {code}{result.reason} [{result.seconds:.2f} s]"


def _parse_seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        seconds = float(text)
        if 0 < seconds < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f'expected a positive number of seconds, found "{text}"')


def _parse_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([1-9][0-9]{0,3})x([1-9][0-9]{0,3})", text)
    if not found:
        raise argparse.ArgumentTypeError(f'expected a size such as 120x40, found "{text}"')
    return int(found[1]), int(found[2])
