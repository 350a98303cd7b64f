"""This module tries out the sandbox and the tracer in the background, while the first lend is being loaded.

Each check remembers its outcome, and a lend that needs one waits for it. An error here is dropped, because
that lend meets it again and reports it.
"""

import contextlib
import threading
from collections.abc import Callable

from arena.errors import ArenaError
from arena.process import KeeperGone

_SECONDS_TO_FINISH = 2
_running: dict[Callable[[], None], threading.Thread] = {}


def start(*, isolates: bool, traces: bool) -> None:
    """Start checking the sandbox if `isolates`, and the tracer if `traces`. Each check starts only once."""
    for check, is_needed in ((_check_sandbox, isolates), (_check_tracer, traces)):
        if is_needed and check not in _running:
            _running[check] = threading.Thread(target=check, daemon=True)
            _running[check].start()


def finish() -> None:
    """Wait a little for the checks that are still running, so that they can clean up.

    The wait has a limit, since a Ctrl-C inside an import can leave Python's import lock held for good.
    """
    while _running:
        _, thread = _running.popitem()
        thread.join(_SECONDS_TO_FINISH)


def _check_sandbox() -> None:
    from arena.run.sandbox.choice import prove_in_advance

    with contextlib.suppress(ArenaError, KeeperGone, OSError):
        prove_in_advance()


def _check_tracer() -> None:
    from arena.run.tracing.strace import why_untraceable

    why_untraceable()
