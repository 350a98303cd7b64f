"""This module lets a worker that has made some imports serve many pages, each in a fork of itself.

The fork takes over the worker's pipes while the worker waits. If the fork is dismissed, the worker carries
on. Otherwise the worker ends with the fork's exit code or signal.
"""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import threading
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .page import Fields
    from .patching import ImportWatcher

# Each of these modules has a shared random generator, and these functions to get and to set its state.
_GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}
# This thread only returns freed memory to the system, so a fork can do without it.
_NEEDLESS_THREAD = "jemalloc_bg_thd"
# No import makes enough objects to reach this threshold, and no library would choose the same number.
_NEVER = 10_000_019


class Forker:
    def __init__(self, imports: ImportWatcher, directory: str) -> None:
        self._directory = directory
        self._footprint = _footprint()
        self._unseeded: dict[str, str] = {}
        self._seeded: dict[str, Any] = {}
        self._dismissal = -1
        for name in _GENERATORS:
            imports.on_import(name, self._note_unseeded)
        # Imports make many objects and little garbage. Garbage collection would take a seventh of their time.
        self._gc_threshold = gc.get_threshold()[0]
        self._frozen_objects = gc.get_freeze_count()
        gc.set_threshold(_NEVER)

    def check(self) -> Fields:
        """Return an error unless the imports have left the worker in a state that a fork fully inherits."""
        if gc.get_threshold()[0] != _NEVER or gc.get_freeze_count() != self._frozen_objects:
            return {"error": "the imports tuned the garbage collector"}
        self._resume_collecting()
        if threading.active_count() > 1 or _footprint() != self._footprint:
            return {"error": "the imports changed something that a fork would not inherit"}
        pid = _fork()
        if not pid:
            os._exit(0)
        if os.waitpid(pid, 0)[1]:
            return {"error": "a fork did not survive the imports' hooks"}
        # Libraries that can be forked, such as OpenBLAS, end their threads at the first fork.
        if _count_threads() > 1:
            return {"error": "the imports started a thread"}
        for name, unseeded in self._unseeded.items():
            state = _state_of(name)
            if _spell(state) != unseeded:
                self._seeded[name] = state
        return {}

    def fork(self) -> None:
        """Fork for one page. The child returns at once, and the parent when the child calls `dismiss`."""
        dismissals, self._dismissal = os.pipe()
        pid = _fork()
        if not pid:
            os.close(dismissals)
            self._become_page()
            return
        os.close(self._dismissal)
        status = os.waitpid(pid, 0)[1]
        os.set_blocking(dismissals, False)
        is_dismissed = False
        with contextlib.suppress(BlockingIOError):
            is_dismissed = bool(os.read(dismissals, 1))
        if not is_dismissed:
            _end_with(status)
        os.close(dismissals)

    def dismiss(self) -> None:
        """End this fork, so that the worker answers the request in its place."""
        with contextlib.suppress(OSError):
            os.write(self._dismissal, b".")
        os._exit(0)

    def _resume_collecting(self) -> None:
        # This moves every object to the oldest generation, so that no page starts by visiting them all.
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(self._gc_threshold)

    def _become_page(self) -> None:
        # The page's directory may have been removed and made again.
        os.chdir(self._directory)
        for name in self._unseeded:
            if name in self._seeded:
                getattr(sys.modules[name], _GENERATORS[name][1])(self._seeded[name])
            else:
                sys.modules[name].seed()

    def _note_unseeded(self, module: Any) -> None:
        self._unseeded[module.__name__] = _spell(_state_of(module.__name__))


def _fork() -> int:
    with warnings.catch_warnings():
        # From 3.12, Python warns of the threads that a library is about to end.
        warnings.simplefilter("ignore")
        return os.fork()


def _state_of(name: str) -> Any:
    return getattr(sys.modules[name], _GENERATORS[name][0])()


def _spell(state: Any) -> str:
    """Return a random generator's state as text that can be compared. The state may hold an array."""
    return repr([part.tobytes() if hasattr(part, "tobytes") else part for part in state])


def _footprint() -> dict[str, object]:
    """Return the process state that imports must leave unchanged for a fork to be safe."""
    with open("/proc/self/stat", "rb") as file:
        page_faults_of_children = file.read().rpartition(b")")[2].split()[8]
    with open("/proc/self/maps", "rb") as file:
        shared_memory = file.read().count(b" rw-s ")
    timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    return {
        "open files": len(os.listdir("/proc/self/fd")),
        "work done by child processes": page_faults_of_children,
        "memory that forks would share": shared_memory,
        "directory": os.getcwd(),
        "timers": [signal.getitimer(timer) for timer in timers],
        "handler for children": signal.getsignal(signal.SIGCHLD),
    }


def _count_threads() -> int:
    count = 0
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as file:
            count += file.read().strip() != _NEEDLESS_THREAD
    return count


def _end_with(status: int) -> None:
    if os.WIFSIGNALED(status):
        with contextlib.suppress(OSError):
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))
