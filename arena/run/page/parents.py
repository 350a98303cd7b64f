"""This module runs a page in a fork of an interpreter that has already made the page's first imports.

Such a parent lives in a lend of its own, isolated and traced, and serves one page at a time. It is used again
only after a page that has left nothing behind, so that each page finds what a new lend would give it.
"""

import contextlib
import errno
import json
import os
import time
from collections.abc import Hashable

import attrs

from arena.access import Accesses
from arena.judge.observations import Reply, Step
from arena.process import clock, scaled
from arena.result import Result
from arena.run.lend import run_and_judge, running
from arena.run.page.folder import PageFolder
from arena.run.page.interpreter import Interpreter
from arena.run.page.openings import Openings, opening_of
from arena.run.page.planning import make_runner
from arena.run.page.pool import Pool
from arena.run.page.runner import Fork, PageRun, PageRunner
from arena.run.page.staleness import is_stale
from arena.run.secrets import Masker
from arena.run.services import CannotLend, named
from arena.run.tracing.scope import Scope, accesses_of, conclude_lend

_SECONDS_TO_ANSWER = 60


def lend_forked(
    pool: "Pool[Parent]", openings: Openings, runner: PageRunner, scope: Scope, setup: Hashable
) -> Result | None:
    """Run a page's jobs in a fork, or return None if they need a lend of their own.

    Pages share a parent only if `setup`, which stands for what has run before them, is equal too.
    """
    if not _may_fork(runner):
        return None
    page = runner.page
    opening = opening_of(runner.jobs[0], page.settings)
    if opening is None:
        return None
    language, *statements = openings.shared_part(opening)
    code = "".join(statements)
    key = (language, code, scope.trace, setup, _surroundings(page))
    while True:
        parent = pool.take(key, lambda: _start_parent(page, language, code, scope))
        if parent is None:
            return None
        is_reusable = False
        try:
            if parent.is_outdated(pool.last_run_ended, parent.accesses):
                continue
            result = parent.run(runner, scope)
            if result and parent.is_outdated(pool.last_run_ended, result.reads):
                return None
            is_reusable = parent.end_page()
            return result and attrs.evolve(result, reads=parent.complete(result.reads))
        finally:
            pool.give_back(key, parent, is_reusable=is_reusable)


def _surroundings(page: PageRun) -> Hashable:
    """Return the parts of a page's set-up that could make an import behave differently on another page."""
    example, settings = page.example, page.settings
    environment = (tuple(example.env.items()), tuple((example.base_env or {}).items()))
    return example.worktree, environment, settings.python, tuple(settings.preamble.items()), settings.deadline


def _may_fork(runner: PageRunner) -> bool:
    """Return whether the page may run in a fork.

    The page must have a sandbox and no server. Its code must be in one language, and must start before any
    block that becomes a file.
    """
    page, first = runner.page, runner.jobs[0]
    if not page.example.isolate or page.example.base_env is None or page.files or page.afresh:
        return False
    if [service.name for service in named(page.example.service)] != ["none"] or first.file or not first.steps:
        return False
    return all(job.only_writes or (job.steps and job.language == first.language) for job in runner.jobs)


def _start_parent(page: PageRun, language: str, code: str, scope: Scope) -> "Parent | None":
    # If this fails, the page gets a lend of its own, which reports what went wrong.
    with contextlib.suppress(CannotLend, OSError), contextlib.ExitStack() as cleanup:
        parent = Parent(page, language, scope, cleanup)
        if parent.preload(code):
            parent.cleanup = cleanup.pop_all()
            return parent
    return None


