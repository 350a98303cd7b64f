"""This module splits a block of C or C++ into what belongs outside a function, and its statements."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from arena.languages.c.library import MAIN
from arena.languages.common.fragment import Fragment
from arena.languages.common.syntax import descendants
from arena.run.tracing.outline import text

if TYPE_CHECKING:
    from tree_sitter import Node

_DEFINITIONS = (
    "function_definition",
    "template_declaration",
    "namespace_definition",
    "linkage_specification",
)
_OUTSIDE = (
    *_DEFINITIONS,
    *("preproc_include", "preproc_def", "preproc_function_def", "preproc_call", "concept_definition"),
    *("class_specifier", "struct_specifier", "union_specifier", "enum_specifier", "type_definition"),
)
_DECLARATIONS = ("declaration", "using_declaration", "alias_declaration", "namespace_alias_definition")


class NativeFragment(Fragment):
    """A native fragment is a block of C or C++. The grammar of C++ parses both."""

    GRAMMAR = "cpp"
    OPENING = "void f() {"
    SURROUNDINGS = (
        ("struct A {", "};"),
        ("enum A {", "};"),
        ("switch (a) {", "}"),
        ("A a = {", "};"),
        ("a", ";"),
    )
    FUNCTIONS = ("lambda_expression", *_OUTSIDE)

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.add_last_semicolon()

    @cached_property
    def includes(self) -> list[str]:
        """These are the headers that the fragment includes, each with its quotes or angle brackets."""
        return re.findall(r'(?m)^[ \t]*#[ \t]*include[ \t]*([<"].*?[>"])', self.code)

    @property
    def has_main(self) -> bool:
        return MAIN.search(self.code) is not None

    @property
    def has_statements(self) -> bool:
        return any(item not in self._outside for item in self.items)

    @cached_property
    def top_level_names(self) -> set[str]:
        return {name for item in self.items for name in _declared_names(item)} - {"main"}

    def declarations(self, redeclared: set[str]) -> str:
        return self.only(lambda item: item in self._outside and redeclared.isdisjoint(_declared_names(item)))

    def statements(self) -> str:
        return self.only(lambda item: item not in self._outside)

    @cached_property
    def _outside(self) -> list["Node"]:
        """These items go outside a function: the definitions, and the leading declarations before one.

        A definition may use the declarations that come before it.
        """
        outside = []
        pending: list[Node] = []
        is_after_statement = False
        for item in self.items:
            if item.type in _OUTSIDE or text(item).startswith("extern ") or _is_conditional_definition(item):
                outside.append(item)
                if item.type in _DEFINITIONS:
                    outside += pending
            elif item.type in _DECLARATIONS and not is_after_statement:
                pending.append(item)
            else:
                is_after_statement = True
        return outside


def _is_conditional_definition(item: "Node") -> bool:
    return item.type.startswith("preproc_if") and any(child.type in _OUTSIDE for child in item.children)


def _declared_names(item: "Node") -> list[str]:
    if item.type == "template_declaration":
        return _declared_names(item.named_children[-1])
    names = []
    for declarator in item.children_by_field_name("declarator") or item.children_by_field_name("name"):
        identifiers = (
            node for node in descendants(declarator) if node.type in ("identifier", "type_identifier")
        )
        names.append(text(next(identifiers, None)))
    return names if item.type != "namespace_definition" else []
