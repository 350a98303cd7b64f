"""This dialect warns of what looks like a quote but is not read: another tool's include, a macro, a typo."""

import difflib
import functools
import re

from arena.pages import languages
from arena.pages.dialects import markdown
from arena.pages.dialects.embeds import place_of
from arena.pages.dialects.markdown import Element
from arena.pages.model import ASCIIDOC_SUFFIXES, MARKDOWN_SUFFIXES, RST_SUFFIXES
from arena.pages.page import Dialect, Page
from arena.regex import Regex

_OTHER_TOOL = "this looks like another tool's include, which is not read"
_MACRO = "this looks like a macro that shows a file, which is not read"
_SLIP = "this looks like a quote with a slip in it, and is not read. Expected: {}"

# This matches the includes of tools such as embedmd, VuePress, DocFX, Paradox, markdown-pp, Fumadocs,
# Snipsync and markdown-magic.
_OTHER_TOOLS = Regex(
    r"\[embedmd\]:#|@\[code[^\]]*+\]\(|\[!(?:code(?:-\w++)?|INCLUDE) ?\[|:::code [^:]*?source=|@@snip\b"
    r"|^\s*+(?:!(?i:include)|@include|@import|#include) ++[\"'(]?[\w./-]+\.\w++[\"')]?\s*+$|<include[ >]"
    r"|<!--\s*+(?:SNIPSTART\b|MARKDOWN-AUTO-DOCS:START \(CODE|\$MDX file="
    r"|/?codeinclude\s++-->"
    r"|(?i:include|code|embed)[: ]\s*+[\w./-]+\.\w++\s*+-->|AUTO-GENERATED-CONTENT:START \((?:CODE|FILE))"
)
_SNIPPET = Regex(r"<!--\s*+snippet: ")
_END_SNIPPET = Regex(r"<!--\s*+endsnippet", re.IGNORECASE)
# This matches a call in braces, as in Jinja, Liquid, Hugo or mdBook. The groups are its name, and its
# arguments on that line.
_TEMPLATE = Regex(r"(?<![$\\])\{[{%*!](?![<%]/\*)[<%>#-]?\s*+([\w.:/-]++)([^{}]{0,500}+)(?:\}|$)")
_LABEL = Regex(r"""\b(?:header|title|name|label|caption|filename|text|alt|value|tab\w*+)=("[^"]*+"|\S*+)""")
_COMPONENT = Regex(r"<[A-Z]\w*+\s[^<>]{0,500}?\b(?:file|src|source|path|filePath)=\{?[\"']([^\"']++)")
_SHOWS_CODE = Regex("includ|code|snippet|example|embed|import|literal|read_?file|listing", re.IGNORECASE)
_RUNS_FILE = ("plot", "bokeh-plot", "pyvista-plot", "jupyter-execute")
_LINKS = Regex("link|url|ref|download|image|img|figure|asset|static|^if$|^set$|^assign$", re.IGNORECASE)
_FILE = Regex(r"(?<![\w:/.-])[\w./-]*\w\.([a-z]\w*+)(?=[\"'#:\s)]|$)")
_FOLDERS = Regex(r"""(?<![\w:/.-])[\w.-]++/[\w./-]++""")
_INLINE_CODE = Regex(r"(`++).*?\1|\]\([^)]*+\)?|\b(?:href|src)=\"\{[^\"]*+")
_TEMPLATE_FILE = Regex(r"\.(?:html|svg|njk|liquid)\b")
_ONE_LINE_FENCE = Regex(r"\s*+```\w++ ([^`]*?\b(?:file|path|src)=[^`]++)```\s*+")
# This matches the rest of a line that is worth a closer look. Each alternative starts with plain text, which
# is quick to find.
_SIGNS = Regex(
    r"(?:```\w++ [^`\n]++`|\{[{%*!]|<(?:[A-Z].{0,500}?(?:file|src|source|[pP]ath)=|!--|include)|@[@\[i]"
    r"|\[(?:!|embedmd)|:::code|![iI][nN]|#in).*+"
)
_FENCE_KEY = Regex(r"""[ \t,{](\w{3,5}+)(=|:|[ \t]++(?=["']))""")
_SOURCE_KEYS = ("src", "source", "include", "import", "path", "from", "snippet", "embed")
_EDGE = Regex("```+|~~~+")
# All the lines of a plain fence have one margin, and only the last line closes the fence.
_PLAIN_FENCE = Regex(
    r"( *+)(`{3,}+|~{3,}+)(?P<info>[^`\n]*+)\n(?P<body>(?:(?:\1(?! *+\2).*+| *+)\n)*+)\1\2 *+(?:\n|\Z)"
)
_RST = Regex(r"\s*+(?:[-*] )?\.{1,3} *+([\w:-]+?) ?:{1,3}(?: ++(\S++)|([\w./]++\.\w++$)|$)")
_ASCIIDOC = Regex(r"\s*+(?!\\)([\w-]++)(::?) ?[\w{$./][^\s\[]*+(\[.*)?$")


