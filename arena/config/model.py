"""This module declares what BUILD.toml can say.

The parser, the JSON Schema and the reference are all derived from the fields.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, NewType, TypeVar, cast

import attrs

from arena.plugins import cached, discover, discover_kinds
from arena.regex import Regex

T = TypeVar("T")
E = TypeVar("E", bound="Extensible")

ARENA_FILE = "arena.toml"
ROOT_WORKTREE = "project"
"""A project with an arena.toml, or with no configuration, has one worktree, which has this name."""
NAME = Regex(r"\w[\w.+@-]*")
NAME_RULE = "a name of letters, digits and . _ - + @"

Argv = tuple[str, ...]
# The parser tells these types apart; arena.config.values has the forms that each accepts.
Commands = NewType("Commands", tuple[Argv, ...])
Name = NewType("Name", str)
Names = NewType("Names", tuple[str, ...])
Paths = NewType("Paths", tuple[str, ...])
Pattern = NewType("Pattern", str)
Seconds = NewType("Seconds", float)
Duration = NewType("Duration", float)
"""A duration is a number of seconds. TOML may also give it with a unit, as in "7d"."""
Setting = NewType("Setting", tuple[str, ...])
Size = NewType("Size", tuple[int, int])
Overrides = NewType("Overrides", dict[str, dict[str, Any]])
LineRule = Literal["some", "all", "off"]
Platform = Literal["linux", "macos", "darwin", "freebsd", "openbsd", "netbsd", "windows"]


def key(help: str, default: Any = attrs.NOTHING, *, naming: bool = False, for_commands: bool = False) -> Any:
    """Declare a key of a TOML table. Without a default it is required.

    A `naming` key of an artifact lists names or paths, in which a generator fills in its placeholders.
    A service's key that is `for_commands` concerns the example's own program, so a page does not take it.
    """
    return attrs.field(
        default=default, metadata={"help": help, "naming": naming, "for_commands": for_commands}
    )


def table(help: str) -> Any:
    """Declare a key whose value is a TOML table, and which is empty by default."""
    return attrs.field(factory=dict, metadata={"help": help})


@attrs.frozen(kw_only=True)
class WorktreeSpec:
    """`[worktree]`: where the files are."""

    path: str = key('The folder, relative to this file; "//x" is relative to the project root.', ".")
    quoted_path: str | None = key("The checkout that pages quote, where it is not the one that runs.", None)
    git: str | None = key("A repository to check out, pinned in worktrees.lock.", None)
    ref: str | None = key("The branch, tag or commit of `git` that runs. Default: its HEAD.", None)
    quoted_ref: str | None = key("The branch, tag or commit of `git` that pages quote.", None)
    archive: Commands = key("A command that leaves one archive in `{{out}}`, pinned by its SHA-256.", ())
    pages: Paths = key("Globs of the pages that live in this worktree.", ())
    tools: tuple[str, ...] = key("Programs that every target here needs on PATH.", ())


@attrs.frozen(kw_only=True)
class Prepare:
    """`[prepare.<step>]`: a set-up command that runs once, however many artifacts need it."""

    command: Commands = key("What to run.")
    watches: Paths | None = key("The files that make it rerun. Default: every file but pages.", None)
    outputs: Paths = key("What it makes. These are no inputs, and it reruns when one is missing.", ())
    dependencies: tuple[str, ...] = key("Steps of this worktree that run first.", ())
    cwd: str = key("Where it starts.", ".")
    env: dict[str, str] = table("Variables to set.")
    deadline: Seconds = key("Seconds allowed.", 1800.0)


@attrs.frozen(kw_only=True)
class ServiceSpec:
    """`[service.<name>]`: a server that this file's artifacts can ask for by name."""

    name: Name = key("What `service` calls it. The table's heading gives it.")
    kind: Name | None = key(
        '"postgres", "redis" or "valkey". Default: its name, or with `command` any server.', None
    )
    port: int | None = key("Where it listens. Default: the usual port of its kind.", None)
    command: Commands = key("Any TCP server, which must stay in the foreground.", ())
    errors: tuple[Pattern, ...] = key(
        "With `command`: patterns for the output lines that tell of a refusal.", ()
    )
    databases: tuple[Name, ...] = key("PostgreSQL: databases to create. The first is the default.", ())
    roles: tuple[Name, ...] = key("PostgreSQL: ordinary users to create. They own `databases`.", ())
    superusers: tuple[Name, ...] = key("PostgreSQL: the roles that are superusers, beside `postgres`.", ())
    settings: dict[str, Setting] = table("Databases: server settings, as its configuration file names them.")
    setup: Commands = key("Databases: what fills it, once. Every lend starts from the result.", ())
    tolerates: tuple[Pattern, ...] = key("Regular expressions for errors to let pass in `setup`.", ())
    prepare: tuple[str, ...] = key("The prepare steps that `command` or `setup` needs.", ())
    inputs: Paths = key("Further files that they read: ignored ones, or those of examples and libraries.", ())
    cwd: str = key("Where `command` and `setup` start.", ".")
    env: dict[str, str] = table("Variables to set for the server and for `setup`.")
    deadline: Seconds = key("Seconds allowed for the start, each command of `setup` and each query.", 60.0)


