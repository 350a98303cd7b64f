"""This module lists the files of one worktree, and decides which of them are inputs at all."""

import contextlib
import os
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from arena.config import globs
from arena.config.placeholders import fill
from arena.config.project import STATE, Project, config_files
from arena.errors import ArenaError, describe
from arena.memo import Memo
from arena.workspace.checkout import Worktree
from arena.workspace.files import NEVER_LISTED, Digests, FileListing

HERE = "{{here}}/"
SITE = "//"
PACKAGE = Path(__file__).parents[1]


class FileSet(NamedTuple):
    """A file set describes some files of one worktree. `WorktreeFiles.resolve` lists them."""

    tree: "WorktreeFiles"
    part: Literal["none", "shared", "everything", "examples", "here"] = "none"
    """The set includes one of the parts that every worktree has:

    - "everything": every file but the pages that nothing runs;
    - "examples": the files that artifacts run, and those of libraries;
    - "shared": everything but the examples;
    - "here": the files beside a BUILD.toml that lies outside its worktree.
    """
    paths: tuple[str, ...] = ()
    """The set includes these files, whether or not they exist."""
    globs: tuple[str, ...] = ()
    """The set includes the listed files that these globs match.

    A glob that matches none is tried on the ignored files.
    """
    disk_globs: tuple[str, ...] = ()
    """The set includes all files that these globs match, ignored ones too."""

    @property
    def files(self) -> frozenset[str]:
        return self.tree.resolve(self)

    @property
    def located(self) -> list[str]:
        """These are the absolute paths of the set's files."""
        return [self.tree.locate(file) for file in self.files]


