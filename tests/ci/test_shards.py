import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.ci.shards import Shard, Split, assign_worktrees, build_matrix, deal_targets
from arena.config.model import ArtifactSpec, BuildFile
from arena.targets.selection import default_selection
from tests.ci.projects import EXAMPLE, fails, local, pinned, planned, quote, succeeds

PREPARED = {"head": '[prepare.setup]\ncommand = "true"\n', "more": 'prepare = ["setup"]'}


def parts(site, count):
    run = planned(site)
    return [Shard(run, k, count).select_share(default_selection(run.plan)) for k in range(1, count + 1)]


@given(st.sets(st.text("abcdef", min_size=1, max_size=5), max_size=40), st.integers(1, 7))
def test_dealing_is_even_and_ignores_the_order_of_the_names(names, count):
    seats = range(1, count + 1)
    dealt = deal_targets(sorted(names), seats)
    sizes = [Counter(dealt.values())[shard] for shard in seats]
    assert dealt.keys() == names
    assert max(sizes) - min(sizes) <= 1
    assert deal_targets(sorted(names, reverse=True), seats) == dealt


def test_adding_an_example_moves_few_others():
    names, seats = [f"arena:sh-{number}" for number in range(200)], (1, 2, 3, 4)
    before = deal_targets(names, seats)
    for added in "abcdefgh":
        after = deal_targets([f"arena:sh-{added}", *names], seats)
        assert sum(after[name] != before[name] for name in names) <= 6


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans(), st.booleans()), max_size=6), st.integers(1, 6))
def test_every_target_is_assigned_and_a_prepared_worktree_has_one_shard(shapes, count):
    builds = {}
    for number, (named, generates, prepares) in enumerate(shapes):
        common = {"name": "x", "run": (), "prepare": ("setup",) * prepares}
        specs = [ArtifactSpec(**common)] * named + [ArtifactSpec(**common, each="*")] * generates
        builds[f"w{number}"] = BuildFile(name=f"w{number}", path=Path(), artifacts=tuple(specs))
    counts = {name: shape[0] for name, shape in zip(builds, shapes, strict=True)}
    for (named, generates, prepares), seats in zip(
        shapes, assign_worktrees(builds, counts, count).values(), strict=True
    ):
        assert (len(seats.named), bool(seats.generated)) == (named, generates)
        assert {*seats.shards} <= {*range(1, count + 1)}
        assert not prepares or len(seats.shards) <= 1


def test_a_worktree_is_split_unless_that_would_repeat_its_prepare_step(site):
    local(site, "loose", "abcdef")
    local(site, "whole", "abcdef", **PREPARED)
    shares = [Counter(name.partition("-")[0] for name in part) for part in parts(site, 3)]
    assert [share["arena:loose"] for share in shares] == [2, 2, 2]
    assert sorted(share["arena:whole"] for share in shares) == [0, 0, 6]


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_every_artifact_suite_and_lone_drift_node_is_in_one_shard(site, count):
    suite = '[[conformance]]\nname = "kit"\nsuite = "harness"\ncommand = "true"\n'
    named = '[[artifact]]\nname = "sh-named"\nrun = "true"\n'
    local(site, "sh", "abc", head=suite + named)
    local(site, "go", "ab", **PREPARED)
    site.write("targets/sh/idle.txt", "idle\n")
    site.write("targets/site.toml", 'pages = ["page.md"]')
    site.write("page.md", quote("targets/sh/idle.txt") + quote("targets/sh/examples/a.sh"))
    everything = default_selection(planned(site).plan)
    assert {"conform:kit", "drift:sh/idle.txt", "coverage"} < {*everything}
    assert sorted(name for part in parts(site, count) for name in part) == sorted(everything)


def test_the_matrix_and_the_split_do_not_depend_on_what_is_synced(site):
    pinned(site, "big", "abcdefg", head='[[artifact]]\nname = "big-named"\nrun = "true"\n')
    pinned(site, "kept", "abc", **PREPARED)
    local(site, "sh", "abcd")
    unsynced = planned(site).plan
    before = build_matrix(unsynced, 3), Split(unsynced, 3).targets
    succeeds(site, "sync", "big")
    partly = Split(planned(site).plan, 3).targets
    succeeds(site, "sync")
    synced = planned(site).plan
    after = Split(synced, 3).targets
    assert build_matrix(synced, 3) == before[0]
    assert (partly["big"], before[1]["sh"]) == (after["big"], after["sh"])
    assert before[1]["big"]["arena:big-named"] == after["big"]["arena:big-named"]
    assert {*before[1]["kept"].values()} == {*after["kept"].values()}


