"""This module follows the work that blocks begin and do not wait for, so that none of its errors is lost."""

from __future__ import annotations

import atexit
import signal
import sys
import threading
from time import monotonic, sleep

from .page import WorkOrigin
from .patching import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .page import PageBlock, RunningPage
    from .patching import ImportWatcher

_SECONDS_BETWEEN_POLLS = 0.005
# A thread whose innermost frame is one of these waits for a task or a client.
_WAITING = (
    ("concurrent.futures.thread", "_worker"),
    ("multiprocessing.pool", "worker"),
    ("socket", "accept"),
)
_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)


class Background:
    """This class follows a page's threads, timers, futures, processes and exit handlers."""

    def __init__(self, page: RunningPage, imports: ImportWatcher) -> None:
        self._page = page
        self._threads: list[tuple[WorkOrigin, threading.Thread, float]] = []
        """The worker waits for these threads. Each comes with the time when it will begin its work."""
        self._processes: list[tuple[WorkOrigin, Any]] = []
        self._futures: dict[int, tuple[WorkOrigin, Any]] = {}
        """These are the page's futures and pool results whose outcome nothing has asked for, by `id`."""
        self._exit_handlers: list[tuple[WorkOrigin, Any, Any, Any]] = []
        wrap(threading.Thread, "start", self._start_thread)
        wrap(threading, "excepthook", self._on_thread_error)
        wrap(sys, "unraisablehook", self._on_unraisable)
        wrap(atexit, "register", self._register)
        wrap(atexit, "unregister", self._unregister)
        imports.on_import("concurrent.futures._base", self._watch_futures)
        imports.on_import("multiprocessing.pool", self._watch_pools)
        imports.on_import("multiprocessing.process", self._watch_processes)

    def wait(self, only: PageBlock | None, until: float) -> None:
        """Wait for the work of one block, or of all, and then run the exit handlers."""
        # A thread that another has just woken still looks idle, so the loop ends only after two idle polls.
        was_busy = any(thread.is_alive() for _, thread, _ in self._threads)
        while monotonic() < until:
            is_busy = self._is_busy(only, until)
            if not (is_busy or was_busy):
                break
            was_busy = is_busy
            sleep(_SECONDS_BETWEEN_POLLS)
        for handler in reversed(list(self._exit_handlers)):
            if only in (None, handler[0].block):
                self._exit_handlers.remove(handler)
                self._run_exit_handler(*handler)

    def report_unasked(self) -> None:
        """Report the errors left in futures and processes, now that no block can ask for them."""
        for origin, future in list(self._futures.values()):
            error = _error_in(future)
            if error:
                self._page.charge(origin, error, "Nothing asked for the result of this work, which raised:")
        reads_exit_codes = any("exitcode" in "".join(block.lines) for block in self._page.blocks.values())
        for origin, process in self._processes:
            ending = _describe_failure(process)
            if ending and not reads_exit_codes:
                self._page.charge_message(origin, f"a process that it started {ending}", "")

    def _is_busy(self, only: PageBlock | None, until: float) -> bool:
        frames = sys._current_frames()
        for origin, thread, due in list(self._threads):
            # What a script's daemon threads would print after its end is no part of its output.
            is_wanted = only is None or (origin.block is only and not thread.daemon)
            if (
                is_wanted
                and thread.is_alive()
                and due < until
                and not _is_idle(frames.get(thread.ident or 0))
            ):
                return True
        for origin, future in list(self._futures.values()):
            if only in (None, origin.block) and _is_running(future):
                return True
        for origin, process in self._processes:
            if only in (None, origin.block) and not process.daemon and _is_alive(process):
                return True
        return False

    def _start_thread(self, start: Callable[..., None], thread: threading.Thread) -> None:
        origin = self._page.origins_of_threads[id(thread)] = self._page.find_origin()
        # A library's daemon threads, and the threads that manage a process pool, never end by themselves.
        is_manager = type(thread).__module__ == "concurrent.futures.process"
        if self._page.is_caller() or not (thread.daemon or is_manager):
            delay = thread.interval if isinstance(thread, threading.Timer) else 0
            self._threads.append((origin, thread, monotonic() + delay))
        start(thread)

    def _on_thread_error(self, print_error: Callable[[Any], None], caught: Any) -> None:
        origin = self._page.origins_of_threads.get(id(caught.thread)) or WorkOrigin(self._page.current, 1)
        if not isinstance(caught.exc_value, SystemExit):
            self._page.charge(origin, caught.exc_value, "A thread ended with this error:")
        if origin.block is self._page.current:
            print_error(caught)

    def _on_unraisable(self, print_error: Callable[[Any], None], caught: Any) -> None:
        if caught.exc_value and self._page.first_frame(caught.exc_value):
            self._page.charge(self._page.find_origin(), caught.exc_value, "Python had to ignore this error:")
        print_error(caught)

    def _register(self, register: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (self._page.is_caller() and callable(function)):
            return register(function, *args, **kwargs)
        self._exit_handlers.append((self._page.find_origin(), function, args, kwargs))
        return function

    def _unregister(self, unregister: Callable[[Any], None], function: Any) -> None:
        self._exit_handlers = [handler for handler in self._exit_handlers if handler[1] != function]
        unregister(function)

    def _run_exit_handler(self, origin: WorkOrigin, function: Any, args: Any, kwargs: Any) -> None:
        try:
            function(*args, **kwargs)
        except (Exception, SystemExit) as error:
            if not isinstance(error, SystemExit) or error.code:
                self._page.charge(origin, error, "An exit handler ended with this error:")

    def _watch_futures(self, module: Any) -> None:
        wrap(module.Future, "__init__", self._make_future)
        # `Executor.map` cancels the other futures once it has raised the error of one.
        for name in ("result", "exception", "cancel"):
            wrap(module.Future, name, self._ask_future)

    def _watch_pools(self, module: Any) -> None:
        wrap(module.ApplyResult, "__init__", self._make_future)
        for name in ("get", "successful"):
            wrap(module.ApplyResult, name, self._ask_future)

    def _make_future(self, init: Callable[..., None], future: Any, /, *args: Any, **kwargs: Any) -> None:
        init(future, *args, **kwargs)
        has_handler = getattr(future, "_error_callback", None)
        if self._page.is_caller("concurrent", "multiprocessing", "asyncio") and not has_handler:
            self._futures[id(future)] = (self._page.find_origin(), future)

    def _ask_future(self, ask: Callable[..., Any], future: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return ask(future, *args, **kwargs)
        finally:
            if not _is_running(future):
                self._futures.pop(id(future), None)

    def _watch_processes(self, module: Any) -> None:
        wrap(module.BaseProcess, "start", self._start_process)
        wrap(module.BaseProcess, "close", _close_process)

    def _start_process(self, start: Callable[..., None], process: Any) -> None:
        start(process)
        if self._page.is_caller():
            self._processes.append((self._page.find_origin(), process))


def _is_idle(frame: FrameType | None) -> bool:
    """Return whether a thread serves, or waits for something that only another thread could bring."""
    if frame is None:
        return False
    place = (frame.f_globals.get("__name__"), frame.f_code.co_name)
    if place in _WAITING:
        return True
    if place[0] == "threading" and place[1] in ("wait", "join", "_wait_for_tstate_lock"):
        return frame.f_locals.get("timeout") in (None, -1)
    functions = set()
    while frame:
        functions.add(frame.f_code.co_name)
        frame = frame.f_back
    runs_loop_for_ever = "run_forever" in functions and "run_until_complete" not in functions
    return runs_loop_for_ever or "serve_forever" in functions


def _is_running(future: Any) -> bool:
    """Return whether a `concurrent.futures` future or a `multiprocessing` result has yet to end."""
    if hasattr(future, "done"):
        return not future.done()
    return not future.ready() and getattr(future._pool, "_state", "") != "TERMINATE"


def _error_in(future: Any) -> BaseException | None:
    error = getattr(future, "_exception", None)
    if not getattr(future, "_success", True):
        error = future._value
    return error if isinstance(error, BaseException) else None


def _is_alive(process: Any) -> bool:
    return not process._closed and bool(process.is_alive())


def _describe_failure(process: Any) -> str:
    """Say how a process failed. Return "" if it succeeded, still runs, or was told to stop."""
    exit_code = (process._arena_exit_code if process._closed else process.exitcode) or 0
    if exit_code > 0:
        return f"exited with status {exit_code}"
    return f"was killed by signal {-exit_code}" if -exit_code in _CRASHES else ""


def _close_process(close: Callable[[Any], None], process: Any) -> None:
    if not process._closed:
        process._arena_exit_code = process.exitcode  # A closed process no longer tells.
    close(process)
