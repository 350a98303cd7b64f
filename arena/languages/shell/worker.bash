# Run a page's commands in one shell. See `arena.run.page.protocol` for the protocol.
# A request is the name of a block and a command, each ended by NUL.
__arena_token=$1 __arena_status=0 __arena_last=
set --
exec 98<&0 99>&1 </dev/null
shopt -s expand_aliases extglob
trap : INT
__arena_return() { return "$1"; }
# This goes inside the eval, after which PIPESTATUS has only one entry.
__arena_after=$'\n\n''{ __arena_status=$? __arena_pipe=("${PIPESTATUS[@]}"); } 2>/dev/null'

while IFS= builtin read -r -d '' -u 98 __arena_block && IFS= builtin read -r -d '' -u 98 __arena_code; do
    # One script's `set -e` must not end the shell in a later block.
    [[ $__arena_block == "$__arena_last" ]] || set +euxo pipefail
    __arena_last=$__arena_block
    __arena_pipe=()
    # The loop takes a stray `break`. The call gives `$?` the status of the command before.
    for _ in once; do
        { __arena_return "$__arena_status" && :; } 2>/dev/null
        builtin eval -- "$__arena_code$__arena_after" 98<&-
    done
    {
        # A syntax error or an interrupt ends the eval early.
        __arena_status=$((${#__arena_pipe[@]} ? __arena_status : $?))
        builtin printf -v __arena_all '%d,' "${__arena_pipe[@]}"
        builtin printf '\n%s {"status": %d, "pipe": [%s]}\n' "$__arena_token" "$__arena_status" "${__arena_all%,}" >&99
    } 2>/dev/null
done
