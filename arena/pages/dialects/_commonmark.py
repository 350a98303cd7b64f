"""This module extends markdown-it with the block syntax that documentation sites add to Markdown.

Each rule follows markdown-it's protocol. It returns whether its block starts at line `start`. Unless `silent`
is set, it then also adds its tokens and moves `state.line` past the block.
"""

import functools
import re
from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.ruler import RuleOptionsType
from markdown_it.rules_block import StateBlock, blockquote, fence, heading

from arena.regex import Regex

NESTING = 100
_LAZY_LINES = 8
_COLON_FENCE = Regex(r"(:{3,})[ \t]*(\{[\w:.-]+\}.*)")
_CONTAINER_EDGE = Regex(
    r":{3,}|/{3,}(?: |$)|\+\+\+|%|\([^\s()]+\)=$"
    # A link's definition, and VitePress's table of contents and components, end with their line too.
    r"|\[(?!\^)[^\]]++\]: *\S|\[\[toc\]\]|<[A-Z][^<>]*(?:/>|></\w+>)\s*$"
    # Leanpub puts the attributes of an indented block on the line right above it.
    r"|\{[\w-]++ ?[=:][^{}]*+\}\s*$"
)
_MKDOCSTRINGS = Regex(r"::: ?[\w.]++\s*+(?<=[ \t])(?:options|handler):")
_HANGING = Regex(r":[ \t]+|\[\^[^\]\s]+\]:[ \t]*")
_INDENTED_CONTAINER = Regex(r"(?:!!!|\?\?\?\+?) ?[\w\"]|===[!+]{0,2} +\"")
# Prose lines open no code block, heading, HTML or container, even as a list item or a quotation. They end
# at a blank line before an unindented one, which closes whatever is open.
_PROSE = Regex(
    r"(?:(?: {0,3}(?:[-*+>] |\d{1,9}[.)] )?"
    r"""(?:[^\W\d_]|[|"(]|\[(?!\^)|[*_]{1,2}\w|``?[^`\n]|!\[).*+)?\n){1,50}"""
    r"(?<=\n\n)(?=\S)"
)
Rule = Callable[[StateBlock, int, int, bool], bool]


@functools.cache
def parser(mdx: bool) -> MarkdownIt:
    markdown = MarkdownIt("commonmark", {"maxNesting": NESTING})
    markdown.disable(["inline", "text_join", "reference"])
    ruler = markdown.block.ruler
    interrupts = RuleOptionsType(alt=["paragraph", "blockquote", "list"])
    ruler.before("fence", "site_syntax", _parse_site_syntax, interrupts)
    ruler.before("fence", "front_matter", _parse_front_matter)
    ruler.at("blockquote", _parse_blockquote, interrupts)
    if mdx:
        # In MDX, indentation makes no code block, and Markdown goes on inside tags.
        markdown.disable(["code", "html_block", "lheading"])
        ruler.at("paragraph", _parse_mdx_line)
        ruler.before("fence", "mdx_comment", _parse_mdx_comment, interrupts)
    ruler.before(ruler.get_all_rules()[0], "shortcut", _parse_common_block)
    return markdown


def _parse_common_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse fences, headings and prose by a shortcut, since markdown-it would try each rule on each line."""
    usual_rule = _USUAL_RULES.get(_first_character(state, start))
    if usual_rule and usual_rule(state, start, end, silent):
        return True
    if not state.level:
        prose = _PROSE.match(state.src, state.bMarks[start])
        if prose:
            state.line = start + prose[0].count("\n")
            return True
    line = start
    while line < min(end, start + _LAZY_LINES) and _first_character(state, line).isalpha():
        line += 1
    if line == start or state.is_code_block(start) or (line < end and not state.isEmpty(line)):
        return False
    state.line = line
    return True


def _parse_site_syntax(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    rules = _RULES.get(_first_character(state, start))
    return rules is not None and any(rule(state, start, end, silent) for rule in rules)


def _first_character(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line]]


def _line_text(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def _opening_text(state: StateBlock, line: int) -> str:
    """Return the text of a line, or an empty string if it is indented code, which cannot open a block."""
    if state.is_code_block(line):
        return ""
    return _line_text(state, line)


def _push_token(
    state: StateBlock, kind: str, start: int, end: int, content: str = "", info: str = ""
) -> bool:
    token = state.push(kind, "", 0)
    token.map = [start, end]
    token.content = content
    token.info = info
    state.line = end
    return True


def _parse_blockquote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a block quote, with a limit on the lines that may lazily continue it.

    markdown-it's own rule looks ahead over all such lines, which takes quadratic time.
    """
    if _first_character(state, start) != ">":
        return False
    if not silent:
        line = start
        lazy_lines = 0
        while line < end and lazy_lines < _LAZY_LINES and not state.isEmpty(line):
            if not _line_text(state, line).startswith(">"):
                lazy_lines += 1
            line += 1
        end = line
    return blockquote(state, start, end, silent)


