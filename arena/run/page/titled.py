"""This module decides whether a block that becomes a file also runs as a program."""

import posixpath
import re
from collections.abc import Sequence

from arena.pages.code import file_name_of, language_of
from arena.pages.model import Block
from arena.run.page.protocol import support_of


def is_unused_program(block: Block, later_blocks: Sequence[Block]) -> bool:
    """Return whether a titled block can run by itself, and no later block says how to run or import it."""
    name = file_name_of(block)
    language = language_of(block)
    if block.origin or name.startswith("~") or not support_of(language).is_program(name, block.text):
        return False
    for later in later_blocks:
        if file_name_of(later) == name:
            break
        if _names_file(later, name, is_same_language=language_of(later) == language):
            return False
    return True


def _names_file(block: Block, name: str, is_same_language: bool) -> bool:
    """Return whether a block mentions the file's name, or its module's name in an import or a command."""
    if posixpath.basename(name) in block.text:
        return True
    module = re.escape(posixpath.splitext(posixpath.basename(name))[0])
    if is_same_language:
        return bool(re.search(rf"\b(import|from|require)\b[^\n]*\b{module}\b", block.text))
    return bool(re.search(rf"\b{module}:\w|\s(-m|--app)[ =][\w.]*\b{module}\b", block.text))
