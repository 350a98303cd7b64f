import os
import re
import signal
import subprocess
import tempfile
import time

import pytest

from arena.graph.snapshot import ProjectSnapshot
from tests import outbox
from tests.project import wait_until
from tests.report.showcase import CONTACT, COUNTED, fence, gated, small
from tests.toolchains import need, need_isolation

IDLE = "watching for saves"
# Several glances: long enough for a watcher that would loop to be seen doing so.
A_WHILE = 1.0


class Watching:
    def __init__(self, site, log, arguments):
        self.log = log
        self._read = 0
        with log.open("w") as file:
            self.process = site.start("arena", "run", "--watch", *arguments, stdout=file, stderr=file)

    def until_idle(self, having=""):
        """What was printed from the last call until it came to rest, `having` printed that."""

        def is_idle():
            assert self.process.poll() is None, self.log.read_text()
            text = self.log.read_text()[self._read :]
            return having in text and text.endswith(f"{IDLE}; Ctrl-C stops\n")

        wait_until(is_idle)
        text = self.log.read_text()[self._read :]
        self._read += len(text)
        return text

    def stays_idle(self):
        time.sleep(A_WHILE)
        return not self.log.read_text()[self._read :]


@pytest.fixture
def watch(site, tmp_path):
    need("tmux")
    small(site)
    started = []
    write = site.write

    def save(path, text):
        """In one step, so that a loaded machine cannot show the watcher an empty file."""
        draft = write("../draft", text)
        (site.root / path).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(site.root / path)

    site.write = save

    def start(*arguments, log=tmp_path / "watch.log"):
        started.append(Watching(site, log, arguments))
        return started[-1]

    yield start
    for each in started:
        each.process.terminate()
        each.process.wait(120)


def test_a_save_reruns_what_it_affects(site, watch):
    watching = watch()
    watching.until_idle()
    assert site.executed() == ["a", "a", "b", "b"]  # Each lend, and its control.

    site.append("targets/sh/a.sh", "# edited\n")
    assert "targets/sh/a.sh changed" in watching.until_idle()
    assert site.executed() == ["a", "a"]

    site.append("docs/a.md", fence("c.sh"))
    assert "broken-quote" in watching.until_idle()
    site.write("targets/sh/c.sh", COUNTED + CONTACT)
    assert "3 artifacts: 3 passed" in watching.until_idle()
    assert site.executed() == ["c", "c"]

    (site.root / "targets/sh/b.sh").unlink()
    assert "2 artifacts: 2 passed" in watching.until_idle()
    site.write("docs/new/folder/page.md", fence("a.sh", body="an old copy\n"))
    assert "docs/new/folder/page.md:1" in watching.until_idle()
    assert site.executed() == []


def test_a_saved_example_is_judged_first_and_once_and_the_rest_is_not_listed_again(site, watch):
    watching = watch()
    watching.until_idle()
    site.executed()
    site.append("targets/sh/a.sh", "exit 3\n")
    text = watching.until_idle()
    assert re.search(r"a\.sh changed\nFAIL sh-a .*nonzero-exit\n", text)
    assert (site.executed(), "sh-b" in text, "1 passed, 1 failed" in text) == (["a"], False, True)