@attrs.frozen(kw_only=True)
class Library:
    """`[[library]]`: files that matter only to the artifacts that depend on them."""

    name: Name = key("Its name, unique in this file.")
    files: Paths = key("Its files, as globs.")
    dependencies: tuple[str, ...] = key("Addresses of the libraries and artifacts that it reads.", ())


class Extensible:
    """An extensible table takes keys that services add. They are in `options`, and read as attributes."""

    DECLARED_IN: ClassVar[str]
    """The added keys are declared in this attribute of each `Service`."""
    HAS_COMMANDS: ClassVar[bool] = False
    """If true, the table also takes the services' keys that are `for_commands`."""
    TAKES_SITE_FILES: ClassVar[bool] = False
    """If true, the table's `each` may start with "//", and so match files outside its worktree."""
    options: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        added = self.added_keys()
        if name not in added:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.options.get(name, added[name].default)

    @classmethod
    @cached
    def added_keys(cls) -> dict[str, Any]:
        """Return the attrs field of each key that an installed service adds, by name."""
        added = {}
        for service in installed_services().values():
            for field in attrs.fields(getattr(service, cls.DECLARED_IN)):
                if cls.HAS_COMMANDS or not field.metadata.get("for_commands"):
                    added[field.name] = field
        return added

    def read(self, keys: type[T]) -> T:
        """Return an instance of the attrs class `keys`, made from the options that it declares."""
        names = attrs.fields_dict(cast(type, keys))
        return keys(**{name: value for name, value in self.options.items() if name in names})


def takes_added_keys(cls: type[E]) -> type[E]:
    """Let the constructor, and so `attrs.evolve`, take the services' keys as arguments."""
    init: Callable[..., None] = cls.__init__

    def init_with_options(self: E, **keys: Any) -> None:
        added = cls.added_keys()
        options = dict(keys.pop("options", {}))
        for name in added:
            if name in keys:
                options[name] = keys.pop(name)
        non_defaults = {name: value for name, value in options.items() if value != added[name].default}
        init(self, **keys, options=non_defaults)

    cls.__init__ = init_with_options  # type: ignore[assignment]
    return cls


@cached
def installed_services() -> dict[str, Any]:
    """Return every service by name. A plugin offers one service, or a tuple of them."""
    services = {}
    for offered in discover("arena.run.services", "SERVICE").values():
        if isinstance(offered, tuple):
            for service in offered:
                services[service.name] = service
        else:
            services[offered.name] = offered
    return services


@cached
def declared_keys(cls: type) -> dict[str, Any]:
    """Return the attrs field of every key that a table of `cls` can have, by name."""
    fields = dict(attrs.fields_dict(cls))
    if not issubclass(cls, Extensible):
        return fields
    fields |= cls.added_keys()
    return {name: field for name, field in fields.items() if name != "options"}


def keys_of(table: Any) -> dict[str, Any]:
    """Return the values of a table by key. A service's key is left out while it has its default."""
    keys = {name: getattr(table, name) for name in _own_keys(type(table))}
    if isinstance(table, Extensible):
        keys.update(table.options)
    return keys


@cached
def naming_keys(cls: type) -> list[str]:
    """Return the keys of `cls` in whose values a generator fills in its placeholders."""
    return [name for name, field in declared_keys(cls).items() if field.metadata.get("naming")]


@cached
def _own_keys(cls: type) -> list[str]:
    return [name for name in attrs.fields_dict(cls) if name in declared_keys(cls)]


@takes_added_keys
@attrs.frozen(kw_only=True)
class Expectation(Extensible):
    """One entry of `expect`: what must hold after the run."""

    DECLARED_IN = "expect"

    stdout: str | None = key("Text that the example must print.", None)
    options: dict[str, Any] = attrs.field(factory=dict, hash=False)


