"""The engine's vocabulary: a node, what it depends on, and the kind that makes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, Self

from arena.result import Finding, Result

if TYPE_CHECKING:
    from arena.config.model import Table
    from arena.engine.artifacts import Artifact
    from arena.engine.files import FileSet
    from arena.engine.plan import Plan
    from arena.engine.session import Session
    from arena.engine.tools import Tool
    from arena.pages.model import Quote


class NodeId(str):
    """A node's kind and name. As a string it is the task's name, such as `lend:go-capture` or `coverage`."""

    __slots__ = ()

    def __new__(cls, kind: str, name: str = "") -> Self:
        """With one argument, that may be a whole task name."""
        return super().__new__(cls, f"{kind}:{name}" if name else kind)

    @property
    def kind(self) -> str:
        return self.partition(":")[0]

    @property
    def name(self) -> str:
        return self.partition(":")[2]


class CachePolicy(Enum):
    """What lets a node be skipped."""

    SHARED = auto()
    """A record under its key, which any machine may have written."""
    LOCAL = auto()
    """A stamp in this checkout, for as long as its outputs last."""
    DERIVED = auto()
    """It only judges the results of its needs, failures too, and is worked out on every run."""
    NEVER = auto()


class Inputs(NamedTuple):
    """Everything that a node's result depends on, as data. Describing inputs reads no file.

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
    siblings: FileSet | None = None
    """Files that are not hashed: a stored pass holds until one of them is gone."""
    quotes: tuple[Quote, ...] = ()
    """The quotes that it judges. Their places are not keyed, so what they show belongs in `texts`."""
    pages: tuple[Path, ...] = ()
    """The pages whose blocks it checks. Their prose is not keyed, so the blocks belong in `texts`."""
    site: bool = False
    """Whether it looks at every page and target of the project."""
    arena: bool = True
    """Whether a new version of the arena reruns it."""


class Node(NamedTuple):
    """One task of the graph."""

    id: NodeId
    doc: str
    """One line, for `doit list`."""
    action: Callable[[Session, Mapping[NodeId, Result]], Result]
    """Given the results of `needs` and `setup`. Unless the node is DERIVED, all of those have passed."""
    inputs: Inputs = Inputs()
    cache: CachePolicy = CachePolicy.NEVER
    needs: tuple[NodeId, ...] = ()
    """The nodes that always come first."""
    setup: tuple[NodeId, ...] = ()
    """The nodes that come first only if this one has to run."""
    worktree: str = ""
    """Where it works. No other arena uses that worktree meanwhile."""
    default: bool = True
    """Whether a bare run checks it."""
    target: str = ""
    """The name of the BUILD.toml target whose verdict it gives, if any. Selectors and shards go by it."""
    artifact: Artifact | None = None
    """The artifact that it builds, runs or judges."""
    runs_code: bool = False
    """Whether it starts the project's code. A run in which no such node could start does not pass."""
    cannot_run: Callable[[], Result | None] | None = None
    """Gives a result where it must not start, for a reason that its inputs do not show."""
    locate: Callable[[Result], Result] | None = None
    """Puts today's page lines on a result, which is stored without them so that it outlives prose edits."""
    outdated: Callable[[Result], str] | None = None
    """Says why a stored result no longer counts, as when this machine could watch more than that one did."""
    folder: Path | None = None
    """LOCAL: the folder that `doit clean` removes."""
    outputs: Callable[[], Mapping[str, str] | None] = dict
    """LOCAL: what its stamp vouches for (see `Stamps.write`), or None if no output can vouch for it."""


class Kind(NamedTuple):
    """One sort of node. A module of `arena.targets` offers it as `KIND`."""

    name: str
    """What the ids of its nodes start with, and the name of the doit task that groups them."""
    doc: str
    nodes: Callable[[Plan], Iterable[Node]]
    table: Table | None = None
    """Its section of BUILD.toml. `BuildFile.of(table.spec)` gives a file's tables."""
    check: Callable[[Plan], Iterable[str]] = lambda plan: ()
    """The mistakes in its tables that types alone do not show, each with its file."""
    resolve: Callable[[Plan, Sequence[Artifact]], Iterable[Artifact]] = lambda plan, matches: matches
    """If its table is a subclass of `ArtifactSpec`: completes the artifacts of one such table."""
    prepares: bool = False
    """Whether `--no-prepare` leaves its nodes out."""
    on_lock: Callable[[Session, str], Iterable[Finding]] = lambda session, worktree: ()
    """Called for each worktree in which a program is about to start, once the run has it to itself."""


def closure(nodes: Mapping[NodeId, Node], ids: Iterable[NodeId], *, setup: bool = False) -> list[NodeId]:
    """`ids` and all that they need, directly or not. With `setup`, all that they may need too."""
    reached = list(dict.fromkeys(ids))
    seen = set(reached)
    for current in reached:
        node = nodes[current]
        for need in (*node.needs, *node.setup) if setup else node.needs:
            if need not in seen:
                seen.add(need)
                reached.append(need)
    return reached
