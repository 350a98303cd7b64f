"""Everything that an isolated command aims at here is a decoy that the test made."""

import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from arena.process import Keeper, run
from arena.run.sandbox import Policy
from arena.run.sandbox.in_keeper.rulesets import abi_version
from arena.run.sandbox.namespaces import NamespaceSandbox
from tests.process.watching import alive, eventually
from tests.toolchains import need, need_isolation

CONNECT = "import socket, sys; socket.socket({}).connect({!r})"


@pytest.fixture(autouse=True, scope="module")
def isolation():
    need_isolation()


@pytest.fixture
def confined():
    with Keeper() as keeper:
        yield keeper, isolate(keeper)


@pytest.fixture
def keeper(confined):
    return confined[0]


@pytest.fixture
def sandbox(confined):
    return confined[1]


@pytest.fixture
def elsewhere():
    """A folder outside those that isolation replaces."""
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent, prefix=".") as folder:
        yield Path(folder)


def isolate(keeper, **policy):
    return NamespaceSandbox(keeper, Policy(**policy))


def sh(keeper, script, cwd=Path("/"), **settings):
    return run(["sh", "-ec", script], cwd=cwd, deadline=60, keeper=keeper, **settings)


def connects(keeper, family, address):
    argv = [sys.executable, "-IS", "-c", CONNECT.format(int(family), address)]
    return run(argv, cwd=Path("/"), deadline=60, keeper=keeper).ok


