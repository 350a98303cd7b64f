"""This module reads the pages that `arena quotes` and `arena blocks` are given, with or without a project."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from arena.config import globs
from arena.config.project import STATE, Project, find_root, load_project, require_root
from arena.config.site import Site
from arena.errors import ArenaError
from arena.memo import Memo, signature
from arena.pages.listing import SKIPPED_FOLDERS
from arena.pages.model import Scan
from arena.pages.scan import Scanner, scan_site
from arena.pages.sources import is_in_folder
from arena.text import digest
from arena.workspace.checkout import Worktree, locate, repository_of


def scan_named(names: Sequence[str], source_root: Path | None = None, *, quotes_only: bool = False) -> Scan:
    """Read the named pages, or by default the project's pages.

    With `quotes_only` and no project, the default is every page below `source_root` or the current directory.
    """
    if source_root is not None and not source_root.is_dir():
        raise ArenaError(f"--root: there is no folder {source_root}.")
    root = find_root(Path.cwd())
    if not root and names:
        root = find_root(Path(names[0]))
    if not root and not names and not quotes_only:
        root = require_root()
    if root:
        return _scan_in_project(root, names, source_root, quotes_only)
    return _scan_without_project(names or [str(source_root or ".")], source_root, quotes_only)


def _scan_without_project(names: Sequence[str], source_root: Path | None, quotes_only: bool) -> Scan:
    project = _with_source_root(Project(Path.cwd(), Site(), {}), source_root)
    pages = dict.fromkeys(_expand_names(names), project.root)
    # A page may quote from the repository around any directory that was named, or else from that directory.
    directories = {Path(page).parent for page in pages}
    directories.add(project.root)
    if source_root:
        directories.add(source_root.resolve())
    bounds = sorted({repository_of(directory) or directory for directory in directories})
    scanner = Scanner(project, {}, None, bounds=tuple(bounds), all_dialects=True, quotes_only=quotes_only)
    return scanner.scan(pages, is_whole_site=all(map(os.path.isdir, names)))


def _scan_in_project(root: Path, names: Sequence[str], source_root: Path | None, quotes_only: bool) -> Scan:
    edition = _source_edition()
    project_memo = Memo(root / STATE / "memo/listed/project.json", edition)
    pages_memo = Memo(root / STATE / f"memo/listed-{'quotes' if quotes_only else 'blocks'}.json", edition)
    project = _with_source_root(load_project(root, memo=project_memo), source_root)
    checkouts = locate(project)
    if names:
        pages = {page: _top_of(page, checkouts) or project.root for page in _expand_names(names)}
        scan = Scanner(project, checkouts, pages_memo, quotes_only=quotes_only).scan(pages)
    else:
        scan = scan_site(project, checkouts, pages_memo, quotes_only=quotes_only)
        if not scan.pages and not scan.unread:
            raise ArenaError(
                f"{project.site_file} lists no pages. Add some, or name them: arena quotes PAGE…"
            )
    with contextlib.suppress(ArenaError):  # Without a saved memo, a scan is only slower.
        project.make_state()
        project_memo.save()
        pages_memo.save()
    return scan


def _with_source_root(project: Project, directory: Path | None) -> Project:
    if directory is None:
        return project
    return attrs.evolve(project, site=attrs.evolve(project.site, source_root=str(directory.resolve())))


def _expand_names(names: Sequence[str]) -> Iterator[str]:
    """Yield the absolute path of each named page, and of each page below a named directory."""
    from arena.pages.dialects import page_suffixes

    for name in names:
        if not os.path.exists(name):
            raise ArenaError(f"{name}: there is no such page.")
        pages = [name]
        if os.path.isdir(name):
            pages = list(_walk(os.path.realpath(name), page_suffixes()))
        if not pages:
            raise ArenaError(f"{name}: there is no page in this folder ({', '.join(page_suffixes())}).")
        for page in map(Path, pages):
            # A page that is a link keeps its own directory, as it does for a renderer.
            yield os.path.join(os.path.realpath(page.parent), page.name)


def _walk(top: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    for directory, subdirectories, files in os.walk(top):
        subdirectories[:] = sorted(
            name for name in subdirectories if name not in SKIPPED_FOLDERS and not name.startswith(".")
        )
        for name in sorted(files):
            if name.lower().endswith(suffixes):
                yield os.path.join(directory, name)


def _top_of(page: str, checkouts: Mapping[str, Worktree]) -> Path | None:
    """Return the innermost checkout that holds `page` and lists pages of its own."""
    tops = []
    for checkout in checkouts.values():
        if checkout.build.worktree.pages and is_in_folder(page, str(checkout.quoted.path)):
            tops.append(checkout.quoted.path)
    return max(tops, default=None)


def _source_edition() -> str:
    """Return a digest that changes with the arena's own source."""
    package = Path(__file__).parents[1]
    modules = globs.expand(package, "**/*.py", skip=("__pycache__",))
    return digest(" ".join(signature(f"{package}/{module}") for module in modules))
