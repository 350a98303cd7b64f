"""This module implements `--keep`, which leaves a failed lend's servers up for a person to inspect."""

import contextlib
import os
import selectors
import sys
import threading
from collections.abc import Iterable, Sequence

from arena.process import Child
from arena.result import Result
from arena.run.services.lease import Lease
from arena.text import escape_github_commands

_STDIN = 0
_HOLDING = threading.Lock()


class HowToConnect(str):
    """This string is the connect command that `lend` passes to `keep`. It also carries the servers."""

    servers: Sequence[Child] = ()


def how_to_connect(leases: Iterable[Lease], servers: Sequence[Child]) -> HowToConnect:
    """Return the commands that reach the servers which are still up. The text is empty if none is."""
    commands = [lease.how_to_connect() for lease in leases]
    how = HowToConnect(" or ".join(filter(None, commands)))
    how.servers = servers
    return how


def hold_until_dismissed(how_to_attach: str, result: Result) -> None:
    """Print how to attach, then wait for Enter, an interrupt or a server's exit.

    This function can be passed to `lend` as its `keep` callback.
    """
    with _HOLDING, selectors.PollSelector() as selector:
        # An interrupt ends the servers too.
        if isinstance(how_to_attach, HowToConnect):
            for server in how_to_attach.servers:
                selector.register(server, selectors.EVENT_READ)
        if selector.select(0):
            return
        print(
            f"Holding the server after {result.code}: {escape_github_commands(result.reason)}\n"
            f"Attach with: {how_to_attach}\n"
            "Press Enter or Ctrl-C here to clean up.",
            file=sys.stderr,
            flush=True,
        )
        selector.register(_STDIN, selectors.EVENT_READ)
        if any(key.fd != _STDIN for key, _ in selector.select()) or _was_dismissed():
            return
        selector.unregister(_STDIN)
        selector.select()


def _was_dismissed() -> bool:
    """Return whether a person has answered. End of file on a pipe or on /dev/null is not an answer."""
    with contextlib.suppress(OSError):
        return bool(os.read(_STDIN, 4096)) or os.isatty(_STDIN)
    return False
