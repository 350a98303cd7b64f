"""This module finds the touched code that had to run, and applies `concurrency-ok: <reason>` comments."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from arena.gates.races.model import (
    Defect,
    Excuse,
    Execution,
    Frame,
    Function,
    Gap,
    ParsedFile,
    Touched,
    distinct,
)
from arena.regex import Regex

_MARKER = b"concurrency-ok:"
_EXCUSE = Regex(r"(?<![\w-])concurrency-ok:[^\w\n]*?(?P<reason>[`'\"(]?\w.*?)\s*(?:\*/\s*)?$", re.M)
_STARTS_A_COMMENT = (b"#", b"//", b"/*", b"*")
# A data race is undefined behaviour, which no test has on purpose.
_INEXCUSABLE = ("data-race",)
_UNEXERCISED = "unexercised"


class Excuses:
    """This class applies a lane's excuses, and remembers which were needed."""

    def __init__(
        self,
        sources: Mapping[Path, ParsedFile],
        is_test: Callable[[Path], bool],
        parse: Callable[[Path], ParsedFile],
    ) -> None:
        """Keep `parse` to read test files that are not in `sources`: an untouched test may excuse too."""
        self._sources = dict(sources)
        self._is_test = is_test
        self._parse = parse
        self._lines = functools.cache(_lines_of)
        self._has_excuse = functools.cache(lambda file: any(_MARKER in line for line in self._lines(file)))
        self._used: dict[tuple[Path, int], set[str]] = {}
        self._lifted: list[Defect] = []

    @property
    def count(self) -> int:
        return len(distinct(self._lifted))

    def findings(self, touched: Touched) -> Iterator[Defect]:
        """Yield the unexcused lint findings that have a touched line among their places."""
        for finding in self._sources[touched.path].findings:
            excused = self._use(touched.path, finding.accesses[0].line, finding.kind)
            if not any(touched.holds(access.line) for access in finding.accesses):
                continue
            if excused:
                self._lifted.append(finding)
            else:
                yield finding

    def lifts(self, defect: Defect) -> bool:
        """Return whether a test on one of the defect's stacks has an excuse for the defect."""
        if defect.kind in _INEXCUSABLE:
            return False
        for access in defect.accesses:
            if any(self._test_excuses(frame, defect.kind) for frame in access.stack):
                self._lifted.append(defect)
                return True
        return False

    def gaps(self, touched: Touched, execution: Execution, why: str = "") -> Iterator[Gap]:
        """Yield the touched code that had to run and did not.

        Some function of a changed file must run. If none did, the file's gap has `why` as its reason. Each
        function that was edited, or is new and spawns, must run too. So must each touched spawn.
        """
        if not touched.is_changed:
            return
        file = touched.path
        functions = self._sources[file].functions
        missed = [function for function in functions if (file, function.first) not in execution.entered]
        owed = [function for function in missed if not self._use(file, function.first, _UNEXERCISED)]
        if owed and len(missed) == len(functions):
            yield Gap(file=file, why=why)
            return

        reported = []
        for function in owed:
            if touched.edits(function) or (touched.is_whole and function.spawns):
                reported.append(function)
                yield Gap(file=file, function=function)
        yield from self._missed_spawns(touched, execution, reported)
        yield from self._blind_spots(touched, execution)

    def _missed_spawns(
        self, touched: Touched, execution: Execution, reported: Sequence[Function]
    ) -> Iterator[Gap]:
        """Yield the touched spawns that never ran. Skip those in the functions that are `reported`."""
        file = touched.path
        source = self._sources[file]
        for spawn in source.spawns:
            if any((file, line) in execution.lines_run for line in spawn.lines):
                continue
            function = next((function for function in source.functions if function.holds(spawn.first)), None)
            if function in reported or self._use(file, spawn.first, _UNEXERCISED):
                continue
            if function and self._use(file, function.first, _UNEXERCISED):
                continue
            if touched.is_whole or touched.edits(spawn):
                yield Gap(file=file, function=function, spawn=spawn)

    def _blind_spots(self, touched: Touched, execution: Execution) -> Iterator[Gap]:
        """Yield the touched code that ran, but that the detector says it cannot see into."""
        file = touched.path
        for gap in execution.gaps:
            if gap.file != file:
                continue
            functions = [gap.function] if gap.function else self._sources[file].functions
            owed = [function for function in functions if not self._use(file, function.first, _UNEXERCISED)]
            if any(touched.is_whole or touched.edits(function) for function in owed):
                yield gap

    def used(self) -> list[Excuse]:
        return [
            Excuse(file, line, self._reason(file, line), tuple(sorted(kinds)))
            for (file, line), kinds in sorted(self._used.items())
        ]

    def stale(self, touched_files: Sequence[Touched], execution: Execution) -> Iterator[Excuse]:
        """Yield the excuses in changed files that lifted nothing, except in tests that did not run."""
        for touched in touched_files:
            if not touched.is_changed:
                continue
            file = touched.path
            source = self._sources[file]
            idle = [
                function for function in source.functions if (file, function.first) not in execution.entered
            ]
            for line in sorted(source.comments):
                reason = self._reason(file, line)
                is_in_idle_test = self._is_test(file) and any(function.holds(line) for function in idle)
                if reason and (file, line) not in self._used and not is_in_idle_test:
                    yield Excuse(file, line, reason)

    def _test_excuses(self, frame: Frame, kind: str) -> bool:
        """Return whether a test has an excuse at the frame's line, or at the first line of its function."""
        file = frame.file
        if not self._is_test(file) or not self._has_excuse(file):
            return False
        if file not in self._sources:
            self._sources[file] = self._parse(file)
        around = (function.first for function in self._sources[file].functions if function.holds(frame.line))
        return any(self._use(file, line, kind) for line in (frame.line, *around))

    def _use(self, file: Path, line: int, kind: str) -> bool:
        """Return whether `line`, or else the line above it, has an excuse. Mark that excuse as used."""
        if not self._reason(file, line):
            line -= 1
            if not self._reason(file, line) or self._has_code(file, line):
                return False
        self._used.setdefault((file, line), set()).add(kind)
        return True

    def _has_code(self, file: Path, line: int) -> bool:
        """Return whether a line has code before its comment. Such a comment is about that code alone."""
        text = b"".join(self._lines(file)[line - 1 : line]).strip()
        return bool(text) and not text.startswith(_STARTS_A_COMMENT)

    def _reason(self, file: Path, line: int) -> str:
        found = _EXCUSE.search(self._sources[file].comments.get(line, ""))
        return found["reason"] if found else ""


def _lines_of(file: Path) -> list[bytes]:
    return file.read_bytes().split(b"\n") if file.is_file() else []
