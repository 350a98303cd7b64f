import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from arena.process import Keeper, KeeperGone, KeeperGroup, process_tree, run
from arena.process.keeper import _ForkServer
from tests.process.watching import alive, eventually


def spawn(keeper, script, cwd=Path("/")):
    return keeper.spawn(["sh", "-c", script], cwd=cwd, env=os.environ)


def test_closing_ends_processes_that_keep_forking_and_detaching():
    with Keeper() as keeper:
        spawn(keeper, "for n in $(seq 200); do (env -i setsid sleep 600 &); done; sleep 600")
        seen = eventually(lambda: len(found := keeper.descendants()) > 10 and found)
    assert list(filter(alive, seen)) == []


def test_a_command_finds_none_of_the_callers_variables_in_its_keeper():
    script = """
from pathlib import Path
from arena.process import run
argv = ["sh", "-c", "cat /proc/$PPID/environ"]
print(run(argv, cwd=Path("/"), env={"PATH": "/usr/bin:/bin"}, deadline=60).output)
"""
    env = {**os.environ, "DEPLOY_TOKEN": "hunter2", "LANG": "C.UTF-8"}
    seen = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert "LANG=C.UTF-8" in seen
    assert "hunter2" not in seen


def test_a_process_outlives_the_thread_that_started_it():
    with Keeper() as keeper:
        with ThreadPoolExecutor(1) as pool:
            child = pool.submit(spawn, keeper, "sleep 600").result()
        assert child.wait(0.1) is None
        child.kill(signal.SIGTERM)
        assert child.wait() == -signal.SIGTERM


def test_every_thread_that_waits_for_a_process_gets_its_status():
    with Keeper() as keeper, ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            child = spawn(keeper, "sleep 0.02; exit 3")
            assert list(pool.map(child.wait, [None] * 4)) == [3] * 4


def test_a_sweep_spares_a_family_and_other_keepers():
    with Keeper() as keeper, Keeper() as other:
        spared, doomed, foreign = (spawn(each, "sleep 600 & wait") for each in (keeper, keeper, other))
        eventually(lambda: len(keeper.descendants()) == 4)
        keeper.sweep(spare=[spared.pid])
        assert len(keeper.descendants()) == 2
        assert [child.wait(0) for child in (spared, doomed, foreign)] == [None, -signal.SIGKILL, None]


def test_a_daemon_that_has_ended_is_remembered():
    with Keeper() as keeper:
        spawn(keeper, "sleep 0.2 &")
        assert eventually(keeper.departed) == ["sleep"]


def test_a_folder_goes_with_all_it_holds_but_not_with_what_it_links_to(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "file").touch()
    with Keeper() as keeper:
        folder = keeper.make_folder(tmp_path)
        assert (
            spawn(keeper, "mkdir -p a/b; touch a/b/c; ln -s ../kept link; chmod 0 a/b a", folder).wait() == 0
        )
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "file"]


@pytest.mark.parametrize("impostor", ["folder", "link"])
def test_a_folder_that_was_swapped_is_not_removed(tmp_path, impostor):
    with Keeper() as keeper:
        folder = keeper.make_folder(tmp_path)
        moved = folder.rename(tmp_path / "moved")
        folder.mkdir() if impostor == "folder" else folder.symlink_to(moved)
        (folder / "precious").touch()
    assert (folder / "precious").exists()


def test_a_folder_stays_until_its_last_process_is_dead(tmp_path):
    with Keeper() as keeper:
        folder = keeper.make_folder(tmp_path)
        spawn(keeper, f"touch started; while [ -d {folder} ]; do :; done; : >orphaned", tmp_path)
        eventually((tmp_path / "started").exists)
    assert [path.name for path in tmp_path.iterdir()] == ["started"]


@pytest.mark.parametrize("how", ["stop", "SIGTERM"])
def test_a_stopped_keeper_interrupts_the_run_and_gives_no_exit_status(how, tmp_path):
    with Keeper() as keeper, ThreadPoolExecutor(1) as pool:
        argv = ["sh", "-c", "echo $PPID >new; mv new keeper; sleep 600"]
        running = pool.submit(run, argv, cwd=tmp_path, deadline=60, keeper=keeper)
        eventually((tmp_path / "keeper").exists)
        keeper.stop() if how == "stop" else os.kill(int((tmp_path / "keeper").read_text()), signal.SIGTERM)
        with pytest.raises(KeeperGone):
            running.result()


def test_a_closed_keeper_says_so():
    with Keeper() as keeper:
        child = spawn(keeper, "sleep 600")
    for use in (child.wait, child.kill, keeper.descendants):
        with pytest.raises(KeeperGone):
            use()


def test_a_stopped_group_ends_its_own_keepers_and_the_next_run_can_make_more(tmp_path):
    with Keeper() as earlier:
        with KeeperGroup() as group, Keeper() as keeper:
            folder, child = keeper.make_folder(tmp_path), spawn(keeper, "sleep 600")
            group.stop()
            assert (folder.exists(), alive(child.pid)) == (False, False)
            with pytest.raises(KeeperGone):
                Keeper()
        assert spawn(earlier, "exit 3").wait() == 3
    assert run(["true"], cwd=tmp_path, deadline=60).ok


def test_a_keeper_that_was_never_closed_is_gone_when_the_program_has_exited(tmp_path):
    code = "import pathlib; from arena.process import *; k = Keeper(); print(k.make_folder(pathlib.Path()))"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith(str(tmp_path))
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def fork_server(monkeypatch):
    """The process of a fork server that only this test uses, and its socket."""
    monkeypatch.setattr("arena.process.keeper._FORK_SERVER", own := _ForkServer())
    Keeper().close()
    yield own._running
    own.close()


def test_the_fork_server_ends_last_so_that_waiting_for_it_leaves_no_keeper(fork_server):
    process, requests = fork_server
    with Keeper() as keeper:
        keeper.descendants()
        keepers = process_tree.descendants(process.pid)
        requests.close()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
    assert process.wait() == 0
    assert keepers
    assert not any(map(alive, keepers))


def test_a_sent_socket_stays_open_until_it_is_received_as_macos_requires(fork_server, monkeypatch):
    process, _ = fork_server
    pairs, socketpair = [], socket.socketpair
    monkeypatch.setattr(socket, "socketpair", lambda: pairs.append(socketpair()) or pairs[-1])
    with ThreadPoolExecutor(1) as pool:
        process.send_signal(signal.SIGSTOP)
        try:
            making = pool.submit(Keeper)
            ((_, sent),) = eventually(lambda: pairs)
            assert not wait([making], 0.1).done
            assert sent.fileno() != -1
        finally:
            process.send_signal(signal.SIGCONT)
        making.result().close()
    assert sent.fileno() == -1


def test_the_scan_of_proc_agrees_with_the_kernels_list():
    with Keeper() as keeper:
        child = spawn(keeper, "sleep 600 & sleep 600 & wait")
        eventually(lambda: len(process_tree.descendants(child.pid)) == 2)
        assert sorted(process_tree._scan_children()(child.pid)) == sorted(process_tree.descendants(child.pid))


def test_a_folder_that_is_made_again_after_an_interrupt_is_removed_and_a_replaced_one_is_not(tmp_path):
    with KeeperGroup() as group, Keeper() as keeper:
        made_again = keeper.make_folder(tmp_path)
        replaced = keeper.make_folder(tmp_path)
        (tmp_path / "mine").mkdir()
        (tmp_path / "mine").replace(replaced)
        group.stop()
        (made_again / "observed").mkdir(parents=True)
    assert list(tmp_path.iterdir()) == [replaced]
