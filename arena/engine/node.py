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
    """A record under the node's key skips it. Any machine may have written the record."""
    LOCAL = auto()
    """A stamp in this checkout skips the node, for as long as the node's outputs last."""
    DERIVED = auto()
    """The node only judges the results of its needs, failures too, and is computed on every run."""
    NEVER = auto()


class Inputs(NamedTuple):
    """Inputs describe everything that a node's result depends on. Describing them reads no file.

    Keys, `why`, `--watch`, `--dependents`, `--changed-since`, `arena key`, shards and `--audit` read this.
    """

    texts: Mapping[str, str] = MappingProxyType({})
    """Texts are named values, such as the keys of a recipe. They hold no path, time, user or host."""
    files: tuple[FileSet, ...] = ()
    """The node depends on these files. It is not-run while the worktree of any of them is absent."""
    tools: tuple[Tool, ...] = ()
    """The versions of these tools are part of the cache key. The node is not-run while one is missing."""
    variables: tuple[str, ...] = ()
    """The values of these environment variables of the caller are part of the cache key."""
    platforms: tuple[str, ...] = ()
    """The node can run only on these platforms. An empty tuple means that it can run anywhere."""
    presumed: frozenset[FileSet] = frozenset()
    """The node might not read these `files`. Its key leaves them out, and its trace says which count."""
    watched: str = ""
    """The node's set-up may read any file of this worktree, since a prepare step has no `watches`."""
    expires: bool = False
    """A node that may download expires: what depends on it is trusted only for `[cache] max_age`."""
    pages: tuple[Path, ...] = ()
    """The node checks the blocks of these pages. Prose is not keyed, so the blocks belong in `texts`."""
    site: bool = False
    """This is true if the node looks at every page and target of the project."""
    arena: bool = True
    """This is true if a new version of the arena reruns the node."""

    @property
    def keyed_files(self) -> tuple[FileSet, ...]:
        """These are the `files` that the node's cache key holds."""
        if not self.presumed:
            return self.files
        return tuple(files for files in self.files if files not in self.presumed)


class Options(NamedTuple):
    """Options hold the command-line flags of a run, under the same names."""

    force: bool = False
    require: bool = False
    strict: bool = False
    no_prepare: bool = False
    no_isolate: bool = False
    keep: Callable[[str, Result], None] | None = None
    """This is called with how to connect and a failed lend's result, while the lend's server still runs."""
    watch: bool = False
    since: str | None = None
    """`--changed-since` compares the project with this commit."""


class Acceptance(Protocol):
    """An acceptance decides which findings are known and which warnings fail, for every result."""

    def accept(self, task: str, result: Result) -> Result:
        """Return `result` with its known findings marked. It is `known` if nothing else failed."""

    def enforce(self, result: Result) -> Result:
        """Return a result that `accept` has marked, as a failure if its warnings fail the run."""


class Context(NamedTuple):
    """A context is all that a node's work may know of the run that it is part of."""

    node: NodeId
    options: Options
    acceptance: Acceptance
    earlier: tuple[Result, ...]
    """These are the results of every node that this one waited for, directly or not."""
    is_project_path: Callable[[str], bool]
    """This function says whether an absolute path from a trace is one of the project's files."""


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
        """End what the work kept running for other nodes. A run calls this last, on each that had work."""

    def list_outputs(self) -> Mapping[str, str] | None:
        """Return what a LOCAL node's stamp vouches for (see `Stamps.write`), or None if nothing can."""
        return {}


class Node(NamedTuple):
    """A node is one task of the graph."""

    id: NodeId
    doc: str
    """`doit list` shows this one-line description."""
    work: Work
    inputs: Inputs = Inputs()
    cache: CachePolicy = CachePolicy.NEVER
    needs: tuple[NodeId, ...] = ()
    """These nodes always come first."""
    setup: tuple[NodeId, ...] = ()
    """These nodes come first only if this one has to run."""
    worktree: str = ""
    """The node locks this worktree. No other arena process uses the worktree meanwhile."""
    default: bool = True
    """A run without selectors checks the default nodes."""
    target: str = ""
    """The node gives the verdict on this target of BUILD.toml, if any. Selectors and shards use this name."""
    runs_code: bool = False
    """This is true if the node starts the project's code. A run where no such node could start fails."""
    folder: Path | None = None
    """For a LOCAL node, `doit clean` removes this directory."""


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
