"""This module expands `[[artifact]]` tables into artifacts, and resolves their addresses and dependencies.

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
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from arena.config import globs
from arena.config.model import LendSpec, Name, Overrides, Paths, naming_keys
from arena.config.placeholders import fill, used
from arena.engine.files import SITE, WorktreeFiles
from arena.errors import did_you_mean
from arena.regex import Regex

_ADDRESS = Regex(r"(?://|\./)?(?:targets(?:/(?P<worktree>[^:/]+))?/?)?(?::(?P<name>[^:/]+)|::?)")
GENERATOR_PLACEHOLDERS = ("file", "dir", "dirname", "stem", "ext", "slug")
_NOT_IN_A_NAME = Regex(r"[^\w.+@-]+")


@attrs.frozen(eq=False)
class Artifact:
    """An artifact is one example: a table of BUILD.toml, or one match of a table that has `each`.

    A table that has `each` is called a generator.
    """

    spec: LendSpec
    tree: WorktreeFiles
    values: Mapping[str, str]
    """These are the values of the artifact's own placeholders: `name`, and those of its generator."""
    generator: LendSpec | None = None
    """Only a stand-in has a generator here.

    A stand-in is the one artifact that takes a generator's place while its worktree is absent.
    """
    is_idle: bool = False
    """An artifact is idle if its kind found nothing in it to run. An idle artifact is not a target."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def address(self) -> str:
        return f"targets/{self.tree.name}:{self.name}"

    def resolved_runs(self) -> tuple[str, ...]:
        """Return the paths in `runs` with symlinks resolved, as they are in quotes. This reads the disk."""
        resolved = []
        for file in self.spec.runs:
            real_path = Path(os.path.realpath(self.tree.locate(file)))
            resolved.append(self.tree.path_of(real_path) or file)
        return tuple(resolved)

    def might_run(self, file: str) -> bool:
        """Return whether this artifact of an absent worktree would run `file`, going by its globs alone."""
        if self.generator is None:
            return globs.matcher(self.spec.runs)(file)
        if matches(self.generator, [file]):
            return True
        wildcards = dict.fromkeys(GENERATOR_PLACEHOLDERS, "*")
        wildcards["dir"] = posixpath.dirname(self.generator.each or "")
        patterns = tuple(fill(path, wildcards) for path in self.generator.runs if path != "{{file}}")
        return globs.matcher(patterns)(file) and not globs.matcher(self.generator.exclude)(file)


def expand(spec: LendSpec, tree: WorktreeFiles, mistakes: list[str]) -> Iterator[Artifact]:
    """Yield the artifacts that one table stands for, and add what is wrong with the table to `mistakes`."""
    if _takes_site_files(spec) and spec.name == "{{slug}}":
        spec = attrs.evolve(spec, name=f"{tree.name}-{spec.name}")
    if spec.each is None:
        yield _make_artifact(spec, tree, {}, mistakes)
    elif tree.absent:
        yield _make_stand_in(spec, tree)
    else:
        yield from _generate(spec, tree, mistakes)


def _make_stand_in(generator: LendSpec, tree: WorktreeFiles) -> Artifact:
    """Return the artifact that takes the place of `generator` while its worktree is absent."""
    name: str = generator.name
    if used([name]):
        prefix = name.partition("{{")[0] or f"{tree.name}-"
        name = f"{prefix}absent"
    emptied: dict[str, Any] = {key: () for key in naming_keys(type(generator)) if key != "tags"}
    spec = attrs.evolve(generator, **emptied, name=Name(name))
    return Artifact(spec, tree, {"name": name}, generator=generator)


def matches(spec: LendSpec, files: list[str]) -> list[str]:
    """Return those of `files` that the generator's `each` matches and its `exclude` does not."""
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
    """Yield one artifact for each file that the generator `spec` matches."""
    if _takes_site_files(spec):
        prefix = SITE
        relative_spec = _without_site_prefix(spec)
        files = matches(relative_spec, tree.site_files())
    else:
        prefix = ""
        relative_spec = spec
        files = matches(spec, tree.files())
    if not files:
        qualifier = " that is not excluded" if spec.exclude else ""
        mistakes.append(f'each: "{spec.each}" matches no file{qualifier}.')
        return
    overrides = [(globs.matcher((glob,)), fields) for glob, fields in relative_spec.overrides.items()]
    for glob, (applies_to, _) in zip(spec.overrides, overrides, strict=True):
        if not any(map(applies_to, files)):
            mistakes.append(f'overrides: "{glob}" matches none of its files.{did_you_mean(glob, files)}')
    for file in files:
        overridden: dict[str, Any] = {}
        for applies_to, fields in overrides:
            if applies_to(file):
                overridden.update(fields)
        folder, base = posixpath.split(file)
        stem, extension = posixpath.splitext(base)
        values = {
            "file": prefix + file,
            "dir": folder or ".",
            "dirname": posixpath.basename(folder) or tree.name,
            "stem": stem,
            "ext": extension[1:],
            "slug": slug_of(file),
        }
        file_spec = attrs.evolve(spec, **overridden) if overridden else spec
        yield _make_artifact(file_spec, tree, values, mistakes)


def slug_of(path: str) -> str:
    """Return the default name of a generator's match: its path without the suffix, as one word."""
    return _NOT_IN_A_NAME.sub("-", posixpath.splitext(path)[0]).lstrip(".+@-")


