"""This module reads pages into blocks. With a warm memo it opens no file and imports no dialect."""

import json
import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import attrs

from arena.config.model import Paths
from arena.config.project import Project
from arena.errors import ArenaError
from arena.memo import Memo, is_settled, signature
from arena.pages.code import with_shown_outputs
from arena.pages.listing import PageListing, find_pages
from arena.pages.model import Block, Broken, Quote, Scan, Unread
from arena.pages.saved import Restorer, SavedPage, restore_warning, save_page
from arena.pages.sources import Sources, folders_of
from arena.result import Code, Finding, Severity
from arena.text import digest
from arena.workspace.checkout import Worktree

if TYPE_CHECKING:
    from arena.pages.dialects import SiteReader

_DOCUMENTS: WeakKeyDictionary[Memo, dict[Path, tuple[SavedPage, tuple[Block, ...]]]] = WeakKeyDictionary()
"""This keeps the restored blocks of pages with no directive, since a run scans them up to four times."""


def scan_site(
    project: Project,
    checkouts: Mapping[str, Worktree],
    memo: Memo | None,
    more: Mapping[str, Path] | None = None,
    *,
    quotes_only: bool = False,
) -> Scan:
    """Read the pages of the site, those of each worktree on its quoted side, and `more`."""
    listing = find_pages(project, checkouts)
    pages = dict(listing.pages)
    for page, top in sorted((more or {}).items()):
        pages.setdefault(page, top)
    scan = Scanner(project, checkouts, memo, quotes_only=quotes_only).scan(pages, is_whole_site=True)
    warnings = (*scan.warnings, *_warn_of_neighbours(listing, scan, pages))
    return scan._replace(unread=(*listing.unread, *scan.unread), warnings=warnings)


def _warn_of_neighbours(listing: PageListing, scan: Scan, pages: Collection[str]) -> Iterator[Finding]:
    """Yield a warning for each page that lies beside the listed ones and is left out only by its suffix."""
    for path, neighbour in sorted(listing.neighbours.items()):
        if not path.lower().endswith(scan.suffixes) or path in pages or Path(path) in scan.parts:
            continue
        cure = f'Add it, or "!{neighbour.name}"'
        yield Finding(
            severity=Severity.WARNING,
            code=Code.UNREAD_QUOTE,
            message=f"this page is not read: no glob in {neighbour.listed_in} matches it. {cure}",
            page=os.path.relpath(path, scan.root),
            content="not listed",
        )


def scan_pages(
    project: Project,
    checkouts: Mapping[str, Worktree],
    memo: Memo | None,
    pages: Mapping[str, Path],
    *,
    all_dialects: bool = False,
) -> Scan:
    """Read `pages`, which maps each page's absolute path to the root of its project or checkout."""
    return Scanner(project, checkouts, memo, all_dialects=all_dialects).scan(pages)


def parse_draft(
    project: Project, checkouts: Mapping[str, Worktree], page: Path, top: Path, text: str
) -> list[Block]:
    """Return the blocks that the file `page` would hold if it had this text. Raises Broken."""
    document = Scanner(project, checkouts, None).reader.read(page, top, {}, text)
    return [block for block in document.blocks() if block.page == page]


