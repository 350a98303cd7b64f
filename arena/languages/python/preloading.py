"""This module finds the imports that a page starts with, which a worker can make once for many pages."""

import ast
import itertools
import sys
from collections.abc import Iterable, Iterator


def preload(codes: Iterable[str]) -> list[str]:
    """Return a statement for each module that `codes` start by importing. None of them binds a name.

    A package comes before its modules, so that pages which need different ones can share that much. The
    standard library is left out: it is quick to import, and more pages can then share a worker.
    """
    modules = []
    for statement in _statements(codes):
        if isinstance(statement, ast.Import):
            modules += [alias.name for alias in statement.names if not _is_standard(alias.name)]
        elif not isinstance(statement, ast.ImportFrom) or statement.level or not statement.module:
            break
        elif not _is_standard(statement.module):
            # The imported names may be missing from the module, and then no later import would run.
            modules.append(statement.module)
            break
    with_packages: list[str] = []
    for module in modules:
        with_packages += itertools.accumulate(module.split("."), lambda package, name: f"{package}.{name}")
    return [f"__import__({module!r})\n" for module in dict.fromkeys(with_packages)]


def _statements(codes: Iterable[str]) -> Iterator[ast.stmt]:
    for code in codes:
        # Parsing other code would be slow, and could print a warning.
        for line in code.splitlines():
            if not line.strip() or line.startswith("#"):
                continue
            if not line.startswith(("import ", "from ")) or '"' in line or "'" in line:
                return
            try:
                yield from ast.parse(line + "_)" if line.rstrip().endswith("(") else line).body
            except (SyntaxError, ValueError):
                return


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
