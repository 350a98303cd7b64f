"""Make a build tool that goes by modification times see every change.

cargo, make, ninja and MSBuild take a source that is older than its product for unchanged, as it is after `mv`
or `cp -p`. Those commands cannot keep a file's ctime and inode, which tell when it really changed.

Explained as `touch`: When a build needs `arena touch FOLDER STATE`.

cargo, make and MSBuild go by modification times, so after `mv` or `cp -p` they keep an old program. The arena
catches that only in a traced `build`. For a prepare step or an untraced build, make `{{python}} -P -m arena
touch {{worktree}} {{shared}}` the first command. It gives each changed file the time at which it really
changed, changes no content, and skips ignored files. It keeps what it saw in the directory `STATE`.
"""

import os
import time
from pathlib import Path

from arena.disk import claimed, read_json, write_json
from arena.memo import signature
from arena.workspace.files import list_files


def touch_changed(folder: Path, state: Path) -> None:
    """Give each file that has changed since the last call with `state` the time of that change."""
    record = state / "arena-touched.json"
    # Builds share the record. Without the lock, one would touch again what another is already compiling.
    with claimed(state, [record.stem], lambda _: None):
        before, started, files = read_json(record), time.time_ns(), {}
        for path in filter(os.path.isfile, (str(folder / file) for file in list_files(folder, folder)[0])):
            if before.get("files", {}).get(path) != signature(path):
                status = os.stat(path)
                # The ctime and not the clock, or a product that is not ignored could pass its source. But a
                # file that came with a moved folder has kept its ctime too.
                changed = status.st_ctime_ns if status.st_ctime_ns >= before.get("time", 0) else started
                if status.st_mtime_ns < changed:
                    os.utime(path, ns=(status.st_atime_ns, changed))
            files[path] = signature(path)
        write_json(record, {"time": started, "files": files})
