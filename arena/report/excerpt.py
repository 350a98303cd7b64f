"""Other programs' text, cut to size and with nothing left in it that a terminal or a parser would obey."""

from typing import NamedTuple

from arena.result import Code, Result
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


class Room(NamedTuple):
    """How much of a text one form of report shows. The node's log has all of it."""

    lines: int
    columns: int
    panes: int
    pane_lines: int


SCREEN = Room(lines=20, columns=400, panes=4, pane_lines=8)
FILE = Room(lines=400, columns=2000, panes=24, pane_lines=200)


def excerpt(text: str, lines: int, columns: int, *, from_start: bool = False) -> list[str]:
    every = text.replace("\r\n", "\n").rstrip().lstrip("\n").split("\n") if text.strip() else []
    kept = [_cut(line, columns) for line in (every[:lines] if from_start else every[-lines:])]
    if not (left_out := len(every) - len(kept)):
        return kept
    if from_start:
        return [*kept, f"… {plural(left_out, 'more line')}"]
    return [f"… {plural(left_out, 'earlier line')}", *kept]


def is_read_from_its_start(result: Result) -> bool:
    return result.code in _READ_FROM_THE_START


def output_of(result: Result, room: Room) -> list[str]:
    if is_read_from_its_start(result):
        return excerpt(result.output, 2 * room.lines, room.columns, from_start=True)
    return excerpt(result.output, room.lines, room.columns)


def _cut(line: str, columns: int) -> str:
    return printable(line[:columns]) + ("…" if len(line) > columns else "")
