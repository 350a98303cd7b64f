"""This package declares the services that listen on a fixed port. Its modules are loaded when one starts.

Such a server always runs isolated, and nothing else can answer on its port.
"""

import glob
import os
import pkgutil
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from arena.config.model import Name, ServiceSpec, key
from arena.run.services import Example, NoKeys, Service, ServiceProgram, named

_USUAL_PLACES = (
    "/usr/lib/postgresql/*/bin",  # Debian and Ubuntu
    "/usr/pgsql-*/bin",  # RPM packages from postgresql.org
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
)


@attrs.frozen(kw_only=True)
class Query:
    query: str | None = key("Databases: a statement or command to send afterwards.", None)
    answers: str | None = key("Its whole answer: a line for each row, with `|` between columns.", None)
    service: Name | None = key("Which service to ask, where the artifact has several databases.", None)


def _query_mistakes(example: Example) -> Iterable[str]:
    databases = [service.name for service in named(example.service) if service.expect is Query]
    for expectation in example.expect:
        entry = expectation.read(Query)
        if entry == Query():
            continue
        if not (entry.query and entry.query.strip()) or entry.answers is None:
            yield 'expect: "query" and "answers" go together'
        elif entry.service not in databases and (entry.service or len(databases) > 1):
            yield f'expect: "service" must say which to ask: {" or ".join(databases)}'


def _find_postgres() -> str | None:
    if found := shutil.which("postgres"):
        return os.path.realpath(found)
    installed = [path for place in _USUAL_PLACES for path in glob.glob(f"{place}/postgres")]
    return max(installed, key=lambda path: [int(n) for n in re.findall(r"\d+", path)], default=None)


class ServerKind(NamedTuple):
    """A server kind is what `kind` chooses in a `[service.NAME]` table."""

    server: str
    """This names the kind's `Server` class, as "module:name"."""
    table_keys: tuple[str, ...]
    """The kind reads these keys of the table, besides those that every kind has."""
    port: int | None = None
    """This port is used unless the table gives another."""
    tool: ServiceProgram | None = None
    """For a database, this is the server program. Only a kind that has one can answer a `query`."""
    slow_to_make: bool = False
    fixed_settings: tuple[str, ...] = ()
    """The lend depends on these server settings, so the table cannot change them."""

    def service(self, spec: ServiceSpec, template: Path | None = None) -> Service:
        """Return the service that `spec` declares. Without a template, each lend makes the initial state."""
        spec = attrs.evolve(spec, port=spec.port or self.port)
        slow_to_make = self.slow_to_make or bool(spec.setup)

        def start(*lend: object) -> Any:
            server = pkgutil.resolve_name(f"{__name__}.{self.server}")
            return server(
                spec, self.tool.require() if self.tool else "", template if slow_to_make else None, *lend
            )

        return Service(
            name=spec.name,
            start=start,
            tools=(self.tool,) if self.tool else (),
            port=spec.port,
            table_keys=self.table_keys,
            fixed_settings=self.fixed_settings,
            declare=self.service,
            slow_to_make=slow_to_make,
            expect=Query if self.tool else NoKeys,
            mistakes=_query_mistakes if self.tool else lambda _: (),
        )


_DATABASE_KEYS = ("setup", "tolerates", "settings")
_FIXED_IN_POSTGRES = (
    "data_directory",
    "lc_messages",
    "listen_addresses",
    "log_destination",
    "log_min_messages",
    "logging_collector",
    "port",
    "unix_socket_directories",
)
_FIXED_IN_REDIS = ("daemonize", "dir", "port", "tls-port", "unixsocket")
_INSTALL = "install {}, for example with `sudo apt-get install {}`"
POSTGRES = ServiceProgram("postgres", _find_postgres, _INSTALL.format("PostgreSQL", "postgresql"))
VALKEY = ServiceProgram(
    "valkey-server", lambda: shutil.which("valkey-server"), _INSTALL.format("Valkey", "valkey-server")
)
REDIS = ServiceProgram(
    "redis-server",
    lambda: shutil.which("redis-server") or VALKEY.find(),
    _INSTALL.format("Redis or Valkey", "redis-server"),
)
KINDS = {
    "postgres": ServerKind(
        "postgres:Postgres",
        (*_DATABASE_KEYS, "databases", "roles", "superusers"),
        5432,
        POSTGRES,
        slow_to_make=True,
        fixed_settings=_FIXED_IN_POSTGRES,
    ),
    "redis": ServerKind("redis:Redis", _DATABASE_KEYS, 6379, REDIS, fixed_settings=_FIXED_IN_REDIS),
    "valkey": ServerKind("redis:Redis", _DATABASE_KEYS, 6379, VALKEY, fixed_settings=_FIXED_IN_REDIS),
    "command": ServerKind("command:Command", ("command", "errors")),
}
SERVICE = tuple(kind.service(ServiceSpec(name=Name(name))) for name, kind in KINDS.items())
