"""`service = "redis"` lends a real Redis or Valkey server, behind a forwarder on port 6379."""

import collections
import contextlib
import io
import re
import shlex
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from arena.process import clock, scaled
from arena.run.services import CannotLend
from arena.run.services.sockets import Connections, Listener, bound_to
from arena.run.services.tcp.database import Database, Refused
from arena.run.services.tcp.forwarder import connect
from arena.run.services.tcp.redis_protocol import (
    HANDSHAKE,
    ErrorReply,
    ErrorTally,
    RedisConversation,
    flatten,
    is_one_of,
    read_command,
    read_value,
)

_CONFIG_FILE = "redis.conf"
# Each client costs the arena two threads and two file descriptors.
_DEFAULT_CONFIG = ('save ""', "maxclients 200")


class Redis(Database):
    _setup_connection: io.BufferedRWPair | None = None

    def serve(self) -> None:
        self._socket = self.socket_folder() / "redis"
        self._tally = ErrorTally()
        self.env = {"REDIS_URL": f"redis://localhost:{self.port}", "REDISCLI_AUTH": None}

        config = self._config()
        passwords = re.findall(r"(?im)^requirepass +(.+)", config)
        self._password = passwords[-1] if passwords else ""
        (self.folder / _CONFIG_FILE).write_text(config, errors="surrogateescape")
        argv = [self.program, str(self.folder / _CONFIG_FILE)]
        argv += ["--port", "0", "--unixsocket", str(self._socket), "--dir", str(self.data)]
        self.launch(argv, env=self.root.environment({"LC_ALL": "C"}, self.spec.env))
        self.forward(self._socket, lambda witness: RedisConversation(witness, self._tally))

    def _config(self) -> str:
        """Return the text of redis.conf: the declared settings, or what the setup made of them."""
        if self.template:
            saved = (self.template / _CONFIG_FILE).read_text(errors="surrogateescape")
            # The server enters a `dir` as soon as it reads the line, and that directory is gone.
            return re.sub(r"(?m)^dir .*\n", "", saved)
        lines = list(_DEFAULT_CONFIG)
        for name, values in self.spec.settings.items():
            for value in values:
                lines.append(f"{name} {value}" if value else f'{name} ""')
        return "\n".join(lines) + "\n"

    def run_setup(self) -> None:
        if self.spec.setup:
            # This connection is opened first, so that it stays logged in if the setup sets a password.
            self._setup_connection = self.cleanup.enter_context(self._log_in())
        super().run_setup()

    @contextlib.contextmanager
    def _log_in(self) -> Iterator[io.BufferedRWPair]:
        with connect(self._socket) as server, server.makefile("rwb") as connection:
            server.settimeout(min(scaled(self.spec.deadline), threading.TIMEOUT_MAX))
            if self._password:
                # The example may have changed the password. The next command then reports that.
                with contextlib.suppress(Refused):
                    _ask(connection, f"auth {self._password}")
            yield connection

    def answer(self, query: str) -> str:
        try:
            with self._log_in() as connection:
                return _ask(connection, query)
        except OSError as error:
            raise Refused(str(error)) from None

    def catch_up(self, finished: bool) -> None:
        super().catch_up(finished)
        if finished and self._tally.replies_were_muted:
            with contextlib.suppress(Refused):
                self._report_muted_errors()

    def _report_muted_errors(self) -> None:
        """Tell the witness of the errors that the server has counted, and never sent."""
        counted = collections.Counter[str]()
        for prefix, count in re.findall(r"errorstat_(\S+):count=(\d+)", self.answer("info errorstats")):
            counted[prefix] = int(count)
        for prefix in counted - self._tally.seen:
            self.witness.refused("", f"{prefix}, in a reply that CLIENT REPLY had turned off")
        self._tally.seen |= counted

    def is_up(self) -> bool:
        try:
            return self.answer("ping") == "PONG"
        except Refused as error:
            # The example has set a password.
            return str(error).startswith("NOAUTH")

    def stop_cleanly(self) -> None:
        connection = self._setup_connection or self.cleanup.enter_context(self._log_in())
        deadline = clock.now() + scaled(self.spec.deadline)
        try:
            _ask(connection, "config rewrite")
            # The server will not stop while it writes its first append-only file.
            while re.search("aof_rewrite_(in_progress|scheduled):1", _ask(connection, "info persistence")):
                if clock.now() > deadline:
                    break
                time.sleep(0.02)
        except Refused as error:
            raise CannotLend(f"{self.name} did not save its settings: {error}") from None
        with contextlib.suppress(Refused):
            _ask(connection, "shutdown save")

    def save(self, template: Path) -> None:
        super().save(template)
        shutil.copy(self.folder / _CONFIG_FILE, template)

    @contextlib.contextmanager
    def absent(self, attempts: Connections) -> Iterator[Callable[[], int]]:
        with Listener(list(bound_to(self.root.sandbox, self.port)), _greet_and_hang_up, after=attempts):
            yield lambda: 0

    def how_to_connect(self) -> str | None:
        client = Path(self.program).name.replace("server", "cli")
        return shlex.join([client, "-s", str(self._socket)]) if self.is_up() else None


def _ask(connection: io.BufferedRWPair, query: str) -> str:
    """Send one command, and return its answer with a line for each element. Raises Refused."""
    try:
        # The server splits an inline command into words itself, as redis-cli would.
        connection.write(" ".join(query.splitlines()).encode(errors="surrogateescape") + b"\r\n")
        connection.flush()
        value = read_value(connection)
    except (OSError, EOFError) as error:
        raise Refused(str(error) or "it hung up") from None
    if isinstance(value, ErrorReply):
        raise Refused(value)
    return "\n".join(flatten(value))


def _greet_and_hang_up(client: socket.socket) -> None:
    """Make a client give up: node-redis reconnects until it loses a command, and ioredis until INFO fails."""
    greeted = False
    with client.makefile("rb") as requests:
        words = read_command(requests)
        while is_one_of(words, HANDSHAKE):
            client.sendall(b"%1\r\n+proto\r\n:3\r\n" if words[0].lower() == "hello" else b"+OK\r\n")
            greeted = True
            words = read_command(requests)
    if greeted and words == ["info"]:
        client.sendall(b"-ERR the server is withheld\r\n")
