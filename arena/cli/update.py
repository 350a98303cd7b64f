"""This module does the first half of `arena run --update`: it rewrites pages before the reported run."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from arena.cli.selecting import selected
from arena.engine.node import NodeId, Options, closure
from arena.graph.drive import run_unreported
from arena.pages.model import Quote
from arena.pages.rewrite import PageDraft
from arena.pages.update import PageWriter, update_quotes
from arena.report.console import Console
from arena.result import Status
from arena.targets.plan import Plan, load_plan
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of
from arena.text import escape_github_commands, one_line, printable
from arena.update.transaction import update_output


class Update(NamedTuple):
    """An update holds what `--update` found and rewrote."""

    session: Session
    """This session ran the pages to look for stale output."""
    drafts: Sequence[PageDraft]
    """These pages were rewritten, or would be without `--diff`."""


def update_pages(args: argparse.Namespace, options: Options) -> Update:
    """Update the pasted quotes and then the stale output of the selected pages."""
    plan, names = _load(args)
    writer = PageWriter(plan.project.root, _say, dry_run=args.diff)
    if plan.has_pages:
        pages = _selected_pages(plan, names, args)

        def is_wanted(quote: Quote) -> bool:
            return pages is None or any(map(quote.page.is_relative_to, pages))

        update_quotes(plan.quoted.scan, lambda: load_plan().quoted.scan, writer, is_wanted)
    if writer.drafts:
        plan, names = _load(args)

    def run(session: Session, tasks: Sequence[NodeId]) -> None:
        run_unreported(session, tasks, Console.for_progress_only(), args.jobs)

    # A gate shows no output on any page and is never cached, so it is left for the run that follows the
    # update.
    names = [name for name in names if artifact_of(plan.nodes[name]) or not plan.nodes[name].runs_code]
    session = Session(plan, options._replace(keep=None))
    run(session, names)
    update_output(session, lambda: _load(args)[0], run, writer)
    return Update(session, writer.drafts)


def print_diff(update: Update) -> int:
    """Print the changes that `--update` would write. Return 1 if there are any or a task failed, else 0."""
    project = update.session.plan.project
    for draft in update.drafts:
        diff = draft.diff(project.show(draft.path))
        # A terminal would obey control characters in the diff's context lines, so they are escaped there. A
        # patch needs them unchanged.
        sys.stdout.write(
            printable(diff.replace("\r\n", "\n")) if sys.stdout.isatty() else escape_github_commands(diff)
        )
    if update.drafts:
        return 1
    failed = [result for result in update.session.results.values() if result.status is Status.FAILED]
    _say("nothing would be updated" + (", but the run fails: see arena run" if failed else ""))
    return 1 if failed else 0


def _load(args: argparse.Namespace) -> tuple[Plan, list[NodeId]]:
    plan = load_plan()
    return plan, selected(plan, args)


def _selected_pages(plan: Plan, names: Sequence[NodeId], args: argparse.Namespace) -> set[Path] | None:
    """Return the pages and directories whose quotes are to be updated, or None for the whole site."""
    if not (args.selectors or args.tag or args.exclude):
        return None
    named = {Path(selector).resolve() for selector in args.selectors if Path(selector).exists()}
    if named and len(named) == len(args.selectors) and all(path in plan.quoted.scan.pages for path in named):
        # The drift task of a quoted file covers every page that quotes the file, but the user named only
        # these pages.
        return named
    pages = named
    for name in closure(plan.nodes, names):
        node = plan.nodes[name]
        pages.update(quote.page for quote in quotes_of(node))
        if node.runs_code:
            pages.update(node.inputs.pages)
    return pages


def _say(message: str) -> None:
    print(escape_github_commands(one_line(message)), file=sys.stderr, flush=True)
