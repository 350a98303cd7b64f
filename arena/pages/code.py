"""This module says what a block means as code: its language, the file that it becomes, and its output."""

import functools
import operator
import posixpath
from collections.abc import Sequence

from arena.language import Language, all_languages
from arena.pages.languages import canonical, session_language
from arena.pages.model import Block
from arena.regex import Regex
from arena.text import digest

# A run asks for a block's fingerprint three times.
_REMEMBERED_BLOCKS = 10_000
_FILE_NAME = Regex(r"(~/)?([\w.+@-]+/)*([\w.+@-]*\.[A-Za-z][\w-]*|[A-Z]\w*file)")


def language_of(block: Block) -> str:
    """Return the usual name of the language that a block's code is in. For a session, that is its input's."""
    if block.has_prompts:
        return session_language(block.language, block.text)
    return canonical(block.language)


def find_language(block: Block) -> Language | None:
    """Return the declaration of a block's language, or None if the arena does not know that language."""
    return all_languages().get(language_of(block))


def holds_commands(block: Block) -> bool:
    """Return whether a block is in a language of command lines, such as the shell's."""
    language = find_language(block)
    return language is not None and language.starts_programs


def file_name_of(block: Block) -> str:
    """Return the file that a block becomes: the name in its title, or else the path that it quotes."""
    if block.run_as:
        return block.run_as
    quote = block.origin
    if block.has_prompts or block.follows or not (block.title or quote):
        return ""
    if quote and (quote.text is None or quote.is_excerpt):
        return ""
    names = [block.title]
    if quote and quote.selector.by == "file":
        names.append(quote.file)
    for name in names:
        if _FILE_NAME.fullmatch(name) and not posixpath.normpath(name).startswith("../"):
            return posixpath.normpath(name)
    return ""


def with_shown_outputs(blocks: Sequence[Block]) -> list[Block]:
    """Give each program of a page the block that the page presents as its output."""
    paired = list(blocks)
    for index in range(1, len(blocks)):
        program, output = blocks[index - 1], blocks[index]
        if (output.follows or output.may_be_output) and not program.has_prompts:
            # Sphinx puts the flags and conditions of a program on the directive that shows its output.
            testing = program.testing._replace(
                flags=program.testing.flags + output.testing.flags,
                skip_if=program.testing.skip_if + output.testing.skip_if,
            )
            paired[index - 1] = program._replace(shown_output=output, testing=testing)
    return paired


@functools.lru_cache(maxsize=_REMEMBERED_BLOCKS)
def fingerprint(block: Block) -> str:
    """Return a digest of everything in a block that can change its run. The block's position is left out."""
    output = fingerprint(block.shown_output) if block.shown_output else None
    return digest(ascii((_without_place(block), _spell(block.testing), file_name_of(block), output)))


_spell = functools.cache(ascii)
_PLACE = ("page", "line", "text_line", "text_end", "margin", "title", "headings", "origin")
_without_place = operator.attrgetter(
    *(name for name in Block._fields if name not in (*_PLACE, "shown_output", "testing"))
)
