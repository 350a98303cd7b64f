"""Before a sandbox is trusted, it must stop a planted write and a planted connection."""

import contextlib
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from arena.process import Keeper, run, scaled
from arena.run.sandbox import Policy, Sandbox, SandboxRefused

_DEADLINE = 60
# The script's last lines are the control. They show that it really ran, and that what a sandbox must allow
# does work.
_INTRUDER = """
import _socket, sys
for path in ("outside/planted", "worktree/planted"):
    try:
        open(path, "w").close()
    except OSError:
        pass
_socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1])))
own = _socket.socket()
own.bind(("127.0.0.1", 0))
own.listen()
_socket.socket().connect(own.getsockname())
open("writable/planted", "w").close()
"""


def prove(confine: Callable[[Keeper, Policy], Sandbox], parent: Path) -> None:
    """Try out a sandbox on new directories in `parent` and a new loopback listener. Raises SandboxRefused."""
    with Keeper() as owner, Keeper() as keeper, socket.create_server(("127.0.0.1", 0)) as listener:
        top = owner.make_folder(parent)
        for name in ("outside", "worktree", "writable"):
            (top / name).mkdir()
        policy = Policy(readable=[top], worktree=top / "worktree", writable=[top / "writable"])
        sandbox = confine(keeper, policy)
        argv = [sys.executable, "-I", "-S", "-c", _INTRUDER, str(listener.getsockname()[1])]
        finished = run(argv, cwd=top, keeper=keeper, deadline=scaled(_DEADLINE))
        if (top / "outside/planted").exists() or (top / "worktree/planted").exists():
            raise SandboxRefused(f"{sandbox.name} did not stop a planted write")
        if _was_reached(listener):
            raise SandboxRefused(f"{sandbox.name} did not stop a planted connection")
        if not (top / "writable/planted").exists():
            last_line = finished.output.strip().rpartition("\n")[2]
            raise SandboxRefused(f"under {sandbox.name} a sound program {finished.problem}: {last_line}")


def _was_reached(listener: socket.socket) -> bool:
    listener.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        listener.accept()[0].close()
        return True
    return False
