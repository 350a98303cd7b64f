"""In each sample, a line that a rule must flag says `HIT`, and no other line may be flagged."""

import os
import textwrap

import pytest

from arena.gates.races import lanes
from arena.gates.races.job import LaneJob
from arena.gates.races.model import Touched
from tests.toolchains import need

GO = """
    package sample

    import (
        "sync"
        "sync/atomic"
    )

    type pool struct {
        busy sync.WaitGroup
        done chan bool
    }

    func late(wg *sync.WaitGroup, p *pool, results chan int) {
        go func() {
            wg.Add(1) // HIT add-in-goroutine
            defer wg.Done()
            results <- 1
        }()
        go func() {
            println("starting")
            p.busy.Add(1) // HIT add-in-goroutine
            p.busy.Done()
        }()
        wg.Wait()
        p.busy.Wait()
        <-results
    }

    func lateAfterASoundOne() {
        var group sync.WaitGroup
        group.Add(1)
        go group.Done()
        go func() {
            group.Add(1) // HIT add-in-goroutine
            defer group.Done()
        }()
        group.Wait()
    }

    func sound(wg *atomic.Int32, added chan bool) {
        go func() { wg.Add(1) }()
        var group, announced sync.WaitGroup
        group.Add(1)
        go func() {
            group.Add(1)
            go group.Done()
            group.Done()
        }()
        go func() {
            var own sync.WaitGroup
            own.Add(1)
            own.Done()
        }()
        go func() { group.Add(-1) }()
        go func() {
            announced.Add(1)
            added <- true
            announced.Done()
        }()
        <-added
        announced.Wait()
        _ = "go func() { group.Add(1) }()"
    }

    func twice(a, b, c chan int, p *pool) {
        close(a)
        println("between")
        close(a) // HIT double-close
        defer close(b)
        if len(b) == 0 {
            close(b) // HIT double-close
        }
        close(p.done)
        close(p.done) // HIT double-close
    }

    func once(a, b, c, d chan int, p *pool, reopen func(), all []chan int) {
        if len(a) == 0 {
            close(a)
            return
        }
        close(a)
        close(b)
        b = make(chan int)
        close(b)
        close(c)
        for _, c := range all {
            close(c)
        }
        renew := func() { d = make(chan int) }
        close(d)
        renew()
        close(d)
        close(p.done)
        reopen()
        close(p.done)
    }

    func shadowed(close func(int), n int) {
        close(n)
        close(n)
    }
"""

PYTHON = """
    import asyncio
    import time as clock
    from asyncio import create_task, sleep
    from time import sleep as nap

    import pytest

    async def blocking(loop, self):
        clock.sleep(1)  # HIT sleep-in-coroutine
        if nap(1):  # HIT sleep-in-coroutine
            asyncio.create_task(sleep(1))  # HIT dropped-task
        create_task(sleep(1))  # HIT dropped-task
        asyncio.ensure_future(sleep(1))  # HIT dropped-task
        asyncio.get_running_loop().create_task(sleep(1))  # HIT dropped-task
        loop.create_task(sleep(1))  # HIT dropped-task
        self._loop.create_task(sleep(1))  # HIT dropped-task

    async def sound(loop, nap, tasks, tracker):
        "clock.sleep(1)"
        nap(1)
        await sleep(1)
        await asyncio.to_thread(clock.sleep, 1)
        await loop.run_in_executor(None, lambda: clock.sleep(1))

        def in_a_thread():
            clock.sleep(1)

        kept = asyncio.create_task(sleep(1))
        tasks.add(create_task(sleep(1)))
        await asyncio.create_task(sleep(1))
        tracker.create_task("write the docs")
        async with asyncio.TaskGroup() as group:
            group.create_task(sleep(1))
        with pytest.raises(TypeError):
            asyncio.ensure_future("no coroutine")

    def plain():
        clock.sleep(1)
"""

CPP = """
    #include <mutex>
    #define GUARD(m) { std::lock_guard<std::mutex>{m}; }
    std::mutex m;
    void unguarded() {
        std::lock_guard<std::mutex>{m}; // HIT unnamed-lock
        int big = 1'000;
        std::unique_lock<std::mutex>(m); // HIT unnamed-lock
        std::scoped_lock{m}; // HIT unnamed-lock
    }
    auto guarded() {
        std::lock_guard<std::mutex> named{m};
        auto kept = std::unique_lock{m};
        shared_lock(descriptor);
        // std::scoped_lock{m};
        const char *text = R"(; std::scoped_lock{m};)";
        return std::unique_lock<std::mutex>(m);
    }
"""

GO_TICKERS = """
    package sample

    import (
        "context"
        clock "time"
    )

    type poller struct{ forgotten, stopped, Exported *clock.Ticker }

    func (p *poller) start(ctx context.Context) *clock.Ticker {
        p.forgotten = clock.NewTicker(clock.Second) // HIT unstopped-ticker
        p.stopped = clock.NewTicker(clock.Second)
        p.Exported = clock.NewTicker(clock.Second)
        returned := clock.NewTicker(clock.Second)
        once := clock.NewTimer(clock.Second)
        go func() {
            for range p.stopped.C { // HIT endless-ticker-loop
            }
        }()
        go func() {
            for { // HIT endless-ticker-loop
                select {
                case <-once.C:
                    once.Reset(clock.Second)
                case <-ctx.Done():
                    break
                }
            }
        }()
        for range clock.Tick(clock.Second) {
            if ctx.Err() != nil {
                break
            }
        }
        for {
            select {
            case <-p.forgotten.C:
            case <-ctx.Done():
                return returned
            }
        }
    }

    func (p *poller) stop() { p.stopped.Stop() }
"""

