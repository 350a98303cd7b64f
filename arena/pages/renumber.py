"""This module updates the line numbers in a quote's directive when the quoted text has moved."""

import re
from collections.abc import Iterable
from pathlib import Path

from arena.pages.model import Broken, Quote
from arena.pages.moved import NUMBER, Move
from arena.pages.rewrite import PageDraft, read_page, split_keeping_ends
from arena.regex import Regex

# reStructuredText and MyST put a directive's options on the lines below it, MyST perhaps between dashes.
_OPTION = Regex(r"[\s>]*(?::?[\w-]+:|---)")
_SELECTING_OPTION = Regex(r"[\s>]*:?(?:lines|start-line|end-line):")


def draft_numbers(page: Path, moves: Iterable[Move]) -> PageDraft:
    """Return the page with new numbers in the directives of its moved quotes. Raises Broken."""
    text = read_page(page)
    lines = split_keeping_ends(text)
    for quote, _, options in moves:
        if options is None:
            raise _needs_a_person(quote)
        for name, value in quote.selector.options:
            if options[name] != value:
                _renumber(lines, quote, NUMBER.findall(value), NUMBER.findall(options[name]))
    return PageDraft(page, text, "".join(lines))


def _renumber(lines: list[str], quote: Quote, old: list[str], new: list[str]) -> None:
    """Replace one run of numbers in the quote's directive."""
    pattern = re.compile(r"(?<!\d)" + r"\D{1,4}".join(f"({number})" for number in old) + r"(?!\d)")
    for index in _lines_with_numbers(lines, quote):
        line = lines[index]
        # The file's name may hold digits too, and so may an `hl[…]` before `ln[…]`.
        after_name = len(line) - len(line.split(quote.path.name, 1)[-1])
        found = pattern.search(line, max(after_name, line.find("ln[")))
        if found:
            for group in range(len(old), 0, -1):
                line = line[: found.start(group)] + new[group - 1] + line[found.end(group) :]
            lines[index] = line
            return
    raise _needs_a_person(quote)


def _lines_with_numbers(lines: list[str], quote: Quote) -> list[int]:
    """Return the indexes of the page's lines that may hold a quote's line numbers.

    They are the selecting options below the directive, or else the line with the file's name, or else the
    directive's own line.
    """
    directive = quote.line - 1
    options = []
    for index in range(directive + 1, len(lines)):
        if not _OPTION.match(lines[index]):
            break
        if _SELECTING_OPTION.match(lines[index]):
            options.append(index)
    if options:
        return options
    for index in (directive, directive + 1, directive - 1, directive - 2):
        if 0 <= index < len(lines) and quote.path.name in lines[index]:
            return [index]
    return [directive]


def _needs_a_person(quote: Quote) -> Broken:
    return Broken(f"the numbers on line {quote.line} must be corrected by hand")
