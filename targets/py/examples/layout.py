"""Lay out a workspace: two panes side by side, and a window that follows a log."""

from adapter import arena_server
from libtmux.constants import PaneDirection

with arena_server() as server:
    session = server.new_session("dev", window_name="code", start_directory="/usr")
    session.active_window.split(direction=PaneDirection.Right, start_directory="/etc")
    session.new_window("logs", window_shell="exec tail -f /dev/null")
