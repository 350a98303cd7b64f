"""This module makes a build tool that relies on modification times see every change.

cargo, make, ninja and MSBuild treat a source as unchanged if it is older than its product, as it can be after
`mv` or `cp -p`. Those commands cannot keep both a file's ctime and its inode, which show the real change.

Explained as `touch`: When a build needs `arena touch FOLDER STATE`.

cargo, make and MSBuild go by modification times, so after `mv` or `cp -p` they keep an old program. The arena
mends that in a traced `build` or `run`, and fails a prepare step for it. For such a step or an untraced
build, make `{{python}} -P -m arena touch {{worktree}} {{shared}}` the first command. It gives each changed
file the time at which it really changed, changes no content, and skips ignored files. It keeps what it saw in
the directory `STATE`.
"""

import os
import time
from pathlib import Path

from arena.disk import claimed, read_json, write_json
from arena.memo import signature
from arena.workspace.files import list_files


def touch_changed(folder: Path, state: Path) -> None:
    """Set the mtime of each file that changed since the last call with `state` to the time of its change."""
    record = state / "arena-touched.json"
    # Builds share the record. Without the lock, one build could touch a file that another is already
    # compiling.
    with claimed(state, [record.stem], lambda _: None):
        previous = read_json(record)
        started = time.time_ns()
        signatures = {}
        files, _ = list_files(folder, folder)
        for file in files:
            path = str(folder / file)
            if not os.path.isfile(path):
                continue
            if previous.get("files", {}).get(path) != signature(path):
                _advance_mtime(path, previous.get("time", 0), started)
            signatures[path] = signature(path)
        write_json(record, {"time": started, "files": signatures})


def _advance_mtime(path: str, last_call_ns: int, now_ns: int) -> None:
    status = os.stat(path)
    # Use the ctime, not the current time. Otherwise a build product that git does not ignore could become
    # newer than its source.
    changed_ns = status.st_ctime_ns
    if changed_ns < last_call_ns:
        # A file inside a moved directory keeps its old ctime too, so only the current time is late enough.
        changed_ns = now_ns
    if status.st_mtime_ns < changed_ns:
        os.utime(path, ns=(status.st_atime_ns, changed_ns))
