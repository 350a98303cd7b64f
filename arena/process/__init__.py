"""This package runs commands so that no process outlives them.

`run` runs one command with a deadline and bounded output. A `Keeper` owns several processes and their private
directories, and removes them all when it is closed or when this process dies.
"""

from arena.process.keeper import (
    Child,
    Keeper,
    KeeperGone,
    KeeperGroup,
    stop_all_keepers,
)
from arena.process.runner import OUTPUT_LIMIT, Ending, Finished, missed_deadline, run, scaled, scrubbed

__all__ = [
    "OUTPUT_LIMIT",
    "Child",
    "Ending",
    "Finished",
    "Keeper",
    "KeeperGone",
    "KeeperGroup",
    "missed_deadline",
    "run",
    "scaled",
    "scrubbed",
    "stop_all_keepers",
]
