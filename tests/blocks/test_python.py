"""Python blocks run as scripts would, lose no error, and answer for comments and uncalled code."""

import functools
import shutil
import subprocess
import sys

import pytest

from arena.pages.rewrite import LineEdit, apply_edits
from tests.blocks.making import block


def py(text, **fields):
    return block("python", text, **fields)


IMPORTS = (
    "import asyncio, atexit, json, os, sys, threading, time, unittest, doctest, concurrent.futures as futures"
)
PREAMBLE = {"python": IMPORTS}


def test_no_error_is_lost(expect):
    verdicts = expect(
        (py("go = threading.Event()\nthreading.Thread(target=lambda: go.wait() / 0).start()"), "failed"),
        (py("go.set()"), "ran"),
        (py("pass\nthreading.Timer(0.2, int, ['pear']).start()"), "failed"),
        (py("threading.Thread(target=lambda: time.sleep(0.1) + 1, daemon=True).start()"), "failed"),
        (py("with futures.ThreadPoolExecutor() as pool:\n    pool.submit(int, 'a')"), "failed"),
        (py("futures.ThreadPoolExecutor().map(int, 'a')"), "failed"),
        (py("async def main():\n    1 / 0\nmain()"), "failed"),
        (py("kept = [asyncio.sleep(0)]"), "failed"),
        (
            py("async def a():\n  asyncio.create_task(main())\n  await asyncio.sleep(0)\nasyncio.run(a())"),
            "failed",
        ),
        (py("task = asyncio.create_task(main())\nawait asyncio.sleep(0)"), "failed"),
        (py("await asyncio.sleep(0)\nasyncio.get_running_loop().call_later(0.1, lambda: 1 / 0)"), "failed"),
        (py("class A:\n    def __del__(self):\n        1 / 0\nA()"), "failed"),
        (py("atexit.register(int, 'pear')"), "failed"),
        (
            py("class T(unittest.TestCase):\n    def test(self): assert 0\nunittest.main(exit=False)"),
            "failed",
        ),
        (py("def f():\n    '''\n    >>> 1\n    2\n    '''\ndoctest.testmod()"), "failed"),
        (py("def accept():\n    time.sleep(0.5); 1 / 0\nthreading.Thread(target=accept).start()"), "failed"),
        (py("1 + 1"), "ran"),
        preamble=PREAMBLE,
    )
    assert (verdicts[0].failures[0].line, verdicts[0].reason) == (1, "ZeroDivisionError: division by zero")
    assert verdicts[2].failures[0].line == 1
    assert verdicts[6].reason == "RuntimeWarning: coroutine 'main' was never awaited"
    assert verdicts[13].reason == "FAILED (failures=1)"


def test_an_error_that_the_page_handles_or_shows_is_not_lost(run):
    blocks = [
        py("pool = futures.ThreadPoolExecutor()\nfuture = pool.submit(int, 'a')"),
        py("assert future.exception()\ntry:\n    list(pool.map(int, 'ab'))\nexcept ValueError:\n    pass"),
        py("soon = asyncio.sleep(0)\nunused = asyncio.sleep(0)\nunused.close()"),
        py("await soon"),
        py("async def main():\n    sys.exit()\nasyncio.run(main())"),
        py(">>> asyncio.sleep(0)\n<coroutine object sleep at 0x1053bb7c8>"),
        py("threading.Timer(0.01, int, ['pear']).start()", fails=True),
        py(
            "threading.Timer(0.05, print, ['ring']).start()\natexit.register(print, 'bye')",
            output="ring\nbye",
        ),
        py("threading.Timer(999, int, ['pear']).start()\nthreading.Thread(target=sys.exit).start()"),
        py("threading.Thread(target=threading.Event().wait).start()"),
        py(
            "import socketserver\nserver = socketserver.TCPServer(('localhost', 0), None)\n"
            "threading.Thread(target=server.serve_forever).start()"
        ),
        py("class T(unittest.TestCase):\n    def test(self):\n        assert 1\nunittest.main()"),
    ]
    result, verdicts = run(*blocks, preamble=PREAMBLE)
    assert [verdict.reason for verdict in verdicts if not verdict.passes] == []
    assert result.findings == ()


