"""The `[[page]]` that runs a project's inline blocks: which pages, with what installed, on which service."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import attrs

from arena.adopt import edits
from arena.adopt.library import library_services, services_in
from arena.config import globs
from arena.config.project import Project
from arena.language import all_languages, language_of_file, nearest_manifest
from arena.languages.common.recipe import Installation, PrepareStep, all_recipes, starts_command
from arena.pages.code import file_name_of, holds_commands, language_of
from arena.pages.model import Block, Scan
from arena.pages.survey import NOT_FOR_USERS
from arena.pages.testers import PLAIN_BLOCK_TESTERS
from arena.run.page.planning import blocks_to_run, observe_if_idle
from arena.run.page.protocol import Settings
from arena.targets.page.languages import DOCTEST, is_taken
from arena.workspace.files import list_files

# The programs that a transcript uses to set the scene or to look at the result. None needs a network.
_UTILITIES = (
    "awk basename cat chmod cp cut diff dirname find grep gzip head ln ls mkdir mktemp mv rm sed seq "
    "sleep sort tail tar tee touch tr uniq wc xargs"
)
_CLIENTS = {"tmux": ("tmux",), "postgres": ("psql", "createdb"), "redis": ("redis-cli",)}


@attrs.frozen(kw_only=True)
class PageTarget:
    """A `[[page]]` for all the pages that the site lists."""

    name: str | None
    """The pattern for the names of its artifacts, where the default would give two of them one name."""
    each: str | None
    """It is given only where the worktree is not the whole project."""
    only: Sequence[str]
    exclude: Sequence[str]
    env: Mapping[str, str]
    services: Mapping[str, Sequence[str]]
    """Those of each page that has something to run."""
    code: str
    """The text of all the blocks that could run."""
    steps: Sequence[PrepareStep]
    path: Sequence[str]
    programs: Sequence[str]
    files: Sequence[str]
    preamble: Mapping[str, str]
    undefined: Sequence[str]
    """Names that the project's own doctest runner provides, and that the preamble does not."""

    @property
    def usual_services(self) -> Sequence[str]:
        return Counter(self.services.values()).most_common(1)[0][0]


def page_target(
    project: Project, scan: Scan, *, may_install: bool, only: Sequence[str] = (), port: Path | None = None
) -> PageTarget | None:
    """Return the `[[page]]` for the site's pages, or None if no block could run.

    `port` is the root of the worktree that the table is for, if that is not the whole project.
    """
    root = port or project.root
    wanted = tuple(pattern for pattern in project.site.pages if pattern[0] != "!")
    is_listed = globs.matcher(wanted)
    listed = {}
    for path, document in scan.documents.items():
        name = project.show(path)
        if is_listed(name):
            listed[name] = blocks_to_run([block for block in document if is_taken(block, only)])
    if not only and _is_left_to_sphinx(listed):
        only = [DOCTEST]
        listed = {name: [block for block in listed[name] if is_taken(block, only)] for name in listed}
    holders = {}
    for name, runnable in listed.items():
        if runnable:
            holders[name] = {project.show(block.page) for block in runnable}
    left_out = [name for name in holders if _is_left_out(name, holders)]
    pages = {name: listed[name] for name in holders if name not in left_out}

    blocks = [block for page in pages.values() for block in page]
    installed = _installed(root, blocks, may_install)
    programs = _programs(blocks, installed.commands)
    settings = Settings(
        worktree=root,
        python="",
        programs=programs,
        deadline=0,
        manifests=_manifests(root, [project.root / name for name in pages]),
    )
    if not any(_has_work(page, settings) for page in pages.values()):
        return None

    library = library_services(root, installed.manifest) if installed.manifest else []
    services = {}
    for name, page in pages.items():
        code = _text([block for block in page if not block.skip])
        # A page that does not reach its server still passes, so one server too many does no harm.
        services[name] = tuple(dict.fromkeys([*library, *services_in(code)]))
    slugs = {re.sub(r"[^\w.+@]+", "-", posixpath.splitext(name)[0]) for name in listed}
    exclude = [edits.exactly(name) for name in left_out]
    each = None
    if port:
        each = "//" + (wanted[0] if len(wanted) == 1 else "{" + ",".join(wanted) + "}")
        exclude += [pattern[1:] for pattern in project.site.pages if pattern[0] == "!"]
    name_pattern = "{{slug}}-{{ext}}" if len(slugs) < len(listed) else None
    return PageTarget(
        name=f"{only[0]}-{name_pattern}" if port and name_pattern else name_pattern,
        each=each,
        only=only,
        exclude=exclude,
        env=installed.env,
        services=services,
        code=_text(blocks),
        steps=installed.steps,
        path=installed.path,
        programs=programs,
        files=_named_files(root, _text(blocks)),
        preamble={language: code for language, code in installed.preamble.items() if code},
        undefined=installed.undefined,
    )


