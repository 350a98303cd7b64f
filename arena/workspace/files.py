"""Which files a folder holds, and their digests. Both are remembered by stat, so a no-op reads no file.

A folder's files are what git would see in it: those that it tracks, and those that no .gitignore matches. The
patterns are matched here, so that a folder outside any repository gets the same list, and the user's own
excludes, which differ between machines, play no part.
"""

import codecs
import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from arena.config.globs import linked_folder
from arena.errors import ArenaError
from arena.memo import ABSENT, Memo, is_settled, signature, stat_signature
from arena.recorder import accounted_for
from arena.workspace.checkout import git_folder, repository_of

NEVER_LISTED = re.compile(
    r"\.(git|hg|jj|arena|DS_Store|hypothesis|(pytest|mypy|ruff)_cache|doit\.db.*|.*\.sw[op]|#.*)"
    r"|__pycache__|.*(\.pyc|~)"
)
# Stands for the signature of an index that could not be read. No real one equals it, so it is tried again.
_UNREAD = "0 unread"
# One token of a .gitignore pattern, and what each wildcard means. A token with no name is a literal byte.
_TOKEN = (
    rb"(?s)(?<![^/])\*\*+(?:(?P<folders>/)|(?P<rest>\Z))|(?P<star>\*+)|(?P<one>\?)"
    rb"|\[(?P<negated>[!^])?+(?P<members>(?:\]?+(?:\[:[^\]]*:\]|\\.|[^\]])*+))\]|\\.|(?P<malformed>[\[\\])|."
)
_WILDCARDS = {"folders": b"(?:.*/)?", "rest": b".*", "star": b"[^/]*", "one": b"[^/]", "malformed": b"(?!)"}
_MEMBER = rb"(?s)\[:([^\]]*):\]|(\\.|.)(?:-(\\.|.))?"
_CLASSES = {
    b"alnum": b"0-9A-Za-z",
    b"alpha": b"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": b"0-9",
    b"graph": b"!-~",
    b"lower": b"a-z",
    b"print": b" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": b"A-Z",
    b"xdigit": b"0-9A-Fa-f",
}


def is_bytecode(path: str) -> bool:
    """Python rewrites these and the arena deletes old ones, even where an archive or a commit holds them."""
    return "/__pycache__/" in f"/{path}"


class Digests:
    """Content digests, remembered by stat. Each file is read at most once in a run."""

    def __init__(self, memo: Callable[[], Memo]) -> None:
        self._open_memo = memo
        self._started = time.time_ns()
        self._seen: dict[str, tuple[str, str]] = {}

    @cached_property
    def _memo(self) -> Memo:
        return self._open_memo()

    def afresh(self) -> "Digests":
        """With the same memo, for another look at the files."""
        return Digests(self._open_memo)

    def of(self, path: str) -> str:
        """Content, execute bit and link text. Raises OSError for a file that cannot be read."""
        if (seen := self._seen.get(path)) is None:
            signed, link = _sign(path)
            content = self._memo.get_signed(path, signed)
            if not isinstance(content, str):
                content = _content(path)
                self._memo.put_signed(path, signed, content)
            seen = self._seen.setdefault(path, (signed + link, content + link))
        return seen[1]

    def changed(self, path: str) -> bool:
        """By stat, so that an edit which was undone during the run still counts."""
        before, content = self._seen[path]
        signed, link = _sign(path)
        if signed + link != before:
            return True
        return not is_settled(signed, self._started) and _content(path) + link != content


def _sign(path: str) -> tuple[str, str]:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT, ""
    if not stat.S_ISLNK(found.st_mode):
        return stat_signature(found), ""
    # A linked folder's files are listed under their own names; its stat changes with every file made in it.
    return ABSENT if os.path.isdir(path) else signature(path), f" -> {os.readlink(path)}"


def _content(path: str) -> str:
    if not os.path.isfile(path):
        return ABSENT
    with open(path, "rb") as file:
        executable = os.fstat(file.fileno()).st_mode & stat.S_IXUSR
        return (
            f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}{' executable' if executable else ''}"
        )


class Listing:
    """Every file of `root`: an archive's own list where there is one, and else what is not ignored."""

    def __init__(self, root: Path, project_root: Path, memo: Memo, own_list: Path | None = None) -> None:
        self.root = root
        self.lacks_git = False
        """Whether `files` left out ignored files that git, which is not installed, may track."""
        self._project_root = project_root
        self._memo = memo
        self._own_list = own_list
        self._latest: tuple[list[str], dict[str, str], int] | None = None

    @cached_property
    def files(self) -> list[str]:
        if self._own_list:
            try:
                listed = map(str, json.loads(self._own_list.read_bytes()))
                return sorted(path for path in listed if not is_bytecode(path))
            except (ValueError, TypeError):
                raise ArenaError(
                    f"{self._own_list}: this list of files is damaged. Run: arena sync"
                ) from None
        files: list[str] | None = self._memo.get(str(self.root))
        if not isinstance(files, list):
            files, signed = list_files(self.root, self._project_root, self._memo)
            self._memo.put(str(self.root), files, signed)
            self.lacks_git = _UNREAD in signed.values()
        return files

    def files_now(self) -> list[str]:
        if self._own_list or self._memo.get(str(self.root)) is self.files:
            return self.files
        if self._latest:
            files, signed, listed_at = self._latest
            if all(signature(path) == was and is_settled(was, listed_at) for path, was in signed.items()):
                return files
        listed_at = time.time_ns()
        files, signed = list_files(self.root, self._project_root, self._memo)
        self._latest = (files, signed, listed_at)
        return files


