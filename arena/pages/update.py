"""This module updates a site's quotes: stale pasted copies, and line numbers that have moved.

Explained as `quotes`: What `arena quotes` prints, and how pasted copies are updated.

`arena quotes [PAGE…]` prints each quote and its text. A `PAGE` can be a directory. With none, it reads the
project's pages. It also works with no project: it then reads every page below the current directory, and
files can be quoted from that directory, from `--root` and from the git repository around a page.

`--root DIR` stands in for `source_root`. `--json` prints a list of objects with `page`, `line`, `path`,
`region` and `text`, whose paths are relative to the current directory.

In the JSON, a broken quote has `"error"` in place of `"text"`. So does one whose checkout is absent, with
`"absent": true`. A stale copy has its source in `"text"` and its body in `"pasted"`.

The exit status is 1 if a quote cannot be shown, or if `--update` leaves a copy stale. It is 2 if a page is
refused or there is no page.

`--update` changes the bodies of stale copies and no other byte. It keeps the page's line ends, and the margin
of any list or block quote around the fence. It never fills an empty fence: to start a copy, put any word in
the body.

A copy of another page shows that page as the update leaves it, so one run settles a chain of copies. Pages
may quote each other's regions, or their own. A copy that would hold itself, directly or through other copies,
is an error that lists the cycle, and the pages on the cycle are left alone.

A page is also left alone entirely if one of its quotes is broken, if any of its fences is not closed or runs
into the next, if the new text is empty or would close its fence (make that fence longer), or if the page is
read-only or in a pinned checkout. Other pages are still updated.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from arena.pages.compare import is_stale
from arena.pages.model import Broken, Quote, Scan
from arena.pages.moved import Move, QuoteHistory
from arena.pages.pasted import draft_copies, resolve_chains
from arena.pages.renumber import draft_numbers
from arena.pages.rewrite import PageDraft, check_editable
from arena.text import plural


class PageWriter:
    """A page writer writes drafts and says what became of each. With `dry_run` it only collects them."""

    def __init__(self, root: Path, say: Callable[[str], None], *, dry_run: bool = False) -> None:
        self.root = root
        self.dry_run = dry_run
        self.drafts: list[PageDraft] = []
        """These drafts were written, or would have been without `dry_run`."""
        self.say = say

    def write(self, draft: PageDraft, change: str) -> bool:
        """Write a draft unless this is a dry run, and return False if the page had to be left alone.

        `change` says what is updated, as in "2 pasted quotes".
        """
        try:
            check_editable(draft.path, self.root)
            if not self.dry_run:
                draft.write()
        except Broken as error:
            self.leave_alone(draft.path, str(error))
            return False
        except OSError as error:
            self.leave_alone(draft.path, error.strerror or str(error))
            return False
        self.drafts.append(draft)
        verb = "would update" if self.dry_run else "updated"
        self.say(f"{os.path.relpath(draft.path)}: {verb} {change}")
        return True

    def leave_alone(self, page: Path, reason: str, line: int = 0) -> None:
        place = os.path.relpath(page)
        if line:
            place += f":{line}"
        self.say(f"{place}: left alone: {reason}")


def update_quotes(
    scan: Scan,
    rescan: Callable[[], Scan],
    writer: PageWriter,
    is_wanted: Callable[[Quote], bool] = lambda quote: True,
) -> Scan:
    """Update each page that has a wanted quote which is out of date, and return the scan afterwards."""
    moves = [move for move in QuoteHistory(scan.root).moves(scan) if is_wanted(move.quote)]
    if _update_numbers(moves, writer) and not writer.dry_run:
        scan = rescan()
    broken = _broken_pages(scan)
    while _update_copies(scan, writer, is_wanted) and not writer.dry_run:
        scan = rescan()
        # A new copy may bring the region that another page's quote lacked.
        mended = broken - _broken_pages(scan)
        if not mended:
            break
        broken -= mended
    return scan


def _broken_pages(scan: Scan) -> set[Path]:
    return {quote.page for quote in scan.quotes if quote.error}


def _update_numbers(moves: Sequence[Move], writer: PageWriter) -> bool:
    """Update the line numbers of the moved quotes, and return whether any page was renumbered."""
    by_page: dict[Path, dict[int, Move]] = defaultdict(dict)
    for move in moves:
        by_page[move.quote.page.resolve()][move.quote.line] = move
    changed = False
    for page, by_line in by_page.items():
        try:
            draft = draft_numbers(page, by_line.values())
        except Broken as error:
            writer.leave_alone(page, str(error))
        else:
            changed |= writer.write(draft, f"the line numbers of {plural(len(by_line), 'quote')}")
    return changed


def _update_copies(scan: Scan, writer: PageWriter, is_wanted: Callable[[Quote], bool]) -> bool:
    """Refresh the stale copies of each page with a wanted quote, and return whether any page changed."""
    pages = _quotes_by_real_page(scan)
    pages = {page: quotes for page, quotes in pages.items() if any(map(is_wanted, quotes))}
    refused = {}
    for page in pages:
        try:
            check_editable(page, scan.root)
        except Broken as error:
            refused[page] = str(error)
    pages, refused = resolve_chains(pages, refused)

    changed = False
    for page, quotes in pages.items():
        stale = [quote for quote in quotes if is_stale(quote)]
        if not stale:
            continue
        name = stale[0].page
        if page in refused:
            writer.leave_alone(name, refused[page])
            continue
        try:
            draft = draft_copies(name, quotes)
        except Broken as error:
            writer.leave_alone(name, str(error))
        else:
            changed |= writer.write(draft, plural(len(stale), "pasted quote"))
    return changed


def _quotes_by_real_page(scan: Scan) -> dict[Path, list[Quote]]:
    """Group the quotes by the real path of their page.

    A page with two names is updated once, under the first name that shows a stale copy.
    """
    by_name: dict[Path, list[Quote]] = defaultdict(list)
    for quote in scan.quotes:
        by_name[quote.page].append(quote)
    pages: dict[Path, list[Quote]] = {}
    for name, quotes in by_name.items():
        page = name.resolve()
        if not any(map(is_stale, pages.get(page, ()))):
            pages[page] = quotes
    return pages
