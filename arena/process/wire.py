"""Messages between a supervisor and its keepers: a length, a marshalled value, and file descriptors."""

import marshal
import os
import socket
from collections.abc import Sequence
from typing import Any

_HEADER = 4


def send(channel: socket.socket, message: tuple[Any, ...], fds: Sequence[int] = ()) -> None:
    body = marshal.dumps(message)
    data = len(body).to_bytes(_HEADER) + body
    sent = socket.send_fds(channel, [data], fds) if fds else 0
    if sent < len(data):
        channel.sendall(data[sent:])


def receive(channel: socket.socket) -> tuple[bytes, list[int]]:
    """One message, still marshalled, and its descriptors. Raises EOFError once the other side has gone."""
    header, fds, _, _ = socket.recv_fds(channel, _HEADER, 8)
    for fd in fds:
        os.set_inheritable(fd, False)
    if not header:
        raise EOFError
    header += _exactly(channel, _HEADER - len(header))
    return _exactly(channel, int.from_bytes(header)), fds


def _exactly(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := channel.recv(size - len(data))):
            raise EOFError
        data += chunk
    return data
