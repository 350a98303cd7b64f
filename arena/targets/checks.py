"""The mistakes that a BUILD file can hold although every key has the right type."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from arena.config.model import ArtifactSpec, BuildFile, Expectation, LendSpec, keys_of, naming_keys
from arena.config.placeholders import unknown
from arena.engine.files import SITE
from arena.errors import did_you_mean
from arena.targets.artifacts import GENERATOR_PLACEHOLDERS, cycles, leaves

_EVERYWHERE = ("worktree", "here", "shared", "python", "adapters")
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
_LEADING_PLACEHOLDER = re.compile(r"^\{\{\w+\}\}")


def check_build(build: BuildFile) -> Iterator[str]:
    yield from _at("[worktree]", _paths({"pages": build.worktree.pages}))
    for name, step in build.prepare.items():
        keys = keys_of(step)
        yield from _at(f'prepare step "{name}"', _recipe(keys, (*_EVERYWHERE, "name")))
        yield from _at(f'prepare step "{name}": dependencies', _steps(step.dependencies, build))
    for cycle in cycles({name: step.dependencies for name, step in build.prepare.items()}):
        yield f'prepare step "{cycle[0]}": dependencies: a cycle: {" -> ".join(cycle)}.'
    for library in build.libraries:
        yield from _at(f'library "{library.name}"', _paths(keys_of(library)))
    for artifact in build.artifacts:
        yield from _at(artifact.label, _artifact(artifact, build))
    for section, entries in (("exempt", build.exemptions), ("known_drift", build.known_drift)):
        for entry in entries:
            yield from _at(section, _paths({"path": entry.path}))


def texts(value: object) -> Iterator[str]:
    """Every string in a key's value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Expectation):
        yield from texts(keys_of(value))
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)


def _artifact(artifact: LendSpec, build: BuildFile) -> Iterator[str]:
    own = GENERATOR_PLACEHOLDERS if artifact.each else ()
    tables = {"": keys_of(artifact)} | {
        f'overrides: "{glob}": ': keys for glob, keys in artifact.overrides.items()
    }
    if artifact.TAKES_SITE_FILES and artifact.each:
        tables[""]["each"] = artifact.each.removeprefix(SITE)
    for label, keys in tables.items():
        mistakes = [
            *_recipe(keys, (*_EVERYWHERE, "build", "name", *own)),
            *_placeholders(keys, ["name"], own),
            *_placeholders(keys, naming_keys(ArtifactSpec), (*own, "name")),
            *_at("prepare", _steps(keys.get("prepare", ()), build)),
            *_at("expect", _expectations(keys.get("expect", ()))),
        ]
        yield from (label + mistake for mistake in mistakes)


def check_target(spec: Any, build: BuildFile, placeholders: Sequence[str] = ()) -> Iterator[str]:
    """The mistakes in the usual keys of a kind's table: commands, paths, `env` and `prepare`."""
    keys = keys_of(spec)
    yield from _recipe(keys, (*_EVERYWHERE, "name", *placeholders))
    yield from _at("prepare", _steps(keys.get("prepare", ()), build))


def _recipe(keys: Mapping[str, Any], placeholders: Sequence[str]) -> Iterator[str]:
    yield from _placeholders(keys, _COMMAND_KEYS, placeholders)
    # A page's `path` lists directories for PATH, which may be anywhere.
    yield from _paths({key: value for key, value in keys.items() if key != "path"})
    for variable in keys.get("env", ()):
        if not variable or "=" in variable or "\0" in variable:
            yield f'env: "{variable}" cannot be the name of a variable.'


def _placeholders(keys: Mapping[str, Any], names: Iterable[str], valid: Sequence[str]) -> Iterator[str]:
    for key in names:
        yield from _at(key, unknown(texts(keys.get(key)), valid))


def _paths(keys: Mapping[str, Any]) -> Iterator[str]:
    for key in _PATH_KEYS:
        for path in texts(keys.get(key)):
            if path and leaves(
                _LEADING_PLACEHOLDER.sub("x" if key in naming_keys(ArtifactSpec) else ".", path)
            ):
                yield f'{key}: "{path}" leaves the worktree. Expected a path inside it, relative to its root.'


def _steps(names: Iterable[str], build: BuildFile) -> Iterator[str]:
    for name in names:
        if name not in build.prepare:
            yield f'unknown prepare step "{name}".{did_you_mean(name, build.prepare)}'


def _expectations(entries: Sequence[Expectation]) -> Iterator[str]:
    for number, entry in enumerate(entries, 1):
        given = {key: value for key, value in keys_of(entry).items() if value is not None}
        if not given:
            yield f"entry {number}: it expects nothing, so it cannot fail."
        yield from (
            f'entry {number}: {key}: expected some text, found "".' for key in given if not given[key]
        )


def _at(where: str, mistakes: Iterable[str]) -> Iterator[str]:
    return (f"{where}: {mistake}" for mistake in mistakes)
