"""The commands that read pages, with or without a project: `quotes` and `blocks`."""

import argparse
import functools
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from arena.judge.drift import compare_pasted
from arena.pages.compare import is_stale
from arena.pages.model import Block, Scan
from arena.pages.moved import warnings
from arena.pages.scan import scan_named
from arena.result import Finding
from arena.text import one_line, plural, printable


def configure_quotes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pages", nargs="*", metavar="PAGE", help="a page, or a folder of pages (default: the project's pages)"
    )
    parser.add_argument("--json", action="store_true", help="print a list of objects, one for each quote")
    parser.add_argument(
        "--root",
        type=Path,
        metavar="DIR",
        help="the site's source folder: where Sphinx's / and VitePress's @ start",
    )
    parser.add_argument(
        "--update", action="store_true", help="mend stale pasted copies and moved line numbers"
    )


def quotes_command(args: argparse.Namespace) -> int:
    read = functools.partial(scan_named, args.pages, args.root, quotes_only=True)
    scan = read()
    if args.update:
        from arena.pages.update import PageWriter, update_quotes

        scan = update_quotes(scan, read, PageWriter(scan.root, _say))
    if args.json:
        _print_json(scan)
    elif not args.update:
        _print_quotes(scan)
    moved = warnings(scan)
    _warn(scan, moved)
    return _conclude(scan, updated=args.update) or int(args.update and bool(moved))


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _warn(scan: Scan, more: Sequence[Finding] = ()) -> None:
    relative = _from_here()
    for warning in (*scan.warnings, *more):
        line = f":{warning.line}" if warning.line else ""
        _say(f"{relative(scan.root / warning.page)}{line}: warning: {warning.message}")


def _from_here() -> Callable[[Path], str]:
    """`os.path.relpath`, which is slow beside the rest of a remembered scan, for the usual case."""
    here = os.path.join(os.getcwd(), "")
    return lambda path: (
        name[len(here) :] if (name := os.path.normpath(path)).startswith(here) else os.path.relpath(name)
    )


def _print_json(scan: Scan) -> None:
    relative = _from_here()
    entries = []
    for quote in scan.quotes:
        entry: dict[str, object] = {"page": relative(quote.page), "line": quote.line}
        entry |= {"path": relative(quote.path), "region": quote.region}
        if quote.text is None:
            entry |= {"error": quote.error} if quote.error else {"error": quote.absent, "absent": True}
        else:
            entry |= {"text": quote.text, "pasted": quote.pasted} if is_stale(quote) else {"text": quote.text}
        entries.append(entry)
    print(json.dumps(entries))


def _print_quotes(scan: Scan) -> None:
    relative = _from_here()
    for quote in scan.quotes:
        if quote.text is not None:
            region = "" if quote.region is None else f"#{quote.region}"
            body = "".join(f"    {line}".rstrip() + "\n" for line in quote.text.split("\n"))
            print(printable(f"{relative(quote.page)}:{quote.line}: {relative(quote.path)}{region}\n{body}"))


def _conclude(scan: Scan, *, updated: bool) -> int:
    """Say what is wrong; return the exit status. Until an update, a stale copy is drift's to fail."""
    faults = 0
    for quote in scan.quotes:
        stale = compare_pasted(quote).how if is_stale(quote) else ""
        if fault := quote.error or stale or (quote.absent and f"{quote.key} cannot be shown: {quote.absent}"):
            _say(f"{os.path.relpath(quote.page)}:{quote.line}: {fault}")
            faults += updated if stale else not quote.generated
    status = _sum_up(scan, plural(len(scan.quotes), "quote"), f"; {faults} at fault" if faults else "")
    return status or int(faults > 0)


def _sum_up(scan: Scan, found: str, details: str) -> int:
    """Say which pages were not read, and what the others hold. Returns 2 for bad input, or else 0."""
    for unread in scan.unread:
        _say(str(unread))
    read = len(scan.pages) - sum(unread.kind == "refused" for unread in scan.unread)
    _say(f"{found} in {plural(read, 'page')}{details}")
    return 2 if any(unread.is_bad_input(scan) for unread in scan.unread) else 0


def configure_blocks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pages", nargs="*", metavar="PAGE", help="a page, or a folder of pages (default: the project's pages)"
    )
    parser.add_argument("--json", action="store_true", help="print a list of objects, one for each block")


def blocks_command(args: argparse.Namespace) -> int:
    scan = scan_named(args.pages)
    if args.json:
        print(json.dumps([_entry(block) for block in scan.blocks]))
    else:
        for block in scan.blocks:
            print(one_line(_summary(block)))
    _warn(scan)
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(b.kind for b in scan.blocks).most_common())
    return _sum_up(scan, plural(len(scan.blocks), "block"), kinds and f": {kinds}")


def _marks(block: Block) -> dict[str, object]:
    path = block.origin and os.path.relpath(block.origin.path)
    marks = {"path": path, "title": block.title, "skip": block.skip, "fails": block.fails}
    return {name: value for name, value in marks.items() if value}


def _entry(block: Block) -> dict[str, object]:
    place = {"page": os.path.relpath(block.page), "line": block.line, "headings": block.headings}
    return place | {"language": block.language, "kind": block.kind, "text": block.text} | _marks(block)


def _summary(block: Block) -> str:
    marks = "".join(
        f" [{name}{'' if value is True else f': {value}'}]" for name, value in _marks(block).items()
    )
    first = block.text.strip().partition("\n")[0][:60]
    what = f"{block.language} {block.kind}".lstrip()
    return f"{os.path.relpath(block.page)}:{block.line}: {what}{marks}: {first}"
