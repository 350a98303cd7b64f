"""A kind, a service and a dialect are each one module, dropped into a copy of the package."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.ci.projects import commit_all
from tests.lend.test_services import LEDGER
from tests.pages.test_blocks import ORG
from tests.project import REPOSITORY, Site

SPELLING = """
import attrs
from arena.config.model import Name, Paths, Table, key
from arena.engine.files import FileSet
from arena.targets.recipes import recipe_texts
from arena.engine.node import CachePolicy, Inputs, Node, NodeId, Work
from arena.targets.plan import Kind
from arena.result import Code, failed, passed

@attrs.frozen(kw_only=True)
class Spelling:
    "`[[spelling]]`: files that must be free of a typo."
    name: Name = key("Its name.")
    files: Paths = key("The files.")

@attrs.frozen
class Check(Work):
    files: FileSet

    def run(self, context, results):
        wrong = [path for path in self.files.located if "teh" in open(path).read()]
        return failed(Code.EXPECTATION, f"a typo in {wrong}") if wrong else passed()

def nodes(plan):
    for tree in plan.trees.values():
        for spec in tree.build.of(Spelling):
            files = FileSet(tree, globs=spec.files)
            yield Node(
                NodeId("spell", spec.name), "look for a typo", Check(files),
                Inputs(recipe_texts("spelling", spec), (files,)), CachePolicy.SHARED,
                worktree=tree.name, target=spec.name,
            )

KIND = Kind("spell", "check spelling", nodes, Table("spelling", Spelling))
"""
TARGETS = """
[[library]]
name = "words"
files = "*.txt"

[[spelling]]
name = "prose"
files = "*.txt"

[[artifact]]
name = "entry"
service = "ledger"
runs = "entry.sh"
run = "sh -eu entry.sh"
expect = [{ holds = "paid" }]
"""
NODES = {"spell:prose", "lend:entry", "drift:sh/entry.sh"}


class Extended(Site):
    def outcome(self, *args):
        """The exit status, and which of the new nodes ran."""
        return self.arena("run", *args).returncode, self.uncached() & NODES


@pytest.fixture
def site(tmp_path):
    package = shutil.copytree(REPOSITORY / "arena", tmp_path / "copy/arena")
    for path, text in {
        "targets/spelling": SPELLING,
        "run/services/ledger": LEDGER,
        "pages/dialects/org": ORG,
    }.items():
        (package / f"{path}.py").write_text(text)
    site = Extended(tmp_path.resolve() / "site")
    site.env["PYTHONPATH"] = str(package.parent)
    site.write("targets/site.toml", 'pages = ["guide.org"]\ndialects = ["org"]\n')
    site.write("guide.org", "#+INCLUDE: targets/sh/entry.sh\n")
    site.write("targets/sh/BUILD.toml", TARGETS)
    site.write("targets/sh/entry.sh", 'echo paid >> "$LEDGER"\n')
    site.write("targets/sh/words.txt", "the\n")
    return site


def test_each_runs_is_cached_reruns_on_an_edit_and_fails(site):
    assert site.outcome() == (0, NODES)
    assert site.doit().returncode == 0
    assert site.uncached() == {"coverage"}

    site.write("targets/sh/words.txt", "teh\n")
    assert "file sh:words.txt changed" in site.arena("why", "prose").stdout
    assert site.outcome() == site.outcome("targets/sh/words.txt") == (1, {"spell:prose"})
    site.write("targets/sh/words.txt", "the\n")

    site.write("targets/sh/entry.sh", 'echo owed >> "$LEDGER"\n')
    assert site.outcome() == (1, {"lend:entry", "drift:sh/entry.sh"})
    assert site.nodes["arena:entry"]["code"] == "expectation"

    site.append("guide.org", "#+INCLUDE: targets/sh/gone.sh\n")
    assert site.outcome("drift")[0] == 1
    assert site.nodes["drift:sh/gone.sh"]["code"] == "broken-quote"


def test_each_is_in_a_shard_and_is_selected_by_its_change(site):
    seen = []
    for index in (1, 2):
        assert site.outcome("--shard", f"{index}/2")[0] == 0
        seen += site.report["shard"]["selected"]
        site.write(f"../reports/{index}.json", (site.root / ".arena/report.json").read_bytes())
    assert sorted(seen) == ["arena:entry", "coverage", "spell:prose"]
    assert site.arena("merge", "../reports").returncode == 0

    commit_all(site.root)
    site.write("targets/sh/words.txt", "teh\n")
    assert site.outcome("--changed-since", "HEAD")[0] == 1
    assert site.nodes.keys() == {"spell:prose"}


def test_a_process_that_outlives_an_upgrade_stores_no_pass(site):
    script = """if True:
        import pathlib, arena
        from arena.cli import main
        main(["list"])
        pathlib.Path(arena.__file__).with_name("upgraded.py").touch()
        main(["run"])
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=site.root, env=os.environ | site.env, capture_output=True
    )
    assert b"the arena's source changed during the run" in done.stdout + done.stderr
    assert site.outcome() == (0, NODES)


@pytest.mark.slow
def test_a_change_to_the_gates_reruns_their_nodes_and_no_example(site):
    package = site.root.with_name("copy") / "arena"
    site.write("targets/h/notes.txt", "")
    command = "{{python}} -m arena conform fake"
    site.write(
        "targets/h/BUILD.toml", f'[[conformance]]\nname = "h"\nsuite = "harness"\ncommand = "{command}"'
    )
    site.env["ARENA_DEADLINE_SCALE"] = "10"
    assert site.outcome() == (0, NODES)

    with (package / "gates/conform/harness.py").open("a") as source:
        source.write("# edited\n")
    assert site.outcome() == (0, set())
    assert "conform:h" in site.uncached()
    assert site.outcome() == (0, set())
    assert "conform:h" not in site.uncached()

    with (package / "run/lend.py").open("a") as source:
        source.write("# edited\n")
    assert site.outcome() == (0, NODES)
