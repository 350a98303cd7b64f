"""What holds for git and archive worktrees alike."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from arena.disk import claimed
from tests.workspace.pinned import Pinned, contents, make_tar, publisher, write

FIRST = {".gitignore": "*.log\n", "src/a": "1", "gone": "1"}
CHANGE = {"src/a": "2", "gone": None, "new": "2"}
SECOND = {".gitignore": "*.log\n", "src/a": "2", "new": "2"}
both_kinds = pytest.mark.parametrize("kind", ["git", "archive"])


def behind(pinned, kind, change=CHANGE, outputs=()):
    """A checkout of FIRST whose pin has moved on."""
    publish = publisher(pinned, kind, outputs)
    publish(FIRST)
    pinned.ok("lock", "sync")
    publish(change)
    pinned.ok("lock --upgrade")
    return pinned.side().path


@both_kinds
def test_a_side_is_usable_only_when_locked_and_synced_at_its_pin(pinned, kind):
    publish = publisher(pinned, kind)
    publish(FIRST)
    assert "run: arena lock" in pinned.side().absent
    assert "run: arena lock" in pinned.fails("sync")
    pinned.ok("lock")
    assert pinned.side().absent == "it is not checked out; run: arena sync lib"
    first = pinned.side().pin
    pinned.ok("sync")
    assert (pinned.side().absent, contents(pinned.side().path)) == ("", FIRST)
    publish(CHANGE)
    pinned.ok("lock --upgrade lib")
    assert pinned.side().absent.startswith(f"it is checked out at {first[:12]}, and pinned at")
    pinned.ok("sync targets/lib/")
    assert (pinned.side().absent, contents(pinned.side().path)) == ("", SECOND)
    pinned.declare("lib", git="elsewhere")
    assert "run: arena lock" in pinned.side().absent
    assert pinned.side().pin == ""


@both_kinds
def test_a_deleted_or_emptied_checkout_comes_back_without_the_remote(pinned, kind, upstream):
    publisher(pinned, kind)(FIRST)
    pinned.ok("lock", "sync")
    shutil.rmtree(upstream)
    upstream.with_name("lib.tar.gz").unlink(missing_ok=True)
    for emptied in (False, True):
        shutil.rmtree(path := pinned.side().path)
        if emptied:
            path.mkdir()
        assert "arena sync lib" in pinned.side().absent
        pinned.ok("sync")
        assert contents(path) == FIRST


@both_kinds
def test_edits_stop_a_pin_from_moving_until_they_are_undone(pinned, kind):
    path = behind(pinned, kind)
    write(path, {"src/a": "mine", "src/notes": "mine", ".gitignore": None})
    (path / "gone").chmod(0o755)
    text = pinned.fails("sync")
    for line in ("modified: src/a", "untracked: src/notes", "deleted: .gitignore", "modified: gone"):
        assert line in text
    assert contents(path) == {"src/a": "mine", "src/notes": "mine", "gone": "1"}
    assert pinned.side().absent
    write(path, FIRST | {"src/notes": None})
    (path / "gone").chmod(0o644)
    pinned.ok("sync")
    assert contents(path) == SECOND


@both_kinds
def test_edits_stay_usable_while_the_pin_stays(pinned, kind):
    publisher(pinned, kind)(FIRST)
    pinned.ok("lock", "sync")
    write(pinned.side().path, {"src/a": "mine"})
    assert "up to date" in pinned.ok("sync")
    assert (pinned.side().absent, contents(pinned.side().path)["src/a"]) == ("", "mine")


@both_kinds
def test_outputs_and_ignored_files_move_along_or_are_set_aside(pinned, kind):
    path = behind(pinned, kind, CHANGE | {"taken.log": "theirs"}, outputs=["modules", "src/a"])
    extras = {"modules/x/y": "made", "src/run.log": "made", "src/__pycache__/a.pyc": "made"}
    write(path, extras | {"taken.log": "mine", "src/a": "regenerated"})
    (path / "modules").chmod(0o555)
    assert "set aside" in pinned.ok("sync")
    assert contents(path) == SECOND | extras | {"taken.log": "theirs"}
    (aside,) = (pinned.root / ".arena/set-aside").iterdir()
    assert contents(aside) == {"taken.log": "mine", "src/a": "regenerated"}


def test_an_output_that_is_written_with_a_placeholder_is_no_edit(pinned):
    path = behind(pinned, "git", outputs=["{{worktree}}/modules", "{{name}}.out", "{{shared}}/venv"])
    write(path, made := {"modules/x": "made", "make.out": "made"})
    pinned.ok("sync")
    assert contents(path) == SECOND | made


@both_kinds
def test_a_folder_whose_records_are_lost_is_not_trusted_or_overwritten(pinned, kind):
    publisher(pinned, kind)(FIRST)
    pinned.ok("lock", "sync")
    shutil.rmtree(pinned.root / ".arena/synced")
    write(path := pinned.side().path, {"src/a": "mine"})
    assert pinned.side().absent
    assert "src/a" in pinned.fails("sync")
    write(path, FIRST)
    pinned.ok("sync")
    assert (pinned.side().absent, contents(path)) == ("", FIRST)


def test_an_archive_lists_its_own_files_even_ignored_ones(pinned):
    publisher(pinned, "archive")(FIRST | {"kept.log": "1"})
    pinned.ok("lock", "sync")
    assert json.loads(pinned.side().listing.read_text()) == [".gitignore", "gone", "kept.log", "src/a"]


def test_sync_repairs_a_damaged_list_of_files_beside_edits(pinned):
    publisher(pinned, "archive")(FIRST)
    pinned.ok("lock", "sync")
    write(pinned.side().path, {"src/a": "mine"})
    pinned.side().listing.write_text("[")
    pinned.ok("sync")
    assert json.loads(pinned.side().listing.read_text()) == sorted(FIRST)
    assert contents(pinned.side().path)["src/a"] == "mine"


def test_an_archive_whose_sha256_differs_is_refused_and_the_others_go_on(pinned, upstream):
    publish = publisher(pinned, "archive")
    publish(FIRST)
    pinned.declare("other", archive="cp {{name}}.tgz {{out}}")
    shutil.copy(upstream.with_name("lib.tar.gz"), pinned.root / "targets/other/other.tgz")
    pinned.ok("lock")
    (pinned.root / ".arena/archives" / pinned.side().pin).write_text("damaged")
    publish(CHANGE)
    assert "lib.tar.gz is refused: its sha256 is" in pinned.fails("sync")
    assert not pinned.side().path.exists()
    assert contents(pinned.side("other").path) == FIRST


def test_an_unknown_worktree_is_bad_usage(pinned):
    pinned.declare("lib")
    assert 'Did you mean "lib"?' in pinned.fails("sync lbi", 2)
    assert "nothing to check out" in pinned.ok("sync lib")


@pytest.mark.parametrize("key", ["path", "quoted_path"])
def test_a_missing_folder_is_not_ok(pinned, key):
    pinned.declare("lib", **{key: "//elsewhere"})
    assert "there is no folder elsewhere" in pinned.fails("sync lib")
    (pinned.root / "elsewhere").mkdir()
    assert "FAIL" not in pinned.ok("sync lib")


@both_kinds
def test_a_moved_pin_keeps_the_times_of_unchanged_files_and_the_work_of_prepare_steps(pinned, kind):
    path = behind(pinned, kind, outputs=["made"])
    for name in FIRST:
        os.utime(path / name, (1, 1))
    stamp = pinned.root / ".arena/synced/run/lib/generation"
    before = stamp.read_text()
    pinned.ok("sync")
    assert [name for name in SECOND if (path / name).stat().st_mtime == 1] == [".gitignore"]
    assert pinned.side().stamp.read_text() == before
    shutil.rmtree(path)
    pinned.ok("sync")
    assert stamp.read_text() != before


@pytest.mark.parametrize(("change", "outputs"), [({"a.log": "theirs"}, []), (CHANGE, ["src"])])
def test_prepare_steps_rerun_when_a_pin_replaces_what_they_wrote(pinned, change, outputs):
    write(behind(pinned, "archive", change, outputs), {"a.log": "made"})
    before = (pinned.root / ".arena/synced/run/lib/generation").read_text()
    pinned.ok("sync")
    assert pinned.side().stamp.read_text() != before


def test_a_checkout_that_another_user_owns_moves_to_its_pin(pinned, monkeypatch):
    path = behind(pinned, "git")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert subprocess.run(["git", "status"], cwd=path, capture_output=True).returncode == 128
    pinned.ok("sync")
    assert contents(path) == SECOND


KILLED_AT_STEP = """
import os, sys
from arena.cli import main
steps = iter(range(int(sys.argv[1])))
def step(event, arguments):
    clearing = event == "os.rmdir" and str(arguments[0]).endswith((".outgoing", ".incoming"))
    if (event == "os.rename" or clearing) and next(steps, None) is None:
        os.kill(os.getpid(), 9)
