"""The forwarder listens on a database's port, passes every byte on, and reads both directions.

A server's own log and counters will not do as a witness: a client can turn PostgreSQL's log off for its
session, and nothing in Redis records a mistyped command.
"""

import contextlib
import io
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from arena.run.services.sockets import Listener

_CHUNK_SIZE = 2**16


class Substitution(NamedTuple):
    """A substitution replaces a short message that was just read, before it is passed on."""

    old: bytes
    new: bytes


class Conversation(Protocol):
    """A conversation follows one connection.

    Each method reads one message, and raises EOFError or ValueError if there is none.
    """

    def read_request(self, stream: io.BufferedIOBase) -> None: ...

    def read_reply(self, stream: io.BufferedIOBase) -> Substitution | None: ...


class Forwarder(Listener):
    def __init__(
        self, sockets: Sequence[socket.socket], server: Path, new_conversation: Callable[[], Conversation]
    ) -> None:
        super().__init__(sockets, self._forward)
        self._server = server
        self._new_conversation = new_conversation
        self._upstream: dict[socket.socket, socket.socket] = {}

    def _forward(self, client: socket.socket) -> None:
        conversation = self._new_conversation()
        with connect(self._server) as server:
            self._upstream[client] = server
            replies = threading.Thread(
                target=_relay, args=(server, client, conversation.read_reply), daemon=True
            )
            replies.start()
            _relay(client, server, conversation.read_request)
            replies.join()
            del self._upstream[client]

    def _shut_down(self, client: socket.socket, how: int) -> None:
        super()._shut_down(client, how)
        # A server that is busy with a long statement does not notice that its client has left.
        server = self._upstream.get(client)
        if server and how == socket.SHUT_RDWR:
            super()._shut_down(server, how)


@contextlib.contextmanager
def connect(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(str(path))
        yield server


def read_start(stream: io.BufferedIOBase, size: int, keep: int) -> bytes:
    """Read `size` bytes, and return the first `keep` of them."""
    start = stream.read(min(size, keep))
    remaining = size - len(start)
    while remaining:
        skipped = stream.read(min(remaining, _CHUNK_SIZE))
        if not skipped:
            break
        remaining -= len(skipped)
    return start


def _relay(
    source: socket.socket,
    sink: socket.socket,
    read_message: Callable[[io.BufferedIOBase], Substitution | None],
) -> None:
    tap = _Tap(source, sink)
    stream = io.BufferedReader(tap, _CHUNK_SIZE)
    with contextlib.suppress(EOFError, ValueError, RecursionError):
        while True:
            if substitution := read_message(stream):
                tap.held = tap.held.replace(substitution.old, substitution.new, 1)
    # What is not in the protocol is passed on too, and the server answers it with an error.
    while stream.read1():
        pass
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class _Tap(io.RawIOBase):
    """A tap reads `source`, and passes each chunk to `sink` only when the next chunk is asked for.

    So whatever a peer has received has already been recorded.
    """

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self._source = source
        self._sink = sink
        self.held = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # Keep reading if the client has left, since the server may still report an error for it.
        with contextlib.suppress(OSError):
            self._sink.sendall(self.held)
        self.held = b""
        with contextlib.suppress(OSError):
            self.held = self._source.recv(len(buffer))
        buffer[: len(self.held)] = self.held
        return len(self.held)