class Scanner:
    """A scanner reads pages with one project's settings, and remembers them in a memo."""

    def __init__(
        self,
        project: Project,
        checkouts: Mapping[str, Worktree],
        memo: Memo | None,
        *,
        bounds: tuple[Path, ...] = (),
        all_dialects: bool = False,
        quotes_only: bool = False,
    ) -> None:
        """Set up a scan. Files in `bounds` may be quoted too, and `quotes_only` leaves out inline blocks."""
        self._project = project
        self._memo = memo
        self._all_dialects = all_dialects
        self._quotes_only = quotes_only
        self._started = time.time_ns()
        snapshot = _find_snapshot(project)
        self._sources = Sources(project.root, folders_of(checkouts), snapshot, bounds)
        self._restorer = Restorer(project)
        self._documents = _DOCUMENTS.setdefault(memo, {}) if memo else {}
        # `pages` and `not_code` do not change how a page is read.
        site = attrs.evolve(project.site, pages=Paths(()), not_code=Paths(()))
        basics = (project.root, snapshot, bounds, quotes_only)
        self._basic_settings = digest(ascii(basics))[:16]
        """This digest covers all the settings that affect a self-contained page."""
        self._settings = digest(ascii((basics, site, self._sources.folders, all_dialects)))[:16]

    @cached_property
    def reader(self) -> "SiteReader":
        from arena.pages.dialects import SiteReader

        return SiteReader(
            self._project, self._sources, all_dialects=self._all_dialects, quotes_only=self._quotes_only
        )

    def scan(self, pages: Mapping[str, Path], *, is_whole_site: bool = False) -> Scan:
        """Read `pages`. With `is_whole_site`, also warn of each quote in a docstring that no page shows."""
        saved = {page: self._load(page, top) for page, top in pages.items()}
        included = _gather(saved.values(), "includes")
        outermost = [saved[page] for page in saved if page not in included]
        parts = _gather(outermost, "includes")

        documents = {}
        copies = []
        dialects = {}
        unread = []
        warnings: list[Finding] = []
        for page, saved_page in saved.items():
            path = self._restorer.path(page)
            documents[path] = self._restore_document(saved_page, path, is_part=page in parts)
            copies += [self._restorer.block(fields, path) for fields in saved_page.get("copies", ())]
            warnings += map(restore_warning, saved_page.get("warnings", ()))
            if "dialects" in saved_page:
                dialects[path] = saved_page["dialects"]
            if "refused" in saved_page:
                unread.append(Unread(self._project.show(path), "refused", saved_page["refused"]))

        has_directives = any(page["settings"] != self._basic_settings for page in saved.values())
        blocks = _deduplicate_blocks(documents, has_parts=has_directives)
        quotes = [block.origin for block in (*blocks, *copies) if block.origin]
        packages = sorted(_gather(saved.values(), "packages"))
        warnings = list(dict.fromkeys(warnings))
        if is_whole_site:
            warnings += self._warn_of_docstrings(packages, _gather(saved.values(), "in_docstrings"))
        return Scan(
            self._project.root,
            pages=tuple(documents),
            quotes=tuple(dict.fromkeys(quotes)),
            unread=tuple(unread),
            blocks=tuple(blocks),
            documents=documents,
            suffixes=self._page_suffixes(),
            parts=frozenset(map(self._restorer.path, included)),
            excerpted=frozenset(map(self._restorer.path, _gather(saved.values(), "excerpts"))),
            dialects=dialects,
            packages=frozenset(map(self._restorer.path, packages)),
            warnings=tuple(warnings),
        )

    def _load(self, page: str, top: Path) -> SavedPage:
        """Return a page from the memo, or read it if anything that it depends on has changed."""
        if self._memo is None:
            return self._read(page, top, {})
        # The site and a [[page]] may read one page with different directories as `top`.
        shared_name = f"page:{page}" if top == self._project.root else f"page:{page} in {top}"
        # A project with no configuration reads its pages twice, and the first time with all dialects.
        own_name = f"{shared_name} with {'all' if self._all_dialects else 'listed'} dialects"
        signed = signature(page)
        parsed_before = {}
        for name, settings in ((shared_name, self._basic_settings), (own_name, self._settings)):
            saved: SavedPage | None = self._memo.get_signed(name, signed)
            if saved and saved["settings"] == settings and self._sources.are_unchanged(saved["files"]):
                return saved
            if saved:
                parsed_before = json.loads(saved.get("parsed", "{}"))
        saved = self._read(page, top, parsed_before)
        if all(is_settled(other, self._started) for other in saved["files"].values()):
            is_shared = saved["settings"] == self._basic_settings
            self._memo.put_signed(shared_name if is_shared else own_name, signed, saved)
        return saved

    def _read(self, page: str, top: Path, parsed_before: Mapping[str, Any]) -> SavedPage:
        self._sources.seen = {}
        try:
            document = self.reader.read(self._restorer.path(page), top, parsed_before)
        except Broken as error:
            refused = f"the page {error}"
            return SavedPage(settings=self._settings, files=self._sources.seen, blocks=[], refused=refused)
        saved = save_page(document, self._settings)
        if document.is_self_contained and self._sources.has_stayed_in_root():
            saved["settings"] = self._basic_settings
        return saved

    def _restore_document(self, saved: SavedPage, path: Path, *, is_part: bool) -> tuple[Block, ...]:
        restored_from, blocks = self._documents.get(path, (None, ()))
        if restored_from is not saved:
            blocks = tuple(
                with_shown_outputs([self._restorer.block(fields, path) for fields in saved["blocks"]])
            )
            if saved["settings"] == self._basic_settings:
                self._documents[path] = (saved, blocks)
        if is_part:
            return tuple(filter(_counts_alone, blocks))
        return blocks

    def _page_suffixes(self) -> tuple[str, ...]:
        """Return the suffixes of pages. This also checks the names in `dialects`."""
        name = f"page suffixes for {self._project.site.dialects}"
        remembered = self._memo.get(name) if self._memo else None
        if remembered:
            return tuple(remembered)
        suffixes = self.reader.page_suffixes
        if self._memo:
            self._memo.put(name, suffixes, {})
        return suffixes

    def _warn_of_docstrings(self, packages: Iterable[str], read_lines: Collection[str]) -> Iterator[Finding]:
        """Yield a warning for each quote in a docstring that was not read. A site may still show it."""
        cure = f'Add "autodoc" to dialects in {os.path.basename(self._project.site_file)}'
        if self._all_dialects or "autodoc" in self._project.site.dialects:
            cure = "No directive on a page leads to it"
        for package in packages:
            for path, line, text in self._quoting_lines(package):
                if f"{path}:{line}" not in read_lines:
                    yield Finding(
                        severity=Severity.WARNING,
                        code=Code.UNREAD_QUOTE,
                        message=f"this looks like a quote in a docstring, and was not read. {cure}",
                        page=os.path.relpath(path, self._project.root),
                        line=line,
                        content=text,
                    )

    def _quoting_lines(self, package: str) -> list[tuple[str, int, str]]:
        name = f"package:{package}"
        lines: list[tuple[str, int, str]] | None = self._memo.get(name) if self._memo else None
        if lines is None:
            from arena.pages.docstrings import quoting_lines

            self._sources.seen = {}
            lines = quoting_lines(self._sources, Path(package))
            if self._memo:
                self._memo.put(name, lines, self._sources.seen)
        return lines


