"""This module finds each worktree's checkouts on this machine, and says whether they can be used.

It writes nothing.

Explained as `checkouts`: What becomes of edits in a pinned checkout, and how to use your own.

You can edit a checkout, and runs use the edited files. A file that you add to an archive's checkout is keyed
only if a traced run reads it, or `inputs` or `runs` names it. When the pin moves:

- A modified, deleted, staged or untracked file stops `arena sync`, and so does a commit that `HEAD` is at. It
  lists the edits, fails, and leaves the checkout as it is.
- A prepare step's `outputs`, the files that the tree's `.gitignore` ignores, `__pycache__` and the like move
  to the new checkout, or to `.arena/set-aside/` if the new pin has a file there.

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
from arena.workspace.lockfile import LockEntry, explain_stale_entry, is_pinned, keep_valid_pins, read_lock

# LIBTMUX_DOCS_ARENA_ROOT and LIBTMUX_DOCS_ARENA_TMUX already configure the lent server.
_RESERVED_SUFFIXES = ("ROOT", "TMUX")
Role = Literal["run", "quoted"]


class Checkout(NamedTuple):
    """A checkout is one copy of a worktree's files."""

    path: Path
    """The checkout is, or would be, at this absolute path. Symlinks are resolved."""
    absent: str = ""
    """This says why the checkout cannot be used, and how to fix that. It is empty for a usable checkout."""
    pin: str = ""
    """The pin is the commit or SHA-256 from worktrees.lock."""
    override: str = ""
    """This names the environment variable that replaced the checkout with a local directory, if any did."""
    listing: Path | None = None
    """This file lists an archive's files, as one JSON array."""
    stamp: Path | None = None
    """This file is rewritten whenever a sync loses what prepare steps wrote into the checkout."""


class Worktree(NamedTuple):
    """A worktree has one checkout that runs and one that pages quote. The two are often the same."""

    build: BuildFile
    run: Checkout
    quoted: Checkout

    @property
    def name(self) -> str:
        return self.build.name


def locate(project: Project) -> dict[str, Worktree]:
    """Return every worktree by name. This runs no command and writes nothing."""
    _refuse_shared_variables(project)
    lock = {}
    if any(is_pinned(build.worktree) for build in project.builds.values()):
        lock = read_lock(project)
    return {name: _locate_worktree(project, build, lock) for name, build in project.builds.items()}


def override_variable(name: str, role: Role) -> str:
    """Return the environment variable that replaces a worktree's checkout with a local directory."""
    word = re.sub("[^A-Z0-9]", "_", name.upper())
    if role == "quoted":
        return f"LIBTMUX_DOCS_CHECKOUT_{word}"
    if word in _RESERVED_SUFFIXES:
        return f"LIBTMUX_DOCS_ARENA_WORKTREE_{word}"
    return f"LIBTMUX_DOCS_ARENA_{word}"


def _locate_worktree(project: Project, build: BuildFile, lock: Mapping[str, LockEntry]) -> Worktree:
    spec = build.worktree
    pinned = is_pinned(spec)
    if pinned:
        declared = _locate_pinned(project, build, "run", lock)
    else:
        declared = _locate_local(project, build, spec.path)
    run = _locate_override(project, build, "run") or declared

    if spec.quoted_ref is not None:
        quoted = _locate_pinned(project, build, "quoted", lock)
    elif spec.quoted_path is not None:
        quoted = _locate_local(project, build, spec.quoted_path)
    elif pinned or declared.absent:
        quoted = run
    else:
        # Pages include a local directory's files by path, even if an override runs in that directory's place.
        quoted = declared
    return Worktree(build, run, _locate_override(project, build, "quoted") or quoted)


def resolve_worktree_path(project: Project, build: BuildFile, written: str) -> Path:
    """Return the real path for a path that is written in `[worktree]`."""
    path = project.root / written[2:] if written.startswith("//") else build.path.parent / written
    # `Path.resolve` would raise RuntimeError for a loop of links.
    return Path(os.path.realpath(path))


def _locate_local(project: Project, build: BuildFile, written: str) -> Checkout:
    path = resolve_worktree_path(project, build, written)
    if not path.is_dir():
        return Checkout(path, f"there is no folder {project.show(path)}; check it out there")
    if _is_empty_submodule(path):
        return Checkout(path, f"{project.show(path)} is an empty submodule; run: git submodule update --init")
    return Checkout(path)


