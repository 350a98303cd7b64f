"""This module holds what the databases share: an initial state, queries, and a forwarder as the witness.

Explained as `databases`: How PostgreSQL and Redis are lent.

PostgreSQL is found on PATH, or where Debian, RPM packages or Homebrew keep it. `"redis"` takes
`redis-server`, or else `valkey-server`. A missing server makes the artifact `not-run`, and its version is in
the key.

PostgreSQL listens on `localhost`, and on its usual sockets in `/var/run/postgresql` and `/tmp`. It accepts
any password. Your `PG*` variables are dropped; `PGHOST`, `PGPORT`, `PGUSER` (`postgres`), `PGDATABASE` and
`DATABASE_URL` are set, and `env` can change them. The locale is C.UTF-8 and the time zone UTC.

`roles` are ordinary users who own the declared databases, so grants and row-level security apply to them. A
table belongs to whoever creates it, so let `setup` connect as that role. In `settings`, a list repeats the
line for Redis, and is joined by commas for PostgreSQL.

Redis accepts any password, and `REDIS_URL` is set. It takes 200 clients at once. A `CONFIG SET` in `setup`
holds in every lend. An error that `CLIENT REPLY` keeps from the client is still a refusal.

`initdb` and `setup` run once, as the task `service:<worktree>/<name>`, and each lend starts from a
copy-on-write view of the result. A statement that the server refuses fails the set-up, unless the table's own
`tolerates` matches. `arena lend` has no project to keep that state in, so it runs `initdb` each time.

The task and its lends rerun when the table, the server's version or a file of the worktree changes. Examples
and libraries count only if the setup is seen to read them, or the command or `inputs` names them.

`tolerates` lists regular expressions for refusals that are meant. Each is searched in the command and in the
error, which for PostgreSQL ends with its SQLSTATE: `tolerates = ["23505"]` allows a duplicate key.

- What a driver sends as it connects is no contact: `BEGIN`, the usual `SET`s, look-ups in `pg_type` and
  SQLAlchemy's probes; `HELLO`, `AUTH`, `SELECT`, `CLIENT SETINFO` and the like. A `PING` or `select
  version()` is contact, though some drivers send it unasked.
- An error that a driver provokes and handles is no refusal: a stale plan that is prepared again and runs, or
  a query that a client cancels; an offered feature, `EVALSHA` if the script follows, or `READONLY` before a
  scan.

Both servers listen on a socket file, behind a forwarder that holds the port and is the witness. So an example
may set the server's logging as it likes. It sees no client address in `pg_stat_activity` or `CLIENT LIST`,
and gets no TLS.

In the control, a connection is refused, as on a machine with no server. An example that is still retrying
after five refusals and 3 s, or three times the lent run if that is longer, is stopped and passes, and the
result says so. Whether it would have given up and exited 0 is then unknown. So that Redis clients give up
sooner, after four refusals one gets through its handshake, and loses the connection at its first command.

`service = ["postgres", "redis", "tmux"]` lends them all. They start in that order, but tmux always last, and
each gets the variables of those before it, such as `DATABASE_URL`. The example must reach each. There is one
control for each service: that one is withheld, and the others start afresh. Where two can answer a `query`,
the entry names one: `{ service = "redis", query = "get visits", answers = "2" }`.

Reports keep the first 1,000 commands of each server, and 500 characters of each.
"""

import re
import shutil
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from arena.process import Child, run, scaled
from arena.run.services import CannotLend
from arena.run.services.lease import quoted
from arena.run.services.sockets import bound_to
from arena.run.services.tcp import Query
from arena.run.services.tcp.forwarder import Conversation, Forwarder
from arena.run.services.tcp.server import Server
from arena.run.services.tcp.witness import Witness


class Refused(Exception):
    """The server did not answer a query."""


class Database(Server):
    REFUSES_ROOT: ClassVar[bool] = False

    def serve(self) -> None:
        """Call `launch` and `forward`, and set `env`. `data` is a copy of the template, or else empty."""
        raise NotImplementedError

    def answer(self, query: str) -> str:
        """Send `query`, and return the server's answer as text. Raises Refused."""
        raise NotImplementedError

    def stop_cleanly(self) -> None:
        """Make the server exit, with all of its state written to `data`."""
        raise NotImplementedError

    def start(self) -> None:
        if self.template:
            self.root.sandbox.copy_folder(self.template, self.data)
        self.serve()
        if not self.template:
            self.run_setup()

    def run_setup(self) -> None:
        for command in self.spec.setup:
            argv, env = self.root.observed(command, self.root.environment(self.env, self.spec.env))
            self.must_run(argv, cwd=self.cwd, env=env, name=command[0])

    def spawn(self, argv: Sequence[str], env: Mapping[str, str], log: int) -> Child:
        # The server reads some files itself, as in `COPY … FROM 'file'`.
        argv, env = self.root.observed(argv, env)
        return self.root.spawn_server(
            argv, cwd=self.data, env=env, stdout=log, stderr=log, not_root=self.REFUSES_ROOT
        )

    def socket_folder(self) -> Path:
        """Return a directory whose path is short enough for a socket, and cannot be misread as a list."""
        if re.fullmatch(r"[\w/.+-]{1,85}", str(self.folder), re.ASCII):
            return self.folder
        return self.root.keeper.make_folder(Path("/tmp"))

    def forward(
        self, to: Path, conversation: Callable[[Witness], Conversation], *more: socket.socket
    ) -> None:
        """Forward connections to the service's port, and to any `more` sockets, to the server's socket."""
        sockets = [*more, *bound_to(self.root.sandbox, self.port)]
        self._forwarder = Forwarder(sockets, to, lambda: conversation(self.witness))
        self.cleanup.enter_context(self._forwarder)

    def catch_up(self, finished: bool) -> None:
        if finished:
            self._forwarder.drain()

    def unmet(self) -> Iterator[str]:
        for expectation in self.example.expect:
            entry = expectation.read(Query)
            if not (entry.query and entry.answers) or entry.service not in (None, self.name):
                continue
            try:
                answer = self.answer(entry.query).strip()
            except Refused as error:
                yield f"{quoted(entry.query)} got no answer: {error}"
                continue
            if answer != entry.answers.strip():
                yield f"{quoted(entry.query)} answers {quoted(answer)}, not {quoted(entry.answers)}"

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
