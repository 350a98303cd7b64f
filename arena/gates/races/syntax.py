"""This module reads functions, comments and spawns with tree-sitter, for lanes that have no parser."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.gates.races.model import Defect, DefectSide, Function, ParsedFile, Spawn
from arena.run.tracing import outline

if TYPE_CHECKING:
    from tree_sitter import Node

_BLOCKS = ("block", "statement_block", "function_body")
_COMMENTS = ("comment", "line_comment", "block_comment", "multiline_comment")
_CALLS = (
    "call_expression",
    "new_expression",
    "invocation_expression",
    "object_creation_expression",
    "constructor_expression",
)
# Swift's grammar has these node types in place of a field `arguments`.
_CALL_SUFFIXES = ("call_suffix", "constructor_suffix")


@attrs.frozen(kw_only=True)
class Syntax:
    """A syntax says what a lane looks for in a tree-sitter grammar."""

    grammar: str
    functions: str
    """This regular expression matches the types of the nodes that are functions."""
    spawners: str
    """This regular expression matches the end of a callee that starts a thread or a task (`Task.Run`)."""
    is_observable: "Callable[[Node], bool]" = lambda call: True
    """This returns whether the lane's probe can tell that a given call of a spawner ran."""
    lint: "Callable[[Path, Node], Iterable[Defect]]" = lambda file, root: ()

    def read(self, file: Path) -> ParsedFile:
        """Parse `file`. What the grammar cannot parse is left to the compiler to refuse."""
        root = outline.parse(self.grammar, file.read_bytes()).root_node
        functions = []
        spawns = []
        comments: dict[int, str] = {}
        end_of_last_function = 0
        for node in walk(root):
            if node.type in _COMMENTS:
                for number, line in enumerate(outline.text(node).splitlines(), first_line(node)):
                    comments[number] = f"{comments.get(number, '')}{line}\n"
            elif node.type in _CALLS and self._is_spawn(node):
                spawns.append(Spawn(first_line(node), last_line(node)))
            elif node.start_byte >= end_of_last_function and self._is_function(node):
                functions.append(self._describe_function(node))
                end_of_last_function = node.end_byte
        return ParsedFile(tuple(functions), tuple(self.lint(file, root)), comments, tuple(spawns))

    def _is_spawn(self, call: "Node") -> bool:
        return re.search(rf"\b({self.spawners})(<.*>)?$", callee(call)) is not None and self.is_observable(
            call
        )

    def _is_function(self, node: "Node") -> bool:
        return re.fullmatch(self.functions, node.type) is not None and _has_code(node)

    def _describe_function(self, node: "Node") -> Function:
        name = outline.name(node) or outline.name(node.parent) or "a function"
        # Search the text and not the tree, since a macro's arguments are not parsed.
        spawns = re.search(rf"\b({self.spawners})\s*[(<{{]", outline.text(node)) is not None
        return Function(name, first_line(node), last_line(node), spawns)


def walk(root: "Node") -> Iterator["Node"]:
    """Yield `root` and the named nodes below it, in the order of the text."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.named_children)


def ancestors(node: "Node") -> Iterator["Node"]:
    """Yield the nodes around `node`, innermost first."""
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def callee(call: "Node") -> str:
    """Return the end of a call's text before its arguments, such as `new Thread` or `Task.Run`."""
    arguments = call.child_by_field_name("arguments")
    if call.child_count and call.children[-1].type in _CALL_SUFFIXES:
        arguments = call.children[-1]
    if not arguments:
        return ""
    before = (call.text or b"")[: arguments.start_byte - call.start_byte]
    return before[-200:].decode(errors="replace").strip()


def first_line(node: "Node") -> int:
    return node.start_point[0] + 1


def last_line(node: "Node") -> int:
    return node.end_point[0] + 1


def lint_finding(kind: str, message: str, what: str, file: Path, node: "Node") -> Defect:
    return Defect(kind, message, (DefectSide(what, file, first_line(node)),), lint=True)


def _has_code(function: "Node") -> bool:
    body = function.child_by_field_name("body")
    if body and body.type in _BLOCKS:
        return any(child.type not in _COMMENTS for child in body.named_children)
    if any(child.type in ("statements", "computed_getter") for child in function.named_children):
        return True  # The node is one of Swift's properties.
    # Two kinds of C# function have no `body`: `int Size => 1;` and a program's top-level statements.
    return body is not None or function.type in ("arrow_expression_clause", "global_statement")
