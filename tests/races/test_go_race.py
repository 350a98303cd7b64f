import os

import pytest

from arena.races.model import Budget
from tests.races.conftest import found
from tests.toolchains import need

MODULE = {"go.mod": "module example\n\ngo 1.18\n"}
SAFE = """
    package example

    func Count() int {
        n, done := 0, make(chan bool)
        go func() { n++; done <- true }()
        <-done
        return n
    }
"""
RACY = """
    package example

    import "time"

    func Count() int {
        n, done := 0, make(chan bool)
        go func() { n++; done <- true }()
        time.Sleep(10 * time.Millisecond)
        n++
        <-done
        return n
    }
"""
THE_RACE = [("data-race", "count.go:7", "count.go:9")]


def a_test(body="Count()", imports="", package="example"):
    return f'package {package}\n\nimport "testing"\n{imports}\nfunc TestIt(t *testing.T) {{ {body} }}\n'


def program(source):
    return source.replace("package example", "package main") + "\n    func main() { Count() }\n"


@pytest.fixture
def go(project):
    need("go", "gcc")
    return lambda files, **options: project.examine("go-race", MODULE | files, **options)


def test_synchronised_code_is_clean_at_the_default_budget_and_left_as_it_was(project):
    need("go", "gcc")
    project.write(
        files := MODULE | {"count.go": SAFE, "count_test.go": a_test(), "doc.go": "package example\n"}
    )
    # As conda-forge's Go comes: it names a compiler that is not there, and cgo is off.
    finished = project.arena(env={"CC": "x86_64-absent-cc", "CGO_ENABLED": "0"})
    assert finished.stdout.startswith("go-race: clean: 3 files, 40 runs at ")
    assert finished.returncode == 0
    assert {file.name for file in project.root.iterdir()} == set(files)


def test_a_race_is_one_defect_with_both_accesses_however_often_it_is_seen(go):
    answer = go({"count.go": RACY, "count_test.go": a_test()}, budget=Budget(3, (2, 8)))
    assert (answer["verdict"], found(answer)) == ("defect", THE_RACE)
    assert answer["defects"][0]["seen"] > 1


def test_a_race_that_gos_own_coverage_would_hide_is_found(go):
    # Both goroutines pass through `shared`, where an atomic counter would order them.
    hidden = RACY.replace("n++; done", "n++; shared(); done").replace("n++\n", "shared(); n++\n")
    files = {"count.go": hidden + "    func shared() { _ = time.Now() }\n", "count_test.go": a_test()}
    assert found(go(files, commands=(("go", "test", "-cover", "."),))) == THE_RACE


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"count.go": SAFE + "var _ int = Missing"}, "the build of example exited with status 1"),
        ({"count.go": "package example\nfunc {"}, "does not parse: count.go:2:6"),
        (
            {"count.go": SAFE, "count_test.go": a_test('Count(); panic("no")')},
            "status 2, and no defect explains it",
        ),
        (
            {"count.go": SAFE, "count_test.go": a_test("Count(); t.Fail()")},
            "status 1, and no defect explains it",
        ),
        (
            {"count_test.go": a_test("syscall.Kill(syscall.Getpid(), 9); select {}", 'import "syscall"')},
            "was killed by signal 9",
        ),
    ],
    ids=["does-not-compile", "does-not-parse", "panics", "fails", "killed"],
)
def test_a_package_that_breaks_is_an_error(go, files, reason):
    answer = go(files)
    assert answer["verdict"] == "error"
    assert reason in answer["reason"]


@pytest.mark.parametrize(
    "tests",
    [
        {},
        {"count_test.go": "package example\n"},
        {"count_test.go": a_test("t.Skip(); Count()")},
    ],
    ids=["no-test-file", "empty-test-file", "skipped"],
)
def test_racy_code_that_no_test_runs_is_insufficient(go, tests):
    on_import = "    func init() { setUp() }\n    func setUp() { println() }\n"
    answer = go({"count.go": RACY + on_import, **tests})
    assert answer["verdict"] == "insufficient"
    assert answer["unexercised"] == [{"file": "count.go", "function": None, "line": None}]


def test_the_tests_of_another_package_exercise_a_file_and_unrelated_ones_do_not_run(go):
    files = {
        "count.go": SAFE,
        "user/use_test.go": a_test("example.Count()", 'import "example"', "user_test"),
        "other/other_test.go": a_test("t.Fail()", package="other"),
    }
    assert go(files, touched=["count.go"])["verdict"] == "clean"