def _is_left_to_sphinx(pages: Mapping[str, Sequence[Block]]) -> bool:
    """Return whether the pages have doctest directives, and no other tester runs their plain blocks.

    The authors of such pages have chosen what is meant to run, and the rest is often a sketch.
    """
    for blocks in pages.values():
        for block in blocks:
            testing = block.testing
            if testing.groups and not testing.module and testing.tester not in PLAIN_BLOCK_TESTERS:
                return True
    return False


def _is_left_out(page: str, holders: Mapping[str, set[str]]) -> bool:
    """Return whether a page only includes a change log, or another page that runs by itself.

    `holders` gives, for each page, the files that hold its blocks.
    """
    files = holders[page]
    if page in files:
        return False
    if all(NOT_FOR_USERS.fullmatch(file) for file in files):
        return True
    return all(file in holders.get(file, ()) for file in files) and len(files) == 1


def _manifests(root: Path, pages: Collection[Path]) -> dict[str, Path]:
    """Return a manifest for each language that has one beside or above some page."""
    manifests = {}
    for language in all_languages().values():
        for page in pages:
            manifest = nearest_manifest(language, root, page)
            if manifest:
                manifests[language.name] = manifest
                break
    return manifests


def _has_work(blocks: Sequence[Block], settings: Settings) -> bool:
    try:
        return observe_if_idle(blocks, settings) is None
    except FileNotFoundError:
        return True  # The run will say which parser is missing.


def _named_files(root: Path, code: str) -> list[str]:
    """The project's files that blocks name by a path with a folder, as in examples/people.csv.

    A bare name, such as setup.py, more often stands for a file of the reader's.
    """
    words = {posixpath.normpath(word) for word in re.findall(r"[\w./-]+", code)}
    return sorted(word for word in words.intersection(list_files(root, root)[0]) if "/" in word)


def _text(blocks: Sequence[Block], language: str = "") -> str:
    return "\n".join(block.text for block in blocks if language in ("", language_of(block)))


def _installed(root: Path, blocks: Sequence[Block], may_install: bool) -> Installation:
    """Return what each language has to install so that the blocks can run."""
    code = {language: _text(blocks, language) for language in {language_of(block) for block in blocks}}
    commands = _text([block for block in blocks if holds_commands(block)])
    installation = Installation(root, code, commands_text=commands, may_install=may_install)
    installation.has_tester = any(block.testing.tester for block in blocks)
    for recipes in all_recipes().values():
        known = len(installation.steps)
        recipes.install(installation)
        if not may_install:
            added = installation.steps[known:]
            installation.steps[known:] = [attrs.evolve(step, env=recipes.offline_env) for step in added]
    return installation


def _script_commands(file: str) -> list[str]:
    """Return the commands with which a page would run a script that it has written."""
    language = language_of_file(posixpath.splitext(file)[1])
    if not language or language.name not in all_recipes():
        return []
    return [f"{launcher} {file}" for launcher in all_recipes()[language.name].launchers]


def _programs(blocks: Sequence[Block], own: Sequence[str]) -> tuple[str, ...]:
    """Of the project's commands and the harmless ones, those that a shell block has."""
    files = [file_name_of(block) for block in blocks if file_name_of(block)]
    scripts = [command for file in files for command in _script_commands(file)]
    clients = [client for clients in _CLIENTS.values() for client in clients]
    shell = _text([block for block in blocks if holds_commands(block) and not file_name_of(block)])
    choices = dict.fromkeys([*own, *scripts, *clients, *_UTILITIES.split()])
    return tuple(name for name in choices if starts_command(shell, name))
