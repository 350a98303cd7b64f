"""This module tells whether a sandbox and an interpreter that were started earlier still see current files.

An interpreter keeps the modules that it has imported, and a copy-on-write view may keep a file that has since
been replaced. Either would let a page pass on code that is gone.
"""

import contextlib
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
    if any(os.path.exists(path) == (access is Access.ABSENT) for path, access in files.items()):
        return True
    listed = [path for path in (*accesses.listings, *accesses.imports) if not is_within(path, unwatched)]
    found = [path for path, access in files.items() if access is not Access.ABSENT]
    # Other programs write to these directories all the time, so their entries count only if they were listed.
    busy = {os.path.expanduser("~"), worktree}
    for directory in (worktree, *private):
        busy.update(map(str, Path(directory).parents))
    on_the_way = _find_paths_on_the_way([*found, *listed]) - busy
    watched = [path for path in on_the_way if not is_within(path, unwatched)]
    return any(_has_changed(path, since) for path in (*listed, *watched))


def _find_paths_on_the_way(paths: Iterable[str]) -> set[str]:
    """Return `paths`, with every directory and every link that the kernel passes on its way to them.

    Renaming a directory or changing a link leaves the times of the files behind it as they were.
    """
    passed: set[str] = set()
    pending = list(paths)
    for path in pending:
        while path not in passed:
            passed.add(path)
            directory = os.path.dirname(path)
            with contextlib.suppress(OSError):  # It is no link.
                target = os.readlink(path)
                pending.append(os.path.normpath(os.path.join(os.path.realpath(directory), target)))
            path = directory
    return passed


def _has_changed(path: str, since: int) -> bool:
    try:
        changed_at = os.lstat(path).st_ctime_ns
    except OSError:
        return False
    lag = _CLOCK_LAG if changed_at % 10**9 else _COARSE_CLOCK_LAG
    return changed_at + lag >= since
