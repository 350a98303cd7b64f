"""A private copy of the worktree, for an example that must write there when no overlay can take the write."""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import attrs

from arena.config.model import Expectation, keys_of
from arena.config.project import STATE
from arena.disk import remove_tree
from arena.run.sandbox import scratch_limit
from arena.run.services import CannotLend, Example


class WorktreeCopy:
    """Lies below `folder` at the worktree's own path, among links to its neighbours, so that `..` works."""

    def __init__(self, worktree: Path, folder: Path, leave_out: Collection[Path]) -> None:
        self._worktree = worktree
        self._leave_out = leave_out
        self._room = 0
        self.path = folder / worktree.relative_to("/")
        top = worktree.parts[1]
        self.originals = {str(folder / top): f"/{top}"}
        """Maps the copy's outermost folder to the one that it stands for."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for inner in (worktree, *worktree.parents[:-2]):
            # A folder above the worktree need not be readable.
            with contextlib.suppress(PermissionError):
                for neighbour in inner.parent.iterdir():
                    if neighbour != inner:
                        (folder / neighbour.relative_to("/")).symlink_to(neighbour)
        self.restore()

    def restore(self) -> None:
        """Make the copy equal to the worktree again. Raises CannotLend if the worktree is too large."""
        self._room = scratch_limit()
        self.path.mkdir(exist_ok=True)
        # The folder itself stays, since a lent server may be running in it.
        for child in self.path.iterdir():
            remove_tree(child)
        shutil.copytree(self._worktree, self.path, symlinks=True, ignore=self._ignored, dirs_exist_ok=True)
        if (self._worktree / STATE).exists():
            (self.path / STATE).symlink_to(self._worktree / STATE)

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

    def _ignored(self, folder: str, names: Iterable[str]) -> list[str]:
        ignored = []
        for name in names:
            path = Path(folder, name)
            is_copyable = path.is_symlink() or (
                os.access(path, os.R_OK) and (path.is_file() or path.is_dir())
            )
            if name == STATE or path in self._leave_out or not is_copyable:
                ignored.append(name)
            else:
                self._room -= path.lstat().st_size
        if self._room < 0:
            raise CannotLend(
                f"it writes in its worktree, which does not fit into {scratch_limit() // 2**20} MiB of"
                ' scratch space; give it cwd = "{{build}}", or set ARENA_SCRATCH_MIB'
            )
        return ignored
