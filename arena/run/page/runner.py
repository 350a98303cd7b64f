"""Run a page's snippets on lent servers: the real run, the control, and which failures are consequences."""

import contextlib
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import attrs

from arena.blocks.model import Outcome, Settings, Snippet, unchecked
from arena.blocks.output import judge
from arena.languages.javascript.blocks import link_packages
from arena.process import Child, Ending
from arena.result import BlockStatus, Code, Result, Status, passed
from arena.run.lend import Attempt, Runner
from arena.run.page.planning import Job, plan
from arena.run.page.session import PreambleFailed, Session
from arena.run.services import Example
from arena.run.services.lease import Evidence, Fault, Run

PASSING = (BlockStatus.MATCHED, BlockStatus.RAN, BlockStatus.PARTLY_RAN)
# No block may wait for a person, and what it prints must not depend on the caller's terminal or locale.
_VARIABLES = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "NO_COLOR": "1",
    "LANG": "C.UTF-8",
    # Output and errors then come in the order that a terminal shows.
    "PYTHONUNBUFFERED": "1",
}
_UNSET = re.compile(
    r"XDG_(CONFIG|CACHE|DATA|STATE)_HOME|LC_\w+|LANGUAGE|PYTHON(STARTUP|IOENCODING)"
    r"|BASH_ENV|ENV|FORCE_COLOR|COLUMNS|LINES|OLDPWD"
)


@attrs.frozen(kw_only=True)
class Page:
    snippets: Sequence[Snippet]
    settings: Settings
    example: Example
    """Its services, `env` and `expect`. It has no commands."""
    files: Mapping[str, Path] = attrs.field(factory=dict)
    """What is copied into the working folder, by its name there."""
    afresh: bool = False
    """Whether each block gets a lend of its own."""


def run_page(page: Page, lend: Callable[[Example, Runner], Result]) -> tuple[Result, list[Outcome]]:
    """The verdict on all but the blocks, such as on the control, and the outcome of each snippet."""
    planned = list(plan(page.snippets, page.settings))
    runner, results = _PageRunner(page), []
    for jobs in _lends([each for each in planned if isinstance(each, Job)], page.afresh):
        runner.jobs, last = jobs, jobs[-1].index
        result = lend(page.example, runner)
        if page.afresh and not result.passed and last in runner.outcomes:
            # The lend was this block's alone, so the block answers for what befell its server.
            if runner.outcomes[last].status in PASSING:
                runner.outcomes[last] = Outcome(BlockStatus.FAILED, result.reason, raised=True)
            continue
        results.append(result)
        if not result.passed:
            break
    unreached = unchecked("the page stopped before it")
    outcomes = [it if isinstance(it, Outcome) else runner.outcomes.get(it.index, unreached) for it in planned]
    if not page.afresh:
        outcomes = _with_blocked(page.snippets, planned, outcomes)
    return runner.verdict(results), outcomes


def _lends(jobs: Sequence[Job], afresh: bool) -> list[Sequence[Job]]:
    """The jobs of each lend. A block that starts afresh still has the files above it."""
    code = [job for job in jobs if not job.snippet.file]
    if not afresh:
        return [jobs] if code else []
    return [[*(each for each in jobs if each.snippet.file and each.index < job.index), job] for job in code]


def _with_blocked(
    snippets: Sequence[Snippet], planned: Sequence[Job | Outcome], outcomes: Sequence[Outcome]
) -> list[Outcome]:
    """A block that raises may only lack what an earlier one of its language would have set up."""
    causes: dict[str, str] = {}
    marked = []
    for snippet, job, outcome in zip(snippets, planned, outcomes, strict=True):
        if not snippet.file:
            if (
                outcome.raised
                and not (outcome.unsound or outcome.stopped)
                and (cause := causes.get(snippet.language))
            ):
                reason = f"{outcome.reason}, after {cause}"
                outcome = attrs.evolve(outcome, status=BlockStatus.BLOCKED, reason=reason)
            elif outcome.raised:
                causes[snippet.language] = "an earlier block failed"
            elif isinstance(job, Outcome):
                causes.setdefault(snippet.language, "an earlier block was left out")
        marked.append(outcome)
    return marked


