"""Find the pages and their quotes. With a warm memo this opens no file and imports no dialect."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from arena.cache.memo import Memo
from arena.errors import ArenaError
from arena.quotes.exemptions import exemption_for
from arena.quotes.model import Broken, Quote, Scan, Selector, Unread, file_key
from arena.quotes.sources import Sources, folders_of
from arena.quotes.text import MISSING
from arena.targets import globs
from arena.targets.model import Paths
from arena.targets.project import SITE_FILE, Project
from arena.worktrees.checkout import Checkout

SKIPPED_FOLDERS = (".git", ".arena", "node_modules", ".venv")


def scan_site(project: Project, checkouts: Mapping[str, Checkout], memo: Memo | None) -> Scan:
    """The pages of site.toml, and those of each worktree on its quoted side."""
    pages, unread = find_pages(project, checkouts)
    scan = scan_pages(project, checkouts, memo, pages)
    return attrs.evolve(scan, unread=(*unread, *scan.unread))


def find_pages(project: Project, checkouts: Mapping[str, Checkout]) -> tuple[dict[str, Path], list[Unread]]:
    """Each page's absolute path, with the top of the project or checkout that lists it."""
    unread: list[Unread] = []
    pages = dict(_expand(project.root, project.site.pages, SITE_FILE, None, unread))
    for name, checkout in checkouts.items():
        patterns, side = checkout.build.worktree.pages, checkout.quoted
        if patterns and side.absent:
            unread.append(Unread(f"{name}:{', '.join(patterns)}", "absent", side.absent, name))
        else:
            pages.update(_expand(side.path, patterns, checkout.build.label, name, unread))
    return pages, unread


def _expand(
    top: Path, patterns: tuple[str, ...], label: str, worktree: str | None, unread: list[Unread]
) -> Iterator[tuple[str, Path]]:
    is_left_out = globs.matcher(tuple(pattern[1:] for pattern in patterns if pattern[0] == "!"))
    for pattern in patterns:
        if pattern[0] == "!":
            continue
        found = globs.expand(top, pattern, skip=SKIPPED_FOLDERS)
        if not found:
            reason = f"no page matches. Correct or remove it in the pages of {label}"
            unread.append(Unread(file_key(worktree, pattern), "unmatched", reason, worktree))
        yield from (
            (os.path.normpath(os.path.join(top, page)), top) for page in found if not is_left_out(page)
        )


def scan_pages(
    project: Project,
    checkouts: Mapping[str, Checkout],
    memo: Memo | None,
    pages: Mapping[str, Path],
    bounds: tuple[Path, ...] = (),
) -> Scan:
    """The quotes of `pages`, as `find_pages` gives them. `bounds` are further folders that may be quoted."""
    site = project.site
    snapshot = None if site.quoted_snapshot is None else project.root / site.quoted_snapshot
    if snapshot is not None and not os.path.isfile(snapshot):
        raise ArenaError(f"{SITE_FILE}: quoted_snapshot: there is no file {site.quoted_snapshot}.")
    sources = Sources(project.root, folders_of(checkouts), snapshot, bounds)
    settings = ascii((project.root, attrs.evolve(site, pages=Paths(())), sources.folders, bounds))
    edition = hashlib.sha256(settings.encode()).hexdigest()[:16]
    records: dict[str, dict[str, Any]] = {}
    for page, top in pages.items():
        record = memo.get(f"page:{page}") if memo else None
        if not isinstance(record, dict) or record.get("settings") != f"{edition} {top}":
            sources.seen = {}
            record = _read(Path(page), top, project, sources) | {"settings": f"{edition} {top}"}
            if memo:
                memo.put(f"page:{page}", record, sources.seen)
        records[page] = record
    unread = [
        Unread(project.show(Path(page)), "refused", record["refused"])
        for page, record in records.items()
        if "refused" in record
    ]
    return Scan(project.root, tuple(map(Path, pages)), tuple(_quotes(project, _rows(records))), tuple(unread))


def _read(page: Path, top: Path, project: Project, sources: Sources) -> dict[str, Any]:
    from arena.quotes.dialects import read_page

    try:
        found = read_page(page, top, project.site, sources)
    except Broken as error:
        return {"quotes": [], "includes": [], "refused": f"the page {error}"}
    return {"quotes": [_row(quote) for quote in found.quotes], "includes": sorted(found.includes)}


def _row(quote: Quote) -> list[Any]:
    return [
        *(str(quote.page), quote.line, str(quote.path), quote.worktree, quote.file, quote.region),
        list(attrs.astuple(quote.selector)),
        *(quote.text, None if quote.excerpt == quote.text else quote.excerpt),
        *(quote.pasted, quote.error, quote.absent),
    ]


def _rows(records: Mapping[str, Mapping[str, Any]]) -> Iterator[list[Any]]:
    """A part of another page may need that page's folder or attributes, so alone it is never broken."""
    included = {part for record in records.values() for part in record["includes"]}
    parts = {part for page, record in records.items() if page not in included for part in record["includes"]}
    for page, record in records.items():
        yield from (row for row in record["quotes"] if page not in parts or row[-2] is None)


def _quotes(project: Project, rows: Iterable[list[Any]]) -> Iterable[Quote]:
    as_path = cache(Path)
    matches = globs.matcher(project.site.not_code)

    @cache
    def is_not_code(path: str, worktree: str | None, file: str) -> bool:
        names = (file, file_key(worktree, file), project.show(as_path(path))) if project.site.not_code else ()
        return any(map(matches, names))

    quotes: dict[Quote, None] = {}
    for page, line, path, worktree, file, region, selector, text, excerpt, pasted, error, absent in rows:
        dialect, by, options, encoding = selector
        quote = Quote(
            *(as_path(page), line, as_path(path), worktree, file, region),
            selector=Selector(dialect, by, tuple(map(tuple, options)), encoding),
            text=text,
            excerpt=text if excerpt is None else excerpt,
            pasted=pasted,
            error=error,
            absent=absent,
            not_code=is_not_code(path, worktree, file),
        )
        quotes[_unless_generated(quote, project) if error else quote] = None
    return quotes


def _unless_generated(quote: Quote, project: Project) -> Quote:
    """A file that is exempt as `generated` need not exist before the site is built."""
    if quote.worktree is None or quote.error != f"{quote.key} {MISSING}":
        return quote
    exemption = exemption_for(project.builds[quote.worktree], quote.file)
    if exemption is None or exemption.code != "generated":
        return quote
    return attrs.evolve(quote, error=None, absent="it is generated: build the site first", generated=True)
