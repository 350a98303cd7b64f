import shutil

import pytest

from arena.ci.baseline import choose_label
from arena.result import Code, failed, not_run, passed
from tests import outbox
from tests.ci.projects import EXAMPLE, commit_all, counting, fails, generator, local, pinned, quote, succeeds
from tests.project import wait_until
from tests.workspace.pinned import commit, git, make_tar

PASS, EXIT, LATE = passed(), failed(Code.NONZERO_EXIT, ""), failed(Code.DEADLINE, "")


def labels(site, kind="arena:"):
    nodes = site.nodes.items()
    return {name.removeprefix(kind): node.get("baseline") for name, node in nodes if name.startswith(kind)}


def files_of(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize(
    ("here", "there", "expected"),
    [
        ([EXIT], [PASS], "regression"),
        ([EXIT], [EXIT], "pre-existing"),
        ([EXIT], [LATE], "new"),
        ([EXIT], [], "new"),
        ([EXIT], [not_run(Code.MISSING_TOOL, "")], "unknown"),
        ([EXIT, PASS], [PASS], "flaky"),
        ([EXIT, PASS], [], "flaky"),
        ([EXIT, EXIT, EXIT], [EXIT, PASS], "flaky"),
        ([EXIT, EXIT, EXIT], [PASS, PASS], "regression"),
    ],
)
def test_the_label_follows_from_what_each_tree_did(here, there, expected):
    assert choose_label(here, there, "main")[0] == expected


def test_each_failure_is_labelled_and_the_users_repository_is_untouched(site, tmp_path):
    local(site, "sh", ["broken", "old", "fine", "drifts"])
    site.append("targets/sh/examples/old.sh", "false\n")
    site.write("targets/site.toml", 'pages = ["page.md"]')
    site.write("page.md", f'```text file="targets/sh/examples/drifts.sh"\n{EXAMPLE}```\n')
    commit_all(site.root)
    site.append("targets/sh/examples/broken.sh", "false\n")
    site.append("targets/sh/examples/drifts.sh", "true\n")
    git(site.root, "add", "--all")
    site.append("targets/sh/examples/old.sh", "# edited, and failing as before\n")
    site.write("targets/sh/examples/added.sh", f"{EXAMPLE}false\n")
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        site.write(f".git/hooks/{hook}", f"#!/bin/sh\necho {hook} >> {site.root}/executed.log\n", mode=0o755)
    (scratch := tmp_path / "t").mkdir()
    site.env |= {"TMPDIR": str(scratch), "LIBTMUX_DOCS_ARENA_ROOT": "/tmp"}
    before = files_of(site.root / ".git"), files_of(site.root / "targets")
    printed = fails(site, "run", "--against", "main")
    assert labels(site) == {
        "sh-broken": "regression",
        "sh-drifts": "regression",
        "sh-old": "pre-existing",
        "sh-added": "new",
        "sh-fine": None,
    }
    assert "regression: lend:sh-broken: it passes at main" in printed
    assert " passed" in (site.root / site.nodes["lend:sh-broken"]["baseline_log"]).read_text()
    assert (files_of(site.root / ".git"), files_of(site.root / "targets")) == before
    assert (site.executed(), list(scratch.iterdir())) == ([], [])


@pytest.mark.parametrize("others", ["", "b"])
def test_a_quote_that_no_longer_runs_is_a_regression(site, others):
    local(site, "sh", "a" + others)
    site.append("targets/sh/examples/a.sh", "# region: last\necho done\n# endregion\n")
    site.write("targets/site.toml", 'pages = ["page.md"]')
    site.write("page.md", '```sh file="targets/sh/examples/a.sh" region="last"\n```\n')
    commit_all(site.root)
    site.replace("targets/sh/examples/a.sh", "# region", "exit 0\n# region")
    for name in others:
        site.append(f"targets/sh/examples/{name}.sh", "false\n")
    assert "regression: arena:sh-a: it passes at main" in fails(site, "run", "--against", "main")
    assert labels(site) == {f"sh-{name}": "regression" for name in "a" + others}


def test_the_baseline_runs_although_a_shared_store_has_its_pass(site, tmp_path):
    local(site, "sh", "a")
    site.append("targets/sh/examples/a.sh", f"test ! -e {tmp_path}/outage\n")
    commit_all(site.root)
    site.env["ARENA_CACHE"] = str(store := tmp_path / "store")
    site.passes()
    records = files_of(store)
    (tmp_path / "outage").touch()
    site.append("targets/sh/examples/a.sh", "true\n")
    fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"sh-a": "pre-existing"}
    assert files_of(store) == records


