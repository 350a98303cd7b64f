"""A build that reuses what an earlier one left never passes off an old program."""

import os
import shutil
import subprocess

import pytest

from tests.toolchains import need

BUILD = "targets/ex/BUILD.toml"
# awk is the compiler: it joins a source and its header. No rule names that header.
MAKEFILE = """
.PRECIOUS: %.o
%: %.o lib.o
\tcat $^ > $@
%.o: %.src
\tawk '/^include/ { while ((getline line < $$2) > 0) print line > "$@"; next } { print > "$@" }' $<
"""


@pytest.fixture
def project(site):
    need("strace", "make", "awk", "git")
    subprocess.run(["git", "init", "-q", site.root], check=True)
    site.write(
        BUILD,
        """
        [worktree]
        path = "//"
        [[artifact]]
        each = "?.src"
        name = "{{stem}}"
        service = "none"
        build = [["make", "-r", "{{stem}}"], ["cp", "{{stem}}", "{{build}}/program"]]
        run = "sh -e {{build}}/program"
        """,
    )
    site.write("Makefile", MAKEFILE.encode())
    site.write(".gitignore", "*.o\n/a\n/b\n")
    site.write("a.src", "true\n")
    site.write("b.src", "true\n")
    site.write("lib.src", "include header\n")
    site.write("header", "true\n")
    return site


def failing(site, *args):
    site.arena("run", *args)
    return sorted(name for name, node in site.nodes.items() if name[:6] == "arena:" and node["code"])


def test_an_undeclared_header_rebuilds_every_example_even_one_whose_build_never_opened_it(project):
    project.passes("a")
    project.passes("b")
    project.passes()
    assert project.uncached() == set()
    project.write("header", "false\n")
    assert failing(project, "b") == ["arena:b"]
    assert failing(project) == ["arena:a", "arena:b"]
    assert project.nodes["arena:a"]["code"] == "nonzero-exit"


def test_one_object_is_remade_although_another_has_read_the_new_header(project):
    project.write("a.src", "include header\nmine=$value\n")
    project.write("lib.src", 'include header\n[ "$mine" = "$value" ]\n')
    project.write("header", "value=1\n")
    project.passes("a")
    project.write("header", "value=2\n")
    project.append("a.src", "true\n")
    project.passes("a")


def test_a_source_with_an_old_time_is_seen_and_a_sound_edit_stays_warm(project):
    project.passes()
    library = (project.root / "lib.o").stat()
    project.append("a.src", "true\n")
    project.passes()
    assert project.uncached() == {"build:a", "lend:a", "arena:a"}
    os.utime(project.write("b.src", "false\n"), (1e9, 1e9))
    assert failing(project) == ["arena:b"]
    assert (project.root / "lib.o").stat().st_ctime_ns == library.st_ctime_ns


def test_a_new_command_in_the_makefile_is_seen(project):
    project.passes("a")
    project.replace("Makefile", "cat $^ >", "echo false >")
    assert failing(project, "a") == ["arena:a"]


def test_force_removes_only_untracked_files_that_a_build_created_and_nobody_changed(project):
    project.replace("Makefile", "> $@\n", "> $@; echo built >> notes; sed -i s/x/y/ draft\n")
    for name in ("notes", "draft"):
        project.write(name, "the user's\n")
    project.passes()
    subprocess.run(["git", "add", "-f", "b"], cwd=project.root, check=True)
    project.append("b.o", "true\n")
    project.replace(BUILD, '["make", "-r", "{{stem}}"], ["cp", "{{stem}}"', '["cp", "{{file}}"')
    project.passes("--force")
    left = {path.name for path in project.root.iterdir()}
    assert left & {"a", "a.o", "lib.o", "b", "b.o"} == {"b", "b.o"}
    for name in ("notes", "draft"):
        assert (project.root / name).read_text().startswith("the user's\n")


def test_a_stale_product_that_may_not_be_removed_fails_the_build(project):
    project.passes("a")
    subprocess.run(["git", "add", "-f", "lib.o"], cwd=project.root, check=True)
    project.append("header", "true\n")
    assert failing(project, "a") == ["arena:a"]
    assert "header changed, but the build reused lib.o" in project.nodes["build:a"]["reason"]
    (project.root / "lib.o").unlink()
    project.passes("a")


def test_a_build_by_hand_is_no_false_alarm(project):
    project.passes("a")
    project.append("lib.src", "true\n")
    subprocess.run(["make", "-rs", "a"], cwd=project.root, check=True)
    project.passes("a")


