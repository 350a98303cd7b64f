"""The Python code that puts a block in its namespace, and that tests the condition of a marker."""

import functools
from pathlib import Path

from arena.pages.model import Testing


@functools.lru_cache(maxsize=64)
def enter_namespace(testing: Testing) -> str:
    """Return the code that makes the namespace of a block the current one."""
    name = " ".join([testing.namespace, *testing.groups]).strip()
    arguments = (name, testing.module, testing.module_name, testing.global_setup, testing.global_cleanup)
    # Compiling the source for each block would cost more than most blocks do.
    program = (
        "import sys\n"
        "names = vars(sys).setdefault('_arena_switch', {})\n"
        f"if not names: exec({_switch_source()!r}, names)\n"
        f"names['switch']{arguments!r}"
    )
    # The page, or the module of a docstring, may have rebound `exec`.
    return f"__import__('builtins').exec({program!r}, {{}})"


@functools.cache
def _switch_source() -> str:
    return Path(__file__).with_name("namespace_switch.py").read_text()


def print_condition(expression: str) -> str:
    """Return the code that prints "True" if `expression` holds. It may use os, platform and sys."""
    program = (
        "import os, platform, sys\n"
        "names = {'os': os, 'platform': platform, 'sys': sys, **vars(sys.modules['__main__'])}\n"
        f"print(bool(eval({expression!r}, names)))"
    )
    return f"__import__('builtins').exec({program!r}, {{}})"
