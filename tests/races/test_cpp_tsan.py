import os

import pytest

from arena.gates.races.model import Budget
from tests.races.conftest import found
from tests.toolchains import need

pytestmark = pytest.mark.slow

HEADER = "#pragma once\nint bump();\n"
RACY = '#include "count.h"\nstatic int n;\nint bump() { return ++n; }\n'
SAFE = RACY.replace("++n", "__atomic_add_fetch(&n, 1, __ATOMIC_RELAXED)")
MAIN = """
    #include <pthread.h>
    #include <unistd.h>
    #include "count.h"
    int main() {
        pthread_t thread;
        pthread_create(&thread, 0, [](void *) -> void * { bump(); return 0; }, 0);
        usleep(10000);
        bump();
        pthread_join(thread, 0);
    }
"""
FILES = {"include/count.h": HEADER, "count.cpp": SAFE, "count_test.cpp": MAIN}
THE_RACE = [("data-race", "count.cpp:3")]
CMAKE = """
    cmake_minimum_required(VERSION 3.16)
    project(count CXX)
    add_library(count SHARED count.cpp)
    target_include_directories(count PUBLIC include)
    add_executable(count_test count_test.cpp)
    target_link_libraries(count_test count)
    enable_testing()
    add_test(NAME count COMMAND count_test)
"""


@pytest.fixture
def cpp(project):
    need("g++", "gcov")
    return lambda files, **options: project.examine("cpp-tsan", FILES | files, **options)


def test_the_lane_validates(cpp, project):
    assert project.validation("cpp-tsan") == ["", "", ""]


def test_under_clang_too_a_race_is_a_defect_and_correct_atomics_are_clean(cpp):
    env = {"CXX": need("clang++")}
    assert found(cpp({"count.cpp": RACY}, env=env)) == THE_RACE
    assert cpp({}, env=env)["verdict"] == "clean"


def test_a_lock_order_inversion_names_both_second_locks_and_not_the_standard_library(project):
    need("g++", "gcov")
    source = """
        #include <mutex>
        #include <thread>
        std::mutex a, b;
        void forwards() { std::lock_guard first(a), second(b); }
        void backwards() { std::lock_guard first(b), second(a); }
        int main() { std::thread(forwards).join(); std::thread(backwards).join(); }
    """
    answer = project.examine("cpp-tsan", {"locks.cpp": source})
    assert found(answer) == [("lock-order-inversion", "locks.cpp:4", "locks.cpp:5")]
    assert answer["parallelism"] >= 2


def test_a_cmake_project_is_built_elsewhere_and_run_by_ctest(cpp, project):
    need("cmake", "ctest")
    answer = cpp({"count.cpp": RACY, "CMakeLists.txt": CMAKE})
    assert (found(answer), answer["unexercised"]) == (THE_RACE, [])
    assert len(list(project.root.iterdir())) == 4


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_command_builds_with_the_detector_and_only_what_it_watches_is_repeated(cpp, project, compiler):
    need(compiler)
    build = ("sh", "-c", f"echo >> builds; {compiler} -O2 -Iinclude count.cpp count_test.cpp -o check")
    answer = cpp({}, commands=(build, ("./check",)), budget=Budget(3, (2,)), env={"CXX": compiler})
    assert (answer["verdict"], answer["runs"]) == ("clean", 3)
    assert (project.root / "builds").read_text() == "\n"


def test_a_command_that_builds_past_the_stand_ins_is_insufficient(cpp):
    build = (need("g++"), "-pthread", "-Iinclude", "count.cpp", "count_test.cpp", "-o", "check")
    assert cpp({"count.cpp": RACY}, commands=(build, ("./check",)))["verdict"] == "insufficient"


def test_code_that_is_compiled_but_never_runs_is_insufficient(cpp):
    files = {
        "unused.cpp": "int unused() { return 1; }",
        "include/count.h": HEADER + "inline int never() { return 2; }",
        "tool.cpp": "int main() { __builtin_trap(); }",
    }
    answer = cpp(files)
    assert answer["verdict"] == "insufficient"
    assert {gap["file"] for gap in answer["unexercised"]} == set(files)


def test_one_thread_or_one_cpu_is_insufficient(cpp):
    one_cpu = (need("taskset"), "--cpu-list", str(min(os.sched_getaffinity(0))), "./check")
    build = ("c++", "-Iinclude", "count.cpp", "count_test.cpp", "-o", "check")
    for answer in (
        cpp({}, commands=(build, one_cpu)),
        cpp({}, budget=Budget(1, (1,))),
        cpp({"count.cpp": RACY, "count_test.cpp": '#include "count.h"\nint main() { bump(); }'}),
    ):
        assert (answer["verdict"], answer["parallelism"]) == ("insufficient", 1)


@pytest.mark.parametrize(
    ("main", "reason"),
    [
        ("int main() { return missing; }", "the build of count_test.cpp exited with status 1"),
        ("int main() { return 3; }", "exited with status 3, and no defect explains it"),
        ("int main() { __builtin_abort(); }", "was killed by signal 6"),
    ],
)
def test_a_program_that_breaks_is_an_error(cpp, main, reason):
    answer = cpp({"count_test.cpp": main})
    assert answer["verdict"] == "error"
    assert reason in answer["reason"]


def test_a_detector_told_to_report_nothing_is_dead(project):
    need("g++", "gcov")
    project.write(FILES | {"count.cpp": RACY})
    assert project.gate(env={"TSAN_OPTIONS": "report_bugs=0"}, prove=True)["verdict"] == "lane-dead"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_program_with_detector_options_of_its_own_exercises_nothing(cpp, compiler):
    need(compiler)
    script = (
        "c++ -Iinclude count.cpp count_test.cpp -o muted && TSAN_OPTIONS=report_bugs=0 ./muted"
        " && c++ -Iinclude other_test.cpp -o watched && ./watched"
    )
    files = {"count.cpp": RACY, "other_test.cpp": MAIN.replace("bump();", "")}
    answer = cpp(files, commands=(("sh", "-c", script),), env={"CXX": compiler})
    assert (answer["verdict"], answer["runs"]) == ("insufficient", 1)
    assert {gap["file"] for gap in answer["unexercised"]} == {"count.cpp", "count_test.cpp"}


def test_a_templates_own_file_is_read_like_a_header(cpp):
    answer = cpp({"include/count.ipp": "template <class T> T never(T t) { return t; }"})
    assert [gap["file"] for gap in answer["unexercised"]] == ["include/count.ipp"]
