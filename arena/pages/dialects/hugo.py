"""This dialect reads the Docsy theme's shortcode for Hugo: `{{< readfile file="path" code="true" >}}`."""

import html
import os
from collections.abc import Iterator
from pathlib import Path

from arena.pages import generators
from arena.pages.dialects.embeds import Embed, Preprocessor
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, Setting
from arena.pages.sources import is_in_folder
from arena.regex import Regex

_SHORTCODE = Regex(r"\{\{[<%]\s*+readfile\s++(.{1,2000}?)/?[>%]\}\}")
_PARAMETER = Regex(r"""(?:(\w++)=)?(?:"([^"]*+)"|`([^`]*+)`|(\S++))""")


def _find_embeds(page: Page) -> Iterator[Embed]:
    for index, (line, text) in enumerate(page.lines):
        if "readfile" not in text:
            continue
        for found in _SHORTCODE.finditer(text):
            given = {name or "file": "".join(value) for name, *value in _PARAMETER.findall(found[1])}
            path = _resolve(page, given.get("file", ""))
            if given.get("draft") == "true" and not page.sources.exists(path):
                continue
            is_code = given.get("code") == "true"
            selector = Selector("hugo", options=(("code", ""),) if is_code else ())
            fault = "" if "file" in given else "readfile names no file"
            directive = Directive(line, path, selector, fault=fault, language=given.get("lang", ""))
            yield Embed(index, *found.span(), directive, makes_block=is_code)


def _resolve(page: Page, file: str) -> Path:
    """Return the path that a shortcode names. Hugo looks in the site's directory, and then in its content."""
    root = page.source_root(*generators.HUGO)
    content = root / "content"
    mounts = None
    with page.configuration("source_root", quiet=page.site.source_root is not None):
        config = generators.find(page.sources, root, generators.HUGO)
        if config:
            content = config.folder("contentDir", default="content", start=root)
            mounts = config.get("module", "mounts")
    if not file.startswith("/"):
        beside = page.document.path.parent / file
        return next(filter(page.sources.exists, (beside, root / file)), beside)
    # In a site with several languages, each has a directory of content.
    language_dirs = [folder for folder in page.document.path.parents if folder.parent == content]
    choices = [folder / file.lstrip("/") for folder in (root, content, *language_dirs)]
    if isinstance(mounts, list):
        for mount in mounts:
            match mount:
                case {"source": str(source), "target": str(target)} if is_in_folder(f"content{file}", target):
                    choices.append(root / source / os.path.relpath(f"content{file}", target))
    return next(filter(page.sources.exists, choices), choices[0])


def _clean(page: Page, directive: Directive, lines: list[str]) -> list[str]:
    is_code = bool(directive.selector.options)
    if is_code:
        return list(map(html.unescape, lines))
    return lines


_READFILE = Preprocessor("readfile", lambda page: page.folder_with(*generators.HUGO), _find_embeds, _clean)
DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(_READFILE.sign,),
    read=_READFILE.read,
    enabled_by=Setting(generators.HUGO, "(?i)baseurl"),
)