class WorktreeFiles:
    """This class lists the files of the checkout in which a worktree runs, by paths relative to its root.

    Where the BUILD.toml lies outside that root, the files beside it belong here too, and start with HERE.
    """

    def __init__(
        self,
        project: Project,
        checkout: Worktree,
        listings: Memo,
        digests: Digests,
        foreign_folders: Iterable[Path],
        page_suffixes: tuple[str, ...],
    ) -> None:
        self.name = checkout.name
        self.checkout = checkout
        self.build = checkout.build
        self.root = checkout.run.path
        self.absent = checkout.run.absent
        self.here = Path(os.path.realpath(self.build.path.parent))
        self.digests = digests
        self._prefix = f"{self.root}/"
        self._project = project
        self._page_suffixes = page_suffixes
        self._foreign_folders = list(foreign_folders)
        self.listing = FileListing(self.root, project.root, listings, checkout.run.listing)
        self._here_listing = None
        if self.here != self.root:
            self._here_listing = FileListing(self.here, project.root, listings)
        self._site_listing = FileListing(project.root, project.root, listings)
        self._output_paths = []
        for name, step in self.build.prepare.items():
            for path in step.outputs:
                self._output_paths.append(self.root / fill(path, {**self.placeholders, "name": name}))
        self._outputs = _relative_paths_below(self.root, self._output_paths)
        self.run_files: set[str] = set()
        """The worktree's artifacts run these files. The plan fills this in."""
        self.run_pages: set[str] = set()
        """The worktree's artifacts run the blocks of these pages. The `page` kind fills this in."""
        self._resolved: dict[FileSet, frozenset[str]] = {}
        self._filtered: dict[tuple[str, bool], tuple[list[str], list[str]]] = {}

    def resolve(self, wanted: FileSet) -> frozenset[str]:
        """Return the files of a set as this run first saw them."""
        found = self._resolved.get(wanted)
        if found is None:
            found = self._resolved.setdefault(wanted, self._resolve(wanted, now=False))
        return found

    def changed_file(self, wanted: FileSet) -> str | None:
        """Return a file of the set that has been added, removed or changed since it was hashed."""
        before = self.resolve(wanted)
        if self._may_have_other_members(wanted):
            added_or_removed = before ^ self._resolve(wanted, now=True)
            if added_or_removed:
                return min(added_or_removed)
        return min((file for file in before if self.digests.changed(self.locate(file))), default=None)

    def _may_have_other_members(self, wanted: FileSet) -> bool:
        """Return whether listing the set again could give other files than it first gave."""
        if wanted == FileSet(self, paths=wanted.paths):
            return False
        same_listing = self.files(now=True) is self.files() and self.here_files(now=True) == self.here_files()
        return not (same_listing and wanted == FileSet(self, wanted.part))

    def _resolve(self, wanted: FileSet, *, now: bool) -> frozenset[str]:
        found = {*wanted.paths}
        if wanted.part != "none":
            found |= self._list_part(wanted.part, now)
        if wanted.globs:
            found |= self.declared(wanted.globs, now=now)
        if wanted.disk_globs:
            found |= self.on_disk(wanted.disk_globs)
        return frozenset(found)

    def _list_part(self, part: str, now: bool) -> set[str]:
        if part == "here":
            return {*self.here_files(now=now)} - self.pages(now=now)
        if not now:
            self.require_files()
        files = {*self.files(now=now), *self.here_files(now=now)} - self.pages(now=now)
        if part == "everything":
            return files | self.run_files
        library_globs: list[str] = []
        for library in self.build.libraries:
            library_globs += library.files
        examples = self.run_files.union(globs.matching(tuple(library_globs), files))
        return examples if part == "examples" else files - examples

    def files(self, *, now: bool = False) -> list[str]:
        """Return every file but the arena's own and declared outputs. With `now`, list them again."""
        return self._filter_listing(self.listing, "", now, self._outputs)

    def require_files(self) -> None:
        """Raise ArenaError if the worktree has no file, as after a mistake in its path or a .gitignore."""
        if not self.files():
            raise ArenaError(f"{self.build.label}: {self.root} holds no file that is not ignored.")

    def is_listed(self, path: str) -> bool:
        """Return whether `path` was among the worktree's files when this run first listed them."""
        return path in self._listed

    def ignored(self) -> list[str]:
        """Return the ignored files that are not in an ignored directory, as they are now."""
        listed = {*self.listing.files}
        directories = {""}
        for file in listed:
            directory = os.path.dirname(file)
            while directory not in directories:
                directories.add(directory)
                directory = os.path.dirname(directory)
        found = []
        for directory in directories:
            with contextlib.suppress(OSError), os.scandir(self.root / directory) as entries:
                for entry in entries:
                    file = os.path.join(directory, entry.name)
                    if file not in listed and entry.is_file() and not NEVER_LISTED.fullmatch(entry.name):
                        found.append(file)
        return sorted(file for file in found if not self.is_output(file))

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.listing.files)

    def here_files(self, *, now: bool = False) -> list[str]:
        """Return the files beside a BUILD.toml that lies outside the worktree, each starting with HERE."""
        if self._here_listing is None or self.here.is_relative_to(self.root):
            return []
        return self._filter_listing(
            self._here_listing, HERE, now, _relative_paths_below(self.here, [self.root, *self._output_paths])
        )

    def declared(self, patterns: Iterable[str], *, now: bool = False) -> set[str]:
        """Return the files that `patterns` match.

        A pattern that matches no listed file is tried on the ignored files.
        """
        files = self.files(now=now)
        found: set[str] = set()
        for pattern in patterns:
            if not globs.is_glob(pattern) and os.path.isfile(f"{self.root}/{pattern}"):
                found.update(self.on_disk([pattern]))
            else:
                found.update(globs.matching((pattern,), files) or self.on_disk([pattern]))
        return found

    def on_disk(self, patterns: Iterable[str]) -> set[str]:
        """Return the files that `patterns` match, ignored ones too."""
        found: set[str] = set()
        for pattern in patterns:
            if os.path.isfile(f"{self.root}/{pattern}"):
                found.add(pattern)
                continue
            below = "**" if pattern == "." else f"{pattern}/**"
            for path in (*globs.expand(self.root, pattern), *globs.expand(self.root, below, links=True)):
                if not any(map(NEVER_LISTED.fullmatch, path.split("/"))):
                    found.add(path)
        return found.difference(globs.matching(self._outputs, found))

    def site_files(self) -> list[str]:
        """Return the files of the whole project, by paths relative to its root."""
        return self._site_listing.files

    def locate(self, path: str) -> str:
        """Return the absolute path of one of the worktree's files."""
        if path.startswith(SITE):
            return f"{self._project.root}/{path.removeprefix(SITE)}"
        if path.startswith(HERE):
            return f"{self.here}/{path.removeprefix(HERE)}"
        return self._prefix + path

    def path_of(self, file: Path) -> str | None:
        """Return the inverse of `locate`, for an absolute path that need not exist."""
        if file.is_relative_to(self.root):
            return file.relative_to(self.root).as_posix()
        if file.is_relative_to(self.here):
            return HERE + file.relative_to(self.here).as_posix()
        return None

    def is_output(self, path: str) -> bool:
        return globs.matcher(self._outputs)(path)

    def pages(self, *, now: bool = False) -> set[str]:
        """Return the files that this worktree or site.toml lists as pages, or whose blocks it runs."""
        files = [] if self.absent else self.files(now=now)
        found = _select_pages(self.build.worktree.pages, files, self._page_suffixes)
        # A module whose docstrings run is still a source.
        found.update(page for page in self.run_pages if _is_prose(page, self._page_suffixes))
        for folder, label, paths in ((self.root, "", files), (self.here, HERE, self.here_files(now=now))):
            if not (paths and self._project.site.pages):
                continue
            shown = self._project.show(folder)
            # A site's `**/*.md` does not apply to checkouts outside the project or under .arena/.
            if shown.partition("/")[0] not in ("..", STATE):
                prefix = "" if shown == "." else f"{shown}/"
                named = {prefix + path[len(label) :]: path for path in paths}
                site_pages = _select_pages(self._project.site.pages, named, self._page_suffixes)
                found.update(named[page] for page in site_pages)
        return found

    @cached_property
    def placeholders(self) -> Mapping[str, str]:
        return {
            "worktree": str(self.root),
            "here": str(self.here),
            "shared": str(self._project.state / "shared" / self.name),
            "python": sys.executable,
            "adapters": str(PACKAGE / "adapters"),
        }

    def _filter_listing(
        self, listing: FileListing, label: str, now: bool, unwanted: tuple[str, ...]
    ) -> list[str]:
        """Return the files of `listing`, each prefixed with `label`.

        The arena's own files, those in foreign directories and those that `unwanted` matches are left out.
        """
        try:
            listed = listing.files_now() if now else listing.files
        except OSError as error:
            raise ArenaError(f"{self.build.label}: cannot list its files: {describe(error)}.") from None
        slot = (label, listed is listing.files)
        cached = self._filtered.get(slot)
        if cached is None or cached[0] is not listed:
            left_out = {
                *_relative_paths_below(listing.root, self._list_arena_files()),
                *globs.matching(unwanted, listed),
            }
            left_out.update(
                globs.matching(_relative_paths_below(listing.root, self._foreign_folders), listed)
            )
            cached = (listed, [label + path for path in listed if path not in left_out])
            self._filtered[slot] = cached
        return cached[1]

    def _list_arena_files(self) -> list[Path]:
        root = self._project.root
        files = [*config_files(root), self.here / "BUILD.toml"]
        if self._project.site.quoted_snapshot:
            files.append((root / self._project.site.quoted_snapshot).resolve())
        return files


