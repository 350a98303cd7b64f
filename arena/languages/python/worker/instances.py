"""This module tells when an object surely lacks a method, given only the object's class."""

from __future__ import annotations

import types

_HEAP_TYPE = 1 << 9
# A class whose code has one of these names may give its instances any attribute.
_DYNAMIC = {"__getattr__", "__getattribute__", "__new__", "setattr", "__setattr__", "__dict__", "vars"}


class Instance:
    """An instance stands for an object that code which did not run would have made or been given."""

    def __init__(self, cls: type) -> None:
        self.cls = cls

    def surely_lacks(self, name: str) -> bool:
        """Return whether the class has no such attribute, and none of its code could set one."""
        makes_other_objects = type(self.cls).__call__ is not type.__call__
        if hasattr(self.cls, name) or makes_other_objects or self.cls.__module__ in ("builtins", "typing"):
            return False
        for base in self.cls.__mro__[:-1]:
            if base.__module__ in ("typing", "abc"):
                continue
            is_python = base.__flags__ & _HEAP_TYPE and "__module__" in vars(base)
            if not is_python or base.__module__ == "__main__":
                return False
            if not _names_used_by(base).isdisjoint({name, *_DYNAMIC}):
                return False
        return True


def _names_used_by(cls: type) -> set[str]:
    names = {*vars(cls), *getattr(cls, "__annotations__", ())} - {"__dict__"}
    for member in vars(cls).values():
        function = getattr(member, "__wrapped__", member) if callable(member) else None
        if isinstance(function, types.FunctionType):
            names.update(function.__code__.co_names)
    return names
