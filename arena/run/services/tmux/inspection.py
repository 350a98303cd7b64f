"""This module inspects a lent server after its example has run.

It waits for `expect` to hold, then captures the panes, and reads the log last.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import attrs

from arena.process import clock, process_tree, scaled
from arena.result import Code, Finding
from arena.run.services import Example
from arena.run.services.lease import Evidence, Fault, quoted
from arena.run.services.tmux import Expect, TmuxOptions
from arena.run.services.tmux.client import Pane, ServerSnapshot, TmuxError, parse_panes, survey
from arena.run.services.tmux.expectations import Scene, Unmet, Wait, unmet
from arena.run.services.tmux.loan import CHALLENGE_OPTION, HOLD_SESSION, Loan
from arena.run.services.tmux.typed import failed_commands, met_by_echo
from arena.run.services.tmux.witness import (
    DEATHS_OPTION,
    MessageLog,
    RefusedCommand,
    config_errors,
    fold_formats,
    read_log,
    unparsed_files,
    unparsed_lines,
)
from arena.run.services.tmux.wrapper import SENT_LINES, configs_given
from arena.run.services.trouble import is_tolerated, untolerated

# This is in seconds. A missing name gets less time than a late text, since it is nearly always a mistake.
_BRIEFLY = 5.0
# Once panes have used this many CPU seconds without resting, they hold a running program, and not one that
# fails as it starts.
_CPU_TO_SETTLE = 1.0
_AFTER_THE_ECHO = 1.0
_REPORTED_LINES = 250
_PROC = "/proc/self/stat"


def inspect(loan: Loan, example: Example, until: float) -> Evidence:
    """Return the server's evidence. Expectations may take until `clock.now()` reaches `until` to hold."""
    faults = loan.socket_faults()
    if faults:
        return Evidence(faults)
    entries = [entry.read(Expect) for entry in example.expect]
    expect = [entry for entry in entries if entry != Expect()]
    try:
        final, still_unmet = _await_expectations(loan, example, expect, until)
        faults += [Fault(Code.EXPECTATION, expectation.reason) for expectation in still_unmet]
        challenge, deaths, message_limit = final.options
        faults += loan.challenge_faults(challenge)

        unlogged: list[RefusedCommand] = []
        if loan.own_socket and configs_given(loan.root):
            unlogged += config_errors(loan.server, final.panes)
        log = read_log(loan.server, final.panes[0].session_id if final.panes else None)
        if example.read(TmuxOptions).witnessed:
            unlogged += unparsed_files(loan.server, log, example.cwd)
            unlogged += unparsed_lines(loan.server, loan.root / SENT_LINES)
            log = attrs.evolve(log, refusals=(*log.refusals, *unlogged))
            if loan.own_socket:
                # The log of the example's own server has no first command from the arena to show that it is
                # whole.
                log = attrs.evolve(log, complete=log.length < int(message_limit))
            # The listing covers an example that has replaced the `pane-died` hook. A pane with no status yet
            # may still exit 0.
            ended = [pane for pane in final.panes if pane.status or pane.signal]
            faults += witness_faults(log, [*parse_panes(deaths), *ended], example.tolerates)
        elif log.typed():
            _wait_until_idle(loan)

        findings = list(failed_commands(loan.root, loan.pid, final.texts))
        if not faults:
            findings += _find_echoes(loan, example, expect, final, log.typed())
    except TmuxError as error:
        return Evidence([*faults, loan.explain_silence(error)])

    idle = [pane.id for pane in final.panes if _is_idle_holder(pane, final.texts.get(pane.id, ""))]
    texts = {pane: _trim_screen(text) for pane, text in final.texts.items() if pane not in idle}
    commands = tuple(map(fold_formats, log.commands))
    return Evidence(faults, commands, texts, findings=untolerated(findings, example.tolerates))


def _find_echoes(
    loan: Loan, example: Example, expect: Sequence[Expect], seen: ServerSnapshot, typed: Sequence[str]
) -> list[Finding]:
    """Warn of each `shows` that only the echo of typing meets, after a short wait for the real result."""
    until = clock.now() + scaled(_AFTER_THE_ECHO)
    while True:
        found = untolerated(met_by_echo(expect, _make_scene(seen, loan, example), typed), example.tolerates)
        if not found or clock.now() > until:
            return found
        loan.server.child.wait(0.05)
        _wait_until_idle(loan)
        seen = survey(loan.server)


def _is_idle_holder(pane: Pane, screen: str) -> bool:
    """Return whether this pane only holds an adapter's server open, with at most a prompt on it."""
    holds = pane.id == "%0" and pane.session_name == HOLD_SESSION
    return holds and bool(re.fullmatch(r"(.*[$#%>])?", screen.strip()))


def _trim_screen(screen: str) -> str:
    return "\n".join(line.rstrip() for line in screen.split("\n")[-_REPORTED_LINES:]).rstrip()


