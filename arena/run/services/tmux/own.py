"""This module witnesses the servers that an example stops (`stops_server`) or starts (`own_servers`) itself.

Explained as `own-servers`: What `own_servers = true` allows.

An example that makes a private tmux server with `-S` or `-L` then passes unedited.

Each server that the `tmux` on PATH starts is witnessed as the lent one is: commands, refusals and dead panes.
Contact with any one of them is enough, and `expect` speaks of the first. In the control, `tmux` fails
whatever it is asked but `-V`. Servers that the example leaves running are ended, and their sockets removed.

- Such a server reads no configuration but its `-f`, and stays up after its last session, since its log would
  go with it.
- The example may stop it with `kill-server`, spelt in full.
- With an adapter the key only allows further servers, as a test file's other tests may need. The record is
  still the proof, and the default server is still a stray.
"""

import contextlib
import os
import shlex
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import attrs

from arena.process import KeeperGone, clock, scaled
from arena.result import Code
from arena.run.services import Example
from arena.run.services.lease import Evidence, Fault
from arena.run.services.tmux import TmuxOptions
from arena.run.services.tmux.client import TmuxError, ask
from arena.run.services.tmux.inspection import inspect
from arena.run.services.tmux.loan import Loan, settings
from arena.run.services.tmux.server import PATIENCE, PrivateServer
from arena.run.services.tmux.wrapper import OWN_CONFIG

_WATCHED = "arena-watched"
_STOPPING = "arena-stopping"
_INSPECTED = "arena-inspected"
_ANNOUNCE = f"wait-for -S {_STOPPING}"
_WAIT = f"wait-for {_INSPECTED}"
# `kill-serve` is deliberate: tmux expands the prefix without entering this alias again.
HOLD_STOP = ["set-option", "-s", "command-alias[900]", f"kill-server={_ANNOUNCE} ; {_WAIT} ; kill-serve"]


class HeldStop:
    """A held stop inspects a server while the alias HOLD_STOP delays kill-server, which destroys the log."""

    def __init__(self, loan: Loan, example: Callable[[], Example], until: float) -> None:
        self._loan = loan
        self._run_ended = False
        self._pool = ThreadPoolExecutor(1)
        self._inspection = self._pool.submit(self._inspect, example, until)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._inspection.done():
            self._loan.keeper.stop()  # This frees the thread after an error or an interrupt.
        self._pool.shutdown()

    def _inspect(self, example: Callable[[], Example], until: float) -> Evidence:
        self._loan.server.await_signal(_STOPPING)
        # An example that waits in kill-server must still be able to end within its deadline.
        if not self._run_ended:
            until = (clock.now() + until) / 2
        evidence = inspect(self._loan, example(), until)
        self._signal(_INSPECTED)
        return evidence

    def _signal(self, channel: str) -> bool:
        with contextlib.suppress(TmuxError):
            if not self._loan.socket_faults():
                ask(self._loan.server, ["wait-for", "-S", channel])
                return True
        return False

    def evidence(self) -> Evidence:
        """Return the server's evidence from just before kill-server, or else from now, after the run."""
        self._run_ended = True
        child = self._loan.server.child
        if not self._inspection.done() and not self._signal(_STOPPING):
            child.kill()
        seen = self._inspection.result()
        if _ANNOUNCE not in seen.commands:
            # SIGKILL may be our own, sent to a server that was already on its way out.
            crashed = child.wait(0) not in (None, 0, -signal.SIGKILL)
            key = "own_servers" if self._loan.own_socket else "stops_server"
            hint = "" if crashed else f'; {key} covers only "kill-server", spelt in full'
            faults = []
            for fault in seen.faults:
                if fault.code is Code.SERVER_STOPPED:
                    fault = Fault(fault.code, fault.reason + hint)
                faults.append(fault)
            return attrs.evolve(seen, faults=faults)
        child.wait(scaled(PATIENCE))
        after = [] if self._loan.own_socket else self._loan.socket_faults()
        successors = [fault for fault in after if fault.code is Code.SERVER_REPLACED]
        # Show what the example sent, and not the alias that it was expanded to.
        commands = []
        for command in seen.commands:
            if command == _ANNOUNCE:
                commands.append("kill-server")
            elif command != _WAIT:
                commands.append(command)
        return attrs.evolve(seen, faults=[*seen.faults, *successors], commands=tuple(commands))


