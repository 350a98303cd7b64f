import copy
import json
import shutil

import pytest

from arena.ci.merge import merge, read_reports
from arena.errors import ArenaError
from tests import outbox
from tests.ci.projects import commit_all, fails, local, pinned, succeeds
from tests.project import Site, wait_until


def shard_report(site, shard, *flags):
    site.arena("run", "--shard", shard, *flags)
    return site.report


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("merge").resolve() / "site")
    local(site, "sh", "abcd")
    commit_all(site.root)
    return site, [shard_report(site, "1/2"), shard_report(site, "2/2")]


@pytest.fixture
def reports(finished):
    return copy.deepcopy(finished[1])


@pytest.fixture
def same_commit(finished, site):
    shutil.copytree(finished[0].root, site.root, dirs_exist_ok=True)
    return site


@pytest.fixture
def merged(tmp_path):
    def merged(*documents):
        paths = [tmp_path / f"{number}.json" for number in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(json.dumps(document))
        return merge(read_reports(paths))

    return merged


def why(report):
    assert not report.ok
    return "\n".join(report.problems)


def test_a_whole_run_passes_with_no_project_and_is_written_as_json(site, reports):
    for number, report in enumerate(reports):
        site.write(f"reports/{number}/report.json", json.dumps(report))
    for _ in range(2):
        printed = json.loads(succeeds(site, "merge", "reports", "--json", "-o", "reports/all.json"))
    assert printed == json.loads((site.root / "reports/all.json").read_text())
    verdicts = {node["name"]: node["shard"] for node in printed["nodes"] if node["name"].startswith("arena:")}
    assert printed["ok"]
    assert (sorted(verdicts), sorted(verdicts.values())) == ([f"arena:sh-{n}" for n in "abcd"], [1, 1, 2, 2])
    site.write("reports/1/report.json", "{")
    assert "1/report.json: not an arena report" in fails(
        site, "merge", "reports", "-o", "reports/all.json", status=2
    )
    assert not json.loads((site.root / "reports/all.json").read_text())["ok"]
    assert "shard 2/2 is missing" in fails(site, "merge", "reports/0")


def test_a_missing_or_repeated_shard_fails(merged, reports):
    assert merged(*reports).ok
    assert why(merged(reports[1])) == "shard 1/2 is missing"
    assert "shard 1/2 is there more than once" in why(merged(*reports, reports[0]))
    assert why(merged()) == "there is no report of a shard"


@pytest.mark.parametrize("kind", ["arena", "lend"])
def test_an_artifact_without_a_verdict_fails(merged, reports, kind):
    nodes = reports[1]["nodes"]
    nodes.remove(lost := next(node for node in nodes if node["name"].startswith(kind)))
    assert why(merged(*reports)) == f"shard 2/2 has no verdict on {lost['name']}"


def test_an_artifact_in_no_shard_or_in_two_fails(merged, reports):
    first, second = reports
    verdict = next(node for node in first["nodes"] if node["name"].startswith("arena:"))
    second["nodes"].append(verdict)
    assert why(merged(*reports)) == f"more than one shard has {verdict['name']}"
    for report in reports:
        report["nodes"].remove(verdict)
    for field in ("share", "selected"):
        first["shard"][field].remove(verdict["name"])
    assert why(merged(*reports)) == f"no shard has {verdict['name']}"


def test_a_failure_counts_whatever_its_report_claims(merged, reports):
    reports[0]["ok"] = False
    assert "says that it failed" in why(merged(*reports))
    reports[0]["ok"] = True
    reports[0]["nodes"][0] |= {"status": "failed", "code": "deadline"}
    assert not merged(*reports).ok


def test_a_node_of_two_shards_keeps_its_worst_result(merged, reports):
    drift = {**reports[0]["nodes"][0], "name": "drift:sh/a.sh"}
    reports[0]["nodes"].append(drift)
    reports[1]["nodes"].append(drift | {"status": "failed", "code": "drift"})
    assert [e.result.code for e in merged(*reports).entries if e.name == drift["name"]] == ["drift"]


def test_it_fails_when_nothing_could_run_in_any_shard(merged, reports):
    for node in (node for report in reports for node in report["nodes"]):
        node |= {"status": "not-run", "code": "missing-tool"}
    assert why(merged(*reports)) == "nothing could run in any shard"


def test_a_report_of_another_run_fails(merged, reports, same_commit):
    site, first = same_commit, reports[0]
    assert merged(first, shard_report(site, "2/2")).ok
    assert "number of shards: 3, not 2" in why(merged(first, shard_report(site, "2/3")))
    assert '--exclude: ["sh-a"], not []' in why(merged(first, shard_report(site, "2/2", "--exclude", "sh-a")))
    assert "--changed-since" in why(merged(first, shard_report(site, "2/2", "--changed-since", "HEAD")))
    succeeds(site, "run")
    assert "not made by arena run --shard" in why(merged(*reports, site.report))
    commit_all(site.root)
    assert ": commit: " in why(merged(first, shard_report(site, "2/2")))


def test_a_shard_names_its_commit_in_a_repository_that_another_user_owns(reports, same_commit):
    same_commit.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    commit = reports[0]["shard"]["run"]["commit"]
    assert len(commit) == 40
    assert shard_report(same_commit, "2/2")["shard"]["run"]["commit"] == commit


def test_shards_in_which_nothing_changed_pass(merged, same_commit):
    assert merged(*(shard_report(same_commit, f"{k}/2", "--changed-since", "HEAD") for k in (1, 2))).ok


def test_an_interrupted_shard_fails(merged, site):
    local(site, "sh", "a")
    site.append(
        "targets/sh/examples/a.sh", outbox.append_command(site.root / "reached", "") + "; sleep 600\n"
    )
    with site.start("arena", "run", "--shard", "1/1") as process:
        wait_until((site.root / "reached").exists)
        process.terminate()
        process.communicate(timeout=300)
    assert process.returncode == 130
    assert "the run was interrupted" in why(merged(site.report))


def test_a_shard_that_did_not_sync_fails_the_merge_although_it_passed(merged, site):
    pinned(site, "lib", "abcd")
    unsynced = shard_report(site, "2/2")
    succeeds(site, "sync")
    assert unsynced["ok"]
    assert "Is it synced in both?" in why(merged(shard_report(site, "1/2"), unsynced))


def test_any_field_of_the_wrong_type_is_an_error_that_names_the_file(merged, reports):
    report = reports[0]
    node = report["nodes"][0]
    fields = [(report, name) for name in report] + [(report["shard"], name) for name in report["shard"]]
    for holder, name in [
        *fields,
        *((node, name) for name in ("name", "status", "code", "cached", "seconds")),
    ]:
        right, holder[name] = holder[name], [[]]
        with pytest.raises(ArenaError, match=r"0\.json: not an arena report"):
            merged(*reports)
        holder[name] = right
    for document in ([], None, {**report, "schema": 2}):
        with pytest.raises(ArenaError, match="not an arena report"):
            merged(document)


@pytest.mark.parametrize(("report", "output"), [("loop", "joined.json"), (".", "loop")])
def test_a_loop_of_links_is_bad_input(site, report, output):
    (site.root / "loop").symlink_to("loop")
    assert "loop: Too many levels" in fails(site, "merge", report, "--output", output, status=2)
