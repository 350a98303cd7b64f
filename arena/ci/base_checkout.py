"""Another commit of the user's repository, checked out apart from theirs and synced at its own pins."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import attrs

from arena.ci.key import ROLES, reach, unlisted_inputs
from arena.ci.scratch import why
from arena.config.project import Project, find_root, load_project, make_state
from arena.errors import ArenaError
from arena.targets.plan import Plan, load_plan
from arena.targets.selection import stand_ins
from arena.workspace.checkout import (
    Checkout,
    Role,
    Slot,
    Worktree,
    locate,
    override_variable,
    repository_of,
)
from arena.workspace.exchange import exchange, settle
from arena.workspace.git import WITHOUT_USER_CONFIG, describe_failure, git
from arena.workspace.sync import check_out

_DEEPEN = "The clone is shallow: fetch its history (fetch-depth: 0 for actions/checkout)."
_NAMES_A_CALL = 500


@attrs.frozen
class Revision:
    """A commit of the repository at `top`, and what the user called it."""

    top: Path
    ref: str
    commit: str

    def __str__(self) -> str:
        return self.commit[:12] if self.commit.startswith(self.ref) else f"{self.ref} ({self.commit[:12]})"

    def counterpart(self, path: Path, exported: Path) -> Path:
        """Where a path of the user's checkout lies in an export."""
        return exported / path.relative_to(self.top)


def head_of(folder: Path) -> str | None:
    """The commit that a folder is at, whoever owns its repository: asking for that runs nothing from it."""
    top = repository_of(folder)
    return _commit(top, "HEAD", "--git-dir=.git") if top else None


def resolve(project: Project, ref: str, flag: str) -> Revision:
    found = git("rev-parse", "--show-toplevel", cwd=project.root, check=False)
    if not found.ok:
        raise ArenaError(f"{flag} needs a git repository around {project.root}: {describe_failure(found)}")
    top = Path(os.path.realpath(_line(found.stdout)))
    if not (commit := _commit(top, ref)):
        raise ArenaError(f"{flag}: {top} has no commit {ref!r}. {_DEEPEN if is_shallow(top) else ''}".strip())
    return Revision(top, ref, commit)


def is_shallow(top: Path) -> bool:
    return _ask(top, "rev-parse", "--is-shallow-repository") == "true"


def export(top: Path, commit: str, folder: Path) -> list[Path]:
    """Check `commit` out in a new repository that borrows the objects of `top`.

    `git worktree add` would register it in the user's repository, and run their hooks. Returns the submodules
    that stay empty although `top` has them checked out, since their commit is not on this machine.
    """
    folder.mkdir(parents=True, exist_ok=True)
    environment = WITHOUT_USER_CONFIG | {"GIT_DEFAULT_REF_FORMAT": "files"}
    hashes = "sha256" if len(commit) == 64 else "sha1"
    git("init", "--quiet", "--template=", f"--object-format={hashes}", cwd=folder, env=environment)
    common, own = top / _ask(top, "rev-parse", "--git-common-dir"), folder / ".git"
    (own / "objects/info/alternates").write_bytes(os.fsencode(f"{common / 'objects'}\n"))
    if (common / "shallow").exists():
        shutil.copyfile(common / "shallow", own / "shallow")
    # A build may take its version from the tags.
    tags = git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", cwd=top)
    (own / "packed-refs").write_bytes(tags.stdout)
    (own / "HEAD").write_text(f"{commit}\n")
    _write_files(top, commit, folder)
    lacking = []
    for path, pinned in _submodules(folder):
        if os.path.lexists(top / path / ".git") and _commit(top / path, pinned):
            lacking += export(top / path, pinned, folder / path)
        elif not (top / path).is_dir() or any((top / path).iterdir()):
            lacking.append(top / path)
    return lacking


def _write_files(top: Path, commit: str, folder: Path) -> None:
    """Through the user's repository: only it knows its sparse patterns, and can fetch what it lacks.

    The index is the export's, so all that this may add to that repository is objects.
    """
    environment = {"GIT_INDEX_FILE": str(folder / ".git/index"), "GIT_LFS_SKIP_SMUDGE": "1"}
    plain_index = ("-c", "core.splitIndex=false", "-c", "index.sparse=false", "-c", "submodule.recurse=false")
    there = (
        *plain_index,
        f"--git-dir={_ask(top, 'rev-parse', '--absolute-git-dir')}",
        f"--work-tree={folder}",
    )
    as_committed = ("-c", "core.autocrlf=false", "-c", "core.eol=lf")
    git(*there, *as_committed, "read-tree", "--reset", "-u", commit, cwd=folder, env=environment)
    # Under core.autocrlf, a file that git wrote has CRLF and one that the user wrote may not. Follow each.
    converting = git("config", "--get-regexp", r"^core\.(autocrlf|eol)$", cwd=top, check=False).ok
    names = os.fsdecode(git("ls-files", "-z", cwd=folder).stdout).split("\0")[:-1] if converting else []
    converted = [name for name in names if (folder / name).is_file() and _has_crlf(top / name)]
    for start in range(0, len(converted), _NAMES_A_CALL):
        for name in (chunk := converted[start : start + _NAMES_A_CALL]):
            (folder / name).unlink()
        git(*there, "checkout-index", "--index", "--", *chunk, cwd=folder, env=environment)


