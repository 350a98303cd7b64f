"""This probe sees Python run. Its `sitecustomize` on PYTHONPATH reaches every interpreter and venv."""

import os
import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from arena.regex import Regex
from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest
from arena.run.tracing.outline import Grammar, Role, Statement, name, outline, text
from arena.run.tracing.statements import lines_of

if TYPE_CHECKING:
    from tree_sitter import Node

_INERT = Regex(r"(pass|global|nonlocal|type_alias)_statement|decorator")
_PLACEHOLDER = Regex(r"raise NotImplementedError|if (\w+\.)?TYPE_CHECKING:")


def _role(node: "Node", parent: "Node", in_function: bool) -> Role | None:
    if node.type == "function_definition":
        return Role.FUNCTION
    if node.type == "block":
        return Role.BLOCK
    if _INERT.fullmatch(node.type) or ("import" in node.type and not in_function):
        return Role.INERT
    if not node.type.endswith("_statement") or node.type == "try_statement":
        return None
    first = node.children[0]
    is_annotation = first.type == "assignment" and not first.child_by_field_name("right")
    # A docstring compiles to nothing.
    is_constant = first.type in ("string", "concatenated_string", "ellipsis") and node.child_count == 1
    is_constant &= not any(part.type == "interpolation" for part in first.children)
    if is_annotation or is_constant or _PLACEHOLDER.match(text(node)):
        return Role.INERT
    return Role.STATEMENT


_GRAMMAR = Grammar(language="python", role=_role)


def _arm(request: ProbeRequest) -> Env:
    folder = request.folder / "python"
    folder.mkdir()
    shutil.copyfile(Path(__file__).with_name("_sitecustomize.py"), folder / "sitecustomize.py")
    (folder / "watched").write_bytes(b"\0".join(map(os.fsencode, request.files)))
    (folder / "log").touch()
    return {"PYTHONPATH": str(folder)}


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    # This maps each file and line to the functions in which that line ran.
    hits: dict[Path, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    doubt = ""
    for record in (request.folder / "python" / "log").read_text(errors="replace").split("\n"):
        if record.startswith("!"):
            doubt = doubt or record[2:]
            continue
        hit = re.fullmatch(r"(\d+) (\d+) (.*)", record)
        if hit:
            file_number, line, function = hit.groups()
            file = request.files[int(file_number)]
            hits[file][int(line)].add(function)
    lines = {}
    for file, functions in hits.items():
        found = outline(_GRAMMAR, file.read_bytes())
        ran = {statement: _has_run(statement, functions) for statement in found.statements}
        lines[file] = lines_of(found, ran)
        if doubt:
            lines[file] = lines[file].doubted(doubt)
    return lines


def _has_run(statement: Statement, functions: dict[int, set[str]]) -> bool:
    seen: set[str] = set()
    for line in range(statement.first, statement.header_end + 1):
        seen |= functions[line]
    body = statement.function and statement.function.child_by_field_name("body")
    if body and body.prev_sibling and body.prev_sibling.end_point[0] + 1 == statement.first:
        # In `def f(): return 1`, the line also runs when the function is defined.
        return name(statement.function) in seen
    return bool(seen)


PROBE = Probe(
    suffixes=(".py",),
    interpreters=r"python[\d.]*|uv",
    arm=_arm,
    read=_read,
    silence="no watched Python ran it; -I, -E, -S or a command that sets PYTHONPATH switches the probe off",
)
