"""This module describes the environment that a language's programs need. Each language has a `Toolchain`."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from arena.language import all_languages, load
from arena.plugins import cached

_NONE: Mapping[str, str] = MappingProxyType({})


class Toolchain(NamedTuple):
    """A toolchain lists the environment variables and files that one language's programs need.

    A name in one of the tuples of variables may be a glob.
    """

    locations: tuple[str, ...] = ()
    """These variables find the toolchain or pick its version.

    They are passed on to commands, and the version is part of the cache key.
    """
    defaults: Mapping[str, str] = _NONE
    """A private HOME would hide these locations. Each starts with `~`, `{data}`, `{config}` or `{cache}`."""
    home_files: tuple[str, ...] = ()
    """The toolchain finds these files only in HOME. A private HOME gets a copy of each."""
    fixed: Mapping[str, str] = _NONE
    """These variables make the toolchain behave the same on every run."""
    caches: Mapping[str, str] = _NONE
    """These variables move the toolchain's caches. Each maps to a directory name that outlasts the run."""
    outputs: Mapping[str, str] = _NONE
    """These variables move its products as `caches` does, but only if the working directory is read-only."""
    startup: Mapping[str, str] = _NONE
    """Each of these search path variables maps to a directory of the arena's, which is put first in it."""
    build_settings: tuple[str, ...] = ()
    """A build gets these variables, such as a registry's address. They do not change its product."""
    build_inputs: tuple[str, ...] = ()
    """A build gets these variables too. They may change its product, so they are part of the cache key."""
    find_stale_files: Callable[[Path], Iterable[Path]] | None = None
    """This yields the cached files below a directory that the toolchain trusts though they are stale."""
    ignore_stale_files: Mapping[str, str] = _NONE
    """These variables make the toolchain ignore stale files. They are for when the files cannot be hidden."""


@cached
def all_toolchains() -> tuple[Toolchain, ...]:
    references = dict.fromkeys(language.environment for language in all_languages().values())
    return tuple(load(reference) for reference in references if reference)
