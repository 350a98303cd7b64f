"""This module names the programs that a tutorial shows and then runs, as in `python main.py`."""

import re
from collections.abc import Iterator, Sequence

from arena.language import language_of_file
from arena.pages.code import file_name_of, holds_commands, language_of
from arena.pages.model import Block, BlockKind
from arena.regex import Regex

# A command is an interpreter or `run`, then any options, and then the bare name of a file.
_COMMAND = Regex(r"(?<![\w./-])([\w.]+) +(?:-[\w-]+ +)*(?:\./)?(([\w-]+)(\.\w+))(?![\w./-])")
_OF_THE_PROJECT = ("setup", "manage")
# These names stand for the reader's own file, even where the program is in an earlier section.
_GENERIC = ("main", "app", "index", "example", "script", "demo", "hello", "cli", "server")
_IMPORT = Regex(r"^(?:import|from) .*|.*\brequire\(.*", re.MULTILINE)


def with_script_names(blocks: Sequence[Block]) -> list[Block]:
    """Give a program with no other name the name under which a later command runs it."""
    named = list(blocks)
    for position, block in enumerate(blocks):
        if block.skip or not holds_commands(block):
            continue
        for name, stem, language in _find_scripts(block.text):
            index = _find_last_program(named[:position], language)
            if index is None or name in map(file_name_of, blocks[:position]):
                continue
            program = named[index]
            is_same_section = block.headings[: len(program.headings)] == program.headings
            if (is_same_section or stem in _GENERIC) and not _is_taken(program, blocks[index + 1 :]):
                named[index] = program._replace(run_as=name)
    return named


def _find_scripts(commands: str) -> Iterator[tuple[str, str, str]]:
    """Yield the name, the stem and the language of each script that some commands run."""
    for launcher, name, stem, suffix in _COMMAND.findall(commands):
        language = language_of_file(suffix)
        if not language or language.starts_programs or language.is_data or stem in _OF_THE_PROJECT:
            continue
        if launcher == "run" or re.fullmatch(language.interpreters, launcher):
            yield name, stem, language.name


def _find_last_program(blocks: Sequence[Block], language: str) -> int | None:
    """Return the index of the last program in a language, ignoring blocks that repeat a part of it."""
    last = None
    for index, block in enumerate(blocks):
        if block.kind is not BlockKind.PROGRAM or block.guessed or language_of(block) != language:
            continue
        if last is None or not _is_part_of(block, blocks[last]):
            last = index
    return last


def _is_part_of(block: Block, program: Block) -> bool:
    if block.origin and block.origin.selector.by == "file":
        return False
    if block.text.strip() in program.text and block.text.strip() != program.text.strip():
        return True
    imported = set(re.findall(r"\w+", "\n".join(_IMPORT.findall(program.text))))
    uses_import = not imported.isdisjoint(re.findall(r"(?<![\w.])(\w+)[.(]", block.text))
    return uses_import and not _IMPORT.search(block.text)


def _is_taken(program: Block, later_blocks: Sequence[Block]) -> bool:
    """Return whether a program has another name, or is checked in a way that a file could not be."""
    if program.run_as or (program.shown_output and program.shown_output.follows):
        return True
    name = file_name_of(program)
    if program.origin and name in ("", program.origin.file):
        return not name or any(name in block.text for block in later_blocks)
    return bool(name)
