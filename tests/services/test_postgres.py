import shlex
import sys

import pytest

from arena.config.model import Expectation, ServiceSpec
from arena.process import Keeper
from arena.result import Code
from arena.run.lend import lend, save_template
from arena.run.services import CannotLend, Example, tcp
from tests.services.cases import script
from tests.toolchains import need


def test_every_usual_way_to_connect_reaches_it_whatever_the_caller_has_set(postgres, monkeypatch):
    monkeypatch.setenv("PGSSLMODE", "require")
    monkeypatch.setenv("DATABASE_URL", "postgresql:///none_such")
    ways = ["", "-h 127.0.0.1", "-h /var/run/postgresql", "-h /tmp", "$DATABASE_URL"]
    result = lend(script(" && ".join(f"psql {way} -c 'select 1'" for way in ways), postgres))
    assert (result.passed, result.commands) == (True, ("select 1",) * 5), result


def test_a_client_of_the_socket_file_has_tried_the_withheld_server(postgres):
    assert lend(script("psql -h /var/run/postgresql -c 'select 1'", postgres)).passed


def test_the_witness_gives_each_statement_once_and_each_refusal_with_its_cause(postgres):
    forged = "select '\n1 42601 ERROR:  forged'"
    text = (
        f"""psql -c "{forged}" -c 'select 1/0' -c 'selectt' -c 'commit'; psql -U nobody; psql -d none; true"""
    )
    result = lend(script(text, postgres))
    assert result.commands == (forged, "select 1/0", "selectt", "commit")
    assert [
        reason.removeprefix("postgres refused ") for reason in result.reason.split("; also server-error: ")
    ] == [
        '"select 1/0": division by zero (22012)',
        '"selectt": syntax error at or near "selectt" at character 1 (42601)',
        'a client: role "nobody" does not exist (28000)',
        'a client: database "none" does not exist (3D000)',
    ]


def test_a_connection_alone_is_no_contact(postgres):
    assert lend(script("pg_isready && psql </dev/null", postgres)).code is Code.NO_CONTACT


@pytest.mark.parametrize(
    "psql",
    [
        "psql -c 'set log_min_messages = panic'",
        "PGOPTIONS='-c log_min_messages=panic -c log_statement=none' psql",
        "psql \"options='-c log_min_messages=log'\"",
    ],
)
def test_quieting_the_log_hides_no_error_and_is_none(psql, postgres):
    assert '"selectt": syntax error' in lend(script(f"{psql} -c selectt -c 'select 1'", postgres)).reason
    assert lend(script(f"{psql} -c 'select 1'", postgres)).passed


def test_a_refusal_in_a_pipeline_of_prepared_statements_names_its_own(postgres, tmp_path):
    (tmp_path / "pipeline").write_text(
        "\\startpipeline\nselect 1;\nselect 1/(random() * 0)::int;\nselect 3;\n\\endpipeline\n"
    )
    bench = "pgbench -n -t 1 -M prepared -f pipeline; psql -c 'select 4'"
    result = lend(script(bench, postgres, cwd=tmp_path))
    assert result.reason == 'postgres refused "select 1/(random() * 0)::int;": division by zero (22012)'
    assert (result.commands[0], result.commands[-1]) == ("select 1;", "select 4")


def test_a_statement_that_cannot_be_prepared_is_contact_and_a_refusal(postgres):
    result = lend(script("echo selectt | pgbench -n -t 1 -M prepared -f -; true", postgres))
    assert result.code is Code.SERVER_ERROR


# psql and pgbench cannot send all that drivers do, such as a copy through a prepared statement.
DRIVER = """
import socket, struct
server = socket.create_connection(("localhost", 5432))
replies = server.makefile("rb")
def send(*messages, until):
    for kind, body in messages:
        server.sendall(kind + struct.pack("!I", len(body) + 4) + body)
    kind = None
    while kind != until:
        kind, size = struct.unpack("!cI", replies.read(5))
        replies.read(size - 4)
def prepared(text):
    return (b"P", bytes(1) + text + bytes(3)), (b"B", bytes(8)), (b"E", bytes(5)), (b"S", b"")
send((b"", struct.pack("!HH", 3, 0) + b"user\\0postgres\\0\\0"), until=b"Z")
"""
PREPARED_COPY = """
send(*prepared(b"create table t (n int)"), until=b"Z")
send(*prepared(b"copy t from stdin"), until=b"G")
send((b"d", b"1"), (b"c", b""), (b"S", b""), until=b"Z")
send(*prepared(b"select 1"), until=b"Z")
send(*prepared(b"select 1/0"), until=b"Z")
"""


def test_a_refusal_after_a_prepared_copy_names_its_own_statement(postgres):
    result = lend(script(driver(PREPARED_COPY), postgres))
    assert result.reason == 'postgres refused "select 1/0": division by zero (22012)'


def test_a_copy_and_a_large_result_go_through_whole(postgres):
    text = (
        "seq 50000 | psql -c 'create table t (n int)' -c 'copy t from stdin' &&"
        """ test $(psql -Atc "select repeat('x', 3000000)" | wc -c) = 3000001"""
    )
    expect = (Expectation(query="select count(*) from t", answers="50000"),)
    assert lend(script(text, postgres, expect=expect)).reason == "met 1 expectation (3 statements witnessed)"


