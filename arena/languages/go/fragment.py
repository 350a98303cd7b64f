"""This module splits a block of Go into its imports, its declarations and its statements."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from arena.languages.common.fragment import Fragment
from arena.languages.common.syntax import Splice, descendants
from arena.regex import Regex
from arena.run.tracing.outline import text

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = ("function_declaration", "method_declaration")
_VALUES = ("var_declaration", "const_declaration")
_HEADER = ("package_clause", "import_declaration")
_EXAMPLE = Regex(
    r"func (?P<name>Example\w*)\(\) *\{(?s:.*)\n[ \t]*// *Output:(?P<output>.*(?:\n[ \t]*//.*)*)\s*\}"
)
# A fragment that is not a list of declarations and statements may fit inside one of these pairs.
_SURROUNDINGS = (
    ("type _ struct {", "}"),
    ("type _ interface {", "}"),
    ("switch _ {", "}"),
    ("select {", "}"),
    ("_ = T{", "}"),
    ("_(", ")"),
    ("var (", ")"),
    ("import (", ")"),
    ("func _() {", "}}"),
)


class Import(NamedTuple):
    alias: str
    path: str
    line: int


class ExampleFunction(NamedTuple):
    """An example function is one that `go test` would run, and compare with its `// Output:` comment."""

    name: str
    line: int
    """The `// Output:` comment starts on this line, counted from 0."""
    output: str


class GoFragment(Fragment):
    GRAMMAR = "go"
    SURROUNDINGS = _SURROUNDINGS
    FUNCTIONS = (*_FUNCTIONS, "func_literal")

    def variants(self) -> list[str]:
        # A list of signatures may name the receiver of each, as in `result.Int() int64`.
        without_receivers = re.sub(r"(?m)^\w+\.(?=\w+\()", "", self.code)
        return [self.code, self.code.rstrip().removesuffix(",") + ",", without_receivers]

    @cached_property
    def package(self) -> str:
        """This is the name in the fragment's package clause. It is empty if there is no such clause."""
        clauses = [node for node in self.items if node.type == "package_clause"]
        return text(clauses[0].named_children[-1]) if clauses else ""

    @cached_property
    def imports(self) -> list[Import]:
        imports = []
        for node in descendants(self.root, skip=_FUNCTIONS):
            if node.type == "import_spec":
                path = text(node.child_by_field_name("path")).strip('"`')
                imports.append(Import(text(node.child_by_field_name("name")), path, node.start_point.row))
        return imports

    @cached_property
    def selectors(self) -> dict[str, set[str]]:
        """This maps each name before a dot to the names after it, such as `fmt` to `Println`."""
        selectors = defaultdict(set)
        for node in descendants(self.root):
            if node.type in ("selector_expression", "qualified_type"):
                operand = node.children[0]
                if operand.type in ("identifier", "package_identifier"):
                    selectors[text(operand)].add(text(node.children[-1]))
        return dict(selectors)

    @cached_property
    def variables_used(self) -> set[str]:
        return {text(node) for node in descendants(self.root) if node.type == "identifier"}

    @cached_property
    def top_level_names(self) -> set[str]:
        return set(_names_bound_by_all(self.items))

    @cached_property
    def local_names(self) -> set[str]:
        """These are the names that the fragment binds, in any scope."""
        return set(_names_bound_by_all(descendants(self.root)))

    @cached_property
    def names_without_value(self) -> dict[str, str]:
        """This maps each top-level variable that is declared, and never given a value, to its type."""
        types: dict[str, str] = {}
        for item in self.items:
            for spec in _specs(item):
                if spec.type == "var_spec" and not spec.child_by_field_name("value"):
                    types |= dict.fromkeys(_bound_names(spec), text(spec.child_by_field_name("type")))
        for name in list(types):
            if re.search(rf"&{name}\b|\b{name}(?:, *\w+)* *=(?!=)", self.code):
                del types[name]
        return types

    @cached_property
    def example(self) -> ExampleFunction | None:
        """A fragment has an example only if it has exactly one example function and runs nothing else."""
        examples = []
        for item in self.items:
            found = _EXAMPLE.fullmatch(text(item)) if item.type == "function_declaration" else None
            if found:
                line = item.start_point.row + text(item).count("\n", 0, found.start("output"))
                output = re.sub(r"(?m)^[ \t]*// ?", "", found["output"]).strip()
                examples.append(ExampleFunction(found["name"], line, output))
        runs_more = self.has_statements or "main" in self.top_level_names
        if len(examples) != 1 or runs_more:
            return None
        return examples[0]

    @property
    def has_functions(self) -> bool:
        return any(item.type in _FUNCTIONS for item in self.items)

    @property
    def has_statements(self) -> bool:
        """A fragment has statements if it does more than declare things."""
        return any(
            item.type not in (*_HEADER, *_FUNCTIONS, *_VALUES, "type_declaration") for item in self.items
        )

    @property
    def result_count(self) -> int:
        """This is the largest number of values that one of the fragment's own `return` statements gives."""
        return max((values.named_child_count for values in self.returned_values), default=0)

    def declarations(self, redeclared: Collection[str]) -> str:
        """Return what belongs outside any function, without the declarations of `redeclared` names."""
        kept = [item for item in self._hoisted if not set(_bound_names(item)) & set(redeclared)]
        return self._only(kept)

    def statements(self, *, with_declarations: bool) -> str:
        """Return what belongs inside a function. Types, variables and constants may stand there too."""
        kept = [item for item in self.items if item.type not in _HEADER]
        if not with_declarations:
            kept = [item for item in kept if item not in self._hoisted]
        return self._only(kept)

    @cached_property
    def _hoisted(self) -> list["Node"]:
        hoisted = []
        is_after_statement = False
        for item in self.items:
            is_leading_value = item.type in _VALUES and not is_after_statement
            if is_leading_value or item.type in (*_FUNCTIONS, "type_declaration"):
                hoisted.append(item)
            elif item.type not in _HEADER:
                is_after_statement = True
        return hoisted

    def _only(self, kept: Collection["Node"]) -> str:
        uses: list[Splice] = []
        for item in kept:
            uses += _uses_of_variables(item, is_local=item not in self._hoisted)
        return self.only(kept.__contains__, uses)


