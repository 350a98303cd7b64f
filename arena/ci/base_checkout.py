"""This module exports another commit of the user's repository, and syncs it at that commit's pins."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import attrs

from arena.ci.key import ROLES, find_unlisted_inputs, with_needed_worktrees
from arena.ci.scratch import summarize_error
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

_SHALLOW_ADVICE = "The clone is shallow: fetch its history (fetch-depth: 0 for actions/checkout)."
_FILES_PER_GIT_CALL = 500


@attrs.frozen
class Revision:
    """A revision is a commit of the repository at `top`, with the name that the user gave for it."""

    top: Path
    ref: str
    commit: str

    def __str__(self) -> str:
        if self.commit.startswith(self.ref):
            return self.commit[:12]
        return f"{self.ref} ({self.commit[:12]})"

    def locate_in_export(self, path: Path, exported: Path) -> Path:
        """Return where a path of the user's checkout lies in the export at `exported`."""
        return exported / path.relative_to(self.top)


def find_head_commit(folder: Path) -> str | None:
    """Return the HEAD commit of the repository that holds `folder`, or None if there is none.

    This works whoever owns the repository, and runs no code from it.
    """
    top = repository_of(folder)
    if top is None:
        return None
    return _parse_commit(top, "HEAD", "--git-dir=.git")


def resolve_revision(project: Project, ref: str, flag: str) -> Revision:
    """Return the commit that `ref` names, or raise an ArenaError that mentions `flag`."""
    found = git("rev-parse", "--show-toplevel", cwd=project.root, check=False)
    if not found.ok:
        raise ArenaError(f"{flag} needs a git repository around {project.root}: {describe_failure(found)}")
    top = Path(os.path.realpath(_decode_line(found.stdout)))
    commit = _parse_commit(top, ref)
    if not commit:
        message = f"{flag}: {top} has no commit {ref!r}."
        if is_shallow(top):
            message += f" {_SHALLOW_ADVICE}"
        raise ArenaError(message)
    return Revision(top, ref, commit)


def is_shallow(top: Path) -> bool:
    return _ask_git(top, "rev-parse", "--is-shallow-repository") == "true"


def export(top: Path, commit: str, folder: Path) -> list[Path]:
    """Check `commit` out in a new repository at `folder` that borrows the objects of `top`.

    Return the submodules that stay empty although `top` has them checked out, because their commit is not on
    this machine.

    `git worktree add` is not used, because it would register the checkout in the user's repository and run
    the user's hooks.
    """
    folder.mkdir(parents=True, exist_ok=True)
    environment = WITHOUT_USER_CONFIG | {"GIT_DEFAULT_REF_FORMAT": "files"}
    object_format = "sha256" if len(commit) == 64 else "sha1"
    git("init", "--quiet", "--template=", f"--object-format={object_format}", cwd=folder, env=environment)
    user_git_dir = top / _ask_git(top, "rev-parse", "--git-common-dir")
    export_git_dir = folder / ".git"
    (export_git_dir / "objects/info/alternates").write_bytes(os.fsencode(f"{user_git_dir / 'objects'}\n"))
    if (user_git_dir / "shallow").exists():
        shutil.copyfile(user_git_dir / "shallow", export_git_dir / "shallow")
    # A build may take its version from the tags.
    tags = git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", cwd=top)
    (export_git_dir / "packed-refs").write_bytes(tags.stdout)
    (export_git_dir / "HEAD").write_text(f"{commit}\n")
    _write_files(top, commit, folder)
    lacking = []
    for path, pinned in _list_submodules(folder):
        if os.path.lexists(top / path / ".git") and _parse_commit(top / path, pinned):
            lacking += export(top / path, pinned, folder / path)
        elif not (top / path).is_dir() or any((top / path).iterdir()):
            lacking.append(top / path)
    return lacking


