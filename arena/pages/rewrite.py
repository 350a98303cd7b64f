"""Every edit to a page goes through this module, whether for stale output or for a pasted quote.

`rewrite` computes the new text and writes nothing. A `PageDraft` holds it until the caller prints it as
a diff or writes it. No byte outside the edited lines changes.
"""

import difflib
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from arena.config.project import STATE
from arena.pages.model import Block, Broken
from arena.pages.sources import decode, is_in_folder, read_bytes
from arena.regex import Regex

_LINE = Regex(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

BlockParser = Callable[[str], Sequence[Block]]
"""A block parser returns the blocks that a page would have with the given text."""


class LineEdit(NamedTuple):
    """A line edit replaces lines `start` up to `end` of a block's text, counted from 0, with `lines`."""

    start: int
    end: int
    lines: tuple[str, ...]


class EscapesBlock(Broken):
    """The new lines would end their block, or change how the rest of the page is read."""

    def __init__(self, block: Block) -> None:
        super().__init__(
            f"the new text would not stay inside the block on line {block.line}, or would change its kind"
        )
        self.block = block


class PageDraft(NamedTuple):
    """A draft holds the new text of a page, which has not been written yet."""

    path: Path
    before: str
    after: str

    def diff(self, name: str) -> str:
        """Return a unified diff that `patch -p0` applies to the file called `name`."""
        lines = []
        for line in difflib.unified_diff(split_keeping_ends(self.before), split_keeping_ends(self.after)):
            if not line.endswith(("\n", "\r")):
                line += "\n\\ No newline at end of file\n"
            lines.append(line)
        return f"--- {name}\n+++ {name}\n{''.join(lines[2:])}"

    def write(self) -> None:
        """Write the page, and keep its owner, mode and links. Raises Broken or OSError."""
        path = self.path.resolve()
        if read_page(path) != self.before:
            raise Broken("it was edited in the meantime")
        data = self.after.encode()
        if path.stat().st_nlink > 1:
            _overwrite(path, data)
            return
        try:
            _replace(path, data)
        except PermissionError:
            # The page belongs to another user, or its directory is read-only.
            _overwrite(path, data)


def read_page(path: Path) -> str:
    """Return a page's text with its BOM and line ends. Raises Broken."""
    try:
        return decode(read_bytes(path))
    except Broken as error:
        raise Broken(f"it {error}") from None


def check_editable(page: Path, root: Path) -> None:
    """Raise Broken if the arena must not edit this page of the project at `root`."""
    if is_in_folder(os.path.realpath(page), os.path.realpath(root / STATE)):
        raise Broken("it is in a pinned checkout, where an edit would be lost")
    if not os.access(page, os.W_OK):
        raise Broken("it is read-only")


def split_keeping_ends(text: str) -> list[str]:
    """Split at the line ends that page parsers know. `str.splitlines` also splits at a form feed."""
    return _LINE.findall(text)


def apply_edits(text: str, edits: Iterable[LineEdit]) -> str:
    """Return a block's text after the edits, which must not overlap."""
    lines = text.split("\n")
    for edit in sorted(edits, reverse=True):
        lines[edit.start : edit.end] = edit.lines
    return "\n".join(lines)


def rewrite(text: str, edits: Mapping[Block, Sequence[LineEdit]], parse: BlockParser) -> str:
    """Return a page's text with the edits applied to its blocks. Raises Broken.

    The page's own parser has the last word on whether the new lines stay inside their blocks.
    """
    if not edits:
        return text
    blocks = parse(text)
    present = {(block.line, block.text) for block in blocks}
    lines = split_keeping_ends(text)
    for block in sorted(edits, key=lambda block: block.line, reverse=True):
        if (block.line, block.text) not in present:
            raise Broken(f"the block on line {block.line} has changed since it was read")
        for edit in sorted(edits[block], reverse=True):
            _splice(lines, block, edit)
    rewritten = "".join(lines)

    _check_blocks(blocks, parse(rewritten), edits)
    return rewritten


def _check_blocks(
    before: Sequence[Block], after: Sequence[Block], edits: Mapping[Block, Sequence[LineEdit]]
) -> None:
    """Raise EscapesBlock unless the page has the same blocks as before, apart from the edits."""
    edited = {(block.line, block.text): block for block in edits}
    last_edited = min(edits, key=lambda block: block.line)
    for old, new in zip(before, after, strict=False):
        expected = old.text
        if (old.line, old.text) in edited:
            last_edited = edited[old.line, old.text]
            expected = apply_edits(old.text, edits[last_edited])
        if new.text.split() != expected.split() or (new.language, new.follows) != (old.language, old.follows):
            raise EscapesBlock(last_edited)
    if len(before) != len(after):
        raise EscapesBlock(last_edited)


def _splice(lines: list[str], block: Block, edit: LineEdit) -> None:
    """Apply one edit to the page's lines, behind the block's margin and with the page's line ends."""
    if block.margin is None or not block.text_line:
        raise Broken(f"the block on line {block.line} cannot be rewritten in place")
    # An empty block has no line, although its text splits into one.
    end = min(block.text_line + edit.end, block.text_end) - 1
    start = min(block.text_line + edit.start - 1, end)
    line_end = _line_end(lines[start:end] or lines[start - 1 : start]) or _line_end(lines) or "\n"
    new_lines = []
    for line in edit.lines:
        new_lines.append((block.margin + line if line else block.margin.rstrip()) + line_end)
    if end < len(lines) or _line_end(lines[-1:]):
        lines[start:end] = new_lines
        return
    # The edit reaches the end of a page that has no final line end, and must not give it one.
    lines[-1] += line_end
    lines[start:end] = new_lines
    lines[-1] = lines[-1].rstrip("\r\n")


def _line_end(lines: Sequence[str]) -> str:
    """Return the line end of the first of `lines`, or an empty string if it has none."""
    if not lines:
        return ""
    return lines[0][len(lines[0].rstrip("\r\n")) :]


def _replace(path: Path, data: bytes) -> None:
    """Replace the file in one step, so that no crash leaves half a page."""
    status = path.stat()
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        partial.touch(mode=0o600, exist_ok=False)
        os.chown(partial, status.st_uid, status.st_gid)
        shutil.copystat(path, partial)
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _overwrite(path: Path, data: bytes) -> None:
    """Write into the file itself, which keeps its hard links and its owner."""
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        # The part that needs new space comes first, so that a full disk leaves the old text whole.
        try:
            if os.write(file.fileno(), data[size:]) < len(data[size:]):
                raise Broken("the disk is full")
        except (Broken, OSError):
            os.ftruncate(file.fileno(), size)
            raise
        file.seek(0)
        file.write(data)
        file.truncate()
