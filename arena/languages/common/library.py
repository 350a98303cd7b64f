"""This module finds the project's own source files, and keeps a build of them until they change."""

import contextlib
import fcntl
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from arena.languages.common.source import NOT_THE_LIBRARY
from arena.regex import Regex
from arena.text import digest
from arena.workspace.files import list_files

_MORE_THAN_THE_LIBRARY = Regex(
    r"(?i)(?:^|/)(?:[\w.-]*[.-])?(?:tests?|examples?|samples?|demos?|benchmarks?)/"
)


def project_files(root: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files below `root` that have one of these suffixes and are not ignored."""
    paths = [root / name for name in list_files(root, root)[0] if name.endswith(suffixes)]
    return [path for path in paths if path.is_file()]


def is_in_library(root: Path, path: Path) -> bool:
    """Return whether a file belongs to the library, and not to a test, example or benchmark, by its path."""
    # Below src/main, the directories are a package's name, which may well be com.example.
    name = re.sub(r"src/main/.*", "", path.relative_to(root).as_posix())
    return not (NOT_THE_LIBRARY.search(name) or _MORE_THAN_THE_LIBRARY.search(name))


def library_files(root: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in project_files(root, suffixes) if is_in_library(root, path)]


def read_source(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace")


@contextlib.contextmanager
def locked_build(
    directory: Path,
    sources: Sequence[Path],
    *settings: str,
    list_included: Callable[[], Iterable[Path]] = tuple,
) -> Iterator[bool]:
    """Lock `directory` against other pages, and yield whether the build in it is stale.

    It is stale if the text of `sources` or the `settings` have changed, whatever the mtimes say, or if the
    last build raised. `list_included` returns the further files that the build in `directory` has read.
    """
    read = functools.cache(Path.read_bytes)

    def describe() -> str:
        included = sorted(filter(Path.is_file, list_included()))
        return digest(repr([settings, *((path, read(path)) for path in (*sources, *included))]))

    directory.mkdir(parents=True, exist_ok=True)
    with open(directory.with_name(f"{directory.name}.stamp"), "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        current = describe()
        is_stale = stamp.read() != current or not any(directory.iterdir())
        stamp.truncate(0)
        yield is_stale
        stamp.write(describe() if is_stale else current)
