"""The arena's tasks, for doit. Try: doit list"""

from arena.graph import DOIT_CONFIG, task_arena

__all__ = ["DOIT_CONFIG", "task_arena"]
