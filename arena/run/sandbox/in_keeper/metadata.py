"""This module decides which files' mode, owner and times a process may change.

Landlock has no access rights for these changes.
"""

import contextlib
import errno
import os
from collections.abc import Collection
from typing import NamedTuple

from arena.run.sandbox.in_keeper.seccomp import PendingCall

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_PATH_MAX = 4096


class _Signature(NamedTuple):
    """A signature gives the positions of a system call's arguments."""

    fd: int | None = None
    path: int | None = None
    flags: int | None = None
    follows_links: bool = True


CALLS = {
    "chmod": _Signature(path=0),
    "chown": _Signature(path=0),
    "utime": _Signature(path=0),
    "utimes": _Signature(path=0),
    "lchown": _Signature(path=0, follows_links=False),
    "fchmod": _Signature(fd=0),
    "fchown": _Signature(fd=0),
    "fchmodat": _Signature(fd=0, path=1),
    "futimesat": _Signature(fd=0, path=1),
    "fchmodat2": _Signature(fd=0, path=1, flags=3),
    "utimensat": _Signature(fd=0, path=1, flags=3),
    "fchownat": _Signature(fd=0, path=1, flags=4),
}


class MetadataGuard:
    """The guard allows changes in and below `writable`, and remembers the paths that it refused."""

    def __init__(self, writable: Collection[str]) -> None:
        self._writable = writable
        self.refused: set[str] = set()

    def judge(self, request: PendingCall) -> int:
        """Return EACCES, or 0 to let the call go on."""
        # The keeper can inspect every process except a server that runs as `nobody`, which owns none of the
        # user's files.
        with contextlib.suppress(OSError, OverflowError):
            path = _find_target(request, CALLS[request.call])
            is_writable = any(f"{path}/".startswith(f"{folder}/") for folder in self._writable)
            if not is_writable and os.path.lexists(path):
                self.refused.add(path)
                return errno.EACCES
        return 0


def _find_target(request: PendingCall, signature: _Signature) -> str:
    """Return the real path of the file that a call would change."""
    process = f"/proc/{request.pid}"
    start = f"{process}/cwd"
    if signature.fd is not None and request.integer(signature.fd) != _AT_FDCWD:
        start = f"{process}/fd/{request.integer(signature.fd)}"
    name = ""
    if signature.path is not None and request.arguments[signature.path]:
        name = os.fsdecode(request.read(signature.path, _PATH_MAX).partition(b"\0")[0])
    path = os.path.join(start, name.replace("/proc/self/", f"{process}/"))
    flags = 0 if signature.flags is None else request.integer(signature.flags)
    if not name or (signature.follows_links and not flags & _AT_SYMLINK_NOFOLLOW):
        return os.path.realpath(path)
    folder, last = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), last))
