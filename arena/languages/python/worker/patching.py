"""This module lets the worker watch parts of the standard library without the cost of importing them."""

from __future__ import annotations

import functools
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Patch = Callable[[Any], None]


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a function of a class or a module. `wrapper` gets the original, and then the arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, replacement)


class ImportWatcher:
    """This finder lets the other finders do the work, and patches certain modules once they have loaded."""

    def __init__(self) -> None:
        self._patches: dict[str, Patch] = {}
        sys.meta_path.insert(0, self)

    def on_import(self, name: str, patch: Patch) -> None:
        if name in sys.modules:
            patch(sys.modules[name])
        else:
            self._patches[name] = patch

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._patches:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                # A loader with a path serves this one module. Others, such as zipimport's, are shared.
                if hasattr(spec.loader, "path"):
                    wrap(spec.loader, "exec_module", self._load_and_patch)
                return spec
        return None

    def _load_and_patch(self, load: Callable[[ModuleType], None], module: ModuleType) -> None:
        load(module)
        patch = self._patches.pop(module.__name__, None)
        # A page may have a module of its own with such a name.
        if patch:
            try:
                patch(module)
            except AttributeError:
                return
