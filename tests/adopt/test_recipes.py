"""Each proposed target is run for real."""

import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.adopt.sites import ADAPTER, HELLO, lends, quoting, succeeds, written
from tests.toolchains import cannot_test, need

pytestmark = pytest.mark.slow

PYTHON = 'import subprocess\nsubprocess.run(["tmux", "new-session", "-d"], check=True)\n'
GO = """package main
import "os/exec"
func {}() {{ if exec.Command("tmux", "new-session", "-d").Run() != nil {{ panic("no server") }} }}
"""
RUST = """pub fn {}() {{
    assert!(std::process::Command::new("tmux").args(["new-session", "-d"]).status().unwrap().success());
}}
"""
NODE = "import { execFileSync } from 'node:child_process'\nexecFileSync('tmux', ['new-session', '-d'])\n"

# The tools, the quoted files by the artifact that each should get, and the files that no page quotes.
KINDS = {
    "sh": (
        "bash",
        {
            "sh-ends-in-echo": ("ends in echo.sh", f"{HELLO}echo done\n"),
            "sh-bashism": ("bashism.sh", f"[[ 1 ]]\n{HELLO}"),
            "sh-script": ("bin/script", f"#!/usr/bin/env bash\n{HELLO}tmux kill-server\n"),
            "sh-slug": ("[slug].sh", HELLO),
            "sh-own": (
                "own.sh",
                'd=$(mktemp -d)\ntmux -S "$d/s" new -d\ntmux -S "$d/s" kill-server\nrm -r "$d"\n',
            ),
            "sh-plain": ("plain.sh", "echo 42 | sort\n"),
            "sh-adapted": ("adapted.sh", ". ./lib/adapter.sh\n"),
        },
        {"lib/adapter.sh": ADAPTER},
    ),
    "tmux.conf": (
        "tmux",
        {
            "conf-tmux": (".tmux.conf", "set -g status off\nbind r source-file ~/.tmux.conf\n"),
            "conf-keys": ("keys.conf", "bind x kill-server\nset status-left x\n"),
        },
        {},
    ),
    "python": (
        "tmux",
        {
            "python-plain": ("plain.py", PYTHON),
            "python-own": ("examples/own.py", "import panes\npanes.start()\n"),
            "python-beside": ("examples/beside.py", "from shared import start\nstart.go()\n"),
            "python-data": ("examples/data.py", "open('rows.csv')\n"),
            "python-with": ("with.py", "import libtmux\nwith libtmux.Server() as s:\n    s.new_session()\n"),
        },
        {
            "examples/rows.csv": "",
            "src/panes/__init__.py": f"def start():\n    exec({PYTHON!r})\n",
            "examples/shared/start.py": f"def go():\n    exec({PYTHON!r})\n",
        },
    ),
    "go": (
        "go",
        {
            "go-alone": ("alone.go", GO.format("main")),
            "go-split": ("mod/cmd/split/main.go", "package main\nfunc main() { start() }\n"),
            "go-one": ("mod/loose/one.go", GO.format("main")),
        },
        {
            "mod/go.mod": "module example.test/mod\ngo 1.20\n",
            "mod/cmd/split/start.go": GO.format("start"),
            "mod/loose/two.go": GO.format("main"),
        },
    ),
    "rust": (
        "cargo",
        {
            "rust-alone": ("alone.rs", RUST.format("main")),
            "rust-first": ("crate/examples/first.rs", "fn main() { my_panes::start() }\n"),
            "rust-crate": ("crate/src/main.rs", RUST.format("main")),
        },
        {
            "crate/src/lib.rs": RUST.format("start"),
            "crate/Cargo.toml": '[package]\nname = "my-panes"\nversion = "0.1.0"\nedition = "2021"\n'
            '[features]\nx = []\n[[example]]\nname = "first"\nrequired-features = ["x"]\n',
        },
    ),
    "node": (
        "npm node",
        {"node-plain": ("plain.mjs", NODE), "node-packaged": ("app/packaged.mjs", "import 'panes'\n")},
        {
            "app/package.json": '{"dependencies": {"panes": "file:./panes"}}',
            "app/.npmrc": "offline=true\naudit=false\nupdate-notifier=false\n",
            "app/panes/package.json": '{"name": "panes", "version": "1.0.0", "main": "a.mjs"}',
            "app/panes/a.mjs": NODE,
        },
    ),
}


