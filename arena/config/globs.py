"""This module matches and expands the globs of BUILD.toml and site.toml.

A glob may use `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any number of directories. Wildcards match a leading
dot. A pattern also matches itself as plain text, so `[slug].ts` needs no escaping.
"""

import functools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from arena.regex import Regex

_WILDCARD = Regex(r"[*?\[{]")
_NEVER_MATCHES = "(?!)"
_BRACES = Regex(r"\{([^{}]*,[^{}]*)\}")
_TOKEN = Regex(r"\*+|\[!?[^\]]+\]|.", re.DOTALL)


def is_glob(pattern: str) -> bool:
    return _WILDCARD.search(pattern) is not None


def split_negated(patterns: Iterable[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the plain patterns, and those that start with "!", without that sign."""
    wanted = []
    unwanted = []
    for pattern in patterns:
        if pattern.startswith("!"):
            unwanted.append(pattern[1:])
        else:
            wanted.append(pattern)
    return tuple(wanted), tuple(unwanted)


def any_of(patterns: Sequence[str]) -> str:
    """Return one pattern that matches what any of `patterns` does."""
    if len(patterns) == 1:
        return patterns[0]
    return "{" + ",".join(patterns) + "}"


def matcher(patterns: tuple[str, ...], *, folders: bool = True) -> Callable[[str], bool]:
    """Return a function that tells whether a relative POSIX path matches any of `patterns`.

    With `folders`, a pattern that matches a directory also matches everything below it.
    """
    expression = _compile(patterns, folders)
    return lambda path: expression.fullmatch(path) is not None


def matching(patterns: tuple[str, ...], paths: Iterable[str], *, folders: bool = True) -> list[str]:
    """Return the paths that match. On a whole worktree this is several times as fast as `matcher`."""
    if not patterns:
        return []
    return list(filter(_compile(patterns, folders).fullmatch, paths))


@functools.cache
def _compile(patterns: tuple[str, ...], folders: bool) -> re.Pattern[str]:
    alternatives = [re.escape(pattern) for pattern in patterns]
    for pattern in patterns:
        if is_glob(pattern):
            alternatives += map(_translate, _expand_braces(pattern))
    if folders and "." in patterns:
        alternatives.append(".*")
    expression = "|".join(alternatives) or _NEVER_MATCHES
    anything_below = "(?:/.*)?" if folders else ""
    return re.compile(f"(?:{expression}){anything_below}", re.DOTALL)


def expand(
    root: Path, pattern: str, *, skip: Collection[str] = (".git", ".arena"), links: bool = False
) -> list[str]:
    """Return the files on disk that `pattern` matches, sorted. `**` enters no directory named in `skip`.

    With `links`, a symlink to a directory matches as a file does, and `**` enters it if `linked_folder`
    allows.
    """
    if os.path.isfile(root / pattern):
        return [pattern]
    entered = () if links else None
    paths: set[str] = set()
    for choice in _expand_braces(pattern):
        paths.update(_walk(str(root), "", choice.split("/"), skip, entered))
    return sorted(paths)


def linked_folder(link: str, entered: tuple[Path, ...]) -> Path | None:
    """Return the directory that a symlink points to, or None if it should not be entered.

    The directory is not entered if it lies in one of `entered`, whose files are listed anyway, or if it
    contains one of them.
    """
    if not os.path.isdir(link):
        return None
    target = Path(os.path.realpath(link))
    for folder in entered:
        if target.is_relative_to(folder) or folder.is_relative_to(target):
            return None
    return target


def _walk(
    root: str, prefix: str, segments: list[str], skip: Collection[str], entered: tuple[Path, ...] | None
) -> Iterator[str]:
    """Yield the files below `root/prefix` that the remaining `segments` of a pattern match.

    `entered` holds the real directories that `**` has entered so far. It is None if links are not followed.
    """
    head, *rest = segments
    if not is_glob(head):
        if rest:
            yield from _walk(root, f"{prefix}{head}/", rest, skip, entered)
        elif os.path.isfile(f"{root}/{prefix}{head}"):
            yield prefix + head
        return
    try:
        entries = list(os.scandir(f"{root}/{prefix}"))
    except (FileNotFoundError, NotADirectoryError):
        return
    if head == "**":
        if entered == ():
            entered = (Path(os.path.realpath(f"{root}/{prefix}")),)
        yield from _walk(root, prefix, rest or ["*"], skip, entered)
        for entry in entries:
            if entry.name in skip:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(root, f"{prefix}{entry.name}/", segments, skip, entered)
            elif entered and entry.is_symlink():
                target = linked_folder(entry.path, entered)
                if target:
                    yield from _walk(root, f"{prefix}{entry.name}/", segments, skip, (*entered, target))
        return
    matches = matcher((head,), folders=False)
    for entry in entries:
        if matches(entry.name) and entry.name not in skip:
            if rest:
                yield from _walk(root, f"{prefix}{entry.name}/", rest, skip, entered)
            elif (entered is not None and entry.is_symlink()) or entry.is_file():
                yield prefix + entry.name


def _expand_braces(pattern: str) -> list[str]:
    """Return a pattern for each choice that the `{a,b}` in `pattern` offer."""
    braces = _BRACES.search(pattern)
    if not braces:
        return [pattern]
    before = pattern[: braces.start()]
    after = pattern[braces.end() :]
    patterns = []
    for choice in braces[1].split(","):
        patterns += _expand_braces(before + choice + after)
    return patterns


def _translate(pattern: str) -> str:
    """Return the regular expression for a pattern that has no braces."""
    *parents, last = pattern.split("/")
    expression = ""
    for parent in parents:
        if parent == "**":
            expression += "(?:[^/]+/)*"
        else:
            expression += _translate_segment(parent) + "/"
    if last == "**":
        return expression + ".+"
    return expression + _translate_segment(last)


def _translate_segment(segment: str) -> str:
    return "".join(map(_translate_token, _TOKEN.findall(segment)))


def _translate_token(token: str) -> str:
    if token[0] == "*":
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if len(token) == 1:
        return re.escape(token)
    return _translate_brackets(token[1:-1])


def _translate_brackets(members: str) -> str:
    """Return the regular expression for `[members]`. It never matches a slash."""
    lookahead = "?="
    if members.startswith("!") and len(members) > 1:
        lookahead = "?!"
        members = members[1:]
    ranges = []
    for low, written_high in re.findall(r"(.)(?:-(.))?", members, re.DOTALL):
        high = written_high or low
        if low <= high:
            ranges.append(f"[{re.escape(low)}-{re.escape(high)}]")
    return f"({lookahead}{'|'.join(ranges) or _NEVER_MATCHES})[^/]"
