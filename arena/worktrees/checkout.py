"""Where a worktree's two sides are on this machine."""

from pathlib import Path

import attrs

from arena.targets.model import BuildFile
from arena.targets.project import Project


@attrs.frozen
class Side:
    """One checkout. `path` is absolute, with links resolved: where it is, or would be.

    `absent` is empty if it can be used, and otherwise says why not and what would fix that. `pin` is the
    commit or SHA-256 from worktrees.lock. `override` names the variable that put a local checkout in its
    place. `listing` is a file that holds an archive's own list of files, as one JSON array.
    """

    path: Path
    absent: str = ""
    pin: str = ""
    override: str = ""
    listing: Path | None = None


@attrs.frozen
class Checkout:
    """A worktree: the side that runs and the side that pages quote, which is often the same one."""

    build: BuildFile
    run: Side
    quoted: Side

    @property
    def name(self) -> str:
        return self.build.name


def locate(project: Project) -> dict[str, Checkout]:
    """Every worktree, by name. This runs no command and writes nothing."""
    return {name: _locate(project, build) for name, build in project.builds.items()}


def _locate(project: Project, build: BuildFile) -> Checkout:
    run = _local(project, build, build.worktree.path)
    quoted_path = build.worktree.quoted_path
    return Checkout(build, run, run if quoted_path is None else _local(project, build, quoted_path))


def _local(project: Project, build: BuildFile, written: str) -> Side:
    path = (project.root / written[2:] if written.startswith("//") else build.path.parent / written).resolve()
    return Side(path, "" if path.is_dir() else f"there is no folder {project.show(path)}; check it out there")
