"""Find the pages and their blocks. With a warm memo this opens no file and imports no dialect."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

import attrs

from arena.config import globs
from arena.config.model import Paths
from arena.config.project import STATE, Project, find_root, load_project, require_root
from arena.config.site import Site
from arena.config.waivers import exemption_for
from arena.errors import ArenaError
from arena.memo import Memo, is_settled, signature
from arena.pages.code import with_shown_outputs
from arena.pages.model import (
    Block,
    BlockKind,
    Broken,
    Condition,
    Quote,
    Scan,
    Selector,
    Testing,
    Unread,
    file_key,
)
from arena.pages.scripts import with_script_names
from arena.pages.sources import MISSING, Sources, folders_of, is_within
from arena.result import Code, Finding, Severity
from arena.text import digest
from arena.workspace.checkout import Worktree, locate, repository_of

if TYPE_CHECKING:
    from arena.pages.dialects import Reader

SKIPPED_FOLDERS = (".git", ".arena", "node_modules", ".venv")
_BY_SUFFIX = re.compile(r"((?:[^!].*/)?)\*\.[\w{},]+")


class Record(TypedDict):
    """What the memo keeps of a page."""

    settings: str
    """A digest of what it was read with."""
    files: dict[str, str]
    """The signature of each other file that it led to."""
    blocks: list[dict[str, Any]]
    """The fields of each `Block` that differ from their defaults."""
    copies: NotRequired[list[dict[str, Any]]]
    """The sources of inline blocks that are marked as copies, each saved as the origin of a block."""
    warnings: NotRequired[list[dict[str, Any]]]
    includes: NotRequired[list[str]]
    excerpts: NotRequired[list[str]]
    packages: NotRequired[list[str]]
    dialects: NotRequired[list[str]]
    in_docstrings: NotRequired[list[str]]
    """The `file:line` of each directive that was read in a docstring."""
    parsed: NotRequired[str]
    """`Document.parsed`, as JSON text, since a warm scan should not spend time on decoding it."""
    refused: NotRequired[str]
    """Why it cannot be read."""


def scan_site(
    project: Project,
    checkouts: Mapping[str, Worktree],
    memo: Memo | None,
    more: Mapping[str, Path] | None = None,
    *,
    quotes_only: bool = False,
) -> Scan:
    """The pages of site.toml, those of each worktree on its quoted side, and `more`."""
    listing = find_pages(project, checkouts)
    pages = listing.pages | {
        page: top for page, top in sorted((more or {}).items()) if page not in listing.pages
    }
    scan = _Scanner(project, checkouts, memo, quotes_only=quotes_only).scan(pages, is_whole_site=True)
    unlisted = [
        Finding(
            severity=Severity.WARNING,
            code=Code.UNREAD_QUOTE,
            message=f'this page is not read: no glob in {label} matches it. Add it, or "!{file}"',
            page=os.path.relpath(path, project.root),
            content="not listed",
        )
        for path, (file, label) in sorted(listing.beside.items())
        if path.lower().endswith(scan.suffixes) and path not in pages and Path(path) not in scan.parts
    ]
    return scan._replace(unread=(*listing.unread, *scan.unread), warnings=(*scan.warnings, *unlisted))


class Listing:
    """What the globs of `pages` match."""

    def __init__(self) -> None:
        self.pages: dict[str, Path] = {}
        """Each page's absolute path, with the top of the project or checkout that lists it."""
        self.beside: dict[str, tuple[str, str]] = {}
        """The files that a glob would match but for their suffix, each with its name and the glob's file."""
        self.unread: list[Unread] = []

    def add(self, top: Path, patterns: Sequence[str], label: str, worktree: str | None) -> None:
        is_left_out = globs.matcher(tuple(pattern[1:] for pattern in patterns if pattern[0] == "!"))
        walk, start = cache(partial(globs.expand, top, skip=SKIPPED_FOLDERS)), os.path.join(top, "")
        for pattern in (pattern for pattern in patterns if pattern[0] != "!"):
            # For `docs/*.md`, one walk over `docs/*` finds both the pages and what lies beside them.
            by_suffix = _BY_SUFFIX.fullmatch(pattern)
            files = walk(f"{by_suffix[1]}*" if by_suffix else pattern)
            found = globs.matching((pattern,), files, folders=False) if by_suffix else files
            if not found:
                reason = f"no page matches. Correct or remove it in the pages of {label}"
                self.unread.append(Unread(file_key(worktree, pattern), "unmatched", reason, worktree))
            self.pages |= {
                os.path.normpath(os.path.join(start, it)): top for it in found if not is_left_out(it)
            }
            others = (file for file in set(files).difference(found) if not is_left_out(file))
            self.beside |= {os.path.normpath(os.path.join(start, it)): (it, label) for it in others}


