import queue
import threading

import pytest

from arena.disk import claimed
from arena.removal import remove_tree


@pytest.mark.parametrize("mode", [0o755, 0o555, 0o000])
def test_a_tree_is_removed_whatever_its_modes_and_its_links_are_not_followed(tmp_path, mode):
    (kept := tmp_path / "kept").mkdir(0o750)
    (kept / "file").touch()
    (inner := tmp_path / "tree/inner").mkdir(parents=True)
    (inner / "file").touch(0o000)
    (inner / "link").symlink_to(kept)
    inner.chmod(mode)
    inner.parent.chmod(mode)
    remove_tree(inner.parent)
    assert list(tmp_path.rglob("*")) == [kept, kept / "file"]
    assert kept.stat().st_mode & 0o777 == 0o750


def test_a_link_a_file_or_nothing_may_stand_in_the_place_of_a_tree(tmp_path):
    (kept := tmp_path / "kept").mkdir()
    (kept / "file").touch()
    (tmp_path / "link").symlink_to(kept)
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "file").touch()
    for name in ("link", "dangling", "file", "missing"):
        remove_tree(tmp_path / name)
    assert list(tmp_path.rglob("*")) == [kept, kept / "file"]


def test_a_claim_waits_only_for_names_that_are_held_and_takes_them_in_order(tmp_path):
    events = queue.Queue()

    def claim():
        with claimed(tmp_path, ["c", "free", "b", "c"], events.put):
            events.put("claimed")

    with claimed(tmp_path, ["b", "c"], pytest.fail):
        threading.Thread(target=claim, daemon=True).start()
        assert events.get(timeout=60) == "b"
        with claimed(tmp_path, ["free"], pytest.fail):
            assert events.empty()
    assert "claimed" in iter(lambda: events.get(timeout=60), None)
