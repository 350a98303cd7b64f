"""This module defines a node, its inputs, its work, and the context in which that work runs."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Protocol, Self

from arena.engine.files import FileSet
from arena.engine.tools import Tool
from arena.result import Result


class NodeId(str):
    """A node id holds a kind and a name. As a string it is the task's name, such as `lend:go-capture`."""

    __slots__ = ()

    def __new__(cls, kind: str, name: str = "") -> Self:
        """Join a kind and a name. A single argument may be a whole task name, such as `coverage`."""
        return super().__new__(cls, f"{kind}:{name}" if name else kind)

    @property
    def kind(self) -> str:
        return self.partition(":")[0]

    @property
    def name(self) -> str:
        return self.partition(":")[2]


Results = Mapping[NodeId, Result]


class CachePolicy(Enum):
    """A cache policy says what lets a node be skipped."""

    SHARED = auto()
    """A record under its key, which any machine may have written."""
    LOCAL = auto()
    """A stamp in this checkout, for as long as its outputs last."""
    DERIVED = auto()
    """It only judges the results of its needs, failures too, and is worked out on every run."""
    NEVER = auto()


class Inputs(NamedTuple):
    """Inputs describe everything that a node's result depends on. Describing them reads no file.

    Keys, `why`, `--watch`, `--dependents`, `--changed-since`, `arena key`, shards and `--audit` read this.
    """

    texts: Mapping[str, str] = MappingProxyType({})
    """Named values, such as the keys of its recipe. They hold no path, time, user or host."""
    files: tuple[FileSet, ...] = ()
    """It is not-run while the worktree of any of them is absent."""
    tools: tuple[Tool, ...] = ()
    """Their versions are keyed, and it is not-run while one is missing."""
    variables: tuple[str, ...] = ()
    """The names of the caller's variables whose values are keyed."""
    platforms: tuple[str, ...] = ()
    """Where it can run. Empty means anywhere."""
    presumed: frozenset[FileSet] = frozenset()
    """The node may not read these `files`. Its key leaves them out, and its trace says which count."""
    watched: str = ""
    """The worktree of which its set-up may read any file, since a prepare step has no `watches`."""
    expires: bool = False
    """Whether it may download, so that what rests on it is trusted only for `[cache] max_age`."""
    pages: tuple[Path, ...] = ()
    """The pages whose blocks it checks. Their prose is not keyed, so the blocks belong in `texts`."""
    site: bool = False
    """Whether it looks at every page and target of the project."""
    arena: bool = True
    """Whether a new version of the arena reruns it."""

    @property
    def keyed_files(self) -> tuple[FileSet, ...]:
        """These are the `files` that the node's cache key holds."""
        if not self.presumed:
            return self.files
        return tuple(files for files in self.files if files not in self.presumed)


class Options(NamedTuple):
    """Options hold what a run was asked, by the flags of the same names."""

    force: bool = False
    require: bool = False
    strict: bool = False
    no_prepare: bool = False
    no_isolate: bool = False
    keep: Callable[[str, Result], None] | None = None
    """Called with a failed lend's result, and how to connect, while its server still runs."""
    watch: bool = False
    since: str | None = None
    """The commit that `--changed-since` compares with."""


class Acceptance(Protocol):
    """An acceptance decides which findings are known and which warnings fail, for every result."""

    def accept(self, task: str, result: Result) -> Result:
        """Return `result` with its known findings marked. It is `known` if nothing else failed."""

    def enforce(self, result: Result) -> Result:
        """Return what its warnings make of a result that `accept` has marked."""


class Context(NamedTuple):
    """A context is all that a node's work may know of the run that it is part of."""

    node: NodeId
    options: Options
    acceptance: Acceptance
    earlier: tuple[Result, ...]
    """The results of every node that this one waited for, directly or not."""
    is_project_path: Callable[[str], bool]
    """Tells whether a traced read of this absolute path is of one of the project's files."""


class Work:
    """Work is what a node does. A subclass is frozen data, and has to define only `run`."""

    __slots__ = ()

    def run(self, context: Context, results: Results) -> Result:
        """Do the work. `results` are those of `needs` and `setup`: all good, unless the node is DERIVED."""
        raise NotImplementedError

    def refuse(self) -> Result | None:
        """Return a result if the work must not start, for a reason that the node's inputs do not show."""
        return None

    def present(self, result: Result) -> Result:
        """Return the result to report, given a fresh or stored one.

        A result is stored without page lines, so that it outlives edits of prose. This method judges it
        against today's page.
        """
        return result

    def why_outdated(self, result: Result) -> str:
        """Say why a stored result no longer counts, as when this machine can trace more than that one did."""
        return ""

    def has_traced_products(self) -> bool:
        """Return whether the trace of a later node shows all that it takes from this LOCAL node."""
        return True

    def start_clean(self) -> None:
        """Remove what earlier runs of a LOCAL node left for it to reuse. A forced run calls this first."""

    def warm_up(self, options: Options) -> None:
        """Start in the background what `run` would wait for. A run calls this on each node that has work."""

    def release(self) -> None:
        """End what it kept running for other nodes. A run calls this last, on each node that had work."""

    def list_outputs(self) -> Mapping[str, str] | None:
        """Return what a LOCAL node's stamp vouches for (see `Stamps.write`), or None if nothing can."""
        return {}


class Node(NamedTuple):
    """A node is one task of the graph."""

    id: NodeId
    doc: str
    """One line, for `doit list`."""
    work: Work
    inputs: Inputs = Inputs()
    cache: CachePolicy = CachePolicy.NEVER
    needs: tuple[NodeId, ...] = ()
    """The nodes that always come first."""
    setup: tuple[NodeId, ...] = ()
    """The nodes that come first only if this one has to run."""
    worktree: str = ""
    """The worktree that it locks. No other arena uses that worktree meanwhile."""
    default: bool = True
    """Whether a bare run checks it."""
    target: str = ""
    """The name of the BUILD.toml target whose verdict it gives, if any. Selectors and shards go by it."""
    runs_code: bool = False
    """Whether it starts the project's code. A run in which no such node could start does not pass."""
    folder: Path | None = None
    """The folder of a LOCAL node that `doit clean` removes."""


def closure(nodes: Mapping[NodeId, Node], ids: Iterable[NodeId], *, setup: bool = False) -> list[NodeId]:
    """Return `ids` and all that they need, directly or not. With `setup`, add all that they may need."""
    reached = list(dict.fromkeys(ids))
    seen = set(reached)
    for current in reached:
        node = nodes[current]
        needs = node.needs + node.setup if setup else node.needs
        for need in needs:
            if need not in seen:
                seen.add(need)
                reached.append(need)
    return reached
