"""This module holds the sockets with which the arena itself counts or answers an example's connections."""

import contextlib
import os
import selectors
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

from arena.process import clock, scaled
from arena.run.sandbox import Sandbox

_LOOPBACKS = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_REFUSALS = 4


class Connections:
    """This class counts TCP connections to one port of a sandbox: all attempts, or only the accepted ones."""

    def __init__(self, sandbox: Sandbox, port: int, *, accepted: bool) -> None:
        self.sockets = sandbox.tap(port, accepted_only=accepted)
        self._seen = 0
        self._counting = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for tap in self.sockets:
            tap.close()

    def count(self) -> int:
        """Return the count so far. Past a few hundred since the last call, the kernel may drop some."""
        with self._counting:
            for tap in self.sockets:
                with contextlib.suppress(BlockingIOError):
                    while tap.recv(1, socket.MSG_DONTWAIT):
                        self._seen += 1
            return self._seen


def bound_to(sandbox: Sandbox, port: int) -> Iterator[socket.socket]:
    """Yield a socket bound to `port` on the sandbox's IPv4 loopback, and one for IPv6 if that exists."""
    for family, host in _LOOPBACKS.items():
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_bound:
            bound = unless_bound.enter_context(sandbox.make_socket(family))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            bound.bind((host, port))
            unless_bound.pop_all()
            yield bound


def bound_at(path: Path) -> socket.socket:
    bound = socket.socket(socket.AF_UNIX)
    try:
        bound.bind(os.fspath(path))
    except OSError:
        bound.close()
        raise
    return bound


class Listener:
    """A listener serves each connection to its sockets in a new thread, and closes the sockets at the end."""

    def __init__(
        self,
        sockets: Sequence[socket.socket],
        serve: Callable[[socket.socket], None],
        after: Connections | None = None,
    ) -> None:
        """Take the bound sockets. With `after`, refuse connections until `after` has counted several."""
        self.attempts = 0
        self._sockets = sockets
        self._serve = serve
        self._after = after
        self._lock = threading.Lock()
        self._clients: dict[socket.socket, threading.Thread] = {}

    def __enter__(self) -> Self:
        for sock in self._sockets:
            sock.setblocking(False)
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
        for sock in (self._stop, self._stopped, *self._sockets):
            sock.close()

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
        for sock in self._sockets:
            sock.listen(511)

    def _run(self) -> None:
        while self._after and self._after.count() < _REFUSALS:
            if not self._wait_for(self._after.sockets):
                return
        self._listen()
        while self._wait_for(self._sockets):
            self._accept()

    def _wait_for(self, sockets: Sequence[socket.socket]) -> bool:
        """Wait until one of `sockets` is readable. Return False if the listener is told to stop."""
        with selectors.PollSelector() as selector:
            for sock in (self._stopped, *sockets):
                selector.register(sock, selectors.EVENT_READ)
            return all(ready.fileobj is not self._stopped for ready, _ in selector.select())

    def _accept(self) -> None:
        with self._lock:
            for sock in self._sockets:
                with contextlib.suppress(OSError):
                    while True:  # The loop ends with an OSError once no connection is waiting.
                        client, _ = sock.accept()
                        self.attempts += 1
                        thread = threading.Thread(target=self._serve_one, args=(client,), daemon=True)
                        self._clients[client] = thread
                        thread.start()

    def _serve_one(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError, EOFError, ValueError):
            self._serve(client)
        del self._clients[client]


class ClosedDoor(Listener):
    """A closed door is a socket that hangs up at once.

    A tmux client fails on such a socket, where it would otherwise start a server.
    """

    def __init__(self, path: Path) -> None:
        super().__init__([bound_at(path)], lambda _: None)
        self._path = path
        self._original_stat = path.lstat()

    def close(self) -> None:
        super().close()
        self._path.unlink(missing_ok=True)

    @property
    def replaced(self) -> bool:
        """This is true if another socket has been put at the path."""
        try:
            return not os.path.samestat(self._path.lstat(), self._original_stat)
        except OSError:
            return False
