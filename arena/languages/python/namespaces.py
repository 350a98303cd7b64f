"""This module writes the Python code that puts a block in its namespace, or tests a marker's condition."""

import functools

from arena.pages.model import Testing


@functools.lru_cache(maxsize=64)
def enter_namespace(testing: Testing) -> str:
    """Return the code that makes the namespace of a block the current one."""
    name = " ".join([testing.namespace, *testing.groups]).strip()
    arguments = (name, testing.module, testing.module_name, testing.global_setup, testing.global_cleanup)
    return f"__import__('sys').modules['_arena_worker.namespaces'].switch{arguments!r}"


def print_condition(expression: str) -> str:
    """Return the code that prints "True" if `expression` holds. It may use os, platform and sys."""
    program = (
        "import os, platform, sys\n"
        "names = {'os': os, 'platform': platform, 'sys': sys, **vars(sys.modules['__main__'])}\n"
        f"print(bool(eval({expression!r}, names)))"
    )
    return f"__import__('builtins').exec({program!r}, {{}})"
