"""This module follows one PostgreSQL connection, and tells the witness what was asked and refused."""

import collections
import io
import struct
from typing import NamedTuple

from arena.regex import Regex
from arena.run.services.tcp.forwarder import read_start
from arena.run.services.tcp.witness import Witness

_BYTES_KEPT_PER_MESSAGE = 4096
# In place of a protocol version, these ask for SSL or GSSAPI. The server declines with one bare byte.
_ENCRYPTION_REQUESTS = (struct.pack("!HH", 1234, 5679), struct.pack("!HH", 1234, 5680))

# These are the types of the client's messages.
_QUERY = b"Q"
_PARSE = b"P"
_BIND = b"B"
_EXECUTE = b"E"
_SYNC = b"S"
_FUNCTION_CALL = b"F"
_ENDS_OF_COPY = (b"c", b"f")
# These are the types of the server's messages.
_ERROR = b"E"
_READY = b"Z"
_COPY_IN = b"G"
_LAST_REPLY_TO = {
    _PARSE: b"1",
    _BIND: b"2",
    _EXECUTE: b"CIs",
    _QUERY: _READY,
    _SYNC: _READY,
    _FUNCTION_CALL: _READY,
}

_SESSION_ENDED = "57P01"
# A statement timeout has the same SQLSTATE, 57014, and is a refusal.
_CANCELED = "canceling statement due to user request"
# After these, drivers prepare the statement again: its table has changed, or the session was reset.
_STALE_PLAN_ROUTINES = ("RevalidateCachedQuery", "FetchPreparedStatement")

# Drivers and pools send these statements by themselves, before the program's first statement.
_BOOKKEEPING = Regex(
    r"""(?ix)
    ( \s* ( begin | commit | rollback | (savepoint|release) \s "_pg3_\d+"
          | set \s ( extra_float_digits | application_name | client_encoding | client_min_messages | datestyle
                   | intervalstyle | standard_conforming_strings | time \s? zone ) \b [^;]*
          | select \s set_config\('TimeZone', [^;]*
          | select \s pg_advisory_unlock_all\(\) | close \s all | unlisten \s \* | (reset|discard) \s all
          ) \s* (;|\Z)
    )+ \s*
    """
)
_TYPE_LOOKUP = Regex(r"(?is)\s*(select|with)\b.*\b(from|join)\s+(pg_catalog\.)?pg_type\b")
# SQLAlchemy asks each of these once. If one comes again, the program has asked it.
_PROBES = (
    "select pg_catalog.version()",
    "select current_schema()",
    "show transaction isolation level",
    "show standard_conforming_strings",
)


class _ClientMessage(NamedTuple):
    kind: bytes
    statement: str = ""


class PostgresConversation:
    def __init__(self, witness: Witness) -> None:
        self._witness = witness
        self._has_started = False
        self._asked_to_encrypt = False
        self._is_copying = False
        self._is_in_handshake = True
        self._probes: list[str] = []
        # The server answers the login with ReadyForQuery, as it answers a Sync.
        self._unanswered = collections.deque([_ClientMessage(_SYNC)])
        self._prepared: dict[str, str] = {}
        self._portals: dict[str, str] = {}
        self._statement = ""

    def read_request(self, stream: io.BufferedIOBase) -> None:
        if not self._has_started:
            self._read_startup(stream)
            return

        kind = stream.read(1)
        body = _read_body(stream)
        if kind in _ENDS_OF_COPY and self._is_copying:
            self._is_copying = False
            # The server has ignored each Sync that was sent after the statement.
            while self._unanswered and self._unanswered[-1].kind == _SYNC:
                self._unanswered.pop()
        if kind not in _LAST_REPLY_TO:
            return

        self._follow_statement(kind, body)
        self._unanswered.append(_ClientMessage(kind, self._statement))
        if kind in (_QUERY, _EXECUTE):
            self._count(self._statement)

    def read_reply(self, stream: io.BufferedIOBase) -> None:
        kind = stream.read(1)
        if self._asked_to_encrypt and kind == b"N":
            return

        body = _read_body(stream)
        if kind == _ERROR:
            self._record_error(body)
        elif kind == _COPY_IN:
            self._is_copying = True
        elif kind == _READY:
            # After an error the server skips every request up to the next Sync.
            while self._unanswered:
                if _LAST_REPLY_TO[self._unanswered.popleft().kind] == _READY:
                    break
        elif self._unanswered and kind in _LAST_REPLY_TO[self._unanswered[0].kind]:
            request = self._unanswered.popleft()
            if request.kind == _EXECUTE:
                self._witness.recovered(request.statement)

    def _read_startup(self, stream: io.BufferedIOBase) -> None:
        """Read a message from before the login, which has no type."""
        body = _read_body(stream)
        self._asked_to_encrypt = body in _ENCRYPTION_REQUESTS
        self._has_started = not self._asked_to_encrypt
        if b"application_name\0psql\0" in body:
            self._is_in_handshake = False  # psql sends only what it is given.

    def _follow_statement(self, kind: bytes, body: bytes) -> None:
        """Work out which statement a request is about. Bind and Execute refer to it only by a name."""
        first, second = [*_split_strings(body), ""][:2]
        if kind == _QUERY:
            self._statement = first
        elif kind == _PARSE:
            self._statement = second
            self._prepared[first] = second
        elif kind == _BIND:
            self._statement = self._prepared.get(second, "")
            self._portals[first] = self._statement
        elif kind == _EXECUTE:
            self._statement = self._portals.get(first, "")

    def _count(self, statement: str) -> None:
        """Tell the witness of `statement`, unless the driver sent it as part of connecting."""
        if self._is_in_handshake:
            if _BOOKKEEPING.fullmatch(statement) or _TYPE_LOOKUP.match(statement):
                return
            is_probe = statement == _PROBES[0] or (statement in _PROBES and self._probes)
            if is_probe and statement not in self._probes:
                self._probes.append(statement)
                return
        self._is_in_handshake = False
        self._witness.saw(statement)

    def _record_error(self, body: bytes) -> None:
        request = self._unanswered[0] if self._unanswered else _ClientMessage(_SYNC)
        if request.kind in (_PARSE, _BIND):  # The statement may never reach an Execute.
            self._witness.saw(request.statement)

        fields = {field[:1]: field[1:] for field in _split_strings(body)}
        sqlstate = fields.get("C")
        message = fields.get("M", "")
        if sqlstate == _SESSION_ENDED or message == _CANCELED:
            return
        if "P" in fields:
            message += f" at character {fields['P']}"
        is_stale_plan = request.kind == _BIND and fields.get("R") in _STALE_PLAN_ROUTINES
        recovery = request.statement if is_stale_plan else None
        self._witness.refused(request.statement, f"{message} ({sqlstate})", recovery=recovery)


def _read_body(stream: io.BufferedIOBase) -> bytes:
    """Read a message whose length comes first and includes itself, and return the start of its body."""
    size = int.from_bytes(stream.read(4)) - 4
    if size < 0:
        raise EOFError
    return read_start(stream, size, _BYTES_KEPT_PER_MESSAGE)


def _split_strings(body: bytes) -> list[str]:
    return body.decode(errors="replace").split("\0")
