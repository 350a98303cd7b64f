"""This module gives clang a copy of each file in which every statement leaves a mark."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from arena.run.tracing.marks import LOADED, Insertion, insert, mark_prefix
from arena.run.tracing.outline import Outline, Statement, has_modifier

if TYPE_CHECKING:
    from tree_sitter import Node

# The recorder includes no header, since the file may yet define a feature macro. ThreadSanitizer sees no race
# in a relaxed atomic, and such an atomic adds no ordering that would hide a real race.
_RECORDER = """\
#ifndef {id}
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
char *{id}getenv(const char *) __asm__("getenv");
int {id}creat(const char *, unsigned) __asm__("creat");
int {id}close(int) __asm__("close");
int *{id}errno(void) __asm__("__errno_location");
__attribute__((weak)) void {id}mark(int number, const char *name) {{
    static char seen[{count} + 1];
    char path[4096];
    int error = *{id}errno();
    const char *folder;
    if (__atomic_exchange_n(&seen[number], 1, __ATOMIC_RELAXED)) return;
    folder = {id}getenv("ARENA_C_MARKS");
    if (folder && __builtin_snprintf(path, sizeof path, "%s/{id}%s", folder, name) > 0)
        {id}close({id}creat(path, 0600));
    *{id}errno() = error;
}}
__attribute__((constructor)) static void {id}load(void) {{ {id}mark({count}, "{loaded}"); }}
#if __cplusplus >= 201402
#define {id}(number) (__builtin_is_constant_evaluated() ? (void)0 : {id}mark(number, #number))
#else
#define {id}(number) {id}mark(number, #number)
#endif
#pragma clang diagnostic pop
#endif
#line 1
"""
_HAVE_ONE_BODY = (
    *("if_statement", "else_clause", "while_statement", "do_statement", "switch_statement"),
    *("for_statement", "for_range_loop", "labeled_statement"),
)
_HOLD_STATEMENTS = ("compound_statement", "case_statement", "preproc_if", "preproc_el")


def mark_statements(file: Path, found: Outline) -> bytes:
    """Return the marked source, in which each line keeps its number."""
    prefix = mark_prefix(file, found.source)
    openings: list[Insertion] = []
    endings: list[Insertion] = []
    for number, statement in enumerate(found.statements):
        node = statement.node
        if not (node.parent and _can_mark(statement)):
            continue
        if _needs_braces(node):
            openings.append((node.start_byte, f"{{ {prefix}({number}); "))
            endings.append((node.end_byte, " }"))
        else:
            openings.append((node.start_byte, f"{prefix}({number}); "))
    recorder = _RECORDER.format(id=prefix, count=len(found.statements), loaded=LOADED)
    return recorder.encode() + insert(found.source, endings + openings).removeprefix(codecs.BOM_UTF8)


def is_doubtful(statement: Statement) -> bool:
    """Return whether a statement has no mark, or the compiler may have run it or left it out."""
    if not _can_mark(statement) or has_modifier(statement.function, "type_qualifier", "conste"):
        return True
    for node in _surroundings(statement.node):
        is_guard = node.parent and not node.parent.parent and node.children[0].type == "#ifndef"
        if node.type.startswith("preproc_") and not is_guard:
            return True
    return False


def _surroundings(node: "Node") -> Iterator["Node"]:
    while node.parent:
        node = node.parent
        yield node


def _needs_braces(node: "Node") -> bool:
    while node.parent and node.parent.type == "labeled_statement":
        node = node.parent
    return bool(node.parent and node.parent.type in _HAVE_ONE_BODY)


def _can_mark(statement: Statement) -> bool:
    """Return whether a mark can safely go before a statement.

    A macro that the grammar cannot read, or a `#pragma`, may apply to the statement after it.
    """
    node = statement.node
    before = node.prev_named_sibling
    while before and before.type == "comment":
        before = before.prev_named_sibling
    if before and (before.type in ("preproc_call", "ERROR") or _lacks_its_end(before)):
        return False
    if not node.parent or has_modifier(statement.function, "type_qualifier", "consteval"):
        return False
    if _needs_braces(node):
        return not node.has_error
    return node.parent.type.startswith((*_HOLD_STATEMENTS, "labeled_statement"))


def _lacks_its_end(node: "Node") -> bool:
    while node.children:
        node = node.children[-1]
    return node.is_missing
