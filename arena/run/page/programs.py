"""This module compiles a page's blocks inside its lend, and runs the resulting programs."""

import functools
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.judge.findings import label
from arena.judge.observations import (
    Claim,
    Compiled,
    Error,
    Exchange,
    Observation,
    Ran,
    Reply,
    Step,
    Unchecked,
)
from arena.language import all_languages, load
from arena.process import OUTPUT_LIMIT, Ending, Finished, run, scaled
from arena.run.compiling.batch import CheckedBlock, check_blocks
from arena.run.compiling.model import BlockCode, Unit, Workshop
from arena.run.lend import Attempt
from arena.run.page.planning import Job
from arena.run.page.pool import count_cores
from arena.run.page.protocol import Settings

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Prepare = Callable[[Sequence[str], Path], tuple[list[str], dict[str, str]]]
"""Such a function gives the argv and the environment with which a page starts a command in a directory."""
_SECONDS_TO_COMPILE = 900
_TAIL_OF_A_FLOOD = 2**12


@attrs.frozen
class PagePrograms:
    """This class starts compilers and compiled blocks, in one attempt of a page's lend."""

    settings: Settings
    attempt: Attempt
    prepare: Prepare
    folder: Path
    """This is the page's working directory."""

    def compile(self, jobs: Sequence[Job]) -> dict[int, CheckedBlock]:
        """Compile the jobs that ask for it, in one batch for each language. Return the results by index."""
        by_language = defaultdict(list)
        for job in jobs:
            if job.compiles:
                code = self.settings.replaced(job.block.text)
                by_language[job.language].append(
                    BlockCode(job.index, code, job.block.options, bool(job.file))
                )
        checked: dict[int, CheckedBlock] = {}
        for name, blocks in by_language.items():
            workshop = Workshop(
                worktree=self.settings.worktree,
                manifest=self.settings.manifests[name],
                directory=self.attempt.root.path / "compiled" / name,
                cache=self.attempt.example.caches or self.attempt.root.path / "cache",
                preamble=self.settings.preamble.get(name, ""),
                blocks=blocks,
                environment=self.attempt.env,
                execute=self._run_tools,
            )
            workshop.directory.mkdir(parents=True)
            checked |= check_blocks(load(all_languages()[name].compiler), workshop)
        return checked

    def run(self, checked: CheckedBlock) -> Ran:
        """Run the program that a block was compiled to."""
        unit = checked.unit
        assert unit
        finished = self._make_call(checked.command, self.folder, {}, self.settings.deadline)()
        stdout = finished.stdout.decode(errors="replace")
        stderr = _with_block_lines(finished.stderr.decode(errors="replace"), unit)
        stderr = stderr.replace(f"{self.folder}/", "")
        error = _find_error(finished, stderr, unit)
        if error and error.kind == "stopped":
            stdout = stdout[-_TAIL_OF_A_FLOOD:]
            stderr = stderr[-_TAIL_OF_A_FLOOD:]
        elif unit.must_panic and not error:
            error = Error("exit", "it is marked `should_panic`, and did not panic")
        elif unit.must_panic and finished.ending is Ending.EXITED:
            error = None
            stderr = ""
        reply = Reply(stdout=stdout, stderr=stderr, error=error)
        if unit.claimed_output and not error:
            line, shown = unit.claimed_output
            claim = Claim(line=line, shown=shown, actual=stdout.strip(), holds=None, is_literal=False)
            reply = attrs.evolve(reply, claims=(claim,))
        return Ran((Exchange(Step(code=unit.block.text), reply),))

    def _run_tools(
        self, commands: Sequence[Sequence[str]], cwd: Path, variables: Mapping[str, str]
    ) -> list[Finished]:
        calls = [self._make_call(command, cwd, variables, _SECONDS_TO_COMPILE) for command in commands]
        if len(calls) == 1:
            return [calls[0]()]
        return list(_compiling_threads().map(operator.call, calls))

    def _make_call(
        self, command: Sequence[str], cwd: Path, variables: Mapping[str, str], seconds: float
    ) -> Callable[[], Finished]:
        """Return a function that runs `command`. Any thread may call that function."""
        argv, env = self.prepare(command, cwd)
        env |= {"PWD": str(cwd), **variables}
        keeper = self.attempt.root.keeper
        return functools.partial(run, argv, cwd=cwd, env=env, keeper=keeper, deadline=scaled(seconds))


@functools.cache
def _compiling_threads() -> "ThreadPoolExecutor":
    """Return the threads that all pages share, so that more pages do not start more compilers at once."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(2 * count_cores())


def with_diagnostic(checked: CheckedBlock, observations: Sequence[Observation]) -> list[Observation]:
    """Return the compiler's diagnostic on a block, followed by what was seen of its run.

    A session runs even a block that is known to lack something, because later blocks may need what it
    declares. If such a block raises, its run is left out, since the error says nothing new.
    """
    diagnostic = checked.diagnostic
    lacks_something = isinstance(diagnostic, Unchecked) or (
        isinstance(diagnostic, Compiled) and diagnostic.reason
    )
    kept = []
    for observation in observations:
        raised = isinstance(observation, Ran) and any(step.reply.error for step in observation.exchanges)
        if not (raised and lacks_something):
            kept.append(_with_claims_settled(observation, checked.settled_lines))
    return [diagnostic, *kept]


def _with_claims_settled(observation: Observation, lines: Sequence[int]) -> Observation:
    """Mark the claims on `lines` as true. They announce compile-time errors, which no run raises."""
    if not lines or not isinstance(observation, Ran):
        return observation
    exchanges = []
    for exchange in observation.exchanges:
        claims = []
        for claim in exchange.reply.claims:
            claims.append(attrs.evolve(claim, holds=True) if claim.line in lines else claim)
        exchanges.append(Exchange(exchange.step, attrs.evolve(exchange.reply, claims=tuple(claims))))
    return attrs.evolve(observation, exchanges=tuple(exchanges))


def _find_error(finished: Finished, stderr: str, unit: Unit) -> Error | None:
    uncaught = re.search(unit.uncaught_error, stderr, re.MULTILINE)
    if finished.ok and not (uncaught and unit.survives_uncaught_error):
        return None
    if finished.ending is Ending.OUTPUT_LIMIT:
        return Error("stopped", f"printed more than {OUTPUT_LIMIT // 2**20} MiB")
    if finished.ending is Ending.DEADLINE:
        return Error("stopped", finished.problem)
    error = Error("exit", finished.problem)
    innermost = re.search(rf"{label(unit.block.index)}:(\d+)", stderr)
    if innermost:
        error = attrs.evolve(error, line=int(innermost[1]) - 1)
    if uncaught:
        error = attrs.evolve(error, kind="exception", message=uncaught[1])
    return error


def _with_block_lines(stderr: str, unit: Unit) -> str:
    """Replace each reference to a line of the unit's file with the block's label and line."""

    def relabel(found: re.Match[str]) -> str:
        origin = unit.listing.origin(int(found[1]))
        return (
            f"{label(unit.block.index)}:{origin + 1}"
            if isinstance(origin, int)
            else f"<{origin.name.lower()}>"
        )

    return re.sub(
        rf"(?<![\w./-])[\w./-]*?\b{re.escape(unit.path.name)}:(?:line )?(\d+)(?::\d+)?", relabel, stderr
    )
