"""The adapter: it hands an example the lent server, and prints the evidence."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator

import libtmux


@contextlib.contextmanager
def arena_server() -> Iterator[libtmux.Server]:
    """Outside the arena this is the user's own server."""
    if not os.environ.get("LIBTMUX_ARENA_DESCRIPTOR"):
        yield libtmux.Server()
        return
    socket = _required("LIBTMUX_SOCKET_PATH")
    server = libtmux.Server(socket_path=socket, tmux_bin=_required("LIBTMUX_TMUX_BIN"))
    # Ask first: on a dead socket, the example's new_session would start a server.
    evidence = {
        "schema": 1,
        "artifact": _required("LIBTMUX_ARENA_ARTIFACT"),
        "challenge": _ask(server, "show-options", "-gv", "@libtmux_arena_challenge"),
        "server_pid": int(_ask(server, "display-message", "-p", "#{pid}")),
        "socket_path": socket,
    }
    yield server
    print(f"LIBTMUX_ARENA_EVIDENCE={json.dumps(evidence)}")


def _required(variable: str) -> str:
    return os.environ.get(variable) or sys.exit(f"the arena is active, but {variable} is empty")


def _ask(server: libtmux.Server, *command: str) -> str:
    answer = server.cmd(*command)
    if answer.returncode != 0:  # libtmux does not raise.
        sys.exit("\n".join(answer.stderr))
    return answer.stdout[0]
