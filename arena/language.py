"""The declaration that each folder of `arena/languages/` makes, and the look-ups over those declarations.

A declaration is plain data, because every run imports all of them. It refers to the code that checks, runs
and traces the language by name, and that code is imported only when it is needed.
"""

import pkgutil
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from arena.plugins import cached, discover

Reference = str
"""The name of an object that is imported on demand, as "package.module:NAME". Empty means none."""


class Prompts(NamedTuple):
    """How a page shows an interactive session, in which input and output alternate."""

    labels: tuple[str, ...]
    """The fence labels that mean such a session."""
    start: str
    """A regular expression for the start of a session in a block that has no such label."""
    kind: Literal["session", "transcript"] = "session"
    labelled_start: str = "(?!)"
    """Like `start`, for prompts that other programs have too. The block's label must name the language."""


class Language(NamedTuple):
    """One language. It offers only the parts that make sense for it."""

    name: str
    """The name that configuration and reports use."""
    title: str
    """The name that messages use."""
    aliases: tuple[str, ...] = ()
    """The other fence labels for it."""
    suffixes: tuple[str, ...] = ()
    interpreters: str = "(?!)"
    """A regular expression for the program in the `#!` line of its scripts."""
    comment: str = "#"
    """A regular expression for what starts a line comment."""
    is_data: bool = False
    """Whether its text is configuration, which is read and never executed."""
    starts_programs: bool = False
    """Whether its blocks are command lines, which may start only what a page's `programs` lists."""
    prompts: Prompts | None = None
    manifests: tuple[str, ...] = ()
    """Globs for the names of the files that describe a package in this language."""
    library_files: str = ""
    """A glob of the files that a page's run depends on, though no traced process may read them: the arena
    reads them itself, or the library has been built from them before."""
    tools: tuple[str, ...] = ()
    """The programs without which its blocks cannot be checked or run."""
    services: tuple[str, ...] = ()
    """If its blocks are sent to a server, the kinds of service of which one must be lent."""
    version_argument: str = "--version"
    """What makes each of its `tools` print its version."""

    environment: Reference = ""
    """The environment variables that its toolchain needs."""
    blocks: Reference = ""
    """Its `arena.run.page.protocol.BlockSupport`: a parser, and the session in which its blocks run."""
    compiler: Reference = ""
    """Its `arena.run.compiling.model.Compiler`, which checks blocks against the library and builds them."""
    advice: Reference = ""
    """Its `arena.run.page.advice.Advice`, which words the cure for a missing name or module."""
    probe: Reference = ""
    """Its `arena.run.tracing.lines.Probe`, which sees the lines of a file run."""
    habits: Reference = ""
    """Its `arena.run.tracing.habits.Habits`, which say what a trace of its tools means."""
    recipes: Reference = ""
    """Its `arena.languages.common.recipe.Recipes`, from which `init` and `tailor` write targets."""


@cached
def load(reference: Reference) -> Any:
    """Import and return the object that `reference` names."""
    return pkgutil.resolve_name(reference)


@cached
def all_languages() -> Mapping[str, Language]:
    """Return every declared language by its name."""
    declared: Mapping[str, Language] = discover("arena.languages", "LANGUAGE")
    return {language.name: language for language in declared.values()}


def nearest_manifest(language: Language, root: Path, page: Path) -> Path | None:
    """Return the manifest beside `page` or above it, within `root`. For a page elsewhere, it is in `root`."""
    depth = len(page.parts) - len(root.parts) if page.parts[: len(root.parts)] == root.parts else 0
    directories = page.parents[:depth]
    for directory in directories or [root]:
        for pattern in language.manifests:
            paths = sorted(directory.glob(pattern)) if "*" in pattern else [directory / pattern]
            if paths and paths[0].is_file():
                return paths[0]
    return None


def language_of_file(suffix: str, interpreter: str = "") -> Language | None:
    """Return the language of a file. The program in its `#!` line counts for more than its suffix."""
    for language in all_languages().values():
        if re.fullmatch(language.interpreters, interpreter):
            return language
    for language in all_languages().values():
        if suffix.lower() in language.suffixes:
            return language
    return None
