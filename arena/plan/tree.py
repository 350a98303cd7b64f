"""One worktree's files, and which of them are inputs at all."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from arena.cache.memo import Memo
from arena.errors import ArenaError, describe
from arena.plan.source import PACKAGE
from arena.targets import globs
from arena.targets.project import LOCK_FILE, SITE_FILE, Project
from arena.worktrees.checkout import Checkout
from arena.worktrees.files import Digests, Listing
from arena.worktrees.listing import NEVER_LISTED

HERE = "{{here}}/"


class Tree:
    """Paths are relative to the run side.

    Those of the BUILD file's folder, if it is elsewhere, start with HERE.
    """

    def __init__(
        self,
        project: Project,
        checkout: Checkout,
        listings: Memo,
        digests: Digests,
        foreign_folders: Iterable[Path],
    ) -> None:
        self.name = checkout.name
        self.checkout = checkout
        self.build = checkout.build
        self.root = checkout.run.path
        self.absent = checkout.run.absent
        self.here = Path(os.path.realpath(self.build.path.parent))
        self.digests = digests
        self._project = project
        self._foreign_folders = list(foreign_folders)
        self._listing = Listing(self.root, project.root, listings, checkout.run.listing)
        self._here_listing = None if self.here == self.root else Listing(self.here, project.root, listings)
        self._filtered: dict[tuple[str, bool], tuple[list[str], list[str]]] = {}

    def files(self, *, now: bool = False) -> list[str]:
        """Every file, pages too, but for the arena's own and declared outputs.

        `now` looks at the disk again.
        """
        return self._without(self._listing, "", now, self.is_output)

    def here_files(self, *, now: bool = False) -> list[str]:
        if self._here_listing is None or self.here.is_relative_to(self.root):
            return []
        inner = _below(self.here, [self.root])
        return self._without(self._here_listing, HERE, now, globs.matcher(inner))

    def declared(self, patterns: Iterable[str], *, now: bool = False) -> set[str]:
        """What `patterns` match. One that matches no listed file is looked for among the ignored ones."""
        files = self.files(now=now)
        found: set[str] = set()
        for pattern in patterns:
            if not globs.is_glob(pattern) and os.path.isfile(f"{self.root}/{pattern}"):
                found.update(() if self.is_output(pattern) else [pattern])
            else:
                found.update(list(filter(globs.matcher((pattern,)), files)) or self.on_disk([pattern]))
        return found

    def on_disk(self, patterns: Iterable[str]) -> set[str]:
        """What `patterns` match, ignored files too."""
        found: set[str] = set()
        for pattern in patterns:
            if os.path.isfile(f"{self.root}/{pattern}"):
                found.add(pattern)
                continue
            below = "**" if pattern == "." else f"{pattern}/**"
            for path in (*globs.expand(self.root, pattern), *globs.expand(self.root, below)):
                if not any(map(NEVER_LISTED.fullmatch, path.split("/"))):
                    found.add(path)
        return {path for path in found if not self.is_output(path)}

    def locate(self, path: str) -> str:
        return f"{self.here}/{path.removeprefix(HERE)}" if path.startswith(HERE) else f"{self.root}/{path}"

    def path_of(self, file: Path) -> str | None:
        """The inverse of `locate`, for an absolute path that need not exist."""
        if file.is_relative_to(self.root):
            return file.relative_to(self.root).as_posix()
        return HERE + file.relative_to(self.here).as_posix() if file.is_relative_to(self.here) else None

    def is_page(self, path: str) -> bool:
        if self._own_pages(path):
            return True
        if not self._project.site.pages:
            return False
        prefix = self._prefixes[path.startswith(HERE)]
        return self._site_pages(prefix + path.removeprefix(HERE))

    @cached_property
    def is_output(self) -> Callable[[str], bool]:
        steps = self.build.prepare.values()
        return globs.matcher(
            tuple(path.removeprefix("{{worktree}}/") for step in steps for path in step.outputs)
        )

    @cached_property
    def placeholders(self) -> Mapping[str, str]:
        return {
            "worktree": str(self.root),
            "here": str(self.here),
            "shared": str(self._project.state / "shared" / self.name),
            "python": sys.executable,
            "adapters": str(PACKAGE / "adapters"),
        }

    @cached_property
    def _own_pages(self) -> Callable[[str], bool]:
        return _page_test(self.build.worktree.pages)

    @cached_property
    def _site_pages(self) -> Callable[[str], bool]:
        return _page_test(self._project.site.pages)

    @cached_property
    def _prefixes(self) -> list[str]:
        """What makes a path of the run side, and one of `here`, relative to the project root."""
        shown = [self._project.show(folder) for folder in (self.root, self.here)]
        # A site's `**/*.md` does not speak of checkouts outside the project or under .arena/.
        return [
            "" if path == "." else "/" if path.startswith(("..", ".arena")) else f"{path}/" for path in shown
        ]

    def _without(self, listing: Listing, label: str, now: bool, unwanted: Callable[[str], bool]) -> list[str]:
        try:
            listed = listing.files_now() if now else listing.files
        except OSError as error:
            raise ArenaError(f"{self.build.label}: cannot list its files: {describe(error)}.") from None
        slot = (label, listed is listing.files)
        cached = self._filtered.get(slot)
        if cached is None or cached[0] is not listed:
            ours = globs.matcher(_below(listing.root, [*self._arena_files(), *self._foreign_folders]))
            cached = (listed, [label + path for path in listed if not ours(path) and not unwanted(path)])
            self._filtered[slot] = cached
        return cached[1]

    def _arena_files(self) -> list[Path]:
        root, snapshot = self._project.root, self._project.site.quoted_snapshot
        files = [root / SITE_FILE, root / LOCK_FILE, self.here / "BUILD.toml"]
        files += [build.path for build in self._project.builds.values()]
        return [*files, (root / snapshot).resolve()] if snapshot else files


def _page_test(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    listed = globs.matcher(tuple(pattern for pattern in patterns if pattern[0] != "!"), folders=False)
    left_out = globs.matcher(tuple(pattern[1:] for pattern in patterns if pattern[0] == "!"))
    return lambda path: listed(path) and not left_out(path)


def _below(folder: Path, paths: Iterable[Path]) -> tuple[str, ...]:
    prefix = os.path.join(folder, "")
    return tuple(text[len(prefix) :] for text in map(str, paths) if text.startswith(prefix))
