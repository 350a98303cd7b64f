"""This module finds the names that a statement of JavaScript or TypeScript declares."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from arena.run.tracing.outline import text

if TYPE_CHECKING:
    from tree_sitter import Node

_NAMES = ("identifier", "type_identifier", "shorthand_property_identifier_pattern")
# This maps each type of node to the fields that may hold what it binds. The first that is present counts.
_BINDING_FIELDS = {
    "export_statement": ("declaration",),
    "import_specifier": ("alias", "name"),
    "pair_pattern": ("value",),
    "assignment_pattern": ("left",),
    "object_assignment_pattern": ("left",),
    **dict.fromkeys(
        (
            *("variable_declarator", "class_declaration", "function_declaration"),
            *("generator_function_declaration", "abstract_class_declaration", "function_signature"),
            *("interface_declaration", "type_alias_declaration", "enum_declaration"),
        ),
        ("name",),
    ),
}
_BINDING_LISTS = (
    *("lexical_declaration", "variable_declaration", "ambient_declaration"),
    *("import_statement", "import_clause", "named_imports", "namespace_import"),
    *("object_pattern", "array_pattern", "rest_pattern"),
)


def declared_names(node: "Node") -> Iterator[str]:
    """Yield the names that a top-level statement, or a part of one, binds."""
    if node.type in _NAMES:
        yield text(node)
    elif node.type in _BINDING_LISTS:
        for child in node.named_children:
            yield from declared_names(child)
    for field in _BINDING_FIELDS.get(node.type, ()):
        part = node.child_by_field_name(field)
        if part:
            yield from declared_names(part)
            break
