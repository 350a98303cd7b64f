"""This module holds the code shared by the probes that make each statement leave a mark as it starts.

Coverage tools count whole blocks, so to them the rest of a block has run after an exit or a caught error. A
mark is an entry in the probe request's directory. It is made at once, so it also outlasts a crash.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from arena.run.tracing.outline import Outline, Statement
from arena.run.tracing.statements import Ran
from arena.text import digest

LOADED = "loaded"
"""A mark whose name ends in this word says that a program contained the file."""

Insertion = tuple[int, str]
"""An insertion is a byte offset and the text to put there."""


def mark_prefix(file: Path, source: bytes) -> str:
    """Return the identifier that starts a file's marks. It differs for each version of the source."""
    return f"_arena{digest(repr((file, source)))[:12]}_"


def insert(source: bytes, insertions: Iterable[Insertion]) -> bytes:
    """Return `source` with the insertions. Those at one offset keep their order."""
    pieces = []
    position = 0
    for offset, inserted in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [source[position:offset], inserted.encode()]
        position = offset
    return b"".join([*pieces, source[position:]])


def list_marks(folder: Path) -> set[str]:
    return {mark.name for mark in folder.iterdir()}


def read_marks(
    found: Outline, prefix: str, marks: set[str], is_doubtful: Callable[[Statement], bool] = lambda _: False
) -> Ran:
    """Return whether each statement ran. One that `is_doubtful` may have run without leaving its mark."""
    ran: Ran = {}
    for number, statement in enumerate(found.statements):
        if f"{prefix}{number}" in marks:
            ran[statement] = True
        else:
            ran[statement] = None if is_doubtful(statement) else False
    return ran
