"""Find the modules of a package that implement its protocol, so that adding one takes no list."""

import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
_CACHES: list[Any] = []


def cached(function: F) -> F:
    """`functools.cache`, for what follows from the set of plugins."""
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
    for name in _module_names(package):
        module_name = f"{package}.{name}.{submodule}" if submodule else f"{package}.{name}"
        if not _mentions(module_name, attribute):
            continue
        module = importlib.import_module(module_name)
        if hasattr(module, attribute):
            found[name] = getattr(module, attribute)
    return found


def discover_kinds() -> list[Any]:
    """Return every kind of node: those of `arena.targets` and of the gates, in the order of their names."""
    core_kinds = discover("arena.targets", "KIND")
    gate_kinds = discover("arena.gates", "KIND", submodule="node")
    kinds = core_kinds | gate_kinds
    return [kinds[name] for name in sorted(kinds)]


def _module_names(package: str) -> list[str]:
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def _mentions(module_name: str, attribute: str) -> bool:
    spec = importlib.util.find_spec(module_name)
    return spec is not None and attribute.encode() in Path(spec.origin or "").read_bytes()
