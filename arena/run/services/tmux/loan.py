"""This module sets up one lent tmux server, and offers the checks that any gate can make on it."""

import contextlib
import json
import os
import shlex
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from arena.errors import describe
from arena.process import Keeper
from arena.result import Code
from arena.run.services import CannotLend, Example
from arena.run.services.lease import ELSEWHERE, Fault, Root
from arena.run.services.tmux import ADAPTER_VARIABLES, TMUX, TmuxOptions, witness
from arena.run.services.tmux.client import NoServer, TmuxError, ask, unglobbed
from arena.run.services.tmux.evidence import Live, judge_evidence
from arena.run.services.tmux.server import (
    LONGEST_PATH,
    PrivateServer,
    configure,
    default_socket,
    listener_pid,
    start,
    stray_servers,
)
from arena.run.services.tmux.typed import shell_files
from arena.run.services.tmux.wrapper import write_wrapper

HOLD_SESSION = "arena-hold"
CHALLENGE_OPTION = "@libtmux_arena_challenge"
# These directories of the root are TMUX_TMPDIR in the real run and in the control.
LENT = "lent"
WITHHELD = "none"
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
# These would lead a shell past the private HOME to the user's own files.
_SHELL_VARIABLES = ("ZDOTDIR", "HISTFILE", "BASH_ENV")
_XDG_FOLDERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_CACHE_HOME": ".cache",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


@attrs.define
class Loan:
    """A loan is a running server that is lent to an example."""

    name: str
    env: Mapping[str, str]
    """This is the whole environment for an example, which must be started under `keeper`."""
    server: PrivateServer
    root: Path
    challenge: str = attrs.field(default="", repr=False)
    own_socket: str = ""
    """If the example started this server itself, this is the socket that it chose."""

    @property
    def keeper(self) -> Keeper:
        return self.server.keeper

    @property
    def socket(self) -> Path:
        return self.server.socket

    @property
    def pid(self) -> int:
        return self.server.child.pid

    def replace_challenge(self) -> None:
        with _new_challenge(self) as command:
            ask(self.server, command)

    def evidence_faults(self, stdout: bytes, sources: Sequence[str] = ()) -> list[Fault]:
        """Return what is wrong with the evidence lines in `stdout`: nothing, if they prove contact."""
        return judge_evidence(stdout, Live(self.name, self.challenge, self.pid, str(self.socket)), sources)

    def server_faults(self) -> list[Fault]:
        """Return a fault unless the lent server still answers on its socket and holds its challenge."""
        try:
            faults = self.socket_faults()
            if faults:
                return faults
            held = ask(self.server, ["show-options", "-gqv", CHALLENGE_OPTION])
            return self.challenge_faults(held)
        except TmuxError as error:
            return [self.explain_silence(error)]

    def stray_faults(self, witnessed: Sequence["Loan"] = ()) -> list[Fault]:
        """Return a fault for each server started since the lend began, except the `witnessed` ones."""
        known = {self.pid: str(self.socket)} | {loan.pid: loan.own_socket for loan in witnessed}
        strays = stray_servers(self.keeper, known, (self.root / LENT, self.root / WITHHELD))
        return [Fault(Code.STRAY_SERVER, f"another tmux server was started on {where}") for where in strays]

    def socket_faults(self) -> list[Fault]:
        listener = listener_pid(self.socket)
        if listener is None:
            return [self._stopped("the lent server no longer answers on its socket")]
        if listener != self.pid:
            return [Fault(Code.SERVER_REPLACED, f"process {listener} answers in place of server {self.pid}")]
        return []

    def challenge_faults(self, held: str) -> list[Fault]:
        if held == self.challenge:
            return []
        return [Fault(Code.SERVER_REPLACED, "the server no longer holds the challenge that it was lent with")]

    def explain_silence(self, error: TmuxError) -> Fault:
        """Return the fault for a server that did not answer the arena."""
        if isinstance(error, NoServer) or self.server.child.wait(0) is not None:
            return self._stopped(f"the lent server is gone: {error}")
        return Fault(Code.ERROR, f"the lent server could not be read: {error}")

    def _stopped(self, reason: str) -> Fault:
        # A dying server closes its socket a moment before its status is known.
        number = -(self.server.child.wait(0.25) or 0)
        if number in _CRASHES:
            reason = f"tmux crashed with {signal.Signals(number).name}; another version may not"
        return Fault(Code.SERVER_STOPPED, reason)


