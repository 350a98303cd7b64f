"""Sockets that the arena itself puts in an example's way: to count its connections, or to answer them."""

import contextlib
import ctypes
import os
import selectors
import socket
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

from arena.process import Keeper, clock, scaled

_LOOPBACKS = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_SYN, _ACK = 0x02, 0x10
_SO_ATTACH_FILTER = 26
_REFUSALS = 4


class Connections:
    """Counts the TCP connections to one port of an isolated network: all that are tried, or those accepted.

    The kernel copies their opening packets to a raw socket, so nothing stands between client and server.
    """

    def __init__(self, keeper: Keeper, port: int, *, accepted: bool) -> None:
        self.sockets = list(_both_families(keeper, socket.SOCK_RAW, socket.IPPROTO_TCP))
        self._seen = 0
        self._counting = threading.Lock()
        for raw in self.sockets:
            # A classic BPF program. An IPv6 packet arrives without its IP header.
            steps = [
                (0xB1 if raw.family == socket.AF_INET else 0x01, 0, 0, 0),  # Find the TCP header.
                (0x48, 0, 0, 0 if accepted else 2),  # Load the source or the destination port.
                (0x15, 0, 4, port),
                (0x50, 0, 0, 13),  # Load the flags.
                (0x54, 0, 0, _SYN | _ACK),
                (0x15, 0, 1, _SYN | _ACK if accepted else _SYN),
                (0x06, 0, 0, 1),  # Keep one byte of it.
                (0x06, 0, 0, 0),  # Drop it.
            ]
            program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
            raw.setsockopt(
                socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program))
            )
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        # Forget what came before the filter.
        self.count()
        self._seen = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for raw in self.sockets:
            raw.close()

    def count(self) -> int:
        """How many so far. Past a few hundred since the last call, the kernel may drop some."""
        with self._counting:
            for raw in self.sockets:
                with contextlib.suppress(BlockingIOError):
                    while raw.recv(1, socket.MSG_DONTWAIT):
                        self._seen += 1
            return self._seen


def _both_families(keeper: Keeper, kind: int, protocol: int = 0) -> Iterator[socket.socket]:
    """One for IPv4, and one for IPv6 where the machine has it."""
    yield keeper.make_socket(socket.AF_INET, kind, protocol)
    with contextlib.suppress(OSError):
        yield keeper.make_socket(socket.AF_INET6, kind, protocol)


def bound_to(keeper: Keeper, port: int) -> Iterator[socket.socket]:
    """Sockets at `port` of each address of an isolated loopback."""
    for each in _both_families(keeper, socket.SOCK_STREAM):
        each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            each.bind((_LOOPBACKS[each.family], port))
        except OSError:
            each.close()
        else:
            yield each


def bound_at(path: Path) -> socket.socket:
    bound = socket.socket(socket.AF_UNIX)
    try:
        bound.bind(os.fspath(path))
    except OSError:
        bound.close()
        raise
    return bound


class Listener:
    """Serves each connection to some bound sockets in a thread of its own, and closes them at the end."""

    def __init__(
        self,
        sockets: Sequence[socket.socket],
        serve: Callable[[socket.socket], None],
        after: Connections | None = None,
    ) -> None:
        """With `after`, connections are refused until it has counted several."""
        self.attempts = 0
        self._sockets, self._serve, self._after = sockets, serve, after
        self._lock = threading.Lock()
        self._clients: dict[socket.socket, threading.Thread] = {}

    def __enter__(self) -> Self:
        for each in self._sockets:
            each.setblocking(False)
        if not self._after:
            self._listen()
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._stop.fileno() < 0:
            return
        self._stop.shutdown(socket.SHUT_WR)
        self._thread.join()
        self.drain()
        for each in (self._stop, self._stopped, *self._sockets):
            each.close()

    def drain(self) -> None:
        """Serve what the clients have sent so far, and end their connections."""
        self._accept()
        with self._lock:
            clients = self._clients.copy()
        # The second round is for a client that has stopped reading.
        for how in (socket.SHUT_RD, socket.SHUT_RDWR):
            for client in clients:
                self._shut_down(client, how)
            until = clock.now() + scaled(5)
            for thread in clients.values():
                thread.join(max(until - clock.now(), 0))

    def _shut_down(self, client: socket.socket, how: int) -> None:
        with contextlib.suppress(OSError):
            client.shutdown(how)

    def _listen(self) -> None:
        for each in self._sockets:
            each.listen(511)

    def _run(self) -> None:
        while self._after and self._after.count() < _REFUSALS:
            if not self._wait_for(self._after.sockets):
                return
        self._listen()
        while self._wait_for(self._sockets):
            self._accept()

    def _wait_for(self, sockets: Sequence[socket.socket]) -> bool:
        """False once it is told to stop."""
        with selectors.PollSelector() as selector:
            for each in (self._stopped, *sockets):
                selector.register(each, selectors.EVENT_READ)
            return all(ready.fileobj is not self._stopped for ready, _ in selector.select())

    def _accept(self) -> None:
        with self._lock:
            for each in self._sockets:
                with contextlib.suppress(OSError):
                    while client := each.accept()[0]:
                        self.attempts += 1
                        thread = threading.Thread(target=self._serve_one, args=(client,), daemon=True)
                        self._clients[client] = thread
                        thread.start()

    def _serve_one(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError, EOFError, ValueError):
            self._serve(client)
        del self._clients[client]


class ClosedDoor(Listener):
    """Accepts and closes. With nothing at its path a tmux client starts a server; with this, it fails."""

    def __init__(self, path: Path) -> None:
        super().__init__([bound_at(path)], lambda _: None)
        self._path, self._made = path, path.lstat()

    def close(self) -> None:
        super().close()
        self._path.unlink(missing_ok=True)

    @property
    def replaced(self) -> bool:
        """Whether another socket has been put at the path."""
        try:
            return not os.path.samestat(self._path.lstat(), self._made)
        except OSError:
            return False
