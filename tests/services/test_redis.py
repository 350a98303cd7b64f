import io
import shlex

import pytest

from arena.config.model import Expectation, ServiceSpec
from arena.result import Code
from arena.run.lend import lend, save_template
from arena.run.services import Example
from arena.run.services.tcp.redis_protocol import ErrorReply, read_value
from tests.services.cases import script

OFFERS = ["HELLO 3", "CLIENT MAINT_NOTIFICATIONS ON", "CLIENT SETINFO LIB-NAME ioredis", "SELECT 1", "info"]


def session(*commands):
    """Fails if there is no server, and sends them on one connection."""
    return f"redis-cli select 0 && printf '%s\\n' {shlex.join(commands)} | redis-cli"


def raw(data):
    """Sends bytes, and leaves without reading the reply."""
    return shlex.join(["bash", "-c", 'printf "$0" >/dev/tcp/127.0.0.1/6379', data])


@pytest.mark.parametrize(
    ("text", "code", "says"),
    [
        (session(*OFFERS), Code.NO_CONTACT, "redis saw no command"),
        (session(*OFFERS, "get a"), None, "1 command"),
        (session("info"), None, "1 command"),
        (session("select 99", "get a"), Code.SERVER_ERROR, '"select 99": ERR DB index'),
        (session("set a x", "multi", "incr a", "exec"), Code.SERVER_ERROR, '"exec": ERR value is not an'),
        (session("get", "config resetstat"), Code.SERVER_ERROR, '"get": ERR wrong number'),
        (session("set a '-ERR only text'", "get a"), None, "2 commands"),
        (session(f"evalsha {'0' * 40} 0"), Code.SERVER_ERROR, "NOSCRIPT"),
        (session(f"evalsha {'0' * 40} 0", "eval 'return 1' 0"), None, "2 commands"),
        (session("config set requirepass secret"), None, "1 command"),
        (raw(r"set a 1\r\nlpush a 2\r\nget a\r\n"), Code.SERVER_ERROR, '"lpush a 2": WRONGTYPE'),
        (session("auth anything", "auth default other", "get a"), None, "1 command"),
        (session("config set requirepass secret", "auth wrong"), Code.SERVER_ERROR, "WRONGPASS"),
        ("redis-cli set a 1 && redis-cli --bigkeys", None, "commands witnessed"),
        (session("readonly", "get a"), Code.SERVER_ERROR, '"readonly": ERR'),
        (raw(r"client reply skip\r\nset a 1\r\nlpush a 2\r\n"), Code.SERVER_ERROR, '"lpush a 2": WRONGTYPE'),
        (raw(r"client reply off\r\nset a 1\r\nclient reply on\r\nget\r\n"), Code.SERVER_ERROR, '"get": ERR'),
        (raw(r"client reply off\r\nset a 1\r\nlpush a 2\r\n"), Code.SERVER_ERROR, "WRONGTYPE, in a reply"),
        (raw(r"client reply off\r\nset a 1\r\n"), None, "1 command"),
        (raw(r"ping\r\n*x\r\n"), Code.SERVER_ERROR, "Protocol error"),
        (raw(r"hello 3\r\nsubscribe a b\r\ngett a\r\n"), Code.SERVER_ERROR, '"gett a": ERR unknown'),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_the_forwarder_tells_handshakes_commands_and_errors_apart(redis, text, code, says):
    result = lend(script(text, redis))
    assert result.code is code, result
    assert says in result.reason


def test_a_large_value_goes_through_whole_and_is_not_kept(redis):
    text = "head -c 20000000 /dev/zero | redis-cli -x set a && test $(redis-cli get a | wc -c) = 20000001"
    result = lend(script(text, redis))
    assert result.passed, result
    assert len(result.commands[0]) <= 500


def test_a_client_that_is_left_waiting_does_not_hold_up_the_verdict(redis):
    text = (
        "redis-cli ping || exit; redis-cli blpop a 0 & until redis-cli client list | grep blpop; do :; done"
    )
    assert lend(script(text, redis)).passed


def test_a_client_that_reconnects_for_ever_is_let_in_and_loses_its_command(redis):
    text = "until redis-cli select 0; do :; done; redis-cli get a"
    assert lend(script(text, redis)).passed


def test_a_client_that_checks_readiness_is_told_that_the_server_is_withheld(redis):
    text = f"until redis-cli select 0; do :; done; {session('select 0', 'info')}; exit 0"
    assert "ERR the server is withheld" in lend(script(text, redis)).output


def test_each_lend_starts_from_what_the_setup_left(redis, tmp_path):
    spec = ServiceSpec(name="cache", setup=(("redis-cli", "set", "visits", "41"),))
    save_template(redis.declare(spec, None), Example(name="x", cwd=tmp_path), tmp_path / "template")
    expect = (Expectation(query="get visits", answers="42"),)
    example = script("redis-cli incr visits", redis.declare(spec, tmp_path / "template"), expect=expect)
    assert [lend(example).commands for _ in range(2) if lend(example).passed] == [("incr visits",)] * 2


def test_settings_and_what_the_setup_configures_hold_in_each_lend(redis, tmp_path):
    configure = "redis-cli config set maxmemory-policy allkeys-lru appendonly yes requirepass 'a b'"
    spec = ServiceSpec(
        name="cache",
        settings={"databases": ("3",), "notify-keyspace-events": ("",)},
        setup=(("redis-cli", "set", "a", "1"), tuple(shlex.split(configure))),
    )
    save_template(redis.declare(spec, None), Example(name="x", cwd=tmp_path), tmp_path / "template")
    expect = (
        Expectation(query="config get databases", answers="databases\n3"),
        Expectation(query="config get maxmemory-policy", answers="maxmemory-policy\nallkeys-lru"),
        Expectation(query="get a", answers="2"),
    )
    cache = redis.declare(spec, tmp_path / "template")
    result = lend(script("redis-cli -a 'a b' incr a", cache, expect=expect))
    assert result.passed, result
    assert "NOAUTH" in lend(script("redis-cli incr a", cache)).reason


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b"$5\r\na\r\nbc\r\n", "a\r\nbc"),
        (b"*3\r\n$-1\r\n*-1\r\n:4\r\n", ["", [], "4"]),
        (b"|1\r\n+ttl\r\n:3\r\n%1\r\n+a\r\n~1\r\n#t\r\n", ["a", ["t"]]),
        (b"!3\r\nERR\r\n", ErrorReply("ERR")),
    ],
)
def test_a_value_is_read_to_its_end_and_no_further(data, value):
    stream = io.BytesIO(data + b"next")
    assert (found := read_value(stream), type(found), stream.read()) == (value, type(value), b"next")
