#!/bin/sh
# An example with its adapter. It keeps the contract, except for the one lapse that $1 names.
set -eu
lapse=${1:-none}
is() { [ "$lapse" = "$1" ]; }
example() { "$@" -f /dev/null new-session -d -s fixed-name cat; }

if is ignores-descriptor; then active=yes
elif is empty-descriptor-activates; then active=${LIBTMUX_ARENA_DESCRIPTOR+yes}
else active=${LIBTMUX_ARENA_DESCRIPTOR:+yes}
fi
if [ -z "$active" ]; then
  is touches-while-inert && example tmux -S "$LIBTMUX_SOCKET_PATH"
  example tmux
  exit
fi

socket=$LIBTMUX_SOCKET_PATH
program=$LIBTMUX_TMUX_BIN
if [ -z "$socket" ]; then
  is shrugs && exit 0
  is hangs-without-socket && exec sleep 600
  is falls-back-to-default && example tmux
  is reads-descriptor || exit 2
  socket=$(sed 's/.*"socket": "\([^"]*\)".*/\1/' "$LIBTMUX_ARENA_DESCRIPTOR")
fi
is uses-path && program=tmux
is also-uses-path && tmux -S "$socket" has-session
is splits-path && socket=${socket%% *}
lent() { "$program" -S "$socket" "$@"; }

is works-first && lent -f /dev/null new-session -d cat
challenge=$(lent show-options -gv @libtmux_arena_challenge)
pid=$(lent display-message -p '#{pid}')
example lent

cache=
is caches-for-server && cache=$socket.challenge
is caches-for-ever && cache=challenge
if [ -n "$cache" ]; then
  [ -e "$cache" ] || echo "$challenge" > "$cache"
  challenge=$(cat "$cache")
fi
if is runs-once; then
  [ -z "$(lent show-options -gqv @ran)" ]
  lent set-option -g @ran yes
fi
is guesses && challenge=0000
is mute && exit 0
is floods && exec yes
is insists-on-name && [ "$LIBTMUX_ARENA_ARTIFACT" != sh-example ] && exit 2

evidence() {
  printf 'LIBTMUX_ARENA_EVIDENCE={"schema":1,"artifact":"%s","server_pid":%s,"socket_path":"%s","challenge":"%s"%s}\n' \
    "$LIBTMUX_ARENA_ARTIFACT" "$pid" "$socket" "$challenge" "${1:-}"
}
if is has-sources; then evidence ',"source":"a"'; evidence ',"source":"b"'; else evidence; fi

is exits-nonzero && { echo "it went wrong" >&2; exit 3; }
is stops-server && lent kill-server
is replaces-server && rm "$socket" && example lent
is strays && example tmux -L other
exit 0
