"""The command, the quarantine and `[[race]]` targets, from the outside."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

from arena.gates.races import missing_programs, run_target
from arena.gates.races.gate import RaceOptions
from arena.gates.races.lanes import py_async
from arena.gates.races.table import Race
from arena.result import Code
from tests.races.conftest import found, trusted
from tests.toolchains import need

WORK = """\
import asyncio, time

async def old():
    time.sleep(0)

async def main():
    await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))
"""
TEST = "import asyncio, work\n\ndef test_it():\n    asyncio.run(work.main())\n"
SOUND = {"work.py": WORK.replace("time.sleep(0)", "return"), "test_work.py": TEST}


def target(project, files, **fields):
    project.write(files)
    race = Race(**{"name": "it", "lane": "py-async", "files": ("*",), "repetitions": 1, **fields})
    return run_target(race, root=project.root, files=list(files))


def test_validation_is_reported_check_by_check(project):
    finished = project.arena("--validate", "py-async", "--repetitions=1", prove=True)
    assert finished.stdout.splitlines() == [
        "py-async: valid",
        "  ok   planted defect caught",
        "  ok   twin clean",
        "  ok   no verdict without the toolchain",
    ]
    assert finished.returncode == 0


def test_without_a_toolchain_nothing_validates_and_nothing_is_judged(project):
    options = {"env": {"PATH": str(project.root)}, "prove": True}
    finished = project.arena("--validate", "--json", **options)
    assert finished.returncode == 1
    assert json.loads(finished.stdout) == {"schema": 1, "ok": False, "lanes": []}
    assert "ts-async: not validated: not found on PATH: node, npm" in finished.stderr
    assert project.arena("--validate", "ts-async", **options).returncode == 1
    project.write({"work.py": WORK, "a.go": "package a", "a.cpp": "", "a.cs": ""})
    assert [entry["verdict"] for entry in project.gate(**options)["lanes"]] == ["error"] * 4
    assert missing_programs("cpp-tsan", options["env"]) == ["g++ or clang++", "gcov or llvm-cov"]


@pytest.fixture
def quick_lane(tmp_path, monkeypatch):
    """py-async with small fixtures, which a test may spoil."""
    folder = tmp_path / "py_async"
    for name, body in (("planted", "asyncio.sleep(0)  # planted: never-awaited"), ("twin", "pass")):
        (folder / "fixtures" / name).mkdir(parents=True)
        text = f"{SOUND['work.py']}def test_it():\n    {body}\n    asyncio.run(main())\n"
        (folder / "fixtures" / name / f"test_{name}.py.in").write_text(text)
    monkeypatch.setattr(py_async, "LANE", attrs.evolve(py_async.LANE, folder=folder))
    return folder / "fixtures"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        ("rm -r planted", "it ships no planted defect"),
        ("rm -r twin", "quarantined: it ships no correctly synchronised twin"),
        ("cp planted/test_planted.py.in twin", "quarantined: its twin is defect: "),
    ],
)
def test_a_lane_without_sound_fixtures_gives_no_pass(project, quick_lane, spoil, reason):
    subprocess.run(spoil.split(), cwd=quick_lane, check=True)
    result = target(project, SOUND)
    assert result.code is Code.LANE_DEAD
    assert result.reason.startswith(reason)


def test_a_lane_that_answers_without_its_toolchain_gives_no_pass(project, quick_lane, monkeypatch):
    monkeypatch.setattr(py_async, "LANE", attrs.evolve(py_async.LANE, programs=()))
    monkeypatch.setattr(py_async, "_choose_python", lambda job: sys.executable)
    reason = "quarantined: with nothing on PATH it calls its fixture planted defect"
    assert target(project, SOUND).reason == reason


def test_a_python_wrapped_so_that_it_reports_nothing_is_dead(project, quick_lane):
    project.write(SOUND)
    env = project.wrap(
        shutil.which("python3"), 'unset PYTHONPATH PYTEST_ADDOPTS\n"$REAL" "$@" --ignore=test_planted.py'
    )
    assert project.gate(env=env, prove=True)["verdict"] == "lane-dead"


def test_lint_reads_only_touched_lines_and_takes_an_excuse_with_a_reason(project):
    need("git")
    project.commit({"work.py": WORK, "test_work.py": TEST})
    added = [
        "    time.sleep(0)  # concurrency-ok: it only yields the interpreter's lock",
        "    time.sleep(0)",
        "    time.sleep(0)  # concurrency-ok:",
        '    time.sleep(0 * len("# concurrency-ok: this is a string"))',
    ]
    project.write({"work.py": WORK + "\n".join(added)})
    answer = project.gate("--since=HEAD")
    assert found(answer) == [("sleep-in-coroutine", f"work.py:{line}") for line in (10, 11, 9)]
    assert (answer["verdict"], answer["lanes"][0]["excused"]) == ("defect", 1)


def test_an_edit_to_a_function_that_no_test_runs_is_insufficient(project):
    need("git")
    project.commit(SOUND)
    project.write({"work.py": WORK.replace("time.sleep(0)", "return 1")})
    finished = project.arena("--since=HEAD", "--repetitions=1")
    assert (finished.returncode, finished.stdout) == (1, "py-async: insufficient: work.py:3: old never ran\n")


def test_a_change_that_no_lane_reads_passes_and_says_so_but_an_empty_folder_does_not(project):
    need("git")
    project.commit({"work.py": WORK})
    project.write({"README.md": "words"})
    assert project.arena("--since=HEAD").stdout == "clean: no file that a lane reads has changed since HEAD\n"
    assert project.gate("--exclude=*.py")["verdict"] == "insufficient"
    assert project.gate("--lane=go-race")["verdict"] == "insufficient"


def test_a_change_in_a_language_that_nothing_examined_is_named_and_never_clean(project):
    need("git")
    project.commit(SOUND)
    project.write({"a.java": "", "b.rs": ""})
    finished = project.arena("--since=HEAD")
    assert (finished.returncode, *finished.stdout.splitlines()) == (
        0,
        "unread (rust-loom runs only with --lane): b.rs",
        "unread (no lane reads it): a.java",
        "unread: nothing was examined, and 2 touched files went unread",
    )
    answer = project.gate()
    assert (answer["verdict"], len(answer["unread"])) == ("clean", 2)
    assert project.gate("--since=HEAD", env={"CI": "true"})["verdict"] == "unread"
    assert project.gate("--since=HEAD", "--require")["verdict"] == "insufficient"
    finished = project.arena("--require", "--lint-only")
    assert (finished.returncode, finished.stdout.splitlines()[-1]) == (
        1,
        "insufficient: 2 touched files went unread",
    )


def test_a_lint_finding_in_a_test_is_advice(project):
    project.write({"test_work.py": WORK})
    finished = project.arena("--lint-only")
    assert finished.returncode == 0
    assert "advice: test_work.py:4: sleep-in-coroutine" in finished.stdout


def test_lint_only_runs_nothing_and_never_says_clean(project):
    project.write(SOUND | {"conftest.py": "open('ran', 'w')", "a.rs": ""})
    finished = project.arena("--lint-only")
    assert (finished.returncode, *finished.stdout.splitlines()) == (
        0,
        "py-async: linted: 3 files; nothing was run",
        "unread (rust-loom has no lint rules): a.rs",
    )
    project.write({"work.py": WORK})
    assert found(project.gate("--lint-only")) == [("sleep-in-coroutine", "work.py:4")]
    assert not (project.root / "ran").exists()


def test_a_seed_that_is_no_number_is_told_plainly(project):
    finished = project.arena(env={"ARENA_RACE_SEED": "-1"})
    assert (finished.returncode, "ARENA_RACE_SEED: expected a whole number" in finished.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent: no such file or folder."),
        (["--since=HEAD"], "is not in a git repository."),
        (["--lane=go-rce"], 'unknown lane "go-rce". Did you mean "go-race"?'),
        (["--validate", "rust"], 'unknown lane "rust".'),
        (["--validate", "--since=HEAD"], "--validate runs a lane's own fixtures"),
        (["--command=true"], "several lanes (go-race, py-async). Choose one with --lane."),
        (["--command=make && ./a"], "no shell runs"),
        (["--lint-only", "--lend"], "--lint-only runs nothing"),
        (["--repetitions=0"], "expected a positive whole number"),
        (["--cpus=2,x"], "expected a positive whole number"),
        (["--deadline=nan"], "expected a positive number"),
    ],
)
def test_bad_usage_is_told_plainly(project, arguments, message):
    project.write({"a.py": "", "a.go": ""})
    finished = project.arena(*arguments)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert message in finished.stderr


@trusted()
def test_a_target_answers_with_a_result(project):
    stale = {"work.py": SOUND["work.py"] + "# concurrency-ok: once needed\n"}
    clean = target(project, SOUND | stale | {"notes.txt": "", "other.rs": ""})
    assert clean.passed
    assert [(each.severity, each.code, each.page, each.line) for each in clean.findings] == [
        ("warning", Code.STALE_EXCUSE, "work.py", 8),
        ("warning", Code.UNREAD_SOURCE, "other.rs", 0),
    ]
    assert (clean.facts["verdict"], clean.facts["defects"]) == ("clean", [])
    racy = target(project, SOUND | {"work.py": WORK})
    assert (racy.code, racy.reason) == (Code.DEFECT, "sleep-in-coroutine at work.py:4")
    assert found(json.loads(json.dumps(racy.facts))) == [("sleep-in-coroutine", "work.py:4")]
    assert "work.py:4: sleep" in racy.output
    assert target(project, SOUND, env={"PATH": "/absent"}).code is Code.ERROR
    assert target(project, {"notes.txt": ""}).code is Code.INSUFFICIENT


def test_the_planner_can_ask_about_lanes_without_loading_one():
    script = "import sys; from arena.gates.races import LANES; assert 'go-race' in LANES; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert [name for name in loaded.split() if name.startswith("arena.")] == [
        "arena.gates",
        "arena.gates.races",
    ]


def test_the_command_that_repeats_a_run_keeps_its_deadline():
    assert (
        RaceOptions(path=Path(), deadline=1800).again("go-race")
        == "arena races --lane=go-race --deadline=1800"
    )
