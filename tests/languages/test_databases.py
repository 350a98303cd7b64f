"""SQL and Redis blocks, on real lent servers, and YAML."""

import pytest

from arena.judge.status import judge
from arena.languages.redis.worker import NIL, Value, format_value
from arena.languages.sql.statements import split_statements
from arena.run.page.planning import check_syntax
from tests.blocks.making import block
from tests.languages.pages import Case, check_page, configure
from tests.toolchains import need, need_isolation

PETS = " name | age\n------+-----\n Rex  |   3\n(1 row)"
SQL = [
    Case("ran", "CREATE TABLE pets (name text, age int);\nINSERT INTO pets VALUES ('Rex', 3)"),
    Case("matched", "SELECT * FROM pets;", output=PETS),
    Case("matched", "SELECT * FROM pets;", output="| name | age |\n|---|---|\n| Rex | 3 |"),
    Case("failed", "SELECT * FROM pets;", "output differs", output=PETS.replace("3", "4")),
    Case("failed", "SELECT * FROM pets;", "output differs", output=PETS.replace("1 row", "2 rows")),
    Case("failed", "INSERT INTO pets VALUES ('Tom', 1);\nSELECT nickname FROM pets;", '"nickname"'),
    Case("failed", "BEGIN;\nDELETE FROM pets;\nSELEC 1;\nCOMMIT;", "syntax error"),
    Case("matched", "SELECT count(*) FROM pets;", output="count\n-----\n1"),
    Case("failed", "SELECT * FROM owners;", "needs-setup"),
    Case("failed", "CREATE TABLE toys (a int);\nSELECT 1 / 0;", "division by zero"),
    Case("blocked", "SELECT * FROM toys;"),
    Case("ran", "CREATE INDEX CONCURRENTLY ON pets (name);\nVACUUM pets;"),
    Case("ran", "DO $$ BEGIN RAISE NOTICE 'a; b'; END $$;"),
    Case("ran", "CREATE TABLE n (a int);\nCOPY n FROM STDIN;\n1\n2\n\\.\nSELECT * FROM n;"),
    Case("unchecked", "COPY n FROM STDIN;", "data"),
    Case("unchecked", "SELECT ... FROM pets;", "placeholder"),
    Case("unchecked", "SELECT * FROM pets WHERE age = $1;", "placeholder"),
    Case("unchecked", "WHERE age > 3", "fragment"),
    Case("unchecked", "\\! touch mark", "starts a program"),
    Case("failed", "SELECT 'open;", "lacks the end of '"),
    Case("matched", f"shop=# SELECT *\nshop-#   FROM pets;\n{PETS}\n\nshop=# DELETE FROM n;\nDELETE 2"),
    Case("failed", "shop=# DELETE FROM n;\nDELETE 2", "output differs"),
    Case("matched", 'shop=> SELECT nope;\nERROR:  column "nope" does not exist\nshop=> \\echo on\non'),
    Case("matched", 'shop=> SELECT no;\nERROR:  column "no" does not exist\nLINE 1: SELECT no;\n  ^'),
    Case("failed", "shop=> SELECT nope;\nERROR:  permission denied"),
    Case("matched", "/* a /* b */ c */ SELECT ARRAY[2, 1] AS a;", output=" a\n---\n {2,1}"),
    Case("failed", "SELECT ARRAY[2, 1] AS a;", "output differs", output=" a\n---\n {1,2}"),
    Case("failed", "VALUES (1), (NULL), (2);", "output differs", output=" column1\n---\n 1\n 2"),
    Case("matched", "VALUES (1), (NULL), (2);", output=" column1\n---\n 1\n\n 2"),
    Case("failed", "shop=# \\d nowhere", "Did not find"),
]
REDIS = [
    Case("matched", 'redis> SET a "é b"\nOK\nredis> GET a\n"\\xc3\\xa9 b"\nredis> GET b\n(nil)'),
    Case(
        "matched", '127.0.0.1:6379> RPUSH l x y\n(integer) 2\n127.0.0.1:6379> LRANGE l 0 -1\n1) "x"\n2) "y"'
    ),
    Case("failed", "> EXISTS l\n(integer) 3", "output differs"),
    Case("matched", "redis> INCR a\n(error) ERR value is not an integer or out of range"),
    Case("failed", "redis> INCR a", "not an integer"),
    Case("failed", "redis> GTE a\nOK", "unknown command"),
    Case("matched", 'redis> BLPOP l 0\n1) "l"\n2) "x"\nredis> BLPOP none 600\n(nil)'),
    Case("partly-ran", 'redis> BLPOP none 0\n1) "none"\n2) "x"', "another client"),
    Case("matched", "redis> MULTI\nOK\nredis(TX)> INCR n\nQUEUED\nredis(TX)> EXEC\n1) (integer) 1"),
    Case("unchecked", "redis> SUBSCRIBE news", "never returns"),
    Case("unchecked", "SET <key> <value>", "placeholder"),
    Case("ran", "# A remark.\nSET b 1\nINCR b"),
]


