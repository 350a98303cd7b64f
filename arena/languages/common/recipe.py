"""A language's recipes tell `init` and `tailor` how to run its files and how to install a project."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import attrs

from arena.config.model import Argv
from arena.language import all_languages, load
from arena.languages.common.launchers import LAUNCHER, replace_launcher
from arena.languages.common.source import SourceFile
from arena.plugins import cached
from arena.regex import Regex

PROGRAM = "{{build}}/example"
"""A build leaves the program at this path."""
COMMANDS_DIRECTORY = "{{shared}}/bin"
"""Prepare steps leave the project's own commands in this directory."""
TOUCH: Argv = ("{{python}}", "-P", "-m", "arena", "touch", "{{worktree}}", "{{shared}}")
_MOST_COMPANIONS = 200
_INSTALLED = Regex(r"(?:^|/)(?:\.[^/]+|node_modules|venv)/")


class NoRecipe(Exception):
    """A file cannot be run by itself. The message says why."""


@attrs.frozen
class PrepareStep:
    """A prepare step becomes one `[prepare.<name>]` table of the configuration."""

    name: str
    commands: tuple[Argv, ...]
    watches: tuple[str, ...]
    output: str
    """The output is the path that the step makes. It is empty if the step only fills a cache."""
    cwd: str = "."
    env: Mapping[str, str] = attrs.field(factory=dict)
    dependencies: tuple["PrepareStep", ...] = ()
    installs: bool = False
    """An installing step downloads packages or writes in the worktree. It runs only with a configuration."""


@attrs.frozen(kw_only=True)
class Recipe:
    """A recipe says how one file is built and run."""

    prefix: str
    """The artifact's name starts with this prefix."""
    run: tuple[Argv, ...]
    build: tuple[Argv, ...] = ()
    build_cwd: str = "."
    cwd: str = "."
    steps: tuple[PrepareStep, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=dict)
    expect: tuple[Mapping[str, str], ...] = ()
    size: str | None = None
    comment: str = ""
    library: str = ""
    """This is the manifest of the project's own package, if the example uses that package."""
    services: tuple[str, ...] = ()
    """The example needs these services, whatever its text says."""
    only_configures: bool = False
    """If true, the file only binds or stores the commands in its text, so they do not act on the server."""


@attrs.define
class Installation:
    """An installation is the project as its readers have it. Each language adds what the blocks use."""

    root: Path
    code: Mapping[str, str]
    """This maps each language to the text of all its blocks that could run."""
    commands_text: str
    """This is the text of the blocks that start commands."""
    may_install: bool = True
    """With no configuration this is false, and pages use what the user has installed."""
    has_tester: bool = False
    """If the project tests its pages already, they take for granted only what its own tester provides."""
    manifest: str = ""
    env: dict[str, str] = attrs.field(factory=dict)
    steps: list[PrepareStep] = attrs.field(factory=list)
    path: list[str] = attrs.field(factory=list)
    commands: list[str] = attrs.field(factory=list)
    preamble: dict[str, str] = attrs.field(factory=dict)
    undefined: list[str] = attrs.field(factory=list)
    """The project's own doc tester provides these names, and the preamble does not."""

    def starts(self, command: str) -> bool:
        return starts_command(self.commands_text, command)

    def add_step(self, step: PrepareStep) -> None:
        if step not in self.steps and (self.may_install or not step.installs):
            self.steps.append(step)

    def add_command(self, manifest: str, name: str, step: PrepareStep) -> None:
        """Add one of the project's commands, which is the output of `step`."""
        self.manifest = self.manifest or manifest
        self.add_step(step)
        self.commands.append(name)
        directory = posixpath.dirname(step.output)
        if directory not in self.path:
            self.path.append(directory)


class HazardRule(NamedTuple):
    """A hazard rule is a pattern in a file's text which shows that the file should not run unattended."""

    code: str
    """The exemption gets this reason code."""
    what: str
    """This verb phrase comes before the matched text in the message."""
    pattern: str


class Hazard(NamedTuple):
    """A hazard is a reason to exempt a file."""

    code: str
    why: str


@attrs.frozen(kw_only=True)
class LanguageRecipes:
    """A language's `recipes` reference names one of these objects."""

    for_file: Callable[[SourceFile], Recipe]
    """Return how to build and run a file, or raise NoRecipe."""
    imported_files: Callable[[SourceFile, SourceFile], Iterable[str]] = lambda source, entry_point: ()
    """Return the paths that a file may import, when the second file is the one that is run."""
    recognizes: Callable[[SourceFile], bool] = lambda source: False
    """Return whether a file is in this language by its content, whatever its suffix."""
    install: Callable[[Installation], None] = lambda installation: None
    """Add what the pages need of the project. A step costs a download, so add only what blocks use."""
    use_installed: Callable[[SourceFile, Recipe], Recipe] = lambda source, recipe: recipe
    """Adapt a recipe that has lost its installing steps, so that it uses what the user has installed."""
    offline_env: Mapping[str, str] = attrs.field(factory=dict)
    """These environment variables keep the language's build tool from downloading anything."""
    launchers: tuple[str, ...] = ()
    """A page would run a script of this language with one of these programs."""
    test_files: str = "(?!)"
    """This regular expression matches the names of files that need a test runner."""
    obstacles: tuple[HazardRule, ...] = ()
    """A file that matches one of these rules cannot run unattended, unless it has an adapter."""
    hazards: Callable[[SourceFile], Iterable[Hazard]] = lambda source: ()
    """Return the hazards that no single pattern can find."""
    finds_beside_itself: str = "(?!)"
    """This regular expression matches paths that are relative to the file, and not the working directory."""