@pytest.mark.slow
def test_cargo_stays_warm_and_cannot_miss_a_source_with_an_old_time(site):
    need("strace", "cargo")
    build = [
        ["cargo", "build", "--offline", "--target-dir", "{{shared}}", "--example", "{{stem}}"],
        ["cp", "{{shared}}/debug/examples/{{stem}}", "{{build}}/a"],
    ]
    table = f'each = "examples/*.rs"\nname = "{{{{stem}}}}"\nservice = "none"\n{build = }\n'
    site.write(BUILD, f'[worktree]\npath = "//"\n[[artifact]]\n{table}run = "{{{{build}}}}/a"\n')
    site.write("Cargo.toml", '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"\n')
    site.write("Cargo.lock", 'version = 3\n\n[[package]]\nname = "m"\nversion = "0.1.0"\n')
    site.write("src/lib.rs", "mod inner;\npub use inner::ok;\n")
    site.write("src/inner.rs", "pub fn ok() -> bool { true }\n")
    for name in "ab":
        site.write(f"examples/{name}.rs", "fn main() { assert!(m::ok()); }\n")
    site.passes("a")
    site.passes()
    site.append("examples/a.rs", "// edited\n")
    site.passes()
    assert site.uncached() == {"build:a", "lend:a", "arena:a"}
    site.append("src/inner.rs", "// edited\n")
    marker = next((site.root / ".arena/stamps").glob("*.removed")).stat()
    site.passes()
    assert next((site.root / ".arena/stamps").glob("*.removed")).stat() == marker
    os.utime(site.write("src/inner.rs", "pub fn ok() -> bool { false }\n"), (1e9, 1e9))
    assert failing(site, "b") == ["arena:b"]
    assert failing(site) == ["arena:a", "arena:b"]


def test_a_new_command_fails_a_build_whose_product_may_not_be_removed(project):
    project.passes("a")
    subprocess.run(["git", "add", "-f", "a"], cwd=project.root, check=True)
    project.replace("Makefile", "cat $^ >", "echo false >")
    assert failing(project, "a") == ["arena:a"]
    assert "Makefile changed, but the build reused a" in project.nodes["build:a"]["reason"]


def make_by_hand(project, recipe):
    """Let the user make the products, and give the project one artifact with this recipe."""
    subprocess.run(["make", "-rs", "a"], cwd=project.root, check=True)
    table = '[[artifact]]\nname = "a"\nservice = "none"\n'
    project.write(BUILD, f'[worktree]\npath = "//"\n{table}{recipe}\n')


def test_a_run_that_builds_sees_a_source_with_an_old_time(project):
    make_by_hand(project, 'run = [["make", "-r", "a"], ["sh", "-e", "a"]]')
    project.passes()
    os.utime(project.root / "a.src", (1e9, 1e9))
    project.passes("--force")
    os.utime(project.write("a.src", "fals\n"), (1e9, 1e9))
    assert failing(project) == ["arena:a"]
    assert project.nodes["arena:a"]["code"] == "nonzero-exit"
    assert (project.root / "a.src").stat().st_mtime == 1e9
    assert (project.root / "a").read_text() == "true\ntrue\n"


@pytest.mark.parametrize(
    "recipe", ['build = "make -r a"', 'prepare = ["a"]\n[prepare.a]\ncommand = "make -r a"']
)
def test_a_set_up_that_cannot_build_from_clean_fails_for_a_source_with_an_old_time(project, recipe):
    make_by_hand(project, f'run = "sh -e a"\n{recipe}')
    project.passes()
    os.utime(project.write("a.src", ": ok\n"), (1e9, 1e9))
    for _ in range(2):
        assert failing(project) == ["arena:a"]
        assert "a.src changed but kept an old modification time" in project.nodes["arena:a"]["reason"]
    os.utime(project.root / "a.src")
    project.passes()


def test_a_run_whose_tracer_was_killed_is_repeated(site):
    need("strace")
    table = '[[artifact]]\nname = "a"\nservice = "none"\nrun = "sh a.sh"\n'
    site.write(BUILD, f'[worktree]\npath = "//"\n{table}')
    script = """
        find_tracer() { while read name value; do [ $name = TracerPid: ] && tracer=$value; done; }
        find_tracer < /proc/$$/status
        if [ "$tracer" != 0 ]; then
            kill -9 $tracer
            while [ -e /proc/$$ ]; do :; done
        fi
        [ ! -f a.sh ]
    """
    site.write("a.sh", script)
    assert failing(site) == ["arena:a"]


def test_a_program_that_a_thread_executes_is_an_input(site):
    need("strace")
    table = '[[artifact]]\nname = "a"\nservice = "none"\nrun = "{{python}} a.py"\n'
    site.write(BUILD, f'[worktree]\npath = "//"\n{table}')
    site.write(
        "a.py", "import os, threading\nthreading.Thread(target=os.execv, args=('./b', ['b'])).start()\n"
    )
    for program, expected in (("true", []), ("false", ["arena:a"])):
        shutil.copy(shutil.which(program), site.root / "b")
        assert failing(site) == expected
