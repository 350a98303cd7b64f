"""A perturbed run pauses a thread just before touched code stores to something that threads may share.

CPython rarely switches threads between the load and the store of `n += 1`, so the lost update needs help.
"""

from __future__ import annotations

import os
import sys
import threading
from dis import opmap
from random import Random
from time import sleep
from types import CodeType, FrameType
from typing import Any

from . import journal

SEED = int(os.environ.get("ARENA_RACE_SCHEDULE") or 0)

_STORES = frozenset(
    opmap[f"{verb}_{place}"]
    for verb in ("STORE", "DELETE")
    for place in ("ATTR", "SUBSCR", "GLOBAL", "DEREF")
    if f"{verb}_{place}" in opmap
)
_PAUSE_SECONDS = 0.0002
# Tracing each instruction is slow, so a function is left alone after this many instructions in one test.
_MOST_STEPS = 20_000

_random = Random(SEED)
_steps: dict[CodeType, int] = {}
_previous_tracers: list[Any] = []


def begin() -> None:
    """Trace this thread and new ones until `end`, in the place of pytest-cov's tracer."""
    if SEED:
        _steps.clear()
        _previous_tracers[:] = sys.gettrace(), threading._trace_hook  # type: ignore[attr-defined]
        # Python 3.12 traces instructions only if some frame has asked for that before `settrace`.
        sys._getframe().f_trace_opcodes = True
        sys.settrace(_on_call)
        threading.settrace(_on_call)


def end() -> None:
    if SEED:
        sys.settrace(_previous_tracers[0])
        threading.settrace(_previous_tracers[1])


def _on_call(frame: FrameType, event: str, argument: object) -> Any:
    journal.on_event(frame, event, argument)
    if journal.touched_path(frame.f_code.co_filename) and _steps.get(frame.f_code, 0) < _MOST_STEPS:
        # Python 3.13 heeds the flag only in a frame that already has a tracer.
        frame.f_trace = _on_step
        frame.f_trace_lines = False
        frame.f_trace_opcodes = True
        return _on_step
    return None


def _on_step(frame: FrameType, event: str, _: object) -> Any:
    if event == "opcode" and len(threading._active) > 1:  # type: ignore[attr-defined]
        code = frame.f_code
        steps = _steps.get(code, 0) + 1
        _steps[code] = steps
        # Pauses grow rare in a busy function, so that a loop stays quick.
        if code.co_code[frame.f_lasti] in _STORES and _random.random() * (3 + steps / 100) < 1:
            sleep(_PAUSE_SECONDS)
        if steps >= _MOST_STEPS:
            frame.f_trace_opcodes = False
    return _on_step
