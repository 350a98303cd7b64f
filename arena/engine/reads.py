"""The files that a node was seen to read beyond its inputs. Its record holds them, and a hit checks them."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from arena.engine.files import PACKAGE, WorktreeFiles
from arena.engine.node import Node
from arena.engine.workspace import Workspace
from arena.memo import ABSENT, changed_at, signature
from arena.workspace.checkout import repository_of
from arena.workspace.files import NEVER_LISTED, Digests

_EXISTS = "exists"
# For a file that changed while the node ran. No file is ever in this state.
_UNKNOWN = "unknown"
# Marks a path from the project root, as it does in BUILD.toml.
_FROM_ROOT = "//"


class Reads:
    """A read has a name that means the same file on every machine, and a state.

    The name is `<worktree>:<path>` or `//<path>`. The state is a digest, "exists" or "absent".
    What lies beside a worktree depends on where that is, so `<worktree>:` may be there too, with its place.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._digests = Digests(lambda: workspace.memo("reads"))
        present = (tree for tree in workspace.trees.values() if not tree.absent)
        self._deepest_first = sorted(present, key=lambda tree: -len(tree.root.parts))

    def is_project_path(self, path: str) -> bool:
        """A quick first test, for the thousands of paths that a trace has."""
        roots, products, pinned = self._prefixes
        return path.startswith(roots) and (not path.startswith(products) or path.startswith(pinned))

    def capture(self, node: Node, seen: Mapping[str, str], started: int) -> dict[str, str]:
        """The names and states of the project's files among `seen`, the `Result.reads` of a run."""
        keyed = {path for files in node.inputs.files for path in files.located}
        named = ((self._name(node, Path(path)), path, how) for path, how in seen.items() if path not in keyed)
        # git keeps no empty folder and no ignored one, so whether a folder exists differs between clones.
        # A link to a folder counts if the run resolved it, and so read what is below it by another name.
        files = (
            (name, path, how)
            for name, path, how in named
            if name and (not os.path.isdir(path) or (how == "content" and os.path.islink(path)))
        )
        states = {name: self._state_as_read(path, how, started) for name, path, how in files}
        holders = {"" if name.startswith(_FROM_ROOT) else name.partition(":")[0] for name in states}
        if holders - {node.worktree}:
            states |= {f"{name}:": self._place(name) for name in (holders | {node.worktree}) - {""}}
        return dict(sorted(states.items()))

    def changes(self, reads: Mapping[str, str]) -> Iterator[str]:
        """A line for each of `reads` that is no longer in its state."""
        for name, before in reads.items():
            if _is_place(name):
                if self._place(name[:-1]) != before:
                    yield f"worktree {name[:-1]} is no longer at {before}, so it may read other files"
                continue
            try:
                now = self._state(self._path(name), before not in (_EXISTS, ABSENT))
            except (KeyError, OSError):
                now = ABSENT
            if now != before:
                how = "was added" if before == ABSENT else "was removed" if now == ABSENT else "changed"
                yield f"file {name}, which it {'looked for' if before == ABSENT else 'read'}, {how}"

    def paths(self, names: Iterable[str]) -> Iterator[str]:
        """Of the files among them, but for those of a worktree that the project no longer has."""
        for name in names:
            with contextlib.suppress(KeyError):
                yield from () if _is_place(name) else [self._path(name)]

    def _path(self, name: str) -> str:
        if name.startswith(_FROM_ROOT):
            return os.path.normpath(self._workspace.project.root / name.removeprefix(_FROM_ROOT))
        worktree, _, file = name.partition(":")
        return self._workspace.trees[worktree].locate(file)

    def _place(self, worktree: str) -> str:
        tree = self._workspace.trees.get(worktree)
        return self._workspace.project.show(tree.root) if tree else ABSENT

    def _state_as_read(self, path: str, how: str, started: int) -> str:
        """A digest is taken once in a run, perhaps before an edit. A file that was read may also be gone."""
        state = self._state(path, how == "content")
        signed = ABSENT if os.path.isdir(path) else signature(path)
        if signed != ABSENT and changed_at(signed) >= started:
            return _UNKNOWN
        is_unsure = how == "content" and (not os.path.lexists(path) or self._digests.changed(path))
        return _UNKNOWN if is_unsure else state

    def _state(self, path: str, content: bool) -> str:
        """A link that leads nowhere both exists and does not, so it always has a digest."""
        if not content and os.path.exists(path):
            return _EXISTS
        return self._digests.of(path) if content or os.path.islink(path) else ABSENT

    def _name(self, node: Node, path: Path) -> str | None:
        """None for a file that is not the project's, or that a run makes."""
        project, own = self._workspace.project, self._workspace.trees.get(node.worktree)
        holders = [tree for tree in self._deepest_first if _holds(tree, path, project.state)]
        if any(tree.is_output(path.relative_to(tree.root).as_posix()) for tree in holders):
            return None
        if holders:
            tree = own if own in holders else holders[0]
            relative = path.relative_to(tree.root)
            name = f"{tree.name}:{relative.as_posix()}"
        elif path.is_relative_to(self.repository) and not path.is_relative_to(project.state):
            relative = path.relative_to(self.repository)
            name = _FROM_ROOT + project.show(path)
        else:
            return None
        is_tool = any(path.is_relative_to(folder) for folder in self._tool_folders)
        return None if is_tool or any(map(NEVER_LISTED.fullmatch, relative.parts)) else name

    @cached_property
    def _prefixes(self) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
        """Of what may be kept; of what may not; and of the worktrees among the latter."""
        state, roots = self._workspace.project.state, [tree.root for tree in self._deepest_first]
        pinned = [root for root in roots if root.is_relative_to(state)]
        groups = ([self.repository, *roots], [state, *self._tool_folders], pinned)
        first, second, third = (tuple(os.path.join(folder, "") for folder in group) for group in groups)
        return first, second, third

    @cached_property
    def repository(self) -> Path:
        root = self._workspace.project.root
        return repository_of(root) or root

    @cached_property
    def _tool_folders(self) -> list[Path]:
        """The arena and its virtual environment may lie in the repository. Keys hold their versions."""
        folders = {Path(os.path.realpath(folder)) for folder in (sys.prefix, PACKAGE)} | {Path(sys.prefix)}
        return [folder for folder in folders if not self._workspace.project.root.is_relative_to(folder)]


def joined(several: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The reads of nodes that ran one after another. A digest says more than that the file exists."""
    states: dict[str, str] = {}
    for name, state in (read for reads in several for read in reads.items()):
        both = {states.get(name, state), state}
        if len(both) > 1 and ABSENT not in both:
            both.discard(_EXISTS)
        states[name] = both.pop() if len(both) == 1 else _UNKNOWN
    return states


def changed_meanwhile(reads: Mapping[str, str]) -> str | None:
    """One of `reads` whose state may not be what was read."""
    return next((name for name, state in reads.items() if state == _UNKNOWN), None)


def _is_place(name: str) -> bool:
    return name.partition(":")[1:] == (":", "") and not name.startswith(_FROM_ROOT)


def _holds(tree: WorktreeFiles, path: Path, state: Path) -> bool:
    """A worktree at the project root does not hold `.arena/`, nor the pinned worktrees in it."""
    is_product = path.is_relative_to(state) and not tree.root.is_relative_to(state)
    return path.is_relative_to(tree.root) and not is_product
