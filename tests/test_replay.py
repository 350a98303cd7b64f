"""A run with nothing to do is replayed, and only while everything that it looked at is the same."""

import json
import marshal
import os
import re
import subprocess
import sys
import time

import pytest

from arena.access import Access
from arena.replay import RECORDING
from arena.run.tracing.reads import Tracer, find_accesses
from tests.project import REPOSITORY
from tests.toolchains import need

TARGETS = """
[worktree]
path = "//"
[prepare.step]
command = "true"
watches = []
[[artifact]]
each = "examples/*.sh"
name = "{{stem}}"
run = "sh -e {{file}}"
service = "none"
prepare = ["step"]
env_inputs = ["KEYED"]
[[page]]
each = "docs/*.md"
"""
# What the interpreter reads to start and to import. The arena's source and sys.path are recorded as wholes.
PYTHONS_OWN = (
    sys.prefix,
    sys.base_prefix,
    str(REPOSITORY),
    "/usr/lib",
    "/usr/share",
    "/lib",
    "/etc",
    "/proc",
)


@pytest.fixture
def project(site):
    need("strace")
    site.write("targets/ex/BUILD.toml", TARGETS)
    site.write("targets/site.toml", 'pages = ["docs/*.md"]\n')
    site.write("docs/page.md", '```pycon\n>>> 1 + 1\n2\n```\n\n```sh file="examples/a.sh"\n```\n')
    site.write("examples/a.sh", '. ./lib.sh\n[ -z "$KEYED" ]\n')
    site.write("lib.sh", "true \n")
    site.write("LICENSE", "one\n")
    site.write(".gitignore", "*.log\n")
    site.env["PYTHONPROFILEIMPORTTIME"] = "1"
    return site


def run(site):
    """Return the finished process, and whether it was a replay."""
    done = site.run("arena", "run")
    return done, "arena.engine" not in done.stderr


def record(site):
    """Run once, which must leave a recording. Files must first be older than a tick of the clock."""
    time.sleep(0.06)
    whole, _ = run(site)
    assert (site.root / RECORDING).exists(), whole.stdout
    return whole


def without_seconds(site):
    nodes = [{**node, "seconds": None} for node in site.report["nodes"]]
    return {**site.report, "seconds": None, "nodes": nodes}


def test_a_replay_says_what_the_run_said_until_anything_that_it_read_changes(project):
    record(project)
    after_work = (project.root / RECORDING).read_bytes()
    (project.root / RECORDING).unlink()
    whole = record(project)
    report = without_seconds(project)
    (project.root / RECORDING).write_bytes(after_work)
    (project.root / ".arena/report.json").unlink()
    project.write("LICENSE.new", "two\n").replace(project.root / "LICENSE")
    done, was_replayed = run(project)
    assert (done.returncode, was_replayed, without_seconds(project)) == (0, True, report)
    assert done.stdout.split(" in ")[0] == whole.stdout.split(" in ")[0]
    assert done.stdout.split(" s (")[1] == whole.stdout.split(" s (")[1]

    project.env["KEYED"] = "1"
    assert run(project)[0].returncode == 1
    del project.env["KEYED"]
    assert run(project)[1]

    library = project.root / "lib.sh"
    before = library.stat()
    library.write_text("false\n")
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(project)[0].returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize("change", ["new page", "new example", "lost record", "expiry"])
def test_a_change_ends_the_replay(project, change):
    record(project)
    if change == "new page":
        project.write("docs/other.md", "Prose.\n")
    elif change == "new example":
        project.write("examples/b.sh", "true\n")
    elif change == "lost record":
        next(project.root.glob(".arena/cache/v1/*/*.json")).unlink()
    else:
        (project.root / RECORDING).unlink()
        project.append("targets/site.toml", '[cache]\nmax_age = "1h"\n')
        record(project)
        expires = marshal.loads((project.root / RECORDING).read_bytes()[32:])[0]
        stamp = json.loads(next(project.root.glob(".arena/stamps/prepare*")).read_text())
        assert expires == stamp["at"] + 3600
        return
    assert not run(project)[1]