CSHARP = """
    class Sample
    {
        async void Fire() => await Save(); // HIT async-void
        async void OnClick(object sender, EventArgs e) => await Save();
        async void Guarded() { try { await Save(); } catch (IOException) { } }
        async Task Save() => await Task.Yield();
        Task Done() => Task.CompletedTask;

        async Task Run(Task<int> finished, SemaphoreSlim gate)
        {
            Save(); // HIT dropped-task
            Task.Run(() => Work()); // HIT dropped-task
            Task.Run(() => { try { Work(); } catch (IOException) { } });
            _ = Save();
            Done();
            await Save();
            var text = File.ReadAllTextAsync("a").Result; // HIT blocking-wait
            this.Save().Wait(); // HIT blocking-wait
            client.SendAsync().GetAwaiter().GetResult(); // HIT blocking-wait
            var known = finished.Result;
            gate.Wait();
            Action synchronous = () => Save().Wait();
        }
    }
"""

TYPESCRIPT = """
    setInterval(report, 1000);
    (async () => { setInterval(report, 1000); })();
    export function poll(this: Poller) {
        setInterval(report, 1000); // HIT uncleared-interval
        const lost = window.setInterval(report, 1000); // HIT uncleared-interval
        const timer = setInterval(report, 1000);
        const shorthand = setInterval(report, 1000);
        this.timer = setInterval(report, 1000);
        setInterval(report, 1000).unref();
        chart.setInterval(5);
        return { stop: () => clearInterval(timer), shorthand };
    }
"""


def lint(project, lane, name, text):
    (file := project.root / name).write_bytes(text.encode())
    lane = lanes.load(lane)
    where = {
        "root": project.root,
        "top": project.root,
        "scratch": project.root.parent,
        "shared": project.shared,
    }
    return lane.parse(LaneJob(**where, touched=(Touched(file),), budget=lane.budget, env=os.environ))[file]


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(
    ("lane", "name", "text"),
    [
        pytest.param("go-race", "a.go", GO, id="go"),
        pytest.param("go-race", "a.go", GO_TICKERS, id="go-tickers"),
        pytest.param("py-async", "a.py", PYTHON, id="python"),
        pytest.param("cpp-tsan", "a.cpp", CPP, id="cpp"),
        pytest.param("dotnet-conc", "a.cs", CSHARP, id="csharp"),
        pytest.param("ts-async", "a.ts", TYPESCRIPT, id="typescript"),
    ],
)
def test_the_rules_flag_the_marked_lines_and_no_others(project, lane, name, text, windows):
    if lane == "go-race":
        need("go")
    text = textwrap.dedent(text)
    marked = [
        (number, line.split()[-1]) for number, line in enumerate(text.split("\n"), 1) if " HIT " in line
    ]
    source = lint(project, lane, name, "\ufeff" + text.replace("\n", "\r\n") if windows else text)
    assert sorted((finding.accesses[0].line, finding.kind) for finding in source.findings) == marked
    assert [number for number, comment in sorted(source.comments.items()) if "HIT" in comment] == [
        number for number, _ in marked
    ]


def test_cpp_functions_are_found_without_a_compiler(project):
    text = """namespace app VISIBLE(default) {
        struct EXPORT(api) Counter : Base {
            Counter(int start = int{}) : count{start}, name("}") { reset(); }
            template <class T> void add(T by) const noexcept(true) {
                std::thread([&] { count += by; }).join();
            }
            bool operator()(int) { return true; }
            constexpr int size() { return 1; }
            void declared();
            int count{0};
        };
        struct Counter *find(void) { return 0; }
        auto late() -> std::string { return {}; }
    }"""
    functions = lint(project, "cpp-tsan", "a.cpp", text).functions
    assert [(each.name, each.first, each.last, each.spawns) for each in functions] == [
        ("Counter", 3, 3, False),
        ("add", 4, 6, True),
        ("operator()", 7, 7, False),
        ("find", 12, 12, False),
        ("late", 13, 13, False),
    ]


@pytest.mark.parametrize(
    ("name", "text", "spawns"),
    [
        ("a.cpp", "void f() { workers_.emplace_back([] { g(); }); }", True),
        ("a.cpp", "using namespace std; void f() { thread t(g); t.join(); }", True),
        ("a.cpp", "using namespace std; void f() { async(launch::async, g); }", True),
        ("a.cpp", "void f(std::thread &thread) { names.emplace_back(job.thread()); thread.join(); }", False),
        ("a.py", "async def f(group):\n    group.start_soon(g)", True),
        ("a.py", "def f(pool):\n    return pool.submit(g)", True),
        ("a.py", "import asyncio, app\nasyncio.run(app.main())", True),
        ("a.py", "import subprocess\nsubprocess.run('true')", False),
    ],
)
def test_the_usual_ways_to_start_a_thread_or_a_task_are_known(project, name, text, spawns):
    source = lint(project, "cpp-tsan" if name == "a.cpp" else "py-async", name, text)
    assert any(function.spawns for function in source.functions) == spawns
