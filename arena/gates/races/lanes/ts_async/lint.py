"""The lint rule for TypeScript and JavaScript finds an interval that nothing can clear."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from arena.gates.races.model import Defect
from arena.gates.races.syntax import ancestors, callee, lint_finding, walk
from arena.regex import Regex
from arena.run.tracing.outline import text

if TYPE_CHECKING:
    from tree_sitter import Node

FUNCTIONS = r"(generator_|arrow_)?function(_declaration|_expression)?|method_definition"
_SET_INTERVAL = Regex(r"((window|globalThis|global|self|timers)\.)?setInterval")


def lint(file: Path, root: "Node") -> Iterator[Defect]:
    for node in walk(root):
        if node.type != "call_expression" or not _SET_INTERVAL.fullmatch(callee(node)):
            continue
        function = _enclosing_function(node)
        # An interval that a program sets as it starts is meant to last as long as the program.
        if function and not _runs_once(function) and _is_handle_lost(node, function):
            message = "nothing keeps this interval's handle, so it can never be cleared"
            yield lint_finding("uncleared-interval", message, "interval set", file, node)


def _enclosing_function(node: "Node") -> "Node | None":
    for ancestor in ancestors(node):
        if re.fullmatch(FUNCTIONS, ancestor.type):
            return ancestor
    return None


def _runs_once(function: "Node") -> bool:
    """Return whether `function` is `main`, or is called where it is written."""
    if text(function.child_by_field_name("name")) == "main":
        return True
    parent = function.parent
    return (
        parent is not None and parent.type == "parenthesized_expression" and not _enclosing_function(parent)
    )


def _is_handle_lost(call: "Node", function: "Node") -> bool:
    """Return whether the result of `call` is discarded, or put in a local that is never mentioned again."""
    parent = call.parent
    if parent is None or parent.type == "expression_statement":
        return True
    if parent.type != "variable_declarator":
        return False
    name = parent.child_by_field_name("name")
    if not name or name.type != "identifier" or text(parent.parent).startswith("using"):
        return False
    return sum(node.text == name.text for node in walk(function) if not node.child_count) == 1
