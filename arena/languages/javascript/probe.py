"""This probe sees JavaScript and TypeScript run. `marks.cjs` puts a breakpoint on each statement."""

import codecs
import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arena.languages.javascript.statements import TSX, role
from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest
from arena.run.tracing.marks import LOADED, list_marks, mark_prefix, read_marks
from arena.run.tracing.outline import Grammar, Outline, Statement, outline
from arena.run.tracing.statements import after_jumps, lines_of

if TYPE_CHECKING:
    from tree_sitter import Node

_JUMPS = r"(return|throw|break|continue)\b"


def read_outline(file: Path) -> Outline:
    language = "typescript/typescript" if file.suffix.endswith("ts") else TSX
    return outline(Grammar(language=language, role=role), file.read_bytes())


def count_units(utf8: bytes) -> int:
    """Return the length of a text in UTF-16 units, which V8 and source maps count."""
    return len(utf8.decode(errors="replace").encode("utf-16-le")) // 2


def _describe(file: Path) -> dict[str, Any]:
    """Return what `marks.cjs` needs to know about a file."""
    found = read_outline(file)
    rows = found.source.split(b"\n")
    statements = []
    for statement in found.statements:
        row, column = statement.node.start_point
        end_row, end = statement.node.end_point
        before = rows[row][:column].removeprefix(codecs.BOM_UTF8)
        statements.append([row, count_units(before), end_row, count_units(rows[end_row][:end])])
    return {
        "prefix": mark_prefix(file, found.source),
        "length": count_units(found.source),
        "byteOrderMark": int(found.source.startswith(codecs.BOM_UTF8)),
        "statements": statements,
    }


def _arm(request: ProbeRequest) -> Env:
    files = {str(file): _describe(file) for file in request.files}
    (request.folder / "statements.json").write_text(json.dumps(files))
    preload = json.dumps(str(Path(__file__).with_name("marks.cjs")), ensure_ascii=False)
    options = f"--require {preload} {request.env.get('NODE_OPTIONS', '')}"
    return {"NODE_OPTIONS": options.strip(), "ARENA_NODE_MARKS": str(request.folder)}


def _find_armed(found: Outline, prefix: str, armed: set[str]) -> "dict[Node | None, set[Statement]]":
    """Return the statements that got a breakpoint, by their function."""
    by_function: dict[Node | None, set[Statement]] = {None: set()}
    for number, statement in enumerate(found.statements):
        if f"{prefix}{number}" in armed:
            by_function.setdefault(statement.function, set()).add(statement)
    return by_function


def _lacks_code(armed: "dict[Node | None, set[Statement]]", statement: Statement) -> bool:
    """Return whether a statement got no breakpoint, though its function has some or it is top-level.

    A function with no code at all is one that nothing refers to, so there is no doubt that it did not run.
    """
    return statement.function in armed and statement not in armed[statement.function]


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    marks = list_marks(request.folder)
    armed = set((request.folder / "armed").read_text().split()) if "armed" in marks else set()
    lines = {}
    for file in request.files:
        found = read_outline(file)
        prefix = mark_prefix(file, found.source)
        if prefix + LOADED not in marks:
            continue
        ran = read_marks(found, prefix, marks, partial(_lacks_code, _find_armed(found, prefix, armed)))
        lines[file] = lines_of(found, after_jumps(ran, _JUMPS), "what node ran has no code for these lines")
    return lines


PROBE = Probe(
    suffixes=(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    interpreters="node|tsx|ts-node",
    arm=_arm,
    read=_read,
    clocks=r"\b(Date\.now|new Date|performance|hrtime|setTimeout|setInterval|timeout)\b",
    silence=(
        "no watched node loaded it: a command must keep NODE_OPTIONS, Bun is not watched,"
        " and what is compiled first needs a source map"
    ),
)
