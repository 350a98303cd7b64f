"""This module caches values that were computed from files, until the stat of one of those files changes.

The signature holds the ctime, which no program can set back, so an edit that keeps size and mtime is seen.
"""

import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from stat import S_ISDIR
from typing import Any

from arena.disk import read_json, write_json
from arena.recorder import is_old_enough, note_entries

ABSENT = "absent"


def signature(path: str | Path) -> str:
    """Return a string that changes whenever the file or directory does. Symlinks are followed."""
    try:
        found = os.stat(path)
    except OSError:
        return ABSENT
    if S_ISDIR(found.st_mode):
        note_entries(path)
    return stat_signature(found)


def stat_signature(stat: os.stat_result) -> str:
    return f"{stat.st_ctime_ns} {stat.st_mtime_ns} {stat.st_size} {stat.st_ino} {stat.st_mode}"


def changed_at(signed: str) -> int:
    """Return the ctime in the signature of a file that exists."""
    return int(signed.partition(" ")[0])


def is_settled(signed: str, now: int) -> bool:
    """Return False while a second edit could still land on the same tick of the file system's clock."""
    return signed == ABSENT or is_old_enough(changed_at(signed), now)


class Memo:
    """A memo keeps JSON values by name in one file. It starts empty if `edition` differs, as for new code."""

    def __init__(self, path: Path, edition: str = "") -> None:
        self._path = path
        self._edition = edition
        self._started = time.time_ns()
        saved = read_json(path)
        entries = saved.get("entries") if saved.get("edition") == edition else None
        self._entries: dict[str, Any] = entries if isinstance(entries, dict) else {}
        self._siblings: dict[str, Memo] = {}
        self._is_changed = False

    def sibling(self, name: str) -> "Memo":
        """Return the memo of this name in the same directory, which is saved when this one is."""
        if name not in self._siblings:
            self._siblings.setdefault(name, Memo(self._path.with_name(f"{name}.json"), self._edition))
        return self._siblings[name]

    @property
    def is_changed(self) -> bool:
        """A memo is changed if it or one of its siblings has anything to save."""
        return self._is_changed or any(sibling.is_changed for sibling in list(self._siblings.values()))

    def get(self, name: str) -> Any:
        """Return the value, or None if there is none or a file that it came from has changed."""
        match self._entries.get(name):
            case [dict(files), value] if all(signature(path) == signed for path, signed in files.items()):
                return value
        return None

    def put(self, name: str, value: object, files: Mapping[str, str], *, most: int = 0) -> None:
        """Remember `value`, unless one of `files` changed so recently that another edit could go unseen.

        `files` maps each path that `value` came from to its signature from before it was read.

        With `most`, the oldest entries are dropped until only that many are left.
        """
        if all(is_settled(signed, self._started) for signed in files.values()):
            self._entries.pop(name, None)
            self._entries[name] = [dict(files), value]
            while most and len(self._entries) > most:
                del self._entries[next(iter(self._entries))]
            self._is_changed = True

    def get_signed(self, name: str, signed: str) -> Any:
        """Return the value that `put_signed` stored, if its file's signature was `signed`, or else None."""
        entry = self._entries.get(name)
        return entry[1] if type(entry) is list and len(entry) == 2 and entry[0] == signed else None

    def put_signed(self, name: str, signed: str, value: object) -> None:
        if is_settled(signed, self._started):
            self._entries[name] = [signed, value]
            self._is_changed = True

    def save(self) -> None:
        """Write this memo and its siblings to disk. Only a run calls this, since a query writes nothing.

        A failure to write is ignored, because it costs only time.
        """
        for sibling in list(self._siblings.values()):
            sibling.save()
        if self._is_changed:
            with contextlib.suppress(OSError):
                write_json(self._path, {"edition": self._edition, "entries": self._entries})
            self._is_changed = False
