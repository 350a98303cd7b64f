"""This module reduces the tables that a database client prints to their cells."""

from collections.abc import Iterator, Sequence, Set

from arena.regex import Regex

_BORDER = Regex(r"[\s|+:]*(?:[-=\u2500-\u257f]{2}[-=\u2500-\u257f\s|+:]*|-\+-)")
_RECORD_BORDER = Regex(r"-\[ (RECORD \d+) \][-+]*")
_FRAME = Regex(r"\s*(?:\+-|[\u2514\u251c\u255a\u2560])")
_ROW_COUNT = Regex(r"\s*\((\d{1,18}) rows?\)")
# A command tag, such as "INSERT 0 1", starts at the margin. A cell does so only in unaligned output.
_COMMAND_TAG = Regex(
    r"(ALTER|ANALYZE|BEGIN|CALL|CHECKPOINT|CLOSE|CLUSTER|COMMENT|COMMIT|COPY|CREATE|DEALLOCATE|DECLARE|DELETE"
    r"|DISCARD|DO|DROP|FETCH|GRANT|IMPORT|INSERT|LISTEN|LOAD|LOCK|MERGE|MOVE|NOTIFY|PREPARE|REASSIGN|REFRESH"
    r"|REINDEX|RELEASE|RESET|REVOKE|ROLLBACK|SAVEPOINT|SECURITY|SELECT|SET|START|TRUNCATE|UNLISTEN|UPDATE"
    r"|VACUUM)( [A-Z]+)*( \d+)*"
)


def as_cells(shown: str, actual: str) -> Iterator[tuple[str, str]]:
    """Yield both texts without borders and padding. Row counts and tags stay only if the page shows some.

    A row that holds only NULL or dashes looks like layout. In psql's output, the row count or a leading
    space shows that a line is a row. A page may show neither, so this yields a pair for each guess at which
    of its lines are rows.
    """
    shown_lines = shown.split("\n")
    actual_lines = actual.split("\n")
    padded = {index for index, line in enumerate(actual_lines) if line.startswith(" ")}
    actual_lines = _without_layout(actual_lines, padded | _find_counted_rows(actual_lines))
    for optional in (_ROW_COUNT, _COMMAND_TAG):
        if not any(optional.fullmatch(line) for line in shown_lines):
            actual_lines = [line for line in actual_lines if not optional.fullmatch(line)]
    actual_cells = _join_cells(actual_lines)
    every_line = set(range(len(shown_lines)))
    for rows in (set(), _find_counted_rows(shown_lines), _find_lines_below_header(shown_lines), every_line):
        yield _join_cells(_without_layout(shown_lines, rows)), actual_cells


def _find_counted_rows(lines: Sequence[str]) -> set[int]:
    """Return the indexes of the lines that a row count such as "(3 rows)" says are rows."""
    rows: set[int] = set()
    start = 0
    for index, line in enumerate(lines):
        count = _ROW_COUNT.fullmatch(line)
        if count:
            end = index - 1 if _FRAME.match(lines[index - 1]) else index
            rows.update(range(max(start, end - int(count[1])), end))
            start = index + 1
    return rows


def _find_lines_below_header(lines: Sequence[str]) -> set[int]:
    """Return the indexes of the lines below the first table's header, except those of a frame."""
    for index in range(1, len(lines)):
        if _BORDER.fullmatch(lines[index]):
            return {below for below in range(index + 1, len(lines)) if not _FRAME.match(lines[below])}
    return set()


def _without_layout(lines: Sequence[str], rows: Set[int]) -> list[str]:
    """Return `lines` without borders and blank lines, except those whose index is in `rows`."""
    kept = []
    for index, line in enumerate(lines):
        if index in rows or (line.strip() and not _BORDER.fullmatch(line)):
            kept.append(line)
    return kept


def _join_cells(lines: Sequence[str]) -> str:
    # Shown output loses the blank lines at both ends, so a blank row there cannot be compared.
    return "\n".join(map(_cells, lines)).strip("\n")


def _cells(line: str) -> str:
    row = _RECORD_BORDER.sub(r"\1", line.replace("\u2502", "|").strip())
    if row.startswith("|") and row.endswith("|"):
        row = row[1:-1]
    return "|".join(cell.strip() for cell in row.split("|"))
