"""This module is the line probe of inline blocks. It puts a call before each statement.

A trace function would slow all of the library's code on Python 3.11. A call slows only the page's own code,
and works in threads. The called function is a constant of the compiled code, so no namespace gains a name.
"""

from __future__ import annotations

import ast
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence
    from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MARK = "\0mark"


def call_of_constant(placeholder: str, arguments: list[ast.expr], place: ast.AST) -> ast.Call:
    """Return a call of the function that `with_constants` will put in place of `placeholder`."""
    at = position_of(place)
    # The compiler would warn of a call on a plain string. A conditional avoids that, and is optimised away.
    function = ast.IfExp(
        ast.Constant(True, **at), ast.Constant(placeholder, **at), ast.Constant(0, **at), **at
    )
    return ast.Call(function, arguments, [], **at)


def position_of(node: ast.AST) -> dict[str, Any]:
    return {name: getattr(node, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}


def with_constants(code: types.CodeType, functions: Mapping[str, Callable[..., Any]]) -> types.CodeType:
    """Replace the placeholders in some code, and in the functions and classes that it defines."""
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            constant = with_constants(constant, functions)
        elif isinstance(constant, str):
            constant = functions.get(constant, constant)
        constants.append(constant)
    return code.replace(co_consts=tuple(constants))


def bodies_of(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    """Yield each list of statements that `statement` holds directly."""
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    for owner in (statement, *clauses):
        for field in ("body", "orelse", "finalbody"):
            body = getattr(owner, field, None)
            if body:
                yield body


def key_of(statement: ast.stmt) -> tuple[int, int]:
    """Return what identifies a statement within its block."""
    return statement.lineno, statement.col_offset


def is_type_checking(statement: ast.stmt) -> bool:
    test = statement.test if isinstance(statement, ast.If) else None
    return "TYPE_CHECKING" in (getattr(test, "id", ""), getattr(test, "attr", ""))


class LineProbe:
    """A probe knows which statements of one block are executable, and which of them have begun."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._spans: list[range] = []
        """Each span is the lines of one executable statement, without those of the statements inside it."""
        self._numbers: dict[tuple[int, int], int] = {}
        self._hits: set[int] = set()
        self._raised: set[int] = set()
        self._reported = (-1, -1, -1)
        self.constants: dict[str, Callable[..., Any]] = {_MARK: self._hits.add}

    def mark(self, body: list[ast.stmt], marks_functions: bool, within: str = "module") -> None:
        """Add the calls to `body`, and to the bodies in it."""
        marked: list[ast.stmt] = []
        for statement in body:
            if _is_executable(statement, within):
                # A block that is in several of Sphinx's groups runs more than once.
                number = self._numbers.setdefault(key_of(statement), len(self._spans))
                if number == len(self._spans):
                    self._spans.append(_header_of(statement))
                at = position_of(statement)
                if marks_functions or within != "function":
                    call = call_of_constant(_MARK, [ast.Constant(number, **at)], statement)
                    marked.append(ast.Expr(call, **at))
            if not is_type_checking(statement):
                for inner in bodies_of(statement):
                    self.mark(inner, marks_functions, _scope_in(statement, within))
            marked.append(statement)
        body[:] = marked

    def note_raise(self, line: int) -> None:
        """Count a line as executed because it raised. It may be an import or a definition, with no mark."""
        self._raised.add(line)

    def was_missed(self, statement: ast.stmt) -> bool:
        number = self._numbers.get(key_of(statement))
        return number is not None and number not in self._hits

    @property
    def has_executed(self) -> bool:
        return bool(self._hits or self._raised)

    @property
    def has_missed(self) -> bool:
        return len(self._hits) < len(self._spans)

    def take_news(self) -> dict[str, list[int]]:
        """Return the executed and the missed lines, counted from 0, unless nothing has changed."""
        state = (len(self._spans), len(self._hits), len(self._raised))
        if state == self._reported:
            return {}
        self._reported = state
        executed = set(self._raised)
        missed: set[int] = set()
        for number, span in enumerate(self._spans):
            (executed if number in self._hits else missed).update(span)
        return {
            "executed": self._code_among(executed - missed or executed),
            "missed": self._code_among(missed),
        }

    def _code_among(self, numbers: set[int]) -> list[int]:
        code = []
        for number in sorted(numbers):
            if self._lines[number - 1].lstrip()[:1] not in ("", "#"):
                code.append(number - 1)
        return code


def _scope_in(statement: ast.stmt, within: str) -> str:
    if isinstance(statement, FUNCTIONS):
        return "function"
    if isinstance(statement, ast.ClassDef) and within == "module":
        return "class"
    return within


def _is_executable(statement: ast.stmt, within: str) -> bool:
    """Return whether a statement does more than define something or hold a place."""
    if within == "class" or is_type_checking(statement):
        return False
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef, ast.Pass, ast.Global, ast.Nonlocal)):
        return False
    if type(statement).__name__ in ("Try", "TryStar", "TypeAlias"):
        return False
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return within == "function"
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return not isinstance(statement.value.value, (str, type(...)))
    if isinstance(statement, ast.Raise):
        raised = getattr(statement.exc, "func", statement.exc)
        return getattr(raised, "id", "") != "NotImplementedError"
    return True


def _header_of(statement: ast.stmt) -> range:
    last = statement.end_lineno or statement.lineno
    for body in bodies_of(statement):
        decorators = getattr(body[0], "decorator_list", ())
        last = min(last, (decorators[0] if decorators else body[0]).lineno - 1)
    return range(statement.lineno, max(last, statement.lineno) + 1)


def remove_marks(plain_twins: Mapping[int, types.CodeType]) -> None:
    """Give each function its unmarked code, which `plain_twins` holds by the `id` of the marked code."""
    import gc

    for value in gc.get_objects():
        if type(value) is types.FunctionType and id(value.__code__) in plain_twins:
            value.__code__ = plain_twins[id(value.__code__)]


def pair_twins(marked: types.CodeType, plain: types.CodeType) -> Iterator[tuple[int, types.CodeType]]:
    """Yield the entries of `plain_twins` for two compilations of one source."""
    yield id(marked), plain
    for pair in zip(_inner_code(marked), _inner_code(plain)):  # noqa: B905
        yield from pair_twins(*pair)


def _inner_code(code: types.CodeType) -> list[types.CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
