"""Python: a `sitecustomize` on PYTHONPATH, which reaches every interpreter and virtual environment."""

import os
import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest, lines_of
from arena.run.tracing.outline import Grammar, Role, Statement, name, outline, text

if TYPE_CHECKING:
    from tree_sitter import Node

_INERT = re.compile(r"(pass|global|nonlocal|type_alias)_statement|decorator")
_PLACEHOLDER = re.compile(r"raise NotImplementedError|if (\w+\.)?TYPE_CHECKING:")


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
    return Role.INERT if is_annotation or is_constant or _PLACEHOLDER.match(text(node)) else Role.STATEMENT


_GRAMMAR = Grammar(language="python", role=_role)


def _arm(request: ProbeRequest) -> Env:
    folder = request.folder / "python"
    folder.mkdir()
    shutil.copyfile(Path(__file__).with_name("_sitecustomize.py"), folder / "sitecustomize.py")
    (folder / "watched").write_bytes(b"\0".join(map(os.fsencode, request.files)))
    (folder / "log").touch()
    return {"PYTHONPATH": str(folder)}


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    # By file and line, the functions in which it ran.
    hits: dict[Path, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    doubt = ""
    for record in (request.folder / "python" / "log").read_text(errors="replace").split("\n"):
        if record.startswith("!"):
            doubt = doubt or record[2:]
        elif hit := re.fullmatch(r"(\d+) (\d+) (.*)", record):
            hits[request.files[int(hit[1])]][int(hit[2])].add(hit[3])
    lines = {}
    for file, functions in hits.items():
        found = outline(_GRAMMAR, file.read_bytes())
        lines[file] = lines_of(found, {each: _ran(each, functions) for each in found.statements})
    return {file: each.doubted(doubt) if doubt else each for file, each in lines.items()}


def _ran(statement: Statement, functions: dict[int, set[str]]) -> bool:
    seen = set().union(*(functions[line] for line in range(statement.first, statement.header_end + 1)))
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
