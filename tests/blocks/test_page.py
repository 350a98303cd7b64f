"""Real interpreters, on real lends."""

import sys

import pytest

from tests.blocks.making import block
from tests.toolchains import need, need_isolation


def py(text, **fields):
    return block("python", text, **fields)


def sh(text, **fields):
    return block("shell", text, **fields)


def js(text, **fields):
    need("node")
    return block("javascript", text, **fields)


def test_python_blocks_share_one_namespace_and_one_event_loop(expect):
    expect(
        (py("import asyncio, pickle\nclass Pear: pass\nsoon = asyncio.sleep(0, 7)"), "ran"),
        (py("loop = await asyncio.sleep(0, asyncio.get_running_loop())"), "ran"),
        (
            py(">>> await soon\n7\n>>> _ * 6\n42\n>>> await asyncio.sleep(0, loop.is_running())\nTrue"),
            "matched",
        ),
        (py("asyncio.run(asyncio.sleep(0))\npickle.dumps(Pear())"), "ran"),
        (
            py(">>> for word in 'a', '', 'b':\n...     print(word)\na\n<BLANKLINE>\nb\n\n# Next\n>>> 1\n1"),
            "matched",
        ),
        (py(">>> greeting\n'hi'"), "matched"),
        (py(">>> answer = 6 * 7"), "ran"),
        (py(">>> 6 * 7\n..."), "ran"),
        (py(">>> print('# a heading')\n# a heading"), "ran"),
        (py("if __name__ == '__main__':\n    print(1)\n    raise SystemExit", output="1"), "matched"),
        (
            py(">>> 1 / 0\nTraceback (most recent call last):\n  ...\nZeroDivisionError: division by zero"),
            "matched",
        ),
        (py(">>> 1 / 0  # doctest: +SKIP"), "skipped"),
        (py(">>> 1 / 0  # doctest: +SKIP\n>>> 1\n1"), "partly-ran"),
        (py("import sys\nsys.exit()\n1 / 0"), "partly-ran"),
        (py(">>> print('careful', file=sys.stderr) or 1\ncareful\n1"), "matched"),
        (py(">>> from __future__ import annotations\n>>> def f(a: Later): pass"), "compiled"),
        (py("input()", fails=True), "ran"),
        (py(">>> open(__file__)\nFileNotFoundError: [Errno 2] ...: 'page.py'"), "matched"),
        preamble={"python": "greeting = 'hi'"},
    )


def test_a_mismatch_blocks_nothing_and_an_error_is_no_cascade(expect):
    verdicts = expect(
        (py(">>> 6 * 7\n41"), "failed"),
        (py("print(1)", output="2"), "failed"),
        (py(">>> print('a')\na\n\nb"), "failed"),
        (py("pass", fails=True), "failed"),
        (py("def half(n):\n    return 1 / n"), "ran"),
        (py("x = 1\ny = half(0)"), "failed"),
        (py("print(y)"), "blocked"),
        (py(">>> x\n1"), "matched"),
        (py(">>> x\n2"), "failed"),
        (py(">>> 6 * 7"), "failed"),
        (py("def f():\nreturn"), "failed"),
        (sh("false"), "failed"),
    )
    assert (verdicts[5].failures[0].line, verdicts[5].reason) == (1, "ZeroDivisionError: division by zero")
    assert '"<block 4>", line 2, in half\n    return 1 / n' in verdicts[5].failures[0].detail
    assert "worker" not in verdicts[5].failures[0].detail


