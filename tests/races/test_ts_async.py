import json

import pytest

from arena.gates.races.model import Budget
from tests.races.conftest import found, marked
from tests.toolchains import need

pytestmark = pytest.mark.slow

# No types, so that these run uncompiled. Only the tests of compiling need tsc.
HEAD = 'const { test } = require("node:test"), fs = require("node:fs"), assert = require("node:assert");\n'
NODE = (("node", "a.test.ts"),)
TSCONFIG = {"compilerOptions": {"strict": True, "module": "node16", "lib": ["es2022"], "types": []}}
TYPED = {
    "tsconfig.json": json.dumps(TSCONFIG),
    "package.json": '{"type": "module"}',
    "node.d.ts": """
        declare function setInterval(run: () => void, ms: number): unknown;
        declare module "node:test" { export function test(name: string, run: () => unknown): void; }
    """,
    "poll.test.ts": 'import { test } from "node:test";\nimport { poll } from "./poll.js";\ntest("", poll)',
    "poll.ts": """
        interface Unused {
          field: number;
        }
        export function poll(): void {
          setInterval(() => {}, 1000); // HERE
        }
    """,
}


@pytest.fixture
def ts(project):
    need("node", "npm")
    return lambda text, **more: project.examine("ts-async", {"a.test.ts": HEAD + text}, commands=NODE, **more)


def test_the_lane_validates(ts, project):
    assert project.validation("ts-async") == ["", "", ""]


def test_a_leak_that_would_hang_node_is_found_at_its_typescript_line(ts, project):
    need("tsc")
    answer = project.examine("ts-async", TYPED)
    assert found(answer) == [
        marked("poll.ts", TYPED["poll.ts"], kind) for kind in ("leaked-handle", "uncleared-interval")
    ]
    assert (answer["verdict"], answer["unexercised"]) == ("defect", [])
    assert {file.name for file in project.root.iterdir()} == set(TYPED)


def test_a_server_and_a_timer_that_sets_itself_again_are_leaks_and_a_brief_timer_is_none(ts):
    answer = ts("""test("it", () => {
        require("node:net").createServer().listen(0, "127.0.0.1");
        const again = () => setTimeout(again, 50); again();
        setTimeout(() => {}, 30_000);
        setInterval(() => {}, 50).unref();
    });""")
    assert found(answer) == [("leaked-handle", "a.test.ts:3"), ("leaked-handle", "a.test.ts:4")]


def test_a_rejection_with_no_stack_is_placed_where_its_promise_was_made_and_a_test_may_excuse_it(ts):
    text = """process.on("unhandledRejection", () => {});
        function forget() {
            Promise.reject("no stack"); // EXCUSE
        }
        forget();"""
    assert found(ts(text)) == [("unhandled-rejection", "a.test.ts:4")]
    assert ts(text.replace("EXCUSE", "concurrency-ok: it tests the handler"))["verdict"] == "clean"


def test_a_stale_write_fails_under_some_seed_and_its_twin_under_none(ts):
    text = """test("it", async () => {
        let latest;
        const load = (n) => new Promise((done) => fs.stat(".", () => done((latest = STORE))));
        await Promise.all([1, 2, 3, 4, 5, 6].map(load));
        assert.equal(latest, 6);
    });"""
    options = {"budget": Budget(3, (2,)), "env": {"UV_THREADPOOL_SIZE": "1"}}
    answer = ts(text.replace("STORE", "n"), **options)
    assert found(answer) == [("schedule-dependent", "a.test.ts:6")]
    assert answer["defects"][0]["replay"] == f"ARENA_RACE_SEED={answer['defects'][0]['seed']} again"
    answer = ts(text.replace("STORE", "Math.max(n, latest ?? 0)"), **options)
    assert (answer["verdict"], answer["runs"], answer["perturbed"]) == ("clean", 3, 3)


def test_a_failing_test_is_an_error_and_a_skipped_one_exercises_nothing(ts):
    assert ts('test("it", () => assert.fail());')["verdict"] == "error"
    assert ts('test.skip("it", () => {\n  assert.ok(1);\n});')["verdict"] == "insufficient"


def test_a_process_that_lost_the_probe_exercises_nothing(ts, project):
    files = {"a.test.ts": HEAD + 'test("it", () => {\n  assert.ok(1);\n});'}
    command = ("sh", "-c", "node -e 0; NODE_OPTIONS= node a.test.ts")
    assert project.examine("ts-async", files, commands=(command,))["verdict"] == "insufficient"


def test_touched_javascript_must_pass_though_no_lane_is_named(ts, project):
    need("git")
    project.commit({"README.md": ""})
    project.write({"vendored.min.js": "function f() { g(); }"})
    for code, verdict in [
        ('test("it", () => assert.ok(1));', "clean"),
        ('test("it", () => assert.fail());', "error"),
        ("Promise.reject(new Error());", "defect"),
    ]:
        project.write({"a.test.js": HEAD + code})
        assert project.gate("--since=HEAD")["verdict"] == verdict


# As Vitest does: it wraps code that has an inline source map, and its worker is ended by a signal.
VM_RUNNER = """
    const file = require("node:path").resolve("work.js");
    const map = { version: 3, sources: ["work.js"], mappings: "AAAA;EACE;AACF;AACA;EACE;AACF" };
    const comment = `//# sourceMappingURL=data:application/json;base64,${btoa(JSON.stringify(map))}`;
    const wrapper = "((unusedParameter) => {";
    const code = `${wrapper}${require("node:fs").readFileSync(file)}return used;\\n${comment}\\n})`;
    require("node:vm").runInThisContext(code, { filename: file, columnOffset: -wrapper.length })()();
    setTimeout(() => {}, 30_000);
    process.kill(process.pid, "SIGTERM");
"""


def test_code_that_a_runner_compiles_and_runs_in_a_vm_is_seen(ts, project):
    work = "function used() {\n  Math.abs(1);\n}\nfunction idle() {\n  setTimeout(used);\n}\n"
    command = ("sh", "-c", "node runner.cjs; test $? = 143")
    files = {"work.js": work, "runner.cjs": VM_RUNNER}
    answer = project.examine("ts-async", files, touched=["work.js"], commands=(command,))
    assert [gap["function"] for gap in answer["unexercised"]] == ["idle"], answer
