"""This module controls a keeper process from the arena. forkserver.py has the code that the keeper runs."""

import atexit
import contextlib
import errno
import marshal
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from arena.process import forkserver
from arena.removal import remove_tree

_NEEDED_BY_PYTHON = ("LD_", "DYLD_", "LANG", "LC_", "LOCPATH", "LOCALE_ARCHIVE")


class KeeperGone(Exception):
    """The keeper ended before its work did: the run was interrupted, or something killed it."""

    def __init__(self) -> None:
        super().__init__("the keeper of its processes was stopped")


def find_program(word: str, cwd: Path, env: Mapping[str, str]) -> str | None:
    """Return the program that a shell in `cwd` would run for `word`, or None if there is none."""
    if "/" in word:
        return word
    folders = (str(cwd.absolute() / folder) for folder in env.get("PATH", os.defpath).split(os.pathsep))
    return shutil.which(word, path=os.pathsep.join(folders))


class Child:
    """A keeper starts each child in a session of its own. `fileno()` is readable once it has exited."""

    def __init__(self, keeper: "Keeper", pid: int, exit_pipe: int) -> None:
        self.pid = pid
        self._keeper = keeper
        self._exit_pipe = exit_pipe
        self._returncode: int | None = None
        self._status_lock = threading.Lock()

    def fileno(self) -> int:
        return self._exit_pipe

    def wait(self, timeout: float | None = None) -> int | None:
        """Return the exit code, negative for a signal, or None if it still runs after `timeout` seconds."""
        if self._returncode is None:
            if self._keeper.stopped:
                raise KeeperGone
            poller = select.poll()
            poller.register(self._exit_pipe, select.POLLIN)
            milliseconds = None if timeout is None else max(timeout, 0) * 1000
            if poller.poll(milliseconds):
                self._read_status()
        return self._returncode

    def _read_status(self) -> None:
        # The pipe holds the status once. A second thread would read EOF, and take the keeper for gone.
        with self._status_lock:
            if self._returncode is None:
                status = os.read(self._exit_pipe, 16)
                if not status or self._keeper.stopped:
                    raise KeeperGone
                self._returncode = int(status)

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Send a signal to the child's process group."""
        self._keeper.ask("signal", self.pid, int(number))


class Keeper:
    """A keeper owns processes and private directories. When `close()` returns, none of them is left."""

    def __init__(self) -> None:
        self.stopped = False
        self.folders: list[Path] = []
        self._inodes: dict[Path, int] = {}
        self._replaced: set[Path] = set()
        self._exit_pipes: list[int] = []
        self._channel_lock = threading.Lock()
        self._stop_lock = threading.Lock()
        with _LOCK:
            self._groups = list(_GROUPS)
            if any(group.stopped for group in self._groups):
                raise KeeperGone
            try:
                self._channel = _FORK_SERVER.fork()
            except (EOFError, ConnectionError):
                raise KeeperGone from None
            for group in self._groups:
                group.keepers.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def make_folder(self, parent: Path, prefix: str = "arena-") -> Path:
        """Make a directory of mode 0700. It is removed after the last process, unless it was replaced."""
        path = parent.absolute() / f"{prefix}{os.urandom(4).hex()}"
        self._inodes[path] = self.ask("make_folder", str(path))
        self.folders.append(path)
        return path

    def limit_folders(self, limit: int) -> None:
        """Have the keeper kill all its processes if its directories come to hold more than `limit` bytes."""
        self.ask("limit_folders", limit)

    def has_overflowed(self) -> bool:
        """Return whether the keeper killed its processes because its directories grew too large."""
        return bool(self.ask("has_overflowed"))

    def confine(self, confinement: str, *arguments: object) -> int:
        """Have the keeper make a `Confinement`, named as "module:class". Return the keeper's pid."""
        module, _, name = confinement.partition(":")
        with _LOCK:
            _FORK_SERVER.preloaded.add(module)
        return int(self.ask("confine", module, name, *arguments))

    def ask_confinement(self, method: str, *arguments: object) -> Any:
        """Call a method of the keeper's `Confinement`, and return its data or socket. Raises OSError."""
        answer, fds = self._exchange(("ask_confinement", method, *arguments))
        return socket.socket(fileno=fds[0]) if fds else answer

    def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
        not_root: bool = False,
    ) -> Child:
        """Start a command, found on `env`'s PATH. A stream left out is /dev/null. Raises OSError.

        `not_root` is for a program that refuses to run as root, which then sees its user as `nobody`.
        That needs a confined keeper.
        """
        program = find_program(argv[0], cwd, env)
        if program is None:
            raise FileNotFoundError(errno.ENOENT, "not found on PATH", argv[0])
        null = os.open(os.devnull, os.O_RDWR)
        exit_pipe, theirs = os.pipe()
        self._exit_pipes.append(exit_pipe)
        try:
            fds = [null if fd is None else fd for fd in (stdin, stdout, stderr)]
            command = (program, list(argv), str(cwd.absolute()), dict(env), not_root and os.geteuid() == 0)
            pid = self.ask("spawn", *command, fds=[*fds, theirs])
        finally:
            os.close(null)
            os.close(theirs)
        return Child(self, pid, exit_pipe)

    def descendants(self, spare: Collection[int] = ()) -> list[int]:
        """Return the living processes below the keeper, except `spare` and those below them. Linux only."""
        return list(self.ask("descendants", list(spare)))

    def departed(self) -> list[str]:
        """Return the name of each orphan, such as a daemon, that has exited with code 0. Linux only."""
        return list(self.ask("departed"))

    def sweep(self, spare: Collection[int] = ()) -> None:
        """Kill what `descendants(spare)` lists, and wait until it is gone."""
        self.ask("sweep", list(spare))

    def ask(self, *request: object, fds: Sequence[int] = ()) -> Any:
        """Call a method in the keeper process, given by its name and arguments, and return its result."""
        return self._exchange(request, fds)[0]

    def _exchange(self, request: tuple[object, ...], fds: Sequence[int] = ()) -> tuple[Any, list[int]]:
        if self.stopped:
            raise KeeperGone
        try:
            with self._channel_lock:
                forkserver.send(self._channel, request, fds)
                reply, received = forkserver.receive(self._channel)
        except (EOFError, ConnectionError):
            raise KeeperGone from None
        ok, answer = marshal.loads(reply)
        if not ok:
            raise OSError(*answer)
        return answer, received

    def stop(self) -> None:
        """Have the keeper clean up, and wait until it has. Any thread may call this."""
        with self._stop_lock:
            if not self.stopped:
                self._replaced.update(filter(self._is_replaced, list(self.folders)))
            self.stopped = True
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
            with self._channel_lock:
                while self._channel.recv(4096):
                    pass

    def _is_replaced(self, folder: Path) -> bool:
        try:
            return folder.lstat().st_ino != self._inodes[folder]
        except OSError:
            return False

    def close(self) -> None:
        was_stopped_early = self.stopped
        self.stop()
        if was_stopped_early:
            # The thread that uses this keeper may have written on while its directories were being removed.
            for folder in set(self.folders) - self._replaced:
                with contextlib.suppress(OSError):
                    remove_tree(folder)
        with _LOCK:
            for group in self._groups:
                group.keepers.discard(self)
        self._channel.close()
        while self._exit_pipes:
            os.close(self._exit_pipes.pop())


