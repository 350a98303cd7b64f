"""JavaScript and TypeScript: V8's own block coverage, and source maps for what was compiled."""

import itertools
import json
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from arena.languages.javascript.statements import role
from arena.run.tracing.lines import Env, Lines, Probe, Ran, Watch, after_exceptions, after_exits, lines_of
from arena.run.tracing.outline import Grammar, Outline, Statement, outline, text

if TYPE_CHECKING:
    from tree_sitter import Node

# A line and a column, which count from 0. V8 and source maps count columns in UTF-16 units.
Position = tuple[int, int]

_BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def _arm(watch: Watch) -> Env:
    return {"NODE_V8_COVERAGE": str(watch.folder)}


def _read(watch: Watch) -> dict[Path, Lines]:
    outlines = {
        file: outline(Grammar(language=_language(file), role=role), file.read_bytes()) for file in watch.files
    }
    ran: dict[Path, Ran] = {}
    for report in watch.folder.glob("coverage-*.json"):
        try:
            coverage = json.loads(report.read_bytes())
        except ValueError:
            continue  # Its process was killed while writing it.
        for script in coverage["result"]:
            source_map = coverage.get("source-map-cache", {}).get(script["url"])
            for file, states in _script(script, source_map, outlines):
                so_far = ran.setdefault(file, states)
                so_far.update({statement: True for statement, state in states.items() if state})
    return {file: _lines(outlines[file], states) for file, states in ran.items()}


def _language(file: Path) -> str:
    return "typescript/typescript" if file.suffix.endswith("ts") else "typescript/tsx"


def _lines(found: Outline, ran: Ran) -> Lines:
    handlers = {each.function for each in found.statements if ran[each] and each.function}
    rejected = [each for each in found.statements if _rejection_handler(each.node) in handlers]
    ran = after_exits(found.statements, ran, exits=r"process\.exit\(", jumps=r"(return|throw)\b")
    ran = after_exceptions(found.statements, ran, rejected)
    return lines_of(found, ran, "V8 counts whole blocks, and this one may have been left early")


def _rejection_handler(statement: "Node") -> "Node | None":
    """The function in a statement such as `main().catch((error) => …)`."""
    call = statement.named_child(0) if statement.named_child_count else None
    if call and call.type == "await_expression":
        call = call.named_child(0)
    if not call or not text(call.child_by_field_name("function")).endswith(".catch"):
        return None
    arguments = call.child_by_field_name("arguments")
    return arguments.named_child(0) if arguments and arguments.named_child_count else None


def _path(url: str) -> Path:
    return Path(unquote(url.removeprefix("file://").partition("?")[0], errors="surrogateescape"))


def _script(
    script: dict[str, Any], source_map: dict[str, Any] | None, outlines: dict[Path, Outline]
) -> Iterator[tuple[Path, Ran]]:
    """Whether each statement ran, for each watched file that is in a script."""
    ranges = [each for function in script["functions"] for each in function["ranges"]]
    if source_map and source_map.get("data"):
        sources = [_path(url).resolve() for url in source_map["data"]["sources"]]
        for file in outlines.keys() & sources:
            offsets = _offsets_by_map(source_map, sources.index(file), outlines[file])
            yield file, _states(ranges, offsets)
    elif (file := _path(script["url"])) in outlines:
        source = outlines[file].source
        starts = [0, *itertools.accumulate(_units(row) + 1 for row in source.split(b"\n"))]
        # Any other length means that a loader changed the text. Node adds a line when it strips types.
        added = max(each["endOffset"] for each in ranges) - (starts[-1] - 1)
        dropped_mark = added == -1 and source.startswith(b"\xef\xbb\xbf")
        if added == 0 or dropped_mark or (file.suffix.endswith("ts") and 0 < added < len(script["url"]) + 20):
            places = _positions(outlines[file])
            offsets = {
                each: starts[row] + column - dropped_mark for each, ((row, column), _) in places.items()
            }
            yield file, _states(ranges, dict(offsets))


def _units(utf8: bytes) -> int:
    return len(utf8.decode(errors="replace").encode("utf-16-le")) // 2


def _positions(found: Outline) -> dict[Statement, tuple[Position, Position]]:
    """Where each statement starts and ends."""
    rows = found.source.split(b"\n")

    def position(row: int, byte: int) -> Position:
        return row, byte if rows[row].isascii() else _units(rows[row][:byte])

    return {
        each: (position(*each.node.start_point), position(*each.node.end_point)) for each in found.statements
    }


def _states(ranges: list[dict[str, int]], offsets: dict[Statement, int | None]) -> Ran:
    """The narrowest range around an offset has its count."""
    ran = bytearray(max(each["endOffset"] for each in ranges))
    for each in sorted(ranges, key=lambda each: each["startOffset"] - each["endOffset"]):
        start, end = each["startOffset"], each["endOffset"]
        ran[start:end] = bytes([each["count"] > 0]) * (end - start)
    return {each: None if at is None else any(ran[at : at + 1]) for each, at in offsets.items()}


def _offsets_by_map(source_map: dict[str, Any], source: int, found: Outline) -> dict[Statement, int | None]:
    """Where in the compiled script each statement of one of its sources starts."""
    starts = [0, *itertools.accumulate(length + 1 for length in source_map["lineLengths"] or ())]
    pairs: list[tuple[Position, int]] = []
    index = row = column = 0
    for start, line in zip(starts, source_map["data"]["mappings"].split(";"), strict=False):
        for fields in map(_decoded, filter(None, line.split(","))):
            start += fields[0]
            if len(fields) > 1:
                index, row, column = index + fields[1], row + fields[2], column + fields[3]
                if index == source:
                    pairs.append(((row, column), start))
    pairs.sort()
    offsets: dict[Statement, int | None] = {}
    for statement, (first, end) in _positions(found).items():
        at = bisect_left(pairs, (first, 0))
        offsets[statement] = pairs[at][1] if at < len(pairs) and pairs[at][0] < end else None
    return offsets


def _decoded(segment: str) -> list[int]:
    """The numbers of one segment of a source map: five bits to a digit, the lowest bit being the sign."""
    numbers, value, shift = [], 0, 0
    for digit in map(_BASE64.index, segment):
        value |= (digit & 31) << shift
        shift += 5
        if not digit & 32:
            numbers.append(-(value >> 1) if value & 1 else value >> 1)
            value = shift = 0
    return numbers


PROBE = Probe(
    suffixes=(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    interpreters="node|tsx|ts-node",
    arm=_arm,
    read=_read,
    silence="Node left no coverage of it; Bun is not watched, and what is compiled first needs a source map",
)
