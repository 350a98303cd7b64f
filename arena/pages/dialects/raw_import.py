"""This dialect reads a file that MDX imports as text: `import code from "./path?raw"`, or `!!raw-loader!`."""

from pathlib import Path

from arena.pages import generators
from arena.pages.dialects.embeds import place_of
from arena.pages.model import MARKDOWN_SUFFIXES, Selector
from arena.pages.page import Dialect, Directive, Page, Setting
from arena.regex import Regex

_IMPORT = Regex(
    r"""import\s++(\w++)\s++from\s*+["'](?:!{0,2}raw-loader!(?:[\w-]++!)*+([^"']++)|([^"'?]++)\?raw)["']"""
)
_USE = Regex(r"\{\s*+(\w++)\s*+\}")
_IMPORT_OR_USE = Regex(r"(?:raw|\{).*+")
_ATTRIBUTE = Regex(r"""\b(lang|language|title)=["']([^"']*+)""")


def _read(page: Page) -> None:
    """Report each imported file as a quote where its text is first used, or else at the import."""
    prose = [page.lines[index] for index, _ in page.find(_IMPORT_OR_USE) if place_of(page, index) == "prose"]
    first_uses: dict[str, tuple[int, str]] = {}
    for line, text in prose:
        for name in _USE.findall(text):
            first_uses.setdefault(name, (line, text))
    for line, text in prose:
        found = _IMPORT.match(text)
        if not found:
            continue
        path = _resolve(page, found[2] or found[3])
        if path is None:
            page.warn(line, "this was not read: only the site's bundler knows where that path starts")
            continue
        # A bundler supplies a missing suffix.
        choices = (Path(f"{path}{suffix}") for suffix in ("", ".js", ".jsx", ".ts", ".tsx"))
        path = next(filter(page.sources.exists, choices), path)
        used_at, tag = first_uses.get(found[1], (line, ""))
        given = dict(_ATTRIBUTE.findall(tag))
        language = given.get("lang") or given.get("language", "")
        title = given.get("title", "")
        page.quote(Directive(used_at, path, Selector("raw_import"), language=language, title=title))


def _resolve(page: Page, file: str) -> Path | None:
    if file.startswith("."):
        return page.path.parent / file
    root = page.source_root(*generators.ASTRO, *generators.DOCUSAURUS, "package.json")
    start, _, rest = file.partition("/")
    if start in ("", "@site"):
        return root / rest
    # By custom, an alias such as ~/ or @examples/ leads into src.
    path = root / "src" / start.lstrip("~@") / rest if start[0] in "~@" else root / file
    if page.sources.exists(path):
        return path
    return None


DIALECT = Dialect(
    suffixes=MARKDOWN_SUFFIXES,
    signs=(r"\?raw", "raw-loader!"),
    read=_read,
    enabled_by=Setting(generators.DOCUSAURUS + generators.ASTRO),
)
