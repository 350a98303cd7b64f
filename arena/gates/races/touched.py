"""This module finds what is touched below a path: every file, or the lines that differ from a commit."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from arena.errors import ArenaError
from arena.gates.races.model import Touched
from arena.workspace.checkout import repository_of
from arena.workspace.files import list_files
from arena.workspace.git import git, merge_base

# In the lanes' languages, these names conventionally mark other people's code, test data and build output.
_FOREIGN = ("vendor", "testdata", "third_party", "node_modules", "site-packages")
_GENERATED_MARKERS = ("pyvenv.cfg", "CMakeCache.txt")
_DIFF = (
    "--literal-pathspecs",
    "diff",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-renames",
    "--text",
)
_HUNK = re.compile(rb"^@@ -\d+(?:,\d+)? \+(\d+)(?:,(\d+))? @@", re.M)


def files_below(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """List the project's own files with these suffixes: none that is ignored, hidden, foreign or a link."""

    @functools.cache
    def is_own(path: Path) -> bool:
        if path == folder:
            return True
        return is_own(path.parent) and not _is_foreign(path)

    names, _ = list_files(folder, folder)
    return [folder / name for name in names if name.endswith(suffixes) and is_own(folder / name)]


def changed_since(ref: str, folder: Path, files: Sequence[Path]) -> Iterator[Touched]:
    """Yield those of `files` that differ, committed or not, from the commit at which HEAD left `ref`."""
    base = _fork_point(ref, folder)
    changed = _paths(folder, *_DIFF, "--relative", "--name-only", "-z", base)
    old = _paths(folder, "ls-tree", "-r", "--name-only", "-z", base)
    for file in files:
        if file not in old:
            # A submodule is one entry in both lists, and its files are touched if that entry is.
            if old.isdisjoint(file.parents) or not changed.isdisjoint(file.parents):
                yield Touched(file)
        elif file in changed:
            narrow = ("--unified=0", "--inter-hunk-context=0")
            patch = git(*_DIFF, *narrow, base, "--", str(file), cwd=folder, env={"GIT_DIFF_OPTS": ""}).stdout
            if hunks := [(int(start), int(count or 1)) for start, count in _HUNK.findall(patch)]:
                ranges = tuple((start, start + count - 1) for start, count in hunks if count)
                yield Touched(file, ranges, tuple(start for start, count in hunks if not count))


def deleted_since(ref: str, folder: Path) -> list[Path]:
    """List the project's own files below `folder` that were deleted or renamed since HEAD left `ref`."""
    only_deleted = ("--relative", "--name-only", "--diff-filter=D", "-z")
    return [
        file
        for file in _paths(folder, *_DIFF, *only_deleted, _fork_point(ref, folder))
        if not any(_is_foreign(path) for path in (file, *file.parents) if folder in path.parents)
    ]


def neighbours(deleted: Iterable[Path], files: Sequence[Path]) -> set[Path]:
    """Return those of `files` that are below each deleted file's nearest directory that still has some."""
    occupied = {folder for file in files for folder in file.parents}
    nearest = {next((folder for folder in file.parents if folder in occupied), None) for file in deleted}
    return {file for file in files if not nearest.isdisjoint(file.parents)}


def _is_foreign(path: Path) -> bool:
    generated = any(os.path.exists(path / marker) for marker in _GENERATED_MARKERS)
    is_named_foreign = path.name in _FOREIGN or path.name.startswith(".") or path.name.endswith(".min.js")
    return generated or is_named_foreign or path.is_symlink()


def _fork_point(ref: str, folder: Path) -> str:
    if repository_of(folder) is None:
        raise ArenaError(f"--since: {folder} is not in a git repository.")
    try:
        base = merge_base(folder, ref)
    except ArenaError as error:
        raise ArenaError(f"--since {ref}: {error}") from None
    if base is None:
        raise ArenaError(f"--since {ref}: it shares no commit with HEAD. Is the clone shallow?")
    return base


def _paths(folder: Path, *arguments: str) -> set[Path]:
    return {folder / os.fsdecode(name) for name in git(*arguments, cwd=folder).stdout.split(b"\0") if name}