def _specs(node: "Node") -> list["Node"]:
    """Return the entries of a `var`, `const` or `type` declaration."""
    if node.type not in (*_VALUES, "type_declaration", "var_spec_list"):
        return []
    specs = []
    for child in node.named_children:
        if child.type == "var_spec_list":
            specs += _specs(child)
        else:
            specs.append(child)
    return specs


def _bound_names(node: "Node") -> list[str]:
    """Return the names that `node` itself declares. A method's name is qualified by its receiver."""
    if node.type == "method_declaration":
        receiver = re.findall(r"\w+", text(node.child_by_field_name("receiver")).partition("[")[0])
        return [f"{''.join(receiver[-1:])}.{text(node.child_by_field_name('name'))}"]
    if node.type == "import_spec":
        return []
    is_spec_or_parameter = node.type.endswith(("_spec", "parameter_declaration"))
    if is_spec_or_parameter or node.type in ("function_declaration", "type_alias"):
        names = node.children_by_field_name("name")
    elif any(child.type == ":=" for child in node.children):
        left = node.child_by_field_name("left") or node.child_by_field_name("alias")
        names = left.named_children if left else []
    else:
        return _names_bound_by_all(_specs(node))
    return [text(name) for name in names if name.is_named and text(name) != "_"]


def _names_bound_by_all(nodes: Iterable["Node"]) -> list[str]:
    names = []
    for node in nodes:
        names += _bound_names(node)
    return names


def _uses_of_variables(item: "Node", is_local: bool) -> Iterator[Splice]:
    """Yield a `_ = x` for each variable, since Go refuses to build a function with an unused variable."""
    for node in descendants(item):
        if node.type not in ("short_var_declaration", "var_declaration", "range_clause", "receive_statement"):
            continue
        uses = "; ".join(f"_ = {name}" for name in _bound_names(node))
        if not uses or not node.parent:
            continue
        if node == item and not is_local:
            # This form is valid both inside and outside a function.
            yield Splice(node.end_byte, node.end_byte, "; " + uses.replace("_ = ", "var _ = "))
        elif node.parent.type in ("statement_list", "source_file"):
            yield Splice(node.end_byte, node.end_byte, f"; {uses}")
        else:
            start = _start_of_scope(node)
            if start:
                yield Splice(start, start, f" {uses};")


def _start_of_scope(declaration: "Node") -> int | None:
    """Return the offset where a statement's body starts, given a declaration in that statement's header."""
    statement = declaration.parent
    if statement and statement.type == "for_clause":
        statement = statement.parent
    if not statement:
        return None
    if statement.type == "communication_case":
        return next((child.end_byte for child in statement.children if child.type == ":"), None)
    body = statement.child_by_field_name("body") or statement.child_by_field_name("consequence")
    return body.start_byte + 1 if body else None
