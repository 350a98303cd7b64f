"""What a running service gives the lend, and what the lend gives it."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import attrs

from arena.process import Child, Ending, Keeper, scrubbed
from arena.result import Code, Finding
from arena.run.environment import with_startup_folders
from arena.run.sandbox import Sandbox
from arena.run.sandbox.none import NoSandbox

ELSEWHERE = "set LIBTMUX_DOCS_ARENA_ROOT to another folder"


@attrs.frozen
class Fault:
    """One thing that is wrong with a lend."""

    code: Code
    reason: str


def quoted(text: str, limit: int = 200) -> str:
    return f'"{text[:limit]}{"…" if len(text) > limit else ""}"'


@attrs.frozen
class Run:
    """How an example's commands ended."""

    stdout: bytes = b""
    stderr: bytes = b""
    output: str = ""
    """Both streams, for a person to read."""
    ending: Ending = Ending.EXITED
    """That of the last command."""
    fault: Fault | None = None
    """The fault is None if every command exited 0."""
    reached_last_command: bool = True


@attrs.frozen
class Evidence:
    """A server's own account of a run."""

    faults: Sequence[Fault] = ()
    commands: tuple[str, ...] = ()
    """What it saw, oldest first."""
    panes: Mapping[str, str] = attrs.field(factory=dict)
    """Screens that it captured, by name."""
    contact: str = ""
    """What proves that the example reached it, such as "3 commands witnessed"."""
    findings: Sequence[Finding] = ()
    """Warnings and notes."""


class Observer:
    """Watches the real run and its servers, and never the control. This one sees nothing."""

    def command(self, root: "Root", argv: list[str], env: dict[str, str]) -> None:
        """Edit, in place, a command that is about to start. A wrapper must leave a server its PID."""

    def collect(self) -> None:
        """Read the results: the run has been judged, the servers are up, and the control has not begun."""


@attrs.define
class Root:
    """One lend's private folder, and the keeper that ends its processes and then removes it."""

    path: Path
    keeper: Keeper
    observer: Observer = attrs.field(factory=Observer)
    sandbox: Sandbox = attrs.field(factory=NoSandbox)
    base_env: Mapping[str, str] | None = None
    """What its processes' environments start from. None means the caller's."""
    copies: dict[str, str] = attrs.field(factory=dict)
    """The folders that the example uses in place of others, each with the path of its original."""
    resets: list[Callable[[], None]] = attrs.field(factory=list)
    """Each undoes some of what the real run has written, so that the control starts as that did."""
    servers: list[Child] = attrs.field(factory=list)
    variables: dict[str, str | None] = attrs.field(factory=dict)
    """What leads to the servers that have started so far, and to the caches. None unsets a variable."""
    _links: Path | None = None

    def put_on_path(self, name: str, program: str) -> str:
        """Link `program` into a folder that leads PATH, so that its neighbours hide nothing."""
        if not self._links:
            # PATH cannot hold a folder with ":" in its name.
            self._links = (
                self.keeper.make_folder(Path("/tmp")) if ":" in str(self.path) else self.path / "bin"
            )
            self._links.mkdir(exist_ok=True)
        os.symlink(program, link := str(self._links / name))
        return link

    def environment(self, *changes: Mapping[str, str | None]) -> dict[str, str]:
        """Return the base environment with `variables`, and then with each of `changes` in turn."""
        base = os.environ if self.base_env is None else self.base_env
        merged: dict[str, str | None] = {**scrubbed(self.path / "tmp", base), **self.variables}
        for change in changes:
            merged.update(change)
        if self._links:
            merged["PATH"] = f"{self._links}{os.pathsep}{merged.get('PATH') or os.defpath}"
        env = {name: value for name, value in merged.items() if value is not None}
        return env if self.base_env is None else with_startup_folders(env)

    def observed(self, argv: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """The argv and the environment with which to start a command so that the observer sees it."""
        argv, env = list(argv), dict(env)
        self.observer.command(self, argv, env)
        return argv, env

    def spawn_server(self, argv: Sequence[str], **options: Any) -> Child:
        """As `Keeper.spawn`, for a server: it stays up during the control."""
        self.servers.append(child := self.keeper.spawn(argv, **options))
        return child


@attrs.frozen
class Control:
    """A withheld server."""

    env: Mapping[str, str | None]
    """Variables that differ from the real run's."""
    lapses: Callable[[Run], Iterable[str]]
    """How a run fell short, apart from exiting 0: "never tried the socket"."""
    count_refusals: Callable[[], int] | None = None
    """How often the example has tried to connect. With this, one that keeps retrying is stopped."""


class Lease(Protocol):
    """A running private server. Subclass this to inherit the optional methods."""

    env: Mapping[str, str | None]
    """Variables that lead the example to the server. None unsets one."""

    def check(self, run: Run, until: float) -> Evidence:
        """Judge the finished run. Expectations may take until `clock.now()` reaches `until` to come true."""

    def withheld(self) -> AbstractContextManager[Control] | None:
        """Keep the example from the server for the control. None: there is no server to withhold."""

    def watch(self, until: float) -> AbstractContextManager[object]:
        """Surrounds the real run and `check`, for a server that must be looked at meanwhile."""
        return contextlib.nullcontext()

    def so_far(self) -> Evidence:
        """While the example runs: the commands that the server has seen, and a fault for each refusal."""
        return Evidence()

    def save(self, template: Path) -> None:
        """Stop, and keep the server's state in the new folder `template`, for later lends to start from."""
        return

    def redact(self, text: str) -> str:
        """`text` without the lend's secrets."""
        return text

    def how_to_connect(self) -> str | None:
        """A command by which a person reaches the server, while it is up."""
        return None


class Serverless(Lease):
    """This is the lease of an example that asks for no service."""

    def __init__(self) -> None:
        self.env = {}

    def check(self, run: Run, until: float) -> Evidence:
        return Evidence()

    def withheld(self) -> None:
        return None