class _PageRunner(Runner):
    """Runs `jobs` in place of an example's commands. It serves each of a page's lends in turn."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.jobs: Sequence[Job] = ()
        self.outcomes: dict[int, Outcome] = {}
        self._reached: set[str] = set()
        """The services that a passing block of this lend has contacted."""
        self._proved: set[str] = set()
        """The services without which a block that had passed has failed."""
        self._fails_open: dict[str, Fault] = {}
        self._withheld = ""
        self._charged: set[Fault] = set()
        """The refusals that blocks have answered for."""

    def run(self, attempt: Attempt) -> Run:
        session = self._session(attempt)
        try:
            return self._control(session, attempt) if attempt.withheld else self._real(session, attempt)
        finally:
            session.close()

    def needs_control(self, service: str) -> bool:
        return service in self._reached - self._proved

    def excuses(self, fault: Fault) -> bool:
        if fault.code is Code.FAILS_OPEN:
            # On another lend, another block may yet fail.
            self._proved.discard(self._withheld)
            self._fails_open[self._withheld] = fault
        return fault.code in (Code.NO_CONTACT, Code.FAILS_OPEN) or fault in self._charged

    def verdict(self, results: Sequence[Result]) -> Result:
        """What the results of the page's lends come to."""
        last = results[-1] if results else passed()
        if not last.passed:
            return last
        # "content" sorts before "existence", and is kept.
        reads = sorted((read for result in results for read in (result.reads or {}).items()), reverse=True)
        proved = "expect" if self.page.example.expect else "contact" if self._proved else "exit"
        whole = attrs.evolve(
            last,
            reason="",
            seconds=0.0,
            commands=tuple(command for result in results for command in result.commands),
            findings=tuple(dict.fromkeys(finding for result in results for finding in result.findings)),
            facts={**last.facts, "proved": proved},
            reads=dict(reads),
        )
        for service, fault in self._fails_open.items():
            if service not in self._proved:
                reason = fault.reason.replace("it exited 0", "no block failed")
                return attrs.evolve(whole, status=Status.FAILED, code=fault.code, reason=reason, facts={})
        return whole

    def _real(self, session: Session, attempt: Attempt) -> Run:
        self._reached, self._charged = set(), set()
        seen = dict.fromkeys(attempt.leases, Evidence())
        printed, unshown = list[str](), list[str]()
        for job in self.jobs:
            if job.snippet.file:
                self.outcomes.setdefault(job.index, session.write(job))
                continue
            try:
                if session.start(job.snippet.language):
                    seen = {name: lease.so_far() for name, lease in attempt.leases.items()}
            except PreambleFailed as error:
                return Run(output=error.output, fault=Fault(Code.PREPARE_FAILED, str(error)))
            replies = session.run(job)
            before, seen = seen, {name: lease.so_far() for name, lease in attempt.leases.items()}
            refused = [
                fault for name, now in seen.items() for fault in now.faults[len(before[name].faults) :]
            ]
            self._charged.update(refused)
            self.outcomes[job.index] = outcome = judge(job, replies, [fault.reason for fault in refused])
            printed += [reply.stdout for reply in replies]
            if outcome.status is BlockStatus.RAN and not job.snippet.fails:
                # The lend warns of a traceback in these. A shell's errors are in its output.
                unshown += [it.stdout if job.snippet.language == "shell" else it.stderr for it in replies]
            if outcome.status in PASSING:
                self._reached.update(name for name in seen if _contact(seen[name]) != _contact(before[name]))
                for index in session.newly_read(job.snippet.text):
                    reason = f"it became {self.page.snippets[index].file}, which a passing block read"
                    self.outcomes[index] = Outcome(BlockStatus.UNOBSERVED, reason)
            else:
                session.forget_reads()
        return Run(stdout="".join(printed).encode(), stderr="".join(unshown).encode())

    def _control(self, session: Session, attempt: Attempt) -> Run:
        """It ends at the first block that passed with the server, and fails without."""
        self._withheld = attempt.withheld or ""
        for job in self.jobs:
            if job.snippet.file:
                session.write(job)
            elif not self.outcomes[job.index].stopped:
                with contextlib.suppress(PreambleFailed):
                    session.start(job.snippet.language)
                outcome = judge(job, session.run(job))
                if self.outcomes[job.index].status in PASSING and outcome.status is BlockStatus.FAILED:
                    if outcome.stopped:
                        return Run(ending=Ending.DEADLINE, fault=Fault(Code.DEADLINE, outcome.reason))
                    self._proved.add(self._withheld)
                    return Run(fault=Fault(Code.BLOCK_FAILED, outcome.reason))
        return Run()

    def _session(self, attempt: Attempt) -> Session:
        top = attempt.root.path / (f"without-{attempt.withheld}" if attempt.withheld else "page")
        folder, home, temporary = top / "work", top / "home", top / "tmp"
        for each in (folder, home, temporary):
            each.mkdir(parents=True)
        for name, source in self.page.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / name)
        link_packages(self.page.settings.worktree, top)
        private = {"HOME": str(home), "TMPDIR": str(temporary), "PWD": str(folder), **_VARIABLES}

        def spawn(command: Sequence[str], stdin: int, stdout: int, stderr: int) -> Child:
            argv, env = attempt.observed(
                # A tracer must see the folder being entered, to know what relative paths mean.
                ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(folder), *command]
            )
            own = attempt.example.env
            env = {name: value for name, value in env.items() if name in own or not _UNSET.fullmatch(name)}
            env |= {name: value for name, value in private.items() if name not in own}
            return attempt.root.keeper.spawn(
                argv, cwd=folder, env=env, stdin=stdin, stdout=stdout, stderr=stderr
            )

        return Session(self.page.settings, spawn, folder, home)


def _contact(evidence: Evidence) -> tuple[int, str]:
    return len(evidence.commands), evidence.contact