def _is_prose(path: str, suffixes: tuple[str, ...]) -> bool:
    return path.endswith(suffixes) or os.path.splitext(path)[1] in ("", ".txt")


def _select_pages(patterns: tuple[str, ...], paths: Iterable[str], suffixes: tuple[str, ...]) -> set[str]:
    """Return the pages among `paths` that `patterns` match. A pattern that starts with "!" excludes."""
    wanted = tuple(glob for glob in patterns if glob[0] != "!")
    excluded = tuple(glob[1:] for glob in patterns if glob[0] == "!")
    pages = globs.matching(wanted, paths, folders=False)
    if not all(glob.endswith(suffixes) for glob in wanted):
        # Source files stay inputs although a page glob matches them, as `docs/**` or `src/*.py` does.
        is_named = globs.matcher(tuple(glob for glob in wanted if glob[-1] != "*"), folders=False)
        matched = pages
        pages = []
        for path in matched:
            if path.endswith(suffixes) or (is_named(path) and _is_prose(path, suffixes)):
                pages.append(path)
    return set(pages).difference(globs.matching(excluded, pages))


def _relative_paths_below(folder: Path, paths: Iterable[Path]) -> tuple[str, ...]:
    """Return those of `paths` that lie below `folder`, relative to it."""
    prefix = os.path.join(folder, "")
    return tuple(text[len(prefix) :] for text in map(str, paths) if text.startswith(prefix))
