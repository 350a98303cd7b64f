"""This module presents a lent tmux server as a generic `Lease`, with its evidence and its control."""

import contextlib
import shlex
from collections.abc import Iterator

import attrs

from arena.result import Code, Finding
from arena.run.services import CannotLend, Example
from arena.run.services.lease import Control, Evidence, Fault, Lease, Root, Run
from arena.run.services.sockets import ClosedDoor
from arena.run.services.tmux import TmuxOptions
from arena.run.services.tmux.client import TmuxError, ask, list_panes
from arena.run.services.tmux.evidence import has_evidence
from arena.run.services.tmux.inspection import inspect, witness_faults
from arena.run.services.tmux.loan import LENT, WITHHELD, Loan, start_loan
from arena.run.services.tmux.own import HOLD_STOP, HeldStop, OwnServers
from arena.run.services.tmux.server import default_socket
from arena.run.services.tmux.witness import read_log
from arena.run.services.tmux.wrapper import DENIED, unread_configs
from arena.run.services.trouble import untolerated
from arena.text import plural


class TmuxLease(Lease):
    def __init__(self, example: Example, root: Root, cleanup: contextlib.ExitStack) -> None:
        self._cleanup = cleanup
        self._example = example
        self._options = example.read(TmuxOptions)
        self._stop: HeldStop | None = None
        self._own: OwnServers | None = None
        self.loan, self.env = start_loan(example, root)

    @contextlib.contextmanager
    def watch(self, until: float) -> Iterator[None]:
        options = self._options
        with contextlib.ExitStack() as stack:
            if options.witnessed and options.own_servers:
                self._own = stack.enter_context(OwnServers(self.loan, self._example, until, self._cleanup))
            if options.witnessed and options.stops_server:
                try:
                    ask(self.loan.server, HOLD_STOP)
                except TmuxError as error:
                    raise CannotLend(self.loan.explain_silence(error).reason) from None
                self._stop = stack.enter_context(HeldStop(self.loan, self._example_for_lent_server, until))
            yield

    def _own_loans(self) -> list[Loan]:
        """Return the servers that the example has started itself, and that are witnessed."""
        if self._own:
            return self._own.loans
        return []

    def _example_for_lent_server(self) -> Example:
        """Return the example, but without `expect` if that applies to a server that it started itself."""
        if self._own_loans():
            return attrs.evolve(self._example, expect=())
        return self._example

    def check(self, run: Run, until: float) -> Evidence:
        loan = self.loan
        options = self._options
        faults = [] if options.witnessed else loan.evidence_faults(run.stdout, options.sources)
        servers = self._own.evidence() if self._own else []
        if self._stop:
            servers.append(self._stop.evidence())
        else:
            servers.append(inspect(loan, self._example_for_lent_server(), 0.0 if faults else until))
        commands: list[str] = []
        found: list[Fault] = []
        panes: dict[str, str] = {}
        findings: list[Finding] = []
        for server in servers:
            commands += server.commands
            found += server.faults
            panes.update(server.panes)
            findings += server.findings
        # Contact with any one server is enough.
        reached = sum(fault.code is Code.NO_CONTACT for fault in found) < len(servers)
        faults += [fault for fault in found if not (reached and fault.code is Code.NO_CONTACT)]
        if options.witnessed:
            contact = plural(len(commands), "command") + " witnessed"
        else:
            contact = plural(len(options.sources) or 1, "record")
        if not self._own_loans():
            findings += untolerated(unread_configs(loan.root), self._example.tolerates)
        return Evidence([*faults, *self._find_strays()], tuple(commands), panes, contact, findings)

    def _find_strays(self) -> list[Fault]:
        options = self._options
        strays = self.loan.stray_faults(self._own_loans())
        # Outside a lend, a default socket would belong to the reader's own server.
        default_sockets = tuple(str(default_socket(self.loan.root / folder)) for folder in (LENT, WITHHELD))
        if options.own_servers and not options.witnessed:
            return [fault for fault in strays if fault.reason.endswith(default_sockets)]
        if options.own_servers:
            advice = "; only a server that is started by the `tmux` on PATH can be witnessed"
        else:
            advice = "; if that is meant, set own_servers = true"
        faults = []
        for fault in strays:
            if fault.reason.endswith(default_sockets):
                faults.append(fault)
            else:
                faults.append(Fault(fault.code, fault.reason + advice))
        return faults

    def so_far(self) -> Evidence:
        try:
            panes = list_panes(self.loan.server)
            log = read_log(self.loan.server, panes[0].session_id if panes else None)
        except TmuxError:
            return Evidence()  # `check` says what became of the server.
        faults = witness_faults(log, (), self._example.tolerates)
        return Evidence([fault for fault in faults if fault.code is Code.TMUX_ERROR], log.commands)

    @contextlib.contextmanager
    def withheld(self) -> Iterator[Control]:
        """Provide the control, in which the example is given no server.

        The lent server stays up, so an adapter that digs its socket out of the descriptor is caught.
        """
        folder = self.loan.root / WITHHELD
        env = {"TMUX_TMPDIR": str(folder)}
        if not self._options.witnessed:
            yield Control(env | {"LIBTMUX_SOCKET_PATH": ""}, self._check_control)
            return
        if self._own:
            (self.loan.root / DENIED).touch()
        with ClosedDoor(default_socket(folder)) as door:
            yield Control(env, lambda run: self._check_control(run, door))

    def _check_control(self, run: Run, door: ClosedDoor | None = None) -> Iterator[str]:
        """Yield each fault of the control run, in which the example was given no server."""
        if door:
            if door.replaced:
                yield "put a server of its own on the socket"
            door.close()
            if self._own and not (door.attempts or (self.loan.root / DENIED).read_bytes()):
                yield "never tried tmux"
            elif not (self._own or door.attempts):
                yield "never tried the socket"
        elif has_evidence(run.stdout):
            yield "printed evidence"
        if self._find_strays():
            yield "started a server"

    def redact(self, text: str) -> str:
        return text.replace(self.loan.challenge, "<challenge>")

    def how_to_connect(self) -> str | None:
        for loan in (*self._own_loans(), self.loan):
            with contextlib.suppress(TmuxError):
                if not loan.socket_faults():
                    command = "attach" if list_panes(loan.server) else "new-session"
                    return shlex.join([loan.server.executable, "-S", str(loan.socket), command])
        return None


@contextlib.contextmanager
def start(example: Example, root: Root) -> Iterator[TmuxLease]:
    with contextlib.ExitStack() as cleanup:
        lease = TmuxLease(example, root, cleanup)
        if example.read(TmuxOptions).witnessed and lease.loan.server.version < (3, 6):
            cleanup.enter_context(lease.loan.server.collecting_exits())
        yield lease
