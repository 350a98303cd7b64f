"""This module finds the plugins in a package, so that a new plugin needs no entry in a list."""

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
_CACHES: list[Any] = []


def cached(function: F) -> F:
    """Cache a function whose result depends on the set of plugins, so that `forget` can clear the cache."""
    _CACHES.append(wrapper := functools.cache(function))
    return cast(F, wrapper)


def forget() -> None:
    """Clear the caches, for a process in which a plugin was added or removed."""
    for cache in _CACHES:
        cache.cache_clear()


@cached
def discover(package: str, attribute: str, submodule: str = "") -> dict[str, Any]:
    """Return `attribute` from each module or subpackage of `package` that has it, by that module's name.

    With `submodule`, look in the module of that name in each subpackage. Only modules whose source mentions
    the attribute are imported.
    """
    found = {}
    for name, source in _list_sources(package, submodule):
        if attribute.encode() not in _read_if_present(source):
            continue
        module = importlib.import_module(".".join(filter(None, [package, name, submodule])))
        if hasattr(module, attribute):
            found[name] = getattr(module, attribute)
    return found


def discover_kinds() -> list[Any]:
    """Return every kind of node: those of `arena.targets` and of the gates, in the order of their names."""
    core_kinds = discover("arena.targets", "KIND")
    gate_kinds = discover("arena.gates", "KIND", submodule="node")
    kinds = core_kinds | gate_kinds
    return [kinds[name] for name in sorted(kinds)]


def _list_sources(package: str, submodule: str) -> list[tuple[str, str]]:
    """Return the name of each module or subpackage of `package`, with the file in which to look."""
    sources = []
    for directory in importlib.import_module(package).__path__:
        for entry in os.listdir(directory):
            name, _, suffix = entry.partition(".")
            if name.startswith("_") or not name:
                continue
            if not suffix:
                sources.append((name, f"{directory}/{name}/{submodule or '__init__'}.py"))
            elif suffix == "py" and not submodule:
                sources.append((name, f"{directory}/{entry}"))
    return sorted(sources)


def _read_if_present(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""
