"""What each kind of edit reruns, by a count of the commands that really executed."""

import os
import shutil

import pytest

from tests.ci.projects import EXAMPLE, counting, pinned, succeeds
from tests.graph.counted import BUILD, NAMES, example, install, ran
from tests.workspace.pinned import commit


@pytest.fixture
def warm(counted):
    assert counted.passes() == ran(*NAMES, prepare=True)
    return counted


def test_cached_artifacts_pay_for_no_prepare_step_even_when_its_stamp_is_gone(warm):
    shutil.rmtree(warm.root / ".arena/stamps")
    assert warm.passes() == []
    assert set(warm.nodes) == {f"{kind}:sh-{name}" for kind in ("lend", "arena") for name in NAMES}
    assert warm.uncached() == set()
    assert all((warm.root / node["log"]).is_file() for node in warm.nodes.values())


def test_an_mtime_a_comment_a_tag_and_an_ignored_file_rerun_nothing(counted):
    counted.write(".gitignore", "*.tmp\n")
    counted.passes()
    os.utime(counted.root / "targets/sh/lib.sh", (1, 1))
    counted.append(BUILD, '# a comment\ntags = ["quick"]\n')
    counted.write("targets/sh/scratch.tmp", "ignored")
    counted.write("targets/sh/__pycache__/x.pyc", "built in")
    assert counted.passes() == []


