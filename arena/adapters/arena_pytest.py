"""This is the Python adapter. Load it by `pytest -p arena_pytest`, with `{{adapters}}` on PYTHONPATH.

In a lend, libtmux's fixtures get the lent server, and one record is printed for each file that reached it.
Outside a lend the plugin does nothing. It runs on Python 3.10 and pytest 7, because the worktree's versions
may be older than the arena's.

Explained as `pytest-plugin`: How tests and doctest pages that use libtmux's fixtures run in a lend.

Give the artifact `run = "{{python}} -m pytest -p arena_pytest {{file}}"`, `sources = ["{{file}}"]` and `env =
{ PYTHONPATH = "{{adapters}}" }`. The plugin imports nothing of the arena, so it loads in a worktree's own
virtual environment, with Python 3.10, pytest 7 and libtmux, and for doctest pages gp-libs.

The plugin loads only by `-p`, and does nothing unless `LIBTMUX_ARENA_DESCRIPTOR` is non-empty. If that is set
and the lent server does not answer, pytest stops with status 4 before it collects.

- `server`: The lent server, with the sessions of earlier tests removed. It has a `socket_name`, as libtmux's
  own does.
- `session`, `control_mode`: libtmux's own, which are built on `server`.
- `window`, `pane`: The active ones of `session`, unless you define these names. libtmux has no such fixtures,
  so a test that also runs outside the arena needs yours.
- `TestServer`: Unchanged. A server that it starts fails the lend with `stray-server`.

A record's `source` is the file's path in the worktree, and `sources` must list every file that earns one. If
the artifact has a `cwd`, add `--arena-worktree={{worktree}}` to the command.

A file earns its record when none of its tests failed, and one passed whose body sent the lent server a
command. What fixtures send during set-up does not count: an autouse fixture may reach the server for a page
that never does. Where failures are rerun, the last attempt counts.

Otherwise the lend fails, with `missing-source` or `no-evidence` if pytest itself passed, and the output says
why. An expected failure counts as skipped.

The server is checked after every test. The test that stopped or replaced it fails by name and ends the run,
before a later one can start another server on that socket.

- Tests share one server. It has the session `arena-hold`, ids do not start afresh, and global options, hooks
  and buffers carry over. libtmux's `config_file` is not loaded.
- A command counts when the pytest process starts it through `subprocess`, as libtmux does, with the lent
  socket after `-S` or `-L`. One that a shell or another child process sends does not.
- A record does not say that every test of its file ran: some may be skipped or deselected.
- pytest-xdist is refused; add `-n 0` if your configuration turns it on.
"""

import itertools
import json
import os
import subprocess
import sys
from collections.abc import Collection, Generator, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

if TYPE_CHECKING:
    from libtmux import Pane, Server, Session, Window

_SOCKET_NAME = "lent"


def _is_active() -> bool:
    return bool(os.environ.get("LIBTMUX_ARENA_DESCRIPTOR"))


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    parser.getgroup("arena").addoption(
        "--arena-worktree",
        default=".",
        metavar="FOLDER",
        help="the folder that a record's source is relative to (default: where pytest starts)",
    )
    if _is_active():
        # A later plugin's fixture wins, so these are registered early to yield to any of the same name.
        pluginmanager.register(WindowAndPaneFixtures(), "arena-conveniences")


def pytest_configure(config: pytest.Config) -> None:
    if not _is_active():
        return
    if getattr(config.option, "tx", None):
        raise pytest.UsageError("arena: xdist's workers cannot share one lent server; add -n 0")
    try:
        lent = LentServer(os.environ)
    except Unreachable as error:
        raise pytest.UsageError(f"arena: {error}") from None
    worktree = config.invocation_params.dir / config.option.arena_worktree
    # The plugin that is registered last provides the `server` fixture. libtmux's plugin loads after those
    # named by -p, so these two are registered here, after it.
    config.pluginmanager.register(LentFixtures(lent), "arena-fixtures")
    config.pluginmanager.register(EvidenceRecorder(lent, worktree), "arena-recorder")


