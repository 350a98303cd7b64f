"""This module runs one whole lend, for any services.

It starts the services, runs the example, judges that run, runs the controls and cleans up.
"""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from arena.config.model import keys_of
from arena.errors import describe
from arena.process import (
    OUTPUT_LIMIT,
    Ending,
    Keeper,
    clock,
    missed_deadline,
    run,
    scaled,
)
from arena.result import Code, Finding, Result, Status, passed
from arena.run import isolation
from arena.run.holding import how_to_connect
from arena.run.retry_limit import describe_stop, limit_retries
from arena.run.sandbox import parent_folder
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
    quoted,
)
from arena.run.services.trouble import crlf_script, swallowed_errors, untolerated
from arena.text import one_line, plural

_PRECEDENCE = list(Code)
_MENTIONED_PER_CODE = 3
_KEPT_OF_A_FLOOD = 2**16


@attrs.frozen
class Attempt:
    """An attempt is one run of an example: either the real run or a control."""

    example: Example
    root: Root
    env: Mapping[str, str]
    """This is the example's whole environment."""
    leases: Mapping[str, Lease] = attrs.field(factory=dict)
    """This maps each service's name to its lease."""
    withheld: str | None = None
    """In a control, this names the service that is withheld. In the real run it is None."""
    stop_servers: Callable[[], None] = lambda: None
    """Calling this ends the leases early and frees their ports."""
    requested: Example | None = None
    """This is the example as it was requested, before any move to a copy of its worktree."""

    def observed(self, argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Return the argv and the environment with which to start a command. A control is not observed."""
        if self.withheld:
            return list(argv), dict(self.env)
        return self.root.observed(argv, self.env)


class Runner:
    """A runner runs the example's commands. Subclass it to run something else, such as a page's blocks."""

    success = "it exited 0"
    """Messages use this phrase to say that a run had no fault."""

    def run(self, attempt: Attempt) -> Run:
        """Run the example's commands in turn, and stop at the first one that fails.

        A control has failed as it should if the returned `Run` has a fault and the lease finds no lapse.
        """
        example = attempt.example
        started = clock.now()
        allowed = scaled(example.deadline)
        room = OUTPUT_LIMIT
        finished = []
        for command in example.commands:
            argv, env = attempt.observed(command)
            left = started + allowed - clock.now()
            last = run(argv, cwd=example.cwd, env=env, keeper=attempt.root.keeper, deadline=left, limit=room)
            finished.append(last)
            room -= len(last.stdout) + len(last.stderr)
            if not last.ok:
                break
        output = "".join(process.output for process in finished)
        fault = None
        if last.ending is Ending.DEADLINE:
            fault = Fault(Code.DEADLINE, missed_deadline(clock.now() - started, allowed))
        elif last.ending is Ending.OUTPUT_LIMIT:
            fault = Fault(Code.OUTPUT_LIMIT, f"printed more than {OUTPUT_LIMIT // 2**20} MiB")
            output = output[-_KEPT_OF_A_FLOOD:]
        elif not last.ok and len(example.commands) > 1:
            fault = Fault(
                Code.NONZERO_EXIT, f"command {len(finished)} of {len(example.commands)} {last.problem}"
            )
        elif not last.ok:
            fault = Fault(Code.NONZERO_EXIT, last.problem)
        stdout = b"\n".join(process.stdout for process in finished)
        stderr = b"\n".join(process.stderr for process in finished)
        return Run(stdout, stderr, output, last.ending, fault, len(finished) == len(example.commands))

    def excuses(self, fault: Fault) -> bool:
        """Return whether this runner has accounted for a fault that a lease or a control found."""
        return False

    def needs_control(self, service: str) -> bool:
        """Return whether to run the control for `service`. This is asked after a real run without faults."""
        return True


def lend(
    example: Example,
    *,
    keep: Callable[[str, Result], None] | None = None,
    observer: Observer | None = None,
    runner: Runner | None = None,
) -> Result:
    """Run `example` against its own servers, and return the verdict.

    Any thread may call this function. It raises KeeperGone after an interrupt. After a failure that leaves a
    server running, `keep(how_to_connect, result)` is called before clean-up.
    """
    started = clock.now()
    held = 0.0
    try:
        if not runner and not (example.commands and all(example.commands)):
            raise CannotLend("there is no command to run")
        problems = list(mistakes(example))
        if problems:
            raise CannotLend("; ".join(problems))
        with running(example, observer) as real:
            result = attrs.evolve(run_and_judge(real, runner or Runner()), seconds=clock.now() - started)
            result = Masker(example.secrets).mask_result(result)
            how = keep and not result.passed and how_to_connect(real.leases.values(), real.root.servers)
            if keep and how:
                keep(how, result)
                held = clock.now() - started - result.seconds
    except CannotLend as trouble:
        result = trouble.result
    return attrs.evolve(result, seconds=clock.now() - started - held)


def mistakes(example: Example) -> Iterator[str]:
    """Yield a message for each mistake that would make the verdict on `example` meaningless."""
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
    """Start the example's services in a new root, and remove them and the root on exit. Raises CannotLend."""
    services = named(example.service)
    for service in services:
        reserved = [name for name in service.reserved if name in example.env]
        if reserved:
            raise CannotLend(
                f"env cannot set {', '.join(reserved)}: the lend decides which server is reached"
            )
        for tool in service.tools:
            tool.require()
    if not example.cwd.is_dir():
        raise CannotLend(f"{example.cwd}: the example's working folder does not exist")
    with Keeper() as keeper, contextlib.ExitStack() as stack:
        try:
            root = Root(keeper.make_folder(parent_folder(), prefix), keeper, observer or Observer())
            stack.callback(lambda: root.sandbox.close())
            placed = isolation.set_up(example, services, root)
            leases = {}
            # Services with a port start first, so that tmux's panes get their environment variables.
            for service in sorted(services, key=lambda service: not service.port):
                leases[service.name] = stack.enter_context(service.start(placed, root))
                root.variables |= leases[service.name].env
            isolation.remember_private_files(root)
        except OSError as error:
            problem = f"cannot set up a server in {parent_folder()}: {error.strerror}; {ELSEWHERE}"
            raise CannotLend(problem) from None
        env = root.environment(placed.env)
        yield Attempt(placed, root, env, leases, stop_servers=stack.close, requested=example)


def save_template(
    service: Service, example: Example, template: Path, observer: Observer | None = None
) -> None:
    """Create the initial state of `service`, and save it in `template`. Raises CannotLend.

    The service is started with the directories of `example`.
    """
    with running(attrs.evolve(example, service=service), observer) as lent:
        lent.leases[service.name].save(template)


def summarise(faults: Iterable[Fault]) -> Fault:
    """Return the fault that takes precedence, with one line that mentions the others."""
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
    output = ""
    evidence: list[Evidence] = []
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
    # This call raises KeeperGone after an interrupt, whose damage must not be blamed on the example.
    faults += isolation.overflow_faults(real.root)
    result = _with_evidence(real, output, evidence)
    if faults:
        fault = summarise(faults)
        reason = _redact(real, "; ".join([fault.reason, *_hints(real, fault, output)]))
        return attrs.evolve(result, status=Status.FAILED, code=fault.code, reason=reason)
    contact = ", ".join(account.contact for account in evidence if account.contact)
    proved, reason = _describe_proof(real.example, contact)
    facts: dict[str, object] = {"proved": proved, **result.facts}
    if stopped_controls:
        reason += f"; {describe_stop(stopped_controls)}"
        facts["stopped_controls"] = stopped_controls
    return attrs.evolve(result, reason=reason, facts=facts)


def _with_evidence(real: Attempt, output: str, evidence: Sequence[Evidence]) -> Result:
    """Return a passing result that holds the output and the evidence of the servers and the sandbox."""
    sandbox = real.root.sandbox
    commands: list[str] = []
    panes: dict[str, str] = {}
    findings: list[Finding] = []
    for account in evidence:
        commands += [_redact(real, command) for command in account.commands]
        panes |= {name: _redact(real, screen) for name, screen in account.panes.items()}
        findings += account.findings
    observed = {}
    refused = isolation.find_refused_writes(real.example, sandbox, output, evidence)
    if refused:
        observed[isolation.REFUSED_WRITES] = refused
    return passed(
        output=_redact(real, output),
        commands=tuple(commands),
        panes=panes,
        findings=(*findings, *isolation.weakness_notes(sandbox)),
        facts={"sandbox": sandbox.name},
        observed=observed,
    )


def _redact(real: Attempt, text: str) -> str:
    for lease in real.leases.values():
        text = lease.redact(text)
    return text


def _hints(real: Attempt, fault: Fault, output: str) -> Iterator[str]:
    """Yield the likely causes of a failure that its output makes hard to see."""
    denial = isolation.explain_denial(real.root.sandbox, output)
    if denial and fault.code is Code.NONZERO_EXIT:
        yield denial
    script = crlf_script(real.example)
    if script:
        yield f"{script} has CRLF line ends: save it with LF"


def _describe_proof(example: Example, contact: str) -> tuple[str, str]:
    """Return what a pass has proved, both as the report's one-word label and as a reason."""
    if example.expect:
        return "expect", f"met {plural(len(example.expect), 'expectation')} ({contact or 'no server'})"
    if contact:
        return "contact", f"proved contact only ({contact})"
    return "exit", "exited 0 (no server)"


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
        # Check the last service first: a pane, or a later server, may still be at work on a database.
        for lease in reversed(list(real.leases.values())):
            # Once the run is certain to fail, expectations are checked once, without waiting.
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
    # The other servers restart, since what the real run left in them could be enough to fail the control.
    with contextlib.nullcontext(real) if alone else running(real.requested or real.example) as lent:
        withheld = lent.leases[service].withheld()
        if withheld is None:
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
        # A run that hung, printed too much or never began has not shown that it fails without the server.
        faults.append(Fault(run.fault.code, f"{when} it {run.fault.reason}"))
    faults = [fault for fault in faults if not runner.excuses(fault)]
    output = f"--- {when} ---\n{run.output}" if faults and run.output else ""
    return faults, output, stopped.is_set()
