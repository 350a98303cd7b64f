"""What line probes share. A language's probe sees the lines of a file run, with no edit to that file."""

import os
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.disk import write_atomically
from arena.run.tracing.outline import Outline, Statement, name, text
from arena.text import digest

if TYPE_CHECKING:
    from tree_sitter import Node

Env = Mapping[str, str]
# Whether each statement ran. None means that the tool cannot tell.
Ran = dict[Statement, bool | None]
_TOOL_DEADLINE = 120


class Unobservable(Exception):
    """Why a probe has no data. It never fails a run."""

    def __init__(self, reason: str, lacking: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.lacking = tuple(lacking)
        """Programs, any one of which would help."""


@attrs.frozen
class Lines:
    """The executable lines of one file, each in one set."""

    executed: frozenset[int] = frozenset()
    missed: frozenset[int] = frozenset()
    unknown: frozenset[int] = frozenset()
    reason: str = ""
    """Why the unknown lines are unknown."""

    def doubted(self, reason: str) -> "Lines":
        """These lines, where some of the run was not watched: a miss is then no evidence."""
        return Lines(self.executed, frozenset(), self.unknown | self.missed, reason) if self.missed else self


@attrs.define(kw_only=True)
class Watch:
    """What one probe watches in one build or run."""

    files: tuple[Path, ...]
    """Real paths."""
    folder: Path
    """Empty at first. All probes of the run leave their data here."""
    products: Path
    """The arena's own folder. Nothing that a probe alters may be left outside it."""
    cwd: Path
    env: Env
    """Where and how to run a toolchain's own programs."""
    is_further_run: bool = False
    """Whether the probe's `StandIn` is in place. Such a run has no say in the verdict."""
    programs: set[str] = attrs.field(factory=set)
    """What the commands executed, as far as that is known. It is filled in before `Probe.read`."""

    def call(self, *argv: str | Path) -> str:
        """What a tool prints."""
        from arena.process import run, scaled

        words = list(map(str, argv))
        finished = run(words, cwd=self.cwd, env=self.env, deadline=scaled(_TOOL_DEADLINE), limit=2**28)
        if not finished.ok:
            said = finished.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise Unobservable(f"{os.path.basename(words[0])} {finished.problem}: {said}")
        return os.fsdecode(finished.stdout)

    def which(self, *names: str) -> str | None:
        """The first of these programs that is installed."""
        found = (shutil.which(name, path=self.env.get("PATH", os.defpath)) for name in names)
        return next(filter(None, found), None)

    def stand_ins(self, scripts: Mapping[str, str]) -> Path:
        """A folder of these shell scripts, by name. It lasts, since a build system may remember it."""
        folder = self.products / "observe" / "bin" / digest(repr(sorted(scripts.items())))[:16]
        for program, script in scripts.items():
            if not os.access(folder / program, os.X_OK):
                write_atomically(folder / program, os.fsencode(f"#!/bin/sh\n{script}\n"))
                (folder / program).chmod(0o755)
        return folder


@attrs.frozen(kw_only=True)
class StandIn:
    """An interpreter that can be traced by line. In a further run it replaces those that cannot."""

    name: str
    replaces: tuple[str, ...]
    """The programs that may have run a file without leaving its lines."""
    redirect: Callable[[Sequence[str], str], Sequence[str]]
    """Return a command that the stand-in will run, given the command and the path of its program."""


@attrs.frozen(kw_only=True, eq=False)
class Probe:
    suffixes: tuple[str, ...]
    """Of the files that it watches. With none, it is offered every file."""
    interpreters: str = "(?!)"
    """A pattern for the program in the `#!` line of a file that it watches, whatever the suffix."""
    arm: Callable[[Watch], Env]
    """The variables that switch it on. One whose name ends in PATH goes before the command's own value."""
    read: Callable[[Watch], Mapping[Path, Lines]]
    """The lines of each file for which there is data. Either function may raise `Unobservable`."""
    silence: str
    """The likely cause, where there is no data for a file."""
    compiled: bool = False
    """Whether it alters what a compiler makes, and so must be armed in the build too."""
    idle: Env = attrs.field(factory=dict)
    """Variables for a run that it does not watch, such as the control."""
    stand_in: StandIn | None = None


def interpreter(file: str | Path) -> str:
    """The name of the program in a script's `#!` line, or nothing."""
    try:
        with open(file, "rb") as script:
            line = os.fsdecode(script.readline(256))
    except OSError:
        return ""
    words = line[2:].split() if line.startswith("#!") else []
    names = (os.path.basename(word) for word in words if not word.startswith("-") and "=" not in word)
    return next((word for word in names if word != "env"), "")


def quoted(*words: str | Path) -> str:
    return shlex.join(map(str, words))


def lines_of(found: Outline, ran: Mapping[Statement, bool | None], reason: str = "") -> Lines:
    """Turn statements into lines. `reason` says why the tool cannot tell of some."""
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
    """Whether each statement ran, from a tool that counts by line and leaves out lines that have no code."""
    ran: Ran = {}
    for statement in found.statements:
        known = [counts[line] for line in found.lines(statement) if line in counts]
        ran[statement] = any(known) if known else None
    return ran


def after_exits(statements: Sequence[Statement], ran: Ran, *, exits: str, jumps: str) -> Ran:
    """Correct a tool that counts a whole block once it is entered, and omits code that cannot be reached.

    What follows a statement that matches `exits` or `jumps` did not run. What follows a call of a function
    that was seen to exit may have run or not.
    """
    exiting: set[str] = set()
    called = {statement: calls(statement) for statement in statements if ran[statement]}
    grown = {name(each.function) for each in called if re.match(exits, text(each.node))} - {""}
    while grown:
        exiting |= grown
        grown = {name(each.function) for each in called if called[each] & grown} - exiting - {""}
    corrected = dict(ran)
    cut: Ran = {}
    for statement in statements:
        before = statement.previous
        if before and re.match(f"{exits}|{jumps}", text(before.node)) and not _is_labelled(before, statement):
            cut[statement] = False
        elif before in cut and not _is_labelled(before, statement):
            cut[statement] = cut[before]
        elif before and called.get(before, set()) & exiting:
            cut[statement] = None
        elif statement.parent in cut:
            cut[statement] = cut[statement.parent]
        if statement in cut and ran[statement] is not False:
            corrected[statement] = cut[statement]
    return corrected


def after_exceptions(
    statements: Sequence[Statement], ran: Ran, failed_calls: Iterable[Statement] = ()
) -> Ran:
    """Correct a tool that does not know where an exception left a block. Only the block's start is certain.

    That holds in a `try` whose `catch` may have run, and in the functions that it or `failed_calls` call.
    """
    starts = {each.node.parent: ran[each] for each in statements if not each.previous}
    by_function: dict[str, list[Statement]] = defaultdict(list)
    broken: set[Statement] = set()
    for each in statements:
        by_function[name(each.function)].append(each)
        if each.parent in broken or any(starts.get(block) is not False for block in _catch_blocks(each)):
            broken.add(each)
    callers = [*broken, *failed_calls]
    for caller in callers:
        for function in calls(caller) if ran[caller] else ():
            callers += (called := by_function.pop(function, []))
            broken.update(called)
    return {
        each: None if state and each.previous and each in broken else state for each, state in ran.items()
    }


def _catch_blocks(statement: Statement) -> "Iterator[Node | None]":
    """Those of each `try` in whose block it stands."""
    node = statement.node
    while node.parent and node.parent.parent and (node := node.parent.parent).type == "try_statement":
        yield from (each.child_by_field_name("body") for each in node.children if each.type == "catch_clause")


def calls(statement: Statement) -> set[str]:
    """The names that it seems to call, before any statement that it holds."""
    header = text(statement.node).split("\n")[: statement.header_end - statement.first + 1]
    return set(re.findall(r"(\w+)\s*(?:<[^<>()]*>)?\(", "\n".join(header)))


def _is_labelled(before: Statement, statement: Statement) -> bool:
    """Whether a label stands between two statements of a block, so that a jump can reach the second."""
    node = before.node.next_named_sibling
    while node and node != statement.node and not re.match("labeled|case", node.type):
        node = node.next_named_sibling
    return node != statement.node
