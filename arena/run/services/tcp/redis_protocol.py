"""This module follows one Redis (RESP) connection, and tells the witness what was asked and refused."""

import collections
import io
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from arena.run.services.tcp.forwarder import Substitution, read_start
from arena.run.services.tcp.witness import MAX_COMMAND_LENGTH, Witness

_MAX_LINE_LENGTH = 2**16
# Clients offer these on connecting, and do without if the server refuses.
_OFFERS = ("client setinfo", "client maint_notifications", "client capa", "command docs")
# A client that sent only these has done nothing with the server.
HANDSHAKE = (
    *_OFFERS,
    "auth",
    "client reply",
    "client setname",
    "client tracking",
    "hello",
    "quit",
    "readonly",
    "select",
)
_NO_PASSWORD_SET = "ERR AUTH <password> called without any password configured"
_SCRIPT_SENT = "the text of a script was sent"


class ErrorReply(str):
    pass


class Push(list[Any]):
    """A push is a message that a RESP3 server sends unasked."""


def read_value(stream: io.BufferedIOBase, keep: int | None = None) -> Any:
    """Read one RESP value, with its strings cut to `keep` bytes. Raises EOFError or ValueError."""
    line = stream.readline(_MAX_LINE_LENGTH + 2)
    if not line.endswith(b"\n"):
        if len(line) > _MAX_LINE_LENGTH:
            raise ValueError("a line is too long")
        raise EOFError

    kind = line[:1]
    content = line[1:].rstrip(b"\r\n")
    if kind in b"*~>%|":
        return _read_aggregate(stream, kind, int(content), keep)
    if kind in b"$=!":
        size = int(content)
        if size < 0:
            return ""
        content = read_start(stream, size, size if keep is None else keep)
        stream.read(len(b"\r\n"))
    elif kind not in b"+-:_#,(":
        return line.decode(errors="replace").split()  # This is an inline command, as a person types it.
    text = content.decode(errors="replace")
    return ErrorReply(text) if kind in b"-!" else text


def _read_aggregate(stream: io.BufferedIOBase, kind: bytes, length: int, keep: int | None) -> Any:
    if kind in b"%|":
        length *= 2
    items = [read_value(stream, keep) for _ in range(length)]
    if kind == b"|":  # Attributes come before the value that they describe.
        return read_value(stream, keep)
    return Push(items) if kind == b">" else items


def flatten(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from flatten(item)
    else:
        yield value


def read_command(stream: io.BufferedIOBase) -> list[str]:
    return list(flatten(read_value(stream, MAX_COMMAND_LENGTH)))


def is_one_of(words: Sequence[str], commands: Sequence[str]) -> bool:
    """Return whether a command, or the command with its subcommand, is among `commands`."""
    return any(" ".join(words[:length]).lower() in commands for length in (1, 2))


@attrs.define
class ErrorTally:
    """All connections share one tally, which reveals the errors that `CLIENT REPLY` kept off the wire."""

    replies_were_muted: bool = False
    seen: collections.Counter[str] = attrs.field(factory=collections.Counter)
    """This counts the errors that were on the wire, by their first word, as `INFO errorstats` does."""


class RedisConversation:
    def __init__(self, witness: Witness, tally: ErrorTally) -> None:
        self._witness = witness
        self._tally = tally
        self._unanswered: collections.deque[list[str]] = collections.deque()
        self._latest_command: list[str] = []
        self._reply_mode = "on"
        self._ends_handshake_with_info = False

    def read_request(self, stream: io.BufferedIOBase) -> None:
        words = read_command(stream)
        if not words:
            return
        self._latest_command = words
        if self._expects_reply(words):
            self._unanswered.append(words)

        if self._ends_handshake_with_info and words == ["info"]:
            self._ends_handshake_with_info = False
        elif is_one_of(words, HANDSHAKE):
            self._ends_handshake_with_info |= words[-1].startswith(("ioredis", "iovalkey"))
        else:
            self._witness.saw(shlex.join(words[:MAX_COMMAND_LENGTH]))

        if is_one_of(words, ("eval", "eval_ro", "script load")):
            self._witness.recovered(_SCRIPT_SENT)
        elif is_one_of(words, ("scan",)):
            self._witness.recovered(self)

    def read_reply(self, stream: io.BufferedIOBase) -> Substitution | None:
        value = read_value(stream, MAX_COMMAND_LENGTH)
        words = self._latest_command
        if self._unanswered and not isinstance(value, Push):
            words = self._unanswered.popleft()

        # EXEC's errors are inside its reply.
        errors = [item for item in flatten(value) if isinstance(item, ErrorReply)]
        for error in errors:
            self._tally.seen[error.partition(" ")[0]] += 1
            if error.startswith(_NO_PASSWORD_SET):
                # A server without a password accepts any in `HELLO` and `AUTH default …`, but not in a plain
                # `AUTH`.
                return Substitution(f"-{error}\r\n".encode(), b"+OK\r\n")
            self._record_error(words, error)
        return None

    def _record_error(self, words: Sequence[str], error: str) -> None:
        if is_one_of(words, _OFFERS):
            return
        recovery: object = None
        if error.startswith("NOSCRIPT "):
            # Clients try a script by its digest, and send its text when the server does not know it.
            recovery = _SCRIPT_SENT
        elif is_one_of(words, ("readonly",)):
            # `redis-cli --bigkeys` offers this before it scans, in case the server is a cluster's replica.
            recovery = self
        self._witness.refused(shlex.join(words), error, recovery=recovery)

    def _expects_reply(self, words: Sequence[str]) -> bool:
        """Follow `CLIENT REPLY`, and return whether the server will send one reply to this command."""
        command = " ".join(words[:4]).lower()
        previous_mode = self._reply_mode
        if command in ("client reply on", "reset"):
            self._reply_mode = "on"
            return True
        if command in ("client reply off", "client reply skip"):
            self._tally.replies_were_muted = True
            if previous_mode != "off":
                self._reply_mode = words[2].lower()
            return False
        if previous_mode == "skip":
            self._reply_mode = "on"
        return previous_mode == "on" and not words[0].lower().endswith("subscribe")
