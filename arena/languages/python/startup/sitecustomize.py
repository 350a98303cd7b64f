"""This module keeps bytecode in ARENA_BYTECODE, and validates it by the content of its source.

It comes first on every example's PYTHONPATH. Python's own cache trusts a source's size and mtime, and cannot
be written from a sandbox. This module also tells the tracer about imports. It runs in the example's Python,
which may be as old as 3.8, and imports only modules that are already loaded.
"""

from __future__ import annotations

import _imp
import marshal
import os
import sys
from _frozen_importlib_external import MAGIC_NUMBER, FileFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_HERE = os.path.dirname(__file__)
_CACHE = os.environ.get("ARENA_BYTECODE")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
# Modules below this directory are not cached, since one that the run itself made has a new path each time.
_PRIVATE = os.path.join(os.path.dirname(os.environ.get("TMPDIR", "/tmp/")), "")

_get_code = SourceFileLoader.get_code
_get_data = SourceFileLoader.get_data
_source_to_code = SourceFileLoader.source_to_code
_find_spec = FileFinder.find_spec
_fill_cache = FileFinder._fill_cache  # type: ignore[attr-defined]
# These functions are bound now, since the example may patch `os`.
_access, _open, _read, _close = os.access, os.open, os.read, os.close
_CHUNK = 2**16


def _is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "/site-packages/" in path or "/dist-packages/" in path


def get_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
    """Read a project's module from its source, whatever lies in `__pycache__`."""
    path = self.get_filename(fullname)
    if _is_installed(path):
        return _get_code(self, fullname)
    return self.source_to_code(self.get_data(path), path)


def get_data(self: SourceFileLoader, path: str) -> bytes:
    """Read a module's file without the two stats that `open` makes, each of which waits for the tracer."""
    if not (type(path) is str and path.endswith((".py", ".pyc"))):
        return _get_data(self, path)
    descriptor = _open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: _read(descriptor, _CHUNK), b""))
    finally:
        _close(descriptor)


def source_to_code(self: SourceFileLoader, data: Any, path: Any, *more: Any, **options: Any) -> CodeType:
    """Compile a module, unless the cache holds the code of exactly this text at this path."""
    is_cacheable = type(data) is bytes and type(path) is str and not options
    if not (_CACHE and is_cacheable) or path.startswith(_PRIVATE):
        return _source_to_code(self, data, path, *more, **options)
    identity = os.fsencode(f"{sys.version} {sys.flags.optimize} {path}\0") + MAGIC_NUMBER
    entry = os.path.join(_CACHE, _imp.source_hash(0, identity).hex())
    header = b"%s%d\0%s" % (identity, len(data), data)
    code = _load(entry, header)
    if code is None:
        code = _source_to_code(self, data, path, *more)
        _store(entry, header + marshal.dumps(code))
    return code


def _load(entry: str, header: bytes) -> CodeType | None:
    try:
        with open(entry, "rb", buffering=0) as file:
            content = file.read()
        return marshal.loads(content[len(header) :]) if content.startswith(header) else None
    except (OSError, EOFError, ValueError):
        return None


def _store(entry: str, content: bytes) -> None:
    partial = f"{entry}.{os.urandom(8).hex()}"
    try:
        os.makedirs(os.path.dirname(entry), exist_ok=True)
        with open(partial, "wb") as file:
            file.write(content)
        os.replace(partial, entry)
    except OSError:
        pass


def find_spec(self: FileFinder, fullname: str, target: Any = None) -> Any:
    """Tell the tracer which module is sought in this directory. Python itself only consults a listing."""
    is_standard = (self.path + "/").startswith(_STANDARD_LIBRARY) and "-packages" not in self.path
    if not is_standard and not ("." in fullname and _is_installed(self.path)):
        _tell_tracer(self.path, "import", fullname.rpartition(".")[2])
    return _find_spec(self, fullname, target)


def fill_cache(self: FileFinder) -> None:
    """Tell the tracer that the next listing serves only imports, so that other names in it do not count."""
    _tell_tracer(self.path, "listing")
    _fill_cache(self)


def _tell_tracer(directory: str, event: str, modules: str = "") -> None:
    """Tell the tracer of an event by looking for a path that never exists.

    The call shows in the trace, whichever process makes it.
    """
    try:
        _access(f"{directory}/.arena-{event}/{modules}", os.F_OK)
    except ValueError:
        return


def _tell_of_earlier_imports() -> None:
    modules = ",".join(name for name in (*sys.modules, "usercustomize") if "." not in name)
    for directory in sys.path:
        _tell_tracer(directory or ".", "imported", modules)


def _import_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
SourceFileLoader.get_data = get_data  # type: ignore[method-assign, assignment]
SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]
FileFinder.find_spec = find_spec  # type: ignore[method-assign, assignment]
FileFinder._fill_cache = fill_cache  # type: ignore[attr-defined]
_tell_of_earlier_imports()
_import_hidden_sitecustomize()