@takes_added_keys
@attrs.frozen(kw_only=True)
class LendSpec(Extensible):
    """A lend spec holds the keys that are common to all tables that run something against lent services."""

    DECLARED_IN = "keys"

    name: str = key("Unique in the project; reads `<language>-<example>`.")
    runs: Paths = key(
        "The files that it executes: what pages may quote. Default: the match of `each`.", (), naming=True
    )
    each: str | None = key("A glob: make one artifact for each match.", None)
    exclude: Paths = key("Globs of matches that `each` leaves out.", ())
    overrides: Overrides = table("For the matches of a glob, fields that replace the generator's.")
    prepare: tuple[str, ...] = key("The prepare steps that it needs.", ())
    build: Commands = key("What builds it into `{{build}}`, which starts empty.", ())
    inputs: Paths = key("Further files that it reads, ignored ones too.", (), naming=True)
    dependencies: tuple[str, ...] = key(
        "Addresses of the libraries and artifacts whose files it reads.", (), naming=True
    )
    tools: tuple[str, ...] = key("Programs that it needs on PATH, beside each command's first word.", ())
    platforms: tuple[Platform, ...] = key("Where it can run. Default: anywhere.", ())
    tags: tuple[str, ...] = key("Labels for `--tag`.", (), naming=True)
    build_cwd: str = key("Where `build` starts.", ".")
    env: dict[str, str] = table("Variables to set for `build` and `run`.")
    env_inputs: tuple[str, ...] = key("Variables of the caller to pass on. Their values are keyed.", ())
    secrets: tuple[str, ...] = key(
        "Variables of the caller to pass on, unkeyed, and to mask in all output.", ()
    )
    keep_home: bool = key("Give it the caller's HOME in place of a private one.", False)
    deadline: Seconds = key("Seconds allowed for the run.", 180.0)
    build_deadline: Seconds = key("Seconds allowed for the build.", 1800.0)
    service: Names = key('The service that it is lent, or a list of them. "none" needs no server.', ("tmux",))
    isolate: bool = key("Whether it runs with no network, and cannot change your files.", True)
    expect: tuple[Expectation, ...] = key("What must hold after the run.", ())
    tolerates: tuple[Pattern, ...] = key("Regular expressions for errors to let pass.", ())
    trace: bool = key("Whether the files that it reads are traced, and checked on each hit.", True)
    options: dict[str, Any] = attrs.field(factory=dict)

    @property
    def label(self) -> str:
        """Messages name the table by this label."""
        return f'artifact "{self.name}"'

    @property
    def line_rule(self) -> LineRule:
        """The line rule says how much of each quote must be seen to run."""
        return "some"


@takes_added_keys
@attrs.frozen(kw_only=True)
class ArtifactSpec(LendSpec):
    """`[[artifact]]`: one example, or with `each` a generator of them."""

    HAS_COMMANDS = True

    run: Commands = key("What runs against the lent server.")
    cwd: str = key("Where `run` starts.", ".")
    lines: LineRule = key("How much of each quote must be seen to run.", "some")

    @property
    def line_rule(self) -> LineRule:
        return self.lines


@attrs.frozen(kw_only=True)
class Exemption:
    """`[[exempt]]`: quoted, and deliberately not run here."""

    path: Paths = key('A file, "file#region" or a glob, or a list of them.')
    code: str = key("The kind of reason, such as `needs-network`. docs/leaving-out.md lists them.")
    why: str = key("The reason, for a person.")
    gate: str = key('What does run it; "none" is allowed, and counted.')


@attrs.frozen(kw_only=True)
class KnownDrift:
    """`[[known_drift]]`: a difference between the quoted and the run text that does not fail."""

    path: Paths = key('A file or "file#region", or a list of them.')
    why: str = key("The reason, for a person.")


class Table(NamedTuple):
    """A `Table` describes a section of BUILD.toml, which holds several tables of one attrs class."""

    section: str
    spec: type
    by_name: bool = False
    """If true, the tables are written `[section.NAME]`, not `[[section]]`, and NAME is their `name` key."""


def kinds_tables() -> list[Table]:
    """Return the sections that the kinds of node add to BUILD.toml."""
    return [kind.table for kind in discover_kinds() if kind.table]


@attrs.frozen(kw_only=True)
class BuildFile:
    """A build file is one parsed BUILD.toml or arena.toml, with `[defaults]` applied to its artifacts."""

    name: str
    path: Path
    worktree: WorktreeSpec = WorktreeSpec()
    prepare: dict[str, Prepare] = attrs.field(factory=dict)
    libraries: tuple[Library, ...] = ()
    artifacts: tuple[LendSpec, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    known_drift: tuple[KnownDrift, ...] = ()
    tables: dict[type, tuple[Any, ...]] = attrs.field(factory=dict)
    """These tables come from the sections that kinds of node add. They are keyed by their class."""

    def of(self, spec: type[T]) -> tuple[T, ...]:
        """Return the tables of the class `spec`, from a section that a kind of node adds."""
        return self.tables.get(spec, ())

    @property
    def targets(self) -> list[Any]:
        """The targets are the artifacts, followed by the tables of every other kind."""
        targets: list[Any] = list(self.artifacts)
        for tables in self.tables.values():
            targets += tables
        return targets

    @property
    def is_empty(self) -> bool:
        return self == BuildFile(name=self.name, path=self.path)

    @property
    def label(self) -> str:
        """The label is the file's path, relative to the project root."""
        if self.path.name == ARENA_FILE:
            return ARENA_FILE
        return f"targets/{self.name}/BUILD.toml"
