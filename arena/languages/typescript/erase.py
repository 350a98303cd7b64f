"""This module turns TypeScript into JavaScript by erasing its types. Every line stays where it was.

This works with any version of Node. As a program, it reads stdin and writes stdout.
"""

import json
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from arena.languages.common.syntax import Splice, descendants, removal, splice
from arena.run.tracing.outline import parse, text

if TYPE_CHECKING:
    from tree_sitter import Node

GRAMMAR = "typescript/typescript"
_STATEMENTS = {
    *("abstract_method_signature", "ambient_declaration", "function_signature", "index_signature"),
    *("interface_declaration", "method_signature", "type_alias_declaration"),
}
_TYPES = {
    *("accessibility_modifier", "asserts_annotation", "implements_clause", "override_modifier"),
    *("type_annotation", "type_arguments", "type_parameters", "type_predicate_annotation"),
}
# This maps each type of node to the keywords and marks in it that only TypeScript understands.
_MARKS = {
    "abstract_class_declaration": ("abstract",),
    "method_definition": ("?",),
    "non_null_expression": ("!",),
    "optional_parameter": ("?", "readonly"),
    "public_field_definition": ("?", "!", "readonly"),
    "required_parameter": ("readonly",),
    "variable_declarator": ("!",),
}
_NOT_ERASABLE = {
    "decorator": "a decorator",
    "import_alias": "import … =",
    "import_require_clause": "import … = require",
    "internal_module": "a namespace",
    "module": "a namespace",
}


class NotErasable(Exception):
    """The code has syntax that only TypeScript's compiler can translate. The message has the line."""


def erase(code: str) -> str:
    """Return `code` as JavaScript. Columns stay too, except in enums and in constructors with properties."""
    source = code.encode()
    return splice(source, _splices(parse(GRAMMAR, source).root_node))


def with_lenient_imports(code: str) -> str:
    """Return erased code in which it is no error to import a name that turned out to be only a type."""
    source = code.encode()
    root = parse(GRAMMAR, source).root_node
    used = {text(node) for node in descendants(root, skip=["import_statement"]) if not node.child_count}
    splices = []
    for statement in root.named_children:
        if statement.type != "import_statement":
            continue
        bindings = []
        for specifier in descendants(statement):
            if specifier.type != "import_specifier" or text(specifier.named_children[-1]) in used:
                continue
            # A later block may use it as a value, so it is still bound.
            bindings.append(f"{text(specifier.named_children[0])}: {text(specifier.named_children[-1])}")
            splices.append(removal(specifier))
            if specifier.next_sibling and specifier.next_sibling.type == ",":
                splices.append(removal(specifier.next_sibling))
        if bindings:
            module = text(statement.child_by_field_name("source"))
            binding = f"const {{ {', '.join(bindings)} }} = await import({module});"
            splices.append(Splice(statement.start_byte, statement.start_byte, binding))
    return splice(source, splices)


def _blank(node: "Node", start: int | None = None, end: int | None = None, opening: str = "") -> Splice:
    """Return the splice that turns `node`, or the bytes of it from `start` to `end`, into spaces."""
    start = node.start_byte if start is None else start
    end = node.end_byte if end is None else end
    erased = (node.text or b"")[start - node.start_byte : end - node.start_byte].decode(errors="replace")
    return Splice(start, end, opening + re.sub(r"[^\r\n]", " ", erased)[len(opening) :])


def _splices(node: "Node") -> Iterator[Splice]:
    marks = {child.type for child in node.children if not child.is_named}
    operand = _cast_operand(node)
    if _is_type_statement(node, marks):
        # The semicolon keeps the statements on both sides from joining.
        yield _blank(node, opening=";")
    elif node.type in _TYPES:
        yield from _erase_type(node)
    elif operand:
        yield from _splices(operand)
        yield _blank(node, start=operand.end_byte)
    elif _is_type_entry(node, marks):
        yield _blank(node)
        if node.next_sibling and node.next_sibling.type == ",":
            yield _blank(node.next_sibling)
    elif node.type == "enum_declaration":
        yield from _translate_enum(node)
    elif node.is_named and node.type in _NOT_ERASABLE:
        line = node.start_point.row + 1
        raise NotErasable(
            f"line {line}: {_NOT_ERASABLE[node.type]} is more than a type, so it cannot be erased"
        )
    else:
        # What the grammar does not know stays as it is, and Node then says whether it is JavaScript.
        yield from _assign_parameter_properties(node)
        for child in node.children:
            if not child.is_named and child.type in _MARKS.get(node.type, ()):
                yield _blank(child)
            else:
                yield from _splices(child)