def test_a_process_that_crashes_fails_its_block_and_one_that_is_told_to_stop_does_not(expect):
    start = "import multiprocessing\nchild = multiprocessing.Process(target={})\nchild.start()\n"
    verdicts = expect(
        (py(start.format("os.abort") + "child.join()"), "failed"),
        (py(start.format("time.sleep, args=[99]") + "child.terminate()\nchild.join()"), "ran"),
        (py(start.format("sys.exit, args=[3]") + "child.join()\nchild.close()"), "failed"),
        (py(start.format("int") + "child.join()\nchild.close()\nchild.close()"), "ran"),
        (py(start.format("time.sleep, args=[99]") + "child.kill()\nchild.join()"), "ran"),
        preamble=PREAMBLE,
    )
    assert verdicts[0].reason == "a process that it started was killed by signal 6"


def test_pytest_fails_its_block_unless_all_tests_pass_or_there_are_none(expect):
    main = "import pytest\npytest.main(['-q', '-p', 'no:cacheprovider', {}])"
    own = "import pytest\ndef test(): assert %s\nif __name__ == '__main__': pytest.main([__file__])"
    expect(
        (py(main.format("")), "ran"),
        (py("open('test_a.py', 'w').write('def test(): pass')\n" + main.format("'test_a.py'")), "ran"),
        (py("open('test_b.py', 'w').write('import absent')\n" + main.format("'test_b.py'")), "failed"),
        (py(main.format("'--no-such-flag'")), "failed"),
        (py(own % "1"), "partly-ran"),
        (py(own % "0"), "failed"),
    )


def test_a_program_runs_as_a_script(expect):
    expect(
        (
            py(
                "import inspect\nclass Pear:\n    ripe = 1\nprint(inspect.getsource(Pear))",
                output="class Pear:\n    ripe = 1",
            ),
            "matched",
        ),
        (py("assert 'argv' in open(__file__).read() and sys.argv == [__file__]"), "ran"),
        (py("assert os.path.dirname(__file__) == os.getcwd() and sys.stdin.read() == ''"), "ran"),
        (py(">>> os.listdir(), sys.argv\n([], [''])"), "matched"),
        (py(">>> sys.exit(2)\nTraceback (most recent call last):\n  ...\nSystemExit: 2"), "matched"),
        (py(">>> sys.exit(0)\nTraceback (most recent call last):\nSystemExit: 0"), "matched"),
        (py(">>> sys.exit(3)\nTraceback (most recent call last):\nSystemExit: 2"), "failed"),
        (py(">>> sys.exit('no pears')\nno pears"), "matched"),
        (py("sys.exit(2)"), "failed"),
        (
            py("def double(n):\n    return 2 * n\nassert not [name for name in dir() if 'arena' in name]"),
            "partly-ran",
        ),
        (py(">>> double.__code__.co_consts\n(None, 2)"), "matched"),
        preamble=PREAMBLE,
    )


def test_what_depends_on_the_version_of_python_is_no_failure(expect):
    shown = "Traceback (most recent call last):\nAttributeError: 'str' object has no attribute 'uper'"
    expect(
        (py(f">>> ''.uper\n{shown}. Did you mean: 'upper'?"), "matched"),
        (py(f">>> ''.uper\n{shown}"), "matched"),
        (py(f">>> ''.lowr\n{shown}. Did you mean: 'upper'?"), "failed"),
        (py("lazy import json"), "unchecked" if sys.version_info < (3, 15) else "compiled"),
        (py("key = <your key>"), "unchecked"),
        (py("print(key)"), "blocked"),
        (py("key = = 1"), "failed"),
    )


