"""This module turns a block into the module that the worker runs. It adds calls, and moves no line."""

import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from arena.languages.common.reading import text_of
from arena.languages.common.syntax import descendants, insertion, splice
from arena.languages.javascript.claims import ErrorClaim, ValueClaim, find_claims
from arena.languages.javascript.names import declared_names
from arena.languages.javascript.statements import TSX, javascript_tree, parts_of, role
from arena.regex import Regex
from arena.run.tracing.outline import Grammar, outline

if TYPE_CHECKING:
    from tree_sitter import Node

_HOLD_STATEMENTS = ("program", "statement_block", "switch_case", "switch_default")
_ASSIGNMENTS = ("assignment_expression", "for_in_statement")
_NAMES_OWN_FILE = Regex(r"__filename|import\.meta\.(url|filename)|argv\[1\]")


class _Wrap(NamedTuple):
    """A wrap is the text that goes before and after a stretch of code."""

    start: int
    end: int
    before: str
    after: str = ""


def make_request(code: str, name: str) -> dict[str, Any]:
    """Return what the worker needs to run `code` as the block `name`."""
    code = re.sub(r"\A#!", "//", code)
    root = javascript_tree(code)
    block = json.dumps(name)
    wraps = []
    lines = []
    last_top_level = None
    found = outline(Grammar(language=TSX, role=role), code.encode())
    for number, statement in enumerate([] if root.has_error else found.statements):
        # A function that is sent to another process or thread does not find the worker there, hence the `?.`.
        wraps.append(_mark(statement.node, f"globalThis.__arena?.mark({block}, {number})"))
        lines.append(sorted(line - 1 for line in found.lines(statement)))
        if statement.node.parent and statement.node.parent.type == "program":
            last_top_level = number
    for node in root.named_children:
        if node.type == "expression_statement":
            wraps.append(_around(parts_of(node)[0], "__arena.watch((", "))"))
    wraps += [_check(claim, block) for claim in find_claims(root)]
    is_module = any(node.type in ("import_statement", "export_statement") for node in root.named_children)
    return {
        "name": name,
        "code": f"__arena.enter(import.meta, {_accessors(root)});{_apply(code, wraps)}",
        "extension": "mjs" if is_module or "import.meta" in code else "cjs",
        "source": code if _NAMES_OWN_FILE.search(code) else None,
        "lines": None if root.has_error else lines,
        "globals": [] if is_module else _assigned_names(root),
        "lastStatement": last_top_level,
        "handles": re.findall(r"\b(?:uncaughtException|unhandledRejection)\b", code),
    }


def _assigned_names(root: "Node") -> list[str]:
    """Return the names that code assigns to. A script need not declare them, and a module must."""
    if root.named_children and "use strict" in text_of(root.named_children[0]):
        return []
    names = []
    for node in descendants(root):
        target = node.child_by_field_name("left") if node.type in _ASSIGNMENTS else None
        if target and target.type == "identifier" and not node.child_by_field_name("kind"):
            names.append(text_of(target))
    return names


def _accessors(root: "Node") -> str:
    """Return an object through which later blocks read and set the names that this one declares."""
    names = dict.fromkeys(name for node in root.named_children for name in declared_names(node))
    pairs = [f"get {name}() {{ return {name} }}, set {name}(__v) {{ {name} = __v }}" for name in names]
    return "{" + ", ".join(pairs) + "}"


def _mark(statement: "Node", call: str) -> _Wrap:
    if statement.parent and statement.parent.type == "arrow_function":
        return _around(statement, f"({call}, ", ")")
    while statement.parent and statement.parent.type in ("export_statement", "labeled_statement"):
        statement = statement.parent
    if statement.parent and statement.parent.type in _HOLD_STATEMENTS:
        return _around(statement, f"{call}; ", "")
    return _around(statement, f"{{ {call}; ", " }")


def _check(claim: ValueClaim | ErrorClaim, block: str) -> _Wrap:
    facts = claim._asdict()
    expression = facts.pop("expression")
    arguments = f"{block}, {json.dumps(facts)}"
    if isinstance(claim, ErrorClaim):
        if any(node.type == "await_expression" for node in descendants(expression)):
            return _around(expression, f"await __arena.claimError({arguments}, async () => (", "))")
        return _around(expression, f"__arena.claimError({arguments}, () => (", "))")
    callee = expression.child_by_field_name("function")
    if callee and re.fullmatch(r"console\.(log|info)", text_of(callee)):
        return _around(expression, f"__arena.claimPrinted({arguments}, {claim.shown}).", "")
    return _around(expression, f"__arena.claimValue({arguments}, {claim.shown}, (", "))")


def _around(node: "Node", before: str, after: str) -> _Wrap:
    """Return a wrap around `node`. It ends before any comment that the grammar counts as the node's end."""
    last = node
    while last.children:
        last = next(child for child in reversed(last.children) if child.type != "comment")
    return _Wrap(node.start_byte, last.end_byte, before, after)


def _apply(code: str, wraps: list[_Wrap]) -> str:
    """Return the wrapped code. If two wraps enclose the same text, the earlier one goes outside."""
    nested = sorted(wraps, key=lambda wrap: (wrap.start, -wrap.end))
    endings = [insertion(wrap.end, wrap.after) for wrap in reversed(nested)]
    return splice(code.encode(), endings + [insertion(wrap.start, wrap.before) for wrap in nested])
