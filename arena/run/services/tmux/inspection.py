"""Look at a lent server after its example: wait for `expect`, then take its panes and, last, its log."""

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
from arena.run.services.tmux import Expect, Options
from arena.run.services.tmux.client import Pane, Survey, TmuxError, parse_panes, survey
from arena.run.services.tmux.expectations import Scene, Unmet, Wait, unmet
from arena.run.services.tmux.loan import CHALLENGE_OPTION, HOLD_SESSION, Loan
from arena.run.services.tmux.typed import failed_commands, met_by_echo
from arena.run.services.tmux.witness import (
    DEATHS_OPTION,
    Log,
    config_errors,
    folded,
    read_log,
    unparsed_files,
    unparsed_lines,
)
from arena.run.services.tmux.wrapper import SENT_LINES, configs_given
from arena.run.trouble import is_tolerated, untolerated

# Seconds. A name that is missing gets less time than a text that is late: it is nearly always a mistake.
_BRIEFLY = 5.0
# Panes that have worked this long without resting hold a running program, not one that fails as it starts.
_CPU_TO_SETTLE = 1.0
_AFTER_THE_ECHO = 1.0
_REPORTED_LINES = 250
_PROC = "/proc/self/stat"


def inspect(loan: Loan, example: Example, until: float) -> Evidence:
    """Expectations may take until `clock.now()` reaches `until`."""
    if faults := loan.socket_faults():
        return Evidence(faults)
    witnessed = example.read(Options).witnessed
    expect = [each for entry in example.expect if (each := entry.read(Expect)) != Expect()]
    try:
        final, still_unmet = _await(loan, example, expect, until)
        faults += [Fault(Code.EXPECTATION, each.reason) for each in still_unmet]
        challenge, deaths, limit = final.options
        faults += loan.challenge_faults(challenge)
        has_config = loan.own_socket and configs_given(loan.root)
        unlogged = config_errors(loan.server, final.panes) if has_config else []
        log = read_log(loan.server, final.panes[0].session_id if final.panes else None)
        if witnessed:
            unlogged += unparsed_files(loan.server, log, example.cwd)
            unlogged += unparsed_lines(loan.server, loan.root / SENT_LINES)
            # The log of the example's own server has no first command of ours to look for.
            complete = log.length < int(limit) if loan.own_socket else log.complete
            log = attrs.evolve(log, refusals=(*log.refusals, *unlogged), complete=complete)
            # The listing serves where the example has replaced the hook. A pane with no status may exit 0.
            ended = [pane for pane in final.panes if pane.status or pane.signal]
            faults += witness_faults(log, [*parse_panes(deaths), *ended], example.tolerates)
        elif log.typed():
            _settle(loan)
        findings = [*failed_commands(loan.root, loan.pid, final.texts)]
        findings += [] if faults else _echoes(loan, example, expect, final, log.typed())
    except TmuxError as error:
        return Evidence([*faults, loan.silence(error)])
    idle = [pane.id for pane in final.panes if _is_idle_holder(pane, final.texts.get(pane.id, ""))]
    texts = {pane: _reported(text) for pane, text in final.texts.items() if pane not in idle}
    commands = tuple(map(folded, log.commands))
    return Evidence(faults, commands, texts, findings=untolerated(findings, example.tolerates))


def _echoes(
    loan: Loan, example: Example, expect: Sequence[Expect], seen: Survey, typed: Sequence[str]
) -> list[Finding]:
    """The echo comes before the result, so a `shows` that only the echo meets gets a little more time."""
    until = clock.now() + scaled(_AFTER_THE_ECHO)
    while True:
        found = untolerated(met_by_echo(expect, _scene(seen, loan, example), typed), example.tolerates)
        if not found or clock.now() > until:
            return found
        loan.server.child.wait(0.05)
        _settle(loan)
        seen = survey(loan.server)


def _is_idle_holder(pane: Pane, screen: str) -> bool:
    """The pane that holds an adapter's server open, with at most a prompt on it."""
    holds = pane.id == "%0" and pane.session_name == HOLD_SESSION
    return holds and bool(re.fullmatch(r"(.*[$#%>])?", screen.strip()))


def _reported(screen: str) -> str:
    return "\n".join(line.rstrip() for line in screen.split("\n")[-_REPORTED_LINES:]).rstrip()


