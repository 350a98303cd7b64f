import re

import pytest

from arena.ci.key import PortableKeys
from arena.targets.selection import select
from tests.ci.projects import EXAMPLE, local, pinned, planned, succeeds
from tests.workspace.pinned import commit


def key(site, *selectors):
    run = planned(site)
    return PortableKeys(run.plan).of_all(select(run.plan, selectors)).digest


def test_a_key_needs_no_tool_and_is_the_same_in_another_clone(site, tmp_path):
    local(site, "sh", "ab", more='tools = ["no-such-compiler"]')
    other = site.copy(tmp_path / "elsewhere")
    other.env |= {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    assert re.fullmatch(r"[0-9a-f]{64}\n", printed := succeeds(site, "key"))
    assert succeeds(other, "key") == printed


def test_a_key_is_the_same_before_and_after_a_sync_and_moves_with_the_pin(site):
    upstream = pinned(site, "lib", "ab")
    local(site, "sh", "cd", more='overrides."examples/c.sh" = { dependencies = ["targets/lib:lib-a"] }')
    selections = [(), ("lib-a",), ("targets/lib::",), ("sh-c",), ("sh-d",)]
    before = [key(site, *selectors) for selectors in selections]
    succeeds(site, "sync")
    assert [key(site, *selectors) for selectors in selections] == before
    commit(upstream, {"examples/a.sh": f"{EXAMPLE}true\n"})
    succeeds(site, "lock", "--upgrade")
    moved = [key(site, *selectors) != was for selectors, was in zip(selections, before, strict=True)]
    assert moved == [True, True, True, True, False]


@pytest.mark.parametrize(
    ("file", "text", "moves"),
    [
        ("targets/sh/examples/a.sh", "true\n", True),
        ("targets/sh/shared.txt", "", True),
        ("targets/sh/BUILD.toml", "deadline = 9\n", True),
        ("targets/sh/BUILD.toml", "# a comment\n", False),
        ("targets/sh/examples/b.sh", "true\n", False),
    ],
)
def test_a_key_follows_the_inputs_of_what_is_selected(site, file, text, moves):
    local(site, "sh", "ab")
    before = key(site, "sh-a")
    with open(site.root / file, "a") as stream:
        stream.write(text)
    assert (key(site, "sh-a") != before) == moves


def test_a_pinned_worktrees_key_holds_its_recipes_helpers_and_variables(site, monkeypatch):
    pinned(site, "lib", "a", more='env_inputs = ["FLAVOUR"]')
    keys = [key(site)]
    site.append("targets/lib/BUILD.toml", "deadline = 9\n")
    keys.append(key(site))
    site.write("targets/lib/wrapper.sh", "")
    keys.append(key(site))
    monkeypatch.setenv("FLAVOUR", "mint")
    assert len({*keys, key(site)}) == 4
