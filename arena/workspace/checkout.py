"""Where each worktree's checkouts are on this machine, and whether they can be used. This only reads.

Explained as `checkouts`: What becomes of edits in a pinned checkout, and how to use your own.

You can edit a checkout, and runs use the edited files. A file that you add to an archive's checkout is keyed
only if a traced run reads it, or `inputs` or `runs` names it. When the pin moves:

- a modified, deleted, staged or untracked file; a commit that `HEAD` is at: lists the edits, fails, and
  leaves the checkout as it is.
- a prepare step's `outputs`; a file that the tree's `.gitignore` ignores; `__pycache__` and the like: moves
  it to the new checkout, or to `.arena/set-aside/` if the new pin has a file there.

A move costs what changed. Files that are the same at both pins keep their mtimes, so make and cargo rebuild
only the rest, and a prepare step reruns only if a file that it watches changed, or the new pin replaces
something that it wrote.

A git checkout whose `HEAD` has left the pin is `not-run`. To start afresh, delete the directory and sync.

Commits made on a detached `HEAD` outlive the checkout, even those that `HEAD` has since left. When a checkout
is replaced or was deleted, each line of commits that only its `HEAD` or reflog leads to becomes the clone's
branch `saved/<commit>`, and `arena sync` names it. Changes that were staged in a directory which you moved or
deleted are committed to such a branch.

The new checkout is made beside the old one and exchanged by renaming, so a shell that stood in it must `cd`
again. After a kill, the next sync finishes the exchange or takes it back. A sync waits for any other sync or
run that uses the worktree.

`LIBTMUX_DOCS_ARENA_<NAME>` replaces the side that runs with a directory of yours, and
`LIBTMUX_DOCS_CHECKOUT_<NAME>` the side that pages quote.

- `<NAME>` is the worktree's name in capitals, with `_` for anything but ASCII letters and digits. A worktree
  named `root` or `tmux` uses `LIBTMUX_DOCS_ARENA_WORKTREE_<NAME>`, since the shorter names configure the lent
  server.
- A relative path counts from the project root. A path that is no directory makes the side `not-run`; the pin
  is not used in its place.
- Without `quoted_ref` or `quoted_path`, the first variable replaces both sides. The exception is a `path`
  worktree whose directory exists: pages still quote that directory.
- `arena sync` skips a side that is replaced.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from arena.config.model import BuildFile
from arena.config.project import Project
from arena.disk import read_json
from arena.errors import ArenaError
from arena.workspace.lockfile import Entry, is_pinned, read_lock, staleness, still_valid

# LIBTMUX_DOCS_ARENA_ROOT and LIBTMUX_DOCS_ARENA_TMUX already configure the lent server.
_RESERVED = ("ROOT", "TMUX")
Role = Literal["run", "quoted"]


class Checkout(NamedTuple):
    """One copy of a worktree's files."""

    path: Path
    """Where it is, or would be: absolute, with links resolved."""
    absent: str = ""
    """Why it cannot be used, and what would fix that. Empty if it can."""
    pin: str = ""
    """The commit or SHA-256 from worktrees.lock."""
    override: str = ""
    """The variable that put a local folder in its place."""
    listing: Path | None = None
    """An archive's own list of files, as one JSON array."""
    stamp: Path | None = None
    """A file that is rewritten whenever a sync loses what prepare steps wrote into the checkout."""


class Worktree(NamedTuple):
    """A worktree: the checkout that runs and the one that pages quote, which are often the same."""

    build: BuildFile
    run: Checkout
    quoted: Checkout

    @property
    def name(self) -> str:
        return self.build.name


def locate(project: Project) -> dict[str, Worktree]:
    """Every worktree, by name. This runs no command and writes nothing."""
    _refuse_shared_variables(project)
    lock = read_lock(project) if any(is_pinned(build.worktree) for build in project.builds.values()) else {}
    return {name: _locate(project, build, lock) for name, build in project.builds.items()}


def override_variable(name: str, role: Role) -> str:
    """The variable that puts a local folder in the place of a worktree's checkout."""
    word = re.sub("[^A-Z0-9]", "_", name.upper())
    if role == "quoted":
        return f"LIBTMUX_DOCS_CHECKOUT_{word}"
    return f"LIBTMUX_DOCS_ARENA_{'WORKTREE_' if word in _RESERVED else ''}{word}"


def _locate(project: Project, build: BuildFile, lock: Mapping[str, Entry]) -> Worktree:
    worktree = build.worktree
    pinned = is_pinned(worktree)
    own = _pinned(project, build, "run", lock) if pinned else _local(project, build, worktree.path)
    run = _overridden(project, build, "run") or own
    if worktree.quoted_ref is not None:
        quoted = _pinned(project, build, "quoted", lock)
    elif worktree.quoted_path is not None:
        quoted = _local(project, build, worktree.quoted_path)
    else:
        # Pages include a local folder's files by path, whichever checkout runs in its place.
        quoted = run if pinned or own.absent else own
    return Worktree(build, run, _overridden(project, build, "quoted") or quoted)


def written_path(project: Project, build: BuildFile, written: str) -> Path:
    """Where a path in `[worktree]` leads."""
    path = project.root / written[2:] if written.startswith("//") else build.path.parent / written
    # Not `resolve`, which raises RuntimeError for a loop of links.
    return Path(os.path.realpath(path))


def _local(project: Project, build: BuildFile, written: str) -> Checkout:
    path = written_path(project, build, written)
    if not path.is_dir():
        return Checkout(path, f"there is no folder {project.show(path)}; check it out there")
    if _is_empty_submodule(path):
        return Checkout(path, f"{project.show(path)} is an empty submodule; run: git submodule update --init")
    return Checkout(path)