def _write_files(top: Path, commit: str, folder: Path) -> None:
    """Write the files of `commit` into `folder`.

    Git runs against the user's repository, because only that repository has the sparse patterns and can fetch
    missing objects. Git uses the export's index, so it can add nothing but objects to the user's repository.
    """
    environment = {"GIT_INDEX_FILE": str(folder / ".git/index"), "GIT_LFS_SKIP_SMUDGE": "1"}
    plain_index = ("-c", "core.splitIndex=false", "-c", "index.sparse=false", "-c", "submodule.recurse=false")
    in_export = (
        *plain_index,
        f"--git-dir={_ask_git(top, 'rev-parse', '--absolute-git-dir')}",
        f"--work-tree={folder}",
    )
    as_committed = ("-c", "core.autocrlf=false", "-c", "core.eol=lf")
    git(*in_export, *as_committed, "read-tree", "--reset", "-u", commit, cwd=folder, env=environment)
    # Under core.autocrlf, a file that git wrote has CRLF, but one that the user wrote may not. Give each
    # exported file the line endings of the user's copy.
    converts_line_ends = git("config", "--get-regexp", r"^core\.(autocrlf|eol)$", cwd=top, check=False).ok
    if not converts_line_ends:
        return
    names = os.fsdecode(git("ls-files", "-z", cwd=folder).stdout).split("\0")[:-1]
    converted = [name for name in names if (folder / name).is_file() and _has_crlf(top / name)]
    for start in range(0, len(converted), _FILES_PER_GIT_CALL):
        chunk = converted[start : start + _FILES_PER_GIT_CALL]
        for name in chunk:
            (folder / name).unlink()
        git(*in_export, "checkout-index", "--index", "--", *chunk, cwd=folder, env=environment)


