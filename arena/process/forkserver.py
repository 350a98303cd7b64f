"""This small single-threaded program forks a keeper process for each `Keeper` that the arena makes.

A keeper is a subreaper in its own session, so every process that it starts stays below it, however that
process detaches. When its channel closes, as it does after kill -9 of the supervisor too, it kills them all,
and only then removes its directories: a surviving tmux client would fall back to the user's own server.

This file runs as a script under `python -I -S`, so it can import no third-party package. The first lend
waits for it to start, so it avoids the slow modules of the standard library too, such as `typing` and `re`.
"""

import collections
import contextlib
import importlib
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import time
import types
from collections.abc import Sequence


def _import_alone(name: str) -> types.ModuleType:
    """Import a module of the arena without running the `__init__.py` of its packages, which need others."""
    top = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    parts = name.split(".")
    for depth in range(1, len(parts)):
        package = types.ModuleType(".".join(parts[:depth]))
        package.__path__ = [os.path.join(top, *parts[:depth])]
        sys.modules.setdefault(package.__name__, package)
    return importlib.import_module(name)


if __name__ == "__main__":
    _import_alone("arena.process.confinement")

from arena.process import confinement, process_tree, syscalls  # noqa: E402
from arena.removal import remove_tree  # noqa: E402

_SECONDS_BETWEEN_SIZE_CHECKS = 0.25
_PR_SET_CHILD_SUBREAPER = 36
# The keeper handles these signals, so a child gets their default actions even if the arena was started with
# them ignored.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_HEADER_BYTES = 4


def send(channel: socket.socket, message: tuple[object, ...], fds: Sequence[int] = ()) -> None:
    """Send one message, which consists of a length, a marshalled value and file descriptors."""
    body = marshal.dumps(message)  # type: ignore[arg-type]
    data = len(body).to_bytes(_HEADER_BYTES) + body
    sent = socket.send_fds(channel, [data], fds) if fds else 0
    if sent < len(data):
        channel.sendall(data[sent:])


def receive(channel: socket.socket) -> tuple[bytes, list[int]]:
    """Return one marshalled message and its descriptors. Raise EOFError if the other side has gone."""
    header, fds, _, _ = socket.recv_fds(channel, _HEADER_BYTES, 8)
    for fd in fds:
        os.set_inheritable(fd, False)
    if not header:
        raise EOFError
    header += _receive_exactly(channel, _HEADER_BYTES - len(header))
    return _receive_exactly(channel, int.from_bytes(header)), fds


