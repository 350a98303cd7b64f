"""This module reads and writes state files safely.

A kill -9, a full disk or a second arena process never leaves half a file in use.
"""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from arena.regex import Regex

_UNSAFE = Regex(r"[^A-Za-z0-9_.+@-]")


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file at `path` in one step, keeping its mode and making its directories.

    Any OSError that this raises names `path`.
    """
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        with contextlib.suppress(FileNotFoundError):
            partial.chmod(path.stat().st_mode & 0o7777)
        partial.replace(path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, FileExistsError):
            raise OSError(error.errno, "a file is in the place of its folder", str(path)) from None
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value, separators=(",", ":")).encode())


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in a file of local state, or an empty one. Losing such state costs only time."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


@contextlib.contextmanager
def claimed(state: Path, names: Iterable[str], waiting: Callable[[str], None]) -> Iterator[None]:
    """Lock every name against other arenas, calling `waiting(name)` before blocking on one that is held.

    Names are taken in sorted order, so two callers never wait for each other. Claims do not nest. The kernel
    ends a claim when its process dies.
    """
    folder = state / "locks"
    with contextlib.ExitStack() as held:
        for name in sorted(set(names)):
            folder.mkdir(parents=True, exist_ok=True)
            file = held.enter_context(open(folder / f"{file_name(name)}.lock", "ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                waiting(name)
                fcntl.flock(file, fcntl.LOCK_EX)
        yield


def file_name(node: str) -> str:
    """Return a short, safe file name for a node, which no other node has."""
    readable = _UNSAFE.sub("-", node)
    is_unambiguous = node.isascii() and node.islower() and readable == node.replace(":", "-", 1)
    if is_unambiguous and len(node) < 120:
        return readable
    return f"{readable[:100]}-{hashlib.sha256(os.fsencode(node)).hexdigest()[:10]}"
