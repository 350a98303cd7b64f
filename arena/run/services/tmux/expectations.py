"""This module judges `expect` against what a server holds. inspection.py does the looking and the waiting.

Explained as `expect`: When an entry of `expect` holds.

- `exists` and `absent` hold when an exact target does, or does not, exist. They wait for 5 s.
- `shows` holds when the text is in the pane or its history, with wrapped lines joined. `command` and `path`
  hold when the pane runs that program, or is in that directory (relative to `cwd`, or `~`). These wait until
  the deadline.
- `never_shows` holds when the text is not there, once all else holds.
- `stdout` holds when the example printed the text.

All entries must hold at the same moment, with the panes at rest.

Where `pane` names a session or a window it means the active pane, but `never_shows` covers all of its panes.
With no `pane`, one pane must meet the whole entry, and `never_shows` covers the server. A `pane` that is
missing or ambiguous fails, for `never_shows` too.

`expect = [{ query = "…", answers = "…" }]` asks the server once, after the run; so does `arena lend --query
QUERY ANSWER`. The answer must be equal, apart from surrounding space. It has a line for each row or element,
and `|` between columns.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

import attrs

from arena.run.services.lease import quoted
from arena.run.services.tmux import Expect
from arena.run.services.tmux.client import Pane, TmuxError
from arena.run.services.tmux.targets import matches, only_pane


class Wait(Enum):
    """A wait says for how long an unmet expectation may yet come true."""

    NEVER = auto()
    BRIEFLY = auto()
    UNTIL_DEADLINE = auto()


@attrs.frozen
class Unmet:
    reason: str
    wait: Wait


@attrs.frozen
class Scene:
    """A scene is one look at the server.

    `standing` leaves out the dead panes that remain only for the witness. `examples_own` leaves out the panes
    that only hold an adapter's server open.
    """

    panes: Sequence[Pane]
    standing: Sequence[Pane]
    examples_own: Sequence[Pane]
    texts: Mapping[str, str]
    cwd: Path
    home: str
    renames_sessions: bool = True
    """Before 3.7, tmux turns "." and ":" in a session's name into "_"."""


def unmet(expectation: Expect, scene: Scene) -> Iterator[Unmet]:
    """Yield each reason why an entry of `expect` does not hold in this scene."""
    if expectation.exists and not matches(scene.standing, expectation.exists):
        yield Unmet(f"{quoted(expectation.exists)} does not exist; {_describe_windows(scene)}", Wait.BRIEFLY)
    if expectation.absent and _is_present(expectation.absent, scene):
        yield Unmet(f"{quoted(expectation.absent)} exists, and should be absent", Wait.BRIEFLY)
    if not (expectation.shows or expectation.never_shows or expectation.command or expectation.path):
        if expectation.pane and not matches(scene.standing, expectation.pane):
            yield Unmet(
                f"there is no pane {quoted(expectation.pane)}; {_describe_windows(scene)}", Wait.BRIEFLY
            )
        return
    try:
        candidates, covered = panes_meant(expectation.pane, scene)
    except TmuxError as error:
        yield Unmet(str(error), Wait.NEVER)
        return
    if not candidates or any(pane.id not in scene.texts for pane in covered):
        which = f" {quoted(expectation.pane)}" if expectation.pane else " to look at"
        yield Unmet(f"there is no pane{which}; {_describe_windows(scene)}", Wait.BRIEFLY)
        return
    for pane in covered:
        if expectation.never_shows and _contains(scene.texts[pane.id], expectation.never_shows):
            yield Unmet(
                f"{_describe_pane(pane)} shows {quoted(expectation.never_shows)}, and never should",
                Wait.NEVER,
            )
    shortfalls = [(list(_find_shortfalls(expectation, pane, scene)), pane) for pane in candidates]
    reasons, nearest = min(shortfalls, key=lambda pair: len(pair[0]))
    if reasons:
        others = ", and no other pane fits" if len(candidates) > 1 else ""
        wait = Wait.BRIEFLY if all(pane.dead for pane in candidates) else Wait.UNTIL_DEADLINE
        yield Unmet(f"{_describe_pane(nearest)} {' and '.join(reasons)}{others}", wait)


def _is_present(name: str, scene: Scene) -> bool:
    # Asked for a session "my.app", tmux makes "my_app"; that is no proof that the session was killed.
    renamed = name.replace(".", "_").replace(":", "_") if scene.renames_sessions else name
    return bool(matches(scene.standing, name)) or any(pane.session_name == renamed for pane in scene.standing)


def panes_meant(name: str | None, scene: Scene) -> tuple[Sequence[Pane], Sequence[Pane]]:
    """Return the panes of which one must fit, and those that `never_shows` covers."""
    if name is None:
        return scene.examples_own, scene.panes
    pane = only_pane(scene.panes, name)
    targets = matches(scene.panes, name)
    covered = [other for other in scene.panes if any(target.holds(other) for target in targets)]
    candidates = [pane] if pane else []
    return candidates, covered


def _find_shortfalls(expectation: Expect, pane: Pane, scene: Scene) -> Iterator[str]:
    if expectation.shows and not _contains(scene.texts[pane.id], expectation.shows):
        yield f"does not show {quoted(expectation.shows)}"
    if pane.dead and (expectation.command or expectation.path):
        yield "is dead"
        return
    if expectation.command and pane.command != expectation.command:
        yield f"runs {quoted(pane.command)}, not {quoted(expectation.command)}"
    if expectation.path:
        folder = _resolve_directory(expectation.path, scene)
        if pane.path != folder:
            yield f"is in {quoted(pane.path)}, not {quoted(folder)}"


def _contains(screen: str, text: str) -> bool:
    return text in screen or text in "\n".join(line.rstrip() for line in screen.split("\n"))


def _resolve_directory(path: str, scene: Scene) -> str:
    if path == "~" or path.startswith("~/"):
        path = scene.home + path[1:]
    return os.path.realpath(scene.cwd / path)


def _describe_pane(pane: Pane) -> str:
    return f"pane {pane.id} ({pane.place})"


def _describe_windows(scene: Scene) -> str:
    windows = list(dict.fromkeys(f"{pane.session_name}:{pane.window_name}" for pane in scene.standing))
    if not windows:
        return "the server has no session"
    if len(windows) > 8:
        windows[8:] = ["…"]
    return f"the server has {', '.join(windows)}"