def _has_crlf(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.readline(2**16).endswith(b"\r\n")


def _submodules(checkout: Path) -> list[tuple[str, str]]:
    listing = git("ls-files", "--stage", "-z", cwd=checkout, env=WITHOUT_USER_CONFIG).stdout
    items = (item.partition("\t") for item in os.fsdecode(listing).split("\0"))
    return [(path, facts.split()[1]) for facts, _, path in items if facts.startswith("160000 ")]


def _commit(folder: Path, ref: str, *options: str) -> str | None:
    arguments = (*options, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    found = git(*arguments, cwd=folder, check=False)
    # `^main` is answered with "^" and a commit.
    return commit if found.ok and (commit := _line(found.stdout)).isalnum() else None


def _ask(folder: Path, *arguments: str) -> str:
    return _line(git(*arguments, cwd=folder).stdout)


def _line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


@attrs.frozen(kw_only=True)
class _Fetching(Project):
    """The user's project with the export's state: a relative URL means what it does to the user."""

    exported: Path

    @property
    def state(self) -> Path:
        return make_state(self.exported)

    def make_state(self) -> Path:
        return self.state


def base_plan(
    here: Plan, revision: Revision, folder: Path, worktrees: Collection[str], artifacts: Iterable[str]
) -> Plan | None:
    """None if the commit has no arena.

    It syncs `worktrees`, those that might generate one of `artifacts`, and what they depend on.
    Raises ArenaError or OSError if the commit cannot be had whole, or cannot be planned.
    """
    if lacking := export(revision.top, revision.commit, folder):
        raise ArenaError(
            f"its commit of the submodule {here.project.show(lacking[0])} is not on this machine"
        )
    root = revision.counterpart(here.project.root, folder)
    if find_root(root) != root and not here.project.is_inferred:
        return None
    project = load_project(root)
    with _without_overrides(project.builds):
        unsynced = load_plan(root)
        generators = (found for name in artifacts for found in stand_ins(unsynced, name))
        wanted = reach(
            unsynced, {*worktrees, *(each.worktree for each in generators)} & project.builds.keys()
        )
        _share_downloads(here.project.state, project.make_state())
        faults = {name: _sync(here.project, project, unsynced.checkouts[name]) for name in wanted}
        checkouts = {
            name: _confined(each, folder, faults.get(name, "")) for name, each in locate(project).items()
        }
    _copy_ignored_inputs(here, checkouts, folder)
    return Plan(project, checkouts)


@contextlib.contextmanager
def _without_overrides(worktrees: Iterable[str]) -> Iterator[None]:
    names = {override_variable(worktree, role) for worktree in worktrees for role in ROLES}
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _share_downloads(source: Path, state: Path) -> None:
    """So that a pin which was once synced needs no network. What else is fetched stays in the export."""
    for clone in source.glob("clones/*.git"):
        borrower = state / "clones" / clone.name
        (borrower / "objects/info").mkdir(parents=True)
        shutil.copytree(clone / "refs", borrower / "refs", ignore=shutil.ignore_patterns("*.lock"))
        for name in ("HEAD", "config", "packed-refs", "shallow"):
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(clone / name, borrower / name)
        (borrower / "objects/info/alternates").write_bytes(os.fsencode(f"{clone / 'objects'}\n"))
    (state / "archives").mkdir()
    for archive in source.glob("archives/*"):
        (state / "archives" / archive.name).symlink_to(archive)


def _sync(user: Project, project: Project, worktree: Worktree) -> str:
    """Why it failed, if it did."""
    build = worktree.build
    fetching = _Fetching(user.root, project.site, {}, exported=project.root)
    # An archive's command is the commit's own. A repository's relative path counts from the user's project.
    source = build if build.worktree.archive else attrs.evolve(build, path=user.root / build.label)
    pins: dict[Role, str] = {"run": worktree.run.pin}
    if build.worktree.quoted_ref is not None:
        pins["quoted"] = worktree.quoted.pin
    try:
        for role, pin in pins.items():
            if pin:
                slot = Slot(project.state, build.name, role)
                exchange(slot, check_out(fetching, source, slot, pin, lambda _: None), lambda _: False)
                settle(slot)
    except (ArenaError, OSError) as error:
        return f"it cannot be synced: {why(error)}"
    return ""


def _confined(worktree: Worktree, folder: Path, fault: str) -> Worktree:
    """A folder outside the repository is today's, whatever the commit, so nothing may run in it."""

    def confine(checkout: Checkout) -> Checkout:
        if not checkout.path.is_relative_to(folder):
            return checkout._replace(absent="it lies outside the repository")
        return checkout._replace(absent=fault) if checkout.absent and fault else checkout

    return Worktree(worktree.build, confine(worktree.run), confine(worktree.quoted))


def _copy_ignored_inputs(here: Plan, checkouts: dict[str, Worktree], folder: Path) -> None:
    """They belong to the machine. Without them the commit would fail too, and take the blame."""
    for name, checkout in checkouts.items():
        tree = here.trees.get(name)
        if tree is None or tree.absent or checkout.run.absent:
            continue
        for file in unlisted_inputs(here, tree):
            target = checkout.run.path / file
            # A link of the commit's may lead anywhere, and nothing outside the export is written.
            if not os.path.lexists(target) and Path(os.path.realpath(target)).is_relative_to(folder):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(tree.locate(file), target)
