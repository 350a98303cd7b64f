import os
from pathlib import Path

import pytest

from arena.process import Keeper
from arena.run.services.lease import Root
from arena.run.services.tmux.server import start
from tests.toolchains import tmux_version


@pytest.fixture(params=["3.2a", "3.6a"])
def private(request):
    with Keeper() as keeper:
        root = keeper.make_folder(Path("/tmp"))
        env = os.environ | {"HOME": str(root), "TMUX_TMPDIR": str(root), "SHELL": "/bin/sh"}
        yield start(
            Root(root, keeper), tmux_version(request.param), root / "socket", os.devnull, cwd=root, env=env
        )
