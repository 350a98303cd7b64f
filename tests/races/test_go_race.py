import os

import pytest

from arena.gates.races import lanes
from arena.gates.races.job import LaneJob
from arena.gates.races.lanes.go_race import probe
from arena.gates.races.model import Budget, LanePlan, LaneStep
from arena.gates.races.stress import stress
from tests.races.conftest import found, marked
from tests.toolchains import need

pytestmark = pytest.mark.slow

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


def test_the_lane_validates(go, project):
    assert project.validation("go-race") == ["", "", ""]


def test_synchronised_code_is_clean_at_the_default_budget_and_left_as_it_was(project):
    need("go", "gcc")
    project.write(
        files := MODULE | {"count.go": SAFE, "count_test.go": a_test(), "doc.go": "package example\n"}
    )
    # As conda-forge's Go comes: it names a compiler that is not there, and cgo is off.
    finished = project.arena(env={"CC": "x86_64-absent-cc", "CGO_ENABLED": "0"})
    assert finished.stdout.startswith("go-race: clean: 3 files, 40 runs at ")
    assert ", and 20 perturbed;" in finished.stdout
    assert finished.returncode == 0
    assert {file.name for file in project.root.iterdir()} == set(files)


def test_a_race_is_one_defect_with_both_accesses_however_often_it_is_seen(go):
    answer = go({"count.go": RACY, "count_test.go": a_test()}, budget=Budget(3, (2, 8)))
    assert (answer["verdict"], found(answer)) == ("defect", THE_RACE)
    assert answer["defects"][0]["seen"] > 1
    for access in answer["defects"][0]["accesses"]:
        assert {"example.TestIt", "testing.tRunner"} <= {frame["function"] for frame in access["stack"]}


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


def test_one_cpu_is_insufficient(go):
    one_cpu = (need("taskset"), "--cpu-list", str(min(os.sched_getaffinity(0))), "go", "test")
    answer = go({"count.go": SAFE, "count_test.go": a_test()}, commands=(one_cpu,))
    assert (answer["verdict"], answer["parallelism"]) == ("insufficient", 1)


def test_a_detector_wrapped_so_that_it_reports_nothing_is_dead(project):
    without_race = 'for a; do shift; [ "$a" = -race ] || set -- "$@" "$a"; done'
    env = project.wrap(need("go", "gcc"), f'{without_race}\nGOFLAGS=${{GOFLAGS#-race }} exec "$REAL" "$@"')
    project.write(MODULE | {"count.go": RACY, "count_test.go": a_test()})
    answer = project.gate(env=env, prove=True)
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


LEAKY = """
    package example

    func Count() {
        answers := make(chan int)
        go func() { answers <- 1 }() // HERE
    }
"""
BLOCKING = {
    "deadlock of a local lock": """
        var lock sync.Mutex
        lock.Lock()
        lock.Lock() // HERE
    """,
    "deadlock of a global lock, of which the runtime proves nothing": """
        global.Lock()
        global.Lock() // HERE
    """,
    "panic": """
        results, done := make(chan int), make(chan int)
        close(results)
        go func() { results <- 1 }() // HERE
        <-done
    """,
}


@pytest.mark.parametrize("case", BLOCKING)
def test_what_stops_a_test_is_a_defect_at_its_line(go, case):
    source = f'package example\nimport "sync"\nvar global sync.Mutex\nfunc Count() {{{BLOCKING[case]}}}\n'
    answer = go({"count.go": source, "count_test.go": a_test()})
    assert (answer["verdict"], found(answer)) == ("defect", [marked("count.go", source, case.split()[0])])
    assert "count_test.go" in {frame["file"] for frame in answer["defects"][0]["accesses"][0]["stack"]}


def test_a_leak_is_found_after_parallel_tests_and_in_a_program(go):
    leak = [marked("count.go", LEAKY, "goroutine-leak")]
    files = {"count.go": LEAKY, "count_test.go": a_test("t.Parallel(); Count()")}
    assert found(go(files, commands=(("go", "test", "./..."),))) == leak
    assert found(go({"count.go": program(LEAKY), "count_test.go": "package main"}, programs=True)) == leak


