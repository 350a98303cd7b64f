"""The schemas and the loader must agree."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from arena.config.model import ArtifactSpec, Expectation, Prepare, WorktreeSpec, declared_keys
from arena.config.parse import all_tables, parse_build, parse_site
from arena.config.schema import build_schema, site_schema
from arena.config.site import Site
from tests.project import REPOSITORY

VALIDATORS = {"build": Draft7Validator(build_schema()), "site": Draft7Validator(site_schema())}
VALUES = [
    *(
        True,
        0,
        3,
        -1,
        1.5,
        "",
        "x",
        "é",
        "-x",
        "a b",
        "a | b",
        "80x24",
        "0x24",
        "80x10001",
        "witness",
        "adapter",
    ),
    *([], [""], ["x"], ["x", ""], [3], [80, 24], [80, 0], [[]], [["x"]], ["x", ["y"]], ["linux"], ["sphinx"]),
    *({}, {"a": "b"}, {"a": 1}, {"path": "x"}, [{}], [{"exists": "a"}], [{"exist": "a"}]),
    *({"*": {"deadline": 1}}, {"*": {"deadline": "1"}}, {"*": {"each": "x"}}),
]
REQUIRED = {
    "name": "a",
    "run": "x",
    "each": "x",
    "files": "x",
    "path": "x",
    "code": "x",
    "why": "x",
    "gate": "x",
}
REQUIRED |= {"lane": "x", "suite": "adapter", "command": "x"}


def verdicts(kind, document, site=None):
    """Whether the loader accepts it, and whether the schema does."""
    mistakes = []
    if kind == "site":
        parse_site(document, mistakes)
    else:
        parse_build(Path("targets/x/BUILD.toml"), document, mistakes, site or Site())
    return not mistakes, VALIDATORS[kind].is_valid(document)


PLACES = {
    "site": ("site", Site, lambda table: table),
    "worktree": ("build", WorktreeSpec, lambda table: {"worktree": table}),
    "prepare": ("build", Prepare, lambda table: {"prepare": {"a": table}}),
    "defaults": ("build", ArtifactSpec, lambda table: {"defaults": table}),
    "expect": ("build", Expectation, lambda table: {"defaults": {"expect": [table]}}),
    **{
        key: (
            "build",
            cls,
            lambda table, key=key, by_name=by_name: {key: {"a": table} if by_name else [table]},
        )
        for key, cls, by_name in all_tables()
    },
}


@pytest.mark.parametrize(("kind", "cls", "place"), PLACES.values(), ids=PLACES)
def test_they_agree_on_every_key_with_every_kind_of_value(kind, cls, place):
    fields = declared_keys(cls)
    base = (
        {}
        if cls in (WorktreeSpec, Expectation)
        else {key: REQUIRED[key] for key in REQUIRED if key in fields}
    )
    tables = [base | {key: value} for key in [*fields, "unknown"] for value in VALUES]
    tables += [{key: base[key] for key in base if key != dropped} for dropped in base]
    # The loader lets an empty `run` by where no artifact inherits it. The schema does not.
    tables = [table for table in tables if table.get("run") != [] or place(table).keys() != {"defaults"}]
    found = [(table, *verdicts(kind, place(table))) for table in tables]
    assert [table for table, loads, is_valid in found if loads != is_valid] == []
    assert {loads for _, loads, _ in found} == {True, False}


@pytest.mark.parametrize(
    ("text", "is_good"),
    [
        ("", True),
        ('[defaults]\nrun = "x"\n[[artifact]]\nname = "a"', True),
        ('[defaults]\ndeadline = 1\n[[artifact]]\nname = "a"', False),
        ('[defaults]\nrun = []\n[[artifact]]\nname = "a"', False),
        ('[defaults]\neach = "*"\n[[artifact]]\nname = "a"\nrun = "x"\nexclude = "b"', True),
        ('[[artifact]]\nname = "a"\nrun = "x"\nexclude = "b"', False),
        ('[artifact]\nname = "a"\nrun = "x"', False),
        ("[[artifacts]]", False),
        ('[prepare."a b"]\ncommand = "x"', False),
        ('[worktree]\ngit = "x"\nref = "a"\nquoted_ref = "b"', True),
        ('[worktree]\ngit = "x"\npath = "a"', False),
        ('[worktree]\ngit = "x"\nquoted_ref = "b"\nquoted_path = "c"', False),
        ('[worktree]\narchive = "get -d {{out}}"', True),
        ('[worktree]\narchive = ["get", "--to={{out}}"]', True),
        ('[worktree]\narchive = [["a"], ["get", "{{out}}"]]', True),
    ],
)
def test_they_agree_on_rules_between_keys(text, is_good):
    assert verdicts("build", tomllib.loads(text)) == (is_good, is_good)


@settings(max_examples=1000)
@given(st.text("a =$'\"\\|;(\n", max_size=7))
def test_they_agree_on_which_strings_are_commands(text):
    loads, is_valid = verdicts("build", {"prepare": {"a": {"command": f"x {text}x"}}})
    assert loads == is_valid


def test_our_own_files_are_valid():
    files = [*REPOSITORY.glob("targets/*/BUILD.toml"), *REPOSITORY.glob("targets/site.toml")]
    assert files
    site = parse_site(tomllib.loads((REPOSITORY / "targets/site.toml").read_text()), [])
    for file in files:
        assert verdicts(file.stem.lower(), tomllib.loads(file.read_text()), site) == (True, True), file


@pytest.mark.parametrize("kind", VALIDATORS)
def test_the_command_prints_a_schema_with_help_and_needs_no_project(site, kind):
    printed = json.loads(site.arena("schema", kind).stdout)
    Draft7Validator.check_schema(printed)
    assert printed == VALIDATORS[kind].schema
    assert all(schema["description"] for schema in printed["properties"].values())
