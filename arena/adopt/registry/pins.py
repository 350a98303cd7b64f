"""This module asks git where a local checkout came from, so that a BUILD file can pin it."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import attrs

from arena.workspace.git import git


@attrs.frozen
class Pin:
    """A pin holds the keys with which another machine can check out the same files."""

    keys: dict[str, str]
    """These keys go in the `[worktree]` table."""
    caveats: list[str]
    """Each caveat is a reason why the pin would not give the files that are on this machine."""


def find_pin(run: Path, quoted: Path | None, root: Path) -> Pin | None:
    """Return a pin for the checkouts `run` and `quoted`.

    There is none unless `run` is the root of a repository that has a remote and is not the project's own.
    """
    if root.is_relative_to(run):
        return None
    run_upstream = _find_upstream(run, root)
    if run_upstream is None:
        return None
    keys = {"git": run_upstream.url, "ref": run_upstream.ref}
    caveats = list(run_upstream.caveats)
    if quoted:
        quoted_upstream = _find_upstream(quoted, root)
        if quoted_upstream and quoted_upstream.url == run_upstream.url:
            keys["quoted_ref"] = quoted_upstream.ref
            caveats += quoted_upstream.caveats
    return Pin(keys, caveats)


@attrs.frozen
class _Upstream:
    """An upstream is the remote repository and the ref that a checkout follows."""

    url: str
    ref: str
    caveats: tuple[str, ...]


def _find_upstream(folder: Path, root: Path) -> _Upstream | None:
    def ask(*arguments: str) -> str:
        finished = git(*arguments, cwd=folder, check=False)
        return finished.stdout.decode(errors="replace").strip() if finished.ok else ""

    if not (folder / ".git").exists() or not shutil.which("git"):
        return None
    branch = ask("symbolic-ref", "--quiet", "--short", "HEAD")
    remotes = ask("remote").split()
    remote = ask("config", f"branch.{branch}.remote")
    upstream = ask("config", f"branch.{branch}.merge").removeprefix("refs/heads/")
    if remote not in remotes:
        remote = "origin" if "origin" in remotes else next(iter(remotes), "")
        upstream = ""
    url = ask("config", f"remote.{remote}.url")
    commit = ask("rev-parse", "HEAD")
    if not url or not commit:
        return None
    # A branch that was made from origin/main tracks origin/main, but is pushed under its own name.
    pushed_as = []
    for name in (branch, upstream):
        if ask("rev-parse", f"refs/remotes/{remote}/{name}") == commit:
            pushed_as.append(name)
    ref = pushed_as[0] if pushed_as else branch or commit
    shown = os.path.relpath(folder, root)
    caveats = []
    if branch and not pushed_as:
        caveats.append(f"{shown} is not at what {remote} has as {ref}: push or pull first")
    if not branch and not ask("for-each-ref", "--contains=HEAD", f"refs/remotes/{remote}", "refs/tags"):
        caveats.append(f"{shown} is at a commit that no branch of {remote} has: push it first")
    if ask("status", "--porcelain", "--untracked-files=no"):
        caveats.append(f"{shown} has edits that are not committed")
    return _Upstream(_make_portable_url(url, folder, root), ref, tuple(caveats))


def _make_portable_url(url: str, folder: Path, root: Path) -> str:
    """Return `url` in a form that another machine can use.

    An HTTP URL loses its credentials. A local path is made relative to the project's root, as `//path`.
    """
    if url.startswith(("https://", "http://")):
        parts = urlsplit(url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    is_path = ":" not in url.partition("/")[0]
    if is_path:
        return "//" + os.path.relpath(os.path.realpath(folder / url), root)
    return url
