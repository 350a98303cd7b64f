# Run a page's commands in one shell. See `arena.run.page.protocol` for the protocol.
# The arguments are the token, and the command that waits for servers.
# A request is the name of a block and some code, each ended by NUL. The name <finish> asks for late reports.
#
# Events go to the shell's own stderr, so that each stands right after what its command said there.
# replies.py reads them. Their kinds are:
#   command, subshell   A command that is no condition exited non-zero, in this shell or below it.
#   forgive             The page reads the exit code of the command before.
#   end                 The step ended, with this exit code and after this command.
#   job                 A background job failed while it was starting.
#   output              Background jobs have printed this.
__arena_token=$1 __arena_await=("${@:2}") __arena_jobs=${PWD%/*}/jobs-$1
__arena_status=0 __arena_last_block= __arena_last_word= __arena_null=96 __arena_pipe=(0)
# The indices are the process ids of the jobs whose exit codes nobody has asked for.
__arena_pids=()
# For each of those, the block that started it, unless the page may have killed it.
__arena_owners=()
__arena_shown_files=${PWD%/*}/shown-files __arena_shown_code=
set --
exec 96>/dev/null 97>&2 98<&0 99>&1 </dev/null
# On a terminal, the input is that terminal too.
if [[ -t 1 ]]; then exec <&1; fi
shopt -s expand_aliases extglob
trap : INT

# Arguments: kind, exit code, text.
__arena_event() {
    local __arena_rest=$3 __arena_unset=
    while [[ $2 != 0 && $__arena_rest == *\$* ]]; do
        __arena_rest=${__arena_rest#*\$}
        __arena_rest=${__arena_rest#\{}
        local __arena_name=${__arena_rest%%[^a-zA-Z0-9_]*}
        [[ $__arena_name == [a-zA-Z_]* && ! -v $__arena_name ]] && __arena_unset+=" $__arena_name"
    done
    builtin printf '\0arena %s %d %s\0%s\0\n' "$1" "$2" "$__arena_unset" "$3" >&97
}

# Succeed if a line of a sourced file is code that the page shows, and nothing reads its exit code.
__arena_is_unread_own_line() {
    local lines shown=$__arena_shown_code
    builtin mapfile -t -s $(($2 - 1)) -n 2 lines <"$1"
    if [[ -f $__arena_shown_files ]]; then shown+=$(<"$__arena_shown_files"); fi
    [[ ${lines[*]} != *'$?'* && ${lines[0]-} && $shown == *"${lines[0]##+([[:space:]])}"* ]]
}

# Arguments: exit code, command, file, line.
# What fails inside a sourced file that the page does not show is that file's own business, as in a program.
__arena_failed() {
    if [[ -f $3 ]] && ! __arena_is_unread_own_line "$3" "$4"; then return; fi
    if ((BASH_SUBSHELL)); then __arena_event subshell "$1" "$2"; else __arena_event command "$1" "$2"; fi
}

__arena_forgive() {
    local __arena_read=$?
    __arena_event forgive "$__arena_read" ""
    return "$__arena_read"
} 2>&96

__arena_return() { return "$1"; }

# Choose where the next job writes: to the log, unless the page has redirected its output.
__arena_route() {
    exec 94>>"$__arena_jobs.log"
    __arena_stdout=1 __arena_stderr=2
    if [[ /dev/fd/1 -ef /dev/fd/99 ]]; then __arena_stdout=94; fi
    if [[ /dev/fd/93 -ef /dev/fd/97 ]]; then __arena_stderr=94; fi
} 93>&2 2>&96

# A file also hears of the jobs that a subshell starts.
__arena_started() {
    __arena_pids[$!]=1 __arena_owners[$!]=$__arena_block
    if [[ $1 == server ]]; then builtin printf '%s\n' "$!" >>"$__arena_jobs.new"; fi
} 2>&96

# The builtin hides the failure of each job that it is not given by name.
wait() {
    { local - __arena_pid; set +x; } 2>&96
    if (($#)); then
        for __arena_pid; do
            if [[ $__arena_pid == +([0-9]) ]]; then unset "__arena_pids[__arena_pid]"; else __arena_pids=(); fi
        done
        builtin wait "$@"
        return
    fi
    for __arena_pid in "${!__arena_pids[@]}"; do
        builtin wait "$__arena_pid" 2>&96 || __arena_waited $? "$__arena_pid"
    done
    __arena_pids=()
    builtin wait
}
__arena_waited() {
    if [[ $1 != 127 && ${__arena_owners[$2]-} ]]; then __arena_event command "$1" "builtin wait job"; fi
}

# Wait for the servers that the step has started, and pass on what jobs have printed.
__arena_tend_jobs() {
    local new=() pid status output=
    if [[ -s $__arena_jobs.new ]]; then
        builtin mapfile -t new <"$__arena_jobs.new"
        : >|"$__arena_jobs.new"
        "${__arena_await[@]}" "${new[@]}"
    fi
    if [[ -s $__arena_jobs.log ]]; then
        [[ -e /dev/fd/95 ]] || exec 95<"$__arena_jobs.log"
        builtin read -r -N 65536 -u 95 output
        __arena_event output 0 "$output"
    fi
    for pid in "${new[@]}"; do
        [[ ${__arena_pids[pid]-} && ! -e /proc/$pid ]] || continue
        unset "__arena_pids[pid]"
        builtin wait "$pid" && status=0 || status=$?
        __arena_event job "$status" "$output"
    done
}

# A job that is killed may answer with any exit code. Only one that has ended by now is surely not killed.
__arena_spare_ended_jobs() {
    local pid
    __arena_spared=()
    for pid in "${!__arena_owners[@]}"; do
        [[ -e /proc/$pid ]] || __arena_spared[pid]=${__arena_owners[pid]}
    done
}

__arena_forget_killed_jobs() {
    local pid
    for pid in "${!__arena_owners[@]}"; do
        [[ ${__arena_spared[pid]-} ]] || unset "__arena_owners[pid]"
    done
}

# At the page's end, give the jobs that nobody waited for a moment to end, and report those that failed.
__arena_finish() {
    local pid status reports= jobs=() running=()
    for pid in "${!__arena_owners[@]}"; do
        if [[ $1 == page && ${__arena_pids[pid]-} ]]; then jobs+=("$pid"); fi
    done
    for pid in "${jobs[@]}"; do
        if [[ -e /proc/$pid ]]; then running+=("$pid"); fi
    done
    if ((${#running[@]})); then "${__arena_await[@]}" "${running[@]}"; fi
    for pid in "${jobs[@]}"; do
        [[ -e /proc/$pid ]] && continue
        builtin wait "$pid" 2>|"$__arena_jobs.wait" && continue || status=$?
        # These are the signals that end a job on request, a broken pipe, and a job that was disowned.
        [[ $status == @(129|130|137|141|143) || ($status == 127 && -s $__arena_jobs.wait) ]] && continue
        reports+=",{\"block\": \"${__arena_owners[pid]}\", \"error\": \"a background job exited with status $status\"}"
    done
    builtin printf '\n%s {"late": [%s]}\n' "$__arena_token" "${reports#,}" >&99
}

# This goes inside the eval. A redirection is expanded while BASH_COMMAND still names the command before.
__arena_after=$'\n\n''{ __arena_status=$? __arena_pipe=("${PIPESTATUS[@]}") __arena_last_word=$_ __arena_ended=1; }'
__arena_after+=' 2>&${__arena_null#"${__arena_command:=$BASH_COMMAND}"}'

# Only a pipeline can set PIPESTATUS, so a step that reads it starts with one that ends as the last did.
__arena_repeat_pipeline() {
    local status pipeline=
    [[ $__arena_code == *PIPESTATUS* && ${#__arena_pipe[@]} -gt 1 ]] || return 0
    for status in "${__arena_pipe[@]}"; do pipeline+=" | __arena_return $status"; done
    if ((__arena_status)); then pipeline+=' && :'; fi
    __arena_before="{ ${pipeline# |}; } 2>&96; "
}

__arena_read_request() {
    IFS= builtin read -r -d '' -u 98 __arena_block && IFS= builtin read -r -d '' -u 98 __arena_code
}

while { __arena_read_request; } 2>&96; do
    {
        if [[ $__arena_block == '<finish>' ]]; then
            __arena_finish "$__arena_code" || :
            continue
        fi
        __arena_shown_code+=$__arena_code
        if [[ $__arena_code == *kill* ]]; then __arena_spare_ended_jobs || :; fi
        if [[ $__arena_block != "$__arena_last_block" ]]; then
            # One script's `set -e` must not end the shell in a later block.
            set -E +euxo pipefail
            trap '{ __arena_failed $? "$BASH_COMMAND" "${BASH_SOURCE[0]-}" $LINENO || :; } 2>&96' ERR
        fi
        __arena_last_block=$__arena_block __arena_command= __arena_ended=0 __arena_before=
        __arena_repeat_pipeline
    } 2>&96
    # The loop takes a stray `break`. The call gives `$?` and `$_` the values that the last step left.
    for _ in once; do
        { __arena_return "$__arena_status" "$__arena_last_word" && : "$__arena_last_word"; } 2>&96
        builtin eval -- "$__arena_before$__arena_code$__arena_after" 98<&-
    done
    {
        # A syntax error or an interrupt ends the eval early.
        __arena_status=$((__arena_ended ? __arena_status : $?))
        if ((__arena_ended)); then __arena_event end "$__arena_status" "$__arena_command"; fi
        if [[ $__arena_code == *kill* ]]; then __arena_forget_killed_jobs || :; fi
        # Looking at files is slow under the tracer, so a page without jobs does not.
        if [[ $__arena_code == *__arena_started* ]]; then __arena_has_jobs=1; fi
        if [[ ${__arena_has_jobs-} ]]; then __arena_tend_jobs || :; fi
        builtin printf '\n%s {"status": %d}\n' "$__arena_token" "$__arena_status" >&99
    } 2>&96
done
