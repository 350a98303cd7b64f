"""The globs of BUILD.toml and site.toml: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any number of folders.

Wildcards match a leading dot. A pattern also matches itself as plain text, so `[slug].ts` needs no escaping.
"""

import functools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

_WILDCARD = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_TOKEN = re.compile(r"\*+|\[!?[^\]]+\]|.", re.DOTALL)


def is_glob(pattern: str) -> bool:
    return _WILDCARD.search(pattern) is not None


def matcher(patterns: tuple[str, ...], *, folders: bool = True) -> Callable[[str], bool]:
    """A test for relative POSIX paths. With `folders`, a pattern that matches a folder matches all below."""
    expression = _compiled(patterns, folders)
    return lambda path: expression.fullmatch(path) is not None


def matching(patterns: tuple[str, ...], paths: Iterable[str], *, folders: bool = True) -> list[str]:
    """As a filter by `matcher`, but several times as fast on a whole worktree."""
    return list(filter(_compiled(patterns, folders).fullmatch, paths)) if patterns else []


@functools.cache
def _compiled(patterns: tuple[str, ...], folders: bool) -> re.Pattern[str]:
    forms = [re.escape(pattern) for pattern in patterns]
    forms += [_translate(choice) for pattern in filter(is_glob, patterns) for choice in _choices(pattern)]
    if folders and "." in patterns:
        forms.append(".*")
    return re.compile(f"(?:{'|'.join(forms) or '(?!)'}){'(?:/.*)?' if folders else ''}", re.DOTALL)


def expand(root: Path, pattern: str, *, skip: Collection[str] = (".git", ".arena")) -> list[str]:
    """The files on disk that `pattern` matches, sorted. `**` enters no link and no folder named in `skip`."""
    if os.path.isfile(root / pattern):
        return [pattern]
    found = {path for choice in _choices(pattern) for path in _walk(str(root), "", choice.split("/"), skip)}
    return sorted(found)


def _walk(root: str, prefix: str, segments: list[str], skip: Collection[str]) -> Iterator[str]:
    head, *rest = segments
    if not is_glob(head):
        if rest:
            yield from _walk(root, f"{prefix}{head}/", rest, skip)
        elif os.path.isfile(f"{root}/{prefix}{head}"):
            yield prefix + head
        return
    try:
        entries = list(os.scandir(f"{root}/{prefix}"))
    except (FileNotFoundError, NotADirectoryError):
        return
    if head == "**":
        yield from _walk(root, prefix, rest or ["*"], skip)
        for entry in entries:
            if entry.name not in skip and entry.is_dir(follow_symlinks=False):
                yield from _walk(root, f"{prefix}{entry.name}/", segments, skip)
        return
    matches = matcher((head,), folders=False)
    for entry in entries:
        if matches(entry.name) and entry.name not in skip:
            if rest:
                yield from _walk(root, f"{prefix}{entry.name}/", rest, skip)
            elif entry.is_file():
                yield prefix + entry.name


def _choices(pattern: str) -> list[str]:
    if not (braces := _BRACES.search(pattern)):
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [choice for word in braces[1].split(",") for choice in _choices(before + word + after)]


def _translate(pattern: str) -> str:
    *parents, last = pattern.split("/")
    start = "".join("(?:[^/]+/)*" if parent == "**" else _segment(parent) + "/" for parent in parents)
    return start + (".+" if last == "**" else _segment(last))


def _segment(segment: str) -> str:
    return "".join(map(_token, _TOKEN.findall(segment)))


def _token(token: str) -> str:
    if token[0] == "*":
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if len(token) == 1:
        return re.escape(token)
    negated = token[1] == "!" and len(token) > 3
    members = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1], re.DOTALL)
    ranges = [f"[{re.escape(low)}-{re.escape(high or low)}]" for low, high in members if low <= (high or low)]
    return f"(?{'!' if negated else '='}{'|'.join(ranges) or '(?!)'})[^/]"
