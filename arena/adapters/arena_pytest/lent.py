"""The lent server, as the contract's variables describe it."""

import itertools
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_VARIABLES = ("LIBTMUX_ARENA_ARTIFACT", "LIBTMUX_SOCKET_PATH", "LIBTMUX_TMUX_BIN")
_SOCKET_NAME = "lent"


class Unreachable(Exception):
    """The lent server is withheld, gone or replaced."""


class Identity(NamedTuple):
    server_pid: int
    challenge: str
    socket_path: str


class LentServer:
    """Raises Unreachable unless the server answers with a challenge. It never starts one."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        if missing := [name for name in _VARIABLES if not environ.get(name)]:
            raise Unreachable(f"the arena is active, but {missing[0]} is empty")
        self.artifact, self.socket, self.tmux = (environ[name] for name in _VARIABLES)
        # -N: start no server. -u: print a path as it is, whatever the locale.
        self._client = [self.tmux, "-N", "-u", "-S", self.socket]
        self._identity = self._identify()
        self._first_sessions = self._sessions()
        self.socket_name = self._name_socket(environ.get("TMUX_TMPDIR"))

    def verify(self) -> None:
        if self._identify() != self._identity:
            raise Unreachable("another server answers on the lent socket, or its challenge has changed")

    def remove_sessions(self) -> None:
        """Leave only those that the server was lent with."""
        for session in self._sessions() - self._first_sessions:
            # Not checked: a session may end by itself meanwhile.
            self._run("kill-session", "-t", session)

    def record(self, source: str) -> str:
        fields = {"schema": 1, "artifact": self.artifact, **self._identity._asdict(), "source": source}
        return f"LIBTMUX_ARENA_EVIDENCE={json.dumps(fields)}"

    def is_client(self, argv: Sequence[str]) -> bool:
        """Whether `argv` addresses this server, and is not the plugin's own."""
        if list(argv[: len(self._client)]) == self._client:
            return False
        flags = {*argv, *map("".join, itertools.pairwise(argv))}
        return f"-S{self.socket}" in flags or (bool(self.socket_name) and f"-L{self.socket_name}" in flags)

    def _identify(self) -> Identity:
        answer = self._ask("display-message", "-p", "#{pid} #{@libtmux_arena_challenge} #{socket_path}")
        pid, challenge, socket = [*answer.split(" ", 2), "", ""][:3]
        if not (pid.isdecimal() and challenge):
            raise Unreachable(f"the server on {self.socket} holds no challenge")
        return Identity(int(pid), challenge, socket)

    def _sessions(self) -> set[str]:
        return set(self._ask("list-sessions", "-F", "#{session_id}").split())

    def _name_socket(self, tmux_tmpdir: str | None) -> str | None:
        """libtmux's own fixture has a socket name, and tests rely on that: link one in the private folder."""
        if not tmux_tmpdir:
            return None
        link = Path(tmux_tmpdir, f"tmux-{os.getuid()}", _SOCKET_NAME)
        try:
            link.parent.mkdir(0o700, exist_ok=True)
            if os.path.realpath(link) != os.path.realpath(self.socket):
                link.symlink_to(self.socket)
        except OSError as error:
            raise Unreachable(f"cannot link the lent socket as {link}: {error.strerror}") from None
        return _SOCKET_NAME

    def _ask(self, *command: str) -> str:
        done = self._run(*command)
        if done.returncode:
            raise Unreachable(f"the lent server does not answer: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def _run(self, *command: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run([*self._client, *command], stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            raise Unreachable(f"{self.tmux} did not start: {error.strerror}") from None