@functools.cache
def _is_near(word: str, *names: str) -> bool:
    return bool(difflib.get_close_matches(word.lower(), names, cutoff=0.84))


def _mentions_source_file(text: str) -> bool:
    return any(languages.is_source(found[1]) for found in _FILE.finditer(text[:500]))


def _read(page: Page) -> None:
    if page.suffix in MARKDOWN_SUFFIXES:
        _search_markdown(page)
    elif page.suffix in RST_SUFFIXES:
        _search_rst(page)
    else:
        _search_asciidoc(page)


def _search_markdown(page: Page) -> None:
    is_plain = page.document.quotes_only and _has_only_plain_fences(page)
    if not is_plain:
        for element in markdown.elements(page):
            if element.kind in ("fence", "container"):
                _warn_of_fence(page, element)
    for index, _ in page.find(_SIGNS):
        line, text = page.lines[index]
        message = _check_prose(page, text[:2000])
        if message and place_of(page, index) == "prose":
            page.suspect(line, message)


def _warn_of_fence(page: Page, fence: Element) -> None:
    line, opening = page.lines[fence.start]
    message = _check_closed(fence, opening, line)
    if message:
        page.warn(line, message)
        return
    message = _check_fence(fence)
    if message:
        page.suspect(line, message)
    elif _is_macro(page, fence):
        page.suspect(line + 1, _MACRO, in_code=True)


def _has_only_plain_fences(page: Page) -> bool:
    """Return whether a search without a parser shows that every fence is closed and looks like no quote."""
    text = page.text
    position = 0
    while edge := _EDGE.search(text, position):
        line_start = text.rfind("\n", 0, edge.start()) + 1
        previous_line_start = text.rfind("\n", 0, max(0, line_start - 1)) + 1
        is_in_html = text.startswith("<", previous_line_start) and page.suffix != ".mdx"
        if is_in_html:
            return False
        found = _PLAIN_FENCE.match(text, line_start)
        if not found:
            return False
        fence = Element("fence", 0, 0, found["body"], found["info"].strip())
        if _check_fence(fence) or _is_macro(page, fence):
            return False
        if fence.info.startswith("{") and _EDGE.search(fence.text):
            return False  # The fence is a directive with fences of its own.
        position = found.end()
    return not re.search(r":::[ \t]*\{", text)


def _check_closed(fence: Element, opening: str, line: int) -> str:
    """Return a warning if a fence is not closed, and otherwise an empty string.

    Such a fence ends where the next one does, and so swallows that one.
    """
    edge = _EDGE.search(opening)
    if not edge:
        return ""
    inner = re.search(rf"^ {{0,3}}{edge[0]} ?[\w{{][^`\n]*$", fence.text, re.MULTILINE)
    if inner:
        swallowed = line + 1 + fence.text.count("\n", 0, inner.start())
        return f"this fence runs into the one on line {swallowed}, which is not read. Close it first"
    if fence.is_closed:
        return ""
    return "this fence is never closed, so what follows it is not read"


