"""The supervisor's handle on a keeper process. nursery.py has the other side."""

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

from arena.process import wire


class KeeperGone(Exception):
    """The keeper ended before its work did: the run was interrupted, or something killed it."""

    def __init__(self) -> None:
        super().__init__("the keeper of its processes was stopped")


def find_program(word: str, cwd: Path, env: Mapping[str, str]) -> str | None:
    """What a shell in `cwd` would run for `word`."""
    if "/" in word:
        return word
    folders = (str(cwd.absolute() / folder) for folder in env.get("PATH", os.defpath).split(os.pathsep))
    return shutil.which(word, path=os.pathsep.join(folders))


class Child:
    """A process that a keeper started, in a session of its own. `fileno()` is readable once it has exited."""

    def __init__(self, keeper: "Keeper", pid: int, exit_pipe: int) -> None:
        self.pid = pid
        self._keeper = keeper
        self._exit_pipe = exit_pipe
        self._returncode: int | None = None
        self._reading = threading.Lock()

    def fileno(self) -> int:
        return self._exit_pipe

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit status (negative for a signal), or None if it still runs after `timeout` seconds."""
        if self._returncode is None:
            if self._keeper.stopped:
                raise KeeperGone
            poller = select.poll()
            poller.register(self._exit_pipe, select.POLLIN)
            if poller.poll(None if timeout is None else max(timeout, 0) * 1000):
                self._take_status()
        return self._returncode

    def _take_status(self) -> None:
        # The pipe holds it once: a second thread would read the bare close, and take the keeper for gone.
        with self._reading:
            if self._returncode is None:
                status = os.read(self._exit_pipe, 16)
                if not status or self._keeper.stopped:
                    raise KeeperGone
                self._returncode = int(status)

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Signal its process group."""
        self._keeper.ask("signal", self.pid, int(number))


class Keeper:
    """Owns processes and private folders. When `close()` returns, none of them is left."""

    def __init__(self) -> None:
        self.stopped = False
        self._exit_pipes: list[int] = []
        self._asking = threading.Lock()
        self._channel, theirs = socket.socketpair()
        with theirs:
            _NURSERY.adopt(self, theirs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def make_folder(self, parent: Path, prefix: str = "arena-") -> Path:
        """A new folder of mode 0700, removed after the last process if it is still the same folder."""
        path = parent.absolute() / f"{prefix}{os.urandom(4).hex()}"
        self.ask("make_folder", str(path))
        return path

    def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
    ) -> Child:
        """Start a command, found on `env`'s PATH. A stream left out is /dev/null. Raises OSError."""
        program = find_program(argv[0], cwd, env)
        if program is None:
            raise FileNotFoundError(errno.ENOENT, "not found on PATH", argv[0])
        null = os.open(os.devnull, os.O_RDWR)
        exit_pipe, theirs = os.pipe()
        self._exit_pipes.append(exit_pipe)
        try:
            fds = [null if fd is None else fd for fd in (stdin, stdout, stderr)]
            pid = self.ask("spawn", program, list(argv), str(cwd.absolute()), dict(env), fds=[*fds, theirs])
        finally:
            os.close(null)
            os.close(theirs)
        return Child(self, pid, exit_pipe)

    def descendants(self, spare: Collection[int] = ()) -> list[int]:
        """Every living process below the keeper, but for `spare` and those below them. Linux only."""
        return list(self.ask("descendants", list(spare)))

    def departed(self) -> list[str]:
        """The names of the orphans, such as daemons, that have exited with status 0. Linux only."""
        return list(self.ask("departed"))

    def sweep(self, spare: Collection[int] = ()) -> None:
        """Kill what `descendants(spare)` lists, and wait until it is gone."""
        self.ask("sweep", list(spare))

    def ask(self, *request: object, fds: Sequence[int] = ()) -> Any:
        if self.stopped:
            raise KeeperGone
        try:
            with self._asking:
                wire.send(self._channel, request, fds)
                ok, answer = marshal.loads(wire.receive(self._channel)[0])
        except (EOFError, ConnectionError):
            raise KeeperGone from None
        if not ok:
            raise OSError(*answer)
        return answer

    def stop(self) -> None:
        """Have the keeper clean up, and wait until it has. Any thread may call this."""
        self.stopped = True
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
            with self._asking:
                while self._channel.recv(4096):
                    pass

    def close(self) -> None:
        self.stop()
        _NURSERY.release(self)
        self._channel.close()
        while self._exit_pipes:
            os.close(self._exit_pipes.pop())


class _Nursery:
    """The program that keepers are forked from: a fork takes 2 ms where a fresh Python takes 25."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._keepers: set[Keeper] = set()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._closed = False

    def adopt(self, keeper: Keeper, channel: socket.socket) -> None:
        with self._lock:
            wire.send(self.requests(), (), [channel.fileno()])
            self._keepers.add(keeper)

    def requests(self) -> socket.socket:
        """Its socket. It is started if need be, and not waited for."""
        with self._lock:
            if self._closed:
                raise KeeperGone
            if self._running is None or self._running[0].poll() is not None:
                self._running = self._start()
            return self._running[1]

    def release(self, keeper: Keeper) -> None:
        with self._lock:
            self._keepers.discard(keeper)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            keepers = list(self._keepers)
            running, self._running = self._running, None
        for keeper in keepers:
            keeper.stop()
        if running:
            running[1].close()
            running[0].wait()

    @staticmethod
    def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
        requests, theirs = socket.socketpair()
        with theirs:
            argv = [sys.executable, "-I", "-S", str(Path(__file__).with_name("nursery.py"))]
            process = subprocess.Popen(
                argv, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, cwd="/", start_new_session=True
            )
        return process, requests


_NURSERY = _Nursery()


def start_nursery() -> None:
    """Spare the first keeper the wait for a fresh Python."""
    _NURSERY.requests()


@atexit.register
def stop_all_keepers() -> None:
    """End every keeper's processes and refuse new keepers: for a process that is about to exit."""
    _NURSERY.close()