def test_a_bom_and_crlf_rerun_nothing(warm):
    text = (warm.root / BUILD).read_bytes()
    warm.write(BUILD, b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert warm.passes() == []


def test_an_example_reruns_itself_alone(warm):
    warm.append(example("b"), "# edited\n")
    assert warm.passes() == ran("b")


def test_a_library_reruns_its_dependents(warm):
    warm.write("targets/sh/extra/data.txt", "two\n")
    assert warm.passes() == ran("d")


def test_a_shared_file_reruns_only_what_read_it(warm):
    warm.write("targets/sh/LICENSE", "unread\n")
    assert warm.passes() == []
    warm.append("targets/sh/lib.sh", "# edited\n")
    assert warm.passes() == ran(*NAMES, build=False)


def test_with_trace_false_any_shared_file_reruns(counted):
    counted.append(BUILD, "trace = false\n")
    counted.passes("sh-a")
    counted.write("targets/sh/LICENSE", "unread\n")
    assert counted.passes("sh-a") == ran("a")


def test_a_watched_file_or_a_prepare_recipe_reruns_the_step_once_and_the_worktree(warm):
    warm.write("targets/sh/deps.txt", "two\n")
    assert warm.passes() == ran(*NAMES, prepare=True)
    warm.replace(BUILD, "watches =", 'env = { A = "1" }\nwatches =')
    assert warm.passes() == ran(*NAMES, prepare=True)


def test_a_run_recipe_reruns_the_lend_but_not_the_build(warm):
    warm.append(BUILD, "deadline = 170\n")
    assert warm.passes() == ran(*NAMES, build=False)


def test_another_worktree_reruns_nothing_here(warm):
    warm.write("targets/other/x.sh", "tmux new-session -d cat\n")
    warm.write("targets/other/BUILD.toml", '[[artifact]]\nname = "x"\nrun = "sh x.sh"\nproof = "witness"\n')
    assert warm.passes() == []
    assert warm.uncached() == {"lend:x", "arena:x"}


def test_an_edited_example_never_runs_as_the_binary_that_a_prepare_step_compiled_earlier(counted):
    counted.write(
        BUILD,
        """
        [prepare.compile]
        command = [["sh", "../../count.sh", "prepare"], ["cp", "-R", "examples", "{{shared}}"]]
        [[artifact]]
        each = "examples/*.sh"
        name = "sh-{{stem}}"
        prepare = ["compile"]
        proof = "witness"
        run = "sh lib.sh {{shared}}/{{file}} {{stem}}"
        """,
    )
    counted.passes()
    counted.write(example("a"), "false\n")
    assert counted.arena("run").returncode == 1
    assert counted.executed() == ran("a", prepare=True, build=False)
    assert counted.nodes["arena:sh-a"]["code"] == "nonzero-exit"


def test_a_deleted_output_reruns_its_step_only_when_a_lend_needs_it(warm):
    (warm.root / ".arena/shared/sh/deps.txt").unlink()
    assert warm.passes() == []
    warm.doit("forget", "lend:sh-a")
    assert warm.passes() == ran("a", prepare=True)
    (warm.root / ".arena/build/sh-a/example").unlink()
    warm.doit("forget", "lend:sh-a")
    assert warm.passes() == ran("a")


def test_a_build_that_leaves_nothing_in_its_folder_is_never_trusted(counted):
    counted.replace(BUILD, "{{build}}/example", "{{shared}}/{{stem}}")
    counted.passes("sh-a")
    counted.doit("forget", "lend:sh-a")
    assert counted.passes("sh-a") == ran("a")


def test_a_keyed_variable_reruns_and_another_does_not(counted):
    counted.append(BUILD, 'env_inputs = ["KEYED"]\n')
    counted.passes("sh-a")
    counted.env["UNKEYED"] = "1"
    assert counted.passes("sh-a") == []
    for value in ("", "hunter2"):
        counted.env["KEYED"] = value
        assert counted.passes("sh-a") == ran("a", prepare=True)
    state = [path for path in (counted.root / ".arena").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in state)


def test_a_fresh_copy_with_only_the_store_runs_nothing(warm, tmp_path):
    clone = warm.copy(tmp_path / "else where")
    clone.env |= {"HOME": str(tmp_path), "USER": "other", "LANG": "C", "SHELL": "/bin/sh"}
    shutil.copytree(warm.root / ".arena/cache", clone.root / ".arena/cache")
    assert clone.passes() == []
    assert clone.uncached() == set()


def test_a_moved_project_prepares_again_before_it_lends(warm, tmp_path):
    warm.root = warm.root.rename(tmp_path / "moved")
    warm.doit("forget", "lend:sh-a")
    assert warm.passes() == ran("a", prepare=True)


def test_a_cached_selection_reads_and_probes_nothing_of_another_worktree(counted):
    install(counted, "othertool", f"sh {counted.root}/count.sh probe; echo 1.0")
    counted.write("targets/other/x.sh", "")
    counted.write("targets/other/BUILD.toml", '[[artifact]]\neach = "*.sh"\nname = "x"\nrun = "othertool"\n')
    for expected in (ran(*NAMES, prepare=True), []):
        assert counted.doit("arena:sh-*").returncode == 0
        assert counted.executed() == expected
    assert "targets/other/x.sh" not in "".join(
        p.read_text() for p in counted.root.glob(".arena/memo/files-*")
    )
    counted.doit("info", "lend:x")
    assert counted.executed() == ["probe"]


def test_why_names_the_file_recipe_and_tool(counted):
    install(counted, "compiler", "echo compiler 1.0")
    counted.append(BUILD, 'tools = ["compiler"]\n')
    assert "has not passed in this checkout" in counted.arena("why", "sh-a").stdout
    counted.passes("sh-a")
    assert counted.arena("why", "sh-a").stdout == "lend:sh-a is up to date\n"
    install(counted, "compiler", "echo compiler 2.0")
    counted.append(BUILD, "deadline = 9\n")
    counted.append(example("a"), "\n")
    (counted.root / "targets/sh/deps.txt").unlink()
    assert counted.arena("why", "sh-a").stdout.splitlines() == [
        "lend:sh-a is stale:",
        "  file sh:deps.txt was removed",
        "  file sh:examples/a.sh changed",
        "  recipe deadline was added",
        "  tool compiler changed: compiler 1.0 -> compiler 2.0",
    ]


def test_a_script_beside_the_worktree_has_dependents(counted):
    counted.write("targets/bin/run", "#!/bin/sh\n", mode=0o755)
    counted.append(BUILD, 'overrides."examples/a.sh" = { run = "../bin/run" }\n')
    listed = counted.arena("list", "--dependents", "targets/bin/run").stdout
    assert [name for name in NAMES if f"sh-{name}" in listed] == ["a"]


def test_moving_a_pin_reruns_what_differs_between_its_commits(site):
    upstream = pinned(site, "lib", "ab", more=f"build = {counting(site.root / 'executed.log', '{{name}}')}")
    succeeds(site, "sync")
    assert site.passes() == ["lib-a", "lib-b"]
    for file, rerun in (("examples/a.sh", ["lib-a"]), ("shared.sh", ["lib-a", "lib-b"])):
        commit(upstream, {file: f"{EXAMPLE}true\n"})
        succeeds(site, "lock", "--upgrade")
        succeeds(site, "sync")
        assert site.passes() == rerun
