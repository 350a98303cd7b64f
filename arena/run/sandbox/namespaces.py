"""The strongest sandbox uses Linux namespaces, which give it its own network and view of the files."""

import contextlib
import ctypes
import errno
import os
import socket
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

from arena.errors import describe
from arena.process import Keeper
from arena.run.sandbox import Policy, Sandbox, SandboxRefused, scratch_limit

_TEMPORARY = ("/tmp", "/var/tmp", "/run", "/dev/shm")
_SYN, _ACK = 0x02, 0x10
_SO_ATTACH_FILTER = 26


class NamespaceSandbox(Sandbox):
    name = "namespaces"
    has_own_network = True
    has_own_view = True

    def __init__(self, keeper: Keeper, policy: Policy) -> None:
        self._keeper = keeper
        temporary = _temporary_folders()
        readable = [*_installation(), *program_folders(os.get_exec_path()), *policy.readable]
        worktree = None
        if policy.worktree:
            worktree = os.path.abspath(policy.worktree)
            # In an audit or a baseline, the worktree is a copy of one in the working directory.
            for project in (policy.worktree, Path.cwd()):
                readable = [*_neighbourhoods(project, temporary), *readable]
        try:
            _map_ids(keeper.confine("arena.run.sandbox.in_keeper.namespaces:Namespaces", policy.own_pids))
            self.is_worktree_writable = keeper.ask_confinement(
                "build",
                temporary,
                _absolute(readable),
                worktree,
                _absolute([*policy.writable, *keeper.folders]),
                _absolute(policy.hidden),
                scratch_limit(),
            )
        except OSError as error:
            raise SandboxRefused(f"namespaces are refused ({describe(error)}): {_cure(error)}") from None

    @staticmethod
    def surrounds_this_process() -> bool:
        from arena.run.sandbox.in_keeper.view import SCRATCH

        return os.path.ismount(SCRATCH)

    def reset(self) -> None:
        self._keeper.ask_confinement("reset")

    def is_untouched(self) -> bool:
        return bool(self._keeper.ask_confinement("is_untouched"))

    def copy_folder(self, source: Path, target: Path) -> None:
        try:
            self._keeper.ask_confinement("overlay", os.path.realpath(source), str(target))
        except OSError:
            # Not every kernel and file system allows an overlay.
            super().copy_folder(source, target)

    def link(self, path: Path, target: Path) -> None:
        self._keeper.ask_confinement("link", str(path), str(target))

    def make_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        made: socket.socket = self._keeper.ask_confinement("make_socket", int(family), int(kind), protocol)
        return made

    def tap(self, port: int, *, accepted_only: bool) -> list[socket.socket]:
        """Return raw sockets that receive one byte for each later connection to `port`.

        The kernel copies the opening packets to these sockets, so nothing stands between client and server.
        """
        taps = [self.make_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)]
        with contextlib.suppress(OSError):
            taps.append(self.make_socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_TCP))
        for raw in taps:
            _keep_only_openings(raw, port, accepted_only)
        return taps


def program_folders(path: Iterable[str]) -> list[Path]:
    """Return the absolute directories of a PATH. A `bin` brings its whole prefix, such as a virtualenv."""
    folders = []
    for folder in map(Path, filter(os.path.isabs, path)):
        has_prefix = folder.name in ("bin", ".bin") and len(folder.parts) > 3
        folders.append(folder.parent if has_prefix else folder)
    return folders


def _installation() -> list[Path]:
    return [Path(__file__).parents[2], Path(sys.prefix), Path(sys.base_prefix)]


def _temporary_folders() -> list[str]:
    chosen = [os.environ.get(name, "") for name in ("TMPDIR", "XDG_RUNTIME_DIR")]
    return [*_TEMPORARY, *filter(os.path.isabs, chosen)]


def _neighbourhoods(project: Path, temporary: Iterable[str]) -> list[Path]:
    """Return the top-level entries of temporary directories that contain `project`.

    The whole entry is needed, since a project may refer to its neighbours.
    """
    real = project.resolve()
    tops = {Path(folder).resolve() for folder in temporary}
    return [folder for folder in reversed([real, *real.parents]) if folder.parent in tops]


def _absolute(paths: Iterable[Path]) -> list[str]:
    return list(dict.fromkeys(map(os.path.abspath, paths)))


def _map_ids(pid: int) -> None:
    """Give the new user namespace of `pid` the caller's ids. Root maps every id, and so keeps its rights."""
    for kind, own in (("uid", os.geteuid()), ("gid", os.getegid())):
        every_id = ""
        for line in Path(f"/proc/self/{kind}_map").read_text().splitlines():
            first, _, count = line.split()
            every_id += f"{first} {first} {count}\n"
        try:
            Path(f"/proc/{pid}/{kind}_map").write_text(every_id)
        except PermissionError:
            Path(f"/proc/{pid}/setgroups").write_text("deny")
            Path(f"/proc/{pid}/{kind}_map").write_text(f"{own} {own} 1")


def _cure(error: OSError) -> str:
    if error.errno == errno.ENOSYS:
        return "they need Linux 5.12 or later"
    if error.errno == errno.ENOSPC:
        return "run `sudo sysctl -w user.max_user_namespaces=15000`"
    return (
        "on Ubuntu run `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`;"
        " a container must be privileged"
    )


def _keep_only_openings(raw: socket.socket, port: int, accepted_only: bool) -> None:
    """Filter a raw socket, so that it keeps one byte of each packet that opens a connection to `port`."""
    # This is a classic BPF program. An IPv6 packet arrives without its IP header.
    steps = [
        (0xB1 if raw.family == socket.AF_INET else 0x01, 0, 0, 0),  # Find the TCP header.
        (0x48, 0, 0, 0 if accepted_only else 2),  # Load the source or the destination port.
        (0x15, 0, 4, port),
        (0x50, 0, 0, 13),  # Load the flags.
        (0x54, 0, 0, _SYN | _ACK),
        (0x15, 0, 1, _SYN | _ACK if accepted_only else _SYN),
        (0x06, 0, 0, 1),  # Keep one byte of the packet.
        (0x06, 0, 0, 0),  # Drop the packet.
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    raw.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
    # Forget the packets that came before the filter.
    with contextlib.suppress(BlockingIOError):
        while raw.recv(1, socket.MSG_DONTWAIT):
            pass