def _find_snapshot(project: Project) -> Path | None:
    name = project.site.quoted_snapshot
    if name is None:
        return None
    if not os.path.isfile(project.root / name):
        raise ArenaError(f"{project.site_file}: quoted_snapshot: there is no file {name}.")
    return project.root / name


def _gather(
    pages: Iterable[SavedPage], key: Literal["includes", "excerpts", "packages", "in_docstrings"]
) -> set[str]:
    """Return all that some pages list under `key`."""
    gathered: set[str] = set()
    for page in pages:
        gathered.update(page.get(key, ()))
    return gathered


def _counts_alone(block: Block) -> bool:
    """Return whether a block of an included part counts when the part is read by itself.

    A part may need the directory or the attributes of the page that includes it. So when it is read alone, a
    broken quote counts only if it is a native fence.
    """
    quote = block.origin
    return not quote or not quote.error or quote.selector.dialect == "native"


def _deduplicate_blocks(documents: Mapping[Path, Iterable[Block]], *, has_parts: bool) -> list[Block]:
    """Return the blocks of all documents. A block of a part that several pages include comes once."""
    blocks: list[Block] = []
    for document in documents.values():
        blocks += document
    if not has_parts:
        return blocks
    first: dict[tuple[Path, int, Quote | None], Block] = {}
    for block in blocks:
        first.setdefault((block.page, block.line, block.origin), block)
    return list(first.values())