def find_pages(project: Project, checkouts: Mapping[str, Worktree]) -> Listing:
    listing = Listing()
    listing.add(project.root, project.site.pages, project.site_file, None)
    for name, checkout in checkouts.items():
        patterns, side = checkout.build.worktree.pages, checkout.quoted
        if patterns and side.absent:
            listing.unread.append(Unread(f"{name}:{', '.join(patterns)}", "absent", side.absent, name))
        else:
            listing.add(side.path, patterns, checkout.build.label, name)
    return listing


def _suffixes(memo: Memo | None) -> tuple[str, ...]:
    """The suffixes of pages. With a warm memo this imports no dialect."""
    if memo and (suffixes := memo.get("page suffixes")):
        return tuple(suffixes)
    from arena.pages.dialects import page_suffixes

    if memo:
        memo.put("page suffixes", page_suffixes(), {})
    return page_suffixes()


def scan_pages(
    project: Project,
    checkouts: Mapping[str, Worktree],
    memo: Memo | None,
    pages: Mapping[str, Path],
    *,
    all_dialects: bool = False,
) -> Scan:
    """Read `pages`, as a `Listing` has them."""
    return _Scanner(project, checkouts, memo, all_dialects=all_dialects).scan(pages)


def parse_draft(
    project: Project, checkouts: Mapping[str, Worktree], page: Path, top: Path, text: str
) -> list[Block]:
    """Return the blocks that the file `page` would hold if it had this text. Raises Broken."""
    document = _Scanner(project, checkouts, None)._reader.read(page, top, {}, text)
    return [block for block in document.blocks() if block.page == page]


