"""This module sends commands to a tmux server and lists its panes.

An error raises an exception here, where libtmux would answer with an empty list.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from arena.regex import Regex

if TYPE_CHECKING:
    from libtmux import Server

_NO_SERVER = Regex(r"no server running|server exited|error connecting to .*\(No such file")
# A client's arguments must fit in 16 KiB, and from 3.7 number at most 1,000. A pane takes 11.
_PANES_PER_CLIENT = 80
_PANES_GUESSED = 4


class TmuxError(Exception):
    """tmux refused a command, or a target does not name the one thing that was meant."""


class NoServer(TmuxError):
    """Nothing answers on the socket."""


def ask(server: "Server", *commands: Sequence[str]) -> str:
    """Run `commands` in turn with one client, and return what they print."""
    # Without -u, tmux prints "_" for what the locale lacks. -N never starts a server.
    answer = server.cmd("-u", "-N", *chain(commands))
    if answer.returncode:
        message = " ".join(answer.stderr or answer.stdout[-1:])
        if _NO_SERVER.match(message):
            raise NoServer(message)
        raise TmuxError(message or f"tmux exited with status {answer.returncode}")
    return "\n".join(answer.stdout)


def chain(commands: Sequence[Sequence[str]]) -> list[str]:
    """Join `commands` into one client's arguments. Escape a word's final ";", which would end its command."""
    words: list[str] = []
    for command in commands:
        words += [f"{word[:-1]}\\;" if word.endswith(";") else word for word in command]
        words.append(";")
    return words[:-1]


def unglobbed(path: Path) -> str:
    """Escape `path` for source-file, which takes a pattern."""
    return re.sub(r"[*?[\\]", r"\\\g<0>", str(path))


def _format_field(text: str) -> Any:
    return attrs.field(default="", metadata={"format": text})


@attrs.frozen(kw_only=True)
class Pane:
    """A pane holds one line of `list-panes -a`. A linked window's panes come once for each session."""

    server: str = _format_field("#{pid}")
    session_id: str = _format_field("#{session_id}")
    session_name: str = _format_field("#{session_name}")
    window_id: str = _format_field("#{window_id}")
    window_index: str = _format_field("#{window_index}")
    window_name: str = _format_field("#{window_name}")
    id: str = _format_field("#{pane_id}")
    index: str = _format_field("#{pane_index}")
    command: str = _format_field("#{pane_current_command}")
    path: str = _format_field("#{pane_current_path}")
    start_command: str = _format_field("#{pane_start_command}")
    status: str = _format_field("#{pane_dead_status}")
    signal: str = _format_field("#{pane_dead_signal}")
    remain_on_exit: str = _format_field("#{remain-on-exit}")
    mode: str = _format_field("#{pane_mode}")
    # The remaining fields are flags, which are "1" or empty. Before 3.7 a pane that never had a program
    # (`split-window -I`) has pane_dead set too, but no PID.
    dead: str = _format_field("#{?pane_dead,#{?#{m:[1-9]*,#{pane_pid}},1,},}")
    active: str = _format_field("#{?pane_active,1,}")
    window_active: str = _format_field("#{?window_active,1,}")

    @property
    def place(self) -> str:
        return f"{self.session_name}:{self.window_index}.{self.index}"

    @property
    def failed(self) -> bool:
        return bool(self.dead) and self.status != "0"


# Names and paths can hold any fixed separator, newlines too, and a TAB does not survive every locale.
_SEPARATOR = f"<{os.urandom(6).hex()}>"
_DIVIDER = f"<{os.urandom(6).hex()}>"
PANE_FORMAT = "".join(field.metadata["format"] + _SEPARATOR for field in attrs.fields(Pane))
# list-panes is an error on a server with no session, even with -a.
_LIST_PANES = ["if-shell", "-F", "#{session_id}", f"list-panes -a -F '{PANE_FORMAT}'"]


def parse_panes(text: str) -> list[Pane]:
    """Parse the panes in any number of expansions of PANE_FORMAT."""
    names = list(attrs.fields_dict(Pane))
    values = text.split(_SEPARATOR)[:-1]
    panes = []
    for start in range(0, len(values) - len(names) + 1, len(names)):
        first, *rest = values[start : start + len(names)]
        panes.append(Pane(**dict(zip(names, [first.strip(), *rest], strict=True))))
    return panes


@attrs.frozen
class ServerSnapshot:
    """A snapshot holds a server's panes, the text of each by id, and the values of some global options."""

    panes: Sequence[Pane]
    texts: Mapping[str, str]
    options: Sequence[str]


def list_panes(server: "Server") -> list[Pane]:
    """Return every pane. Raises NoServer where libtmux would give an empty list."""
    return parse_panes(ask(server, _LIST_PANES))


def survey(server: "Server", *, history: int | None = None, options: Sequence[str] = ()) -> ServerSnapshot:
    """Capture every pane, with wrapped lines joined and `history` earlier lines (default: all).

    A pane that goes meanwhile has no text.
    """
    # Ids count from 0, so guessing the first few usually saves a second client.
    guessed = [f"%{number}" for number in range(_PANES_GUESSED)]
    questions = [["show-options", "-gqv", option] for option in options]
    captures = [_make_capture_command(pane, history) for pane in guessed]
    listing, *answers = _ask_each(server, [_LIST_PANES, *questions, *captures])
    panes = parse_panes(listing)
    screens = dict(zip(guessed, answers[len(options) :], strict=True))
    ids = list(dict.fromkeys(pane.id for pane in panes))
    others = [pane for pane in ids if pane not in screens]
    for start in range(0, len(others), _PANES_PER_CLIENT):
        batch = others[start : start + _PANES_PER_CLIENT]
        captures = [_make_capture_command(pane, history) for pane in batch]
        screens.update(zip(batch, _ask_each(server, captures), strict=True))
    texts = {pane: screens[pane].strip("\n") for pane in ids if screens[pane]}
    return ServerSnapshot(panes, texts, [answer.removesuffix("\n") for answer in answers[: len(options)]])


def _make_capture_command(pane: str, history: int | None) -> list[str]:
    """Return a command that captures `pane` if it exists. An error would end the whole chain."""
    start = "-" if history is None else f"-{history}"
    command = f"capture-pane -pJ -S {start} -t '{pane}'"
    return ["if-shell", "-F", "-t", pane, f"#{{==:#{{pane_id}},{pane}}}", command]


def _ask_each(server: "Server", commands: Sequence[Sequence[str]]) -> list[str]:
    """Run `commands` with one client, and return the output of each separately."""
    divide = ["display-message", "-p", _DIVIDER]
    divided: list[Sequence[str]] = []
    for command in commands:
        divided += [command, divide]
    text = ask(server, *divided)
    answers = f"{text}\n".split(f"{_DIVIDER}\n")[:-1]
    if len(answers) != len(commands):
        raise NoServer("the server ended while it was read")
    return answers
