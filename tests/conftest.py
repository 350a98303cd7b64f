import os

import pytest
from hypothesis import settings

from tests.project import Site

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

# The caller's own settings must not steer the arenas under test.
for name in list(os.environ):
    if name.startswith(("ARENA_", "LIBTMUX_", "GITHUB_")) or name in ("TMUX", "TMUX_PANE", "NO_COLOR"):
        del os.environ[name]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve() / "site")
