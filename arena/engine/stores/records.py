"""A record is one pass as a line of JSON with a checksum. `Records` keeps several under each key."""

import contextlib
import hmac
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import attrs

from arena.disk import write_atomically
from arena.engine.stores import SECRET, SIZE_LIMIT, TOKEN, Store
from arena.engine.stores.folder import FolderStore
from arena.result import BlockResult, BlockStatus, Code, Finding, Result, Severity, Status
from arena.text import digest

SCHEMA = 1
# The end of a run waits this many seconds for its passes to reach the shared store.
_LAST_UPLOADS = 3
# A key keeps this many records, as for several branches. Those that were used last stay.
_RECORDS_PER_KEY = 16
# A revocation file with this content applies only to the shared store, since the local records have been
# replaced.
_ONLY_SHARED = b"shared"
_TEXT_LIMIT = 4000
_LIST_LIMIT = 200
_PANE_LIMIT = 24


class Record(NamedTuple):
    """A record holds a pass, and the reads that must be unchanged to reuse it. See `arena.engine.reads`."""

    result: Result
    siblings: frozenset[str] = frozenset()
    """Only records of release 0.1.0 have siblings, which mark the files that had to exist."""
    reads: Mapping[str, str] = MappingProxyType({})
    """The run was seen to make these reads, beyond what its key holds."""
    setup_reads: Mapping[str, str] = MappingProxyType({})
    """The run's build and its other set-up made these reads."""
    products: Mapping[str, str] | None = None
    """These are the run's reads of its set-up's products. If a new set-up makes the same, the pass holds."""
    prepared_at: float | None = None
    """The oldest of the run's prepare steps ran at this time, in seconds since the epoch."""


def encode(key: str, node: str, record: Record, secret: str = "") -> bytes:
    """Serialize a record, with enough of its evidence for a report to show the cached pass."""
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
        "setup_reads": dict(record.setup_reads),
        "prepared_at": record.prepared_at,
    }
    if record.products is not None:
        fields["products"] = dict(record.products)
    fields |= {name: value for name, value in optional.items() if value}
    if secret:
        fields["signature"] = _sign(fields, secret)
    text = json.dumps(fields)
    return f'{text[:-1]}, "checksum": "{digest(text)[:16]}"}}\n'.encode()


def decode(data: bytes, key: str, node: str, secret: str = "") -> Record | None:
    """Parse `data`. Return None unless it is a whole pass of `node` under `key`, signed with any `secret`."""
    try:
        fields = json.loads(data)
        # The checksum is the last field, and covers the text of the record without it.
        if fields.pop("checksum") != digest(data.rpartition(b', "checksum"')[0].decode() + "}")[:16]:
            return None
        if secret and not hmac.compare_digest(fields.pop("signature"), _sign(fields, secret)):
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
            findings=tuple(map(_decode_finding, fields.get("findings", ()))),
            blocks=tuple(map(_decode_block, fields.get("blocks", ()))),
            observed=dict(fields.get("observed", {})),
        )
        record = Record(
            result,
            siblings=frozenset(fields.get("siblings", ())),
            reads=_decode_reads(fields.get("reads", {})),
            setup_reads=_decode_reads(fields.get("setup_reads", {})),
            products=_decode_reads(fields["products"]) if "products" in fields else None,
            prepared_at=float(fields["prepared_at"]) if "prepared_at" in fields else None,
        )
        return record if result.good else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def _decode_reads(stored: dict[str, Any]) -> dict[str, str]:
    return {question: str(answer) for question, answer in stored.items()}


def _sign(fields: dict[str, Any], secret: str) -> str:
    """Sign `fields`. They include the key and the node, so a record cannot be moved."""
    return hmac.digest(os.fsencode(secret), json.dumps(fields).encode(), "sha256").hex()


def _decode_finding(fields: dict[str, Any]) -> Finding:
    fields.update(severity=Severity(fields["severity"]), code=fields["code"] and Code(fields["code"]))
    return Finding(**fields)


def _decode_block(fields: dict[str, Any]) -> BlockResult:
    lines = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    fields.update(lines, status=BlockStatus(fields["status"]))
    return BlockResult(**fields)


