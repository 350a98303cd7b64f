"""This module stops a control that keeps retrying, since a sound example may wait for its server forever."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

from arena.process import KeeperGone, scaled
from arena.run.services.lease import Root

_MIN_REFUSALS = 5
_MIN_SECONDS = 3
_TIMES_THE_REAL_RUN = 3
_POLL_SECONDS = 0.05


@contextlib.contextmanager
def limit_retries(
    root: Root, count_refusals: Callable[[], int] | None, real_seconds: float
) -> Iterator[threading.Event]:
    """Watch a control, and kill its processes if its connections are still being refused once time is up.

    The yielded event is set if the processes were killed. An example that has stopped retrying is left to end
    by itself, since it may be about to exit 0. Without `count_refusals`, nothing is ever stopped.
    """
    was_stopped = threading.Event()
    if count_refusals is None:
        yield was_stopped
        return
    has_ended = threading.Event()
    allowed = max(scaled(_MIN_SECONDS), _TIMES_THE_REAL_RUN * real_seconds)

    def watch() -> None:
        has_ended.wait(min(allowed, threading.TIMEOUT_MAX))
        earlier_count = count_refusals()
        while not has_ended.wait(_POLL_SECONDS):
            count = count_refusals()
            if count > earlier_count and count >= _MIN_REFUSALS:
                was_stopped.set()
                with contextlib.suppress(KeeperGone):
                    root.keeper.sweep(spare=[server.pid for server in root.servers])
            earlier_count = count

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield was_stopped
    finally:
        has_ended.set()
        watcher.join()


def describe_stop(services: Sequence[str]) -> str:
    return f"the control was stopped while it still retried {' and '.join(services)}"
