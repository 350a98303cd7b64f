"""The artifacts that `[[artifact]]` tables stand for, their addresses, and what they depend on.

Explained as `artifacts`: How `each`, `[defaults]`, `overrides` and paths work.

With `each`, a table makes one artifact for each file that matches and is not in `exclude`. `runs` is then
that file, unless given. In a name, characters other than letters, digits and `._-+@` become `-`. While a
worktree is absent, one `not-run` artifact such as `go-absent` stands for each generator. A glob or tag that
might match what the generator makes selects it, and `--exclude` drops it only if it covers all of that, as
`'go-*'` does.

A key in `[defaults]` is replaced, not merged, by the artifact's own, and that by each of `overrides` that
matches, in order.

Paths are relative to the worktree's root, and may not leave it. Globs have `*`, `?`, `[a-z]`, `{a,b}` and
`**`; wildcards match a leading dot. In a list of files, a directory stands for all that is below it.
"""

import graphlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from arena.config import globs
from arena.config.model import LendSpec, Overrides, Paths, naming_keys
from arena.config.placeholders import fill, used
from arena.engine.files import SITE, WorktreeFiles
from arena.errors import did_you_mean

_ADDRESS = re.compile(r"(?://|\./)?(?:targets(?:/(?P<worktree>[^:/]+))?/?)?(?::(?P<name>[^:/]+)|::?)")
GENERATOR_PLACEHOLDERS = ("file", "dir", "dirname", "stem", "ext", "slug")
_NOT_IN_A_NAME = re.compile(r"[^\w.+@-]+")


