"""This module lists a directory's files, and computes their digests.

Both are cached by stat signature, so a run with nothing to do reads no file.

A directory's files are those that git would see in it: the tracked files, and those that no .gitignore
matches. The arena matches the patterns itself, so a directory outside any repository gets the same list. The
user's own excludes, which differ between machines, play no part.
"""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path

from arena.config.globs import linked_folder
from arena.errors import ArenaError
from arena.memo import ABSENT, Memo, is_settled, signature, stat_signature
from arena.recorder import accounted_for
from arena.regex import Regex
from arena.workspace.checkout import find_git_dir, repository_of

NEVER_LISTED = Regex(
    r"\.(git|hg|jj|arena|DS_Store|hypothesis|(pytest|mypy|ruff)_cache|doit\.db.*|.*\.sw[op]|#.*)"
    r"|__pycache__|.*(\.pyc|~)"
)
# This is the signature of a git index that could not be read. No real signature equals it, so the next run
# tries the index again.
_UNREAD = "0 unread"


def is_bytecode(path: str) -> bool:
    """Return whether `path` is in a `__pycache__` directory.

    Python rewrites those files and the arena deletes old ones, even where an archive or a commit holds them.
    """
    return "/__pycache__/" in f"/{path}"


class Digests:
    """This class caches digests of file contents by stat signature, so a run reads each file at most once."""

    def __init__(self, memo: Callable[[], Memo]) -> None:
        self._open_memo = memo
        self._started = time.time_ns()
        self._seen: dict[str, tuple[str, str]] = {}
        """This maps each path to the signature and the digest that it had when it was first requested."""

    @cached_property
    def _memo(self) -> Memo:
        return self._open_memo()

    def afresh(self) -> "Digests":
        """Return an instance that shares this one's memo, and looks at every file again."""
        return Digests(self._open_memo)

    def of(self, path: str) -> str:
        """Return a digest of a file's content, execute bit and link text, or raise OSError."""
        seen = self._seen.get(path)
        if seen is None:
            signed, link = _stat_with_link(path)
            content = self._memo.get_signed(path, signed)
            if not isinstance(content, str):
                content = _digest_content(path)
                self._memo.put_signed(path, signed, content)
            seen = self._seen.setdefault(path, (signed + link, content + link))
        return seen[1]

    def changed(self, path: str) -> bool:
        """Return whether a file has changed since its digest was taken.

        This compares stat signatures, so an edit that was undone during the run still counts.
        """
        before, content = self._seen[path]
        signed, link = _stat_with_link(path)
        if signed + link != before:
            return True
        return not is_settled(signed, self._started) and _digest_content(path) + link != content


def _stat_with_link(path: str) -> tuple[str, str]:
    """Return a file's stat signature, and " -> target" if it is a link or else ""."""
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT, ""
    if not stat.S_ISLNK(found.st_mode):
        return stat_signature(found), ""
    link = f" -> {os.readlink(path)}"
    if os.path.isdir(path):
        # The target is a directory. Its files are listed under their own names, and its stat changes whenever
        # a file is created in it.
        return ABSENT, link
    return signature(path), link


def _digest_content(path: str) -> str:
    if not os.path.isfile(path):
        return ABSENT
    with open(path, "rb") as file:
        executable = os.fstat(file.fileno()).st_mode & stat.S_IXUSR
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if executable:
        return f"sha256:{sha256} executable"
    return f"sha256:{sha256}"


class FileListing:
    """A listing names the files of `root`: all that an archive held, or else all that are not ignored."""

    def __init__(self, root: Path, project_root: Path, memo: Memo, archive_list: Path | None = None) -> None:
        self.root = root
        self.lacks_git = False
        """This is true if git is not installed, and so `files` left out ignored files that git may track."""
        self._project_root = project_root
        self._memo = memo
        self._archive_list = archive_list
        self._latest: tuple[list[str], dict[str, str], int] | None = None
        """This holds the last result of `files_now`, the signatures that it depends on, and its time."""

    @cached_property
    def files(self) -> list[str]:
        """This list holds the files as they were when it was first requested."""
        if self._archive_list:
            try:
                listed = map(str, json.loads(self._archive_list.read_bytes()))
                return sorted(path for path in listed if not is_bytecode(path))
            except (ValueError, TypeError):
                raise ArenaError(
                    f"{self._archive_list}: this list of files is damaged. Run: arena sync"
                ) from None
        files: list[str] | None = self._memo.get(str(self.root))
        if not isinstance(files, list):
            files, signed = list_files(self.root, self._project_root, self._memo)
            self._memo.put(str(self.root), files, signed)
            self.lacks_git = _UNREAD in signed.values()
        return files

    def files_now(self) -> list[str]:
        """Return the files as they are now, since a command may have added or removed some."""
        if self._archive_list or self._memo.get(str(self.root)) is self.files:
            return self.files
        if self._latest:
            files, signed, listed_at = self._latest
            if all(signature(path) == was and is_settled(was, listed_at) for path, was in signed.items()):
                return files
        listed_at = time.time_ns()
        files, signed = list_files(self.root, self._project_root, self._memo)
        self._latest = (files, signed, listed_at)
        return files


