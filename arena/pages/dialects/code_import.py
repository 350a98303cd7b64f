"""This dialect knows remark-code-import, as in Docusaurus: ```js file=./path#L2-L5.

The native dialect finds the fences, and asks here what they mean.
"""

from collections.abc import Mapping

from arena.pages.model import Selector
from arena.pages.page import Dialect, Directive, Page, Setting
from arena.pages.regions import Lines, Source, linked_lines
from arena.regex import Regex

_ATTRIBUTE = Regex(r"""(?<!\\)[ \t]file=(?!["'{])((?:\\ |\S)+)""")
_TARGET = Regex(r"(.+?)(?:#(L\d{1,9}(?:-(?:L\d{1,9})?)?)?)?")


def directive_of(page: Page, line: int, info: str) -> Directive | None:
    """Return the directive that remark-code-import sees in a fence, or None. It takes no quoted path."""
    attribute = _ATTRIBUTE.search(info[:4096])
    if not attribute:
        return None
    target = _TARGET.fullmatch(attribute[1])
    if not target:
        return None
    file = target[1].replace("\\ ", " ")
    numbers = target[2]
    path = page.path.parent / file
    if file.startswith("<rootDir>"):
        path = page.source_root("package.json") / file.removeprefix("<rootDir>").lstrip("/")
    selector = Selector("code_import", "lines", (("lines", numbers),)) if numbers else Selector("code_import")
    return Directive(line, path, selector, hint='A range is written as in "#L2-L5"' if "#" in file else "")


def select(source: Source, options: Mapping[str, str]) -> Lines:
    return linked_lines(source, options["lines"])


DIALECT = Dialect(select=select, enabled_by=Setting(("package.json",), "remark-code-import"))
