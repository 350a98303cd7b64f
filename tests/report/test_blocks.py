"""The status of each block, and the line that counts them."""

import json

import attrs
import pytest

from arena.engine.node import NodeId, Options
from arena.judge.observations import LineHits, Parsed, Ran
from arena.result import BlockResult, Code, Finding, Severity, failed, not_run, passed
from arena.targets.plan import load_plan
from arena.targets.session import Session
from arena.targets.statuses import block_statuses
from tests.report.showcase import fence, small

INLINE = "```sh\necho one\necho two\n```\n\n"


def statuses(report):
    return {f"{each['page']}:{each['line']}": each["status"] for each in report["blocks"]}


def learnt(*observations, line=1, path="targets/sh/a.sh"):
    """Return a passing result that has observed these things of one block."""
    block = BlockResult(page="docs/a.md", line=line, path=path, status="unchecked", observations=observations)
    return passed(blocks=(block,))


def hits(executed, missed=()):
    return Ran(lines=LineHits(executed=executed, missed=missed))


@pytest.fixture
def after(site):
    """The blocks of docs/a.md, a quote at line 1 and an inline block at line 4, after the given results."""
    small(site).write("docs/a.md", fence("a.sh") + INLINE)
    plan = load_plan(site.root)

    def after(**results):
        session = Session(plan, Options())
        names = {"a": "lend:sh-a", "b": "lend:sh-b", "drift": "drift:sh/a.sh", "coverage": "coverage"}
        session.results = {NodeId(names[name]): result for name, result in results.items()}
        return block_statuses(session)

    return after


def test_every_quote_of_the_showcase_has_its_status(shown):
    found = statuses(json.loads(shown.on_github.stdout))
    assert found == {
        **dict.fromkeys(["docs/capture.md:3", "docs/capture.md:6", "docs/layout.md:3"], "failed"),
        **dict.fromkeys(["docs/more, 100%.md:6", "docs/ports.md:6"], "failed"),
        **dict.fromkeys(["docs/layout.md:6", "docs/start.md:3", "docs/start.md:6"], "unobserved"),
        "docs/more, 100%.md:3": "skipped",
        "docs/ports.md:3": "not-run",
        "docs/start.md:9": "not-code",
    }


def test_a_run_ends_with_the_count_of_all_blocks_whatever_it_selected(site):
    skipped = "<!-- arena: skip It needs a network. -->\n"
    small(site).write("docs/b.md", INLINE + skipped + INLINE + "```mermaid\ngraph LR\n```\n")
    for selector in ("sh-b", "coverage", "lend:sh-a"):
        done = site.arena("run", selector)
        assert done.stdout.endswith(". 4 blocks: 1 skipped, 2 unchecked, 1 not-code\n")
    assert site.report["blocks"][2] == {
        "page": "docs/b.md",
        "line": 7,
        "language": "sh",
        "status": "skipped",
        "reason": "It needs a network.",
    }
    site.passes("sh-a")
    assert site.report["blocks"][0]["status"] == "unobserved"
    assert site.report["blocks"][0]["path"] == "targets/sh/a.sh"


def test_a_project_without_pages_counts_none(site):
    (small(site).root / "targets/site.toml").unlink()
    assert "block" not in site.arena("run", "sh-a").stdout
    assert "blocks" not in site.report


def test_a_stale_copy_of_a_file_that_nothing_runs_is_failed(site):
    small(site).replace("targets/site.toml", "[languages]", 'not_code = ["*.txt"]\n[languages]')
    site.write("targets/sh/out.txt", "new\n")
    site.write("docs/a.md", fence("out.txt", body="old\n") + fence("out.txt", body="new\n"))
    assert site.arena("run", "coverage").returncode == 1
    assert statuses(site.report) == {"docs/a.md:1": "failed", "docs/a.md:5": "not-code"}


@pytest.mark.parametrize(
    ("results", "status"),
    [
        ({"a": learnt(Ran(lines=LineHits(was_watched=False))), "drift": passed()}, "unobserved"),
        ({"a": passed()}, "unchecked"),
        ({"b": passed(), "drift": passed()}, "unchecked"),
        ({"a": not_run(Code.MISSING_TOOL, "no sh"), "drift": passed()}, "not-run"),
        ({"a": passed(), "drift": not_run(Code.ABSENT_WORKTREE, "sync it")}, "not-run"),
        ({"a": failed(Code.DEADLINE, "slow"), "b": learnt(hits((1,)))}, "failed"),
        ({"a": learnt(hits((1,))), "coverage": learnt(Parsed())}, "ran"),
        ({"coverage": learnt(Parsed())}, "parsed"),
    ],
)
def test_a_quote_gets_no_better_status_than_its_evidence(after, results, status):
    assert after(**results)[0].status == status


def test_a_line_is_missed_only_if_every_run_missed_it(after):
    a, b = learnt(hits((1,), missed=(2, 3))), learnt(hits((2,), missed=(1, 3)))
    assert after(a=a, b=b)[0].missed == after(a=b, b=a)[0].missed == (3,)


def test_each_file_that_one_directive_shows_has_its_own_status(after):
    assert after(a=learnt(hits((1,)), path="targets/sh/b.sh"))[0].status == "unchecked"


def test_an_excerpt_has_the_status_of_the_block_that_it_repeats(site):
    titled = '```sh title="{}"\necho one\n{}\n```\n\n'
    excerpts = "".join(f'```sh excerpt="{name}" from="one"\n```\n\n' for name in ("good.sh", "bad.sh"))
    site.write("page.md", titled.format("good.sh", "true") + titled.format("bad.sh", "fi") + excerpts)
    site.write("targets/site.toml", 'pages = ["page.md"]\nsyntax = true\n')
    site.arena("run")
    assert list(statuses(site.report).values()) == ["parsed", "failed"] * 2


@pytest.mark.parametrize(
    ("line", "fields", "status"),
    [
        (6, {}, "failed"),
        (6, {"accepted": True}, "known"),
        (6, {"severity": Severity.WARNING}, "ran"),
        (8, {}, "ran"),
    ],
)
def test_an_error_inside_a_block_decides_its_status(after, line, fields, status):
    fields = {"severity": Severity.ERROR, "code": Code.BLOCK_FAILED, **fields}
    finding = Finding(message="no", page="docs/a.md", line=line, **fields)
    assert after(b=attrs.evolve(learnt(Ran(), line=4, path=""), findings=(finding,)))[1].status == status


def test_merged_shards_have_the_blocks_of_a_whole_run(site):
    small(site).write("docs/b.md", fence("b.sh") + INLINE)
    whole = json.loads(site.arena("run", "--json").stdout)
    for shard in (1, 2):
        site.write(f"{shard}.json", site.arena("run", "--json", "--shard", f"{shard}/2").stdout.encode())
        assert "unchecked" in statuses(site.report).values()
    merged = site.arena("merge", "--json", "1.json", "2.json")
    assert json.loads(merged.stdout)["blocks"] == whole["blocks"]
    assert merged.stderr.endswith(", 1 parsed\n")
