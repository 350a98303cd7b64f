"""A touched statement that starts a goroutine, a thread or a task must itself have run.

In each sample the function runs. A spawn that does not is marked `MISSED`, and no other may be reported.
"""

import textwrap

import pytest

from arena.gates.races import lanes
from tests.toolchains import need

PYTHON = {
    "test_work.py": "import asyncio, work\ndef test_it():\n    asyncio.run(work.main(False))",
    "work.py": """
        import asyncio, threading

        async def main(rare):
            await asyncio.gather(
                asyncio.sleep(0),
                asyncio.sleep(0),
            )
            await asyncio.to_thread(print)
            worker = threading.Thread(target=print)
            if rare:
                worker.start()  # MISSED
                await asyncio.create_task(asyncio.sleep(0))  # MISSED
                await asyncio.to_thread(print)  # concurrency-ok: only Windows comes here
                await asyncio.to_thread(print)  # MISSED

        def start_later(worker):
            worker.start()  # MISSED
    """,
}
GO = {
    "go.mod": "module example\n\ngo 1.22\n",
    "work_test.go": 'package example\nimport "testing"\nfunc TestIt(t *testing.T) { work(false) }',
    "work.go": """
        package example

        import "time"

        func work(rare bool) {
            done := make(chan bool)
            switch {
            case time.AfterFunc(time.Hour, func() {}).Stop():
                go close(done)
            default:
                go close(done) // MISSED
            }
            <-done
            if rare { go work(false) } // MISSED
        }
    """,
}
CPP = {
    "work.cpp": """
        #include <thread>
        int main(int count, char **) {
            using Worker = std::thread;
            std::thread usual(
                [] {}
            );
            usual.join();
            if (count > 1) {
                std::thread([] {}).join(); // MISSED
            }
        }
    """
}
JAVASCRIPT = {
    "work.test.js": 'require("node:test")("it", () => require("./work.js").work(false));',
    "work.js": """
        exports.work = async function (rare) {
          await new Promise((done) => setTimeout(done, 1));
          if (rare) {
            setTimeout(console.log, 1); // MISSED
          }
        };
    """,
}
CSHARP = {
    "Tests.csproj": (lanes.load("dotnet-conc").folder / "fixtures/twin/Tests.csproj.in").read_text(),
    "work.cs": """
        static class Program
        {
            static void Step() => Thread.Yield();

            static async Task Main(string[] rare)
            {
                await Task.Run(Step);
                await Task.Run(async () =>
                {
                    await Task.Yield();
                    if (rare.Length > 0)
                        await Task.Run(() => Step()); // MISSED
                });
                var usual = new Thread(() => Step());
                usual.Start();
                usual.Join();
                if (rare.Length > 0)
                {
                    await Task.Run(Step); // MISSED
                    new Thread(() => Step()).Start(); // MISSED
                }
            }
        }
    """,
}


@pytest.mark.parametrize(
    ("lane", "files", "programs"),
    [
        pytest.param("py-async", PYTHON, ("python3",), id="python"),
        pytest.param("ts-async", JAVASCRIPT, ("node", "npm"), id="javascript"),
        pytest.param("go-race", GO, ("go", "gcc"), id="go", marks=pytest.mark.slow),
        pytest.param("cpp-tsan", CPP, ("g++", "gcov"), id="cpp", marks=pytest.mark.slow),
        pytest.param("dotnet-conc", CSHARP, ("dotnet",), id="csharp", marks=pytest.mark.slow),
    ],
)
def test_a_spawn_that_never_ran_is_insufficient_though_its_function_ran(project, lane, files, programs):
    need(*programs)
    name, text = list(files.items())[-1]
    lines = textwrap.dedent(text).lstrip("\n").split("\n")
    missed = [number for number, line in enumerate(lines, 1) if line.endswith("MISSED")]
    answer = project.examine(lane, files, touched=[name])
    assert [gap["line"] for gap in answer["unexercised"]] == missed, answer
    assert answer["reason"].startswith(f"{name}:{missed[0]}: this starts a thread or a task, and never ran")


def test_only_a_touched_spawn_has_to_run(project):
    need("git")
    project.commit(PYTHON)
    project.write({"work.py": PYTHON["work.py"].replace("if rare:", "if rare is True:")})
    assert project.gate("--since=HEAD")["verdict"] == "clean"
    project.write({"work.py": PYTHON["work.py"].replace("sleep(0))", "sleep(1))")})
    assert [gap["line"] for gap in project.gate("--since=HEAD")["lanes"][0]["unexercised"]] == [12]
