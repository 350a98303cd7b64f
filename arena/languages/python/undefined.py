"""This module finds a name that a self-contained block uses and never binds, even in dead code."""

import builtins
import re
import symtable
import warnings
from collections.abc import Collection

from arena.judge.observations import Rejected


def find_undefined_name(code: str, provided: Collection[str]) -> Rejected | None:
    """Return the first use of a global name that neither `code` binds nor `provided` holds."""
    if "*" in provided or re.search(r"\bimport +\*", code):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            scopes = [symtable.symtable(code, "", "exec")]
    except (SyntaxError, ValueError, RecursionError):
        return None  # The run reports what is wrong with it.

    used = set()
    bound = {*provided, *dir(builtins)}
    for scope in scopes:
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            if not symbol.is_global():
                continue
            if symbol.is_assigned() or symbol.is_imported() or symbol.is_annotated():
                bound.add(symbol.get_name())
            elif not symbol.get_name().startswith("__"):
                used.add(symbol.get_name())

    undefined = used - bound
    for number, line in enumerate(code.split("\n")):
        for name in re.findall(r"(?<![\w.])\w+", line.partition("#")[0]):
            if name in undefined:
                return Rejected(f"the name {name} is not defined in this block", number)
    return None