def test_a_block_is_blocked_only_by_one_that_would_have_made_what_it_lacks(expect):
    verdicts = expect(
        (py("import camera\nlens = 1", skip="why"), "skipped"),
        (py("zoom = 2\nreturn zoom"), "unchecked"),
        (sh("touch made.txt", skip="why"), "skipped"),
        (py("lens"), "blocked"),
        (py("zoom"), "blocked"),
        (py("open('made.txt')"), "blocked"),
        (py("assert 1 == 2"), "failed"),
        (py("conn.close()"), "failed"),
        (py("conn.close()"), "failed"),
        (py("open('other.txt')"), "failed"),
        (py("import nowhere"), "failed"),
        (py("import json.nowhere"), "failed"),
        (py("import sqlite3\ndb = sqlite3.connect('')\ndb.execute('select * from pears')"), "failed"),
        (py("1 / 0\ndb.execute('create table plums (a)')"), "failed"),
        (py("db.execute('select * from plums')"), "blocked"),
    )
    assert "after the block that makes lens was left out" in verdicts[3].reason
    missing = [verdict.failures[0].missing for verdict in verdicts[6:13]]
    assert [lack and (lack.kind, lack.name, lack.provider) for lack in missing] == [
        None,
        ("name", "conn", None),
        ("name", "conn", None),
        ("file", "other.txt", None),
        ("module", "nowhere", None),
        None,
        ("table", "pears", None),
    ]


def test_a_transcript_runs_in_one_real_shell(expect):
    expect(
        (sh("$ mkdir a && cd a\n$ name=pear"), "ran"),
        (sh('$ echo "${PWD##*/} $name" | tr a-z A-Z\nA PEAR'), "matched"),
        (sh("$ echo one \\\n    two \\\n    three\none two three"), "matched"),
        (sh("$ for n in 1 2; do\n>   echo $n\n> done\n1\n2"), "matched"),
        (sh("$ cat > f <<'EOF'\n$ sudo <name>\n> b\nEOF\n$ tr '$' S < f\nS sudo <name>\n> b"), "matched"),
        (sh("$ cd nowhere\nbash: cd: nowhere: No such file or directory\n$ echo $?\n1"), "matched"),
        (sh("$ echo out; echo err >&2; echo out\nout\nerr\nout"), "matched"),
        (sh("$ cat\n$ read -r line || echo none\nnone"), "matched"),
        (sh("set -eu\ngreet() {\n  echo hi\n}\nalias hello=greet"), "ran"),
        (sh("$ false\n$ echo $?\n1"), "matched"),
        (sh("$ false\n$ echo $?\n0"), "failed"),
        (sh("$ false\n$ echo a\na", fails=True), "matched"),
        (sh(f"$ {sys.executable} -c 'import os; print(1); os.write(2, b\"2\")'\n1\n2"), "matched"),
        (sh("$ uv run hello $unset\nhi"), "matched"),
        (sh("echo a\necho b", output="a\nb"), "matched"),
        (sh("$ echo apple\npear"), "failed"),
        (sh("$ false\n$ echo $?"), "failed"),
        programs=("mkdir", "tr", "cat", sys.executable),
        replace=(("uv run ", ""),),
    )


def test_the_callers_locale_changes_no_output(expect, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}.items():
        monkeypatch.setenv(name, value)
    expect((py(">>> 'é'\n'é'"), "matched"), (sh("$ a=é; echo ${#a}\n1"), "matched"))


def test_a_script_fails_at_its_first_failing_command(expect):
    verdicts = expect(
        (sh("true\n# why\nfalse\nx=set"), "failed"), (sh("$ echo ${x-unset}\nunset"), "matched")
    )
    assert (verdicts[0].failures[0].line, verdicts[0].reason) == (2, "exited with status 1")


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("sudo true", "sudo"),
        ("echo | touch b", "touch"),
        ('echo "$(touch b)"', "touch"),
        ("A=1 command 'to'uch b", "touch"),
        ("exec /bin/touch b", "/bin/touch"),
        ("f() { touch b; }", "touch"),
        ("alias ls='touch b'", "touch"),
        ("eval 'touch b'", "eval"),
        ("$tool b", "not written out"),
        ("cat <<EOF\n`touch b`\nEOF", "not clear"),
        ("git push", "git"),
        ("cat <name>", "<name>"),
        ("cat [flags] a", "[flags]"),
    ],
)
@pytest.mark.parametrize("prompt", ["", "$ "])
def test_only_programs_may_start(expect, prompt, code, why):
    [verdict] = expect((sh(f"{prompt}true\n{prompt}{code}"), "unchecked"), programs=("cat", "git --version"))
    assert why in verdict.reason


