"""The fixtures that lead to the lent server. libtmux's own `session` is built on `server`."""

from typing import TYPE_CHECKING

import pytest

from .lent import LentServer, Unreachable

if TYPE_CHECKING:
    from libtmux import Pane, Server, Session, Window


class LentFixtures:
    def __init__(self, lent: LentServer) -> None:
        self._lent = lent

    @pytest.fixture
    def server(self) -> "Server":
        """The lent tmux server, without the sessions of earlier tests."""
        from libtmux import Server

        try:
            # On a dead socket the test's first new-session would start another server.
            self._lent.verify()
            # Not afterwards, so that `expect` and `--keep` find what the last test left.
            self._lent.remove_sessions()
        except Unreachable as error:
            raise pytest.fail.Exception(f"arena: {error}", pytrace=False) from None
        server = Server(socket_path=self._lent.socket, tmux_bin=self._lent.tmux)
        # The constructor takes a path or a name. Given both, tmux uses the path.
        server.socket_name = self._lent.socket_name
        return server


class Conveniences:
    """libtmux gives these two to its doctests only."""

    @pytest.fixture
    def window(self, session: "Session") -> "Window":
        """The active window of `session`."""
        return session.active_window

    @pytest.fixture
    def pane(self, window: "Window") -> "Pane | None":
        """The active pane of `window`."""
        return window.active_pane
