"""This module prints a run's results for the person who waits for the run, or who reads its log.

Explained as `console`: How the console orders and cuts what it prints.

Each page and artifact gets a line as it finishes, in a pipe too. Then every format gives each cause once, in
this order:

- Likely bugs: syntax errors, unknown members, stale output and changed exceptions. None is ever left out.
- Artifacts and checks that failed.
- Other errors of blocks. Blocks that raise the same exception share one entry.
- Each missing name, module, table or file, with its count and the line to add.

A blocked block is listed under the failure that blocks it, and so are the later failures of a session that
raised. After ten entries of the last two kinds, the code and details are left out, unless you pass
`--verbose`.

- Long output and long lists are cut. `--verbose` cuts nothing, and also lists accepted findings and the
  `syntax`, `drift` and `coverage` tasks that passed.
- `arena explain CODE` says what a code such as `nonzero-exit` means, and how to fix it.
- A `note` is trouble with the machine, such as a store that is down. It is printed on stderr, and fails
  nothing.
- A terminal shows the running tasks below the results. A log, or `TERM=dumb`, names them after each 30
  seconds of silence.
- `NO_COLOR` turns colour off. With `--json`, the console moves to stderr.
- Control characters in an example's output are spelt out (`\\x1b`), here and in every other format.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from arena.report.accounts import INDENT, Narrator, coloured, plain
from arena.report.causes import Causes, find_causes, speaks_for_itself
from arena.report.excerpts import SCREEN, UNLIMITED
from arena.report.model import Entry, Report
from arena.report.progress import LiveProgress, LogProgress
from arena.report.wording import describe_finding, group_not_run, suggest_next_steps, summarize
from arena.result import Status
from arena.text import escape_github_commands, one_line, printable

_WIDEST_NAME = 40


class Console:
    """A console prints each result as it comes, and then each cause, the summary and the next step.

    `started` is called from worker threads, and the other methods from the main one.
    """

    def __init__(
        self,
        stream: TextIO,
        *,
        verbose: bool = False,
        shared: bool = False,
        is_old: Callable[[Entry], bool] = lambda entry: False,
    ) -> None:
        """Set up a console that prints to `stream`.

        `shared` says that something else prints to the terminal too, so nothing may be redrawn. `is_old`
        picks the results that the reader has seen before, which then get no line.
        """
        self.stream = stream
        is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._may_redraw = is_terminal and not shared
        self._paint = coloured if is_terminal and not os.environ.get("NO_COLOR") else plain
        self._verbose = verbose
        self._narrator = Narrator(UNLIMITED if verbose else SCREEN, self._paint)
        self._is_old = is_old
        self._progress = LogProgress(stream)
        self._may_prompt = False
        self._finished: set[str] = set()
        self._has_printed = False
        self._width = 0

    @classmethod
    def for_progress_only(cls) -> "Console":
        """Return a console that shows on stderr that a run is alive, and prints no result."""
        return cls(sys.stderr, is_old=lambda entry: True)

    def begin(self, selected: Sequence[Entry], *, may_prompt: bool = False) -> None:
        """Prepare for the selected tasks. With `may_prompt`, a task may ask the user a question."""
        self._width = _column_width(entry.label for entry in selected if not entry.is_static_check)
        self._may_prompt = may_prompt
        if self._may_redraw and not may_prompt:
            self._progress = LiveProgress(self.stream, self._paint, len(selected))

    def waiting(self, worktree: str) -> None:
        print(f"waiting for another arena that is using worktree {worktree}", file=sys.stderr, flush=True)

    def started(self, name: str) -> None:
        """Note that a task has begun to run programs."""
        if self._may_prompt:
            # The prompt of --keep does not say which task's server it holds, so name the task first.
            self._print([self._paint(one_line(f"starting {name}"), "faint")])
        else:
            self._progress.started(name)

    def finished(self, entry: Entry, *, is_stopped: bool = False) -> None:
        """Print a finished task's line.

        A task that `is_stopped` by shared set-up gets no line, since it is listed under the failed step.
        """
        self._progress.finished(entry.name, is_selected=entry.selected)
        self._finished.add(entry.name)
        if self._needs_a_line(entry) and not is_stopped:
            self._print([self._narrator.result_line(entry, self._width)], flush=not entry.result.cached)

    def close(self) -> None:
        """Note that no task is running any more, however the run ended."""
        self._progress.end()

    def finish(self, report: Report) -> None:
        self.close()
        self._print(self._format_remaining_results(report))
        causes = find_causes(report)
        paragraphs = [lines for lines in self._format_paragraphs(report, causes) if lines]
        for lines in paragraphs:
            self._print(["", *lines] if self._has_printed else lines)
        if paragraphs:
            self._print([""])
        self._print(map(printable, report.notes))
        for trouble in report.troubles:
            self.note(describe_finding(trouble))
        self._print(self._format_conclusion(report, causes))

    def note(self, text: str) -> None:
        print(escape_github_commands(f"note: {one_line(text)}"), file=sys.stderr, flush=True)

    def _needs_a_line(self, entry: Entry) -> bool:
        if not entry.selected or entry.result.status is Status.NOT_RUN or self._is_old(entry):
            return False
        return self._verbose or speaks_for_itself(entry)

    def _format_remaining_results(self, report: Report) -> Iterator[str]:
        """Yield lines for the passes not printed yet, as after a merge, and for tasks that did not run."""
        unseen = [entry for entry in report.selected if entry.name not in self._finished]
        unseen = [entry for entry in unseen if entry.result.good and self._needs_a_line(entry)]
        width = _column_width(entry.label for entry in unseen)
        for entry in unseen:
            yield self._narrator.result_line(entry, width)
        for reason, entries in group_not_run(report).items():
            yield from self._narrator.not_run(reason, entries)

    def _format_paragraphs(self, report: Report, causes: Causes) -> Iterator[list[str]]:
        narrator = self._narrator
        for bug in causes.likely_bugs:
            yield narrator.block_failure(report, bug)
        for failure in causes.tasks:
            yield narrator.task_failure(failure)
        yield from narrator.block_failures(report, causes.other_errors)
        yield from narrator.block_failures(report, causes.needs_setup)
        yield list(narrator.findings(causes.warnings, indent=INDENT))
        if self._verbose:
            yield [f"known: {describe_finding(finding)}" for finding in report.accepted]
        else:
            yield narrator.accepted(report.accepted)

    def _format_conclusion(self, report: Report, causes: Causes) -> Iterator[str]:
        for problem in report.problems:
            yield f"{self._paint('FAIL', Status.FAILED)} {printable(problem)}"
        yield self._paint(summarize(report), Status.PASSED if report.ok else Status.FAILED)
        steps = suggest_next_steps(report, causes)
        width = _column_width(step.command for step in steps)
        for number, step in enumerate(steps):
            command = self._paint(one_line(step.command).ljust(width), "strong")
            label = "Next:" if number == 0 else "  or:"
            yield f"{label} {command}  {step.effect}"

    def _print(self, lines: Iterable[str], *, flush: bool = True) -> None:
        text = "".join(f"{line}\n" for line in lines)
        self._has_printed = self._has_printed or bool(text)
        self._progress.write(text, flush=flush)


def _column_width(texts: Iterable[str]) -> int:
    """Return the column width that aligns the texts, ignoring any that is longer than `_WIDEST_NAME`."""
    return max((len(text) for text in texts if len(text) <= _WIDEST_NAME), default=0)
