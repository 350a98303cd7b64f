"""This store is a directory with one file for each record. Many machines may share it."""

import contextlib
import os
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from arena.disk import write_atomically
from arena.engine.stores import SIZE_LIMIT, record_path
from arena.regex import Regex

_RECORD = Regex(r"[0-9a-f]{64}\.json")
_PARTIAL = Regex(r"\.[0-9a-f]{16}\.partial")
_HOUR = 3600


class Pruned(NamedTuple):
    removed: int
    kept: int
    kept_bytes: int


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.secrets: Mapping[str, str] = {}
        self._used: list[str] = []

    def __str__(self) -> str:
        return str(self.folder)

    def path(self, key: str) -> str:
        return f"{self.folder}/{record_path(key)}"

    def get_many(self, keys: Collection[str]) -> Iterator[tuple[str, bytes]]:
        for key in keys:
            path = self.path(key)
            try:
                # Non-blocking, so that a FIFO in a record's place cannot hang the run.
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            except (FileNotFoundError, NotADirectoryError):
                continue
            try:
                stat = os.fstat(descriptor)
                record = os.read(descriptor, min(stat.st_size, SIZE_LIMIT))
            except IsADirectoryError:
                record = b""
            finally:
                os.close(descriptor)
            if time.time() - stat.st_mtime > _HOUR:
                self._used.append(path)
            yield key, record

    def put(self, key: str, record: bytes) -> None:
        write_atomically(Path(self.path(key)), record)

    def delete(self, key: str) -> None:
        try:
            os.unlink(self.path(key))
        except OSError:
            # A read-only file system refuses even where there is nothing to remove.
            if os.path.lexists(self.path(key)):
                raise

    def mark_used(self) -> None:
        """Update the mtime of the records that were read, so that `prune` keeps them longest."""
        while self._used:
            with contextlib.suppress(OSError):
                os.utime(self._used.pop())

    def prune(self, *, max_bytes: float, max_age: float) -> Pruned:
        """Remove records, least recently used first. A file that is not ours is never touched."""
        now = time.time()
        for used, _, path in self._files(_PARTIAL):
            if now - used > _HOUR:
                path.unlink(missing_ok=True)
        removed = 0
        kept = 0
        kept_bytes = 0
        for used, size, path in sorted(self._files(_RECORD), reverse=True):
            if removed or kept_bytes + size > max_bytes or now - used > max_age:
                path.unlink(missing_ok=True)
                removed += 1
            else:
                kept += 1
                kept_bytes += size
        return Pruned(removed, kept, kept_bytes)

    def _files(self, name: Regex) -> list[tuple[float, int, Path]]:
        """Return the mtime, size and path of each file in the store whose name matches."""
        found = []
        for path in self.folder.glob("v1/??/*"):
            with contextlib.suppress(FileNotFoundError):
                if name.fullmatch(path.name) and path.is_file():
                    stat = path.stat()
                    found.append((stat.st_mtime, stat.st_size, path))
        return found
