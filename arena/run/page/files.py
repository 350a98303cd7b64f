"""This module writes the blocks that become files, and tells which of them later blocks have read."""

import contextlib
import os
from pathlib import Path

from arena.judge.observations import Observation, RunFailed, Unchecked
from arena.run.page.planning import Job
from arena.run.page.protocol import Settings


class PageFiles:
    """This class tracks the files that a page has written into its private working directory and HOME."""

    def __init__(self, settings: Settings, folder: Path, home: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._home = home
        self._unread: dict[Path, Job] = {}

    def write(self, job: Job) -> Observation:
        """Write a job's file, and return what is known of its block until something reads it."""
        name = job.file
        text = self._settings.replaced(job.block.text)
        path = self._home / name[2:] if name.startswith("~/") else self._folder / name
        # A block may have left a symlink here, and this process is not isolated.
        if not any(path.parent.resolve().is_relative_to(top.resolve()) for top in (self._folder, self._home)):
            return RunFailed(f"{name} is outside the page's folder")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(f"{text}\n".encode())
            path.chmod(0o755 if text.startswith("#!") else 0o644)
            _mark_unread(path)
            # A worker uses this file to tell the page's own code from code that some tool has generated.
            with open(self._folder.parent / "shown-files", "a", encoding="utf-8", opener=_no_links) as shown:
                shown.write(f"{text}\n")
        except OSError as error:
            return RunFailed(f"{name} cannot be written: {error.strerror}")
        self._unread[path] = job
        return Unchecked(f"it became {name}, which no passing block read")

    def take_newly_read(self, code: str) -> list[Job]:
        """Return the jobs whose files `code` has just read, for the first time since they were written."""
        read = [path for path in self._unread if _was_read(path, code)]
        return [self._unread.pop(path) for path in read]

    def forget_reads(self) -> None:
        """Forget the latest reads, since what a failing block has read is no evidence."""
        for path in self._unread:
            with contextlib.suppress(OSError):
                _mark_unread(path)


def _no_links(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o644)


def _mark_unread(path: Path) -> None:
    """Set the access time to 0. The next read updates it, since it is older than the file's last change."""
    os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)


def _was_read(path: Path, code: str) -> bool:
    """Return whether the file was read. On a mount without access times, return whether `code` names it."""
    try:
        if os.statvfs(path).f_flag & getattr(os, "ST_NOATIME", 0):
            return path.stem in code
        return path.stat().st_atime > 0
    except OSError:
        return False
