import os
import signal

import pytest
from hypothesis import settings

# This import notes whether CI is set, before that variable is removed below.
import tests.toolchains  # noqa: F401
from tests.project import Site

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

# Hundreds of Pythons start here, and each would otherwise compile the arena anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# The caller's own settings must not steer the arenas under test.
for name in list(os.environ):
    if name.startswith(("ARENA_", "LIBTMUX_", "GITHUB_")) or name in ("CI", "TMUX", "TMUX_PANE", "NO_COLOR"):
        del os.environ[name]

# Under `&` or nohup these are ignored, and an arena under test would inherit that. It inherits no handler.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else lambda *_: None)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve() / "site")
