"""This module knows the files that pages may quote: who owns each, whether it is here, and what it holds.

Explained as `quoted-paths`: Which file a fence's `file` means, and which worktree owns it.

`file` starts at the quoted side of the worktree that the fence's language names, and otherwise at the project
root (for a worktree's own page, at that worktree first). `[languages]` in site.toml adds to these defaults,
as in `zsh = "sh"`, and a language also names a worktree that has its name.

The defaults are `py` (python, py), `ts` (typescript, ts, javascript, js), `rs` (rust, rs), `go` (go, golang),
`java`, `dotnet` (csharp, cs, c#), `cxx` (cpp, c++, cxx) and `swift`. Pages that live in a worktree go in its
`[worktree] pages`, and are read on its quoted side.

Any other quoted file belongs to the innermost worktree that contains it, and its key is `<worktree>:<path>`.
Where worktrees share a directory, the one whose `runs`, `each` or exemptions match the file owns it; failing
that, the first by name. Links are resolved first. A quote that ends up outside the project and its worktrees
is refused.

The owner's BUILD file holds the file's exemptions and known drift. Any artifact whose `runs` leads to the
same file on the owner's run side counts as running it, for drift and for coverage, even from a worktree
around or inside the owner.

A site that keeps its own copy of the quoted files names it in `quoted_snapshot`.

That is a JSON object from `"<worktree>:<path>"` to the text, or to an object with the text in `"content"`.
Drift compares it with the run side, since it is what readers see. A worktree that names a quoted checkout
(`quoted_path`, `quoted_ref` or its variable) uses the snapshot only where that checkout is absent. If the
snapshot holds some files of a worktree, a fence that quotes any other is broken.
"""

import codecs
import functools
import json
import os
import re
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from arena.config.globs import matcher
from arena.config.model import BuildFile
from arena.errors import ArenaError
from arena.memo import ABSENT, signature
from arena.pages.model import Broken, file_key
from arena.pages.regions import Source
from arena.workspace.checkout import Worktree

LIMIT = 16 * 1024 * 1024
MISSING = "does not exist"
_PATH_MAX = 4096


class Absent(Exception):
    """The file's checkout is not here, and no snapshot stands in for it."""


class Folder(NamedTuple):
    """A folder is one checkout of a worktree, in which quoted files may lie."""

    worktree: str
    path: str
    quoted: bool
    absent: str
    """If the checkout is not here, this says why. Otherwise it is empty."""
    claims: tuple[str, ...]
    """The claims are globs of the files that the worktree's BUILD file runs or exempts.

    They decide who owns a file where several worktrees share a directory.
    """
    only_runs: bool = False
    """True means that the worktree names no checkout to quote, so a snapshot is read before this one."""


class Location(NamedTuple):
    """A location names a file with its links resolved. `file` is relative to `worktree`, or to the root."""

    path: str
    worktree: str | None
    file: str
    absent: str = ""
    refused: bool = False
    snapshot: Literal["if-absent", "first", "only"] = "if-absent"
    """This says when to read quoted_snapshot. It is "only" if a fence's language names the worktree."""


