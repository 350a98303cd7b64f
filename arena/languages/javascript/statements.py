"""This module parses JavaScript and TypeScript, and says which of their statements have to run."""

from typing import TYPE_CHECKING

from arena.regex import Regex
from arena.run.tracing.outline import Role, parse, text

if TYPE_CHECKING:
    from tree_sitter import Node

TSX = "typescript/tsx"
"""This grammar covers JavaScript, JSX and most of TypeScript."""
FUNCTIONS = Regex(r"(generator_|arrow_)?function(_declaration|_expression)?|method_definition")
DECLARATIONS = ("lexical_declaration", "variable_declaration")

_INERT = Regex(r"(ambient|interface|type_alias|enum)_declaration|(import|empty)_statement")
_NOT_STATEMENTS = ("export_statement", "try_statement", "labeled_statement", "do_statement")
_DIRECTIVE = Regex(r"""["']use """)
_LOADS = Regex(r"module\.exports\b|exports\.|(const|let|var) [^=]*= *(require|await import)\(")


def javascript_tree(code: str) -> "Node":
    return parse(TSX, code.encode()).root_node


def role(node: "Node", parent: "Node", in_function: bool) -> Role | None:
    """Return a node's role in an outline. Imports, exports and function definitions need not run."""
    if FUNCTIONS.fullmatch(node.type):
        return Role.FUNCTION
    if node.type in ("statement_block", "switch_body", "class_body"):
        return Role.BLOCK
    if _INERT.fullmatch(node.type):
        return Role.INERT
    is_body = node == parent.child_by_field_name("body")
    if parent.type.startswith("for_") and not is_body:
        return None
    if node.type in DECLARATIONS:
        value = parts_of(node)[-1].child_by_field_name("value")
        if not value or FUNCTIONS.fullmatch(value.type):
            return None
    elif not node.type.endswith("_statement") or node.type in _NOT_STATEMENTS:
        return Role.STATEMENT if is_body and parent.type == "arrow_function" else None
    if _DIRECTIVE.match(text(node)) or (not in_function and _LOADS.match(text(node))):
        return None
    return Role.STATEMENT


def parts_of(node: "Node") -> list["Node"]:
    """Return a node's named children, without its comments."""
    return [child for child in node.named_children if child.type != "comment"]
