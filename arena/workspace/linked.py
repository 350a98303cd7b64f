"""This module checks out a commit and its submodules as linked worktrees of their clones.

It also unregisters the linked worktrees that are gone.

Linked worktrees are registered as gitrepository-layout(5) describes, not by `git worktree add`. That command
writes absolute paths, so a copied project would work on the original's clone. When killed, it can also leave
half an entry, on which later fetches fail. An entry is a linked worktree's directory inside its clone.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from arena.disk import write_atomically
from arena.errors import ArenaError
from arena.process import Finished
from arena.removal import remove_tree
from arena.workspace.checkout import Slot, find_git_dir, read_stamp
from arena.workspace.clone import Clone, is_local
from arena.workspace.git import WITHOUT_USER_CONFIG, git


def check_out_commit(clone: Clone, commit: str, slot: Slot, folder: str = ".") -> dict[str, str]:
    """Check `commit` out in `folder` of `slot.incoming`, with its submodules.

    Return the commit of that directory and of each submodule, by directory.
    """
    clone.obtain(commit)
    checkout = slot.incoming / folder
    if checkout.resolve() != checkout:
        raise ArenaError(f"the submodule {folder!r} is refused: its path leads through a link")
    checkout.mkdir(parents=True, exist_ok=True)
    entry = _create_entry(clone, commit, slot, folder)
    (checkout / ".git").write_bytes(os.fsencode(f"gitdir: {os.path.relpath(entry, checkout)}\n"))
    _git_in(checkout, "read-tree", "--reset", "-u", commit)
    heads = {folder: commit}
    for path, url, pinned in _list_submodules(clone, commit):
        inner = _find_submodule_clone(clone, url)
        heads |= check_out_commit(inner, pinned, slot, posixpath.normpath(f"{folder}/{path}"))
    return heads


def _create_entry(clone: Clone, commit: str, slot: Slot, folder: str) -> Path:
    """Register a linked worktree in the clone, in one atomic step, and return its entry."""
    entry = clone.path / "worktrees" / f"{_make_entry_prefix(slot)}{os.urandom(4).hex()}"
    partial = clone.path / "arena-partial" / entry.name
    partial.mkdir(parents=True)
    (partial / "HEAD").write_text(f"{commit}\n")
    (partial / "commondir").write_text("../..\n")
    (partial / "gitdir").write_bytes(_format_back_link(slot.path / folder))
    (partial / "locked").write_text("kept by arena sync\n")
    entry.parent.mkdir(exist_ok=True)
    return partial.rename(entry)


def _make_entry_prefix(slot: Slot) -> str:
    return f"{slot.role}-{hashlib.sha256(os.fsencode(slot.name)).hexdigest()[:12]}-"


def _format_back_link(checkout: Path) -> bytes:
    """Return the content of an entry's `gitdir` file, which points back to the checkout."""
    return os.fsencode(f"{checkout / '.git'}\n")


def _list_submodules(clone: Clone, commit: str) -> Iterator[tuple[str, str, str]]:
    """Yield the path, URL and commit of each submodule that `git submodule update --init` checks out."""
    listed = clone.git(
        "config", "--null", "--list", "--no-includes", f"--blob={commit}:.gitmodules", check=False
    )
    if not listed.ok and clone.git("ls-tree", commit, ".gitmodules").stdout:
        raise ArenaError(f"the .gitmodules of {clone.url} cannot be read at {commit[:12]}")
    if not listed.stdout:
        return
    settings = {}
    for item in os.fsdecode(listed.stdout).split("\0"):
        key, _, value = item.partition("\n")
        settings[key] = value
    section_by_path = {}
    for key, value in settings.items():
        if key.endswith(".path"):
            section_by_path[value] = key.removesuffix(".path")
    tree = clone.git("ls-tree", "-r", "-z", commit)
    for item in os.fsdecode(tree.stdout).split("\0"):
        metadata, _, path = item.partition("\t")
        is_submodule = metadata.startswith("160000 ")
        if not is_submodule or path not in section_by_path:
            continue
        section = section_by_path[path]
        if settings.get(f"{section}.update") != "none":
            _mode, _type, pinned_commit = metadata.split()
            yield path, settings.get(f"{section}.url", ""), pinned_commit


def _find_submodule_clone(parent: Clone, written: str) -> Clone:
    if not written or written.startswith("-"):
        raise ArenaError(f"the .gitmodules of {parent.url}: expected a URL, found {written!r}")
    on_this_machine = is_local(parent.url) or parent.url.startswith("file://")
    url = resolve_submodule_url(parent.url, written)
    if not on_this_machine and (is_local(url) or url.startswith("file:")):
        raise ArenaError(f"the submodule {written!r} of {parent.url} is refused: it is on this machine")
    return attrs.evolve(parent, url=url, trusted=on_this_machine)


