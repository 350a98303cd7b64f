import os

import pytest

from arena.gates.races import lanes
from tests.races.conftest import found
from tests.toolchains import missing, need

pytestmark = pytest.mark.slow

MANIFEST = (lanes.load("rust-loom").folder / "fixtures/twin/Cargo.toml.in").read_text()
FAILURES = """
    #![cfg(test)]
    use loom::sync::{atomic::{AtomicUsize, Ordering::SeqCst}, Arc, Mutex};

    #[test]
    fn lost_update() {
        loom::model(|| {
            let add = |n: &AtomicUsize| n.store(n.load(SeqCst) + 1, SeqCst);
            let ours = Arc::new(AtomicUsize::new(0));
            let theirs = ours.clone();
            let thread = loom::thread::spawn(move || add(&theirs));
            add(&ours);
            thread.join().unwrap();
            assert_eq!(ours.load(SeqCst), 2);
        });
    }

    #[test]
    #[should_panic]
    fn on_purpose() { loom::model(|| panic!()); }
"""
DEADLOCK = """
    #![cfg(test)]
    use loom::sync::{Condvar, Mutex};

    #[test]
    fn nobody_notifies() {
        loom::model(|| {
            let (lock, ready) = (Mutex::new(()), Condvar::new());
            std::mem::forget(ready.wait(lock.lock().unwrap()));
        });
    }
"""
UNSEEN = """
    #![cfg(test)]
    mod plain;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    fn add(n: &AtomicUsize) { n.store(n.load(SeqCst) + 1, SeqCst) }

    fn write(cell: &std::cell::UnsafeCell<u8>) { unsafe { *cell.get() = 1 } }

    fn seen() { loom::thread::spawn(plain::two).join().unwrap(); }

    // concurrency-ok: it only calls the others
    #[test] fn it() { loom::model(|| { add(&AtomicUsize::new(0)); write(&0.into()); seen() }); }
"""


@pytest.fixture
def loom(project, monkeypatch):
    need("cargo")
    if not (home := os.environ.get("LOOM_CARGO_HOME")):
        missing("loom")
    monkeypatch.setenv("CARGO_HOME", home)
    # Kept from run to run, and shared by the workers, since building loom takes half a minute.
    monkeypatch.setenv("CARGO_TARGET_DIR", f"{home}/target")
    return lambda files: project.examine("rust-loom", {"Cargo.toml": MANIFEST, **files})


def test_the_lane_validates(loom, project):
    assert project.validation("rust-loom") == ["", "", ""]


def test_an_assertion_that_fails_in_some_schedule_is_a_defect_unless_it_should_panic(loom):
    answer = loom({"lib.rs": FAILURES})
    assert (answer["verdict"], found(answer)) == ("defect", [("failed-model", "lib.rs:13")])


def test_a_deadlock_has_its_line(loom):
    assert found(loom({"lib.rs": DEADLOCK})) == [("deadlock", "lib.rs:8")]


def test_code_that_loom_cannot_see_into_is_insufficient(loom):
    answer = loom({"lib.rs": UNSEEN, "plain.rs": "pub fn two() -> u8 { 2 }"})
    assert answer["verdict"] == "insufficient"
    assert [(gap["file"], gap["function"]) for gap in answer["unexercised"]] == [
        ("lib.rs", "add"),
        ("lib.rs", "write"),
        ("plain.rs", None),
    ]
    assert answer["reason"].startswith("lib.rs:5: add uses core::sync::atomic::Atomic")