class _Scanner:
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
        """`bounds` are further folders that may be quoted. With `quotes_only` there is no inline block."""
        site = project.site
        snapshot = None if site.quoted_snapshot is None else project.root / site.quoted_snapshot
        if snapshot is not None and not os.path.isfile(snapshot):
            raise ArenaError(
                f"{project.site_file}: quoted_snapshot: there is no file {site.quoted_snapshot}."
            )
        self._project, self._memo, self._started = project, memo, time.time_ns()
        self._sources = Sources(project.root, folders_of(checkouts), snapshot, bounds)
        self._all_dialects, self._quotes_only = all_dialects, quotes_only
        settings = (
            project.root,
            attrs.evolve(site, pages=Paths(()), not_code=Paths(())),
            self._sources.folders,
            bounds,
        )
        self._settings = digest(ascii((*settings, all_dialects, quotes_only)))[:16]
        self._path = cache(Path)
        self._is_not_code = cache(self._matches_not_code)

    @cached_property
    def _reader(self) -> "Reader":
        from arena.pages.dialects import Reader

        return Reader(
            self._project, self._sources, all_dialects=self._all_dialects, quotes_only=self._quotes_only
        )

    def _record(self, page: str, top: Path) -> Record:
        """From the memo, if nothing that it depends on has changed."""
        # The site and a [[page]] may read one page from different tops.
        name = f"page:{page}" if top == self._project.root else f"page:{page} in {top}"
        settings, signed = self._settings, signature(page)
        record: Record | None = self._memo.get_signed(name, signed) if self._memo else None
        if (
            record is None
            or record["settings"] != settings
            or not self._sources.are_unchanged(record["files"])
        ):
            record = self._read(page, top, settings, json.loads(record.get("parsed", "{}")) if record else {})
            if self._memo and all(is_settled(other, self._started) for other in record["files"].values()):
                self._memo.put_signed(name, signed, record)
        return record

    def _read(self, page: str, top: Path, settings: str, parsed_before: Mapping[str, Any]) -> Record:
        self._sources.seen = {}
        record = Record(settings=settings, files=self._sources.seen, blocks=[])
        try:
            document = self._reader.read(self._path(page), top, parsed_before)
        except Broken as error:
            record["refused"] = f"the page {error}"
            return record
        blocks = (block for block in document.blocks() if block.origin or not self._quotes_only)
        record["blocks"] = [_block_fields(block, page) for block in blocks]
        optional = {
            "copies": [_block_fields(_holder_of(copy), page) for copy in document.copies],
            "warnings": [attrs.asdict(warning) for warning in document.warnings],
            "dialects": sorted(document.used),
            "includes": sorted(document.includes),
            "excerpts": sorted(document.excerpts),
            "packages": sorted(document.packages),
            "in_docstrings": [f"{path}:{line}" for path, line in document.directives if path.suffix == ".py"],
            "parsed": json.dumps(document.parsed) if document.parsed and record["files"] else "",
        }
        return cast(Record, record | {name: value for name, value in optional.items() if value})

    def scan(self, pages: Mapping[str, Path], *, is_whole_site: bool = False) -> Scan:
        records = {page: self._record(page, top) for page, top in pages.items()}
        packages = sorted({package for record in records.values() for package in record.get("packages", ())})
        included = {part for record in records.values() for part in record.get("includes", ())}
        parts = {
            part for page, it in records.items() if page not in included for part in it.get("includes", ())
        }
        documents = {}
        for page, record in records.items():
            path = self._path(page)
            found = with_shown_outputs([self._block(fields, path) for fields in record["blocks"]])
            found = with_script_names(found)
            # A part may need its page's folder or attributes, so alone only its native fences can break.
            documents[path] = tuple(filter(_holds_alone, found) if page in parts else found)
        blocks = [block for found in documents.values() for block in found]
        if any(block.page is not path for path, found in documents.items() for block in found):
            blocks = _unique(blocks)  # Several pages may include one part.
        quotes = [block.origin for block in blocks]
        for page, record in records.items():
            quotes += [self._block(fields, self._path(page)).origin for fields in record.get("copies", ())]
        warnings = (
            attrs.evolve(Finding(**fields), severity=Severity.WARNING, code=Code(fields["code"]))
            for record in records.values()
            for fields in record.get("warnings", ())
        )
        return Scan(
            self._project.root,
            pages=tuple(documents),
            quotes=tuple(dict.fromkeys(filter(None, quotes))),
            unread=tuple(
                Unread(self._project.show(Path(page)), "refused", record["refused"])
                for page, record in records.items()
                if "refused" in record
            ),
            blocks=tuple(blocks),
            documents=documents,
            suffixes=_suffixes(self._memo),
            parts=frozenset(map(self._path, included)),
            excerpted=frozenset(
                self._path(it) for each in records.values() for it in each.get("excerpts", ())
            ),
            dialects={self._path(page): it["dialects"] for page, it in records.items() if "dialects" in it},
            packages=frozenset(map(self._path, packages)),
            warnings=(
                *dict.fromkeys(warnings),
                *self._unread_docstrings(packages if is_whole_site else (), records),
            ),
        )

    def _unread_docstrings(self, packages: Sequence[str], records: Mapping[str, Record]) -> Iterator[Finding]:
        """A site may show a docstring in a way that no dialect follows, so each quote in one is sought."""
        read = {place for record in records.values() for place in record.get("in_docstrings", ())}
        is_listed = self._all_dialects or "autodoc" in self._project.site.dialects
        cure = "No directive on a page leads to it" if is_listed else 'Add "autodoc" to dialects in site.toml'
        for package in packages:
            if (lines := self._memo.get(f"package:{package}") if self._memo else None) is None:
                from arena.pages.docstrings import quoting_lines

                self._sources.seen = {}
                lines = quoting_lines(self._sources, self._path(package))
                if self._memo:
                    self._memo.put(f"package:{package}", lines, self._sources.seen)
            for path, line, text in lines:
                if f"{path}:{line}" not in read:
                    yield Finding(
                        severity=Severity.WARNING,
                        code=Code.UNREAD_QUOTE,
                        message=f"this looks like a quote in a docstring, and was not read. {cure}",
                        page=os.path.relpath(path, self._project.root),
                        line=line,
                        content=text,
                    )

    def _block(self, saved: dict[str, Any], document: Path) -> Block:
        fields: dict[str, Any] = dict(
            saved,
            kind=BlockKind(saved["kind"]),
            headings=tuple(saved.get("headings", ())),
            options=tuple(saved.get("options", ())),
        )
        fields["page"] = self._path(saved["page"]) if "page" in saved else document
        if "testing" in saved:
            fields["testing"] = _restore_testing(saved["testing"])
        if "origin" in saved:
            fields["origin"] = self._quote(fields)
        return Block(**fields)

    def _quote(self, block: dict[str, Any]) -> Quote:
        saved, text = block["origin"], block["text"]
        selector, path = saved["selector"], saved["path"]
        fields = {"page": block["page"], "line": block["line"], "text": text, "excerpt": text, **saved}
        fields.update(
            path=self._path(path),
            selector=Selector(**selector | {"options": tuple(selector["options"].items())}),
            lines=tuple(saved.get("lines", ())),
            not_code="excerpt" in selector["options"]
            or "is_copy" in saved
            or self._is_not_code(path, saved["worktree"], saved["file"]),
        )
        quote = Quote(**fields)
        return _unless_generated(quote, self._project) if quote.error else quote

    def _matches_not_code(self, path: str, worktree: str | None, file: str) -> bool:
        if not (patterns := self._project.site.not_code):
            return False
        return any(
            map(globs.matcher(patterns), (file, file_key(worktree, file), self._project.show(Path(path))))
        )


