"""This module makes a node's cache key. A stored key holds only content: no path, time, user or host.

Explained as `keys`: What the cache key of a pass holds.

A pass is stored under a SHA-256 of content alone, with no path, time, user or host. The key of a lend holds:

- its recipe, with placeholders unexpanded, the recipes of its prepare steps, and a page's blocks;
- its `runs` and `inputs`, the files of its `dependencies` and what its steps list in `watches`, each with its
  execute bit and link target;
- the values of `env_inputs`, and with a build or a prepare step those of the variables that change a product;
- the versions of its services, of `tools` and of each command's first word;
- the operating system, the architecture, and the arena's own source.

A key keeps the 16 records that were used last, so going back to a branch reruns nothing. A failure removes
them if one of them says that the same files pass. If an input changes during a run, even if it is changed
back, the pass stands for this run but is not stored, and a note names the file.

A tool is asked with `--version` (or `go version`, `tmux -V`, `java -version`) in the worktree's root. One
that tells no version is keyed by its digest. A program inside the worktree or under `.arena/` is never asked.
One that a relative path finds outside the worktree, such as `../bin/run`, is keyed by its digest, and asked
only if `tools` lists that path.

Digests, file lists and page scans are remembered by stat, ctime included, so an edit that keeps size and
mtime is seen. So are the versions of common native programs such as tmux, gcc and node. Any other tool may be
a shim, as with pyenv, rustup and `go` itself, and is asked on every run that selects its worktree.
"""

import contextlib
import functools
import hashlib
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from arena import LOADED_AT
from arena.config.project import STATE
from arena.engine.files import PACKAGE, FileSet, WorktreeFiles
from arena.engine.node import CachePolicy, Node
from arena.engine.tools import PYTHON, Tool, Toolbox
from arena.memo import ABSENT, Memo, signature
from arena.replay import signature_of
from arena.result import Code, Result, not_run
from arena.text import digest
from arena.workspace.files import NEVER_LISTED
from arena.workspace.tools import python_version

if TYPE_CHECKING:
    from pathlib import Path

PLATFORM = "macos" if sys.platform == "darwin" else sys.platform.rstrip("0123456789")
OWN_SOURCE = "the arena's source"
# Nodes share one check of the arena's source for this many seconds, since a check takes hundreds of stats.
_PATIENCE = 0.25
_GATES = os.path.join(PACKAGE, "gates", "")
_is_left_out = functools.cache(NEVER_LISTED.fullmatch)


class Key:
    """A key is a SHA-256 over named parts, so that the reason for a rerun is the difference of two lists.

    `groups` hold the parts that many keys share, such as a worktree's files, and are hashed once.
    """

    __slots__ = ("digest", "groups", "parts")

    def __init__(self, parts: Mapping[str, str] | None = None, groups: Iterable["Key"] = ()) -> None:
        self.parts = parts or {}
        self.groups = tuple(groups)
        # Lengths keep the boundaries between parts, whatever a part holds.
        own = [f"{len(name)} {name}{len(value)} {value}" for name, value in sorted(self.parts.items())]
        self.digest: str = digest("".join([*own, "\n", *sorted([group.digest for group in self.groups])]))

    def walk(self) -> Iterator["Key"]:
        yield self
        for group in self.groups:
            yield from group.walk()

    def all_parts(self) -> dict[str, str]:
        parts: dict[str, str] = {}
        for key in self.walk():
            parts.update(key.parts)
        return parts


