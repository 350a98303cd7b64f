"""A lend that must run never gets what a prepare step or a build made from other inputs."""

import shutil
import time

import pytest

from tests.graph.counted import BUILD, example, install, ran

USES_PRODUCT = """
[[artifact]]
name = "sh-a"
prepare = ["make"]
proof = "witness"
run = "sh lib.sh {{shared}}/product a"
"""


def declare(site, script, step="", artifact=""):
    """One artifact, which passes while the step's `script` prints `true`."""
    command = f"""command = ["sh", "-c", '{script} > $0/product', "{{{{shared}}}}"]"""
    site.write(BUILD, f"[prepare.make]\n{command}\n{step}\n{USES_PRODUCT}{artifact}\n")


def fails(site):
    return site.arena("run").returncode == 1 and site.nodes["lend:sh-a"]["code"] == "nonzero-exit"


@pytest.mark.parametrize("step", ["", 'watches = ["deps.txt"]'])
def test_a_step_reruns_for_a_library_of_another_worktree(counted, step):
    counted.write("targets/base/BUILD.toml", '[[library]]\nname = "core"\nfiles = ["core.sh"]\n')
    counted.write("targets/base/core.sh", "true\n")
    declare(counted, "cat ../base/core.sh", step, 'dependencies = ["targets/base:core"]')
    counted.passes()
    counted.write("targets/base/core.sh", "false\n")
    assert fails(counted)


def test_a_step_that_watches_everything_reruns_for_an_ignored_input(counted):
    counted.write(".gitignore", "local.sh\n")
    counted.write("targets/sh/local.sh", "true\n")
    declare(counted, "cat local.sh", artifact='inputs = ["local.sh"]')
    counted.passes()
    counted.write("targets/sh/local.sh", "false\n")
    assert fails(counted)


def test_a_step_reruns_for_a_keyed_variable_of_its_artifact(counted):
    declare(counted, "echo $FLAGS", artifact='env_inputs = ["FLAGS"]')
    counted.env["FLAGS"] = "true"
    counted.passes()
    counted.env["FLAGS"] = "false"
    assert fails(counted)


def test_a_step_reruns_for_a_tool_of_its_artifact(counted):
    declare(counted, "compiler", artifact='tools = ["compiler"]')
    install(counted, "compiler", "echo true 1.0")
    counted.passes()
    install(counted, "compiler", "echo false 2.0")
    assert fails(counted)


def test_a_step_reruns_for_a_tool_or_an_ignored_input_of_its_suite(counted):
    suite = 'name = "s"\nsuite = "harness"\ncommand = "true"\nprepare = ["make"]\n'
    needs = 'tools = ["compiler"]\ninputs = ["local.txt"]\n'
    counted.write(
        BUILD, f'[prepare.make]\ncommand = "sh ../../count.sh make"\n[[conformance]]\n{suite}{needs}'
    )
    counted.write(".gitignore", "local.txt\n")
    for version, text in (("1.0", "one"), ("2.0", "one"), ("2.0", "two")):
        install(counted, "compiler", f"echo {version}")
        counted.write("targets/sh/local.txt", text)
        assert counted.passes("prepare:sh/make") == ["make"]
        assert counted.passes("prepare:sh/make") == []


def test_a_step_does_not_vouch_for_what_another_made_while_it_had_another_name(counted):
    declare(counted, "echo false")
    assert fails(counted)
    before = (counted.root / BUILD).read_text()
    counted.write(BUILD, before.replace("make", "renamed").replace("false", "true"))
    counted.passes()
    counted.write(BUILD, before)
    assert fails(counted)


def test_the_product_of_an_earlier_recipe_is_gone(counted):
    declare(counted, "echo true", 'outputs = ["{{shared}}/product"]')
    counted.passes()
    counted.replace(BUILD, "$0/product", "$0/mistyped")
    assert counted.arena("run").returncode == 1
    assert counted.nodes["lend:sh-a"]["code"] == "prepare-failed"


def test_the_product_of_a_deleted_file_is_gone_and_an_edit_keeps_the_folder(counted):
    declare(counted, "cp -R extra $0; echo cat $0/extra/more.txt")
    more = counted.write("targets/sh/extra/more.txt", "one\n")
    counted.passes()
    kept = counted.write(".arena/shared/sh/compiler-cache", "")
    more.write_text("two\n")
    counted.write("targets/sh/extra/new.txt", "")
    counted.passes()
    more.unlink()
    counted.passes("--no-prepare")
    assert kept.exists()
    assert fails(counted)


def test_every_step_reruns_once_the_shared_folder_was_removed(counted):
    declare(counted, "echo true")
    counted.append(BUILD, '[[artifact]]\nname = "b"\nproof = "witness"\nrun = "tmux new-session -d cat"\n')
    counted.passes()
    shutil.rmtree(counted.root / ".arena/shared")
    counted.doit("forget", "lend")
    counted.passes("b")
    counted.passes("sh-a")