def test_what_did_not_run_is_named(go):
    files = {
        "count.go": SAFE + "    func Idle() { println() }\n    func Spawn() { go Idle() }\n",
        "count_plan9.go": "package example\nfunc Elsewhere() { println() }\n",
        "count_test.go": a_test(),
        "loaded.go": "package example\nfunc init() { println() }\n",
        "alone/alone.go": "package alone\nfunc init() { go println() }\n",
    }
    answer = go(files)
    assert answer["verdict"] == "insufficient"
    gaps = [(gap["file"], gap["function"]) for gap in answer["unexercised"]]
    assert gaps == [("count.go", "Spawn"), ("count_plan9.go", None), ("alone/alone.go", None)]


def test_a_folder_with_no_module_is_checked(project):
    need("go", "gcc")
    assert found(project.examine("go-race", {"count.go": RACY, "count_test.go": a_test()})) == THE_RACE


def test_a_program_runs_only_when_asked(go):
    files = {"count.go": program(RACY)}
    assert go(files)["reason"] == "count.go: no test reaches it (--programs runs a main package)"
    assert found(go(files, programs=True)) == THE_RACE


def test_a_command_is_watched_whatever_it_does_with_output_and_status(go):
    silent = (("sh", "-c", "go run count.go >/dev/null 2>&1; exit 0"),)
    assert found(go({"count.go": program(RACY)}, commands=silent)) == THE_RACE
    assert go({"count.go": program(SAFE)}, commands=silent)["verdict"] == "clean"


@pytest.mark.parametrize(
    "script", ["true", "go run -race=false .", "GORACE=exitcode=0 go run .", "GOMAXPROCS=1 go run ."]
)
def test_a_command_that_escapes_the_detector_is_insufficient(go, script):
    assert go({"count.go": program(SAFE)}, commands=(("sh", "-c", script),))["verdict"] == "insufficient"


def test_a_broken_package_outranks_a_race_in_the_same_command(go):
    files = {
        "count.go": RACY,
        "count_test.go": a_test(),
        "bad/bad_test.go": a_test("Missing()", package="bad"),
    }
    answer = go(files, commands=(("go", "test", "./..."),))
    assert (answer["verdict"], answer["reason"]) == ("error", "example/bad does not build")
    assert found(answer) == THE_RACE


def test_one_cpu_is_insufficient(project):
    project.write(MODULE | {"count.go": SAFE, "count_test.go": a_test()})
    answer = project.gate(
        before=(need("taskset", "go", "gcc"), "--cpu-list", str(min(os.sched_getaffinity(0))))
    )
    assert (answer["verdict"], answer["lanes"][0]["parallelism"]) == ("insufficient", 1)


def test_a_detector_wrapped_so_that_it_reports_nothing_is_dead(project):
    without_race = 'for a; do shift; [ "$a" = -race ] || set -- "$@" "$a"; done'
    env = project.wrap(need("go", "gcc"), f'{without_race}\nGOFLAGS=${{GOFLAGS#-race }} exec "$REAL" "$@"')
    project.write(MODULE | {"count.go": RACY, "count_test.go": a_test()})
    answer = project.gate(env=env)
    assert answer["verdict"] == "lane-dead"
    assert answer["reason"] == "go-race: the detector did not report its planted data-race"


def test_deleting_a_file_puts_what_it_leaves_to_the_test(project):
    need("git", "go", "gcc")
    guarded = RACY.replace("time.Sleep(", "wait(done); time.Sleep(")
    project.commit(
        {
            **MODULE,
            "count.go": guarded + "\n    var wait = func(chan bool) {}\n",
            "wait.go": "package example\nfunc init() { wait = func(c chan bool) { <-c; close(c) } }",
            "count_test.go": a_test(),
            "spare.go": "package example",
            "cmd/main.go": 'package main\nfunc main() { panic("untouched, so neither run nor owed") }',
        }
    )
    (project.root / "spare.go").unlink()
    answer = project.gate("--since=HEAD", "--cpus=2", "--programs")
    assert (answer["verdict"], answer["lanes"][0]["runs"]) == ("clean", 1)
    (project.root / "wait.go").unlink()
    assert found(project.gate("--since=HEAD", "--cpus=2")) == THE_RACE


def test_a_project_entered_through_a_link_is_still_watched(go, project):
    (link := project.root.parent / "link").symlink_to(project.root)
    files = {"count.go": SAFE, "count_test.go": a_test()}
    assert go(files, env={"PWD": str(link)})["verdict"] == "clean"
