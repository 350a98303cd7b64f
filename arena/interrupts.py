"""This module makes Ctrl-C and SIGTERM end a command, once and without fail.

Python's own handling falls short in three ways. It drops a KeyboardInterrupt that is raised in a finalizer.
It does not wake a main thread that the signal finds about to wait. And a second Ctrl-C cuts the clean-up off.
"""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# By default this signal is ignored, so one that comes late does no harm.
_REMINDER = signal.SIGURG
_SECONDS_BETWEEN_REMINDERS = 0.2


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """End the block with KeyboardInterrupt if a stop signal comes. Only the main thread may call this.

    After that, stop signals stay ignored, since the process is about to exit.
    """
    handler = _Handler()
    earlier = {number: signal.getsignal(number) for number in (*_STOP_SIGNALS, _REMINDER)}
    try:
        sys.unraisablehook = handler.on_dropped_error
        for number in earlier:
            # A shell starts a background job with SIGINT ignored, so that Ctrl-C does not stop the job.
            if number != signal.SIGINT or earlier[number] != signal.SIG_IGN:
                signal.signal(number, handler)
        with _reminders():
            yield
    except Exception as error:
        if handler.was_asked_to_stop:
            # Python wraps a KeyboardInterrupt in another error in places, as while it creates a class.
            raise KeyboardInterrupt from error
        raise
    finally:
        sys.unraisablehook = handler.earlier_hook
        for number in earlier:
            signal.signal(number, signal.SIG_IGN if handler.was_asked_to_stop else earlier[number])


@contextlib.contextmanager
def leaving_signals_to_main_thread() -> Iterator[None]:
    """Block the stop signals in a worker thread, and so in the programs that it starts without a keeper.

    A terminal sends Ctrl-C to those programs too. If a tmux client died of it, the worker could blame the
    example before the main thread had seen the interrupt.
    """
    is_worker = threading.current_thread() is not threading.main_thread()
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS if is_worker else ())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


class _Handler:
    """This handler raises KeyboardInterrupt for a stop signal, and again if Python has dropped that one."""

    def __init__(self) -> None:
        self.was_asked_to_stop = False
        self.earlier_hook = sys.unraisablehook
        self._is_due = False

    def __call__(self, number: int, frame: object) -> None:
        if number in _STOP_SIGNALS:
            self.was_asked_to_stop = self._is_due = True
        if self._is_due and not _is_cleaning_up_after_interrupt():
            self._is_due = False
            raise KeyboardInterrupt

    def on_dropped_error(self, dropped: "sys.UnraisableHookArgs") -> None:
        if isinstance(dropped.exc_value, KeyboardInterrupt):
            self._is_due = True
        else:
            self.earlier_hook(dropped)


def _is_cleaning_up_after_interrupt() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


@contextlib.contextmanager
def _reminders() -> Iterator[None]:
    """Once any signal has come, keep waking the main thread until the block ends."""
    signals, signals_writer = os.pipe()
    os.set_blocking(signals_writer, False)
    main_thread = threading.get_ident()
    ended = threading.Event()

    def remind() -> None:
        os.read(signals, 1)
        while not ended.wait(_SECONDS_BETWEEN_REMINDERS):
            signal.pthread_kill(main_thread, _REMINDER)
        os.close(signals)

    threading.Thread(target=remind, daemon=True).start()
    earlier = signal.set_wakeup_fd(signals_writer, warn_on_full_buffer=False)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        ended.set()
        os.close(signals_writer)
