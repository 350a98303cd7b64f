"""This module works out the inputs of artifacts and prepare steps from BUILD.toml. Kinds build on them."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from arena.config.model import ArtifactSpec, LendSpec, declared_keys, keys_of
from arena.config.placeholders import fill
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.node import Inputs
from arena.engine.tools import Tool, tools_of
from arena.plugins import cached
from arena.run.environment import keyed_build_variables
from arena.targets.artifacts import Artifact, Dependencies, variants

# These keys decide what is selected or generated, or how a stored run is judged. They do not affect the run.
_UNKEYED = frozenset({"each", "exclude", "overrides", "tags", "platforms", "lines"})
_KEYED_FOR_A_BUILD = frozenset({"name", "build", "build_cwd", "env", "secrets", "prepare"})


def merged(first: Inputs, *others: Inputs) -> Inputs:
    """Return the inputs of a node that depends on all of these."""
    texts: dict[str, str] = {}
    files: list[FileSet] = []
    keyed_files: set[FileSet] = set()
    presumed: set[FileSet] = set()
    tools: list[Tool] = []
    variables: list[str] = []
    pages: list[Path] = []
    platforms = first.platforms
    watched = first.watched
    site = first.site
    for inputs in (first, *others):
        texts.update(inputs.texts)
        files += inputs.files
        keyed_files.update(inputs.keyed_files)
        presumed.update(inputs.presumed)
        tools += inputs.tools
        variables += inputs.variables
        pages += inputs.pages
        platforms = platforms or inputs.platforms
        watched = watched or inputs.watched
        site = site or inputs.site
    return Inputs(
        texts=texts,
        files=tuple(dict.fromkeys(files)),
        tools=tuple(dict.fromkeys(tools)),
        variables=tuple(dict.fromkeys(variables)),
        platforms=platforms,
        presumed=frozenset(presumed - keyed_files),
        watched=watched,
        pages=tuple(pages),
        site=site,
    )


def recipe_texts(label: str, recipe: Any, only: frozenset[str] | None = None) -> dict[str, str]:
    """Return one text for each key of a table that differs from its default, with placeholders unexpanded."""
    defaults = _find_keyed_defaults(type(recipe), only)
    texts = {}
    for key, value in keys_of(recipe).items():
        if key in defaults and defaults[key] != value:
            texts[f"{label} {key}"] = _format_value(value)
    return texts


@cached
def _find_keyed_defaults(cls: type, only: frozenset[str] | None) -> dict[str, object]:
    """Return the default of each field of the table `cls` that belongs in the cache key."""
    defaults = {}
    for key, field in declared_keys(cls).items():
        if key in _UNKEYED or (only is not None and field.name not in only):
            continue
        if hasattr(field.default, "factory"):
            defaults[field.name] = field.default.factory()
        else:
            defaults[field.name] = field.default
    return defaults


def _format_value(value: object) -> str:
    """Return `value` as `arena why` prints it."""
    if isinstance(value, tuple):
        items = [ascii(item) if type(item) is str else _format_value(item) for item in value]
        return f"[{', '.join(items)}]"
    if isinstance(value, dict):
        return ascii(dict(sorted(value.items())))
    return ascii(value)


def with_dependencies(tree: WorktreeFiles, steps: Iterable[str]) -> list[str]:
    """Return `steps`, followed by every prepare step that they need."""
    reached = list(dict.fromkeys(steps))
    for step in reached:  # The list grows while the loop runs.
        for needed in tree.build.prepare[step].dependencies:
            if needed not in reached:
                reached.append(needed)
    return reached


class Recipes:
    """A plan's `Recipes` give the inputs of its prepare steps, builds and runs, and remember shared parts."""

    def __init__(self, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._build_variables = functools.cache(keyed_build_variables)
        self.steps = functools.cache(self._collect_step_inputs)
        self._common_inputs = functools.cache(self._collect_common_inputs)

    def _collect_step_inputs(self, tree: WorktreeFiles, steps: tuple[str, ...]) -> Inputs:
        """Return what prepare steps add to a target's inputs: their recipes, tools and watched files."""
        texts: dict[str, str] = {}
        files = [FileSet(tree)]
        tools = tools_of(tree.build.worktree.tools, (), {})
        watched_worktree = ""
        for name in with_dependencies(tree, steps):
            step = tree.build.prepare[name]
            texts |= recipe_texts(f"prepare step {name}", step)
            tools += tools_of((), step.command, step.env, step.cwd)
            if step.watches is None:
                watched_worktree = tree.name
            elif step.watches:
                files.append(FileSet(tree, globs=step.watches))
        return Inputs(texts, tuple(files), tuple(tools), watched=watched_worktree)

    def build(self, artifact: Artifact) -> Inputs:
        """Return the inputs of the artifact's build."""
        common = self._common_inputs(artifact)
        texts = {**common.texts, **recipe_texts("recipe", artifact.spec, _KEYED_FOR_A_BUILD)}
        return common._replace(texts=texts)

    def run(self, artifact: Artifact, tools: Sequence[Tool] = ()) -> Inputs:
        """Return the inputs of the artifact's run.

        `tools` are the tools of its services. Each takes the place of a command's word of the same name.
        """
        common = self._common_inputs(artifact)
        command_tools = list(common.tools)
        for spec in _list_possible_specs(artifact):
            if isinstance(spec, ArtifactSpec):
                command_tools += tools_of((), spec.run, spec.env, fill(spec.cwd, artifact.values))
        provided_words = {tool.word for tool in tools}
        needed = [tool for tool in command_tools if tool.word not in provided_words]
        texts = {**common.texts, **recipe_texts("recipe", artifact.spec)}
        return common._replace(texts=texts, tools=tuple(dict.fromkeys([*needed, *tools])))

    def _collect_common_inputs(self, artifact: Artifact) -> Inputs:
        """Return the inputs that the artifact's build and its run have in common."""
        tree = artifact.tree
        spec = artifact.spec
        steps = self.steps(tree, spec.prepare)
        files = [FileSet(tree, paths=spec.runs, disk_globs=spec.inputs), FileSet(tree, "shared")]
        for dependency in self._dependencies.closure(artifact.address):
            files.append(FileSet(dependency.tree, globs=dependency.files, disk_globs=dependency.inputs))
            if dependency.kind == "artifact":
                files.append(FileSet(dependency.tree, "shared"))
        tools = []
        for variant in _list_possible_specs(artifact):
            declared = (*tree.build.worktree.tools, *variant.tools)
            tools += tools_of(declared, variant.build, variant.env, fill(variant.build_cwd, artifact.values))
            tools += self.steps(tree, variant.prepare).tools
        variables = list(spec.env_inputs)
        if spec.build or spec.prepare:
            variables += self._build_variables()
        return Inputs(
            texts={**steps.texts, "match": artifact.values.get("file", "")},
            files=tuple(dict.fromkeys([*files, *steps.files])),
            tools=tuple(dict.fromkeys(tools)),
            variables=tuple(variables),
            platforms=spec.platforms,
            presumed=frozenset(file_set for file_set in files if spec.trace and file_set.part == "shared"),
            watched=steps.watched,
        )


def _list_possible_specs(artifact: Artifact) -> list[LendSpec]:
    """Return the artifact's table or, for a stand-in, every table that its generator may make.

    A stand-in needs the tools of all of those, so that a CI job installs them.
    """
    if artifact.generator:
        return variants([artifact.generator])
    return [artifact.spec]
