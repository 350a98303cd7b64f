"""The servers that the arena lends, as they are declared. lease.py has what a running one must provide.

A service is a module or package here with a `SERVICE`, or a tuple of them. Each is imported whenever a BUILD
file is read, so it keeps slow imports inside `start`. lend.py drives them all, and knows none by name.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from arena.config.model import (
    Expectation,
    Extensible,
    LendSpec,
    ServiceSpec,
    installed_services,
    takes_added_keys,
)
from arena.errors import ArenaError, did_you_mean
from arena.result import Code, Result, failed, not_run
from arena.text import one_line

if TYPE_CHECKING:
    from arena.run.services.lease import Lease, Root


class CannotLend(ArenaError):
    """No server could be lent, through no fault of the example. `result` says so as a verdict."""

    def __init__(self, reason: str, code: Code = Code.ERROR, output: str = "") -> None:
        super().__init__(reason := one_line(reason))
        self.result: Result = failed(code, reason, output=output)
        if code is Code.MISSING_TOOL:
            self.result = not_run(code, reason)


def _one_or_many(service: Any) -> "tuple[str | Service, ...]":
    return tuple(service) if isinstance(service, list | tuple) else (service,)


@takes_added_keys
@attrs.frozen(kw_only=True)
class Example(Extensible):
    """What is lent to. It also takes its services' keys, such as tmux's `proof`, as BUILD.toml does."""

    DECLARED_IN = "keys"
    HAS_COMMANDS = True

    name: str
    commands: tuple[tuple[str, ...], ...] = ()
    """They run in turn on one lend, and share the deadline."""
    cwd: Path
    env: Mapping[str, str] = attrs.field(factory=dict)
    base_env: Mapping[str, str] | None = None
    """What `env` adds to, in place of the caller's environment. If it lacks HOME, that is private."""
    secrets: tuple[str, ...] = ()
    """The variables of the caller whose values must not appear in its result."""
    keep_home: bool = False
    """Whether a service must leave HOME as it is."""
    service: "tuple[str | Service, ...]" = attrs.field(default=("tmux",), converter=_one_or_many)
    """Each is the name of an installed service, or a `Service` that the caller has configured."""
    expect: tuple[Expectation, ...] = ()
    tolerates: tuple[str, ...] = ()
    """Regular expressions for errors to let pass."""
    deadline: float = 180.0
    isolate: bool | None = None
    """No network but its own loopback, and read-only files. None: only if a service has a port."""
    readable: tuple[Path, ...] = ()
    """When isolated: what it reads in /tmp or /run, beside `cwd` and the files that its commands name."""
    writable: tuple[Path, ...] = ()
    """When isolated: the folders that it may write, beside the temporary ones."""
    worktree: Path | None = None
    """When isolated: a folder that it may change as it likes, since the changes vanish with the lend."""
    must_change: tuple[Path, ...] = ()
    """Paths in `worktree` that it was refused. If there are any, it gets a real copy, at another path."""
    hidden: tuple[Path, ...] = ()
    """Cached files that are stale, which it must not use."""
    caches: Path | None = None
    """When isolated or given a `base_env`: a folder in which compilers' caches outlast the lend."""
    options: dict[str, Any] = attrs.field(factory=dict)


class ServiceProgram(NamedTuple):
    """A program that a service needs. Its version is in the key of each artifact that uses the service."""

    name: str
    find: Callable[[], str | None]
    """Its path, if it is installed."""
    cure: str
    """What to do if it is not."""
    variable: str = ""
    """The variable by which the user can name it, if there is one."""

    @property
    def absence(self) -> str:
        """The reason of a not-run."""
        if chosen := os.environ.get(self.variable):
            return f'{self.variable} is "{chosen}", which is no program: {self.cure}'
        return f"not on PATH: {self.name}; {self.cure}"

    def require(self) -> str:
        if path := self.find():
            return path
        raise CannotLend(self.absence, Code.MISSING_TOOL)


@attrs.frozen
class NoKeys:
    pass


@attrs.frozen(kw_only=True)
class Service:
    """A kind of server."""

    name: str
    start: "Callable[[Example, Root], AbstractContextManager[Lease]]"
    """Raises CannotLend. The root's keeper ends whatever this starts."""
    tools: tuple[ServiceProgram, ...] = ()
    keys: type = NoKeys
    """An attrs class whose fields, made with `config.model.key`, are further keys of an artifact."""
    expect: type = NoKeys
    """The same for an entry of `expect`. `example.read(keys)` and `entry.read(expect)` give instances."""
    reserved: tuple[str, ...] = ()
    """Variables that an example's `env` cannot set, since they could lead it to another server."""
    mistakes: Callable[[Example], Iterable[str]] = lambda _: ()
    """What would make the verdict on an example meaningless."""
    check: Callable[[LendSpec], Iterable[str]] = lambda _: ()
    """The mistakes in its keys of an artifact, once defaults and overrides have been applied."""
    port: int | None = None
    """Its fixed TCP port. A service that has one always runs isolated."""
    shares_pids: bool = False
    """Whether process ids are part of its evidence, so that an isolated example must see the real ones."""
    declare: "Callable[[ServiceSpec, Path | None], Service] | None" = None
    """Makes the service of a `[service.NAME]` of this kind, from its table and its template."""
    table_keys: tuple[str, ...] = ()
    """The keys of that table that it reads, beside those that every kind has."""
    fixed_settings: tuple[str, ...] = ()
    """The names that the table's `settings` cannot have, since the lend depends on their values."""
    slow_to_make: bool = False
    """Whether its first state is worth making once, with `Lease.save`."""


def clashes(services: Sequence[Service], isolate: bool | None) -> Iterator[str]:
    """Why these services cannot be lent together, or with this value of `isolate`."""
    ports = [service.port for service in services if service.port]
    if len({service.name for service in services}) < max(len(services), 1):
        yield "service: expected one or more different services"
    elif len(set(ports)) < len(ports):
        yield 'service: two of them have the same port; give one another "port"'
    if ports and isolate is False:
        yield f"isolate: it cannot be false, since port {ports[0]} would then be that of your own server"


def named(services: Sequence[str | Service]) -> list[Service]:
    """The services that an artifact's `service` stands for. Raises CannotLend for an unknown name."""
    installed = installed_services()
    for name in services:
        if isinstance(name, str) and name not in installed:
            raise CannotLend(f'unknown service "{name}".{did_you_mean(name, installed)}')
    return [installed[each] if isinstance(each, str) else each for each in services]
