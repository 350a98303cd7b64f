"""This module defines the hooks by which a sandbox restricts a keeper's processes. It runs in the keeper."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence


class Confinement:
    """This base class restricts nothing. A sandbox has its keeper load a subclass, with `Keeper.confine`."""

    init_pid = 0
    """If the confinement has a process of its own, this is its pid. It lives until the keeper stops."""
    requests: Sequence[int] = ()
    """These file descriptors become readable when `serve` has work to do."""

    def serve(self, fd: int) -> None:
        """Answer one request of a confined process, on one of `requests`."""

    def add_folder(self, path: str) -> None:
        """Let the processes write in a directory that the keeper has just made."""

    @contextlib.contextmanager
    def spawning(self, as_nobody: bool) -> Iterator[Callable[[], None] | None]:
        """Surround the start of a process, and yield a function to call in it before it executes."""
        yield None


def exceeds(folders: Sequence[str], limit: int) -> bool:
    """Return whether the files below `folders` take up more than `limit` bytes of their disks."""
    total = 0
    pending = list(folders)
    while pending and total <= limit:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                total += entry.stat(follow_symlinks=False).st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return total > limit
