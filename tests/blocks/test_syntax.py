import sys

import pytest

from arena.judge.status import judge
from arena.run.page.planning import check_syntax
from tests.blocks.making import block
from tests.toolchains import need

# For each language: what is sound, what cannot be judged, and what is wrong (by its line, from 0).
CASES = {
    "python": (
        [
            "await go()\nreturn 1",
            "    x = 1\n    y = 2",
            "        x = 1\n    y = 2",
            "@cli.command()\n@click.option('-v')",
            "def f(a, ...):",
            "def f(x) -> int",
            "f(a=1, ...)",
            "d = {\n    'a': 1,\n    ...\n}",
            "except KeyError:\n    pass",
            "case 1:\n    pass",
            "'a': 1,\n'b': 2",
            "class A:\n    # later",
            r"re.compile('\d')",
        ],
        ["connect(<your key>)"],
        {
            'x = 1\nprint("unclosed"': 1,
            "def f():\nreturn 1": 1,
            'def f():\n    """Doc."""\n     x = f"{1}"': 2,
            "print 'old'": 0,
            "x = 1\0": 0,
        },
    ),
    "shell": (
        ["ls !(a) | wc", "cat <<EOF\n<b> [x]\nEOF", "echo '<name>'", "[ -f x ] && go test ./...", "a) ls ;;"],
        ["tool <name>", "tool [flags] x", "tool ..."],
        {"ls\necho 'open": 1, "if true; then\n  ls": 1, "ls a )": 0},
    ),
    "json": (
        [
            '{"NaN": 1} // NaN',
            '{"a": "..."}',
            '"a": 1,',
            '{\n  // why\n  "a": "//",\n}',
            '{"a": 1}\n{"a": 2}',
            "1" * 5000,
        ],
        ['{"a": NaN}', '"a": -Infinity,', '{"a": 1, ...}', '{"a": <n>}', "[" * 100_000],
        {'{\n"a": 1\n"b": 2}': 2, "[1,]": 0, "{'a': '1'}": 0},
    ),
    "toml": (
        ["[a]\nb = 1", "a = 1\na = 2", "[a]\nb = [\n1]\nb = [\n2]\n[a]\nb = 3\n[a]"],
        ["[a]\n...", "a = [1, ...]"],
        {"a = 1\na = 2\nb = = [": 2, "a = 5\n# or\na = 5s": 2, "[a]\nb = yes": 1, 'a = "open': 0},
    ),
    "javascript": (
        [
            "import a from 'a'\nawait a()",
            "with (a) {}",
            "return f(...rest)",
            "f(1, ...)",
            "plugins: [a()],\nport: 1",
            '{"a": 1, "b": 2}',
            "async go() {}",
            ".then(go)",
        ],
        ["const a = <b>hi</b>", "@sealed class A {}"],
        {"let a\nf(1": 1, "import a from 'a'\n\nlet = = 2": 2},
    ),
    "typescript": (
        ["const a: Missing = 1", "const a = <b>hi</b>", "const a = <T>b", "private go(): void {}", "f(...)"],
        [],
        {"let a: number\nlet b: = 2": 1},
    ),
}


def parse(blocks):
    """Return the status of each block, and the line of its error."""
    verdicts = [judge(block, [seen]) for block, seen in zip(blocks, check_syntax(blocks), strict=True)]
    return [(verdict.status, verdict.failures[0].line if verdict.failures else 0) for verdict in verdicts]


@pytest.mark.parametrize("language", CASES)
def test_only_real_errors_fail(language):
    need({"javascript": "node", "typescript": "tsc"}.get(language, "bash"))
    sound, unknown, wrong = CASES[language]
    expected = dict.fromkeys(sound, ("parsed", 0)) | dict.fromkeys(unknown, ("unchecked", 0))
    expected |= {text: ("failed", line) for text, line in wrong.items()}
    outcomes = parse([block(language, text)._replace(text=text) for text in expected])
    assert dict(zip(expected, outcomes, strict=True)) == expected


@pytest.mark.parametrize(
    ("text", "since"),
    [
        ("type Pair = tuple[int, int]", (3, 12)),
        ("def first[T](items: list[T]) -> T: ...", (3, 12)),
        ('f"{names["a"]}"', (3, 12)),
        ('t"{name}"', (3, 14)),
        ("try: go()\nexcept KeyError, OSError: pass", (3, 14)),
    ],
)
def test_newer_python_is_unchecked(text, since):
    [outcome] = parse([block("python", text)._replace(text=text)])
    assert outcome[0] == ("parsed" if sys.version_info >= since else "unchecked")


@pytest.mark.parametrize(
    ("language", "text", "status", "line"),
    [
        ("python", ">>> f(1,\n...   2)\nnot python!\n>>> g(\n>>>   1\n>>> )", "parsed", 0),
        ("python", ">>> 1\n1\n>>> for x in y:\n...     a b", "failed", 3),
        ("python", ">>> a b\nSyntaxError: invalid syntax", "unchecked", 0),
        ("shell", "$ ls\nit's (not shell\n$ for a in b; do\n> ls\n> done", "parsed", 0),
        ("shell", "$ tool <name>\n$ ls (\noutput", "failed", 1),
    ],
)
def test_only_the_input_behind_prompts_is_parsed(language, text, status, line):
    [outcome] = parse([block(language, text)._replace(text=text)])
    assert outcome == (status, line)


def test_nothing_is_run(tmp_path):
    need("node")
    mark = tmp_path / "mark"
    texts = {
        "python": f"open('{mark}', 'w')",
        "shell": f"set +n\necho $(touch {mark})",
        "javascript": f"process.mainModule; import('fs').then(fs => fs.writeFileSync('{mark}', ''))",
    }
    outcomes = parse([block(language, text)._replace(text=text) for language, text in texts.items()])
    assert [outcome[0] for outcome in outcomes] == ["parsed"] * 3
    assert not mark.exists()