def witness_faults(log: Log, panes: Sequence[Pane], tolerates: Sequence[str]) -> Iterator[Fault]:
    tolerated = partial(is_tolerated, tolerates)
    if not log.complete:
        yield Fault(Code.ERROR, "the server's log has lost its start, so a refused command could go unseen")
    elif not log.commands and not log.refusals:
        yield Fault(Code.NO_CONTACT, "the lent server saw no command")
    elif not log.commands and all(tolerated(str(each), each.message) for each in log.refusals):
        yield Fault(Code.NO_CONTACT, "the lent server saw no command that it could parse")
    for refusal in log.refusals:
        if not tolerated(str(refusal), refusal.message):
            what = quoted(folded(refusal.command)) if refusal.command else "a command"
            yield Fault(Code.TMUX_ERROR, f"tmux refused {what}: {refusal.message[:200]}")
    deaths = {(pane.id, pane.status, pane.start_command): pane for pane in panes if pane.failed}
    for pane in deaths.values():
        how = f"with status {pane.status}" if pane.status else f"of signal {pane.signal or 'unknown'}"
        death = f"pane {pane.id} ({pane.place}) died {how}: {pane.start_command}"
        if not tolerated(death):
            yield Fault(Code.PANE_DIED, death[:400])


def _await(
    loan: Loan, example: Example, expect: Sequence[Expect], until: float
) -> tuple[Survey, list[Unmet]]:
    """Look until all expectations hold at once, or one no longer can. tmux has no event to wait on.

    Only a look at resting panes can pass: much holds for a moment while a pane has yet to act, or to exit.
    """
    history = None if any(each.shows or each.never_shows for each in expect) else _REPORTED_LINES
    if expect or example.read(Options).witnessed:
        _settle(loan)
    limits = {
        Wait.NEVER: 0.0,
        Wait.BRIEFLY: min(until, clock.now() + scaled(_BRIEFLY)),
        Wait.UNTIL_DEADLINE: until,
    }
    pause, settled = 0.01, True
    while True:
        seen = survey(
            loan.server, history=history, options=(CHALLENGE_OPTION, DEATHS_OPTION, "message-limit")
        )
        scene = _scene(seen, loan, example)
        open_now = [each for expectation in expect for each in unmet(expectation, scene)]
        if not open_now and not settled:
            _settle(loan)
            settled = True
            continue
        remaining = min((limits[each.wait] for each in open_now), default=0.0) - clock.now()
        if remaining <= 0:
            return seen, open_now
        loan.server.child.wait(min(pause, remaining))
        pause, settled = min(pause * 1.5, 0.25), False


def _scene(seen: Survey, loan: Loan, example: Example) -> Scene:
    panes = seen.panes
    witnessed = example.read(Options).witnessed
    standing = [pane for pane in panes if not (witnessed and pane.dead and pane.remain_on_exit == "failed")]
    own = [pane for pane in panes if witnessed or pane.session_name != HOLD_SESSION] or panes
    home, renames = loan.env.get("HOME", "/"), loan.server.version < (3, 7)
    return Scene(panes, standing, own, seen.texts, example.cwd.absolute(), home, renames)


def _settle(loan: Loan) -> None:
    """Wait until the server and its panes rest: a program that fails as it starts has then failed."""
    until = clock.now() + scaled(_BRIEFLY)
    first = latest = _activity(loan.pid)
    pause = 0.001
    while clock.now() < until:
        earlier, latest = latest, _activity(loan.pid)
        # Work passes from one process to the next, so one look could find each of them between turns.
        if latest == earlier and not any(each.busy for each in latest.values()):
            break
        if _cpu(latest) - _cpu(first) > _CPU_TO_SETTLE:
            break
        if any(each.busy for each in latest.values()):
            loan.server.child.wait(pause)
            pause = min(pause * 1.5, 0.02)
    loan.server.collect_exits()


def _activity(pid: int) -> dict[int, process_tree.Activity]:
    """Of `pid` and each process below it. Where there is no /proc, as on macOS, `ps` knows."""
    if os.path.exists(_PROC):
        return process_tree.activity(pid)
    argv = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "state=", "-o", "time="]
    rows = [line.split() for line in subprocess.run(argv, capture_output=True, text=True).stdout.splitlines()]
    below = [str(pid)]
    for parent in below:
        below += [row[0] for row in rows if row[1] == parent]
    return {
        int(member): process_tree.Activity(state[0] in "RDU", _seconds(used))
        for member, _, state, used in rows
        if member in below
    }


def _seconds(clock: str) -> float:
    """`ps` gives a time as 00:01:02 or 1:02.03."""
    return sum(float(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))


def _cpu(processes: Mapping[int, process_tree.Activity]) -> float:
    return sum(each.cpu_seconds for each in processes.values())
