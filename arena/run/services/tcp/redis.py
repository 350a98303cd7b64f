"""`service = "redis"`: a real Redis or Valkey server, behind a forwarder on port 6379."""

import collections
import contextlib
import io
import shlex
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from arena.process import scaled
from arena.run.services.sockets import Connections, Listener, bound_to
from arena.run.services.tcp.database import Database, Refused, connected, read_start
from arena.run.services.tcp.server import SHOWN_OF_A_COMMAND, Witness

# Clients offer these on connecting, and do without if the server refuses.
_OFFERS = ("client setinfo", "client maint_notifications", "client capa", "command docs")
# A client that sent only these has done nothing with the server.
_HANDSHAKE = (*_OFFERS, "hello", "auth", "select", "client setname", "quit")
# Each costs the arena two threads and two file descriptors.
_MOST_CLIENTS = 200


class ErrorReply(str):
    pass


class Push(list[Any]):
    """What a RESP3 server sends unasked."""


def read_value(stream: io.BufferedIOBase, keep: int | None = None) -> Any:
    """One RESP value, with its strings cut to `keep` bytes. Raises EOFError or ValueError."""
    line = stream.readline(2**16 + 2)
    if not line.endswith(b"\n"):
        raise ValueError("a line is too long") if len(line) > 2**16 else EOFError
    kind, rest = line[:1], line[1:].rstrip(b"\r\n")
    if kind in b"$=!":
        if (size := int(rest)) < 0:
            return ""
        rest = read_start(stream, size, size if keep is None else keep)
        stream.read(len(b"\r\n"))
    elif kind in b"*~>%|":
        items = [read_value(stream, keep) for _ in range(int(rest) * (2 if kind in b"%|" else 1))]
        # Attributes come before the value that they describe.
        return read_value(stream, keep) if kind == b"|" else Push(items) if kind == b">" else items
    elif kind not in b"+-:_#,(":
        # A command as a person types it.
        return line.decode(errors="replace").split()
    text = rest.decode(errors="replace")
    return ErrorReply(text) if kind in b"-!" else text


def _flattened(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _flattened(item)
    else:
        yield value


def _is_one_of(words: Sequence[str], commands: Sequence[str]) -> bool:
    return any(" ".join(words[:length]).lower() in commands for length in (1, 2))


class _Conversation:
    def __init__(self, witness: Witness) -> None:
        self._witness = witness
        self._unanswered: collections.deque[list[str]] = collections.deque()
        self._latest: list[str] = []
        self._ends_handshake_with_info = False

    def read_request(self, stream: io.BufferedIOBase) -> None:
        if not (words := list(_flattened(read_value(stream, SHOWN_OF_A_COMMAND)))):
            return
        self._latest = words
        # A subscription has no one reply.
        if not words[0].lower().endswith("subscribe"):
            self._unanswered.append(words)
        if self._ends_handshake_with_info and words == ["info"]:
            self._ends_handshake_with_info = False
        elif _is_one_of(words, _HANDSHAKE):
            self._ends_handshake_with_info |= words[-1].startswith(("ioredis", "iovalkey"))
        else:
            self._witness.saw(shlex.join(words[:SHOWN_OF_A_COMMAND]))
        # Clients try a script by its digest, and send its text when the server does not know it.
        if _is_one_of(words, ("eval", "eval_ro", "script load")):
            self._witness.forgive(": NOSCRIPT ")

    def read_reply(self, stream: io.BufferedIOBase) -> None:
        value = read_value(stream, SHOWN_OF_A_COMMAND)
        was_asked = self._unanswered and not isinstance(value, Push)
        words = self._unanswered.popleft() if was_asked else self._latest
        # EXEC's errors are inside its reply.
        for each in _flattened(value):
            if isinstance(each, ErrorReply) and not _is_one_of(words, _OFFERS):
                self._witness.refused(shlex.join(words), each)


class Redis(Database):
    def serve(self) -> None:
        self._socket = self.socket_folder() / "redis"
        self.env = {"REDIS_URL": f"redis://localhost:{self.port}", "REDISCLI_AUTH": None}
        settings = {
            "port": "0",
            "unixsocket": str(self._socket),
            "dir": str(self.data),
            "save": "",
            "maxclients": str(_MOST_CLIENTS),
        }
        options = [word for name, value in settings.items() for word in (f"--{name}", value)]
        self.launch([self.program, *options], env=self.root.environment({"LC_ALL": "C"}, self.spec.env))
        self.forward(self._socket, _Conversation)

    def answer(self, query: str) -> str:
        try:
            with connected(self._socket) as server, server.makefile("rb") as replies:
                server.settimeout(min(scaled(self.spec.deadline), threading.TIMEOUT_MAX))
                # The server splits an inline command into words itself, as redis-cli would.
                server.sendall(" ".join(query.splitlines()).encode() + b"\r\n")
                value = read_value(replies)
        except (OSError, EOFError) as error:
            raise Refused(str(error) or "it hung up") from None
        if isinstance(value, ErrorReply):
            raise Refused(value)
        return "\n".join(_flattened(value))

    def is_up(self) -> bool:
        try:
            return self.answer("ping") == "PONG"
        except Refused as error:
            # The example has set a password.
            return str(error).startswith("NOAUTH")

    def stop_cleanly(self) -> None:
        with contextlib.suppress(Refused):
            self.answer("shutdown save")

    @contextlib.contextmanager
    def absent(self, attempts: Connections) -> Iterator[Callable[[], bool]]:
        with Listener(list(bound_to(self.root.sandbox, self.port)), _greet_and_hang_up, after=attempts):
            yield lambda: False

    def how_to_connect(self) -> str | None:
        client = Path(self.program).name.replace("server", "cli")
        return shlex.join([client, "-s", str(self._socket)]) if self.is_up() else None


def _greet_and_hang_up(client: socket.socket) -> None:
    """Make a client give up: node-redis reconnects until it loses a command, and ioredis until INFO fails."""
    greeted = False
    with client.makefile("rb") as requests:
        while _is_one_of(words := list(_flattened(read_value(requests, SHOWN_OF_A_COMMAND))), _HANDSHAKE):
            client.sendall(b"%1\r\n+proto\r\n:3\r\n" if words[0].lower() == "hello" else b"+OK\r\n")
            greeted = True
    if greeted and words == ["info"]:
        client.sendall(b"-ERR the server is withheld\r\n")