def list_files(root: Path, project_root: Path, memo: Memo | None = None) -> tuple[list[str], dict[str, str]]:
    """Return the sorted relative paths of the files under `root`, and the signatures that the list rests on.

    The signatures are keyed by path. Raise OSError, or ArenaError if git cannot read its index.
    """
    # This is imported late, because a run that the memo can answer matches no pattern.
    from arena.workspace import gitignore

    signatures: dict[str, str] = {}
    files = []
    tracked_in = cache(lambda repository: _find_tracked_paths(repository, signatures, memo))
    top = repository_of(root)
    rules = gitignore.read_inherited_rules(root, top or project_root, signatures)
    # Each item holds a directory, its prefix in the result, the rules and the repository that apply in it,
    # and the roots that were entered through links on the way to it.
    pending = [(str(root), "", rules, top, [root])]
    while pending:
        folder, prefix, rules, repository, entered = pending.pop()
        signatures[folder] = signature(folder)
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except FileNotFoundError:
            continue
        if ".git" in entries:
            # A submodule is a repository of its own, so the rules above it do not apply inside it.
            rules = ()
            repository = Path(folder)
        if ".gitignore" in entries and rules is not gitignore.IGNORE_ALL:
            rules += gitignore.read_rules(folder, signatures)
        for name, entry in entries.items():
            if NEVER_LISTED.fullmatch(name):
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            ignored = bool(rules) and gitignore.is_ignored(rules, entry.path, is_folder)
            if ignored and entry.path not in tracked_in(repository):
                continue
            if is_folder:
                inner_rules = gitignore.IGNORE_ALL if ignored else rules
                pending.append((entry.path, f"{prefix}{name}/", inner_rules, repository, entered))
            elif entry.is_symlink():
                files.append(prefix + name)
                signatures[entry.path] = signature(entry.path)
                target = linked_folder(entry.path, tuple(entered))
                if target:
                    pending.append(
                        (str(target), f"{prefix}{name}/", (), repository_of(target), [*entered, target])
                    )
            elif entry.is_file():
                files.append(prefix + name)
    return sorted(files), signatures


def is_ignored(root: Path, file: str) -> bool:
    """Return whether a .gitignore matches `file`, which is relative to `root` and need not exist."""
    from arena.workspace import gitignore

    rules = gitignore.read_inherited_rules(root, repository_of(root) or root, {})
    path = str(root)
    names = file.split("/")
    for depth, name in enumerate(names, 1):
        rules += gitignore.read_rules(path, {})
        path = os.path.join(path, name)
        if gitignore.is_ignored(rules, path, is_folder=depth < len(names)):
            return True
    return False


def _find_tracked_paths(repository: Path | None, signed: dict[str, str], memo: Memo | None) -> set[str]:
    """Return the absolute path of each file that git tracks, and of each directory above one."""
    if repository is None:
        return set()
    index = str((find_git_dir(repository) or repository / ".git") / "index")
    signed[index] = signature(index)
    names = memo.get(index) if memo else None
    if not isinstance(names, list):
        # This is imported late, because a run that the memo can answer starts no process.
        from arena.workspace.git import tracked_files

        if signed[index] == ABSENT:
            return set()
        with accounted_for():
            names = tracked_files(repository)
        if names is None:
            signed[index] = _UNREAD
            return set()
        if memo:
            memo.put(index, names, {index: signed[index]})
    paths: set[str] = set()
    for name in names:
        while name:
            path = os.path.join(repository, name)
            if path in paths:
                break
            paths.add(path)
            name = name.rpartition("/")[0]
    return paths
