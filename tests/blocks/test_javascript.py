"""JavaScript blocks, in a real node."""

from arena.languages.javascript.blocks import BLOCKS
from tests.blocks.making import block
from tests.toolchains import need

TESTS = 'import { describe, it, test } from "node:test";\nimport assert from "node:assert";\n'


def js(text, **fields):
    need("node")
    return block("javascript", text, **fields)


def test_a_comment_may_claim_an_error(expect):
    verdicts = expect(
        (js('JSON.parse("{"); // throws SyntaxError\nJSON.parse("2"); // 2'), "matched"),
        (js('const { a } = JSON.parse("{") // => throws\nJSON.parse("{")\n// Throws an Error'), "matched"),
        (js("const fail = async () => { throw new RangeError('too big.') }\nfail() // rejects"), "matched"),
        (js("await fail(); // RangeError: too ...\nawait fail() // ❌ throws 'too big'"), "matched"),
        (js('JSON.parse("1"); // ✅\nJSON.parse("{"); // ❌ not JSON'), "matched"),
        (js("BigInt({\n  a: 1, // ❌\n})"), "matched"),
        (js("Number.isInteger(1); // ✅\nNumber.isInteger(1.5); // ❌"), "matched"),
        (js('eval("1"); // ❌ slow\nJSON.parse("1"); // throws if it is not JSON'), "ran"),
        (js('JSON.parse("1");\n// throws\nMath.abs(1);'), "ran"),
        (js('JSON.parse("1"); // throws SyntaxError'), "failed"),
        (js('JSON.parse("1"); // ✅\nJSON.parse("2"); // ❌'), "failed"),
        (js('JSON.parse("{"); // throws TypeError'), "failed"),
        (js("await fail(); // throws RangeError: too small"), "failed"),
        (js('JSON.renamed("{"); // throws'), "failed"),
        (js("unknown(); // ❌"), "failed"),
    )
    assert "+returns 1" in verdicts[9].failures[0].detail
    assert not any(verdict.edits for verdict in verdicts)


def test_an_error_is_charged_to_the_block_that_began_the_work(expect):
    verdicts = expect(
        (
            js("let ring\nconst rung = new Promise((resolve) => (ring = resolve))"),
            "ran",
        ),
        (js("void rung.then(() =>\n  setTimeout(() => lateName(), 20))"), "failed"),
        (js("void rung.then(() => { throw new Error('rejected') })"), "failed"),
        (js("void rung.then(() => {\n  1 + 1 // => 3\n})"), "failed"),
        (js("void rung.then(() => process.exit(2))"), "failed"),
        (js("process.on('exit', () => { process.exitCode = 1 })"), "failed"),
        (
            js("const server = require('net').createServer().listen('socket')\nsetInterval(() => {}, 5)"),
            "ran",
        ),
        (js("setTimeout(() => 1, 60_000)"), "ran"),
        (js("process.once('uncaughtException', () => {})\nsetTimeout(() => { throw 1 })"), "ran"),
        (js("ring()"), "ran"),
        (
            js(
                "let n = 0\nconst t = setInterval(() => ++n > 2 ? clearInterval(t) : console.log(n), 9)",
                output="1\n2",
            ),
            "matched",
        ),
    )
    assert (verdicts[1].failures[0].line, verdicts[1].reason) == (
        1,
        "ReferenceError: lateName is not defined",
    )


def test_a_failure_of_node_test_is_its_own_blocks(expect):
    verdicts = expect(
        (js(TESTS + "test('sum', () => assert.equal(1 + 1, 2))"), "ran"),
        (js("test('sum', () => {\n  assert.equal(1 + 1, 3)\n})"), "failed"),
        (js("describe('a', () => {\n  it('b', async () => { await null; assert.ok(0) })\n})"), "failed"),
        (js("describe('a', () => {\n  it('b', () => {\n    assert.ok(1)\n  })\n})"), "ran"),
        (js("test('later', { todo: true }, () => assert.ok(0))"), "ran"),
        (js("setTimeout(() => { throw new Error('no test') })"), "failed"),
        (js("1 // 1"), "matched"),
    )
    assert verdicts[1].failures[0].line == 1


def test_a_block_runs_as_a_script_would(expect):
    forks = """
        if (process.send) process.send(7);
        else require("child_process").fork(__filename).on("message", (n) => console.log(n));
    """
    expect(
        (js("if (require.main === module) console.log(1)", output="1"), "matched"),
        (js("import.meta.main && import.meta.url === `file://${process.argv[1]}` // true"), "matched"),
        (js("require('path').dirname(__filename) === __dirname // true"), "matched"),
        (js("require('fs').readFileSync(0, 'utf8') // ''"), "matched"),
        (js("require('child_process').execSync('cat', { stdio: 'inherit' })"), "ran"),
        (js("let lines = 0\nfor await (const _ of process.stdin) lines++\nlines // 0"), "matched"),
        (js(forks, output="7"), "matched"),
        (js("const kept = 1\ntry { process.exit() } catch { process.exit(1) }\nlost()"), "partly-ran"),
        (js("kept // 1\nprocess.exit(0)"), "matched"),
        (js("process.exit(3)"), "failed"),
    )


def test_each_statement_is_marked_when_it_runs(expect):
    shapes = """
        "use strict"
        export const one = 1
        outer: for (let i = 0; i < 2; i++)
          if (i) break outer // why
          else continue outer
        switch (one) { case 1: default:
          [1].map((n) =>
            ({ n })) }
        class A extends Object { static { one } constructor() { super() } }
        do new A(); while (false)
    """
    caught = "try {\n  JSON.parse('{')\n  console.log('skipped')\n} catch {\n  console.log('caught')\n}"
    verdicts = expect(
        (js("import os from 'node:os'\nfunction never() {\n  os.renamed()\n}"), "parsed"),
        (js("const later = (n) => {\n  n // => 2\n}"), "matched"),
        (js("later(2)"), "ran"),
        (js(shapes), "ran"),
        (js(caught), "partly-ran"),
    )
    assert (verdicts[3].missed, verdicts[4].executed, verdicts[4].missed) == ((), (1, 4), (2,))


def test_names_come_and_go_as_they_would_in_one_script(expect):
    expect(
        (js("total = 0\nfor (n of [1, 2]) total += n\ntotal // 3"), "matched"),
        (js("'use strict'\nundeclared = 1"), "failed"),
        (js("const early = 1\nvar tool = require('absent')\nconst late = 2"), "failed"),
        (js("early + total // 4"), "matched"),
        (js("tool()"), "blocked"),
        (js("late"), "blocked"),
    )


def test_a_titled_program_that_nothing_uses_runs(expect):
    expect(
        (js("Math.renamed()", file="alone.js"), "failed"),
        (js("import './other.js'", file="part.js"), "unchecked"),
        (js("plugin()", file="vite.config.js"), "unchecked"),
        (block("sh", "false", file="alone.sh"), "failed"),
        (block("sh", 'cd "$1"', file="tool.sh"), "unchecked"),
    )


def test_curly_quotes_and_an_open_string_are_errors_and_a_decorator_is_not():
    diagnostics = BLOCKS.parse(["log(\u201chi\u201d)", "log({ a: 'x\n\n' })", "@sealed\nclass A {}"])
    assert [type(diagnostic).__name__ for diagnostic in diagnostics] == ["Rejected", "Rejected", "Unchecked"]