def test_a_titled_program_runs_unless_a_later_block_uses_it(expect):
    expect(
        (py("import json\njson.dump_text([1])", file="hello.py"), "failed"),
        (py("print(__file__.endswith('/hello.py'))", file="hello.py", output="True"), "matched"),
        (py("from sums import TOTAL\nprint(TOTAL)\n#> 42", file="app/main.py"), "matched"),
        (py("TOTAL = 42\nassert __name__ != '__main__'", file="app/sums.py"), "unobserved"),
        (py(">>> TOTAL\n42"), "matched"),
        (py("1 / 0", file="named.py"), "unchecked"),
        (block("shell", "$ uvicorn named:app"), "unchecked"),
        (py("assert __name__ != '__main__'", file="found.py"), "unobserved"),
        (block("shell", "$ read -r line < f*d.py"), "ran"),
        (py("from . import sums", file="app/other.py"), "unchecked"),
        (py("setup()", file="setup.py"), "unchecked"),
        (py("1 / 0", file="last.py"), "failed"),
    )
    expect((py("1 / 0", file="only.py"), "failed"), afresh=True)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_finds_the_pages_definitions(expect, method):
    pool = "if __name__ == '__main__':\n    with context.Pool(1) as pool:\n        "
    expect(
        (py("POWER = 2\nonce = print('once')\ndef square(n):\n    return n ** POWER"), "partly-ran"),
        (py(f"{pool}print(pool.map(square, [3]))", output="[9]"), "matched"),
        (py(f"def cube(n):\n    return n ** 3\n{pool}print(pool.map(cube, [2]))", output="[8]"), "matched"),
        (py(">>> with context.Pool(1) as pool:\n...     pool.map(cube, [3])\n[27]"), "matched"),
        (py(f"{pool}pool.apply_async(square, ['a']).wait()"), "failed"),
        (py("if __name__ == '__main__':\n    context.Process(target=square, args=['a']).start()"), "failed"),
        preamble={"python": f"import multiprocessing\ncontext = multiprocessing.get_context({method!r})"},
    )


TRUE_CLAIMS = [
    "print(6 * 7)\n#> 42",
    "print(6 * 7)  #> 42",
    "print(f'size={6 * 7}')\n'''\nsize = 42\n'''",
    "print(6 * 7)  # (1)!\n# > 42",
    "print(\n    'a', 6 * 7,\n)\n#> a 42",
    "print('a', 6 * 7)\n'''\na\n42\n'''",
    'print({\'a\': [42], \'b\': 1e20})\n"""\n{\n    "a": [42],\n    \'b\': 1e20,\n}\n"""',
    "for n in 41, 42:\n    print(n)\n    #> 41\n    #> 42",
    "for n in 41, 42:\n    print(n)\n#> 41\n#> 42",
    "for n in 41, 42:\n    print(n)  # 42",
    "for text in 'a', 'b\\n\\n42':\n    print(text)\n    #> a\n    #> b\n    #>\n    #> 42",
    "print(41)\nprint(6 * 7)\n#> 41\n#> 42",
    "def show():\n    print(6 * 7)\nshow()\n#> 42",
    "async def show():\n    print(await asyncio.sleep(0, 6 * 7))\n    #> 42\nasyncio.run(show())",
    "try:\n    int('42a')\nexcept ValueError as error:\n    print(error)\n    #> invalid ...: '42a'",
    "6 * 7  # => 42",
    "answer = 6 * 7\n# => 42",
    'str(6 * 7)  # => "42"',
    "items = []\nitems.append(6 * 7)  # => [42]",
    "print('it is', 6 * 7)  # => it is 42 (of course)",
    "print(6 * 7)  # 42",
    "print(str(6 * 7))  # '42'",
    "print('Answer:', 6 * 7)  # 42",
    "print(f'{6 * 7} pears')  # prints 42",
    "print({'a': 6 * 7})\n# {\n#   'a': 42,\n# }",
    "print({6 * 7, 1}, object())\n#> {42, 1} <object object at 0x0123456789ab>",
]
REMARKS = [
    "print(1)  # (2)!",
    "print(1)  # (2)",
    "print(1)  # 2.",
    "print(1)  # two of them",
    "print('start')  # 1",
    "wait = 5000  # 5",
    "len('a')  # => the length",
    "len('a')  # -> int",
    "print('#> 2')\ntext = '''\n#> 2\n'''",
    "print(1)\n\n# 2",
    "if 1:\n    print(1)\n'''\n2\n'''",
]


