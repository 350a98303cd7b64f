"""This module uses tree-sitter to split a block of a language with braces into its top-level items."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from arena.judge.observations import Diagnostic, Parsed, Unchecked
from arena.languages.common.syntax import (
    Splice,
    descendants,
    has_placeholder,
    removal,
    splice,
    without_elisions,
)
from arena.run.tracing.outline import parse, text

if TYPE_CHECKING:
    from tree_sitter import Node


class Fragment:
    """A fragment is a parsed block or preamble. Each text that it returns keeps the original's lines."""

    GRAMMAR: ClassVar[str]
    OPENING: ClassVar[str] = ""
    """This opens a function to parse the code in, for a grammar that allows more there than in a file."""
    FILLER: ClassVar[str] = ""
    """This statement replaces a `...`, in a language where a body that ends without a value is an error."""
    SURROUNDINGS: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Each pair goes before and after a block that is only part of a construct, such as a switch's cases."""
    FUNCTIONS: ClassVar[tuple[str, ...]] = ()
    """A `return` inside a node of one of these types belongs to that node, and not to the fragment."""

    def __init__(self, code: str) -> None:
        self.is_elided = False
        self._read(code)
        if self.has_error and without_elisions(code) != code:
            self.is_elided = True
            # A filler cannot stand for fields or arms.
            filled = without_elisions(code, self.FILLER)
            self._read(filled if self._parses(filled) else without_elisions(code))

    def _read(self, code: str) -> None:
        self.code = code
        self._ending = "\n}" if self.OPENING else "\n"
        self._source = f"{self.OPENING}{code}{self._ending}".encode()
        self.root = parse(self.GRAMMAR, self._source).root_node
        self.has_error = self.root.has_error
        if self.OPENING:
            self.root = self.root.children[0].child_by_field_name("body") or self.root
        self.items = [node for node in self.root.named_children if "comment" not in node.type]

    def _parses(self, code: str) -> bool:
        source = f"{self.OPENING}{code}{self._ending}".encode()
        return not parse(self.GRAMMAR, source).root_node.has_error

    def add_last_semicolon(self) -> None:
        """Complete a lone expression, which a page often shows without its semicolon."""
        completed = re.sub(r"(\s*//.*)?$", r";\1", self.code, count=1)
        if self.has_error and ";" not in self.code and self._parses(completed):
            self._read(completed)

    @cached_property
    def top_level_names(self) -> set[str]:
        """These are the names that the fragment declares outside any function."""
        raise NotImplementedError

    @property
    def is_listing(self) -> bool:
        """A listing only shows the members of a type, without the type itself."""
        return False

    def why_unusable(self) -> Diagnostic | None:
        """Return the diagnostic for a block that no wrapping would make whole, or else None."""
        if self.is_listing:
            return Parsed(is_fragment=True)
        if not self.has_error:
            return None
        for before, after in self.SURROUNDINGS:
            for code in self.variants():
                if self._parses(f"{before}\n{code}\n{after}"):
                    return Parsed(is_fragment=True)
        return Unchecked("it leaves parts out") if has_placeholder(self.code) else None

    def variants(self) -> Iterable[str]:
        """Return the texts that may fit into one of the surroundings."""
        return [self.code]

    @cached_property
    def identifiers(self) -> set[str]:
        return {text(node) for node in descendants(self.root) if node.type.endswith("identifier")}

    @cached_property
    def returned_values(self) -> list["Node"]:
        """These are the values of the fragment's own `return` statements, outside any function in it."""
        values = []
        for node in descendants(self.root, skip=self.FUNCTIONS):
            if node.type == "return_statement":
                values += [value for value in node.named_children if "comment" not in value.type]
        return values

    def only(self, keeps: Callable[["Node"], bool], changes: Iterable[Splice] = ()) -> str:
        """Return the text of the items that `keeps` accepts, with `changes` made to those items."""
        removals = []
        is_kept = True
        for node in self.root.children:
            if node in self.items:
                is_kept = keeps(node)
            # A semicolon goes with the item before it.
            if not is_kept and (node in self.items or node.type == ";"):
                removals.append(removal(node))
        kept = splice(self._source, [*removals, *changes])
        return kept.removeprefix(self.OPENING).removesuffix(self._ending)


def names_declared_later(outer: Sequence[Fragment], block: Fragment) -> dict[Fragment, set[str]]:
    """Return, for the preamble and each earlier block, the names that something after it declares again."""
    redeclared = {}
    later = set(block.top_level_names)
    for fragment in reversed(outer):
        redeclared[fragment] = set(later)
        later |= fragment.top_level_names
    return redeclared


def why_not_run(fragment: Fragment, *, has_context: bool, acts: bool) -> str:
    """Return why a block is only compiled, or "" if none of the usual reasons applies.

    `acts` is false for a block that only declares things.
    """
    if has_context:
        return "it uses names from an earlier block"
    if fragment.is_elided:
        return "it leaves parts out"
    return "" if acts else "it only declares things"
