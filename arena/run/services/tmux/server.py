"""This module starts a private tmux server, limits how long it may take to answer, and finds stray ones."""

import contextlib
import os
import re
import select
import signal
import socket as sockets
import stat
import struct
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import libtmux
from libtmux.common import tmux_cmd

from arena.process import Child, Keeper, KeeperGone, clock, process_tree, run, scaled
from arena.run.services.lease import Root
from arena.run.services.tmux.client import NoServer, TmuxError, ask

OLDEST = (3, 2)
# A server may take this many seconds to start, or to answer one client.
PATIENCE = 20.0
LONGEST_PATH = 107 if sys.platform == "linux" else 103
# macOS's socket option for the PID of a peer has this level and this number.
_SOL_LOCAL = 0
_LOCAL_PEERPID = 2
_LISTENING = "00010000"  # A listening socket has these flags in /proc/net/unix.


class ServerProcess(Protocol):
    """A server process is either a keeper's `Child`, or one that the example started."""

    pid: int

    def wait(self, timeout: float, /) -> int | None: ...

    def kill(self, number: int = signal.SIGKILL) -> None: ...


class PrivateServer(libtmux.Server):
    """A private server is a libtmux server that knows its process, and which clients are the arena's own."""

    def __init__(
        self, keeper: Keeper, child: ServerProcess, executable: str, socket: Path, env: Mapping[str, str]
    ) -> None:
        super().__init__(socket_path=socket, tmux_bin=executable)
        self.keeper = keeper
        self.child = child
        self.executable = executable
        self.socket = socket
        self.env = env
        self.version = OLDEST
        # The log names a client after its terminal, if it has one, and libtmux's clients inherit ours.
        self.own_clients = {os.ttyname(0)} if os.isatty(0) else set()

    def cmd(self, cmd: str, *args: Any, target: str | int | None = None) -> tmux_cmd:
        with self.patience():
            return self._cmd(cmd, *args, target=target)

    def await_signal(self, channel: str) -> None:
        """Block until `channel` is signalled or the server ends."""
        self._cmd("-N", "wait-for", channel)

    def _cmd(self, cmd: str, *args: Any, target: str | int | None = None) -> tmux_cmd:
        answer = super().cmd(cmd, *args, target=target)
        self.own_clients.add(f"client-{answer.process.pid}")
        return answer

    @contextlib.contextmanager
    def patience(self) -> Iterator[None]:
        """Kill the server if the `with` block takes too long.

        That frees the client, since libtmux has no timeout.
        """
        allowed = scaled(PATIENCE)
        answered = threading.Event()
        expired = threading.Event()

        def give_up() -> None:
            if clock.wait(answered, allowed):
                return
            expired.set()
            with contextlib.suppress(KeeperGone):
                self.keeper.sweep()

        threading.Thread(target=give_up, daemon=True).start()
        try:
            yield
        finally:
            answered.set()
        if expired.is_set():
            raise NoServer(f"no answer within {allowed:g} s")

    def collect_exits(self) -> None:
        """Have the server look for dead panes. Before 3.6, a build with utempter can lose their SIGCHLD."""
        self.child.kill(signal.SIGCHLD)

    @contextlib.contextmanager
    def collecting_exits(self) -> Iterator[None]:
        """Call `collect_exits` regularly while the block runs.

        Under remain-on-exit, a pane whose SIGCHLD was lost stays open, and an example may wait on it.
        """
        done = threading.Event()

        def remind() -> None:
            with contextlib.suppress(KeeperGone):
                while not done.wait(0.1):
                    self.collect_exits()

        thread = threading.Thread(target=remind, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def start(
    root: Root, executable: str, socket: Path, config: Path, *, cwd: Path, env: Mapping[str, str]
) -> PrivateServer:
    """Start a server. Raises TmuxError unless the process that was started is the one that listens."""
    with contextlib.ExitStack() as cleanup:
        # tmux holds <socket>.lock open until it listens. Making that file a FIFO reveals when it is closed.
        lock = Path(f"{socket}.lock")
        os.mkfifo(lock, 0o600)
        cleanup.callback(lock.unlink, missing_ok=True)
        unlocked = os.open(lock, os.O_RDONLY | os.O_NONBLOCK)
        cleanup.callback(os.close, unlocked)
        errors, errors_writer = os.pipe()
        cleanup.callback(os.close, errors)
        cleanup.callback(os.close, errors_writer)
        os.set_blocking(errors, False)
        argv, observed_env = root.observed([executable, "-D", "-S", str(socket), "-f", str(config)], env)
        child = root.spawn_server(argv, cwd=cwd, env=observed_env, stderr=errors_writer)
        listener = _await_listener(child, socket, unlocked)
        if listener is None:
            _require_version(run([executable, "-V"], cwd=cwd, env=env, deadline=scaled(PATIENCE)).output)
            stderr = ""
            with contextlib.suppress(BlockingIOError):
                stderr = os.read(errors, 1000).decode(errors="replace").strip()
            status = child.wait(0)
            how = "it did not open its socket" if status is None else f"it exited with status {status}"
            raise TmuxError(f"{how}: {stderr}" if stderr else how)
    if listener != child.pid:
        raise TmuxError(
            f"process {listener} answers on its socket, not {child.pid}, which was started;"
            " a wrapper script must exec tmux"
        )
    return PrivateServer(root.keeper, child, executable, socket, env)


def configure(server: PrivateServer, *commands: list[str]) -> None:
    """Run a new server's first commands, and check its version on the way."""
    server.version = _require_version(ask(server, ["display-message", "-p", "tmux #{version}"], *commands))


def _await_listener(child: Child, socket: Path, unlocked: int) -> int | None:
    poller = select.poll()
    poller.register(unlocked, select.POLLIN)
    poller.register(child, select.POLLIN)
    until = clock.now() + scaled(PATIENCE)
    while clock.now() < until:
        # The timeout only serves a system whose FIFOs do not report the close.
        woken = poller.poll(250)
        listener = listener_pid(socket, scaled(PATIENCE))
        if listener is not None:
            return listener
        if woken:
            child.wait(0.25)
            break
    return None


def _require_version(banner: str) -> tuple[int, int]:
    """Parse and check tmux's version. A build with no number, such as OpenBSD's, counts as the oldest."""
    found = re.match(r"tmux (?:next-)?((\d+)\.(\d+)\S*)", banner)
    if not found:
        return OLDEST
    version = (int(found[2]), int(found[3]))
    if version < OLDEST:
        raise TmuxError(f"it is tmux {found[1]}, and a lend needs {OLDEST[0]}.{OLDEST[1]} or later")
    return version


def listener_pid(path: Path, linger: float = 0.0) -> int | None:
    """Ask the kernel which process listens at `path`. Return None if nothing does.

    A new tmux server starts its log only for the first client in its list, so this probe must have left the
    list by then. Closing the probe is not enough while another thread's child holds a copy of it. With
    `linger`, the probe is shut down, and the listener has that many seconds to hang up.
    """
    with sockets.socket(sockets.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(os.fspath(path))
            if sys.platform == "linux":
                peer = probe.getsockopt(sockets.SOL_SOCKET, sockets.SO_PEERCRED, 12)
            else:
                peer = probe.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID, 4)
        except OSError:
            return None
        if linger:
            probe.settimeout(min(linger, threading.TIMEOUT_MAX))
            with contextlib.suppress(OSError):
                probe.shutdown(sockets.SHUT_WR)
                probe.recv(1)
    return int(struct.unpack_from("i", peer)[0])


def default_socket(tmux_tmpdir: Path) -> Path:
    """Return the socket that a client uses when it is given neither `-L` nor `-S`."""
    return tmux_tmpdir / f"tmux-{os.getuid()}" / "default"


def stray_servers(keeper: Keeper, known: Mapping[int, str], folders: Iterable[Path]) -> list[str]:
    """Return the socket of each server that ran below `keeper` and whose PID is not in `known`.

    A server that has ended leaves its socket behind, and the keeper remembers its process name.
    """
    strays: set[str] = set()
    for folder in folders:
        strays.update(_find_sockets(folder))
    ended = sum(name.endswith(": server") for name in keeper.departed())
    living = keeper.descendants()
    for pid in living:
        if pid not in known and process_tree.name(pid).startswith("tmux"):
            strays.update(_listening_paths(pid))
    # Exclude known paths too: a pane that has not yet run its program is a fork of its server, and holds the
    # same socket.
    strays.difference_update(known.values())
    # The lent server comes first, and is the keeper's own child, so it is never among the departed.
    own_servers = list(known)[1:]
    known_to_have_ended = set(own_servers).difference(living)
    if not strays and ended > len(known_to_have_ended):
        return ["a socket of its own, and has ended"]
    return sorted(path or "an unnamed socket" for path in strays)


def _find_sockets(folder: Path) -> list[str]:
    found = []
    for parent, _, names in os.walk(folder):
        for name in names:
            path = os.path.join(parent, name)
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.lstat(path).st_mode):
                    found.append(path)
    return found


def _listening_paths(pid: int) -> list[str]:
    """Return the paths of the Unix sockets on which a process listens, on whichever network it is."""
    try:
        table = os.fsdecode(Path(f"/proc/{pid}/net/unix").read_bytes())
    except OSError:
        return []
    held = process_tree.socket_inodes(pid)
    paths = []
    for line in table.split("\n"):
        row = line.split(None, 7)
        if len(row) > 6 and row[3] == _LISTENING and row[6] in held:
            paths.append("".join(row[7:]).strip("@"))
    return paths
