import io
import re
import shlex

import attrs
import pytest

from arena.ci.merge import read_reports
from arena.report.console import Console
from arena.report.model import Report
from arena.result import Code, failed, passed
from tests.report.showcase import CONTACT, entry, fence, small


def account(text, name):
    """The block that tells of a failure, without its time."""
    [block] = [block for block in text.split("\n\n") if re.match(f"FAIL {re.escape(name)}  [a-z-]+: ", block)]
    return re.sub(r"  \([\d.]+ s\)", "", block).split("\n")


def told(*entries, **fields):
    stream = io.StringIO()
    Console(stream).finish(Report(entries=entries, **fields))
    return stream.getvalue()


def test_a_failure_has_its_cause_the_end_of_its_output_its_pane_its_quotes_and_a_rerun(shown):
    assert account(shown.piped.stdout, "sh-capture") == [
        "FAIL sh-capture  nonzero-exit: exited with status 3",
        "     | … 10 earlier lines",
        *(f"     | step {number}" for number in range(11, 31)),
        '     pane %0 shows: "no such file"',
        "     log: .arena/logs/lend-sh-capture.log",
        "     quoted by docs/capture.md:3; rerun with: arena run sh-capture",
    ]


def test_drift_is_told_under_its_artifact_with_the_diff(shown):
    lines = account(shown.piped.stdout, "sh-layout")
    assert lines[0].startswith("FAIL sh-layout  drift: docs/layout.md:3: ")
    assert "     | -tmux split-window -v 'sleep 600'" in lines


def test_a_prepare_failure_that_stops_forty_artifacts_is_told_once(shown):
    text = shown.piped.stdout
    assert text.count("registry is down") == text.count("prepare-failed:") == text.count("go-g1,") == 1
    assert account(text, "prepare:go/modules")[3].startswith("     it fails 40 artifacts: go-g1, ")
    summary = r"Failed in [\d.]+ s. 86 artifacts: 2 passed, 43 failed, 1 known, 40 not-run"
    last_lines = text.splitlines()[-3:]
    assert re.match(f"{summary}. 2 tasks: 2 failed. 11 blocks: ", last_lines[0])
    assert last_lines[1].startswith("Next: arena run prepare:go/modules ")
    assert last_lines[2].startswith("  or: arena explain prepare-failed ")


def test_forty_artifacts_that_lack_one_tool_take_two_lines_with_the_fix(shown):
    first, second = (line for line in shown.piped.stdout.splitlines() if "zig" in line)
    assert first == "NOT-RUN 40 artifacts  missing-tool: not on PATH: no-such-zig; install it"
    assert second.endswith("and 32 more")


@pytest.mark.parametrize(
    "line",
    [
        r"PASS sh-hello +[\d.]+ s  proved contact only .*",
        r"PASS sh-greet +[\d.]+ s  met 1 expectation .*",
        r"KNOWN sh-next +[\d.]+ s  proved contact only; .*known drift: The site shows the next release.",
        r"FAIL sh-capture +[\d.]+ s  nonzero-exit",
    ],
)
def test_an_artifact_has_one_line_with_its_time_and_what_it_proved(shown, line):
    assert len(re.findall(f"^{line}$", shown.piped.stdout, re.M)) == 1


def test_a_cached_pass_says_so(shown):
    assert re.search(r"^PASS sh-greet +[\d.]+ s cached  met 1 expectation", shown.on_github.stderr, re.M)


def test_a_pipe_gets_no_control_character_whatever_an_example_printed(shown):
    assert all(line.isprintable() for line in shown.piped.stdout.split("\n"))
    assert r"| \x1b]0;retitled\x07\x1b[2J\x00" in shown.piped.stdout


def test_each_rerun_command_fails_in_the_same_way_and_runs_nothing_else(site):
    small(site)
    site.append("targets/sh/a.sh", "exit 3\n")
    site.write("targets/sh/sub/it's [1].sh", CONTACT)
    site.write("docs/b.md", fence("sub/it's [1].sh", body="an old copy\n"))
    commands = re.findall("rerun with: (.*)", site.arena("run", "--require").stdout)
    assert site.executed()
    outcomes = {}
    for command in commands:
        assert command.startswith("arena run --require ")
        assert site.arena(*shlex.split(command)[1:]).returncode == 1
        [code] = {node["code"] for node in site.report["nodes"]} - {None}
        outcomes[code] = site.executed()
    assert outcomes == {"nonzero-exit": ["a"], "drift": [], "unaccounted": []}


