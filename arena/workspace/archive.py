"""This module runs a worktree's `archive` command, and stores the resulting file under its SHA-256."""

import contextlib
import hashlib
import itertools
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from arena.config import placeholders
from arena.config.model import BuildFile
from arena.config.project import Project
from arena.errors import ArenaError
from arena.process import Keeper, run, scaled
from arena.workspace.git import unattended_environment
from arena.workspace.unpacking import unpack

_TIMEOUT_SECONDS = 1800.0


def pin_archive(project: Project, build: BuildFile) -> str:
    """Download the archive and return its SHA-256. An archive that sync would refuse is not pinned."""
    with _download(project, build) as archive:
        unpack(archive, archive.parent.with_name("trial"))
        sha256 = _hash_file(archive)
        archive.replace(project.state / "archives" / sha256)
    return sha256


def check_out_archive(project: Project, build: BuildFile, pin: str, folder: Path) -> None:
    """Unpack the pinned archive into `folder`. The `archive` command runs only if no intact copy is kept."""
    kept = project.state / "archives" / pin
    if not kept.is_file() or _hash_file(kept) != pin:
        with _download(project, build) as archive:
            found = _hash_file(archive)
            if found != pin:
                raise ArenaError(
                    f"{archive.name} is refused: its sha256 is {found}, and worktrees.lock has {pin}.",
                    f"If you trust the new archive, run: arena lock --upgrade {build.name}",
                )
            archive.replace(kept)
    unpack(kept, folder)


@contextlib.contextmanager
def _download(project: Project, build: BuildFile) -> Iterator[Path]:
    """Run the `archive` command in a temporary directory, and yield the one file that it writes."""
    archives = project.make_state() / "archives"
    archives.mkdir(exist_ok=True)
    with Keeper() as keeper:
        out = keeper.make_folder(archives, "download-") / "out"
        out.mkdir()
        _run_commands(build, out)
        archive = _find_only_file(build, out)
        if archive.is_symlink():
            content = archive.read_bytes()
            archive.unlink()
            archive.write_bytes(content)
        yield archive


def _find_only_file(build: BuildFile, out: Path) -> Path:
    """Return the one visible file in `out`. Raise ArenaError if it holds anything else."""
    paths = sorted(path for path in out.iterdir() if not path.name.startswith("."))
    if len(paths) == 1 and paths[0].is_file():
        return paths[0]
    names = []
    for path in paths[:8]:
        names.append(f"{path.name}/" if path.is_dir() else path.name)
    found = ", ".join(names) or "nothing"
    raise ArenaError(f"{build.label}: archive: expected one file in {{{{out}}}}, found {found}.")


def _run_commands(build: BuildFile, out: Path) -> None:
    here = build.path.parent
    values = {"out": str(out), "here": str(here), "name": build.name, "python": sys.executable}
    words = itertools.chain.from_iterable(build.worktree.archive)
    mistakes = placeholders.unknown(words, values)
    if mistakes:
        raise ArenaError(*(f"{build.label}: archive: {mistake}" for mistake in mistakes))
    for argv in build.worktree.archive:
        filled = [placeholders.fill(word, values) for word in argv]
        environment = unattended_environment()
        finished = run(filled, cwd=here, env=environment, deadline=scaled(_TIMEOUT_SECONDS), keep_tail=True)
        if not finished.ok:
            problem = f"{build.label}: archive: {shlex.join(argv)} {finished.problem}"
            raise ArenaError(problem, *finished.output.splitlines()[-20:])


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
