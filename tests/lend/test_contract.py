"""What a lent server is, and what an example gets."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import pytest

from arena.config.model import Expectation
from arena.lend import lend, lent_server
from arena.process import run
from arena.result import Code, Status
from arena.run.services.tmux.client import ask
from arena.run.services.tmux.server import LONGEST_PATH
from tests.lend.cases import CASES, adapter, witnessed
from tests.toolchains import need, tmux_version

CONFORMING = CASES["conforming"][0]


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_an_adapter_gets_the_callers_environment_and_the_four_variables(monkeypatch, roots):
    for name in ("TMUX", "TMUX_PANE", "LIBTMUX_OTHER", "KEPT"):
        monkeypatch.setenv(name, "caller")
    with lent_server("go-x", env={"ADDED": "1"}) as loan:
        env = loan.env
        assert {name: env[name] for name in env if name.startswith(("LIBTMUX_", "TMUX"))} == {
            "LIBTMUX_ARENA_DESCRIPTOR": str(loan.root / "descriptor.json"),
            "LIBTMUX_ARENA_ARTIFACT": "go-x",
            "LIBTMUX_SOCKET_PATH": str(loan.socket),
            "LIBTMUX_TMUX_BIN": need("tmux"),
            "TMUX_TMPDIR": str(loan.root / "lent"),
        }
        assert (env["KEPT"], env["ADDED"], env["HOME"]) == ("caller", "1", os.environ["HOME"])
        assert env["PATH"] == f"{loan.root}/bin:{os.environ['PATH']}"
        assert {path.name: str(path.readlink()) for path in (loan.root / "bin").iterdir()} == {
            "tmux": need("tmux")
        }
        assert os.path.isdir(env["TMUX_TMPDIR"])
        assert (loan.root.parent, mode(loan.root)) == (roots, 0o700)
        assert mode(env["LIBTMUX_ARENA_DESCRIPTOR"]) == 0o600
        assert json.loads(Path(env["LIBTMUX_ARENA_DESCRIPTOR"]).read_text()) == {
            "schema": 1,
            "artifact": {"name": "go-x"},
            "tmux": {
                "executable": need("tmux"),
                "socket": str(loan.socket),
                "pid": loan.pid,
                "hold_session": "arena-hold",
            },
        }
        assert ask(loan.server, ["list-sessions", "-F", "#S #{pid}"]) == f"arena-hold {loan.pid}"


def test_a_witnessed_example_finds_an_empty_default_server_and_a_private_home(monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", "/caller")
    monkeypatch.setenv("ZDOTDIR", "/caller")
    with lent_server("x", proof="witness") as loan:
        assert loan.socket == Path(loan.env["TMUX_TMPDIR"], f"tmux-{os.getuid()}", "default")
        assert not [name for name in loan.env if name.startswith(("LIBTMUX_", "ZDOTDIR"))]
        assert ask(loan.server, ["list-sessions"]) == ""
        for env in (loan.env, loan.server.env):
            assert all(Path(env[name]).is_relative_to(loan.root) for name in ("HOME", "XDG_CONFIG_HOME"))
        assert Path(loan.server.env["TMPDIR"]).is_relative_to(loan.root)
    with lent_server("x", proof="witness", keep_home=True) as loan:
        assert (loan.env["HOME"], loan.env["XDG_CONFIG_HOME"]) == (os.environ["HOME"], "/caller")


def test_the_first_ids_are_the_examples(each_tmux):
    result = lend(witnessed("tmux new -dPF '#{session_id} #{window_id} #{pane_id} #S'"))
    assert result.output == "$0 @0 %0 0\n"


def test_the_challenge_is_fresh_and_only_the_server_has_it(monkeypatch):
    command_lines = []
    popen = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda argv, **more: command_lines.append(argv) or popen(argv, **more)
    )
    with lent_server("sh-case") as loan:
        first = loan.challenge
        assert re.fullmatch("[0-9a-f]{64}", first)
        assert ask(loan.server, ["show", "-gv", "@libtmux_arena_challenge"]) == first
        files = [path for path in loan.root.rglob("*") if path.is_file()]
        files += [Path(f"/proc/{loan.pid}/{name}") for name in ("cmdline", "environ")]
        assert not [path for path in files if first.encode() in path.read_bytes()]
        assert command_lines
        assert first not in str([command_lines, loan.env])
        stdout = run(CONFORMING.commands[0], cwd=loan.root, env=loan.env, deadline=60).stdout
        assert loan.evidence_faults(stdout) == []
        loan.replace_challenge()
        assert [fault.code for fault in loan.evidence_faults(stdout)] == [Code.WRONG_CHALLENGE]
        assert loan.server_faults() == loan.stray_faults() == []


def test_a_pass_carries_its_evidence_without_the_challenge(each_tmux):
    script = 'ask; lent new -d "echo $challenge; cat"; record'
    result = lend(adapter(script))
    assert (result.reason, result.facts["proved"]) == ("proved contact only (1 record)", "contact")
    assert result.commands[1] == 'new-session -d "echo <challenge>; cat"'
    assert set(result.panes) == {"%1"}
    assert result.seconds > 0
    assert not re.search("[0-9a-f]{64}", str(result))


def test_commands_share_one_lend_and_stop_at_the_first_failure():
    first, second = (adapter(f'ask; printf %s "$(record {source})"').commands[0] for source in "ab")
    assert lend(attrs.evolve(CONFORMING, commands=(first, second), sources=("a", "b"))).passed
    result = lend(attrs.evolve(CONFORMING, commands=(("false",), ("echo", "went on"))))
    assert result.reason.startswith("command 1 of 2 exited with status 1")
    assert result.output == ""


def test_commands_share_the_output_limit():
    five_mib = ("head", "-c", str(5 * 2**20), "/dev/zero")
    result = lend(attrs.evolve(CONFORMING, commands=(five_mib, five_mib)))
    assert result.code is Code.OUTPUT_LIMIT
    assert len(result.output) <= 2**16


def test_an_example_has_no_stdin():
    assert lend(adapter("ask; cat; record")).passed


def test_tmuxs_folder_does_not_hide_the_callers_program(tmp_path, monkeypatch):
    (tmp_path / "env").write_text("#!/bin/sh\necho mine; tmux new -d\n")
    (tmp_path / "env").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert lend(witnessed("", commands=(("env",),))).output == "mine\n"


@pytest.mark.parametrize("proof", ["adapter", "witness"])
def test_panes_run_the_lent_tmux_and_the_callers_shell(proof, each_tmux, monkeypatch):
    shell = {"3.2a": "zsh", "3.3a": "dash"}.get(each_tmux, "bash")
    monkeypatch.setenv("SHELL", need(shell))
    typed = "send-keys 'tmux -V; tmux display -p \"#{version}/$(basename $SHELL)\"' Enter"
    script = f"ask; lent {typed}; record" if proof == "adapter" else f"tmux new -d && tmux {typed}"
    expect = (Expectation(shows=f"tmux {each_tmux}\n{each_tmux}/{shell}", command=shell),)
    assert lend(adapter(script, proof=proof, expect=expect)).passed


def test_an_executable_of_another_name_is_still_tmux_on_path(tmp_path, monkeypatch):
    (tmp_path / "tmux-old").symlink_to(tmux_version("3.2a"))
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_TMUX", str(tmp_path / "tmux-old"))
    assert lend(witnessed("tmux new -d && tmux -V")).output == "tmux 3.2a\n"
    assert lend(adapter('ask; "$LIBTMUX_TMUX_BIN" -V; record')).output.startswith("tmux 3.2a\n")
    stray = 'gone $("$LIBTMUX_TMUX_BIN" -f /dev/null -S "$TMUX_TMPDIR/../own" new -dPF "#{pid}" true)'
    assert lend(adapter(f"ask; record; {stray}")).code is Code.STRAY_SERVER


def test_size_holds_for_every_window_and_for_the_example(each_tmux):
    script = (
        "tmux new -d && tmux neww && tmux lsw -F '#{window_width}x#{window_height}' && printenv COLUMNS LINES"
    )
    assert lend(witnessed(script, size=(132, 43))).output.split() == ["132x43", "132x43", "132", "43"]


@pytest.mark.parametrize("name", ["a space", "é: [*] #{pid} $x 'q';"])
@pytest.mark.parametrize("case", ["conforming", "witnessed-expect"])
def test_an_odd_folder_can_hold_the_root_and_the_example(name, case, roots, monkeypatch):
    (roots / name).mkdir()
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_ROOT", str(roots / name))
    result = lend(attrs.evolve(CASES[case][0], cwd=roots / name))
    assert result.passed, result


def test_eight_threads_lend_at_once():
    names = ["conforming", "refused", "witnessed", "twice"] * 4
    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(lambda name: lend(CASES[name][0]).code, names))
    assert codes == [CASES[name][1] for name in names]


def test_a_socket_path_may_have_107_bytes_and_no_more(roots, monkeypatch):
    def lend_with_socket_of(length):
        folder = roots / ("x" * (length - len(f"{roots}//arena-12345678/socket")))
        folder.mkdir()
        (link := roots / str(length)).symlink_to(folder)
        monkeypatch.setenv("TMPDIR", str(link))
        return lend(CONFORMING)

    monkeypatch.delenv("LIBTMUX_DOCS_ARENA_ROOT")
    assert lend_with_socket_of(LONGEST_PATH).passed
    result = lend_with_socket_of(LONGEST_PATH + 1)
    assert result.code is Code.ERROR
    assert f"too long to hold a socket: its path would have {LONGEST_PATH + 1} bytes" in result.reason


@pytest.mark.parametrize(
    ("name", "says"), [("missing", "No such file"), ("a,b", 'misreads a socket path with ","')]
)
def test_an_unusable_folder_is_named(name, says, roots, monkeypatch):
    (roots / "a,b").mkdir()
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_ROOT", str(roots / name))
    result = lend(CONFORMING)
    assert result.code is Code.ERROR
    assert says in result.reason
    assert str(roots / name) in result.reason


def test_a_full_disk_is_named(roots):
    private = [shutil.which("unshare") or "false", "-rm", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=4k full {roots}"
    if subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("this system allows no private mount")
    script = (
        f'{mount} && head -c 4096 /dev/zero >{roots}/fill && "$0" -m arena lend -- tmux new -d; ls {roots}'
    )
    output = subprocess.run([*private, script, sys.executable], capture_output=True, text=True).stdout
    assert output.startswith(f"FAIL error: cannot set up a server in {roots}: No space left on device")
    assert output.endswith("]\nfill\n")


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ('[ "$1" = -V ] && echo tmux 3.1c || exit 1', "it is tmux 3.1c, and a lend needs 3.2 or later"),
        ("echo no locale >&2; exit 7", "it exited with status 7: no locale"),
        ('tmux "$@"; exit', "a wrapper script must exec tmux"),
    ],
)
def test_a_tmux_that_gives_no_server_of_ours_is_an_error(script, says, tmp_path, monkeypatch):
    fake = tmp_path / "other"
    fake.write_text(f"#!/bin/sh\nPATH='{os.environ['PATH']}'\n{script}\n")
    fake.chmod(0o755)
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_TMUX", str(fake))
    result = lend(CONFORMING)
    assert result.code is Code.ERROR
    assert result.reason.endswith(says)


@pytest.mark.parametrize("variable", ["PATH", "LIBTMUX_DOCS_ARENA_TMUX"])
def test_without_tmux_a_lend_is_not_run(variable, monkeypatch):
    monkeypatch.setenv(variable, "/nowhere")
    result = lend(CONFORMING)
    assert (result.status, result.code) == (Status.NOT_RUN, Code.MISSING_TOOL)
    assert "apt install tmux" in result.reason


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"env": {"TMUX_TMPDIR": "elsewhere"}}, "env cannot set TMUX_TMPDIR"),
        ({"commands": ()}, "there is no command"),
        ({"cwd": Path("/nowhere")}, "/nowhere: the example's working folder does not exist"),
        ({"tolerates": ("(",)}, "is no regular expression"),
        ({"proof": "witness", "sources": ("a",)}, "sources need"),
        ({"expect": (Expectation(),)}, "states nothing"),
        ({"expect": (Expectation(absent=""),)}, '"absent" is empty'),
    ],
)
def test_an_unsound_example_is_refused(settings, says):
    result = lend(attrs.evolve(CONFORMING, **settings))
    assert result.code is Code.ERROR
    assert says in result.reason


def test_finding_tmux_does_not_import_libtmux():
    code = "import sys, arena.run.services.tmux, arena.cli.lend; sys.exit('libtmux' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
