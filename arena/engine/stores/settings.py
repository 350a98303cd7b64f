"""Chooses a project's stores from `[cache]` and the environment."""

import os
import re
from pathlib import Path

from arena.config.project import Project
from arena.engine.stores import open_url
from arena.engine.stores.folder import FolderStore
from arena.engine.stores.records import Records
from arena.errors import ArenaError, did_you_mean

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_MODES = ("read", "write")


def cache_folder(project: Project) -> Path:
    """The folder that the settings name for records. A relative one counts from the project root."""
    chosen = os.environ.get("ARENA_CACHE", "")
    chosen = chosen if chosen and not _URL.match(chosen) else project.site.cache.path
    # A link stays: if it leads to a share that is not mounted, no folder may be made in that one's place.
    return project.root / os.path.expanduser(chosen)


def open_records(project: Project) -> Records:
    """As ARENA_CACHE, ARENA_CACHE_MODE and `[cache]` ask. A variable overrides the file."""
    mode, chosen = os.environ.get("ARENA_CACHE_MODE") or "write", os.environ.get("ARENA_CACHE", "")
    if mode not in _MODES:
        raise ArenaError(f'ARENA_CACHE_MODE: unknown value "{mode}".{did_you_mean(mode, _MODES)}')
    if _URL.match(project.site.cache.path):
        raise ArenaError(f"{project.site_file}: cache: path: expected a folder. A URL belongs in `url`.")
    url = (chosen if _URL.match(chosen) else None) if chosen else project.site.cache.url
    try:
        shared = None if url is None else open_url(url)
    except ValueError as error:
        source = "ARENA_CACHE" if chosen else f"{project.site_file}: cache: url"
        raise ArenaError(f"{source}: {error}") from None
    local = named = FolderStore(cache_folder(project))
    is_own = named.folder == project.state / "cache"
    if mode == "read" and not is_own:
        local, shared = FolderStore(project.state / "cache"), shared or named
    records = Records(local, project.state / "revoked", shared, may_share=mode == "write")
    if not is_own and not named.folder.is_dir():
        records.note(named, "it is not there, so nothing is cached yet")
    return records
