"""This module runs a page's blocks on lent servers: the real run, and then the control."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from arena.access import merge_accesses
from arena.judge.observations import Exchange, Observation, Ran, RunFailed, Unchecked, UsedAsFile
from arena.judge.status import judge
from arena.judge.verdict import FailureKind, Verdict
from arena.pages.code import language_of
from arena.pages.model import Block
from arena.process import Ending
from arena.result import BlockStatus, Code, Result, Status, passed
from arena.run.compiling.batch import CheckedBlock
from arena.run.lend import Attempt, Runner
from arena.run.page.files import PageFiles
from arena.run.page.folder import PageFolder
from arena.run.page.groups import in_run_order
from arena.run.page.interpreter import Interpreter
from arena.run.page.missing import Unfinished, find_missing
from arena.run.page.namespaces import get_ready
from arena.run.page.planning import Job, explain_syntax_error, plan, with_programs_postponed
from arena.run.page.programs import PagePrograms, with_diagnostic
from arena.run.page.protocol import Settings, support_of
from arena.run.page.saved_programs import find_unchecked_claims, runs_with_claims
from arena.run.page.session import PageInterpreters, PreambleFailed
from arena.run.retry_limit import describe_stop
from arena.run.secrets import Masker
from arena.run.services import Example
from arena.run.services.lease import Evidence, Fault, Run
from arena.run.tracing.own_reads import record_own_reads


@attrs.frozen(kw_only=True)
class PageRun:
    """A page run holds everything that is needed to run one page."""

    blocks: Sequence[Block]
    settings: Settings
    example: Example
    """The example holds the page's services, `env` and `expect`. It has no commands."""
    files: Mapping[str, Path] = attrs.field(factory=dict)
    """These files are copied into the working directory, each under the name that is its key."""
    afresh: bool = False
    """If true, each block gets a lend of its own."""
    on_terminal: bool = False
    """If true, the languages that can use a terminal get one."""
    is_accepted: Callable[[Result, list[list[Observation]]], bool] = lambda result, observations: False
    """This function returns whether all of a try's failures are accepted, so that no second try is needed."""


class Fork(NamedTuple):
    """A fork holds what a page needs to run in a child of a shared interpreter."""

    folder: PageFolder
    start: Callable[[], Interpreter]
    """This forks the shared interpreter, and returns the child."""
    seconds_to_import: float
    """The shared interpreter spent this many seconds on the page's first imports."""


def run_page(
    page: PageRun, lend: Callable[[Example, "PageRunner"], Result]
) -> tuple[Result, list[list[Observation]]]:
    """Run a page. Return the result of its lends and the observations of each block.

    The result does not include any block's verdict.
    """
    with record_own_reads(page.settings.worktree) as own_reads:
        result, observations = _run_with_second_try(page, lend)
        reads = [result.reads]
        for index, end in find_unchecked_claims(page.blocks, observations):
            further, seen = _try_page(attrs.evolve(page, blocks=page.blocks[:end]), lend)
            if runs_with_claims(seen[index]):
                observations[index] = list(runs_with_claims(seen[index]))
            if further.reads:
                reads.append(further.reads)
    return attrs.evolve(result, reads=merge_accesses([*reads, own_reads.accesses])), observations


def _run_with_second_try(
    page: PageRun, lend: Callable[[Example, "PageRunner"], Result]
) -> tuple[Result, list[list[Observation]]]:
    """Run a page, and perhaps again on a terminal.

    People paste what a terminal showed them. So a page whose transcript differs through a pipe is tried again
    on a terminal, and that try counts if it mends some block and breaks none.
    """
    result, observations = _try_page(page, lend)
    if not any(map(_could_differ_on_terminal, page.blocks)):
        return result, observations
    failed = _find_failed(page.blocks, observations)
    if not any(_may_need_terminal(page.blocks[index], verdict) for index, verdict in failed.items()):
        return result, observations
    if page.is_accepted(result, observations):
        return result, observations
    second_result, second_observations = _try_page(attrs.evolve(page, on_terminal=True), lend)
    is_better = _find_failed(page.blocks, second_observations).keys() < failed.keys()
    if is_better and second_result.passed:
        return second_result, second_observations
    return result, observations


def _find_failed(blocks: Sequence[Block], observations: Sequence[list[Observation]]) -> dict[int, Verdict]:
    verdicts = enumerate(map(judge, blocks, observations))
    return {index: verdict for index, verdict in verdicts if verdict.failures}


def _could_differ_on_terminal(block: Block) -> bool:
    shows_output = block.has_prompts or block.shown_output is not None
    return shows_output and support_of(language_of(block)).tries_terminal