def _has_crlf(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.readline(2**16).endswith(b"\r\n")


def _list_submodules(checkout: Path) -> list[tuple[str, str]]:
    """Return the path and the commit of each submodule in a checkout's index."""
    listing = git("ls-files", "--stage", "-z", cwd=checkout, env=WITHOUT_USER_CONFIG).stdout
    submodules = []
    for item in os.fsdecode(listing).split("\0"):
        metadata, _, path = item.partition("\t")
        if metadata.startswith("160000 "):
            _mode, commit, _stage = metadata.split()
            submodules.append((path, commit))
    return submodules


def _parse_commit(folder: Path, ref: str, *options: str) -> str | None:
    arguments = (*options, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    found = git(*arguments, cwd=folder, check=False)
    commit = _decode_line(found.stdout)
    # Git answers `^main` with "^" and a commit.
    if found.ok and commit.isalnum():
        return commit
    return None


def _ask_git(folder: Path, *arguments: str) -> str:
    return _decode_line(git(*arguments, cwd=folder).stdout)


def _decode_line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


@attrs.frozen(kw_only=True)
class _ProjectWithExportedState(Project):
    """This project fetches into the export's .arena/, and resolves relative URLs from the user's root."""

    exported: Path

    @property
    def state(self) -> Path:
        return make_state(self.exported)

    def make_state(self) -> Path:
        return self.state


def plan_revision(
    here: Plan, revision: Revision, folder: Path, worktrees: Collection[str], artifacts: Iterable[str]
) -> Plan | None:
    """Export a commit to `folder` and return its plan, or None if the commit has no arena.

    This syncs `worktrees`, the worktrees that might generate one of `artifacts`, and those they depend on. It
    raises ArenaError or OSError if the commit cannot be exported in full, or cannot be planned.
    """
    lacking = export(revision.top, revision.commit, folder)
    if lacking:
        raise ArenaError(
            f"its commit of the submodule {here.project.show(lacking[0])} is not on this machine"
        )
    root = revision.locate_in_export(here.project.root, folder)
    if find_root(root) != root and not here.project.is_inferred:
        return None
    project = load_project(root)
    with _without_overrides(project.builds):
        unsynced = load_plan(root)
        named = set(worktrees)
        for artifact in artifacts:
            for generator in stand_ins(unsynced, artifact):
                named.add(generator.worktree)
        wanted = with_needed_worktrees(unsynced, named & project.builds.keys())
        _share_downloads(here.project.state, project.make_state())
        faults = {name: _sync(here.project, project, unsynced.checkouts[name]) for name in wanted}
        checkouts = {}
        for name, worktree in locate(project).items():
            checkouts[name] = _confine_to_export(worktree, folder, faults.get(name, ""))
    _copy_ignored_inputs(here, checkouts, folder)
    return Plan(project, checkouts)


@contextlib.contextmanager
def _without_overrides(worktrees: Iterable[str]) -> Iterator[None]:
    """Unset the environment variables that override these worktrees' checkouts, until the block ends."""
    hidden = {}
    for worktree in worktrees:
        for role in ROLES:
            variable = override_variable(worktree, role)
            if variable in os.environ:
                hidden[variable] = os.environ.pop(variable)
    try:
        yield
    finally:
        os.environ.update(hidden)


def _share_downloads(source: Path, state: Path) -> None:
    """Let the export use the user's clones and archives, so that a pin that was synced needs no network.

    Whatever else is fetched stays in the export.
    """
    for clone in source.glob("clones/*.git"):
        shared_clone = state / "clones" / clone.name
        (shared_clone / "objects/info").mkdir(parents=True)
        shutil.copytree(clone / "refs", shared_clone / "refs", ignore=shutil.ignore_patterns("*.lock"))
        for name in ("HEAD", "config", "packed-refs", "shallow"):
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(clone / name, shared_clone / name)
        (shared_clone / "objects/info/alternates").write_bytes(os.fsencode(f"{clone / 'objects'}\n"))
    (state / "archives").mkdir()
    for archive in source.glob("archives/*"):
        (state / "archives" / archive.name).symlink_to(archive)


def _sync(user: Project, project: Project, worktree: Worktree) -> str:
    """Check out a worktree's pins in the export. Return why that failed, or "" if it worked."""
    build = worktree.build
    fetching_project = _ProjectWithExportedState(user.root, project.site, {}, exported=project.root)
    # An archive's command comes from the exported commit. A repository's relative path is resolved from the
    # user's project.
    source = build if build.worktree.archive else attrs.evolve(build, path=user.root / build.label)
    pins: dict[Role, str] = {"run": worktree.run.pin}
    if build.worktree.quoted_ref is not None:
        pins["quoted"] = worktree.quoted.pin
    try:
        for role, pin in pins.items():
            if pin:
                slot = Slot(project.state, build.name, role)
                stamp = check_out(fetching_project, source, slot, pin, on_wait=lambda _: None)
                exchange(slot, stamp, is_output=lambda _: False)
                settle(slot)
    except (ArenaError, OSError) as error:
        return f"it cannot be synced: {summarize_error(error)}"
    return ""


def _confine_to_export(worktree: Worktree, folder: Path, fault: str) -> Worktree:
    """Mark as absent each checkout that lies outside the export.

    A directory outside the repository holds today's files, whatever the commit, so nothing may run in it. If
    `fault` is not empty, it becomes the reason for any other absent checkout.
    """

    def confine(checkout: Checkout) -> Checkout:
        if not checkout.path.is_relative_to(folder):
            return checkout._replace(absent="it lies outside the repository")
        if checkout.absent and fault:
            return checkout._replace(absent=fault)
        return checkout

    return Worktree(worktree.build, confine(worktree.run), confine(worktree.quoted))


def _copy_ignored_inputs(here: Plan, checkouts: dict[str, Worktree], folder: Path) -> None:
    """Copy the inputs that git ignores into the export.

    These files belong to the machine, not to a commit. Without them the exported commit would fail too, and
    the failure would wrongly be labelled pre-existing.
    """
    for name, checkout in checkouts.items():
        tree = here.trees.get(name)
        if tree is None or tree.absent or checkout.run.absent:
            continue
        for file in find_unlisted_inputs(here, tree):
            target = checkout.run.path / file
            # A symlink in the commit may point anywhere, and nothing may be written outside the export.
            if not os.path.lexists(target) and Path(os.path.realpath(target)).is_relative_to(folder):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(tree.locate(file), target)
