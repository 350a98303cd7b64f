"""What `init` proposes for inline blocks."""

import pytest

from arena.adopt.library import postgres_names
from tests.adopt.sites import contents, lends, succeeds, written
from tests.toolchains import need


def fence(language, text):
    return f"```{language}\n{text}\n```\n\n"


def page_table(site):
    [table] = written(site)["page"]
    return table


def test_a_stale_block_fails_the_first_run_and_a_second_init_changes_nothing(bare):
    bare.write(
        "README.md", fence("console", "$ echo b a | tr ' ' '\\n' | sort\na\nb") + fence("sh", "sudo true")
    )
    bare.write("docs/sums.md", fence("pycon", ">>> 6 * 7\n41"))
    bare.write("docs/changelog.md", fence("python", "removed_long_ago()"))
    said = succeeds(bare, "init")
    assert "3 blocks: 0 quoted from files, 3 inline" in said
    assert "then: arena run. If blocks fail that you cannot mend today: arena accept" in said
    assert page_table(bare)["programs"] == ["sort", "tr"]
    assert written(bare)["pages"] == ["README.md", "docs/**/*.md", "!docs/changelog.md"]
    assert bare.arena("run").returncode == 1
    assert sorted(lends(bare).values()) == ["failed", "passed"]
    before = contents(bare.root)
    succeeds(bare, "init")
    assert contents(bare.root) == before


def test_pages_with_nothing_to_run_get_no_target_and_tailor_proposes_none(bare):
    bare.write("README.md", fence("sh", "pip install it") + fence("json", "{}"))
    assert "2 blocks" in succeeds(bare, "init")
    bare.write("README.md", fence("python", "print(1)"))
    succeeds(bare, "tailor", "--check")
    assert "page" not in written(bare)


def test_a_page_that_only_includes_the_readme_or_the_change_log_is_left_out(bare):
    bare.write("docs/conf.py", "")
    for name in ("README", "CHANGES"):
        bare.write(f"{name}.rst", ">>> 1\n1\n")
        bare.write(f"docs/{name[0]}.rst", f".. include:: ../{name}.rst\n")
    bare.write("docs/more.rst", ".. include:: ../README.rst\n\n>>> 2\n2\n")
    succeeds(bare, "init")
    assert page_table(bare)["exclude"] == ["docs/C.rst", "docs/R.rst"]


def test_the_files_that_blocks_name_by_their_path_are_copied(bare):
    for name in ("data/a.csv", "data/unnamed.csv", "LICENSE"):
        bare.write(name, "")
    bare.write("README.md", fence("sh", "cat ./data/a.csv; echo LICENSE no/such"))
    succeeds(bare, "init")
    assert page_table(bare)["files"] == ["data/a.csv"]
    bare.passes()


def test_init_writes_two_files_and_edits_no_other(bare):
    bare.write("pyproject.toml", '[project]\nname = "shapes"\nscripts.a = "a:b"\n')
    bare.write("shapes/__init__.py", "")
    bare.write("README.md", fence("python", "import shapes"))
    before = contents(bare.root)
    succeeds(bare, "init")
    assert {name for name, _ in contents(bare.root).items() - before.items()} == {"arena.toml", "dodo.py"}


def test_init_keeps_to_targets_where_that_exists(bare):
    (bare.root / "targets").mkdir()
    bare.write("README.md", fence("pycon", ">>> 1\n2"))
    succeeds(bare, "init")
    assert not (bare.root / "arena.toml").exists()
    assert bare.arena("run").returncode == 1
    assert list(lends(bare).values()) == ["failed"]


def test_the_install_takes_the_docs_and_test_groups_and_the_packages_of_a_monorepo(bare):
    package = '[build-system]\nrequires = []\n[project]\nname = "{}"\n'
    for name in ("shapes", "colours", "unused"):
        bare.write(f"packages/{name}/pyproject.toml", package.format(name))
        bare.write(f"packages/{name}/src/{name}/__init__.py", "")
    bare.append("packages/colours/pyproject.toml", "optional-dependencies = { test = [], fast = [] }\n")
    bare.append("packages/colours/pyproject.toml", "[dependency-groups]\ndocs = []\nlint = []\n")
    bare.write("packages/shapes/README.md", fence("python", "import colours, shapes"))
    succeeds(bare, "init")
    (step,) = written(bare)["prepare"].values()
    assert step["command"][-1][5:] == [
        "--group=packages/colours/pyproject.toml:docs",
        *("--editable", "./packages/colours[test]", "--editable", "./packages/shapes"),
    ]


def test_a_python_project_is_installed_with_its_commands(bare):
    bare.write(
        "pyproject.toml", '[project]\nname = "my-shapes"\nscripts = { area = "a:b", unused = "a:c" }\n'
    )
    bare.write("src/my_shapes/__init__.py", "")
    bare.write(
        "README.md",
        fence("console", "$ area 2\n4\n$ python -m my_shapes") + fence("python", "my_shapes.area(2)"),
    )
    succeeds(bare, "init")
    assert page_table(bare) == {
        "prepare": ["venv"],
        "path": ["{{shared}}/venv/bin"],
        "programs": ["area", "python -m my_shapes"],
        "preamble": {"python": "import my_shapes"},
    }
    assert written(bare)["prepare"]["venv"]["command"][-1][-2:] == ["--editable", "."]
    bare.append("arena.toml", 'preamble.shell = "cd /"\n')
    assert page_table(bare)["preamble"] == {"python": "import my_shapes", "shell": "cd /"}


