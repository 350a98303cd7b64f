"""This module describes what traced commands did to files. The engine makes a record's reads from that."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from types import MappingProxyType
from typing import NamedTuple


class Access(IntEnum):
    """An access level says how much the commands learnt of a path. Each level includes those before it."""

    ABSENT = 0
    TYPE = 1
    SIZE = 2
    CONTENT = 3


class Program(NamedTuple):
    """A program is a file that a traced command executed."""

    path: str
    real_path: str
    was_searched: bool
    """This is true if a search of PATH may have found the program."""


class Accesses(NamedTuple):
    """`Accesses` holds what some traced commands did to files.

    All paths are absolute. What the commands read of a path after they had replaced it is left out.
    """

    files: Mapping[str, Access] = MappingProxyType({})
    listings: frozenset[str] = frozenset()
    """The commands listed the entries of these directories."""
    imports: Mapping[str, frozenset[str]] = MappingProxyType({})
    """These directories were listed only to import from them. Each maps to the modules that were sought."""
    programs: frozenset[Program] = frozenset()
    incidental: frozenset[str] = frozenset()
    """These are the `files` that only a tool looked at, for its own purposes. Only sources count."""
    written: frozenset[str] = frozenset()
    """The commands made, changed or removed these paths. A directory stands for all that is below it."""
    made_earlier: frozenset[str] = frozenset()
    """The prepare steps and the build that came before the commands made, changed or removed these paths."""
    has_blind_spot: bool = False
    """A blind spot means that files were read unseen by the tracer, so any file of the worktree may count."""
    is_incomplete: bool = False
    """An incomplete trace has lost some of its events, so nothing may be stored."""
    earliest: int | None = None
    """This is the time of the first access, in nanoseconds, if that was before the node's work began."""
    inherited: "Accesses | None" = None
    """For a run in a forked process, these are the parent's accesses. All forks share one object."""

    def after(self, inherited: "Accesses") -> "Accesses":
        """Return these accesses as those of a fork, whose parent had made `inherited`."""
        return self._replace(
            inherited=inherited,
            earliest=inherited.earliest,
            has_blind_spot=self.has_blind_spot or inherited.has_blind_spot,
            is_incomplete=self.is_incomplete or inherited.is_incomplete,
        )

    def outside(self, directory: str) -> "Accesses":
        """Return these accesses without those of the files in `directory`."""

        def is_outside(path: str) -> bool:
            return not is_within(path, (directory,))

        return self._replace(
            files={path: access for path, access in self.files.items() if is_outside(path)},
            listings=frozenset(filter(is_outside, self.listings)),
            imports={path: modules for path, modules in self.imports.items() if is_outside(path)},
            programs=frozenset(program for program in self.programs if is_outside(program.real_path)),
        )


def merge_accesses(several: Sequence[Accesses | None]) -> Accesses | None:
    """Return the accesses of several runs together, or None if any of those runs was not traced."""
    traced = [accesses for accesses in several if accesses is not None]
    if not traced or len(traced) < len(several):
        return None
    if len(traced) == 1:
        return traced[0]
    parents = [accesses.inherited for accesses in traced if accesses.inherited]
    inherited = parents[0] if parents else None
    traced += [parent for parent in parents if parent is not inherited]
    files: dict[str, Access] = {}
    imports: dict[str, frozenset[str]] = {}
    deliberate: set[str] = set()
    for accesses in traced:
        in_both = {path: max(files[path], accesses.files[path]) for path in files.keys() & accesses.files}
        files.update(accesses.files)
        files.update(in_both)
        for directory, modules in accesses.imports.items():
            imports[directory] = modules.union(imports.get(directory, ()))
        deliberate.update(accesses.files.keys() - accesses.incidental)
    return Accesses(
        files=files,
        listings=frozenset().union(*(accesses.listings for accesses in traced)),
        imports=imports,
        programs=frozenset().union(*(accesses.programs for accesses in traced)),
        incidental=frozenset(files.keys() - deliberate),
        written=frozenset().union(*(accesses.written for accesses in traced)),
        made_earlier=frozenset().union(*(accesses.made_earlier for accesses in traced)),
        has_blind_spot=any(accesses.has_blind_spot for accesses in traced),
        is_incomplete=any(accesses.is_incomplete for accesses in traced),
        earliest=min(filter(None, (accesses.earliest for accesses in traced)), default=None),
        inherited=inherited,
    )


def is_within(path: str, paths: Collection[str]) -> bool:
    """Return whether `path`, or a directory above it, is one of `paths`."""
    while path:
        if path in paths:
            return True
        path = path.rpartition("/")[0]
    return False