class KeeperGroup:
    """A group holds the keepers that any thread makes while it is open, so that a run can end them all."""

    def __init__(self) -> None:
        self.keepers: set[Keeper] = set()
        self.stopped = False

    def __enter__(self) -> Self:
        with _LOCK:
            _GROUPS.append(self)
            # Start the fork server now, so that it loads while the first node does. If it cannot start, the
            # first keeper says so.
            with contextlib.suppress(OSError):
                _FORK_SERVER.ensure_started()
        return self

    def __exit__(self, *_: object) -> None:
        with _LOCK:
            _GROUPS.remove(self)

    def stop(self) -> None:
        """Stop every keeper of the group. Until the context closes, `Keeper()` raises KeeperGone."""
        with _LOCK:
            self.stopped = True
            keepers = list(self.keepers)
        for keeper in keepers:
            keeper.stop()


class _ForkServer:
    """Keepers are forked from this program, because a fork takes 2 ms where a fresh Python takes 25."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self.preloaded: set[str] = set()
        """Keepers have needed these modules so far. The fork server imports them once, before it forks."""

    def ensure_started(self) -> socket.socket:
        """Start the fork server if need be, without waiting for it, and return the channel to it."""
        if self._running is None or self._running[0].poll() is not None:
            self._running = self._start()
        return self._running[1]

    def fork(self) -> socket.socket:
        """Fork a new keeper, and return the channel to it."""
        requests = self.ensure_started()
        channel, theirs = socket.socketpair()
        with theirs:
            try:
                forkserver.send(requests, tuple(self.preloaded), [theirs.fileno()])
                # macOS discards a socket that its sender closes before it is received: wait for the receipt.
                forkserver.receive(requests)
            except BaseException:
                # A receipt left unread would be taken for the next one.
                self._running = None
                requests.close()
                channel.close()
                raise
        return channel

    def close(self) -> None:
        """Close the channel, and wait until the fork server exits, which it does after its last keeper."""
        running = self._running
        self._running = None
        if running:
            process, requests = running
            requests.close()
            process.wait()

    @staticmethod
    def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
        requests, theirs = socket.socketpair()
        with theirs:
            argv = [sys.executable, "-I", "-S", forkserver.__file__]
            # An example can read its keeper's environment in /proc, so that has none of the caller's secrets.
            env = {name: value for name, value in os.environ.items() if name.startswith(_NEEDED_BY_PYTHON)}
            process = subprocess.Popen(
                argv,
                env=env,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        return process, requests


_LOCK = threading.RLock()
_FORK_SERVER = _ForkServer()
_EVERY_KEEPER = KeeperGroup()
_GROUPS = [_EVERY_KEEPER]


@atexit.register
def stop_all_keepers() -> None:
    """End every keeper and refuse new ones. This is for a process that is about to exit."""
    _EVERY_KEEPER.stop()
    _FORK_SERVER.close()
