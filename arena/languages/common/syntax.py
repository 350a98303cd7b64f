"""These helpers take a block apart with tree-sitter, so that every line keeps its number."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from arena.regex import Regex

if TYPE_CHECKING:
    from tree_sitter import Node

_ELIDED_LINE = Regex(r"^[ \t]*(?:\.\.\.|…)[,;]?[ \t]*(?=//|$)", re.MULTILINE)
_ELIDED_BODY = Regex(r"\{[ \t]*(?:\.\.\.|…)[ \t]*\}")
_PLACEHOLDER = Regex(r"\.\.\.|…|(?<![\w>:])<[A-Za-z][\w -]*>")


class Splice(NamedTuple):
    """A splice replaces the bytes from `start` up to `end` with `text`."""

    start: int
    end: int
    text: str


def splice(source: bytes, splices: Iterable[Splice]) -> str:
    """Return `source` with the splices made. One that starts inside an earlier one is dropped."""
    pieces = []
    position = 0
    for start, end, text in sorted(splices, key=lambda change: (change.start, change.end > change.start)):
        if start >= position:
            pieces += [source[position:start].decode(), text]
            position = end
    return "".join([*pieces, source[position:].decode()])


def removal(node: "Node") -> Splice:
    """Return the splice that takes `node` out, and leaves its line breaks."""
    return Splice(node.start_byte, node.end_byte, "\n" * (node.end_point.row - node.start_point.row))


def descendants(root: "Node", *, skip: Iterable[str] = ()) -> Iterator["Node"]:
    """Yield `root` and every node in it, in text order, without entering a node whose type is in `skip`."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if node.type not in skip:
            pending += reversed(node.children)


def without_elisions(text: str, filler: str = "") -> str:
    """Return `text` with `filler` for each `...` that stands for whole statements or for a body."""
    return _ELIDED_BODY.sub(f"{{{filler}}}", _ELIDED_LINE.sub(filler, text))


def has_placeholder(text: str) -> bool:
    """Return whether text that does not parse has a `...` or a `<name>`, which may be the cause."""
    return _PLACEHOLDER.search(text) is not None


def insertion(offset: int, text: str) -> Splice:
    return Splice(offset, offset, text)
