"""The bundled worktrees, on copies. That their examples and adapters pass is shown by our own graph."""

import os
import shutil
import subprocess
import tempfile
import tomllib

import pytest

from tests.project import REPOSITORY, Site
from tests.toolchains import need

pytestmark = pytest.mark.slow

# For each worktree: the programs that it needs, and the source of its "session" example.
PORTS = {
    "sh": (["sh"], "examples/session.sh"),
    "py": ([], "examples/session.py"),
    "go": (["go"], "examples/session/main.go"),
    "ts": (["node", "tsc"], "examples/session.ts"),
    "rs": (["cargo", "rustc"], "examples/session.rs"),
    "java": (["java", "javac"], "examples/session/Main.java"),
    "cxx": (["cmake", "make", "c++"], "examples/session.cpp"),
    "dotnet": (["dotnet"], "examples/Session.cs"),
}


def copy_of(root, *worktrees):
    site = Site(root)
    site.write("docs/ports.md", (REPOSITORY / "docs/ports.md").read_bytes())
    for worktree in worktrees:
        shutil.copytree(
            REPOSITORY / "targets" / worktree,
            root / "targets" / worktree,
            ignore=shutil.ignore_patterns("dist"),
        )
    return site


def runnable_copy(root, worktree):
    need("tmux", *PORTS[worktree][0])
    site = copy_of(root, worktree)
    (site.root / "targets/site.toml").unlink(missing_ok=True)
    return site


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def lends_executed(site):
    return {name.removeprefix("lend:") for name in site.uncached() if name.startswith("lend:")}


@pytest.fixture
def recipes(tmp_path):
    site = copy_of(tmp_path, *PORTS, "swift")
    for path in ("targets/site.toml", "docs/recipes.md"):
        site.write(path, (REPOSITORY / path).read_bytes())
    return site


@pytest.mark.parametrize(
    ("path", "old", "new", "node"),
    [
        ("targets/py/examples/capture.py", "sums", "totals", "drift:py/examples/capture.py"),
        ("targets/rs/examples/capture.rs", "6 * 7", "7 * 6", "drift:rs/examples/capture.rs#example"),
        ("docs/recipes.md", "-c /etc", "-c /var", "drift:sh/examples/layout.sh"),
        ("targets/sh/BUILD.toml", "sh-adapter", "sh-contract", "coverage"),
    ],
)
def test_a_stale_recipe_fails_until_it_is_updated(recipes, path, old, new, node):
    recipes.replace(path, old, new)
    assert recipes.arena("run", "coverage", "drift:*").returncode == 1
    assert {name: n["code"] for name, n in recipes.nodes.items() if n["status"] != "passed"} == {
        node: "drift"
    }

    assert recipes.arena("quotes", "--update", "docs/recipes.md").returncode == 0
    recipes.passes("coverage", "drift:*")


@pytest.mark.parametrize("worktree", [*PORTS, "swift"])
def test_every_worktree_puts_its_adapter_through_the_suite(worktree):
    build = tomllib.loads((REPOSITORY / "targets" / worktree / "BUILD.toml").read_text())
    assert [target["suite"] for target in build["conformance"]] == ["adapter"]


@pytest.mark.parametrize("worktree", PORTS)
def test_a_run_leaves_the_sources_alone_and_never_runs_an_old_program(tmp_path, worktree):
    site = runnable_copy(tmp_path, worktree)
    site.env["PYTHONDONTWRITEBYTECODE"] = ""
    site.write("targets/site.toml", 'pages = ["README.md"]')
    site.write("README.md", f'```x file="targets/{worktree}/{PORTS[worktree][1]}"\n```\n')
    before = contents(tmp_path / "targets")
    site.passes(f"{worktree}-session")
    assert contents(tmp_path / "targets") == before
    [block] = site.report["blocks"]
    assert block["status"] in ("ran", "partly-ran")

    # The same size and time, so only its content tells that the file has changed.
    source = tmp_path / "targets" / worktree / PORTS[worktree][1]
    was = source.stat()
    site.replace(source, "logs", "misc")
    os.utime(source, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert site.arena("run", f"{worktree}-session").returncode == 1
    assert site.nodes[f"lend:{worktree}-session"]["code"] == "expectation"


def test_a_go_edit_reruns_only_the_artifacts_that_read_the_file(tmp_path):
    site = runnable_copy(tmp_path, "go")
    selection = ("go-capture", "go-layout")
    site.passes(*selection)
    for path, expected in [
        ("examples/capture/main.go", {"go-capture"}),
        ("workspace/workspace.go", {"go-layout"}),
        ("tmux/tmux.go", {"go-capture", "go-layout"}),
    ]:
        site.append(f"targets/go/{path}", "\n// Edited.\n")
        site.passes(*selection)
        assert lends_executed(site) == expected, path


def test_go_test_by_hand_leaves_the_default_server_alone(tmp_path):
    binary = tmp_path / "examples"
    subprocess.run(
        [need("go", "tmux"), "test", "-c", "-o", binary], cwd=REPOSITORY / "targets/go", check=True
    )
    private = {"HOME": str(tmp_path), "TMUX_TMPDIR": str(tmp_path), "SHELL": "/bin/sh"}
    done = subprocess.run([binary, "-test.v"], env=os.environ | private, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("--- PASS: Example_")) == (0, 2), done.stdout + done.stderr
    assert list(tmp_path.glob("tmux-*/default")) == []


@pytest.mark.parametrize(
    ("worktree", "artifact"), [("sh", "sh-layout"), ("py", "py-layout"), ("go", "go-session")]
)
def test_an_adapter_names_an_awkward_socket_in_the_c_locale(tmp_path, worktree, artifact):
    site = runnable_copy(tmp_path, worktree)
    with tempfile.TemporaryDirectory(prefix='"é\\') as root:
        site.env |= {"LC_ALL": "C", "LIBTMUX_DOCS_ARENA_ROOT": root}
        site.passes(artifact)


def test_the_echo_of_typed_keys_meets_no_expectation(tmp_path):
    site = runnable_copy(tmp_path, "sh")
    example = "targets/sh/examples/capture.sh"
    site.replace(example, "-s sums", "-s sums 'head -n 1; tmux wait-for -S done; cat'")
    assert site.arena("run", "sh-capture").returncode == 1
    assert site.nodes["lend:sh-capture"]["code"] == "expectation"
