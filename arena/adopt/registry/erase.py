"""TypeScript on stdin, JavaScript on stdout: types become spaces, so lines and columns stay where they were.

It takes what current nodes take, which is syntax that can be erased. hooks.mjs runs it for older ones.
"""

import re
import sys
from collections.abc import Iterator

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

_STATEMENTS = {
    *("abstract_method_signature", "ambient_declaration", "function_signature", "index_signature"),
    *("interface_declaration", "method_signature", "type_alias_declaration"),
}
_TYPES = {
    *("accessibility_modifier", "asserts_annotation", "implements_clause", "override_modifier"),
    *("type_annotation", "type_arguments", "type_parameters", "type_predicate_annotation"),
}
# Keywords and marks that mean something to TypeScript alone, by the node that holds them.
_MARKS = {
    "abstract_class_declaration": ("abstract",),
    "method_definition": ("?",),
    "non_null_expression": ("!",),
    "optional_parameter": ("?",),
    "public_field_definition": ("?", "!", "readonly"),
    "variable_declarator": ("!",),
}
_NOT_ERASABLE = {
    "enum_declaration": "an enum",
    "import_alias": "import … =",
    "import_require_clause": "import … = require",
    "internal_module": "a namespace",
    "module": "a namespace",
    "type_assertion": "a <type> assertion",
}


class NotErasable(Exception):
    """The line and the cause."""


def erase(source: bytes) -> bytes:
    tree = Parser(Language(tree_sitter_typescript.language_typescript())).parse(source)
    pieces, position = [], 0
    for start, end, opening in sorted(_spans(tree.root_node)):
        blank = re.sub(r"[^\r\n]", " ", source[start:end].decode(errors="replace"))
        pieces += [source[position:start], (opening + blank[len(opening) :]).encode()]
        position = end
    return b"".join([*pieces, source[position:]])


def _spans(node: Node) -> Iterator[tuple[int, int, str]]:
    """What to blank, and what to start the blank with. A semicolon keeps two statements from joining."""
    marks = {child.type for child in node.children if not child.is_named}
    if _is_type_statement(node, marks):
        yield node.start_byte, node.end_byte, ";"
    elif node.type in _TYPES and (parenthesis := _split_arrow(node)):
        # No line break may come between ")" and "=>", so the ")" moves.
        yield parenthesis.start_byte, node.end_byte - 1, ""
        yield node.end_byte - 1, node.end_byte, ")"
    elif node.type in _TYPES:
        yield node.start_byte, node.end_byte, ""
    elif operand := _cast_operand(node):
        yield from _spans(operand)
        yield operand.end_byte, node.end_byte, ""
    elif _is_type_entry(node, marks):
        comma = node.next_sibling
        yield node.start_byte, (comma if comma and comma.type == "," else node).end_byte, ""
    elif what := _not_erasable(node, marks):
        raise NotErasable(
            f"line {node.start_point[0] + 1}: {what} is more than a type, so it cannot be erased"
        )
    else:
        # What the grammar does not know stays as it is, and node then says whether it is JavaScript.
        for child in node.children:
            if not child.is_named and child.type in _MARKS.get(node.type, ()):
                yield child.start_byte, child.end_byte, ""
            else:
                yield from _spans(child)


def _cast_operand(node: Node) -> Node | None:
    """The `x` of `x as T`. The grammar reads `x as a.b.C` as `(x as a.b).C`, which this undoes."""
    while node.type in ("member_expression", "subscript_expression"):
        node = node.children[0]
    return node.children[0] if node.type in ("as_expression", "satisfies_expression") else None


def _split_arrow(node: Node) -> Node | None:
    """Where `node` is an arrow function's return type of several lines, the ")" before it."""
    before, after = node.prev_sibling, node.next_sibling
    is_split = after is not None and after.type == "=>" and b"\n" in (node.text or b"")
    return before.children[-1] if before and is_split else None


def _is_type_statement(node: Node, marks: set[str]) -> bool:
    if node.type in ("import_statement", "export_statement"):
        declared = node.child_by_field_name("declaration")
        reexport = re.match(rb"export\s+type\b", node.text or b"") is not None
        return "type" in marks or reexport or (declared is not None and _is_type_statement(declared, set()))
    if node.type == "internal_module" and (body := node.child_by_field_name("body")):
        return all(
            inner.type == "comment" or _is_type_statement(inner, set()) for inner in body.named_children
        )
    is_field = node.type == "public_field_definition"
    return node.type in _STATEMENTS or (is_field and not marks.isdisjoint(("declare", "abstract")))


def _is_type_entry(node: Node, marks: set[str]) -> bool:
    if node.type == "required_parameter":
        return node.children[0].type == "this"
    return node.type in ("import_specifier", "export_specifier") and "type" in marks


def _not_erasable(node: Node, marks: set[str]) -> str | None:
    if node.type in ("required_parameter", "optional_parameter") and (
        "readonly" in marks or node.children[0].type == "accessibility_modifier"
    ):
        return "a parameter property"
    return _NOT_ERASABLE.get(node.type) if node.is_named else None


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(erase(sys.stdin.buffer.read()))
    except NotErasable as error:
        sys.exit(str(error))
