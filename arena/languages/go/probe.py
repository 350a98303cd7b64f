"""This probe sees Go run. An overlay gives the compiler copies in which every statement leaves a mark.

Go's own coverage leaves out test files, counts whole blocks, and is lost in a panic.
"""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest, Unobservable
from arena.run.tracing.marks import LOADED, insert, list_marks, mark_prefix, read_marks
from arena.run.tracing.outline import Grammar, Outline, Role, outline, parse
from arena.run.tracing.statements import lines_of

if TYPE_CHECKING:
    from tree_sitter import Node

# A mark is a directory, because making one, unlike a write, adds no ordering for the race detector.
_RECORDER = """
var {id}seen [{count} + 1]bool
var {id}folder, _ = {id}syscall.Getenv("ARENA_GO_MARKS")
var _ = {id}mark({count}, "loaded")

//go:norace
func {id}mark(statement int, name string) bool {{
	if !{id}seen[statement] && {id}folder != "" {{
		{id}syscall.Mkdir({id}folder+"/{id}"+name, 0700)
		{id}seen[statement] = true
	}}
	return true
}}
"""


def _role(node: "Node", parent: "Node", in_function: bool) -> Role | None:
    if node.type in ("function_declaration", "method_declaration", "func_literal"):
        return Role.FUNCTION
    if node.type == "block" or node.type.endswith("_case"):
        return Role.BLOCK
    if node.type in ("type_declaration", "const_declaration", "empty_statement"):
        return Role.INERT
    if parent.type == "labeled_statement":
        # A mark between a label and its loop would separate the two.
        if re.search("label|for|switch|select", node.type):
            return None
        return Role.STATEMENT
    if parent.type == "statement_list" and node.type != "labeled_statement":
        return Role.STATEMENT
    return None


_GRAMMAR = Grammar(language="go", role=_role)


def _add_marks(file: Path, found: Outline) -> bytes:
    """Return the file's source with a mark before each statement. Every line keeps its number."""
    prefix = mark_prefix(file, found.source)
    top = parse("go", found.source).root_node
    clause = next((node for node in top.children if node.type == "package_clause"), top)
    insertions = [(clause.end_byte, f'; import {prefix}syscall "syscall"')]
    for number, statement in enumerate(found.statements):
        insertions.append((statement.node.start_byte, f'{prefix}mark({number}, "{number}"); '))
    insertions.append((len(found.source), _RECORDER.format(id=prefix, count=len(found.statements))))
    return insert(found.source, insertions)


def _arm(request: ProbeRequest) -> Env:
    marks = {"ARENA_GO_MARKS": str(request.folder)}
    go = request.which("go")
    if not go:
        return marks
    replaced = {}
    for number, file in enumerate(request.files):
        copy = request.folder / f"marked-{number}.go"
        copy.write_bytes(_add_marks(file, outline(_GRAMMAR, file.read_bytes())))
        replaced[str(file)] = str(copy)
        request.marked_copies[str(copy)] = str(file)
    overlay = request.folder / "overlay.json"
    overlay.write_text(json.dumps({"Replace": replaced}))
    # The GOFLAGS environment variable hides whatever `go env -w` has set.
    flags = request.env.get("GOFLAGS") or request.call(go, "env", "GOFLAGS").strip()
    if "-overlay" in flags:
        raise Unobservable("GOFLAGS has an overlay already, and Go takes only one")
    return {**marks, "GOFLAGS": f"{flags} '-overlay={overlay}'".strip()}


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    marks = list_marks(request.folder)
    lines = {}
    for file in request.files:
        found = outline(_GRAMMAR, file.read_bytes())
        prefix = mark_prefix(file, found.source)
        if prefix + LOADED in marks:
            lines[file] = lines_of(found, read_marks(found, prefix, marks))
    return lines


PROBE = Probe(
    suffixes=(".go",),
    arm=_arm,
    read=_read,
    silence="it is in no program that the artifact's own build or run compiled",
    compiled=True,
)
