#!/bin/sh
# An adapter to be sourced by test cases, in parts that each case can put together wrongly.

lent() {
    [ -n "$LIBTMUX_SOCKET_PATH" ] || exit 3
    "$LIBTMUX_TMUX_BIN" -S "$LIBTMUX_SOCKET_PATH" "$@"
}

# Ask the server for the fields of a record.
ask() {
    schema=1 artifact=$LIBTMUX_ARENA_ARTIFACT socket=$LIBTMUX_SOCKET_PATH
    answer=$(lent display-message -p '#{pid} #{@libtmux_arena_challenge}') || exit 3
    pid=${answer% *} challenge=${answer#* }
}

# record [SOURCE]
record() {
    printf 'LIBTMUX_ARENA_EVIDENCE={"schema":%s,"artifact":"%s","server_pid":%s,' "$schema" "$artifact" "$pid"
    printf '"socket_path":"%s","challenge":"%s"%s}\n' "$socket" "$challenge" "${1:+,\"source\":\"$1\"}"
}

# gone PID: wait until that process has ended.
gone() {
    while kill -0 "$1" 2>/dev/null; do sleep 0.01; done
}
