"""Records: one pass, under one key, as JSON with a checksum. `Records` keeps them in stores."""

import contextlib
import hmac
import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import attrs

from arena.disk import write_atomically
from arena.engine.stores import SECRET, TOKEN, Store
from arena.engine.stores.folder import FolderStore
from arena.result import BlockResult, BlockStatus, Code, Finding, Result, Severity, Status
from arena.text import digest

SCHEMA = 1
# Seconds that the end of a run waits for its passes to reach the shared store.
_LAST_UPLOADS = 3
_TEXT_LIMIT = 4000
_LIST_LIMIT = 200
_PANE_LIMIT = 24


class Record(NamedTuple):
    """A pass, and what must hold beside its key for it to count again."""

    result: Result
    siblings: frozenset[str] = frozenset()
    """Marks of files that must all still be there."""
    reads: Mapping[str, str] = MappingProxyType({})
    """The files beyond its key that it was seen to read, each with the state that it must still have."""


def encode(key: str, node: str, record: Record, secret: str = "") -> bytes:
    """Enough of the evidence is kept for a report to show a cached pass."""
    result = record.result
    commands = [command[: _TEXT_LIMIT // 10] for command in result.commands[:_LIST_LIMIT]]
    if len(result.commands) > _LIST_LIMIT:
        commands.append(f"… and {len(result.commands) - _LIST_LIMIT} more")
    fields = {
        "schema": SCHEMA,
        "key": key,
        "node": node,
        "status": result.status,
        "code": result.code,
        "reason": result.reason,
        "seconds": round(result.seconds, 3),
        # An example's output may hold a secret, and the store is shared. Only a known drift's diff is kept.
        "output": result.output[:_TEXT_LIMIT] if result.code is Code.DRIFT else "",
        "commands": commands,
        "panes": {pane: text[-_TEXT_LIMIT:] for pane, text in list(result.panes.items())[:_PANE_LIMIT]},
        "facts": dict(result.facts),
        "siblings": sorted(record.siblings),
    }
    optional = {
        "findings": [attrs.asdict(finding) for finding in result.findings],
        "blocks": [attrs.asdict(block) for block in result.blocks],
        "observed": dict(result.observed),
        "reads": dict(record.reads),
    }
    fields |= {name: value for name, value in optional.items() if value}
    text = json.dumps(fields | {"signature": _signature(fields, secret)} if secret else fields)
    return f'{text[:-1]}, "checksum": "{digest(text)[:16]}"}}\n'.encode()


def decode(data: bytes, key: str, node: str, secret: str = "") -> Record | None:
    """None unless `data` is a whole record of this node's pass under `key`, signed with `secret` if any."""
    try:
        fields = json.loads(data)
        # The checksum is the last field, and covers the text of the record without it.
        if fields.pop("checksum") != digest(data.rpartition(b', "checksum"')[0].decode() + "}")[:16]:
            return None
        if secret and not hmac.compare_digest(fields.pop("signature"), _signature(fields, secret)):
            return None
        if (fields["schema"], fields["key"], fields["node"]) != (SCHEMA, key, node):
            return None
        result = Result(
            status=Status(fields["status"]),
            code=Code(fields["code"]) if fields["code"] else None,
            reason=str(fields["reason"]),
            seconds=float(fields["seconds"]),
            cached=True,
            output=str(fields["output"]),
            commands=tuple(map(str, fields["commands"])),
            panes={pane: str(text) for pane, text in fields["panes"].items()},
            facts=dict(fields["facts"]),
            findings=tuple(map(_finding, fields.get("findings", ()))),
            blocks=tuple(map(_block, fields.get("blocks", ()))),
            observed=dict(fields.get("observed", {})),
        )
        reads = {name: str(state) for name, state in fields.get("reads", {}).items()}
        return Record(result, frozenset(fields.get("siblings", ())), reads) if result.good else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def _signature(fields: dict[str, Any], secret: str) -> str:
    """It covers the key and the node too, so a record cannot be moved."""
    return hmac.digest(os.fsencode(secret), json.dumps(fields).encode(), "sha256").hex()


def _finding(fields: dict[str, Any]) -> Finding:
    fields.update(severity=Severity(fields["severity"]), code=fields["code"] and Code(fields["code"]))
    return Finding(**fields)


def _block(fields: dict[str, Any]) -> BlockResult:
    lines = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    fields.update(lines, status=BlockStatus(fields["status"]))
    return BlockResult(**fields)


class Records:
    """The records in a local folder, and in a shared store behind it.

    Trouble with either is a miss and one note, never a pass or a crash.
    """

    def __init__(
        self, local: FolderStore, revoked: Path, shared: Store | None = None, *, may_share: bool = True
    ) -> None:
        """`revoked` is a folder of this checkout, which marks the records that could not be deleted."""
        self.local = local
        self.troubles: dict[Store, str] = {}
        """The latest trouble with each store, in one line."""
        self._shared = shared
        self._may_share = may_share
        self._secret = os.environ.get(SECRET, "")
        self._revoked = revoked
        self._any_revoked = os.path.isdir(revoked)
        self._not_shared: set[str] = set()
        self._is_down = False
        self._uploads: list[threading.Thread] = []

    @contextlib.contextmanager
    def secrets_hidden(self) -> Iterator[None]:
        """Take them out of the environment, which every command of a run inherits."""
        names = (TOKEN, SECRET, *(self._shared.secrets if self._shared else ()))
        hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
        try:
            yield
        finally:
            os.environ.update(hidden)

    def get_many(self, nodes: Mapping[str, str]) -> dict[str, Record]:
        """The records, by key, of `nodes`, which gives the node of each key."""
        keys = [key for key in nodes if not (self._any_revoked and (self._revoked / key).exists())]
        found = {key: record for key, _, record in self._read(self.local, keys, nodes)}
        missing = [key for key in keys if key not in found and key not in self._not_shared]
        if self._shared and missing and not self._is_down:
            for key, data, found[key] in self._read(self._shared, missing, nodes):
                with self._noting(self.local, "cannot store passes"):
                    self.local.put(key, data)
            self._not_shared.update(key for key in missing if key not in found)
        return found

    def put(self, key: str, node: str, record: Record) -> None:
        data = encode(key, node, record, self._secret)
        with self._noting(self.local, "cannot store passes"):
            self.local.put(key, data)
            (self._revoked / key).unlink(missing_ok=True)
        if self._shared and self._may_share and not self._is_down:
            self._not_shared.discard(key)
            upload = threading.Thread(target=self._upload, args=(self._shared, key, data), daemon=True)
            upload.start()
            self._uploads.append(upload)

    def evict(self, key: str) -> None:
        is_shared = self._shared is not None and key not in self._not_shared
        try:
            self.local.delete(key)
            if self._shared and is_shared and self._may_share and not self._is_down:
                with self._noting(self._shared, "cannot delete passes"):
                    self._shared.delete(key)
                    is_shared = False
        except OSError:
            is_shared = True
        if is_shared or self._is_down:
            write_atomically(self._revoked / key, b"")
            self._any_revoked = True

    def finish(self) -> None:
        self.local.mark_used()
        until = time.monotonic() + _LAST_UPLOADS
        for upload in self._uploads:
            upload.join(max(0.0, until - time.monotonic()))
        if self._shared and any(upload.is_alive() for upload in self._uploads):
            self.note(self._shared, "cannot store passes (it is too slow)")

    def note(self, store: Store, trouble: str) -> None:
        self.troubles[store] = f"the record store {store}: {trouble}"

    def _upload(self, store: Store, key: str, data: bytes) -> None:
        with self._noting(store, "cannot store passes"):
            store.put(key, data)

    def _read(
        self, store: Store, keys: list[str], nodes: Mapping[str, str]
    ) -> list[tuple[str, bytes, Record]]:
        found = []
        with self._noting(store, "cannot read passes"):
            for key, data in store.get_many(keys):
                if record := decode(data, key, nodes[key], self._secret):
                    found.append((key, data, record))
                else:
                    what = f"corrupt, or not signed with {SECRET}" if self._secret else "corrupt or foreign"
                    self.note(store, f"{key}.json is {what}, and counts as a miss")
        return found

    @contextlib.contextmanager
    def _noting(self, store: Store, trouble: str) -> Iterator[None]:
        """After its first error the shared store is not asked again, so that it costs one wait at most."""
        try:
            yield
        except OSError as error:
            self._is_down = self._is_down or store is self._shared
            self.note(store, f"{trouble} ({error.strerror or error})")
