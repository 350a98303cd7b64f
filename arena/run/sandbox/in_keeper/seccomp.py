"""This module's seccomp filter refuses UDP, and asks the keeper about some system calls.

See seccomp_unotify(2).
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import socket
import struct
from collections.abc import Callable
from typing import NamedTuple

from arena.process.syscalls import call


class _Architecture(NamedTuple):
    """An architecture holds the kernel's id for a kind of processor, and the numbers of its system calls."""

    audit_id: int
    seccomp: int
    socket: int
    asked: dict[int, str]
    """These system calls wait for the keeper's answer."""


_ASKED_ON_X86 = {
    42: "connect",
    90: "chmod",
    91: "fchmod",
    268: "fchmodat",
    452: "fchmodat2",
    92: "chown",
    93: "fchown",
    94: "lchown",
    260: "fchownat",
    132: "utime",
    235: "utimes",
    261: "futimesat",
    280: "utimensat",
}
_ASKED_ON_ARM = {
    203: "connect",
    52: "fchmod",
    53: "fchmodat",
    452: "fchmodat2",
    54: "fchownat",
    55: "fchown",
    88: "utimensat",
}
_ARCHITECTURES = {
    "x86_64": _Architecture(0xC000003E, seccomp=317, socket=41, asked=_ASKED_ON_X86),
    "aarch64": _Architecture(0xC00000B7, seccomp=277, socket=198, asked=_ASKED_ON_ARM),
}
_IO_URING_SETUP = 425
# Only this filter answers a socket of this family with this error, which is how a nested arena detects it.
_MARKER_FAMILY, _MARKER_ERROR = 0xA7E4A, errno.EOWNERDEAD

_LOAD, _JUMP_IF_EQUAL, _AND, _RETURN = 0x20, 0x15, 0x54, 0x06
_CALL, _ARCHITECTURE, _FAMILY, _TYPE = 0, 4, 16, 24  # These are offsets in seccomp_data.
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 1, 8, 32
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")

Instruction = tuple[int, int, int, int]


class PendingCall(NamedTuple):
    """A pending call is a system call that waits for the keeper's answer."""

    pid: int
    call: str
    arguments: list[int]

    def integer(self, position: int) -> int:
        return ctypes.c_int(self.arguments[position]).value

    def read(self, position: int, size: int) -> bytes:
        """Return up to `size` bytes that an argument points to. Raises OSError or OverflowError."""
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.arguments[position])


def install_filter() -> int:
    """Filter this process and all that it starts. Return the descriptor on which requests arrive."""
    machine = os.uname().machine
    if machine not in _ARCHITECTURES:
        raise OSError(errno.ENOSYS, f"no seccomp filter is known for {machine}")
    architecture = _ARCHITECTURES[machine]
    instructions = _filter_for(architecture)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    flags = _NEW_LISTENER | _WAIT_KILLABLE_RECV
    return call("seccomp", _SET_MODE_FILTER, flags, program, number=architecture.seccomp)


def is_installed() -> bool:
    """Return whether this process runs under the filter."""
    try:
        socket.socket(_MARKER_FAMILY).close()
    except OSError as error:
        return error.errno == _MARKER_ERROR
    return False


def has_request(requests: int) -> bool:
    """Return whether a descriptor that seemed readable has a request, and has not just been hung up."""
    poller = select.poll()
    poller.register(requests, select.POLLIN)
    return not any(events & select.POLLHUP for _, events in poller.poll(0))


def answer_request(requests: int, judge: Callable[[PendingCall], int]) -> None:
    """Answer one request. `judge` returns an errno, or 0 to let the call go on."""
    # A caller may be killed at any point.
    with contextlib.suppress(FileNotFoundError):
        notification = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(requests, _RECEIVE, notification)
        request_id, pid, number, *arguments = _NOTIFICATION.unpack(notification)
        error = judge(PendingCall(pid, _ARCHITECTURES[os.uname().machine].asked[number], arguments))
        fcntl.ioctl(requests, _SEND, struct.pack("=QqiI", request_id, 0, -error, 0 if error else _CONTINUE))


def _filter_for(architecture: _Architecture) -> list[Instruction]:
    no_protocol = _FAIL | errno.EPROTONOSUPPORT
    asking: list[Instruction] = []
    for number in architecture.asked:
        asking += _return_if(number, _ASK)
    return [
        _load(_ARCHITECTURE),
        *_return_unless(architecture.audit_id, _FAIL | errno.ENOSYS),
        _load(_CALL),
        *asking,
        # io_uring connects without a system call.
        *_return_if(_IO_URING_SETUP, _FAIL | errno.ENOSYS),
        *_return_unless(architecture.socket, _ALLOW),
        _load(_FAMILY),
        *_return_if(_MARKER_FAMILY, _FAIL | _MARKER_ERROR),
        *_return_if(socket.AF_UNIX, _ALLOW),
        *_return_if(socket.AF_NETLINK, _ALLOW),
        _load(_TYPE),
        (_AND, 0, 0, 0xF),  # Drop flags such as SOCK_CLOEXEC.
        *_return_if(socket.SOCK_STREAM, _ALLOW),
        (_RETURN, 0, 0, no_protocol),
    ]


def _load(offset: int) -> Instruction:
    return (_LOAD, 0, 0, offset)


def _return_if(value: int, action: int) -> list[Instruction]:
    return [(_JUMP_IF_EQUAL, 0, 1, value), (_RETURN, 0, 0, action)]


def _return_unless(value: int, action: int) -> list[Instruction]:
    return [(_JUMP_IF_EQUAL, 1, 0, value), (_RETURN, 0, 0, action)]
