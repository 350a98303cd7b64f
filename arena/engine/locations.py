"""This module gives paths names that mean the same file on every machine, and turns those back into paths.

| name | meaning |
|---|---|
| `go:tmux/server.go` | a file of the worktree `go` |
| `//scripts/run.sh` | any other file of the repository, from the project root |
| `$ruby/lib/x.rb` | a file in the installation of the program that PATH gives for `ruby` |
| `~/lib/x.sh`, `/opt/x.sh` | any other file |
"""

import os
import shutil
import sys
from collections.abc import Mapping
from functools import cached_property

from arena.engine.files import PACKAGE, WorktreeFiles
from arena.engine.tools import PYTHON
from arena.engine.workspace import Workspace
from arena.workspace.checkout import repository_of

_FROM_ROOT = "//"


def is_below(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or lies in it."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def is_in_project(name: str) -> bool:
    return name.startswith(_FROM_ROOT) or not name.startswith(("/", "~", "$"))


def worktree_of(name: str) -> str:
    """Return the worktree in which a name of the project lies, or "" if it lies in none."""
    return "" if name.startswith(_FROM_ROOT) else name.partition(":")[0]


def search_path() -> list[str]:
    """Return the caller's PATH, and then the arena's own environment, in which pages look last."""
    directories = [*os.get_exec_path(), os.path.dirname(sys.executable)]
    return [os.path.normpath(directory) for directory in directories if os.path.isabs(directory)]


class Locations:
    """`Locations` translates between paths and names. It looks each program up once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = str(workspace.project.root)
        self.state = str(workspace.project.state)
        self.home = os.path.expanduser("~")
        self._programs: dict[str, str | None] = {PYTHON: sys.executable}

    def find_program(self, name: str) -> str | None:
        """Return the path that today's PATH gives for a program."""
        if name not in self._programs:
            self._programs[name] = shutil.which(name, path=os.pathsep.join(search_path()))
        return self._programs[name]

    def installation_of(self, program: str) -> str | None:
        """Return the directory above the one in which PATH finds a program, such as a virtual environment."""
        path = self.find_program(program)
        return path and os.path.dirname(os.path.dirname(path))

    def is_project_path(self, path: str) -> bool:
        """Return whether `path` is a file of the repository or a worktree, and not of the arena itself."""
        included, excluded, included_anyway = self._prefixes
        path += "/"
        return path.startswith(included) and (
            not path.startswith(excluded) or path.startswith(included_anyway)
        )

    def tree_of(self, path: str, preferred: str = "") -> WorktreeFiles | None:
        """Return the worktree that holds a project path: `preferred` if it does, and else the deepest."""
        holders = [tree for tree in self._deepest_first if self._holds(tree, path)]
        for tree in holders:
            if tree.name == preferred:
                return tree
        return holders[0] if holders else None

    def name_of(self, path: str, worktree: str = "", installations: Mapping[str, str] | None = None) -> str:
        """Return the portable name of `path`.

        `installations` maps programs to their directories. A path in one of those is named after its program.
        """
        for program, directory in (installations or {}).items():
            if is_below(path, directory):
                return f"${program}/{os.path.relpath(path, directory)}"
        tree = self.tree_of(path, worktree)
        if tree:
            return f"{tree.name}:{path[len(str(tree.root)) + 1 :] or '.'}"
        if is_below(path, self.repository) or is_below(path, self.state):
            return _FROM_ROOT + os.path.relpath(path, self._root)
        if self.home != "/" and is_below(path, self.home):
            return f"~/{os.path.relpath(path, self.home)}"
        return path

    def path_of(self, name: str) -> str | None:
        """Return the path that a name means here, or None if its worktree or program is missing."""
        if name.startswith(_FROM_ROOT):
            return os.path.normpath(os.path.join(self._root, name.removeprefix(_FROM_ROOT)))
        if name.startswith("/"):
            return name
        if name.startswith("~/"):
            return os.path.normpath(os.path.join(self.home, name[2:]))
        if name.startswith("$"):
            program, _, below = name[1:].partition("/")
            installation = self.installation_of(program)
            return installation and os.path.normpath(os.path.join(installation, below))
        worktree, _, file = name.partition(":")
        tree = self._workspace.trees.get(worktree)
        return os.path.normpath(tree.locate(file)) if tree else None

    @cached_property
    def repository(self) -> str:
        return str(repository_of(self._workspace.project.root) or self._root)

    @cached_property
    def own_directories(self) -> list[str]:
        """These directories hold the arena and its virtual environment. They may lie in the repository."""
        directories = {os.path.realpath(sys.prefix), sys.prefix, os.path.realpath(PACKAGE)}
        return [directory for directory in directories if not is_below(self._root, directory)]

    def _holds(self, tree: WorktreeFiles, path: str) -> bool:
        """Return whether `tree` holds `path`.

        A worktree at the project root does not hold `.arena/`, nor the pinned worktrees in it.
        """
        root = str(tree.root)
        return is_below(path, root) and (not is_below(path, self.state) or is_below(root, self.state))

    @cached_property
    def _deepest_first(self) -> list[WorktreeFiles]:
        present = [tree for tree in self._workspace.trees.values() if not tree.absent]
        return sorted(present, key=lambda tree: -len(tree.root.parts))

    @cached_property
    def _prefixes(self) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
        """Three groups of prefixes decide what is a project path: include, exclude, and include anyway."""
        roots = [str(tree.root) for tree in self._deepest_first]
        pinned_roots = [root for root in roots if is_below(root, self.state)]
        return (
            _as_prefixes([self.repository, *roots]),
            _as_prefixes([self.state, *self.own_directories]),
            _as_prefixes(pinned_roots),
        )


def _as_prefixes(directories: list[str]) -> tuple[str, ...]:
    return tuple(os.path.join(directory, "") for directory in directories)
