"""This module reads the comments that say what a statement of JavaScript gives, prints or throws."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from arena.languages.common.reading import text_of
from arena.languages.common.syntax import descendants
from arena.languages.javascript.statements import DECLARATIONS, javascript_tree, parts_of
from arena.regex import Regex

if TYPE_CHECKING:
    from tree_sitter import Node

_COMMENT = Regex(r"//\s*(?P<arrow>=>|->|→)?\s*(?P<shown>\S.*?);?\s*")
_LITERALS = ("number", "string", "true", "false", "null", "undefined", "array", "object", "pair")
_PARTS_OF_LITERALS = ("string_fragment", "escape_sequence", "property_identifier")
_CROSS = "\N{CROSS MARK}"
_TICK = "\N{WHITE HEAVY CHECK MARK}"
_TYPE = r"(?:[A-Z$][\w$]*)?(?:Error|Exception)\b"
_THROWS = Regex(
    r"(?i:(?:this |it )?(?:throws|will throw|rejects|will reject)\b(?: with)?|uncaught\b)[ :]*(?i:an? |new )?"
    rf"|(?={_TYPE}(?::|$))"
)
_DETAIL = Regex(rf"""`?(?P<type>{_TYPE})?`?(?:[ (]*(["'])(?P<quoted>.+)\2\)?$|: *(?P<message>.+))?""")
# With one of these words, the comment is about other arguments than those on its line.
_CONDITION = Regex(r"\b(if|when|unless|on|for|in|otherwise|or)\b")


class ValueClaim(NamedTuple):
    """A value claim is a comment that gives the value of an expression, or what `console.log` prints."""

    expression: "Node"
    line: int
    shown: str


class ErrorClaim(NamedTuple):
    """An error claim is a comment that says that an expression throws."""

    expression: "Node"
    line: int
    shown: str
    type: str = ""
    message: str = ""
    strength: Literal["throws", "refuses", "may-throw"] = "throws"
    """A cross mark means "refuses" if a call of the same function also has a tick mark.

    Such a call must refuse its input, which it may do by returning false.

    Any other cross may only mark bad style. It means "may-throw", which allows an error and promises none.
    """


def find_claims(root: "Node") -> list[ValueClaim | ErrorClaim]:
    """Return the claims in a syntax tree."""
    remarks = []
    for node in descendants(root):
        remark = _find_remark(node)
        if remark:
            remarks.append(remark)
    ticked = {_callee(remark.expression) for remark in remarks if remark.shown.startswith(_TICK)}
    claims: list[ValueClaim | ErrorClaim] = []
    for remark in remarks:
        claim = _read_value(remark) or _read_error(remark, ticked - {""})
        if claim:
            claims.append(claim)
    claimed = {claim.expression for claim in claims}
    for claim in _find_crossed_arguments(root):
        if claim.expression not in claimed:
            claimed.add(claim.expression)
            claims.append(claim)
    return claims


def _find_crossed_arguments(root: "Node") -> Iterator[ErrorClaim]:
    """Yield a claim for each call that has a cross among its arguments, which may span several lines."""
    for comment in descendants(root):
        if comment.type != "comment" or not text_of(comment).lstrip("/ ").startswith(_CROSS):
            continue
        node = comment.parent
        while node and node.type in ("object", "array", "pair", "arguments"):
            node = node.parent
        if (
            node
            and node.type == "call_expression"
            and not any(part.type == "yield" for part in descendants(node))
        ):
            yield ErrorClaim(
                node, comment.start_point.row, text_of(comment).lstrip("/ "), strength="may-throw"
            )


def count_promises(claims: list[ValueClaim | ErrorClaim]) -> int:
    """Return how many lines have a claim that must be reached."""
    optional = [claim for claim in claims if isinstance(claim, ErrorClaim) and claim.strength == "may-throw"]
    return len({claim.line for claim in claims if claim not in optional})


class _Remark(NamedTuple):
    """A remark is a line comment on the last line of a statement, or right below it."""

    expression: "Node"
    comment: "Node"
    shown: str
    has_arrow: bool
    is_below: bool
    is_declaration: bool
    following: "Node | None"


def _find_remark(statement: "Node") -> _Remark | None:
    is_declaration = statement.type in DECLARATIONS
    if not (is_declaration or statement.type == "expression_statement"):
        return None
    # Without a semicolon, the grammar may count the comment as a part of the statement.
    is_inside = statement.children[-1].type == "comment"
    comment = statement.children[-1] if is_inside else statement.next_sibling
    found = _COMMENT.fullmatch(text_of(comment)) if comment and comment.type == "comment" else None
    if not (comment and found):
        return None
    parts = parts_of(statement)
    expression = parts[-1].child_by_field_name("value") if is_declaration else parts[0]
    lines_later = comment.start_point.row - parts[-1].end_point.row
    if not expression or lines_later > 1:
        return None
    following = statement.next_sibling if is_inside else comment.next_sibling
    return _Remark(
        expression, comment, found["shown"], bool(found["arrow"]), lines_later == 1, is_declaration, following
    )


def _read_value(remark: _Remark) -> ValueClaim | None:
    # Without the arrow, a comment on the next line or after a declaration may be any remark.
    if not remark.has_arrow and (remark.is_below or remark.is_declaration):
        return None
    # An array or an object may go on in the comments below.
    literal = remark.shown
    below = remark.following
    while literal[0] in "[{" and _is_open(literal) and below and text_of(below).startswith("//"):
        literal += " " + text_of(below)[2:].strip().removesuffix(";")
        below = below.next_sibling
    if not _is_literal(literal):
        return None
    return ValueClaim(remark.expression, remark.comment.start_point.row, literal)


def _is_open(literal: str) -> bool:
    return sum(map(literal.count, "[{")) > sum(map(literal.count, "]}"))


def _is_literal(text: str) -> bool:
    root = javascript_tree(f"({text}\n)")
    if root.has_error:
        return False
    # The first three nodes are the program, its statement and the parentheses.
    for node in list(descendants(root))[3:]:
        is_negative = node.type == "unary_expression" and text_of(node).startswith("-")
        is_allowed = node.type in (*_LITERALS, *_PARTS_OF_LITERALS) or text_of(node) in ("NaN", "Infinity")
        if node.is_named and not (is_allowed or is_negative):
            return False
    return True


def _read_error(remark: _Remark, ticked: set[str]) -> ErrorClaim | None:
    if _introduces_next_statement(remark) or any(n.type == "yield" for n in descendants(remark.expression)):
        return None
    claim = ErrorClaim(remark.expression, remark.comment.start_point.row, remark.shown)
    words = remark.shown.removeprefix(_CROSS).lstrip("\N{VARIATION SELECTOR-16} ")
    throws = _THROWS.match(words)
    if not throws:
        if not remark.shown.startswith(_CROSS):
            return None
        return claim._replace(strength="refuses" if _callee(remark.expression) in ticked else "may-throw")
    detail = _DETAIL.match(words, throws.end())
    assert detail
    if _CONDITION.search(words, detail.end()):
        return claim._replace(strength="may-throw")
    # TypeScript's own errors are shown as "Error: …" too, and nothing is thrown for them.
    if not throws[0] and detail["type"] == "Error":
        return claim._replace(strength="may-throw")
    if not throws[0] and _callee(remark.expression).startswith("console."):
        return claim._replace(strength="may-throw")
    message = detail["quoted"] or detail["message"] or ""
    return claim._replace(type=detail["type"] or "", message=message.strip("\"'"))


def _introduces_next_statement(remark: _Remark) -> bool:
    if remark.has_arrow or not remark.is_below:
        return False
    row = remark.comment.end_point.row
    following = remark.following
    while following and following.type == "comment" and following.start_point.row == row + 1:
        row = following.end_point.row
        following = following.next_sibling
    return bool(following and following.is_named and following.start_point.row == row + 1)


def _callee(expression: "Node") -> str:
    if expression.type == "await_expression":
        expression = parts_of(expression)[0]
    callee = expression.child_by_field_name("function") or expression.child_by_field_name("constructor")
    return text_of(callee) if callee else ""
