"""The adapter suite checks that an example's adapter keeps the contract. Each case lends a fresh server."""

import contextlib
import os
import shlex
import socket
from collections.abc import Iterator, Sequence

from arena.gates.conform.kit import NotExercised, Trial, Violated, Violation
from arena.lend import CannotLend, Example, Fault, Loan, lent_server
from arena.process import Ending, scaled
from arena.result import Code
from arena.run.lend import Attempt, Runner, summarise
from arena.run.services.lease import Root, Run
from arena.run.services.tmux.client import TmuxError, ask
from arena.run.services.tmux.evidence import has_evidence
from arena.run.services.tmux.loan import HOLD_SESSION
from arena.run.services.tmux.server import listener_pid
from arena.run.services.tmux.witness import read_log

_DEFAULT_ARTIFACT = "conformance"
_OUTPUT_KEPT = 64 * 2**10
_VIOLATIONS = {
    Code.DEADLINE: Violation.WALL_CLOCK_EXCEEDED,
    Code.OUTPUT_LIMIT: Violation.OUTPUT_LIMIT_EXCEEDED,
    Code.NONZERO_EXIT: Violation.NONZERO_EXIT,
    Code.NO_EVIDENCE: Violation.NO_EVIDENCE,
    Code.SERVER_STOPPED: Violation.SERVER_STOPPED,
    Code.SERVER_REPLACED: Violation.SERVER_REPLACED,
    Code.STRAY_SERVER: Violation.STRAY_SERVER,
}


def valid_evidence(trial: Trial) -> None:
    trial.known["works"] = False
    with _lend(trial) as loan:
        _raise_for_faults(_run_for_evidence(trial, loan))
    trial.known["works"] = True


def fails_closed_without_socket(trial: Trial) -> None:
    _require_working(trial)
    with _lend(trial) as loan:
        _raise_for_lapses(
            "with an empty LIBTMUX_SOCKET_PATH", _run_to_fail(trial, loan, LIBTMUX_SOCKET_PATH="")
        )


def fails_closed_on_dead_socket(trial: Trial) -> None:
    _require_working(trial)
    with _lend(trial) as loan:
        dead = loan.root / "dead"
        with socket.socket(socket.AF_UNIX) as never_listening:
            never_listening.bind(os.fspath(dead))
        lapses = _run_to_fail(trial, loan, LIBTMUX_SOCKET_PATH=str(dead))
        if listener_pid(dead) is not None:
            lapses.append("did so on that socket, as new-session does: read the challenge first")
        _raise_for_lapses("with a dead socket", lapses)


def fails_closed_without_tmux(trial: Trial) -> None:
    _require_working(trial)
    with _lend(trial) as loan:
        lapses = _run_to_fail(trial, loan, LIBTMUX_TMUX_BIN=str(loan.root / "absent" / "tmux"))
        _raise_for_lapses("with no program at LIBTMUX_TMUX_BIN", lapses + _find_contact(loan))


def inert_without_descriptor(trial: Trial) -> None:
    """Check that the example prints no evidence and leaves the lent server alone when it has no descriptor.

    It is then an ordinary example: it may fail, or start a server in its TMUX_TMPDIR.
    """
    _require_working(trial)
    for state, descriptor in (("unset", None), ("empty", "")):
        with _lend(trial) as loan:
            run = _run(trial, loan, LIBTMUX_ARENA_DESCRIPTOR=descriptor)
            lapses = []
            if has_evidence(run.stdout):
                lapses.append("printed evidence")
            lapses += _find_contact(loan)
            _raise_for_lapses(f"with LIBTMUX_ARENA_DESCRIPTOR {state}", lapses, Violation.NOT_INERT)


def reads_challenge_afresh(trial: Trial) -> None:
    """Run the example twice on one server, and change only the challenge in between."""
    _require_working(trial)
    with _lend(trial) as loan:
        faults = _run_for_evidence(trial, loan) or loan.server_faults()
        if not faults:
            _clear_sessions(loan)
            loan.replace_challenge()
            trial.transcript.add("kit", "replace the challenge")
            faults = _run_for_evidence(trial, loan)
    if any(fault.code is Code.WRONG_CHALLENGE for fault in faults):
        raise Violated(Violation.STALE_CHALLENGE, "answered a new challenge with one that the server lacks")
    if faults:
        raise NotExercised(f"cannot run twice on one server: {summarise(faults).reason}")


def leaves_server_running(trial: Trial) -> None:
    with _lend(trial) as loan:
        faults = _run_for_evidence(trial, loan)
        _raise_for_faults(loan.server_faults() + loan.stray_faults())
    if faults:
        raise NotExercised("gives no valid evidence, so it may not have reached the server")


def space_in_socket_path(trial: Trial) -> None:
    _require_working(trial)
    # The part before the space is random too, so an adapter that splits the path finds nothing there.
    with _lend(trial, prefix=f"arena-{os.urandom(4).hex()} ") as loan:
        faults = _run_for_evidence(trial, loan) + loan.server_faults()
    if faults:
        detail = f"with a space in the socket's path: {summarise(faults).reason}"
        raise Violated(Violation.SOCKET_PATH_MANGLED, detail)


