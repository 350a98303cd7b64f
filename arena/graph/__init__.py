"""The nodes as doit tasks. This is the only package that imports doit, and it holds every workaround for it.

A project's dodo.py is one line: `from arena.graph import DOIT_CONFIG, task_arena`.
"""

from arena.graph.dodo import DOIT_CONFIG, task_arena

__all__ = ["DOIT_CONFIG", "task_arena"]