def _erase_type(node: "Node") -> Iterator[Splice]:
    before = node.prev_sibling
    after = node.next_sibling
    if before and after and after.type == "=>" and "\n" in text(node):
        # No line break may come between ")" and "=>", so the ")" moves to the end of the return type.
        yield _blank(before.children[-1])
        erased = _blank(node)
        yield erased._replace(text=erased.text[:-1] + ")")
    else:
        yield _blank(node)


def _cast_operand(node: "Node") -> "Node | None":
    """Return the `x` of `x as T`. The grammar reads `x as a.b.C` as `(x as a.b).C`, which this undoes."""
    while node.type in ("member_expression", "subscript_expression"):
        node = node.children[0]
    return node.children[0] if node.type in ("as_expression", "satisfies_expression") else None


def _is_type_statement(node: "Node", marks: set[str]) -> bool:
    if node.type in ("import_statement", "export_statement"):
        if "type" in marks or re.match(r"export\s+type\b", text(node)):
            return True
        declared = node.child_by_field_name("declaration")
        return declared is not None and _is_type_statement(declared, set())
    body = node.child_by_field_name("body")
    if node.type == "internal_module" and body:
        return all(
            inner.type == "comment" or _is_type_statement(inner, set()) for inner in body.named_children
        )
    if node.type == "public_field_definition":
        return not marks.isdisjoint(("declare", "abstract"))
    return node.type in _STATEMENTS


def _is_type_entry(node: "Node", marks: set[str]) -> bool:
    if node.type == "required_parameter":
        return node.children[0].type == "this"
    return node.type in ("import_specifier", "export_specifier") and "type" in marks


def _translate_enum(enum: "Node") -> Iterator[Splice]:
    """Turn an enum into a function that fills an object. A numeric member can also be looked up by value."""
    name = text(enum.child_by_field_name("name"))
    body = enum.children[-1]
    line_breaks = "\n" * (body.start_point.row - enum.start_point.row)
    opening = f"const {name} = ((__enum, __last) => {{{line_breaks}"
    yield Splice(enum.start_byte, body.start_byte + 1, opening)
    for member in body.children[1:-1]:
        if member.type == ",":
            yield _blank(member)
        elif member.type != "comment":
            written = text(member.child_by_field_name("name") or member)
            value = member.child_by_field_name("value")
            key = json.dumps(written) if written.isidentifier() else written
            # A later member may refer to this one by its bare name.
            constant = f"const {written} = " if re.fullmatch(r"[A-Z]\w*", written) else ""
            code = f"{constant}__last = __enum[{key}] = {text(value) or '__last + 1'};"
            code += f' if (typeof __last === "number") __enum[__last] = {key};'
            yield Splice(member.start_byte, member.end_byte, code)
    yield Splice(body.end_byte - 1, body.end_byte, "return __enum })({}, -1);")


def _assign_parameter_properties(method: "Node") -> Iterator[Splice]:
    """Add the assignments that `constructor(private x)` stands for."""
    parameters = method.child_by_field_name("parameters")
    body = method.child_by_field_name("body")
    if method.type != "method_definition" or not (parameters and body):
        return
    assignments = ""
    for parameter in parameters.named_children:
        if any(part.type in ("accessibility_modifier", "readonly") for part in parameter.children):
            name = text(parameter.child_by_field_name("pattern"))
            assignments += f"; this.{name} = {name};"
    position = body.start_byte + 1
    for statement in body.named_children:
        if re.match(r"super\s*\(", text(statement)):
            position = statement.end_byte
    if assignments:
        yield Splice(position, position, assignments)


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(erase(sys.stdin.buffer.read().decode(errors="replace")).encode())
    except NotErasable as error:
        sys.exit(str(error))
