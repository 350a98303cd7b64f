# The adapter. Source it before the first tmux command, and call arena_evidence after the last.

if [ -n "${LIBTMUX_ARENA_DESCRIPTOR:-}" ]; then
  : "${LIBTMUX_ARENA_ARTIFACT:?}" "${LIBTMUX_SOCKET_PATH:?}" "${LIBTMUX_TMUX_BIN:?}"
  tmux() { command "$LIBTMUX_TMUX_BIN" -S "$LIBTMUX_SOCKET_PATH" "$@"; }

  # Ask first: on a dead socket, the example's new-session would start a server.
  arena_challenge=$(tmux show-options -gv @libtmux_arena_challenge) || exit
  arena_pid=$(tmux display-message -p '#{pid}') || exit
fi

arena_evidence() {
  [ -n "${LIBTMUX_ARENA_DESCRIPTOR:-}" ] || return 0
  arena_socket=$(printf '%s\n' "$LIBTMUX_SOCKET_PATH" | sed 's/[\\"]/\\&/g')
  printf 'LIBTMUX_ARENA_EVIDENCE={"schema":1,"artifact":"%s","server_pid":%d,"socket_path":"%s","challenge":"%s"}\n' \
    "$LIBTMUX_ARENA_ARTIFACT" "$arena_pid" "$arena_socket" "$arena_challenge"
}
