"""What a language's programs need from the environment. Each language declares its own `Toolchain`."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from arena.language import all_languages, load
from arena.plugins import cached

_NONE: Mapping[str, str] = MappingProxyType({})


class Toolchain(NamedTuple):
    """A name in one of the tuples of variables may be a glob."""

    locations: tuple[str, ...] = ()
    """Variables that find the toolchain or pick its version. They are passed on, and the version is keyed."""
    defaults: Mapping[str, str] = _NONE
    """Locations that a private HOME would hide. Each starts with `~`, `{data}`, `{config}` or `{cache}`."""
    home_files: tuple[str, ...] = ()
    """Files that it finds only in HOME. A private HOME gets a copy of each."""
    fixed: Mapping[str, str] = _NONE
    """Variables that make it behave the same on every run."""
    caches: Mapping[str, str] = _NONE
    """Variables that move its caches, each with the name of a folder that outlasts the run."""
    outputs: Mapping[str, str] = _NONE
    """The same for its products. They are moved only where the working directory is read-only."""
    startup: Mapping[str, str] = _NONE
    """Search paths, each with a folder of the arena's to put first in it."""
    build_settings: tuple[str, ...] = ()
    """Variables that a build gets and that do not change its product, such as a registry's address."""
    build_inputs: tuple[str, ...] = ()
    """Variables that a build gets and that may change its product, so that they are keyed."""
    find_stale_files: Callable[[Path], Iterable[Path]] | None = None
    """Yields the cached files below a folder that it would trust, though their sources have changed."""
    ignore_stale_files: Mapping[str, str] = _NONE
    """Variables that make it ignore such files, for where they cannot be hidden."""


@cached
def all_toolchains() -> tuple[Toolchain, ...]:
    references = dict.fromkeys(language.environment for language in all_languages().values())
    return tuple(load(reference) for reference in references if reference)
