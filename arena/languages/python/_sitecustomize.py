"""This module logs the first hit of each watched line.

The probe copies it onto an example's PYTHONPATH as `sitecustomize`.

It runs in the example's own Python, which may be as old as 3.8, and imports as little as it can.
"""

from __future__ import annotations

import atexit
import sys

# These functions are bound now, since the example may patch `os`.
from os import O_APPEND, O_CREAT, O_WRONLY, close, fsdecode, write
from os import open as open_file
from os.path import dirname, realpath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

_HERE = dirname(__file__)
# Coverage tools and debuggers take the lower tool ids of `sys.monitoring`.
_TOOL = 4
# Tracing slows a hot loop ninefold, and that must not make an example miss its deadline.
_MOST_EVENTS = 3_000_000

with open(f"{_HERE}/watched", "rb") as _file:
    _WATCHED = {fsdecode(path): number for number, path in enumerate(_file.read().split(b"\0"))}
_numbers: dict[str, int | None] = {}
_seen: set[tuple[str, int, str]] = set()
_events = 0


def _log(record: str) -> None:
    """Append a record to the log.

    The file is opened each time, so that no record is lost to a fork, to `os._exit` or to code that closes
    all file descriptors.
    """
    try:
        descriptor = open_file(f"{_HERE}/log", O_WRONLY | O_APPEND | O_CREAT, 0o600)
        write(descriptor, record.encode() + b"\n")
        close(descriptor)
    except OSError:
        pass


def _is_watched(code: CodeType) -> bool:
    if code.co_filename not in _numbers:
        _numbers[code.co_filename] = _WATCHED.get(realpath(code.co_filename))
    return _numbers[code.co_filename] is not None


def _hit(code: CodeType, line: int) -> None:
    if (code.co_filename, line, code.co_name) not in _seen:
        _seen.add((code.co_filename, line, code.co_name))
        _log(f"{_numbers[code.co_filename]} {line} {code.co_name}")


def _monitor(monitoring: Any) -> None:
    def on_start(code: CodeType, _: int) -> object:
        if _is_watched(code):
            _hit(code, 0)
            monitoring.set_local_events(_TOOL, code, monitoring.events.LINE)
        return monitoring.DISABLE

    def on_line(code: CodeType, line: int) -> object:
        _hit(code, line)
        return monitoring.DISABLE

    monitoring.use_tool_id(_TOOL, "arena")
    monitoring.register_callback(_TOOL, monitoring.events.PY_START, on_start)
    monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
    monitoring.set_events(_TOOL, monitoring.events.PY_START)


def _on_event(frame: FrameType, event: str, _: object) -> Any:
    global _events
    _events += 1
    if _events > _MOST_EVENTS:
        _log("! the example ran too long to be traced to its end; Python 3.12 has no such limit")
        sys.settrace(None)
    elif event == "line":
        _hit(frame.f_code, frame.f_lineno or 0)
    elif event == "call":
        if not _is_watched(frame.f_code):
            return None
        _hit(frame.f_code, 0)
    return _on_event


def _trace() -> None:
    import threading

    def check() -> None:
        if sys.gettrace() is not _on_event:
            _log("! a debugger or a coverage tool took the place of the probe")

    atexit.register(check)
    threading.settrace(_on_event)
    sys.settrace(_on_event)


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


_log("")
if hasattr(sys, "monitoring"):
    _monitor(sys.monitoring)
else:
    _trace()
_import_hidden_sitecustomize()