class OwnServers:
    """This class watches each server that the example starts.

    The wrapper gives such a server a configuration that sets it up as the lent one is. Its last command
    reports the server on a FIFO, and keeps the example waiting until the server is watched.
    """

    def __init__(self, lent: Loan, example: Example, until: float, lease: contextlib.ExitStack) -> None:
        """Start listening. Whatever must outlast the run, for `--keep`, is cleaned up with `lease`."""
        self._lease = lease
        self.loans: list[Loan] = []
        self._lent = lent
        self._example = example
        self._until = until
        self._stops: list[HeldStop] = []
        self._lost: list[Fault] = []
        self._cleanup = contextlib.ExitStack()
        fifo = lent.root / "own-servers"
        os.mkfifo(fifo, 0o600)
        # Open the FIFO for writing too, so that it does not reach end of file between two reports.
        self._reports = os.open(fifo, os.O_RDWR)
        self._cleanup.callback(os.close, self._reports)
        fifo_word = _quote_for_run_shell(str(fifo))
        tmux_word = _quote_for_run_shell(lent.server.executable)
        report = (
            f"printf '%s\\n' #{{pid}}:#{{q:socket_path}} >{fifo_word}"
            f" && {tmux_word} -S #{{q:socket_path}} wait-for {_WATCHED} || true"
        )
        # A server that exited with its last session would take its log with it.
        stay = ["set-option", "-s", "exit-empty", "off"]
        commands = [*settings(example.read(TmuxOptions)), stay, HOLD_STOP, ["run-shell", report]]
        config = "".join(shlex.join(command) + "\n" for command in commands)
        (lent.root / OWN_CONFIG).write_bytes(os.fsencode(config))
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_listening()
        self._cleanup.close()

    def evidence(self) -> list[Evidence]:
        """Return the evidence of each server. Call this once the run has ended."""
        self._stop_listening()
        found = [Evidence(self._lost)] if self._lost else []
        for loan, stop in zip(self.loans, self._stops, strict=True):
            seen = stop.evidence()
            name = os.path.basename(loan.own_socket)
            faults = []
            for fault in seen.faults:
                reason = fault.reason.replace("the lent server", f"its server on {loan.own_socket}")
                faults.append(Fault(fault.code, reason))
            panes = {f"{pane} on {name}": text for pane, text in seen.panes.items()}
            found.append(attrs.evolve(seen, faults=faults, panes=panes))
        return found

    def _stop_listening(self) -> None:
        if self._listener.is_alive():
            os.write(self._reports, b"\n")
            self._listener.join()

    def _listen(self) -> None:
        with open(self._reports, "rb", closefd=False) as lines, contextlib.suppress(KeeperGone):
            while line := os.fsdecode(lines.readline()).removesuffix("\n"):
                pid, _, socket = line.partition(":")
                try:
                    self._watch(int(pid), socket)
                except (OSError, ValueError, TmuxError) as error:
                    self._lost.append(Fault(Code.ERROR, f"its server on {socket} cannot be watched: {error}"))

    def _watch(self, pid: int, socket: str) -> None:
        lent = self._lent.server
        server = PrivateServer(lent.keeper, _Orphan(pid), lent.executable, self._pin(pid, socket), lent.env)
        server.version = lent.version
        ask(server, ["wait-for", "-S", _WATCHED])
        if server.version < (3, 6):
            self._cleanup.enter_context(server.collecting_exits())
        loan = Loan(self._lent.name, self._lent.env, server, self._lent.root, own_socket=socket)
        # `expect` applies only to the first server.
        example = attrs.evolve(self._example, expect=()) if self.loans else self._example
        self._stops.append(self._cleanup.enter_context(HeldStop(loan, lambda: example, self._until)))
        self.loans.append(loan)

    def _pin(self, pid: int, socket: str) -> Path:
        """Return a path to the socket that works outside the sandbox, and after the socket is unlinked."""
        if not os.path.exists(f"/proc/{pid}/root"):
            return self._example.cwd / socket
        path = f"/proc/{pid}/root{socket}" if os.path.isabs(socket) else f"/proc/{pid}/cwd/{socket}"
        pinned = os.open(path, os.O_PATH)
        self._lease.callback(os.close, pinned)
        self._lease.callback(_remove_socket, self._example.cwd / socket, pinned)
        return Path(f"/proc/{os.getpid()}/fd/{pinned}")


def _quote_for_run_shell(word: str) -> str:
    """Quote a word for the shell, and keep tmux from expanding it as a format."""
    return shlex.quote(word).replace("#", "##")


def _remove_socket(path: Path, pinned: int) -> None:
    """Remove the socket, which tmux never does, unless another socket has taken its place."""
    with contextlib.suppress(OSError):
        if os.path.samestat(path.lstat(), os.fstat(pinned)):
            path.unlink()


@attrs.define
class _Orphan:
    """An orphan is a daemon that the keeper has adopted. Its exit code is not known, and counts as 0."""

    pid: int
    _ended: bool = False

    def wait(self, timeout: float) -> int | None:
        until = clock.now() + timeout
        self.kill(0)
        while not self._ended and clock.now() < until:
            time.sleep(0.002)
            self.kill(0)
        if self._ended:
            return 0
        return None

    def kill(self, number: int = signal.SIGKILL) -> None:
        # Once the process has been seen to end, its id may belong to another process.
        if not self._ended:
            try:
                os.kill(self.pid, number)
            except OSError:
                self._ended = True
