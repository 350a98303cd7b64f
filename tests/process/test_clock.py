import os
import signal
import subprocess
import sys
import time

import pytest

from arena.process import clock
from tests.project import wait_until
from tests.toolchains import need

PROGRAM = """
from pathlib import Path
from arena.process import run
script = "touch started; until [ -e resumed ]; do sleep 0.01; done"
print(run(["sh", "-c", script], cwd=Path(), deadline=1.5).ending.name)
"""


@pytest.mark.slow
def test_time_spent_suspended_does_not_count_against_a_deadline(tmp_path):
    with subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=tmp_path, stdout=subprocess.PIPE) as program:
        wait_until((tmp_path / "started").exists)
        os.kill(program.pid, signal.SIGSTOP)
        time.sleep(1.6)
        os.kill(program.pid, signal.SIGCONT)
        (tmp_path / "resumed").touch()
        assert program.stdout.read() == b"EXITED\n"


def test_after_a_long_suspension_every_deadline_still_has_its_time(site, monkeypatch):
    need("tmux")
    monkeypatch.setattr(clock.now.__self__, "_suspended", time.monotonic() - 1)
    site.write("targets/docs/BUILD.toml", '[[page]]\neach = "a.md"\nservice = "tmux"\nprograms = ["tmux"]\n')
    site.write("targets/docs/a.md", "```sh\ntmux new-session -d cat\n```\n")
    site.passes()
