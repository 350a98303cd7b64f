"""markdown-it, with the block syntax that documentation sites add to it."""

import functools
import re
from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.ruler import RuleOptionsType
from markdown_it.rules_block import StateBlock, blockquote, fence, heading

NESTING = 100
_LAZY_LINES = 8
_COLON_FENCE = re.compile(r"(:{3,})[ \t]*(\{[\w:.-]+\}.*)")
_CONTAINER_EDGE = re.compile(
    r":{3,}|/{3,}(?: |$)|\+\+\+|%|\([^\s()]+\)=$"
    # A link's definition, and VitePress's table of contents and components, end with their line too.
    r"|\[(?!\^)[^\]]++\]: *\S|\[\[toc\]\]|<[A-Z][^<>]*(?:/>|></\w+>)\s*$"
    # Leanpub puts the attributes of an indented block on the line right above it.
    r"|\{[\w-]++ ?[=:][^{}]*+\}\s*$"
)
_MKDOCSTRINGS = re.compile(r"::: ?[\w.]++\s*+(?<=[ \t])(?:options|handler):")
_HANGING = re.compile(r":[ \t]+|\[\^[^\]\s]+\]:[ \t]*")
_INDENTED_CONTAINER = re.compile(r"(?:!!!|\?\?\?\+?) ?[\w\"]|===[!+]{0,2} +\"")
# Lines that open no code block, heading, HTML or container, even as a list item or a quotation. They end
# at a blank line before an unindented one, which closes whatever is open.
_PROSE = re.compile(
    r"(?:(?: {0,3}(?:[-*+>] |\d{1,9}[.)] )?"
    r"""(?:[^\W\d_]|[|"(]|\[(?!\^)|[*_]{1,2}\w|``?[^`\n]|!\[).*+)?\n){1,50}"""
    r"(?<=\n\n)(?=\S)"
)
Rule = Callable[[StateBlock, int, int, bool], bool]


@functools.cache
def parser(mdx: bool) -> MarkdownIt:
    markdown = MarkdownIt("commonmark", {"maxNesting": NESTING})
    markdown.disable(["inline", "text_join", "reference"])
    ruler, interrupts = markdown.block.ruler, RuleOptionsType(alt=["paragraph", "blockquote", "list"])
    ruler.before("fence", "site_syntax", _site_syntax, interrupts)
    ruler.before("fence", "front_matter", _front_matter)
    ruler.at("blockquote", _blockquote, interrupts)
    if mdx:
        # In MDX, indentation makes no code block, and Markdown goes on inside tags.
        markdown.disable(["code", "html_block", "lheading"])
        ruler.at("paragraph", _mdx_line)
        ruler.before("fence", "mdx_comment", _mdx_comment, interrupts)
    ruler.before(ruler.get_all_rules()[0], "shortcut", _shortcut)
    return markdown


