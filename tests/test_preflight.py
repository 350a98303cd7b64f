"""The checks that run in the background cannot keep an interrupted run from ending."""

import os
import sys
import threading

from arena.run import preflight
from arena.run.tracing.strace import why_untraceable


def test_a_check_that_is_stuck_is_left_behind(monkeypatch):
    released = threading.Event()
    ended = []
    monkeypatch.setattr(preflight, "_SECONDS_TO_FINISH", 0.01)
    monkeypatch.setattr(preflight, "_check_tracer", lambda: ended.append(released.wait(20)))
    preflight.start(isolates=False, traces=True)
    preflight.finish()
    assert ended == []
    released.set()


def test_the_trial_of_strace_is_out_of_reach_of_the_terminal(tmp_path, monkeypatch):
    strace = tmp_path / "strace"
    strace.write_text(f"#!{sys.executable}\nimport os, sys\nsys.exit(str(os.getpgrp()))\n")
    strace.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert int(why_untraceable().split()[-1]) != os.getpgrp()
