"""What a checkout held when it was made, and what a user has changed in it since."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from pathspec import GitIgnoreSpec

# Stands for a git worktree's `.git` file, whose text differs from one checkout to the next.
_GIT_LINK = "git"
_LITTER = ("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".DS_Store")
_Rules = tuple[tuple[str, GitIgnoreSpec], ...]


def digests(root: Path) -> dict[str, str]:
    """A digest of each file and link below `root`, by relative path."""
    return {path: digest(root / path) for path in _walk(root, "", None)}


def edited(
    root: Path, before: Mapping[str, str], after: Mapping[str, str], is_output: Callable[[str], bool]
) -> list[str]:
    """How `root` differs from `before`, in ways that replacing it by `after` would lose."""
    present = set(_walk(root, "", (("", GitIgnoreSpec.from_lines(_LITTER)),)))
    present |= {path for path in before if os.path.lexists(root / path)}
    if not present - {".git"}:
        return []
    found = []
    for path in sorted(present | before.keys()):
        if is_output(path) or (path not in present and before[path] == _GIT_LINK):
            continue
        now = digest(root / path) if path in present else None
        if now not in (before.get(path), after.get(path)):
            found.append(
                f"{'deleted' if now is None else 'modified' if path in before else 'untracked'}: {path}"
            )
    return found


def digest(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(path)}"
    if not stat.S_ISREG(mode):
        return "no file"
    if path.name == ".git":
        return _GIT_LINK
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() + (
            " executable" if mode & stat.S_IXUSR else ""
        )


def _walk(root: Path, prefix: str, rules: _Rules | None) -> Iterator[str]:
    """Files and links; with `rules`, only those that these and the .gitignore files on the way leave."""
    if rules is not None and (ignore := root / prefix / ".gitignore").is_file():
        rules = (*rules, (prefix, GitIgnoreSpec.from_lines(os.fsdecode(ignore.read_bytes()).splitlines())))
    for entry in list(os.scandir(root / prefix)):
        is_folder = entry.is_dir(follow_symlinks=False)
        path = prefix + entry.name + "/" * is_folder
        verdicts = (spec.check_file(path.removeprefix(base)).include for base, spec in reversed(rules or ()))
        if not next((verdict for verdict in verdicts if verdict is not None), False):
            yield from _walk(root, path, rules) if is_folder else [path]
