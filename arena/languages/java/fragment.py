"""This module splits a block of Java into its imports, its types, its members and its statements."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from arena.languages.common.fragment import Fragment
from arena.languages.common.syntax import Splice, descendants, removal
from arena.regex import Regex
from arena.run.tracing.outline import text

if TYPE_CHECKING:
    from tree_sitter import Node

_TYPES = tuple(f"{kind}_declaration" for kind in ("class", "interface", "enum", "record", "annotation_type"))
_HEADER = ("package_declaration", "import_declaration")
_STATEMENT_EXPRESSIONS = (
    *("method_invocation", "assignment_expression", "object_creation_expression", "update_expression"),
    "switch_expression",
)
_MAIN = Regex(r"\bstatic\s+void\s+main\s*\(\s*(?:final\s+)?String\b")


class JavaFragment(Fragment):
    GRAMMAR = "java"
    SURROUNDINGS = (
        ("class A {", "}"),
        ("enum A {", "}"),
        ("switch (a) {", "}"),
        ("", "class A {}"),
        ("a", ";"),
        ("f(", ");"),
    )
    FUNCTIONS = ("method_declaration", "lambda_expression", "class_body", *_TYPES)

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.add_last_semicolon()

    @cached_property
    def imports(self) -> list[str]:
        return [" ".join(text(item).split()) for item in self.items if item.type == "import_declaration"]

    @cached_property
    def top_level_names(self) -> set[str]:
        names = set()
        for item in self.items:
            names.update(_declared_names(item))
        return names

    @cached_property
    def type_names(self) -> set[str]:
        return {
            text(node.child_by_field_name("name")) for node in descendants(self.root) if node.type in _TYPES
        }

    @cached_property
    def names_without_value(self) -> set[str]:
        """These are the variables that the fragment declares and never gives a value."""
        names = set()
        for item in self.items:
            if _has_no_value(item):
                names.update(_declared_names(item))
        return {name for name in names if not re.search(rf"\b{re.escape(name)}\s*=(?!=)", self.code)}

    @cached_property
    def main_class(self) -> str:
        """The main class is the fragment's class that has a `main` method. The name is empty if none has."""
        for item in self.items:
            if item.type in _TYPES and _MAIN.search(text(item)):
                return text(item.child_by_field_name("name"))
        return ""

    @property
    def has_loose_main(self) -> bool:
        return any(item.type == "method_declaration" and _MAIN.search(text(item)) for item in self.items)

    @property
    def has_statements(self) -> bool:
        return any(self._is_statement(item) for item in self.items)

    @property
    def is_listing(self) -> bool:
        """A listing shows signatures without their bodies, or a module's declaration."""
        methods = [item for item in self.items if item.type == "method_declaration"]
        is_module = any(item.type == "module_declaration" for item in self.items)
        return is_module or any(not method.child_by_field_name("body") for method in methods)

    def header(self) -> str:
        return self.only(lambda item: item.type == "import_declaration")

    def types(self, redeclared: set[str]) -> str:
        """Return the fragment's types. They lose `public`, which would tie each to a file of its own."""
        changes = []
        for item in self.items:
            if item.type in _TYPES and item.children[0].type == "modifiers":
                words = item.children[0].children
                changes += [removal(word) for word in words if word.type in ("public", "private", "static")]
        return self.only(
            lambda item: item.type in _TYPES and redeclared.isdisjoint(_declared_names(item)), changes
        )

    def members(self, redeclared: set[str]) -> str:
        return self.only(lambda item: self._is_member(item) and redeclared.isdisjoint(_declared_names(item)))

    def statements(self) -> str:
        return self.only(self._is_statement, self._bare_expressions())

    def _is_member(self, item: "Node") -> bool:
        if item.type == "method_declaration":
            return True
        if item.type != "local_variable_declaration":
            return False
        modifiers = text(item.children[0]) if item.children[0].type == "modifiers" else ""
        is_placeholder = not self.names_without_value.isdisjoint(_declared_names(item))
        return is_placeholder or bool(re.search(r"\b(?:public|private|protected|static)\b", modifiers))

    def _is_statement(self, item: "Node") -> bool:
        return item.type not in (*_HEADER, *_TYPES) and not self._is_member(item)

    def _bare_expressions(self) -> Iterator[Splice]:
        """Yield splices that assign each bare expression to a variable.

        A page may show an expression for its value, but Java does not allow that as a statement.
        """
        for item in self.items:
            if item.type == "expression_statement" and item.children[0].type not in _STATEMENT_EXPRESSIONS:
                yield Splice(item.start_byte, item.start_byte, f"Object arenaValue{item.start_byte} = ")


def _declared_names(item: "Node") -> list[str]:
    names = []
    for declarator in item.children_by_field_name("declarator") or [item]:
        name = declarator.child_by_field_name("name")
        if name:
            names.append(text(name))
    return names


def _has_no_value(item: "Node") -> bool:
    declarators = item.children_by_field_name("declarator")
    return bool(declarators) and not any(node.child_by_field_name("value") for node in declarators)