def _holds_alone(block: Block) -> bool:
    return not block.origin or not block.origin.error or block.origin.selector.dialect == "native"


def _unique(blocks: list[Block]) -> list[Block]:
    first: dict[tuple[Path, int, Quote | None], Block] = {}
    for block in blocks:
        first.setdefault((block.page, block.line, block.origin), block)
    return list(first.values())


def _holder_of(copy: Quote) -> Block:
    return Block(copy.page, copy.line, "", BlockKind.PROGRAM, copy.text or "", origin=copy)


def _restore_testing(saved: dict[str, Any]) -> Testing:
    testing = Testing(**saved)
    skip_if = tuple(Condition(*condition) for condition in testing.skip_if)
    return testing._replace(groups=tuple(testing.groups), flags=tuple(testing.flags), skip_if=skip_if)


def _fields(value: Block | Quote | Selector | Testing) -> dict[str, Any]:
    defaults = value._field_defaults
    return {name: it for name, it in zip(value._fields, value, strict=True) if defaults.get(name, ...) != it}


def _block_fields(block: Block, page: str) -> dict[str, Any]:
    """As JSON, without what `_Scanner._block` can fill in again."""
    fields = _fields(block._replace(origin=None)) | {"page": str(block.page)}
    if fields["page"] == page:
        del fields["page"]
    if "testing" in fields:
        fields["testing"] = _fields(block.testing)
    if quote := block.origin:
        selector = _fields(quote.selector._replace(options=())) | {"options": dict(quote.selector.options)}
        origin = _fields(quote) | {"path": str(quote.path), "selector": selector}
        origin |= {"text": quote.text, "excerpt": quote.excerpt}
        repeated = ("page", "line", *(name for name in ("text", "excerpt") if origin[name] == block.text))
        fields["origin"] = {name: value for name, value in origin.items() if name not in repeated}
    return fields


