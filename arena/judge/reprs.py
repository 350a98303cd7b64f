"""This module rewrites printed values into one form, so that two ways to write a value compare as equal.

Inside brackets and outside strings, layout, quote style and the order of a set make no difference. Everything
outside brackets, and everything inside a string, stays as it is.
"""

import re

import attrs

from arena.regex import Regex

_CLOSING = {"(": ")", "[": "]", "{": "}"}
# Each level copies the text inside it, so this limit keeps the time linear.
_DEEPEST = 64
# A quote after a letter is an apostrophe, unless that letter is a string prefix.
_TOKEN = Regex(
    r"""(?P<string>(?<!\w)[bru]?(?:'(?:[^'\\\n]|\\.){0,4096}+'|"(?:[^"\\\n]|\\.){0,4096}+")(?!\w))"""
    r"|(?P<space>\s+)|(?P<word>\w+)|(?P<mark>.)"
)
_ADDRESS = Regex(r"(?<= at 0x)[0-9a-fA-F]+(?=[^<>\n]{0,200}[<>])")


@attrs.define
class _Bracket:
    """A `_Bracket` holds an open bracket and the tokens that have been read after it."""

    opening: str
    start: int
    tokens: list[str] = attrs.field(factory=list)


def without_addresses(text: str) -> str:
    """Replace the address in each repr such as `<object object at 0x7f00>` with 0."""
    return _ADDRESS.sub("0", text)


def normalize_brackets(text: str, *, sort_sets: bool) -> str:
    """Return `text` with each balanced pair of brackets in its normal form."""
    spans: list[tuple[int, int, str]] = []
    stack: list[_Bracket] = []
    for token in _TOKEN.finditer(text):
        if token[0] in _CLOSING:
            if len(stack) == _DEEPEST:
                return text
            stack.append(_Bracket(token[0], token.start()))
        elif stack and token[0] == _CLOSING[stack[-1].opening]:
            bracket = stack.pop()
            normal = _close(bracket, sort_sets and _is_set(bracket, text))
            while spans and spans[-1][0] > bracket.start:
                spans.pop()
            spans.append((bracket.start, token.end(), normal))
            if stack:
                stack[-1].tokens.append(normal)
        elif stack and token["string"]:
            stack[-1].tokens.append(_normalize_string(token[0]))
        elif stack:
            stack[-1].tokens.append(token[0])
    pieces = []
    position = 0
    for start, end, normal in spans:
        pieces += [text[position:start], normal]
        position = end
    return "".join([*pieces, text[position:]])


def _normalize_string(literal: str) -> str:
    quote = literal[-1]
    prefix, _, body = literal[:-1].partition(quote)
    unescaped = re.sub(r"""\\(['"])|(\\.)""", r"\1\2", body)
    escaped = unescaped.replace("'", "\\'")
    return f"{prefix}'{escaped}'"


def _is_set(bracket: _Bracket, text: str) -> bool:
    """Return whether a bracket holds a set, and not a mapping or a typed literal such as `[]int{1, 2}`."""
    if bracket.opening != "{" or ":" in bracket.tokens:
        return False
    return not re.match(r"[\w\]}]", text[bracket.start - 1 : bracket.start])


def _close(bracket: _Bracket, is_unordered: bool) -> str:
    element_tokens: list[list[str]] = [[]]
    for token in bracket.tokens:
        if token == ",":
            element_tokens.append([])
        else:
            element_tokens[-1].append(token)
    elements = [_join(tokens) for tokens in element_tokens]
    # The comma of `(1,)` makes a tuple. Any other trailing comma is layout, even that of `Point(x=1,)`.
    is_one_tuple = bracket.opening == "(" and len(elements) == 2 and "=" not in bracket.tokens
    if len(elements) > 1 and not elements[-1] and not is_one_tuple:
        elements.pop()
    if is_unordered:
        elements.sort()
    return bracket.opening + ",".join(elements) + _CLOSING[bracket.opening]


def _join(tokens: list[str]) -> str:
    """Join tokens without white space, except for one space wherever it keeps two values apart."""
    pieces: list[str] = []
    after_space = False
    for token in tokens:
        if token.isspace():
            after_space = True
            continue
        if after_space and pieces and _ends_value(pieces[-1]) and _starts_value(token):
            pieces.append(" ")
        pieces.append(token)
        after_space = False
    return "".join(pieces)


def _ends_value(token: str) -> bool:
    return token[-1].isalnum() or token[-1] in "_."


def _starts_value(token: str) -> bool:
    return token[0].isalnum() or token[0] in "_.-"
