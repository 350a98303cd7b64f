"""This module reads V8's block coverage, and uses source maps for code that was compiled.

The line probe is more exact, but each of its breakpoints stops the program for milliseconds. That changes the
schedule which this lane examines, and fails tests that measure time.
"""

import itertools
import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from arena.languages.javascript.probe import count_units, read_outline
from arena.run.tracing.lines import Lines
from arena.run.tracing.outline import Outline, Statement
from arena.run.tracing.statements import lines_of

# A position is a line and a column, counted from 0. V8 and source maps count columns in UTF-16 units.
Position = tuple[int, int]
# This maps each statement to the offset at which it starts in a script, or to None if it has no code there.
Offsets = Mapping[Statement, int | None]

_BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_BOM = b"\xef\xbb\xbf"


def arm_coverage(folder: Path) -> dict[str, str]:
    return {"NODE_V8_COVERAGE": str(folder / "coverage")}


def read_lines(folder: Path, files: Sequence[Path]) -> dict[Path, Lines]:
    """Return the lines of each of `files` that some process of the run in `folder` loaded."""
    outlines = {file: read_outline(file) for file in files}
    ran: dict[Path, dict[Statement, bool | None]] = {}
    for report in _read_reports(folder):
        for script in report["result"]:
            ranges = []
            for function in script["functions"]:
                ranges += function["ranges"]
            source_map = report["source-map-cache"].get(script["url"])
            for file, offsets in _locate_statements(script["url"], ranges, source_map, outlines):
                states = _find_states(ranges, offsets)
                so_far = ran.setdefault(file, states)
                so_far.update({statement: True for statement, state in states.items() if state})
    return {file: lines_of(outlines[file], states) for file, states in ran.items()}


def _read_reports(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield each process's coverage, with the source maps that `source-maps.cjs` has collected for it."""
    for file in folder.glob("coverage/coverage-*.json"):
        pid = file.name.split("-")[1]
        # Node passes its coverage on to every child, even one whose NODE_OPTIONS lost the probe.
        if not (folder / f"journal.{pid}").exists():
            continue
        collected = folder / f"source-maps.{pid}"
        try:
            report = json.loads(file.read_bytes())
            source_maps = report.setdefault("source-map-cache", {})
            if collected.exists():
                for line in collected.read_bytes().splitlines():
                    source_maps.update(json.loads(line))
        except ValueError:
            continue  # The process was killed while it wrote.
        yield report


def _locate_statements(
    url: str,
    ranges: list[dict[str, int]],
    source_map: dict[str, Any] | None,
    outlines: Mapping[Path, Outline],
) -> Iterator[tuple[Path, Offsets]]:
    """Yield each watched file that is in a script, with the offsets of its statements there."""
    if source_map and source_map.get("data"):
        sources = [_to_path(source).resolve() for source in source_map["data"]["sources"]]
        for file in outlines.keys() & sources:
            yield file, _map_offsets(source_map, sources.index(file), outlines[file])
        return

    file = _to_path(url)
    if file not in outlines:
        return
    source = outlines[file].source
    starts = [0, *itertools.accumulate(count_units(row) + 1 for row in source.split(b"\n"))]
    # Any other length means that a loader changed the text. Node adds a line when it strips types.
    added = max(block["endOffset"] for block in ranges) - (starts[-1] - 1)
    dropped_bom = added == -1 and source.startswith(_BOM)
    stripped_types = file.suffix.endswith("ts") and 0 < added < len(url) + 20
    if added == 0 or dropped_bom or stripped_types:
        offsets = {}
        for statement, ((row, column), _) in _find_positions(outlines[file]).items():
            offsets[statement] = starts[row] + column - dropped_bom
        yield file, offsets


def _to_path(url: str) -> Path:
    return Path(unquote(url.removeprefix("file://").partition("?")[0], errors="surrogateescape"))


def _find_positions(outline: Outline) -> dict[Statement, tuple[Position, Position]]:
    """Return where each statement starts and ends."""
    rows = outline.source.split(b"\n")

    def position(row: int, byte: int) -> Position:
        return row, byte if rows[row].isascii() else count_units(rows[row][:byte])

    positions = {}
    for statement in outline.statements:
        positions[statement] = (position(*statement.node.start_point), position(*statement.node.end_point))
    return positions


def _find_states(ranges: list[dict[str, int]], offsets: Offsets) -> dict[Statement, bool | None]:
    """Return whether each statement ran. The narrowest range around its offset has its count."""
    ran = bytearray(max(block["endOffset"] for block in ranges))
    for block in sorted(ranges, key=lambda block: block["startOffset"] - block["endOffset"]):
        start = block["startOffset"]
        end = block["endOffset"]
        ran[start:end] = bytes([block["count"] > 0]) * (end - start)
    states: dict[Statement, bool | None] = dict.fromkeys(offsets)
    for statement, offset in offsets.items():
        if offset is not None:
            states[statement] = any(ran[offset : offset + 1])
    return states


def _map_offsets(source_map: dict[str, Any], source_number: int, outline: Outline) -> Offsets:
    """Return where in a compiled script each statement of one of its sources starts."""
    starts = [0, *itertools.accumulate(length + 1 for length in source_map["lineLengths"] or ())]
    mappings: list[tuple[Position, int]] = []
    number = row = column = 0
    for offset, line in zip(starts, source_map["data"]["mappings"].split(";"), strict=False):
        for fields in map(_decode_segment, filter(None, line.split(","))):
            offset += fields[0]
            if len(fields) == 1:
                continue
            number += fields[1]
            row += fields[2]
            column += fields[3]
            if number == source_number:
                mappings.append(((row, column), offset))
    mappings.sort()

    offsets: dict[Statement, int | None] = {}
    for statement, (start, end) in _find_positions(outline).items():
        index = bisect_left(mappings, (start, 0))
        is_mapped = index < len(mappings) and mappings[index][0] < end
        offsets[statement] = mappings[index][1] if is_mapped else None
    return offsets


def _decode_segment(segment: str) -> list[int]:
    """Return the numbers in one segment of a source map.

    Each digit holds five bits of a number, and the number's lowest bit is its sign.
    """
    numbers = []
    value = shift = 0
    for digit in map(_BASE64.index, segment):
        value |= (digit & 31) << shift
        shift += 5
        if not digit & 32:
            numbers.append(-(value >> 1) if value & 1 else value >> 1)
            value = shift = 0
    return numbers
