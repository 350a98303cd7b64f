"""This module runs a page's top-level `await`, and finds the errors that asyncio would only log."""

from __future__ import annotations

import sys
import types
import warnings
from _weakrefset import WeakSet
from time import monotonic

from .page import WorkOrigin
from .patching import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .page import PageBlock, RunningPage
    from .patching import ImportWatcher

_SECONDS_BETWEEN_POLLS = 0.005
_ORIGIN = "_arena_origin"
"""This attribute of a task says where the page made it. A weak dictionary would forget before `__del__`."""
_UNASKED = "Nothing asked for the result of this task, which raised:"


class Coroutines:
    """This class follows a page's event loop, tasks and coroutines."""

    def __init__(self, page: RunningPage, imports: ImportWatcher) -> None:
        self._page = page
        self._loop: Any = None
        self._tasks: WeakSet[Any] = WeakSet()
        self._displayed: list[object] = []
        sys.set_coroutine_origin_tracking_depth(1)
        wrap(warnings, "_warn_unawaited_coroutine", self._on_dropped)
        imports.on_import("asyncio.base_events", self._watch_loops)

    def run(self, coroutine: Any) -> None:
        """Run top-level code. One loop serves the page, so a connection outlives the block that opened it."""
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(coroutine)
        try:
            self._loop.run_until_complete(task)
        finally:
            task.cancel()

    def excuse(self, displayed: object) -> None:
        """Let a coroutine go unawaited if a session has printed its `repr`, which the page must show."""
        if type(displayed) is types.CoroutineType:
            self._displayed.append(displayed)

    def wait(self, only: PageBlock | None, until: float) -> None:
        """Run the page's loop while it has tasks or timers of one block, or of any."""
        while (
            self._loop and not self._loop.is_closed() and monotonic() < until and self._is_busy(only, until)
        ):
            self._loop.call_later(_SECONDS_BETWEEN_POLLS, self._loop.stop)
            self._loop.run_forever()

    def report_unasked(self) -> None:
        """Report the failed tasks and unstarted coroutines that the page still holds at its end."""
        for task in list(self._tasks):
            is_unasked = task.done() and getattr(task, "_log_traceback", False)
            # `sys.exit` in a task has already ended its block.
            if is_unasked and isinstance(task.exception(), Exception):
                self._page.charge(getattr(task, _ORIGIN), task.exception(), _UNASKED)
        has_async_code = any("async" in "".join(block.lines) for block in self._page.blocks.values())
        if not (has_async_code or "asyncio" in sys.modules):
            return
        import gc
        import inspect

        for value in gc.get_objects():
            if type(value) is types.CoroutineType and inspect.getcoroutinestate(value) == "CORO_CREATED":
                self._charge_unawaited(value)

    def _is_busy(self, only: PageBlock | None, until: float) -> bool:
        for task in list(self._tasks):
            is_server = getattr(task.get_coro(), "__name__", "") == "serve_forever"
            is_pending = task.get_loop() is self._loop and not task.done() and not is_server
            if is_pending and only in (None, getattr(task, _ORIGIN).block):
                return True
        for handle in (*self._loop._ready, *self._loop._scheduled):
            code = getattr(handle._callback, "__code__", None)
            is_due = not hasattr(handle, "when") or handle.when() < until
            if code and is_due and code.co_filename in self._page.by_filename:
                return True
        return False

    def _watch_loops(self, module: Any) -> None:
        wrap(module.BaseEventLoop, "create_task", self._create_task)
        wrap(module.BaseEventLoop, "default_exception_handler", self._on_loop_error)

    def _create_task(self, create: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        task = create(*args, **kwargs)
        if self._page.is_caller("asyncio"):
            setattr(task, _ORIGIN, self._page.find_origin())
            self._tasks.add(task)
        return task

    def _on_loop_error(self, log: Callable[..., None], loop: Any, context: dict[str, Any]) -> None:
        error = context.get("exception")
        origin = getattr(context.get("future"), _ORIGIN, None)
        frames = error and self._page.first_frame(error)
        if frames and not origin:
            origin = WorkOrigin(self._page.by_filename[frames.tb_frame.f_code.co_filename], frames.tb_lineno)
        if origin and isinstance(error, Exception):
            self._page.charge(origin, error, _UNASKED if "future" in context else "A callback raised:")
        if not origin or origin.block is self._page.current:
            log(loop, context)

    def _on_dropped(self, warn: Callable[[Any], None], coroutine: Any) -> None:
        self._charge_unawaited(coroutine)
        warn(coroutine)

    def _charge_unawaited(self, coroutine: Any) -> None:
        if not coroutine.cr_origin or any(coroutine is shown for shown in self._displayed):
            return
        filename, line, _ = coroutine.cr_origin[0]
        block = self._page.by_filename.get(filename)
        # A block that raised may not have come as far as its `await`.
        if block and not block.has_raised:
            message = f"RuntimeWarning: coroutine '{coroutine.__qualname__}' was never awaited"
            self._page.charge_message(WorkOrigin(block, line), message, "")
