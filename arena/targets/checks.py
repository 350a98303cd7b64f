"""These checks find the mistakes that a BUILD file can hold although every key has the right type."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from arena.config.model import ArtifactSpec, BuildFile, Expectation, LendSpec, keys_of, naming_keys
from arena.config.placeholders import unknown
from arena.engine.files import SITE
from arena.errors import did_you_mean
from arena.regex import Regex
from arena.targets.artifacts import GENERATOR_PLACEHOLDERS, cycles, leaves

_COMMON_PLACEHOLDERS = ("worktree", "here", "shared", "python", "adapters")
_COMMAND_KEYS = (
    "run",
    "build",
    "command",
    "setup",
    "settings",
    "env",
    "cwd",
    "build_cwd",
    "expect",
    "outputs",
)
_PATH_KEYS = ("runs", "inputs", "each", "files", "watches", "outputs", "cwd", "build_cwd", "pages", "path")
_LEADING_PLACEHOLDER = Regex(r"^\{\{\w+\}\}")


def check_build(build: BuildFile) -> Iterator[str]:
    """Yield a message for each mistake in `build`."""
    yield from _prefix_with("[worktree]", _check_paths({"pages": build.worktree.pages}))
    for name, step in build.prepare.items():
        keys = keys_of(step)
        yield from _prefix_with(
            f'prepare step "{name}"', _check_recipe(keys, (*_COMMON_PLACEHOLDERS, "name"))
        )
        yield from _prefix_with(
            f'prepare step "{name}": dependencies', _check_step_names(step.dependencies, build)
        )
    for cycle in cycles({name: step.dependencies for name, step in build.prepare.items()}):
        yield f'prepare step "{cycle[0]}": dependencies: a cycle: {" -> ".join(cycle)}.'
    for library in build.libraries:
        yield from _prefix_with(f'library "{library.name}"', _check_paths(keys_of(library)))
    for artifact in build.artifacts:
        yield from _prefix_with(artifact.label, _check_artifact(artifact, build))
    for section, entries in (("exempt", build.exemptions), ("known_drift", build.known_drift)):
        for entry in entries:
            yield from _prefix_with(section, _check_paths({"path": entry.path}))


def texts(value: object) -> Iterator[str]:
    """Yield every string in a key's value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Expectation):
        yield from texts(keys_of(value))
    elif isinstance(value, dict):
        for item in value.values():
            yield from texts(item)
    elif isinstance(value, tuple):
        for item in value:
            yield from texts(item)


def _check_artifact(artifact: LendSpec, build: BuildFile) -> Iterator[str]:
    """Yield the mistakes in an artifact's table and in each of its overrides."""
    from_generator = GENERATOR_PLACEHOLDERS if artifact.each else ()
    tables = {"": keys_of(artifact)}
    for glob, keys in artifact.overrides.items():
        tables[f'overrides: "{glob}": '] = keys
    if artifact.TAKES_SITE_FILES and artifact.each:
        tables[""]["each"] = artifact.each.removeprefix(SITE)
    for label, keys in tables.items():
        mistakes = [
            *_check_recipe(keys, (*_COMMON_PLACEHOLDERS, "build", "name", *from_generator)),
            *_check_placeholders(keys, ["name"], from_generator),
            *_check_placeholders(keys, naming_keys(ArtifactSpec), (*from_generator, "name")),
            *_prefix_with("prepare", _check_step_names(keys.get("prepare", ()), build)),
            *_prefix_with("expect", _check_expectations(keys.get("expect", ()))),
        ]
        for mistake in mistakes:
            yield label + mistake


def check_target(spec: Any, build: BuildFile, placeholders: Sequence[str] = ()) -> Iterator[str]:
    """Yield the mistakes in the keys that most kinds' tables have: commands, paths, `env` and `prepare`."""
    keys = keys_of(spec)
    yield from _check_recipe(keys, (*_COMMON_PLACEHOLDERS, "name", *placeholders))
    yield from _prefix_with("prepare", _check_step_names(keys.get("prepare", ()), build))


def _check_recipe(keys: Mapping[str, Any], placeholders: Sequence[str]) -> Iterator[str]:
    yield from _check_placeholders(keys, _COMMAND_KEYS, placeholders)
    # A page's `path` lists directories for PATH, which may be anywhere.
    yield from _check_paths({key: value for key, value in keys.items() if key != "path"})
    for variable in keys.get("env", ()):
        if not variable or "=" in variable or "\0" in variable:
            yield f'env: "{variable}" cannot be the name of a variable.'


def _check_placeholders(keys: Mapping[str, Any], names: Iterable[str], valid: Sequence[str]) -> Iterator[str]:
    for key in names:
        yield from _prefix_with(key, unknown(texts(keys.get(key)), valid))


def _check_paths(keys: Mapping[str, Any]) -> Iterator[str]:
    for key in _PATH_KEYS:
        for path in texts(keys.get(key)):
            # A leading placeholder stands for a name in the keys that name files, and for a directory in the
            # other keys.
            replacement = "x" if key in naming_keys(ArtifactSpec) else "."
            if path and leaves(_LEADING_PLACEHOLDER.sub(replacement, path)):
                yield f'{key}: "{path}" leaves the worktree. Expected a path inside it, relative to its root.'


def _check_step_names(names: Iterable[str], build: BuildFile) -> Iterator[str]:
    for name in names:
        if name not in build.prepare:
            yield f'unknown prepare step "{name}".{did_you_mean(name, build.prepare)}'


def _check_expectations(entries: Sequence[Expectation]) -> Iterator[str]:
    for number, entry in enumerate(entries, 1):
        given = {key: value for key, value in keys_of(entry).items() if value is not None}
        if not given:
            yield f"entry {number}: it expects nothing, so it cannot fail."
        for key, value in given.items():
            if not value:
                yield f'entry {number}: {key}: expected some text, found "".'


def _prefix_with(where: str, mistakes: Iterable[str]) -> Iterator[str]:
    for mistake in mistakes:
        yield f"{where}: {mistake}"