def start_loan(example: Example, root: Root) -> tuple[Loan, dict[str, str | None]]:
    """Start a server for `example`, and return it with the variables that lead to it. Raises CannotLend."""
    options = example.read(TmuxOptions)
    tmux = TMUX.require()
    socket = default_socket(root.path / LENT) if options.witnessed else root.path / "socket"
    _require_usable(root.path, socket)
    named_tmux = _link_as_tmux(tmux, root.path)
    if options.witnessed:
        root.put_on_path("tmux", write_wrapper(named_tmux, root.path, options))
    else:
        root.put_on_path("tmux", named_tmux)
    for folder in (root.path / LENT, root.path / WITHHELD):
        folder.mkdir(0o700)
        default_socket(folder).parent.mkdir(0o700)
    config = root.path / "empty.conf"
    _write_private(config, "")
    prompt = root.environment(example.env).get("PS1") if root.base_env else None
    home = _make_home(root.path / "home", prompt)
    variables: dict[str, str | None] = {"TMUX_TMPDIR": str(root.path / LENT)}
    # Panes see the example's `env`, as they would on a server that it had started.
    temporary = dict.fromkeys(("TMPDIR", "XDG_RUNTIME_DIR"), str(root.path / "tmp"))
    server_env = root.environment(example.env, home, variables, temporary)
    if options.size:  # Only the example gets these, since a split pane has another size.
        variables |= {"COLUMNS": str(options.size[0]), "LINES": str(options.size[1])}
    if not options.witnessed:
        values = (str(root.path / "descriptor.json"), example.name, str(socket), named_tmux)
        variables |= dict(zip(ADAPTER_VARIABLES, values, strict=True))
    elif not example.keep_home:
        variables |= home
    try:
        server = start(root, tmux, socket, config, cwd=example.cwd, env=server_env)
        loan = Loan(example.name, root.environment(variables, example.env), server, root.path)
        _set_up(loan, example.cwd, options)
    except TmuxError as error:
        root.keeper.sweep()  # Raises KeeperGone if an interrupt is what ended the server.
        raise CannotLend(f"{tmux} did not start a server: {error}") from None
    except OSError as error:
        if error.filename != tmux:
            raise
        raise CannotLend(f"tmux did not start: {describe(error)}") from None
    return loan, variables


def _link_as_tmux(tmux: str, root: Path) -> str:
    """Return a path to tmux that ends in "tmux". That name shows in `-V`, and identifies a stray server."""
    if os.path.basename(tmux) == "tmux":
        return tmux
    (root / "real").mkdir()
    link = str(root / "real" / "tmux")
    os.symlink(tmux, link)
    return link


def _require_usable(root: Path, socket: Path) -> None:
    length = len(os.fsencode(socket))
    if length > LONGEST_PATH:
        raise CannotLend(
            f"{root.parent} is too long to hold a socket: its path would have {length} bytes, and"
            f" {LONGEST_PATH} are allowed; set LIBTMUX_DOCS_ARENA_ROOT or TMPDIR to a shorter folder"
        )
    # tmux cuts $TMUX at a comma, so a client in a pane would find some other server.
    if "," in str(root):
        raise CannotLend(f'{root.parent}: tmux misreads a socket path with ","; {ELSEWHERE}')


def _make_home(home: Path, prompt: str | None) -> dict[str, str | None]:
    """Create a private HOME, and return the environment variables that lead to it."""
    folders = {"HOME": home} | {name: home / path for name, path in _XDG_FOLDERS.items()}
    for folder in folders.values():
        folder.mkdir(0o700, parents=True, exist_ok=True)
    for name, text in shell_files(home.parent).items():
        if name == ".bashrc" and prompt is not None:
            # The system's own bashrc replaces the variable with a prompt that names the user and the host.
            text += f"PS1={shlex.quote(prompt)}\n"
        _write_private(home / name, text)
    paths = folders | {"ENV": home / ".shrc"}
    return dict.fromkeys(_SHELL_VARIABLES) | {name: str(path) for name, path in paths.items()}


def settings(options: TmuxOptions) -> list[list[str]]:
    """Return the commands that set up every server that is judged."""
    # The default is a login shell, which resets PATH and may then find another version of tmux.
    commands = [*witness.START_LOG, ["set-option", "-g", "default-command", 'exec "$SHELL"']]
    if options.size:
        columns, lines = options.size
        commands.append(["set-option", "-g", "default-size", f"{columns}x{lines}"])
        # 3.2a sizes a new session after the client that asks, even one with no terminal.
        commands.append(["if-shell", "-F", "#{m:3.2*,#{version}}", "set-option -gw window-size manual"])
    if options.witnessed:
        commands += witness.WATCH_PANES
    return commands


def _set_up(loan: Loan, cwd: Path, options: TmuxOptions) -> None:
    env = loan.server.env
    shell = env.get("SHELL", "")
    if not (os.path.isabs(shell) and os.access(shell, os.X_OK)):
        shell = "/bin/sh"
    commands = settings(options)
    if not options.witnessed:
        # A pane takes its PATH from the client that made it, and the arena's PATH does not start with the
        # link to tmux.
        program = ["env", f"PATH={env['PATH']}", shell]
        folder = str(cwd.absolute()).replace("#", "##")
        commands.append(["new-session", "-d", "-s", HOLD_SESSION, "-c", folder, *program])
        _write_descriptor(loan)
    with _new_challenge(loan) as command:
        configure(loan.server, *commands, command)


def _write_descriptor(loan: Loan) -> None:
    tmux = {
        "executable": loan.env["LIBTMUX_TMUX_BIN"],
        "socket": str(loan.socket),
        "pid": loan.pid,
        "hold_session": HOLD_SESSION,
    }
    descriptor = {"schema": 1, "artifact": {"name": loan.name}, "tmux": tmux}
    _write_private(Path(loan.env["LIBTMUX_ARENA_DESCRIPTOR"]), json.dumps(descriptor) + "\n")


@contextlib.contextmanager
def _new_challenge(loan: Loan) -> Iterator[list[str]]:
    """Provide a command that sets a fresh challenge.

    The command reads it from a temporary file, because anyone can read a command line.
    """
    loan.challenge = os.urandom(32).hex()
    script = loan.root / "challenge.conf"
    _write_private(script, f"set-option -g {CHALLENGE_OPTION} {loan.challenge}\n")
    try:
        yield ["source-file", unglobbed(script)]
    finally:
        script.unlink(missing_ok=True)


def _write_private(path: Path, text: str) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(os.fsencode(text))
