"""tmux as a service: its keys and its `expect` entries. lease.py does the work."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal

import attrs

from arena.config.model import LendSpec, Size, key
from arena.pages.model import PAGE_SUFFIXES
from arena.run.services import Example, Service, Tool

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
_CURE = (
    "install tmux 3.2 or later (apt install tmux, dnf install tmux or brew install tmux),"
    f" or point {_VARIABLE} at one"
)


def _find() -> str | None:
    """A setting that names no program never falls back to PATH."""
    found = shutil.which(os.environ.get(_VARIABLE) or "tmux")
    return os.path.abspath(found) if found else None


TMUX = Tool("tmux", _find, _CURE, _VARIABLE)


@attrs.frozen(kw_only=True)
class Options:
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


def _mistakes(example: Example) -> Iterator[str]:
    options = example.read(Options)
    if options.sources and options.witnessed:
        yield 'sources need proof = "adapter": a witnessed example prints no records'
    if any(entry.options.keys() == {"pane"} and not entry.stdout for entry in example.expect):
        yield "expect: an entry states nothing that could fail"


def _check(artifact: LendSpec) -> Iterator[str]:
    for number, entry in enumerate(artifact.expect, 1):
        if entry.options.keys() == {"pane"} and entry.stdout is None:
            yield f"expect: entry {number}: it expects nothing, so it cannot fail."
    sources = artifact.read(Options).sources
    if not sources:
        return
    if artifact.read(Options).witnessed:
        yield 'sources: only an adapter can name a source, and proof is "witness".'
    if len(set(sources)) < len(sources):
        yield "sources: a name is given twice."
    if not set(sources).isdisjoint(artifact.runs):
        # Where sources are files, a page without one would count as executed on no evidence.
        unnamed = (file for file in artifact.runs if file.endswith(PAGE_SUFFIXES) and file not in sources)
        yield from (f'sources: "{page}" is in runs, and must be here too.' for page in unnamed)


def _start(example: Example, root: "Root") -> "AbstractContextManager[Lease]":
    from arena.run.services.tmux.lease import start

    return start(example, root)


SERVICE = Service(
    name="tmux",
    start=_start,
    tools=(TMUX,),
    keys=Options,
    expect=Expect,
    reserved=("TMUX", "TMUX_PANE", "TMUX_TMPDIR", *ADAPTER_VARIABLES),
    mistakes=_mistakes,
    check=_check,
    shares_pids=True,
)
