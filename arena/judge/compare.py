"""This module compares the output that a page shows with the output that its code printed.

The comparison is as strict as doctest's, and forgives only what a reader would. docs/pages.md has the rules.
"""

import difflib
import json
import math
import re
import textwrap
from collections.abc import Iterator
from enum import Enum

from arena.judge.observations import Reply, Step
from arena.judge.reprs import normalize_brackets, without_addresses
from arena.judge.tables import as_cells
from arena.regex import Regex

WILDCARD = Regex(r"\[(?:\.\.\.|…)\]|\.\.\.|…")
# In a doctest, `[...]` is a list whose items are left out, and it does not stand for any other value.
_DOCTEST_WILDCARD = Regex(r"\.\.\.|…")
_NUMBER = Regex(r"(?<![\w.])[+-]?(?:\d+\.\d*|\.\d+|\d+)(?:[eE][+-]?\d+)?(?!\d)")
_LONGEST_DIFF = 200
PLAIN_STEP = Step(code="")
"""This step has no flags. It serves for output that no prompt introduces."""


class Match(Enum):
    """A match says how two texts agree, from the strictest way to the loosest.

    Each value is the reason that the block's verdict gives.
    """

    EXACT = "matched exactly"
    LAYOUT = "matched apart from layout"
    JSON = "matched as JSON"
    NUMBERS = "matched apart from the last digits"
    WILDCARD = "matched with ... as a wildcard"


def says_something(shown: str) -> bool:
    """Return whether `shown` holds more than wildcards, which match anything and so are no evidence."""
    return bool(WILDCARD.sub("", shown).strip())


def ends_with_wildcard(shown: str) -> bool:
    return shown.rstrip().endswith(("...", "…", "...]", "…]"))


def compare_streams(shown: str, reply: Reply, step: Step = PLAIN_STEP) -> Match | None:
    """Compare `shown` with stdout, and with as much of stderr as the page shows."""
    match = compare(shown, reply.stdout, step)
    if match or not reply.stderr.strip():
        return match
    for both in (reply.stderr + reply.stdout, reply.stdout + reply.stderr):
        match = match or compare(shown, both, step)
    return match or compare(_without_stderr(shown, reply), reply.stdout, step)


def _without_stderr(shown: str, reply: Reply) -> str:
    """Remove the shown lines that came from stderr, since a terminal mixes them in anywhere."""
    from_stderr = {line.strip() for line in reply.stderr.splitlines()}
    from_stderr -= {"", *(line.strip() for line in reply.stdout.splitlines())}
    return "\n".join(line for line in shown.split("\n") if line.strip() not in from_stderr)


def compare(shown: str, actual: str, step: Step = PLAIN_STEP) -> Match | None:
    """Return the strictest way in which the two texts match under the flags of `step`, or None."""
    if shown == actual.removesuffix("\n"):
        return Match.EXACT
    if step.has_flag("IGNORE_OUTPUT"):
        return Match.WILDCARD
    if step.is_doctest and _is_one_for_true(shown, actual, step):
        return Match.LAYOUT
    if step.is_doctest and _shows_unprinted_blank_line(shown, actual, step):
        return None
    has_wildcard = step.has_flag("ELLIPSIS", default=True) and WILDCARD.search(shown)
    fits = False
    for normal_shown, normal_actual in _normal_forms(shown, actual, step):
        if normal_shown == normal_actual:
            return Match.LAYOUT
        if has_wildcard and not fits:
            fits = _fits(normal_shown, normal_actual, step)
    if not step.is_doctest and _is_same_json(shown, actual):
        return Match.JSON
    if fits:
        return Match.WILDCARD
    rounded = _with_shown_numbers(shown, actual, step)
    if rounded != actual and compare(shown, rounded, step):
        return Match.NUMBERS
    return None


def resembles(shown: str, actual: str) -> bool:
    """Return whether `shown` is most likely a stale copy of `actual`, judging by how both start."""
    # Comparing takes quadratic time, so only the starts are compared.
    shown_words, actual_words = (re.findall(r"\w+|\S", text[:2000]) for text in (shown, actual))
    return difflib.SequenceMatcher(None, shown_words, actual_words, autojunk=False).ratio() >= 0.6


def occurs_in(shown: str, actual: str) -> bool:
    """Return whether the lines of `shown` are somewhere among the lines of `actual`."""
    return compare(f"...\n{shown}\n...", actual) is not None


def diff(shown: str, actual: str) -> str:
    shown_lines = shown.rstrip("\n").splitlines()[:_LONGEST_DIFF]
    actual_lines = actual.rstrip("\n").splitlines()[:_LONGEST_DIFF]
    return "\n".join(difflib.unified_diff(shown_lines, actual_lines, "shown", "printed", lineterm=""))


def _is_one_for_true(shown: str, actual: str, step: Step) -> bool:
    is_pair = (shown, actual) in (("1", "True\n"), ("0", "False\n"))
    return is_pair and not step.has_flag("DONT_ACCEPT_TRUE_FOR_1")


def _shows_unprinted_blank_line(shown: str, actual: str, step: Step) -> bool:
    """Return whether `shown` ends with a `<BLANKLINE>` that the code did not print."""
    if not shown.endswith("\n") or step.has_flag("NORMALIZE_WHITESPACE"):
        return False
    return _trailing_newlines(shown) >= _trailing_newlines(actual)


