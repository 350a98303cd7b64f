"""Programs that get their name from the command that runs them."""

import pytest

from arena.pages.scripts import with_script_names
from tests.blocks.making import block

WHOLE = block("python", "import sys\nprint(sys.argv)")
RUNS = block("console", "$ python main.py Ada")


@pytest.mark.parametrize(
    ("blocks", "names"),
    [
        ([WHOLE, RUNS, RUNS, block("python", "print(2)"), RUNS], ["main.py", "main.py"]),
        ([WHOLE, block("python", "sys.exit()"), RUNS], ["main.py", ""]),
        ([WHOLE, block("js", "1"), block("sh", "uv run a.py && node --inspect ./b.js")], ["a.py", "b.js"]),
        ([WHOLE._replace(title="other.py"), RUNS], [""]),
        ([WHOLE._replace(title="main.py"), WHOLE, RUNS], ["", ""]),
        ([RUNS, WHOLE], [""]),
        ([WHOLE, block("sh", "python setup.py build; python tools/a.py; cat b.py")], [""]),
        ([WHOLE._replace(headings=("Use",)), block("sh", "python bench.py", headings=("Speed",))], [""]),
    ],
)
def test_the_last_program_takes_the_name(blocks, names):
    programs = [named for named in with_script_names(blocks) if named.language in ("python", "js")]
    assert [program.run_as for program in programs] == names


def test_a_tutorial_runs_with_no_configuration(site):
    program = '```python\nimport sys\nprint("{}", *sys.argv[1:])\n```\n'
    site.write(
        "README.md",
        program.format("Hello")
        + "```console\n// Greet\nada@box:~$ uv run main.py Ada\nHello Ada\n```\n"
        + program.format("Goodbye")
        + "```console\n$ python main.py Ada\nHello Ada\n```\n"
        + "```python\nassert 1 == 2\n```\n```console\n$ sudo python main.py\n```\n",
    )
    site.arena("run")
    statuses = [found["status"] for found in site.report["blocks"]]
    assert statuses == ["unobserved", "matched", "parsed", "failed", "failed", "parsed"]


def test_a_stale_transcript_does_not_fail_the_other_quotes_of_its_page(site):
    section = '```python\n--8<-- "{0}.py"\n```\n```console\n$ python main.py\na\n```\n'
    site.write("mkdocs.yml", "site_name: x\nmarkdown_extensions:\n  - pymdownx.snippets\n")
    site.write("docs/index.md", section.format("a") + section.format("b"))
    for name in "ab":
        site.write(f"{name}.py", f"print('{name}')\n")
    site.arena("run")
    statuses = [found["status"] for found in site.report["blocks"]]
    assert statuses == ["unobserved", "matched", "unchecked", "failed"]
