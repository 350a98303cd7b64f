"""This module tells whether a sandbox and an interpreter that were started earlier still see current files.

An interpreter keeps the modules that it has imported, and a copy-on-write view may keep a file that has since
been replaced. Either would let a page pass on code that is gone.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from arena.access import Access, Accesses, is_within

_KERNEL_DIRECTORIES = ("/dev", "/proc", "/sys")
# The file system's clock may be behind by this many nanoseconds. Some file systems count whole seconds.
_CLOCK_LAG = 10**7
_COARSE_CLOCK_LAG = 2 * 10**9


def is_stale(accesses: Accesses, since: int, worktree: str, private: Collection[str]) -> bool:
    """Return whether anything in `accesses` may have changed after `since`, which is in nanoseconds.

    `private` holds the directories that only the sandbox writes.
    """
    if accesses.is_incomplete or accesses.has_blind_spot:
        return True
    unwatched = {*private, *_KERNEL_DIRECTORIES}
    files = {path: access for path, access in accesses.files.items() if not is_within(path, unwatched)}
    for path, access in files.items():
        if _has_file_changed(path, access, since):
            return True
    listed = [path for path in (*accesses.listings, *accesses.imports) if not is_within(path, unwatched)]
    # Renaming a directory changes its own time, and not that of the files in it.
    found = [path for path, access in files.items() if access is not Access.ABSENT]
    directories = {*listed, *_directories_above(found, worktree)}
    return any(_has_changed(directory, since) for directory in directories)


def _has_file_changed(path: str, access: Access, since: int) -> bool:
    if os.path.exists(path) == (access is Access.ABSENT):
        return True
    # A directory's entries count only if it was listed.
    is_directory = os.path.isdir(path) and not os.path.islink(path)
    return not is_directory and _has_changed(path, since)


def _directories_above(paths: Iterable[str], worktree: str) -> set[str]:
    """Return the directories above `paths`, except those that other programs write to all the time."""
    busy = {os.path.expanduser("~"), worktree, *map(str, Path(worktree).parents)}
    directories = set()
    for path in paths:
        directory = os.path.dirname(path)
        while directory not in directories and directory not in busy:
            directories.add(directory)
            directory = os.path.dirname(directory)
    return directories


def _has_changed(path: str, since: int) -> bool:
    for follow_symlinks in (False, True):
        try:
            changed_at = os.stat(path, follow_symlinks=follow_symlinks).st_ctime_ns
        except OSError:
            return False
        lag = _CLOCK_LAG if changed_at % 10**9 else _COARSE_CLOCK_LAG
        if changed_at + lag >= since:
            return True
    return False
