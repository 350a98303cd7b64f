"""Landlock and seccomp for a keeper's processes, where the kernel refuses them namespaces."""

import contextlib
import errno
import os
import socket
from collections.abc import Callable, Iterator

from arena.process.confinement import Confinement
from arena.process.syscalls import call
from arena.run.sandbox.in_keeper import rulesets, seccomp
from arena.run.sandbox.in_keeper.firewall import Firewall
from arena.run.sandbox.in_keeper.rulesets import Ruleset

_PR_SET_NO_NEW_PRIVS = 38
_NOBODY = 65534
# Panes need terminals. PostgreSQL and Python's multiprocessing need shared memory.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")


class Landlock(Confinement):
    """Restricts writes in each process that starts, since the keeper must still remove its folders."""

    def __init__(self, own_folders: list[str], writable: list[str], lent_ports: list[int]) -> None:
        version = rulesets.abi_version()
        if version < rulesets.ABI_WITH_MOVE:
            raise OSError(errno.ENOSYS, "Landlock is too old before Linux 5.19")
        rights = rulesets.WRITE_FILE | rulesets.CHANGE_FOLDER | rulesets.MOVE
        if version >= rulesets.ABI_WITH_TRUNCATE:
            rights |= rulesets.TRUNCATE
        self._writes = Ruleset(rights)
        for path in filter(os.path.exists, (*_DEVICES, *own_folders, *writable)):
            self._writes.allow(path)
        self._own_folders = own_folders
        self._socket_folders = [os.path.realpath(path) for path in (*own_folders, *writable)]
        self._firewall = Firewall(lent_ports, self._socket_folders)
        call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if version >= rulesets.ABI_WITH_SCOPES:
            _confine_signals()
        self.requests = [seccomp.install_filter()]

    def serve(self) -> None:
        seccomp.answer_request(self.requests[0], self._firewall.judge)

    def tap(self, port: int, accepted_only: bool) -> socket.socket:
        return self._firewall.tap(port, accepted_only)

    def add_folder(self, path: str) -> None:
        self._writes.allow(path)
        self._own_folders.append(path)
        self._socket_folders.append(os.path.realpath(path))

    @contextlib.contextmanager
    def spawning(self, as_nobody: bool) -> Iterator[Callable[[], None]]:
        if as_nobody:
            self._give_folders_to_nobody()
            yield self._restrict_as_nobody
        else:
            yield self._writes.enforce

    def _give_folders_to_nobody(self) -> None:
        for top in self._own_folders:
            for folder, _, files in os.walk(top):
                for name in (".", *files):
                    # A server that is already running may remove a file at any moment.
                    with contextlib.suppress(FileNotFoundError):
                        os.lchown(os.path.join(folder, name), _NOBODY, _NOBODY)

    def _restrict_as_nobody(self) -> None:
        self._writes.enforce()
        os.setgroups([])
        os.setgid(_NOBODY)
        os.setuid(_NOBODY)


def _confine_signals() -> None:
    """Let the keeper and its descendants signal only each other."""
    # Every ruleset denies moves between folders unless it grants them.
    ruleset = Ruleset(rulesets.MOVE, scopes=rulesets.SCOPE_SIGNALS)
    ruleset.allow("/")
    ruleset.enforce()
