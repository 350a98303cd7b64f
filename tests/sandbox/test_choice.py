"""Which sandbox a lend gets, and what holds in each of them."""

import os
import subprocess
import sys

import pytest

from arena.result import Code, Status
from arena.run.lend import lend
from arena.run.sandbox import SandboxRefused, choice, self_test
from arena.run.sandbox.landlock import LandlockSandbox
from arena.run.sandbox.namespaces import NamespaceSandbox
from arena.run.sandbox.none import NoSandbox
from tests.services.cases import script
from tests.toolchains import need, need_isolation

LEND = """
from pathlib import Path
from arena.lend import Example, lend
commands = (("sh", "-c", "id -u; ! touch made 2>/dev/null"),)
result = lend(Example(name="x", commands=commands, cwd=Path(), service="none", isolate=True))
print(result.status, result.facts.get("sandbox"), result.output.strip() or result.reason)
"""
# This limit belongs to the user namespace that the test has just made.
REFUSE_NAMESPACES = "open('/proc/sys/user/max_user_namespaces', 'wb', 0).write(b'0')"


def in_user_namespace(mapping, code, cwd):
    need_isolation()
    argv = [need("unshare"), *mapping, sys.executable, "-c", code]
    return subprocess.run(argv, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_an_ordinary_user_gets_namespaces(tmp_path):
    mapping = ["--map-user=1000", "--map-group=1000"]
    assert in_user_namespace(mapping, LEND, tmp_path) == "passed namespaces 1000\n"


def test_where_namespaces_are_refused_landlock_is_used(tmp_path):
    need_isolation(LandlockSandbox)
    assert in_user_namespace(["--map-root-user"], REFUSE_NAMESPACES + LEND, tmp_path) == "passed landlock 0\n"


def test_a_worktree_that_holds_a_mount_cannot_be_overlaid_and_is_copied(site):
    need_isolation()
    site.write("targets/a/BUILD.toml", '[[artifact]]\nname = "a"\nservice = "none"\nrun = "touch made"\n')
    site.write("targets/a/data.txt", "")
    script = f"mkdir targets/a/volume; mount -t tmpfs none targets/a/volume && {sys.executable} -m arena run"
    subprocess.run(
        [need("unshare"), "--map-root-user", "--mount", "sh", "-c", script], cwd=site.root, check=True
    )
    assert site.nodes["lend:a"]["sandbox"] == "namespaces"
    assert not (site.root / "targets/a/made").exists()


def test_an_arena_inside_a_sandbox_inherits_it(each_sandbox, tmp_path):
    (tmp_path / "inner.py").write_text(LEND)
    result = lend(
        script(f"TMPDIR=$TMUX_TMPDIR {sys.executable} inner.py", "none", cwd=tmp_path, isolate=True)
    )
    assert result.output == f"passed {each_sandbox} {os.getuid()}\n"


def test_with_no_working_sandbox_nothing_runs_and_the_way_out_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "_refusals", {NamespaceSandbox: "run sysctl", LandlockSandbox: "too old"})
    result = lend(script("touch ran", "none", cwd=tmp_path, isolate=True))
    assert (result.status, result.code) == (Status.FAILED, Code.NO_ISOLATION)
    assert "run sysctl; too old" in result.reason
    assert "--no-isolate (isolate=0 for doit)" in result.reason
    assert os.listdir(tmp_path) == []


def test_the_self_test_catches_a_sandbox_that_lets_a_write_through(tmp_path):
    with pytest.raises(SandboxRefused, match="did not stop a planted write"):
        self_test.prove(lambda keeper, policy: NoSandbox(), tmp_path)
    assert os.listdir(tmp_path) == []


def test_the_self_test_catches_a_sandbox_that_lets_a_connection_through(tmp_path):
    def stop_only_writes(keeper, policy):
        for name in ("outside", "worktree"):
            (policy.worktree.parent / name).rmdir()
        return NoSandbox()

    with pytest.raises(SandboxRefused, match="did not stop a planted connection"):
        self_test.prove(stop_only_writes, tmp_path)


def test_scratch_space_on_disk_is_limited(each_sandbox, monkeypatch):
    monkeypatch.setenv("ARENA_SCRATCH_MIB", "1")
    text = 'head -c 2000000 /dev/zero >"$TMUX_TMPDIR/big"; sleep 600'
    result = lend(script(text, "none", isolate=True))
    assert result.code is Code.OUTPUT_LIMIT
    assert "scratch space is limited to 1 MiB" in result.reason


def test_scratch_space_in_memory_is_limited(tmp_path, monkeypatch):
    need_isolation()
    monkeypatch.setenv("ARENA_SCRATCH_MIB", "1")
    text = "set -e; head -c 600000 /dev/zero >/tmp/one; echo fits; head -c 600000 /dev/zero >two"
    result = lend(script(text, "none", cwd=tmp_path, worktree=tmp_path, isolate=True))
    assert result.output.startswith("fits\n")
    assert "scratch space is limited to 1 MiB" in result.reason


def test_a_second_tmux_server_is_seen_on_the_sandboxs_network(each_sandbox):
    need("tmux")
    text = 'tmux new-session -d cat && tmux -S "$HOME/own" new-session -d cat'
    assert lend(script(text, "tmux", proof="witness", isolate=True)).code is Code.STRAY_SERVER