def _is_empty_submodule(path: Path) -> bool:
    if not os.access(path, os.R_OK) or os.listdir(path):
        return False
    for folder in path.parents:
        if os.path.isfile(modules := folder / ".gitmodules"):
            listed = re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', os.fsdecode(modules.read_bytes()))
            return path.relative_to(folder).as_posix() in listed
    return False


def _pinned(project: Project, build: BuildFile, role: Role, lock: Mapping[str, Entry]) -> Checkout:
    slot, locked = Slot(project.state.resolve(), build.name, role), lock.get(build.name)
    valid = still_valid(build.worktree, locked)
    pin = valid.quoted_commit if role == "quoted" else valid.commit or valid.sha256
    if pin is None:
        why = staleness(build.worktree, locked)
        return Checkout(slot.path, f"{why}; run: arena lock && arena sync {build.name}")
    if problem := slot.problem(pin):
        return Checkout(slot.path, f"{problem}; run: arena sync {build.name}", pin)
    return Checkout(
        slot.path, pin=pin, listing=slot.listing(pin) if valid.archive else None, stamp=slot.generation
    )


def _overridden(project: Project, build: BuildFile, role: Role) -> Checkout | None:
    variable = override_variable(build.name, role)
    if not (written := os.environ.get(variable)):
        return None
    path = Path(os.path.realpath(project.root / os.path.expanduser(written)))
    absent = (
        "" if os.path.isdir(path) else f"{variable} names {path}, which is no folder; correct or unset it"
    )
    return Checkout(path, absent, override=variable)


def _refuse_shared_variables(project: Project) -> None:
    owners: dict[str, str] = {}
    for name in project.builds:
        for variable in (override_variable(name, "run"), override_variable(name, "quoted")):
            if os.environ.get(variable) and owners.setdefault(variable, name) != name:
                raise ArenaError(
                    f'{variable} could mean the worktree "{owners[variable]}" or "{name}". Rename one.'
                )


class Stamp(NamedTuple):
    """A checkout's pin, and the commit of each git worktree in it, by folder: "." and the submodules."""

    pin: str
    heads: Mapping[str, str]


class Slot(NamedTuple):
    """The place under .arena/ of one pinned checkout, and the records that say whether it is finished.

    `incoming` and `outgoing` lie beside `path`, so a relative link to a clone holds in all three.
    """

    state: Path
    name: str
    role: Role

    @property
    def path(self) -> Path:
        return self.state / ("worktrees" if self.role == "run" else "quoted") / self.name

    @property
    def incoming(self) -> Path:
        return self.path.with_name(f".{self.name}.incoming")

    @property
    def outgoing(self) -> Path:
        return self.path.with_name(f".{self.name}.outgoing")

    @property
    def records(self) -> Path:
        return self.state / "synced" / self.role / self.name

    @property
    def stamp(self) -> Path:
        return self.records / "stamp.json"

    @property
    def pending(self) -> Path:
        """The next stamp. It exists only while one checkout is being exchanged for another."""
        return self.records / "pending.json"

    @property
    def generation(self) -> Path:
        """Becomes `Checkout.stamp`. Moving the pin leaves it alone, so prepare steps need not rerun."""
        return self.records / "generation"

    def listing(self, pin: str) -> Path:
        return self.records / f"{pin}.files.json"

    def digests(self, pin: str) -> Path:
        return self.records / f"{pin}.digests.json"

    def problem(self, pin: str) -> str:
        """Why this is not a finished checkout of `pin`, or "" if it is. Edited files do not count."""
        stamp = read_stamp(self.stamp)
        if self.pending.exists():
            return "its sync has not finished"
        if not stamp.pin or not self.path.is_dir() or not set(os.listdir(self.path)) - {".git"}:
            return "it is not checked out"
        if stamp.pin != pin:
            return f"it is checked out at {stamp.pin[:12]}, and pinned at {pin[:12]}"
        if not self.listing(pin).is_file():
            return "its list of files is gone"
        for folder, commit in stamp.heads.items():
            what = "it" if folder == "." else f"its submodule {folder!r}"
            if not (head := head_of(self.path / folder)):
                return f"{what} has lost its repository"
            if head != commit:
                return f"{what} is at commit {head[:12]}, and pinned at {commit[:12]}"
        return ""


def read_stamp(path: Path) -> Stamp:
    """An empty stamp for a file that is missing or damaged."""
    stored = read_json(path)
    pin, heads = stored.get("pin"), stored.get("heads")
    if isinstance(pin, str) and isinstance(heads, dict) and all(isinstance(c, str) for c in heads.values()):
        return Stamp(pin, heads)
    return Stamp("", {})


def repository_of(folder: Path) -> Path | None:
    """The top of the repository that holds `folder`, found without git."""
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def git_folder(checkout: Path) -> Path | None:
    """The folder inside a clone that a git worktree's `.git` file points to."""
    link = _text(checkout / ".git")
    folder = Path(os.path.realpath(checkout / link.removeprefix("gitdir: ")))
    return folder if link and folder.is_dir() else None


def head_of(checkout: Path) -> str:
    """The commit that a git worktree is at, read without git; "" if it cannot be told."""
    if (folder := git_folder(checkout)) is None:
        return ""
    head = _text(folder / "HEAD")
    if not head.startswith("ref: "):
        return head
    branch, clone = head.removeprefix("ref: "), folder.parent.parent
    packed = (line.partition(" ") for line in _text(clone / "packed-refs").splitlines())
    return _text(clone / branch) or next((commit for commit, _, name in packed if name == branch), "")


def _text(path: Path) -> str:
    """Empty for a file that is missing, or that a crash has filled with zeros."""
    try:
        data = path.read_bytes()
    except OSError:
        return ""
    return "" if b"\0" in data else os.fsdecode(data).strip()
