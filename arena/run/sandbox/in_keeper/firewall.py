"""This module decides which connections a process may make while it shares the machine's network."""

import contextlib
import errno
import os
import socket
import sys
from collections.abc import Collection, Iterator
from typing import NamedTuple

from arena.process import process_tree
from arena.run.sandbox.in_keeper.seccomp import PendingCall

_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
_IPV6_LOOPBACK = bytes(15) + b"\x01"
_IPV4_LOOPBACK = socket.inet_aton("127.0.0.1")
_LISTENING = "0A"
_LONGEST_ADDRESS = 128


class _PortSignal(NamedTuple):
    """A port signal sends one byte on its socket for each connection to a port."""

    port: int
    accepted_only: bool
    sender: socket.socket


class Firewall:
    """The firewall allows the lent ports, listeners of the keeper's processes, and sockets in `folders`."""

    def __init__(self, lent_ports: Collection[int], folders: Collection[str]) -> None:
        self._lent_ports = lent_ports
        self._folders = folders
        self._taps: list[_PortSignal] = []

    def tap(self, port: int, accepted_only: bool) -> socket.socket:
        sender, receiver = socket.socketpair()
        sender.setblocking(False)
        self._taps.append(_PortSignal(port, accepted_only, sender))
        return receiver

    def judge(self, request: PendingCall) -> int:
        try:
            address = request.read(1, min(request.arguments[2], _LONGEST_ADDRESS))
            return self.judge_address(request.pid, address)
        except (OSError, OverflowError):
            return errno.ECONNREFUSED

    def judge_address(self, pid: int, address: bytes) -> int:
        """Return the errno that the process would get on a network of its own, or 0 to let it connect."""
        family = int.from_bytes(address[:2], sys.byteorder)
        port = int.from_bytes(address[2:4])
        if family == socket.AF_UNIX:
            return self._judge_unix(pid, address[2:])
        if family == socket.AF_INET:
            return self._judge_tcp(address[4:8], port)
        if family == socket.AF_INET6:
            return self._judge_tcp(address[8:24].removeprefix(_IPV4_IN_IPV6), port)
        return 0 if family in (socket.AF_UNSPEC, socket.AF_NETLINK) else errno.ENETUNREACH

    def _judge_unix(self, pid: int, name: bytes) -> int:
        if name.startswith(b"\0"):
            return 0 if _are_ours(set(_abstract_sockets(name))) else errno.ECONNREFUSED
        path = os.fsdecode(name.partition(b"\0")[0])
        real = os.path.realpath(os.path.join(f"/proc/{pid}/cwd", path))
        return 0 if any(real.startswith(f"{folder}/") for folder in self._folders) else errno.ENOENT

    def _judge_tcp(self, host: bytes, port: int) -> int:
        is_localhost = host in (_IPV4_LOOPBACK, _IPV6_LOOPBACK) or not any(host)
        if not is_localhost and not (len(host) == 4 and host[0] == 127):
            return errno.ENETUNREACH
        for tap in self._taps:
            if tap.port == port and (not tap.accepted_only or _are_ours(set(_tcp_listeners(port)))):
                with contextlib.suppress(OSError):
                    tap.sender.send(b".")
        if is_localhost and port in self._lent_ports:
            return 0
        return 0 if _are_ours(set(_tcp_listeners(port))) else errno.ECONNREFUSED


def _tcp_listeners(port: int) -> Iterator[str]:
    """Yield the inode of each socket that listens on `port`."""
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(FileNotFoundError), open(table) as lines:
            next(lines)
            for fields in map(str.split, lines):
                if fields[3] != _LISTENING:
                    break  # The kernel lists the listeners first.
                if fields[1].endswith(f":{port:04X}"):
                    yield fields[9]


def _abstract_sockets(name: bytes) -> Iterator[str]:
    """Yield the inode of each listening Unix socket with this abstract name."""
    with open("/proc/net/unix", "rb") as lines:
        for line in lines:
            fields = line.rstrip(b"\n").split(None, 7)
            if fields[7:] == [name.replace(b"\0", b"@")] and int(fields[3], 16):
                yield fields[6].decode()


def _are_ours(inodes: set[str]) -> bool:
    """Return whether `inodes` is not empty, and the keeper's processes hold all of those sockets."""
    if not inodes:
        return False
    held = set()
    for pid in process_tree.descendants(os.getpid()):
        held |= process_tree.socket_inodes(pid)
    return inodes <= held
