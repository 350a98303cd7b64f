"""What `targets/site.toml` can say."""

import attrs

from arena.targets.model import Paths, key, table


@attrs.frozen(kw_only=True)
class CacheSettings:
    """`[cache]`: the record store."""

    path: str = key("Its folder, relative to the project root. ARENA_CACHE overrides it.", ".arena/cache")


@attrs.frozen(kw_only=True)
class Site:
    """site.toml: which pages to read, and how. Paths are relative to the project root."""

    pages: Paths = key("Globs of the pages.", ())
    not_code: Paths = key(
        "Globs of quoted prose, pictures and output: they must resolve, but need not run.", ()
    )
    quoted_snapshot: str | None = key(
        'The site\'s own copy of the quoted files: JSON, keyed "slug:path".', None
    )
    languages: dict[str, str] = table("Fence language to worktree, beside the defaults.")
    cache: CacheSettings = key("The record store.", CacheSettings())
