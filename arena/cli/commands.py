"""This module parses the command line, and runs the chosen subcommand of `arena`.

Each subcommand is a pair of functions: `configure_NAME(parser)` and `NAME_command(args)`.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from arena import __version__
from arena.config.project import NAMED_PATHS
from arena.errors import ArenaError, describe, reader_gone
from arena.recorder import stop_recording
from arena.regex import Regex

_LINE_SUFFIX = Regex(r"(:[0-9]+)+:?$")
_REPLAYABLE_FLAG = Regex(r"--(no-)?require|--strict|-v|--verbose|-j\d*|--(jobs|tag|exclude)(=.*)?")
# This maps each module of `arena.cli` to the commands that it implements, and each command to its summary.
COMMANDS = {
    "run": {
        "run": "check the docs: run examples and pages, and compare quotes with what ran",
    },
    "accept": {
        "accept": "list today's warnings and failing blocks as known, so that only new ones fail",
    },
    "explain": {
        "explain": "say what a code means and how to fix it, or give the edge cases of a topic",
    },
    "adopt": {
        "init": "find the docs, and write arena.toml and dodo.py",
        "tailor": "propose targets for quoted files that nothing runs",
        "import": "turn libtmux.org's artifact registry into BUILD files",
        "schema": "print the JSON Schema of arena.toml, BUILD.toml or site.toml",
    },
    "query": {
        "list": "list the artifacts",
        "peek": "show artifacts resolved, with their inputs and keys",
        "why": "say what changed since an artifact's last pass",
        "graph": "draw the graph as Mermaid or DOT, with the stale nodes marked",
    },
    "pages": {
        "quotes": "show every quote and its text, or update pasted copies",
        "blocks": "list every code block of the pages, without running any",
    },
    "workspace": {
        "lock": "pin git and archive worktrees in worktrees.lock",
        "sync": "check pinned worktrees out under .arena/",
        "touch": "make a build tool that goes by modification times see every change",
    },
    "ci": {
        "key": "print one key for a CI cache step",
        "matrix": "print a GitHub Actions matrix of shards",
        "merge": "join the reports of shards, and fail if anything is missing",
        "cache": "bound the record store",
    },
    "lend": {
        "lend": "run one command against a private server",
    },
}


def _commands_by_module(first_argument: str) -> dict[str, dict[str, str]]:
    """Return the commands that the parser must know, with their summaries, grouped by module.

    If `first_argument` is a core command, only that command is returned. Otherwise all commands are,
    including those of the gates.
    """
    by_module = {f"arena.cli.{module}": summaries for module, summaries in COMMANDS.items()}
    for module, summaries in by_module.items():
        if first_argument in summaries:
            return {module: {first_argument: summaries[first_argument]}}

    from arena.plugins import discover

    for gate, summaries in discover("arena.gates", "COMMANDS").items():
        by_module[f"arena.gates.{gate}.command"] = summaries
    return by_module


def _is_path(word: str) -> bool:
    """Return whether the first argument names a page or a directory: `arena PATH` is `arena run PATH`."""
    if word.startswith("-") or any(word in summaries for summaries in COMMANDS.values()):
        return False
    return os.path.exists(word) or "/" in word or "." in word


def _build_parser(first_argument: str) -> argparse.ArgumentParser:
    """Return the parser. Only the chosen command is imported, since every run pays for start-up."""
    parser = argparse.ArgumentParser(
        prog="arena",
        description="Run the code that documentation shows, against private servers, with proof. "
        "`arena PATH…` is short for `arena run PATH…`.",
        epilog="Exit status: 0 passed, 1 a gate failed, 2 bad usage or input, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"arena {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module_name, summaries in _commands_by_module(first_argument).items():
        for name, summary in summaries.items():
            description = f"{summary[0].upper()}{summary[1:]}."
            command = commands.add_parser(name, help=summary, description=description)
            if name == first_argument:
                module = importlib.import_module(module_name)
                getattr(module, f"configure_{name}")(command)
                command.set_defaults(command_main=getattr(module, f"{name}_command"))
    return parser


def dispatch(argv: Sequence[str]) -> int:
    """Run the command in `argv`, and return its exit code."""
    arguments = list(argv)
    if arguments and _is_path(arguments[0]):
        arguments.insert(0, "run")
    args = _build_parser(arguments[0] if arguments else "").parse_args(arguments)

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    paths = [_LINE_SUFFIX.sub("", selector) for selector in getattr(args, "selectors", ())]
    token = NAMED_PATHS.set(paths)
    flags = [word for word in arguments if word.startswith("-")]
    if arguments[0] != "run" or not all(map(_REPLAYABLE_FLAG.fullmatch, flags)):
        stop_recording()
    try:
        return _run_command(args)
    finally:
        NAMED_PATHS.reset(token)


def _run_command(args: argparse.Namespace) -> int:
    """Run the chosen command, and turn each error that a user can cause into a message and an exit code."""
    try:
        status: int = args.command_main(args)
        sys.stdout.flush()
        return status
    except ArenaError as error:
        print(error, file=sys.stderr)
        return 2
    except BrokenPipeError:
        return reader_gone()
    except OSError as error:
        print(f"arena: {describe(error)}", file=sys.stderr)
        return 2
    except Exception as error:
        from arena.process import KeeperGone

        if not isinstance(error, KeeperGone):
            raise
        print(f"arena: {error}", file=sys.stderr)
        return 1
