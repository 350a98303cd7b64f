"""This module gives a keeper's processes their own network, process ids and view of the files."""

import contextlib
import fcntl
import os
import signal
import socket
import struct
from collections.abc import Callable, Iterator

from arena.process.confinement import Confinement
from arena.process.syscalls import call
from arena.run.sandbox.in_keeper.rulesets import SCOPE_SIGNALS, Ruleset
from arena.run.sandbox.in_keeper.view import NEW_MOUNTS, Mount, View

_NEW_IPC, _NEW_USERS, _NEW_PIDS, _NEW_NETWORK = 1 << 27, 1 << 28, 1 << 29, 1 << 30
_MS_NOSUID_NODEV_NOEXEC = 0xE
_PR_SET_PDEATHSIG, _PR_CAPBSET_DROP, _CAP_SYS_ADMIN = 1, 24, 21
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_NOBODY = 65534
# Root may write to these paths from any namespace, and they control the whole machine.
_KERNEL_CONTROLS = ("/proc/sys", "/proc/sysrq-trigger")


class Namespaces(Confinement):
    """This confinement is made of Linux namespaces, in two steps: `__init__` and then `build`.

    The ids are mapped in between, since only a process outside may map more user ids than its own.
    """

    def __init__(self, own_pids: bool) -> None:
        self._own_pids = own_pids
        self._foreign_sockets = _list_socket_files()
        flags = _NEW_USERS | _NEW_NETWORK | _NEW_IPC | NEW_MOUNTS
        if own_pids:
            flags |= _NEW_PIDS
        call("unshare", flags)

    def build(
        self,
        temporary: list[str],
        readable: list[str],
        worktree: str | None,
        writable: list[str],
        hidden: list[str],
        scratch_limit: int,
    ) -> bool:
        """Finish the namespaces once their ids are mapped. Return whether the worktree is copy-on-write."""
        _start_loopback()
        self._view = view = View(temporary, scratch_limit)
        for path in readable:
            view.show(path, Mount.READ_ONLY)
        if worktree:
            view.show(worktree, Mount.COPY_ON_WRITE)
        for path in writable:
            view.show(path, Mount.WRITABLE)
        view.hide([*hidden, *self._foreign_sockets])
        self._confine_processes()
        # Root keeps its rights over files, but cannot undo a mount.
        call("prctl", _PR_CAPBSET_DROP, _CAP_SYS_ADMIN, 0, 0, 0)
        self._pristine = view.count_scratch_files()
        return worktree is not None and view.is_copy_on_write(worktree)

    def reset(self) -> None:
        self._view.reset()

    def is_untouched(self) -> bool:
        """Return whether no packet was sent and no scratch file was left.

        Even a closed connection counts, since it keeps its port for a minute.
        """
        with open("/proc/self/net/dev") as interfaces:
            has_sent = any(line.split()[0] == "lo:" and line.split()[1] != "0" for line in interfaces)
        return not has_sent and self._view.count_scratch_files() == self._pristine

    def overlay(self, source: str, target: str) -> None:
        self._view.overlay(source, target)

    def link(self, path: str, target: str) -> None:
        self._view.link(path, target)

    def make_socket(self, family: int, kind: int, protocol: int) -> socket.socket:
        return socket.socket(family, kind, protocol)

    def add_folder(self, path: str) -> None:
        self._view.show(path, Mount.WRITABLE)

    @contextlib.contextmanager
    def spawning(self, as_nobody: bool) -> Iterator[Callable[[], None] | None]:
        with self._view.entered():
            yield _appear_as_nobody if as_nobody else None

    def _confine_processes(self) -> None:
        self._view.bind("/proc", "/proc", writable=True)
        if self._own_pids:
            self.init_pid = self._start_init()
        else:
            # From Linux 6.12, this lets the keeper and its descendants signal only each other.
            with contextlib.suppress(OSError):
                Ruleset(scopes=SCOPE_SIGNALS).enforce()
        if os.geteuid() == 0:
            for path in filter(os.path.exists, _KERNEL_CONTROLS):
                self._view.bind(path, path, writable=False)

    def _start_init(self) -> int:
        """Start the init process of the new PID namespace, which adopts orphans. Only it can mount /proc."""
        failure, report = os.pipe()
        pid = os.fork()
        if pid:
            os.close(report)
            with open(failure, "rb") as pipe:
                code = int(pipe.read() or 0)
            if code:
                raise OSError(code, os.strerror(code), "mount /proc")
            return pid
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            with self._view.entered():
                call("mount", "proc", "/proc", "proc", _MS_NOSUID_NODEV_NOEXEC, None)
            os.closerange(3, 1024)
            while True:
                signal.pause()
        except OSError as error:
            os.write(report, b"%d" % (error.errno or 1))
        finally:
            os._exit(1)


def _start_loopback() -> None:
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with contextlib.suppress(OSError):
        _write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")


def _appear_as_nobody() -> None:
    """Appear as `nobody`, and as the owner of root's files, for a program that refuses to run as root."""
    uid, gid = os.geteuid(), os.getegid()
    call("unshare", _NEW_USERS)
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"{_NOBODY} {uid} 1")
    _write("/proc/self/gid_map", f"{_NOBODY} {gid} 1")


def _list_socket_files() -> set[str]:
    """Return the real paths of the Unix sockets that are bound on this machine's network."""
    paths = set()
    with open("/proc/net/unix", "rb") as table:
        for line in table:
            fields = line.rstrip(b"\n").split(None, 7)
            if len(fields) == 8 and fields[7].startswith(b"/"):
                paths.add(os.fsdecode(fields[7]))
    return {os.path.realpath(path) for path in paths if not os.path.isfile(path) and not os.path.isdir(path)}


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())
