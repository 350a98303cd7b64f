"""What the servers on a fixed port share: the start, the verdict and the control."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

import attrs

from arena.config.model import ServiceSpec
from arena.errors import describe
from arena.process import Child, clock, scaled
from arena.result import Code
from arena.run.services import CannotLend, Example
from arena.run.services.lease import Control, Evidence, Fault, Lease, Root, Run, quoted
from arena.run.services.sockets import Connections
from arena.run.trouble import is_tolerated
from arena.text import plural

SHOWN_OF_A_COMMAND = 500
_LISTED = 1000
_LINES_OF_A_LOG = 20


@attrs.define
class Witness:
    """What a server has seen of the example. Memory stays bounded, however many commands there are."""

    tolerates: Sequence[str] = ()
    count: int = 0
    commands: list[str] = attrs.field(factory=list)
    refusals: list[str] = attrs.field(factory=list)
    _lock: threading.Lock = attrs.field(factory=threading.Lock)
    """Each connection has threads of its own."""

    def saw(self, command: str) -> None:
        with self._lock:
            self.count += 1
            if self.count <= _LISTED:
                self.commands.append(command[:SHOWN_OF_A_COMMAND])

    def refused(self, command: str, error: str) -> None:
        if is_tolerated(self.tolerates, error, command):
            return
        what = quoted(command) if command else "a client"
        with self._lock:
            if len(self.refusals) < _LISTED:
                self.refusals.append(f"{what}: {error[:SHOWN_OF_A_COMMAND]}")

    def forgive(self, text: str) -> None:
        """Forget each refusal so far that contains `text`."""
        with self._lock:
            self.refusals = [each for each in self.refusals if text not in each]


class Server(Lease):
    """A server on a fixed port. A subclass says how to start it, and what it has seen."""

    UNIT: ClassVar[str] = "command"
    """What the witness counts."""

    def __init__(self, spec: ServiceSpec, program: str, template: Path | None, example: Example, root: Root):
        self.spec, self.template, self.example, self.root = spec, template, example, root
        self.name = spec.name
        self.program = program
        """The server of a database."""
        self.port = spec.port or 0
        self.folder = root.path / f"s{len(root.servers)}"
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.witness = Witness(spec.tolerates)
        self.cleanup = contextlib.ExitStack()
        self.env = {}

    def start(self) -> None:
        """Call `launch`, and set `env`."""
        raise NotImplementedError

    def is_up(self) -> bool:
        raise NotImplementedError

    def catch_up(self, finished: bool) -> None:
        """Bring `witness` up to date. `finished` says that the example has ended."""

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            undo.push(self.cleanup)
            self.data.mkdir(0o700, parents=True)
            self.start()
            self.catch_up(True)
            if refusals := self.witness.refusals:
                raise CannotLend(f"{self.name}: in its setup it refused {refusals[0]}")
            self.witness = Witness(self.example.tolerates)
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    @property
    def cwd(self) -> Path:
        return self.example.cwd / self.spec.cwd

    def launch(self, argv: Sequence[str], *, env: Mapping[str, str]) -> None:
        """Start the server with its output in `log`, and wait until it `is_ready`."""
        with self.log.open("ab") as log:
            try:
                self.child = self.spawn(argv, env, log.fileno())
            except OSError as error:
                raise CannotLend(f"{self.name} did not start: {describe(error)}") from None
        started, allowed = clock.now(), scaled(self.spec.deadline)
        while not self.is_ready():
            waited = clock.now() - started
            if (status := self.child.wait(min(max(0.001, waited / 50), 0.1))) is not None:
                raise self.failure(f"exited with status {status} before it served port {self.port}")
            if waited > allowed:
                raise self.failure(f"did not serve port {self.port} within {allowed:g} s")

    def spawn(self, argv: Sequence[str], env: Mapping[str, str], log: int) -> Child:
        raise NotImplementedError

    def unmet(self) -> Iterable[str]:
        """Why expectations do not hold."""
        return ()

    def is_ready(self) -> bool:
        return self.is_up()

    def failure(self, problem: str) -> CannotLend:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 2**16))
            lines = log.read().decode(errors="replace").strip().splitlines()[-_LINES_OF_A_LOG:]
        causes = [line for line in lines if re.search("(?i)fatal|error", line)] or lines
        last = f": {quoted(causes[-1])}" if causes else ""
        return CannotLend(f"{self.name} {problem}{last}", output="".join(f"{line}\n" for line in lines))

    def so_far(self) -> Evidence:
        self.catch_up(False)
        return self._evidence([])

    def check(self, run: Run, until: float) -> Evidence:
        self.catch_up(True)
        faults = []
        if not self.witness.count:
            faults.append(Fault(Code.NO_CONTACT, f"{self.name} saw no {self.UNIT} from the example"))
        if self.child.wait(0) is not None or not self.is_up():
            faults.append(Fault(Code.SERVER_STOPPED, f"{self.name} no longer serves port {self.port}"))
        else:
            faults += [Fault(Code.EXPECTATION, reason) for reason in self.unmet()]
        return self._evidence(faults)

    def _evidence(self, faults: list[Fault]) -> Evidence:
        witness, several = self.witness, len(self.example.service) > 1
        faults += [Fault(Code.SERVER_ERROR, f"{self.name} refused {each}") for each in witness.refusals]
        unlisted = witness.count - len(witness.commands)
        commands = [*witness.commands, *([f"… and {unlisted} more"] if unlisted > 0 else [])]
        contact = f"{plural(witness.count, self.UNIT)} witnessed"
        if several:
            commands = [f"{self.name}: {command}" for command in commands]
            contact += f" by {self.name}"
        return Evidence(faults, tuple(commands), contact=contact)

    @contextlib.contextmanager
    def withheld(self) -> Iterator[Control]:
        """The server is gone, so a connection is refused, as on a machine that has none."""
        self.cleanup.close()
        self.root.servers.remove(self.child)
        self.root.keeper.sweep(spare=[server.pid for server in self.root.servers])
        with (
            Connections(self.root.sandbox, self.port, accepted=False) as attempts,
            self.absent(attempts) as tried,
        ):
            yield Control(
                {}, lambda _: [] if attempts.count() or tried() else [f"never tried port {self.port}"]
            )

    def absent(self, attempts: Connections) -> contextlib.AbstractContextManager[Callable[[], bool]]:
        """Surrounds the control. What it gives tells whether the example tried another way than the port."""
        return contextlib.nullcontext(lambda: False)
