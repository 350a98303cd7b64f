"""This module finds a project and reads its configuration: an arena.toml, the files in targets/, or none."""

import contextlib
import functools
import os
import pickle
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, cast

import attrs

from arena.config import globs
from arena.config.model import ARENA_FILE, BuildFile
from arena.config.site import Site
from arena.errors import ArenaError, did_you_mean
from arena.memo import Memo, signature
from arena.result import Code, Finding, Severity
from arena.text import digest

STATE = ".arena"
SITE_FILE = "targets/site.toml"
ACCEPTED_FILE = "targets/accepted.toml"
ROOT_ACCEPTED_FILE = "arena-accepted.toml"
LOCK_FILE = "worktrees.lock"
NAMED_PATHS: ContextVar[Sequence[str]] = ContextVar("NAMED_PATHS", default=())
"""These paths are on the command line. A project with no configuration includes the pages among them."""

_BUILD_FILES = "targets/*/BUILD.toml"
_MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml")
# Inference reads pages and languages, which import this package. So it is loaded by name, and only if needed.
_INFERENCE = "arena.adopt.inference:infer_project"
_NOT_READ = (
    f"it is not read. Only {ARENA_FILE}, {SITE_FILE} and targets/<worktree>/BUILD.toml are, "
    "in that letter case"
)
# One inference parses up to three texts.
_REMEMBERED_TEXTS = 6
_TELLING_KEYS = {"artifact", "page", "worktree", "exempt", "conformance", "race", "pages"}


@attrs.frozen
class Project:
    """A project holds all that its configuration declares. `root` is absolute, with symlinks resolved."""

    root: Path
    site: Site
    builds: dict[str, BuildFile]
    site_file: str = SITE_FILE
    """This file holds the keys of `site`, or would hold them. Its path is relative to the root."""
    is_inferred: bool = False
    """If true, there is no configuration, and the project is what `arena init` would write."""

    @property
    def accepted_file(self) -> str:
        """This file lists the accepted findings. Its path is relative to the root."""
        return ROOT_ACCEPTED_FILE if self.site_file == ARENA_FILE else ACCEPTED_FILE

    @functools.cached_property
    def warnings(self) -> tuple[Finding, ...]:
        """There is one warning for each file that looks like configuration and has no effect."""
        return tuple(
            Finding(severity=Severity.WARNING, code=Code.IGNORED_CONFIG, page=path, message=why)
            for path, why in _ignored_files(self)
        )

    @property
    def state(self) -> Path:
        return self.root / STATE

    def make_state(self) -> Path:
        return make_state(self.root)

    def show(self, path: Path | str) -> str:
        """Return `path` as messages and reports give it: relative to the root."""
        text = str(path)
        prefix = f"{self.root}/"
        if text.startswith(prefix) and ".." not in text:
            return text.removeprefix(prefix)
        return os.path.relpath(path, self.root)


class Inference(NamedTuple):
    """An inference is the configuration that was worked out for a project that has none."""

    text: str
    """The project's arena.toml would hold this text."""
    signatures: dict[str, str]
    """There is a signature for each file and directory that `text` depends on."""
    has_extra_pages: bool
    """If true, `text` lists a page only because the command line names that page."""


def config_files(root: Path) -> list[Path]:
    """Return the paths of the arena's own files in a project, including those that do not exist yet."""
    names = (ARENA_FILE, ROOT_ACCEPTED_FILE, SITE_FILE, ACCEPTED_FILE, LOCK_FILE)
    return [*(root / name for name in names), *sorted(root.glob(_BUILD_FILES))]


def _ignored_files(project: Project) -> Iterator[tuple[str, str]]:
    """Yield each file that looks like configuration and has no effect, with the reason."""
    root = project.root
    if project.site == Site() and os.path.lexists(root / SITE_FILE) and not read_toml(root / SITE_FILE, []):
        yield SITE_FILE, "it declares nothing, so no page is read"
    for build in project.builds.values():
        has_site_keys = build.label == ARENA_FILE and project.site != Site()
        if build.is_empty and not has_site_keys:
            yield build.label, "it declares nothing, so it checks nothing"
    for path in (ACCEPTED_FILE, ROOT_ACCEPTED_FILE):
        if path != project.accepted_file and os.path.lexists(root / path):
            yield path, f"it is not read. This project's accepted findings are in {project.accepted_file}"

    labels = {build.label for build in project.builds.values()}
    for path in _namesakes(root):
        if path == SITE_FILE or path in labels:
            continue
        # Among a project's code, such a file may be another tool's, so decide by the keys that it holds.
        if _is_among_code(project, path) and not read_toml(root / path, []).keys() & _TELLING_KEYS:
            continue
        yield path, _NOT_READ


