"""One whole lend, for any services: start them, run the example, judge it, run the controls, clean up."""

import contextlib
import os
import re
import selectors
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.config.model import keys_of
from arena.errors import describe
from arena.process import (
    OUTPUT_LIMIT,
    Child,
    Ending,
    Keeper,
    clock,
    missed_deadline,
    run,
    scaled,
)
from arena.result import Code, Result, failed, passed
from arena.run import isolation
from arena.run.retry_limit import describe_stop, limit_retries
from arena.run.secrets import Masker
from arena.run.services import CannotLend, Example, Service, clashes, named
from arena.run.services.lease import (
    ELSEWHERE,
    Evidence,
    Fault,
    Lease,
    Observer,
    Root,
    Run,
    parent_folder,
    quoted,
)
from arena.run.trouble import crlf_script, swallowed_errors, untolerated
from arena.text import escape_github_commands, one_line, plural

_PRECEDENCE = list(Code)
_MENTIONED_PER_CODE = 3
_KEPT_OF_A_FLOOD = 2**16
_HOLDING = threading.Lock()


@attrs.frozen
class Attempt:
    """One run of an example: the real one, or a control."""

    example: Example
    root: Root
    env: Mapping[str, str]
    """The example's whole environment."""
    leases: Mapping[str, Lease] = attrs.field(factory=dict)
    """By the service's name."""
    withheld: str | None = None
    """In a control, the service that is withheld."""
    stop_servers: Callable[[], None] = lambda: None
    """Ends the leases early, and frees their ports."""
    requested: Example | None = None
    """The example as it was asked for, before any move to a copy of its worktree."""

    def observed(self, argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """The argv and the environment with which to start a command, under `root.keeper`."""
        return (list(argv), dict(self.env)) if self.withheld else self.root.observed(argv, self.env)


class Runner:
    """Runs the example's commands. Subclass it to run something else, such as the blocks of a page."""

    success = "it exited 0"
    """How a message says that a run had no fault."""

    def run(self, attempt: Attempt) -> Run:
        """A control has failed closed if its `Run` has a fault, and the lease finds no lapse."""
        example, keeper = attempt.example, attempt.root.keeper
        started, allowed, room = clock.now(), scaled(example.deadline), OUTPUT_LIMIT
        done = []
        for argv, env in map(attempt.observed, example.commands):
            left = started + allowed - clock.now()
            done.append(last := run(argv, cwd=example.cwd, env=env, keeper=keeper, deadline=left, limit=room))
            room -= len(last.stdout) + len(last.stderr)
            if not last.ok:
                break
        output, fault = "".join(each.output for each in done), None
        if last.ending is Ending.DEADLINE:
            fault = Fault(Code.DEADLINE, missed_deadline(clock.now() - started, allowed))
        elif last.ending is Ending.OUTPUT_LIMIT:
            fault = Fault(Code.OUTPUT_LIMIT, f"printed more than {OUTPUT_LIMIT // 2**20} MiB")
            output = output[-_KEPT_OF_A_FLOOD:]
        elif not last.ok:
            which = f"command {len(done)} of {len(example.commands)} " if len(example.commands) > 1 else ""
            fault = Fault(Code.NONZERO_EXIT, which + last.problem)
        stdout, stderr = b"\n".join(each.stdout for each in done), b"\n".join(each.stderr for each in done)
        return Run(stdout, stderr, output, last.ending, fault)

    def excuses(self, fault: Fault) -> bool:
        """Whether this runner has accounted for a fault that a lease or a control found."""
        return False

    def needs_control(self, service: str) -> bool:
        """Asked after a real run without faults."""
        return True


def lend(
    example: Example,
    *,
    keep: Callable[[str, Result], None] | None = None,
    observer: Observer | None = None,
    runner: Runner | None = None,
) -> Result:
    """The verdict on `example`. Any thread may call this; KeeperGone means that the run was interrupted.

    After a failure that leaves a server running, `keep(how_to_connect, result)` is called before clean-up.
    """
    started = clock.now()
    held = 0.0
    try:
        if not runner and not (example.commands and all(example.commands)):
            raise CannotLend("there is no command to run")
        if problems := list(mistakes(example)):
            raise CannotLend("; ".join(problems))
        with running(example, observer) as real:
            result = attrs.evolve(run_and_judge(real, runner or Runner()), seconds=clock.now() - started)
            result = Masker(example.secrets).mask_result(result)
            if keep and not result.passed and (how := _how_to_connect(real)):
                keep(how, result)
                held = clock.now() - started - result.seconds
    except CannotLend as trouble:
        result = trouble.result
    return attrs.evolve(result, seconds=clock.now() - started - held)


def mistakes(example: Example) -> Iterator[str]:
    """What would make the verdict on `example` meaningless."""
    try:
        services = named(example.service)
    except CannotLend as trouble:
        yield f"service: {trouble}"
        return
    yield from clashes(services, example.isolate)
    understood = {"stdout", *(key for service in services for key in attrs.fields_dict(service.expect))}
    for entry in example.expect:
        given = {key: value for key, value in keys_of(entry).items() if value is not None}
        if not given:
            yield "expect: an entry states nothing that could fail"
        yield from (f'expect: "{key}" is empty' for key in given if given[key] == "")
        yield from (f'expect: none of its services can check "{key}"' for key in given.keys() - understood)
    for pattern in example.tolerates:
        try:
            re.compile(pattern)
        except re.error as error:
            yield f'tolerates: "{pattern}" is no regular expression: {error}'
    yield from dict.fromkeys(mistake for service in services for mistake in service.mistakes(example))


@contextlib.contextmanager
def running(example: Example, observer: Observer | None = None, prefix: str = "arena-") -> Iterator[Attempt]:
    """Start the example's services in a new root; afterwards nothing of either is left. Raises CannotLend."""
    services = named(example.service)
    if reserved := [name for service in services for name in service.reserved if name in example.env]:
        raise CannotLend(f"env cannot set {', '.join(reserved)}: the lend decides which server is reached")
    for tool in (tool for service in services for tool in service.tools):
        tool.require()
    if not example.cwd.is_dir():
        raise CannotLend(f"{example.cwd}: the example's working folder does not exist")
    with Keeper() as keeper, contextlib.ExitStack() as stack:
        try:
            root = Root(keeper.make_folder(parent_folder(), prefix), keeper, observer or Observer())
            stack.callback(lambda: root.sandbox.close())
            placed = isolation.set_up(example, services, root)
            leases = {}
            # Those with a port come first, so that tmux's panes get their variables.
            for service in sorted(services, key=lambda each: not each.port):
                leases[service.name] = lease = stack.enter_context(service.start(placed, root))
                root.variables |= lease.env
            isolation.remember_private_files(root)
        except OSError as error:
            problem = f"cannot set up a server in {parent_folder()}: {error.strerror}; {ELSEWHERE}"
            raise CannotLend(problem) from None
        env = root.environment(placed.env)
        yield Attempt(placed, root, env, leases, stop_servers=stack.close, requested=example)


def save_template(
    service: Service, example: Example, template: Path, observer: Observer | None = None
) -> None:
    """Make the first state of `service`, with the folders of `example`, and keep it. Raises CannotLend."""
    with running(attrs.evolve(example, service=service), observer) as lent:
        lent.leases[service.name].save(template)


def summarise(faults: Iterable[Fault]) -> Fault:
    """The fault that takes precedence, with one line that mentions the others."""
    first, *others = sorted(dict.fromkeys(faults), key=lambda fault: _PRECEDENCE.index(fault.code))
    parts = [first.reason]
    for code in dict.fromkeys(fault.code for fault in others):
        reasons = [fault.reason for fault in others if fault.code is code]
        parts += [f"also {code}: {reason}" for reason in reasons[:_MENTIONED_PER_CODE]]
        if len(reasons) > _MENTIONED_PER_CODE:
            parts.append(f"and {len(reasons) - _MENTIONED_PER_CODE} more")
    return Fault(first.code, one_line("; ".join(parts)))


def run_and_judge(real: Attempt, runner: Runner) -> Result:
    """Run the example on servers that have started, then its controls, and return the verdict."""
    output, evidence = "", list[Evidence]()
    stopped_controls = []
    try:
        started = clock.now()
        faults, output, evidence = _run_and_check(real, runner)
        real_seconds = clock.now() - started
        for name in real.leases:
            if not faults and runner.needs_control(name):
                faults, withheld_output, was_stopped = _control(real, runner, name, real_seconds)
                output += withheld_output
                if was_stopped:
                    stopped_controls.append(name)
    except OSError as error:
        faults = [Fault(Code.ERROR, f"the lend could not go on: {describe(error)}")]
    # Raises KeeperGone after an interrupt, whose damage must not be blamed on the example.
    faults += isolation.overflow_faults(real.root)
    sandbox = real.root.sandbox

    def redact(text: str) -> str:
        for lease in real.leases.values():
            text = lease.redact(text)
        return text

    findings = [finding for account in evidence for finding in account.findings]
    shown: dict[str, Any] = {
        "output": redact(output),
        "commands": tuple(redact(command) for each in evidence for command in each.commands),
        "panes": {name: redact(text) for each in evidence for name, text in each.panes.items()},
        "findings": (*findings, *isolation.weakness_notes(sandbox)),
    }
    refused = isolation.find_refused_writes(real.example, sandbox, output, evidence)
    if refused:
        shown["observed"] = {isolation.REFUSED_WRITES: refused}
    facts: dict[str, object] = {"sandbox": sandbox.name}
    if faults:
        fault = summarise(faults)
        hint = isolation.explain_denial(sandbox, output)
        if hint and fault.code is Code.NONZERO_EXIT:
            fault = attrs.evolve(fault, reason=f"{fault.reason}; {hint}")
        if script := crlf_script(real.example):
            fault = attrs.evolve(
                fault, reason=f"{fault.reason}; {script} has CRLF line ends: save it with LF"
            )
        return failed(fault.code, redact(fault.reason), facts=facts, **shown)
    contact = ", ".join(each.contact for each in evidence if each.contact)
    if expect := real.example.expect:
        proved, reason = "expect", f"met {plural(len(expect), 'expectation')}"
    else:
        proved, reason = ("contact", "proved contact only") if contact else ("exit", "exited 0")
    reason += f" ({contact or 'no server'})"
    if stopped_controls:
        reason += f"; {describe_stop(stopped_controls)}"
        facts["stopped_controls"] = stopped_controls
    return passed(reason, facts={"proved": proved, **facts}, **shown)


def _run_and_check(real: Attempt, runner: Runner) -> tuple[list[Fault], str, list[Evidence]]:
    until = clock.now() + scaled(real.example.deadline)
    evidence: list[Evidence] = []
    with contextlib.ExitStack() as stack:
        for lease in real.leases.values():
            stack.enter_context(lease.watch(until))
        run = runner.run(real)
        faults = [run.fault] if run.fault else []
        faults += [
            Fault(Code.EXPECTATION, f"stdout does not contain {quoted(entry.stdout)}")
            for entry in real.example.expect
            if entry.stdout and entry.stdout not in run.stdout.decode(errors="replace")
        ]
        # Last first: a pane, or a later server, may still be at work on a database.
        for lease in reversed(list(real.leases.values())):
            # Once the verdict is settled, expectations get one look and no time.
            evidence.insert(0, lease.check(run, 0.0 if faults else until))
            faults += [fault for fault in evidence[0].faults if not runner.excuses(fault)]
    if not faults:
        evidence.append(Evidence(findings=untolerated(swallowed_errors(run.stderr), real.example.tolerates)))
    real.root.observer.collect()
    return faults, run.output, evidence


def _control(
    real: Attempt, runner: Runner, service: str, real_seconds: float
) -> tuple[list[Fault], str, bool]:
    """Run the example again with `service` withheld. It must fail, or the pass proved nothing.

    Return the faults, the output to show, and whether the run was stopped while it was still retrying.
    """
    alone = len(real.leases) == 1
    if not alone and not real.root.sandbox.has_own_network:
        real.stop_servers()
    # The other servers start afresh: what the real run left in them could make this one fail by itself.
    with contextlib.nullcontext(real) if alone else running(real.requested or real.example) as lent:
        if (withheld := lent.leases[service].withheld()) is None:
            return [], "", False
        lent.root.keeper.sweep(spare=[server.pid for server in lent.root.servers])
        if alone:
            for reset in lent.root.resets:
                reset()
        with withheld as control, limit_retries(lent.root, control.count_refusals, real_seconds) as stopped:
            changed = {**lent.env, **control.env}
            env = {name: value for name, value in changed.items() if value is not None}
            run = runner.run(attrs.evolve(lent, env=env, withheld=service))
            lapses = [f"it {lapse}" for lapse in control.lapses(run)]
    if not run.fault:
        lapses.insert(0, runner.success)
    when = f"with {'the server' if alone else service} withheld"
    faults = [Fault(Code.FAILS_OPEN, f"{when} {' and '.join(lapses)}")] if lapses else []
    if run.fault and run.ending is not Ending.EXITED:
        # A run that hung, flooded or never began has not shown that it fails closed.
        faults.append(Fault(run.fault.code, f"{when} it {run.fault.reason}"))
    faults = [fault for fault in faults if not runner.excuses(fault)]
    output = f"--- {when} ---\n{run.output}" if faults and run.output else ""
    return faults, output, stopped.is_set()


class HowToConnect(str):
    """What `lend` gives its `keep`: the command for a person, which also knows the servers behind it."""

    servers: Sequence[Child] = ()


def hold_until_dismissed(how_to_attach: str, result: Result) -> None:
    """A `keep` for `lend`: say how to attach, then wait for Enter, an interrupt or a server's end."""
    with _HOLDING, selectors.PollSelector() as selector:
        # An interrupt ends the servers too.
        for server in how_to_attach.servers if isinstance(how_to_attach, HowToConnect) else ():
            selector.register(server, selectors.EVENT_READ)
        if selector.select(0):
            return
        print(
            f"Holding the server after {result.code}: {escape_github_commands(result.reason)}\n"
            f"Attach with: {how_to_attach}\n"
            "Press Enter or Ctrl-C here to clean up.",
            file=sys.stderr,
            flush=True,
        )
        selector.register(0, selectors.EVENT_READ)
        if any(key.fd != 0 for key, _ in selector.select()) or _dismissed():
            return
        selector.unregister(0)
        selector.select()


def _dismissed() -> bool:
    """The end of a pipe or of /dev/null is nobody's answer."""
    with contextlib.suppress(OSError):
        return bool(os.read(0, 4096)) or os.isatty(0)
    return False


def _how_to_connect(real: Attempt) -> HowToConnect:
    how = HowToConnect(" or ".join(filter(None, (lease.how_to_connect() for lease in real.leases.values()))))
    how.servers = real.root.servers
    return how
