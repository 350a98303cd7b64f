"""This module lends any TCP server that has a `command` and a `port`. Its connections are the witness.

Explained as `tcp-servers`: How a server of your own is lent.

With a `command` and a `port`, a service is any TCP server. It is ready once it listens, and an accepted
connection is contact.

The arena does not know its protocol. So it sees a refusal only where a line of the server's output matches
one of `errors`, and cannot send it a `query`. Without `errors`, a pass says that a refusal would have gone
unseen. The server is isolated with the example, and must stay in the foreground. `{{data}}` is an empty
directory for it to write in.
"""

import contextlib
import os
import re
import select
import threading
import time
import tty
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from arena.config.placeholders import fill
from arena.process import Child, clock, process_tree, scaled
from arena.process.keeper import find_program
from arena.result import Code
from arena.run.services import CannotLend
from arena.run.services.lease import Evidence, Run
from arena.run.services.sockets import Connections
from arena.run.services.tcp.server import Server

_LISTENING = "0A"


class Command(Server):
    UNIT = "connection"

    def start(self) -> None:
        if len(self.spec.command) != 1 or not self.port:
            raise CannotLend(f'service "{self.name}" needs a [service.NAME] with one "command" and a "port"')
        data = {"data": str(self.data)}
        own = {name: fill(value, data) for name, value in self.spec.env.items()}
        env = self.root.environment({"TERM": "dumb", "NO_COLOR": "1"}, own)
        argv = [fill(word, data) for word in self.spec.command[0]]
        if not find_program(argv[0], self.cwd, env):
            raise CannotLend(f"{self.name}: {argv[0]} is not on PATH", Code.MISSING_TOOL)
        self.launch(argv, env=env)
        self._output.flush()
        self._unread = self.cleanup.enter_context(self.log.open(errors="replace"))
        self._unread.seek(0, os.SEEK_END)
        self._unfinished_line = ""
        self._accepted = self.cleanup.enter_context(Connections(self.root.sandbox, self.port, accepted=True))
        self._counted = 0

    def spawn(self, argv: Sequence[str], env: Mapping[str, str], log: int) -> Child:
        self._output = _Terminal(os.dup(log))
        self.cleanup.callback(self._output.close)
        # Unlike a database, this is the project's own code.
        argv, env = self.root.observed(argv, env)
        end = self._output.servers_end
        return self.root.spawn_server(argv, cwd=self.cwd, env=env, stdout=end, stderr=end)

    def failure(self, problem: str) -> CannotLend:
        self._output.flush()
        return super().failure(problem)

    def is_up(self) -> bool:
        """Look the port up in the kernel's table of listeners, since a probe would count as contact."""
        for table in ("tcp", "tcp6"):
            with contextlib.suppress(OSError):
                rows = map(str.split, Path(f"/proc/{self.child.pid}/net/{table}").read_text().splitlines())
                if any(row[1].endswith(f":{self.port:04X}") and row[3] == _LISTENING for row in rows):
                    return True
        return False

    def catch_up(self, finished: bool) -> None:
        # A server may log a request, or stop, just after it has answered.
        until = clock.now() + scaled(1)
        while clock.now() < until and any(
            process.busy for process in process_tree.activity(self.child.pid).values()
        ):
            time.sleep(0.002)
        total = self._accepted.count()
        for _ in range(total - self._counted):
            self.witness.saw(f"a connection to port {self.port}")
        self._counted = total
        self._output.flush()
        for piece in self._unread if self.spec.errors else ():
            line = self._unfinished_line + piece
            self._unfinished_line = ""
            if any(re.search(pattern, line) for pattern in self.spec.errors):
                self.witness.refused("", line.strip())
            elif not line.endswith("\n"):
                self._unfinished_line = line

    def check(self, run: Run, until: float) -> Evidence:
        evidence = super().check(run, until)
        if self.spec.errors:
            return evidence
        return attrs.evolve(evidence, contact=f'{evidence.contact}; with no "errors", a refusal goes unseen')

    def how_to_connect(self) -> str | None:
        if not self.root.sandbox.has_own_network:
            return f"any client, at localhost:{self.port}" if self.is_up() else None
        enter = f"nsenter --target {self.child.pid} --user --net --preserve-credentials"
        return f"{enter} # a shell that reaches localhost:{self.port}" if self.is_up() else None


class _Terminal:
    """This pseudo-terminal copies a server's output to a file. Most programs would buffer a plain file."""

    def __init__(self, file: int) -> None:
        self._file = file
        self._ours, self.servers_end = os.openpty()
        tty.setraw(self.servers_end)
        os.set_blocking(self._ours, False)
        self._stopped, self._stop = os.pipe()
        self._copying = threading.Lock()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def flush(self) -> None:
        with self._copying, contextlib.suppress(OSError):
            # The limit is far more than a terminal holds, but ends the loop if a server never stops printing.
            for _ in range(256):
                os.write(self._file, os.read(self._ours, 2**16))

    def close(self) -> None:
        os.write(self._stop, b".")
        self._thread.join()
        for fd in (self._file, self._ours, self.servers_end, self._stopped, self._stop):
            os.close(fd)

    def _follow(self) -> None:
        poller = select.poll()
        for fd in (self._ours, self._stopped):
            poller.register(fd, select.POLLIN)
        while self._stopped not in dict(poller.poll()):
            self.flush()
