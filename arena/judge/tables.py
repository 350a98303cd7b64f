"""This module reduces the tables that a database client prints to their cells."""

import math

from arena.regex import Regex

_BORDER = Regex(r"[\s|+:]*(?:[-=\u2500-\u257f]{2}[-=\u2500-\u257f\s|+:]*|-\+-)")
_RECORD_BORDER = Regex(r"-\[ (RECORD \d+) \][-+]*")
_ROW_COUNT = Regex(r"\s*\(\d+ rows?\)")
# A command tag, such as "INSERT 0 1", starts at the margin. A cell does so only in unaligned output.
_COMMAND_TAG = Regex(
    r"(ALTER|ANALYZE|BEGIN|CALL|CHECKPOINT|CLOSE|CLUSTER|COMMENT|COMMIT|COPY|CREATE|DEALLOCATE|DECLARE|DELETE"
    r"|DISCARD|DO|DROP|FETCH|GRANT|IMPORT|INSERT|LISTEN|LOAD|LOCK|MERGE|MOVE|NOTIFY|PREPARE|REASSIGN|REFRESH"
    r"|REINDEX|RELEASE|RESET|REVOKE|ROLLBACK|SAVEPOINT|SECURITY|SELECT|SET|START|TRUNCATE|UNLISTEN|UPDATE"
    r"|VACUUM)( [A-Z]+)*( \d+)*"
)


def as_cells(shown: str, actual: str) -> tuple[str, str]:
    """Return both texts without borders and padding. Row counts and tags stay only if the page shows some."""
    shown_lines = _without_layout(shown)
    actual_lines = _without_layout(actual)
    for optional in (_ROW_COUNT, _COMMAND_TAG):
        if not any(optional.fullmatch(line) for line in shown_lines):
            actual_lines = [line for line in actual_lines if not optional.fullmatch(line)]
    return "\n".join(map(_cells, shown_lines)), "\n".join(map(_cells, actual_lines))


def _without_layout(text: str) -> list[str]:
    """Return the lines of `text` without borders and blank lines, but with the rows that look like those.

    psql indents a row further than the border above it. A blank line before such a row is a NULL.
    """
    kept: list[str] = []
    margin = math.inf
    blank_lines = 0
    for line in text.split("\n"):
        if not line.strip():
            blank_lines += 1
            continue
        indentation = len(line) - len(line.lstrip())
        if indentation > margin and not _ROW_COUNT.fullmatch(line):
            kept += [*[""] * blank_lines, line]
        elif _BORDER.fullmatch(line):
            margin = indentation
            # The line above is a header, so the blank lines before that one only separate two tables.
            while len(kept) > 1 and not kept[-2]:
                del kept[-2]
        else:
            margin = math.inf
            kept.append(line)
        blank_lines = 0
    return kept


def _cells(line: str) -> str:
    row = _RECORD_BORDER.sub(r"\1", line.replace("\u2502", "|").strip())
    if row.startswith("|") and row.endswith("|"):
        row = row[1:-1]
    return "|".join(cell.strip() for cell in row.split("|"))
