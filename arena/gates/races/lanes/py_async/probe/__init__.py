"""This package is the lane's detector. The lane copies it as `sitecustomize`, so every Python loads it.

It runs in the project's interpreter, which may be as old as 3.9, so it imports only the standard library. It
hooks in below warnings and logging, and writes to files: no filter and no capture can hide what it finds.
"""

import os
import sys


def _install() -> None:
    import atexit
    from importlib import machinery, util

    from . import journal, schedule, tasks, threads, watchdog

    journal.trace_calls()
    schedule.begin()
    tasks.watch()
    threads.watch()
    watchdog.start()
    atexit.register(tasks.report_unfinished)
    # This package hides the interpreter's own `sitecustomize`, which must still run.
    here = os.path.dirname(os.path.dirname(__file__))
    hidden = machinery.PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != here])
    if hidden and hidden.loader:
        hidden.loader.exec_module(util.module_from_spec(hidden))


if __name__ == "sitecustomize" and "ARENA_RACE_RUN" in os.environ:
    _install()