def _parse_front_matter(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if start or not state.src.startswith("---\n") or not re.match(r"[\w\"'-]+ *:|#", _line_text(state, 1)):
        return False
    for line in range(1, end):
        if _line_text(state, line).rstrip() in ("---", "..."):
            return _push_token(state, "comment", 0, line + 1)
    return False


def _parse_colon_fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse MyST's `:::{directive}`."""
    opening = _COLON_FENCE.match(_opening_text(state, start))
    if not opening:
        return False
    if silent:
        return True
    colons, info = opening.groups()
    line = start + 1
    closing_lines = 0
    while line < end and (state.isEmpty(line) or state.sCount[line] >= state.blkIndent):
        text = _opening_text(state, line).rstrip()
        if text.startswith(colons) and not text.strip(":"):
            closing_lines = 1
            break
        line += 1
    body = state.getLines(start + 1, line, state.sCount[start], True)
    return _push_token(state, "fence", start, line + closing_lines, body, info)


def _parse_mkdocstrings(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse mkdocstrings's `::: name`, whose indented options are no code block."""
    if silent or not _MKDOCSTRINGS.match(state.src, state.bMarks[start] + state.tShift[start]):
        return False
    line = start + 1
    while line < end and (state.isEmpty(line) or state.sCount[line] > state.sCount[start]):
        line += 1
    return _push_token(state, "edge", start, line)


def _parse_container_edge(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a line such as `::: tip` as a block of its own, since the Markdown inside is not indented."""
    text = _opening_text(state, start)
    if not _CONTAINER_EDGE.match(text):
        return False
    if silent:
        return True
    kind = "remark" if text.startswith("%") else "edge"
    return _push_token(state, kind, start, start + 1, text)


def _parse_indented_container(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse MkDocs's `!!! note` or `=== "Tab"`, whose indented content is Markdown and not code."""
    if not _INDENTED_CONTAINER.match(_opening_text(state, start)):
        return False
    if silent:
        return True
    indent = state.sCount[start] + 4
    line = start + 1
    while line < end and (state.isEmpty(line) or state.sCount[line] >= indent):
        line += 1
    outer = state.blkIndent, state.lineMax
    state.blkIndent = indent
    state.lineMax = line
    state.push("container_open", "", 1)
    state.md.block.tokenize(state, start + 1, line)
    state.push("container_close", "", -1)
    state.blkIndent, state.lineMax = outer
    state.line = line
    return True


def _parse_hanging_container(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a definition or a footnote, whose Markdown starts after its marker and goes on indented."""
    marker = _HANGING.match(_opening_text(state, start))
    if not marker:
        return False
    if silent:
        return True
    outer = state.blkIndent, state.tShift[start], state.sCount[start]
    state.tShift[start] += marker.end()
    state.sCount[start] += min(len(marker[0].expandtabs(4)), 4)
    state.blkIndent = state.sCount[start]
    state.push("container_open", "", 1)
    state.md.block.tokenize(state, start, end)
    state.push("container_close", "", -1)
    state.blkIndent, state.tShift[start], state.sCount[start] = outer
    return True


def _parse_mdx_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse one line of prose. A whole paragraph would swallow an indented fence on its next line."""
    return _push_token(state, "line", start, start + 1)


def _parse_mdx_comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    text = _line_text(state, start)
    if text.startswith("{/*"):
        closer = "*/"
    elif text.startswith("<!--"):
        closer = "-->"
    else:
        return False
    if silent:
        return True
    last = start
    while last < end - 1 and closer not in _line_text(state, last):
        last += 1
    return _push_token(state, "comment", start, last + 1, state.getLines(start, last + 1, 0, False))


def _parse_snippet(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse VitePress's `<<< path`, which does not interrupt a paragraph."""
    text = _opening_text(state, start)
    if silent or not text.startswith("<<<"):
        return False
    if text[3:4] in ("", "<"):
        return False  # The line has no path, or it is the marker of a merge conflict.
    return _push_token(state, "snippet", start, start + 1, text)


# This maps a line's first character to the rules to try.
_RULES: dict[str, tuple[Rule, ...]] = {
    ":": (_parse_colon_fence, _parse_mkdocstrings, _parse_container_edge, _parse_hanging_container),
    "[": (_parse_container_edge, _parse_hanging_container),
    "<": (_parse_container_edge, _parse_snippet),
    **dict.fromkeys("/+%({", (_parse_container_edge,)),
    **dict.fromkeys("!?=", (_parse_indented_container,)),
}
_USUAL_RULES: dict[str, Rule] = {"`": fence, "#": heading}