def falsify(text):
    before, _, after = text.rpartition("42")
    return f"{before}43{after}"


def test_comments_are_claims(expect):
    expect(
        *[(py(text), "matched") for text in TRUE_CLAIMS],
        *[(py(falsify(text)), "failed") for text in TRUE_CLAIMS],
        *[(py(text), "ran") for text in REMARKS],
        (py("for n in 1, 2:\n    print(n)\n    #> 1"), "failed"),
        (py("print(1)\n#> 1\nif not sys:\n    print(2)\n    #> 2"), "partly-ran"),
        (py("def later(n):\n    print(n)\n    #> 1"), "matched"),
        (py("def stale(n):\n    print(n)\n    #> 2"), "failed"),
        (py("def never(n):\n    print(n)\n    #> 2"), "compiled"),
        (py("later(1), stale(1)"), "ran"),
        (py("later(2)"), "ran"),
        preamble=PREAMBLE,
    )


def test_a_stale_claim_is_mended_in_its_own_form(run):
    cases = {
        "if 1:\n    print(6 * 7)\n    #> 41\n    pass": "if 1:\n    print(6 * 7)\n    #> 42\n    pass",
        "print('a\\nb')\n#> a": 'print(\'a\\nb\')\n"""\na\nb\n"""',
        "print('a')\n'''\na\nb\n'''": "print('a')\n#> a",
        "for n in 1, 2:\n    print(n)\n    #> 1": "for n in 1, 2:\n    print(n)\n    #> 1\n    #> 2",
        "6 * 7  # => 41": "6 * 7  # => 42",
        "print('pear')  # 'plum'": "print('pear')  # 'pear'",
        "print(41 + 1)  # 41": "print(41 + 1)  # 42",
    }
    _, verdicts = run(*map(py, cases))
    for (stale, mended), verdict in zip(cases.items(), verdicts, strict=True):
        assert (
            apply_edits(stale, [LineEdit(edit.start, edit.end, edit.lines) for edit in verdict.edits])
            == mended
        )


def function(body):
    return py("def uncalled(value):\n" + "\n".join(f"    {line}" for line in body.split("\n")))


