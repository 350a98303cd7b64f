"""This store is an S3 bucket, or an HTTP server that takes GET, PUT and DELETE.

urllib3 sends the requests, and botocore signs those for S3. Both are imported at the first request, so a run
that finds all its passes locally does without them. botocore's search for credentials is never used, since it
ends at the cloud's metadata address.
"""

import os
import random
import re
import time
from collections.abc import Collection, Iterator
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from arena.engine.stores import SIZE_LIMIT, TOKEN, record_path

if TYPE_CHECKING:
    import urllib3

_CONCURRENT_REQUESTS = 64
_REQUEST_SECONDS = 3
_RETRY_SECONDS = 1
# A batch of look-ups gets this long, and a little more for each key. A store that needs more is too slow.
_BATCH_SECONDS = 4
_SECONDS_PER_KEY = 0.003
# WebDAV answers 423 while another writer holds the same file.
_TRANSIENT_STATUSES = {408, 423, 429, 500, 502, 503, 504}
_S3_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_S3_CREDENTIAL_ERRORS = {"ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch"}


class HttpReply(NamedTuple):
    status: int
    body: bytes
    region_header: str

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def s3_error(self) -> str:
        """An S3 error document has a code, such as `NoSuchBucket`. Any other reply gives ""."""
        match = re.search(rb"<Code>(\w+)</Code>", self.body)
        return match[1].decode() if match and not self.ok else ""

    @property
    def expected_region(self) -> str:
        """This is the bucket's region if S3 refused the request for naming another one, and otherwise ""."""
        if self.status not in (HTTPStatus.MOVED_PERMANENTLY, HTTPStatus.BAD_REQUEST):
            return ""
        match = re.search(rb"<Region>(.*?)</Region>", self.body)
        region = match[1].decode(errors="replace") if match else self.region_header
        return region if re.fullmatch(r"[a-z0-9-]{1,32}", region) else ""