def test_the_preamble_defines_what_conftest_gives_to_doctests_and_the_rest_is_named(bare):
    names = ("Circle", "session", "unused", "monkeypatch")
    bare.write("conftest.py", "".join(f'doctest_namespace["{name}"] = 0\n' for name in names))
    bare.write("pyproject.toml", '[build-system]\nrequires = []\n[project]\nname = "shapes"\n')
    bare.write("shapes/__init__.py", '__all__ = ["Circle", "Square"]')
    bare.write("README.md", fence("python", "import libtmux\nCircle(session, monkeypatch)"))
    assert "gives its doctests monkeypatch. Define" in succeeds(bare, "init")
    assert page_table(bare)["preamble"]["python"].startswith(
        "from shapes import Circle; import libtmux; server = libtmux.Server(); session = "
    )


@pytest.mark.parametrize(
    ("tool", "files"),
    [
        (
            "go",
            {"go.mod": "module example.test/six/v2\n", "main.go": "package main\nfunc main() { println(6) }"},
        ),
        (
            "cargo",
            {
                "Cargo.toml": '[package]\nname = "six"\nversion = "0.1.0"',
                "src/main.rs": 'fn main() { println!("6") }',
            },
        ),
    ],
)
def test_a_compiled_projects_command_is_built_for_its_transcripts(bare, tool, files):
    need(tool)
    for path, text in {**files, "README.md": fence("console", "$ six\n6")}.items():
        bare.write(path, text)
    succeeds(bare, "init")
    bare.passes("--require")
    assert [block["status"] for block in bare.report["blocks"]] == ["matched"]


def test_a_node_package_is_imported_for_its_pages_and_its_command_is_on_path(bare):
    need("node")
    bare.write("package.json", '{"name": "@a/say-six", "main": "./index", "bin": {"six": "cli.js"}}')
    bare.write("index.js", "module.exports = () => 6")
    bare.write("cli.js", "#!/usr/bin/env node\nconsole.log(6)", 0o755)
    bare.write("README.md", fence("console", "$ six\n6") + fence("js", "saySix() // => 6"))
    succeeds(bare, "init")
    bare.passes("--require")
    assert [block["status"] for block in bare.report["blocks"]] == ["matched"] * 2


def test_a_page_that_names_a_tmux_socket_may_start_its_own_server(bare):
    need("tmux")
    bare.write("README.md", fence("console", "$ tmux -L mine new-session -d"))
    succeeds(bare, "init")
    bare.passes("--require")
    assert [block["status"] for block in bare.report["blocks"]] == ["ran"]


def test_each_page_and_example_gets_its_service_with_the_names_that_it_connects_with(bare):
    need("psql", "redis-server")
    query = "psql -U app -d shop -Atc 'select current_user'"
    bare.write("docs/a.md", fence("console", f"$ {query}\napp") + '```sh file="a.sh"\n```\n')
    bare.write("a.sh", query)
    bare.write("docs/b.md", fence("console", "$ redis-cli incr visits\n1"))
    succeeds(bare, "init")
    assert written(bare)["service"] == {
        "database": {"kind": "postgres", "databases": ["shop"], "roles": ["app"]}
    }
    bare.passes("--require")
    assert [node["proved"] for name, node in bare.nodes.items() if name.startswith("lend:")] == [
        "contact"
    ] * 3


@pytest.mark.parametrize(
    ("code", "databases", "roles"),
    [
        ("connect('postgresql+psycopg://app:secret@localhost:5432/shop')", ["shop"], ["app"]),
        ("connect('postgres://localhost/shop'); connect(user=name)", ["shop"], None),
        ('connect("dbname=test user=me")', ["test"], ["me"]),
        ("new Client({ user: 'me', database: 'postgres' })", None, ["me"]),
        ("createdb shop; psql -d shop", None, None),
    ],
)
def test_databases_and_roles_are_read_from_the_code(code, databases, roles):
    names = postgres_names(code)
    assert (names.get("databases"), names.get("roles")) == (databases, roles)


@pytest.mark.parametrize(
    "text",
    [
        b"\xff[",
        "bin = 1\npackage = 1\nproject = 1\ntool = [1]",
        "[build-system]\na=1\n[project]\nname=1\ndependencies=1\ndynamic=1\noptional-dependencies.a=1",
        '{"name": 1, "bin": 1, "main": [], "dependencies": 1}',
        "[1]",
    ],
)
def test_what_is_wrong_with_a_manifest_is_left_for_its_own_tool_to_say(bare, text):
    for name in ("pyproject.toml", "Cargo.toml", "package.json", "go.mod"):
        bare.write(name, text)
    bare.write("README.md", fence("python", "import a") + fence("js", "a()") + fence("console", "$ echo"))
    assert "1 page (no server) would run" in succeeds(bare, "init")