class Parent:
    """A parent is a worker that waits in its own lend, and forks once for each page."""

    def __init__(self, page: PageRun, language: str, scope: Scope, cleanup: contextlib.ExitStack) -> None:
        """Start a lend, and a worker in it. `cleanup` ends both."""
        self.cleanup = cleanup
        self._started = time.time_ns()
        self._scope = scope
        self._deadline = page.settings.deadline
        self._observer = scope.make_observer(page.example.cwd, page.example.env)
        cleanup.callback(self._observer.close)
        self._attempt = cleanup.enter_context(running(page.example, self._observer))
        if not self._attempt.root.sandbox.is_untouched():
            raise CannotLend("this sandbox cannot tell what a page has left behind")
        self._folder = PageFolder(self._attempt)
        self._runner = make_runner(language, page.settings)
        token = os.urandom(8).hex()
        self._worker = Interpreter(self._folder.spawn, self._runner.command(token), token)
        cleanup.callback(self._worker.close)
        self._has_fork = False
        self._seconds_to_import = 0.0
        self.accesses: Accesses | None = None
        """These are the accesses of the parent's imports, or None if they were not traced."""

    def close(self) -> None:
        self.cleanup.close()

    def preload(self, code: str) -> bool:
        """Run `code`. Return whether that did nothing but load modules, and the worker can then be forked."""
        if not self._is_quiet(self._ask_fork("prepare")):
            return False
        self._processes = self._attempt.root.keeper.descendants()
        request = self._runner.request(Step(code=code), "<preamble>")
        started = clock.now()
        if not self._is_quiet(self._ask(request, self._deadline)):
            return False
        self._seconds_to_import = clock.now() - started
        self._observer.collect()
        trace = self._observer.trace
        if trace:
            harmless = ("/dev/", "/proc/", f"{self._attempt.example.caches}/")
            if trace.hindered or trace.refused or not all(path.startswith(harmless) for path in trace.wrote):
                return False
            accesses = self._outside_lend(accesses_of(trace, self._scope, self._observer))
            self.accesses = accesses._replace(earliest=self._started)
        if not self._folder.is_empty():
            return False
        return self._is_quiet(self._ask_fork("check")) and self._tidy()

    def run(self, runner: PageRunner, scope: Scope) -> Result | None:
        """Run a page's jobs in a fork. Return None if tracing may have made them fail."""
        example = runner.page.example
        started = clock.now()
        self._observer.restart()
        runner.fork = Fork(self._folder, self._fork, self._seconds_to_import)
        try:
            result = run_and_judge(attrs.evolve(self._attempt, example=example), runner)
        finally:
            runner.fork = None
        if not result.passed and self._observer.trace and self._observer.trace.hindered:
            return None
        result = conclude_lend(example, Masker(example.secrets).mask_result(result), scope, self._observer)
        return attrs.evolve(result, seconds=clock.now() - started)

    def complete(self, accesses: Accesses | None) -> Accesses | None:
        """Join a fork's own accesses with the parent's. Return None if either was not traced."""
        if accesses is None or self.accesses is None:
            return None
        return self._outside_lend(accesses).after(self.accesses)

    def is_outdated(self, last_run_ended: int, accesses: Accesses | None) -> bool:
        """Return whether this parent is from an earlier run, and a file in `accesses` has changed since."""
        if self._started >= last_run_ended:
            return False
        if accesses is None:
            return True
        example = self._attempt.example
        private = [str(self._attempt.root.path), str(example.caches)]
        return is_stale(accesses, self._started, str(example.worktree), private)

    def end_page(self) -> bool:
        """End the fork. Return whether the lend is now as it was before the fork began."""
        if not (self._has_fork and self._worker.alive and self._is_quiet(self._ask_fork("end"))):
            return False
        self._has_fork = False
        return self._tidy()

    def _tidy(self) -> bool:
        """Empty the page's directory, and return whether nothing else has been left in the lend."""
        root = self._attempt.root
        if set(root.keeper.descendants()) != set(self._processes) or os.listdir(root.path / "tmp"):
            return False
        self._folder.renew()
        return root.sandbox.is_untouched()

    def _outside_lend(self, accesses: Accesses) -> Accesses:
        """Drop the accesses in the lend's private directory, which the next page is going to reuse."""
        return accesses.outside(str(self._attempt.root.path))

    def _fork(self) -> Interpreter:
        reply = self._ask_fork("start")
        if reply.error or not self._worker.alive:
            raise OSError(errno.ECHILD, "a fork of the interpreter")
        self._has_fork = True
        return self._worker

    def _ask_fork(self, stage: str) -> Reply:
        return self._ask(json.dumps({"fork": stage}).encode() + b"\n", _SECONDS_TO_ANSWER)

    def _ask(self, request: bytes, seconds: float) -> Reply:
        allowed = scaled(seconds)
        return self._worker.ask(request, clock.now() + allowed, allowed)

    def _is_quiet(self, reply: Reply) -> bool:
        return self._worker.alive and reply == Reply()
