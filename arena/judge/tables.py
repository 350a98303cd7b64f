"""This module reduces the tables that a database client prints to their cells."""

from arena.regex import Regex

_BORDER = Regex(r"[\s|+:]*(?:[-=\u2500-\u257f]{2}[-=\u2500-\u257f\s|+:]*|-\+-)")
_RECORD_BORDER = Regex(r"-\[ (RECORD \d+) \][-+]*")
_ROW_COUNT = Regex(r"\s*\(\d+ rows?\)")
# A command tag, such as "INSERT 0 1", starts at the margin, where no cell does.
_COMMAND_TAG = Regex(r"[A-Z]+( [A-Z]+)*( \d+)*")


def as_cells(shown: str, actual: str) -> tuple[str, str]:
    """Return both texts without borders and padding. Row counts and tags stay only if the page shows some."""
    shown_lines = shown.split("\n")
    actual_lines = actual.split("\n")
    for optional in (_ROW_COUNT, _COMMAND_TAG):
        if not any(optional.fullmatch(line) for line in shown_lines):
            actual_lines = [line for line in actual_lines if not optional.fullmatch(line)]
    return _cells(shown_lines), _cells(actual_lines)


def _cells(lines: list[str]) -> str:
    rows = []
    for line in lines:
        if not line.strip() or _BORDER.fullmatch(line):
            continue
        row = _RECORD_BORDER.sub(r"\1", line.replace("\u2502", "|").strip())
        if row.startswith("|") and row.endswith("|"):
            row = row[1:-1]
        rows.append("|".join(cell.strip() for cell in row.split("|")))
    return "\n".join(rows)
