"""This package runs the nodes as doit tasks. It alone imports doit, and it holds every workaround for doit.

A project's dodo.py is one line: `from arena.graph import DOIT_CONFIG, task_arena`.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from arena.graph.settings import DOIT_CONFIG
from arena.startup import collect_rarely

if TYPE_CHECKING:
    from doit.task import Task

__all__ = ["DOIT_CONFIG", "task_arena"]


def task_arena() -> Iterator["Task"]:
    """Yield every task of the arena."""
    collect_rarely()
    from arena.graph.invocation import load_tasks

    yield from load_tasks()
