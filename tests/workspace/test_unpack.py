import os
import stat
import tarfile
import zipfile

import pytest

from arena.errors import ArenaError
from arena.workspace.unpacking import unpack
from tests.workspace.pinned import contents, make_tar


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def make_zip(path, members):
    with zipfile.ZipFile(path, "w") as zipped:
        for name, (mode, text) in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = mode << 16
            zipped.writestr(info, text)


@pytest.mark.parametrize("kind", ["gz", "xz", "bz2", "", "zip"])
def test_each_format_loses_its_top_folder_and_keeps_execute_bits_and_links(tmp_path, kind):
    archive, out = tmp_path / "archive", tmp_path / "out"
    if kind == "zip":
        members = {"top/": (0o755, ""), "top/a/b": (0o644, "1"), "top/run": (0o4755, "")}
        make_zip(archive, members | {"top/to": (stat.S_IFLNK, "a/b")})
    else:
        make_tar(archive, {"./top/a/b": "1", "top/run": {"mode": 0o4755}, "top/to": link("a/b")}, f"w:{kind}")
    unpack(archive, out)
    assert contents(out) == {"a/b": "1", "run": "", "to": "1"}
    assert [stat.S_IMODE((out / name).stat().st_mode) for name in ("a/b", "run")] == [0o644, 0o755]
    assert os.readlink(out / "to") == "a/b"


@pytest.mark.parametrize("members", [{"only": "1"}, {"a/x": "1", "b/x": "2"}, {"a/x": "1", "b": "2"}])
def test_without_one_top_folder_nothing_is_stripped(tmp_path, members):
    unpack(make_tar(tmp_path / "archive", members), tmp_path / "out")
    assert contents(tmp_path / "out") == members


def test_a_hard_link_becomes_a_copy(tmp_path):
    members = {"top/a": "1", "top/b": link("top/a", tarfile.LNKTYPE)}
    unpack(make_tar(tmp_path / "archive", members), tmp_path / "out")
    assert contents(tmp_path / "out") == {"a": "1", "b": "1"}


ESCAPES = {
    "parent": lambda _: {"top/../../beside": "x"},
    "absolute": lambda beside: {str(beside): "x"},
    "link out": lambda _: {"top/to": link("../beside")},
    "absolute link": lambda beside: {"top/to": link(str(beside))},
    "through a linked folder": lambda _: {"top/to": link(".."), "top/to/beside": "x"},
    "through a linked file": lambda _: {"top/to": link("../beside"), "./top/to": "x"},
    "bent by a later link": lambda _: {"top/to": link("here/../beside"), "top/here": link(".")},
    "hard link out": lambda beside: {"top/to": link(str(beside), tarfile.LNKTYPE)},
    "pipe": lambda _: {"top/pipe": {"type": tarfile.FIFOTYPE}},
}


@pytest.mark.parametrize("case", ESCAPES)
def test_a_member_that_reaches_outside_is_refused(tmp_path, case):
    (beside := tmp_path / "beside").write_text("mine")
    archive = make_tar(tmp_path / "archive", {"top/fine": "1"} | ESCAPES[case](beside))
    with pytest.raises(ArenaError, match="is refused: its member"):
        unpack(archive, tmp_path / "out")
    assert beside.read_text() == "mine"


def test_a_zip_member_that_reaches_outside_is_refused(tmp_path):
    make_zip(tmp_path / "archive", {"../beside": (0o644, "x")})
    with pytest.raises(ArenaError, match="outside the folder"):
        unpack(tmp_path / "archive", tmp_path / "out")
    assert not (tmp_path / "beside").exists()


@pytest.mark.parametrize("kind", ["gz", "xz", "bz2", "zip"])
def test_an_archive_cut_short_anywhere_is_refused(tmp_path, kind):
    archive = tmp_path / "archive"
    if kind == "zip":
        make_zip(archive, {"a": (0o644, "1")})
    else:
        make_tar(archive, {f"top/{number}": str(7**number) for number in range(40)}, f"w:{kind}")
    whole = archive.read_bytes()
    for length in (*range(0, len(whole), 37), len(whole) - 1):
        archive.write_bytes(whole[:length])
        with pytest.raises(ArenaError):
            unpack(archive, tmp_path / str(length))


def test_an_archive_without_files_is_refused(tmp_path):
    with pytest.raises(ArenaError, match="holds no file"):
        unpack(make_tar(tmp_path / "archive", {"top": {"type": tarfile.DIRTYPE}}), tmp_path / "out")