class Unreachable(Exception):
    """The lent server is withheld, gone or replaced."""


def _require_variable(environ: Mapping[str, str], name: str) -> str:
    if not environ.get(name):
        raise Unreachable(f"the arena is active, but {name} is empty")
    return environ[name]


class ServerIdentity(NamedTuple):
    """These three values tell the lent server from any other. An evidence record repeats them."""

    server_pid: int
    challenge: str
    socket_path: str


class LentServer:
    """This is the plugin's client of the lent server. It never starts a server.

    The constructor raises Unreachable unless the server answers with a challenge.
    """

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.artifact = _require_variable(environ, "LIBTMUX_ARENA_ARTIFACT")
        self.socket = _require_variable(environ, "LIBTMUX_SOCKET_PATH")
        self.tmux = _require_variable(environ, "LIBTMUX_TMUX_BIN")
        # With -N, tmux starts no server. With -u, it prints a path unchanged, whatever the locale.
        self._client = [self.tmux, "-N", "-u", "-S", self.socket]
        self._identity = self._identify()
        self._first_sessions = self._list_sessions()
        self.socket_name = self._name_socket(environ.get("TMUX_TMPDIR"))

    def verify(self) -> None:
        """Raise Unreachable unless the same server still answers on the lent socket."""
        if self._identify() != self._identity:
            raise Unreachable("another server answers on the lent socket, or its challenge has changed")

    def remove_sessions(self) -> None:
        """Kill every session but those that the server was lent with."""
        for session in self._list_sessions() - self._first_sessions:
            # The exit code is ignored, since a session may end by itself meanwhile.
            self._run("kill-session", "-t", session)

    def format_record(self, source: str) -> str:
        fields = {"schema": 1, "artifact": self.artifact, **self._identity._asdict(), "source": source}
        return f"LIBTMUX_ARENA_EVIDENCE={json.dumps(fields)}"

    def is_client(self, argv: Sequence[str]) -> bool:
        """Return whether `argv` addresses this server, and is not one of the plugin's own commands."""
        if list(argv[: len(self._client)]) == self._client:
            return False
        # A flag and its value may be one word or two.
        flags = set(argv)
        for flag, value in itertools.pairwise(argv):
            flags.add(flag + value)
        if f"-S{self.socket}" in flags:
            return True
        return bool(self.socket_name) and f"-L{self.socket_name}" in flags

    def _identify(self) -> ServerIdentity:
        answer = self._ask("display-message", "-p", "#{pid} #{@libtmux_arena_challenge} #{socket_path}")
        pid, _, rest = answer.partition(" ")
        challenge, _, socket = rest.partition(" ")
        if not (pid.isdecimal() and challenge):
            raise Unreachable(f"the server on {self.socket} holds no challenge")
        return ServerIdentity(int(pid), challenge, socket)

    def _list_sessions(self) -> set[str]:
        return set(self._ask("list-sessions", "-F", "#{session_id}").split())

    def _name_socket(self, tmux_tmpdir: str | None) -> str | None:
        """Give the lent socket a name, by a link in the private tmux directory, and return that name.

        libtmux's own fixture has a socket name, and tests rely on that.
        """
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
        finished = self._run(*command)
        if finished.returncode:
            raise Unreachable(f"the lent server does not answer: {os.fsdecode(finished.stderr).strip()}")
        return os.fsdecode(finished.stdout).removesuffix("\n")

    def _run(self, *command: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run([*self._client, *command], stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            raise Unreachable(f"{self.tmux} did not start: {error.strerror}") from None


class LentFixtures:
    """This plugin replaces libtmux's `server` fixture. libtmux's own `session` is built on that."""

    def __init__(self, lent: LentServer) -> None:
        self._lent = lent

    @pytest.fixture
    def server(self) -> "Server":
        """Return the lent tmux server, without the sessions of earlier tests."""
        from libtmux import Server

        try:
            # On a dead socket the test's first new-session would start another server.
            self._lent.verify()
            # Clean up before each test, so that `expect` and `--keep` find what the last test left.
            self._lent.remove_sessions()
        except Unreachable as error:
            raise pytest.fail.Exception(f"arena: {error}", pytrace=False) from None
        server = Server(socket_path=self._lent.socket, tmux_bin=self._lent.tmux)
        # The constructor takes a path or a name. Given both, tmux uses the path.
        server.socket_name = self._lent.socket_name
        return server


class WindowAndPaneFixtures:
    """This plugin adds the fixtures `window` and `pane`, which libtmux gives only to its doctests."""

    @pytest.fixture
    def window(self, session: "Session") -> "Window":
        """Return the active window of `session`."""
        return session.active_window

    @pytest.fixture
    def pane(self, window: "Window") -> "Pane | None":
        """Return the active pane of `window`."""
        return window.active_pane


class ItemOutcome(Enum):
    UNFINISHED = auto()
    FAILED = auto()
    SKIPPED = auto()
    PASSED_WITHOUT_CONTACT = auto()
    PASSED = auto()


def explain_missing_record(outcomes: Collection[ItemOutcome]) -> str | None:
    """Return why a file whose tests ended like this gets no record, or None if it gets one."""
    if not outcomes:
        return "no test was collected"
    if ItemOutcome.FAILED in outcomes:
        return "a test failed"
    if ItemOutcome.UNFINISHED in outcomes:
        return "a test did not run"
    if ItemOutcome.PASSED in outcomes:
        return None
    if ItemOutcome.PASSED_WITHOUT_CONTACT in outcomes:
        return "no test that passed sent the lent server a command"
    return "every test was skipped"


class EvidenceRecorder:
    """This plugin follows a pytest run, and prints a record for each file that earned one."""

    def __init__(self, lent: LentServer, worktree: Path) -> None:
        self._lent = lent
        self._worktree = worktree
        self._files: dict[Path, dict[pytest.Item, ItemOutcome]] = {}
        self._has_contact = False
        # The hook sees every tmux client that this process starts, through any Server object or library.
        sys.addaudithook(self._notice_client)

    def _notice_client(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen" and not self._has_contact:
            self._has_contact = self._lent.is_client([os.fsdecode(word) for word in arguments[1]])

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # A file that was asked for by name is reported on, even if it holds no test.
        if isinstance(collector, pytest.File) and collector.session.isinitpath(collector.path):
            self._files.setdefault(collector.path, {})

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            self._set_outcome(item, ItemOutcome.UNFINISHED)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # Where failures are rerun, the last attempt counts.
        self._set_outcome(item, ItemOutcome.UNFINISHED)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        # An autouse fixture may reach the server for every test, so set-up proves nothing.
        self._has_contact = False

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        try:
            self._lent.verify()
        except Unreachable as error:
            item.session.shouldfail = f"arena: {item.nodeid} lost the lent server"
            raise pytest.fail.Exception(f"arena: {error}", pytrace=False) from None

    # This is the outermost wrapper, so it sees each report after xfail and the like have changed it.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        if report.failed or self._files.get(item.path, {}).get(item) is ItemOutcome.FAILED:
            self._set_outcome(item, ItemOutcome.FAILED)
        elif report.skipped:
            self._set_outcome(item, ItemOutcome.SKIPPED)
        elif report.when == "call":
            self._set_outcome(
                item, ItemOutcome.PASSED if self._has_contact else ItemOutcome.PASSED_WITHOUT_CONTACT
            )

    def pytest_unconfigure(self) -> None:
        """Print the records. By now nothing is captured, and pytest has printed its last line."""
        lines = []
        for path, outcomes in self._files.items():
            source = os.path.relpath(os.path.realpath(path), os.path.realpath(self._worktree))
            reason = explain_missing_record(outcomes.values())
            if reason:
                lines.append(f"arena: no record for {source!a}: {reason}")
            else:
                lines.append(self._lent.format_record(source))
        print("", *lines, sep="\n", flush=True)

    def _set_outcome(self, item: pytest.Item, outcome: ItemOutcome) -> None:
        self._files.setdefault(item.path, {})[item] = outcome
