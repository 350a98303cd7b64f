"""This module removes directories. Each keeper loads it, so it imports very little."""

import contextlib
import os
import stat


def remove_tree(path: str | os.PathLike[str]) -> None:
    """Remove whatever is at `path`, if anything. A link is removed and never followed. Raises OSError.

    Unlike `shutil.rmtree`, this removes directories that are read-only (Go's module cache) or unreadable.
    """
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return
    folders = [os.fspath(path)]
    for folder in folders:
        os.chmod(folder, stat.S_IRWXU)
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            else:
                os.unlink(entry.path)
    for folder in reversed(folders):
        os.rmdir(folder)
