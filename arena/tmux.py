"""Exact tmux targets, which never resolve to a neighbour. These work on any `libtmux.Server`."""

from arena.run.services.tmux.client import NoServer, TmuxError
from arena.run.services.tmux.targets import Target, current_command, current_path, exists, find, kill

__all__ = ["NoServer", "Target", "TmuxError", "current_command", "current_path", "exists", "find", "kill"]
