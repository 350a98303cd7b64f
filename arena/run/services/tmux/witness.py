"""This module reads the server's own account of a run: its message log, and the panes that died."""

import contextlib
import glob
import os
import re
import shlex
import subprocess
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.regex import Regex
from arena.run.services.tmux.client import PANE_FORMAT, NoServer, Pane, TmuxError, ask, chain, unglobbed

if TYPE_CHECKING:
    from arena.run.services.tmux.server import PrivateServer

DEATHS_OPTION = "@arena_deaths"
_FIRST_COMMAND = "set-option -s message-limit 100000"
_LOG_LIMIT = 32 * 2**20
_MOST_PARSE_ERRORS = 20
START_LOG = [_FIRST_COMMAND.split()]
# Only a pane that remains has a status. The hook remembers it after the example has cleared the pane away.
WATCH_PANES = [
    ["set-option", "-gw", "remain-on-exit", "failed"],
    ["set-hook", "-g", "pane-died[900]", f"set-option -gaF {DEATHS_OPTION} '{PANE_FORMAT}'"],
]

# The time is "12:00" on the day itself, and has no space in its other forms.
_ENTRY = Regex(
    r"^\S+: (?:(?P<client>client-\d+|/dev/\S+)(?:\[\S*\])? )?(?P<kind>command|message|key \S+): ",
    re.MULTILINE,
)
_PROBE = Regex(r"has-session\b")
# Where the user would have no server yet, a lent one answers a listing with this.
_EMPTY_LISTING = Regex(r"list-\w+\b.*: no current target$")
_ATTACH = Regex(r"attach-session\b|new-session\b(?! -\w*d)")
_STATUS_MESSAGE = Regex(r"display-message(?! -\w*p)|list-keys -\w*1")
_ALERT = Regex(r"(Bell|Activity|Silence) in (current window|window \d+)$")
_MAY_RUN_NOTHING = Regex(r"source-file -\w*[nq]")
_TYPES = Regex(r"(send-keys|set-buffer) ")
# This matches one argument, as the log quotes it.
_WORD = Regex(r""""(?:\\.|[^"\\])*"|'[^']*'|\S+""")
_VALUE_FLAG = Regex(rf" -[bcnNt] ?(?:{_WORD.pattern})(?= )")
_FIELDS_SHOWN = 8
_DISPLAY_ERROR = Regex(r"can't find |no current |only one of ", re.IGNORECASE)


@attrs.frozen
class RefusedCommand:
    """A refusal is the server's error for a command. `command` is empty if it could not even be parsed."""

    command: str
    message: str

    def __str__(self) -> str:
        if self.command:
            return f"{self.command}: {self.message}"
        return self.message


@attrs.frozen
class MessageLog:
    """A message log holds what clients other than the arena's own did, oldest first."""

    commands: tuple[str, ...] = ()
    refusals: tuple[RefusedCommand, ...] = ()
    complete: bool = False
    """If true, the log still has its start."""
    last_commands: frozenset[str] = frozenset()
    """Each of these commands was the last that was heard from its client."""
    length: int = 0
    """This counts all entries, including those of the arena's own clients."""

    def typed(self) -> list[str]:
        """Return the texts and key names that were sent to panes, or put in a buffer to be pasted."""
        texts: list[str] = []
        for command in self.commands:
            if _TYPES.match(command):
                _, *arguments = _WORD.findall(_VALUE_FLAG.sub("", command))
                texts += map(_unquote, arguments)
        return texts


def _unquote(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1] if word[0] in "'\"" else word)


def fold_formats(command: str) -> str:
    """Replace each long format in `command` by its count of fields. libtmux asks for a hundred at once."""

    def fold(word: re.Match[str]) -> str:
        fields = word[0].count("#{")
        if fields > _FIELDS_SHOWN:
            return f"<{fields} fields>"
        return word[0]

    return _WORD.sub(fold, command)


def parse_log(text: str, own_clients: Collection[str]) -> MessageLog:
    """Parse what show-messages prints."""
    commands: list[str] = []
    refusals: list[RefusedCommand] = []
    latest: dict[str, str] = {}
    attached: set[str] = set()
    previous = ""
    complete = False
    entries = list(_split_entries(text))
    for client, kind, entry in entries:
        if client in own_clients:
            complete = complete or entry == _FIRST_COMMAND
        elif client and kind != "message":
            commands.append(entry)
            latest[client] = entry
            if _ATTACH.match(entry):
                attached.add(client)
        elif client:
            is_notice = _ALERT.match(entry) or (client in attached and _is_status_line(entry, previous))
            if not is_notice:
                refusal = RefusedCommand(latest.pop(client, ""), entry)
                if not _is_probe(refusal):
                    refusals.append(refusal)
        previous = "" if kind == "message" else entry
    return MessageLog(tuple(commands), tuple(refusals), complete, frozenset(latest.values()), len(entries))


def _is_status_line(message: str, after: str) -> bool:
    """Return whether display-message showed `message` to an attached client. The log shows it as an error."""
    return bool(_STATUS_MESSAGE.match(after)) and not _DISPLAY_ERROR.match(message)


def _is_probe(refusal: RefusedCommand) -> bool:
    """Return whether the command only asked what exists, so that its error is an answer and no fault."""
    if _PROBE.match(refusal.command):
        return refusal.message.startswith(("can't find", "no current"))
    return bool(_EMPTY_LISTING.match(str(refusal)))


