"""This module declares tmux as a service, with its keys and its `expect` entries. lease.py does the work.

Explained as `tmux`: How a tmux server is lent and witnessed, and what its log cannot show.

The executable is `LIBTMUX_DOCS_ARENA_TMUX`, or else `tmux` on PATH, version 3.2 or later.

The server lives in a new directory of mode 0700, the root, below `LIBTMUX_DOCS_ARENA_ROOT`, `TMPDIR` or
`/tmp`. That path must leave room for a socket (107 bytes on Linux, 103 on macOS) and hold no comma.

The server reads no configuration and has a HOME, TMPDIR and XDG directories of its own. Panes run `SHELL`,
not as a login shell, and see the artifact's `env`.

An artifact gets a fixed environment, and `arena lend` passes yours on. In both:

- `TMUX`, `TMUX_PANE` and `LIBTMUX_*` are removed, and `TMUX_TMPDIR` points into the root. `env` cannot undo
  this.
- A directory that holds only a link called `tmux` leads PATH. For a witnessed example it leads to a short
  script that runs the lent tmux, and keeps a copy of what a control client is sent.
- There is no stdin. Output is limited to 8 MiB.

The lent server is the example's default server, and starts with no session. The example has the private HOME
unless `keep_home = true`. `size = "120x40"` sets the size of new windows, and `COLUMNS` and `LINES`.

A pass needs exit status 0, at least one command in the server's log, no refused command (`tmux-error`) and no
pane that died (`pane-died`). It also needs a running server, unless `stops_server = true`. Then
`kill-server`, spelt in full, is held back while the server is judged, expectations included.

The patterns of `tolerates` are searched in texts such as `kill-session -t old: can't find session: old` and
`pane %2 (work:0.1) died with status 127: /usr/bin/python2`, and in the messages of warnings.

In the control, the default socket accepts connections and closes them. The example must try it, exit non-zero
and start no server.

A report lists the commands that the server saw, and the text of each pane. These are the witness's limits:

- A pane that sleeps and fails later, or computes for over a second first, may outlast the verdict. Add an
  expectation that waits for its result. In a shell other than bash, zsh and sh, a typed command is seen to
  fail only if it is not found.
- To learn a pane's status the witness sets `remain-on-exit failed`, so the example sees a failed pane linger.
  `exists` and `absent` treat such a pane as gone. An example hides its dead panes if it turns the option off,
  or clears them away with a `pane-died` hook of its own.
- The log has no entry for a failed `run-shell`, nor for an error that no client waits for: in `if-shell -b`,
  or in a hook such as `session-created`. `display-message -t` is no error where its target is missing.
- A syntax error is missed in a sourced file that cannot be found again, if it had `-q` or its client went on
  to other commands.
- `never_shows` cannot see text that was cleared or has left the history.
- The server is already running, so `tmux ls` and `tmux set -g` succeed before the first session, where a
  reader with no server gets an error. `attach` fails, since there is no terminal.
- An error in the `-f` file of an example's own server is a refusal, unless a client of the example attached
  and was shown it. Before tmux 3.4 its text cannot be read, nor told from the output of a `run-shell` in the
  first pane.
- What a control client is sent is not checked if its stdin is a terminal, or if no script can be run from the
  root.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal

import attrs

from arena.config.model import LendSpec, Size, key
from arena.pages.model import PAGE_SUFFIXES
from arena.run.services import Example, Service, ServiceProgram

if TYPE_CHECKING:
    from arena.run.services.lease import Lease, Root

Proof = Literal["adapter", "witness"]
ADAPTER_VARIABLES = (
    "LIBTMUX_ARENA_DESCRIPTOR",
    "LIBTMUX_ARENA_ARTIFACT",
    "LIBTMUX_SOCKET_PATH",
    "LIBTMUX_TMUX_BIN",
)
_VARIABLE = "LIBTMUX_DOCS_ARENA_TMUX"
_HOW_TO_INSTALL = (
    "install tmux 3.2 or later (apt install tmux, dnf install tmux or brew install tmux),"
    f" or point {_VARIABLE} at one"
)


def _find_tmux() -> str | None:
    """Return the path of tmux. If the variable names no program, PATH is not tried in its place."""
    found = shutil.which(os.environ.get(_VARIABLE) or "tmux")
    if found:
        return os.path.abspath(found)
    return None


TMUX = ServiceProgram("tmux", _find_tmux, _HOW_TO_INSTALL, _VARIABLE)


@attrs.frozen(kw_only=True)
class TmuxOptions:
    proof: Proof = key("tmux: who proves contact, the example or the server.", "adapter", for_commands=True)
    sources: tuple[str, ...] = key(
        "tmux adapter: names that must each print one evidence record.", (), naming=True, for_commands=True
    )
    size: Size | None = key('tmux: the size of new windows, as "120x40" or [120, 40].', None)
    stops_server: bool = key("Witnessed tmux: the example ends by stopping the server.", False)
    own_servers: bool = key("tmux: the example may start servers of its own, with -S or -L.", False)

    @property
    def witnessed(self) -> bool:
        return self.proof == "witness"


@attrs.frozen(kw_only=True)
class Expect:
    exists: str | None = key("tmux: a session, window or pane that must exist.", None)
    absent: str | None = key("tmux: a session, window or pane that must not exist.", None)
    pane: str | None = key("tmux: the pane that `shows`, `never_shows`, `command` and `path` speak of.", None)
    shows: str | None = key("tmux: text that the pane must show within the deadline.", None)
    never_shows: str | None = key("tmux: text that must be nowhere in the pane or its history.", None)
    command: str | None = key("tmux: the program that the pane must be running.", None)
    path: str | None = key("tmux: the folder that the pane must be in.", None)


def _check_example(example: Example) -> Iterator[str]:
    options = example.read(TmuxOptions)
    if options.sources and options.witnessed:
        yield 'sources need proof = "adapter": a witnessed example prints no records'
    if any(entry.options.keys() == {"pane"} and not entry.stdout for entry in example.expect):
        yield "expect: an entry states nothing that could fail"


def _check_artifact(artifact: LendSpec) -> Iterator[str]:
    for number, entry in enumerate(artifact.expect, 1):
        if entry.options.keys() == {"pane"} and entry.stdout is None:
            yield f"expect: entry {number}: it expects nothing, so it cannot fail."
    sources = artifact.read(TmuxOptions).sources
    if not sources:
        return
    if artifact.read(TmuxOptions).witnessed:
        yield 'sources: only an adapter can name a source, and proof is "witness".'
    if len(set(sources)) < len(sources):
        yield "sources: a name is given twice."
    if not set(sources).isdisjoint(artifact.runs):
        # Where sources are files, a page without one would count as executed on no evidence.
        for file in artifact.runs:
            if file.endswith(PAGE_SUFFIXES) and file not in sources:
                yield f'sources: "{file}" is in runs, and must be here too.'


def _start(example: Example, root: "Root") -> "AbstractContextManager[Lease]":
    from arena.run.services.tmux.lease import start

    return start(example, root)


SERVICE = Service(
    name="tmux",
    start=_start,
    tools=(TMUX,),
    keys=TmuxOptions,
    expect=Expect,
    reserved=("TMUX", "TMUX_PANE", "TMUX_TMPDIR", *ADAPTER_VARIABLES),
    mistakes=_check_example,
    check=_check_artifact,
    shares_pids=True,
)
