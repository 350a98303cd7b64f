"""A view is what processes in namespaces see: the machine's files, read-only, with a few mounts on top.

The keeper itself keeps the ordinary view, where it can remove its directories and read /proc. It steps into
the restricted view to mount something or to start a process.
"""

import contextlib
import enum
import os
import stat
import struct
from collections.abc import Iterable, Iterator

from arena.process.syscalls import call

NEW_MOUNTS = 1 << 17
SCRATCH = "/dev/.arena"
"""This in-memory file system takes the writes to temporary directories and overlays."""

_MS_BIND, _MS_REC, _MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _MOUNT_ATTR_RDONLY = 1, 4, 1
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
}


class Mount(enum.Enum):
    EMPTY = enum.auto()
    READ_ONLY = enum.auto()
    WRITABLE = enum.auto()
    COPY_ON_WRITE = enum.auto()


class View:
    """A view is a mount namespace. The keeper must already have its own user and mount namespaces."""

    def __init__(self, temporary: Iterable[str], scratch_limit: int) -> None:
        """Make every file read-only, and mount an empty directory on each path in `temporary`."""
        self._scratch_limit = scratch_limit
        self._mounts = {os.path.realpath(folder): Mount.EMPTY for folder in temporary}
        self._links: dict[str, str] = {}
        self._hidden: list[str] = []
        call("mount", None, "/", None, _MS_REC | _MS_PRIVATE, None)
        self._outside = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        call("unshare", NEW_MOUNTS)
        self._inside = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        with self.entered():
            _make_read_only(_AT_FDCWD, "/")
            _mount_devices()
        self.reset()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        call("setns", self._inside, NEW_MOUNTS)
        try:
            yield
        finally:
            call("setns", self._outside, NEW_MOUNTS)

    def reset(self) -> None:
        """Discard the writes to temporary directories and overlays, for processes that start later."""
        with self.entered():
            os.makedirs(SCRATCH, exist_ok=True)
            call("mount", "tmpfs", SCRATCH, "tmpfs", 0, f"mode=755,size={self._scratch_limit}")
        self._mount_below("")
        for path, target in self._links.items():
            with contextlib.suppress(FileExistsError):
                self.link(path, target)
        self._cover_hidden_files()

    def show(self, path: str, mount: Mount) -> None:
        """Show `path` at its usual place, if it exists. Read-only paths must be shown before the others."""
        if not os.path.exists(path) or (mount is Mount.READ_ONLY and self._is_visible(path)):
            return
        real = os.path.realpath(path)
        if self._mounts.get(real) is Mount.EMPTY and mount is not Mount.WRITABLE:
            # The project is itself a temporary directory, which must stay writable.
            for entry in os.scandir(real):
                if entry.is_file() or entry.is_dir():
                    self.show(entry.path, Mount.READ_ONLY)
            return
        if mount is not Mount.READ_ONLY or not self._is_visible(real):
            self._mounts[real] = mount
            self._mount_below(real)
        if path != real and not self._exists_inside(path):
            # The path leads through a symlink that lies in a temporary directory.
            with contextlib.suppress(OSError):
                self.link(path, real)

    def count_scratch_files(self) -> int:
        with self.entered():
            usage = os.statvfs(SCRATCH)
        return usage.f_files - usage.f_ffree

    def is_copy_on_write(self, path: str) -> bool:
        return self._mounts.get(os.path.realpath(path)) is Mount.COPY_ON_WRITE

    def hide(self, files: Iterable[str]) -> None:
        """Make files and sockets read as empty. A read-only mount alone would not stop `connect`."""
        self._hidden += files
        self._cover_hidden_files()

    def link(self, path: str, target: str) -> None:
        with self.entered():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)
        self._links[path] = target

    def overlay(self, source: str, target: str) -> None:
        """Show a writable copy of the directory `source` at `target`. What is written stays in memory."""
        layers = _new_scratch_path()
        self.bind(source, f"{layers}/lower", writable=False)
        mode = stat.S_IMODE(os.stat(source).st_mode)
        with self.entered():
            os.mkdir(f"{layers}/work")
            os.mkdir(f"{layers}/upper")
            os.chmod(f"{layers}/upper", mode)
            os.makedirs(target, exist_ok=True)
            options = f"lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work"
            call("mount", "overlay", target, "overlay", 0, f"{options},userxattr,volatile")

    def bind(self, source: str, target: str, *, writable: bool) -> None:
        tree = _clone(source)
        if not writable:
            _make_read_only(tree, "")
        with self.entered():
            _attach(tree, target)

    def _cover_hidden_files(self) -> None:
        with self.entered():
            for path in self._hidden:
                # Most hidden files lie in a temporary directory, and so are absent.
                with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                    call("mount", os.devnull, path, None, _MS_BIND, None)

    def _exists_inside(self, path: str) -> bool:
        with self.entered():
            return os.path.exists(path)

    def _is_visible(self, path: str) -> bool:
        try:
            outside = os.stat(path)
            with self.entered():
                return os.path.samestat(outside, os.stat(path))
        except OSError:
            return False

    def _mount_below(self, top: str) -> None:
        """Make the mounts at and below `top`, parents first: a new mount covers those below it."""
        for path, mount in sorted(self._mounts.items()):
            if path == top or path.startswith(top + "/"):
                # Another program may remove a temporary file at any moment.
                with contextlib.suppress(FileNotFoundError):
                    self._mount(path, mount)

    def _mount(self, path: str, mount: Mount) -> None:
        if mount is Mount.EMPTY:
            self._mount_empty_folder(path)
        elif mount is Mount.COPY_ON_WRITE:
            try:
                self.overlay(path, path)
            except OSError:
                # The directory holds a mount, or already lies two overlays deep.
                self._mounts[path] = Mount.READ_ONLY
                self.bind(path, path, writable=False)
        elif mount is Mount.WRITABLE or self._mount_around(path) in (Mount.EMPTY, None):
            self.bind(path, path, writable=mount is Mount.WRITABLE)

    def _mount_around(self, path: str) -> Mount | None:
        """Return the innermost mount that holds `path`, other than a read-only one."""
        while path != "/":
            path = os.path.dirname(path)
            if self._mounts.get(path, Mount.READ_ONLY) is not Mount.READ_ONLY:
                return self._mounts[path]
        return None

    def _mount_empty_folder(self, path: str) -> None:
        folder = _new_scratch_path()
        with self.entered():
            os.mkdir(folder)
            os.chmod(folder, 0o1777)
            with contextlib.suppress(OSError):
                os.makedirs(path, exist_ok=True)
            call("mount", folder, path, None, _MS_BIND, None)


