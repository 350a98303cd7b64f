"""The inputs of artifacts and prepare steps, from what BUILD.toml says of them. Kinds build on these."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from arena.config.model import ArtifactSpec, LendSpec, declared_keys, keys_of
from arena.config.placeholders import fill
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.node import Inputs
from arena.engine.tools import Tool, tools_of
from arena.plugins import cached
from arena.run.environment import keyed_build_variables
from arena.targets.artifacts import Artifact, Dependencies, variants

# These decide what is selected or generated, or how a stored run is judged. They have no say in the run.
_UNKEYED = frozenset({"each", "exclude", "overrides", "tags", "platforms", "lines"})
_KEYED_FOR_A_BUILD = frozenset({"name", "build", "build_cwd", "env", "secrets", "prepare"})


def merged(first: Inputs, *others: Inputs) -> Inputs:
    """What a node depends on if it depends on all of these."""
    each = (first, *others)
    keyed = {files for inputs in each for files in inputs.keyed_files}
    return Inputs(
        texts={name: text for inputs in each for name, text in inputs.texts.items()},
        files=tuple(dict.fromkeys([files for inputs in each for files in inputs.files])),
        tools=tuple(dict.fromkeys([tool for inputs in each for tool in inputs.tools])),
        variables=tuple(dict.fromkeys([name for inputs in each for name in inputs.variables])),
        platforms=next((inputs.platforms for inputs in each if inputs.platforms), ()),
        presumed=frozenset(files for inputs in each for files in inputs.presumed if files not in keyed),
        watched=next((inputs.watched for inputs in each if inputs.watched), ""),
        pages=tuple(page for inputs in each for page in inputs.pages),
        site=any(inputs.site for inputs in each),
    )


def recipe_texts(label: str, recipe: Any, only: frozenset[str] | None = None) -> dict[str, str]:
    """One text for each key of a table that differs from its default, with placeholders unexpanded."""
    defaults = _keyed_defaults(type(recipe), only)
    keys = keys_of(recipe).items()
    return {f"{label} {key}": _shown(value) for key, value in keys if defaults.get(key, value) != value}


@cached
def _keyed_defaults(cls: type, only: frozenset[str] | None) -> dict[str, object]:
    keyed = (field for key, field in declared_keys(cls).items() if key not in _UNKEYED)
    return {
        field.name: field.default.factory() if hasattr(field.default, "factory") else field.default
        for field in keyed
        if only is None or field.name in only
    }


def _shown(value: object) -> str:
    """As `arena why` prints it."""
    if isinstance(value, tuple):
        return f"[{', '.join([ascii(item) if type(item) is str else _shown(item) for item in value])}]"
    return ascii(dict(sorted(value.items())) if isinstance(value, dict) else value)


def with_dependencies(tree: WorktreeFiles, steps: Iterable[str]) -> list[str]:
    """`steps`, and every prepare step that they need."""
    reached = list(dict.fromkeys(steps))
    for step in reached:
        needs = dict.fromkeys(tree.build.prepare[step].dependencies)
        reached += [need for need in needs if need not in reached]
    return reached


class Recipes:
    def __init__(self, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._build_variables = functools.cache(keyed_build_variables)
        self.steps = functools.cache(self._steps)
        self._common = functools.cache(self._common_to_build_and_run)

    def _steps(self, tree: WorktreeFiles, steps: tuple[str, ...]) -> Inputs:
        """What prepare steps add to a target's inputs: their recipes, tools and watched files."""
        texts: dict[str, str] = {}
        files, tools = [FileSet(tree)], tools_of(tree.build.worktree.tools, (), {})
        for name in with_dependencies(tree, steps):
            step = tree.build.prepare[name]
            texts |= recipe_texts(f"prepare step {name}", step)
            tools += tools_of((), step.command, step.env, step.cwd)
            files += [FileSet(tree, globs=step.watches)] if step.watches else []
        watches_all = any(tree.build.prepare[name].watches is None for name in with_dependencies(tree, steps))
        return Inputs(texts, tuple(files), tuple(tools), watched=tree.name if watches_all else "")

    def build(self, artifact: Artifact) -> Inputs:
        common = self._common(artifact)
        return common._replace(
            texts={**common.texts, **recipe_texts("recipe", artifact.spec, _KEYED_FOR_A_BUILD)}
        )

    def run(self, artifact: Artifact, tools: Sequence[Tool] = ()) -> Inputs:
        """`tools` are those of its services. Each takes the place of a command's word of the same name."""
        common, provided = self._common(artifact), {tool.word for tool in tools}
        own: list[Tool] = []
        for spec in _specs(artifact):
            if isinstance(spec, ArtifactSpec):
                own += tools_of((), spec.run, spec.env, fill(spec.cwd, artifact.values))
        needed = [tool for tool in (*common.tools, *own) if tool.word not in provided]
        texts = {**common.texts, **recipe_texts("recipe", artifact.spec)}
        return common._replace(texts=texts, tools=tuple(dict.fromkeys([*needed, *tools])))

    def _common_to_build_and_run(self, artifact: Artifact) -> Inputs:
        tree, spec = artifact.tree, artifact.spec
        steps = self.steps(tree, spec.prepare)
        files = [FileSet(tree, paths=spec.runs, disk_globs=spec.inputs), FileSet(tree, "shared")]
        for found in self._dependencies.closure(artifact.address):
            files.append(FileSet(found.tree, globs=found.files, disk_globs=found.inputs))
            files += [FileSet(found.tree, "shared")] if found.kind == "artifact" else []
        tools = []
        for each in _specs(artifact):
            declared = (*tree.build.worktree.tools, *each.tools)
            tools += tools_of(declared, each.build, each.env, fill(each.build_cwd, artifact.values))
            tools += self.steps(tree, each.prepare).tools
        return Inputs(
            texts={**steps.texts, "match": artifact.values.get("file", "")},
            files=tuple(dict.fromkeys([*files, *steps.files])),
            tools=tuple(dict.fromkeys(tools)),
            variables=(*spec.env_inputs, *(self._build_variables() if spec.build else ())),
            platforms=spec.platforms,
            presumed=frozenset(file_set for file_set in files if spec.trace and file_set.part == "shared"),
            watched=steps.watched,
        )


def _specs(artifact: Artifact) -> list[LendSpec]:
    """A stand-in needs the tools of all that its generator may make, so that a CI job installs them."""
    return variants([artifact.generator]) if artifact.generator else [artifact.spec]
