"""This module records the output and value of each statement with a claim, for the judge to compare."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
from _thread import get_ident

from .comments import OUTPUT, PLAIN, ClaimComment, is_literal, is_print, write_lines
from .marks import bodies_of, call_of_constant, key_of, position_of
from .patching import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

_PRINT = print  # A page may replace the builtin.
_MOST_RUNS = 1000
_MOST_ALTERNATIVES = 50
_MOST_WRITES = 100_000
_REMARK = r"\s+(\(.*\)|(#|--?|<-+) .*)"


class WriteLog:
    """A write log keeps what Python code writes to stdout and stderr while the current block runs."""

    def __init__(self) -> None:
        self.writes: list[tuple[bool, str]] = []
        """Each entry says whether a write went to stdout, and then gives its text."""
        self.claimed = 0
        """This many writes came before the end of the last statement with a claim."""
        wrap(sys.__stdout__, "write", lambda write, text: self._write(write, text, True))
        wrap(sys.__stderr__, "write", lambda write, text: self._write(write, text, False))

    def clear(self) -> None:
        self.writes = []
        self.claimed = 0

    def since(self, start: int, with_stderr: bool = False) -> str:
        text = "".join(text for is_stdout, text in self.writes[start:] if is_stdout or with_stderr)
        return re.sub(r"\x1b\[[0-9;]*m|\n\Z", "", text)

    def _write(self, write: Callable[[str], int], text: str, is_stdout: bool) -> int:
        count = write(text)
        if len(self.writes) < _MOST_WRITES:
            self.writes.append((is_stdout, text))
        return count


class ClaimRecorder:
    """A recorder captures what the statement of one claim prints and returns, each time that it runs."""

    def __init__(self, comment: ClaimComment, log: WriteLog) -> None:
        self._comment = comment
        self._log = log
        self._starts: dict[int, int] = {}
        self._printed: dict[int, list[str]] = {}
        """This maps each thread to the readings of its latest `print`: the texts a claim may refer to."""
        self._runs: list[list[str]] = []
        """Each run of the statement adds a list of its readings, with the plainest first."""
        self._reported_runs = -1
        self._is_closed = False

    def add_calls(self, statement: ast.stmt, prefix: str) -> list[ast.stmt]:
        """Return the statement with calls to the functions of `constants` around it."""
        at = position_of(statement)
        begin = ast.Expr(call_of_constant(f"{prefix}begin", [], statement), **at)
        if not isinstance(statement, (ast.Expr, ast.Assign, ast.AnnAssign)) or not statement.value:
            return [begin, statement, ast.Expr(call_of_constant(f"{prefix}end", [], statement), **at)]
        arguments = [statement.value]
        if isinstance(statement.value, ast.Call):
            function = statement.value.func
            if is_print(statement):
                statement.value.func = call_of_constant(f"{prefix}print", [function], function)
            elif isinstance(function, ast.Attribute) and isinstance(function.value, ast.Name):
                arguments.append(function.value)
        statement.value = call_of_constant(f"{prefix}end", arguments, statement)
        return [begin, statement]

    def constants(self, prefix: str) -> dict[str, Callable[..., Any]]:
        return {f"{prefix}begin": self._begin, f"{prefix}print": self._watch_print, f"{prefix}end": self._end}

    def close_if_reached(self) -> None:
        """Ignore further runs if the statement has run.

        A claim in a function is about the first block that calls the function.
        """
        self._is_closed = bool(self._runs)

    def _begin(self) -> None:
        self._starts[get_ident()] = len(self._log.writes)

    def _watch_print(self, function: Any) -> Any:
        return self._print if function is _PRINT else function

    def _print(self, *values: object, **options: Any) -> None:
        texts = [str(value) for value in values]
        _PRINT(*texts, **options)
        separator = " " if options.get("sep") is None else options["sep"]
        # pytest-examples gives each argument of a long line a line of its own.
        readings = [separator.join(texts), f"{separator}\n".join(texts)]
        if self._comment.marker != OUTPUT and values:
            readings += _describe(values[-1]) if self._comment.marker == PLAIN or len(values) == 1 else []
        self._printed[get_ident()] = readings

    def _end(self, value: object = None, receiver: object = None) -> object:
        start = self._starts.pop(get_ident(), len(self._log.writes))
        readings = self._printed.pop(get_ident(), [])
        if not self._is_closed and len(self._runs) < _MOST_RUNS:
            self._runs.append(self._read(readings, start, value, receiver))
        self._log.claimed = len(self._log.writes)
        return value

    def _read(self, printed: list[str], start: int, value: object, receiver: object) -> list[str]:
        stdout = self._log.since(start)
        # A page may show the output of several statements below the last of them.
        output = [stdout, self._log.since(start, with_stderr=True), self._log.since(self._log.claimed)]
        output = [text for text in output if text]
        if printed:
            return printed + output
        if value is not None:
            is_about_output = stdout and self._comment.marker == OUTPUT
            return output + _describe(value) if is_about_output else _describe(value) + output
        # After `items.append(3)`, a claim may show the items.
        return [*output, "None", *(_describe(receiver) if isinstance(receiver, (list, dict, set)) else ())]

    def take_news(self) -> dict[str, Any] | None:
        """Return the fields of the arena's `Claim`, unless the statement has not run since the last call."""
        runs = list(self._runs)
        if len(runs) == self._reported_runs:
            return None
        self._reported_runs = len(runs)
        comment = self._comment
        fields: dict[str, Any] = {"line": comment.line, "shown": comment.shown, "holds": None}
        if not runs:
            return {**fields, "actual": "", "is_literal": False, "was_reached": False}
        outputs = [run[0] for run in runs]
        is_about_one_run = comment.marker != OUTPUT and (comment.marker == PLAIN or "\n" not in comment.shown)
        if is_about_one_run or not comment.line_count:
            readings = [reading for run in runs for reading in run] + ["\n".join(outputs)]
            outputs = outputs[:1]
        else:
            readings = runs[0] if len(runs) == 1 else _readings_of_all(runs, comment.shown)
        actual = "\n".join(outputs)
        if comment.marker == PLAIN and not is_literal(actual):
            actual = next(filter(is_literal, runs[0]), actual)
            outputs = [actual]
        is_literal_now = is_literal(actual) or (comment.marker != PLAIN and bool(actual.strip()))
        if any(self._is_same(reading) for reading in readings):
            fields["holds"] = True
        if comment.line_count and (is_literal_now or comment.marker == OUTPUT):
            fields["line_count"] = comment.line_count
            fields["rewritten"] = write_lines(comment.marker, outputs, is_print(comment.statement))
        alternatives = [reading for reading in dict.fromkeys(readings) if reading != actual]
        return {
            **fields,
            "actual": actual,
            "alternatives": [] if fields["holds"] else alternatives[:_MOST_ALTERNATIVES],
            "is_literal": is_literal_now and "\n" not in actual + comment.shown,
        }

    def _is_same(self, reading: str) -> bool:
        """Return whether the claim holds by a rule of Python's own. The judge has the general rules."""
        comment = self._comment
        if reading == comment.shown:
            return True
        if comment.marker == OUTPUT:
            # pytest-examples formats a long value with Black, which keeps its syntax tree.
            return comment.line_count > 1 and _is_same_code(comment.shown, reading)
        if _is_same_code(comment.shown, reading) and is_literal(reading):
            return True
        if _is_same_code(comment.shown, repr(reading)) and is_print(comment.statement):
            return True
        if reading and re.fullmatch(re.escape(reading) + _REMARK, comment.shown):
            return True
        is_among_words = re.search(rf"(?<![\w.-]){re.escape(comment.shown)}(?!\w|\.\d)", reading)
        return comment.marker == PLAIN and _has_label(comment.statement) and bool(is_among_words)


