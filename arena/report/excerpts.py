"""This module chooses the part of a long text that a report shows. The task's log has all of the text."""

import re
import sys
from typing import NamedTuple

from arena.pages.model import BlockKind
from arena.regex import Regex
from arena.report.model import Entry, Place, Report
from arena.result import Code, Finding, Result, Severity
from arena.text import plural, printable

# A diff or a list of problems is read from its start, and a program's output from its end.
_READ_FROM_THE_START = frozenset(
    {
        Code.ABSENT_WORKTREE,
        Code.BROKEN_QUOTE,
        Code.DEFECT,
        Code.DRIFT,
        Code.STALE_EXEMPTION,
        Code.STALE_KNOWN_DRIFT,
        Code.UNACCOUNTED,
        Code.UNKNOWN_REASON,
    }
)
# Pages have relative paths in a traceback, so a frame with an absolute path is outside the pages.
_LIBRARY_FRAME = '  File "/'
_LIBRARY_FRAMES = Regex(rf'(?:^{_LIBRARY_FRAME}.*\n(?:    .*\n)*+(?=  File "))+', re.MULTILINE)
_LINES_OF_CONTEXT = 2
_LINES_OF_A_STATEMENT = 8


class Limits(NamedTuple):
    """Limits say how much of each thing one format shows at most."""

    lines: int
    columns: int
    panes: int
    pane_lines: int
    findings: int
    places: int


SCREEN = Limits(lines=20, columns=400, panes=4, pane_lines=8, findings=10, places=8)
FILE = Limits(lines=400, columns=2000, panes=24, pane_lines=200, findings=200, places=200)
UNLIMITED = Limits(*[sys.maxsize] * len(Limits._fields))


def head(text: str, lines: int, columns: int) -> list[str]:
    """Return the first lines of a text, made printable, and a line that counts the rest."""
    every = _split(text)
    kept = [cut(line, columns) for line in every[:lines]]
    if len(every) > lines:
        kept.append(f"… {plural(len(every) - lines, 'more line')}")
    return kept


def tail(text: str, lines: int, columns: int) -> list[str]:
    """Return the last lines of a text, made printable, after a line that counts the rest."""
    every = _split(text)
    kept = [cut(line, columns) for line in every[-lines:]]
    if len(every) > lines:
        kept.insert(0, f"… {plural(len(every) - lines, 'earlier line')}")
    return kept


def _split(text: str) -> list[str]:
    if not text.strip():
        return []
    return text.replace("\r\n", "\n").rstrip().lstrip("\n").split("\n")


def cut(line: str, columns: int) -> str:
    if len(line) > columns:
        return f"{printable(line[:columns])}…"
    return printable(line)


def is_read_from_its_start(result: Result) -> bool:
    return result.code in _READ_FROM_THE_START


def output_of(entry: Entry, limits: Limits) -> list[str]:
    """Return the lines of a task's output that fit the limits.

    A task that runs no code and has an error gets none, since its output only repeats its findings.
    """
    result = entry.result
    if not entry.runs_code and any(finding.severity is Severity.ERROR for finding in result.findings):
        return []
    if is_read_from_its_start(result):
        return head(result.output, 2 * limits.lines, limits.columns)
    return tail(result.output, limits.lines, limits.columns)


def is_unified_diff(text: str) -> bool:
    return text.startswith("--- ")


def detail_of(finding: Finding, limits: Limits) -> list[str]:
    """Return the start of a finding's diff, or the end of its traceback."""
    if not is_unified_diff(finding.diff):
        text = _fold_library_frames(finding.diff) if limits is SCREEN else finding.diff
        return tail(text, 2 * limits.lines, limits.columns)
    lines = head(finding.diff, 2 * limits.lines, limits.columns)
    hunks = [line for line in lines if line.startswith("@@ ")]
    # The numbers of a lone hunk count within the block, and would only be mistaken for the page's.
    if len(hunks) == 1:
        lines.remove(hunks[0])
    return lines


def _fold_library_frames(text: str) -> str:
    """Replace each run of frames outside the pages with one line. The frame that raised always stays."""

    def fold(run: re.Match[str]) -> str:
        return f"  … {plural(run[0].count(_LIBRARY_FRAME), 'frame')} outside the page\n"

    return _LIBRARY_FRAMES.sub(fold, text)


def code_at(report: Report, finding: Finding) -> list[tuple[int, str]]:
    """Return the statement at a finding's line of an inline block, with the page's line numbers.

    In a program, a few lines above the statement are included. In a session they are not, since only other
    output stands above a prompt.
    """
    if report.scan is None and finding.symptom:
        return [(finding.line, finding.symptom.statement)]
    block = report.block_at(Place.of(finding))
    if block is None or block.origin or not 0 < block.text_line <= finding.line:
        return []
    lines = block.text.split("\n")
    first = last = min(finding.line - block.text_line, len(lines) - 1)

    def continues(index: int) -> bool:
        if block.kind is BlockKind.SESSION:
            return lines[index].lstrip().startswith("... ")
        return lines[index - 1].endswith("\\")

    if first > 0 and continues(first):
        while first > 0 and continues(first) and last - first < _LINES_OF_A_STATEMENT:
            first -= 1
    elif block.has_prompts:
        while last + 1 < len(lines) and continues(last + 1) and last - first < _LINES_OF_A_STATEMENT:
            last += 1
    elif not (finding.symptom and finding.symptom.lack):
        first = max(first - _LINES_OF_CONTEXT, 0)
        while first < last and not lines[first].strip():
            first += 1
    return list(enumerate(lines[first : last + 1], block.text_line + first))
