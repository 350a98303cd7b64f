"""This module finds the statements of a source file with tree-sitter.

Coverage tools disagree about braces, headers and definitions. So each probe asks its tool only whether a
statement ran, and this module says which lines that statement has.
"""

import functools
import importlib
import re
from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING

import attrs

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Tree


class Role(Enum):
    """A role says what a node of the syntax tree is."""

    STATEMENT = auto()
    """The node runs, and may hold further statements."""
    LEAF = auto()
    """The node counts as one statement, whatever it holds."""
    BLOCK = auto()
    """The node holds statements, and ends the header of the statement that it is in."""
    FUNCTION = auto()
    """The node's contents run only when it is called."""
    INERT = auto()
    """Neither the node nor anything in it has to run, as with a type or an import."""


@attrs.frozen(kw_only=True)
class Grammar:
    language: str
    """This names the tree-sitter grammar, in the form that `parse` takes."""
    role: "Callable[[Node, Node, bool], Role | None]"
    """This function returns a node's role, given the node, its parent and whether it is inside a function."""


@attrs.define(eq=False)
class Statement:
    node: "Node"
    function: "Node | None"
    """This is the innermost function that contains the statement."""
    parent: "Statement | None"
    """The parent is the statement that holds this one, within the same function."""
    previous: "Statement | None"
    """This is the preceding statement in the same block."""
    header_end: int
    """The header ends on this line, which is the statement's last before any statement that it holds."""
    is_compound: bool = False

    @property
    def first(self) -> int:
        return self.node.start_point[0] + 1

    @property
    def last(self) -> int:
        return _last_line(self.node)


@attrs.frozen
class Outline:
    """An outline holds the statements of one source file. Its lines count from 1."""

    source: bytes
    statements: list[Statement]
    """The statements are in the order of the source."""
    empty: set[int]
    """These lines are blank, or hold only a comment."""
    unparsed: set[int]
    """The grammar could not make sense of these lines."""

    def lines(self, statement: Statement) -> set[int]:
        return set(range(statement.first, statement.header_end + 1)) - self.empty


def parse(grammar: str, source: bytes) -> "Tree":
    """Parse `source` with a tree-sitter grammar.

    `grammar` ends the name of a `tree_sitter_` package. In a package of several it is "package/grammar".
    """
    from tree_sitter import Parser

    return Parser(_load_grammar(grammar)).parse(source)


@functools.cache
def _load_grammar(grammar: str) -> "Language":
    from tree_sitter import Language

    package, _, member = grammar.partition("/")
    module = importlib.import_module(f"tree_sitter_{package}")
    return Language(getattr(module, f"language_{member}" if member else "language")())


def text(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def name(function: "Node | None") -> str:
    """Return the name of a function, or "" if it has none."""
    if not function:
        return ""
    declarator = function.child_by_field_name("declarator")
    if not declarator:
        return text(function.child_by_field_name("name"))
    match = re.search(r"(\w+)\s*\(", text(declarator))
    return match[1] if match else ""


def has_modifier(function: "Node | None", node_type: str, pattern: str) -> bool:
    """Return whether a function has a child of `node_type` whose text starts with `pattern`."""
    if not function:
        return False
    return any(child.type == node_type and re.match(pattern, text(child)) for child in function.children)


def outline(grammar: Grammar, source: bytes) -> Outline:
    """Parse `source` and return its outline."""
    rows = source.split(b"\n")
    found = Outline(source, [], {number for number, row in enumerate(rows, 1) if not row.strip()}, set())
    if b"\r" in source.strip() and b"\n" not in source.strip():
        # Lines that end in a bare CR are one line to tree-sitter.
        found.unparsed.update(range(1, source.count(b"\r") + 2))
        return found
    root = parse(grammar.language, source).root_node
    latest: dict[int, Statement] = {}
    # The walk is not recursive, since a long chain of operators makes a deep tree. Each item holds a node,
    # the node above it, its function, the statement that holds it, and the statement whose header it may be
    # part of.
    pending: list[tuple[Node, Node, Node | None, Statement | None, Statement | None]]
    pending = [(root, root, None, None, None)]
    while pending:
        node, above, function, parent, owner = pending.pop()
        row, column = node.start_point
        if "comment" in node.type:
            after = rows[node.end_point[0]][node.end_point[1] :] if node.end_point[1] else b""
            first = row + 1 + bool(rows[row][:column].strip())
            found.empty.update(range(first, _last_line(node) + 1 - bool(after.strip())))
            continue
        if node.is_error:
            found.unparsed.update(range(row + 1, _last_line(node) + 1))
        role = grammar.role(node, above, function is not None) if node.is_named else None
        if role is Role.INERT:
            continue
        if role and owner:
            owner.is_compound = True
        if role in (Role.STATEMENT, Role.LEAF):
            end = _last_line(node) if role is Role.LEAF else row + 1
            parent = owner = Statement(node, function, parent, latest.get(above.id), end)
            latest[above.id] = owner
            found.statements.append(owner)
        elif role is Role.FUNCTION:
            function = node
            parent = None
            owner = None
        elif role is Role.BLOCK:
            owner = None
        elif owner and not owner.is_compound and not node.child_count:
            owner.header_end = max(owner.header_end, _last_line(node))
        if role is not Role.LEAF:
            pending += [(child, node, function, parent, owner) for child in reversed(node.children)]
    return found


def _last_line(node: "Node") -> int:
    row, column = node.end_point
    # A node that takes in its line break ends at the start of the next line.
    return row + 1 if column or row == node.start_point[0] else row