def add_recorders(body: list[ast.stmt], recorders: dict[tuple[int, int], ClaimRecorder]) -> None:
    """Add each recorder's calls to the statement that has its key, and not to that statement's mark.

    A mark has the same key as the statement after it.
    """
    changed: list[ast.stmt] = []
    for index, statement in enumerate(body):
        for inner in bodies_of(statement):
            add_recorders(inner, recorders)
        key = key_of(statement)
        is_mark = index + 1 < len(body) and key_of(body[index + 1]) == key
        if key in recorders and not is_mark:
            changed += recorders[key].add_calls(statement, prefix_of(key))
        else:
            changed.append(statement)
    body[:] = changed


def prefix_of(key: tuple[int, int]) -> str:
    """Return the prefix of the placeholders of the recorder with this key."""
    return f"\0claim {key} "


def _describe(value: object) -> list[str]:
    texts = []
    for convert in (repr, str):
        with contextlib.suppress(Exception):
            texts.append(convert(value))
    return texts or ["<unprintable>"]


def _readings_of_all(runs: Sequence[list[str]], shown: str) -> list[str]:
    """Return the ways to read the output of several runs together."""
    plain = "\n".join(run[0] for run in runs)
    by_argument = "\n".join(run[0] if run[0] in shown else run[min(1, len(run) - 1)] for run in runs)
    return [plain, by_argument]


def _is_same_code(first: str, second: str) -> bool:
    try:
        return ast.dump(ast.parse(first)) == ast.dump(ast.parse(second))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _has_label(statement: ast.stmt) -> bool:
    """Return whether a `print` puts text of its own around a value, as `print(f"Total: {n}")` does."""
    arguments = statement.value.args if is_print(statement) else []  # type: ignore[attr-defined]
    return any(isinstance(argument, ast.JoinedStr) for argument in arguments)