def _check_fence(fence: Element) -> str:
    """Return a warning if a fence looks like a quote, and otherwise an empty string."""
    info = fence.info[:2000]
    body = fence.text.strip()
    if not info or languages.is_known(info):
        return ""
    word, _, rest = info.partition(" ")
    if _is_near(word.strip("{}:"), "literalinclude"):
        return _SLIP.format("{literalinclude} path")
    if markdown.directive_of(info) and ("include" in word or (not body and _mentions_source_file(rest))):
        return _OTHER_TOOL
    without_values = re.sub(r"""=("[^"]*"|'[^']*')""", "=", f" {info}")
    for key, sign in _FENCE_KEY.findall(without_values):
        is_near = sorted(key.lower()) == sorted("file") or _is_near(key, "file")
        if is_near and key + sign not in ("file=", "files="):
            return _SLIP.format('file="path"')
    # With a class such as `.textual` for a language, the site shows what the file makes, and not the file.
    is_code = not word.startswith("{.") or languages.is_source(markdown.language_of(info))
    if is_code and not body and any(name in _SOURCE_KEYS for name, _ in markdown.attributes_of(info)):
        return _OTHER_TOOL
    if "reference" in rest.split() and body.startswith("https://"):
        return _OTHER_TOOL
    return ""


def _is_macro(page: Page, fence: Element) -> bool:
    """Return whether a fence holds only a macro that stands for code.

    In a template's own language, a macro is just an example.
    """
    is_alone = fence.text.count("\n") == 1 and _TEMPLATE.match(fence.text.strip())
    return bool(
        is_alone
        and languages.is_source(markdown.language_of(fence.info))
        and _check_prose(page, fence.text[:2000])
    )


def _check_prose(page: Page, text: str) -> str:
    """Return a warning if a line of prose looks like a quote, and otherwise an empty string."""
    fence = _ONE_LINE_FENCE.fullmatch(text)
    if fence and _mentions_source_file(fence[1]):
        return _OTHER_TOOL
    text = _INLINE_CODE.sub(lambda found: "](" if found[0][0] == "]" else "", text)
    # Without its closing comment, `<!-- snippet: … -->` only steers the project's own tests.
    includes_snippet = _SNIPPET.search(text) and _END_SNIPPET.search(page.text)
    if includes_snippet or _OTHER_TOOLS.search(text):
        return _OTHER_TOOL
    for name, written in _TEMPLATE.findall(text):
        # A shortcode with a closing tag has its content in the page.
        if _LINKS.search(name) or name in page.derive(_find_closed_shortcodes):
            continue
        arguments = _LABEL.sub("", written)
        if _mentions_source_file(f"{name} {arguments}" if "." in name else arguments):
            return _MACRO
        if _SHOWS_CODE.search(name) and _FOLDERS.search(arguments) and not _TEMPLATE_FILE.search(arguments):
            return _MACRO
    if any(map(_mentions_source_file, _COMPONENT.findall(text))):
        return _MACRO
    return ""


def _find_closed_shortcodes(page: Page) -> set[str]:
    return set(re.findall(r"\{\{[<%] ?/ ?([\w-]++)", page.text))


def _search_rst(page: Page) -> None:
    for line, text in page.lines:
        if not text.lstrip(" \t-*").startswith("."):
            continue
        found = _RST.match(text[:2000])
        if not found:
            continue
        name = found[1]
        argument = found[2] or found[3] or ""
        if argument.startswith("<"):
            continue  # The argument names one of docutils's own files.
        if _is_near(name, "literalinclude", "include"):
            form = "literalinclude" if name[0] in "lL" else "include"
            page.suspect(line, _SLIP.format(f".. {form}:: path, after a blank line"))
        elif "::" in text and argument and ("include" in name or _shows_file(name, argument)):
            page.suspect(line, _OTHER_TOOL)


def _shows_file(directive: str, argument: str) -> bool:
    return bool(_SHOWS_CODE.search(directive) or directive in _RUNS_FILE) and _mentions_source_file(argument)


def _search_asciidoc(page: Page) -> None:
    for line, text in page.lines:
        if ":" not in text[:40]:
            continue
        found = _ASCIIDOC.match(text[:2000])
        if not found:
            continue
        name, colons, brackets = found.groups()
        if _is_near(name, "include"):
            # A sound include is left alone: if it was not read, it is behind a conditional.
            is_sound = re.fullmatch(r"include::\S.*\]", text.rstrip())
            if (colons == "::" or brackets) and not is_sound:
                page.suspect(line, _SLIP.format("include::path[], at the start of its line"), in_code=True)
        elif colons == "::" and brackets and _SHOWS_CODE.search(name):
            page.suspect(line, _OTHER_TOOL)


DIALECT = Dialect(suffixes=(*MARKDOWN_SUFFIXES, *RST_SUFFIXES, *ASCIIDOC_SUFFIXES), read=_read, quotes=False)