def _may_need_terminal(block: Block, verdict: Verdict) -> bool:
    if not _could_differ_on_terminal(block) or verdict.was_stopped:
        return False
    first = verdict.failures[0]
    return first.kind in (FailureKind.MISMATCH, FailureKind.RAISED) and not first.missing


def _try_page(
    page: PageRun, lend: Callable[[Example, "PageRunner"], Result]
) -> tuple[Result, list[list[Observation]]]:
    runner = PageRunner(page)
    results = []
    reads = []
    ordered = with_programs_postponed(in_run_order(runner.all_jobs))
    for jobs in _jobs_of_each_lend(ordered, page.afresh):
        runner.jobs = jobs
        result = lend(page.example, runner)
        reads.append(result.reads)
        last = jobs[-1].index
        if page.afresh and not result.passed and last in runner.verdicts:
            # This block had the lend to itself, so a failure of the lend is the block's failure.
            if runner.verdicts[last].passes:
                runner.observations[last].append(RunFailed(result.reason))
            continue
        results.append(result)
        if not result.passed:
            break
    return attrs.evolve(runner.combine(results), reads=merge_accesses(reads)), runner.all_observations()


def _jobs_of_each_lend(jobs: Sequence[Job], afresh: bool) -> list[Sequence[Job]]:
    """Group the jobs by lend. A block that starts afresh still has the files and set-up above it."""
    if all(job.only_writes for job in jobs):
        return []
    if not afresh:
        return [jobs]
    groups: list[Sequence[Job]] = []
    files: list[Job] = []
    for job in jobs:
        is_setup = job.block.testing.phase == "setup"
        if not job.only_writes:
            groups.append([*files, job])
        if (job.file and not job.steps) or is_setup:
            files.append(attrs.evolve(job, compiles=False))
    return groups


