"""This module keeps, and fetches into, a bare clone of each worktree's or submodule's repository."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from arena.config.model import BuildFile
from arena.config.project import Project
from arena.disk import claimed
from arena.errors import ArenaError, did_you_mean
from arena.process import Finished
from arena.regex import Regex
from arena.removal import remove_tree
from arena.workspace.checkout import resolve_worktree_path
from arena.workspace.git import WITHOUT_USER_CONFIG, describe_failure, git
from arena.workspace.lockfile import OBJECT_NAME

_ABBREVIATED_HASH = Regex(r"[0-9a-fA-F]{7,64}")
_FETCH = (
    "fetch",
    "--quiet",
    "--force",
    "--update-shallow",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
)
# Remote branches are fetched under refs/remotes, so that the clone's own branches are left to the user.
_BRANCH_REFSPEC = "+refs/heads/*:refs/remotes/origin/*"
# Reflogs never expire, because only a checkout's reflog leads to a commit that its detached HEAD has left.
_CONFIG = (
    "[core]\n\tautocrlf = false\n\tlogAllRefUpdates = true\n"
    "[gc]\n\tauto = 0\n\tworktreePruneExpire = never\n"
    "\treflogExpire = never\n\treflogExpireUnreachable = never\n"
)


def is_local(url: str) -> bool:
    """Return whether `url` is a path. As in git, it is one unless a colon comes before the first slash."""
    return ":" not in url.split("/")[0]


@attrs.frozen
class Clone:
    """A clone is the bare copy of one repository under .arena/. It fetches only the commits that it lacks."""

    project: Project
    url: str
    on_wait: Callable[[str], None]
    """This is called with the URL before waiting for another arena that is writing to the clone."""
    trusted: bool = True
    """This is False for a URL that a remote repository gave, which must not lead to local files."""

    @property
    def path(self) -> Path:
        url = self.url
        if is_local(url):
            # A path is relative to the root, so a project that moves with its repositories keeps its clones.
            url = self.project.show(Path(url))
        bare_url = url.rstrip("/").removesuffix(".git").rstrip("/")
        identity = url if is_local(self.url) else bare_url
        name = re.sub(r"[^A-Za-z0-9_-]", "", bare_url.rpartition("/")[2])[:40] or "repository"
        digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]
        return self.project.state.resolve() / "clones" / f"{name}-{digest}.git"

    def resolve(self, ref: str) -> str:
        """Fetch and return the commit that `ref` names on the remote now."""
        if not ref or ref.startswith("-"):
            raise ArenaError(f"expected a branch, tag or commit, found {ref!r}.")
        if OBJECT_NAME.fullmatch(ref.lower()):
            return self.obtain(ref.lower())
        refs = self._list_remote_refs()
        candidates = (ref, f"refs/{ref}", f"refs/tags/{ref}", f"refs/heads/{ref}")
        names = [name for name in candidates if name in refs]
        commits = {refs[name] for name in names}
        if len(commits) > 1:
            raise ArenaError(f"{ref!r} could mean {' or '.join(names)}. Write the one that you mean.")
        if names:
            return self.obtain(refs[names[0]], names[0])
        if refs and _ABBREVIATED_HASH.fullmatch(ref):
            any_commit = next(iter(refs.values()))
            with self._lock_for_writing(any_commit):
                self._fetch_all()
                found = self.git("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}", check=False)
            if found.ok:
                return self.obtain(found.stdout.decode().strip())
        short_names = (re.sub("^refs/(heads|tags)/", "", name) for name in refs)
        raise ArenaError(f"{self.url} has no branch, tag or commit {ref!r}.{did_you_mean(ref, short_names)}")

    def obtain(self, commit: str, ref: str | None = None) -> str:
        """Fetch `commit` if it is missing, protect it from pruning, and return it.

        `ref` is a ref on the remote that leads to the commit, if one is known.
        """
        with self._lock_for_writing(commit):
            if not self._has_commit(commit):
                self._fetch(commit, ref)
            if self.git("rev-parse", f"{commit}^{{commit}}").stdout.decode().strip() != commit:
                raise ArenaError(f"{commit} is a tag object. Write the tag's name, or its commit.")
            self.git("update-ref", f"refs/arena/pins/{commit}", commit)
        return commit

    def git(self, *arguments: str, check: bool = True) -> Finished:
        return git(f"--git-dir={self.path}", *arguments, cwd=self.path, check=check, env=WITHOUT_USER_CONFIG)

    def _has_commit(self, commit: str) -> bool:
        # Check the commit's whole history, because an interrupted fetch can leave a commit without its files.
        arguments = ("rev-list", "--objects", "--quiet", f"{commit}^{{commit}}", "--not", "--all")
        return self.git(*arguments, check=False).ok

    def _fetch(self, commit: str, ref: str | None) -> None:
        attempt = self._fetch_all()
        if self._has_commit(commit):
            return
        if not attempt.ok:
            raise ArenaError(f"cannot fetch {self.url}: {describe_failure(attempt)}")
        # No branch leads to the commit, but most servers still hand out any commit that they have.
        attempt = self._git_with_remote(*_FETCH, "--", self.url, ref or commit)
        if not self._has_commit(commit):
            message = f"{self.url} has no commit {commit}"
            if not attempt.ok:
                message += f" ({describe_failure(attempt)})"
            raise MissingCommit(message)

    def _fetch_all(self) -> Finished:
        return self._git_with_remote(*_FETCH, "--prune", "--tags", "--", self.url, _BRANCH_REFSPEC)

    def _list_remote_refs(self) -> dict[str, str]:
        listed = self._git_with_remote("ls-remote", "--", self.url)
        if not listed.ok:
            raise ArenaError(f"cannot read {self.url}: {describe_failure(listed)}")
        refs = {}
        for line in os.fsdecode(listed.stdout).split("\n"):
            if line:
                commit, name = line.split("\t", 1)
                # An annotated tag's commit follows the tag, as "name^{}", and so replaces it.
                refs[name.removesuffix("^{}")] = commit
        return refs

    def _git_with_remote(self, *arguments: str) -> Finished:
        """Run git with the user's configuration, which holds their credentials and mirrors."""
        environment = {} if self.trusted else {"GIT_PROTOCOL_FROM_USER": "0"}
        settings = ("-c", "fetch.pruneTags=false", f"--git-dir={self.path}")
        return git(*settings, *arguments, cwd=self.project.root, check=False, env=environment)

    @contextlib.contextmanager
    def _lock_for_writing(self, commit: str) -> Iterator[None]:
        """Lock the clone, and create it if it is missing. The length of `commit` sets a new clone's hash."""
        with claimed(
            self.project.make_state(), [f"clone:{self.path.name}"], lambda _: self.on_wait(self.url)
        ):
            if not self.path.exists():
                self._create("sha256" if len(commit) == 64 else "sha1")
            busy_marker = self.path / "arena-busy"
            if busy_marker.exists():
                # The last writer was killed, and git refuses to work beside the lock files that it left.
                for stale in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
                    stale.unlink()
            busy_marker.touch()
            yield
            busy_marker.unlink()

    def _create(self, object_format: str) -> None:
        partial = self.path.with_suffix(".partial")
        remove_tree(partial)
        partial.mkdir(parents=True)
        # `locate` reads refs straight from files, so the clone must use that ref format.
        environment = WITHOUT_USER_CONFIG | {"GIT_DEFAULT_REF_FORMAT": "files"}
        git("init", "--bare", "--template=", f"--object-format={object_format}", cwd=partial, env=environment)
        with (partial / "config").open("a") as config:
            config.write(_CONFIG)
        set_option = ("config", "--file", "config", "--")
        git(*set_option, "remote.origin.url", self.url, cwd=partial, env=environment)
        git(*set_option, "remote.origin.fetch", _BRANCH_REFSPEC, cwd=partial, env=environment)
        partial.rename(self.path)


class MissingCommit(ArenaError):
    """This error means that the remote answered, but does not have the commit."""


def find_clone(project: Project, build: BuildFile, on_wait: Callable[[str], None]) -> Clone:
    """Return the clone for a worktree's `git`. A relative path starts at the BUILD file, as `path` does."""
    url = build.worktree.git
    if not url or url.startswith("-"):
        raise ArenaError(f"{build.label}: git: expected a URL or a path, found {url!r}.")
    if is_local(url):
        url = str(resolve_worktree_path(project, build, os.path.expanduser(url)))
    return Clone(project, url, on_wait)
