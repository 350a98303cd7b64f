"""The commands that the manual gives for adopting the arena are run from the page's own text."""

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

TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text()
EDITORS = TUTORIAL.partition("## Editors and pre-commit")[2]
HOOKS = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())


def last_fence(text, language):
    return re.findall(f"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)[-1]


def shell(site, script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": site.root, "env": {**os.environ, "PATH": path}, "stdin": subprocess.DEVNULL}
    return subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False, **options)


@pytest.mark.slow
def test_the_commands_that_import_a_registry_prove_its_examples(bare):
    need("tmux")
    need("node")
    add_ports(bare)
    shutil.move(bare.root / "scripts", bare.root / "registry")
    bare.write("scripts/arena/artifacts.mjs", "export * from '../../registry/artifacts.mjs'\n")
    for command in last_fence((REPOSITORY / "docs/builds.md").read_text(), "sh").splitlines():
        succeeds(bare, *command.split()[1:])
    assert list(lends(bare).values()) == ["passed"] * 37


def test_the_editor_command_leaves_a_schema_where_the_page_points(bare):
    assert shell(bare, last_fence(EDITORS, "sh")).returncode == 0
    (path,) = re.findall(r"#:schema ([^`]+)", EDITORS)
    assert {"artifact", "pages"} <= json.loads((bare.root / path).read_text())["properties"].keys()


def test_the_pages_hooks_are_the_shipped_ones_but_for_how_the_arena_is_found():
    [repo] = yaml.safe_load(last_fence(EDITORS, "yaml"))["repos"]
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