@cached
def all_recipes() -> Mapping[str, LanguageRecipes]:
    """Return the recipes of each language that has some, by the language's name."""
    return {name: load(language.recipes) for name, language in all_languages().items() if language.recipes}


def recipes_of(source: SourceFile) -> LanguageRecipes | None:
    return all_recipes().get(source.kind)


def recipe_for(source: SourceFile, *, may_install: bool = True) -> Recipe:
    """Return how to build and run `source`, or raise NoRecipe."""
    recipes = recipes_of(source)
    if not recipes:
        raise NoRecipe(f"tailor has no recipe for {source.suffix or 'such'} files")
    recipe = recipes.for_file(source)
    if not may_install:
        steps = tuple(step for step in recipe.steps if not step.installs)
        recipe = attrs.evolve(recipe, steps=steps, env={**recipe.env, **recipes.offline_env})
        recipe = recipes.use_installed(source, recipe)
    if not _needs_own_directory(source, recipes):
        return recipe
    renamed = {as_operand(source.file): as_operand(source.name)}
    run = []
    for argv in recipe.run:
        run.append(tuple(renamed.get(word, word) for word in argv))
    return attrs.evolve(recipe, run=tuple(run), cwd=source.folder)


def _needs_own_directory(source: SourceFile, recipes: LanguageRecipes) -> bool:
    """Return whether `source` opens a path that exists from its own directory, and not from the root."""
    if re.search(r"__file__|__dirname|import\.meta|\$0|BASH_SOURCE", source.code):
        return False
    paths = re.findall(r"""(?:["']|(?<=\s)(?=\./))((?:\./)?\w[\w./-]*\.\w+)(?=["'\s;]|$)""", source.code)
    for path in paths:
        if re.search(recipes.finds_beside_itself, path) or (source.root / path).exists():
            continue
        if source.sibling(path).exists:
            return True
    return False


def companions(entry_point: SourceFile) -> tuple[SourceFile, ...]:
    """Return the local files that run together with `entry_point`, as far as their text tells."""
    found = {entry_point.file: entry_point}
    pending = [entry_point]
    for source in pending:
        for path in map(posixpath.normpath, _mentioned_files(source, entry_point)):
            if path in found or path.startswith(("../", "/")) or len(found) > _MOST_COMPANIONS:
                continue
            other = SourceFile(entry_point.root, path)
            if other.exists:
                found[path] = other
                pending.append(other)
    return tuple(pending[1:])


def _mentioned_files(source: SourceFile, entry_point: SourceFile) -> Iterable[str]:
    recipes = recipes_of(source)
    if recipes:
        yield from recipes.imported_files(source, entry_point)
    # A variable at the start of a path, as in "$DIR/lib.sh", most often stands for one of these directories.
    code = re.sub(r"\$\w+/", "./", source.code)
    for word in dict.fromkeys(re.findall(r"[\w.-][\w./-]*", code)):
        for path in (f"{source.folder or '.'}/{word}", word):
            other = SourceFile(source.root, posixpath.normpath(path))
            if _is_named_like_a_script(other) or ("/" in word and _is_bare_script(other)):
                yield other.file


def _is_named_like_a_script(source: SourceFile) -> bool:
    if source.suffix in (".conf", ".yaml", ".yml"):
        return True
    languages = all_languages()
    return any(source.suffix in languages[name].suffixes for name in all_recipes())


def _is_bare_script(source: SourceFile) -> bool:
    """Return whether `source` is a text file with no suffix, such as bin/clean.

    Prose and installed files do not count.
    """
    if source.suffix or _INSTALLED.search(source.file):
        return False
    return source.exists and source.kind != "prose" and "\0" not in source.text


def as_operand(path: str) -> str:
    """Return `path` in a form that no program takes for an option."""
    return f"./{path}" if path.startswith("-") else path


def step_name(stem: str, *words: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", "-".join([stem, *words])).strip("-")


def starts_command(script: str, command: str) -> bool:
    """Return whether `command` stands where a command starts in `script`."""
    before = r"(?m)(?:^|[$|;&(%>#\u276f]|\b(?:xargs|do|then))[ \t]*(?:\w+=\S* )*"
    script = LAUNCHER.sub(replace_launcher, script) if script else ""
    if command not in script:
        return False
    return re.search(rf"{before}{re.escape(command)}(?![\w.-])", script) is not None