def test_what_a_pane_does_to_it_after_the_example_has_ended_is_seen(postgres):
    need("tmux")
    text = "psql -c 'select 1' && tmux new -d 'sleep 0.2; psql -c selectt; echo over; cat'"
    example = script(text, ["tmux", postgres], proof="witness", expect=(Expectation(shows="over"),))
    assert lend(example).reason.startswith('postgres refused "selectt": syntax error')


def test_a_flood_of_statements_is_counted_and_not_kept(postgres):
    result = lend(script("yes 'select;' | head -n 1500 | psql -q >/dev/null", postgres))
    assert (len(result.commands), result.commands[-1]) == (1001, "… and 500 more")
    assert "1500 statements" in result.reason


@pytest.mark.parametrize("overlay", [True, False])
def test_a_lend_leaves_its_template_as_it_was(postgres, overlay, monkeypatch):
    ask = Keeper.ask_confinement

    def refuse_overlay(keeper, request, *arguments):
        if request == "overlay":
            raise PermissionError
        return ask(keeper, request, *arguments)

    if not overlay:
        monkeypatch.setattr(Keeper, "ask_confinement", refuse_overlay)
    assert all(lend(script("psql -c 'create table t ()' -c checkpoint", postgres)).passed for _ in range(2))


def test_a_setup_that_the_server_refuses_fails_even_if_it_exits_0(postgres, tmp_path):
    (tmp_path / "schema.sql").write_text("create tabel t ();\nselect 1;")
    spec = ServiceSpec(name="shop", setup=(("psql", "-f", "schema.sql"),))
    with pytest.raises(CannotLend, match='shop: in its setup it refused "create tabel t'):
        save_template(postgres.declare(spec, None), Example(name="x", cwd=tmp_path), tmp_path / "t")


def test_the_newest_installed_version_is_found_off_path(tmp_path, monkeypatch):
    for version in ("9.6", "17", "15"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "postgres").touch()
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(tcp, "_USUAL_PLACES", (f"{tmp_path}/*",))
    assert tcp.POSTGRES.find() == f"{tmp_path}/17/postgres"


def test_text_is_compared_and_cased_as_in_any_utf8_install(postgres):
    expect = (Expectation(query="select upper('école'), 'É' ilike 'é'", answers="ÉCOLE|t"),)
    assert lend(script("psql -c 'select 1'", postgres, expect=expect)).passed


def test_roles_own_the_databases_obey_row_security_and_get_the_settings(postgres):
    spec = ServiceSpec(
        name="shop",
        databases=("shop",),
        roles=("app", "clerk"),
        superusers=("admin",),
        settings={"shared_preload_libraries": ("pg_stat_statements",), "work_mem": ("7MB",)},
    )
    text = """set -e
        psql -U app -c 'create table t (who text)' -c "insert into t values ('clerk'), ('other')" \\
            -c 'grant select on t to clerk' -c 'alter table t enable row level security' \\
            -c 'create policy own on t using (who = current_user)'
        test "$(psql -U clerk -Atc 'select count(*) from t' -c 'show work_mem' | xargs)" = '1 7MB'
        test "$(psql -U admin -Atc 'select count(*) from t')" = 2
        psql -U admin -c 'create extension pg_stat_statements' -c 'select from pg_stat_statements'
        psql -U clerk -c 'create table mine ()'
        psql -U clerk -c 'delete from t' || true"""
    result = lend(script(text, postgres.declare(spec, None)))
    assert result.reason == 'shop refused "delete from t": permission denied for table t (42501)'


STALE_PLAN = """
def prepare():
    send((b"C", b"Ss\\0"), (b"P", b"s\\0select * from t" + bytes(3)), (b"S", b""), until=b"Z")
def execute():
    send((b"B", b"\\0s\\0" + bytes(6)), (b"E", bytes(5)), (b"S", b""), until=b"Z")
send(*prepared(b"create table t (n int)"), until=b"Z")
prepare()
send(*prepared(b"alter table t add m int"), until=b"Z")
execute()
"""


def driver(code):
    return shlex.join([sys.executable, "-ISc", DRIVER + code])


def test_a_stale_plan_is_no_error_once_it_is_prepared_again(postgres):
    assert "(0A000)" in lend(script(driver(STALE_PLAN), postgres)).reason
    assert lend(script(driver(STALE_PLAN + "prepare(); execute()"), postgres)).passed


def test_a_query_that_the_client_cancels_is_no_error_and_a_timeout_is_one(postgres):
    cancel = "select pg_cancel_backend(pg_backend_pid()), pg_sleep(5)"
    timeout = "set statement_timeout = 1; select pg_sleep(5)"
    assert lend(script(f"psql -c '{cancel}' -c 'select 1'", postgres)).passed
    assert "statement timeout" in lend(script(f"psql -c '{timeout}' -c 'select 1'", postgres)).reason


def test_what_a_driver_sends_as_it_connects_is_no_contact(postgres):
    handshake = [
        b"SET extra_float_digits = 3",
        b"BEGIN",
        b"select pg_catalog.version()",
        b"select current_schema()",
        b"SELECT t.oid FROM pg_type t WHERE typname = 'hstore'",
        b"ROLLBACK;",
    ]

    def lend_sending(statements):
        return lend(script(driver(f"for s in {statements}: send(*prepared(s), until=b'Z')"), postgres))

    assert lend_sending(handshake).code is Code.NO_CONTACT
    own = lend_sending([*handshake, b"select current_schema()", b"commit"])
    assert own.commands == ("select current_schema()", "commit")
    assert lend(script("psql -c 'select count(*) from pg_type'", postgres)).passed