class PageRunner(Runner):
    """A page runner runs `jobs` in place of an example's commands, in each of a page's lends in turn."""

    success = "no block failed"

    def __init__(self, page: PageRun) -> None:
        self.page = page
        self._mask = Masker(page.example.secrets).mask
        self.fork: Fork | None = None
        self.all_jobs: list[Job] = []
        self.jobs: Sequence[Job] = ()
        self.observations: list[list[Observation]] = []
        self.verdicts: dict[int, Verdict] = {}
        """This holds the verdict on each block that has run, by the block's index."""
        self._left_out: list[Unfinished] = []
        for index, planned in enumerate(plan(page.blocks, page.settings)):
            if isinstance(planned, Job):
                self.all_jobs.append(planned)
                self.observations.append([Unchecked("the page stopped before it")])
            else:
                block = page.blocks[index]
                self.observations.append([planned])
                self._left_out.append(Unfinished(index, block, judge(block, [planned]).raised))
        self._raised: list[Unfinished] = []
        self._compiled: dict[int, CheckedBlock] = {}
        self._files_read: set[int] = set()
        self._reached: set[str] = set()
        """A passing block of the current lend has contacted each of these services."""
        self._proved: set[str] = set()
        """Withholding each of these services has failed a block that had passed with it."""
        self._fails_open: dict[str, Fault] = {}
        self._withheld = ""
        self._charged: set[Fault] = set()
        """These refusals have already been charged to the blocks that caused them."""

    def run(self, attempt: Attempt) -> Run:
        interpreters, files, programs = self._set_up(attempt)
        with contextlib.closing(interpreters):
            if attempt.withheld:
                return self._run_control(attempt.withheld, interpreters, files, programs)
            self._compiled |= programs.compile(self.jobs)
            return self._run_with_servers(attempt, interpreters, files, programs)

    def all_observations(self) -> list[list[Observation]]:
        """Return what was seen of each block, by its compiler and in its run."""
        combined = []
        for index, observations in enumerate(self.observations):
            checked = self._compiled.get(index)
            combined.append(with_diagnostic(checked, observations) if checked else observations)
        return self._mask(combined)

    def needs_control(self, service: str) -> bool:
        return service in self._reached - self._proved

    def excuses(self, fault: Fault) -> bool:
        if fault.code is Code.FAILS_OPEN:
            # In a later lend, another block may still fail without this service.
            self._proved.discard(self._withheld)
            self._fails_open[self._withheld] = fault
        return fault.code in (Code.NO_CONTACT, Code.FAILS_OPEN) or fault in self._charged

    def combine(self, results: Sequence[Result]) -> Result:
        """Combine the results of the page's lends into one result."""
        last = results[-1] if results else passed()
        if not last.passed:
            return last
        proved = "contact" if self._proved else "exit"
        facts = {**last.facts, "proved": "expect" if self.page.example.expect else proved}
        stopped = sorted({name for result in results for name in result.facts.get("stopped_controls", ())})
        if stopped:
            facts["stopped_controls"] = stopped
        whole = attrs.evolve(
            last,
            reason=describe_stop(stopped) if stopped else "",
            seconds=0.0,
            commands=tuple(command for result in results for command in result.commands),
            findings=tuple(dict.fromkeys(finding for result in results for finding in result.findings)),
            facts=facts,
        )
        for service, fault in self._fails_open.items():
            if service not in self._proved:
                return attrs.evolve(
                    whole, status=Status.FAILED, code=fault.code, reason=fault.reason, facts={}
                )
        return whole

    def _run_with_servers(
        self, attempt: Attempt, interpreters: PageInterpreters, files: PageFiles, programs: PagePrograms
    ) -> Run:
        self._reached = set()
        self._charged = set()
        self._raised = []
        servers = _ServerLogs(attempt)
        stdout = ""
        runs: list[tuple[Job, Ran]] = []
        for job in self.jobs:
            if job.file and not job.steps:
                unread = files.write(job)
                if job.index not in self._files_read:
                    self.observations[job.index] = [unread]
            if not self._can_run(job):
                self._leave_out(job)
                continue
            try:
                if job.steps and interpreters.start(job.language):
                    servers.take_news()
                obstacle = get_ready(interpreters, job)
            except PreambleFailed as error:
                return Run(output=error.output, fault=Fault(Code.PREPARE_FAILED, str(error)))
            if obstacle:
                self._record_obstacle(job, obstacle)
                continue
            run = interpreters.run(job) if job.steps else programs.run(self._compiled[job.index])
            doubt = explain_syntax_error(job, run)
            if doubt:
                self._record_obstacle(job, doubt)
                continue
            refusals, contacted = servers.take_news()
            if refusals:
                self._charged.update(refusals)
                run = attrs.evolve(run, refusals=tuple(fault.reason for fault in refusals))
            run, verdict = self._record(job, self._mask(run))
            runs.append((job, run))
            stdout += "".join(exchange.reply.stdout for exchange in run.exchanges)
            if verdict.passes:
                self._reached.update(contacted)
                for file_job in files.take_newly_read(job.block.text):
                    self._files_read.add(file_job.index)
                    self.observations[file_job.index] = [UsedAsFile(file_job.file)]
            else:
                files.forget_reads()
        for job, observations in _finish(interpreters, runs):
            self.observations[job.index] = observations
            final = judge(job.block, observations)
            if bool(final.failures) != bool(self.verdicts[job.index].failures):
                self.verdicts[job.index] = final
        return Run(stdout=stdout.encode(), stderr=self._unexamined_stderr(runs).encode())

    def _record_obstacle(self, job: Job, obstacle: Observation) -> None:
        """Note why a block could not run, so that later blocks may lack what it would have made."""
        self.observations[job.index] = [obstacle]
        self.verdicts[job.index] = judge(job.block, [obstacle])
        self._raised.append(Unfinished(job.index, job.block, isinstance(obstacle, RunFailed)))

    def _unexamined_stderr(self, runs: Sequence[tuple[Job, Ran]]) -> str:
        """Return the stderr that no verdict has accounted for. The lend warns of any traceback in it."""
        stderr = ""
        for job, run in runs:
            if self.verdicts[job.index].status is BlockStatus.RAN and not job.block.fails:
                stderr += "".join(exchange.reply.stderr for exchange in run.exchanges)
        return stderr

    def _can_run(self, job: Job) -> bool:
        """Return whether a job has steps or a program. A file's program is left to a later block to run."""
        if job.steps:
            is_used = job.index in self._files_read and job.index not in self.verdicts
            return not is_used
        if job.file and any(later.steps and later.index > job.index for later in self.all_jobs):
            return False
        return job.compiles and bool(self._compiled[job.index].command)

    def _leave_out(self, job: Job) -> None:
        """Note that a block was only compiled, so that later blocks may lack what it would have made."""
        if not job.file:
            self.observations[job.index] = []
            has_failed = judge(job.block, [self._compiled[job.index].diagnostic]).raised
            self._raised.append(Unfinished(job.index, job.block, has_failed))

    def _record(self, job: Job, run: Ran) -> tuple[Ran, Verdict]:
        """Keep the observation of a block's run, and return it with the verdict that it leads to."""
        verdict = judge(job.block, [run])
        if verdict.raised:
            missing = find_missing(job.block, run, self._unfinished_before(job))
            run = attrs.evolve(run, missing=missing)
            self._raised.append(Unfinished(job.index, job.block, has_failed=True, lacked=missing))
        self.observations[job.index] = [_without_uncompared_output(job.block, run)]
        self.verdicts[job.index] = verdict
        return run, verdict

    def _unfinished_before(self, job: Job) -> list[Unfinished]:
        if self.page.afresh:
            return []
        earlier = [block for block in (*self._left_out, *self._raised) if block.position < job.index]
        return sorted(earlier, key=lambda block: block.position)

    def _run_control(
        self, withheld: str, interpreters: PageInterpreters, files: PageFiles, programs: PagePrograms
    ) -> Run:
        """Run the page without a service, up to the first block that passed with it and fails without."""
        self._withheld = withheld
        runs: list[tuple[Job, Ran]] = []
        for job in self.jobs:
            if job.file and not job.steps:
                files.write(job)
            if not self._can_run(job) or self.verdicts[job.index].was_stopped:
                continue
            with contextlib.suppress(PreambleFailed):
                if job.steps:
                    interpreters.start(job.language)
                if get_ready(interpreters, job):
                    continue
            run = interpreters.run(job) if job.steps else programs.run(self._compiled[job.index])
            runs.append((job, run))
            verdict = judge(job.block, [self._mask(run)])
            # A block that is marked `fails` may still raise late, so it is judged after the page has ended.
            if self.verdicts[job.index].passes and verdict.failures and not job.block.fails:
                return self._end_control(verdict)
        for job, observations in _finish(interpreters, runs):
            verdict = judge(job.block, observations)
            if self.verdicts[job.index].passes and verdict.failures:
                return self._end_control(verdict)
        return Run()

    def _end_control(self, verdict: Verdict) -> Run:
        """Return the control's run, given the verdict on a block that fails only without the service."""
        if verdict.was_stopped:
            return Run(ending=Ending.DEADLINE, fault=Fault(Code.DEADLINE, verdict.reason))
        self._proved.add(self._withheld)
        return Run(fault=Fault(Code.BLOCK_FAILED, verdict.reason))

    def _set_up(self, attempt: Attempt) -> tuple[PageInterpreters, PageFiles, PagePrograms]:
        """Make the private directories of one attempt, and prepare to start interpreters in them."""
        folder = self.fork.folder if self.fork else PageFolder(attempt)
        settings = self.page.settings
        for name, source in self.page.files.items():
            (folder.work / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder.work / name)
        for language in {job.language for job in self.jobs}:
            support_of(language).set_up(settings, folder.top)
        programs = PagePrograms(settings, attempt, folder.prepare, folder.work)
        interpreters = PageInterpreters(
            settings,
            folder.spawn,
            folder.work,
            on_terminal=self.page.on_terminal,
            fork=self.fork and self.fork.start,
            seconds_to_import=self.fork.seconds_to_import if self.fork else 0.0,
        )
        return interpreters, PageFiles(settings, folder.work, folder.home), programs