def resolve_submodule_url(parent: str, written: str) -> str:
    """Return a submodule's URL. One that starts with ./ or ../ is relative to its parent's URL."""
    if not written.startswith(("./", "../")):
        return written
    host = re.match(r"[^/]*://[^/]*|[^/]*:|", parent)
    start = host[0] if host else ""
    return start + posixpath.normpath(posixpath.join(parent.removeprefix(start), written))


def has_staged_changes(checkout: Path) -> bool:
    if find_git_dir(checkout) is None:
        return False
    return not _git_in(checkout, "diff-index", "--cached", "--quiet", "HEAD", "--", check=False).ok


def _git_in(checkout: Path, *arguments: str, check: bool = True) -> Finished:
    """Run git in a checkout that the arena made.

    The repository is named explicitly, because the user's `safe.directory` is not read here.
    """
    return git("--git-dir=.git", *arguments, cwd=checkout, check=check, env=WITHOUT_USER_CONFIG)


def tidy_entries(slot: Slot) -> list[tuple[Path, str]]:
    """Tell each clone where the slot's worktrees are now, and have it forget those that are gone.

    Return the clone and the name of each branch that was made to save a user's commits.
    """
    entries = list(slot.state.glob(f"clones/*.git/*/{_make_entry_prefix(slot)}*"))
    folders = list(read_stamp(slot.stamp).heads)
    if entries and not folders:
        # The stamp is lost, and the checkout may still hold work.
        folders = [os.path.relpath(link.parent, slot.path) for link in slot.path.glob("**/.git")]
    checkout_by_entry = {find_git_dir(slot.path / folder): slot.path / folder for folder in folders}
    saved = []
    for entry in entries:
        if entry in checkout_by_entry:
            back_link = _format_back_link(checkout_by_entry[entry])
            if (entry / "gitdir").read_bytes() != back_link:
                write_atomically(entry / "gitdir", back_link)
        else:
            clone = entry.parent.parent
            for branch in _remove_entry(entry):
                saved.append((clone, branch))
    return saved


def _remove_entry(entry: Path) -> list[str]:
    """Remove an entry, after saving its unsaved commits as branches. Return the names of those branches."""
    clone = entry.parent.parent
    branches = []
    if entry.parent.name == "worktrees":
        try:
            commits = _find_unsaved_commits(entry)
        except ArenaError:
            return []  # The entry may hold the user's work, so it stays.
        for commit in commits:
            branch = f"saved/{commit[:12]}"
            branches.append(branch)
            arguments = ("update-ref", f"refs/heads/{branch}", commit)
            git(f"--git-dir={clone}", *arguments, cwd=clone, env=WITHOUT_USER_CONFIG)
        (clone / "arena-partial").mkdir(exist_ok=True)
        entry = entry.rename(clone / "arena-partial" / entry.name)
    remove_tree(entry)
    return branches


def _find_unsaved_commits(entry: Path) -> list[str]:
    """Return the tips of the history that only this worktree's HEAD, reflog and index lead to.

    Raise ArenaError if git cannot tell.
    """
    visited = set(_query_entry(entry, "rev-list", "--walk-reflogs", "HEAD", "--"))
    visited.update(_commit_staged_changes(entry))
    except_saved = ("--not", "--branches", "--remotes", "--glob=refs/arena", "--")
    commits = []
    all_parents = set()
    for line in _query_entry(entry, "rev-list", "--parents", "HEAD", *visited, *except_saved):
        commit, *parents = line.split()
        commits.append(commit)
        all_parents.update(parents)
    return [commit for commit in commits if commit not in all_parents]


def _commit_staged_changes(entry: Path) -> list[str]:
    """Commit the staged changes, and return a list of that one commit, or [] if nothing is staged.

    The index lives in the clone, so a user who moves the checkout away does not take staged changes along.
    """
    if not (entry / "index").exists():
        return []
    tree = _query_entry(entry, "write-tree")
    if tree == _query_entry(entry, "rev-parse", "HEAD^{tree}"):
        return []
    author = ("-c", "user.name=arena sync", "-c", "user.email=arena@localhost")
    return _query_entry(entry, *author, "commit-tree", "-p", "HEAD", "-m", "Staged changes", *tree)


def _query_entry(entry: Path, *arguments: str) -> list[str]:
    found = git(f"--git-dir={entry}", *arguments, cwd=entry.parent.parent, env=WITHOUT_USER_CONFIG)
    return found.stdout.decode().splitlines()