def test_a_job_lists_its_tools_its_dependencies_and_what_coverage_needs(site):
    pinned(site, "go", "a", head=f'tools = ["go"]\n{PREPARED["head"]}', more=PREPARED["more"])
    pinned(site, "lib", "a", **PREPARED)
    override = 'overrides."examples/a.sh" = { tools = ["zig"], dependencies = ["targets/lib::"] }'
    local(site, "sh", "a", head=PREPARED["head"], more=f"{PREPARED['more']}\n{override}")
    jobs = json.loads(succeeds(site, "matrix"))["include"]
    assert [(job["shard"], job["worktrees"], job["tools"]) for job in jobs] == [
        ("1/3", ["go"], ["go", "sh", "tmux", "true"]),
        ("2/3", ["lib"], ["sh", "tmux", "true"]),
        ("3/3", ["lib", "sh"], ["sh", "tmux", "true", "zig"]),
    ]
    assert len({job["key"] for job in jobs}) == 3
    site.write("targets/site.toml", 'pages = ["page.md"]\n[languages]\nbash = "lib"')
    site.write("page.md", quote("examples/a.sh", "bash"))
    assert build_matrix(planned(site).plan, 3)["include"][0]["worktrees"] == ["go", "lib"]


def test_a_quote_on_another_worktrees_page_is_judged_where_that_page_is(site):
    page = {"page.md": '```go file="examples/a.sh"\nnot what runs\n```\n'}
    pinned(
        site, "docs", "a", head=f'pages = ["page.md"]\n{PREPARED["head"]}', more=PREPARED["more"], files=page
    )
    pinned(site, "go", "a", **PREPARED)
    first, second = build_matrix(planned(site).plan, 2)["include"]
    assert (first["worktrees"], second["worktrees"]) == (["docs", "go"], ["go"])
    succeeds(site, "sync")
    fails(site, "run", "--shard", "1/2")
    assert site.nodes["drift:go/examples/a.sh"]["code"] == "drift"
    assert "lend:go-a" not in site.nodes


@pytest.mark.parametrize("pasted", [EXAMPLE, "not what runs\n"], ids=["same", "drifted"])
def test_a_worktree_at_the_root_does_not_take_a_pinned_page_for_its_own(site, pasted):
    page = {"page.md": f'```go file="examples/a.sh"\n{pasted}```\n'}
    pinned(
        site, "docs", "a", head=f'pages = ["page.md"]\n{PREPARED["head"]}', more=PREPARED["more"], files=page
    )
    local(site, "go", [], head=f'[worktree]\npath = "//"\n{PREPARED["head"]}', more=PREPARED["more"])
    site.write("examples/a.sh", EXAMPLE)
    succeeds(site, "sync")
    site.arena("run", "--shard", "1/2")
    assert "lend:go-a" not in site.nodes
    assert site.nodes["drift:go/examples/a.sh"]["status"] == ("passed" if pasted == EXAMPLE else "failed")


def test_an_empty_shard_passes_and_says_so_but_an_empty_selection_does_not(site):
    local(site, "sh", "a")
    assert "shard 2/2 is empty" in succeeds(site, "run", "--shard", "2/2", "--require")
    assert "nothing was selected" in fails(site, "run", "--shard", "2/2", "--exclude", "sh-a")


def test_a_shard_that_lacks_a_spread_worktree_does_not_pass_for_empty(site):
    pinned(site, "lib", "abcd", files={"examples/e.sh": EXAMPLE})
    assert "cannot tell its share of worktree lib" in fails(site, "run", "--shard", "2/2", "--require")


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "a/b", "1/999"])
def test_a_shard_that_cannot_exist_is_bad_usage(site, shard):
    local(site, "sh", "a")
    assert "expected" in fails(site, "run", "--shard", shard, status=2)