def test_a_titled_block_becomes_a_file_that_a_transcript_runs(expect, tmp_path):
    (tmp_path / "data.txt").write_text("7\n")
    expect(
        (block("text", "#!/bin/sh\ncat data.txt ~/.rc", file="bin/show.sh"), "unobserved"),
        (block("ini", "8", file="~/.rc"), "unobserved"),
        (block("go", "not even Go", file="unused.go"), "unchecked"),
        (py(">>> open('unused.go').read(), open('bin/show.sh').read()\nstale"), "failed"),
        (sh("$ bin/show.sh\n7\n8\n$ echo 9 > data.txt"), "matched"),
        (py("answer = 42", file="facts.py"), "unobserved"),
        (py(">>> import facts; facts.answer\n42"), "matched"),
        programs=("bin/*",),
        files=["data.txt"],
    )
    assert (tmp_path / "data.txt").read_text() == "7\n"


def test_a_file_is_never_written_through_a_link(expect, tmp_path):
    expect(
        (sh(f"ln -s {tmp_path} out"), "ran"), (block("go", "", file="out/a.go"), "failed"), programs=("ln",)
    )
    assert not (tmp_path / "a.go").exists()


def test_javascript_claims(expect, tmp_path):
    (tmp_path / "package.json").write_text('{"name": "@shop/sums", "main": "index.js"}')
    (tmp_path / "index.js").write_text("exports.double = (n) => 2 * n")
    verdicts = expect(
        (
            js(
                "import { double as twice } from '@shop/sums'\nlet n = await twice(2)\nconst more = () => ++n"
            ),
            "ran",
        ),
        (js("more() // 5\nn // => 5"), "matched"),
        (js('const n = [1, {a: \'b\'}]\nn;\n// => [ 1, { "a": "b" } ]'), "matched"),
        (
            js("const { join } = require('path')\nclass n {}\nconsole.log(join('a', 'b')); // 'a/b'"),
            "matched",
        ),
        (js("const wait = 5000 // 5\ntwice(1) // two, of course"), "ran"),
        (js("async function main() {\n  await null\n  twice(-1) // -2\n}\nmain()"), "matched"),
        (js("setTimeout(() => console.log('late'))", output="late"), "matched"),
        (js("1\ntwice(2) // => 5"), "failed"),
        (js("console.log('5') // => [5]"), "failed"),
        (js("async function main() {\n  await null\n  missing()\n}\nmain()"), "failed"),
        (js("twice(1) // 2"), "matched"),
        (js("f(1"), "failed"),
        (js("f(1, ...)"), "unchecked"),
        (js("process.exitCode = 1"), "failed"),
        (js("[new (class A { a = Object.create(null) })] // [{a: {}}]"), "matched"),
        (js("class Promise {}"), "parsed"),
        (js("new Map([[1, 2]]) // {}"), "failed"),
    )
    assert [edit.lines for edit in verdicts[7].edits] == [("twice(2) // => 4",)]
    assert verdicts[-1].edits == ()
    assert (verdicts[9].failures[0].line, verdicts[9].reason) == (2, "ReferenceError: missing is not defined")


def test_a_javascript_claim_may_span_lines_and_counts_only_once_it_is_reached(expect):
    expect(
        (js("const a = {b: [1]}\na\n// => {\n//   b: [1],\n// }\n// A remark."), "matched"),
        (js("a; // -> {\n//   b: [2],\n// }"), "failed"),
        (js("function f() {\n  1 // => 3\n}\n2 // => 2"), "partly-ran"),
        (js("console.assert(true)"), "ran"),
        (js("console.assert(false)"), "failed"),
    )


@pytest.mark.parametrize(("code", "warnings"), [("1 / 0", ["swallowed-error"]), ("1 / 1", [])])
def test_a_traceback_that_a_block_went_on_past_is_a_warning(run, code, warnings):
    result, _ = run(py(f"import traceback\ntry: {code}\nexcept Exception: traceback.print_exc()"))
    assert [finding.code for finding in result.findings] == warnings


