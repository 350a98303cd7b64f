"""This module chooses a project's stores from `[cache]` and the environment.

Explained as `store`: The settings of the record store, local or shared.

- `[cache] path`: the local directory. Any will do, such as a network mount with several writers.
- `[cache] url`: a shared store behind it: `s3://bucket/prefix`, or an `http(s)://` server that takes GET, PUT
  and DELETE, such as WebDAV.
- `ARENA_CACHE`: a directory in place of both, or a URL in place of `url`. An unknown scheme exits 2.
- `ARENA_CACHE_MODE`: `read` uses the shared store or directory and never changes it. The default is `write`.
- `ARENA_CACHE_SECRET`: signs each record. One that is unsigned, altered or moved to another key is a miss.
- `ARENA_CACHE_TOKEN`: the bearer token for an HTTP store.
- `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY`, `AWS_SESSION_TOKEN`: the keys for S3. Without them requests
  are anonymous: no profile or instance role is used.
- `AWS_REGION`, `AWS_ENDPOINT`: where the bucket is.

The local directory stays in front. Only what it lacks is asked for, 64 keys at a time, and what is found is
kept locally.

The arena takes the token, the secret and the S3 keys out of the environment of every command that it runs.
Hostile code could still read them from the arena's own process.

A store that is missing, full, down, slow or corrupt is a miss and one note, which names a wrong region or
bucket. A request gets 3 seconds, and is repeated for a second after a 503 or the like. If it still fails, the
run keeps the hits that arrived and stops asking. S3 needs only `GetObject`, `PutObject` and `DeleteObject`.
Without `ListBucket` it calls a missing key `AccessDenied`, so that answer is a miss, and a key that may not
read looks like an empty bucket.

`arena cache prune [--max-size 100M] [--max-age 30d]` removes the records that were used longest ago. Those
are the defaults. It prunes the directory. For a bucket, use a lifecycle rule.

`arena key [SELECTOR…]` prints one SHA-256 over the keys of the selected targets, without tool versions. It
needs no tmux and no toolchain. It is the same before and after `arena sync`: a pinned worktree counts by its
pin and its recipes, so all its artifacts share one key, and edits in its checkout are not seen. Pages do not
count.

The key only picks which cache to restore. Each record in that cache is still looked up by its own full key.
"""

import os
from pathlib import Path

from arena.config.project import Project
from arena.engine.stores import open_url
from arena.engine.stores.folder import FolderStore
from arena.engine.stores.records import Records
from arena.errors import ArenaError, did_you_mean
from arena.regex import Regex

_URL = Regex(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_MODES = ("read", "write")


def cache_folder(project: Project) -> Path:
    """Return the directory that the settings name for records. A relative one starts at the project root."""
    chosen = os.environ.get("ARENA_CACHE", "")
    if not chosen or _URL.match(chosen):
        chosen = project.site.cache.path
    # Symlinks are not resolved. If one leads to a share that is not mounted, no directory may be created in
    # the share's place.
    return project.root / os.path.expanduser(chosen)


def open_records(project: Project) -> Records:
    """Open the stores that ARENA_CACHE, ARENA_CACHE_MODE and `[cache]` ask for. The variables win."""
    mode = os.environ.get("ARENA_CACHE_MODE") or "write"
    chosen = os.environ.get("ARENA_CACHE", "")
    if mode not in _MODES:
        raise ArenaError(f'ARENA_CACHE_MODE: unknown value "{mode}".{did_you_mean(mode, _MODES)}')
    if _URL.match(project.site.cache.path):
        raise ArenaError(f"{project.site_file}: cache: path: expected a folder. A URL belongs in `url`.")
    url = project.site.cache.url
    if chosen:
        url = chosen if _URL.match(chosen) else None
    try:
        shared = None if url is None else open_url(url)
    except ValueError as error:
        source = "ARENA_CACHE" if chosen else f"{project.site_file}: cache: url"
        raise ArenaError(f"{source}: {error}") from None
    named = FolderStore(cache_folder(project))
    local = named
    is_own = named.folder == project.state / "cache"
    if mode == "read" and not is_own:
        local = FolderStore(project.state / "cache")
        shared = shared or named
    records = Records(local, project.state / "revoked", shared, may_share=mode == "write")
    if not is_own and not named.folder.is_dir():
        records.note(named, "it is not there, so nothing is cached yet")
    return records
