"""The commands of docs/adopting.md are run from the page's own text."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from arena.adopt.reference import reference
from arena.adopt.tailor import DODO
from tests.adopt.sites import HELLO, add_ports, lends, quoting, succeeds
from tests.project import REPOSITORY
from tests.toolchains import need

PAGE = (REPOSITORY / "docs/adopting.md").read_text()
SECTIONS = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", PAGE, re.MULTILINE))
HOOKS = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())


def blocks(title):
    fences = re.findall(r"^(`{3,})(\w+)\n(.*?)^\1$", SECTIONS[title], re.MULTILINE | re.DOTALL)
    return {language: text for _, language, text in fences}


def shell(site, script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": site.root, "env": {**os.environ, "PATH": path}, "stdin": subprocess.DEVNULL}
    return subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False, **options)


def a_registry(site):
    need("node")
    add_ports(site)
    shutil.move(site.root / "scripts", site.root / "registry")
    site.write("scripts/arena/artifacts.mjs", "export * from '../../registry/artifacts.mjs'\n")


QUICK_STARTS = {
    "Quick start: from nothing": (lambda site: None, 1),
    "Quick start: libtmux.org's registry": (a_registry, 37),
}


@pytest.mark.parametrize("title", [title for title in SECTIONS if title.startswith("Quick start")])
def test_a_quick_start_proves_its_examples_and_prints_what_the_page_shows(bare, title):
    need("tmux")
    set_up, artifacts = QUICK_STARTS[title]
    set_up(bare)
    script = blocks(title)["sh"]
    first = script.index("arena ")
    assert shell(bare, script[:first]).returncode == 0
    said = "".join(succeeds(bare, *line.split()[1:]) for line in script[first:].splitlines())
    shown = [part.strip() for line in blocks(title)["text"].splitlines() for part in line.split("...")]
    assert [part for part in shown if part not in said] == []
    assert list(lends(bare).values()) == ["passed"] * artifacts


def test_the_editor_command_leaves_a_schema_where_the_page_points(bare):
    assert shell(bare, blocks("Editors")["sh"]).returncode == 0
    (path,) = re.findall(r"#:schema ([^`]+)", SECTIONS["Editors"])
    assert {"artifact", "pages"} <= json.loads((bare.root / path).read_text())["properties"].keys()


def test_the_pages_hooks_are_the_shipped_ones_but_for_how_the_arena_is_found():
    [repo] = yaml.safe_load(blocks("pre-commit")["yaml"])["repos"]
    shipped = [{key: hook[key] for key in hook if key != "description"} for hook in HOOKS]
    assert repo == {"repo": "local", "hooks": [hook | {"language": "system"} for hook in shipped]}


def test_the_hooks_pass_with_no_quote_fail_on_a_fault_and_run_no_example(bare):
    def statuses():
        return [bare.arena(*hook["entry"].split()[1:]).returncode for hook in HOOKS]

    bare.write("README.md", "No quote yet.\n")
    succeeds(bare, "init")
    assert statuses() == [0, 0]
    bare.write("a.sh", f"sh count.sh a\n{HELLO}")
    bare.write("README.md", quoting("a.sh"))
    assert statuses() == [1, 1]
    succeeds(bare, "tailor")
    assert statuses() == [0, 0]
    bare.write("README.md", '```sh file="a.sh"\nan old copy\n```\n')
    assert statuses() == [1, 1]
    assert bare.nodes["drift:project/a.sh"]["code"] == "drift"
    assert bare.executed() == []


def test_the_reference_is_current():
    stale = "run: python -m arena.adopt.reference > docs/reference.md"
    assert (REPOSITORY / "docs/reference.md").read_text() == reference(), stale


def test_init_writes_the_dodo_that_this_project_uses():
    assert (REPOSITORY / "dodo.py").read_text() == DODO
