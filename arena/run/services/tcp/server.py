"""This module holds what the servers on a fixed port share: the start, the verdict and the control."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

from arena.config.model import ServiceSpec
from arena.errors import describe
from arena.process import Child, clock, scaled
from arena.result import Code
from arena.run.services import CannotLend, Example
from arena.run.services.lease import Control, Evidence, Fault, Lease, Root, Run, quoted
from arena.run.services.sockets import Connections
from arena.run.services.tcp.witness import Witness
from arena.text import plural

_LOG_LINES_SHOWN = 20


class Server(Lease):
    """This lease runs a server on a fixed port. A subclass says how to start it and what it has seen."""

    UNIT: ClassVar[str] = "command"
    """This word names what the witness counts."""

    def __init__(self, spec: ServiceSpec, program: str, template: Path | None, example: Example, root: Root):
        self.spec = spec
        self.template = template
        self.example = example
        self.root = root
        self.name = spec.name
        self.program = program
        """For a database, this is the path of the server program. Otherwise it is empty."""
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
        started = clock.now()
        allowed = scaled(self.spec.deadline)
        while not self.is_ready():
            waited = clock.now() - started
            poll_interval = min(max(0.001, waited / 50), 0.1)
            status = self.child.wait(poll_interval)
            if status is not None:
                raise self.failure(f"exited with status {status} before it served port {self.port}")
            if waited > allowed:
                raise self.failure(f"did not serve port {self.port} within {allowed:g} s")

    def spawn(self, argv: Sequence[str], env: Mapping[str, str], log: int) -> Child:
        raise NotImplementedError

    def unmet(self) -> Iterable[str]:
        """Return the reason for each expectation that does not hold."""
        return ()

    def is_ready(self) -> bool:
        return self.is_up()

    def failure(self, problem: str) -> CannotLend:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 2**16))
            lines = log.read().decode(errors="replace").strip().splitlines()[-_LOG_LINES_SHOWN:]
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
        witness = self.witness
        for refusal in witness.refusals:
            faults.append(Fault(Code.SERVER_ERROR, f"{self.name} refused {refusal}"))
        commands = list(witness.commands)
        if witness.count > len(commands):
            commands.append(f"… and {witness.count - len(commands)} more")
        contact = f"{plural(witness.count, self.UNIT)} witnessed"
        if len(self.example.service) > 1:
            commands = [f"{self.name}: {command}" for command in commands]
            contact += f" by {self.name}"
        return Evidence(faults, tuple(commands), contact=contact)

    @contextlib.contextmanager
    def withheld(self) -> Iterator[Control]:
        """Stop the server for the control, so that connections are refused as on a machine without one."""
        self.cleanup.close()
        self.root.servers.remove(self.child)
        self.root.keeper.sweep(spare=[server.pid for server in self.root.servers])
        with (
            Connections(self.root.sandbox, self.port, accepted=False) as attempts,
            self.absent(attempts) as count_other_attempts,
        ):

            def count_refusals() -> int:
                return attempts.count() + count_other_attempts()

            def find_lapses(_: Run) -> list[str]:
                return [] if count_refusals() else [f"never tried port {self.port}"]

            yield Control({}, find_lapses, count_refusals)

    def absent(self, attempts: Connections) -> contextlib.AbstractContextManager[Callable[[], int]]:
        """Return a context for the control, which yields a counter of attempts that bypass the port."""
        return contextlib.nullcontext(lambda: 0)
