import textwrap

import pytest

from arena.gates.races.lanes.py_async import syntax
from arena.gates.races.model import Budget
from tests.races.conftest import found

pytestmark = pytest.mark.slow

IMPORTS = "import asyncio, concurrent.futures, queue, subprocess, sys, threading, time\n"
TEST = """
    import asyncio
    import work

    def test_it():
        result = work.main()
        if asyncio.iscoroutine(result):
            asyncio.run(result)
"""
GATHERS = "async def main():\n    await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))\n"
# Settings with which a project hides all that Python itself would have said.
SILENCED = "[pytest]\nfilterwarnings = ignore\naddopts = -p no:unraisableexception -p no:threadexception\n"


@pytest.fixture
def py(project):
    def examine(work, files=(), **options):
        """`work` starts on line 2 of work.py."""
        source = IMPORTS + textwrap.dedent(work).lstrip("\n")
        files = {"work.py": source, "test_work.py": TEST, "pytest.ini": SILENCED, **dict(files)}
        return project.examine("py-async", files, touched=["work.py"], **options)

    return examine


DEFECTS = {
    "never-awaited": (
        """
        async def main():
            asyncio.sleep(1)
        """,
        [3],
    ),
    "never-awaited and never freed": (
        """
        def main():
            sys.kept = asyncio.sleep(1)
        """,
        [3],
    ),
    "lost-exception of a task that is kept": (
        """
        async def fail():
            raise ValueError
        async def main():
            sys.kept = asyncio.create_task(fail())
            await asyncio.wait([sys.kept])
        """,
        [3, 5],
    ),
    "lost-exception of a thread": (
        """
        def fail():
            raise ValueError
        def main():
            (thread := threading.Thread(target=fail)).start()
            thread.join()
        """,
        [3, 5],
    ),
    "lost-exception of a future": (
        """
        async def main():
            asyncio.get_running_loop().create_future().set_exception(KeyError())
        """,
        [3],
    ),
    "lost-task that only the loop knew of": (
        """
        async def main():
            import gc
            task = asyncio.create_task(asyncio.Event().wait())
            await asyncio.sleep(0)
            del task
            gc.collect()
        """,
        [4],
    ),
    "blocked-loop below a helper": (
        """
        def slow():
            time.sleep(0.5)
        async def main():
            slow()
        """,
        [3, 5],
    ),
    "leaked-thread that would hang the exit": (
        """
        def main():
            threading.Thread(target=threading.Event().wait).start()
        """,
        [3],
    ),
    "deadlock of a thread with itself": (
        """
        def main():
            with (lock := threading.Lock()):
                lock.acquire()
        """,
        [4],
    ),
    "deadlock of two threads while a third polls": (
        """
        a, b, met = threading.RLock(), threading.RLock(), threading.Barrier(2)
        def take(first, second):
            with first:
                met.wait()
                second.acquire()
        def main():
            for order in ((a, b), (b, a)):
                (thread := threading.Thread(target=take, args=order)).start()
            while thread.is_alive():
                time.sleep(0.05)
        """,
        [6],
    ),
    "deadlock of tasks": (
        """
        async def wait(mine, theirs):
            await mine.wait()
            theirs.set()
        async def main():
            a, b = asyncio.Event(), asyncio.Event()
            await asyncio.to_thread(int)
            await asyncio.gather(wait(a, b), wait(b, a))
        """,
        [3, 8],
    ),
}


@pytest.mark.parametrize("case", DEFECTS)
def test_a_defect_that_python_lets_pass_is_found_at_its_lines(py, case):
    source, lines = DEFECTS[case]
    answer = py(source)
    assert found(answer) == [(case.split()[0], *(f"work.py:{line}" for line in lines))]
    assert answer["verdict"] == "defect"


def test_a_warning_that_a_test_expects_is_no_defect_and_another_is_one(py):
    test = """
        import asyncio, unittest, pytest, work

        def test_it():
            asyncio.run(work.main())
            with pytest.warns(RuntimeWarning, match="never awaited"):
                work.main()
            with unittest.TestCase().assertWarns(RuntimeWarning):
                work.main()
            with pytest.warns(RuntimeWarning, match="'main'"):
                work.main()
                asyncio.sleep(0)
            work.main()
    """
    answer = py(GATHERS, {"test_work.py": test})
    assert found(answer) == [("never-awaited", "test_work.py:11"), ("never-awaited", "test_work.py:12")]


