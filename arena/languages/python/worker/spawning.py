"""This module gives `multiprocessing` a script that rebuilds the page's `__main__` in a new process.

The start methods "spawn" and "forkserver" run a script's file once more, under a name other than `__main__`.
The current program runs whole, as such a script would. From earlier code, only the definitions are repeated.
"""

from __future__ import annotations

import ast
import os
import tempfile

from .marks import FUNCTIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from .page import PageBlock, RunningPage

_SCRIPT = """\
import contextlib as _contextlib
__file__ = {file!r}
for _name, _source in {definitions!r}:
    with _contextlib.suppress(Exception), _contextlib.redirect_stdout(None):
        exec(compile(_source, _name, "exec"))
exec(compile({program!r}, {name!r}, "exec"))
"""


def write_main_script(page: RunningPage) -> str:
    """Write the script, and return its path."""
    current = page.current
    is_program = current.filename != current.name
    earlier = [block for block in page.blocks.values() if not (block is current and is_program)]
    needed = _names_in(current.statements) if is_program else set()
    script = _SCRIPT.format(
        file=getattr(page.module, "__file__", ""),
        definitions=list(_definitions(earlier, needed)),
        program="".join(current.lines) if is_program else "",
        name=current.name,
    )
    descriptor, path = tempfile.mkstemp(".py", ".main-")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(script)
    return path


def _definitions(blocks: list[PageBlock], needed: set[str]) -> Iterator[tuple[str, str]]:
    """Yield the imports, functions and classes of `blocks`, and the assignments that those depend on."""
    statements = [(block, statement) for block in blocks for statement in block.statements]
    for _, statement in statements:
        if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            needed |= _names_in([statement])
    kept = []
    for block, statement in reversed(statements):
        if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            if needed.isdisjoint(_names_in(getattr(statement, "targets", None) or [statement.target])):  # type: ignore[union-attr]
                continue
            needed |= _names_in([statement])
        elif not isinstance(statement, (*FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)):
            continue
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        kept.append((block.name, "\n" * (first - 1) + "".join(block.lines[first - 1 : statement.end_lineno])))
    return reversed(kept)


def _names_in(roots: Sequence[ast.AST]) -> set[str]:
    return {node.id for root in roots for node in ast.walk(root) if isinstance(node, ast.Name)}
