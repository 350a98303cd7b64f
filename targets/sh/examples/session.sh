#!/bin/sh
# Create a session with two windows, and list them.
set -eu

tmux new-session -d -s work -n editor
tmux new-window -t work: -n logs
tmux list-windows -t work -F '#{window_name}'