def test_polling_sees_a_save_that_keeps_the_mtime(site, watch):
    site.env["WATCHFILES_FORCE_POLLING"] = "1"
    watching = watch("sh-a")
    watching.until_idle()
    time.sleep(0.2)
    was = (example := site.root / "targets/sh/a.sh").stat()
    example.write_text("exit 3\n")
    os.utime(example, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert "FAIL sh-a" in watching.until_idle()


@pytest.mark.parametrize("polling", ["", "1"])
def test_a_script_beside_the_worktree_and_an_undeclared_read_are_watched(site, watch, polling):
    need("strace")
    site.env["WATCHFILES_FORCE_POLLING"] = polling
    (site.root / "wrap").write_text('#!/bin/sh\nexec "$@"\n')
    (site.root / "wrap").chmod(0o755)
    site.replace("targets/sh/BUILD.toml", 'run = "', 'run = "../../wrap ')
    site.replace("targets/sh/BUILD.toml", "trace = false", "")
    site.append("targets/sh/a.sh", ". ../../deep/down/helper.sh\n")
    site.write("deep/down/helper.sh", "true\n")
    watching = watch("sh-a")
    assert "PASS sh-a" in watching.until_idle()
    site.write("deep/down/helper.sh", "exit 3\n")
    assert "FAIL sh-a" in watching.until_idle()
    site.write("deep/down/helper.sh", "true\n")
    assert "PASS sh-a" in watching.until_idle()
    with (site.root / "wrap").open("a") as script:
        script.write("# edited\n")
    assert "wrap changed" in watching.until_idle()


def test_a_quoted_checkout_is_watched_from_before_it_exists(site, watch):
    site.append("targets/sh/BUILD.toml", '[worktree]\nquoted_path = "//../published"\n')
    watching = watch("sh-a")
    assert "absent-worktree" in watching.until_idle()
    site.write("../published/a.sh", COUNTED + CONTACT)
    watching.until_idle("PASS sh-a")
    site.append("../published/a.sh", "tmux kill-server\n")
    assert "FAIL sh-a  drift" in watching.until_idle()


def test_a_project_may_be_broken_for_a_while_and_from_the_start(site, watch):
    site.append("targets/sh/BUILD.toml", "[[broken")
    watching = watch("sh-a")
    assert "not valid TOML" in watching.until_idle()
    site.replace("targets/sh/BUILD.toml", "[[broken", "dedline = 1\n")
    assert 'Did you mean "deadline"?' in watching.until_idle()
    site.replace("targets/sh/BUILD.toml", "dedline = 1", "")
    assert "\ntargets/sh/BUILD.toml changed\nPASS sh-a" in watching.until_idle()
    (site.root / "targets/sh/a.sh").rename(site.root / "a.sh")
    assert "matches nothing" in watching.until_idle()
    (site.root / "a.sh").rename(site.root / "targets/sh/a.sh")
    assert "PASS sh-a" in watching.until_idle()


def test_a_save_made_during_a_run_is_seen(site, watch):
    go = gated(site, "a")
    watching = watch()
    wait_until(lambda: "PASS sh-b" in watching.log.read_text())
    site.append("targets/sh/b.sh", "exit 3\n")
    go.touch()
    assert "FAIL sh-b" in watching.until_idle()


def test_its_own_reports_and_log_start_no_run(site, watch):
    files = ("--html", "targets/sh/report.html", "--junit", "targets/sh/junit.xml")
    watching = watch("coverage", *files, log=site.root / "targets/sh/watch.log")
    assert watching.until_idle().count("1 passed") == 1
    assert watching.stays_idle()


@pytest.mark.parametrize("file", ["out.txt", "out-$$.txt"])
def test_an_example_that_writes_into_its_worktree_does_not_run_for_ever(site, watch, file):
    site.write("targets/sh/a.sh", f"{CONTACT}echo $$ > {file}\n")
    site.append("targets/sh/BUILD.toml", "isolate = false\n")
    watching = watch("sh-a")
    text = watching.until_idle()
    assert text.count("PASS sh-a") == 3
    assert re.search(r"targets/sh/out.*\.txt changed again .* \.gitignore", text)
    assert watching.stays_idle()
    site.append("targets/sh/a.sh", "exit 3\n")
    assert "FAIL sh-a" in watching.until_idle()


def test_a_page_gets_ten_runs_before_it_is_taken_for_the_runs_own(site, watch):
    site.write("targets/sh/a.sh", "echo more >> ../../docs/a.md; exit 1\n")
    site.append("targets/sh/BUILD.toml", "isolate = false\n")
    assert watch("sh-a").until_idle().count("1 artifact: 1 failed") == 10


def test_a_log_that_another_program_writes_does_not_run_for_ever(site):
    log = small(site).root / "targets/sh/watch.log"
    log.touch()
    with (
        site.start("arena", "run", "--watch", "coverage", stderr=subprocess.STDOUT) as process,
        subprocess.Popen(["tee", log], stdin=process.stdout, stdout=subprocess.DEVNULL),
    ):

        def rests():
            before = log.read_text()
            time.sleep(A_WHILE)
            return IDLE in before and log.read_text() == before

        try:
            wait_until(rests)
        finally:
            process.terminate()


@pytest.mark.parametrize("when", ["idle", "running"])
def test_ctrl_c_exits_130_and_leaves_nothing(site, watch, when):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        site.env = {"TMPDIR": folder}
        go = gated(site, "a")
        site.replace(
            "targets/sh/a.sh", COUNTED, outbox.append_command(site.root / "pid", "$$") + f"\n{COUNTED}"
        )
        watching = watch("sh-a")
        wait_until(site.executed)
        assert os.listdir(folder)
        if when == "idle":
            go.touch()
            watching.until_idle()
        watching.process.send_signal(signal.SIGINT)
        assert watching.process.wait(120) == 130
        assert os.listdir(folder) == []
    with pytest.raises(ProcessLookupError):
        os.kill(int((site.root / "pid").read_text().split()[-1]), 0)


def test_with_no_configuration_a_new_page_is_run(site, tmp_path):
    site.write("README.md", "```pycon\n>>> 1\n1\n```\n")
    watching = Watching(site, tmp_path / "watch.log", ())
    try:
        watching.until_idle("README.md")
        site.write("../new.md", "```pycon\n>>> 1\n2\n```\n")
        (site.root / "docs").mkdir()
        (site.root / "../new.md").replace(site.root / "docs/new.md")
        watching.until_idle("docs/new.md:2: output differs")
    finally:
        watching.process.terminate()
        watching.process.wait(120)


@pytest.mark.slow
def test_imports_are_kept_between_runs_until_a_file_that_was_read_changes(site, tmp_path):
    need("strace")
    need_isolation()
    site.write("arena.toml", '[[page]]\neach = "docs/*.md"\nenv = { PYTHONPATH = "{{worktree}}/src" }\n')
    site.write("src/lib/__init__.py", "import os\nTOKEN = os.urandom(8).hex()\nVALUE = 'a'\n")
    site.write("src/lib/late.py", "VALUE = 'a'\n")
    site.write("v1/n", "a")
    site.write("v2/n", "b")
    site.write("conf", "")
    (site.root / "current").symlink_to("v1")
    (site.root / "data").symlink_to("current/n")
    reads = f"DATA = open('{site.root}/data').read() + 'ba'[os.path.isfile('{site.root}/conf')]\n"
    site.append("src/lib/__init__.py", reads)
    tell = outbox.append_command(
        site.root / "executed.log", "{lib.TOKEN} {lib.VALUE}{lib.late.VALUE}{lib.DATA}"
    )
    page = f"```python\nimport lib\nx = %d\nimport lib.late\nlib.os.system(f'''{tell}''')\n```\n"
    site.write("docs/page.md", page % 0)
    time.sleep(0.05)
    watching = Watching(site, tmp_path / "watch.log", ())

    def token_and_values():
        watching.until_idle("PASS")
        wait_until((site.root / "executed.log").exists)
        # A fork of a parent that turns out to be stale runs before the page runs alone.
        outbox.deliver()
        last = (site.root / "executed.log").read_text().splitlines()[-1]
        site.executed()
        return last.split()

    try:
        token, _ = token_and_values()
        site.write("../draft", page % 1).replace(site.root / "docs/page.md")
        assert token_and_values() == [token, "aaaa"]
        site.write("../late.py", "VALUE = 'b'\n").replace(site.root / "src/lib/late.py")
        assert token_and_values()[1] == "abaa"
        site.append("src/lib/__init__.py", "VALUE = 'b'\n")
        assert token_and_values()[1] == "bbaa"
        (site.root / "../link").symlink_to("v2")
        (site.root / "../link").replace(site.root / "current")
        assert token_and_values()[1] == "bbba"
        watching.process.send_signal(signal.SIGSTOP)
        (site.root / "conf").unlink()
        site.write("conf/a", "")
        watching.process.send_signal(signal.SIGCONT)
        assert token_and_values()[1] == "bbbb"
    finally:
        watching.process.terminate()
        watching.process.wait(120)


def test_outside_a_project_it_does_not_wait(site):
    assert site.arena("run", "--watch").returncode == 2


@pytest.mark.parametrize(
    ("path", "matters"),
    [
        ("targets/sh/library.txt", True),
        ("targets/sh/declared.log", True),
        ("targets/other/BUILD.toml", True),
        ("targets/sh/ignored.log", False),
        ("targets/sh/.a.sh.swp", False),
        ("docs/notes.txt", False),
        (".arena/logs/a.log", False),
    ],
)
def test_only_a_file_that_can_change_a_verdict_counts(site, path, matters):
    small(site).write("targets/sh/.gitignore", "*.log\n")
    site.write("targets/sh/declared.log", "first\n")
    site.append("targets/sh/BUILD.toml", 'inputs = ["declared.log"]\n')
    before = ProjectSnapshot.take(site.root)
    site.write(path, "# saved\n")
    assert bool(ProjectSnapshot.take(site.root).changed_since(before)) == matters
