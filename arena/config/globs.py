"""The globs of BUILD.toml and site.toml: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any number of folders.

Wildcards match a leading dot. A pattern also matches itself as plain text, so `[slug].ts` needs no escaping.
"""

import functools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

_WILDCARD = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_TOKEN = re.compile(r"\*+|\[!?[^\]]+\]|.", re.DOTALL)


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
    return patterns[0] if len(patterns) == 1 else "{" + ",".join(patterns) + "}"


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


def expand(
    root: Path, pattern: str, *, skip: Collection[str] = (".git", ".arena"), links: bool = False
) -> list[str]:
    """The files on disk that `pattern` matches, sorted. `**` enters no folder named in `skip`.

    With `links`, a link to a folder matches as a file does, and `**` enters it unless it leads back.
    """
    if os.path.isfile(root / pattern):
        return [pattern]
    entered = () if links else None
    walks = (_walk(str(root), "", choice.split("/"), skip, entered) for choice in _choices(pattern))
    return sorted({path for walk in walks for path in walk})


def linked_folder(link: str, entered: tuple[Path, ...]) -> Path | None:
    """The folder behind a link, unless its files are listed anyway or it leads back here."""
    if not os.path.isdir(link):
        return None
    target = Path(os.path.realpath(link))
    overlaps = any(target.is_relative_to(folder) or folder.is_relative_to(target) for folder in entered)
    return None if overlaps else target


def _walk(
    root: str, prefix: str, segments: list[str], skip: Collection[str], entered: tuple[Path, ...] | None
) -> Iterator[str]:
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
        for entry in (entry for entry in entries if entry.name not in skip):
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(root, f"{prefix}{entry.name}/", segments, skip, entered)
            elif entered and entry.is_symlink() and (outside := linked_folder(entry.path, entered)):
                yield from _walk(root, f"{prefix}{entry.name}/", segments, skip, (*entered, outside))
        return
    matches = matcher((head,), folders=False)
    for entry in entries:
        if matches(entry.name) and entry.name not in skip:
            if rest:
                yield from _walk(root, f"{prefix}{entry.name}/", rest, skip, entered)
            elif (entered is not None and entry.is_symlink()) or entry.is_file():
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
