"""`arena accept` accepts one failure, and not its block."""

import re
import tomllib

from arena.text import digest
from tests.project import wait_until
from tests.update.fences import fence, session

PAGE = session(
    ">>> from shop import *",
    ">>> total()",
    "6",
    ">>> name()",
    "'old'",
    ">>> check()",
    "Traceback (most recent call last):",
    "ValueError: old",
    ">>> price()",
    "3",
    ">>> broken()",
    ">>> last()",
    "9",
)
SOUND = {"total": "6", "name": "'new'", "check": "int('new')", "price": "3", "broken": "1 / 0", "last": "9"}


def write_shop(docs, **changes):
    docs.site.write(
        "shop.py", "".join(f"def {name}(): return {code}\n" for name, code in (SOUND | changes).items())
    )


def declare_shop(docs):
    docs.declare('files = "shop.py"\npreamble.python = "import sys; sys.path.insert(0, \'.\')"', a=PAGE)
    write_shop(docs)


def entries(docs):
    return tomllib.loads((docs.site.root / "targets/accepted.toml").read_text())["accepted"]


def new_findings(docs):
    docs.status("run")
    errors = [finding for finding in docs.site.report["findings"] if finding["severity"] == "error"]
    return [finding["line"] for finding in errors if not finding["accepted"]]


def test_any_other_failure_of_an_accepted_block_is_new(docs):
    declare_shop(docs)
    assert docs.status("accept") == 0
    assert [(entry["statement"], entry["failure"]) for entry in entries(docs)] == [
        (">>> name()", "mismatch"),
        (">>> check()", "mismatch"),
        (">>> broken()", "ZeroDivisionError"),
    ]
    faults = [("total", "[][0]", 3), ("name", "'newer'", 5), ("check", "None", 7), ("price", "4", 10)]
    for name, code, line in [*faults, ("last", "8", 13), ("broken", "{}[0]", 12)]:
        write_shop(docs, **{name: code})
        assert new_findings(docs) == [line], name
    assert docs.status("accept") == 0
    assert [entry["failure"] for entry in entries(docs)] == ["mismatch", "mismatch", "KeyError"]


def test_text_that_varies_between_runs_stays_accepted(docs):
    varies = session(">>> __import__('os').urandom(8).hex()", "'00'")
    docs.declare('files = "day"', a=varies + session(">>> print(open('day').read())", "never"))
    docs.site.write("day", "2030-01-01 10:00")
    assert docs.status("accept") == 0
    assert sorted(entry["printed"] == "varies" for entry in entries(docs)) == [False, True]
    docs.site.write("day", "2030-01-02 11:30")
    assert docs.status("run", "--force") == 0


def test_an_entry_of_the_first_release_covers_its_block_until_it_is_completed(docs):
    declare_shop(docs)
    docs.status("accept")
    old = {name: entries(docs)[0][name] for name in ("page", "code", "content", "task")}
    table = "".join(f'{name} = "{value}"\n' for name, value in old.items())
    docs.site.write("targets/accepted.toml", f"[[accepted]]\n{table}")
    done = docs.site.arena("run")
    assert (done.returncode, "arena accept --prune" in done.stderr) == (0, True)
    assert (docs.status("accept", "--prune"), len(entries(docs))) == (0, 3)
    write_shop(docs, price="4")
    assert new_findings(docs) == [10]


def test_a_released_entry_matches_although_more_fences_now_count_as_output(docs):
    docs.declare(a=fence("python", "1 / 0") + "Output:\n\n" + fence("text", "1"))
    entry = f'page = "a.md"\ncode = "block-failed"\ncontent = "{digest("1 / 0")[:16]}"\ntask = "lend:a"\n'
    docs.site.write("targets/accepted.toml", f"[[accepted]]\n{entry}")
    assert docs.status("run") == 0


def test_two_commands_at_once_lose_nothing(docs):
    site = docs.site
    gate = f"import os, time\nopen({str(site.root / '.arena/started')!r}, 'w')\n"
    gate += f"while not os.path.exists({str(site.root / '.arena/go')!r}): time.sleep(0.01)\n1 / 0"
    docs.declare("isolate = false", slow=fence("python", gate))
    site.write("targets/other/BUILD.toml", '[[page]]\neach = "*.md"\n')
    site.write("targets/other/quick.md", session(">>> 1 / 0"))
    with site.start("arena", "accept", "slow") as process:
        try:
            wait_until((site.root / ".arena/started").exists)
            assert docs.status("accept", "quick") == 0
        finally:
            site.write(".arena/go", "")
        process.communicate(timeout=120)
    assert sorted(entry["task"] for entry in entries(docs)) == ["lend:quick", "lend:slow"]


def test_a_page_runs_up_to_a_line_and_its_later_entries_are_not_stale(docs):
    docs.declare(a=session(">>> x = 1") + session(">>> x", "1") + "Prose.\n\n" + session(">>> x / 0"))
    assert docs.status("accept") == 0
    for line in (5, 7, 10):
        done = docs.site.arena("run", f"a.md:{line}")
        assert done.returncode == 0, done.stdout
        assert re.match(r"PASS a\.md .* 2 blocks: ", done.stdout)
    (docs.site.root / "targets/accepted.toml").unlink()
    command = re.search(r"Next: arena (run \S+)", docs.site.arena("run").stdout)[1]
    assert (command, docs.status(*command.split())) == ("run a.md:13", 1)
    assert docs.status("run", "a.md:99") == 2


def test_a_block_that_starts_afresh_runs_without_those_above_it(site):
    site.write(
        "targets/docs/BUILD.toml", '[worktree]\npath = "//"\n[[page]]\neach = "a.md"\nsession = "block"'
    )
    library = '```python title="sums.py"\nTOTAL = 1\n```\n\n'
    site.write("a.md", library + session(">>> 1 / 0") + session(">>> import sums; sums.TOTAL", "1"))
    assert site.arena("run", "a.md:9").returncode == 0
    assert "matched" in [block["status"] for block in site.report["blocks"]]
    assert site.arena("run", "a.md:5").returncode == 1


def test_a_page_whose_transcript_is_accepted_as_stale_is_not_tried_on_a_terminal(site):
    site.write(
        "targets/docs/BUILD.toml",
        '[[page]]\neach = "a.md"\nprograms = ["*"]\nenv = { TOP = "{{here}}/../.." }\n',
    )
    site.write("targets/docs/a.md", "```console\n$ sh $TOP/count.sh ran; echo new\nold\n```\n")
    site.arena("run")
    assert site.executed() == ["ran", "ran"]
    site.arena("accept")
    site.executed()
    assert site.passes("--force") == ["ran"]
