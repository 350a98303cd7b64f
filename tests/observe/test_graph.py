"""What is observed, through the graph: verdicts on lines and files, and passes that reads invalidate."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.graph.counted import gate
from tests.project import wait_until
from tests.toolchains import need

BUILD = "targets/ex/BUILD.toml"
PYTHON = """
import sys
def never_called():
    # region: never
    no_such_function()
    # endregion
# region: main
if sys.argv[1:] == ["fail"]:
    print("an error branch")
# endregion
if sys.argv[1:] == ["other"]:
    # region: other
    print("other")
    # endregion
"""


def artifact(name, run, runs, more="", service="none"):
    return f"[[artifact]]\n{name = }\n{run = }\n{runs = }\n{service = }\n{more}\n"


def declare(site, *tables, quotes=()):
    site.write(BUILD, '[worktree]\npath = "//project"\n' + "".join(tables))
    if quotes:
        site.write("targets/site.toml", 'pages = ["README.md"]\n')
        quote(site, *quotes)


def quote(site, *names):
    """Quote number n stands on line 3n + 1."""
    parts = (name.partition("#") for name in names)
    fences = (
        f'```x file="project/{file}"{region and f" region={region}"}\n```\n\n' for file, _, region in parts
    )
    site.write("README.md", "".join(fences))


def blocks(site):
    return [(block["status"], block.get("missed", [])) for block in site.report["blocks"]]


def fails(site, node="arena:a", code="never-ran"):
    done = site.arena("run")
    assert (done.returncode, site.nodes[node]["code"]) == (1, code), done.stdout + done.stderr
    return done.stdout + done.stderr


def lent(site):
    """Run, and give the artifacts that were not cached."""
    site.passes()
    return sorted(name.removeprefix("lend:") for name in site.uncached() if name.startswith("lend:"))


@pytest.fixture
def python(site):
    site.write("project/a.py", PYTHON.lstrip())
    return artifact("a", "{{python}} a.py", ["a.py"])


def test_a_new_quote_is_judged_without_a_rerun_and_can_be_excused(site, python):
    declare(site, python, quotes=["a.py#main"])
    assert (lent(site), blocks(site)) == (["a"], [("partly-ran", [8])])

    quote(site, "a.py#main", "a.py#never")
    said = fails(site)
    assert "README.md:4: it quotes a.py#never, but none of its lines ran (line 4)" in said
    assert "no_such_function()" in said
    assert site.nodes["lend:a"]["cached"]

    printed = [line.lstrip(" |") for line in said[said.index("[[exempt]]") :].splitlines()[:5]]
    site.append(BUILD, "\n".join(printed))
    assert (lent(site), blocks(site)) == ([], [("partly-ran", [8]), ("skipped", [4])])

    site.append("project/a.py", "no_such_function = print\nnever_called()\n")
    fails(site, code="stale-exemption")


def test_a_quote_that_never_ran_can_be_accepted(site, python):
    declare(site, python, quotes=["a.py#never"])
    fails(site)
    assert site.arena("accept").returncode == 0
    assert (lent(site), blocks(site)) == ([], [("known", [4])])
    # A run that cannot see the lines does not know that the entry is stale.
    site.replace(BUILD, "}} a.py", "}} -I a.py")
    assert (lent(site), blocks(site)) == (["a"], [("unobserved", [])])


def test_lines_all_and_off(site, python):
    declare(site, python, 'lines = "off"\n', quotes=["a.py#main"])
    assert (lent(site), blocks(site)) == (["a"], [("unobserved", [])])
    site.replace(BUILD, '"off"', '"all"')
    assert 'line 8 never ran, and lines = "all"' in fails(site)
    site.replace(BUILD, '"all"', '"some"')
    assert lent(site) == []


def test_a_file_that_several_artifacts_run_owes_each_quote_once(site, python):
    declare(site, python, artifact("b", "{{python}} a.py other", ["a.py"]), quotes=["a.py#other"])
    assert site.arena("run", "a").returncode == 0
    assert ("lend:b" in site.nodes, blocks(site)) == (False, [("unobserved", [])])
    assert (lent(site), blocks(site)) == (["b"], [("ran", [])])
    quote(site, "a.py#other", "a.py#never", "a.py")
    assert "README.md:4" in fails(site, "lines:ex/a.py")
    assert blocks(site) == [("ran", []), ("failed", [4]), ("partly-ran", [4, 8])]
    assert sorted(site.arena("run", "--shard", f"{number}/2").returncode for number in (1, 2)) == [0, 1]


def test_a_shared_file_is_judged_when_all_its_artifacts_are_selected_and_starts_no_other(site, python):
    declare(site, python, artifact("b", "{{python}} a.py other", ["a.py"]), quotes=["a.py#never"])
    assert site.arena("run", "--exclude", "b").returncode == 0
    assert ("lend:b" in site.nodes, blocks(site)) == (False, [("unobserved", [])])
    assert site.arena("run", "a", "b").returncode == 1
    assert site.nodes["lines:ex/a.py"]["code"] == "never-ran"


def test_hits_are_mapped_to_the_side_that_is_quoted(site, python):
    shutil.copytree(site.root / "project", site.root / "run")
    unmarked = "".join(line for line in PYTHON.splitlines(keepends=True) if "region" not in line)
    site.write("run/a.py", "# Moved\n" * 5 + unmarked)
    declare(site, python, quotes=["a.py#main"])
    site.replace(BUILD, 'path = "//project"', 'path = "//run"\nquoted_path = "//project"')
    assert (lent(site), blocks(site)) == (["a"], [("partly-ran", [8])])


def test_sh_gives_the_verdict_and_neither_bash_nor_the_control_does(site):
    need("tmux", "bash")
    script = "tmux new-session -d || {\n# region: withheld\nexit 1\n# endregion\n}\n"
    site.write("project/a.sh", script)
    table = artifact("a", "sh a.sh", ["a.sh"], 'proof = "witness"', service="tmux")
    declare(site, table, quotes=["a.sh", "a.sh#withheld"])
    fails(site)
    assert blocks(site) == [("partly-ran", [3]), ("failed", [3])]

    if os.path.realpath(need("sh")) != os.path.realpath(need("bash")):
        site.append("project/a.sh", '[ -z "$BASH" ]\n')
        assert (lent(site), blocks(site)) == (["a"], [("unobserved", [])] * 2)
        assert "a further run under bash, which failed" in site.report["blocks"][0]["reason"]


def test_a_file_must_be_opened_unless_something_was_built(site):
    need("strace")
    for name in ("a.sh", "b.sh", "c.yaml"):
        site.write(f"project/{name}", "true\n")
    declare(site, artifact("a", "cat a.sh c.yaml", ["a.sh", "b.sh", "c.yaml"]), quotes=["b.sh", "c.yaml"])
    assert "never opened b.sh" in fails(site)
    assert blocks(site) == [("failed", []), ("ran", [])]
    site.append(BUILD, 'build = "true"\n')
    assert (lent(site), blocks(site)) == (["a"], [("unobserved", []), ("ran", [])])


def test_a_build_that_the_probe_breaks_is_repeated_without_it(site):
    need("gcc")
    site.write("project/a.c", "int main(void) { return 0; }\n")
    site.write("project/build.sh", 'gcc -o "$1" a.c && ! grep -q gcov "$1"\n')
    declare(site, artifact("a", "{{build}}/a", ["a.c"], 'build = "sh build.sh {{build}}/a"'), quotes=["a.c"])
    assert (lent(site), blocks(site)) == (["a"], [("unobserved", [])])
    assert "its build failed with the probe in it" in site.report["blocks"][0]["reason"]


@pytest.fixture
def reader(site):
    """Its prepare step, build, run and pane each read an ignored file. They also read what they wrote."""
    need("strace", "tmux", "git")
    subprocess.run(["git", "init", "-q", site.root], check=True)
    site.write(".gitignore", "*.env\n*.out\nmade/\n")
    for name in ("project/build", "project/pane", "outside"):
        site.write(f"{name}.env", "true\n")
    site.write("project/build.sh", '. ./build.env; echo >built.out; cat made/a; cp a.sh "$1"\n')
    site.write(
        "project/a.sh",
        """
        set -e
        . ../outside.env
        [ ! -e absent.env ]
        tmux new-session -d '. ./pane.env; tmux wait-for -S read; cat' \\; wait-for read
        echo >ran.out
        cat made/a built.out ran.out
        """,
    )
    more = 'proof = "witness"\nprepare = ["p"]\nbuild = "sh build.sh {{build}}/a"'
    step = '[prepare.p]\ncommand = ["sh", "-c", "mkdir -p made; echo >made/a"]\nwatches = []\n'
    declare(site, step, artifact("a", "sh {{build}}/a", ["a.sh"], more, service="tmux"))
    site.env["ARENA_CACHE"] = str(site.root.parent / "store")
    assert lent(site) == ["a"]
    return site


def test_what_a_build_a_run_or_a_pane_read_invalidates_the_pass(reader):
    for name in ("project/build.env", "project/pane.env", "outside.env"):
        assert lent(reader) == []
        reader.append(name, "true\n")
        assert os.path.basename(name) in reader.arena("why", "a").stdout
        # The build makes the same program again, so the example need not run.
        assert lent(reader) == ([] if "build" in name else ["a"])
        assert ("build:a" in reader.uncached()) == ("build" in name)
    reader.write("project/absent.env", "")
    fails(reader, code="nonzero-exit")


def test_a_source_that_a_warm_build_only_looked_at_invalidates_the_pass(site):
    need("strace", "make")
    site.write("outside.sh", "true\n")
    site.write("project/Makefile", "$(OUT)/lib.sh: ../outside.sh | a.sh b.sh\n\tcp $< $@\n")
    for name in "ab":
        site.write(f"project/{name}.sh", '. "$1"\n')
    run, more = "sh %s.sh {{shared}}/lib.sh", 'build = "make OUT={{shared}}"'
    declare(site, *(artifact(name, run % name, [f"{name}.sh"], more) for name in "ab"))
    for name in "ab":
        site.passes(name)
    site.append("project/a.sh", ": edited\n")
    assert lent(site) == ["a"]
    site.write("outside.sh", "false\n")
    assert site.arena("run", "b").returncode == 1


@pytest.mark.parametrize(
    "script",
    [
        "cd ../current && . ./a",
        f"""a=$({sys.executable} -Sc 'import os; print(os.path.realpath("../current/a"))') && . "$a" """,
    ],
    ids=["cd", "realpath"],
)
def test_a_link_that_the_run_resolved_itself_is_a_read(site, script):
    need("strace")
    site.write("one/a", "echo >../one/made\n")
    site.write("two/a", "false\n")
    (link := site.root / "current").symlink_to("one")
    site.write("project/a.sh", script)
    declare(site, artifact("a", "sh a.sh", ["a.sh"], "isolate = false"))
    assert (lent(site), lent(site)) == (["a"], [])
    link.unlink()
    link.symlink_to("two")
    fails(site, code="nonzero-exit")


def test_a_fresh_clone_runs_nothing_unless_it_lacks_what_was_read(reader, tmp_path):
    clone = reader.copy(tmp_path / "clone")
    shutil.rmtree(clone.root / "project/made")
    for product in clone.root.glob("project/*.out"):
        product.unlink()
    assert lent(clone) == []
    (clone.root / "outside.env").unlink()
    fails(clone, code="nonzero-exit")


def test_a_pass_without_a_tracer_says_so_once_and_is_a_miss_where_there_is_one(site):
    need("strace")
    site.write("project/a.sh", "true\n")
    declare(site, *(artifact(name, "sh a.sh", ["a.sh"]) for name in "ab"))
    site.write("bin/strace", "#!/bin/sh\necho ptrace is forbidden >&2; exit 1\n", mode=0o755)
    site.env["PATH"] = f"{site.root}/bin:{os.environ['PATH']}"
    for _ in ("fresh", "cached"):
        done = site.arena("run")
        assert (done.returncode, (done.stdout + done.stderr).count("reads were not checked")) == (0, 1)
    assert site.uncached() == set()
    del site.env["PATH"]
    assert lent(site) == ["a", "b"]


def test_trace_false_checks_no_reads_and_the_report_says_so(site):
    site.write("project/a.sh", "true\n")
    declare(site, artifact("a", "grep -q TracerPid:.0 /proc/self/status", ["a.sh"], "trace = false"))
    assert (lent(site), site.nodes["arena:a"]["reads"], lent(site)) == (["a"], "not checked", [])


@pytest.mark.parametrize(("body", "status"), [("free(malloc(1));", 0), ("malloc(1); malloc(1);", 1)])
def test_leak_sanitizer_gives_its_own_verdict(site, body, status):
    need("gcc", "strace")
    site.write("project/a.c", f"#include <stdlib.h>\nint main(void) {{ {body} }}\n")
    declare(site, artifact("a", "{{build}}/a", ["a.c"], 'build = "gcc -fsanitize=leak -o {{build}}/a a.c"'))
    done = site.arena("run")
    assert done.returncode == status
    assert ("detected memory leaks" if status else "repeated without one") in done.stdout + done.stderr


def test_a_file_that_is_mended_while_its_reader_waits_leaves_no_stale_pass(site):
    need("strace")
    site.write("project/a.sh", ". ../helper.sh\n")
    site.write("project/step.sh", gate(site, "step"))
    step = '[prepare.p]\ncommand = "sh step.sh"\nwatches = []\n'
    declare(site, step, artifact("a", "sh a.sh", ["a.sh"], 'prepare = ["p"]'))
    site.write("helper.sh", "true\n")
    go = site.write("step.go", "")
    site.passes()
    for path in (go, site.root / "step.reached"):
        path.unlink()
    shutil.rmtree(site.root / ".arena/stamps")

    site.write("helper.sh", "false\n")
    with site.start("arena", "run") as running:
        wait_until((site.root / "step.reached").exists)
        site.write("helper.sh", ": mended\n")
        go.touch()
        running.communicate()
    assert running.returncode == 0
    site.write("helper.sh", "false\n")
    fails(site, code="nonzero-exit")


def test_changed_since_knows_what_was_read(reader):
    reader.write(".gitignore", "*.out\nmade/\n")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["add", "-A"], [*identity, "commit", "-qm", "start"]):
        subprocess.run(["git", *words], cwd=reader.root, check=True)
    reader.passes()
    reader.write("unread.env", "")
    assert reader.arena("run", "--changed-since", "HEAD").returncode == 0
    assert "lend:a" not in reader.uncached()
    reader.write("outside.env", "false\n")
    assert reader.arena("run", "--changed-since", "HEAD").returncode == 1


def test_a_run_with_nothing_to_do_loads_no_probe(site, python):
    need("strace")
    declare(site, python, quotes=["a.py#main"])
    site.passes()
    site.env["PYTHONPROFILEIMPORTTIME"] = "1"
    loaded = site.run("arena", "run").stderr
    assert "arena.targets.trace_options" in loaded
    assert "arena.run.tracing" not in loaded
