"""What targets/docs cannot run of docs/lending.md holds too."""

import re
import tomllib
from pathlib import Path

from arena.config.model import declared_keys
from arena.lend import Example, lend
from arena.run.services.tmux import Expect

DOCS = Path(__file__).parents[2] / "docs"


def fence(page, language, index=0):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[index]


def test_the_adapter_passes_its_lend():
    result = lend(Example(name="docs", commands=(("sh", "-c", fence("lending.md", "sh", -1)),), cwd=DOCS))
    assert result.passed, result


def test_the_example_with_its_own_server_passes():
    script = fence("lending.md", "sh")
    example = Example(
        name="docs", commands=(("sh", "-c", script),), cwd=DOCS, proof="witness", own_servers=True
    )
    assert lend(example).passed


def test_the_expectations_use_every_key():
    entries = tomllib.loads(fence("lending.md", "toml"))["expect"]
    assert {key for entry in entries for key in entry} == {"stdout", *declared_keys(Expect)}
