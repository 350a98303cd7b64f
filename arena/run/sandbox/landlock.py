"""This sandbox needs no privilege. Landlock refuses writes, and seccomp refuses what Landlock cannot."""

import contextlib
import errno
import os
import socket
import time

from arena.errors import describe
from arena.process import Keeper, KeeperGone
from arena.run.sandbox import Policy, Sandbox, SandboxRefused
from arena.run.sandbox.in_keeper import rulesets, seccomp

_SECONDS_BETWEEN_TRIES = 0.02


class LandlockSandbox(Sandbox):
    name = "landlock"

    def __init__(self, keeper: Keeper, policy: Policy) -> None:
        self._keeper = keeper
        own_folders = [str(folder) for folder in keeper.folders]
        writable = [os.path.abspath(path) for path in policy.writable]
        try:
            keeper.confine(
                "arena.run.sandbox.in_keeper.landlock:Landlock", own_folders, writable, list(policy.ports)
            )
        except OSError as error:
            raise SandboxRefused(f"Landlock is refused ({describe(error)})") from None
        self.weakness = _describe_weakness(rulesets.abi_version())
        with contextlib.ExitStack() as claims:
            # Ports are claimed in sorted order, so two lends never wait for each other.
            for port in sorted(policy.ports):
                claims.enter_context(self._claim(port))
                _require_free(port)
            self._claims = claims.pop_all()

    @staticmethod
    def surrounds_this_process() -> bool:
        return seccomp.is_installed()

    def close(self) -> None:
        with self._claims, contextlib.suppress(KeeperGone):
            self._keeper.sweep()

    def is_untouched(self) -> bool:
        return True

    def list_refused(self) -> list[str]:
        return list(self._keeper.ask_confinement("list_refused"))

    def tap(self, port: int, *, accepted_only: bool) -> list[socket.socket]:
        return [self._keeper.ask_confinement("tap", port, accepted_only)]

    def _claim(self, port: int) -> socket.socket:
        """Wait until no other lend on this machine has `port`. Closing the socket ends the claim."""
        while not self._keeper.stopped:
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0arena-port-{port}")
            except OSError as error:
                claim.close()
                if error.errno != errno.EADDRINUSE:
                    raise
                time.sleep(_SECONDS_BETWEEN_TRIES)
            else:
                return claim
        raise KeeperGone


def _require_free(port: int) -> None:
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind((host, port))
        except OSError as error:
            # Any other error means that the machine has no IPv6.
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                raise SandboxRefused(
                    f"port {port} cannot be lent ({error.strerror}), since without namespaces it is this"
                    ' machine\'s own; stop what listens there, or give the service another "port"'
                ) from None


def _describe_weakness(version: int) -> str:
    unstopped = ["listening on this machine's ports", "writing /dev/shm and extended attributes"]
    if version < rulesets.ABI_WITH_TRUNCATE:
        unstopped.append("truncating a file")
    if version < rulesets.ABI_WITH_SCOPES:
        unstopped.append("signalling your processes")
    return (
        "namespaces were refused, so examples ran under Landlock, which cannot stop them from "
        + ", or from ".join(unstopped)
    )