def _make_artifact(
    spec: LendSpec, tree: WorktreeFiles, values: dict[str, str], mistakes: list[str]
) -> Artifact:
    """Return the artifact for `spec`, with `values` filled into its name and paths, and `runs` expanded."""
    name_values = {key: _NOT_IN_A_NAME.sub("-", value) for key, value in values.items()}
    name = fill(spec.name, name_values)
    values = {**values, "name": name}
    # Commands, `env`, `cwd` and `expect` keep their placeholders until they run.
    filled = {}
    for key in naming_keys(type(spec)):
        filled[key] = tuple([fill(text, values) for text in getattr(spec, key)])
    filled["inputs"] = tuple(map(posixpath.normpath, filled["inputs"]))

    runs = []
    for path in map(posixpath.normpath, filled["runs"]):
        if tree.absent:
            runs.append(path)
        else:
            runs += _expand_run_path(path, tree, mistakes)
    if not runs and "file" in values and spec.HAS_COMMANDS:
        runs = [values["file"]]
    filled["runs"] = tuple(dict.fromkeys(runs))
    return Artifact(attrs.evolve(spec, name=name, **filled), tree, values)  # type: ignore[arg-type]


def _expand_run_path(path: str, tree: WorktreeFiles, mistakes: list[str]) -> list[str]:
    """Return the files that one entry of `runs` names, whether it is a file, a directory or a glob."""
    if leaves(path) or used([path]):
        return []  # `arena.targets.checks` reports these mistakes.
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
    """Return whether `path` is absolute, or leads out of the directory that it is relative to."""
    return posixpath.normpath(path).partition("/")[0] in ("", "..")


def variants(specs: Iterable[LendSpec]) -> list[LendSpec]:
    """Return each table, followed by what each of its `overrides` makes of it."""
    found = []
    for spec in specs:
        for fields in ({}, *spec.overrides.values()):
            found.append(attrs.evolve(spec, **fields))
    return found


class Address(NamedTuple):
    """An address names targets. `name` is None for `targets/go::`; `worktree` is None for `:name`.

    For `::`, both are None.
    """

    worktree: str | None
    name: str | None


def parse_address(text: str) -> Address | None:
    match = _ADDRESS.fullmatch(text)
    if match is None:
        return None
    return Address(match["worktree"], match["name"])


@attrs.frozen(eq=False)
class Dependency:
    """A dependency is a library or an artifact that `dependencies` can name.

    It brings `files` and `inputs` into the cache key, and `inputs` may match files that git ignores.
    """

    tree: WorktreeFiles
    kind: str
    name: str
    files: tuple[str, ...]
    inputs: tuple[str, ...]
    needs: tuple[str, ...]
    """These are the dependency's own `dependencies`, as BUILD.toml spells them."""


class Dependencies:
    """This graph links libraries and artifacts by their `dependencies`, and collects the mistakes."""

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
            for text in target.needs:
                self._edges.setdefault(address, []).extend(self._resolve(text, target))
        for cycle in cycles(self._edges):
            self._add_mistake(self._targets[cycle[0]], f"dependencies: a cycle: {' -> '.join(cycle)}.")

    def closure(self, address: str) -> list[Dependency]:
        """Return all that `address` depends on, directly or not."""
        if address not in self._edges:
            return []
        reached = [address]
        for current in reached:  # The list grows while the loop runs.
            for needed in self._edges.get(current, ()):
                if needed not in reached:
                    reached.append(needed)
        return [self._targets[needed] for needed in reached[1:]]

    def _add(self, target: Dependency) -> None:
        if self._targets.setdefault(f"targets/{target.tree.name}:{target.name}", target) is not target:
            self._add_mistake(target, "duplicate name: a library of this file has it too.")

    def _resolve(self, text: str, source: Dependency) -> list[str]:
        """Return the full addresses that `text`, an entry in the `dependencies` of `source`, stands for."""
        address = parse_address(text)
        if address and address.name is None and address.worktree in self._trees:
            whole_worktree = []
            for full_address, target in self._targets.items():
                if target.tree.name == address.worktree and target is not source:
                    whole_worktree.append(full_address)
            return whole_worktree
        if address:
            worktree = address.worktree or source.tree.name
            full_address = f"targets/{worktree}:{address.name}"
            if full_address in self._targets:
                return [full_address]
            if address.name and self._might_be_generated(worktree):
                tree = self._trees[worktree]
                self._targets[full_address] = Dependency(tree, "artifact", address.name, (), (), ())
                return [full_address]
        if not used([text]):
            hint = did_you_mean(text, self._list_addresses_from(source.tree))
            self._add_mistake(source, f'dependencies: no library or artifact has the address "{text}".{hint}')
        return []

    def _list_addresses_from(self, tree: WorktreeFiles) -> Iterator[str]:
        """Yield every known address as the BUILD.toml of `tree` would spell it."""
        for full_address in self._targets:
            name = full_address.removeprefix(f"targets/{tree.name}:")
            yield name if ":" in name else f":{name}"

    def _might_be_generated(self, worktree: str) -> bool:
        """Return whether `worktree` is absent and has a generator, so that its names are not all known."""
        tree = self._trees.get(worktree)
        return bool(tree and tree.absent and any(artifact.each for artifact in tree.build.artifacts))

    def _add_mistake(self, target: Dependency, mistake: str) -> None:
        self.mistakes.append(f'{target.tree.build.label}: {target.kind} "{target.name}": {mistake}')


def cycles(edges: Mapping[str, Iterable[str]]) -> Iterator[list[str]]:
    """Yield each cycle once, as the names that lead from one name back to itself."""
    remaining = {name: list(dict.fromkeys(needs)) for name, needs in edges.items() if needs}
    while True:
        try:
            graphlib.TopologicalSorter(remaining).prepare()
            return
        except graphlib.CycleError as error:
            cycle: list[str] = error.args[1][::-1]
        yield cycle
        remaining[cycle[0]].remove(cycle[1])
