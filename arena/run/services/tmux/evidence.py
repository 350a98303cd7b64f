"""This module judges the evidence lines that an adapter prints.

Explained as `adapter`: The contract of an example whose `proof` is an adapter.

- `LIBTMUX_ARENA_DESCRIPTOR`: a file's path. The arena is active if, and only if, this is not empty.
- `LIBTMUX_ARENA_ARTIFACT`: the artifact's name.
- `LIBTMUX_SOCKET_PATH`: the socket to use. It is empty in the control.
- `LIBTMUX_TMUX_BIN`: the tmux to run.

The descriptor is JSON: `{"schema": 1, "artifact": {"name"}, "tmux": {"executable", "socket", "pid",
"hold_session"}}`. The server has one session, `arena-hold`, and keeps 64 random hex digits in the global
option `@libtmux_arena_challenge`.

When the arena is active, an adapter does its work on the lent socket, and prints one record at the start of a
line on stdout: `LIBTMUX_ARENA_EVIDENCE=` and a JSON object with `schema` (1), `artifact`, `server_pid`,
`socket_path` and `challenge`. It asks the server for the last three. With an empty socket it exits non-zero,
prints no record and starts no server. It leaves the server running, with its challenge.

Read the challenge first: `show-options` fails on a dead socket, where `new-session` would start a server.
Print the record last.

A record has at most 16 KiB and may have further fields. An artifact with `sources` prints one record for
each, with a `"source"` field that names it. Without `sources`, that field is ignored. `arena conform adapter`
checks an adapter against these rules.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from arena.decoding import JSON, Mismatch
from arena.result import Code
from arena.run.services.lease import Fault, quoted

MARKER = "LIBTMUX_ARENA_EVIDENCE="
RECORD_LIMIT = 16 * 2**10
_LINE = re.compile(rb"^%s([^\n]*)" % MARKER.encode(), re.MULTILINE)


@attrs.frozen
class Live:
    """These are the facts about the running server that an evidence record has to repeat."""

    artifact: str
    challenge: str
    server_pid: int
    socket_path: str


@attrs.frozen
class EvidenceRecord(Live):
    """An evidence record is the JSON object that an adapter prints."""

    schema: int
    source: str = ""


def has_evidence(stdout: bytes) -> bool:
    return _LINE.search(stdout) is not None


def judge_evidence(stdout: bytes, live: Live, sources: Sequence[str] = ()) -> list[Fault]:
    """Return everything that is wrong with the records in `stdout`."""
    if not has_evidence(stdout):
        hint = " (the marker must start its line)" if MARKER.encode() in stdout else ""
        return [Fault(Code.NO_EVIDENCE, f"printed no {MARKER[:-1]} line on stdout{hint}")]
    faults: list[Fault] = []
    named: Counter[str | None] = Counter()
    lines = Counter(found[1].removesuffix(b"\r") for found in _LINE.finditer(stdout))
    for line, count in lines.items():
        try:
            record = _parse(line, bool(sources))
        except ValueError as error:
            faults.append(Fault(Code.BAD_EVIDENCE, f"a record {error}"))
        else:
            faults += _check_fields(record, live)
            named[record.source or None] += count
    return faults + list(_check_sources(named, sources))


def _parse(line: bytes, has_sources: bool) -> EvidenceRecord:
    if len(line) > RECORD_LIMIT:
        raise ValueError(f"has {len(line)} bytes, and {RECORD_LIMIT} are allowed")
    try:
        record = json.loads(
            line.decode(), object_pairs_hook=_require_unique_keys, parse_constant=_reject_constant
        )
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not JSON ({error}): {quoted(line.decode(errors='replace'), 60)}") from None
    if isinstance(record, dict) and not has_sources:
        # Some adapters always name a source. It counts only where the artifact declares sources.
        record.pop("source", None)
    try:
        found: EvidenceRecord = JSON.decode(record, EvidenceRecord)
    except Mismatch as error:
        raise ValueError(f"does not fit the contract: {str(error).rstrip('.')}") from None
    if found.schema != 1:
        raise ValueError(f"has schema {found.schema}, not 1")
    return found


def _require_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        raise ValueError("a key occurs twice")
    return table


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is no value")


def _check_fields(record: EvidenceRecord, live: Live) -> Iterator[Fault]:
    artifact = record.artifact
    if artifact != live.artifact:
        yield Fault(Code.WRONG_ARTIFACT, f"a record names {quoted(artifact)}, not {quoted(live.artifact)}")
    if record.challenge != live.challenge:
        yield Fault(Code.WRONG_CHALLENGE, "a record's challenge is not the one that the server holds")
    pid = record.server_pid
    if pid != live.server_pid:
        yield Fault(Code.WRONG_PID, f"a record names server {str(pid)[:20]}, not {live.server_pid}")
    path = record.socket_path
    if path != live.socket_path:
        yield Fault(Code.WRONG_SOCKET, f"a record names {quoted(path)}, not {quoted(live.socket_path)}")


def _check_sources(named: Counter[str | None], sources: Sequence[str]) -> Iterator[Fault]:
    for source, count in named.items():
        if source is None and sources:
            yield Fault(Code.UNNAMED_SOURCE, 'a record has no "source", though the artifact declares sources')
            continue
        if count > 1:
            whose = "" if source is None else f" for {quoted(source)}"
            hint = "" if sources else "; declare `sources` for one record each"
            yield Fault(Code.DUPLICATE_EVIDENCE, f"printed {count} records{whose}, where one is due{hint}")
        if source is not None and source not in sources:
            yield Fault(Code.UNDECLARED_SOURCE, f"a record names {quoted(source)}, which is not in sources")
    missing = [source for source in sources if source not in named]
    if missing:
        yield Fault(Code.MISSING_SOURCE, f"no record for {', '.join(map(quoted, missing))}")
