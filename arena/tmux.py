"""This module resolves tmux targets exactly, never to a similar name. It works on any `libtmux.Server`.

Explained as `tmux-targets`: How `expect` and `arena.tmux` name a session, window or pane.

tmux guesses at what a target means: `has-session -t foo` finds `foobar`. `arena.tmux` lists the panes of any
`libtmux.Server`, compares names in Python, and acts by id.

- `exists(server, target)` returns whether anything has that name.
- `find(server, target)` returns a `Target`, with `kind`, `id` and `server_pid`, or `None`.
- `current_command(server, target)` and `current_path(server, target)` return the pane's foreground program
  and its working directory. For an absent or dead pane they return `None`.
- `kill(server, target, expected=…)` returns `True` once it has killed the session, window or pane, and
  `False` if that is absent.

A session or a window stands for its active pane. With no server running every target is absent, and no call
starts one.

`kill` takes what `find` gave earlier. If the name has since passed to another window, or the id to another
server, it raises `TmuxError` and kills nothing. `TmuxError` also reports an ambiguous target and a command
that tmux refused. Its subclass `NoServer` means that the server ended in the middle of a call.

These are the forms of a target:

- session: `build`, `build:`, `$0`.
- window: `build:logs`, `build:1`, `@3`, or the bare name `logs`.
- pane: any window form, then `.` and an index or id: `build:logs.0`; or `%5`.

Names match in full, and may hold dots, colons and spaces. A leading `=` is accepted and changes nothing.
Prefixes, globs, offsets and tokens such as `{last}` match nothing.

A name can have several meanings: two windows called `logs`, a window named `1` beside window number 1, or a
session and a window of one name. Such a target exists, but the other functions raise `TmuxError` and list the
ids to choose from.

Use the name that tmux lists. Before 3.7 it turns `.` and `:` in a new session's name into `_`, so `my.app`
exists as `my_app`.
"""

from arena.run.services.tmux.client import NoServer, TmuxError
from arena.run.services.tmux.targets import Target, current_command, current_path, exists, find, kill

__all__ = ["NoServer", "Target", "TmuxError", "current_command", "current_path", "exists", "find", "kill"]
