"""This module finds what a failing block lacked, and which earlier block would have provided it."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from arena.judge.mismatches import has_unexpected_error
from arena.judge.observations import Missing, Ran
from arena.pages.code import file_name_of, language_of
from arena.pages.model import Block
from arena.regex import Regex
from arena.run.page.planning import split_block
from arena.run.page.protocol import support_of

_MISSING_TABLE = Regex(r'relation "([\w.]+)" does not exist|no such table: ([\w.]+)')
_MISSING_FILE = Regex(
    r"no such file or directory(?::|, \w+) '([^'\n]+)'"
    r"|'([^'\n]+)': (?:\[Errno 2\] )?no such file or directory"
    r"|(?<![^\s:])(?!ENOENT:)([^\s:]+): no such file or directory",
    re.IGNORECASE,
)


class Unfinished(NamedTuple):
    """An unfinished block is an earlier block of the page that raised or was left out."""

    position: int
    block: Block
    has_failed: bool
    lacked: Missing | None = None


def find_missing(block: Block, run: Ran, unfinished: Sequence[Unfinished]) -> Missing | None:
    """Return what the block lacked when it first raised, and which block would have provided it, if any."""
    missing = _read_error(block, run)
    if missing is None:
        return None
    for earlier in unfinished:
        if missing.kind == "name" and not _share_names(earlier.block, block):
            continue
        if _would_make(earlier, missing, language_of(block)):
            return attrs.evolve(missing, provider=earlier.position, provider_failed=earlier.has_failed)
    return missing


def _share_names(one: Block, other: Block) -> bool:
    return one.testing.namespace == other.testing.namespace


def _read_error(block: Block, run: Ran) -> Missing | None:
    raised = [exchange for exchange in run.exchanges if has_unexpected_error(exchange.step, exchange.reply)]
    reply = raised[0].reply if raised else run.exchanges[-1].reply
    error = reply.error or reply.inner_error
    said = list(run.refusals)
    if error and error.kind != "stopped":
        missing = support_of(language_of(block)).find_missing(reply)
        if missing:
            return missing
        said += [error.message, reply.stderr.strip().rpartition("\n")[2]]
    for text in said:
        table = _MISSING_TABLE.search(text)
        if table:
            return Missing("table", table[table.lastindex or 0])
        file = _MISSING_FILE.search(text)
        if file:
            return Missing("file", file[file.lastindex or 0])
    return None


def _would_make(earlier: Unfinished, missing: Missing, language: str) -> bool:
    block = earlier.block
    if earlier.lacked and (earlier.lacked.kind, earlier.lacked.name) == (missing.kind, missing.name):
        return False
    if missing.kind == "name":
        return language_of(block) == language and _defines(block, missing.name)
    if missing.kind == "table":
        table = re.escape(missing.name.rpartition(".")[2])
        return bool(re.search(rf"(?i)\b(table|view)\b[^;(]{{0,40}}\b{table}\b", block.text))
    # No parser can tell which files a command makes, so a block that names the file counts as its provider.
    name = re.escape(posixpath.basename(missing.name.rstrip("/")))
    is_named = re.compile(rf"(?<![\w.-]){name}(?![\w-])").search
    if missing.kind == "module":
        return bool(
            is_named(file_name_of(block)) or (language_of(block) != language and is_named(block.text))
        )
    return bool(is_named(file_name_of(block)) or is_named(block.text))


def _defines(block: Block, name: str) -> bool:
    defined_names = support_of(language_of(block)).defined_names
    return any({name, "*"} & defined_names(step.code) for step in split_block(block))