def witness_faults(log: MessageLog, panes: Sequence[Pane], tolerates: Sequence[str]) -> Iterator[Fault]:
    """Yield the faults that the log and the dead panes show, apart from those that are tolerated."""
    tolerated = partial(is_tolerated, tolerates)
    if not log.complete:
        yield Fault(Code.ERROR, "the server's log has lost its start, so a refused command could go unseen")
    elif not log.commands and not log.refusals:
        yield Fault(Code.NO_CONTACT, "the lent server saw no command")
    elif not log.commands and all(tolerated(str(refusal), refusal.message) for refusal in log.refusals):
        yield Fault(Code.NO_CONTACT, "the lent server saw no command that it could parse")
    for refusal in log.refusals:
        if not tolerated(str(refusal), refusal.message):
            what = quoted(fold_formats(refusal.command)) if refusal.command else "a command"
            yield Fault(Code.TMUX_ERROR, f"tmux refused {what}: {refusal.message[:200]}")
    deaths = {(pane.id, pane.status, pane.start_command): pane for pane in panes if pane.failed}
    for pane in deaths.values():
        how = f"with status {pane.status}" if pane.status else f"of signal {pane.signal or 'unknown'}"
        death = f"pane {pane.id} ({pane.place}) died {how}: {pane.start_command}"
        if not tolerated(death):
            yield Fault(Code.PANE_DIED, death[:400])


def _await_expectations(
    loan: Loan, example: Example, expect: Sequence[Expect], until: float
) -> tuple[ServerSnapshot, list[Unmet]]:
    """Poll until all expectations hold at once, or one no longer can. tmux has no event to wait on.

    Only a snapshot of idle panes can pass, since much holds for a moment before a pane acts or exits.
    """
    history = None if any(entry.shows or entry.never_shows for entry in expect) else _REPORTED_LINES
    if expect or example.read(TmuxOptions).witnessed:
        _wait_until_idle(loan)
    limits = {
        Wait.NEVER: 0.0,
        Wait.BRIEFLY: min(until, clock.now() + scaled(_BRIEFLY)),
        Wait.UNTIL_DEADLINE: until,
    }
    pause = 0.01
    settled = True
    while True:
        seen = survey(
            loan.server, history=history, options=(CHALLENGE_OPTION, DEATHS_OPTION, "message-limit")
        )
        scene = _make_scene(seen, loan, example)
        still_unmet: list[Unmet] = []
        for expectation in expect:
            still_unmet += unmet(expectation, scene)
        if not still_unmet and not settled:
            _wait_until_idle(loan)
            settled = True
            continue
        remaining = min((limits[failure.wait] for failure in still_unmet), default=0.0) - clock.now()
        if remaining <= 0:
            return seen, still_unmet
        loan.server.child.wait(min(pause, remaining))
        pause = min(pause * 1.5, 0.25)
        settled = False


def _make_scene(seen: ServerSnapshot, loan: Loan, example: Example) -> Scene:
    panes = seen.panes
    witnessed = example.read(TmuxOptions).witnessed
    standing = [pane for pane in panes if not (witnessed and pane.dead and pane.remain_on_exit == "failed")]
    own = [pane for pane in panes if witnessed or pane.session_name != HOLD_SESSION] or panes
    return Scene(
        panes=panes,
        standing=standing,
        examples_own=own,
        texts=seen.texts,
        cwd=example.cwd.absolute(),
        home=loan.env.get("HOME", "/"),
        renames_sessions=loan.server.version < (3, 7),
    )


def _wait_until_idle(loan: Loan) -> None:
    """Wait until the server and its panes are idle. By then, a program that fails at start-up has failed."""
    until = clock.now() + scaled(_BRIEFLY)
    first = _activity(loan.pid)
    latest = first
    pause = 0.001
    while clock.now() < until:
        earlier = latest
        latest = _activity(loan.pid)
        # Work passes from one process to the next, so a single sample could find each of them between turns.
        if latest == earlier and not any(process.busy for process in latest.values()):
            break
        if _total_cpu_seconds(latest) - _total_cpu_seconds(first) > _CPU_TO_SETTLE:
            break
        if any(process.busy for process in latest.values()):
            loan.server.child.wait(pause)
            pause = min(pause * 1.5, 0.02)
    loan.server.collect_exits()


def _activity(pid: int) -> dict[int, process_tree.Activity]:
    """Return the activity of `pid` and its descendants. Without /proc, as on macOS, ask `ps`."""
    if os.path.exists(_PROC):
        return process_tree.activity(pid)
    argv = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "state=", "-o", "time="]
    table = subprocess.run(argv, capture_output=True, text=True).stdout
    rows = [line.split() for line in table.splitlines()]
    family = [str(pid)]
    for parent in family:
        family += [row[0] for row in rows if row[1] == parent]
    activity = {}
    for member, _, state, cpu_time in rows:
        if member in family:
            is_busy = state[0] in "RDU"
            activity[int(member)] = process_tree.Activity(is_busy, _parse_seconds(cpu_time))
    return activity


def _parse_seconds(clock: str) -> float:
    """Parse a time of `ps`, such as 00:01:02 or 1:02.03."""
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))


def _total_cpu_seconds(processes: Mapping[int, process_tree.Activity]) -> float:
    return sum(process.cpu_seconds for process in processes.values())