def test_a_leak_does_not_explain_a_failed_test(go):
    assert go({"count.go": LEAKY, "count_test.go": a_test("Count(); t.Fail()")})["verdict"] == "error"


def test_a_test_excuses_its_own_leak_and_no_other_tests_nor_any_race(go):
    excused = a_test().replace("func Test", "// concurrency-ok: it abandons the answer\nfunc Test")
    answer = go({"count.go": LEAKY, "count_test.go": excused})
    assert (answer["verdict"], answer["excused"]) == ("clean", 1)
    assert answer["excuses"] == [
        {"file": "count_test.go", "line": 5, "reason": "it abandons the answer", "covers": ["goroutine-leak"]}
    ]
    assert go({"count_test.go": excused + "func TestOther(t *testing.T) { Count() }"})["verdict"] == "defect"
    assert found(go({"count.go": RACY, "count_test.go": excused})) == THE_RACE


def test_long_waits_that_a_timer_ends_are_no_deadlock(go):
    body = """
        var lock sync.Mutex
        lock.Lock()
        go func() { <-time.After(time.Second); lock.Unlock() }()
        lock.Lock()
    """
    assert go({"count_test.go": a_test(body, 'import ("sync"; "time")')})["verdict"] == "clean"


def test_a_run_that_never_looked_for_leaks_says_so(go, project):
    files = {"count.go": LEAKY, "count_test.go": a_test()}
    answer = go(files, commands=(("go", "test", "-run", "TestIt"),))
    assert answer["notes"] == [
        "leaked goroutines were not looked for: -run or os.Exit kept every run from its end"
    ]
    older = project.wrap(need("go"), '[ "$*" != "env GOVERSION" ] || exec echo go1.25.1\nexec "$REAL" "$@"')
    assert go(files | {"count.go": SAFE}, env=older)["notes"][0].endswith("that needs Go 1.26")


def test_benchmarks_and_unchecked_examples_owe_no_coverage_but_checked_ones_do(go):
    files = {
        "count.go": SAFE,
        "count_test.go": a_test(),
        "bench_test.go": """
            package example
            import "testing"
            type load struct{}
            func (load) run() { go Count() }
            func BenchmarkIt(b *testing.B) { repeat() }
            func repeat() { load{}.run() }
        """,
        "example_test.go": "package example\nfunc ExampleCount() { go Count() }",
        "checked_test.go": "package example\nfunc Example() {\n Count()\n // Output:\n}",
    }
    answer = go(files, commands=(("go", "test", "-run", "TestIt"),))
    assert [gap["file"] for gap in answer["unexercised"]] == ["checked_test.go"]


def test_a_test_that_fails_only_on_several_cpus_is_a_defect(go):
    body = "if runtime.GOMAXPROCS(0) > 1 { t.Fail() }"
    answer = go({"count_test.go": a_test(body, 'import "runtime"')})
    assert found(answer) == [("schedule-dependent", "count_test.go:5")]


def test_a_perturbed_failure_names_a_command_that_shows_it_again(go, project):
    fixture = lanes.load("go-race").folder / "fixtures/planted-schedule/tally_test.go.in"
    project.write(MODULE | {"tally_test.go": fixture.read_text()})
    (first,) = project.gate("--cpus=2", env={"ARENA_RACE_SEED": "7"})["defects"]
    assert (first["seed"], first["replay"]) == (7, "ARENA_RACE_SEED=7 arena races --lane=go-race --cpus=2")


def test_a_timeout_shows_what_was_waiting(project):
    stacks = "goroutine 7 [chan receive, 2 minutes]:\nexample.Wait(...)\n\t{}/a.go:4 +0x1\n"
    (project.root / "stuck.1").write_text(stacks.format(project.root))
    where = dict.fromkeys(("root", "top", "scratch", "shared"), project.root)
    job = LaneJob(**where, touched=(), budget=Budget(1, (2,), deadline=0.01), env=os.environ)
    plan = LanePlan(runs=(LaneStep("sleep", ("sleep", "600"), project.root),))
    execution = stress(job, plan, lambda folder, output: probe.read_stacks(job, project.root))
    assert execution.error.reason.startswith("timed out in sleep")
    assert [(each.kind, each.accesses[0].line) for each in execution.defects] == [("hang", 4)]