@attrs.frozen(eq=False)
class Artifact:
    """One example: a table of BUILD.toml, or one match of a table that has `each`."""

    spec: LendSpec
    tree: WorktreeFiles
    values: Mapping[str, str]
    """Its own placeholders: `name`, and those of its generator."""
    generator: LendSpec | None = None
    """Set on a stand-in: the one artifact that takes a generator's place while its worktree is absent."""
    is_idle: bool = False
    """Whether its kind found nothing in it to run. It is then no target."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def address(self) -> str:
        return f"targets/{self.tree.name}:{self.name}"

    def resolved_runs(self) -> tuple[str, ...]:
        """Its `runs` with links resolved, as quotes are. This asks the disk."""
        real = (Path(os.path.realpath(self.tree.locate(file))) for file in self.spec.runs)
        return tuple(self.tree.path_of(path) or file for path, file in zip(real, self.spec.runs, strict=True))

    def might_run(self, file: str) -> bool:
        """Whether this artifact of an absent worktree would run `file`, going by its patterns alone."""
        if self.generator is None:
            return globs.matcher(self.spec.runs)(file)
        if matches(self.generator, [file]):
            return True
        wild = dict.fromkeys(GENERATOR_PLACEHOLDERS, "*") | {
            "dir": posixpath.dirname(self.generator.each or "")
        }
        patterns = tuple(fill(path, wild) for path in self.generator.runs if path != "{{file}}")
        return globs.matcher(patterns)(file) and not globs.matcher(self.generator.exclude)(file)


def expand(spec: LendSpec, tree: WorktreeFiles, mistakes: list[str]) -> Iterator[Artifact]:
    if _takes_site_files(spec) and spec.name == "{{slug}}":
        spec = attrs.evolve(spec, name=f"{tree.name}-{spec.name}")
    if spec.each is None:
        yield _resolved(spec, tree, {}, mistakes)
    elif tree.absent:
        prefix = spec.name.partition("{{")[0]
        name = f"{prefix or f'{tree.name}-'}absent" if used([spec.name]) else spec.name
        emptied: dict[str, Any] = {key: () for key in naming_keys(type(spec)) if key != "tags"}
        stand_in = attrs.evolve(spec, name=name, **emptied)
        yield Artifact(stand_in, tree, {"name": name}, generator=spec)
    else:
        yield from _generate(spec, tree, mistakes)


def matches(spec: LendSpec, files: list[str]) -> list[str]:
    wanted = globs.matching((posixpath.normpath(spec.each or ""),), files, folders=False)
    excluded = set(globs.matching(spec.exclude, wanted))
    return [file for file in wanted if file not in excluded]


def _takes_site_files(spec: LendSpec) -> bool:
    return spec.TAKES_SITE_FILES and (spec.each or "").startswith(SITE)


def _without_site_prefix(spec: LendSpec) -> LendSpec:
    """Return `spec` with its globs relative to the project root. Only `each` must have the prefix."""
    return attrs.evolve(
        spec,
        each=(spec.each or "").removeprefix(SITE),
        exclude=Paths(tuple(glob.removeprefix(SITE) for glob in spec.exclude)),
        overrides=Overrides({glob.removeprefix(SITE): keys for glob, keys in spec.overrides.items()}),
    )


def _generate(spec: LendSpec, tree: WorktreeFiles, mistakes: list[str]) -> Iterator[Artifact]:
    prefix = SITE if _takes_site_files(spec) else ""
    patterns = _without_site_prefix(spec) if prefix else spec
    files = matches(patterns, tree.site_files() if prefix else tree.files())
    if not files:
        mistakes.append(
            f'each: "{spec.each}" matches no file{" that is not excluded" if spec.exclude else ""}.'
        )
        return
    overrides = [(globs.matcher((glob,)), fields) for glob, fields in patterns.overrides.items()]
    for glob, (applies, _) in zip(spec.overrides, overrides, strict=True):
        if not any(map(applies, files)):
            mistakes.append(f'overrides: "{glob}" matches none of its files.{did_you_mean(glob, files)}')
    for file in files:
        fields = {key: value for applies, table in overrides if applies(file) for key, value in table.items()}
        folder, base = posixpath.split(file)
        stem, extension = posixpath.splitext(base)
        values = {
            "file": prefix + file,
            "dir": folder or ".",
            "dirname": posixpath.basename(folder) or tree.name,
            "stem": stem,
            "ext": extension[1:],
            "slug": _NOT_IN_A_NAME.sub("-", posixpath.join(folder, stem)).lstrip(".+@-"),
        }
        yield _resolved(attrs.evolve(spec, **fields) if fields else spec, tree, values, mistakes)


def _resolved(spec: LendSpec, tree: WorktreeFiles, values: dict[str, str], mistakes: list[str]) -> Artifact:
    name = fill(spec.name, {key: _NOT_IN_A_NAME.sub("-", value) for key, value in values.items()})
    values = {**values, "name": name}
    # Commands, `env`, `cwd` and `expect` keep their placeholders until they run.
    filled = {
        key: tuple([fill(text, values) for text in getattr(spec, key)]) for key in naming_keys(type(spec))
    }
    filled["inputs"] = tuple(map(posixpath.normpath, filled["inputs"]))
    runs = [posixpath.normpath(path) for path in filled["runs"]]
    if not tree.absent:
        runs = [file for path in runs for file in _files_run(path, tree, mistakes)]
    filled["runs"] = tuple(dict.fromkeys(runs)) or (
        (values["file"],) if "file" in values and spec.HAS_COMMANDS else ()
    )
    return Artifact(attrs.evolve(spec, name=name, **filled), tree, values)  # type: ignore[arg-type]


def _files_run(path: str, tree: WorktreeFiles, mistakes: list[str]) -> list[str]:
    if leaves(path) or used([path]):
        return []  # Reported with the other keys.
    if not os.path.isfile(tree.locate(path)):
        found = sorted(tree.declared([path]))
        if not found:
            mistakes.append(
                f'runs: "{path}" is not a file of the worktree.{did_you_mean(path, tree.files())}'
            )
        return found
    if not os.path.realpath(tree.locate(path)).startswith(os.path.join(tree.root, "")):
        mistakes.append(f'runs: "{path}" is a link that leaves the worktree.')
    return [path]


def leaves(path: str) -> bool:
    return posixpath.normpath(path).partition("/")[0] in ("", "..")


def variants(specs: Iterable[LendSpec]) -> list[LendSpec]:
    """Each table, and what each of its `overrides` makes of it."""
    return [attrs.evolve(spec, **fields) for spec in specs for fields in ({}, *spec.overrides.values())]


class Address(NamedTuple):
    """`name` is None for `targets/go::`, and `worktree` is None for `:name` and `::`."""

    worktree: str | None
    name: str | None


def parse_address(text: str) -> Address | None:
    found = _ADDRESS.fullmatch(text)
    return found and Address(found["worktree"], found["name"])


@attrs.frozen(eq=False)
class Dependency:
    """What depending on a library or an artifact brings: `files`, and `inputs`, which may be ignored."""

    tree: WorktreeFiles
    kind: str
    name: str
    files: tuple[str, ...]
    inputs: tuple[str, ...]
    written: tuple[str, ...]


class Dependencies:
    def __init__(self, trees: Mapping[str, WorktreeFiles], artifacts: Iterable[Artifact]) -> None:
        self._trees = trees
        self._targets: dict[str, Dependency] = {}
        self._edges: dict[str, list[str]] = {}
        self.mistakes: list[str] = []
        for tree in trees.values():
            for library in tree.build.libraries:
                self._add(Dependency(tree, "library", library.name, library.files, (), library.dependencies))
        for artifact in artifacts:
            spec = artifact.spec
            self._add(
                Dependency(artifact.tree, "artifact", spec.name, spec.runs, spec.inputs, spec.dependencies)
            )
        for address, target in list(self._targets.items()):
            if target.written:
                self._edges[address] = [
                    edge for text in target.written for edge in self._resolve(text, target)
                ]
        for cycle in cycles(self._edges):
            self._mistake(self._targets[cycle[0]], f"dependencies: a cycle: {' -> '.join(cycle)}.")

    def closure(self, address: str) -> list[Dependency]:
        """All that `address` depends on, directly or not."""
        if address not in self._edges:
            return []
        reached = [address]
        for current in reached:
            reached += [edge for edge in dict.fromkeys(self._edges.get(current, ())) if edge not in reached]
        return [self._targets[found] for found in reached[1:]]

    def _add(self, target: Dependency) -> None:
        if self._targets.setdefault(f"targets/{target.tree.name}:{target.name}", target) is not target:
            self._mistake(target, "duplicate name: a library of this file has it too.")

    def _resolve(self, text: str, source: Dependency) -> Iterator[str]:
        address = parse_address(text)
        worktree = source.tree.name if address is None else address.worktree or source.tree.name
        if address and address.name is None and address.worktree in self._trees:
            targets = self._targets.items()
            yield from (at for at, to in targets if to.tree.name == worktree and to is not source)
        elif address and (exact := f"targets/{worktree}:{address.name}") in self._targets:
            yield exact
        elif address and address.name and self._might_be_generated(worktree):
            self._targets[exact] = Dependency(self._trees[worktree], "artifact", address.name, (), (), ())
            yield exact
        elif not used([text]):
            known = [at.removeprefix(f"targets/{source.tree.name}:") for at in self._targets]
            hint = did_you_mean(text, (name if ":" in name else f":{name}" for name in known))
            self._mistake(source, f'dependencies: no library or artifact has the address "{text}".{hint}')

    def _might_be_generated(self, worktree: str) -> bool:
        tree = self._trees.get(worktree)
        return bool(tree and tree.absent and any(artifact.each for artifact in tree.build.artifacts))

    def _mistake(self, target: Dependency, mistake: str) -> None:
        self.mistakes.append(f'{target.tree.build.label}: {target.kind} "{target.name}": {mistake}')


def cycles(edges: Mapping[str, Iterable[str]]) -> Iterator[list[str]]:
    """Each cycle once, from a name back to itself."""
    remaining = {name: list(dict.fromkeys(needs)) for name, needs in edges.items() if needs}
    while True:
        try:
            graphlib.TopologicalSorter(remaining).prepare()
            return
        except graphlib.CycleError as error:
            cycle: list[str] = error.args[1][::-1]
        yield cycle
        remaining[cycle[0]].remove(cycle[1])