def _new_scratch_path() -> str:
    return f"{SCRATCH}/{os.urandom(4).hex()}"


def _mount_devices() -> None:
    """Mount a /dev with no disk in it, since a read-only mount does not stop a write to a device."""
    devices = {name: _clone(f"/dev/{name}") for name in _DEVICES if os.path.exists(f"/dev/{name}")}
    call("mount", "tmpfs", "/dev", "tmpfs", 0, "mode=755,size=1m")
    for name, tree in devices.items():
        _attach(tree, f"/dev/{name}")
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    os.mkdir("/dev/pts")
    call("mount", "devpts", "/dev/pts", "devpts", 0, "newinstance,ptmxmode=0666,mode=620")


def _clone(path: str) -> int:
    return call("open_tree", _AT_FDCWD, path, _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC)


def _attach(tree: int, target: str) -> None:
    """Mount what `_clone` returned, making its mount point if need be."""
    try:
        if os.path.isdir(tree):
            os.makedirs(target, exist_ok=True)
        elif not os.path.exists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.close(os.open(target, os.O_CREAT))
        call("move_mount", tree, "", _AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH)
    finally:
        os.close(tree)


def _make_read_only(tree: int, path: str) -> None:
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    call("mount_setattr", tree, path, _AT_EMPTY_PATH | _AT_RECURSIVE, attributes, len(attributes))
