"""What a language tells `init` and `tailor`: how to run its files, and how to install a project."""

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
"""Where a build leaves the program."""
COMMANDS_DIRECTORY = "{{shared}}/bin"
"""Where prepare steps leave the project's own commands."""
TOUCH: Argv = ("{{python}}", "-P", "-m", "arena", "touch", "{{worktree}}", "{{shared}}")
_MOST_COMPANIONS = 200
_INSTALLED = Regex(r"(?:^|/)(?:\.[^/]+|node_modules|venv)/")


class NoRecipe(Exception):
    """A file cannot be run by itself. The message says why."""


@attrs.frozen
class PrepareStep:
    """A `[prepare.<name>]` table."""

    name: str
    commands: tuple[Argv, ...]
    watches: tuple[str, ...]
    output: str
    """What it makes. It is empty if the step only fills a cache."""
    cwd: str = "."
    env: Mapping[str, str] = attrs.field(factory=dict)
    dependencies: tuple["PrepareStep", ...] = ()
    installs: bool = False
    """Whether it downloads packages or writes in the worktree. With no configuration, no such step is run."""


@attrs.frozen(kw_only=True)
class Recipe:
    """How one file is built and run."""

    prefix: str
    """The start of the artifact's name."""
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
    """The manifest of the project's own package, if the example uses that."""
    services: tuple[str, ...] = ()
    """The services that it needs, whatever its text says."""
    only_configures: bool = False
    """Whether the commands in its text are only bound or stored, so that they do not act on the server."""


@attrs.define
class Installation:
    """The project as the readers of its pages have it. Each language adds to it what the blocks use."""

    root: Path
    code: Mapping[str, str]
    """The text of all the blocks that could run, by language."""
    commands_text: str
    """The text of the blocks that start commands."""
    may_install: bool = True
    """False with no configuration, where pages use what the user has installed."""
    has_tester: bool = False
    """Whether the project tests its pages already. They then take for granted only what that tester gives."""
    manifest: str = ""
    env: dict[str, str] = attrs.field(factory=dict)
    steps: list[PrepareStep] = attrs.field(factory=list)
    path: list[str] = attrs.field(factory=list)
    commands: list[str] = attrs.field(factory=list)
    preamble: dict[str, str] = attrs.field(factory=dict)
    undefined: list[str] = attrs.field(factory=list)
    """The names that the project's own doc tester provides, and that the preamble does not."""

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
    """A pattern in a file's text which shows that it should not run unattended."""

    code: str
    """The reason code for the exemption."""
    what: str
    """The verb phrase that comes before the matched text in the message."""
    pattern: str


class Hazard(NamedTuple):
    """A reason to exempt a file."""

    code: str
    why: str


@attrs.frozen(kw_only=True)
class LanguageRecipes:
    """The `recipes` part of a language."""

    for_file: Callable[[SourceFile], Recipe]
    """Return how to build and run a file, or raise NoRecipe."""
    imported_files: Callable[[SourceFile, SourceFile], Iterable[str]] = lambda source, entry_point: ()
    """Return the paths that a file may import, when the second file is the one that is run."""
    recognizes: Callable[[SourceFile], bool] = lambda source: False
    """Return whether a file is in this language by its content, whatever its suffix."""
    install: Callable[[Installation], None] = lambda installation: None
    """Add what the pages need of the project. A step costs a download, so add only what blocks use."""
    use_installed: Callable[[SourceFile, Recipe], Recipe] = lambda source, recipe: recipe
    """Return a recipe that has lost its installing steps, changed to use what the user has installed."""
    offline_env: Mapping[str, str] = attrs.field(factory=dict)
    """The environment variables that keep its build tool from downloading anything."""
    launchers: tuple[str, ...] = ()
    """The programs with which a page would run a script of this language."""
    test_files: str = "(?!)"
    """A regular expression for the names of files that need a test runner."""
    obstacles: tuple[HazardRule, ...] = ()
    """What keeps a file of this language from running unattended, unless it has an adapter."""
    hazards: Callable[[SourceFile], Iterable[Hazard]] = lambda source: ()
    """Return the hazards that no single pattern can find."""
    finds_beside_itself: str = "(?!)"
    """A regular expression for paths that are relative to the file, and not to the working directory."""


@cached
def all_recipes() -> Mapping[str, LanguageRecipes]:
    """Return the recipes of each language that has some, by its name."""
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
    """Return whether it is text with no suffix, such as bin/clean, that is neither prose nor installed."""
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
