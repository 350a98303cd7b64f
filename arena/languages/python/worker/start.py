"""This script starts the worker. It loads its directory under a name that no page's module has."""

import importlib
import os
import sys
import types

_PACKAGE = "_arena_worker"

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    package = sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    package.__path__ = [os.path.dirname(__file__)]
    importlib.import_module(f"{_PACKAGE}.serve").serve(token=sys.argv[1])
