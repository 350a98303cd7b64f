"""`service = "postgres"`: a real PostgreSQL server, behind a forwarder on port 5432."""

import collections
import contextlib
import io
import os
import re
import shlex
import signal
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from arena.process import run, scaled
from arena.run.services.sockets import ClosedDoor, Connections, bound_at
from arena.run.services.tcp.database import Database, Refused, connected, read_start
from arena.run.services.tcp.server import Witness

# Where libpq looks for a socket when a client names no host, depending on how it was built.
_SOCKET_FOLDERS = ("/run/postgresql", "/tmp")
_SUPERUSER = "postgres"
# Given on the command line, these outrank `ALTER SYSTEM`.
_SETTINGS = {
    "listen_addresses": "",
    "fsync": "off",
    "shared_buffers": "16MB",
    "autovacuum": "off",
    "restart_after_crash": "off",
    # The log says when the server is ready.
    "lc_messages": "C",
    "logging_collector": "off",
    "log_destination": "stderr",
    "log_min_messages": "warning",
}
_KEPT_OF_A_MESSAGE = 4096
# In place of a protocol version, these ask for SSL or GSSAPI. The server declines with one bare byte.
_ENCRYPTION_REQUESTS = (struct.pack("!HH", 1234, 5679), struct.pack("!HH", 1234, 5680))
# The SQLSTATE of a session that another has ended. Nothing was refused.
_ENDED_SESSION = "57P01"
# The protocol's message types.
_QUERY, _PARSE, _BIND, _EXECUTE, _SYNC, _FUNCTION_CALL = b"Q", b"P", b"B", b"E", b"S", b"F"
_ERROR, _READY, _COPY_IN, _ENDS_OF_COPY = b"E", b"Z", b"G", (b"c", b"f")
_LAST_REPLY_TO = {
    _PARSE: b"1",
    _BIND: b"2",
    _EXECUTE: b"CIs",
    _QUERY: _READY,
    _SYNC: _READY,
    _FUNCTION_CALL: _READY,
}


class _Request(NamedTuple):
    kind: bytes
    statement: str = ""


class _Conversation:
    def __init__(self, witness: Witness) -> None:
        self._witness = witness
        self._started = self._asked_to_encrypt = self._copying = False
        # The login ends as a Sync does.
        self._unanswered = collections.deque([_Request(_SYNC)])
        self._prepared: dict[str, str] = {}
        self._portals: dict[str, str] = {}
        self._latest = ""

    def read_request(self, stream: io.BufferedIOBase) -> None:
        if not self._started:  # Until then a message has no type.
            self._asked_to_encrypt = _read_body(stream) in _ENCRYPTION_REQUESTS
            self._started = not self._asked_to_encrypt
            return
        kind, body = stream.read(1), _read_body(stream)
        if kind in _ENDS_OF_COPY and self._copying:
            self._copying = False
            # The server has ignored each Sync that was sent after the statement.
            while self._unanswered and self._unanswered[-1].kind == _SYNC:
                self._unanswered.pop()
        if kind not in _LAST_REPLY_TO:
            return
        first, second = [*_strings(body), ""][:2]
        if kind == _QUERY:
            self._latest = first
        elif kind == _PARSE:
            self._latest = self._prepared[first] = second
        elif kind == _BIND:
            self._latest = self._portals[first] = self._prepared.get(second, "")
        elif kind == _EXECUTE:
            self._latest = self._portals.get(first, "")
        self._unanswered.append(_Request(kind, self._latest))
        if kind in (_QUERY, _EXECUTE):
            self._witness.saw(self._latest)

    def read_reply(self, stream: io.BufferedIOBase) -> None:
        kind = stream.read(1)
        if self._asked_to_encrypt and kind == b"N":
            return
        body, unanswered = _read_body(stream), self._unanswered
        if kind == _ERROR:
            self._refused(unanswered[0] if unanswered else _Request(_SYNC), body)
        elif kind == _COPY_IN:
            self._copying = True
        elif kind == _READY:
            # After an error the server skips every request up to the next Sync.
            while unanswered and _LAST_REPLY_TO[unanswered.popleft().kind] != _READY:
                pass
        elif unanswered and kind in _LAST_REPLY_TO[unanswered[0].kind]:
            unanswered.popleft()

    def _refused(self, request: _Request, error: bytes) -> None:
        if request.kind in (_PARSE, _BIND):  # It may never come to be executed.
            self._witness.saw(request.statement)
        fields = {field[:1]: field[1:] for field in _strings(error)}
        if (state := fields.get("C")) != _ENDED_SESSION:
            position = f" at character {fields['P']}" if "P" in fields else ""
            self._witness.refused(request.statement, f"{fields.get('M')}{position} ({state})")


