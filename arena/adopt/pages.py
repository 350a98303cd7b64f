"""This module works out the `[[page]]` for a project's inline blocks: what to install, and what to lend.

Explained as `init`: What `arena init` proposes for a project's pages.

It runs nothing, and a second run changes nothing. The worktree of arena.toml is the repository, and is named
`project`. If `targets/` exists, `init` writes there instead.

`pages` takes in each site that has a generator's configuration, the README and the `docs/` directory of the
repository and of each package in it, modules with doctests, and any other page that quotes a file. Change
logs and contributor guides are left out: they show earlier releases, or need a clone. `init` prints what it
left out, and why. A file named `example-sources.json` becomes the `quoted_snapshot`.

It also leaves out notebooks, and the pages that a plugin such as gen-files, AutoAPI or Sphinx-Gallery writes
during the build. If most fences with `file=` in a Hugo site have their own text and name no file, it takes
that for a title, and leaves `native` out of `dialects`. The `[[page]]` table gets these keys:

- `each`, `exclude`: With no `each`, a table takes the listed pages. `exclude` has those that only include
  another page.
- `prepare`, `path`: Steps that install the Python project into a venv with its docs and test dependencies (in
  a monorepo, the packages that pages import), install Node's packages and link its commands, or build the Go
  or Rust programs that a transcript starts.
- `programs`: Of the project's own commands, database clients and plain utilities such as `cat`, those that
  the pages use. Never an installer or a downloader.
- `files`: The project's files that blocks name by a path with a directory, such as `examples/people.csv`.
- `service`: What the project is about and what the page's code uses, as `arena tailor` decides for a file. A
  page that differs from most gets an override.
- `preamble`: An import of the project's package, which pages with no tester often take for granted. Of the
  names in conftest.py's `doctest_namespace`, those that the package exports, and libtmux's `server`,
  `session`, `window` and `pane`; `init` lists the rest.
"""

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from arena.adopt import edits
from arena.adopt.decide import picks_own_socket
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
from arena.targets.artifacts import slug_of
from arena.targets.page.languages import DOCTEST, is_taken
from arena.workspace.files import list_files

# The programs that a transcript uses to set the scene or to look at the result. None needs a network.
_UTILITIES = (
    "awk basename cat chmod cp cut diff dirname find grep gzip head ln ls mkdir mktemp mv rm sed seq "
    "sleep sort tail tar tee touch tr uniq wc xargs"
)
_CLIENTS = ("tmux", "psql", "createdb", "redis-cli")


@attrs.frozen(kw_only=True)
class PageTarget:
    """A page target describes one `[[page]]` table, for all the pages that the site lists."""

    names: Mapping[str, str]
    """These pages would get the name of another page, so each maps to a name of its own."""
    each: str | None
    """This glob selects the pages. It is None if the worktree is the whole project."""
    only: Sequence[str]
    exclude: Sequence[str]
    env: Mapping[str, str]
    services: Mapping[str, Sequence[str]]
    """This maps each page that has something to run to its services."""
    with_own_servers: Sequence[str]
    """These pages are lent tmux, and their blocks name a socket of their own."""
    code: str
    """This is the joined text of all the blocks that could run."""
    steps: Sequence[PrepareStep]
    path: Sequence[str]
    programs: Sequence[str]
    files: Sequence[str]
    preamble: Mapping[str, str]
    undefined: Sequence[str]
    """The project's own doctest runner provides these names, and the preamble does not."""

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
    listed = _runnable_blocks(project, scan, only)
    if not only and _is_left_to_sphinx(listed):
        only = [DOCTEST]
        listed = _runnable_blocks(project, scan, only)
    left_out = _find_repeats(project, listed)
    pages = {name: blocks for name, blocks in listed.items() if blocks and name not in left_out}

    all_blocks = list(itertools.chain.from_iterable(pages.values()))
    installation = _plan_installation(root, all_blocks, may_install)
    programs = _find_programs(all_blocks, installation.commands)
    manifests = _find_manifests(root, [project.root / name for name in pages])
    settings = Settings(worktree=root, python="", programs=programs, deadline=0, manifests=manifests)
    if not any(_has_work(blocks, settings) for blocks in pages.values()):
        return None

    each = None
    exclude = [edits.exactly(name) for name in left_out]
    if port:
        wanted, unwanted = globs.split_negated(project.site.pages)
        each = f"//{globs.any_of(wanted)}"
        exclude += unwanted
    code = _text_of(all_blocks)
    services = _choose_services(pages, installation)
    lent_tmux = [name for name in pages if "tmux" in services[name]]
    return PageTarget(
        names=_name_namesakes(pages, prefix=f"{only[0]}-" if port else ""),
        each=each,
        only=only,
        exclude=exclude,
        env=installation.env,
        services=services,
        with_own_servers=[name for name in lent_tmux if picks_own_socket(_text_of(pages[name]))],
        code=code,
        steps=installation.steps,
        path=installation.path,
        programs=programs,
        files=_find_named_files(root, code),
        preamble={language: text for language, text in installation.preamble.items() if text},
        undefined=installation.undefined,
    )


