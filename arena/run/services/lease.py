"""This module defines what a running service gives the lend, and what the lend gives the service."""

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
    """A fault is one thing that is wrong with a lend."""

    code: Code
    reason: str


def quoted(text: str, limit: int = 200) -> str:
    return f'"{text[:limit]}{"…" if len(text) > limit else ""}"'


@attrs.frozen
class Run:
    """A run records what an example's commands printed and how they ended."""

    stdout: bytes = b""
    stderr: bytes = b""
    output: str = ""
    """The output holds both stdout and stderr, for a person to read."""
    ending: Ending = Ending.EXITED
    """The ending says how the last command that ran ended."""
    fault: Fault | None = None
    """The fault is None if every command exited 0."""
    reached_last_command: bool = True


@attrs.frozen
class Evidence:
    """Evidence is a server's own account of a run."""

    faults: Sequence[Fault] = ()
    commands: tuple[str, ...] = ()
    """The server saw these commands, oldest first."""
    panes: Mapping[str, str] = attrs.field(factory=dict)
    """This holds the screens that were captured, by pane name."""
    contact: str = ""
    """This phrase says what proves that the example reached the server, such as "3 commands witnessed"."""
    findings: Sequence[Finding] = ()
    """The findings are warnings and notes."""


class Observer:
    """An observer watches the real run and its servers, but never a control. This base class sees nothing."""

    def command(self, root: "Root", argv: list[str], env: dict[str, str]) -> None:
        """Edit, in place, a command that is about to start. A wrapper must not change a server's PID."""

    def collect(self) -> None:
        """Read the results. By now the run is judged, the servers are up, and the control has not begun."""


@attrs.define
class Root:
    """A root is one lend's private directory, with the keeper that ends its processes and then removes it."""

    path: Path
    keeper: Keeper
    observer: Observer = attrs.field(factory=Observer)
    sandbox: Sandbox = attrs.field(factory=NoSandbox)
    base_env: Mapping[str, str] | None = None
    """The lend's processes start from this environment. None means the caller's environment."""
    copies: dict[str, str] = attrs.field(factory=dict)
    """This maps each directory that the example uses as a copy to the path of its original."""
    resets: list[Callable[[], None]] = attrs.field(factory=list)
    """Each function undoes some of the real run's writes, so that the control starts from the same state."""
    servers: list[Child] = attrs.field(factory=list)
    variables: dict[str, str | None] = attrs.field(factory=dict)
    """These variables lead to the caches and to the servers started so far. None unsets a variable."""
    _links: Path | None = None

    def put_on_path(self, name: str, program: str) -> str:
        """Link `program` into a directory at the front of PATH, and return the link.

        Putting the program's own directory there would let its neighbours hide other programs.
        """
        if not self._links:
            # PATH cannot hold a directory with ":" in its name.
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
        """Return the argv and the environment with which to start a command so that the observer sees it."""
        argv, env = list(argv), dict(env)
        self.observer.command(self, argv, env)
        return argv, env

    def spawn_server(self, argv: Sequence[str], **options: Any) -> Child:
        """Start a server with `Keeper.spawn`, and register it so that it stays up during the control."""
        self.servers.append(child := self.keeper.spawn(argv, **options))
        return child


@attrs.frozen
class Control:
    """A control describes the run in which a server is withheld."""

    env: Mapping[str, str | None]
    """These environment variables differ from the real run's."""
    lapses: Callable[[Run], Iterable[str]]
    """This function lists a run's faults other than exiting 0, such as "never tried the socket"."""
    count_refusals: Callable[[], int] | None = None
    """This function counts the example's connection attempts. If it is given, endless retries are stopped."""


class Lease(Protocol):
    """A lease is one running private server. Subclass this to inherit the optional methods."""

    env: Mapping[str, str | None]
    """These environment variables lead the example to the server. None unsets a variable."""

    def check(self, run: Run, until: float) -> Evidence:
        """Judge the finished run. Expectations may take until `clock.now()` reaches `until` to come true."""

    def withheld(self) -> AbstractContextManager[Control] | None:
        """Return a context that keeps the example from the server, or None if there is no server."""

    def watch(self, until: float) -> AbstractContextManager[object]:
        """Return a context for the real run and `check`, in which a server can be watched meanwhile."""
        return contextlib.nullcontext()

    def so_far(self) -> Evidence:
        """Return the commands seen so far, and a fault for each refusal, while the example still runs."""
        return Evidence()

    def save(self, template: Path) -> None:
        """Stop the server, and save its state in the new directory `template` for later lends."""
        return

    def redact(self, text: str) -> str:
        """Return `text` without the lend's secrets."""
        return text

    def how_to_connect(self) -> str | None:
        """Return a command with which a person can reach the server, or None if it is not up."""
        return None


class Serverless(Lease):
    """This is the lease of an example that asks for no service."""

    def __init__(self) -> None:
        self.env = {}

    def check(self, run: Run, until: float) -> Evidence:
        return Evidence()

    def withheld(self) -> None:
        return None
