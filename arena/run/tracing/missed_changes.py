"""This module finds the changed sources that a tool has missed, because it trusts their modification times.

After `mv`, `cp -p` or `tar x`, a changed source can look older than the product of its earlier text. make,
Cargo and their like then keep that product, and never open the source.
"""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from arena.access import Access
from arena.disk import read_json, write_json
from arena.run.tracing.trace import Trace
from arena.workspace.files import Digests

# A product whose ctime and mtime are further apart than this was copied here, and was not built here.
_COPIED_NANOSECONDS = 2 * 10**9


def find_suspects(
    trace: Trace, is_source: Callable[[str], bool], is_project_path: Callable[[str], bool]
) -> list[str]:
    """Return the unopened sources that look older than a reused product, and that changed after it was made.

    This needs no history, so it also covers what the user has built. A `chmod` looks the same as an edit, so
    the caller should build again before it blames the source.
    """
    if not any(process.trusts_times for process in trace.processes):
        return []
    opened = trace.opened()
    sources = {}
    products = []
    for path, access in trace.found.items():
        if access is not Access.CONTENT or not is_project_path(path) or not os.path.isfile(path):
            continue
        found = os.stat(path)
        if not is_source(path):
            products.append(found)
        elif path not in opened and found.st_mtime_ns < found.st_ctime_ns:
            sources[path] = found
    built = [made for made in products if made.st_ctime_ns - made.st_mtime_ns < _COPIED_NANOSECONDS]
    suspects = []
    for path, source in sources.items():
        for product in built:
            if source.st_mtime_ns <= product.st_mtime_ns and product.st_ctime_ns < source.st_ctime_ns:
                suspects.append(path)
                break
    return suspects


class SourceHistory:
    """A source history remembers the sources that a prepare step or a build used in its earlier runs."""

    def __init__(self, file: Path, digests: Digests) -> None:
        self._file = file
        self._digests = digests
        self._sources: dict[str, tuple[str, int]] = {}
        """This maps each path to its digest and the time at which the command had finished with it."""
        for path, entry in read_json(file).items():
            match entry:
                case [str(digest), int(used_at)]:
                    self._sources[path] = (digest, used_at)

    def find_missed(self, trace: Trace) -> list[str]:
        """Return the sources that have new content but an old mtime, and that this run did not open."""
        opened = trace.opened() | trace.wrote
        missed = []
        for path, (digest, used_at) in self._sources.items():
            if path in opened or not os.path.isfile(path):
                continue
            if os.stat(path).st_mtime_ns <= used_at and self._digests.of(path) != digest:
                missed.append(path)
        return missed

    def record(self, sources: Iterable[str]) -> None:
        """Note the sources of a run that has passed. A warm run opens few, so the earlier ones stay."""
        now = time.time_ns()
        for path in {*self._sources, *sources}:
            if os.path.isfile(path):
                self._sources[path] = (self._digests.of(path), now)
            else:
                self._sources.pop(path, None)
        if self._sources:
            write_json(self._file, self._sources)