@pytest.mark.parametrize(("tools", "quoted", "others"), KINDS.values(), ids=KINDS)
def test_proposed_targets_pass(bare, tools, quoted, others):
    need("tmux", *tools.split())
    for path, text in (*quoted.values(), *others.items()):
        bare.write(path, text)
    bare.write("README.md", quoting(*(path for path, _ in quoted.values())))
    succeeds(bare, "init")
    bare.passes("--require")
    assert lends(bare) == dict.fromkeys(quoted, "passed")
    artifacts = written(bare)["artifact"]
    assert all((each.get("proof") == "adapter") == (each["name"] == "sh-adapted") for each in artifacts)


def test_proposed_targets_fail_for_broken_examples(bare):
    need("tmux")
    bare.write("bad.sh", f"{HELLO}tmux split-windw\necho done\n")
    bare.write("tmux.conf", "set -g no-such-option on\n")
    bare.write("README.md", quoting("bad.sh", "tmux.conf", "pipe.sh"))
    bare.write("pipe.sh", "false | sort\n")
    succeeds(bare, "init")
    assert bare.arena("run").returncode == 1
    assert lends(bare) == {"sh-bad": "failed", "conf-tmux": "failed", "sh-pipe": "failed"}


def test_a_project_is_tested_with_its_own_version_of_what_the_arena_has_too(bare):
    wheel = bare.root / "libtmux-0.1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("libtmux.py", "VERSION = 0.1")
        archive.writestr(
            "libtmux-0.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: libtmux\nVersion: 0.1"
        )
        archive.writestr("libtmux-0.1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("libtmux-0.1.dist-info/RECORD", "")
    bare.write("pyproject.toml", f'[project]\nname = "demo"\ndependencies = ["libtmux @ {wheel.as_uri()}"]\n')
    bare.write("a.py", f"import libtmux\nassert libtmux.VERSION == 0.1\n{PYTHON}")
    bare.write("README.md", quoting("a.py"))
    succeeds(bare, "init")
    bare.passes("--require")
    assert lends(bare) == {"python-a": "passed"}


def test_an_unpacked_tmuxp_becomes_a_project_whose_examples_run(bare, tmp_path):
    need("tmux")
    download = ["download", "--quiet", "--no-deps", "--no-binary", "tmuxp", "tmuxp==1.76.0", "-d", tmp_path]
    if subprocess.run([sys.executable, "-m", "pip", *download], check=False).returncode:
        cannot_test("tmuxp cannot be downloaded")
    with tarfile.open(tmp_path / "tmuxp-1.76.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copytree(tmp_path / "tmuxp-1.76.0", bare.root, dirs_exist_ok=True)
    succeeds(bare, "init")

    # Checked before anything runs: these open ssh, or start a developer's watchers.
    build = written(bare)
    unsafe = {
        f"{stem}.{suffix}"
        for stem in (".tmuxp", "examples/2-pane-synchronized")
        for suffix in ("json", "yaml")
    }
    assert unsafe <= {entry["path"] for entry in build["exempt"]}
    assert unsafe.isdisjoint(file for artifact in build["artifact"] for file in artifact["runs"])
    assert len(build["artifact"]) >= 34

    bare.passes("--require", "tmuxp-minimal", "tmuxp-main-pane-height-json", "coverage")
    assert list(lends(bare).values()) == ["passed", "passed"]
    assert bare.nodes["coverage"]["status"] == "passed"
