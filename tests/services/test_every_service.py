"""What holds for each service that has a port, and for several in one lend."""

import itertools
import os
import shlex
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

from arena.config.model import Expectation, ServiceSpec
from arena.result import Code, Status
from arena.run import retry_limit
from arena.run.lend import Runner, lend, mistakes
from arena.run.services import Example
from tests.services.cases import CASES, CLIENTS, case, get, script, service, web
from tests.toolchains import need


@pytest.mark.parametrize(
    ("name", "which"),
    [
        *itertools.product(["postgres", "redis", "web"], CASES),
        # It shares all of its code with Redis.
        *itertools.product(["valkey"], ["conforming", "refused-with-exit-0", "stops-the-server"]),
    ],
)
def test_each_example_gets_its_verdict(name, which, scratch, tmp_path, monkeypatch):
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_ROOT", str(tmp_path))
    example, code = case(name, which, scratch)
    result = lend(example)
    assert (result.status, result.code) == (Status.FAILED if code else Status.PASSED, code), result
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("name", ["postgres", "redis", "web"])
def test_a_refusal_that_is_meant_can_be_tolerated(name, scratch):
    example, _ = case(name, "refused-with-exit-0", scratch)
    assert lend(attrs.evolve(example, tolerates=("sett|selectt",))).passed
    assert lend(attrs.evolve(example, tolerates=("another",))).code is Code.SERVER_ERROR


@pytest.mark.parametrize("name", ["postgres", "redis"])
def test_the_temporary_folder_may_have_any_name(name, scratch, tmp_path, monkeypatch):
    example, _ = case(name, "conforming", scratch)
    (folder := tmp_path / ('é a,b:"' * 20)).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    assert lend(example).passed


@pytest.mark.parametrize("name", ["postgres", "redis", "web"])
def test_a_decoy_on_the_same_port_outside_sees_nothing(name, scratch):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        port, lent = decoy.getsockname()[1], service(name, scratch)
        template = scratch / "template" if name == "postgres" else None
        lent = web(port=port) if name == "web" else lent.declare(ServiceSpec(name=name, port=port), template)
        client = {
            "postgres": f"psql -h 127.0.0.1 -p {port} -c 'select 1'",
            "redis": f"redis-cli -p {port} flushall",
            "web": get("/", port),
        }[name]
        assert lend(script(client, lent)).passed
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()
        socket.create_connection(decoy.getsockname()).close()
        decoy.setblocking(True)
        decoy.accept()[0].close()


@pytest.mark.parametrize(
    ("name", "write", "query"),
    [
        ("postgres", "psql -c 'create table mine as select {}'", "table mine"),
        ("redis", "redis-cli rpush mine {}", "lrange mine 0 -1"),
    ],
)
def test_eight_lends_have_the_same_port_at_once_and_none_sees_anothers_data(name, write, query, scratch):
    lent, all_written = service(name, scratch), threading.Barrier(8)

    class Together(Runner):
        def run(self, attempt):
            run = super().run(attempt)
            all_written.wait(120)
            return run

    def one(number):
        expect = (Expectation(query=query, answers=str(number)),)
        return lend(script(write.format(number), lent, expect=expect), runner=Together())

    with ThreadPoolExecutor(8) as pool:
        assert [result.reason for result in pool.map(one, range(8)) if not result.passed] == []


@pytest.mark.parametrize(
    ("name", "query", "says"),
    [
        ("postgres", "select 1, 'é' union select 2, 'b' order by 1", 'answers "1|é\\n2|b", not "3"'),
        ("postgres", "table nothing", 'relation "nothing" does not exist'),
        ("redis", "echo 'two words'", 'answers "two words", not "3"'),
        ("redis", "gett a", "unknown command"),
    ],
)
def test_an_unmet_query_says_what_came_and_is_not_the_examples_own(name, query, says, scratch):
    expect = (Expectation(query=query, answers="3"),)
    result = lend(script(CLIENTS[name].good, service(name, scratch), expect=expect))
    assert (result.code, len(result.commands)) == (Code.EXPECTATION, 1)
    assert says in result.reason


@pytest.mark.parametrize(
    ("name", "more"),
    [("postgres", "-Atc 'select 42'"), ("redis", "echo 42"), ("web", f"bash -c {shlex.quote(get('/'))}")],
)
def test_keep_says_how_to_connect_from_outside(name, more, scratch):
    answers = []

    def keep(how, result):
        argv = shlex.split(how, comments=True) + shlex.split(more)
        answers.append(subprocess.run(argv, capture_output=True, text=True).stdout)

    lend(script("false", service(name, scratch)), keep=keep)
    assert answers == ["hello\n" if name == "web" else "42\n"]


@pytest.mark.parametrize(
    ("text", "code", "says"),
    [
        ("{one} && {two}", None, "1 connection witnessed by one, 1 connection witnessed by two"),
        ("{one} && {one}", Code.NO_CONTACT, "two saw no connection"),
        ("{one} && ({two} || true)", Code.FAILS_OPEN, "with two withheld it exited 0"),
    ],
)
def test_each_of_several_services_must_be_reached_and_needed(text, code, says):
    result = lend(script(text.format(one=get("/"), two=get("/", 81)), [web("one"), web("two", 81)]))
    assert result.code is code
    assert says in result.reason


def test_a_pass_says_so_where_no_refusal_could_have_been_seen():
    assert lend(script(get("/selectt"), web(errors=()))).reason.endswith("a refusal goes unseen)")
    assert lend(script(get("/"), web())).reason == "proved contact only (1 connection witnessed)"


