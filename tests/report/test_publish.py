import json
import re
import signal
from xml.etree import ElementTree

import pytest

from arena.explanations import read_topics
from tests.project import wait_until
from tests.report.showcase import gated, small

FILES = ("--junit", "out/junit.xml", "--html", "out/report.html")


def failures_in_files(site):
    assert "<title>arena: failed</title>" in (site.root / "out/report.html").read_text()
    return [each.text for each in ElementTree.parse(site.root / "out/junit.xml").iter("failure")]


@pytest.mark.parametrize(
    ("path", "cause"),
    [("docs", "Is a directory"), ("dodo.py/x", "a file is in the place of its folder")],
)
def test_a_file_that_cannot_be_written_is_an_error_and_all_else_is_still_done(site, path, cause):
    done = small(site).arena("run", "--json", "--junit", path, "--html", "new/folder/report.html")
    assert done.returncode == 2
    assert done.stderr.endswith(f"--junit: cannot write {path}: {cause}.\n")
    assert "2 artifacts: 2 passed" in done.stderr
    assert json.loads(done.stdout) == site.report
    assert (site.root / "new/folder/report.html").exists()


def test_a_link_is_written_through(site):
    (small(site).root / "link").symlink_to("junit.xml")
    site.passes("coverage", "--junit", "link")
    assert (site.root / "link").is_symlink()
    assert "<testsuites" in (site.root / "junit.xml").read_text()


def test_bad_input_replaces_an_earlier_pass_in_the_files(site):
    small(site).passes("coverage", *FILES)
    assert site.arena("run", "nobody", *FILES).returncode == 2
    assert failures_in_files(site)[0].startswith('"nobody" matches nothing.')


def test_an_interrupt_replaces_an_earlier_pass_in_the_files(site):
    small(site).passes("coverage", *FILES)
    gated(site, "a")
    with site.start("arena", "run", "sh-a", *FILES) as process:
        wait_until(site.executed)
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 130
    assert failures_in_files(site) == ["the run was interrupted"]


def test_a_report_that_would_become_an_input_gets_a_warning(site):
    arguments = ("run", "coverage", "--html", "targets/sh/report.html")
    assert "is an input of worktree sh" in small(site).arena(*arguments).stderr
    site.write("targets/sh/.gitignore", "report.html\n")
    assert site.arena(*arguments).stderr == ""


def test_the_docs_name_every_field_of_the_report(shown):
    page = " ".join(read_topics()["report-json"])
    report = json.loads(shown.on_github.stdout)
    assert {*report}.union(*report["nodes"]) <= set(re.findall(r"`(\w+)`", page))