class RemoteStore:
    schemes = ("s3", "http", "https")

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._url = url
        self._is_s3 = parts.scheme == "s3"
        self._region = _first_variable("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        self._origin = f"{parts.scheme}://{parts.netloc}"
        if self._is_s3:
            endpoint = _first_variable("AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
            endpoint = endpoint or f"https://s3.{self._region}.amazonaws.com"
            self._origin = f"{endpoint.rstrip('/')}/{parts.netloc}"
        self._prefix = unquote(parts.path).strip("/")
        variables = _S3_CREDENTIALS if self._is_s3 else (TOKEN,)
        self.secrets = {name: os.environ.get(name, "").strip() for name in variables}

    def __str__(self) -> str:
        return self._url

    def get_many(self, keys: Collection[str]) -> Iterator[tuple[str, bytes]]:
        from concurrent.futures import ThreadPoolExecutor, as_completed

        # Create the connection pool here, so that the threads share it and a mistake in the settings is
        # raised once.
        _ = self._connections

        errors: list[OSError] = []
        pool = ThreadPoolExecutor(_CONCURRENT_REQUESTS)
        try:
            lookups = {pool.submit(self._get, key): key for key in keys}
            for lookup in as_completed(lookups, timeout=_BATCH_SECONDS + _SECONDS_PER_KEY * len(keys)):
                try:
                    record = lookup.result()
                except OSError as error:
                    errors.append(error)
                    if len(errors) == _CONCURRENT_REQUESTS:
                        break
                    continue
                if record is not None:
                    yield lookups[lookup], record
        except TimeoutError:
            errors.append(OSError("it is too slow"))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if errors:
            raise errors[0]

    def put(self, key: str, record: bytes) -> None:
        path = self._path(key)
        reply = self._request("PUT", path, record)
        if not self._is_s3 and reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            self._make_parents(path)
            reply = self._request("PUT", path, record)
        if not reply.ok:
            raise self._explain(reply)

    def delete(self, key: str) -> None:
        reply = self._request("DELETE", self._path(key))
        if not reply.ok and reply.status != HTTPStatus.NOT_FOUND:
            raise self._explain(reply)

    def _get(self, key: str) -> bytes | None:
        reply = self._request("GET", self._path(key))
        if reply.ok:
            return reply.body
        if reply.status == HTTPStatus.NOT_FOUND and reply.s3_error != "NoSuchBucket":
            return None
        # S3 tells a caller who may not list the bucket that a missing key is forbidden.
        if reply.status == HTTPStatus.FORBIDDEN and reply.s3_error == "AccessDenied":
            return None
        raise self._explain(reply)

    def _make_parents(self, path: str) -> None:
        """Create the WebDAV directories above `path`. The server refuses those that exist, which is fine."""
        folders = path.split("/")[:-1]
        for depth in range(1, len(folders) + 1):
            self._request("MKCOL", "/".join(folders[:depth]) + "/")

    def _path(self, key: str) -> str:
        return f"{self._prefix}/{record_path(key)}".lstrip("/")

    def _explain(self, reply: HttpReply) -> OSError:
        """Return the error for a refusal. It quotes no free text of the reply, which may echo the token."""
        if reply.status in (401, 403) or reply.s3_error in _S3_CREDENTIAL_ERRORS:
            return OSError(f"access is denied; check {' and '.join(list(self.secrets)[:2])}")
        if self._is_s3 and reply.expected_region:
            return OSError(f"the bucket is in another region; set AWS_REGION={reply.expected_region}")
        if self._is_s3 and reply.status == HTTPStatus.MOVED_PERMANENTLY:
            return OSError("the bucket is in another region; check AWS_REGION")
        if reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            return OSError("there is no such bucket or folder")
        return OSError(f"it answered with an error, HTTP {reply.status}")

    def _request(self, method: str, path: str, body: bytes | None = None) -> HttpReply:
        """Send one request, and repeat it briefly after a dropped connection or a transient status."""
        retry_until = time.monotonic() + _RETRY_SECONDS
        pause = 0.02
        while True:
            try:
                reply = self._send(method, path, body)
            except ConnectionResetError:
                if time.monotonic() > retry_until:
                    raise
            else:
                if reply.status not in _TRANSIENT_STATUSES or time.monotonic() > retry_until:
                    return reply
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 0.4)

    def _send(self, method: str, path: str, body: bytes | None) -> HttpReply:
        connections = self._connections
        from urllib3 import exceptions

        deadline = time.monotonic() + _REQUEST_SECONDS
        url = f"{self._origin}/{quote(path)}"
        try:
            headers = self._authorization(method, url, body)
            response = connections.request(method, url, body=body, headers=headers, preload_content=False)
            content = bytearray()
            while chunk := response.read1(2**16):
                content += chunk
                if len(content) > SIZE_LIMIT or time.monotonic() > deadline:
                    response.close()
                    raise OSError("its answer is too long or too slow")
        except ValueError:
            raise OSError("its address or its credentials are malformed") from None
        except exceptions.HTTPError as error:
            cause = error.reason if isinstance(error, exceptions.MaxRetryError) else error
            if isinstance(cause, exceptions.ProtocolError):
                raise ConnectionResetError("it hung up, and gave no answer") from None
            if isinstance(cause, exceptions.SSLError):
                raise OSError("TLS failed; check its certificate") from None
            raise OSError("it gave no answer in time") from None
        response.release_conn()
        return HttpReply(response.status, bytes(content), response.headers.get("x-amz-bucket-region", ""))

    def _authorization(self, method: str, url: str, body: bytes | None) -> dict[str, str]:
        """Return the headers that authorize a request. Without credentials the request is anonymous."""
        if token := self.secrets.get(TOKEN):
            return {"Authorization": f"Bearer {token}"}
        if not self.secrets.get("AWS_ACCESS_KEY_ID"):
            return {}

        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        credentials = Credentials(*(self.secrets[name] for name in _S3_CREDENTIALS))
        request = AWSRequest(method, url, data=body)
        S3SigV4Auth(credentials, "s3", self._region).add_auth(request)
        return dict(request.headers)

    @cached_property
    def _connections(self) -> "urllib3.PoolManager":
        from importlib.util import find_spec
        from urllib.request import getproxies, proxy_bypass

        if not (find_spec("urllib3") and find_spec("botocore")):
            raise OSError("its client is not installed; install docs-arena with its extra [remote]")
        import urllib3

        options: dict[str, Any] = {
            "maxsize": _CONCURRENT_REQUESTS,
            "timeout": _REQUEST_SECONDS,
            "retries": urllib3.Retry(
                connect=0, read=0, other=0, redirect=5, respect_retry_after_header=False
            ),
        }
        try:
            server = urlsplit(self._origin)
            proxy = getproxies().get(server.scheme)
            if not proxy or proxy_bypass(server.netloc):
                return urllib3.PoolManager(**options)
            login = urllib3.util.parse_url(proxy).auth
            proxy_headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
            return urllib3.ProxyManager(proxy, proxy_headers=proxy_headers, **options)
        except ValueError:
            raise OSError("its address or the proxy's is malformed") from None


def _first_variable(*names: str) -> str:
    """Return the value of the first of these environment variables that is set."""
    for name in names:
        if os.environ.get(name):
            return os.environ[name]
    return ""


STORE = RemoteStore
