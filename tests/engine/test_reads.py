"""What a record says was read must be all that its pass rests on, however the project changes."""

import shutil

import pytest

from arena.engine.node import NodeId
from tests.ci.projects import commit_all, fails, planned
from tests.toolchains import need

BUILD = "targets/ex/BUILD.toml"


def declare(site, run, build="", path="v1/examples"):
    need("strace")
    table = '[[artifact]]\nname = "a"\nservice = "none"\nruns = ["a.sh"]\nrun = "sh -e a.sh"\n'
    site.write(BUILD, f'[worktree]\npath = "//{path}"\n{table}{f"build = {build}" if build else ""}\n')
    site.write(f"{path}/a.sh", run)
    site.write("v1/lib.sh", "true\n")


def test_a_file_that_the_build_only_looked_at_still_counts_by_content_for_the_run(site):
    declare(site, ". ../lib.sh\n", '["test", "-f", "../lib.sh"]')
    site.passes()
    site.write("v1/lib.sh", "false\n")
    fails(site, "run")


def test_a_file_that_changed_under_the_build_leaves_no_pass_for_the_run(site):
    # Someone edits it through another name, of which the trace knows nothing.
    declare(site, "", '["sh", "-ec", ". ../lib.sh; echo false > ../alias"]')
    (site.root / "v1/alias").hardlink_to(site.root / "v1/lib.sh")
    assert "//v1/lib.sh changed during the run" in site.arena("run").stdout
    fails(site, "run")


def test_a_link_that_led_nowhere_counts_once_it_leads_to_a_file(site):
    declare(site, "test ! -e ../link\n")
    (site.root / "v1/link").symlink_to("target")
    site.passes()
    site.passes()
    assert site.uncached() == set()
    site.write("v1/target", "")
    fails(site, "run")


def test_a_worktree_that_moves_has_other_neighbours(site):
    declare(site, ". ../lib.sh\n")
    site.passes()
    declare(site, ". ../lib.sh\n", path="v2/examples")
    site.write("v2/lib.sh", "false\n")
    assert "worktree ex" in site.arena("why", "a").stdout
    fails(site, "run")


@pytest.mark.parametrize("other", ["", '[worktree]\npath = "//v2"\n'])
def test_a_file_of_a_worktree_that_is_gone_or_moved_is_not_taken_for_another(site, other):
    declare(site, "test ! -e ../v1/flag\n", path="examples")
    site.write("targets/lib/BUILD.toml", '[worktree]\npath = "//v1"\n')
    site.write("v2/lib.sh", "")
    site.passes()
    site.write("targets/lib/BUILD.toml", other) if other else shutil.rmtree(site.root / "targets/lib")
    commit_all(site.root)
    site.write("v1/flag", "")
    fails(site, "run", "--changed-since", "HEAD")
    fails(site, "run")


@pytest.mark.parametrize("before", ["true", "false"])
def test_a_watch_keeps_an_early_verdict_only_while_what_it_read_is_the_same(site, before):
    declare(site, ". ../lib.sh\n")
    site.write("v1/lib.sh", before)
    lend, early = NodeId("lend:a"), planned(site)
    with early.locked([lend], print):
        early.execute(lend)
    for is_kept in (True, False):
        (whole := planned(site)).reuse_results(early)
        assert (lend in whole.results) == is_kept
        site.write("v1/lib.sh", "exit 3\n")