@pytest.mark.parametrize(
    ("make", "hang", "check"),
    [
        (py, "while True: pass", "x"),
        (py, "import signal, time\nsignal.signal(2, signal.SIG_IGN)\ntime.sleep(999)", "x"),
        (py, "while True: print('a' * 2**20)", "x"),
        (py, "import os; os._exit(3)", "x"),
        (sh, "sleep 999", ": ${x:?}"),
        (js, "await new Promise(() => {})", "x"),
    ],
)
def test_the_page_goes_on_after_a_block_that_hangs_floods_or_dies(run, monkeypatch, make, hang, check):
    monkeypatch.setattr("arena.run.page.interpreter._GRACE", 0.2)
    # Only the first block gets a short deadline, so that a slow machine cannot fail the second.
    deadlines = iter([120, 0.3 if "print" not in hang and "exit" not in hang else 120])
    monkeypatch.setattr("arena.run.page.session.scaled", lambda _: next(deadlines, 120))
    preamble = {"python": "x=1", "shell": "x=1", "javascript": "let x=1"}
    _, verdicts = run(
        make(hang, fails="exit" not in hang), make(check), preamble=preamble, programs=("sleep",)
    )
    assert [verdict.status for verdict in verdicts] == ["failed", "ran"]


def test_a_failing_preamble_fails_the_page(run):
    result, [verdict] = run(py("pass"), preamble={"python": "import nowhere"})
    assert (result.code, verdict.status) == ("prepare-failed", "unchecked")
    assert "nowhere" in result.reason


def test_each_block_may_start_afresh(expect):
    expect(
        (py("x = 1", file="lib.py"), "unobserved"),
        (py("from lib import x\nopen('a', 'x')"), "ran"),
        (py("open('a', 'x')"), "ran"),
        (py("x"), "failed"),
        (py("x"), "failed"),
        afresh=True,
    )


NEW_SESSION = sh("$ tmux new-session -d -s a")


@pytest.mark.parametrize("afresh", [False, True])
@pytest.mark.parametrize(
    ("blocks", "code", "proved"),
    [
        ([sh("tmux new-session -d || true"), NEW_SESSION], None, "contact"),
        ([sh("tmux new-session -d || true"), sh("true")], "fails-open", None),
        ([sh("true")], None, "exit"),
    ],
)
def test_the_control_must_fail_a_block_that_had_passed(run, afresh, blocks, code, proved):
    result, _ = run(*blocks, service="tmux", programs=("tmux",), afresh=afresh)
    assert (result.code, result.facts.get("proved")) == (code, proved)


def test_contact_by_the_preamble_proves_nothing(run):
    result, _ = run(sh("true"), service="tmux", preamble={"shell": "tmux new-session -d"})
    assert result.facts["proved"] == "exit"


def test_a_refused_command_fails_its_own_block_unless_the_page_expects_it(expect):
    verdicts = expect(
        (NEW_SESSION, "ran"),
        (sh("$ tmux kill-window -t zzb\ncan't find window: zzb"), "matched"),
        (sh("tmux kill-window -t zzc || true", fails=True), "ran"),
        (sh("$ tmux kill-window -t zzd 2>&- || echo done\ndone"), "failed"),
        (sh("$ tmux list-sessions -F '#S'\na"), "matched"),
        service="tmux",
        programs=("tmux",),
    )
    assert "can't find window: zzd" in verdicts[3].reason


def test_a_client_that_exits_0_must_show_what_the_server_refused(expect):
    need("redis-server", "redis-cli")
    need_isolation()
    expect(
        (sh("$ redis-cli set a b\nOK"), "matched"),
        (sh("$ redis-cli incr a | cut -c5-\nvalue is not an integer or out of range"), "matched"),
        (sh("$ redis-cli incr a >/dev/null; echo all is well\nall is well"), "failed"),
        service="redis",
        programs=("redis-cli", "cut"),
    )
