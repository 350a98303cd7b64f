import json

import pytest

from arena.errors import ArenaError
from arena.targets.plan import load_plan
from arena.targets.selection import select

GO = ["go-capture", "go-layout"]


@pytest.fixture
def ports(site):
    for path in ("go/examples/capture/main.go", "go/examples/layout/main.go", "go/examples/mcp/main.go"):
        site.write(f"targets/{path}", "")
    for path in ("go/go.mod", "go/workspace/w.go", "py/hello.py"):
        site.write(f"targets/{path}", "")
    site.write(
        "targets/go/BUILD.toml",
        """
        [[library]]
        name = "workspace"
        files = ["workspace/**"]
        [defaults]
        run = "sh {{build}}/example {{dir}} {{stem}} {{ext}}"
        tags = ["slow"]
        [[artifact]]
        each = "examples/*/main.go"
        name = "go-{{dirname}}"
        exclude = ["examples/mcp/*"]
        overrides."examples/layout*/main.go" = { dependencies = [":workspace"], tags = [] }
        """,
    )
    site.write("targets/py/BUILD.toml", '[[artifact]]\nname = "py-hello"\nrun = "x"\nruns = ["*.py"]\n')
    return site


@pytest.fixture
def absent(ports):
    ports.append("targets/py/BUILD.toml", 'tags = ["quick"]\n')
    ports.write(
        "targets/rs/BUILD.toml",
        """
        [worktree]
        path = "//missing"
        [[artifact]]
        each = "*.rs"
        name = "rs-{{stem}}"
        run = "x"
        overrides."hello.rs" = { tags = ["slow"] }
        """,
    )
    return ports


@pytest.fixture
def chosen(ports, monkeypatch):
    monkeypatch.chdir(ports.root / "targets/go")
    plan = load_plan()
    return lambda *words, **filters: [name.removeprefix("arena:") for name in select(plan, words, **filters)]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("go-capture", ["go-capture"]),
        ("go-*", GO),
        ("arena:*-[ch]*", ["go-capture", "py-hello"]),
        ("lend:py-hello", ["lend:py-hello"]),
        ("::", [*GO, "py-hello"]),
        ("targets/go::", GO),
        ("//targets/py:py-hello", ["py-hello"]),
        (":go-layout", ["go-layout"]),
        ("targets/go:workspace", ["go-layout"]),
        ("examples/capture/main.go", ["go-capture"]),
        ("targets/py/hello.py", ["py-hello"]),
        ("workspace", ["go-layout"]),
        ("go.mod", GO),
        ("BUILD.toml", GO),
        ("py", ["py-hello"]),
    ],
)
def test_a_selector(chosen, selector, expected):
    assert chosen(selector) == expected


def test_tags_and_exclusions_narrow(chosen):
    assert chosen(tags=["slow"]) == ["go-capture"]
    assert chosen(exclude=["go-c*", "targets/py::"]) == ["go-layout"]


def test_an_excluded_artifact_is_not_started_under_another_of_its_names(chosen):
    assert chosen("lend", exclude=["go-*"]) == ["lend:py-hello"]
    assert chosen(exclude=["lend:go-*"]) == ["py-hello"]


@pytest.mark.parametrize("selector", ["rs-*", "targets/py:go-capture", "targets/rs::", "../../dodo.py", ""])
def test_a_selector_that_matches_nothing_is_an_error_beside_one_that_does(chosen, selector):
    with pytest.raises(ArenaError, match="matches nothing"):
        chosen("go-capture", selector)


def test_a_mistyped_tag_or_exclusion_is_an_error(chosen):
    with pytest.raises(ArenaError) as raised:
        chosen(tags=["slwo"], exclude=["go-captrue"])
    assert raised.value.problems == (
        '"go-captrue" matches nothing. Did you mean "go-capture"?',
        'no artifact has the tag "slwo". Did you mean "slow"?',
    )


@pytest.mark.parametrize(
    ("words", "filters", "stays"),
    [
        (["*-hello"], {}, True),
        (["lend:*-hello"], {}, True),
        (["targets/rs:*-hello"], {}, True),
        (["py-*", "targets/go:*-layout"], {}, False),
        ([], {"tags": ["slow"]}, True),
        ([], {"tags": ["quick"]}, False),
        ([], {"exclude": ["rs-hello"]}, True),
        ([], {"exclude": ["rs-a*", "targets/rs:rs-hello"]}, True),
        ([], {"exclude": ["rs-*"]}, False),
        ([], {"exclude": ["lend:rs-absent"]}, False),
        ([], {"exclude": ["targets/rs::"]}, False),
        ([], {"exclude": ["targets/rs"]}, False),
    ],
)
def test_an_absent_generator_stays_while_it_may_make_what_is_selected(absent, chosen, words, filters, stays):
    assert any(name.endswith("rs-absent") for name in chosen(*words, **filters)) is stays


def test_a_tag_with_a_placeholder_may_be_any_while_its_worktree_is_absent(absent, monkeypatch):
    absent.replace("targets/rs/BUILD.toml", '"slow"', '"{{stem}}"')
    monkeypatch.chdir(absent.root)
    plan = load_plan()
    assert select(plan, tags=["quick"]) == ["arena:py-hello", "arena:rs-absent"]


def test_list_and_peek_show_what_was_resolved(ports):
    assert ports.arena("list", "--dependents", "targets/go/workspace/w.go").stdout.split() == [
        "targets/go:go-layout",
        "adapter",
        "examples/layout/main.go",
    ]
    capture, layout, hello = json.loads(ports.arena("peek", "::").stdout)
    assert capture["run"] == [["sh", "{{build}}/example", "examples/capture", "main", "go"]]
    assert capture["inputs"] == ["examples/capture/main.go", "examples/mcp/main.go", "go.mod"]
    assert layout["inputs"] == ["examples/layout/main.go", "examples/mcp/main.go", "go.mod", "workspace/w.go"]
    assert (len(capture["key"]), hello["key"], hello["runs"]) == (64, None, ["hello.py"])
