"""This package declares the servers that the arena lends. lease.py says what a running one must provide.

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
    """No server could be lent, through no fault of the example. `result` holds the matching verdict."""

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
    """An example describes what to run in a lend, and with which services.

    It also takes its services' keys, such as tmux's `proof`, as BUILD.toml does.
    """

    DECLARED_IN = "keys"
    HAS_COMMANDS = True

    name: str
    commands: tuple[tuple[str, ...], ...] = ()
    """The commands run in turn in one lend, and share the deadline."""
    cwd: Path
    env: Mapping[str, str] = attrs.field(factory=dict)
    base_env: Mapping[str, str] | None = None
    """If set, this replaces the caller's environment as the base for `env`. Without HOME, HOME is private."""
    secrets: tuple[str, ...] = ()
    """The values of these environment variables of the caller must not appear in the result."""
    keep_home: bool = False
    """If true, a service must leave HOME as it is."""
    service: "tuple[str | Service, ...]" = attrs.field(default=("tmux",), converter=_one_or_many)
    """Each item is the name of an installed service, or a `Service` that the caller has configured."""
    expect: tuple[Expectation, ...] = ()
    tolerates: tuple[str, ...] = ()
    """Errors that match one of these regular expressions are allowed."""
    deadline: float = 180.0
    isolate: bool | None = None
    """An isolated example has read-only files, and no network but its own loopback.

    None means that the example is isolated only if one of its services has a port.
    """
    readable: tuple[Path, ...] = ()
    """An isolated example can read these paths in /tmp or /run, besides `cwd` and its commands' files."""
    writable: tuple[Path, ...] = ()
    """An isolated example may write to these directories, besides the temporary ones."""
    worktree: Path | None = None
    """An isolated example may change this directory freely, since the changes vanish with the lend."""
    must_change: tuple[Path, ...] = ()
    """The example was refused a write to these paths in `worktree`.

    If there are any, the example gets a real copy of the worktree, at another path.
    """
    hidden: tuple[Path, ...] = ()
    """These cached files are stale, and the example must not use them."""
    caches: Path | None = None
    """This directory keeps compilers' caches between lends, if the example is isolated or has `base_env`."""
    options: dict[str, Any] = attrs.field(factory=dict)


class ServiceProgram(NamedTuple):
    """A service program is a program that a service needs.

    Its version is in the cache key of each artifact that uses the service.
    """

    name: str
    find: Callable[[], str | None]
    """This function returns the program's path, or None if it is not installed."""
    cure: str
    """The cure tells the user what to do if the program is not installed."""
    variable: str = ""
    """The user can name the program in this environment variable, if there is one."""

    @property
    def absence(self) -> str:
        """This is the reason that a `not-run` result gives when the program is missing."""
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
    """A service is a kind of server that can be lent."""

    name: str
    start: "Callable[[Example, Root], AbstractContextManager[Lease]]"
    """This function starts a server, or raises CannotLend. The root's keeper ends whatever it starts."""
    tools: tuple[ServiceProgram, ...] = ()
    keys: type = NoKeys
    """The fields of this attrs class, made with `config.model.key`, are further keys of an artifact."""
    expect: type = NoKeys
    """The fields of this attrs class are further keys of an entry of `expect`.

    `example.read(keys)` and `entry.read(expect)` return instances of the two classes.
    """
    reserved: tuple[str, ...] = ()
    """An example's `env` cannot set these variables, since they could lead it to another server."""
    mistakes: Callable[[Example], Iterable[str]] = lambda _: ()
    """This function yields the mistakes that would make the verdict on an example meaningless."""
    check: Callable[[LendSpec], Iterable[str]] = lambda _: ()
    """This function checks the service's keys in an artifact, once defaults and overrides are applied."""
    port: int | None = None
    """This is the service's fixed TCP port. A service that has one always runs isolated."""
    shares_pids: bool = False
    """If true, process ids are part of the evidence, so an isolated example must see the real ones."""
    declare: "Callable[[ServiceSpec, Path | None], Service] | None" = None
    """This function makes the service for a `[service.NAME]` of this kind, from the table and a template."""
    table_keys: tuple[str, ...] = ()
    """The service reads these keys of `[service.NAME]`, besides those that every kind has."""
    fixed_settings: tuple[str, ...] = ()
    """The table's `settings` cannot have these names, since the lend depends on their values."""
    slow_to_make: bool = False
    """If true, the server's initial state is worth making once and keeping with `Lease.save`."""


def clashes(services: Sequence[Service], isolate: bool | None) -> Iterator[str]:
    """Yield each reason why these services cannot be lent together, or with this value of `isolate`."""
    ports = [service.port for service in services if service.port]
    if len({service.name for service in services}) < max(len(services), 1):
        yield "service: expected one or more different services"
    elif len(set(ports)) < len(ports):
        yield 'service: two of them have the same port; give one another "port"'
    if ports and isolate is False:
        yield f"isolate: it cannot be false, since port {ports[0]} would then be that of your own server"


def named(services: Sequence[str | Service]) -> list[Service]:
    """Return the services that an artifact's `service` stands for. Raises CannotLend for an unknown name."""
    installed = installed_services()
    for name in services:
        if isinstance(name, str) and name not in installed:
            raise CannotLend(f'unknown service "{name}".{did_you_mean(name, installed)}')
    return [installed[each] if isinstance(each, str) else each for each in services]