def test_code_that_does_not_run_must_still_fit_the_library(expect):
    verdicts = expect(
        (function("return json.loads(value)"), "compiled"),
        (function("pass\nreturn json.load_text(value)"), "failed"),
        (function("return os.path.joined(value)"), "failed"),
        (function("from json import load_text"), "failed"),
        (function("import json.nowhere"), "failed"),
        (function("import xml.dom as dom\ndom.nothing()"), "failed"),
        (function("from xml import dom\ndom.minidom.nothing()"), "failed"),
        (py("class A:\n    def run(self):\n        json.nothing()"), "failed"),
        (py("if not sys:\n    import shlex\n    shlex.nothing()"), "failed"),
        (py("key = lambda text: json.nothing(text)"), "failed"),
        (function("import nowhere\nnowhere.anything()"), "unchecked"),
        (function("try:\n    json.nothing()\nexcept AttributeError:\n    import nowhere"), "compiled"),
        (function("if sys.platform == 'win32':\n    os.startfile(value)"), "compiled"),
        (function("if os.name != 'nt':\n    return\nos.startfile(value)"), "compiled"),
        (function("return os.startfile if hasattr(os, 'startfile') else None"), "compiled"),
        (py("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from json import Nothing"), "compiled"),
        (py("def shadows(json):\n    json.nothing()\n    return [os.nothing for os in json]"), "compiled"),
        (function("sys.pears = 1\nreturn sys.pears, json.loads(value).anything"), "compiled"),
        (py("import shlex\nclass Basket:\n    size: int = 3"), "compiled"),
        (py("from datetime import datetime\nread = lambda text: datetime.fromisoformat(text)"), "ran"),
        (py("from time import time\nnow = lambda: time.__call__()\nimport datetime, time"), "ran"),
        (function("@atexit.nothing\ndef inner(): pass"), "failed"),
        (function("def inner(size=os.NOTHING): pass"), "failed"),
        (
            function("decoder = json.JSONDecoder()\ndecoder.decode(value), decoder.parse_int(value)"),
            "compiled",
        ),
        (function("decoder = json.JSONDecoder()\ndecoder.decode_text(value)"), "failed"),
        (function("decoder = json.JSONDecoder()\ndecoder = value\ndecoder.decode_text(value)"), "compiled"),
        (py("def read(decoder: json.JSONDecoder):\n    decoder.decode_text('')"), "failed"),
        (py("import argparse\ndef run(args: argparse.Namespace):\n    args.command()"), "compiled"),
        (py("import types\ndef run(args: types.SimpleNamespace):\n    args.command()"), "compiled"),
        (
            py("from typing import Any\ndef run(args: Any, other: object):\n    args.a(), other.b()"),
            "compiled",
        ),
        (py("json = {}"), "ran"),
        (function("return json.items()"), "compiled"),
        preamble=PREAMBLE,
    )
    assert verdicts[1].reason == "AttributeError: module 'json' has no attribute 'load_text'"
    assert verdicts[1].failures[0].line == 2
    assert verdicts[10].reason == "it imports nowhere, which is not installed"


def test_lines_count_for_the_block_that_holds_them(expect):
    verdicts = expect(
        (
            py("def sign(n):\n  '''Doc.'''\n  if (n\n    < 0):\n    return -1\n  # Else.\n  return 1"),
            "partly-ran",
        ),
        (py("def half(n):\n    return n / 2"), "ran"),
        (py(">>> def unused():\n...     return 1"), "compiled"),
        (py("import threading\nthreading.Timer(0.01, half, [sign(1)]).start()"), "ran"),
        (py("try:\n    1 / 0\n    print(1)\nexcept ZeroDivisionError:\n    pass"), "partly-ran"),
        (py("import nowhere", fails=True), "ran"),
    )
    assert (verdicts[0].executed, verdicts[0].missed) == ((2, 3, 6), (4,))


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.8", "3.13"])
def test_the_worker_runs_on_other_pythons(expect, version):
    python = shutil.which(f"python{version}")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"There is no Python {version}.")
    expect = functools.partial(expect, python=python)
    test_no_error_is_lost(expect)
    test_comments_are_claims(expect)
    test_code_that_does_not_run_must_still_fit_the_library(expect)
    test_lines_count_for_the_block_that_holds_them(expect)
    test_multiprocessing_finds_the_pages_definitions(expect, "spawn")


def test_a_syntax_error_at_the_start_of_a_session_fails_only_that_block(expect):
    expect((block("pycon", ">>> 1 1"), "failed"), (block("pycon", ">>> 1\n1"), "matched"))


def test_a_note_below_an_assignment_is_not_its_output(expect):
    note = "\n\n# sizes\n[1, 2]"
    expect(
        (block("pycon", f">>> sizes = [1, 2]{note}"), "ran"),
        (block("pycon", f">>> sizes = print('\\n# sizes\\n[1, 2]'){note}"), "ran"),
        (block("pycon", f">>> sizes = print('\\n# sizes\\n[2, 1]'){note}"), "failed"),
        (block("pycon", f">>> sizes = 1 / 0{note}"), "failed"),
        (block("pycon", f">>> [].sort(){note}"), "failed"),
        (block("pycon", ">>> sizes = [1, 2]\n\n[1, 2]"), "failed"),
    )
