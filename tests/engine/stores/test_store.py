import json
import os
import subprocess
import sys
import time

import pytest

from arena.engine.keys import Key
from arena.result import Code, failed, passed
from arena.text import digest
from tests.engine.stores.kept import Kept
from tests.graph.counted import NAMES, declare, example, ran

KEY, OTHER = digest("a"), digest("b")
PASS = passed("fine", commands=("new-session",), panes={"%0": "é\udcff"}, facts={"proved": "contact"})
# Written by the first release. Every later one must read it.
RELEASED = (
    '{"schema": 1, "key": "%s", "node": "lend:a", "status": "passed", "code": null, "reason": "fine", '
    '"seconds": 0.5, "output": "", "commands": [], "panes": {}, "facts": {}, "checksum": "6264429a6dd983a9"}'
)


@pytest.fixture
def store(tmp_path):
    return Kept(tmp_path / "store", tmp_path / "revoked")


def record_file(store, key=KEY):
    store.put(key, "lend:a", PASS)
    return next(store.folder.rglob(f"{key}.json"))


def test_a_pass_comes_back_with_its_evidence(store):
    assert store.get(KEY, "lend:a") is None
    store.put(KEY, "lend:a", PASS)
    found = store.get(KEY, "lend:a")
    assert (found.cached, found.commands, found.panes, found.facts) == (
        True,
        PASS.commands,
        PASS.panes,
        PASS.facts,
    )
    assert store.warning == ""


def test_a_record_of_the_first_release_opens(store):
    record_file(store).write_text(RELEASED % KEY)
    assert store.get(KEY, "lend:a").seconds == 0.5


DAMAGE = {
    "empty": lambda path, store: path.write_bytes(b""),
    "cut off": lambda path, store: path.write_bytes(path.read_bytes()[:-9]),
    "binary": lambda path, store: path.write_bytes(b"\xff\x00"),
    "no object": lambda path, store: path.write_text("[]"),
    "deep": lambda path, store: path.write_text("[" * 100_000),
    "a bare claim": lambda path, store: path.write_text(json.dumps({"status": "passed", "key": KEY})),
    "altered": lambda path, store: path.write_text(path.read_text().replace("fine", "fins")),
    "of another key": lambda path, store: record_file(store, OTHER).replace(path),
    "of another node": lambda path, store: store.put(KEY, "lend:b", PASS),
    "of a failure": lambda path, store: store.put(KEY, "lend:a", failed(Code.DEADLINE, "late")),
    "a folder": lambda path, store: (path.unlink(), path.mkdir()),
    "a fifo": lambda path, store: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_or_foreign_record_is_a_miss_with_a_warning(store, damage):
    DAMAGE[damage](record_file(store), store)
    assert store.get(KEY, "lend:a") is None
    assert KEY in store.warning


def test_a_record_that_cannot_be_removed_is_revoked_locally(tmp_path):
    folder = tmp_path / "shared"
    script = f"""if True:
        import os, pathlib
        from tests.engine.stores.kept import Kept
        os.chdir({str(tmp_path)!r})
        if os.geteuid() == 0:
            os.setuid(65534)
        store = lambda: Kept(pathlib.Path("shared"), pathlib.Path("revoked"))
        assert store().get({KEY!r}, "lend:a").passed
        store().evict({KEY!r})
        assert store().get({KEY!r}, "lend:a") is None
    """
    record = record_file(Kept(folder, tmp_path / "revoked"))
    tmp_path.chmod(0o777)
    record.parent.chmod(0o555)
    subprocess.run([sys.executable, "-c", script], check=True)
    assert record.exists()


def test_several_writers_never_show_a_reader_half_a_record(store):
    script = f"""if True:
        import os, pathlib
        from tests.engine.stores.kept import Kept
        from arena.result import passed
        store = Kept(pathlib.Path({str(store.folder)!r}), pathlib.Path("none"))
        for _ in range(150):
            store.put({KEY!r}, "lend:a", passed(str(os.getpid()) * 2000))
            assert store.get({KEY!r}, "lend:a") and not store.warning
    """
    writers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len([path for path in store.folder.rglob("*") if path.is_file()]) == 1


def test_prune_keeps_what_was_used_last_and_what_is_not_ours(site):
    site.write("targets/site.toml", '[cache]\npath = "store"\n')
    store = Kept(site.root / "store", site.root / "revoked")
    files = [record_file(store, digest(str(number))) for number in range(4)]
    for days, file in zip((1, 2, 3, 40), files, strict=True):
        os.utime(file, (time.time() - days * 86400,) * 2)
    store.get(digest("2"), "lend:a")
    store.local.mark_used()
    foreign = site.write(files[0].with_name("notes.json"), "")
    assert "removed 1, kept 3" in site.arena("cache", "prune").stdout
    site.arena("cache", "prune", "--max-size", files[0].stat().st_size * 2)
    assert [file.exists() for file in (*files, foreign)] == [True, False, True, False, True]
    assert site.arena("cache", "prune", "--max-size", "lots").returncode == 2


@pytest.mark.parametrize("trouble", ["missing", "a file", "corrupt"])
def test_a_store_in_trouble_gives_one_warning_and_the_right_verdicts(site, tmp_path, trouble):
    declare(site).env["ARENA_CACHE"] = str(folder := tmp_path / "store")
    if trouble == "a file":
        folder.touch()
    elif trouble == "corrupt":
        site.passes()
        for record in folder.rglob("*.json"):
            record.write_text("{")
    site.write(example("a"), "false\n")
    done = site.arena("run")
    assert [line for line in site.executed() if line.startswith("lend")] == ran(*NAMES, build=False)
    assert [site.nodes[f"arena:sh-{name}"]["status"] for name in NAMES] == ["failed", *["passed"] * 3]
    assert done.stderr.count("the record store") == 1


def test_a_link_to_a_share_that_is_not_mounted_is_told_of_and_makes_no_folder(site, tmp_path):
    (tmp_path / "share").symlink_to(tmp_path / "unmounted")
    declare(site).env["ARENA_CACHE"] = str(tmp_path / "share/store")
    done = site.arena("run")
    assert (done.returncode, (tmp_path / "unmounted").exists()) == (0, False)
    assert "cannot store passes" in done.stderr


def test_a_full_store_is_one_warning(store):
    script = f"""if True:
        import pathlib, resource
        from tests.engine.stores.kept import Kept
        from arena.result import passed
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
        store = Kept(pathlib.Path({str(store.folder)!r}), pathlib.Path("none"))
        store.put({KEY!r}, "lend:a", passed())
        assert "cannot store passes" in store.warning
    """
    subprocess.run([sys.executable, "-B", "-c", script], check=True)
    assert [path for path in store.folder.rglob("*") if path.is_file()] == []


def test_parts_cannot_run_into_each_other():
    keys = [Key({"a": "bc"}), Key({"ab": "c"}), Key({"a": "b", "c": ""}), Key(groups=(Key({"a": "bc"}),))]
    assert len({key.digest for key in keys}) == len(keys)
    assert Key({"a": "1", "b": "2"}).digest == Key({"b": "2", "a": "1"}).digest
