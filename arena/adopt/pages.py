"""The `[[page]]` that runs a project's inline blocks: which pages, with what installed, on which service."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from arena.adopt.library import library_services, services_in
from arena.config import globs
from arena.config.project import Project
from arena.language import language_of_file
from arena.languages.common.recipe import Installation, PrepareStep, all_recipes, starts_command
from arena.pages.code import file_name_of, language_of
from arena.pages.dialects import page_suffixes
from arena.pages.model import Block, Scan
from arena.run.page.planning import blocks_to_run, observe_if_idle
from arena.run.page.protocol import Settings
from arena.workspace.files import list_files

# The programs that a transcript uses to set the scene or to look at the result. None needs a network.
_UTILITIES = (
    "awk basename cat chmod cp cut diff dirname find grep gzip head ln ls mkdir mktemp mv rm sed seq "
    "sleep sort tail tar tee touch tr uniq wc xargs"
)
_CLIENTS = {"tmux": ("tmux",), "postgres": ("psql", "createdb"), "redis": ("redis-cli",)}
# Their blocks are of earlier releases, or for a developer with a clone of the repository.
_NOT_FOR_USERS = re.compile(
    r"(?i)(?:.*/)?(?:change(?:s|[-_]?logs?)|history|news|release[-_]?notes|releasing|migration|contributing)[./].*"
)


@attrs.frozen(kw_only=True)
class PageTarget:
    each: str
    exclude: Sequence[str]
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


def page_target(project: Project, scan: Scan) -> PageTarget | None:
    """None if no block could run."""
    root, patterns = project.root, project.site.pages
    listed = globs.matcher(tuple(pattern for pattern in patterns if pattern[0] != "!"))
    placed = {
        name: found
        for page, blocks in scan.documents.items()
        if listed(name := project.show(page)) and name.lower().endswith(page_suffixes())
        if (found := blocks_to_run(blocks))
    }
    # The files that hold a page's blocks. It may only include the README or the change log.
    holders = {name: {project.show(block.page) for block in found} for name, found in placed.items()}
    left_out = [
        name
        for name, files in holders.items()
        if _NOT_FOR_USERS.fullmatch(name)
        or all(_NOT_FOR_USERS.fullmatch(file) for file in files)
        or any(files == {other} != {name} and other in holders.get(other, ()) for other in files)
    ]
    pages = {name: found for name, found in placed.items() if name not in left_out}
    blocks = [block for each in pages.values() for block in each]
    installed = _installed(root, blocks)
    programs = _programs(blocks, installed.commands)
    settings = Settings(worktree=root, python="", programs=programs, deadline=0)
    if not (working := [name for name in pages if _has_work(pages[name], settings)]):
        return None
    used = [pattern for pattern in patterns if pattern[0] != "!" and globs.matching((pattern,), working)]
    about = library_services(root, installed.manifest) if installed.manifest else []
    return PageTarget(
        each=used[0] if len(used) == 1 else f"{{{','.join(used)}}}",
        exclude=[
            *(pattern[1:] for pattern in patterns if pattern[0] == "!"),
            *globs.matching(tuple(used), left_out),
        ],
        # A page that does not reach its server still passes, so one server too many does no harm.
        services={name: tuple(dict.fromkeys([*about, *services_in(_text(pages[name]))])) for name in working},
        code=_text(blocks),
        steps=installed.steps,
        path=installed.path,
        programs=_programs([block for name in working for block in pages[name]], installed.commands),
        files=_named_files(root, _text(blocks)),
        preamble={language: code for language, code in installed.preamble.items() if code},
        undefined=installed.undefined,
    )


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


def _installed(root: Path, blocks: Sequence[Block]) -> Installation:
    """Return what each language has to install so that the blocks can run."""
    code = {language: _text(blocks, language) for language in {language_of(block) for block in blocks}}
    installation = Installation(root, code, commands_text=_text(blocks, "shell"))
    for recipes in all_recipes().values():
        recipes.install(installation)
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
    shell = _text([block for block in blocks if not file_name_of(block)], "shell")
    choices = dict.fromkeys([*own, *scripts, *clients, *_UTILITIES.split()])
    return tuple(name for name in choices if starts_command(shell, name))
