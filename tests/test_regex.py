"""A pattern is compiled only when it is used, so a wrong one must be found here and not by a user."""

import gc
import importlib
import re

import pytest

from arena.regex import Regex
from tests.project import REPOSITORY


def test_every_pattern_of_the_arena_compiles():
    for path in (REPOSITORY / "arena").rglob("*.py"):
        if "import Regex" in path.read_text():
            importlib.import_module(
                ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
            )
    patterns = [value for value in gc.get_objects() if type(value) is Regex]
    assert len(patterns) > 300
    assert all(pattern.compiled.pattern == pattern.pattern for pattern in patterns)


def test_a_pattern_is_compiled_when_it_is_first_used():
    assert Regex("a+", re.IGNORECASE).fullmatch("aA")
    with pytest.raises(re.error):
        Regex("(").search("")
