"""This program runs a page's Redis commands, and prints each reply as redis-cli does on a terminal.

See `arena.run.page.protocol` for the protocol. redis-cli itself cannot serve, since it has no way to mark the
end of a reply without sending the server a further command.
"""

import json
import os
import re
import socket
import sys
from typing import BinaryIO, NamedTuple, cast
from urllib.parse import urlsplit

_BLOCKING = re.compile(r"(b[lrz]m?(pop|move)\w*|wait(aof)?)\b|xread(group)?\b.*\bblock\b", re.IGNORECASE)
_WAITS_FOR_EVER = re.compile(r"b[lz]mpop\s+0\s|b\w+\s.*\s0$|xread.*\bblock\s+0\s", re.IGNORECASE)
# redis-cli prints the replies to these commands as they are, without quotes.
_PRINTED_RAW = re.compile(
    r"(info|lolwut|client\s+(list|info)|cluster\s+(nodes|info)|memory\s+(doctor|malloc-stats)"
    r"|latency\s+(doctor|graph))\b",
    re.IGNORECASE,
)
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t", "\a": "\\a", "\b": "\\b"}
_SCALAR_LABELS = {":": "(integer) ", ",": "(double) ", "(": "(big number) ", "-": "(error) ", "+": ""}
# This maps each kind of aggregate to the sign after an element's number, and to the name of an empty one.
_AGGREGATES = {"*": (")", "array"), "~": ("~", "set"), "%": ("#", "hash"), ">": (")", "push")}


class Value(NamedTuple):
    """A value is one value of the Redis protocol. `kind` is the character that starts it on the wire."""

    kind: str
    data: bytes = b""
    elements: tuple["Value", ...] = ()


NIL = Value("_")


def read_value(server: BinaryIO) -> Value:
    line = server.readline()
    if not line:
        sys.exit("the server closed the connection")
    kind, rest = chr(line[0]), line[1:-2]
    if rest == b"-1" and kind in "$*":
        return NIL
    if kind in "$=":
        return Value(kind, server.read(int(rest) + 2)[:-2])
    if kind in _AGGREGATES:
        count = int(rest) * (2 if kind == "%" else 1)
        return Value(kind, elements=tuple(read_value(server) for _ in range(count)))
    return Value(kind, rest)


def format_value(value: Value) -> str:
    text = value.data.decode(errors="replace")
    if value.kind in _SCALAR_LABELS:
        return _SCALAR_LABELS[value.kind] + text
    if value.kind in _AGGREGATES:
        return format_aggregate(value)
    if value.kind == "$":
        return '"' + "".join(map(escape, value.data)) + '"'
    if value.kind == "#":
        return "(true)" if text == "t" else "(false)"
    # A verbatim string starts with its format, such as "txt:".
    return text[4:] if value.kind == "=" else "(nil)"


def escape(byte: int) -> str:
    character = chr(byte)
    return _ESCAPES.get(character) or (character if 32 <= byte < 127 else f"\\x{byte:02x}")


def format_aggregate(value: Value) -> str:
    mark, name = _AGGREGATES[value.kind]
    texts = [format_value(element) for element in value.elements]
    if value.kind == "%":
        texts = [f"{key} => {item}" for key, item in zip(texts[::2], texts[1::2], strict=True)]
    width = len(str(len(texts)))
    lines = []
    for number, text in enumerate(texts, 1):
        lines.append(f"{number:>{width}}{mark} " + text.replace("\n", "\n" + " " * (width + 2)))
    return "\n".join(lines) or f"(empty {name})"


class Client:
    """A client is one connection to the lent server."""

    def __init__(self) -> None:
        url = urlsplit(os.environ["REDIS_URL"])
        self._server = cast(BinaryIO, socket.create_connection((url.hostname, url.port)).makefile("rwb"))
        self._in_transaction = False

    def run(self, command: str) -> dict[str, object]:
        """Run one command, print its reply, and return the fields of the step's reply."""
        if _BLOCKING.match(command) and not self._in_transaction:
            value = self._ask_without_blocking(command)
            if value == NIL and _WAITS_FOR_EVER.match(command):
                return {"unanswered": "it waits for another client"}
        else:
            value = self._ask(command)
        word = command.split()[0].lower()
        if word in ("multi", "exec", "discard", "reset"):
            self._in_transaction = word == "multi"
        if value.kind == "-":
            print(format_value(value), file=sys.stderr, flush=True)
            return {"error": format_value(value), "exception": "error"}
        is_raw = value.kind == "$" and _PRINTED_RAW.match(command)
        print(value.data.decode(errors="replace") if is_raw else format_value(value))
        return {}

    def _ask(self, command: str) -> Value:
        # The server splits an inline command into words itself, as redis-cli would.
        self._server.write(command.encode() + b"\r\n")
        self._server.flush()
        return read_value(self._server)

    def _ask_without_blocking(self, command: str) -> Value:
        """Send a command inside a transaction, where the server answers at once as if it had timed out."""
        self._ask("MULTI")
        queued = self._ask(command)
        if queued.kind == "-":
            self._ask("DISCARD")
            return queued
        return self._ask("EXEC").elements[0]


def main() -> None:
    client = Client()
    for line in sys.stdin.buffer:
        reply: dict[str, object] = {}
        for command in json.loads(line):
            reply = client.run(command) or reply
        print(f"\n{sys.argv[1]} {json.dumps(reply)}", flush=True)


if __name__ == "__main__":
    main()
