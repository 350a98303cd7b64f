"""The codes of results and findings. `arena explain` and docs/reference.md show these docstrings."""

from enum import StrEnum


class Code(StrEnum):
    """Why a result is no pass, or what a finding is about. Reports show these values: they never change."""

    # The codes of a lend, in order of precedence.
    DEADLINE = "deadline"
    """The example, or its control, took too long.

    An artifact's commands share its `deadline`, and the control gets the same time again. Tracing counts
    against it, and load never stretches it. The report has the machine's load and what each pane showed.

    Fix: end whatever waits, or raise `deadline`. `ARENA_DEADLINE_SCALE=3` triples all deadlines.
    """
    OUTPUT_LIMIT = "output-limit"
    """The example printed more than 8 MiB, or filled its 1 GiB of scratch space.

    Fix: print less, or exempt an example that never ends as `unbounded-stream`. `ARENA_SCRATCH_MIB` sets the
    scratch space.
    """
    SERVER_REPLACED = "server-replaced"
    """Another process answers on the lent socket, or the server's challenge was changed.

    Fix: leave the lent server running, and its option `@libtmux_arena_challenge` as it is.
    """
    SERVER_STOPPED = "server-stopped"
    """The lent server ended, crashed, lost its socket or port, or did not answer for 20 s.

    A tmux server of the example's own may be stopped only with `kill-server`, spelt in full, since any other
    end loses its log.

    Fix: set `stops_server = true` if the example is meant to stop tmux.
    """
    STRAY_SERVER = "stray-server"
    """The example started another tmux server, even one that has ended since.

    `own_servers` does not cover a server that is started by another path, such as `/usr/bin/tmux`, since
    that cannot be witnessed. With an adapter, it does not cover the default server either.

    Fix: use the lent server, or set `own_servers = true`.
    """
    NONZERO_EXIT = "nonzero-exit"
    """A command of the example failed, or could not start.

    Fix: read its output. The reason says so if a script has CRLF line ends. Put an `arena: fails` comment
    before a quote that is meant to fail.
    """
    NO_EVIDENCE = "no-evidence"
    """An example whose `proof` is an adapter printed no record.

    Fix: print the `LIBTMUX_ARENA_EVIDENCE=` record at the start of a line on stdout. An example with no
    adapter needs `proof = "witness"`.
    """
    BAD_EVIDENCE = "bad-evidence"
    """A record is over 16 KiB, is not a JSON object of schema 1, or lacks a field of the right type.

    Fix: check the adapter with `arena conform adapter`.
    """
    DUPLICATE_EVIDENCE = "duplicate-evidence"
    """The example printed two records, or two for one source.

    Fix: print one record, or list `sources` and print one for each.
    """
    WRONG_ARTIFACT = "wrong-artifact"
    """A record names another artifact.

    Fix: check that `run` starts the right example, and that its adapter reads `LIBTMUX_ARENA_ARTIFACT`.
    """
    WRONG_CHALLENGE = "wrong-challenge"
    """A record's challenge is not that of the lent server.

    Fix: ask the lent server for its global option `@libtmux_arena_challenge` in each run.
    """
    WRONG_PID = "wrong-pid"
    """A record's `server_pid` is not that of the lent server.

    Fix: ask the server on `LIBTMUX_SOCKET_PATH` for `#{pid}`.
    """
    WRONG_SOCKET = "wrong-socket"
    """A record's `socket_path` is not the lent socket.

    Fix: ask the server on `LIBTMUX_SOCKET_PATH` for `#{socket_path}`.
    """
    UNDECLARED_SOURCE = "undeclared-source"
    """A record names a source that the artifact does not list.

    Fix: add it to `sources`, or do not run it.
    """
    UNNAMED_SOURCE = "unnamed-source"
    """The artifact lists `sources`, and a record names none.

    Fix: give each record a `source` field.
    """
    MISSING_SOURCE = "missing-source"
    """One of the artifact's `sources` has no record.

    Fix: see in the output why it did not reach the server, or remove it from `sources`.
    """
    NO_CONTACT = "no-contact"
    """The lent server saw no command or statement.

    Connecting is not enough, and neither is what a database driver sends by itself as it connects.

    Fix: make the example use the lent server, or give it `service = "none"`.
    """
    TMUX_ERROR = "tmux-error"
    """The tmux server refused a command, even if the example went on.

    Probes are excused: `has-session`, and a listing while the server is still empty. A syntax error counts,
    in a line sent to `tmux -C` or in a file given to `source-file`. So does a file that ran no command, if
    the arena cannot find it again from `cwd` to tell whether it is merely empty.

    Fix: correct the command, or match an error that is meant with a pattern in `tolerates`.
    """
    SERVER_ERROR = "server-error"
    """A server other than tmux refused a command, even if the client went on and exited 0.

    An error that a driver provokes and handles does not count, such as a stale plan that it prepares again.

    Fix: correct the command, or match an error that is meant with a pattern in `tolerates`. If PostgreSQL
    denies a role one of the tables, connect as that role in `setup`.
    """
    PANE_DIED = "pane-died"
    """The program in a pane exited non-zero, or died of a signal.

    The arena waits for the panes to come to rest, so it sees a program that fails as it starts.

    Fix: correct the pane's command, or match a death that is meant with a pattern in `tolerates`.
    """
    EXPECTATION = "expectation"
    """An entry of `expect` did not hold.

    A pane whose program exits 0 closes and takes its text with it, so keep it open: `echo done; cat`.

    Fix: correct the example or the entry. The report has what each pane showed.
    """
    FAILS_OPEN = "fails-open"
    """The example succeeded with its server withheld, so its success with the server proves nothing.

    This second run is the control. It also fails open if it prints a record, starts a server or, when
    witnessed, never tries to connect. On a page, some block that passed must fail in the control.
    A control that keeps retrying a port is stopped after a few seconds, and that counts as failing.

    Fix: let the example fail when it cannot connect. A shell script usually lacks `set -e`.
    """
    # The codes of blocks.
    NEVER_RAN = "never-ran"
    """A page shows code that its artifact did not execute.

    A quote fails if none of its statements ran, or with `lines = "all"` if any did not. Comments, imports,
    types and the first lines of a definition owe nothing. An artifact with no build and no prepare step must
    also open each file in its `runs`, and a page must read each quoted file that a later block names.

    Fix: make the example reach the code. Exempt an error handler or the like as `not-reached`.
    """
    BLOCK_FAILED = "block-failed"
    """A block does not parse, raised, exited non-zero, or printed something other than the page shows.

    As a warning, it marks a block that is `blocked`: it lacks what a failed or skipped block would have made.

    Fix: correct the block, or have `arena run --update` rewrite stale output. Put an `arena: fails` or
    `arena: skip <why>` comment before a block that is meant to fail or cannot run. `arena accept` lists
    today's failures as known.
    """
    NEEDS_SETUP = "needs-setup"
    """A block raised for lack of a name, module, table or file that nothing on its page provides.

    If an earlier block would have made it, but failed or was left out, the block is `blocked` instead.

    Fix: supply it with the page's `preamble`, `files` or prepare step, or with its service's `setup`. The
    console prints the line to add.
    """
    # The codes of set-up.
    PREPARE_FAILED = "prepare-failed"
    """A prepare step, a service's `setup` or a page's `preamble` failed, or a step did not make its outputs.

    Everything that needs it fails with the same code, and reports list those tasks under it.

    Fix: read its output, and correct the step.
    """
    BUILD_FAILED = "build-failed"
    """An artifact's `build` failed.

    Fix: read the compiler's output, and correct the example or the command.
    """
    UNDECLARED_INPUT = "undeclared-input"
    """Under `--audit`, an artifact failed in a copy that holds only its keyed inputs.

    It passes in the real tree, so it depends on a file that nothing declares. Its stored pass is removed.

    Fix: add the files that the reason names to `inputs` or `dependencies`.
    """
    # The codes of quotes.
    BROKEN_QUOTE = "broken-quote"
    """A quote does not resolve, although a renderer may show an empty block or the whole file and exit 0.

    The causes are a missing file, region or end marker (which mdBook allows); a region name that is used
    twice; a dead or ambiguous anchor; an empty selection; a range that passes the end of the file, even in
    part; an unknown or unsupported option; a URL; and a file that includes itself.

    Fix: correct the directive or the markers. `arena quotes PAGE` prints what each quote shows.
    """
    DRIFT = "drift"
    """The text that a page shows is not the text that runs, or a pasted copy is stale.

    Common indentation, line ends, marker lines and trailing spaces are ignored. A space after a backslash
    counts, since it stops the line from continuing, and the diff shows it as `␠`.

    Fix: `arena run --update` refreshes pasted copies. Otherwise change one side, or list the file under
    `[[known_drift]]`.
    """
    STALE_KNOWN_DRIFT = "stale-known-drift"
    """All the quotes of a path in `[[known_drift]]` match again, or no page quotes it.

    Fix: remove the path.
    """
    UNACCOUNTED = "unaccounted"
    """A page quotes a file that no artifact runs, and that is not exempt.

    Fix: `arena tailor` proposes an artifact. Otherwise add an `[[exempt]]` table, or list prose and pictures
    in `not_code`.
    """
    STALE_EXEMPTION = "stale-exemption"
    """An exemption or a skipped heading no longer applies: its code now runs, or no page shows it.

    Fix: remove it, or correct its path.
    """
    UNKNOWN_REASON = "unknown-reason"
    """An exemption has an unknown `code`, or an empty `why` or `gate`, or a known drift has an empty `why`.

    Fix: give a reason. The message suggests the nearest code.
    """
    # The codes of the race and conformance gates.
    DEFECT = "defect"
    """A race detector or a lint rule found a defect. Each is listed once, with its stacks.

    A lint finding in a test is only advice.

    Fix: correct the code. A `concurrency-ok: <reason>` comment lifts what a test does on purpose, but never a
    data race.
    """
    INSUFFICIENT = "insufficient"
    """Touched code did not run under the race detector, or nothing ran with the parallelism that it needs.

    Every edited function has to run, and every touched statement that starts a goroutine, thread or task.

    Fix: add a test that runs what the report lists, or excuse it with `concurrency-ok: <reason>`.
    """
    LANE_DEAD = "lane-dead"
    """A race detector missed its planted defect, or failed the rest of its validation.

    Its verdict on your code would mean nothing.

    Fix: repair or update the lane's toolchain. The output has the failed validation.
    """
    NONCONFORMING = "nonconforming"
    """An adapter or a harness failed a case of its conformance suite.

    Under `--require` it is also enough that a harness ended `failed` before it reached a case.

    Fix: rerun the case that the reason names with `arena conform`, and correct the program.
    """
    STALE_EXCUSE = "stale-excuse"
    """Warning: a `concurrency-ok` comment in a changed file lifted nothing.

    One in a test that did not run is not reported.

    Fix: remove the comment.
    """
    UNREAD_SOURCE = "unread-source"
    """Warning: a race target's `files` include one in a language that its lane does not read.

    Fix: leave the file out, or give it to another lane.
    """
    # Warnings, which fail only under `strict`.
    IGNORED_CONFIG = "ignored-config"
    """Warning: some configuration has no effect.

    A BUILD.toml or site.toml is empty, misplaced or in another letter case, so that its checks are off. Or
    an example ran `tmux -f`, whose file the lent server never read because it was already running.

    Fix: move, rename or delete the file. For tmux, use `source-file`.
    """
    SWALLOWED_ERROR = "swallowed-error"
    """Warning: the example exited 0 after it printed an error.

    Its stderr has a shell's `not found`, or a stack trace of Python, Node, Java, Go or Rust.

    Fix: correct the example, or match an error that is meant with a pattern in `tolerates`.
    """
    TYPED_COMMAND_FAILED = "typed-command-failed"
    """Warning: a command that the example typed into a pane failed, or was not found.

    The start-up files of the private HOME have bash, zsh and sh note each status. sh cannot name the command,
    and in other shells only a missing program is seen. Ctrl-C and Ctrl-Z are no failure.

    Fix: correct the command, or match the message with a pattern in `tolerates`.
    """
    MET_BY_ECHO = "met-by-echo"
    """Warning: a `shows` holds only because the terminal echoed what was typed.

    After `send-keys 'echo hello'` the pane shows `hello`, whether or not the command ran.

    Fix: expect text that only the result contains, such as `42` from `echo $((6 * 7))`.
    """
    UNREAD_CONFIG = "unread-config"
    """Warning: a site generator's configuration cannot be parsed, or computes a setting that quotes need.

    Fix: set the key that the message names.
    """
    UNREAD_QUOTE = "unread-quote"
    """Warning: something looks like a quote and was not read, so nothing checks it.

    It may be a directive of a dialect that `dialects` leaves out; another tool's include, macro or component;
    a slip such as `.. literalinclude: a.py` or `flie=`; a fence that is never closed or runs into the next; a
    quote in a docstring; or a page such as `Guide.MD` that lies where a glob looks and is not matched.

    Fix: correct the page, list the dialect or widen the glob. `arena accept` takes a false alarm.
    """
    AMBIGUOUS_PATH = "ambiguous-path"
    """Warning: a fence's `file` could start at the root or at the page, and those are two files.

    Fix: write the path so that it can mean only one, as with a leading `./`.
    """
    BAD_STEERING = "bad-steering"
    """Warning: an `arena:` comment is not understood, or no block follows it in its section.

    Fix: write `arena: skip <why>` or `arena: fails`, directly before the block.
    """
    HIDDEN_LINES = "hidden-lines"
    """Warning: other lines run between those that a page shows.

    The arena cannot tell an adapter's plumbing from a line that changes the example, so it prints them.

    Fix: move them out of the quoted part, or `arena accept` them.
    """
    NEAR_MISS_REGION = "near-miss-region"
    """Warning: the run side marks the shown lines under nearly the same name, as `set-up` for `setup`.

    Fix: rename one of the regions.
    """
    MOVED_LINES = "moved-lines"
    """Warning: a quote counts lines, and the text that it showed has moved in its file.

    An edit that leaves the shown lines in place is no move. The file is compared with how it was when this
    checkout first saw the directive. A fresh clone has seen nothing, so in CI use `--changed-since`.

    Fix: `arena run --update` changes the directive's numbers.
    """
    # The list of accepted findings.
    STALE_ACCEPTED = "stale-accepted"
    """An accepted finding no longer occurs.

    An entry is stale only if this run checked its place. One whose task was not selected, could not run or
    failed for another reason is kept, and so is one whose block now fails in a new way.

    Fix: run `arena accept --prune`.
    """
    # The codes of a task that was not run.
    MISSING_TOOL = "missing-tool"
    """A program that the task needs is not installed, so the task is `not-run`.

    Fix: install the program that the reason names.
    """
    NO_ISOLATION = "no-isolation"
    """No sandbox works on this machine, or a service's port is in use where the sandbox has no own network.

    Fix: the reason has the cure. `--no-isolate` runs examples with your own rights. A service with a port
    needs a sandbox even then, since the example could reach your own server.
    """
    OTHER_PLATFORM = "other-platform"
    """The artifact's `platforms` do not include this machine's, so it is `not-run`.

    Fix: run it in a job on that platform, and `--exclude` it here.
    """
    ABSENT_WORKTREE = "absent-worktree"
    """A checkout that the task needs is not here, so the task is `not-run`.

    Fix: run `arena sync` for a pinned worktree. Otherwise correct its `path`.
    """
    NO_PAGES = "no-pages"
    """The project lists no pages, so `coverage` is `not-run`.

    Fix: name them in `pages`.
    """
    # No verdict could be reached.
    INTERRUPTED = "interrupted"
    """The run ended before the task did.

    Fix: run it again. The passes that were stored before the interrupt are not repeated.
    """
    ERROR = "error"
    """No verdict was possible.

    Typical causes are a page that cannot be read, globs that match no page at all, a full disk, a server that
    did not start, a temporary path too long for a socket, a tmux too old, and a log that has lost its start.

    Fix: remove the cause that the reason names. For a server, the output has the end of its log.
    """