def test_clean_removes_what_builds_share_in_a_worktree_without_steps(counted):
    build = 'build = "touch {{shared}}/kept {{build}}/made"'
    counted.write(BUILD, f'[[artifact]]\nname = "a"\nproof = "witness"\n{build}\nrun = "tmux new -d cat"\n')
    counted.passes()
    assert (kept := counted.root / ".arena/shared/sh/kept").exists()
    assert counted.doit("clean").returncode == 0
    assert not kept.exists()


def test_what_a_run_left_in_its_build_folder_does_not_reach_the_next(counted):
    counted.write(example("a"), 'touch "$1.left"\n')
    counted.passes("sh-a")
    counted.replace(BUILD, "lib.sh {{build}}/example", "lib.sh {{build}}/example.left")
    assert fails(counted)


@pytest.mark.parametrize("output", ["{{here}}/made", "{{worktree}}/{{name}}.out"])
def test_an_output_with_a_placeholder_is_no_input(counted, output):
    counted.replace(BUILD, "{{shared}}/deps.txt", output)
    assert counted.passes("sh-a") == ran("a", prepare=True)
    assert counted.passes("sh-a") == []


def test_a_step_that_has_nothing_in_the_shared_folder_is_spared_when_that_is_emptied(counted):
    step = '[prepare.fetch]\ncommand = "sh ../../count.sh fetch"\nwatches = ["deps.txt"]'
    declare(counted, "echo true", f'dependencies = ["fetch"]\n{step}')
    assert "fetch" in counted.passes()
    (counted.root / "targets/sh/extra/data.txt").unlink()
    assert counted.passes() == []
    assert counted.uncached() == {"prepare:sh/make"}
    counted.replace(BUILD, "echo true", "echo :")
    assert counted.passes() == ["lend a"]


@pytest.mark.parametrize("word", ["../../setup", "{{here}}/../../setup"])
def test_a_script_beside_the_worktree_is_not_run_to_learn_its_version(counted, word):
    counted.write("setup", f'#!/bin/sh\nsh {counted.root}/count.sh setup "$@"\n', mode=0o755)
    counted.replace(BUILD, '["sh", "{{here}}/../../count.sh", "prepare"]', f'["{word}"]')
    assert counted.passes("sh-a") == [*ran("a"), "setup"]
    assert counted.passes("sh-a") == []
    counted.append(BUILD, f'tools = ["{word}"]\n')
    assert "setup --version" in counted.passes("sh-a")


def test_watches_that_match_no_file_are_named(counted):
    declare(counted, "echo true", 'watches = ["deps.txt", "optional.lock"]')
    counted.passes()
    assert counted.report["warnings"] == []
    counted.replace(BUILD, "deps.txt", "dpes.txt")
    counted.passes()
    assert 'step "make": watches: no file matches' in counted.report["warnings"][0]


@pytest.fixture
def reads_all(counted):
    """A step without `watches` that needs one example and one library file."""
    counted.replace(BUILD, 'watches = ["deps.txt"]\n', "")
    counted.replace(
        BUILD, '"{{shared}}/deps.txt"]]', '"{{shared}}/deps.txt"], ["ls", "examples/a.sh", "extra/x"]]'
    )
    counted.write("targets/sh/extra/x", "")
    counted.passes()
    return counted


@pytest.mark.parametrize("path", [example("a"), "targets/sh/extra/x"])
def test_no_pass_outlives_a_file_that_its_step_read(reads_all, path):
    (reads_all.root / path).unlink()
    assert f"{path.removeprefix('targets/sh/')} was removed" in reads_all.arena("why", "sh-b").stdout
    assert reads_all.arena("run", "sh-b").returncode == 1
    assert reads_all.nodes["lend:sh-b"]["code"] == "prepare-failed"


def test_after_a_step_that_may_read_anything_only_those_rerun_whose_products_differ(reads_all):
    reads_all.write(example("e"), "true\n")
    assert [line for line in reads_all.passes() if "build" not in line] == ["lend e", "prepare"]
    (reads_all.root / example("c")).unlink()
    assert [line for line in reads_all.passes() if "build" not in line] == ["prepare"]
    assert reads_all.passes() == []


def test_an_example_that_breaks_a_step_without_watches_fails_the_others_too(reads_all):
    reads_all.replace(BUILD, '["ls", ', '["sh", "-n", ')
    reads_all.passes()
    reads_all.write(example("a"), "if\n")
    assert reads_all.arena("run", "sh-b").returncode == 1


def test_a_pass_expires_with_its_prepare_step(counted, monkeypatch):
    counted.write("targets/site.toml", '[cache]\nmax_age = "2h"\n')
    counted.passes("sh-a")
    kept = counted.write(".arena/shared/sh/downloaded", "")
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3600)
    assert counted.passes("sh-a", "sh-b") == ran("b")
    monkeypatch.setattr(time, "time", lambda: now + 7300)
    assert "max_age" in counted.arena("why", "sh-b").stdout
    assert counted.passes("sh-b") == ran("b", prepare=True)
    assert not kept.exists()
    assert counted.passes("sh-b") == []
