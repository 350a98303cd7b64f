"""What the databases share: a first state, queries, and a forwarder as the witness.

The forwarder stands on the port, passes every byte on to the server, and reads both directions. A server's
own log and counters will not do: a client can turn PostgreSQL's log off for its session, and nothing in Redis
records a mistyped command.
"""

import contextlib
import io
import re
import shutil
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

from arena.process import Child, run, scaled
from arena.run.services import CannotLend
from arena.run.services.lease import quoted
from arena.run.services.sockets import Listener, bound_to
from arena.run.services.tcp import Query
from arena.run.services.tcp.server import Server, Witness

_CHUNK = 2**16


class Refused(Exception):
    """The server did not answer a query."""


class Conversation(Protocol):
    """One connection. Each method reads one message, and raises EOFError or ValueError if there is none."""

    def read_request(self, stream: io.BufferedIOBase) -> None: ...

    def read_reply(self, stream: io.BufferedIOBase) -> None: ...


class Database(Server):
    REFUSES_ROOT: ClassVar[bool] = False

    def serve(self) -> None:
        """Call `launch` and `forward`, and set `env`. `data` is a copy of the template, or else empty."""
        raise NotImplementedError

    def answer(self, query: str) -> str:
        """Raises Refused."""
        raise NotImplementedError

    def stop_cleanly(self) -> None:
        """Leave all of its state in `data`."""
        raise NotImplementedError

    def start(self) -> None:
        if self.template:
            self.root.sandbox.copy_folder(self.template, self.data)
        self.serve()
        for command in () if self.template else self.spec.setup:
            argv, env = self.root.observed(command, self.root.environment(self.env, self.spec.env))
            self.must_run(argv, cwd=self.cwd, env=env, name=command[0])

    def spawn(self, argv: Sequence[str], env: Mapping[str, str], log: int) -> Child:
        return self.root.spawn_server(
            argv, cwd=self.data, env=env, stdout=log, stderr=log, not_root=self.REFUSES_ROOT
        )

    def socket_folder(self) -> Path:
        """Its own folder, unless that is too long for a socket's path, or would be misread as a list."""
        if re.fullmatch(r"[\w/.+-]{1,85}", str(self.folder), re.ASCII):
            return self.folder
        return self.root.keeper.make_folder(Path("/tmp"))

    def forward(
        self, to: Path, conversation: Callable[[Witness], Conversation], *more: socket.socket
    ) -> None:
        """Pass the connections to its port, and to any `more` sockets, on to the server's own socket."""
        sockets = [*more, *bound_to(self.root.sandbox, self.port)]
        self._forwarder = _Forwarder(sockets, to, lambda: conversation(self.witness))
        self.cleanup.enter_context(self._forwarder)

    def catch_up(self, finished: bool) -> None:
        if finished:
            self._forwarder.drain()

    def unmet(self) -> Iterator[str]:
        for entry in (each.read(Query) for each in self.example.expect):
            if entry.query and entry.answers and entry.service in (None, self.name):
                try:
                    if (answer := self.answer(entry.query).strip()) != entry.answers.strip():
                        yield f"{quoted(entry.query)} answers {quoted(answer)}, not {quoted(entry.answers)}"
                except Refused as error:
                    yield f"{quoted(entry.query)} got no answer: {error}"

    def save(self, template: Path) -> None:
        self.stop_cleanly()
        if self.child.wait(scaled(self.spec.deadline)) != 0:
            raise self.failure("did not save its state")
        shutil.copytree(self.data, template, symlinks=True)

    def must_run(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], name: str, not_root: bool = False
    ) -> None:
        deadline, keeper = scaled(self.spec.deadline), self.root.keeper
        done = run(
            argv, cwd=cwd, env=env, keeper=keeper, deadline=deadline, keep_tail=True, not_root=not_root
        )
        if not done.ok:
            raise CannotLend(f"{self.name}: {name} {done.problem}", output=done.output)


class _Forwarder(Listener):
    def __init__(
        self, sockets: Sequence[socket.socket], server: Path, conversation: Callable[[], Conversation]
    ) -> None:
        super().__init__(sockets, self._forward)
        self._server, self._conversation = server, conversation
        self._to_server: dict[socket.socket, socket.socket] = {}

    def _forward(self, client: socket.socket) -> None:
        conversation = self._conversation()
        with connected(self._server) as server:
            self._to_server[client] = server
            replies = threading.Thread(
                target=_relay, args=(server, client, conversation.read_reply), daemon=True
            )
            replies.start()
            _relay(client, server, conversation.read_request)
            replies.join()
            del self._to_server[client]

    def _shut_down(self, client: socket.socket, how: int) -> None:
        super()._shut_down(client, how)
        # A server that is busy with a long statement does not notice that its client has left.
        if how == socket.SHUT_RDWR and (server := self._to_server.get(client)):
            super()._shut_down(server, how)


@contextlib.contextmanager
def connected(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(str(path))
        yield server


def read_start(stream: io.BufferedIOBase, size: int, keep: int) -> bytes:
    """Read `size` bytes, and give the first `keep` of them."""
    start = stream.read(min(size, keep))
    left = size - len(start)
    while left and (skipped := stream.read(min(left, _CHUNK))):
        left -= len(skipped)
    return start


def _relay(source: socket.socket, sink: socket.socket, read_one: Callable[[io.BufferedIOBase], None]) -> None:
    stream = io.BufferedReader(_Tap(source, sink), _CHUNK)
    with contextlib.suppress(EOFError, ValueError, RecursionError):
        while True:
            read_one(stream)
    # What is not in the protocol is passed on too, and the server answers it with an error.
    while stream.read1():
        pass
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class _Tap(io.RawIOBase):
    """Reads `source`, and passes each chunk to `sink` only when the next is asked for.

    So whatever a peer has received has been recorded already.
    """

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self._source, self._sink, self._held = source, sink, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # A client that has left may still have earned an error.
        with contextlib.suppress(OSError):
            self._sink.sendall(self._held)
        self._held = b""
        with contextlib.suppress(OSError):
            self._held = self._source.recv(len(buffer))
        buffer[: len(self._held)] = self._held
        return len(self._held)