@pytest.mark.slow
def test_doit_replays_only_the_same_request_and_only_with_no_task_of_its_own(project):
    def doit(*arguments):
        done = project.doit(*arguments)
        return done.returncode, "arena.engine" not in done.stderr

    time.sleep(0.06)
    assert [doit(), doit(), doit("force=1"), doit("force=1")] == [
        (0, False),
        (0, True),
        (0, False),
        (0, False),
    ]
    assert [doit("arena:a"), doit("arena:a")] == [(0, False), (0, True)]
    assert "1 artifact: 1 passed" in project.doit("arena:a").stdout
    assert project.doit("--single", "arena:a").returncode == 2
    project.write("lib.sh", "false\n")
    assert doit("arena:a") == (1, False)
    project.write("lib.sh", "true\n")
    project.append("dodo.py", "def task_mine():\n    return {'actions': ['true']}\n")
    assert [doit("arena:a", "mine"), doit("arena:a", "mine")] == [(0, False), (0, False)]


@pytest.mark.slow
def test_a_shim_is_asked_again_before_a_replay(project, tmp_path):
    version = tmp_path / "version"
    version.write_text("1.0\n")
    shim = tmp_path / "shim"
    shim.write_text(f"#!/bin/sh\ncat {version}\n")
    shim.chmod(0o755)
    project.write("targets/ex/BUILD.toml", TARGETS.replace("[worktree]", f'[worktree]\ntools = ["{shim}"]'))
    record(project)
    assert run(project)[1]
    version.write_text("2.0\n")
    assert not run(project)[1]
    assert not project.nodes["lend:a"]["cached"]


@pytest.mark.slow
def test_a_project_with_no_configuration_is_replayed_after_its_licence_changes(site):
    site.write("README.md", "```pycon\n>>> 1 + 1\n2\n```\n")
    site.write("LICENSE", "one\n")
    site.env["PYTHONPROFILEIMPORTTIME"] = "1"
    record(site)
    site.write("LICENSE", "two\n")
    assert run(site)[1]
    site.write("README.md", "```pycon\n>>> 1 + 1\n3\n```\n")
    assert run(site)[0].returncode == 1


@pytest.mark.slow
def test_a_run_that_changes_an_input_of_a_cached_pass_is_not_replayed(project):
    project.write("broken.sh", "false\n")
    record(project)
    project.append(
        "targets/ex/BUILD.toml",
        '[[artifact]]\nname = "b"\nrun = "cp broken.sh lib.sh"\nservice = "none"\nisolate = false\n',
    )
    time.sleep(0.06)
    assert run(project)[0].returncode == 0
    assert run(project)[0].returncode == 1


@pytest.mark.parametrize("recorded_run", ["had work", pytest.param("was idle", marks=pytest.mark.slow)])
def test_the_recording_holds_every_path_that_the_tracer_sees_an_idle_run_read(
    project, tmp_path, recorded_run
):
    record(project)
    recording = (project.root / RECORDING).read_bytes()
    (project.root / RECORDING).unlink()
    (logs := tmp_path / "logs").mkdir()
    tracer = Tracer(logs)
    env = dict(os.environ)
    argv = tracer.wrap([sys.executable, "-m", "arena", "run"], project.root, env)
    subprocess.run(argv, cwd=project.root, env=env, check=True, capture_output=True)
    seen = find_accesses(tracer.read())

    if recorded_run == "was idle":
        recording = (project.root / RECORDING).read_bytes()
    followed, unfollowed, listings, _ = marshal.loads(recording[32:])[1]
    recorded = {os.path.normpath(project.root / path) for path in (*followed, *unfollowed, *listings)}
    recorded |= set(map(os.path.realpath, recorded))
    listed = {os.path.realpath(project.root / path) for path in listings}

    def matters(path):
        is_scratch = any(f"/.arena/{name}" in path for name in ("memo", "history", "locks", "logs", "."))
        is_output = path.endswith("/.arena/report.json")
        is_pythons = path.startswith((*PYTHONS_OWN, "/dev/")) or re.search(r"/python[\d.]+(\.zip|/|$)", path)
        return not (is_scratch or is_output or is_pythons)

    # Below a listed directory, a missing name is known to be missing.
    needed = {path for path, access in seen.files.items() if matters(path)}
    implied = {
        path for path in needed if seen.files[path] is Access.ABSENT and os.path.dirname(path) in listed
    }
    assert len(needed) > 10
    assert needed - implied - recorded == set()
    assert set(filter(matters, seen.listings)) - listed == set()