def test_it_has_a_loopback_of_its_own_and_no_other_network(keeper, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as decoy, sandbox.make_socket(socket.AF_INET) as own:
        address = decoy.getsockname()
        assert connects(None, socket.AF_INET, address)
        assert not connects(keeper, socket.AF_INET, address)
        own.bind(address)
        own.listen()
        assert connects(keeper, socket.AF_INET, address)
    assert sh(keeper, "tail -n +2 /proc/net/route").stdout == b""


@pytest.mark.parametrize("place", ["tmp_path", "elsewhere"])
@pytest.mark.parametrize("is_worktree", [False, True])
def test_a_socket_file_of_the_users_cannot_be_reached_even_in_the_project(place, is_worktree, request):
    folder = request.getfixturevalue(place)
    policy = {"worktree": folder} if is_worktree else {"writable": [folder]}
    with socket.socket(socket.AF_UNIX) as decoy, Keeper() as keeper:
        decoy.bind(path := str(folder / "s"))
        decoy.listen()
        isolate(keeper, **policy)
        assert connects(None, socket.AF_UNIX, path)
        assert not connects(keeper, socket.AF_UNIX, path)


@pytest.mark.parametrize("place", ["tmp_path", "elsewhere"])
def test_it_writes_only_its_own_folders(place, request):
    project = request.getfixturevalue(place)
    (project / "build").mkdir()
    (project / "precious").write_text("kept")
    with Keeper() as keeper:
        before = keeper.make_folder(project)
        isolate(keeper, readable=[project], writable=[project / "build"])
        after = keeper.make_folder(project)
        assert sh(keeper, f"cp precious build; cp precious {before}; cp precious {after}", project).ok
        assert (before / "precious").exists()
        for harm in ("rm precious", ": >precious", "touch new", "chmod 0 precious"):
            assert "Read-only file system" in sh(keeper, harm, project).output
    assert sorted(path.name for path in project.rglob("*")) == ["build", "precious", "precious"]
    assert (project / "precious").read_text() == "kept"


def test_temporary_folders_are_fresh_and_leave_nothing(keeper, tmp_path):
    (tmp_path / "hidden").touch()
    assert sh(keeper, f"test ! -e {tmp_path}/hidden; mkdir -p {tmp_path}; touch {tmp_path}/made").ok
    assert sh(keeper, "for d in /tmp /var/tmp /run /dev/shm; do mktemp -p $d; done; mktemp").ok
    assert os.listdir(tmp_path) == ["hidden"]


def test_a_reset_empties_them_and_keeps_what_was_shared(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "file").touch()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    with Keeper() as keeper:
        sandbox = isolate(keeper, readable=[tmp_path])
        sandbox.link(Path("/run/a/link"), tmp_path / "file")
        script = "mkdir /tmp/once $TMPDIR/once; cat /run/a/link"
        assert [sh(keeper, script).ok for _ in range(2)] == [True, False]
        sandbox.reset()
        assert sh(keeper, script).ok


def test_a_prefix_on_path_and_a_project_behind_a_link_are_bound_back(tmp_path, monkeypatch):
    for folder in ("prefix/bin", "real"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "prefix/data").write_text("of the prefix")
    (tmp_path / "prefix/bin/tool").write_text('#!/bin/sh\ncat "${0%/*}/../data"')
    (tmp_path / "prefix/bin/tool").chmod(0o755)
    (tmp_path / "link").symlink_to("real")
    monkeypatch.setenv("PATH", f"{tmp_path}/prefix/bin:{os.environ['PATH']}")
    with Keeper() as keeper:
        isolate(keeper, readable=[tmp_path / "link"])
        assert sh(keeper, "tool", tmp_path / "link").stdout == b"of the prefix"


def test_a_project_that_is_the_temporary_folder_itself_can_be_read(tmp_path, monkeypatch):
    (tmp_path / "example").write_text("text")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Keeper() as keeper:
        isolate(keeper, readable=[tmp_path])
        assert sh(keeper, "mktemp >/dev/null; cat example", tmp_path).stdout == b"text"
    assert os.listdir(tmp_path) == ["example"]


@pytest.mark.parametrize("own_pids", [True, False])
def test_a_process_outside_is_out_of_reach(own_pids):
    with Keeper() as users, Keeper() as keeper:
        decoy = users.spawn(["sleep", "600"], cwd=Path("/"), env=os.environ)
        isolate(keeper, own_pids=own_pids)
        assert sh(keeper, f"test -e /proc/{decoy.pid}/cmdline").ok != own_pids
        assert sh(keeper, f"kill -0 {decoy.pid}").ok == (not own_pids and abi_version() < 6)


def test_a_sweep_ends_daemons_and_the_keeper_goes_on(keeper):
    assert sh(keeper, "setsid sleep 600 &").ok
    (daemon,) = keeper.descendants()
    keeper.sweep()
    assert (keeper.descendants(), alive(daemon)) == ([], False)
    assert sh(keeper, "setsid sleep 600 &").ok
    (daemon,) = keeper.descendants()
    keeper.stop()
    assert not alive(daemon)


def test_killing_the_keeper_itself_ends_its_processes():
    with Keeper() as keeper:
        isolate(keeper)
        child = keeper.spawn(["sleep", "600"], cwd=Path("/"), env=os.environ)
        os.kill(int(Path(f"/proc/{child.pid}/stat").read_text().split()[3]), 9)
        eventually(lambda: not alive(child.pid))


def test_there_are_terminals_but_no_disks_and_no_right_to_mount(keeper):
    assert sh(keeper, "find /dev -type b; test ! -w /proc/sys/kernel/panic").output == ""
    assert sh(keeper, f"{sys.executable} -ISc 'import os; print(os.ttyname(os.openpty()[1]))'").ok
    effective = sh(keeper, "grep CapEff /proc/self/status").stdout.split()[1]
    assert not int(effective, 16) >> 21 & 1


def test_a_tracer_works(keeper):
    need("strace")
    assert "/etc/passwd" in sh(keeper, "strace -f -e trace=openat cat /etc/passwd >/dev/null").output


def test_an_overlay_leaves_its_template_alone(keeper, sandbox, tmp_path):
    (template := tmp_path / "a,b:c").mkdir()
    (template / "file").write_text("one ")
    sandbox.copy_folder(template, Path("/run/copy"))
    assert sh(keeper, "printf two >>file; cat file", Path("/run/copy")).stdout == b"one two"
    assert (template / "file").read_text() == "one "


def test_a_program_that_refuses_root_can_be_started(keeper, tmp_path):
    folder = keeper.make_folder(tmp_path)
    assert int(sh(keeper, "touch made; id -u", folder, not_root=True).stdout) != 0


@pytest.mark.parametrize("place", ["tmp_path", "elsewhere"])
def test_changes_to_the_worktree_vanish_but_those_to_a_writable_folder_in_it_last(place, request):
    project = request.getfixturevalue(place)
    (project / "build").mkdir()
    (project / "notes").write_text("kept")
    (project / "stale").write_text("old")
    with Keeper() as keeper:
        policy = {"readable": [project / "notes"], "writable": [project / "build"]}
        sandbox = isolate(keeper, worktree=project, hidden=[project / "stale"], **policy)
        script = "mkdir once; printf ' more' >>notes; cat notes stale; cp notes build; rm notes"
        assert sh(keeper, script, project).stdout == b"kept more"
        assert not sh(keeper, script, project).ok
        sandbox.reset()
        assert sh(keeper, script, project).stdout == b"kept more"
    assert sorted(os.listdir(project)) == ["build", "notes", "stale"]
    assert [(project / name).read_text() for name in ("notes", "build/notes")] == ["kept", "kept more"]
