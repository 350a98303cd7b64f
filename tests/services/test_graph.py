"""`[service.NAME]` and `isolate`, through the graph."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.services.cases import WEB_SERVER, get
from tests.toolchains import need

BUILD = "targets/db/BUILD.toml"


@pytest.fixture
def cache(site):
    need("redis-server", "redis-cli")
    site.write("targets/db/seed.sh", "redis-cli set visits 41")
    for name in "ab":
        site.write(f"targets/db/examples/{name}.sh", "redis-cli incr visits")
    site.write(
        BUILD,
        """
        [service.cache]
        kind = "redis"
        setup = "sh seed.sh"

        [[artifact]]
        each = "examples/*.sh"
        name = "db-{{stem}}"
        service = "cache"
        run = "sh {{file}}"
        expect = [{ query = "get visits", answers = "42" }]
        """,
    )
    return site


def worked(site):
    site.passes()
    return {name for name in site.uncached() if name.startswith(("service:", "lend:"))}


def test_the_setup_runs_once_and_again_only_for_its_own_inputs(cache):
    everything = {"service:db/cache", "lend:db-a", "lend:db-b"}
    assert worked(cache) == everything
    assert "incr visits" in (cache.root / cache.nodes["lend:db-a"]["log"]).read_text()
    assert worked(cache) == set()
    cache.append("targets/db/examples/a.sh", "\n# edited")
    assert worked(cache) == {"lend:db-a"}
    cache.append("targets/db/seed.sh", "\n# edited")
    assert worked(cache) == everything
    cache.replace(BUILD, 'kind = "redis"', 'kind = "redis"\nenv = { A = "1" }')
    assert worked(cache) == everything


def test_an_example_that_the_setup_runs_is_an_input_of_every_lend(cache):
    cache.replace(BUILD, '"sh seed.sh"', '[["redis-cli", "set", "visits", "40"], ["sh", "examples/a.sh"]]')
    worked(cache)
    cache.append("targets/db/examples/a.sh", "\n# edited")
    assert "lend:db-b" in worked(cache)


def test_an_example_that_the_setup_reads_unannounced_leaves_no_stale_pass(cache):
    need("strace")
    cache.write("targets/db/seed.sh", "redis-cli set visits 40; . examples/a.sh")
    worked(cache)
    cache.write("targets/db/examples/a.sh", "redis-cli incr visits; redis-cli incr visits")
    assert 'answers "43"' in cache.arena("run", "db-b").stdout


def test_a_first_state_that_was_damaged_is_made_again(cache):
    worked(cache)
    (cache.root / ".arena/services/db/cache/dump.rdb").unlink()
    cache.append("targets/db/examples/a.sh", "\n# edited")
    assert worked(cache) == {"service:db/cache", "lend:db-a"}


def test_a_failed_setup_fails_the_artifacts(cache):
    cache.write("targets/db/seed.sh", "redis-cli sett visits 41")
    done = cache.arena("run")
    assert done.returncode == 1
    assert 'in its setup it refused "sett visits 41"' in done.stdout
    assert cache.nodes["arena:db-a"]["status"] == "failed"
    cache.append("targets/db/seed.sh", "; redis-cli set visits 41")
    cache.replace(BUILD, 'kind = "redis"', 'kind = "redis"\ntolerates = ["sett"]')
    cache.passes()


def test_the_servers_version_is_in_the_key_and_in_the_matrix(cache, tmp_path):
    assert "redis-server" in json.loads(cache.arena("matrix").stdout)["include"][0]["tools"]
    worked(cache)
    real = shutil.which("redis-server")
    cache.write(
        tmp_path / "bin/redis-server",
        f'#!/bin/sh\n[ "$1" = --version ] && echo v=99.0 || exec {real} "$@"',
        0o755,
    )
    cache.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    assert worked(cache) == {"service:db/cache", "lend:db-a", "lend:db-b"}


def test_without_the_server_nothing_is_set_up_and_the_artifact_is_not_run(cache, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to(need("sh"))
    cache.env["PATH"] = str(tmp_path / "bin")
    assert "apt-get install redis-server" in cache.arena("run").stdout
    assert cache.nodes["arena:db-a"]["status"] == "not-run"
    assert not (cache.root / ".arena/services").exists()


def test_postgres_has_its_declared_databases_and_roles(site):
    need("postgres", "psql")
    site.write("targets/db/notes.txt", "")
    site.write(
        BUILD,
        """
        [service.postgres]
        databases = ["my-shop", "Other"]
        roles = ["app"]

        [[artifact]]
        name = "db-a"
        service = "postgres"
        run = [["psql", "postgres://app:x@localhost/Other", "-c", "create table t ()"]]
        expect = [{ query = "select current_database()", answers = "my-shop" }]
        """,
    )
    assert worked(site) == {"service:db/postgres", "lend:db-a"}


def test_a_declared_server_and_an_isolated_example_write_only_their_own_folders(site):
    site.write("targets/db/server.py", Path(WEB_SERVER).read_text())
    site.write("targets/db/serve.sh", 'touch "$1/made" && exec "$2" -IS server.py 8000')
    site.write("targets/db/a.sh", f'! touch ../here && touch "$1/made" "$2/made" && {get("/")}')
    site.write(
        BUILD,
        """
        [service.web]
        command = "sh serve.sh {{data}} {{python}}"
        port = 8000

        [[artifact]]
        name = "db-a"
        service = "web"
        runs = ["a.sh"]
        run = "sh a.sh {{build}} {{shared}}"

        [[artifact]]
        name = "db-none"
        service = "none"
        run = "sh -c '! touch ../here'"
        """,
    )
    assert worked(site) == {"lend:db-a", "lend:db-none"}


@pytest.mark.parametrize(
    ("table", "keys", "says"),
    [
        (
            'kind = "postgress"',
            "",
            'service "shop": kind: unknown value "postgress". Did you mean "postgres"?',
        ),
        ('kind = "tmux"', "", 'kind: unknown value "tmux"'),
        ('command = "serve"', "", 'expected a "kind", or else one "command" and a "port"'),
        ('kind = "redis"\nsettings.Port = 1', "", 'settings: "Port" cannot be set'),
        ('kind = "redis"\nsettings.save = "1\\nport 1"', "", "expected one line"),
        ('kind = "redis"\nsettings.loadmodule = "{{wroktree}}/m.so"', "", "unknown placeholder"),
        ('kind = "redis"\nroles = ["a"]', "", 'roles: a service of kind "redis" has no use for it'),
        ('kind = "redis"\nport = 70000', "", "port: expected at most 65535"),
        ('kind = "redis"\nsetup = "a {{build}}"', "", 'setup: unknown placeholder "{{build}}"'),
        ('kind = "redis"\nprepare = ["x"]', "", 'unknown prepare step "x"'),
        ('kind = "redis"', 'service = "shopp"', 'unknown service "shopp". Did you mean "shop"?'),
        ('kind = "redis"', 'service = "command"', 'unknown service "command"'),
        ('kind = "redis"', 'service = ["shop", "redis"]', "two of them have the same port"),
        ('kind = "redis"', 'service = "shop"\nisolate = false', 'artifact "a": isolate: it cannot be false'),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(site, table, keys, says):
    site.write(BUILD, f'[service.shop]\n{table}\n[[artifact]]\nname = "a"\nrun = "true"\n{keys}')
    done = site.arena("list")
    assert (done.returncode, done.stderr.partition(": ")[0]) == (2, BUILD)
    assert says in done.stderr


def test_an_audit_keeps_the_declared_service(cache):
    worked(cache)
    done = cache.arena("run", "--audit")
    assert (done.returncode, "audited 2 artifacts" in done.stdout) == (0, True), done.stdout


def test_a_page_that_waits_for_its_server_passes_and_says_that_its_control_was_stopped(site, monkeypatch):
    need("redis-server", "redis-cli")
    monkeypatch.setattr("arena.run.retry_limit._MIN_SECONDS", 0.01)
    site.write("guide.md", "```sh\nuntil redis-cli ping; do sleep 0.01; done\n```\n")
    site.write(
        BUILD,
        """
        [worktree]
        path = "//"

        [[page]]
        each = "guide.md"
        service = "redis"
        programs = ["redis-cli", "sleep"]
        """,
    )
    finished = site.arena("run")
    assert finished.returncode == 0, finished.stdout
    assert "the control was stopped while it still retried redis" in finished.stdout


@pytest.mark.slow
def test_a_file_that_the_server_reads_itself_is_an_input(site):
    need("strace", "psql")
    statement = "create table t (n int check (n < 2)); copy t from '{{worktree}}/rows.csv'"
    site.write(
        BUILD, f'[[artifact]]\nname = "a"\nservice = "postgres"\nrun = [["psql", "-c", "{statement}"]]\n'
    )
    site.write("targets/db/rows.csv", "1\n")
    site.passes()
    assert worked(site) == set()
    site.write("targets/db/rows.csv", "2\n")
    assert site.arena("run").returncode == 1
