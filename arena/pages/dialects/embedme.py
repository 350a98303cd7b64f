"""This dialect reads embedme's pasted copies.

Such a fence starts with `// path#L2-L5`, or follows `<!-- embedme path -->`.
"""

from collections.abc import Mapping

from arena.pages import generators
from arena.pages.dialects import markdown
from arena.pages.dialects.markdown import Element
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, Setting
from arena.pages.regions import Lines, Source, dedent, linked_lines, texts_of
from arena.regex import Regex

_COMMENT = Regex(r"<!--\s*+embedme(?:[ -](ignore-next)| ++(\S+?))\s*+-->")
_FIRST_LINE = Regex(r"(?://|#|'|%%|--|<!--) ?([\w./@-]+\.\w+(?:#\S*?)?)(?: ?-->)?")
_TARGET = Regex(r"([^#]*)(?:#(L\d+-L\d+))?")
_LANGUAGES = Regex(
    "[jt]sx?|re|scss|rust|java|cpp|cs?|html|xml|md|yaml|py|bash|sh|go|objectivec|php|swift|rb|kotlin|scala|cr"
    "|puml|mermaid|cmake|proto|sql|hs|ino|txt"
)


def _read(page: Page) -> None:
    comment = None
    for element in markdown.elements(page):
        if element.kind in ("html", "comment"):
            comment = _COMMENT.search(element.text) or comment
        elif element.kind == "fence":
            if comment is None:
                _read_first_line(page, element)
            else:
                ignore_next, target = comment.groups()
                if not ignore_next:
                    _quote(page, element, _make_directive(page, element, target), [])
            comment = None


def _read_first_line(page: Page, fence: Element) -> None:
    first, second, *_ = [*fence.text.split("\n", 2), ""]
    if second.strip() or not _LANGUAGES.fullmatch(fence.info):
        return
    found = _FIRST_LINE.fullmatch(first.strip())
    if not found:
        return
    directive = _make_directive(page, fence, found[1])
    # Many pages name a file in a comment, and mean no more by it.
    if page.sources.exists(directive.path) or _is_installed(page):
        _quote(page, fence, directive, [first.strip(), ""])
    elif "embedme" in page.site.dialects:
        message = "this names no file. If it is not for embedme, add <!-- embedme ignore-next -->"
        page.warn(directive.line, message)


def _is_installed(page: Page) -> bool:
    try:
        package = generators.find(page.sources, page.folder_with("package.json"), ["package.json"])
    except generators.Unreadable:
        return False
    if package is None:
        return False
    return "embedme" in str(package.get("scripts")) or "embedme" in str(package.get("devDependencies"))


def _make_directive(page: Page, fence: Element, target: str) -> Directive:
    found = _TARGET.fullmatch(target)
    fault = ""
    if found:
        file, numbers = found.groups()
    else:
        fault = f'expected a range such as #L2-L5, found "{target}"'
        file = target.partition("#")[0]
        numbers = ""
    path = page.path.parent / file
    if page.site.source_root is not None and page.sources.exists(page.source_root() / file):
        path = page.source_root() / file
    selector = Selector("embedme", "lines", (("lines", numbers),)) if numbers else Selector("embedme")
    hint = "If embedme is given --source-root, set source_root in arena.toml or site.toml"
    return Directive(page.lines[fence.start][0], path, selector, fault=fault, hint=hint)


def _quote(page: Page, fence: Element, directive: Directive, head: list[str]) -> None:
    page.quote(directive, lambda lines: head + dedent(texts_of(lines)), pasted=fence.text)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    return linked_lines(source, options["lines"])


_SIGNS = ("embedme", rf"``` ?\w++ *+\n[ \t>]*+{_FIRST_LINE.pattern}[ \t]*+\n[ \t>]*+(?:\n|```)")
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=_SIGNS,
    read=_read,
    select=select,
    enabled_by=Setting(("package.json",), "embedme"),
)