def read_bytes(path: str | Path) -> bytes:
    """Return a file's content, or raise Broken with a phrase that follows the file's name."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Broken("is a folder" if stat.S_ISDIR(status.st_mode) else "is not a regular file")
        if status.st_size > LIMIT:
            raise Broken(f"has {status.st_size:,} bytes, over the limit of 16 MiB")
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        raise Broken(MISSING) from None
    except OSError as error:
        raise Broken(f"cannot be read: {error.strerror}") from None


def decode(data: bytes, encoding: str = "utf-8") -> str:
    try:
        is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        # UTF-16 without a BOM is valid UTF-8, but no page or source holds a NUL.
        if is_utf8 and b"\0" in data:
            raise Broken("is not UTF-8: it is binary, or UTF-16. Save it as UTF-8")
        return data.decode(encoding)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        name = "UTF-8" if is_utf8 else encoding
        raise Broken(f"is not {name} (line {line}). Save it as {name}") from None
    except (LookupError, ValueError):
        raise Broken(f'cannot be read: "{encoding}" is not an encoding') from None


def folders_of(checkouts: Mapping[str, Worktree]) -> tuple[Folder, ...]:
    """Return the checkouts of all worktrees, innermost first."""
    sides = []
    for checkout in checkouts.values():
        if checkout.run.path != checkout.quoted.path:
            sides.append((checkout, checkout.run))
        sides.append((checkout, checkout.quoted))
    paths = [side.path for _, side in sides]
    folders = []
    for checkout, side in sides:
        # Only worktrees that share a directory get claims, so that most BUILD edits cause no new scan.
        is_shared = paths.count(side.path) > 1
        folder = Folder(
            worktree=checkout.name,
            path=str(side.path),
            quoted=side is checkout.quoted,
            absent=side.absent,
            claims=_list_claims(checkout.build) if is_shared else (),
            only_runs=not _has_quoted_checkout(checkout),
        )
        folders.append(folder)
    folders.sort(key=lambda folder: (-len(folder.path), not folder.quoted, folder.worktree))
    return tuple(folders)


def _has_quoted_checkout(checkout: Worktree) -> bool:
    spec = checkout.build.worktree
    is_overridden = checkout.quoted.override not in ("", checkout.run.override)
    return is_overridden or spec.quoted_path is not None or spec.quoted_ref is not None


def _list_claims(build: BuildFile) -> tuple[str, ...]:
    """Return globs of the files that a BUILD file exempts or runs."""
    claims = []
    for exemption in build.exemptions:
        for path in exemption.path:
            claims.append(path.partition("#")[0])
    for artifact in build.artifacts:
        glob = artifact.each or ""
        for run in artifact.runs or (glob,):
            filled = run.replace("{{file}}", glob).replace("{{dir}}", os.path.dirname(glob) or ".")
            claims.append(os.path.normpath(re.sub(r"\{\{\w+\}\}", "*", filled)))
    return tuple(claims)


def is_in_folder(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def real_paths() -> Callable[[str], str]:
    """Return a quicker `os.path.realpath` for absolute paths.

    It resolves each directory once, so most files cost one stat.
    """
    real_folder = functools.cache(os.path.realpath)

    def real_path(path: str) -> str:
        folder, name = os.path.split(path)
        if os.path.islink(path):
            return os.path.realpath(path)
        return os.path.normpath(os.path.join(real_folder(folder), name))

    return real_path


class Sources:
    """This class reads each of a site's files once. `seen` gathers the signature of every consulted path."""

    def __init__(
        self, root: Path, folders: tuple[Folder, ...], snapshot: Path | None, bounds: Iterable[Path] = ()
    ) -> None:
        self.root = root
        self.folders = folders
        self.seen: dict[str, str] = {}
        self._bounds = [str(root), *map(str, bounds)]
        self._snapshot_path = snapshot
        self._snapshot: dict[str, str] | None = None
        self._signature = functools.cache(signature)
        self._names = functools.cache(_list_directory)
        self._real_path = real_paths()
        self._is_in_root = functools.cache(lambda path: is_in_folder(self._real_path(path), str(root)))
        self._locations: dict[tuple[str, str | None], Location] = {}
        self._sources: dict[tuple[Location, str], Source] = {}

    def exists(self, path: str | Path) -> bool:
        signed = self._signature(str(path))
        self.seen[str(path)] = signed
        return signed != ABSENT

    def names(self, folder: Path) -> frozenset[str]:
        """Return the names in a directory, or none if it cannot be listed."""
        if self.exists(folder):
            return self._names(folder)
        return frozenset()

    def are_unchanged(self, seen: Mapping[str, str]) -> bool:
        return all(self._signature(path) == signed for path, signed in seen.items())

    def has_stayed_in_root(self) -> bool:
        """Return whether the files in `seen` read the same whichever worktrees the project has."""
        if self._snapshot_path:
            return False
        return all(self._is_in_root(path) for path, signed in self.seen.items() if signed != ABSENT)

    def quoted_side(self, worktree: str) -> Path | None:
        for folder in self.folders:
            if folder.worktree == worktree and folder.quoted:
                return Path(folder.path)
        return None

    def locate(self, path: Path, worktree: str | None = None) -> Location:
        """Return a file's location.

        The file's owner is `worktree` if that contains the file, and otherwise the innermost worktree that
        does.
        """
        written = str(path)[:_PATH_MAX]
        self.exists(written)  # This records the signature in `seen`.
        if (written, worktree) not in self._locations:
            self._locations[written, worktree] = self._locate(self._real_path(written), worktree)
        return self._locations[written, worktree]

    def _locate(self, path: str, worktree: str | None) -> Location:
        enclosing = [folder for folder in self.folders if is_in_folder(path, folder.path)]
        enclosing = [folder for folder in enclosing if folder.worktree == worktree] or enclosing
        if not enclosing:
            refused = not any(is_in_folder(path, bound) for bound in self._bounds)
            return Location(path, None, os.path.relpath(path, self.root), refused=refused)
        file = os.path.relpath(path, enclosing[0].path)
        tied = [folder for folder in enclosing if folder.path == enclosing[0].path]
        owner = next((folder for folder in tied if matcher(folder.claims)(file)), tied[0])
        location = Location(path, owner.worktree, file, owner.absent)
        if not owner.only_runs:
            return location
        return location._replace(snapshot="only" if owner.worktree == worktree else "first")

    def read(self, location: Location, encoding: str = "utf-8") -> Source:
        """Return a file's lines. Raise Absent, or Broken with a phrase that follows the file's name."""
        if location.refused:
            raise Broken("is outside the project and its worktrees")
        copy = None
        if location.absent or location.snapshot != "if-absent":
            copy = self._find_in_snapshot(location)
        if (location, encoding) not in self._sources:
            text = decode(read_bytes(location.path), encoding) if copy is None else copy
            self._sources[location, encoding] = Source.of(text)
        return self._sources[location, encoding]

    def _find_in_snapshot(self, location: Location) -> str | None:
        snapshot = self.snapshot()
        key = file_key(location.worktree, location.file)
        if key in snapshot:
            return snapshot[key]
        needs_snapshot = location.absent or location.snapshot == "only"
        if needs_snapshot and any(other.startswith(f"{location.worktree}:") for other in snapshot):
            raise Broken("is not in quoted_snapshot. Regenerate the snapshot")
        if location.absent:
            raise Absent(location.absent)
        return None

    def snapshot(self) -> dict[str, str]:
        if self._snapshot_path is None:
            return {}
        self.exists(self._snapshot_path)
        if self._snapshot is None:
            self._snapshot = _read_snapshot(self._snapshot_path, self.root)
        return self._snapshot


def _list_directory(folder: Path) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


def _read_snapshot(path: Path, root: Path) -> dict[str, str]:
    name = f"{os.path.relpath(path, root)} (quoted_snapshot)"
    try:
        entries = json.loads(path.read_bytes())
    except OSError as error:
        raise ArenaError(f"{name}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ArenaError(f"{name}: not valid JSON: {error}.") from None
    if not isinstance(entries, dict):
        raise ArenaError(f'{name}: expected an object keyed "slug:path".')
    texts = {}
    for key, entry in entries.items():
        text = entry.get("content") if isinstance(entry, dict) else entry
        if not isinstance(text, str):
            raise ArenaError(f'{name}: {json.dumps(key)}: expected a string, or an object with "content".')
        slug, _, file = key.partition(":")
        texts[file_key(slug, os.path.normpath(file))] = text.encode(errors="replace").decode()
    return texts