def test_a_future_with_no_stack_of_its_own_is_placed_where_its_loop_ran(py):
    answer = py("async def main():\n    asyncio.Future().set_exception(KeyError())\n")
    assert found(answer) == [("lost-exception", "test_work.py:7")]


COUNTER = """
    lock, total = threading.Lock(), [0]
    def add(together):
        together.wait()
        for _ in range(200):
            with GUARD:
                total[0] += 1
    def main():
        sys.setswitchinterval(60)
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            list(pool.map(add, [threading.Barrier(2)] * 2))
        assert total == [400]
"""


def test_a_lost_update_fails_when_perturbed_and_its_locked_twin_does_not(py):
    answer = py(COUNTER.replace("GUARD", "threading.Lock()"))
    assert (found(answer), answer["defects"][0]["seed"]) == ([("schedule-dependent", "work.py:12")], 1)
    answer = py(COUNTER.replace("GUARD", "lock"))
    assert (answer["verdict"], answer["runs"], answer["perturbed"]) == ("clean", 1, 1)


def test_a_failure_that_outlasts_the_perturbation_is_an_error(py):
    source = COUNTER.replace("GUARD", "lock") + "        open('leftover', 'x').close()\n"
    assert py(source)["verdict"] == "error"


def test_an_untouched_test_excuses_what_its_tasks_do(py):
    source = """
        async def forget():
            asyncio.sleep(1)
        async def main():
            await asyncio.gather(forget(), forget())
    """
    test = TEST.replace("test_it():", "test_it():  # concurrency-ok: it tests the warning")
    answer = py(source, {"test_work.py": test})
    assert (answer["verdict"], answer["excuses"][0]["covers"]) == ("clean", ["never-awaited"])


def test_pytests_cache_works_and_is_left_nowhere(py, project):
    files = {
        "pytest.ini": "[pytest]\naddopts = --failed-first",
        "test_work.py": TEST.replace("it()", "it(cache)"),
    }
    assert py(GATHERS, files)["verdict"] == "clean"
    assert {file.name for file in project.root.iterdir()} == {"work.py", *files}


def test_a_call_that_holds_the_interpreters_lock_blocks_the_loop_too(py):
    (defect,) = py("async def main():\n    sum(range(60_000_000))\n")["defects"]
    assert (defect["kind"], defect["accesses"][0]["function"]) == ("blocked-loop", "main")


def test_a_run_that_lost_its_watchdog_is_an_error(py):
    answer = py(f"sys._current_frames = None\ntime.sleep(0.5)\n{GATHERS}")
    assert answer["verdict"] == "error"
    assert answer["reason"].startswith("the probe's watchdog failed with TypeError")


def test_sound_code_that_waits_long_is_clean(py):
    source = """
        pool = concurrent.futures.ThreadPoolExecutor()
        async def fail():
            raise ValueError
        async def main():
            await asyncio.gather(fail(), asyncio.sleep(0.7), return_exceptions=True)
            await asyncio.get_running_loop().run_in_executor(pool, time.sleep, 0.7)
            (cancelled := asyncio.create_task(fail())).cancel()
            asyncio.sleep(1).close()
            waits_for_a_signal = "import threading; threading.Event().wait()"
            child = await asyncio.to_thread(subprocess.Popen, [sys.executable, "-c", waits_for_a_signal])
            jobs = queue.Queue()
            threading.Timer(0.9, jobs.put, [1]).start()
            await asyncio.to_thread(jobs.get)
            child.terminate()
    """
    answer = py(source, budget=Budget(2, (2,)))
    assert (answer["verdict"], answer["defects"]) == ("clean", [])


def test_a_test_that_mocks_the_standard_library_does_not_blind_the_probe(py):
    source = """
        from unittest.mock import patch
        async def forget():
            asyncio.sleep(1)
        def main():
            with patch("os.open"), patch("os.write"), patch("json.dumps"), patch("os.path.realpath"):
                asyncio.run(forget())
    """
    assert found(py(source)) == [("never-awaited", "work.py:4")]