def _is_empty_submodule(path: Path) -> bool:
    if not os.access(path, os.R_OK) or os.listdir(path):
        return False
    for folder in path.parents:
        modules = folder / ".gitmodules"
        if os.path.isfile(modules):
            listed = re.findall(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$', os.fsdecode(modules.read_bytes()))
            return path.relative_to(folder).as_posix() in listed
    return False


def _locate_pinned(project: Project, build: BuildFile, role: Role, lock: Mapping[str, LockEntry]) -> Checkout:
    slot = Slot(project.state.resolve(), build.name, role)
    locked = lock.get(build.name)
    valid = keep_valid_pins(build.worktree, locked)
    pin = valid.commit or valid.sha256
    if role == "quoted":
        pin = valid.quoted_commit
    if pin is None:
        reason = explain_stale_entry(build.worktree, locked)
        return Checkout(slot.path, f"{reason}; run: arena lock && arena sync {build.name}")
    problem = slot.find_problem(pin)
    if problem:
        return Checkout(slot.path, f"{problem}; run: arena sync {build.name}", pin)
    listing = slot.listing(pin) if valid.archive else None
    return Checkout(slot.path, pin=pin, listing=listing, stamp=slot.generation)


def _locate_override(project: Project, build: BuildFile, role: Role) -> Checkout | None:
    """Return the local directory that an environment variable puts in a checkout's place, if one is set."""
    variable = override_variable(build.name, role)
    written = os.environ.get(variable)
    if not written:
        return None
    path = Path(os.path.realpath(project.root / os.path.expanduser(written)))
    if os.path.isdir(path):
        return Checkout(path, override=variable)
    absent = f"{variable} names {path}, which is no folder; correct or unset it"
    return Checkout(path, absent, override=variable)


def _refuse_shared_variables(project: Project) -> None:
    """Raise ArenaError if an override variable is set that two worktrees' names both map to."""
    owners: dict[str, str] = {}
    for name in project.builds:
        for variable in (override_variable(name, "run"), override_variable(name, "quoted")):
            if not os.environ.get(variable):
                continue
            owner = owners.setdefault(variable, name)
            if owner != name:
                raise ArenaError(f'{variable} could mean the worktree "{owner}" or "{name}". Rename one.')


class Stamp(NamedTuple):
    """A stamp records what `arena sync` checked out."""

    pin: str
    heads: Mapping[str, str]
    """This maps "." and each submodule's directory to the commit that is checked out there."""


class Slot(NamedTuple):
    """A slot holds the paths under .arena/ of one pinned checkout, and of the records about it.

    `incoming` and `outgoing` lie beside `path`, so a relative link to a clone is valid in all three.
    """

    state: Path
    name: str
    role: Role

    @property
    def path(self) -> Path:
        return self.state / ("worktrees" if self.role == "run" else "quoted") / self.name

    @property
    def incoming(self) -> Path:
        """A new checkout is made in this directory."""
        return self.path.with_name(f".{self.name}.incoming")

    @property
    def outgoing(self) -> Path:
        """The old checkout is moved to this directory while it is being replaced."""
        return self.path.with_name(f".{self.name}.outgoing")

    @property
    def records(self) -> Path:
        return self.state / "synced" / self.role / self.name

    @property
    def stamp(self) -> Path:
        return self.records / "stamp.json"

    @property
    def pending(self) -> Path:
        """This file holds the next stamp. It exists only while the checkout is being replaced."""
        return self.records / "pending.json"

    @property
    def generation(self) -> Path:
        """This file is `Checkout.stamp`.

        Moving the pin does not by itself change the file, so prepare steps need not rerun.
        """
        return self.records / "generation"

    def listing(self, pin: str) -> Path:
        """Return the file that lists the files of `pin`."""
        return self.records / f"{pin}.files.json"

    def digests(self, pin: str) -> Path:
        """Return the file that holds a digest of each file of `pin`."""
        return self.records / f"{pin}.digests.json"

    def find_problem(self, pin: str) -> str:
        """Return why this is not a finished checkout of `pin`, or "" if it is. Edited files do not count."""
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
            head = read_head(self.path / folder)
            if not head:
                return f"{what} has lost its repository"
            if head != commit:
                return f"{what} is at commit {head[:12]}, and pinned at {commit[:12]}"
        return ""


def read_stamp(path: Path) -> Stamp:
    """Read a stamp. A file that is missing or damaged gives an empty one."""
    stored = read_json(path)
    pin = stored.get("pin")
    heads = stored.get("heads")
    has_valid_heads = isinstance(heads, dict) and all(isinstance(commit, str) for commit in heads.values())
    if isinstance(pin, str) and has_valid_heads:
        return Stamp(pin, stored["heads"])
    return Stamp("", {})


def repository_of(folder: Path) -> Path | None:
    """Return the root of the repository that holds `folder`, without running git."""
    for candidate in (folder, *folder.parents):
        if os.path.lexists(candidate / ".git"):
            return candidate
    return None


def find_git_dir(checkout: Path) -> Path | None:
    """Return the directory inside a clone that a linked worktree's `.git` file points to."""
    link = _read_text(checkout / ".git")
    git_dir = Path(os.path.realpath(checkout / link.removeprefix("gitdir: ")))
    if link and git_dir.is_dir():
        return git_dir
    return None


def read_head(checkout: Path) -> str:
    """Return the commit that a linked worktree is at, or "" if it is unknown. This does not run git."""
    git_dir = find_git_dir(checkout)
    if git_dir is None:
        return ""
    head = _read_text(git_dir / "HEAD")
    if not head.startswith("ref: "):
        return head
    branch = head.removeprefix("ref: ")
    clone = git_dir.parent.parent
    packed_refs = _read_text(clone / "packed-refs")
    loose_commit = _read_text(clone / branch)
    if loose_commit:
        return loose_commit
    for line in packed_refs.splitlines():
        commit, _, name = line.partition(" ")
        if name == branch:
            return commit
    return ""


def _read_text(path: Path) -> str:
    """Return a file's stripped text, or "" if it is missing or a crash has filled it with zeros."""
    try:
        data = path.read_bytes()
    except OSError:
        return ""
    if b"\0" in data:
        return ""
    return os.fsdecode(data).strip()