def test_rounds_alternate_and_a_lucky_pass_is_not_kept(site):
    log = site.root / "executed.log"
    local(
        site,
        "sh",
        "a",
        head=f"[prepare.setup]\ncommand = {counting(log, 'prepare')}\n",
        more='prepare = ["setup"]\nisolate = false',
    )
    site.append("targets/sh/examples/a.sh", f"echo there >> {log}\n")
    commit_all(site.root)
    site.write("targets/sh/examples/a.sh", f'{EXAMPLE}echo here >> {log}\n[ "$(grep -c here$ {log})" = 5 ]\n')
    printed = fails(site, "run", "--against", "HEAD", "--rounds", "2")
    assert log.read_text().split() == ["prepare", "here", "prepare", "there", "here", "there", "here"]
    node = site.nodes["arena:sh-a"]
    assert (node["baseline"], node["status"]) == ("flaky", "failed")
    assert [turn["status"] for turn in node["rounds"]] == ["failed", "passed", "failed", "passed", "passed"]
    assert all(f"{turn['load']:.2f}" in printed for turn in node["rounds"])
    assert " failed " in (site.root / node["log"]).read_text()
    fails(site, "run")


def test_the_baseline_runs_at_its_own_pin_offline_and_without_overrides(site):
    upstream = pinned(site, "lib", "a")
    commit_all(site.root)
    commit(upstream, {"examples/a.sh": f"{EXAMPLE}false\n"})
    succeeds(site, "lock", "--upgrade")
    succeeds(site, "sync")
    moved = upstream.rename(upstream.with_name("moved"))
    clones = files_of(site.root / ".arena/clones")
    fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"lib-a": "regression"}
    assert files_of(site.root / ".arena/clones") == clones
    site.env["LIBTMUX_DOCS_ARENA_LIB"] = str(moved)
    fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"lib-a": "regression"}
    shutil.rmtree(site.root / ".arena")
    assert "cannot be synced" in fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"lib-a": "unknown"}


def test_the_baseline_unpacks_its_own_archive(site):
    site.write(
        "targets/lib/BUILD.toml", '[worktree]\narchive = "cp ../../../lib.tgz {{out}}"\n' + generator("lib")
    )
    make_tar(site.root.parent / "lib.tgz", {"lib/examples/a.sh": EXAMPLE})
    succeeds(site, "lock")
    commit_all(site.root)
    make_tar(site.root.parent / "lib.tgz", {"lib/examples/a.sh": f"{EXAMPLE}false\n"})
    succeeds(site, "lock", "--upgrade")
    succeeds(site, "sync")
    fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"lib-a": "regression"}


def test_a_commit_with_no_arena_makes_all_new_and_a_broken_one_tells_nothing(site):
    commit_all(site.root)
    site.write("targets/sh/BUILD.toml", "not TOML")
    commit_all(site.root)
    local(site, "sh", "a", more='build = "false"')
    fails(site, "run", "--against", "HEAD~1")
    assert labels(site, "") == dict.fromkeys(["build:sh-a", "lend:sh-a", "arena:sh-a"], "new")
    assert "not valid TOML" in fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"sh-a": "unknown"}


def test_a_failing_build_runs_in_every_round_in_both_trees(site):
    log = site.root / "executed.log"
    local(site, "sh", "a", more=f'build = [{counting(log, "build")}, ["cp", "made", "{{{{build}}}}"]]')
    made = site.write("targets/sh/made", "")
    commit_all(site.root)
    made.unlink()
    fails(site, "run", "--against", "HEAD", "--rounds", "2")
    assert (site.executed(), labels(site, "build:")) == (["build"] * 5, {"sh-a": "regression"})


def test_coverage_is_new_where_the_commit_has_no_pages(site):
    local(site, "sh", "a")
    commit_all(site.root)
    site.write("targets/site.toml", 'pages = ["page.md"]')
    site.write("page.md", quote("count.sh"))
    fails(site, "run", "coverage", "--against", "HEAD")
    assert labels(site, "") == {"coverage": "new"}