@pytest.mark.parametrize(
    ("service", "language", "cases", "programs"),
    [("postgres", "sql", SQL, ("postgres", "psql")), ("redis", "redis", REDIS, ("redis-server",))],
    ids=["sql", "redis"],
)
def test_blocks_run_on_the_lent_server(site, service, language, cases, programs):
    need(*programs)
    need_isolation()
    configure(site, f'service = "{service}"')
    check_page(site, language, cases)
    check_page(site, language, cases[:2])
    assert site.nodes["arena:README"]["proved"] == "contact"


def test_a_block_answers_for_its_refusal_though_it_has_an_earlier_one_withdrawn(site):
    need("redis-server")
    need_isolation()
    configure(site, 'service = "redis"')
    cases = [
        Case("matched", f"redis> EVALSHA {'0' * 40} 0\n(error) NOSCRIPT ..."),
        Case("matched", 'redis> EVAL "return 1" 0\n(integer) 1\nredis> INCR\n(error) ERR wrong number ...'),
    ]
    check_page(site, "redis", cases)


def test_sql_is_unchecked_without_postgresql(site):
    configure(site)
    site.write("other.md", "```sh\ntrue\n```\n")
    check_page(site, "sql", [Case("unchecked", "SELEC 1;", 'service = "postgres"')])


def test_statements_are_split_as_psql_does():
    body = "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END;"
    statements = [body, "SELECT ';', E'\\';', $a$;$a$ /* ; */;", "\\dt"]
    statements += ["SELECT /* a /* b */ ; */ 1;", "SELECT 2 -- ;"]
    found = list(split_statements("-- First.\n" + "\n".join(statements)))
    assert [(statement.line, statement.text) for statement in found] == list(enumerate(statements, 1))


def test_a_nested_reply_is_laid_out_as_redis_cli_does(site):
    need("redis-server", "redis-cli")
    need_isolation()
    script = "return {1, 'a\\n', {}, {false, {2, 3}}, 5, 6, 7, 8, 9, 10}"
    arguments = ["lend", "--service", "redis", "--", "redis-cli", "--no-raw", "eval", script, "0"]
    printed = site.run("arena", *arguments).stdout

    def array(*elements):
        return Value("*", elements=elements)

    numbers = {number: Value(":", b"%d" % number) for number in range(11)}
    nested = array(NIL, array(numbers[2], numbers[3]))
    reply = array(numbers[1], Value("$", b"a\n"), array(), nested, *(numbers[n] for n in range(5, 11)))
    assert format_value(reply) in printed


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("a: 1\n---\nb: [2]", "parsed"),
        ("a: !Ref b\nc: *elsewhere", "parsed"),
        ("a: {{ value }} b\n{% if c %}", "unchecked"),
        ("a:\n  ...\n  b: 1", "unchecked"),
        ("a: 1\n b: 2", "failed"),
        ("a: [1", "failed"),
        ("a:\n\tb: 1", "failed"),
    ],
)
def test_yaml_is_parsed(text, status):
    yaml = block("yml", "")._replace(text=text)
    assert judge(yaml, check_syntax([yaml])).status == status
