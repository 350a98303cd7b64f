"""This module repeats the report of the last green run, if nothing that the run looked at has changed.

`arena.recorder` writes the recording. This module runs before the rest of the arena is imported, so it uses
only what Python has loaded at its start, and hashlib.

Explained as `replay`: When `arena run` repeats its last report without loading the project.

A green `arena run` records every file, directory and variable that the arena itself looked at. While those
are the same, and each tool that may be a shim gives the same version, the same command repeats the report
without loading the project, for up to 12 hours. A run is not recorded under GitHub Actions, if it contacts a
shared store, or with a flag beyond selection, `--require`, `--strict`, `--verbose` and `--jobs`.
`doit` replays in the same way, unless dodo.py has other tasks too.
"""

import hashlib
import marshal
import os
import stat
import sys
import time
from collections.abc import Callable

from arena import LOADED_AT

STATE = ".arena"
RECORDING = f"{STATE}/memo/replay"
DOIT_RECORDING = f"{STATE}/memo/replay-doit"
REPORT = f"{STATE}/report.json"
SECONDS = "\0seconds\0"
"""In a recording, this stands where the time that the run took is shown."""

FileState = int | tuple[int, ...]
"""A file's state is the parts of its stat that matter, or the errno if the stat failed."""
ToolAnswer = tuple[str, str, dict[str, str], list[str], str]
"""A tool's answer records how the tool was asked for its version, and what it said.

The items are the program, its working directory, the environment variables that were added, the names of
those that it inherited, and the answer.
"""


def identify_run(arguments: list[str]) -> bytes:
    """Return a digest of all that a run is given apart from files. A variable's value may be a secret."""
    # A shell changes these from one command to the next.
    variables = sorted(item for item in os.environb.items() if item[0] not in (b"_", b"OLDPWD"))
    terminals = [tuple(os.get_terminal_size(stream)) for stream in (1, 2) if os.isatty(stream)]
    process = (os.getcwd(), os.geteuid(), tuple(os.uname()), os.isatty(1), os.isatty(2), terminals)
    interpreter = (sys.executable, sys.version, sys.path, tuple(sys.flags), __file__)
    return hashlib.sha256(ascii((arguments, variables, process, interpreter)).encode()).digest()


def state_of(found: os.stat_result) -> tuple[int, ...]:
    """Return the parts of a stat that matter.

    A directory's times are left out. They change with its entries, which are compared by name.
    """
    if stat.S_ISDIR(found.st_mode):
        return (found.st_mode, found.st_uid, found.st_gid)
    return signature_of(found)


def signature_of(found: os.stat_result) -> tuple[int, ...]:
    return (found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino, found.st_mode)


def digest_entries(directory: str) -> bytes:
    """Return a digest of the names in a directory, with what a listing tells of each."""
    entries = []
    with os.scandir(directory) as listing:
        for entry in listing:
            if entry.name in (STATE, "__pycache__"):
                continue  # A first run makes these, and no verdict depends on that.
            target = os.readlink(entry.path) if entry.is_symlink() else ""
            entries.append((entry.name, entry.is_dir(follow_symlinks=False), entry.is_file(), target))
    return hashlib.sha256(ascii(sorted(entries)).encode()).digest()


def digest_content(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def replay(identity: bytes, versions_hold: Callable[[list[ToolAnswer]], bool], recording: str) -> bool:
    """Write the recorded run's report and output, and return True, if the recording is still valid."""
    root = _find_root(recording)
    if root is None:
        return False
    try:
        with open(os.path.join(root, recording), "rb") as file:
            if file.read(len(identity)) != identity:
                return False
            expires, files, versions, report, output = marshal.loads(file.read())
        if not (time.time() < expires and _files_hold(*files) and versions_hold(versions)):
            return False
        seconds = (time.time_ns() - LOADED_AT) / 10**9
        _write_report(os.path.join(root, REPORT), report.replace(SECONDS, f"{seconds:.3f}"))
    except (OSError, EOFError, ValueError, TypeError):
        return False  # The full run that follows reports any real problem.
    for descriptor, text in output:
        stream = sys.stdout if descriptor == 1 else sys.stderr
        stream.buffer.write(
            text.replace(SECONDS, f"{seconds:.2f}").encode(stream.encoding, "backslashreplace")
        )
        stream.flush()
    return True


def _find_root(recording: str) -> str | None:
    directory = os.getcwd()
    while not os.path.exists(os.path.join(directory, recording)):
        if directory == "/":
            return None
        directory = os.path.dirname(directory)
    return directory


def _files_hold(
    followed: dict[str, FileState],
    unfollowed: dict[str, FileState],
    listings: dict[str, tuple[tuple[int, ...], bytes]],
    contents: dict[str, bytes],
) -> bool:
    for look, states in ((os.stat, followed), (os.lstat, unfollowed)):
        for path, before in states.items():
            try:
                now: FileState | None = state_of(look(path))
            except OSError as error:
                now = error.errno
            if now != before:
                return False
    for directory, (signature, entries) in listings.items():
        # An editor that saves by renaming changes the directory, and leaves its names as they were.
        if signature_of(os.stat(directory)) != signature and digest_entries(directory) != entries:
            return False
    return all(digest_content(path) == content for path, content in contents.items())


def _write_report(path: str, text: str) -> None:
    partial = f"{path}.{os.getpid()}.partial"
    with open(partial, "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(partial, path)