class _StoredLine:
    """A stored line is one encoded record. It is decoded only if a look-up gets as far as it."""

    __slots__ = ("data", "record", "store")

    def __init__(self, data: bytes, store: Store, record: Record | None = None) -> None:
        self.data = data
        self.store = store
        self.record = record


class Records:
    """`Records` finds and keeps records in a local directory, and in a shared store behind it.

    Trouble with either is a miss and one note, never a pass or a crash.
    """

    def __init__(
        self, local: FolderStore, revoked: Path, shared: Store | None = None, *, may_share: bool = True
    ) -> None:
        """Use these stores. `revoked` is a local directory that marks records which could not be deleted."""
        self.local = local
        self.troubles: dict[Store, str] = {}
        """Each store maps to a one-line message about its latest problem."""
        self._shared = shared
        self._may_share = may_share
        self._secret = os.environ.get(SECRET, "")
        self._revoked = revoked
        self._any_revoked = os.path.isdir(revoked)
        self._lines: dict[str, list[_StoredLine]] = {}
        """Each key maps to the lines that are known to be under it, the most recently used first."""
        self._in_shared: dict[str, bool] = {}
        """Each key that the shared store was asked about maps to whether that store has any record."""
        self._used: dict[str, tuple[str, _StoredLine]] = {}
        """These hits are not yet first under their keys in the local store. Each comes with its node."""
        self._is_down = False
        self._uploads: list[threading.Thread] = []

    @contextlib.contextmanager
    def secrets_hidden(self) -> Iterator[None]:
        """Take the stores' credentials out of the environment, so that no command of a run gets them."""
        names = (TOKEN, SECRET, *(self._shared.secrets if self._shared else ()))
        hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
        try:
            yield
        finally:
            os.environ.update(hidden)

    def find_many(self, nodes: Mapping[str, str], holds: Callable[[str, Record], bool]) -> dict[str, Record]:
        """Return, by key, the first record that `holds(key, record)`. `nodes` gives the node of each key.

        The shared store is asked once, and only for the keys that have no such record here.
        """
        revocations = self._read_revocations(nodes)
        for key in nodes:
            self._lines[key] = [line for line in self._lines.get(key, ()) if line.store is not self.local]
        self._load(self.local, [key for key in nodes if revocations.get(key) != b""])
        found = self._find_first_holding(nodes, holds)
        missing = []
        for key in nodes:
            if key not in found and key not in revocations and key not in self._in_shared:
                missing.append(key)
        if self._shared and missing and not self._is_down:
            loaded = self._load(self._shared, missing)
            self._in_shared.update({key: key in loaded for key in missing})
            found |= self._find_first_holding({key: nodes[key] for key in loaded}, holds)
        return found

    def candidates(self, key: str, node: str) -> Iterator[Record]:
        """Yield each record that `find_many` has fetched for `key`, the most recently used first."""
        for line in self._valid_lines(key, node):
            assert line.record
            yield line.record

    def put(self, key: str, node: str, record: Record) -> None:
        """Add a record to those under `key`. It replaces one that has the same reads."""
        lines = [_StoredLine(encode(key, node, record, self._secret).rstrip(), self.local, record)]
        for line in self._valid_lines(key, node):
            assert line.record
            if (line.record.reads, line.record.setup_reads) != (record.reads, record.setup_reads):
                lines.append(line)
        data = self._keep(key, lines)
        if self._shared and self._may_share and not self._is_down:
            self._in_shared[key] = True
            upload = threading.Thread(target=self._upload, args=(self._shared, key, data), daemon=True)
            upload.start()
            self._uploads.append(upload)

    def evict(self, key: str) -> None:
        """Remove every record under `key`, or else mark them as revoked in this checkout."""
        self._lines[key] = []
        self._used.pop(key, None)
        is_shared = self._shared is not None and self._in_shared.get(key, True)
        try:
            self.local.delete(key)
            if self._shared and is_shared and self._may_share and not self._is_down:
                with self._errors_as_notes(self._shared, "cannot delete passes"):
                    self._shared.delete(key)
                    is_shared = False
        except OSError:
            is_shared = True
        if is_shared or self._is_down:
            write_atomically(self._revoked / key, b"")
            self._any_revoked = True

    @property
    def is_complete(self) -> bool:
        """The records are complete if the shared store has not failed, so that none was overlooked."""
        return not self._is_down

    def finish(self) -> None:
        """Keep the records that were used where the next run finds them first, and wait for uploads."""
        for key, (node, used) in list(self._used.items()):
            others = [line for line in self._valid_lines(key, node) if line.data != used.data]
            self._keep(key, [used, *others])
        self.local.mark_used()
        until = time.monotonic() + _LAST_UPLOADS
        for upload in self._uploads:
            upload.join(max(0.0, until - time.monotonic()))
        if self._shared and any(upload.is_alive() for upload in self._uploads):
            self.note(self._shared, "cannot store passes (it is too slow)")

    def note(self, store: Store, trouble: str) -> None:
        self.troubles[store] = f"the record store {store}: {trouble}"

    def _upload(self, store: Store, key: str, data: bytes) -> None:
        with self._errors_as_notes(store, "cannot store passes"):
            store.put(key, data)
            (self._revoked / key).unlink(missing_ok=True)

    def _read_revocations(self, keys: Mapping[str, str]) -> dict[str, bytes]:
        if not self._any_revoked:
            return {}
        found = {}
        for key in keys:
            with contextlib.suppress(OSError):
                found[key] = (self._revoked / key).read_bytes()
        return found

    def _load(self, store: Store, keys: Sequence[str]) -> set[str]:
        """Add what `store` has under `keys` to the known lines, and return the keys that it has."""
        loaded = set()
        with self._errors_as_notes(store, "cannot read passes"):
            for key, data in store.get_many(keys):
                loaded.add(key)
                lines = self._lines[key]
                known = {line.data for line in lines}
                texts = data.rstrip(b"\n").split(b"\n", _RECORDS_PER_KEY)[:_RECORDS_PER_KEY]
                lines += [_StoredLine(text, store) for text in texts if text not in known]
        return loaded

    def _find_first_holding(
        self, nodes: Mapping[str, str], holds: Callable[[str, Record], bool]
    ) -> dict[str, Record]:
        found = {}
        for key, node in nodes.items():
            for position, line in enumerate(self._valid_lines(key, node)):
                assert line.record
                if holds(key, line.record):
                    found[key] = line.record
                    if position or line.store is not self.local:
                        self._used[key] = (node, line)
                    break
        return found

    def _valid_lines(self, key: str, node: str) -> Iterator[_StoredLine]:
        for line in self._lines.get(key, ()):
            line.record = line.record or decode(line.data, key, node, self._secret)
            if line.record:
                yield line
            else:
                what = f"corrupt, or not signed with {SECRET}" if self._secret else "corrupt or foreign"
                self.note(line.store, f"{key}.json is {what}, and counts as a miss")

    def _keep(self, key: str, lines: Sequence[_StoredLine]) -> bytes:
        """Write as many of `lines` as fit to the local store, and return what was written."""
        kept: list[_StoredLine] = []
        size = 0
        for line in lines[:_RECORDS_PER_KEY]:
            size += len(line.data) + 1
            if kept and size > SIZE_LIMIT // 4:
                break
            kept.append(_StoredLine(line.data, self.local, line.record))
        self._lines[key] = kept
        self._used.pop(key, None)
        data = b"".join(line.data + b"\n" for line in kept)
        with self._errors_as_notes(self.local, "cannot store passes"):
            self.local.put(key, data)
            if self._any_revoked and (self._revoked / key).exists():
                # The shared store may still have the pass that failed here, beside the new one.
                write_atomically(self._revoked / key, _ONLY_SHARED)
        return data

    @contextlib.contextmanager
    def _errors_as_notes(self, store: Store, trouble: str) -> Iterator[None]:
        """Turn an OSError into a note. The shared store is then not asked again, so it costs one wait."""
        try:
            yield
        except OSError as error:
            self._is_down = self._is_down or store is self._shared
            self.note(store, f"{trouble} ({error.strerror or error})")
