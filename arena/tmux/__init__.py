"""tmux, exactly: targets that never resolve to a neighbour, a private server, and its witness.

The names below work on any `libtmux.Server`. Importing this package does not import libtmux.
"""

from arena.tmux.client import NoServer, TmuxError
from arena.tmux.exact import current_command, current_path, exists, find, kill
from arena.tmux.names import Target

__all__ = ["NoServer", "Target", "TmuxError", "current_command", "current_path", "exists", "find", "kill"]
