"""This module decides whether a fence shows the output of the program before it."""

import re
from collections.abc import Sequence

from arena.pages import languages
from arena.pages.code import file_name_of
from arena.pages.model import Block, BlockKind
from arena.regex import Regex

_PROSE = Regex(r"[^\w<\[]*+\w")
_OUTPUT_LABELS = ("output", "out", "stdout", "stderr")
_OUTPUT_TITLE = Regex(
    r"(?:(?:expected|console|program|terminal) )?(?:output|stdout|result)s?:?", re.IGNORECASE
)
_SHORT_INTRODUCTION = Regex(
    r"\W*(?:(?:which|this|that|it|and|will|would|should)\s+){0,3}(?:produce|give|yield|show)s?\W*",
    re.IGNORECASE,
)
_APPROXIMATE = Regex(r"\b(?:like this|something like|similar|might|may)\b", re.IGNORECASE)
_PROMPT = Regex(r"^\s*\S{0,80}[$%>❯] ", re.MULTILINE)  # noqa: RUF001


def mark_output(block: Block, program: Block, between: Sequence[str]) -> Block:
    """Return `block`, marked as the output of `program` or as a candidate for that, where it is either.

    `between` holds the page's lines from the end of `program` to the start of `block`.
    """
    if block.follows:
        # The block is Sphinx's testoutput, which belongs to a testcode whatever lies between them.
        is_paired = program.testing.by_doctest and program.kind is BlockKind.PROGRAM
        return block._replace(follows=is_paired)
    if program.kind is not BlockKind.PROGRAM or not program.language or file_name_of(block):
        return block
    is_approximate = bool(_APPROXIMATE.search(" ".join(between)))
    is_unlabelled = not block.language and block.kind is BlockKind.PROGRAM
    if is_unlabelled or block.kind is BlockKind.OUTPUT:
        if _is_marked(block) or _is_presented(block, between):
            return block._replace(follows=True, kind=BlockKind.OUTPUT)
        return block._replace(may_be_output=True, is_approximate=is_approximate)

    is_promptless = block.kind is BlockKind.TRANSCRIPT and not _PROMPT.search(block.text)
    is_drawn = block.kind is BlockKind.PICTURE and languages.canonical(block.language) in ("", "text")
    is_data = block.kind is BlockKind.CONFIG
    if (is_promptless or is_drawn or is_data) and _is_marked(block):
        return block._replace(follows=True, kind=BlockKind.OUTPUT)
    if is_promptless or is_drawn or (is_data and _introduces_output(between)):
        return block._replace(may_be_output=True, is_approximate=is_approximate)
    return block


def _is_marked(block: Block) -> bool:
    return block.language in _OUTPUT_LABELS or bool(_OUTPUT_TITLE.fullmatch(block.title))


def _is_presented(block: Block, between: Sequence[str]) -> bool:
    """Return whether the block follows the program directly, or after a paragraph that introduces it."""
    if any(map(_PROSE.match, between)):
        return _introduces_output(between) and not _APPROXIMATE.search(" ".join(between))
    return block.language not in ("diff", "patch")


def _introduces_output(between: Sequence[str]) -> bool:
    """Return whether the lines are one paragraph, which says that output comes next."""
    numbers = [number for number, line in enumerate(between) if _PROSE.match(line)]
    if not numbers or numbers[-1] - numbers[0] >= len(numbers):
        return False
    paragraph = " ".join(between[number].strip() for number in numbers)
    last_sentence = re.split(r"(?<=[.!?])\s+", paragraph)[-1]
    if len(numbers) == 1 and languages.announces_output(paragraph):
        return True
    return languages.announces_output(last_sentence) or bool(_SHORT_INTRODUCTION.fullmatch(last_sentence))