def _runnable_blocks(project: Project, scan: Scan, only: Sequence[str]) -> dict[str, list[Block]]:
    """Return the blocks that a table with this `only` would run, for each page that the site lists."""
    wanted, _ = globs.split_negated(project.site.pages)
    is_listed = globs.matcher(wanted)
    pages = {}
    for path, document in scan.documents.items():
        name = project.show(path)
        if is_listed(name):
            pages[name] = blocks_to_run([block for block in document if is_taken(block, only)])
    return pages


def _name_namesakes(pages: Collection[str], prefix: str) -> dict[str, str]:
    """Return a name for each page that would get that of an earlier one, as index.rst would of index.md."""
    taken = set(map(slug_of, pages))
    seen = set()
    names = {}
    for page in sorted(pages):
        slug = slug_of(page)
        if slug in seen:
            name = edits.unique(f"{slug}-{posixpath.splitext(page)[1][1:]}", taken)
            taken.add(name)
            names[page] = prefix + name
        seen.add(slug)
    return names


def _choose_services(
    pages: Mapping[str, Sequence[Block]], installation: Installation
) -> dict[str, tuple[str, ...]]:
    """Return each page's services: those that the library is about, and those that its blocks use.

    A page that does not reach its server still passes, so one server too many fails nothing.
    """
    of_library = []
    if installation.manifest:
        of_library = library_services(installation.root, installation.manifest)
    services = {}
    for name, blocks in pages.items():
        code = _text_of(block for block in blocks if not block.skip)
        services[name] = tuple(dict.fromkeys([*of_library, *services_in(code)]))
    return services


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


def _find_repeats(project: Project, pages: Mapping[str, Sequence[Block]]) -> list[str]:
    """Return the pages whose blocks all come from change logs, or from one other page that runs by itself."""
    holders = {}
    for name, blocks in pages.items():
        holders[name] = set(map(project.show, {block.page for block in blocks}))
    self_contained = {name for name, files in holders.items() if name in files}
    repeats = []
    for name, files in holders.items():
        if not files or name in self_contained:
            continue
        repeats_one_page = len(files) == 1 and files <= self_contained
        if repeats_one_page or all(map(NOT_FOR_USERS.fullmatch, files)):
            repeats.append(name)
    return repeats


def _find_manifests(root: Path, pages: Collection[Path]) -> dict[str, Path]:
    """Return a manifest for each language that has one beside or above some page."""
    one_page_per_directory = {page.parent: page for page in pages}.values()
    manifests = {}
    for language in all_languages().values():
        for page in one_page_per_directory:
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


def _find_named_files(root: Path, code: str) -> list[str]:
    """Return the project's files that blocks name by a path with a directory, as in examples/people.csv.

    A bare name, such as setup.py, more often stands for a file of the reader's.
    """
    with_slashes = "\n".join(line for line in code.split("\n") if "/" in line)
    words = {posixpath.normpath(word) for word in re.findall(r"[\w./-]+", with_slashes) if "/" in word}
    paths = {word for word in words if "/" in word}
    if not paths:
        return []
    files, _ = list_files(root, root)
    return sorted(paths.intersection(files))


def _text_of(blocks: Iterable[Block]) -> str:
    return "\n".join(block.text for block in blocks)


def _plan_installation(root: Path, blocks: Sequence[Block], may_install: bool) -> Installation:
    """Return what each language has to install so that the blocks can run."""
    by_language = defaultdict(list)
    for block in blocks:
        by_language[language_of(block)].append(block)
    installation = Installation(
        root,
        code={language: _text_of(own) for language, own in by_language.items()},
        commands_text=_text_of(filter(holds_commands, blocks)),
        may_install=may_install,
        has_tester=any(block.testing.tester for block in blocks),
    )
    for recipes in all_recipes().values():
        first_new = len(installation.steps)
        recipes.install(installation)
        if not may_install:
            new_steps = installation.steps[first_new:]
            installation.steps[first_new:] = [
                attrs.evolve(step, env=recipes.offline_env) for step in new_steps
            ]
    return installation


def _script_commands(file: str) -> list[str]:
    """Return the commands with which a page would run a script that it has written."""
    language = language_of_file(posixpath.splitext(file)[1])
    if not language or language.name not in all_recipes():
        return []
    return [f"{launcher} {file}" for launcher in all_recipes()[language.name].launchers]


def _find_programs(blocks: Sequence[Block], own_commands: Sequence[str]) -> tuple[str, ...]:
    """Return the commands that the shell blocks start, among the project's own and the harmless ones."""
    candidates = list(own_commands)
    shell_blocks = []
    for block in blocks:
        file = file_name_of(block)
        if file:
            candidates += _script_commands(file)
        elif holds_commands(block):
            shell_blocks.append(block)
    candidates += [*_CLIENTS, *_UTILITIES.split()]
    script = _text_of(shell_blocks)
    return tuple(command for command in dict.fromkeys(candidates) if starts_command(script, command))
