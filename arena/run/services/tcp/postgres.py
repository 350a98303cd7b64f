"""`service = "postgres"` lends a real PostgreSQL server, behind a forwarder on port 5432."""

import contextlib
import os
import re
import shlex
import signal
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

from arena.process import run, scaled
from arena.run.services.sockets import ClosedDoor, Connections, bound_at
from arena.run.services.tcp.database import Database, Refused
from arena.run.services.tcp.forwarder import connect
from arena.run.services.tcp.postgres_protocol import PostgresConversation

# libpq looks for a socket in one of these, depending on its build, when a client names no host.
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
_INITDB_FLAGS = (
    "--auth=trust",
    f"--username={_SUPERUSER}",
    "--encoding=UTF8",
    "--locale=C.UTF-8",
    "--no-sync",
    "--wal-segsize=1",
)
# A database has one owner, so several roles share it through this group. The group gives no role access to
# another's tables.
_OWNER_GROUP = "database_owners"


class Postgres(Database):
    UNIT = "statement"
    REFUSES_ROOT = True

    def serve(self) -> None:
        self._programs = Path(self.program).parent
        self._socket = self.socket_folder() / f".s.PGSQL.{self.port}"
        self._database = next(iter(self.spec.databases), "postgres")
        self._clients_socket = self._socket.with_name("forwarder")
        unset_variables = {name: None for name in os.environ if re.fullmatch("PG[A-Z]+", name)}
        url = f"postgresql://{_SUPERUSER}@localhost:{self.port}/{quote(self._database)}"
        self.env = unset_variables | {
            "PGHOST": "localhost",
            "PGPORT": str(self.port),
            "PGUSER": _SUPERUSER,
            "PGDATABASE": self._database,
            "DATABASE_URL": url,
            "PSQLRC": os.devnull,
            "PATH": f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{self._programs}",
        }
        env = self.root.environment(unset_variables, {"TZ": "UTC", "LC_ALL": "C"}, self.spec.env)
        if not self.template:
            initdb = [str(self._programs / "initdb"), *_INITDB_FLAGS, str(self.data)]
            self.must_run(initdb, cwd=self.folder, env=env, name="initdb", not_root=True)
        self.launch([str(self._programs / "postgres"), "-D", str(self.data), *self._options()], env=env)
        for folder in _SOCKET_FOLDERS:
            self.root.sandbox.link(Path(folder, self._socket.name), self._clients_socket)
        self.forward(self._socket, PostgresConversation, bound_at(self._clients_socket))
        statements = self._creation_statements()
        if statements and not self.template:
            self.must_run(self._psql("postgres", *statements), cwd=self.folder, env=env, name="psql")

    def _options(self) -> list[str]:
        settings = _SETTINGS | {"port": str(self.port), "unix_socket_directories": str(self._socket.parent)}
        for name, values in self.spec.settings.items():
            settings[name] = ",".join(values)
        return [f"--{name}={value}" for name, value in settings.items()]

    def _creation_statements(self) -> list[str]:
        """Return the SQL that creates the declared roles and databases."""
        statements = []
        for role in dict.fromkeys([*self.spec.roles, *self.spec.superusers]):
            if role != _SUPERUSER:
                privilege = "superuser" if role in self.spec.superusers else "nosuperuser"
                statements.append(f"create role {_identifier(role)} login {privilege}")

        owners = [_identifier(role) for role in dict.fromkeys(self.spec.roles) if role != _SUPERUSER]
        owner = owners[0] if owners else _SUPERUSER
        if len(owners) > 1 and self.spec.databases:
            owner = _OWNER_GROUP
            statements.append(f"create role {owner} role {', '.join(owners)}")

        for database in dict.fromkeys(self.spec.databases):
            if database == "postgres":
                statements.append(f"alter database postgres owner to {owner}")
            else:
                statements.append(f"create database {_identifier(database)} owner {owner}")
        return statements

    def _psql(self, database: str, *statements: str) -> list[str]:
        flags = ["-XAtq", "-vON_ERROR_STOP=1", *self._address(database)]
        return [str(self._programs / "psql"), *flags, *(f"--command={statement}" for statement in statements)]

    def _address(self, database: str) -> list[str]:
        return ["-h", str(self._socket.parent), "-p", str(self.port), "-U", _SUPERUSER, "-d", database]

    def is_ready(self) -> bool:
        return b"ready to accept connections" in self.log.read_bytes()

    def is_up(self) -> bool:
        """Return whether the server lets a new client in. A server that is shutting down still accepts."""
        startup = struct.pack("!HH", 3, 0) + f"user\0{_SUPERUSER}\0\0".encode()
        with contextlib.suppress(OSError), connect(self._socket) as probe:
            probe.settimeout(scaled(10))
            probe.sendall(struct.pack("!I", 4 + len(startup)) + startup)
            return probe.recv(1) == b"R"
        return False

    def answer(self, query: str) -> str:
        env = self.root.environment(self.env, {"PGCLIENTENCODING": "UTF8"})
        argv = self._psql(self._database, query)
        deadline = scaled(self.spec.deadline)
        done = run(argv, cwd=self.folder, env=env, keeper=self.root.keeper, deadline=deadline)
        if not done.ok:
            raise Refused(done.stderr.decode(errors="replace").partition("\n")[0] or f"psql {done.problem}")
        return done.stdout.decode(errors="replace")

    def stop_cleanly(self) -> None:
        self.child.kill(signal.SIGINT)

    @contextlib.contextmanager
    def absent(self, attempts: Connections) -> Iterator[Callable[[], int]]:
        self._clients_socket.unlink(missing_ok=True)
        with ClosedDoor(self._clients_socket) as door:
            yield lambda: door.attempts

    def how_to_connect(self) -> str | None:
        psql = [str(self._programs / "psql"), *self._address(self._database)]
        return shlex.join(psql) if self.is_up() else None


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