class _Rule(NamedTuple):
    """One line of a .gitignore."""

    start: int
    """Where, in an absolute path, the part below that file's folder starts."""
    expression: re.Pattern[bytes]
    ignores: bool
    folders_only: bool


_Rules = tuple[_Rule, ...]
# The rules inside an ignored folder, which is entered only for the files that git tracks.
_IGNORE_ALL: _Rules = (_Rule(0, re.compile(b".*", re.DOTALL), ignores=True, folders_only=False),)


def list_files(root: Path, project_root: Path, memo: Memo | None = None) -> tuple[list[str], dict[str, str]]:
    """The sorted relative paths, and the signatures of all that the answer depends on.

    Raises OSError, or ArenaError if git cannot read its index.
    """
    signed: dict[str, str] = {}
    files = []
    tracked = cache(lambda repository: _tracked(repository, signed, memo))
    top = repository_of(root)
    pending = [(str(root), "", _inherited_rules(root, top or project_root, signed), top, [root])]
    while pending:
        folder, prefix, rules, repository, entered = pending.pop()
        signed[folder] = signature(folder)
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except FileNotFoundError:
            continue
        if ".git" in entries:
            # A submodule is a repository of its own: the rules above it do not reach in.
            rules, repository = (), Path(folder)
        if ".gitignore" in entries and rules is not _IGNORE_ALL:
            rules += _read_rules(folder, signed)
        for name, entry in entries.items():
            if NEVER_LISTED.fullmatch(name):
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            ignored = bool(rules) and _is_ignored(rules, entry.path, is_folder)
            if ignored and entry.path not in tracked(repository):
                continue
            if is_folder:
                pending.append(
                    (entry.path, f"{prefix}{name}/", _IGNORE_ALL if ignored else rules, repository, entered)
                )
            elif entry.is_symlink():
                files.append(prefix + name)
                signed[entry.path] = signature(entry.path)
                if outside := linked_folder(entry.path, tuple(entered)):
                    pending.append(
                        (str(outside), f"{prefix}{name}/", (), repository_of(outside), [*entered, outside])
                    )
            elif entry.is_file():
                files.append(prefix + name)
    return sorted(files), signed


def is_ignored(root: Path, file: str) -> bool:
    """Return whether a .gitignore matches `file`, which is relative to `root` and need not exist."""
    rules = _inherited_rules(root, repository_of(root) or root, {})
    path = str(root)
    names = file.split("/")
    for depth, name in enumerate(names, 1):
        rules += _read_rules(path, {})
        path = os.path.join(path, name)
        if _is_ignored(rules, path, is_folder=depth < len(names)):
            return True
    return False


def _tracked(repository: Path | None, signed: dict[str, str], memo: Memo | None) -> set[str]:
    """The absolute path of each file that git tracks, and of each folder above one."""
    if repository is None:
        return set()
    index = str((git_folder(repository) or repository / ".git") / "index")
    signed[index] = signature(index)
    names = memo.get(index) if memo else None
    if not isinstance(names, list):
        # Late: a run for which the memo answers starts no process.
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
        while name and (path := os.path.join(repository, name)) not in paths:
            paths.add(path)
            name = name.rpartition("/")[0]
    return paths


def _inherited_rules(root: Path, top: Path, signed: dict[str, str]) -> _Rules:
    """The rules of the folders above `root`, up to `top`."""
    chain = [root, *root.parents]
    rules: _Rules = ()
    for depth in range(chain.index(top), 0, -1) if top in chain else ():
        rules += _read_rules(str(chain[depth]), signed)
        if _is_ignored(rules, str(chain[depth - 1]), is_folder=True):
            # The repository above disowns this folder, so its rules say nothing about what is in it.
            rules = ()
    return rules


def _is_ignored(rules: _Rules, path: str, is_folder: bool) -> bool:
    """As in git, the last rule that matches decides."""
    encoded = os.fsencode(path)
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.expression.fullmatch(encoded, rule.start):
            return rule.ignores
    return False


def _read_rules(folder: str, signed: dict[str, str]) -> _Rules:
    path = Path(folder, ".gitignore")
    signed[str(path)] = signature(path)
    if os.path.islink(path) or not os.path.isfile(path):
        return ()
    start = len(os.fsencode(os.path.join(folder, "")))
    lines = (
        line.removesuffix(b"\r") for line in path.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n")
    )
    return tuple(_rule(line, start) for line in lines if line and not line.startswith(b"#"))


def _rule(line: bytes, start: int) -> _Rule:
    """gitignore(5), byte by byte. pathspec differs from git on blanks, brackets and `folder/**`."""
    line = re.sub(rb"(\\.)| +\Z", rb"\1", line, flags=re.DOTALL)
    pattern = line.removeprefix(b"!").removesuffix(b"/")
    anywhere = b"" if b"/" in pattern else b"(?:.*/)?"
    expression = re.compile(anywhere + re.sub(_TOKEN, _translate, pattern.removeprefix(b"/")), re.DOTALL)
    return _Rule(start, expression, ignores=not line.startswith(b"!"), folders_only=line.endswith(b"/"))


def _translate(token: re.Match[bytes]) -> bytes:
    if token.lastgroup != "members":
        return _WILDCARDS[token.lastgroup] if token.lastgroup else re.escape(token[0][-1:])
    members = b""
    for name, first, last in re.findall(_MEMBER, token["members"]):
        if not first and name not in _CLASSES:
            return _WILDCARDS["malformed"]
        # The first byte of a range matches even if the range is backwards.
        members += (
            b"\\x%02x-\\x%02x" % (first[-1], max(first[-1:], last[-1:])[0]) if first else _CLASSES[name]
        )
    return b"(?!/)[%s%s]" % (b"^" if token["negated"] else b"", members)
