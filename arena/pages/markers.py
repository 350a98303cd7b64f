"""This module reads the comments and fence attributes that steer a block, also those of other testers."""

import ast
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from arena.pages.code import language_of
from arena.pages.model import Block, BlockKind, Condition
from arena.regex import Regex

_OURS = Regex(r"arena\s*:(?:\s+|(?=skip|fail))(\w*)(.*)", re.DOTALL | re.IGNORECASE)
_SYBIL_SKIP = Regex(r"skip(?::\s*|\s+(?=(?:next|start|end)\s*(?:$|if\b|[\"'])))(\S*)\s*(.*)", re.DOTALL)
_INVISIBLE = Regex(r"invisible-code(?:-block)?\b:?[ \t]*(\S*)|code-block:[ \t]*(\S+)[ \t]*\n")
_MISSPELT = Regex(
    r"(?:skip[-_](?:next|start|end)|invisible[-_ ]?code[-_ ]?(?:block)?|clear[_ ]?namespaces?)\b:?"
)
_JAVA_PORT = Regex(r"snippet: (skip|does-not-compile)\b:?(.*)", re.DOTALL)
_VERSION_CLAUSE = Regex(r"\s*(~=|==|!=|<=|>=|<|>)\s*(\d+(?:\.\d+){0,2})(\.\*)?\s*")
_CODE_KINDS = (BlockKind.PROGRAM, BlockKind.SESSION, BlockKind.TRANSCRIPT)


class BadMarker(Exception):
    """Something looks like a marker, and cannot be understood. The message says what was expected."""


class Marker(NamedTuple):
    """A marker is an instruction about the blocks that follow it."""

    action: Literal["skip", "fails", "skip-next", "skip-start", "skip-end", "clear-namespace", "continuation"]
    """Our "skip" is for the next block of its section. Sybil's "skip-next" is for the next example."""
    why: str = ""
    condition: str = ""
    """The condition is a Python expression. A marker that has one applies only where it is true."""


def read_comment(text: str) -> Marker | None:
    """Return the marker that a comment holds, or None if it holds none. Raises BadMarker."""
    text = _without_padding(text).strip()
    ours = _OURS.match(text)
    if ours:
        return _read_ours(ours[1].lower(), " ".join(ours[2].split()))
    skip = _SYBIL_SKIP.fullmatch(text)
    if skip:
        return _read_sybil_skip(skip[1], skip[2])
    if text.rstrip(":") == "clear-namespace":
        return Marker("clear-namespace")
    if text.startswith("pmd-metadata:"):
        return next(read_fence(text.split()[1:], {}), None)
    snippet = _JAVA_PORT.fullmatch(text)
    if snippet:
        return Marker("skip", " ".join(snippet[2].split()) or f"snippet: {snippet[1]}")
    if _MISSPELT.fullmatch(text.partition("\n")[0].partition(":")[0].strip().lower()):
        raise BadMarker('"skip: next", "invisible-code-block: <language>" or "clear-namespace"')
    return None


def read_invisible_block(text: str) -> tuple[str, list[str]] | None:
    """Return the language and the lines of the code that Sybil hides in a comment. Raises BadMarker."""
    text = _without_padding(text)
    found = _INVISIBLE.match(text)
    if not found:
        return None
    language = found[1] or found[2]
    code = text.partition("\n")[2]
    if not language or not code.strip():
        raise BadMarker('"invisible-code-block: <language>", with the code on the following lines')
    return language.lower(), textwrap.dedent(code).rstrip().split("\n")


def _without_padding(comment: str) -> str:
    """Return a comment without the further dashes and the semicolon that Sybil allows around it."""
    comment = re.sub(r"\A-*\s*(?:;\s*)?", "", comment)
    return comment.rstrip("-")


def _read_ours(verb: str, rest: str) -> Marker:
    rest = rest.lstrip(": ")
    opening = re.match(r"if ?(?=\()", rest, re.IGNORECASE)
    if verb == "fails" and opening:
        raise BadMarker('"arena: fails" with no condition. Only "arena: skip" takes one')
    if verb == "fails":
        return Marker("fails")
    if verb != "skip" or not rest:
        raise BadMarker('"arena: skip <why>", "arena: skip if(<condition>) <why>" or "arena: fails"')
    if not opening:
        return Marker("skip", rest)
    rest = rest[opening.end() :]
    for closing in re.finditer(r"\)", rest[:500]):
        call = _read_if(rest[: closing.end()])
        if call:
            condition, why = call
            return Marker("skip", rest[closing.end() :].lstrip(": ") or why, condition)
    raise BadMarker('a Python expression, as in "arena: skip if(sys.version_info < (3, 12)) <why>"')


