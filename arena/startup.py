"""This module tunes the garbage collector for a command, which builds many objects and drops few."""

import atexit
import gc


def collect_rarely() -> None:
    """Make garbage collections rare. Call this only in a process that the arena's commands own."""
    gc.set_threshold(500_000)
    # Python's last collection would visit every object, just before the system frees them all.
    atexit.register(gc.freeze)
