"""Everything that a command aims at here is a decoy or a server that the test made."""

import errno
import os
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

from arena.config.model import Expectation, ServiceSpec
from arena.process import Keeper
from arena.result import Code
from arena.run.lend import lend
from arena.run.sandbox.in_keeper import rulesets
from arena.run.sandbox.in_keeper.firewall import Firewall
from arena.run.services import Example, tcp
from tests.services.cases import get, script, web
from tests.toolchains import missing, need

pytestmark = pytest.mark.usefixtures("landlock")

CONNECTIONS = """
import os, socket, sys
def outcome(family, address, kind=socket.SOCK_STREAM):
    try:
        socket.socket(family, kind).connect(address)
        return "reached"
    except OSError:
        return "stopped"
port, path = int(sys.argv[1]), sys.argv[2]
print(outcome(socket.AF_INET, ("127.0.0.1", port)), outcome(socket.AF_INET6, ("::ffff:127.0.0.1", port)))
print(outcome(socket.AF_UNIX, path), outcome(socket.AF_UNIX, "\\0" + path))
print(outcome(socket.AF_INET, ("127.0.0.1", port), socket.SOCK_DGRAM))
os.chdir(os.environ["TMUX_TMPDIR"])
own = [socket.create_server(("127.0.0.1", 0))]
own += [socket.create_server(name, family=socket.AF_UNIX) for name in ("own", "\\0own" + path)]
print(*(outcome(server.family, server.getsockname()) for server in own))
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_it_reaches_its_own_listeners_and_none_of_the_machines(tmp_path):
    path = str(tmp_path / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as decoy,
        socket.create_server(path, family=socket.AF_UNIX),
        socket.create_server(f"\0{path}", family=socket.AF_UNIX),
    ):
        argv = (sys.executable, "-IS", "-c", CONNECTIONS, str(decoy.getsockname()[1]), path)
        example = Example(name="x", commands=(argv,), cwd=tmp_path, service="none", isolate=True)
        assert lend(example).output.split() == ["stopped"] * 5 + ["reached"] * 3
        # An IPv6 socket is left out of the control, since not every machine has one.
        unconfined = lend(attrs.evolve(example, isolate=False)).output.split()
        assert unconfined[:1] + unconfined[2:] == ["reached"] * 7


def test_a_lent_port_is_open_only_on_the_loopback():
    def address(host):
        return struct.pack("H", socket.AF_INET) + (5000).to_bytes(2) + socket.inet_aton(host)

    firewall = Firewall([5000], [])
    assert firewall.judge_address(os.getpid(), address("127.0.0.1")) == 0
    assert firewall.judge_address(os.getpid(), address("192.0.2.1")) == errno.ENETUNREACH


def test_it_writes_only_its_own_folders_and_the_result_says_what_is_not_stopped(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "notes").write_text("kept")
    before = (tmp_path / "notes").stat()
    harm = "rm notes; echo >notes; mv notes build; touch new"
    harm += "; chmod 0 notes; touch -d 2001-01-01 notes; chmod 0 build/../notes"
    rename = 'import os; os.rename("build/notes", "build/a/b")'
    copy = "mkdir build/a; ln -s ../notes build/link; cp -a notes build/link build/a; cp -p notes build"
    text = f"{harm}; set -e; {copy}; {sys.executable} -ISc '{rename}'"
    result = lend(script(text, "none", cwd=tmp_path, isolate=True, writable=(tmp_path / "build",)))
    assert (result.passed, result.facts["sandbox"]) == (True, "landlock")
    assert sorted(os.listdir(tmp_path)) == ["build", "notes"]
    assert [(tmp_path / name).read_text() for name in ("notes", "build/a/b")] == ["kept", "kept"]
    assert (tmp_path / "notes").stat().st_ctime_ns == before.st_ctime_ns
    assert "cannot stop them from listening" in result.findings[0].message


def test_it_cannot_signal_a_process_outside_or_else_the_result_says_so(tmp_path):
    with Keeper() as users:
        decoy = users.spawn(["sleep", "600"], cwd=tmp_path, env=os.environ)
        result = lend(script(f"kill -0 {decoy.pid}", "none", isolate=True))
    is_unstopped = rulesets.abi_version() < rulesets.ABI_WITH_SCOPES
    assert (result.passed, "signalling" in result.findings[0].message) == (is_unstopped, is_unstopped)


def test_tmux_is_lent_with_working_panes():
    need("tmux")
    expect = (Expectation(shows="42"),)
    text = "tmux new-session -d 'expr 6 \\* 7; cat'"
    assert lend(script(text, "tmux", proof="witness", isolate=True, expect=expect)).passed


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("{one} && {two}", None),
        ("{one} && {one}", Code.NO_CONTACT),
        ("{one} && ({two} || true)", Code.FAILS_OPEN),
    ],
)
def test_servers_on_fixed_ports_get_their_controls(text, code):
    one, two = free_port(), free_port()
    result = lend(
        script(text.format(one=get("/", one), two=get("/", two)), [web("one", one), web("two", two)])
    )
    assert result.code is code, result


def test_a_port_that_is_in_use_is_not_lent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        port = decoy.getsockname()[1]
        result = lend(script(get("/", port), web(port=port)))
    assert result.code is Code.NO_ISOLATION
    assert f"port {port} cannot be lent (Address already in use)" in result.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "write", "query"),
    [
        ("postgres", "psql -c 'create table mine as select {number}'", "table mine"),
        ("redis", "redis-cli -p {port} rpush mine {number}", "lrange mine 0 -1"),
    ],
)
def test_lends_take_turns_with_a_databases_port(kind, write, query):
    if not tcp.KINDS[kind].tool.find():
        missing(kind)
    port = free_port()
    service = tcp.KINDS[kind].service(ServiceSpec(name=kind, port=port))

    def lend_one(number):
        expect = (Expectation(query=query, answers=str(number)),)
        return lend(script(write.format(number=number, port=port), service, expect=expect))

    with ThreadPoolExecutor(2) as pool:
        assert [result.reason for result in pool.map(lend_one, range(2)) if not result.passed] == []
