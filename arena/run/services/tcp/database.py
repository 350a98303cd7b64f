"""What the databases share: a first state, queries, and a forwarder as the witness."""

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
        return self.root.spawn_server(
            argv, cwd=self.data, env=env, stdout=log, stderr=log, not_root=self.REFUSES_ROOT
        )

    def socket_folder(self) -> Path:
        """Return a folder whose path is short enough for a socket, and cannot be misread as a list."""
        if re.fullmatch(r"[\w/.+-]{1,85}", str(self.folder), re.ASCII):
            return self.folder
        return self.root.keeper.make_folder(Path("/tmp"))

    def forward(
        self, to: Path, conversation: Callable[[Witness], Conversation], *more: socket.socket
    ) -> None:
        """Pass the connections to its port, and to any `more` sockets, on to the server's own socket."""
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
