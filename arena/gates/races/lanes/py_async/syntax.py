"""This module finds a Python file's functions, comments and lint findings, and the tests that import it."""

import ast
import io
import tokenize
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from arena.gates.races.model import Defect, DefectSide, Function, ParsedFile, Spawn
from arena.regex import Regex

MODULE = "<module>"

_Def = ast.FunctionDef | ast.AsyncFunctionDef
_SPAWNERS = frozenset(
    {"Thread", "Timer", "ThreadPoolExecutor", "to_thread", "run_in_executor", "run_coroutine_threadsafe"}
    | {"create_task", "ensure_future", "gather", "TaskGroup", "create_task_group", "start_soon"}
    | {"ThreadPool", "start_new_thread", "submit"}
)
_RUNS_A_LOOP = Regex(r"(asyncio|anyio)\.run|.*\.run_until_complete")
_TASK_MAKERS = Regex(
    r"asyncio\.(create_task|ensure_future|get_(running|event)_loop\(\)\.create_task)|(.*[._])?loop\.create_task"
)


def parse(file: Path) -> ast.Module:
    """Parse a file, or raise SyntaxError or ValueError."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(file.read_bytes(), file.name)


def read(file: Path) -> ParsedFile:
    tree = parse(file)
    functions = tuple(_find_functions(tree))
    if not functions and (_has_spawn(tree) or _runs_a_loop(tree)):
        functions = (Function(MODULE, 1, tree.body[-1].end_lineno or 1, spawns=True),)
    with tokenize.open(file) as stream:
        tokens = list(tokenize.generate_tokens(io.StringIO(stream.read()).readline))
    comments = {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}
    findings = tuple(_lint(file, tree, {}, in_coroutine=False))
    return ParsedFile(functions, findings, comments, _find_spawns(tree))


def _find_functions(node: ast.AST) -> Iterator[Function]:
    """Yield the outermost functions and methods that a test can enter: no stubs, and no hooks of pytest's."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _Def):
            yield from _find_functions(child)
        elif not all(map(_is_stub, child.body)) and not child.name.startswith("pytest_"):
            first = min(part.lineno for part in (child, *child.decorator_list))
            yield Function(child.name, first, child.end_lineno or first, _has_spawn(child))


def _is_stub(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Raise):
        return "NotImplementedError" in ast.unparse(statement)
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def _called_name(node: ast.AST | None) -> str:
    """Return the last part of the name that `node` calls, or "" if it is no such call."""
    if not isinstance(node, ast.Call):
        return ""
    return getattr(node.func, "attr", getattr(node.func, "id", ""))


def _has_spawn(function: ast.AST) -> bool:
    return any(_called_name(node) in _SPAWNERS for node in ast.walk(function))


def _find_spawns(tree: ast.Module) -> tuple[Spawn, ...]:
    """Return the spawns that the probe can see. It sees a spawn only if that calls a Python function."""
    nodes = list(ast.walk(tree))
    thread_starts = set()
    for node in nodes:
        if isinstance(node, ast.Assign) and _called_name(node.value) in ("Thread", "Timer"):
            thread_starts.add(f"{ast.unparse(node.targets[0])}.start()")

    spawns = set()
    for node in nodes:
        name = _called_name(node)
        if isinstance(node, ast.Await):
            is_spawn = _called_name(node.value) == "to_thread"
        elif name == "start":
            is_spawn = ast.unparse(node) in thread_starts
        else:
            # `to_thread` runs only once it is awaited, and `start_new_thread` is written in C.
            is_spawn = name in _SPAWNERS and name not in ("to_thread", "start_new_thread")
        if is_spawn and isinstance(node, ast.expr):
            spawns.add(Spawn(node.lineno, node.end_lineno or node.lineno))
    return tuple(sorted(spawns, key=lambda spawn: (spawn.first, spawn.last)))


def _runs_a_loop(tree: ast.Module) -> bool:
    nodes = list(_walk_scope(tree))
    names = _find_bindings(nodes)
    return any(
        isinstance(node, ast.Call) and _RUNS_A_LOOP.fullmatch(_qualify(node.func, names)) for node in nodes
    )


