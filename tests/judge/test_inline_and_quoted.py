"""The same code gets the same status whether its page holds it or quotes it."""

import itertools
import re

import pytest

PROGRAMS = {
    "sound": "print(6 * 7)\n",
    "raising": "print(6 * 7)\nraise ValueError('low')\n",
    "branching": "if 6 * 7 == 42:\n    print(42)\nelse:\n    print(41)\n",
    "raising midway": "print(6 * 7)\nraise ValueError('low')\nprint('unreached')\n",
}
COMMENTS = {"plain": "", "fails": "<!-- arena: fails -->\n", "skip": "<!-- arena: skip it is slow -->\n"}
OUTPUTS = {
    "silent": None,
    "right": "42",
    "stale": "41",
    "traceback": "42\nTraceback (most recent call last):\n  ...\nValueError: low",
}
EXPECTED = {
    ("sound", "plain"): ["ran", "matched", "failed", "failed"],
    ("sound", "fails"): ["failed"] * 4,
    ("sound", "skip"): ["skipped"] * 4,
    ("raising", "plain"): ["failed", "failed", "failed", "matched"],
    ("raising", "fails"): ["ran", "matched", "failed", "matched"],
    ("raising", "skip"): ["skipped"] * 4,
    ("branching", "plain"): ["partly-ran", "matched", "failed", "failed"],
    ("raising midway", "plain"): ["failed", "failed", "failed", "matched"],
    ("raising midway", "fails"): ["partly-ran", "matched", "failed", "matched"],
}
BUILD = """
    [worktree]
    path = "//"

    [[page]]
    each = "*.md"
    session = "block"
    trace = false
    skip = [{ heading = "Left out", why = "It is slow." }]

    [[artifact]]
    each = "*.py"
    exclude = ["dodo.py"]
    name = "{{stem}}"
    run = "{{python}} {{file}}"
    service = "none"
    trace = false
"""


def write_pages(site):
    """Write every case once inline and once quoted, and return the status that each should get."""
    cases = [(*case, output, "Cases") for case, output in itertools.product(EXPECTED, OUTPUTS)]
    cases.append(("sound", "plain", "stale", "Left out"))
    inline, quoted, expected = "", "", []
    for number, (program, comment, output, heading) in enumerate(cases):
        before = f"# {heading}\n\n{COMMENTS[comment]}"
        after = f"\nOutput:\n\n```text\n{OUTPUTS[output]}\n```\n\n" if OUTPUTS[output] else "\n"
        code = f"# Case {number}\n{PROGRAMS[program]}"
        site.write(f"case{number}.py", code)
        inline += f"{before}```python\n{code}```\n{after}"
        quoted += f'{before}```python file="case{number}.py"\n```\n{after}'
        status = EXPECTED[program, comment][list(OUTPUTS).index(output)]
        expected.append("skipped" if heading == "Left out" else status)
    site.write("inline.md", inline)
    site.write("quoted.md", quoted)
    site.write("targets/docs/BUILD.toml", BUILD)
    return expected


def statuses(site, page):
    blocks = [block for block in site.report["blocks"] if block["page"] == page]
    return [block["status"] for block in blocks if block["language"] == "python"]


@pytest.mark.slow
def test_every_comment_waiver_and_shown_output_gives_one_status(site):
    expected = write_pages(site)
    assert site.arena("run").returncode == 1
    assert statuses(site, "inline.md") == expected
    assert statuses(site, "quoted.md") == expected

    site.arena("accept")
    known = [status.replace("failed", "known") for status in expected]
    assert statuses(site, "inline.md") == known
    assert statuses(site, "quoted.md") == known


def quote_project(site, code, page):
    site.write("targets/site.toml", 'pages = ["*.md"]')
    site.write(
        "targets/docs/BUILD.toml", BUILD[: BUILD.index("    [[page]]")] + BUILD[BUILD.index("    [[art") :]
    )
    site.write("demo.py", code)
    site.write("guide.md", page)


def test_output_after_a_region_need_only_occur(site):
    code = "print('first')\n# region: sum\nprint(6 * 7)\n# endregion\nprint('LIBTMUX_ARENA_EVIDENCE={}')\n"
    for attributes, shown, status in [
        (' region="sum"', "42", "matched"),
        (' region="sum"', "4", "failed"),
        ("", "42", "failed"),
        ("", "first\n42", "matched"),
    ]:
        quote_project(site, code, f'```python file="demo.py"{attributes}\n```\n\n```text\n{shown}\n```\n')
        assert site.arena("run").returncode == (status == "failed")
        assert statuses(site, "guide.md") == [status]


def test_a_skipped_quote_needs_no_artifact(site):
    quote_project(site, "", '<!-- arena: skip it is slow -->\n```sh file="slow.sh"\n```\n')
    site.write("slow.sh", "sleep 999\n")
    site.passes()
    site.replace("guide.md", "<!-- arena: skip it is slow -->\n", "")
    assert site.arena("run").returncode == 1
    assert site.nodes["coverage"]["code"] == "unaccounted"


def test_a_doubtful_fence_is_output_only_if_it_resembles_what_was_printed(site):
    cases = [
        ("Try it.", "total: 42 pears", ["matched", "not-code"]),
        ("Try it.", "total: 41 pears", ["failed", "not-code"]),
        ("Keep this in your notes.", "buy milk", ["ran", "unchecked"]),
        ("It prints something like this:", "total: 41 pears", ["ran", "unchecked"]),
    ]
    for number, (prose, shown, _) in enumerate(cases):
        code = f"print('total: 42 pears')  # Case {number}\n"
        site.write(f"case{number}.py", code)
        after = f"```\n\n{prose}\n\n```text\n{shown}\n```\n"
        site.write(f"{number}.md", f'```python\n{code}{after}\n```python file="case{number}.py"\n{after}')
    site.write("targets/docs/BUILD.toml", re.sub(r"skip = .*", "", BUILD))
    site.arena("run")
    expected = [status for _, _, pair in cases for status in pair * 2]
    assert [block["status"] for block in site.report["blocks"]] == expected


def test_fails_excuses_neither_an_earlier_command_nor_a_crash(site):
    page = '<!-- arena: fails -->\n```python file="demo.py"\n```\n'
    for first, code, status in [
        ("true", "raise SystemExit(1)", 0),
        ("false", "raise SystemExit(1)", 1),
        ("true", "import os; os.kill(os.getpid(), 9)", 1),
    ]:
        quote_project(site, code, page)
        commands = f'[["{first}"], ["{{{{python}}}}", "demo.py"]]'
        site.replace("targets/docs/BUILD.toml", '"{{python}} {{file}}"', commands)
        assert site.arena("run").returncode == status


def test_a_program_that_fails_only_under_a_slow_probe_passes(site):
    code = (
        "const start = Date.now();\nif (require('node:fs').existsSync(process.env.ARENA_NODE_MARKS)) {0};\n"
    )
    for action in ("process.exit(1)", "console.log('late')"):
        quote_project(site, "", '```js file="demo.js"\n```\n\nOutput:\n\n```text\ndone\n```\n')
        site.write("demo.js", code.format(action) + "console.log('done');\n")
        site.replace("targets/docs/BUILD.toml", "*.py", "*.js")
        site.replace("targets/docs/BUILD.toml", "{{python}}", "node")
        site.passes()