def test_a_folder_outside_the_repository_has_no_baseline(site):
    local(site, "sh", [], head=f'[worktree]\npath = "{site.root.parent}/lib"\n')
    site.write("../lib/examples/a.sh", f"{EXAMPLE}false\n")
    commit_all(site.root)
    assert "outside the repository" in fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"sh-a": "unknown"}


def test_an_ignored_input_does_not_put_the_blame_on_the_baseline(site):
    local(site, "sh", "a", more='inputs = ["local.env"]')
    site.write(".gitignore", "local.env\n")
    site.write("targets/sh/local.env", "")
    site.append("targets/sh/examples/a.sh", "test -e local.env\n")
    site.write("targets/site.toml", 'pages = ["page.md"]')
    site.write("page.md", "Words.\n")
    commit_all(site.root)
    site.append("targets/sh/examples/a.sh", "false\n")
    site.write("page.md", quote("count.sh"))
    fails(site, "run", "--against", "HEAD")
    assert labels(site, "") == dict.fromkeys(["lend:sh-a", "arena:sh-a", "coverage"], "regression")


def test_ignored_files_that_a_step_watches_or_a_library_names_are_there_too(site):
    head = '[prepare.setup]\ncommand = "cat step.env"\nwatches = ["step.env"]\n'
    head += '[[library]]\nname = "extra"\nfiles = ["library.env"]\n'
    local(site, "sh", "a", head=head, more='prepare = ["setup"]\ndependencies = [":extra"]')
    site.write(".gitignore", "*.env\n")
    for name in ("step", "library"):
        site.write(f"targets/sh/{name}.env", "")
    site.append("targets/sh/examples/a.sh", "test -e library.env\n")
    commit_all(site.root)
    site.append("targets/sh/examples/a.sh", "false\n")
    fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"sh-a": "regression"}


def test_a_new_file_below_a_linked_input_is_not_copied_to_the_baseline(site):
    local(site, "sh", "a", more='inputs = ["data"]')
    site.write("targets/sh/real/old", "")
    (site.root / "targets/sh/data").symlink_to("real")
    site.append("targets/sh/examples/a.sh", "test ! -e data/new\n")
    commit_all(site.root)
    site.write("targets/sh/real/new", "")
    fails(site, "run", "--against", "HEAD")
    assert labels(site) == {"sh-a": "regression"}


def test_an_ignored_input_is_not_copied_through_a_link_of_the_baseline(site, tmp_path_factory):
    local(site, "sh", "a", more='inputs = ["data"]')
    site.write(".gitignore", "*.env\n")
    (link := site.root / "targets/sh/data").symlink_to(outside := tmp_path_factory.mktemp("outside"))
    commit_all(site.root)
    link.unlink()
    site.write("targets/sh/data/local.env", "")
    site.append("targets/sh/examples/a.sh", "false\n")
    fails(site, "run", "--against", "HEAD")
    assert list(outside.iterdir()) == []


def test_an_interrupt_at_the_baseline_leaves_a_report_that_says_so(site):
    local(site, "sh", "a")
    site.append(
        "targets/sh/examples/a.sh", outbox.append_command(site.root / "reached", "") + "; sleep 600\n"
    )
    commit_all(site.root)
    site.write("targets/sh/examples/a.sh", f"{EXAMPLE}false\n")
    with site.start("arena", "run", "--against", "HEAD") as process:
        wait_until((site.root / "reached").exists)
        process.terminate()
        _, stderr = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in stderr) == (130, False)
    assert site.report["problems"] == ["the run was interrupted"]
    assert site.nodes["lend:sh-a"]["code"] == "nonzero-exit"


def test_bad_usage_is_refused_before_anything_runs(site):
    local(site, "sh", "a")
    site.env["GIT_CEILING_DIRECTORIES"] = str(site.root.parent)
    assert "--rounds needs --against" in fails(site, "run", "--rounds", "2", status=2)
    assert "needs a git repository" in fails(site, "run", "--against", "main", status=2)
    commit_all(site.root)
    assert "has no commit 'nope'" in fails(site, "run", "--against", "nope", status=2)
    assert not site.nodes
    succeeds(site, "run", "--against", "main")