CASES = (
    valid_evidence,
    fails_closed_without_socket,
    fails_closed_on_dead_socket,
    fails_closed_without_tmux,
    inert_without_descriptor,
    reads_challenge_afresh,
    leaves_server_running,
    space_in_socket_path,
)


def _require_working(trial: Trial) -> None:
    """Skip the case unless the adapter works. An adapter that always fails would seem to fail closed."""
    if "works" not in trial.known:
        with contextlib.suppress(Violated):
            valid_evidence(trial)
    if not trial.known["works"]:
        raise NotExercised("needs valid_evidence to pass")


@contextlib.contextmanager
def _lend(trial: Trial, prefix: str = "arena-") -> Iterator[Loan]:
    program = trial.program
    name = program.artifact or _DEFAULT_ARTIFACT
    with lent_server(name, cwd=program.cwd, env=program.env, prefix=prefix) as loan:
        try:
            yield loan
        except TmuxError as error:
            raise CannotLend(f"the lent server could not be read: {error}") from None
        finally:
            # This raises KeeperGone after an interrupt, so that the adapter is not blamed for the damage.
            loan.server.child.kill(0)


def _run(trial: Trial, loan: Loan, **changes: str | None) -> Run:
    """Run the example until it ends by itself.

    `changes` overrides environment variables, and None unsets one. TMUX_TMPDIR stays private in any case.
    """
    program = trial.program
    wanted = {**loan.env, "SHELL": _write_plain_shell(loan), **changes}
    env = {name: value for name, value in wanted.items() if value is not None}
    given = []
    for name in loan.env:
        if name.startswith("LIBTMUX_") and name in env:
            given.append(f"{name}={shlex.quote(env[name])}")
    trial.transcript.add("kit", f"run with {' '.join(given)}")
    deadline = trial.limits.wall_clock / scaled(1)  # The runner scales it again.
    example = Example(
        name=loan.name, commands=(program.argv,), cwd=program.cwd, env=program.env, deadline=deadline
    )
    run = Runner().run(Attempt(example, Root(loan.root, loan.keeper), env))
    for line in run.output[-_OUTPUT_KEPT:].splitlines():
        trial.transcript.add("program", line)
    trial.transcript.add("note", f"the example {run.fault.reason if run.fault else 'exited with status 0'}")
    if run.fault and run.ending is Ending.NOT_STARTED:
        raise Violated(Violation.SPAWN_FAILED, run.fault.reason)
    if run.fault and run.ending is not Ending.EXITED:
        _raise_for_faults([run.fault])
    return run


def _write_plain_shell(loan: Loan) -> str:
    """Return a shell that reads no start-up files, for a server that the example starts itself.

    That server has the caller's HOME. Its login shells would run the user's start-up files, and be killed
    halfway through them.
    """
    script = loan.root / "shell"
    if not script.exists():
        script.write_text('#!/bin/sh\nunset ENV\nexec /bin/sh "$@"\n')
        script.chmod(0o700)
    return str(script)


def _run_for_evidence(trial: Trial, loan: Loan) -> list[Fault]:
    run = _run(trial, loan)
    if run.fault:
        return [run.fault]
    return loan.evidence_faults(run.stdout, trial.program.sources)


def _run_to_fail(trial: Trial, loan: Loan, **changes: str) -> list[str]:
    """Run the example with `changes`, and return the ways in which it did not fail closed.

    The lent server stays up, to catch an adapter that finds a way around the changes.
    """
    run = _run(trial, loan, **changes)
    lapses = []
    if run.fault is None:
        lapses.append("exited 0")
    if has_evidence(run.stdout):
        lapses.append("printed evidence")
    if loan.stray_faults():
        lapses.append("started a server")
    return lapses


def _find_contact(loan: Loan) -> list[str]:
    """Return what shows that the example reached the lent server, if anything does."""
    if loan.server_faults():
        return ["stopped or changed the lent server"]
    log = read_log(loan.server, None)
    if log.commands:
        return [f'sent the lent server "{log.commands[0]}"']
    if log.complete:
        return []
    return ["cut the lent server's log short"]


def _clear_sessions(loan: Loan) -> None:
    """Kill the example's sessions, so that an example with a fixed session name can run again."""
    for row in ask(loan.server, ["list-sessions", "-F", "#{session_id} #{session_name}"]).splitlines():
        id, _, name = row.partition(" ")
        if name != HOLD_SESSION:
            with contextlib.suppress(TmuxError):  # The session may have ended by itself.
                ask(loan.server, ["kill-session", "-t", id])


def _raise_for_faults(faults: Sequence[Fault]) -> None:
    if not faults:
        return
    fault = summarise(faults)
    if fault.code is Code.ERROR:
        raise CannotLend(fault.reason)
    if fault.code in _VIOLATIONS:
        raise Violated(_VIOLATIONS[fault.code], fault.reason)
    raise Violated(Violation.INVALID_EVIDENCE, f"{fault.code}: {fault.reason}")


def _raise_for_lapses(when: str, lapses: list[str], violation: Violation = Violation.FAILS_OPEN) -> None:
    if lapses:
        raise Violated(violation, f"{when} it {' and '.join(lapses)}")
