"""This module turns what a probe knows of a file's statements into the lines that ran."""

import re
from collections.abc import Mapping

from arena.run.tracing.lines import Lines
from arena.run.tracing.outline import Outline, Statement, text

# This maps each statement to whether it ran. None means that the tool cannot tell.
Ran = dict[Statement, bool | None]


def lines_of(found: Outline, ran: Mapping[Statement, bool | None], reason: str = "") -> Lines:
    """Turn statements into lines. `reason` says why the tool cannot tell whether some statements ran."""
    entered = dict(ran)
    for statement in reversed(found.statements):
        # Some headers, such as `while (true)`, compile to nothing.
        if entered.get(statement) and statement.parent in entered:
            entered[statement.parent] = True
    by_state: dict[bool | None, set[int]] = {True: set(), False: set(), None: set()}
    for statement, state in entered.items():
        by_state[state] |= found.lines(statement)
    executed = frozenset(by_state[True])
    unknown = frozenset((by_state[None] | (found.unparsed - found.empty)) - executed)
    if not by_state[None] - executed:
        reason = "the arena cannot parse these lines" if unknown else ""
    return Lines(executed, frozenset(by_state[False] - executed - unknown), unknown, reason)


def by_counts(found: Outline, counts: Mapping[int, int]) -> Ran:
    """Return whether each statement ran, from a tool that counts by line and omits lines without code."""
    ran: Ran = {}
    for statement in found.statements:
        known = [counts[line] for line in found.lines(statement) if line in counts]
        ran[statement] = any(known) if known else None
    return ran


def after_jumps(ran: Ran, jumps: str) -> Ran:
    """Mark as missed the unreachable statements that the compiler has left out.

    A statement is unreachable if it follows one that matches `jumps`, such as a `return`.
    """
    corrected = dict(ran)
    unreachable = set()
    for statement, state in ran.items():
        before = statement.previous
        is_cut_off = before is not None and (before in unreachable or re.match(jumps, text(before.node)))
        if statement.parent in unreachable or (before and is_cut_off and not _is_labelled(before, statement)):
            unreachable.add(statement)
            corrected[statement] = bool(state)
    return corrected


def calls(statement: Statement) -> set[str]:
    """Return the names that `statement` seems to call before any statement that it holds."""
    header = text(statement.node).split("\n")[: statement.header_end - statement.first + 1]
    return set(re.findall(r"(\w+)\s*(?:<[^<>()]*>)?\(", "\n".join(header)))


def _is_labelled(before: Statement, statement: Statement) -> bool:
    """Return whether a label stands between two statements, so that a jump can reach the second."""
    node = before.node.next_named_sibling
    while node and node != statement.node and not re.match("labeled|case", node.type):
        node = node.next_named_sibling
    return node != statement.node