def test_two_databases_and_tmux_serve_one_example(postgres, redis):
    need("tmux")
    text = "set -e; psql -c 'create table t ()'; redis-cli set a 1; tmux new-session -d -s work cat"
    expect = (
        Expectation(service="postgres", query="select count(*) from t", answers="0"),
        Expectation(service="redis", query="get a", answers="1"),
        Expectation(exists="work"),
    )
    result = lend(script(text, [postgres, redis, "tmux"], proof="witness", expect=expect))
    assert result.passed, result
    assert result.commands[:2] == ("postgres: create table t ()", "redis: set a 1")


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"service": "redis", "isolate": False}, "port 6379 would then be that of your own server"),
        ({"service": ["redis", "valkey"]}, "the same port"),
        ({"service": "redis", "expect": (Expectation(query="ping"),)}, '"query" and "answers" go together'),
        ({"service": "none", "expect": (Expectation(query="a", answers="b"),)}, "none of its services can"),
        (
            {"service": ["redis", "postgres"], "expect": (Expectation(query="a", answers="b"),)},
            "redis or postgres",
        ),
        ({"service": "redis", "expect": (Expectation(query="a", answers="b", service="x"),)}, "which to ask"),
    ],
)
def test_a_meaningless_lend_is_refused(keys, says, tmp_path):
    assert says in next(mistakes(Example(name="x", cwd=tmp_path, **keys)))


@pytest.mark.parametrize(
    ("text", "deadline", "says"),
    [
        (
            "echo starting; echo no licence >&2; exit 3",
            60,
            'status 3 before it served port 8000: "no licence"',
        ),
        ("sleep 600", 0.1, "did not serve port 8000 within 0.1 s"),
    ],
)
def test_a_server_that_does_not_start_is_an_error_with_its_log(text, deadline, says):
    result = lend(script("true", web(command=(("sh", "-c", text),), deadline=deadline)))
    assert (result.code, result.output) == (Code.ERROR, "starting\nno licence\n" if "echo" in text else "")
    assert says in result.reason


def test_a_missing_server_is_not_run_and_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("arena.run.services.tcp._USUAL_PLACES", ())
    for name in ("postgres", "redis", "valkey"):
        result = lend(script("true", name))
        assert (result.status, result.code) == (Status.NOT_RUN, Code.MISSING_TOOL)
        assert f"apt-get install {name}" in result.reason


@pytest.mark.parametrize(("lent", "contact"), [("none", "true"), ("tmux", "tmux new-session -d cat")])
def test_any_service_can_be_isolated(lent, contact, tmp_path):
    need(contact.split()[0])
    example = script(f"touch made && {contact}", lent, cwd=tmp_path, proof="witness", isolate=True)
    assert "it is isolated" in lend(example).reason
    assert os.listdir(tmp_path) == []
    assert lend(attrs.evolve(example, writable=(tmp_path,))).passed
    assert os.listdir(tmp_path) == ["made"]


def test_a_compilers_cache_outlasts_an_isolated_lend(tmp_path):
    text = 'mkdir -p "$(go env GOCACHE)" && touch "$(go env GOCACHE)/kept"'
    need("go")
    assert lend(script(text, "none", isolate=True, caches=tmp_path / "caches")).passed
    assert (tmp_path / "caches/go-build/kept").exists()


def test_an_ordinary_user_lends_both_databases_with_no_project(postgres, redis, tmp_path):
    as_user = [need("unshare"), "--map-user=65534", "--map-group=65534"]
    flags = ["--service", "postgres", "--service", "redis", "--stdout", "65534"]
    text = "id -u && psql -c 'select 1' && redis-cli ping"
    argv = [*as_user, sys.executable, "-m", "arena", "lend", *flags, "--", "sh", "-c", text]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert "The server saw:\n  postgres: select 1\n  redis: ping\nPASS" in done.stdout


@pytest.mark.parametrize("name", ["postgres", "redis", "web"])
def test_a_control_that_keeps_retrying_is_stopped_and_the_result_says_so(name, scratch, monkeypatch):
    monkeypatch.setattr(retry_limit, "_MIN_SECONDS", 0.01)
    text = f"until {CLIENTS[name].good}; do sleep 0.01; done"
    result = lend(script(text, service(name, scratch)))
    assert result.passed, result
    assert result.reason.endswith(f"the control was stopped while it still retried {name}")


@pytest.mark.parametrize(
    "without_server",
    [
        pytest.param("for n in 1 2 3 4 5 6; do {good}; done; sleep 0.6", id="gives up, and exits 0 late"),
        pytest.param("for n in 1 2 3; do sleep 0.2; {good}; done; true", id="retries too seldom"),
    ],
)
def test_a_control_that_is_not_retrying_is_left_to_fail_open(without_server, monkeypatch):
    monkeypatch.setattr(retry_limit, "_MIN_SECONDS", 0.4)
    monkeypatch.setattr(retry_limit, "_TIMES_THE_REAL_RUN", 0)
    good = "bash -c 'exec 3<>/dev/tcp/127.0.0.1/8000'"
    text = f"{get('/')} && exit; {without_server.format(good=good)}"
    assert lend(script(text, web())).code is Code.FAILS_OPEN


def test_a_refusal_that_is_logged_in_two_pieces_is_seen():
    class AskingInBetween(Runner):
        def run(self, attempt):
            with attempt.leases["web"].log.open("a", buffering=1) as log:
                for piece in ("40", "4 /late\n"):
                    print(piece, end="", file=log, flush=True)
                    attempt.leases["web"].so_far()
            return super().run(attempt)

    result = lend(script("true", web()), runner=AskingInBetween())
    assert "404 /late" in result.reason
