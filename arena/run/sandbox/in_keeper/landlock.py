"""This module confines a keeper's processes with Landlock and seccomp, where namespaces are refused."""

import contextlib
import errno
import functools
import os
import socket
from collections.abc import Callable, Iterator

from arena.process.confinement import Confinement
from arena.process.syscalls import call
from arena.run.sandbox.in_keeper import rulesets, seccomp
from arena.run.sandbox.in_keeper.firewall import Firewall
from arena.run.sandbox.in_keeper.metadata import MetadataGuard
from arena.run.sandbox.in_keeper.rulesets import Ruleset

_PR_SET_NO_NEW_PRIVS = 38
_NOBODY = 65534
# Panes need terminals. PostgreSQL and Python's multiprocessing need shared memory.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx")
_SHARED_FOLDERS = ("/dev/pts", "/dev/shm")


class Landlock(Confinement):
    """This confinement restricts each process as it starts, and not the keeper itself.

    The keeper must stay free to remove its directories and to answer requests.
    """

    def __init__(self, own_folders: list[str], writable: list[str], lent_ports: list[int]) -> None:
        version = rulesets.abi_version()
        if version < rulesets.ABI_WITH_MOVE:
            raise OSError(errno.ENOSYS, "Landlock is too old before Linux 5.19")
        rights = rulesets.WRITE_FILE | rulesets.CHANGE_FOLDER | rulesets.MOVE
        if version >= rulesets.ABI_WITH_TRUNCATE:
            rights |= rulesets.TRUNCATE
        self._writes = Ruleset(rights)
        for path in filter(os.path.exists, (*_DEVICES, *_SHARED_FOLDERS, *own_folders, *writable)):
            self._writes.allow(path)
        self._own_folders = own_folders
        self._writable = [os.path.realpath(path) for path in (*own_folders, *writable)]
        self._writable += _SHARED_FOLDERS
        self._firewall = Firewall(lent_ports, self._writable)
        self._metadata = MetadataGuard(self._writable)
        call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if version >= rulesets.ABI_WITH_SCOPES:
            _confine_signals()
        self.requests: list[int] = []

    def serve(self, fd: int) -> None:
        if seccomp.has_request(fd):
            seccomp.answer_request(fd, self._judge)
        else:
            # The last process under that filter has ended.
            self.requests.remove(fd)
            os.close(fd)

    def list_refused(self) -> list[str]:
        return sorted(self._metadata.refused)

    def tap(self, port: int, accepted_only: bool) -> socket.socket:
        return self._firewall.tap(port, accepted_only)

    def add_folder(self, path: str) -> None:
        self._writes.allow(path)
        self._own_folders.append(path)
        self._writable.append(os.path.realpath(path))

    @contextlib.contextmanager
    def spawning(self, as_nobody: bool) -> Iterator[Callable[[], None]]:
        if as_nobody:
            self._give_folders_to_nobody()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            yield functools.partial(self._restrict, theirs, as_nobody)
            _, (requests,), _, _ = socket.recv_fds(ours, 1, 1)
        os.set_inheritable(requests, False)
        self.requests.append(requests)

    def _restrict(self, keeper: socket.socket, as_nobody: bool) -> None:
        """Confine this new process, and send the keeper the descriptor on which its requests arrive."""
        self._writes.enforce()
        if as_nobody:
            os.setgroups([])
            os.setgid(_NOBODY)
            os.setuid(_NOBODY)
        socket.send_fds(keeper, [b"."], [seccomp.install_filter()])

    def _judge(self, request: seccomp.PendingCall) -> int:
        guard = self._firewall if request.call == "connect" else self._metadata
        return guard.judge(request)

    def _give_folders_to_nobody(self) -> None:
        for top in self._own_folders:
            for folder, _, files in os.walk(top):
                for name in (".", *files):
                    # A server that is already running may remove a file at any moment.
                    with contextlib.suppress(FileNotFoundError):
                        os.lchown(os.path.join(folder, name), _NOBODY, _NOBODY)


def _confine_signals() -> None:
    """Let the keeper and its descendants signal only each other."""
    # Every ruleset denies moves between directories unless it grants them.
    ruleset = Ruleset(rulesets.MOVE, scopes=rulesets.SCOPE_SIGNALS)
    ruleset.allow("/")
    ruleset.enforce()
