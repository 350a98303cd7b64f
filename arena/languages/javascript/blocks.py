"""JavaScript, in node. Each block is a module of its own that shares its top-level names with later ones."""

import functools
import json
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.errors import ArenaError
from arena.judge.observations import Diagnostic, Missing, Parsed, Rejected, Reply, Step, Unchecked
from arena.judge.status import FRAGMENT
from arena.languages._reading import parse_tree, text_of, walk
from arena.languages.javascript.names import declared_names
from arena.languages.javascript.packages import link_packages
from arena.pages.model import Block
from arena.run.page.protocol import BlockSupport, NotRunnable, Settings, syntax_error

if TYPE_CHECKING:
    from tree_sitter import Node

_NODE = ("node", "--no-warnings", "--experimental-vm-modules", str(Path(__file__).with_name("worker.mjs")))
_ELISION = re.compile(r"(?:\.\.\.|…)(?=[ \t]*(?:[,;)}\]]|//|$))[,;]?", re.MULTILINE)
# What a fragment may stand in: an object, a class, a function, a switch, or a chain of calls.
_SURROUNDINGS = (
    ("", ""),
    ("_ = {", "}"),
    ("_ = ", ""),
    ("class _ extends Object {", "}"),
    ("async function* _() {", "}"),
    ("switch (_) {", "}"),
    ("_", ""),
    ("", "{}"),
    ("interface _ {", "}"),
)
_LITERALS = ("number", "string", "true", "false", "null", "undefined", "array", "object", "pair")
_PARTS_OF_LITERALS = ("string_fragment", "escape_sequence", "property_identifier")
_DECLARATIONS = ("lexical_declaration", "variable_declaration")


def _tree(code: str) -> "Node":
    """This grammar holds JavaScript, JSX and TypeScript."""
    return parse_tree("tree_sitter_typescript", "language_tsx", code)


def diagnose(
    texts: Sequence[str], errors_of: Callable[[Sequence[str]], list[Rejected | None]]
) -> list[Diagnostic]:
    """Ask a parser twice at most: about the texts, then about what the faulty ones may be fragments of."""
    errors = errors_of(texts)
    faulty = [text for text, error in zip(texts, errors, strict=True) if error]
    wholes = [f"{a}\n{_ELISION.sub('', text)}\n{b}" for text in faulty for a, b in _SURROUNDINGS]
    retried = iter(errors_of(wholes) if wholes else ())
    diagnostics: list[Diagnostic] = []
    for text, error in zip(texts, errors, strict=True):
        if not error:
            diagnostics.append(Parsed())
        elif not all([next(retried) for _ in _SURROUNDINGS]):  # noqa: C419 (it takes all of its answers)
            diagnostics.append(Parsed(is_fragment=True))
        elif not _tree(text).has_error:
            diagnostics.append(
                Unchecked(f"its syntax is newer than the parser's, or an extension: {error.message}")
            )
        else:
            diagnostics.append(attrs.evolve(error, line=min(error.line, text.count("\n"))))
    return diagnostics


def _errors(texts: Sequence[str]) -> list[Rejected | None]:
    env = {name: value for name, value in os.environ.items() if name != "NODE_OPTIONS"}
    done = subprocess.run([*_NODE, "--parse"], input=json.dumps(texts).encode(), capture_output=True, env=env)
    if done.returncode:
        raise ArenaError(f"node could not parse the JavaScript blocks: {done.stderr.decode().strip()[:200]}")
    return [
        error and syntax_error(error[0], error[1] or _first_fault(text))
        for text, error in zip(texts, json.loads(done.stdout), strict=True)
    ]


def _first_fault(text: str) -> int:
    """Its line, from 1."""
    return next((it.start_point.row for it in walk(_tree(text)) if it.is_error or it.is_missing), 0) + 1


def _is_literal(text: str) -> bool:
    root = _tree(f"({text}\n)")
    return not root.has_error and all(
        node.type in (*_LITERALS, *_PARTS_OF_LITERALS)
        or text_of(node) in ("NaN", "Infinity")
        or (node.type == "unary_expression" and text_of(node)[0] == "-")
        for node in list(walk(root))[3:]
        if node.is_named
    )


