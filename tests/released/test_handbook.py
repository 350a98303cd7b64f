"""What release cfa1f54 stored for a project with pages, a service, exemptions and accepted findings.

To record what a release writes: `python -m tests.released.test_handbook PYTHON`, where PYTHON has that
release installed. The files in recorded/handbook/ are what cfa1f54 wrote. Never edit them.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from arena.engine.stores import records
from tests.project import Site
from tests.released.test_released import differences
from tests.released.transcripts import HERE, RECORDED

STORED = RECORDED / "handbook"


def stored_report(name):
    return json.loads((STORED / name).read_text())


def accepted_findings(report):
    findings = list(report.get("findings", ()))
    for node in report["nodes"]:
        findings += node.get("findings", ())
    return {(finding["page"], finding["line"]) for finding in findings if finding["accepted"]}


def test_a_released_list_still_accepts_its_findings_and_no_others(tmp_path):
    shutil.copytree(HERE / "handbook", tmp_path / "handbook")
    site = Site(tmp_path.resolve() / "handbook")
    shutil.copy(STORED / "accepted.toml", site.root / "targets")

    done = site.arena("run", "--require")
    assert done.returncode == 0, done.stdout + done.stderr
    statuses = {name: node["status"] for name, node in site.nodes.items()}
    for node in stored_report("report.json")["nodes"]:
        assert statuses[node["name"]] == node["status"], node["name"]
    assert "stale-accepted" not in json.dumps(site.report)
    entries = tomllib.loads((STORED / "accepted.toml").read_text())["accepted"]
    assert len(accepted_findings(site.report)) == len(entries) == 14

    site.replace("docs/apart.rst", "no pears", "no plums")
    assert site.arena("run", "docs-apart").returncode == 1


@pytest.mark.parametrize("path", sorted(STORED.glob("store/**/*.json")), ids=lambda path: path.name[:8])
def test_a_released_record_loses_nothing_when_it_is_read_and_written(path):
    then = json.loads(path.read_text())
    record = records.decode(path.read_bytes(), path.stem, then["node"])
    now = json.loads(records.encode(path.stem, then["node"], record))
    del then["checksum"]
    assert not list(differences(then, now))
    for field in ("reason", "output"):
        assert now[field] == then[field]


def test_released_reports_with_blocks_and_findings_merge(site):
    done = site.arena("merge", "--json", STORED / "shard-1.json", STORED / "shard-2.json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert not list(differences(stored_report("merged.json"), json.loads(done.stdout)))


def record_release(python):
    with tempfile.TemporaryDirectory() as directory:
        project = shutil.copytree(HERE / "handbook", Path(directory) / "handbook")

        def arena(*arguments):
            argv = [python, "-P", "-m", "arena", *arguments]
            return subprocess.run(argv, cwd=project, stdout=subprocess.PIPE, check=True).stdout

        STORED.mkdir()
        arena("accept")
        shutil.copy(project / "targets/accepted.toml", STORED)
        shutil.copytree(project / ".arena/store", STORED / "store")
        (STORED / "report.json").write_bytes(arena("run", "--json"))
        shards = [STORED / "shard-1.json", STORED / "shard-2.json"]
        for number, shard in enumerate(shards, 1):
            shard.write_bytes(arena("run", "--json", "--shard", f"{number}/2"))
        (STORED / "merged.json").write_bytes(arena("merge", "--json", *shards))


if __name__ == "__main__":
    record_release(sys.argv[1])