def _shortcut(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Gets through most of a page in a few steps, where markdown-it would try each rule on each line."""
    if (usual := _USUAL_RULES.get(_first(state, start))) and usual(state, start, end, silent):
        return True
    if not state.level and (found := _PROSE.match(state.src, state.bMarks[start])):
        state.line = start + found[0].count("\n")
        return True
    line = start
    while line < min(end, start + _LAZY_LINES) and _first(state, line).isalpha():
        line += 1
    if line == start or state.is_code_block(start) or (line < end and not state.isEmpty(line)):
        return False
    state.line = line
    return True


def _site_syntax(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    rules = _RULES.get(_first(state, start))
    return rules is not None and any(rule(state, start, end, silent) for rule in rules)


def _first(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line]]


def _text(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def _opening(state: StateBlock, line: int) -> str:
    return "" if state.is_code_block(line) else _text(state, line)


def _push(state: StateBlock, kind: str, start: int, end: int, content: str = "", info: str = "") -> bool:
    token = state.push(kind, "", 0)
    token.map, token.content, token.info = [start, end], content, info
    state.line = end
    return True


def _blockquote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """markdown-it looks ahead over every line that might lazily continue one, which is quadratic."""
    if _first(state, start) != ">":
        return False
    if not silent:
        line, lazy = start, 0
        while line < end and lazy < _LAZY_LINES and not state.isEmpty(line):
            lazy += not _text(state, line).startswith(">")
            line += 1
        end = line
    return blockquote(state, start, end, silent)


def _front_matter(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if start or not state.src.startswith("---\n") or not re.match(r"[\w\"'-]+ *:|#", _text(state, 1)):
        return False
    last = next((line for line in range(1, end) if _text(state, line).rstrip() in ("---", "...")), None)
    return last is not None and _push(state, "comment", 0, last + 1)


def _colon_fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """MyST's `:::{directive}`."""
    if not (found := _COLON_FENCE.match(_opening(state, start))):
        return False
    if silent:
        return True
    line, closed = start + 1, False
    while line < end and (state.isEmpty(line) or state.sCount[line] >= state.blkIndent):
        text = _opening(state, line).rstrip()
        if closed := text.startswith(found[1]) and not text.strip(":"):
            break
        line += 1
    body = state.getLines(start + 1, line, state.sCount[start], True)
    return _push(state, "fence", start, line + closed, body, found[2])


def _mkdocstrings(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """`::: name`, whose indented options are no code block."""
    if silent or not _MKDOCSTRINGS.match(state.src, state.bMarks[start] + state.tShift[start]):
        return False
    line = start + 1
    while line < end and (state.isEmpty(line) or state.sCount[line] > state.sCount[start]):
        line += 1
    return _push(state, "edge", start, line)


def _container_edge(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """`::: tip` and its kind hold Markdown that is not indented, so each edge is a block of one line."""
    text = _opening(state, start)
    kind = "remark" if text.startswith("%") else "edge"
    return bool(_CONTAINER_EDGE.match(text)) and (silent or _push(state, kind, start, start + 1, text))


def _indented_container(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """MkDocs's `!!! note` and `=== "Tab"`, whose indented content is Markdown and not code."""
    if not _INDENTED_CONTAINER.match(_opening(state, start)):
        return False
    if silent:
        return True
    indent, line = state.sCount[start] + 4, start + 1
    while line < end and (state.isEmpty(line) or state.sCount[line] >= indent):
        line += 1
    outer = state.blkIndent, state.lineMax
    state.blkIndent, state.lineMax = indent, line
    state.push("container_open", "", 1)
    state.md.block.tokenize(state, start + 1, line)
    state.push("container_close", "", -1)
    (state.blkIndent, state.lineMax), state.line = outer, line
    return True


def _hanging_container(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A definition or a footnote, whose Markdown starts after its marker and goes on indented."""
    if not (marker := _HANGING.match(_opening(state, start))):
        return False
    if silent:
        return True
    outer = state.blkIndent, state.tShift[start], state.sCount[start]
    state.tShift[start] += marker.end()
    state.blkIndent = state.sCount[start] = state.sCount[start] + min(len(marker[0].expandtabs(4)), 4)
    state.push("container_open", "", 1)
    state.md.block.tokenize(state, start, end)
    state.push("container_close", "", -1)
    state.blkIndent, state.tShift[start], state.sCount[start] = outer
    return True


def _mdx_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """In place of a paragraph, which would swallow an indented fence on its next line."""
    return _push(state, "line", start, start + 1)


def _mdx_comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    text = _text(state, start)
    closer = "*/" if text.startswith("{/*") else "-->" if text.startswith("<!--") else ""
    if not closer or silent:
        return bool(closer)
    last = next((line for line in range(start, end) if closer in _text(state, line)), end - 1)
    return _push(state, "comment", start, last + 1, state.getLines(start, last + 1, 0, False))


def _snippet(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """VitePress's `<<< path`, which does not interrupt a paragraph. A conflict marker is not one."""
    text = _opening(state, start)
    return (
        not silent
        and text.startswith("<<<")
        and text[3:4] not in "<"
        and _push(state, "snippet", start, start + 1, text)
    )


# The rules to try, by a line's first character.
_RULES: dict[str, tuple[Rule, ...]] = {
    ":": (_colon_fence, _mkdocstrings, _container_edge, _hanging_container),
    "[": (_container_edge, _hanging_container),
    "<": (_container_edge, _snippet),
    **dict.fromkeys("/+%({", (_container_edge,)),
    **dict.fromkeys("!?=", (_indented_container,)),
}
_USUAL_RULES: dict[str, Rule] = {"`": fence, "#": heading}
