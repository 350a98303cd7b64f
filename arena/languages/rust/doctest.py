"""This module reads a block of Rust as rustdoc reads a doctest."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from arena.languages.common.fragment import Fragment
from arena.languages.common.syntax import descendants
from arena.run.tracing.outline import text

if TYPE_CHECKING:
    from tree_sitter import Node

_CRATE_LEVEL = ("inner_attribute_item", "extern_crate_declaration")
_OWN_SCOPES = ("function_item", "closure_expression", "async_block", "macro_definition")
_NOT_STATEMENTS = ("_item", "use_declaration", "extern_crate_declaration", "macro_definition")
# A fragment that is not a list of items and statements may fit inside one of these pairs.
_SURROUNDINGS = (
    ("struct S {", "}"),
    ("enum E {", "}"),
    ("match x {", "}"),
    ("x", ";"),
    ("f(", ");"),
    ("", "{}"),
)


def reveal_hidden_lines(code: str) -> str:
    """Return `code` with the lines that a leading `#` hides from the reader."""
    lines = []
    for line in code.split("\n"):
        if line.lstrip().startswith("##"):
            lines.append(line.replace("##", "#", 1))
        else:
            lines.append(re.sub(r"^\s*#(?:[ \t]|$)", "", line))
    return "\n".join(lines)


class Doctest(Fragment):
    GRAMMAR = "rust"
    OPENING = "fn f() {"
    FILLER = "todo!();"
    SURROUNDINGS = _SURROUNDINGS

    def __init__(self, code: str) -> None:
        super().__init__(reveal_hidden_lines(code))

    @cached_property
    def has_main(self) -> bool:
        if self.has_error:
            return re.search(r"(?m)^\s*(?:pub |async )*fn main\s*\(", self.code) is not None
        functions = [node for node in self.items if node.type == "function_item"]
        return any(text(function.child_by_field_name("name")) == "main" for function in functions)

    @cached_property
    def has_statements(self) -> bool:
        return any(not node.type.endswith(_NOT_STATEMENTS) for node in self.items)

    @cached_property
    def is_listing(self) -> bool:
        """A listing shows a method or a signature without the `impl` or the trait around it."""
        for node in self.items:
            parameters = node.child_by_field_name("parameters")
            if node.type == "function_signature_item" or re.match(r"\(\s*[&'\w ]*\bself\b", text(parameters)):
                return True
        return False

    def uses(self, node_type: str) -> bool:
        """Return whether the block's own statements hold a `node_type`, such as `await_expression`."""
        for node in descendants(self.root, skip=_OWN_SCOPES):
            if node.type == node_type:
                return True
            # The arguments of a macro are only tokens.
            if node.type == "token_tree":
                tokens = re.sub(r'"(?:[^"\\]|\\.)*"', "", text(node))
                if re.search(r"[\w)]\?" if node_type == "try_expression" else r"\.await\b", tokens):
                    return True
        return False

    @cached_property
    def top_level_names(self) -> set[str]:
        names = set()
        for node in self.items:
            binder = node.child_by_field_name("name") or node.child_by_field_name("pattern")
            binder = binder or node.child_by_field_name("argument")
            names.update(re.findall(r"\b\w+\b(?!::)", text(binder)))
        return names - {"main", "mut", "as", "self"}

    @cached_property
    def crate_lines(self) -> list[tuple[int, str]]:
        """These are the crate's attributes and `extern crate` items, each with its first line number."""
        return [(node.start_point.row, text(node)) for node in self._crate_nodes()]

    @cached_property
    def rest(self) -> str:
        """The rest is all the code that is not in `crate_lines`."""
        crate_nodes = self._crate_nodes()
        return self.only(lambda item: item not in crate_nodes)

    def _crate_nodes(self) -> "list[Node]":
        nodes = []
        for node in self.items:
            if node.type not in _CRATE_LEVEL:
                continue
            before = node.prev_named_sibling
            if before and before.type == "attribute_item":
                nodes.append(before)
            nodes.append(node)
        return nodes
