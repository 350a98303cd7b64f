"""Create a session with two windows, and list them."""

import libtmux

server = libtmux.Server()
session = server.new_session("work", window_name="editor")
session.new_window("logs")
for window in session.windows:
    print(window.name)
