"""This module describes results and failures as lines of text, for a terminal, a log or another format."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from arena.report.causes import BlockFailure, TaskFailure
from arena.report.excerpts import (
    SCREEN,
    UNLIMITED,
    Limits,
    code_at,
    cut,
    detail_of,
    is_unified_diff,
    output_of,
    tail,
)
from arena.report.model import Entry, Place, Report
from arena.report.wording import (
    STATUS_WORDS,
    count_tasks,
    describe_cause,
    describe_failure,
    describe_finding,
    describe_result,
    describe_time,
    name_task,
)
from arena.result import Code, Finding, Severity, Status
from arena.text import listed, one_line, plural

Paint = Callable[[str, str], str]
"""A `Paint` function takes a text and the name of a style, and returns the text in that style."""
INDENT = " " * len("FAIL ")
SEE_ALL = "--verbose shows them"
# Each style has an ANSI escape code.
_STYLES = {
    Status.PASSED: "32",
    Status.FAILED: "1;31",
    Status.KNOWN: "33",
    Status.NOT_RUN: "33",
    Severity.ERROR: "31",
    Severity.WARNING: "33",
    "strong": "1",
    "faint": "2",
    "+": "32",
    "-": "31",
}


def plain(text: str, style: str) -> str:
    return text


def coloured(text: str, style: str) -> str:
    if style not in _STYLES:
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


class Narrator:
    """A narrator turns the parts of a report into lines, in one style and within one set of limits."""

    def __init__(self, limits: Limits = SCREEN, paint: Paint = plain) -> None:
        self._limits = limits
        self._paint = paint

    def result_line(self, entry: Entry, width: int) -> str:
        """Return a task's one line. A failure's details come later, with its cause."""
        result = entry.result
        word = STATUS_WORDS[result.status]
        name = one_line(name_task(entry)).ljust(width + len("PASS") - len(word))
        time = f"{result.seconds:6.2f} s"
        if result.cached:
            time += " cached"
        if result.status is not Status.FAILED:
            outcome = describe_result(result)
        elif result.code is Code.BLOCK_FAILED:
            outcome = one_line(result.reason)
        else:
            outcome = str(result.code)
        return f"{self._paint(word, result.status)} {name} {self._paint(time, 'faint')}  {outcome}".rstrip()

    def not_run(self, reason: str, entries: Sequence[Entry]) -> list[str]:
        word = self._paint("NOT-RUN", Status.NOT_RUN)
        if len(entries) == 1:
            return [f"{word} {self._list_tasks(entries)}  {reason}"]
        return [f"{word} {count_tasks(entries)}  {reason}", " " * len("NOT-RUN ") + self._list_tasks(entries)]

    def task_failure(self, failure: TaskFailure) -> list[str]:
        """Return the lines that describe a failed task. The last line says how to rerun the task."""
        paint = self._paint
        root = failure.root
        name = paint(one_line(name_task(failure.subject)), "strong")
        time = paint(f"({describe_time(root.result)})", "faint")
        heading = f"{paint('FAIL', Status.FAILED)} {name}  {describe_failure(failure)}  {time}"

        lines = [*self.evidence(root), *self.findings(failure.findings, root.result.reason)]
        if failure.others:
            lines.append(f"it fails {count_tasks(failure.others)}: {self._list_tasks(failure.others)}")
        if root.log:
            lines.append(paint(one_line(f"log: {root.log}"), "faint"))
        rerun = f"rerun with: {paint(one_line(failure.rerun), 'strong')}"
        if failure.places:
            rerun = f"quoted by {self._list_places(failure.places)}; {rerun}"
        return [heading, *(INDENT + line for line in (*lines, rerun))]

    def block_failures(self, report: Report, failures: Sequence[BlockFailure]) -> Iterator[list[str]]:
        """Yield the lines that describe each cause. Past the limit, a cause gets only its heading and fix."""
        for failure in failures[: self._limits.findings]:
            yield self.block_failure(report, failure)
        lines = []
        for failure in failures[self._limits.findings :]:
            lines.append(self._format_cause_heading(failure))
            if failure.repeats and not failure.lack:
                lines[-1] += f" (also in {plural(len(failure.repeats), 'more block')})"
            if failure.finding in report.advice:
                lines.append(INDENT + cut(report.advice[failure.finding], self._limits.columns))
        if lines:
            yield [*lines, self._paint("--verbose shows the details of these", "faint")]

    def block_failure(self, report: Report, failure: BlockFailure) -> list[str]:
        """Return the lines for one cause: its first place, the code there, and the diff, traceback or fix."""
        finding = failure.finding
        lines = [self._format_cause_heading(failure), *self._format_code(report, finding)]
        below: list[str] = []
        if failure.lack is None or self._limits is UNLIMITED:
            below += self._format_detail(finding)
        if failure.repeats:
            below.append(f"also at {self._list_places(map(Place.of, failure.repeats))}")
        if failure.blocked:
            places = self._list_places(map(Place.of, failure.blocked))
            below.append(f"this blocks {plural(len(failure.blocked), 'later block')}: {places}")
        if failure.consequences and self._limits is not UNLIMITED:
            count = plural(len(failure.consequences), "later statement")
            below.append(f"{count} failed too: {self._list_places(map(Place.of, failure.consequences))}")
        if finding in report.advice:
            below.append(self._paint(cut(report.advice[finding], self._limits.columns), "strong"))
        lines += [INDENT + line for line in below]
        if self._limits is UNLIMITED:
            for other in failure.findings[1:]:
                lines += [self._format_heading(other), *self._format_code(report, other)]
                lines += [INDENT + line for line in self._format_detail(other)]
        return lines

    def block_finding(self, report: Report, finding: Finding) -> list[str]:
        """Return the lines that describe one finding, for a format that does not group findings by cause."""
        below = list(self._format_detail(finding))
        if finding in report.advice:
            below.append(one_line(report.advice[finding]))
        return [
            self._format_heading(finding),
            *self._format_code(report, finding),
            *(INDENT + line for line in below),
        ]

    def _format_code(self, report: Report, finding: Finding) -> Iterator[str]:
        code = code_at(report, finding)
        for number, text in code:
            is_marked = number == finding.line and code[0][0] != number
            marker = ">" if is_marked else ""
            gutter = f"{marker}{number}".rjust(len(INDENT) - 1)
            yield f"{self._paint(f'{gutter} |', 'faint')} {cut(text, self._limits.columns)}".rstrip()

    def findings(self, findings: Iterable[Finding], heading: str = "", indent: str = "") -> Iterator[str]:
        """Yield the lines for the findings that are not accepted, first errors and then warnings.

        If there is one finding and `heading` already contains it, only its diff is shown. `indent` goes
        before each line of a diff.
        """
        new = [finding for finding in findings if finding.severity is not Severity.NOTE]
        new = [finding for finding in new if not finding.accepted]
        new.sort(key=lambda finding: finding.severity is not Severity.ERROR)
        for finding in new[: self._limits.findings]:
            if len(new) > 1 or str(finding) not in heading:
                yield self._format_heading(finding)
            # If there is an error, leave out the details of warnings, which would only bury it.
            if finding.severity is new[0].severity:
                for line in self._format_detail(finding):
                    yield indent + line
        if len(new) > self._limits.findings:
            yield f"and {plural(len(new) - self._limits.findings, 'more finding')}: {SEE_ALL}"

    def accepted(self, findings: Iterable[Finding]) -> list[str]:
        """Return one line for all the accepted ones among `findings`, if there are any."""
        places = [Place.of(finding) for finding in findings if finding.accepted]
        if not places:
            return []
        return [f"known: {plural(len(places), 'accepted finding')}: {self._list_places(places)}"]

    def evidence(self, entry: Entry) -> Iterator[str]:
        """Yield what a task printed, and what its panes showed at the end."""
        limits = self._limits
        result = entry.result
        yield from self._prefix_with_bar(output_of(entry, limits), is_diff=result.code is Code.DRIFT)
        panes = [(pane, text) for pane, text in result.panes.items() if text.strip()]
        for pane, text in panes[: limits.panes]:
            filled = "\n".join(line for line in text.split("\n") if line.strip())
            shown = tail(filled, limits.pane_lines, limits.columns)
            if len(shown) == 1:
                yield f'pane {one_line(pane)} shows: "{shown[0]}"'
            else:
                yield f"pane {one_line(pane)} shows:"
                yield from self._prefix_with_bar(shown)
        if len(panes) > limits.panes:
            yield f"and {plural(len(panes) - limits.panes, 'more pane')}"

    def _format_heading(self, finding: Finding) -> str:
        text = cut(describe_finding(finding), 5 * self._limits.columns)
        place = one_line(str(Place.of(finding)))
        return self._paint(place, "strong") + self._paint(text.removeprefix(place), finding.severity)

    def _format_cause_heading(self, failure: BlockFailure) -> str:
        if failure.lack is None:
            return self._format_heading(failure.finding)
        place = self._paint(one_line(str(Place.of(failure.finding))), "strong")
        return f"{place}: {self._paint(cut(describe_cause(failure), self._limits.columns), Severity.WARNING)}"

    def _format_detail(self, finding: Finding) -> Iterator[str]:
        return self._prefix_with_bar(detail_of(finding, self._limits), is_diff=is_unified_diff(finding.diff))

    def _prefix_with_bar(self, lines: Iterable[str], *, is_diff: bool = False) -> Iterator[str]:
        """Yield another program's lines after a `|`, so that none can be mistaken for the arena's own."""
        for line in lines:
            text = self._paint(line, line[:1]) if is_diff else line
            yield f"{self._paint('|', 'faint')} {text}".rstrip()

    def _list_places(self, places: Iterable[Place]) -> str:
        return one_line(listed([str(place) for place in places], self._limits.places))

    def _list_tasks(self, entries: Sequence[Entry]) -> str:
        return one_line(listed([name_task(entry) for entry in entries], self._limits.places))