def test_a_stall_in_one_repetition_alone_is_no_defect(py):
    source = """
        import os
        def first_time():
            if not os.path.exists("seen"):
                os.mkdir("seen")
                time.sleep(0.3)
        async def main():
            first_time()
            await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))
    """
    assert py(source, budget=Budget(2, (2,)))["verdict"] == "clean"


def test_parallelism_is_what_the_tests_of_the_touched_code_had_alive_at_once(py):
    assert py(GATHERS)["parallelism"] == 3
    elsewhere = f"{IMPORTS}import work\n{GATHERS}def test_other():\n    asyncio.run(main())\n"
    answer = py("async def main():\n    await asyncio.sleep(0)\n", {"test_other.py": elsewhere})
    assert (answer["verdict"], answer["parallelism"]) == ("insufficient", 1)


def test_a_folder_with_no_tests_is_insufficient(project):
    answer = project.examine("py-async", {"work.py": IMPORTS + GATHERS})
    assert (answer["verdict"], answer["reason"]) == ("insufficient", "work.py: no test reaches it")


def test_importing_a_file_does_not_exercise_it(py):
    only_imports = f"{IMPORTS}import work\n{GATHERS}def test_it():\n    asyncio.run(main())\n"
    answer = py(GATHERS + "asyncio.run(main())\n", {"test_work.py": only_imports})
    assert (answer["verdict"], answer["reason"]) == ("insufficient", "work.py: none of its functions ran")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (GATHERS + "    assert False\n", "pytest exited with status 1, and no defect explains it"),
        ("asyncio.sleep(1)\nimport absent\n", "pytest could not collect test_work.py"),
        ("def main(:\n", "does not parse: work.py:2: invalid syntax"),
    ],
)
def test_a_suite_that_breaks_is_an_error(py, source, reason):
    answer = py(source)
    assert (answer["verdict"], answer["reason"]) == ("error", reason)


def test_a_hang_that_is_no_deadlock_is_an_error(py):
    answer = py("def main():\n    time.sleep(600)\n", budget=Budget(1, (2,), deadline=2))
    assert answer["verdict"] == "error"
    assert answer["reason"].startswith("timed out in ")


def test_a_command_may_run_a_script(py):
    script = (("python3", "work.py"),)
    assert py(GATHERS + "asyncio.run(main())\n", commands=script)["verdict"] == "clean"
    assert found(py(GATHERS + "main()\n", commands=script)) == [("never-awaited", "work.py:4")]
    isolated = (("python3", "-I", "work.py"),)
    assert py(GATHERS + "asyncio.run(main())\n", commands=isolated)["verdict"] == "insufficient"


def test_a_command_that_cannot_start_is_an_error(py):
    answer = py(GATHERS, commands=(("absent-program",),))
    assert (answer["verdict"], answer["reason"]) == (
        "error",
        "`absent-program` could not start: absent-program: not found on PATH",
    )


def test_coverage_holds_beside_another_tracer_and_under_xdist(py):
    tracer = "import sys, threading\nsys.settrace(lambda *_: None)\nthreading.settrace(lambda *_: None)\n"
    source = """
        def job():
            threading.Timer(0, int)
        def main():
            with concurrent.futures.ThreadPoolExecutor() as pool:
                pool.submit(job).result()
    """
    answer = py(
        source, {"conftest.py": tracer}, commands=(("python3", "-m", "pytest", "-p", "xdist", "-n1"),)
    )
    assert (answer["verdict"], answer["parallelism"]) == ("clean", 2)
    assert answer["notes"] == ["threads were not perturbed: that would displace another tracer"]


def test_only_tests_that_can_reach_a_touched_file_run(project):
    files = {
        "app/__init__.py": "from .core import run",
        "app/core.py": "",
        "app/spawned.py": "",
        "fixtures.py": "",
        "tests/test_app.py": "import app",
        "tests/deep/conftest.py": "import fixtures",
        "tests/deep/test_deep.py": "",
    }
    project.write(files)

    def skipped(touched):
        paths = [project.root / name for name in files]
        return {file.name for file in syntax.bystanders(paths, [project.root / touched])}

    assert skipped("app/core.py") == {"test_deep.py"}
    assert skipped("fixtures.py") == {"test_app.py"}
    assert skipped("app/spawned.py") == set()