def _read_sybil_skip(action: str, rest: str) -> Marker:
    actions: Mapping[str, Marker] = {
        "next": Marker("skip-next", "skip: next"),
        "start": Marker("skip-start", "skip: start"),
        "end": Marker("skip-end"),
    }
    marker = actions.get(action)
    if marker and not rest:
        return marker
    if marker and action != "end":
        reason = re.fullmatch(r"""(["'])(.+)\1""", rest)
        if reason:
            return marker._replace(why=reason[2])
        call = _read_if(rest[2:].strip()) if rest.startswith("if") else None
        if call:
            return marker._replace(condition=call[0], why=call[1])
    raise BadMarker(
        '"skip: next" or "skip: start", with at most a "reason" or if(<condition>), or "skip: end"'
    )


def _read_if(arguments: str) -> tuple[str, str] | None:
    """Return the condition and the reason in `(condition, reason="…")`, or None if it is not that."""
    try:
        call = ast.parse(f"f{arguments}", mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return None
    if not isinstance(call, ast.Call) or not call.args:
        return None
    condition = ast.unparse(call.args[0])
    for reason in (*call.args[1:], *(keyword.value for keyword in call.keywords)):
        if isinstance(reason, ast.Constant):
            return condition, str(reason.value)
    return condition, condition


def read_fence(words: Sequence[str], attributes: Mapping[str, str]) -> Iterator[Marker]:
    """Yield the markers of pytest-markdown-docs and pytest-examples on a fence. Raises BadMarker."""
    if "notest" in words:
        yield Marker("skip", "notest")
    if "continuation" in words:
        yield Marker("continuation")
    test = attributes.get("test")
    if test == "skip":
        yield Marker("skip", 'test="skip"')
    elif test is not None and test.startswith("xfail"):
        yield Marker("fails")
    elif test not in (None, "no-print-intercept"):
        raise BadMarker('test="skip" or test="xfail"')
    if "requires" in attributes:
        version = attributes["requires"]
        yield Marker("skip", f"it requires Python {version}", unless_python_is(f">={version}"))


def unless_python_is(specifier: str) -> str:
    """Return a condition that is true unless Python's version meets a specifier. Raises BadMarker."""
    tests = []
    for clause in specifier.split(","):
        found = _VERSION_CLAUSE.fullmatch(clause)
        if not found:
            raise BadMarker('a version of Python, as in :pyversion: >= 3.12 or requires="3.12"')
        operator = found[1]
        version = tuple(int(number) for number in found[2].split("."))
        if operator == "~=":
            tests.append(f"sys.version_info[:{len(version) - 1}] == {version[:-1]}")
            operator = ">="
        if not found[3]:
            version = (*version, 0, 0)[:3]
        tests.append(f"sys.version_info[:{len(version)}] {operator} {version}")
    return f"not ({' and '.join(tests)})"


class Steering:
    """Steering goes through a page's markers and blocks in order, and applies the markers to the blocks."""

    def __init__(self) -> None:
        self._for_next_block: list[Marker] = []
        self._for_next_example: Marker | None = None
        self._skipped_stretch: Marker | None = None
        self._times_cleared = 0

    def add(self, marker: Marker) -> None:
        """Record a marker for the blocks that follow. Raises BadMarker for an end with no start."""
        if marker.action == "skip-next":
            self._for_next_example = marker
        elif marker.action == "skip-start":
            self._skipped_stretch = marker
        elif marker.action == "skip-end":
            if self._skipped_stretch is None:
                raise BadMarker('"skip: start" before this "skip: end"')
            self._skipped_stretch = None
        elif marker.action == "clear-namespace":
            self._times_cleared += 1
        else:
            self._for_next_block.append(marker)

    def end_section(self) -> None:
        self._for_next_block = []

    def apply(self, blocks: Sequence[Block]) -> list[Block]:
        """Return the blocks of one fence, with the markers that hold for them."""
        markers = self._for_next_block
        self._for_next_block = []
        if any(block.kind in _CODE_KINDS for block in blocks):
            markers += filter(None, (self._for_next_example, self._skipped_stretch))
            self._for_next_example = None
        return [self._steer(block, markers) for block in blocks]

    def _steer(self, block: Block, markers: Sequence[Marker]) -> Block:
        testing = block.testing
        if self._times_cleared and language_of(block) == "python":
            testing = testing._replace(namespace=f"{testing.namespace} cleared {self._times_cleared}")
        for marker in markers:
            if marker.action == "fails":
                block = block._replace(fails=True)
            elif marker.action == "continuation":
                testing = testing._replace(continues=True)
            elif marker.condition:
                conditions = (*testing.skip_if, Condition(marker.condition, marker.why))
                testing = testing._replace(skip_if=conditions)
            elif marker.action == "skip-next" and block.kind is BlockKind.SESSION:
                # To Sybil, each prompt of a session is an example of its own.
                testing = testing._replace(skip_first_step=marker.why)
            elif not block.skip:
                block = block._replace(skip=marker.why)
        return block._replace(testing=testing)
