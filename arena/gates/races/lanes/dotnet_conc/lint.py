"""The lint rules for C# find `async void`, a dropped task, and blocking on a task in async code.

The rules have no type information, so an expression is a task only if its spelling, or the file, says so.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from arena.gates.races.model import Defect
from arena.gates.races.syntax import ancestors, callee, lint_finding, walk
from arena.regex import Regex
from arena.run.tracing.outline import has_modifier, name, text

if TYPE_CHECKING:
    from tree_sitter import Node

_METHODS = ("method_declaration", "local_function_statement")
_FUNCTIONS = (*_METHODS, "lambda_expression", "anonymous_method_expression")
_TASK_TYPE = Regex(r"(\w+\.)*(Value)?Task(<.*>)?", re.S)
_STARTS_A_TASK = Regex(r"Task\.(Run|Delay|WhenAll|WhenAny|Factory\.StartNew)(<.*>)?")
_FINISHED_TASK = Regex(r"\.(CompletedTask|FromResult)\b")
_EVENT_HANDLER = Regex(r"\(\s*object\??\s+\w+\s*[,)]|Args\??\s+\w+\s*\)")


def lint(file: Path, root: "Node") -> Iterator[Defect]:
    task_methods = _task_methods(root)
    for node in walk(root):
        if node.type in _METHODS and _is_async_void(node):
            message = "no caller can await it, and its exception ends the process; return Task"
            yield lint_finding(
                "async-void", message, "declared", file, node.child_by_field_name("name") or node
            )
        elif node.type == "expression_statement" and _drops_task(node, task_methods):
            message = "nothing awaits this task, so its exception is lost; await it, or discard it with `_ =`"
            yield lint_finding("dropped-task", message, "task created", file, node)
        elif node.type == "member_access_expression" and _blocks_async_code(node, task_methods):
            message = "this holds a thread inside async code, which can deadlock; await the task"
            yield lint_finding("blocking-wait", message, "blocks", file, node)


def _return_type(method: "Node") -> str:
    return text(method.child_by_field_name("returns") or method.child_by_field_name("type"))


def _is_async(function: "Node") -> bool:
    return has_modifier(function, "modifier", "async")


def _task_methods(root: "Node") -> set[str]:
    """Return the names of this file's methods whose every overload returns a task that can fail later."""
    tasks = set()
    others = set()
    for node in walk(root):
        if node.type not in _METHODS:
            continue
        is_synchronous = not _is_async(node) and _FINISHED_TASK.search(text(node))
        if _TASK_TYPE.fullmatch(_return_type(node)) and not is_synchronous and not _catches_errors(node):
            tasks.add(name(node))
        else:
            others.add(name(node))
    return tasks - others


def _is_async_void(method: "Node") -> bool:
    """Return whether a method is `async void` by choice, and does not catch its errors.

    An event handler, a timer's callback or an override has no choice.
    """
    if not _is_async(method) or _return_type(method) != "void":
        return False
    if has_modifier(method, "modifier", "override|partial"):
        return False
    if _EVENT_HANDLER.search(text(method.child_by_field_name("parameters"))):
        return False
    return not _catches_errors(method)


def _catches_errors(code: "Node") -> bool:
    return any(node.type == "catch_clause" for node in walk(code))


def _drops_task(statement: "Node", task_methods: set[str]) -> bool:
    """Return whether a statement drops a task. A task whose code catches its own errors has none to lose."""
    return _makes_task(statement.named_child(0), task_methods) and not _catches_errors(statement)


def _makes_task(expression: "Node | None", task_methods: set[str]) -> bool:
    if not expression or expression.type != "invocation_expression":
        return False
    called = callee(expression).removeprefix("this.")
    return _STARTS_A_TASK.fullmatch(called) is not None or called in task_methods


def _blocks_async_code(access: "Node", task_methods: set[str]) -> bool:
    """Return whether a member access waits for a task inside async code.

    Only a task that was just created counts. One in a variable may be known to have finished.
    """
    member = name(access)
    target = access.child_by_field_name("expression")
    if member == "GetResult" and target and callee(target).endswith("GetAwaiter"):
        get_awaiter = target.child_by_field_name("function")
        target = get_awaiter.child_by_field_name("expression") if get_awaiter else None
    elif member not in ("Result", "Wait"):
        return False
    if not target or not (_makes_task(target, task_methods) or callee(target).endswith("Async")):
        return False
    for ancestor in ancestors(access):
        if ancestor.type == "lock_statement":
            return False  # `await` is not allowed there.
        if ancestor.type in _FUNCTIONS:
            return _is_async(ancestor)
    return False
