"""The manual's example of `expect` is complete."""

import re
import tomllib

from arena.config.model import declared_keys
from arena.run.services.tmux import Expect
from tests.project import REPOSITORY


def test_the_expectations_use_every_key():
    page = (REPOSITORY / "docs/services.md").read_text()
    [fence] = re.findall(r"```toml\n(expect = .*?)```", page, re.DOTALL)
    entries = tomllib.loads(fence)["expect"]
    assert {key for entry in entries for key in entry} == {"stdout", *declared_keys(Expect)}
