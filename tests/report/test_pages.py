"""What the reports say of a page's blocks."""

import io
import re
import time

from arena.report.progress import LogProgress
from tests.project import wait_until
from tests.report.showcase import gated, small
from tests.report.test_junit import valid

BUILD = '[worktree]\npath = "//"\n\n[[page]]\neach = "*.md"\n'
STALE = "```pycon\n>>> 6 * 7\n41\n```\n\n"
SOUND = "```pycon\n>>> 1\n1\n```\n\n"


def declare(site, **pages):
    site.write("targets/docs/BUILD.toml", BUILD)
    site.write("targets/site.toml", 'pages = ["*.md"]\nsyntax = true\n')
    for name, text in pages.items():
        site.write(f"{name}.md", text)


def test_the_console_and_junit_speak_of_pages_and_blocks(site):
    declare(site, a=SOUND + STALE + "```python\ndef f(:\n```\n\n```text\nprose\n```\n", b=SOUND)
    printed = site.arena("run", "-j1", "--junit", ".arena/junit.xml").stdout
    assert re.findall(r"^(?:PASS|FAIL) \S+", printed, re.M) == ["FAIL a.md", "PASS b.md"]
    assert re.search(
        r"^a\.md:7: .*\n   7 \| >>> 6 \* 7\n(.*\n){2}     \| -41\n     \| \+42\n\n", printed, re.M
    )
    assert len(re.findall(r"^a\.md:12: ", printed, re.M)) == 1
    assert re.search(r"^Failed in [\d.]+ s. 2 pages: 1 passed, 1 failed. 5 blocks: .*\nNext: ", printed, re.M)
    cases = valid((site.root / ".arena/junit.xml").read_bytes()).iter("testcase")
    assert [(case.get("file"), case.get("line"), case[0].tag) for case in cases] == [
        ("a.md", "1", "system-out"),
        ("a.md", "6", "failure"),
        ("a.md", "11", "failure"),
        ("b.md", "1", "system-out"),
    ]
    assert "PASS coverage" in site.arena("run", "--verbose").stdout


def test_a_pipe_gets_each_result_while_other_examples_still_wait_their_turn(site):
    small(site).append("targets/sh/BUILD.toml", 'prepare = ["p"]\n[prepare.p]\ncommand = "true"\n')
    for name in "cd":
        go = gated(site, name)
    log = site.write(".arena/run.log", "")
    with log.open("w") as file, site.start("arena", "run", "-j1", stdout=file) as process:
        try:
            wait_until(lambda: "PASS sh-a" in log.read_text(), seconds=60)
        finally:
            go.touch()
        assert process.wait(120) == 0


def test_a_silent_log_names_what_is_running(monkeypatch):
    monkeypatch.setattr(LogProgress, "SECONDS_A_TICK", 0.001)
    stream = io.StringIO()
    progress = LogProgress(stream)
    progress.started("prepare:docs/install")
    time.sleep(0.02)
    assert stream.getvalue() == ""
    monkeypatch.setattr(LogProgress, "SECONDS_OF_SILENCE", 0)
    wait_until(lambda: "still running: prepare:docs/install (" in stream.getvalue())
    progress.end()


def test_a_traceback_is_folded_and_a_warning_names_its_page(site):
    swallows = "import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()"
    declare(site, a="```python\nimport json\njson.loads('{')\n```\n", b=f"```python\n{swallows}\n```\n")
    site.append("targets/site.toml", "strict = false\n")
    printed = site.arena("run").stdout
    assert re.search(r'"a.md", line 3(.*\n)+.*… 2 frames outside the page\n.*decoder.py', printed)
    assert "\nb.md: warning: swallowed-error: " in printed
    assert "outside the page" not in site.arena("run", "-v").stdout


def test_what_fails_after_an_exception_is_listed_under_it_unless_it_is_a_likely_bug(site):
    declare(site, a="```pycon\n>>> rows = conn.fetch()\n>>> rows\n[1]\n>>> ''.stripp()\n```\n")
    printed = site.arena("run").stdout
    assert re.findall(r"^a\.md:(\d+): ([\w-]+)", printed, re.M) == [
        ("5", "AttributeError"),
        ("2", "needs-setup"),
    ]
    assert "     1 later statement failed too: a.md:3\n" in printed
    assert "a.md:3: NameError" in site.arena("run", "-v").stdout


def test_likely_bugs_come_first_and_whole_and_each_missing_thing_is_told_once(site):
    def python(*lines):
        return "".join(f"```python\n{line}\n```\n\n" for line in lines)

    typos = python(*(f"import json; json.dumbs{number}" for number in range(30)))
    lacking = python(*["conn.send(1)"] * 12, "rows = conn.fetch()", "print(rows)", "os.sep", "Queue()")
    errors = python(*(f"raise KeyError({number})" for number in range(12)))
    changed = "```pycon\n>>> 1 / 0\nTraceback (most recent call last):\nKeyError: 'shown'\n```\n"
    declare(site, a=lacking + errors, b=python("from queue import Queue") + typos + changed)
    printed = site.arena("run", "--html", ".arena/report.html").stdout
    headings = re.findall(r"^[ab]\.md:\d+: (.*)", printed, re.M)
    assert [heading.split(":")[0] for heading in headings] == [
        *["AttributeError"] * 30,
        "ZeroDivisionError",
        *["KeyError"] * 12,
        *["needs-setup"] * 3,
    ]
    assert "     | -KeyError: 'shown'\n     | +ZeroDivisionError: division by zero\n" in printed
    assert headings[-3] == "needs-setup: 13 blocks need the name conn"
    assert "     this blocks 1 later block: a.md:54\n" in printed
    advice = re.findall(r"add to \[\[page\]\] in targets/docs/BUILD.toml: preamble.python = (.*)", printed)
    assert advice == ['"conn = ..."', '"import os"', '"from queue import Queue"']
    assert "| raise KeyError(11)" not in printed
    assert "| raise KeyError(11)" in site.arena("run", "--verbose").stdout
    html = (site.root / ".arena/report.html").read_text()
    assert html.index("dumbs29") < html.index("KeyError: 11") < html.index("13 blocks need the name conn")
