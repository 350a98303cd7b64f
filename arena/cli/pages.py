"""This module has the commands that read pages, with or without a project: `quotes` and `blocks`."""

import argparse
import functools
import json
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from arena.judge.drift import compare_pasted
from arena.pages.compare import is_stale
from arena.pages.model import Block, Quote, Scan
from arena.pages.moved import warnings
from arena.pages.named import scan_named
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
    rescan = functools.partial(scan_named, args.pages, args.root, quotes_only=True)
    scan = rescan()
    if args.update:
        from arena.pages.update import PageWriter, update_quotes

        scan = update_quotes(scan, rescan, PageWriter(scan.root, _say))
    if args.json:
        cwd = os.getcwd()
        print(json.dumps([_describe_quote(quote, cwd) for quote in scan.quotes]))
    elif not args.update:
        _print_quotes(scan)
    moved = warnings(scan)
    _print_warnings(scan, moved)
    faults = _print_faults(scan, after_update=args.update)
    _print_totals(scan, plural(len(scan.quotes), "quote"), f"; {faults} at fault" if faults else "")
    if _has_bad_input(scan):
        return 2
    return 1 if faults or (args.update and moved) else 0


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _print_warnings(scan: Scan, more: Sequence[Finding] = ()) -> None:
    cwd = os.getcwd()
    for warning in (*scan.warnings, *more):
        line = f":{warning.line}" if warning.line else ""
        _say(f"{_relative(scan.root / warning.page, cwd)}{line}: warning: {warning.message}")


def _relative(path: Path, cwd: str) -> str:
    """Return `path` relative to `cwd`.

    The common case avoids `os.path.relpath`, which would take longer than a cached scan does.
    """
    name = os.path.normpath(path)
    if name.startswith(f"{cwd}/"):
        return name[len(cwd) + 1 :]
    return os.path.relpath(name, cwd)


def _describe_quote(quote: Quote, cwd: str) -> dict[str, object]:
    fields: dict[str, object] = {
        "page": _relative(quote.page, cwd),
        "line": quote.line,
        "path": _relative(quote.path, cwd),
        "region": quote.region,
    }
    if quote.text is not None:
        fields["text"] = quote.text
        if is_stale(quote):
            fields["pasted"] = quote.pasted
    elif quote.error:
        fields["error"] = quote.error
    else:
        fields.update(error=quote.absent, absent=True)
    return fields


def _print_quotes(scan: Scan) -> None:
    cwd = os.getcwd()
    for quote in scan.quotes:
        if quote.text is None:
            continue
        source = _relative(quote.path, cwd)
        if quote.region is not None:
            source += f"#{quote.region}"
        body = "".join(f"    {line}".rstrip() + "\n" for line in quote.text.split("\n"))
        print(printable(f"{_relative(quote.page, cwd)}:{quote.line}: {source}\n{body}"))


def _print_faults(scan: Scan, *, after_update: bool) -> int:
    """Print what is wrong with each quote, and return how many of the quotes fail this command.

    A stale copy fails the command only after an update. Without an update, the drift task fails for it.
    """
    faults = 0
    for quote in scan.quotes:
        if is_stale(quote):
            message, counts = compare_pasted(quote).how, after_update
        elif quote.error:
            message, counts = quote.error, True
        elif quote.absent:
            message, counts = f"{quote.key} cannot be shown: {quote.absent}", not quote.generated
        else:
            continue
        _say(f"{os.path.relpath(quote.page)}:{quote.line}: {message}")
        faults += counts
    return faults


def _print_totals(scan: Scan, found: str, details: str) -> None:
    """Print which pages were not read, and then what was `found` in the others."""
    for unread in scan.unread:
        _say(str(unread))
    pages_read = len(scan.pages) - sum(unread.kind == "refused" for unread in scan.unread)
    _say(f"{found} in {plural(pages_read, 'page')}{details}")


def _has_bad_input(scan: Scan) -> bool:
    return any(unread.is_bad_input(scan) for unread in scan.unread)


def configure_blocks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pages", nargs="*", metavar="PAGE", help="a page, or a folder of pages (default: the project's pages)"
    )
    parser.add_argument("--json", action="store_true", help="print a list of objects, one for each block")


def blocks_command(args: argparse.Namespace) -> int:
    scan = scan_named(args.pages)
    if args.json:
        print(json.dumps([_describe_block(block) for block in scan.blocks]))
    else:
        for block in scan.blocks:
            print(one_line(_summarize_block(block)))
    _print_warnings(scan)
    counts = Counter(block.kind for block in scan.blocks)
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    _print_totals(scan, plural(len(scan.blocks), "block"), f": {kinds}" if kinds else "")
    return 2 if _has_bad_input(scan) else 0


def _optional_fields(block: Block) -> dict[str, object]:
    """Return the optional fields that are set on `block`."""
    path = os.path.relpath(block.origin.path) if block.origin else ""
    fields = {"path": path, "title": block.title, "skip": block.skip, "fails": block.fails}
    return {name: value for name, value in fields.items() if value}


def _describe_block(block: Block) -> dict[str, object]:
    return {
        "page": os.path.relpath(block.page),
        "line": block.line,
        "headings": block.headings,
        "language": block.language,
        "kind": block.kind,
        "text": block.text,
        **_optional_fields(block),
    }


def _summarize_block(block: Block) -> str:
    description = f"{block.language} {block.kind}".lstrip()
    for name, value in _optional_fields(block).items():
        description += f" [{name}]" if value is True else f" [{name}: {value}]"
    first_line = block.text.strip().partition("\n")[0][:60]
    return f"{os.path.relpath(block.page)}:{block.line}: {description}: {first_line}"
