"""This module has the commands that change checkouts: `lock`, `sync` and `touch`."""

import argparse
from pathlib import Path

from arena.config.project import load_project
from arena.errors import ArenaError
from arena.workspace.sync import (
    check_lock,
    find_pinned_builds,
    lock,
    parse_worktree_names,
    print_results,
    print_waiting,
    sync,
)
from arena.workspace.touch import touch_changed

_NOTHING_TO_PIN = "no git or archive worktree: nothing to pin"


def configure_lock(parser: argparse.ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--upgrade",
        nargs="*",
        action="extend",
        metavar="NAME",
        help="move the pins of these worktrees, or of all, to what their refs and commands give now",
    )
    mode.add_argument(
        "--check",
        action="store_true",
        help="fail if the lock and the BUILD files disagree; asks no remote and writes nothing",
    )


def lock_command(args: argparse.Namespace) -> int:
    project = load_project()
    if args.check:
        return print_results(check_lock(project), _NOTHING_TO_PIN)
    upgrade = []
    if args.upgrade is not None:
        upgrade = parse_worktree_names(project, args.upgrade or find_pinned_builds(project))
    return print_results(lock(project, upgrade, print_waiting), _NOTHING_TO_PIN)


def configure_sync(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("worktrees", nargs="*", metavar="WORKTREE", help="default: every pinned worktree")


def sync_command(args: argparse.Namespace) -> int:
    project = load_project()
    outcomes = sync(project, parse_worktree_names(project, args.worktrees), print_waiting)
    return print_results(outcomes, "no git or archive worktree: nothing to check out")


def configure_touch(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the sources; ignored files are left alone")
    parser.add_argument("state", type=Path, help="a folder in which to remember them until the next call")
    parser.epilog = "Make it the first command of a build with cargo, make, ninja or MSBuild."


def touch_command(args: argparse.Namespace) -> int:
    if not args.folder.is_dir():
        raise ArenaError(f"{args.folder}: there is no such folder.")
    touch_changed(args.folder.resolve(), args.state.resolve())
    return 0
