"""This module finds the files that the globs of `pages` match. It reads none of them."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from arena.config import globs
from arena.config.project import Project
from arena.pages.model import Unread, file_key
from arena.regex import Regex
from arena.workspace.checkout import Worktree

SKIPPED_FOLDERS = (".git", ".arena", "node_modules", ".venv")
# This matches a glob that ends with a suffix, such as `docs/**/*.md`. The group holds its directories.
_BY_SUFFIX = Regex(r"((?:[^!].*/)?)\*\.[\w{},]+")


class Neighbour(NamedTuple):
    """A neighbour is a file that a glob would match but for its suffix."""

    name: str
    """The name is the file's path, as a glob would have to spell it."""
    listed_in: str
    """The glob is in this configuration file."""


class PageListing:
    """A listing collects what the globs of `pages` match."""

    def __init__(self) -> None:
        self.pages: dict[str, Path] = {}
        """This maps each page's absolute path to the root of the project or checkout that lists it."""
        self.neighbours: dict[str, Neighbour] = {}
        """This maps the absolute path of each neighbour of the pages to that neighbour."""
        self.unread: list[Unread] = []

    def add(self, top: Path, patterns: Sequence[str], label: str, worktree: str | None) -> None:
        """Add the pages below `top` that `patterns` match. `label` is the file that holds the patterns."""
        wanted, unwanted = globs.split_negated(patterns)
        is_left_out = globs.matcher(unwanted)
        walk = functools.cache(functools.partial(globs.expand, top, skip=SKIPPED_FOLDERS))
        prefix = os.path.join(top, "")
        for pattern in wanted:
            by_suffix = _BY_SUFFIX.fullmatch(pattern)
            if by_suffix:
                # For `docs/*.md`, one walk over `docs/*` finds both the pages and their neighbours.
                files = walk(f"{by_suffix[1]}*")
                pages = set(globs.matching((pattern,), files, folders=False))
            else:
                files = walk(pattern)
                pages = set(files)
            if not pages:
                reason = f"no page matches. Correct or remove it in the pages of {label}"
                self.unread.append(Unread(file_key(worktree, pattern), "unmatched", reason, worktree))
            for file in files:
                if is_left_out(file):
                    continue
                path = os.path.normpath(os.path.join(prefix, file))
                if file in pages:
                    self.pages[path] = top
                else:
                    self.neighbours[path] = Neighbour(file, label)


def find_pages(project: Project, checkouts: Mapping[str, Worktree]) -> PageListing:
    """Return the pages of the site, and those of each worktree on its quoted side."""
    listing = PageListing()
    listing.add(project.root, project.site.pages, project.site_file, None)
    for name, checkout in checkouts.items():
        patterns = checkout.build.worktree.pages
        side = checkout.quoted
        if patterns and side.absent:
            listing.unread.append(Unread(f"{name}:{', '.join(patterns)}", "absent", side.absent, name))
        else:
            listing.add(side.path, patterns, checkout.build.label, name)
    return listing