def differences(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Return one line for each part that differs. Digests are left out, since they tell a reader nothing."""
    lines = []
    for name in sorted(before.keys() | now.keys()):
        old = before.get(name)
        new = now.get(name)
        if old == new:
            continue
        if old is None:
            lines.append(f"{name} was added")
        elif new is None:
            lines.append(f"{name} was removed")
        elif "sha256:" in old + new:
            lines.append(f"{name} changed")
        else:
            lines.append(f"{name} changed: {old} -> {new}")
    return lines


class LoadedCode:
    """`LoadedCode` keys the platform, and the arena's own source as this process loaded it.

    That is a part of every stored key.
    """

    _first: "LoadedCode | None" = None

    def __init__(self, root: "Path") -> None:
        self._check_lock = threading.Lock()
        self._checked_at = 0
        self._module_count_at_check = 0
        self.signatures = _source_signatures()
        # An upgrade may have come between the start of this process and this look.
        now = time.time_ns()
        self._was_replaced = any(
            signed is None or LOADED_AT < signed[0] <= now for signed in self.signatures.values()
        )
        self.edition = digest(ascii(self.signatures))
        """This is a digest of the source files' stats. It versions the local memos without reading a file."""
        self.memo = Memo(root / STATE / "memo/source.json", self.edition)

    @classmethod
    def of_this_process(cls, root: "Path") -> "LoadedCode":
        if cls._first is None:
            cls._first = cls(root)
        return cls._first

    @functools.cached_property
    def key(self) -> Key:
        paths = [path for path in self.signatures if not path.startswith(_GATES)]
        platform = f"{PLATFORM} {os.uname().machine}"
        return Key({OWN_SOURCE: self._digest_files("core", paths), "platform": platform})

    @functools.cached_property
    def gates_digest(self) -> str:
        """This digest covers the gates' source, and the gates' own nodes add it to their keys.

        `key` leaves the gates out, since no example runs them.
        """
        return self._digest_files("gates", [path for path in self.signatures if path.startswith(_GATES)])

    def _digest_files(self, part: str, paths: Iterable[str]) -> str:
        """Return a digest of the files' names and content. Modes are left out, since installers vary them."""
        content = self.memo.get(part)
        if not isinstance(content, str):
            lines = [f"{path.removeprefix(str(PACKAGE))} {_digest_source(path)}\n" for path in sorted(paths)]
            content = f"sha256:{digest(''.join(lines))}"
            self.memo.put(part, content, {})
        return content

    def is_replaced(self, *, patience: float = _PATIENCE) -> bool:
        """Return whether the files are no longer what was loaded. Late imports then mix two versions.

        A check from up to `patience` seconds ago will do, unless a module has been imported since.
        """
        good_since = time.monotonic_ns() - patience * 10**9
        with self._check_lock:
            is_recent = self._checked_at > good_since and self._module_count_at_check == len(sys.modules)
            if not self._was_replaced and not is_recent:
                self._checked_at = time.monotonic_ns()
                self._module_count_at_check = len(sys.modules)
                self._was_replaced = _source_signatures() != self.signatures
        return self._was_replaced


def _digest_source(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return hashlib.sha256(file.read()).hexdigest()
    except FileNotFoundError:
        return ABSENT


def _source_signatures() -> dict[str, tuple[int, ...] | None]:
    """Return the stat of each of the arena's files, with the ctime first, or None for one that is gone."""
    found: dict[str, tuple[int, ...] | None] = {}
    folders = [str(PACKAGE)]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if _is_left_out(entry.name):
                    continue
                if entry.is_dir():
                    folders.append(entry.path)
                    continue
                try:
                    found[entry.path] = signature_of(os.stat(entry.path))
                except OSError:
                    found[entry.path] = None
    return found


class Keys:
    """`Keys` makes the cache keys of one plan's nodes. It examines each file and each tool once."""

    def __init__(self, trees: Mapping[str, WorktreeFiles], toolbox: Toolbox, code: LoadedCode) -> None:
        self.toolbox = toolbox
        self.code = code
        self._trees = trees
        self.of_files = functools.cache(_key_files)
        self._of_tools = functools.cache(self._key_tools)
        self._missing = functools.cache(toolbox.missing)

    def cannot_run(self, node: Node) -> Result | None:
        """Return the result of a node that must not start here, or None if it may."""
        refusal = node.work.refuse()
        if refusal:
            return refusal
        inputs = node.inputs
        platforms = {"macos" if name == "darwin" else name for name in inputs.platforms}
        if platforms and PLATFORM not in platforms:
            where = ", ".join(sorted(platforms))
            return not_run(Code.OTHER_PLATFORM, f"it runs on {where}; this is {PLATFORM}")
        for files in inputs.files:
            if files.tree.absent:
                return not_run(Code.ABSENT_WORKTREE, f"worktree {files.tree.name}: {files.tree.absent}")
        if not inputs.tools:
            return None
        return self._missing(self._trees[node.worktree], inputs.tools)

    def of(self, node: Node) -> Key:
        """Return the cache key of `node`."""
        inputs = node.inputs
        for files in inputs.presumed:
            files.tree.require_files()
        parts = {**inputs.texts, **variable_parts(inputs.variables)}
        groups = [*map(self.of_files, inputs.keyed_files)]
        if inputs.tools:
            groups.append(self._of_tools(self._trees[node.worktree], inputs.tools))
        if not inputs.presumed and any(tool.word == PYTHON for tool in inputs.tools):
            groups.append(self._distributions)
        if inputs.arena:
            groups.append(self.code.key)
        if node.cache is CachePolicy.LOCAL and node.worktree:
            parts |= _key_paths(self._trees[node.worktree])
        return Key({"node": node.id, **parts}, groups)

    def of_recipe(self, node: Node) -> Key:
        """Return the part of a node's key that is no file: its recipe, its variables and its tools."""
        inputs = node.inputs
        tools = self._of_tools(self._trees[node.worktree], inputs.tools)
        return Key({**inputs.texts, **variable_parts(inputs.variables)}, [tools])

    def changed_input(self, node: Node) -> str | None:
        """Return the name of an input that has changed on disk since `node` was keyed."""
        for files in node.inputs.keyed_files:
            file = files.tree.changed_file(files)
            if file:
                return f"{files.tree.name}:{file}"
        tools = node.inputs.tools
        if node.inputs.presumed:
            tools = tuple(tool for tool in tools if tool.word != PYTHON)
        changed_tool = self.toolbox.changed(self._trees[node.worktree], tools) if tools else None
        if changed_tool:
            return changed_tool
        if node.inputs.arena and self.code.is_replaced():
            return OWN_SOURCE
        return None

    def _key_tools(self, tree: WorktreeFiles, tools: tuple[Tool, ...]) -> Key:
        versions = self.toolbox.versions(tree, tools)
        if any(tool.word == PYTHON for tool in tools):
            versions[f"tool {PYTHON}"] = python_version()
        return Key(versions)

    @functools.cached_property
    def _distributions(self) -> Key:
        return Key(self.toolbox.python)


def variable_parts(names: Iterable[str]) -> dict[str, str]:
    """Return the key parts for these environment variables. Values are hashed, since one may be a secret."""
    parts = {}
    for name in names:
        if name in os.environ:
            parts[f"variable {name}"] = f"sha256:{digest(os.environ[name])}"
        else:
            parts[f"variable {name}"] = "unset"
    return parts


def _key_files(files: FileSet) -> Key:
    tree = files.tree
    return Key({f"file {tree.name}:{file}": tree.digests.of(tree.locate(file)) for file in files.files})


def _key_paths(tree: WorktreeFiles) -> dict[str, str]:
    """Return the parts that tie a stamp's key to this checkout's paths.

    What a command leaves behind, such as a virtual environment, cannot be moved.
    """
    places = {f"place {name}": path for name, path in tree.placeholders.items()}
    # A new checkout has lost what steps wrote into the old one, whether or not they declared it.
    stamp = tree.checkout.run.stamp
    places["checkout"] = signature(stamp) if stamp else ""
    return places
