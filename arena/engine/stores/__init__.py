"""This package has the stores that keep passes. A store holds bytes by key, and `records` encodes them.

A store with a URL is a module here whose `STORE` is a class with `schemes`, made from the URL alone.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from arena.errors import did_you_mean
from arena.plugins import discover

TOKEN = "ARENA_CACHE_TOKEN"
SECRET = "ARENA_CACHE_SECRET"
SIZE_LIMIT = 16 * 2**20
"""No store reads more bytes than this for one record."""


class Store(Protocol):
    """A store holds records as bytes, by cache key. `str()` gives its name.

    Any method may raise OSError, which `Records` turns into a cache miss and a note.
    """

    secrets: Mapping[str, str]
    """These environment variables hold the store's credentials. No command of a run gets them."""

    def get_many(self, keys: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each of `keys` that is stored, with its record. Those yielded before an error still count."""

    def put(self, key: str, record: bytes) -> None: ...

    def delete(self, key: str) -> None:
        """Remove the record under `key`, if there is one."""


def open_url(url: str) -> Store:
    """Open the store at `url`. A ValueError never quotes the URL, which may hold a secret."""
    by_scheme: dict[str, Any] = {}
    for store_class in discover(__name__, "STORE").values():
        by_scheme |= dict.fromkeys(store_class.schemes, store_class)
    parts = urlsplit(url)
    if parts.scheme not in by_scheme:
        raise ValueError(f'unknown scheme "{parts.scheme}".{did_you_mean(parts.scheme, by_scheme)}')
    if "@" in parts.netloc or parts.query:
        raise ValueError(f"a password or a query in the URL would reach logs. Put a token in {TOKEN}.")
    if not parts.netloc:
        raise ValueError(f"expected a bucket or a host after {parts.scheme}://.")
    path = unquote(parts.path)
    if not path.isprintable() or {".", ".."} & {*path.split("/")}:
        raise ValueError('its path has a "." or ".." folder, or a control character.')
    store: Store = by_scheme[parts.scheme](parts.geturl())
    return store


def record_path(key: str) -> str:
    """Return a record's path. It is the same in every store, so a directory can be copied to a bucket."""
    return f"v1/{key[:2]}/{key}.json"