sys.dont_write_bytecode = True
sys.addaudithook(step)
sys.exit(main(["sync"]))
"""


@pytest.mark.parametrize(
    ("kind", "mine", "status", "expected"),
    [("git", {"a.log": "mine", "src/b.log": "mine"}, 0, SECOND), ("archive", {"src/a": "mine"}, 1, FIRST)],
)
@pytest.mark.slow
def test_a_kill_before_any_step_loses_nothing(pinned, tmp_path, kind, mine, status, expected):
    write(behind(pinned, kind), mine)
    for step in itertools.count():
        copy = Pinned(shutil.copytree(pinned.root, tmp_path / f"copy{step}", symlinks=True))
        ended = subprocess.run([sys.executable, "-c", KILLED_AT_STEP, str(step)], cwd=copy.root).returncode
        assert copy.side().absent or contents(copy.side().path) == SECOND | mine
        assert copy.arena("sync").status == status
        assert contents(copy.side().path) == expected | mine
        assert [path.name for path in copy.side().path.parent.iterdir()] == ["lib"]
        assert len(list(copy.root.glob(".arena/clones/*/worktrees/*"))) == (kind == "git")
        if ended != -signal.SIGKILL:
            break
    assert (ended, step > 4) == (status, True)


def test_syncs_wait_for_a_claim_and_only_one_does_the_work(pinned):
    path = behind(pinned, "git")
    with claimed(pinned.root / ".arena", ["lib"], pytest.fail):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        argv = [sys.executable, "-m", "arena", "sync"]
        syncs = [subprocess.Popen(argv, cwd=pinned.root, **pipes) for _ in range(2)]
        assert {sync.stderr.readline() for sync in syncs} == {"waiting for another arena that is using lib\n"}
        assert contents(path) == FIRST
    said = sorted(sync.communicate(timeout=120)[0].rpartition("(")[2] for sync in syncs)
    assert said == ["checked out)\n", "up to date)\n"]
    assert contents(path) == SECOND


def test_old_bytecode_in_an_archive_is_neither_an_input_nor_an_edit(site):
    site.write(
        "targets/lib/BUILD.toml",
        """
        [worktree]
        archive = "cp ../../../lib.tgz {{out}}"
        [[artifact]]
        name = "a"
        run = "true"
        service = "none"
        """,
    )
    bytecode = {"lib/__pycache__/a.cpython-311.pyc": "old"}
    for text in ("1", "2"):
        make_tar(site.root.parent / "lib.tgz", {**bytecode, "lib/a.py": text})
        assert site.arena("lock", "--upgrade").returncode == site.arena("sync").returncode == 0
        site.passes()
        assert any(site.root.glob(".arena/worktrees/lib/__pycache__/*")), "the arena deletes no bytecode"
        site.passes()
        assert site.nodes["lend:a"]["cached"]