def _claim(statement: "Node") -> tuple["Node", int, str] | None:
    """The expression of a statement that a comment follows, and that comment's line and literal."""
    if statement.type not in ("expression_statement", *_DECLARATIONS):
        return None
    last = statement.children[-1]
    comment = last if last.type == "comment" else statement.next_sibling
    if not comment or not (found := re.fullmatch(r"//\s*(=>|->|→)?\s*(\S.*?);?\s*", text_of(comment))):
        return None
    parts = [part for part in statement.named_children if part.type != "comment"]
    lines_later = comment.start_point.row - parts[-1].end_point.row
    # Without the arrow, a comment on the next line or after a declaration may be any remark.
    if lines_later > bool(found[1]) or (statement.type in _DECLARATIONS and not found[1]):
        return None
    value = parts[-1].child_by_field_name("value") if statement.type in _DECLARATIONS else parts[0]
    # An array or an object may go on in the comments below.
    literal, below = found[2], statement.next_sibling if comment == last else comment.next_sibling
    while literal[0] in "[{" and _is_open(literal) and below and text_of(below).startswith("//"):
        literal, below = f"{literal} {text_of(below)[2:].strip().removesuffix(';')}", below.next_sibling
    return (value, comment.start_point.row, literal) if value and _is_literal(literal) else None


def _is_open(literal: str) -> bool:
    return sum(map(literal.count, "[{")) > sum(map(literal.count, "]}"))


def _module(code: str) -> str:
    """`code` with calls to the worker added, and no line moved."""
    root, source = _tree(code), code.encode()
    insertions: list[tuple[int, str]] = []
    for node in walk(root):
        if claim := _claim(node):
            value, line, literal = claim
            facts = f"{line}, {json.dumps(literal)}, {literal}"
            callee = value.child_by_field_name("function")
            if callee and re.fullmatch(r"console\.(log|info)", text_of(callee)):
                insertions.append((callee.start_byte, f"__arena.claimPrinted({facts})."))
            else:
                insertions += [(value.start_byte, f"__arena.claim({facts}, ("), (value.end_byte, "))")]
        elif node.type == "expression_statement" and node.parent == root:
            value = node.named_children[0]
            insertions += [(value.start_byte, "__arena.watch(("), (value.end_byte, "))")]
    for position, text in sorted(insertions, key=lambda insertion: insertion[0])[::-1]:
        source = source[:position] + text.encode() + source[position:]
    names = dict.fromkeys(name for node in root.named_children for name in declared_names(node))
    shared = ", ".join(
        f"get {name}() {{ return {name} }}, set {name}(__v) {{ {name} = __v }}" for name in names
    )
    return f"__arena.share({{{shared}}});" + re.sub(r"\A#!", "//", source.decode())


def make_step(code: str) -> Step:
    """Return the step that runs a whole block. The worker keeps one claim for each line."""
    claims = filter(None, map(_claim, walk(_tree(code))))
    return Step(code=code, claims=len({line for _, line, _ in claims}))


@attrs.frozen
class NodeRunner:
    settings: Settings

    def command(self, token: str) -> Sequence[str]:
        return [*_NODE, token]

    def steps(self, block: Block) -> list[Step]:
        code = self.settings.replaced(block.text)
        # Starting node only to parse is slow, so it is asked only about what the grammar doubts.
        nodes = [] if (root := _tree(code)).has_error else list(walk(root))
        doubted = not nodes or any(re.match("jsx_|type_annotation|return_statement", n.type) for n in nodes)
        if doubted and (parsed := diagnose([code], _errors)[0]) != Parsed():
            raise NotRunnable(parsed if isinstance(parsed, Rejected | Unchecked) else FRAGMENT)
        return [make_step(code)]

    def request(self, step: Step, name: str) -> bytes:
        return json.dumps({"name": name, "code": _module(step.code)}).encode() + b"\n"


def _find_missing(reply: Reply) -> Missing | None:
    message = reply.error.message if reply.error else ""
    found = re.match(r"ReferenceError: ([\w$]+) is not defined", message)
    if found:
        return Missing("name", found[1])
    found = re.search(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)'", message)
    return Missing("module", found[1]) if found else None


def _defined_names(code: str) -> set[str]:
    return {name for node in _tree(code).named_children for name in declared_names(node)}


def _set_up(settings: Settings, folder: Path) -> None:
    manifest = settings.manifests.get("javascript") or settings.manifests.get("typescript")
    link_packages(settings.worktree, folder, manifest.parent if manifest else settings.worktree)


BLOCKS = BlockSupport(
    parse=functools.partial(diagnose, errors_of=_errors),
    runner=NodeRunner,
    find_missing=_find_missing,
    defined_names=_defined_names,
    set_up=_set_up,
)
