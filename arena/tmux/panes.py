"""Every pane of a server, as values, and the text that each shows."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from arena.tmux.client import TmuxError, ask

if TYPE_CHECKING:
    from libtmux import Server

# A client's arguments must fit in one 16 KiB message.
_PANES_PER_CLIENT = 100


def _format(text: str) -> Any:
    return attrs.field(default="", metadata={"format": text})


@attrs.frozen(kw_only=True)
class Pane:
    """One line of `list-panes -a`. A linked window's panes come once for each session."""

    server: str = _format("#{pid}")
    session_id: str = _format("#{session_id}")
    session_name: str = _format("#{session_name}")
    window_id: str = _format("#{window_id}")
    window_index: str = _format("#{window_index}")
    window_name: str = _format("#{window_name}")
    id: str = _format("#{pane_id}")
    index: str = _format("#{pane_index}")
    command: str = _format("#{pane_current_command}")
    path: str = _format("#{pane_current_path}")
    start_command: str = _format("#{pane_start_command}")
    status: str = _format("#{pane_dead_status}")
    signal: str = _format("#{pane_dead_signal}")
    remain_on_exit: str = _format("#{remain-on-exit}")
    # Flags: "1" or empty.
    dead: str = _format("#{?pane_dead,1,}")
    active: str = _format("#{?pane_active,1,}")
    window_active: str = _format("#{?window_active,1,}")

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


def parse_panes(text: str) -> list[Pane]:
    """The panes in any number of expansions of PANE_FORMAT."""
    names = list(attrs.fields_dict(Pane))
    values = text.split(_SEPARATOR)[:-1]
    panes = []
    for start in range(0, len(values) - len(names) + 1, len(names)):
        first, *rest = values[start : start + len(names)]
        panes.append(Pane(**dict(zip(names, [first.strip(), *rest], strict=True))))
    return panes


def list_panes(server: "Server") -> list[Pane]:
    """Raises NoServer where libtmux would give an empty list."""
    return ask_with_panes(server)[1]


def ask_with_panes(server: "Server", *commands: Sequence[str]) -> tuple[str, list[Pane]]:
    """What `commands` print, and then the panes, for the price of one client."""
    # list-panes is an error on a server with no session, even with -a.
    listing = ["if-shell", "-F", "#{session_id}", f"list-panes -a -F '{PANE_FORMAT}'"]
    text = ask(server, *commands, ["display-message", "-p", _DIVIDER], listing)
    printed, _, panes = text.partition(_DIVIDER)
    return printed.removesuffix("\n"), parse_panes(panes)


def capture(server: "Server", ids: Iterable[str], history: int | None = None) -> dict[str, str]:
    """The text of each pane, wrapped lines joined, with `history` earlier lines (default: all).

    A pane that has gone is left out.
    """
    waiting = list(dict.fromkeys(ids))
    start = "-" if history is None else f"-{history}"
    texts: dict[str, str] = {}
    while waiting:
        batch = waiting[:_PANES_PER_CLIENT]
        commands: list[list[str]] = []
        for pane in batch:
            commands += [["capture-pane", "-pJ", "-S", start, "-t", pane], ["display", "-p", _DIVIDER]]
        try:
            screens = ask(server, *commands).split(_DIVIDER)
        except TmuxError:
            present = {pane.id for pane in list_panes(server)}
            if present.issuperset(batch):
                raise
            waiting = [pane for pane in waiting if pane in present]
            continue
        for pane, screen in zip(batch, screens, strict=False):
            texts[pane] = screen.strip("\n")
        del waiting[: len(batch)]
    return texts