def _read_body(stream: io.BufferedIOBase) -> bytes:
    """The start of a message, whose length comes first and counts itself."""
    if (size := int.from_bytes(stream.read(4)) - 4) < 0:
        raise EOFError
    return read_start(stream, size, _KEPT_OF_A_MESSAGE)


def _strings(body: bytes) -> list[str]:
    return body.decode(errors="replace").split("\0")


class Postgres(Database):
    UNIT = "statement"
    REFUSES_ROOT = True

    def serve(self) -> None:
        self._programs = Path(self.program).parent
        self._socket = self.socket_folder() / f".s.PGSQL.{self.port}"
        self._database = next(iter(self.spec.databases), "postgres")
        self._clients_socket = self._socket.with_name("forwarder")
        callers = {name: None for name in os.environ if re.fullmatch("PG[A-Z]+", name)}
        url = f"postgresql://{_SUPERUSER}@localhost:{self.port}/{quote(self._database)}"
        self.env = callers | {
            "PGHOST": "localhost",
            "PGPORT": str(self.port),
            "PGUSER": _SUPERUSER,
            "PGDATABASE": self._database,
            "DATABASE_URL": url,
            "PSQLRC": os.devnull,
            "PATH": f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{self._programs}",
        }
        env = self.root.environment(callers, {"TZ": "UTC", "LC_ALL": "C"}, self.spec.env)
        if not self.template:
            flags = (
                f"--auth=trust --username={_SUPERUSER} --encoding=UTF8 --locale=C --no-sync --wal-segsize=1"
            )
            initdb = [str(self._programs / "initdb"), *flags.split(), str(self.data)]
            self.must_run(initdb, cwd=self.folder, env=env, name="initdb", not_root=True)
        settings = _SETTINGS | {"port": self.port, "unix_socket_directories": self._socket.parent}
        options = [f"--{name}={value}" for name, value in settings.items()]
        self.launch([str(self._programs / "postgres"), "-D", str(self.data), *options], env=env)
        for folder in _SOCKET_FOLDERS:
            self.root.sandbox.link(Path(folder, self._socket.name), self._clients_socket)
        self.forward(self._socket, _Conversation, bound_at(self._clients_socket))
        if not self.template and (statements := list(self._declarations())):
            self.must_run(self._psql("postgres", *statements), cwd=self.folder, env=env, name="psql")

    def _declarations(self) -> Iterator[str]:
        def identifier(name: str) -> str:
            return '"' + name.replace('"', '""') + '"'

        for role in dict.fromkeys(self.spec.roles):
            if role != _SUPERUSER:
                yield f"create role {identifier(role)} login superuser"
        for database in dict.fromkeys(self.spec.databases):
            if database != "postgres":
                yield f"create database {identifier(database)}"

    def _psql(self, database: str, *statements: str) -> list[str]:
        flags = ["-XAtq", "-vON_ERROR_STOP=1", *self._address(database)]
        return [str(self._programs / "psql"), *flags, *(f"--command={each}" for each in statements)]

    def _address(self, database: str) -> list[str]:
        return ["-h", str(self._socket.parent), "-p", str(self.port), "-U", _SUPERUSER, "-d", database]

    def is_ready(self) -> bool:
        return b"ready to accept connections" in self.log.read_bytes()

    def is_up(self) -> bool:
        """Whether it lets a new client in. One that is shutting down still accepts connections."""
        startup = struct.pack("!HH", 3, 0) + f"user\0{_SUPERUSER}\0\0".encode()
        with contextlib.suppress(OSError), connected(self._socket) as probe:
            probe.settimeout(scaled(10))
            probe.sendall(struct.pack("!I", 4 + len(startup)) + startup)
            return probe.recv(1) == b"R"
        return False

    def answer(self, query: str) -> str:
        env = self.root.environment(self.env, {"PGCLIENTENCODING": "UTF8"})
        argv, deadline = self._psql(self._database, query), scaled(self.spec.deadline)
        done = run(argv, cwd=self.folder, env=env, keeper=self.root.keeper, deadline=deadline)
        if not done.ok:
            raise Refused(done.stderr.decode(errors="replace").partition("\n")[0] or f"psql {done.problem}")
        return done.stdout.decode(errors="replace")

    def stop_cleanly(self) -> None:
        self.child.kill(signal.SIGINT)

    @contextlib.contextmanager
    def absent(self, attempts: Connections) -> Iterator[Callable[[], bool]]:
        self._clients_socket.unlink(missing_ok=True)
        with ClosedDoor(self._clients_socket) as door:
            yield lambda: door.attempts > 0

    def how_to_connect(self) -> str | None:
        psql = [str(self._programs / "psql"), *self._address(self._database)]
        return shlex.join(psql) if self.is_up() else None
