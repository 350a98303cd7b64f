"""This module looks up a target by its exact name, and acts on it by id.

tmux's own look-up guesses, even with "=".
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

import attrs

from arena.run.services.tmux.client import NoServer, Pane, TmuxError, ask, list_panes

if TYPE_CHECKING:
    from libtmux import Server

Kind = Literal["session", "window", "pane"]


@attrs.frozen
class Target:
    """A target is one session, window or pane. A server never reuses an id, so equal targets are the same."""

    kind: Kind
    id: str
    server_pid: int

    def holds(self, pane: Pane) -> bool:
        return self.id in (pane.session_id, pane.window_id, pane.id)


def matches(panes: Sequence[Pane], name: str) -> list[Target]:
    """Return every session, window and pane that `name` names in full."""
    if not name:
        return []
    forms = (name, name.removeprefix("=").replace(":=", ":", 1))
    found = []
    for pane in panes:
        for kind, id, spellings in _list_spellings(pane):
            if not spellings.isdisjoint(forms):
                found.append(Target(kind, id, int(pane.server)))
    return list(dict.fromkeys(found))


def only_match(panes: Sequence[Pane], name: str) -> Target | None:
    """Return what `name` means, if anything. Raises TmuxError where it has several meanings."""
    return _require_unambiguous(name, matches(panes, name))


def only_pane(panes: Sequence[Pane], name: str) -> Pane | None:
    """Return the pane that `name` means: for a session or a window, its active one."""
    by_id = {}
    for candidate in matches(panes, name):
        for pane in filter(candidate.holds, panes):
            is_in_active_window = candidate.kind != "session" or pane.window_active
            if candidate.kind == "pane" or (pane.active and is_in_active_window):
                by_id[pane.id] = pane
    target = _require_unambiguous(
        name, [Target("pane", pane.id, int(pane.server)) for pane in by_id.values()]
    )
    if target:
        return by_id[target.id]
    return None


def _require_unambiguous(name: str, found: Sequence[Target]) -> Target | None:
    if len(found) > 1:
        meanings = " or ".join(f"{target.kind} {target.id}" for target in found)
        raise TmuxError(f'"{name}" is ambiguous: it could mean {meanings}')
    if found:
        return found[0]
    return None


def _list_spellings(pane: Pane) -> Iterator[tuple[Kind, str, set[str]]]:
    """Yield the kind, the id and every exact name of a pane's session, its window and the pane itself."""
    sessions = {pane.session_id, pane.session_name}
    yield "session", pane.session_id, sessions | {f"{session}:" for session in sessions}

    windows = {pane.window_id, pane.window_name}
    for session in sessions:
        for window in (pane.window_id, pane.window_index, pane.window_name):
            if window:
                windows.add(f"{session}:{window}")
    windows.discard("")
    yield "window", pane.window_id, windows

    panes = {pane.id}
    for window in windows:
        panes.update((f"{window}.{pane.index}", f"{window}.{pane.id}"))
    yield "pane", pane.id, panes


def exists(server: "Server", target: str) -> bool:
    """Return whether `target` names a session, window or pane in full."""
    return bool(matches(_list_panes_if_running(server), target))


def find(server: "Server", target: str) -> Target | None:
    """Return the identity of what `target` names now. Raises TmuxError where it is ambiguous."""
    return only_match(_list_panes_if_running(server), target)


def current_command(server: "Server", target: str) -> str | None:
    """Return the program in the foreground of the target's pane, or None once that is gone or dead."""
    pane = only_pane(_list_panes_if_running(server), target)
    if pane and not pane.dead:
        return pane.command
    return None


def current_path(server: "Server", target: str) -> str | None:
    """Return the working directory of the target's pane, or None once that is gone or dead."""
    pane = only_pane(_list_panes_if_running(server), target)
    if pane is None or pane.dead:
        return None
    return pane.path or None


def kill(server: "Server", target: str, *, expected: Target) -> bool:
    """Kill `target` if it is still `expected`, as `find` returned it.

    Return False if the target is absent. Raise TmuxError if the name now means something else.
    """
    found = find(server, target)
    if found is None:
        return False
    if found != expected:
        raise TmuxError(f'not killing "{target}": it is {_describe(found)}, not {_describe(expected)}')
    # The server checks its own PID, since a successor on the same socket would reuse the ids.
    same_server = f"#{{==:#{{pid}},{found.server_pid}}}"
    try:
        refusal = ask(
            server, ["if-shell", "-F", same_server, f"kill-{found.kind} -t '{found.id}'", "display -p other"]
        )
    except TmuxError:
        if find(server, found.id) == found:
            raise
        return False
    if refusal:
        raise TmuxError(f'not killing "{target}": another server has taken the socket')
    return True


def _describe(target: Target) -> str:
    return f"{target.kind} {target.id} of server {target.server_pid}"


def _list_panes_if_running(server: "Server") -> list[Pane]:
    try:
        return list_panes(server)
    except NoServer:
        return []
