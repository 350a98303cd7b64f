"""Type a command into a pane, and read what it printed."""

import libtmux

server = libtmux.Server()
pane = server.new_session("sums").panes[0]
pane.send_keys('echo "answer: $((6 * 7))"; tmux wait-for -S done')
server.wait_for("done")
print("\n".join(pane.capture_pane()))
