"""This module reads and writes worktrees.lock, and checks that it still agrees with the BUILD files."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from arena.config.model import WorktreeSpec
from arena.config.project import LOCK_FILE, Project, read_toml
from arena.disk import write_atomically
from arena.errors import ArenaError, did_you_mean
from arena.regex import Regex

VERSION = 1
OBJECT_NAME = Regex(r"[0-9a-f]{40}|[0-9a-f]{64}")
_HEADER = "# Written by `arena lock`. Commit it, and move a pin with `arena lock --upgrade NAME`.\n"
_HASH_PATTERNS = {"commit": OBJECT_NAME, "quoted_commit": OBJECT_NAME, "sha256": Regex(r"[0-9a-f]{64}")}
_VALID_KEY_SETS = (
    ("git", "ref", "commit"),
    ("git", "ref", "commit", "quoted_ref", "quoted_commit"),
    ("archive", "sha256"),
)


class LockEntry(NamedTuple):
    """A lock entry records one worktree's pins, and what its BUILD file said when they were made."""

    git: str | None = None
    ref: str | None = None
    commit: str | None = None
    quoted_ref: str | None = None
    quoted_commit: str | None = None
    archive: str | None = None
    sha256: str | None = None


def is_pinned(worktree: WorktreeSpec) -> bool:
    """Return whether a worktree comes from git or an archive, rather than from a local directory."""
    return worktree.git is not None or bool(worktree.archive)


def declare_entry(worktree: WorktreeSpec) -> LockEntry:
    """Return the entry that a pinned worktree's BUILD file asks for, without any pins."""
    if worktree.git is None:
        return LockEntry(archive=" && ".join(map(shlex.join, worktree.archive)))
    ref = "HEAD" if worktree.ref is None else worktree.ref
    return LockEntry(git=worktree.git, ref=ref, quoted_ref=worktree.quoted_ref)


def keep_valid_pins(worktree: WorktreeSpec, locked: LockEntry | None) -> LockEntry:
    """Return the entry that the BUILD file asks for, with the pins of `locked` that still fit it."""
    wanted = declare_entry(worktree)
    if locked is None or (locked.git, locked.archive) != (wanted.git, wanted.archive):
        return wanted
    return wanted._replace(
        commit=_keep_valid_commit(wanted.ref, locked.ref, locked.commit),
        quoted_commit=_keep_valid_commit(wanted.quoted_ref, locked.quoted_ref, locked.quoted_commit),
        sha256=locked.sha256,
    )


def _keep_valid_commit(ref: str | None, locked_ref: str | None, commit: str | None) -> str | None:
    """Return the locked commit, unless the ref has changed or is the hash of another commit."""
    if ref != locked_ref:
        return None
    if ref is not None and OBJECT_NAME.fullmatch(ref.lower()) and ref.lower() != commit:
        return None
    return commit


def explain_stale_entry(worktree: WorktreeSpec, locked: LockEntry | None) -> str:
    """Return why `locked` is out of date for this worktree, or "" if it is current."""
    if locked is None:
        return f"it is not in {LOCK_FILE}"
    valid = keep_valid_pins(worktree, locked)
    if valid == locked:
        return ""
    for key in ("git", "archive", "ref", "quoted_ref"):
        if getattr(valid, key) != getattr(locked, key):
            return f"its `{key}` has changed since {LOCK_FILE} was written"
    return f"{LOCK_FILE} has another commit than the one that its BUILD file names"


def read_lock(project: Project) -> dict[str, LockEntry]:
    """Return the lock's entries by worktree name, or none if there is no lock file.

    Raise ArenaError if the file cannot be trusted.
    """
    path = project.root / LOCK_FILE
    if not path.exists():
        return {}
    mistakes: list[str] = []
    document = read_toml(path, mistakes)
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ArenaError(
            f"{LOCK_FILE}: its format version is {version}; this arena reads {VERSION}. Upgrade docs-arena."
        )
    if not mistakes:
        mistakes = list(_find_mistakes(document))
    if mistakes:
        advice = "restore it from version control, or delete it and run: arena lock"
        raise ArenaError(*(f"{LOCK_FILE}: {line}" for line in (*mistakes, advice)))
    return {name: LockEntry(**table) for name, table in document.get("worktree", {}).items()}


def _find_mistakes(document: Mapping[str, object]) -> Iterator[str]:
    if type(document.get("version")) is not int or document["version"] != VERSION:
        yield f"expected version = {VERSION}."
    for key in document:
        if key not in ("version", "worktree"):
            yield f"unknown key {key!r}."
    tables = document.get("worktree", {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        yield "worktree: expected tables headed [worktree.<name>]."
        return
    for name, table in tables.items():
        for mistake in _find_entry_mistakes(table):
            yield f"worktree {name!r}: {mistake}"


def _find_entry_mistakes(table: Mapping[str, object]) -> Iterator[str]:
    """Yield the mistakes in one entry, judged against the valid set of keys that is closest to it."""
    expected_keys = min(_VALID_KEY_SETS, key=lambda keys: len(set(keys) ^ set(table)))
    for key in expected_keys:
        if key not in table:
            yield f"missing key {key!r}."
    for key, value in table.items():
        if key not in expected_keys:
            yield f"unknown key {key!r}.{did_you_mean(key, expected_keys)}"
        elif not isinstance(value, str):
            yield f"{key}: expected a string, found {value!r}."
        elif key in _HASH_PATTERNS and not _HASH_PATTERNS[key].fullmatch(value):
            yield f"{key}: expected a whole hash in lower-case hex, found {value!r}."


def write_lock(project: Project, entries: Mapping[str, LockEntry]) -> None:
    """Write the lock file, unless it is up to date. The same entries always give the same bytes."""
    import tomli_w

    tables = {}
    for name in sorted(entries):
        fields = entries[name]._asdict()
        tables[name] = {key: value for key, value in fields.items() if value is not None}
    document: dict[str, object] = {"version": VERSION}
    if tables:
        document["worktree"] = tables
    data = (_HEADER + tomli_w.dumps(document)).encode()
    path = project.root / LOCK_FILE
    if not path.exists() or path.read_bytes() != data:
        write_atomically(Path(os.path.realpath(path)), data)
