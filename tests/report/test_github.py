import io
import json
import re
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from arena.report.console import Console
from arena.report.document import to_json
from arena.report.github import annotations, step_summary
from arena.report.model import Report
from arena.result import Code, Finding, Severity, failed, passed
from tests.project import Site
from tests.report.showcase import entry, fence, small


def obeyed(log):
    """The commands that a runner finds: `::` after leading space, or else `##[` anywhere in a line."""
    commands = []
    for line in re.split("[\r\n]", log):
        if found := re.fullmatch(r"\s*::([\w-]+) ?(.*?)::(.*)", line):
            pairs = (pair.split("=", 1) for pair in found[2].split(",") if pair)
            commands.append({"is": found[1], "text": unquote(found[3]), **{k: unquote(v) for k, v in pairs}})
        elif found := re.search(r"##\[([\w-]+).*?\](.*)", line):
            commands.append({"is": found[1], "text": found[2]})
    return commands


def places(log):
    return [(each.get("file"), each.get("line"), each.get("title")) for each in obeyed(log)]


def test_each_failure_is_annotated_where_it_is_quoted_and_an_example_can_add_nothing(shown):
    assert places(shown.on_github.stderr) == [
        ("targets/go/BUILD.toml", None, "prepare:go/modules: prepare-failed"),
        ("docs/capture.md", "3", "sh-capture: nonzero-exit"),
        ("docs/layout.md", "3", "sh-layout: drift"),
        ("docs/capture.md", "6", "sh-noisy: nonzero-exit"),
        ("docs/ports.md", "6", "drift:sh/gone.sh: broken-quote"),
        ("docs/more, 100%.md", "6", "coverage: unaccounted"),
        (None, None, "40 artifacts not run"),
    ]
    assert obeyed(shown.on_github.stderr)[1]["text"].endswith("rerun with: arena run sh-capture")


def test_elsewhere_nothing_is_annotated_and_output_is_left_as_it_was(shown):
    assert obeyed(shown.piped.stdout + shown.piped.stderr) == [{"is": "error", "text": "forged"}]


def test_json_on_stdout_stays_json(shown):
    assert json.loads(shown.on_github.stdout)["ok"] is False


def test_reasons_notes_and_warnings_cannot_carry_a_command(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    text = ":::error::a\n ::error::b ###[error]c"
    found = tuple(Finding(severity=each, message=text) for each in (Severity.NOTE, Severity.WARNING))
    report = Report(entries=(entry(text, failed(Code.ERROR, text)),), notes=(text,), findings=found)
    stream = io.StringIO()
    Console(stream).finish(report)
    assert obeyed(text)
    assert not obeyed(stream.getvalue() + capsys.readouterr().err + to_json(report))
    assert json.loads(to_json(report))["notes"] == [text, text]


def test_the_summary_is_appended_and_output_stays_in_its_fence(shown):
    html = MarkdownIt("js-default", {"html": True}).render(shown.summary)
    assert html.startswith("<p>an earlier command's summary</p>\n<h2>The arena failed</h2>")
    assert html.count("registry is down") == 1
    assert html.count("<tr>") == 1 + 50
    assert "&lt;script&gt;" in html
    assert not re.search("<(script|img|h1)", html)


def test_a_huge_run_fits_what_github_accepts():
    bad = failed(Code.DEADLINE, "slow", output=("é" * 400 + "\n") * 30)
    good = passed("a | <b>b</b> [c](d)" * 40)
    entries = [entry(f"arena:{number}", bad if number % 10 == 0 else good) for number in range(3000)]
    report = Report(entries=tuple(entries))
    summary = step_summary(report)
    assert len(summary.encode()) < 2**20
    assert re.search(r"… and \d+ more failures", summary)
    assert "<td>a | &lt;b&gt;b&lt;/b&gt; [c](d)" in MarkdownIt("js-default", {"html": True}).render(summary)
    assert len(annotations(report)) == 50


@pytest.mark.parametrize("line", ["0" * 300, "😀" * 300, "##[" * 100])
def test_a_long_annotation_keeps_its_rerun_command_within_the_runners_limit(line):
    result = failed(Code.NONZERO_EXIT, "no", output=f"{line}\n" * 30)
    [command] = obeyed("\n".join(annotations(Report(entries=(entry("arena:sh-a", result),)))))
    assert 4090 < len(command["text"].encode("utf-16-le")) / 2 <= 4096
    assert command["text"].endswith("…\nrerun with: arena run sh-a")


def test_doit_annotates_only_the_stale_copy_relative_to_the_repository(tmp_path):
    (tmp_path / ".git").mkdir()
    site = small(Site(tmp_path / "website"))
    site.env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    assert obeyed(site.doit().stdout) == []
    site.write("docs/b.md", "\n" + fence("a.sh", body="an old copy\n"))
    assert places(site.doit().stdout) == [("website/docs/b.md", "2", "sh-a: drift")]
    assert re.findall("## The arena (.*)", (tmp_path / "summary.md").read_text()) == ["passed", "failed"]


def test_a_coverage_failure_that_no_quote_causes_is_annotated_too(site):
    small(site).append("targets/sh/BUILD.toml", '[[known_drift]]\npath = "gone.sh"\nwhy = "Old."\n')
    site.env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "docs"}
    done = site.arena("run", "coverage")
    assert places(done.stdout) == [("targets/sh/BUILD.toml", None, "coverage: stale-known-drift")]
    assert (done.returncode, done.stderr) == (2, "GITHUB_STEP_SUMMARY: cannot write docs: Is a directory.\n")
