"""Which files below a path are touched: all of them, or the lines that differ from a commit."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from arena.errors import ArenaError
from arena.races.model import Touched
from arena.worktrees.git import complaint, git
from arena.worktrees.listing import list_files

# Other people's code, test data and build output, by the conventions of the three languages.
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


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def files_below(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The project's own files with these suffixes: none that is ignored, hidden, foreign or a link."""

    @functools.cache
    def is_own(path: Path) -> bool:
        if path == folder:
            return True
        foreign = path.name in _FOREIGN or any(os.path.exists(path / marker) for marker in _GENERATED_MARKERS)
        return is_own(path.parent) and not (foreign or path.name.startswith(".") or path.is_symlink())

    names, _ = list_files(folder, folder)
    return [folder / name for name in names if name.endswith(suffixes) and is_own(folder / name)]


def changed_since(ref: str, folder: Path, files: Sequence[Path]) -> Iterator[Touched]:
    """Those of `files` that differ, committed or not, from the commit at which HEAD left `ref`."""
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


def _fork_point(ref: str, folder: Path) -> str:
    if repository_of(folder) is None:
        raise ArenaError(f"--since: {folder} is not in a git repository.")
    finished = git("merge-base", "--end-of-options", ref, "HEAD", cwd=folder, check=False)
    if finished.returncode == 1:
        raise ArenaError(f"--since {ref}: it shares no commit with HEAD. Is the clone shallow?")
    if not finished.ok:
        raise ArenaError(f"--since {ref}: {complaint(finished)}")
    return finished.stdout.decode().strip()


def _paths(folder: Path, *arguments: str) -> set[Path]:
    return {folder / os.fsdecode(name) for name in git(*arguments, cwd=folder).stdout.split(b"\0") if name}
