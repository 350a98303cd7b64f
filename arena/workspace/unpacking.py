"""This module unpacks a tar or zip file, and refuses any member that would reach outside the destination."""

import contextlib
import functools
import lzma
import os
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Literal

import attrs

from arena.errors import ArenaError, describe

_DAMAGED_ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    ValueError,
    RuntimeError,
)


_MemberKind = Literal["file", "folder", "link"]


@attrs.frozen
class _Member:
    """A member is one entry of an archive, described in the same way for tar and zip."""

    name: str
    kind: _MemberKind
    executable: bool
    target: str
    """A link points to this path."""
    open: Callable[[], IO[bytes] | None]

    @property
    def parts(self) -> tuple[str, ...]:
        return PurePosixPath(self.name).parts


def unpack(archive: Path, folder: Path) -> None:
    """Unpack `archive` into the new directory `folder`, or raise ArenaError.

    If all members lie in one top-level directory, that directory is left out of their paths.
    """
    folder.mkdir(parents=True)
    try:
        with _open_members(archive) as members:
            _write_members(members, folder.resolve())
    except _DAMAGED_ARCHIVE_ERRORS as error:
        raise ArenaError(f"the archive cannot be read: {error}") from None
    except OSError as error:
        raise ArenaError(f"the archive cannot be unpacked: {describe(error)}") from None


@contextlib.contextmanager
def _open_members(archive: Path) -> Iterator[list[_Member]]:
    with archive.open("rb") as file:
        # zipfile.is_zipfile is not used, because it also accepts a tar whose last member is a zip.
        is_zip = file.read(4) in (b"PK\3\4", b"PK\5\6")
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            yield [_read_zip_member(zipped, info) for info in zipped.infolist()]
    elif tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            members = [_read_tar_member(tar, info) for info in tar]
            # tarfile mistakes a damaged header for the end of the archive, and stops before the checksum that
            # would reveal the damage. So read the rest, which must be all zeros.
            while tar.fileobj:
                rest = tar.fileobj.read(2**20)
                if not rest:
                    break
                if rest.strip(b"\0"):
                    raise tarfile.ReadError("it has a damaged header")
            yield members
    else:
        raise ArenaError("the archive is not a tar.gz, tar.xz, tar.bz2, tar or zip file")


def _read_tar_member(tar: tarfile.TarFile, info: tarfile.TarInfo) -> _Member:
    if not (info.isfile() or info.isdir() or info.issym() or info.islnk()):
        raise _member_error(info.name, "is a device or a pipe")

    def open_content() -> IO[bytes] | None:
        # A hard link becomes a copy of the member that it names, never a link to a file on this machine.
        with contextlib.suppress(KeyError):
            return tar.extractfile(info)
        return None

    kind: _MemberKind = "file"
    if info.isdir():
        kind = "folder"
    elif info.issym():
        kind = "link"
    return _Member(info.name, kind, bool(info.mode & stat.S_IXUSR), info.linkname, open_content)


def _read_zip_member(zipped: zipfile.ZipFile, info: zipfile.ZipInfo) -> _Member:
    mode = info.external_attr >> 16
    open_content = functools.partial(zipped.open, info)
    if stat.S_ISLNK(mode):
        return _Member(info.filename, "link", False, os.fsdecode(zipped.read(info)), open_content)
    kind: _MemberKind = "folder" if info.filename.endswith("/") else "file"
    return _Member(info.filename, kind, bool(mode & stat.S_IXUSR), "", open_content)


def _write_members(members: Sequence[_Member], folder: Path) -> None:
    for member in members:
        if member.name.startswith("/") or ".." in member.parts:
            raise _member_error(member.name, "would land outside the folder")
    if not any(member.kind == "file" for member in members):
        raise ArenaError("the archive holds no file")
    parts_to_strip = 1 if _share_top_folder(members) else 0
    now = time.time()
    links = []
    for member in members:
        path = folder.joinpath(*member.parts[parts_to_strip:])
        if os.path.realpath(path) != str(path):
            raise _member_error(member.name, "would be written through a link")
        if member.kind == "folder":
            path.mkdir(parents=True, exist_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.kind == "link":
            path.symlink_to(member.target)
            links.append((member, path))
        else:
            _write_file(member, path, now)
    # Links are checked last, because a later link can change where an earlier one leads.
    for member, path in links:
        if os.path.isabs(member.target) or not Path(os.path.realpath(path)).is_relative_to(folder):
            raise _member_error(member.name, f"is a link to {member.target!r}, outside the folder")


def _share_top_folder(members: Sequence[_Member]) -> bool:
    """Return whether all members lie in one top-level directory."""
    top_names = set()
    for member in members:
        if member.kind != "folder" and len(member.parts) <= 1:
            return False
        if member.parts:
            top_names.add(member.parts[0])
    return len(top_names) == 1


def _write_file(member: _Member, path: Path, now: float) -> None:
    content = member.open()
    if content is None:
        raise _member_error(
            member.name, f"is a hard link to {member.target!r}, which is no file of the archive"
        )
    with content, path.open("wb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(0o755 if member.executable else 0o644)
    # Every file gets the same new mtime, so make rebuilds from the new sources and regenerates none of them.
    os.utime(path, (now, now))


def _member_error(name: str, why: str) -> ArenaError:
    return ArenaError(f"the archive is refused: its member {name!r} {why}")