def _unless_generated(quote: Quote, project: Project) -> Quote:
    """A file that is exempt as `generated` need not exist before the site is built."""
    if quote.worktree is None or not (quote.error or "").startswith(f"{quote.key} {MISSING}"):
        return quote
    exemption = exemption_for(project.builds[quote.worktree], quote.file)
    if exemption is None or exemption.code != "generated":
        return quote
    return quote._replace(error=None, absent="it is generated: build the site first", generated=True)


def scan_named(names: Sequence[str], source_root: Path | None = None, *, quotes_only: bool = False) -> Scan:
    """Read the named pages. The default is the project's pages, or for quotes with no project all pages."""
    if source_root is not None and not source_root.is_dir():
        raise ArenaError(f"--root: there is no folder {source_root}.")
    if root := find_root(Path.cwd()) or (find_root(Path(names[0])) if names else None):
        return _scan_project(root, names, source_root, quotes_only)
    if not names and not quotes_only:
        return _scan_project(require_root(), names, source_root, quotes_only)
    names = names or [str(source_root or ".")]
    project = _with_source_root(Project(Path.cwd(), Site(), {}), source_root)
    pages = dict.fromkeys(_pages(names), project.root)
    # What may be quoted is the repository around each folder named, or else that folder.
    around = {project.root, (source_root or project.root).resolve(), *(Path(page).parent for page in pages)}
    bounds = tuple(sorted({repository_of(folder) or folder for folder in around}))
    scanner = _Scanner(project, {}, None, bounds=bounds, all_dialects=True, quotes_only=quotes_only)
    return scanner.scan(pages, is_whole_site=all(map(os.path.isdir, names)))


def _with_source_root(project: Project, folder: Path | None) -> Project:
    if folder is None:
        return project
    return attrs.evolve(project, site=attrs.evolve(project.site, source_root=str(folder.resolve())))


def _scan_project(root: Path, names: Sequence[str], source_root: Path | None, quotes_only: bool) -> Scan:
    edition = _edition()
    parsed = Memo(root / STATE / "memo/listed-project.json", edition)
    memo = Memo(root / STATE / f"memo/listed-{'quotes' if quotes_only else 'blocks'}.json", edition)
    project = _with_source_root(load_project(root, memo=parsed), source_root)
    checkouts = locate(project)
    if names:
        tops = [checkout.quoted.path for checkout in checkouts.values() if checkout.build.worktree.pages]
        pages = {page: _innermost(page, tops) or project.root for page in _pages(names)}
        scan = _Scanner(project, checkouts, memo, quotes_only=quotes_only).scan(pages)
    elif not (scan := scan_site(project, checkouts, memo, quotes_only=quotes_only)).pages and not scan.unread:
        raise ArenaError(f"{project.site_file} lists no pages. Add some, or name them: arena quotes PAGE…")
    with contextlib.suppress(ArenaError):  # A read-only project costs only time.
        project.make_state()
        parsed.save()
        memo.save()
    return scan


def _pages(names: Sequence[str]) -> Iterator[str]:
    suffixes = _suffixes(None)
    for name in names:
        if not os.path.exists(name):
            raise ArenaError(f"{name}: there is no such page.")
        found = list(_walk(os.path.realpath(name), suffixes)) if os.path.isdir(name) else [name]
        if not found:
            raise ArenaError(f"{name}: there is no page in this folder ({', '.join(suffixes)}).")
        # A page that is a link keeps its own folder, as it does for a renderer.
        yield from (os.path.join(os.path.realpath(Path(page).parent), Path(page).name) for page in found)


def _walk(top: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in SKIPPED_FOLDERS and name[0] != ".")
        yield from (os.path.join(folder, name) for name in sorted(files) if name.lower().endswith(suffixes))


def _innermost(page: str, tops: list[Path]) -> Path | None:
    return max((top for top in tops if is_within(page, str(top))), default=None)


def _edition() -> str:
    """Changes with the arena's own source."""
    modules = globs.expand(package := Path(__file__).parents[1], "**/*.py", skip=("__pycache__",))
    return digest(" ".join(signature(f"{package}/{module}") for module in modules))
