"""This module copies the worktree for an example that must write there, when no overlay can allow that."""

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import Any

import attrs

from arena.config.model import Expectation, keys_of
from arena.config.project import STATE
from arena.process.confinement import exceeds
from arena.removal import remove_tree
from arena.run.sandbox import scratch_limit
from arena.run.services import CannotLend, Example

_LARGE = 16 * 2**20


class WorktreeCopy:
    """A worktree copy is a private, writable copy of the worktree.

    It lies below `folder`, at the worktree's own path. Symlinks to the worktree's neighbours surround it, so
    that `..` works. A large directory that the example does not change, such as a virtual environment, is
    linked and not copied.
    """

    def __init__(self, worktree: Path, folder: Path, example: Example) -> None:
        self._worktree = worktree
        self._leave_out = set(example.hidden)
        self._needed = {
            above for path in (example.cwd, *example.must_change) for above in (path, *path.parents)
        }
        self._room = 0
        self.path = folder / worktree.relative_to("/")
        top = worktree.parts[1]
        self.originals = {str(folder / top): f"/{top}"}
        """This maps the copy's outermost directory to the directory that it stands for."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for inner in (worktree, *worktree.parents[:-2]):
            # A directory above the worktree need not be readable.
            with contextlib.suppress(PermissionError):
                for neighbour in inner.parent.iterdir():
                    if neighbour != inner:
                        (folder / neighbour.relative_to("/")).symlink_to(neighbour)
        self.restore()

    def restore(self) -> None:
        """Make the copy equal to the worktree again. Raises CannotLend if the worktree is too large."""
        self._room = scratch_limit()
        self.path.mkdir(exist_ok=True)
        # The directory itself stays, since a lent server may be running in it.
        for child in self.path.iterdir():
            remove_tree(child)
        self._copy_contents(self._worktree, self.path)

    def relocate(self, example: Example) -> Example:
        """Return `example` with each mention of the worktree changed to the copy."""
        expect = []
        for entry in example.expect:
            keys: dict[str, Any] = {
                key: text and self._relocate(text) for key, text in keys_of(entry).items()
            }
            expect.append(Expectation(**keys))
        return attrs.evolve(
            example,
            cwd=Path(self._relocate(str(example.cwd))),
            commands=tuple(tuple(map(self._relocate, argv)) for argv in example.commands),
            env={name: self._relocate(value) for name, value in example.env.items()},
            expect=tuple(expect),
        )

    def _relocate(self, text: str) -> str:
        mention = rf"{re.escape(str(self._worktree))}(?![\w.-]|/{re.escape(STATE)}\b)"
        return re.sub(mention, lambda _: str(self.path), text)

    def _copy_contents(self, source: Path, target: Path) -> None:
        for path in source.iterdir():
            copy = target / path.name
            if path.is_symlink():
                copy.symlink_to(path.readlink())
            elif path in self._leave_out or not os.access(path, os.R_OK):
                continue
            elif path.is_file():
                self._take_room(path.stat().st_size)
                shutil.copy2(path, copy)
                if path in self._needed:
                    # Update the modification time, so that a build tool sees the file as changed.
                    os.utime(copy)
            elif path.is_dir() and self._is_linked(path):
                copy.symlink_to(path)
            elif path.is_dir():
                copy.mkdir()
                self._copy_contents(path, copy)

    def _is_linked(self, folder: Path) -> bool:
        if folder.name == STATE:
            return True
        # Whatever lies in a directory that was found to be small is small too.
        may_be_large = folder.parent in self._needed and folder not in self._needed
        return may_be_large and exceeds([str(folder)], _LARGE)

    def _take_room(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise CannotLend(
                f"it writes in its worktree, which does not fit into {scratch_limit() // 2**20} MiB of"
                ' scratch space; give it cwd = "{{build}}", or set ARENA_SCRATCH_MIB'
            )
