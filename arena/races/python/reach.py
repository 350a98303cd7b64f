"""Which test files can reach a file, by what they import. A guess here only saves time: coverage decides."""

import ast
from collections.abc import Collection, Iterator
from pathlib import Path

from arena.races.python.syntax import parse


def is_test(file: Path) -> bool:
    return file.name.startswith("test_") or file.name.endswith("_test.py")


def bystanders(files: Collection[Path], touched: Collection[Path]) -> set[Path]:
    """The test files that need not run: none, if some touched file is imported by no test."""
    importers: dict[str, set[Path]] = {}
    for file in files:
        for name in _imported_names(file):
            importers.setdefault(name, set()).add(file)
    tests = set(filter(is_test, files))
    needed: set[Path] = set()
    for start in touched:
        reached: set[Path] = set()
        frontier = {start}
        while frontier := frontier - reached:
            reached |= frontier
            frontier = {user for file in frontier for user in _users(file, importers, tests)}
        if not reached & tests:
            return set()
        needed |= reached
    return tests - needed


def _users(file: Path, importers: dict[str, set[Path]], tests: set[Path]) -> set[Path]:
    if file.name == "conftest.py":
        return {test for test in tests if test.is_relative_to(file.parent)}
    return importers.get(file.parent.name if file.stem == "__init__" else file.stem, set())


def _imported_names(file: Path) -> Iterator[str]:
    """Every part of every dotted name, which errs on the side of running a test."""
    try:
        tree = parse(file)
    except (SyntaxError, ValueError, OSError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module or file.parent.name).split(".")
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (part for alias in node.names for part in alias.name.split("."))