class _ServerLogs:
    """This class follows what the lent servers have seen, so that each command is charged to its block."""

    def __init__(self, attempt: Attempt) -> None:
        self._leases = attempt.leases
        self._seen = dict.fromkeys(attempt.leases, Evidence())

    def take_news(self) -> tuple[list[Fault], set[str]]:
        """Return the refusals since the last call, and the names of the services that were contacted."""
        refusals: list[Fault] = []
        contacted = set()
        for name, lease in self._leases.items():
            before, now = self._seen[name], lease.so_far()
            self._seen[name] = now
            # The list does not only grow, since a refusal is withdrawn when a driver recovers from it.
            refusals += (Counter(now.faults) - Counter(before.faults)).elements()
            if (len(now.commands), now.contact) != (len(before.commands), before.contact):
                contacted.add(name)
        return refusals, contacted


def _finish(
    interpreters: PageInterpreters, runs: Sequence[tuple[Job, Ran]]
) -> list[tuple[Job, list[Observation]]]:
    """End the page, and return all that was observed of each block that ran."""
    last_jobs = {job.language: job for job, _ in runs}
    for language, error in interpreters.finish().items():
        if language in last_jobs:
            interpreters.aftermath_of(last_jobs[language]).errors.append(error)
    # A block runs once in each of its groups, and must pass in all.
    observed: dict[int, tuple[Job, list[Observation]]] = {}
    for job, run in runs:
        kept = _without_uncompared_output(job.block, run)
        _, observations = observed.setdefault(job.index, (job, []))
        observations += interpreters.aftermath_of(job).complete(kept)
    return list(observed.values())


def _without_uncompared_output(block: Block, run: Ran) -> Ran:
    """Drop the output that no verdict depends on. Records are shared, and output may be large or private."""
    if block.shown_output or not any(
        exchange.reply.stdout or exchange.reply.stderr for exchange in run.exchanges
    ):
        return run
    exchanges = []
    for exchange in run.exchanges:
        step, reply = exchange.step, exchange.reply
        if not (step.shown or reply.error or reply.inner_error):
            reply = attrs.evolve(reply, stdout=reply.stdout if step.is_doctest else "", stderr="")
        exchanges.append(Exchange(step, reply))
    return attrs.evolve(run, exchanges=tuple(exchanges))
