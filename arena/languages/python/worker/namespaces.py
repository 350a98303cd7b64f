"""This module switches `__main__` from one namespace to another.

The globals of `__main__` are swapped in place, so that each block still runs in the real main module. The
module has no `__future__` import, since the code that it executes would inherit one.
"""

import importlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def switch(name: str, module: str, module_name: str, setup: str, cleanup: str) -> None:
    """Put the current namespace aside, and bring back the one called `name`, or start it."""
    current = vars(sys.modules["__main__"])
    first_state = {"name": "", "after_preamble": dict(current), "saved": {}, "cleanup": ""}
    state: dict[str, Any] = vars(sys).setdefault("_arena_namespaces", first_state)
    saved = state["saved"]

    if state["name"] == name and name in saved:
        _rename(module_name)
        return
    if state["name"] in saved:
        exec(state["cleanup"], current)
        saved[state["name"]] = dict(current)
    if name in saved:
        wanted = saved[name]
    elif module:
        # A docstring that a page shows also sees what the page has set up.
        members = vars(importlib.import_module(module))
        wanted = {**saved.get("", state["after_preamble"]), **members}
    else:
        wanted = state["after_preamble"]

    current.clear()
    current.update(wanted)
    _rename(module_name)
    state.update(name=name, cleanup=cleanup)
    if name not in saved:
        exec(setup, current)
        if module:
            current.update(members)
        saved[name] = dict(current)


def _rename(module_name: str) -> None:
    main = sys.modules["__main__"]
    main.__name__ = module_name
    # dataclasses and pickle look up the module of a class by its name.
    sys.modules.setdefault(module_name, main)
    if module_name == "builtins":
        # Sphinx and Sybil set no `__name__`, so that of the builtins shows through.
        del main.__name__
