"""This module makes the Linux system calls that Python has no function for."""

import ctypes
import os

_LIBC = ctypes.CDLL(None, use_errno=True)
# Older C libraries have no wrappers for these calls, whose numbers are the same on every architecture.
_NUMBERS = {
    "open_tree": 428,
    "move_mount": 429,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}

Argument = int | str | bytes | None


def call(name: str, *arguments: Argument, number: int | None = None) -> int:
    """Make a system call, by `number` if one is given. Raises an OSError that names it and its paths."""
    number = _NUMBERS.get(name, number)
    values = [_to_c(argument) for argument in arguments]
    if number is None:
        result: int = getattr(_LIBC, name)(*values)
    else:
        result = _LIBC.syscall(_to_c(number), *values)
    if result < 0:
        code = ctypes.get_errno()
        paths = [argument for argument in arguments if isinstance(argument, str) and argument.startswith("/")]
        raise OSError(code, os.strerror(code), " ".join([name, *paths]))
    return result


def _to_c(argument: Argument) -> ctypes.c_long | bytes | None:
    if isinstance(argument, int):
        return ctypes.c_long(argument)
    if isinstance(argument, str):
        return os.fsencode(argument)
    return argument
