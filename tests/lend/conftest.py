import shutil
import tempfile
from pathlib import Path

import pytest

from tests.toolchains import need, tmux_version


@pytest.fixture(autouse=True)
def roots(monkeypatch):
    """Where this test's lends make their roots: short enough for a socket, and empty afterwards."""
    need("tmux")
    folder = Path(tempfile.mkdtemp(prefix="t", dir="/tmp")).resolve()
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_ROOT", str(folder))
    monkeypatch.setenv("SHELL", need("bash"))
    yield folder
    left = list(folder.rglob("arena-*"))
    shutil.rmtree(folder)
    assert left == []


@pytest.fixture(params=["3.2a", "3.3a", "3.6a"])
def each_tmux(request, monkeypatch):
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_TMUX", tmux_version(request.param))
    return request.param


@pytest.fixture(params=["bash", "zsh"])
def each_shell(request, monkeypatch, roots):
    monkeypatch.setenv("SHELL", need(request.param))
    return request.param
