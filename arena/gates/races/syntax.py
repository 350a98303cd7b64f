"""A file's functions and comments by tree-sitter, for a lane that has no parser of its own."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from arena.gates.races.model import Function, Source
from arena.run.tracing import outline

if TYPE_CHECKING:
    from tree_sitter import Node

_BLOCKS = ("block", "statement_block")


def read(file: Path, language: str, *, functions: str, spawns: str) -> Source:
    """`functions` matches the types of the grammar's nodes, and `spawns` the text that starts a task.

    What the grammar cannot parse is left to the compiler to refuse.
    """
    found, comments, end_of_last = [], dict[int, str](), 0
    for node in _nodes(outline.parse(language, file.read_bytes()).root_node):
        first = node.start_point[0] + 1
        if node.type in ("comment", "line_comment", "block_comment"):
            for number, line in enumerate(outline.text(node).splitlines(), first):
                comments[number] = f"{comments.get(number, '')}{line}\n"
        elif node.start_byte >= end_of_last and re.fullmatch(functions, node.type) and _has_code(node):
            name = outline.name(node) or outline.name(node.parent) or "a function"
            starts = re.search(spawns, outline.text(node)) is not None
            found.append(Function(name, first, node.end_point[0] + 1, starts))
            end_of_last = node.end_byte
    return Source(tuple(found), (), comments)


def _nodes(root: "Node") -> Iterator["Node"]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def _has_code(function: "Node") -> bool:
    body = function.child_by_field_name("body")
    if body and body.type in _BLOCKS:
        return any("comment" not in child.type for child in body.named_children)
    # C# has these two without a `body`: `int Size => 1;` and a program's top-level statements.
    return body is not None or function.type in ("arrow_expression_clause", "global_statement")