def _is_among_code(project: Project, path: str) -> bool:
    """Return whether a file that is named like configuration lies where it may well be another tool's."""
    directory, name = os.path.split(path)
    if directory:
        return any(path.startswith(f"targets/{worktree}/") for worktree in project.builds)
    if name.lower().startswith("site"):
        return project.is_inferred or os.path.lexists(project.root / project.site_file)
    return name != "BUILD.toml"


def _namesakes(root: Path) -> Iterator[str]:
    """Yield the files named like configuration, in any letter case, in the root and in targets/."""
    directories = ["", "targets/"]
    for directory in directories:
        with contextlib.suppress(OSError), os.scandir(root / directory) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.lower().removesuffix(".txt") in ("build.toml", "site.toml", ARENA_FILE):
                    yield directory + entry.name
                elif 0 < directory.count("/") < 3 and entry.is_dir():
                    directories.append(f"{directory}{entry.name}/")


def make_state(root: Path) -> Path:
    """Return `.arena/`, after creating it and the .gitignore that hides it if need be."""
    state = root / STATE
    ignore_file = state / ".gitignore"
    try:
        state.mkdir(exist_ok=True)
        if not ignore_file.exists() or not ignore_file.stat().st_size:
            ignore_file.write_text("*\n")
    except OSError as error:
        raise ArenaError(f"cannot keep the arena's state in {state}: {error.strerror}.") from None
    return state


def find_root(start: Path) -> Path | None:
    """Return the nearest directory at or above `start` that has configuration, or None."""
    start = start.resolve()
    for directory in (start, *start.parents):
        if _declarations(directory):
            return directory
    return None


def _declarations(root: Path) -> list[Path]:
    """Return the configuration files that `root` has."""
    paths = [root / name for name in (ARENA_FILE, SITE_FILE) if os.path.lexists(root / name)]
    return paths + sorted(root.glob(_BUILD_FILES))


def require_root(start: Path | None = None) -> Path:
    """Return the root of the project around `start`, whether or not it has configuration.

    The default is the current directory, unless the command line names a page of another project.
    """
    here = (start or Path.cwd()).resolve()
    root = find_root(here)
    if root:
        return root
    misplaced = [path for path in _namesakes(here) if path.startswith("targets/")]
    if misplaced:
        raise ArenaError(*(f"{path}: {_NOT_READ}." for path in misplaced))

    root = _repository_or_package(here)
    named_paths = [] if start else _named_paths()
    if not named_paths or (root and named_paths[0].is_relative_to(root)):
        return root or here
    named = named_paths[0] if named_paths[0].is_dir() else named_paths[0].parent
    # Taking / or a home directory for the project would mean reading all that lies below it.
    is_too_wide = here in (Path(here.root), Path(os.path.expanduser("~")))
    fallback = here if named.is_relative_to(here) and not is_too_wide else named
    return find_root(named) or _repository_or_package(named) or fallback


def _named_paths() -> list[Path]:
    return [Path(os.path.realpath(path)) for path in NAMED_PATHS.get() if os.path.exists(path)]


def _repository_or_package(start: Path) -> Path | None:
    """Return the repository around `start`, or else the nearest directory with a package's manifest."""
    directories = []
    for directory in (start, *start.parents):
        # A home directory may be a repository of dotfiles, and .arena/ holds other projects' checkouts.
        if directory.name == STATE or str(directory) == os.path.expanduser("~"):
            break
        directories.append(directory)
    for signs in ((".git",), _MANIFESTS):
        for directory in directories:
            if any(os.path.lexists(directory / name) for name in signs):
                return directory
    return None


def load_project(
    start: Path | None = None, problems: list[str] | None = None, memo: Memo | None = None
) -> Project:
    """Return the project around `start`. Mistakes are raised together, unless `problems` collects them.

    With a warm `memo` no file is parsed, and no parser is imported.
    """
    root = require_root(start)
    paths = _declarations(root)
    if not paths:
        return _infer(root, memo)

    signatures = {str(path): signature(path) for path in paths}
    entry = digest(ascii(signatures))
    project = _recall(memo, entry)
    if project:
        return project
    project, mistakes = _parse(root, paths, {})
    if not mistakes:
        _remember(memo, entry, project, signatures)
    elif problems is None:
        raise ArenaError(*mistakes)
    else:
        problems += mistakes
    return project


def _recall(memo: Memo | None, entry: str) -> Project | None:
    """Return the project that `memo` holds under `entry`, or None.

    Unpickling is safe here: a memo is valid only for the inodes of this installation's source files, so one
    from another machine is ignored.
    """
    pickled = memo.get(entry) if memo else None
    if pickled:
        with contextlib.suppress(Exception):
            return cast(Project, pickle.loads(pickled.encode("latin-1")))
    return None


