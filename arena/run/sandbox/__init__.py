"""A sandbox keeps an example from changing the machine or reaching the machine's servers.

A sandbox confines a keeper, so it holds for every process that the keeper starts. It guards against
accidents, not against hostile code. `choice.py` picks the strongest one that proves to work here.
"""

import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import attrs

from arena.errors import ArenaError

_SCRATCH_MIB = 1024


class SandboxRefused(ArenaError):
    """This machine does not allow a sandbox, or a port that it needs. The message says why."""


def scratch_limit() -> int:
    """Return how many bytes an isolated example may write outside the directories that outlast it."""
    text = os.environ.get("ARENA_SCRATCH_MIB") or str(_SCRATCH_MIB)
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 2**30):
        raise ArenaError(f'ARENA_SCRATCH_MIB: expected a positive whole number, found "{text}".')
    return int(text) * 2**20


def parent_folder() -> Path:
    """Return the directory in which each lend's private directory is made.

    Symlinks are resolved, since the limit on a socket path's length applies to the real path.
    """
    chosen = os.environ.get("LIBTMUX_DOCS_ARENA_ROOT") or os.environ.get("TMPDIR") or "/tmp"
    return Path(os.path.realpath(chosen))


@attrs.frozen(kw_only=True)
class Policy:
    """A policy says what the confined processes may do, besides writing to the keeper's own directories."""

    readable: Sequence[Path] = ()
    """These paths must stay visible even if they lie in a temporary directory."""
    writable: Sequence[Path] = ()
    worktree: Path | None = None
    """Changes in this directory should seem to work, and then vanish."""
    hidden: Sequence[Path] = ()
    """These files should read as empty."""
    ports: Sequence[int] = ()
    """The lent servers listen on these fixed TCP ports."""
    own_pids: bool = True
    """If true, the processes may get process ids of their own, which differ from `Child.pid`."""


class Sandbox(Protocol):
    """A sandbox confines one keeper. Subclass this to inherit the behaviour of a sandbox with no mounts."""

    name: str
    """Records and reports call the sandbox by this name."""
    has_own_network: bool = False
    has_own_view: bool = False
    """If true, the sandbox has its own temporary directories and can hide files."""
    is_worktree_writable: bool = False
    weakness: str = ""
    """This sentence tells the user what the sandbox cannot stop on this kernel."""

    def reset(self) -> None:
        """Discard the writes to the worktree and to temporary directories, for processes that start later."""
        return

    def close(self) -> None:
        """End the processes that hold fixed ports, and let another lend have those ports."""
        return

    def is_untouched(self) -> bool:
        """Return whether the processes have left nothing behind, except in the directories that last."""
        return False

    def list_refused(self) -> list[str]:
        """Return the paths that the sandbox kept the processes from changing, in ways that no tracer sees."""
        return []

    def copy_folder(self, source: Path, target: Path) -> None:
        """Give the processes a copy of `source` at `target`, which lies in a directory of the keeper."""
        import shutil

        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)

    def link(self, path: Path, target: Path) -> None:
        """Make a symlink in a temporary directory such as /run, if the sandbox has its own."""
        return

    def make_socket(self, family: int) -> socket.socket:
        """Return a TCP socket on the processes' network."""
        return socket.socket(family)

    def tap(self, port: int, *, accepted_only: bool) -> list[socket.socket]:
        """Return sockets from which one byte can be read for each later connection to a local `port`."""
        raise SandboxRefused(f"connections to port {port} cannot be counted without a sandbox")