def _trailing_newlines(text: str) -> int:
    return text[len(text.rstrip()) :].count("\n")


def _normal_forms(shown: str, actual: str, step: Step) -> Iterator[tuple[str, str]]:
    """Yield the two texts in ever more forgiving forms. A wildcard may fit in one form and not in another."""
    untrimmed = actual
    shown, actual = _trim(shown, step), _trim(actual, step)
    yield shown, actual
    if step.is_table:
        # psql prints a NULL row as a line of spaces, which trimming would empty.
        yield from as_cells(shown, untrimmed)
    if "\t" in shown or "\t" in actual:
        for width in (8, 4, 2):
            yield _without_tabs(shown, width), _without_tabs(actual, width)
    shown, actual = textwrap.dedent(shown), textwrap.dedent(actual)
    yield shown, actual
    if step.has_flag("NORMALIZE_WHITESPACE"):
        shown, actual = " ".join(shown.split()), " ".join(actual.split())
        yield shown, actual
    shown, actual = _without_string_prefixes(shown, step), _without_string_prefixes(actual, step)
    shown, actual = without_addresses(shown), without_addresses(actual)
    yield shown, actual
    yield normalize_brackets(shown, sort_sets=False), normalize_brackets(actual, sort_sets=False)
    # Python and Rust print a space after each comma of a set, so `{1,2}` is not a set.
    if step.prints_sets and re.search(r",\s", actual):
        yield normalize_brackets(shown, sort_sets=True), normalize_brackets(actual, sort_sets=True)


def _trim(text: str, step: Step) -> str:
    """Remove trailing spaces and the blank lines at both ends. A doctest keeps its leading blank lines."""
    text = "\n".join([line.rstrip() for line in text.split("\n")]).rstrip("\n")
    return text if step.is_doctest else text.lstrip("\n")


def _without_tabs(text: str, width: int) -> str:
    """Expand the tabs that indent, and narrow each other gap to one space, as a pasted tab has any width."""
    return textwrap.dedent(re.sub(r"(?<=\S)[ \t]+", " ", text).expandtabs(width))


def _without_string_prefixes(text: str, step: Step) -> str:
    """Remove the `u` or `b` before a string, if pytest's `ALLOW_UNICODE` or `ALLOW_BYTES` is on."""
    for flag, prefix in (("ALLOW_UNICODE", "[uU]"), ("ALLOW_BYTES", "[bB]")):
        if step.has_flag(flag):
            text = re.sub(rf"""(?<!\w){prefix}(?=[rR]?['"])""", "", text)
    return text


def _is_same_json(shown: str, actual: str) -> bool:
    """Return whether two texts are the same JSON.

    The values are serialized again before they are compared, since in Python `true` would equal `1`.
    """
    try:
        shown_value, actual_value = json.loads(shown), json.loads(actual)
        if isinstance(shown_value, int | float):
            return False  # A number by itself may be a version or a price, and 3.10 is then not 3.1.
        return json.dumps(shown_value, sort_keys=True) == json.dumps(actual_value, sort_keys=True)
    except (ValueError, RecursionError):
        return False


def _with_shown_numbers(shown: str, actual: str, step: Step) -> str:
    """Replace each printed number with the one that the page shows there, if a flag calls them equal."""
    if not (step.has_flag("NUMBER") or step.has_flag("FLOAT_CMP")):
        return actual
    shown_numbers = _NUMBER.findall(shown)
    if len(shown_numbers) != len(_NUMBER.findall(actual)):
        return actual
    remaining = iter(shown_numbers)

    def replace(printed: re.Match[str]) -> str:
        expected: str = next(remaining)
        return expected if _is_close(expected, printed[0], step) else printed[0]

    return _NUMBER.sub(replace, actual)


def _is_close(shown: str, actual: str, step: Step) -> bool:
    """Return whether two numbers are close, by doctestplus's `FLOAT_CMP` or pytest's `NUMBER` tolerance."""
    if step.has_flag("FLOAT_CMP"):
        return math.isclose(float(shown), float(actual), rel_tol=1e-5, abs_tol=1e-8)
    mantissa, _, exponent = shown.lower().partition("e")
    if "." not in mantissa and not exponent:
        return False
    precision = float(f"1e{int(exponent[:5] or 0) - len(mantissa.partition('.')[2])}")
    return abs(float(shown) - float(actual)) <= precision


def _fits(shown: str, actual: str, step: Step) -> bool:
    """Return whether `actual` holds the pieces between the wildcards, in order. Nothing backtracks.

    Each line gets a line break of its own on both sides. A wildcard that has a line to itself can then match
    no line at all, and still never part of one.
    """
    lines = shown.split("\n")
    pattern = ""
    for line in lines:
        stands_alone = WILDCARD.fullmatch(line.strip()) and (len(lines) > 1 or not step.is_doctest)
        pattern += "..." if stands_alone else f"\n{line}\n"
    text = "".join([f"\n{line}\n" for line in actual.split("\n")])
    first, *pieces = (_DOCTEST_WILDCARD if step.is_doctest else WILDCARD).split(pattern)
    if not pieces or not text.startswith(first):
        return False
    position = len(first)
    for piece in pieces[:-1]:
        found = text.find(piece, position)
        if found < 0:
            return False
        position = found + len(piece)
    return text.endswith(pieces[-1], position)