def _split_entries(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield each entry's client, kind and text, oldest first. The text may span several lines."""
    end = len(text)
    for head in reversed(list(_ENTRY.finditer(text))):
        yield head["client"] or "", head["kind"], text[head.end() : end].rstrip("\n")
        end = head.start()


def config_errors(server: "PrivateServer", panes: Sequence[Pane]) -> list[RefusedCommand]:
    """Return the errors in the server's start-up file, which are never logged. Call this before `read_log`.

    tmux keeps these for the next client that attaches or sources a file. Before 3.4 it shows them at once.
    """
    kept = ask(server, ["source-file", os.devnull]).splitlines()
    if server.version < (3, 4) and any(pane.id == "%0" and pane.mode == "view-mode" for pane in panes):
        kept.append("it showed an error, or the output of run-shell, in the first pane")
    return [RefusedCommand("its -f file", message) for message in kept]


def unparsed_files(server: "PrivateServer", log: MessageLog, cwd: Path) -> Iterator[RefusedCommand]:
    """Have the server parse each sourced file again, and yield the syntax errors, which never reach the log.

    A file with a syntax error runs none of its commands. If a file cannot be found again, that is the only
    remaining sign of an error.
    """
    for command in dict.fromkeys(sent for sent in log.commands if sent.startswith("source-file ")):
        paths = _find_sourced_files(command, cwd)
        if not paths and command in log.last_commands and not _MAY_RUN_NOTHING.match(command):
            yield RefusedCommand(command, "ran no command: it has a syntax error, or is empty")
        for path in paths:
            try:
                ask(server, ["source-file", "-n", unglobbed(path)])
            except NoServer:
                raise
            except TmuxError as error:
                yield RefusedCommand(command, str(error))


def unparsed_lines(server: "PrivateServer", sent: Path) -> Iterator[RefusedCommand]:
    """Have the server parse again the lines that control clients were sent, and yield the syntax errors.

    tmux logs nothing of such a line that it cannot parse. `sent` is the wrapper's copy of those lines.
    """
    try:
        with sent.open("rb") as file:
            complete_lines = file.read(_LOG_LIMIT).split(b"\n")[:-1]
    except FileNotFoundError:
        return
    lines = list(dict.fromkeys(filter(None, complete_lines)))
    if not lines:
        return
    script = sent.with_name(f"lines-{server.child.pid}.conf")
    for _ in range(_MOST_PARSE_ERRORS):
        script.write_bytes(b"\n".join([*lines, b""]))
        try:
            ask(server, ["source-file", "-n", unglobbed(script)])
            return
        except TmuxError as error:
            # tmux stops at the first error, and gives its line number.
            found = re.search(r"\.conf:(\d+): (.*)", str(error))
            if not found:
                raise
        number = min(max(int(found[1]), 1), len(lines))
        yield RefusedCommand(lines[number - 1].decode(errors="replace"), found[2])
        del lines[:number]


def _find_sourced_files(command: str, cwd: Path) -> list[Path]:
    try:
        patterns = [word for word in shlex.split(command)[1:] if not word.startswith("-")]
    except ValueError:
        return []
    paths = []
    for pattern in patterns:
        paths += [cwd.absolute() / name for name in sorted(glob.glob(pattern, root_dir=cwd))]
    return [path for path in paths if os.path.isfile(path)]


def read_log(server: "PrivateServer", session_id: str | None = None) -> MessageLog:
    """Read the server's log. Call this last: before 3.6 it needs an attached client, which can fire hooks.

    That client attaches to `session_id`, or to a session of its own. libtmux cannot hold a control client's
    stdin open, so this is the one client that is started without libtmux.
    """
    if server.version >= (3, 6):
        with contextlib.suppress(TmuxError):  # A build from before the release may still want a client.
            return parse_log(ask(server, ["show-messages"]), server.own_clients)
    mark = f"arena-{os.urandom(6).hex()}"
    if session_id:
        with contextlib.suppress(TmuxError):  # The session may have ended meanwhile.
            attach = ["attach-session", "-E", "-f", "no-output,ignore-size", "-t", session_id]
            return _read_log_attached(server, attach, mark)
    # The session is killed explicitly, since destroy-unattached can crash 3.2a.
    return _read_log_attached(
        server, ["new-session", "-s", mark, "cat", "-"], mark, f"kill-session -t ={mark}:\n"
    )


def _read_log_attached(
    server: "PrivateServer", attach: list[str], mark: str, farewell: str = ""
) -> MessageLog:
    commands = [attach, ["show-messages"], ["display-message", "-p", f"{mark}-end"]]
    argv = [server.executable, "-u", "-N", "-C", "-S", str(server.socket), *chain(commands)]
    pipe = subprocess.PIPE
    # The client needs no keeper: it ends with the server, or when its stdin closes.
    with (
        server.patience(),
        subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd="/", env=server.env
        ) as client,
    ):
        assert client.stdout
        server.own_clients.add(f"client-{client.pid}")
        try:
            text = _collect_replies(client.stdout, f"{mark}-end\n".encode())
        finally:
            # Drain the client: it never exits while the server has output for it that nobody reads.
            client.communicate(farewell.encode())
    return parse_log(text.decode(errors="replace"), server.own_clients)


def _collect_replies(lines: Iterable[bytes], last: bytes) -> bytes:
    """Return what a control client's commands print before `last`, without the protocol's own lines."""
    text = bytearray()
    guard = None
    for line in lines:
        if line == last:
            return bytes(text)
        if guard is None:
            if line.startswith(b"%begin "):
                guard = line.removeprefix(b"%begin ")
        elif line == b"%end " + guard:
            guard = None
        elif line == b"%error " + guard:
            raise TmuxError(text.decode(errors="replace").strip().rpartition("\n")[2])
        elif len(text) < _LOG_LIMIT:
            text += line
    raise NoServer("the server ended while its log was read")