def _remember(
    memo: Memo | None, entry: str, project: Project, signatures: dict[str, str], most: int = 1
) -> None:
    if memo:
        memo.put(entry, pickle.dumps(project).decode("latin-1"), signatures, most=most)


def _infer(root: Path, memo: Memo | None) -> Project:
    """Return the project that `arena init` would write, with the pages that the command line names."""
    environment = [os.environ.get(name) for name in ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX")]
    entry = digest(ascii((signature(root), sys.executable, environment)))
    named_paths = _named_paths()
    project = _recall(memo, entry)
    if project and all(_lists_pages(project, path) for path in named_paths):
        return project

    inference: Inference = pkgutil.resolve_name(_INFERENCE)(root, named_paths, memo)
    project = attrs.evolve(parse_project(root, {ARENA_FILE: inference.text}, memo), is_inferred=True)
    if not inference.has_extra_pages:
        _remember(memo, entry, project, inference.signatures)
    return project


def _lists_pages(project: Project, path: Path) -> bool:
    """Return whether `path` is one of the site's pages, or a directory in which it lists some."""
    wanted, unwanted = globs.split_negated(project.site.pages)
    name = project.show(path)
    if path.is_dir():
        return any(pattern.startswith(f"{name}/**") for pattern in wanted)
    return globs.matcher(wanted, folders=False)(name) and not globs.matcher(unwanted)(name)


def parse_project(root: Path, texts: Mapping[str, str], memo: Memo | None = None) -> Project:
    """Return the project at `root` as it would be if these files had these texts. Raises ArenaError.

    An edit to a page seldom changes what is inferred, so `memo` keeps the projects of the last few texts.
    """
    paths = _declarations(root)
    parsed = memo.sibling("parsed") if memo and not paths else None
    entry = digest(ascii((root, texts)))
    project = _recall(parsed, entry)
    if project:
        return project
    for name in texts:
        if name.endswith(".toml") and root / name not in paths:
            paths.append(root / name)
    project, mistakes = _parse(root, paths, texts)
    if mistakes:
        raise ArenaError(*mistakes)
    _remember(parsed, entry, project, {}, most=_REMEMBERED_TEXTS)
    return project


def _parse(root: Path, paths: list[Path], texts: Mapping[str, str]) -> tuple[Project, list[str]]:
    """Return the project that the files at `paths` declare, and their mistakes.

    If `texts` has a file's relative path as a key, that text is parsed in place of the file.
    """
    import tomllib

    from arena.config.parse import parse_arena_file, parse_build, parse_site

    # The site's keys come first, since a [[page]] may take its pages from them.
    paths = sorted(paths, key=lambda path: (path.name == "BUILD.toml", path))
    site_file = ARENA_FILE if paths[0].name == ARENA_FILE else SITE_FILE
    if site_file == ARENA_FILE and len(paths) > 1:
        other = paths[1].relative_to(root)
        raise ArenaError(f"{ARENA_FILE}: it cannot stand beside {other}. Move its keys to targets/.")

    problems: list[str] = []
    site = Site()
    builds = {}
    for path in paths:
        label = str(path.relative_to(root))
        mistakes: list[str] = []
        if label in texts:
            document = tomllib.loads(texts[label].removeprefix("\ufeff"))
        else:
            document = read_toml(path, mistakes)
        if path.name == ARENA_FILE:
            site, build = parse_arena_file(path, document, mistakes)
            builds[build.name] = build
        elif path.name == "BUILD.toml":
            builds[path.parent.name] = parse_build(path, document, mistakes, site)
        else:
            site = parse_site(document, mistakes)
        problems += [f"{label}: {mistake}" for mistake in mistakes]
    for language, name in site.languages.items():
        if name not in builds:
            hint = did_you_mean(name, builds)
            problems.append(f'{site_file}: languages: {language}: unknown worktree "{name}".{hint}')
    return Project(root, site, builds, site_file), problems


def read_toml(path: Path, mistakes: list[str]) -> dict[str, Any]:
    """Return the file's tables, or add a mistake and return {}. A BOM and CRLF line ends are accepted."""
    import tomllib

    try:
        return tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        mistakes.append(f"{error.strerror}.")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        mistakes.append(f"line {line} is not UTF-8. Save the file as UTF-8.")
    except ValueError as error:
        mistakes.append(f"not valid TOML: {error}.")
    except RecursionError:
        mistakes.append("not valid TOML: nested too deeply.")
    return {}
