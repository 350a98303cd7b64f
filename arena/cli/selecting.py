"""This module handles the selector arguments that several commands share."""

import argparse
import re

from arena.engine.node import NodeId
from arena.targets.plan import Plan
from arena.targets.selection import keep_to_named_pages, select


def add_selectors(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "selectors",
        nargs="+" if required else "*",
        metavar="SELECTOR",
        help="a name or glob (go-*), an address (targets/go::), a task, a source file, a page or PAGE:LINE",
    )
    parser.add_argument("--tag", action="append", default=[], help="only artifacts with this tag; repeatable")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="SELECTOR", help="leave these out; repeatable"
    )


def selected(plan: Plan, args: argparse.Namespace) -> list[NodeId]:
    """Return the tasks that the arguments select.

    A `PAGE:LINE` selector changes the plan, so call this before creating a session.
    """
    selectors = args.selectors
    if any(re.search(r":[0-9]+:?$", selector) for selector in selectors):
        from arena.targets.page.partial import cut_pages_short

        selectors = cut_pages_short(plan, selectors)
    tasks = select(plan, selectors, tags=args.tag, exclude=args.exclude)
    keep_to_named_pages(plan, selectors, tasks)
    return tasks


def positive(text: str) -> int:
    if not text.isascii() or not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'expected a positive whole number, found "{text}"')
    return int(text)
