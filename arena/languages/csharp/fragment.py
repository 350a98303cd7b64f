"""This module splits a block of C# into its `using` directives, types, members and statements."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from arena.languages.common.fragment import Fragment
from arena.languages.common.syntax import Splice, descendants
from arena.regex import Regex
from arena.run.tracing.outline import text

if TYPE_CHECKING:
    from tree_sitter import Node

_TYPES = tuple(
    f"{kind}_declaration"
    for kind in ("class", "struct", "interface", "enum", "record", "delegate", "namespace")
)
_MEMBER = Regex(r"(?:\[.*\]\s*)*(?:public|private|protected|internal)\b")


class CSharpFragment(Fragment):
    GRAMMAR = "c_sharp"
    SURROUNDINGS = (
        ("class A {", "}"),
        ("class A {", "; }"),
        ("enum A {", "}"),
        ("switch (a) {", "}"),
        ("_ = new A {", "};"),
        ("", "class A {}"),
        ("a", ";"),
        ("F(", ");"),
    )
    FUNCTIONS = ("local_function_statement", "lambda_expression", "anonymous_method_expression", *_TYPES)

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.add_last_semicolon()

    @cached_property
    def usings(self) -> list[str]:
        directives = [text(item) for item in self.items if item.type == "using_directive"]
        return [" ".join(directive.removeprefix("global ").split()) for directive in directives]

    @cached_property
    def top_level_names(self) -> set[str]:
        return {name for item in self.items for name in _declared_names(item)}

    @property
    def has_main(self) -> bool:
        return re.search(r"\bstatic\s+(?:async\s+)?[\w<>]+\s+Main\s*\(", self.code) is not None

    @property
    def has_statements(self) -> bool:
        return any(
            _is_statement(item) and item.children[0].type != "local_function_statement" for item in self.items
        )

    @property
    def is_listing(self) -> bool:
        """A listing shows members that make sense only in their own class, or signatures with no body."""
        for item in self.items:
            inner = item.children[0] if item.type == "global_statement" else item
            if inner.type == "local_function_statement":
                head = text(inner).partition("{")[0]
                if not inner.child_by_field_name("body") or re.search(r"\boverride\b|\(\s*this\b", head):
                    return True
        return False

    def header(self) -> str:
        changes = [
            Splice(item.start_byte, item.start_byte + 7, "")
            for item in self.items
            if text(item).startswith("global ")
        ]
        return self.only(lambda item: item.type == "using_directive", changes)

    def types(self, redeclared: set[str]) -> str:
        return self.only(lambda item: item.type in _TYPES and redeclared.isdisjoint(_declared_names(item)))

    def members(self, redeclared: set[str]) -> str:
        return self.only(lambda item: _is_member(item) and redeclared.isdisjoint(_declared_names(item)))

    def statements(self) -> str:
        return self.only(_is_statement)


def _is_member(item: "Node") -> bool:
    if item.type != "global_statement":
        return False
    return bool(_MEMBER.match(text(item)) or re.match(r"static\s[^({=]*\bMain\s*\(", text(item)))


def _is_statement(item: "Node") -> bool:
    return item.type == "global_statement" and not _is_member(item)


def _declared_names(item: "Node") -> list[str]:
    inner = item.children[0] if item.type == "global_statement" else item
    if inner.type != "local_declaration_statement":
        return [text(name) for name in inner.children_by_field_name("name")]
    declarators = descendants(inner, skip=["variable_declarator"])
    patterns = [text(node.children[0]) for node in declarators if node.type == "variable_declarator"]
    return re.findall(r"\w+", " ".join(patterns))