def _lint(file: Path, scope: ast.AST, outer: Mapping[str, str], *, in_coroutine: bool) -> Iterator[Defect]:
    nodes = list(_walk_scope(scope))
    names = {**outer, **_find_bindings(nodes)}
    meant_to_fail = {node.body[-1] for node in nodes if isinstance(node, ast.With) and _expects_error(node)}
    for node in nodes:
        if isinstance(node, _Def | ast.Lambda | ast.ClassDef):
            # A method does not see the names of its class.
            visible = outer if isinstance(scope, ast.ClassDef) else names
            yield from _lint(file, node, visible, in_coroutine=isinstance(node, ast.AsyncFunctionDef))
        elif in_coroutine and isinstance(node, ast.Call) and _qualify(node.func, names) == "time.sleep":
            message = "time.sleep stops every task of the loop; await asyncio.sleep"
            yield Defect("sleep-in-coroutine", message, (DefectSide("sleep", file, node.lineno),), lint=True)
        elif isinstance(node, ast.Expr) and node not in meant_to_fail and _makes_task(node.value, names):
            message = "nothing keeps this task, so it can be collected unfinished and its exception is lost"
            yield Defect("dropped-task", message, (DefectSide("task created", file, node.lineno),), lint=True)


def _expects_error(block: ast.With) -> bool:
    """Return whether a block is `with pytest.raises(…)` or `assertRaises`, whose call makes no task."""
    return any("raises" in _qualify(item.context_expr, {}).lower() for item in block.items)


def _makes_task(value: ast.expr, names: Mapping[str, str]) -> bool:
    return isinstance(value, ast.Call) and _TASK_MAKERS.fullmatch(_qualify(value.func, names)) is not None


def _walk_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes in `scope` and in no scope inside it. Its decorators and defaults are left out."""
    if isinstance(scope, _Def | ast.Lambda):
        for argument in ast.iter_child_nodes(scope.args):
            if isinstance(argument, ast.arg):
                yield argument
    body = getattr(scope, "body", [])
    pending: list[ast.AST] = body[::-1] if isinstance(body, list) else [body]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _Def | ast.Lambda | ast.ClassDef):
            pending += list(ast.iter_child_nodes(node))[::-1]


def _find_bindings(nodes: list[ast.AST]) -> dict[str, str]:
    """Map each name that a scope binds to what it imports, or to `.name` if it is not bound by an import."""
    names: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                names[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            names |= {alias.asname or alias.name: f"{module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names[node.id] = f".{node.id}"
        elif isinstance(node, ast.arg):
            names[node.arg] = f".{node.arg}"
        elif isinstance(node, _Def | ast.ClassDef):
            names[node.name] = f".{node.name}"
    return names


def _qualify(node: ast.expr, names: Mapping[str, str]) -> str:
    """Return an expression with its imports spelt out, such as `asyncio.get_event_loop().create_task`."""
    if isinstance(node, ast.Attribute):
        return f"{_qualify(node.value, names)}.{node.attr}"
    if isinstance(node, ast.Call):
        return f"{_qualify(node.func, names)}()"
    if isinstance(node, ast.Name):
        return names.get(node.id, f".{node.id}")
    return "?"


def is_test(file: Path) -> bool:
    return file.name.startswith("test_") or file.name.endswith("_test.py")


def bystanders(files: Collection[Path], touched: Collection[Path]) -> set[Path]:
    """Return the test files that need not run. There are none if no test imports one of the touched files."""
    importers: dict[str, set[Path]] = {}
    for file in files:
        for name in _imported_names(file):
            importers.setdefault(name, set()).add(file)
    tests = set(filter(is_test, files))
    needed: set[Path] = set()
    for start in touched:
        reached: set[Path] = set()
        pending = [start]
        while pending:
            file = pending.pop()
            if file not in reached:
                reached.add(file)
                pending += _find_users(file, importers, tests)
        if not reached & tests:
            return set()
        needed |= reached
    return tests - needed


def _find_users(file: Path, importers: dict[str, set[Path]], tests: set[Path]) -> set[Path]:
    if file.name == "conftest.py":
        return {test for test in tests if test.is_relative_to(file.parent)}
    return importers.get(file.parent.name if file.stem == "__init__" else file.stem, set())


def _imported_names(file: Path) -> Iterator[str]:
    """Yield every part of every dotted name that a file imports, which errs on the side of running a test."""
    try:
        tree = parse(file)
    except (SyntaxError, ValueError, OSError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module or file.parent.name).split(".")
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield from alias.name.split(".")
