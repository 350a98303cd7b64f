"""A run as lines of text."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from arena.nodes import Run
from arena.report.model import Report
from arena.result import Status

_WORDS = {Status.PASSED: "PASS", Status.FAILED: "FAIL", Status.KNOWN: "KNOWN", Status.NOT_RUN: "NOT-RUN"}
_OUTPUT_LINES = 20


class Console:
    """Told of a run as it goes. `started` is called from worker threads, the others from the main one."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._selected: set[str] = set()

    def begin(self, run: Run, selected: Sequence[str]) -> None:
        self._run = run
        self._selected = set(selected)

    def waiting(self, worktree: str) -> None:
        print(f"waiting for another arena that is using worktree {worktree}", file=sys.stderr, flush=True)

    def started(self, name: str) -> None:
        """A node has begun to execute."""

    def settled(self, name: str) -> None:
        if name in self._selected:
            result = self._run.results[name]
            time = "cached" if result.cached else f"{result.seconds:.2f} s"
            cause = f"{result.code}: " if result.code else ""
            line = f"{_WORDS[result.status]} {name.removeprefix('arena:')}  ({time})  {cause}{result.reason}"
            print(line.rstrip(), file=self._stream, flush=not result.cached)

    def finish(self, report: Report) -> None:
        selected = [entry for entry in report.entries if entry.selected]
        for entry in selected:
            if entry.result.status is Status.FAILED and entry.result.output:
                lines = entry.result.output.splitlines()[-_OUTPUT_LINES:]
                print(f"\n{entry.name}:", *lines, sep="\n    ", file=self._stream)
        for line in report.warnings:
            print(f"warning: {line}", file=sys.stderr)
        for line in (*report.notes, *report.problems):
            print(line, file=self._stream)
        counts = Counter(entry.result.status for entry in selected)
        summary = ", ".join(f"{counts[status]} {status}" for status in Status)
        print(f"{summary} in {report.seconds:.2f} s", file=self._stream, flush=True)
