#!/bin/sh
# Lay out a workspace: two panes side by side, and a window that follows a log.
set -eu
. "$(dirname "$0")/../adapter.sh"

tmux new-session -d -s dev -n code -c /usr
tmux split-window -h -t dev:code -c /etc
tmux new-window -d -t dev: -n logs tail -f /dev/null

arena_evidence
