"""How each renderer quotes a file, one module each. The right answer is what the real renderer shows.

A dialect finds its directives on a `Page` and reports them there. Its `select(source, options)` gives the
lines that a directive takes, so that drift can put the same question to the run side.
"""

import importlib
from collections.abc import Sequence
from pathlib import Path

from arena.quotes.dialects.page import Findings, Page
from arena.quotes.model import ASCIIDOC_SUFFIXES, RST_SUFFIXES, Selector
from arena.quotes.regions import Lines, Source
from arena.quotes.sources import Sources
from arena.quotes.text import decode, read_bytes, split_lines
from arena.targets.site import Site

__all__ = ["read_page", "select", "without_markers"]


def read_page(path: Path, top: Path, site: Site, sources: Sources) -> Findings:
    """Raises Broken if the page itself cannot be read. Its suffix tells its markup; Markdown by default."""
    lines = split_lines(decode(read_bytes(path)))
    suffix = path.suffix.lower()
    markup = "rst" if suffix in RST_SUFFIXES else "asciidoc" if suffix in ASCIIDOC_SUFFIXES else "markdown"
    page = Page(path, path, top, site, sources, Findings(), select)
    importlib.import_module(f"{__name__}.{markup}").read(page, list(enumerate(lines, 1)))
    return page.found


def select(selector: Selector, source: Source) -> Lines:
    if selector.by == "file":
        return source.take(range(len(source.lines)))
    dialect = importlib.import_module(f"{__name__}.{selector.dialect}")
    lines: Lines = dialect.select(source, dict(selector.options))
    return lines


def without_markers(selector: Selector, lines: Sequence[str]) -> list[str]:
    """Marker lines often live on the quoted side only, so drift leaves them out of both."""
    markers = getattr(importlib.import_module(f"{__name__}.{selector.dialect}"), "MARKERS", None)
    marked = {marker.line for marker in markers.find(lines)} if markers else set()
    return [line for number, line in enumerate(lines) if number not in marked]
