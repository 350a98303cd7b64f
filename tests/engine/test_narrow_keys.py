"""A traced pass is rerun for what it read, inside the repository and outside, and for nothing else."""

import os
import shutil
import subprocess
import sys

import pytest

from arena.run.sandbox import choice
from arena.run.sandbox.landlock import LandlockSandbox
from arena.run.tracing import trace
from tests.ci.projects import commit_all
from tests.toolchains import need, need_isolation

BUILD = "targets/ex/BUILD.toml"


def declare(site, run, each="examples/*", more=""):
    need("strace")
    table = f'[[artifact]]\n{each = }\nname = "{{{{stem}}}}"\nservice = "none"\n{run = }\n{more}\n'
    site.write(BUILD, f'[worktree]\npath = "//"\n{table}')


def lent(site, *args):
    """Run, and return the artifacts whose examples ran."""
    site.passes(*args)
    return sorted(name.removeprefix("lend:") for name in site.uncached() if name.startswith("lend:"))


def fails(site):
    return site.arena("run").returncode == 1


def install(folder, name, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{text}\n")
    (folder / name).chmod(0o755)


def test_an_edit_reruns_exactly_those_that_read_it_and_undoing_it_reruns_nothing(site):
    declare(site, "sh -e {{file}}")
    site.write("examples/reads.sh", ". lib/helper.sh\n")
    site.write("examples/lists.sh", "ls -U lib\n")
    site.write("examples/stats.sh", "test -s lib/helper.sh; test ! -d lib/plugins\n")
    site.write("examples/apart.sh", "true\n")
    site.write("lib/helper.sh", "true 1\n")
    assert lent(site) == ["apart", "lists", "reads", "stats"]

    for unread in ("LICENSE", ".github/workflows/ci.yml", "lib/__pycache__/x.pyc", "lib/.venv/pyvenv.cfg"):
        site.write(unread, "new\n")
    assert lent(site) == []
    site.write("lib/helper.sh", "true 2\n")
    assert "file ex:lib/helper.sh, which it read, changed" in site.arena("why", "reads").stdout
    assert lent(site) == ["reads"]
    site.write("lib/helper.sh", "true 33\n")
    assert lent(site) == ["reads", "stats"]
    site.write("lib/helper.sh", "true 1\n")
    assert lent(site) == []
    site.write("lib/other.sh", "")
    assert lent(site) == ["lists"]

    listed = site.arena("list", "--dependents", "lib/helper.sh").stdout
    assert [line.split()[0] for line in listed.splitlines()] == ["targets/ex:reads", "targets/ex:stats"]
    assert site.arena("list", "--dependents", "LICENSE").stdout == ""
    site.write("lib/plugins/x", "")
    assert fails(site)
    shutil.rmtree(site.root / ".arena/cache")
    assert len(site.arena("list", "--dependents", "LICENSE").stdout.splitlines()) == 4


def test_a_failure_on_one_branch_leaves_the_pass_of_another(site):
    declare(site, "sh -e {{file}}")
    site.write("examples/a.sh", ". ./lib.sh\n")
    site.write("lib.sh", "true\n")
    site.passes()
    site.write("lib.sh", "false\n")
    assert fails(site)
    site.write("lib.sh", "true\n")
    assert lent(site) == []


def test_a_file_that_is_read_and_then_written_still_counts(site):
    declare(site, "sh -e {{file}}")
    site.write("examples/a.sh", "touch local.env; . ./local.env; echo true > local.env\n")
    site.write("local.env", "true\n")
    site.passes()
    site.write("local.env", "false\n")
    assert fails(site)


def test_reads_in_a_private_copy_count_for_the_worktree(site, monkeypatch):
    need_isolation(LandlockSandbox)
    monkeypatch.setattr(choice, "STRONGEST_FIRST", (LandlockSandbox,))
    declare(site, "sh -e {{file}}")
    site.write("examples/a.sh", "echo > out.txt; . ./lib.sh\n")
    site.write("lib.sh", "true\n")
    assert lent(site) == ["a"]
    site.write("LICENSE", "")
    assert lent(site) == []
    site.write("lib.sh", "false\n")
    assert fails(site)


def test_changed_since_goes_by_the_record_and_else_by_every_file(site):
    def selected():
        site.passes("--changed-since", "HEAD")
        return sorted(name for name in site.nodes if name.startswith("arena:"))

    declare(site, "sh -e {{file}}")
    site.write("examples/reads.sh", ". ./lib.sh\n")
    site.write("examples/apart.sh", "true\n")
    site.write("lib.sh", "true\n")
    commit_all(site.root)
    site.append("lib.sh", "true\n")
    assert selected() == ["arena:apart", "arena:reads"]
    assert selected() == ["arena:reads"]


def test_a_program_outside_is_looked_up_again_in_todays_path(site, tmp_path_factory):
    first, second = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")
    declare(site, "sh -e {{file}}")
    site.write("examples/a.sh", "answer; if command -v optional; then optional; fi\n")
    install(first, "answer", "true")
    site.env["PATH"] = f"{first}:{os.environ['PATH']}"
    assert lent(site) == ["a"]

    install(second, "answer", "true")
    site.env["PATH"] = f"{second}:{os.environ['PATH']}"
    assert lent(site) == []
    install(second, "optional", "false")
    assert "program optional, which it looked for, was added" in site.arena("why", "a").stdout
    assert fails(site)
    (second / "optional").unlink()
    install(second, "answer", "false")
    assert fails(site)


class Environment:
    """A virtual environment outside the project, with hand-made distributions."""

    def __init__(self, root):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
        self.path = f"{root}/bin:{os.environ['PATH']}"
        [self.site] = root.glob("lib/*/site-packages")

    def install(self, name, file, text):
        (self.site / file).write_text(text)
        (self.site / f"{name}-1.0.dist-info").mkdir(exist_ok=True)
        record = f"{file},sha256={text.encode().hex()},1\n../../../bin/{name},sha256={id(self)},1\n"
        (self.site / f"{name}-1.0.dist-info/RECORD").write_text(record)


def test_a_package_counts_by_its_record_in_whichever_environment_is_active(site, tmp_path_factory):
    ours, theirs = (Environment(tmp_path_factory.mktemp("env")) for _ in range(2))
    declare(site, "python3 {{file}}")
    site.write("examples/a.py", "import used\ntry:\n    import optional\nexcept ImportError:\n    pass\n")
    for environment in (ours, theirs):
        environment.install("used", "used.py", "assert True")
    site.env["PATH"] = ours.path
    assert lent(site) == ["a"]

    theirs.install("unrelated", "unrelated.py", "")
    site.env["PATH"] = theirs.path
    assert lent(site) == []
    theirs.install("used", "used.py", "assert False")
    assert "package used, which it imported, changed" in site.arena("why", "a").stdout
    assert fails(site)
    ours.install("optional", "optional.py", "assert False")
    site.env["PATH"] = ours.path
    assert fails(site)


def test_an_editable_package_counts_by_its_sources(site, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("env"))
    # The sandbox shows only what PATH leads to.
    source = environment.site.parents[2] / "../checkout/bin"
    source = source.resolve()
    install(source, "library.py", "assert True")
    environment.install("library", "library.pth", f"{source}\n")
    declare(site, "python3 {{file}}")
    site.write("examples/a.py", "import library\n")
    site.env["PATH"] = f"{environment.path}:{source}"
    assert (lent(site), lent(site)) == (["a"], [])
    install(source, "library.py", "assert False")
    assert fails(site)


def test_a_new_python_example_reruns_only_the_siblings_whose_imports_it_hides(site):
    declare(site, "{{python}} {{file}}", more='env.PYTHONPATH = "{{worktree}}"')
    site.write("examples/imports.py", "import colorsys\n")
    site.write("examples/globs.py", "import glob\nglob.glob('examples/*')\n")
    site.write("examples/plain.py", "pass\n")
    site.passes()
    site.write("examples/new.py", "pass\n")
    site.write("CHANGES", "")
    assert lent(site) == ["globs", "new"]
    site.write("examples/colorsys.py", "pass\n")
    assert lent(site) == ["colorsys", "globs", "imports"]


def test_a_page_depends_on_what_its_language_reads_for_it(site):
    need("strace", "node")
    site.write(BUILD, '[worktree]\npath = "//"\n[[page]]\neach = "*.md"\n')
    site.write("a.md", "```js\nawait import('extra').then(() => process.exit(1), () => {})\n```\n")
    site.passes()
    site.passes()
    assert not any(name.startswith("lend:") for name in site.uncached())
    site.write("node_modules/extra/index.js", "")
    assert fails(site)


def test_an_example_reruns_after_its_build_only_if_the_product_changed(site):
    build = """build = ["sh", "-c", "cat {{file}} lib.sh | grep -v '^#' > {{build}}/a"]"""
    declare(site, "sh -e {{build}}/a", more=build)
    site.write("examples/a.sh", "true\n")
    site.write("lib.sh", "true\n")
    site.passes()
    site.append("lib.sh", "# a comment\n")
    assert (lent(site), site.uncached()) == ([], {"build:a"})
    assert (lent(site), site.uncached()) == ([], set())
    site.append("lib.sh", "false\n")
    assert fails(site)


def test_a_build_that_never_looks_at_its_example_depends_on_every_file(site):
    declare(site, "sh {{build}}/a", more='build = "touch {{build}}/a"')
    site.write("examples/a.sh", "true\n")
    site.passes()
    site.write("read-by-a-daemon", "")
    site.passes()
    assert "build:a" in site.uncached()


def test_without_a_tracer_every_file_counts_but_those_in_ignored_directories(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    install(folder, "strace", "exit 1")
    site.env["PATH"] = f"{folder}:{os.environ['PATH']}"
    declare(site, "sh -e {{file}}")
    site.write("examples/a.sh", "true\n")
    site.write(".gitignore", "*.env\nscratch/\n")
    site.passes()
    for path, reruns in (("scratch/x", []), ("examples/../local.env", ["a"]), ("LICENSE", ["a"])):
        site.write(path, "new")
        assert (os.path.basename(path) in site.arena("why", "a").stdout) == bool(reruns)
        assert lent(site) == reruns


def test_an_incomplete_trace_stores_no_pass(site, monkeypatch):
    def lose(parser, text):
        raise MemoryError

    declare(site, "sh -e {{file}}")
    site.write("examples/a.sh", "true\n")
    with monkeypatch.context() as patch:
        patch.setattr(trace.LogParser, "feed", lose)
        site.passes()
    assert "not stored, since its trace is incomplete" in site.nodes["lend:a"]["reason"]
    assert (lent(site), lent(site)) == (["a"], [])


@pytest.mark.slow
def test_a_go_example_ignores_tests_and_sees_a_build_tag_that_keeps_its_size_and_time(site):
    need("go", "git")
    subprocess.run(["git", "init", "-q", site.root], check=True)
    declare(site, "{{build}}/a", "examples/*/main.go", 'build = "go build -o {{build}}/a ./{{dir}}"')
    site.write("go.mod", "module example.test/m\n\ngo 1.21\n")
    site.write("examples/a/main.go", 'package main\nimport _ "example.test/m/lib"\nfunc main() {}\n')
    site.write("lib/lib.go", "package lib\n")
    site.write("lib/lib_test.go", "package lib\n")
    tagged = site.write("lib/tagged.go", "//go:build never\n\npackage lib\nfunc init() { panic(1) }\n")
    for path in site.root.rglob("*.go"):
        os.utime(path, (1e9, 1e9))
    site.passes()
    site.write("LICENSE", "")
    assert (lent(site), site.uncached()) == ([], set())
    site.append("lib/lib_test.go", "// a comment\n")
    assert (lent(site), site.uncached()) == ([], {"build:main"})
    tagged.write_text(tagged.read_text().replace("never", "!nope"))
    os.utime(tagged, (1e9, 1e9))
    assert fails(site)