def _receive_exactly(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = channel.recv(size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data


class _KeeperProcess:
    """This is the keeper itself. Each request on `channel` names one of its methods to call."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.exit_pipes: dict[int, int] = {}
        """Each unreaped child's pid maps to the pipe on which its exit code is to be written."""
        self.groups: set[int] = set()
        self.folders: list[tuple[str, os.stat_result]] = []
        self.departed_names: collections.Counter[str] = collections.Counter()
        self.stopping = False
        self.confinement = confinement.Confinement()
        self.folder_limit = 0
        self.next_size_check = 0.0
        self.overflowed = False
        self.wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        os.setsid()
        if sys.platform == "linux":
            syscalls.call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: setattr(self, "stopping", True))

    def serve(self) -> None:
        try:
            with contextlib.suppress(EOFError, ConnectionError):
                while not self.stopping:
                    self.handle_next_event()
        finally:
            self.stopping = True
            self.sweep([])
            for path, status_when_made in self.folders:
                with contextlib.suppress(OSError):
                    if os.path.samestat(os.lstat(path), status_when_made):
                        remove_tree(path)
            # The supervisor waits for the channel to close, and so need not wait for Python to shut down.
            self.channel.close()

    def handle_next_event(self) -> None:
        """Wait for a signal or a request, and deal with it."""
        awaited = [self.channel.fileno(), self.wakeups, *self.confinement.requests]
        timeout = _SECONDS_BETWEEN_SIZE_CHECKS if self.folder_limit else None
        ready = select.select(awaited, [], [], timeout)[0]
        if self.wakeups in ready:
            os.read(self.wakeups, 4096)
            self.reap()
        for fd in set(ready).intersection(self.confinement.requests):
            self.confinement.serve(fd)
        if self.channel.fileno() in ready:
            self.answer_request()
        if self.folder_limit and time.monotonic() >= self.next_size_check:
            self.check_size()

    def check_size(self) -> None:
        started = time.monotonic()
        if confinement.exceeds([path for path, _ in self.folders], self.folder_limit):
            self.overflowed = True
            self.sweep([])
        # Large directories are measured less often, so that this takes a twentieth of the time at most.
        self.next_size_check = started + max(_SECONDS_BETWEEN_SIZE_CHECKS, 20 * (time.monotonic() - started))

    def answer_request(self) -> None:
        body, fds = receive(self.channel)
        request, *arguments = marshal.loads(body)
        try:
            reply = (True, getattr(self, request)(*arguments, *fds))
        except OSError as error:
            reply = (False, (error.errno, error.strerror, error.filename))
        except (ValueError, subprocess.SubprocessError) as error:
            reply = (False, (0, str(error), None))
        for fd in fds:
            os.close(fd)
        if isinstance(reply[1], socket.socket):
            with reply[1] as new_socket:
                send(self.channel, (True, None), [new_socket.fileno()])
        else:
            send(self.channel, reply)

    def limit_folders(self, limit: int) -> None:
        self.folder_limit = limit
        self.next_size_check = time.monotonic() + _SECONDS_BETWEEN_SIZE_CHECKS

    def has_overflowed(self) -> bool:
        return self.overflowed

    def confine(self, module: str, name: str, *arguments: object) -> int:
        self.confinement = getattr(_import_alone(module), name)(*arguments)
        return os.getpid()

    def ask_confinement(self, method: str, *arguments: object) -> object:
        return getattr(self.confinement, method)(*arguments)

    def make_folder(self, path: str) -> int:
        """Make a private directory, and return its inode number."""
        os.mkdir(path, 0o700)
        os.chmod(path, 0o700)
        status = os.lstat(path)
        self.folders.append((path, status))
        self.confinement.add_folder(path)
        return status.st_ino

    def spawn(
        self, program: str, argv: list[str], cwd: str, env: dict[str, str], as_nobody: bool, *fds: int
    ) -> int:
        stdin, stdout, stderr, exit_pipe = fds
        with self.confinement.spawning(as_nobody) as restrict:
            os.chdir(cwd)
            # posix_spawn would start no session in a Python built for old systems, such as conda's.
            process = subprocess.Popen(
                argv,
                executable=program,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=restrict,
            )
        process.returncode = 0  # Otherwise Popen would reap it, and `reap` would miss its status.
        self.exit_pipes[process.pid] = os.dup(exit_pipe)
        self.groups.add(process.pid)
        return process.pid

    def signal(self, pid: int, number: int) -> None:
        # Once a child is reaped, its pid may belong to another process.
        if pid in self.exit_pipes:
            with contextlib.suppress(OSError):
                os.killpg(pid, number)

    def descendants(self, spare: list[int]) -> list[int]:
        self.reap()
        return [pid for pid in process_tree.descendants(os.getpid(), spare) if pid != self.protected_pid]

    @property
    def protected_pid(self) -> int:
        """The init process of the pid namespace is spared until the keeper stops. 0 stands for no process."""
        return 0 if self.stopping else self.confinement.init_pid

    def departed(self) -> list[str]:
        self.reap()
        return list(self.departed_names.elements())

    def sweep(self, spare: list[int]) -> None:
        """Kill the processes below the keeper, except `spare` and their descendants, until none is left.

        Each death hands this process the orphans, and a SIGCHLD.
        """
        if sys.platform != "linux":
            for group in self.groups.difference(spare):
                with contextlib.suppress(OSError):
                    os.killpg(group, signal.SIGKILL)
            self.groups.intersection_update(spare)
        while True:
            has_children = self.reap()
            # Kill parents first: a script that saw its child die would go on to its next line.
            below = dict.fromkeys([*self.exit_pipes, *process_tree.descendants(os.getpid(), spare)])
            living = [pid for pid in below if pid not in spare and pid != self.protected_pid]
            # A scan can miss a process that is changing parents; the kernel's own count cannot.
            if not living and (spare or self.protected_pid or not has_children):
                return
            killable = [pid for pid in living if _kill(pid)]
            if living and not killable:
                return
            # No SIGCHLD comes for an orphan that the pid namespace's init process has adopted.
            if select.select([self.wakeups], [], [], 0.001 if self.protected_pid else 0.1)[0]:
                os.read(self.wakeups, 4096)

    def reap(self) -> bool:
        """Report the exit code of each child that has exited, and return whether any children remain."""
        while True:
            try:
                pid, status = self.reap_one()
            except ChildProcessError:
                return False
            if not pid:
                return True
            pipe = self.exit_pipes.pop(pid, None)
            if pipe is not None:
                # A child killed in the last sweep gets no exit code. Closing its pipe with nothing written
                # says that the keeper has gone.
                if not self.stopping:
                    with contextlib.suppress(BrokenPipeError):
                        os.write(pipe, b"%d" % os.waitstatus_to_exitcode(status))
                os.close(pipe)

    def reap_one(self) -> tuple[int, int]:
        """Reap one child, and return its pid and wait status. The pid is 0 if none has exited."""
        if sys.platform != "linux":
            return os.waitpid(-1, os.WNOHANG)
        # Look before reaping: a process has its name only until then.
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return 0, 0
        if ended.si_pid not in self.exit_pipes and ended.si_status == 0:
            self.departed_names[process_tree.name(ended.si_pid)] += 1
        return os.waitpid(ended.si_pid, 0)


def _kill(pid: int) -> bool:
    """Kill a process. Return False if that is not permitted."""
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:
        return False
    except ProcessLookupError:
        pass
    return True


def _main() -> None:
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            modules, (channel,) = receive(requests)
            send(requests, ())  # This is the receipt.
            for module in marshal.loads(modules):
                _import_alone(module)
            if os.fork() == 0:
                try:
                    requests.close()
                    _KeeperProcess(socket.socket(fileno=channel)).serve()
                except Exception:
                    sys.excepthook(*sys.exc_info())
                finally:
                    os._exit(0)
            os.close(channel)
    # A keeper closes its channel just before it exits. With SIGCHLD ignored, this waits for all of them.
    with contextlib.suppress(ChildProcessError):
        os.wait()


if __name__ == "__main__":
    _main()
    os._exit(0)  # The arena waits for this exit, and there is nothing to take down.
