"""Stale passes that other build tools have shipped."""

import os
import shutil
import signal
import subprocess
import time

import pytest

import arena
from tests.graph.counted import BUILD, NAMES, example, gate, install, ran
from tests.project import wait_until
from tests.toolchains import need, tmux_version


@pytest.fixture
def untraced(counted):
    """Every shared file of this worktree is in each key."""
    counted.append(BUILD, "trace = false\n")
    return counted


def settle():
    """Let every file become old enough to be remembered by its stat, which is the path under test."""
    time.sleep(0.1)


def test_an_edit_that_keeps_size_and_mtime_is_seen(counted):
    settle()
    counted.passes("sh-a")
    file = counted.root / example("a")
    before = file.stat()
    file.write_text("false\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    assert counted.arena("run", "sh-a").returncode == 1


@pytest.mark.parametrize("edit", ["kept", "undone", "new file"])
def test_a_pass_is_not_stored_when_an_input_changed_during_the_run(untraced, edit):
    untraced.write(example("a"), gate(untraced, "lend"))
    settle()
    with untraced.start("arena", "run", "sh-a") as running:
        wait_until((untraced.root / "lend.reached").exists)
        changed = untraced.write(
            "targets/sh/new.txt" if edit == "new file" else "targets/sh/deps.txt", "two\n"
        )
        if edit == "undone":
            changed.write_text("one\n")
        untraced.write("lend.go", "")
        _, stderr = running.communicate()
    assert running.returncode == 0
    assert f"sh:{changed.name} changed during the run" in stderr
    assert f"sh:{changed.name} changed during the run" in untraced.nodes["lend:sh-a"]["reason"]
    untraced.executed()
    changed.unlink() if edit == "new file" else changed.write_text("one\n")
    assert "lend a" in untraced.passes("sh-a")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_prepare_step_does_not_count_as_done(counted, number):
    counted.replace(BUILD, '"{{shared}}/deps.txt"]]', '"{{shared}}/deps.txt"], ["sh", "wait.sh"]]')
    counted.write("targets/sh/wait.sh", gate(counted, "prepare"))
    go = counted.write("prepare.go", "")
    counted.passes("sh-a")
    go.unlink()
    (counted.root / "prepare.reached").unlink()
    with counted.start("doit", "arena:sh-a", "force=1") as running:
        wait_until((counted.root / "prepare.reached").exists)
        running.send_signal(number)
        running.communicate()
    counted.executed()
    counted.write("prepare.go", "")
    assert counted.passes("sh-b") == ran("b", prepare=True)


def test_a_declared_input_that_git_ignores_is_keyed(counted):
    counted.write("targets/sh/.gitignore", "secrets/\n")
    counted.append(BUILD, 'inputs = ["secrets"]\n')
    counted.passes("sh-a")
    for text in ("one", "two"):
        counted.write("targets/sh/secrets/token", text)
        assert counted.passes("sh-a") == ran("a")


def test_a_swapped_compiler_is_seen(counted):
    counted.append(BUILD, 'tools = ["cc"]\n')
    for version in ("1.0", "1.1"):
        install(counted, "cc", "")
        source = counted.write("cc.c", f'int puts(const char *); int main(void) {{ puts("cc {version}"); }}')
        subprocess.run([need("gcc"), source, "-o", counted.root / "bin/cc"], check=True)
        settle()
        assert "lend a" in counted.passes("sh-a")
        assert counted.passes("sh-a") == []


@pytest.mark.parametrize("says", ["tool {}.0", "v{}"])
def test_a_new_version_behind_an_unchanged_shim_is_seen(counted, says):
    install(counted, "python", f"cat {counted.root}/version")
    counted.append(BUILD, 'tools = ["python"]\n')
    for version in (1, 2):
        counted.write("version", says.format(version))
        settle()
        assert "lend a" in counted.passes("sh-a")
        assert counted.passes("sh-a") == []


def test_a_tool_that_tells_no_version_is_keyed_by_its_digest(counted):
    counted.append(BUILD, 'tools = ["mute"]\n')
    for text in ("exit 1", "exit 1 # edited"):
        install(counted, "mute", text)
        assert "lend a" in counted.passes("sh-a")


def test_another_tmux_is_another_key(counted):
    for version in ("3.2a", "3.6a"):
        counted.env["LIBTMUX_DOCS_ARENA_TMUX"] = tmux_version(version)
        assert "lend a" in counted.passes("sh-a")


def test_a_new_distribution_for_the_python_placeholder_is_seen(untraced):
    untraced.append(BUILD, 'env = { PYTHON = "{{python}}" }\n')
    untraced.env["PYTHONPATH"] = os.pathsep.join(
        [f"{untraced.root}/packages", os.environ.get("PYTHONPATH", "")]
    )
    for version in ("1.0", "1.1"):
        shutil.rmtree(untraced.root / "packages", ignore_errors=True)
        untraced.write(f"packages/thing-{version}.dist-info/METADATA", f"Name: thing\nVersion: {version}\n")
        assert "lend a" in untraced.passes("sh-a")


@pytest.mark.slow
def test_an_edit_to_the_arena_itself_is_seen(counted):
    counted.env["PYTHONPATH"] = str(counted.root / "copy")
    counted.passes("sh-a")
    shutil.copytree(arena.__path__[0], counted.root / "copy/arena")
    assert counted.passes("sh-a") == []
    counted.append("copy/arena/result.py", "# edited\n")
    assert "lend a" in counted.passes("sh-a")


def test_a_library_of_another_worktree_is_seen_through_a_dependency_s_dependency(counted):
    counted.write("targets/base/core/x.txt", "one")
    counted.write("targets/base/BUILD.toml", '[[library]]\nname = "core"\nfiles = ["core"]\n')
    counted.replace(
        BUILD, 'files = ["extra/**"]', 'files = ["extra/**"]\ndependencies = ["targets/base:core"]'
    )
    counted.append(BUILD, 'overrides."examples/c.sh" = { dependencies = [":sh-d"] }\n')
    counted.passes()
    counted.write("targets/base/core/x.txt", "two")
    assert counted.passes() == ran("c", "d", prepare=True)


def test_a_helper_beside_the_build_file_is_keyed_when_the_worktree_is_elsewhere(untraced):
    (untraced.root / "ports").mkdir()
    (untraced.root / "targets/sh").rename(untraced.root / "ports/sh")
    untraced.write(
        BUILD, b'[worktree]\npath = "//ports/sh"\n' + (untraced.root / "ports/sh/BUILD.toml").read_bytes()
    )
    untraced.write("targets/sh/helper.sh", "one")
    untraced.passes()
    untraced.write("targets/sh/helper.sh", "two")
    assert untraced.passes() == ran(*NAMES)


def test_a_file_behind_a_link_that_leaves_the_worktree_is_keyed(untraced):
    untraced.write("outside/folder/x", "one")
    untraced.write("outside/file", "one")
    (untraced.root / "targets/sh/folder").symlink_to("../../outside/folder")
    (untraced.root / "targets/sh/file").symlink_to("../../outside/file")
    settle()
    untraced.passes("sh-a")
    for path in ("outside/folder/x", "outside/folder/new", "outside/file"):
        untraced.write(path, "two")
        assert untraced.passes("sh-a") == ran("a")


def test_a_file_behind_a_link_in_a_declared_folder_is_keyed(counted):
    counted.write("targets/sh/.gitignore", "modules/\n")
    counted.append(BUILD, 'inputs = ["modules"]\n')
    for path in ("outside/x", "targets/sh/modules/v1/x", "targets/sh/modules/v2/x"):
        counted.write(path, "one")
    modules = counted.root / "targets/sh/modules"
    for link, target in {"linked": "../../../outside", "current": "v1", "v1/loop": ".."}.items():
        (modules / link).symlink_to(target)
    counted.passes("sh-a")
    counted.write("outside/x", "two")
    assert counted.passes("sh-a") == ran("a")
    (modules / "current").unlink()
    (modules / "current").symlink_to("v2")
    assert counted.passes("sh-a") == ran("a")


@pytest.mark.parametrize(
    ("word", "cwd"),
    [("../../wrap", "."), ("{{here}}/../../wrap", "."), ("../../../wrap", "examples"), ("./../../wrap", ".")],
)
def test_a_script_of_the_project_that_starts_the_command_is_keyed(counted, word, cwd):
    counted.replace(BUILD, 'run = "sh lib.sh', f'cwd = "{cwd}"\nrun = "{word} lib.sh')
    for comment in ("one", "two"):
        script = f'#!/bin/sh\n# {comment}\necho 1.0; cd {counted.root}/targets/sh; exec bash "$@"\n'
        counted.write("wrap", script, mode=0o755)
        assert "lend a" in counted.passes("sh-a")
    assert counted.passes("sh-a") == []


@pytest.mark.parametrize("folder", ["../../tools", "{{here}}/../../tools"])
def test_a_script_of_the_project_on_a_recipe_s_own_path_is_keyed(counted, folder):
    search = f"{folder}:{os.environ['PATH']}"
    counted.replace(BUILD, 'run = "sh lib.sh', f'env = {{ PATH = "{search}" }}\nrun = "wrap lib.sh')
    for comment in ("one", "two"):
        counted.write("tools/wrap", f'#!/bin/sh\n# {comment}\nexec sh "$@"\n', mode=0o755)
        assert "lend a" in counted.passes("sh-a")
    assert counted.passes("sh-a") == []


def test_a_distribution_that_changed_during_the_run_stores_no_pass(untraced):
    untraced.append(BUILD, 'env = { PYTHON = "{{python}}" }\nisolate = false\n')
    untraced.env["PYTHONPATH"] = str(untraced.write("packages/x", "").parent)
    untraced.write(example("a"), f"mkdir -p {untraced.root}/packages/thing-1.0.dist-info\n")
    untraced.passes("sh-a")
    assert "distribution thing changed during the run" in untraced.nodes["lend:sh-a"]["reason"]


@pytest.mark.parametrize("glob", ["**", "*.{md,sh}"])
def test_a_glob_of_pages_does_not_hide_code_from_the_key(untraced, glob):
    untraced.write("targets/site.toml", f'pages = ["targets/sh/docs/{glob}", "targets/sh/*.txt"]\n')
    for path in ("docs/helper.sh", "docs/page.md", "index.txt"):
        untraced.write(f"targets/sh/{path}", "one\n")
    untraced.passes("sh-a")
    for page in ("docs/page.md", "index.txt"):
        untraced.write(f"targets/sh/{page}", "two\n")
    assert untraced.passes("sh-a") == []
    untraced.write("targets/sh/docs/helper.sh", "two\n")
    assert untraced.passes("sh-a") == ran("a")


def test_a_folder_that_another_worktree_quotes_stays_in_the_key(untraced):
    untraced.write("targets/released/BUILD.toml", '[worktree]\nquoted_path = "//targets/sh/src"\n')
    for text in ("one", "two"):
        untraced.write("targets/sh/src/code.sh", text)
        assert "lend a" in untraced.passes("sh-a")
    assert untraced.passes("sh-a") == []