def test_a_failed_build_is_told_under_its_artifact(site):
    small(site).append(
        "targets/sh/BUILD.toml", """overrides."a.sh" = { build = "sh -c 'echo E01; exit 1'" }"""
    )
    lines = account(site.arena("run").stdout, "sh-a")
    assert lines[0] == "FAIL sh-a  build-failed: sh exited with status 1"
    assert "     | E01" in lines


def test_a_verdict_that_fails_in_two_ways_has_both_told(site):
    small(site).append("targets/sh/a.sh", "exit 3\n")
    site.write("docs/a.md", fence("a.sh", body="an old copy\n"))
    assert re.findall(r"^FAIL sh-a  ([a-z-]+): ", site.arena("run").stdout, re.M) == ["nonzero-exit", "drift"]


def test_a_quote_that_never_ran_is_told_beside_the_drift_of_another(site):
    small(site).append("targets/sh/a.sh", "exit\n# region: late\necho late\n# endregion\n")
    site.replace("targets/sh/BUILD.toml", '"off"', '"some"')
    site.write("docs/a.md", fence("a.sh", body="an old copy\n") + fence("a.sh", "late"))
    printed = site.arena("run", "sh-a").stdout
    assert "docs/a.md:5: " in printed
    assert printed.count("| -an old copy") == 1


def test_a_verdict_that_was_failed_after_its_lend_passed_is_told():
    verdict = entry("arena:sh-a", failed(Code.UNDECLARED_INPUT, "it reads b.sh"))
    text = told(entry("lend:sh-a", passed(), selected=False), verdict)
    assert account(text, "sh-a") == [
        "FAIL sh-a  undeclared-input: it reads b.sh",
        "     rerun with: arena run --audit sh-a",
    ]


def test_a_report_with_no_graph_still_tells_each_cause_once(shown):
    report = read_reports([shown.site.root / ".arena/report.json"])[0].report
    selected = re.compile("arena:|coverage|.*gone").match
    text = told(*(each._replace(selected=bool(selected(each.name))) for each in report.entries))
    headings = re.compile(r"^FAIL (\S+)  [a-z-]+: ", re.M)
    assert headings.findall(text) == headings.findall(shown.piped.stdout)


def test_baseline_labels_notes_and_problems_are_shown():
    step = failed(Code.PREPARE_FAILED, "no")
    stopped = attrs.evolve(step, facts={"cause": "prepare:w/s", "baseline": "pre-existing"})
    text = told(
        entry("prepare:w/s", step, selected=False),
        entry("arena:a", stopped),
        entry("arena:b", stopped),
        entry("arena:c", failed(Code.DEADLINE, "slow", facts={"baseline": "regression"})),
        notes=("round  load\n1      0.5",),
        problems=("shard 2 is missing",),
    )
    assert "it fails 2 artifacts: a [pre-existing], b [pre-existing]" in text
    assert "FAIL c [regression]  deadline: slow" in text
    assert "round  load\n1      0.5\nFAIL shard 2 is missing\n" in text


def test_an_account_stays_small_however_much_was_printed():
    panes = {f"%{number}": "wide" * 9000 + "\nline" * 9000 for number in range(50)}
    text = told(entry("arena:a", failed(Code.OUTPUT_LIMIT, "much", output="x" * 2**23, panes=panes)))
    assert len(text) < 3000
    assert "and 46 more panes" in text


def test_a_run_with_nothing_to_do_loads_no_other_format(site):
    small(site).passes()
    site.env = {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = set(re.findall(r"\| +([\w.]+)$", site.arena("run").stderr, re.M))
    assert "arena.report.console" in imported
    late = {f"arena.report.{name}" for name in ("html", "junit", "github", "diagram")}
    assert not imported & {*late, "xml", "arena.graph.watch"}
