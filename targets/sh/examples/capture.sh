#!/bin/sh
# Type a command into a pane, and read what it printed.
set -eu

tmux new-session -d -s sums
tmux send-keys -t sums 'echo "answer: $((6 * 7))"; tmux wait-for -S done' Enter
tmux wait-for done
tmux capture-pane -p -t sums
