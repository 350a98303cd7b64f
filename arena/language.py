"""This module defines the declaration that each language makes, and looks those declarations up.

Each directory of `arena/languages/` holds one declaration. It is plain data, because every run imports all of
them. It only names the code that checks, runs and traces the language, which is imported when it is needed.
"""

import pkgutil
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from arena.plugins import cached, discover

Reference = str
"""A reference names an object to import on demand, as "package.module:NAME". An empty one names nothing."""


class Prompts(NamedTuple):
    """`Prompts` says how a page shows an interactive session, in which input and output alternate."""

    labels: tuple[str, ...]
    """These fence labels mark a block as such a session."""
    start: str
    """This regular expression matches the start of a session in a block that has no such label."""
    kind: Literal["session", "transcript"] = "session"
    labelled_start: str = "(?!)"
    """This is like `start`, for prompts that other programs have too. The label must name the language."""


class Language(NamedTuple):
    """A `Language` declares one language. It sets only the fields that make sense for that language."""

    name: str
    """Configuration and reports use this name."""
    title: str
    """Messages call the language by this title."""
    aliases: tuple[str, ...] = ()
    """These fence labels also mean the language."""
    suffixes: tuple[str, ...] = ()
    interpreters: str = "(?!)"
    """This regular expression matches the program in the `#!` line of the language's scripts."""
    comment: str = "#"
    """This regular expression matches the start of a line comment."""
    is_data: bool = False
    """A data language holds configuration, which is read and never executed."""
    starts_programs: bool = False
    """If this is true, blocks are command lines, which may start only what a page's `programs` lists."""
    prints_sets: bool = False
    """If this is true, the language prints a set as `{1, 2}`. Other languages may print an array that way."""
    prompts: Prompts | None = None
    manifests: tuple[str, ...] = ()
    """These globs match the names of the files that describe a package in this language."""
    library_files: str = ""
    """This glob matches files that a page's run depends on, though no traced process may read them.

    Either the arena reads them itself, or the library has been built from them before.
    """
    tools: tuple[str, ...] = ()
    """The language's blocks cannot be checked or run without these programs."""
    services: tuple[str, ...] = ()
    """If the language's blocks are sent to a server, a service of one of these kinds must be lent."""
    version_argument: str = "--version"
    """This argument makes each of the `tools` print its version."""

    environment: Reference = ""
    """This names the `arena.toolchain.Toolchain`, which lists the environment variables for the tools."""
    blocks: Reference = ""
    """This names the `arena.run.page.protocol.BlockSupport`: a parser, and the session that runs blocks."""
    compiler: Reference = ""
    """This names the `arena.run.compiling.model.Compiler`.

    The compiler checks blocks against the library, and builds them.
    """
    advice: Reference = ""
    """This names the `arena.run.page.advice.Advice`, which says how to supply a missing name or module."""
    probe: Reference = ""
    """This names the `arena.run.tracing.lines.Probe`, which reports the lines of a file that ran."""
    habits: Reference = ""
    """This names the `arena.run.tracing.habits.Habits`, which say what a trace of the tools means."""
    recipes: Reference = ""
    """This names the `arena.languages.common.recipe.LanguageRecipes`, which `init` and `tailor` use."""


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
    """Return the nearest manifest beside `page` or above it, within `root`.

    For a page outside `root`, only `root` itself is searched.
    """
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
