"""The store that is an S3 bucket, or an HTTP server that takes GET, PUT and DELETE."""

import contextlib
import os
import random
import time
from collections.abc import Callable, Collection
from functools import cached_property, partial
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from arena.engine.stores import TOKEN, record_path

T = TypeVar("T")

_AT_ONCE = 64
_REQUEST_SECONDS = 3
_PUT_RETRY_SECONDS = 1
# A batch of look-ups gets this long, and a little more for each key. A store that needs more is too slow.
_BATCH_SECONDS, _SECONDS_A_KEY = 4, 0.003
_S3_KEYS = {
    "AWS_ACCESS_KEY_ID": "access_key_id",
    "AWS_SECRET_ACCESS_KEY": "secret_access_key",
    "AWS_SESSION_TOKEN": "session_token",
}


class RemoteStore:
    """The first request imports obstore, so a run that finds all its passes locally does without it."""

    schemes = ("s3", "http", "https")

    def __init__(self, url: str) -> None:
        self._url = url
        parts = urlsplit(url)
        self._is_s3 = parts.scheme == "s3"
        # The client starts at the host, since on WebDAV it makes missing folders only below its own URL.
        self._host, self._prefix = f"{parts.scheme}://{parts.netloc}", unquote(parts.path).strip("/")
        self.secrets = {name: os.environ.get(name, "") for name in (_S3_KEYS if self._is_s3 else [TOKEN])}

    def __str__(self) -> str:
        return self._url

    def get_many(self, keys: Collection[str]) -> dict[str, bytes]:
        from concurrent.futures import ThreadPoolExecutor

        client, pool = self._client, ThreadPoolExecutor(_AT_ONCE)

        def get(key: str) -> bytes | None:
            return self._request(lambda: bytes(client.get(self._path(key)).bytes()))

        try:
            replies = pool.map(get, keys, timeout=_BATCH_SECONDS + _SECONDS_A_KEY * len(keys))
            return {key: record for key, record in zip(keys, replies, strict=True) if record is not None}
        except TimeoutError:
            raise OSError("it is too slow") from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def put(self, key: str, record: bytes) -> None:
        send = partial(self._client.put, self._path(key), record)
        until = time.monotonic() + _PUT_RETRY_SECONDS
        # WebDAV refuses a writer while another holds the same file, or makes the same folder.
        while time.monotonic() < until:
            with contextlib.suppress(OSError):
                if self._request(send) is not None:
                    return
            time.sleep(random.uniform(0.01, 0.1))
        if self._request(send) is None:
            raise OSError("there is no such bucket or folder")

    def delete(self, key: str) -> None:
        self._request(partial(self._client.delete, self._path(key)))

    def _path(self, key: str) -> str:
        return f"{self._prefix}/{record_path(key)}".lstrip("/")

    def _request(self, send: Callable[[], T]) -> T | None:
        """None for "not found". The library's messages are dropped, since a reply may echo the token."""
        from obstore import exceptions

        try:
            return send()
        except FileNotFoundError:
            return None
        except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
            raise OSError(f"access is denied; check {' and '.join(list(self.secrets)[:2])}") from None
        except exceptions.BaseError:
            raise OSError("it gave no answer in time, or an error") from None

    @cached_property
    def _client(self) -> Any:
        try:
            from obstore import exceptions, store
        except ImportError:
            raise OSError("obstore is not installed; install docs-arena with its extra [remote]") from None
        options: Any = {"timeout": f"{_REQUEST_SECONDS}s", "allow_http": True}
        retries: Any = {"max_retries": 0}
        try:
            if not self._is_s3:
                if token := self.secrets[TOKEN].strip():
                    options["default_headers"] = {"authorization": f"Bearer {token}"}
                return store.HTTPStore.from_url(self._host, client_options=options, retry_config=retries)
            # Without keys the requests are anonymous. The library would ask the cloud's metadata address.
            config: Any = {_S3_KEYS[name]: value for name, value in self.secrets.items() if value}
            config = config if "access_key_id" in config else {"skip_signature": True}
            return store.S3Store.from_url(
                self._host, config=config, client_options=options, retry_config=retries
            )
        except (exceptions.BaseError, ValueError):
            raise OSError("its address or its credentials are malformed") from None


STORE = RemoteStore
