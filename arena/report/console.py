"""A run, told to the person who waits for it or reads its log."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from arena.engine.node import CachePolicy, NodeId
from arena.report.model import Entry, Report, entry_of, failures, label
from arena.report.wording import (
    INDENT,
    SCREEN,
    Paint,
    block_summary,
    coloured,
    described,
    failure_lines,
    finding_lines,
    not_run_by_cause,
    not_run_lines,
    plain,
    result_line,
    summary,
)
from arena.result import Finding, Result, Severity, Status
from arena.targets.session import Session
from arena.targets.work import artifact_of
from arena.text import escape_github_commands, listed, one_line, printable

_WIDEST_NAME = 40
_FAILURES_RECALLED = 8
_SECONDS_A_FRAME = 0.1
_BAR = 20
_ERASE = "\r\x1b[J"
# A line that wrapped would make the cursor return to the wrong line.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class Console:
    """Told of a run as it goes. `started` is called from worker threads, the others from the main one.

    A terminal gets live progress, and the results at the end. Any other stream gets each result as it comes,
    and so does a terminal that is `shared` with something else that prints.
    """

    def __init__(
        self, stream: TextIO, *, shared: bool = False, is_old: Callable[[NodeId, Result], bool] | None = None
    ) -> None:
        """`is_old` picks the results that the reader has seen before, which then get no line."""
        self._is_old = is_old
        self.stream = stream
        is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._may_redraw = is_terminal and not shared
        self._paint = coloured if is_terminal and not os.environ.get("NO_COLOR") else plain
        self._session: Session | None = None
        self._live: Live | None = None
        self._selected: set[NodeId] = set()
        self._told: set[NodeId] = set()
        self._told_findings: set[Finding] = set()
        self._width = 0

    def begin(self, session: Session, selected: Sequence[NodeId]) -> None:
        self._session = session
        self._selected = set(selected)
        self._width = _width(selected)
        if self._may_redraw and session.options.keep is None:
            self._live = Live(self.stream, self._paint, len(self._selected))

    def waiting(self, worktree: str) -> None:
        print(f"waiting for another arena that is using worktree {worktree}", file=sys.stderr, flush=True)

    def started(self, name: NodeId) -> None:
        """A node has begun to execute. Those that start no program, as in a no-op run, go unmentioned."""
        assert self._session
        node = self._session.nodes[name]
        if self._live and (node.runs_code or node.cache is CachePolicy.LOCAL):
            self._live.started(name)
        elif self._session.options.keep and node.runs_code:
            # The prompt of --keep does not say whose server it holds.
            self._say(self._paint(one_line(f"starting {name}"), "faint"), flush=True)

    def settled(self, name: NodeId) -> None:
        assert self._session
        result, is_selected = self._session.results[name], name in self._selected
        if is_selected and self._is_old and self._is_old(name, result):
            self._told.add(name)
        if self._live:
            failed = is_selected and result.status is Status.FAILED
            self._live.settled(name, counts=is_selected, failed_as=label(name) if failed else "")
        elif (
            is_selected
            and name not in self._told
            and result.status is not Status.NOT_RUN
            and not self._shares_its_cause(result)
        ):
            self._told.add(name)
            entry, results = entry_of(self._session, name), self._session.results
            findings = (
                found for each in (name, *entry.parts) if each in results for found in results[each].findings
            )
            self._say(
                *self._result(entry, findings if result.good else (), self._width), flush=not result.cached
            )

    def end(self) -> None:
        """No node is running any more, however the run ended."""
        if self._live:
            self._live.end()

    def finish(self, report: Report, session: Session | None = None) -> None:
        """`session` is for a report that this console did not see begin."""
        self.end()
        self._say(*self._results(report, session or self._session), *map(printable, report.notes), flush=True)
        for note in report.all_findings(Severity.NOTE):
            self.note(described(note))
        problems = [f"{self._paint('FAIL', Status.FAILED)} {printable(each)}" for each in report.problems]
        verdict = self._paint(summary(report), Status.PASSED if report.ok else Status.FAILED)
        blocks = [] if report.blocks is None else [block_summary(report.blocks)]
        self._say(*problems, verdict, *blocks, flush=True)

    def note(self, text: str) -> None:
        print(escape_github_commands(f"note: {one_line(text)}"), file=sys.stderr, flush=True)

    def _results(self, report: Report, session: Session | None) -> Iterator[str]:
        found = [] if report.ok else failures(report, session)
        if found and self._told:
            yield ""
        for failure in found:
            self._told_findings.update(failure.root.result.findings)
            yield from failure_lines(failure, self._paint)
            yield ""
        untold = [entry for entry in report.selected if entry.result.good and entry.name not in self._told]
        width = _width(entry.name for entry in untold)
        for entry in untold:
            yield from self._result(entry, report.findings_of(entry), width)
        for why, entries in not_run_by_cause(report).items():
            yield from not_run_lines(why, entries, self._paint)
        yield from self._findings([*report.warnings, *report.accepted])
        if found and untold:
            # Their accounts may have scrolled away.
            names = dict.fromkeys(failure.subject.label for failure in found)
            yield one_line(f"failed, as told above: {listed(list(names), _FAILURES_RECALLED)}")

    def _result(self, entry: Entry, findings: Iterable[Finding], width: int) -> list[str]:
        return [result_line(entry, width, self._paint), *(INDENT + line for line in self._findings(findings))]

    def _findings(self, findings: Iterable[Finding]) -> Iterable[str]:
        """Those that have not been told yet."""
        untold = [finding for finding in dict.fromkeys(findings) if finding not in self._told_findings]
        self._told_findings.update(untold)
        return finding_lines(untold, self._paint, SCREEN) if untold else ()

    def _shares_its_cause(self, result: Result) -> bool:
        """Whether shared set-up stopped it. All that such a step stopped are told together."""
        assert self._session
        cause = self._session.nodes.get(result.facts.get("cause", ""))
        return cause is not None and artifact_of(cause) is None

    def _say(self, *lines: str, flush: bool) -> None:
        self.stream.write(escape_github_commands("".join(f"{line}\n" for line in lines)))
        if flush:
            self.stream.flush()


def _width(names: Iterable[NodeId]) -> int:
    return max((width for name in names if (width := len(label(name))) <= _WIDEST_NAME), default=0)


class Live:
    """Progress on a terminal: a few lines that redraw in place, and are gone when the run ends.

    The cursor rests above the lines and is never hidden, so kill -9 leaves the terminal as it found it.
    """

    def __init__(self, stream: TextIO, paint: Paint, total: int) -> None:
        self._stream = stream
        self._paint = paint
        self._total = total
        self._done = 0
        self._failed: list[str] = []
        self._running: dict[str, float] = {}
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def started(self, name: str) -> None:
        with self._lock:
            self._running[name] = time.monotonic()
            if self._thread is None and not self._ended.is_set():
                self._thread = threading.Thread(target=self._redraw_until_ended, daemon=True)
                self._thread.start()

    def settled(self, name: str, *, counts: bool, failed_as: str = "") -> None:
        with self._lock:
            self._running.pop(name, None)
            self._done += counts
            self._failed += [failed_as] if failed_as else []

    def end(self) -> None:
        with self._lock:
            if self._thread and not self._ended.is_set():
                self._write(_ERASE)
            self._ended.set()

    def _redraw_until_ended(self) -> None:
        while not self._ended.wait(_SECONDS_A_FRAME):
            with self._lock, contextlib.suppress(OSError):
                if not self._ended.is_set():
                    self._draw(os.get_terminal_size(self._stream.fileno()))

    def _draw(self, size: os.terminal_size) -> None:
        # A terminal that tells no size says 0.
        lines = list(self._lines(size.columns or 80))[: max(1, (size.lines or 24) - 2)]
        # Each line is overwritten and then cleared to its end: erasing them all first would flicker.
        frame = "".join(f"\n\r{line}\x1b[K" for line in lines)
        self._write(f"{_NO_WRAP}{frame}\x1b[J{_WRAP}\x1b[{len(lines)}A\r")

    def _lines(self, columns: int) -> Iterator[str]:
        now = time.monotonic()
        filled = _BAR * self._done // max(1, self._total)
        bar = f"[{'=' * filled}{' ' * (_BAR - filled)}]"
        yield f"{bar} {self._done}/{self._total} in {now - self._began:.1f} s"[: columns - 1]
        if self._failed:
            failed = one_line(f"{len(self._failed)} failed: {listed(self._failed, 5)}")
            yield self._paint(failed[: columns - 1], Status.FAILED)
        for name, since in self._running.items():
            yield self._paint(one_line(f"{now - since:6.1f} s  {name}")[: columns - 1], "faint")

    def _write(self, text: str) -> None:
        # A terminal that has gone must not cost the run its report.
        with contextlib.suppress(OSError):
            self._stream.write(text)
            self._stream.flush()
