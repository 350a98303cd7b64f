"""The Python adapter: `pytest -p arena_pytest`, with `{{adapters}}` on PYTHONPATH.

In a lend, libtmux's fixtures get the lent server and each file that reached it prints one record.
Anywhere else it does nothing. It runs on Python 3.10 and pytest 7, as the worktree's may be older than ours.
"""

import os

import pytest

from .fixtures import Conveniences, LentFixtures
from .lent import LentServer, Unreachable
from .recorder import Recorder

__all__ = ["pytest_addoption", "pytest_configure"]


def _is_active() -> bool:
    return bool(os.environ.get("LIBTMUX_ARENA_DESCRIPTOR"))


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    parser.getgroup("arena").addoption(
        "--arena-worktree",
        default=".",
        metavar="FOLDER",
        help="the folder that a record's source is relative to (default: where pytest starts)",
    )
    if _is_active():
        # Of two plugins' fixtures the later one wins, so these yield to any of the same name.
        pluginmanager.register(Conveniences(), "arena-conveniences")


def pytest_configure(config: pytest.Config) -> None:
    if not _is_active():
        return
    if getattr(config.option, "tx", None):
        raise pytest.UsageError("arena: xdist's workers cannot share one lent server; add -n 0")
    try:
        lent = LentServer(os.environ)
    except Unreachable as error:
        raise pytest.UsageError(f"arena: {error}") from None
    worktree = config.invocation_params.dir / config.option.arena_worktree
    # Only now: libtmux's plugin loads after those named by -p, and its `server` would win.
    config.pluginmanager.register(LentFixtures(lent), "arena-fixtures")
    config.pluginmanager.register(Recorder(lent, worktree), "arena-recorder")
