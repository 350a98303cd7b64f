"""Warnings, accepted findings and notes, in every form of report."""

import io
import json
import re
from xml.etree import ElementTree

import attrs
import pytest

from arena.report.console import Console
from arena.report.document import to_json
from arena.report.junit import to_junit
from arena.report.model import Report
from arena.result import Code, Finding, Severity, failed, passed
from tests.report.showcase import CONTACT, entry, fence, small
from tests.report.test_github import obeyed
from tests.toolchains import need
from tests.workspace.pinned import commit, git

WARNING = Finding(severity=Severity.WARNING, code=Code.HIDDEN_LINES, message="odd", page="a.md", line=3)
NOTE = Finding(severity=Severity.NOTE, message="there is no tracer")


@pytest.fixture
def hiding(site):
    """The script that runs has a line between those that docs/a.md:3 shows."""
    small(site).write("published/a.sh", f"# region: r\n{CONTACT}echo done\n# endregion\n")
    site.write("docs/a.md", "# A\n\n" + fence("a.sh", "r"))
    site.replace("targets/site.toml", "pages =", "strict = false\npages =")
    site.write("targets/sh/a.sh", CONTACT + "echo hidden\necho done\n")
    site.append("targets/sh/BUILD.toml", '[worktree]\nquoted_path = "//published"\n')
    return site


def everywhere(site, *flags):
    site.env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(site.write(".arena/summary.md", ""))}
    done = site.arena("run", "--junit", ".arena/junit.xml", "--html", ".arena/report.html", *flags)
    files = ((site.root / ".arena" / name).read_text() for name in ("summary.md", "junit.xml", "report.html"))
    return done, *files


def told(report):
    Console(stream := io.StringIO()).finish(report)
    return stream.getvalue()


def test_a_warning_stands_beside_a_cached_pass_and_is_in_every_report(hiding):
    hiding.passes()
    done, summary, junit, html = everywhere(hiding)
    assert done.returncode == 0
    assert re.search(
        r"^PASS sh-a .* cached .*\n.*\n\ndocs/a.md:3: warning: hidden-lines: ", done.stdout, re.M
    )
    assert done.stdout.count("     | +echo hidden\n") == summary.count("+echo hidden") == 1
    [annotation] = obeyed(done.stdout)
    assert (annotation["is"], annotation["file"], annotation["line"]) == ("warning", "docs/a.md", "3")
    case = ElementTree.fromstring(junit).find(".//testcase[@name='docs/a.md:3']")
    assert "warning: hidden-lines" in case.findtext("system-out")
    assert 'data-state="warning"' in html
    [finding], [text] = hiding.report["findings"], hiding.report["warnings"]
    assert (finding["node"], finding["line"], finding["accepted"]) == ("drift:sh/a.sh#r", 3, False)
    assert text == f"docs/a.md:3: {finding['message']}"


def test_under_strict_it_is_one_failure_whose_rerun_is_strict_too(hiding):
    done, *_ = everywhere(hiding, "--strict")
    assert (done.returncode, done.stdout.count("     | +echo hidden\n")) == (1, 1)
    [annotation] = obeyed(done.stdout)
    assert (annotation["is"], annotation["line"]) == ("error", "3")
    assert annotation["text"].endswith("rerun with: arena run --strict sh-a")


def test_a_merged_report_keeps_the_findings_of_its_shards(hiding):
    for shard in (1, 2):
        hiding.write(f"{shard}.json", hiding.arena("run", "--json", "--shard", f"{shard}/2").stdout.encode())
    merged = hiding.arena("merge", "--json", "1.json", "2.json")
    assert [finding["code"] for finding in json.loads(merged.stdout)["findings"]] == ["hidden-lines"]
    assert merged.stderr.count("docs/a.md:3: warning: hidden-lines: ") == 1


def test_a_warning_of_the_project_itself_is_told_and_under_strict_fails_the_run(site):
    small(site).write("targets/BUILD.toml", "pages = []\n")
    site.replace("targets/site.toml", "pages =", "strict = false\npages =")
    done, _, junit, _ = everywhere(site, "coverage")
    assert (
        done.returncode,
        len(re.findall("^targets/BUILD.toml: warning: ignored-config: ", done.stdout, re.M)),
    ) == (0, 1)
    assert "ignored-config" in ElementTree.fromstring(junit).findtext(
        ".//testcase[@name='the run']/system-out"
    )
    done, *_ = everywhere(site, "coverage", "--strict")
    assert (done.returncode, done.stdout.count("FAIL targets/BUILD.toml")) == (1, 1)
    assert [(each["is"], each["file"]) for each in obeyed(done.stdout)] == [("error", "targets/BUILD.toml")]


def test_each_finding_of_a_failed_check_is_listed_once(site):
    small(site).write("targets/sh/x/c.sh", "true\n")
    site.write("docs/a.md", fence("x/c.sh") * 2)
    lines = re.findall(r"^ +(docs/a.md:\d: unaccounted|\|)", site.arena("run", "coverage").stdout, re.M)
    assert lines == ["docs/a.md:1: unaccounted", "docs/a.md:4: unaccounted"]


def test_accepted_findings_are_known_and_no_warnings():
    findings = tuple(attrs.evolve(WARNING, line=line, accepted=True) for line in range(1, 301))
    report = Report(entries=(entry("arena:a", passed(findings=findings)),))
    for text in (told(report), to_junit(report)):
        assert "known: 300 accepted findings: a.md:1, a.md:2" in text
        assert "warning" not in text
    assert json.loads(to_json(report))["warnings"] == []


def test_a_note_of_many_nodes_is_told_once_and_is_no_warning(capsys):
    results = {
        "arena:a": passed(findings=(NOTE,)),
        "arena:b": failed(Code.DEADLINE, "slow", findings=(NOTE,)),
    }
    report = Report(entries=tuple(entry(*item) for item in results.items()))
    assert NOTE.message not in told(report)
    assert capsys.readouterr().err == f"note: {NOTE.message}\n"
    assert to_junit(report).count(NOTE.message) == 1
    document = json.loads(to_json(report))
    assert (document["notes"], document["warnings"]) == ([NOTE.message], [])


def test_a_run_that_cannot_ask_git_what_it_tracks_says_so(site, tmp_path):
    commit(small(site).root, {".gitignore": "*.log", "targets/sh/a.log": ""})
    assert "git" not in site.arena("run", "sh-a").stderr
    site.write("targets/sh/b.log", "")
    git(site.root, "add", "dodo.py")
    for program in ("sh", "tmux"):
        (tmp_path / program).symlink_to(need(program))
    site.env = {"PATH": str(tmp_path)}
    assert "note: git is not installed" in site.arena("run", "sh-a").stderr


def test_beside_an_error_a_warning_takes_one_line():
    warning = attrs.evolve(WARNING, diff="an effect")
    error = attrs.evolve(WARNING, severity=Severity.ERROR, diff="the cause")
    text = told(
        Report(entries=(entry("arena:a", failed(Code.BLOCK_FAILED, "no", findings=(warning, error))),))
    )
    assert "| the cause\n     a.md:3: warning: hidden-lines: odd\n     rerun" in text


def test_a_flood_of_warnings_is_cut_and_says_so():
    findings = tuple(attrs.evolve(WARNING, line=line) for line in range(1, 1001))
    text = told(Report(entries=(entry("arena:a", passed(findings=findings)),)))
    assert (text.count("warning: "), text.count("and 990 more findings")) == (10, 1)
