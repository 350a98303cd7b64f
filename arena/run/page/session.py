"""This module sends a page's blocks to their interpreters, one step at a time."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import attrs

from arena.errors import describe
from arena.judge.findings import label
from arena.judge.mismatches import has_unexpected_error
from arena.judge.observations import Error, Exchange, Ran, Reply, Step
from arena.judge.runs import first_line
from arena.process import clock, scaled
from arena.run.page.interpreter import Interpreter, Spawn
from arena.run.page.late import Aftermath
from arena.run.page.planning import Job, make_runner
from arena.run.page.protocol import Settings, support_of

_SECONDS_TO_START = 60
_SECONDS_TO_FINISH = 5
"""The threads and timers that a page leaves behind may go on for this many seconds."""


class PreambleFailed(Exception):
    def __init__(self, language: str, reply: Reply) -> None:
        error = reply.error or Error("exit", "exited")
        super().__init__(f"the {language} preamble failed: {first_line(error.message)}")
        self.output = reply.stdout + reply.stderr + error.trace


class PageInterpreters:
    """A page has one interpreter for each language. It starts when a block needs it, and again if it ends."""

    def __init__(
        self,
        settings: Settings,
        spawn: Spawn,
        folder: Path,
        *,
        on_terminal: bool = False,
        fork: Callable[[], Interpreter] | None = None,
        seconds_to_import: float = 0.0,
    ) -> None:
        """Take the first interpreter from `fork`, if that is given. The owner of `fork` closes that one.

        The imports before the fork took `seconds_to_import`. That counts against the first block's deadline.
        """
        self._fork = fork
        self._seconds_to_import = seconds_to_import
        self._borrowed: Interpreter | None = None
        self._on_terminal = on_terminal
        self._settings = settings
        self._spawn = spawn
        self._folder = folder
        self._interpreters: dict[str, Interpreter] = {}
        self._restarted: set[str] = set()
        self._entered: dict[str, tuple[Interpreter, str]] = {}
        self._runner_for = functools.cache(lambda language: make_runner(language, settings))
        self._aftermaths: dict[str, Aftermath] = defaultdict(Aftermath)

    def close(self) -> None:
        for interpreter in self._interpreters.values():
            if interpreter is not self._borrowed:
                interpreter.close()

    def start(self, language: str) -> bool:
        """Start a language's interpreter unless it is running, and return whether it had to be started.

        Raises PreambleFailed, after which the interpreter may still be usable.
        """
        if language in self._interpreters and self._interpreters[language].alive:
            return False
        if language in self._interpreters:
            self._restarted.add(language)
        runner = self._runner_for(language)
        token = os.urandom(8).hex()
        support = support_of(language)
        terminal = self._on_terminal and support.tries_terminal
        try:
            if self._fork and not self._borrowed:
                interpreter = self._borrowed = self._fork()
            else:
                interpreter = Interpreter(self._spawn, runner.command(token), token, terminal=terminal)
        except OSError as error:
            reply = Reply(error=Error("exit", f"could not start {describe(error)}"))
            raise PreambleFailed(language, reply) from None
        self._interpreters[language] = interpreter
        preamble = Step(code=self._settings.preamble.get(language, ""))
        # Even an empty preamble shows that a new interpreter works, and keeps its start-up out of a block's
        # deadline.
        if interpreter is self._borrowed and not preamble.code:
            return True
        allowed = scaled(max(self._settings.deadline, _SECONDS_TO_START))
        reply = interpreter.ask(runner.request(preamble, "<preamble>"), clock.now() + allowed, allowed)
        reply = support.read_reply(preamble, reply)
        if reply.error or not interpreter.alive:
            raise PreambleFailed(language, reply)
        return True

    def run(self, job: Job) -> Ran:
        """Run a block's steps. Only a `>>>` session goes on after an error that the page does not expect."""
        runner = self._runner_for(job.language)
        interpreter = self._interpreters.get(job.language)
        if not (interpreter and interpreter.alive):
            return Ran((Exchange(job.steps[0], Reply(error=Error("exit", "its interpreter has ended"))),))
        allowed = scaled(self._settings.deadline)
        until = clock.now() + allowed - self._seconds_to_import
        self._seconds_to_import = 0.0
        read_reply = support_of(job.language).read_reply
        exchanges = []
        for step in job.steps:
            reply = interpreter.ask(runner.request(step, label(job.index)), until, allowed)
            reply = read_reply(step, self._take_late_reports(reply))
            was_stopped = reply.error is not None and reply.error.kind == "stopped"
            if reply.error:
                reply = attrs.evolve(reply, error=self._place(reply.error, label(job.index)))
            exchanges.append(Exchange(step, reply))
            if was_stopped or not interpreter.alive or not _may_go_on(job, step, reply):
                break
        ended_early = len(exchanges) < len(job.steps)
        if job.block.shown_output and not exchanges[-1].reply.error:
            exchanges[-1] = self._with_late_output(job, exchanges[-1])
        omission = job.omission or ("it ended early" if ended_early else "")
        return Ran(tuple(exchanges), omission=omission, after_restart=job.language in self._restarted)

    def ask(self, language: str, code: str) -> Reply:
        """Run some of the arena's own code. Raises PreambleFailed if the interpreter fails to start."""
        self.start(language)
        request = self._runner_for(language).request(Step(code=code), "<preamble>")
        allowed = scaled(self._settings.deadline)
        reply = self._interpreters[language].ask(request, clock.now() + allowed, allowed)
        return self._take_late_reports(reply)

    def enter_namespace(self, job: Job, code: str) -> Error | None:
        """Run the code that gives a block its namespace, unless the interpreter is still in that one."""
        self.start(job.language)
        entered = (self._interpreters[job.language], code)
        error = None
        if self._entered.pop(job.language, None) != entered:
            error = self.ask(job.language, code).error
        # Entering also sets `__name__`, so it is repeated after a block that may have changed that.
        if not error and "__name__" not in job.block.text:
            self._entered[job.language] = entered
        return error

    def finish(self) -> dict[str, Error]:
        """End the page. Return, by language, the errors that cannot be attributed to any block."""
        errors = {}
        for language in self._interpreters:
            error = self._wait_for(language, "").error
            if error:
                errors[language] = self._place(error, "")
        return errors

    def aftermath_of(self, job: Job) -> Aftermath:
        """Return what has been reported of a block apart from the replies to its steps."""
        return self._aftermaths[label(job.index)]

    def _with_late_output(self, job: Job, last: Exchange) -> Exchange:
        """Add what a block's threads and timers print, since the page shows the output of a whole program."""
        later = self._wait_for(job.language, label(job.index))
        reply = attrs.evolve(
            last.reply,
            stdout=last.reply.stdout + later.stdout,
            stderr=last.reply.stderr + later.stderr,
            error=later.error and self._place(later.error, label(job.index)),
        )
        return Exchange(last.step, reply)

    def _wait_for(self, language: str, name: str) -> Reply:
        """Wait for the work that the named block began, or for that of the whole page if `name` is empty."""
        finish = support_of(language).finish
        interpreter = self._interpreters[language]
        if not (finish and interpreter.alive):
            return Reply()
        patience = scaled(_SECONDS_TO_FINISH)
        allowed = patience + scaled(self._settings.deadline)
        reply = interpreter.ask(finish(name, patience), clock.now() + allowed, allowed)
        return self._take_late_reports(reply)

    def _take_late_reports(self, reply: Reply) -> Reply:
        """Move a reply's late reports to the aftermaths of the blocks that they are about."""
        for report in reply.late:
            if report.error:
                report = attrs.evolve(report, error=self._place(report.error, report.block))
            self._aftermaths[report.block].add(report)
        return attrs.evolve(reply, late=()) if reply.late else reply

    def _place(self, error: Error, name: str) -> Error:
        """Return `error` with the named block's line from its trace, and no random directory name."""
        numbers = re.findall(rf'{name}(?:", line |:)(\d+)', error.trace) if name else []
        if "most recent call last" in error.trace:
            numbers.reverse()
        return attrs.evolve(
            error,
            message=error.message.replace(f"{self._folder}/", ""),
            trace=error.trace.replace(f"{self._folder}/", ""),
            line=int(numbers[0]) - 1 if numbers else None,
        )


def _may_go_on(job: Job, step: Step, reply: Reply) -> bool:
    """Return whether the next step runs. As in doctest, a session goes on after an exception."""
    if step.is_doctest or (job.block.fails and job.block.has_prompts):
        return True
    return not has_unexpected_error(step, reply)
