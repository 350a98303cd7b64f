"""The dialects of MkDocs's plugins ask here for the site's settings, and for how it shows code."""

import os
from pathlib import Path

from arena.pages import generators
from arena.pages.generators import Computed, Config, Unreadable
from arena.pages.page import Page
from arena.pages.regions import without_leading_blanks


def mkdocs_of(page: Page) -> Config | None:
    """Return the mkdocs.yml of the page's site, or None if there is none that can be read."""
    return page.derive(_load_config)


def _load_config(page: Page) -> Config | None:
    with page.configuration("snippet_paths", quiet=bool(page.site.snippet_paths)):
        return generators.mkdocs(page.sources, page.folder_with(*generators.MKDOCS))
    return None


def mkdocs_paths(page: Page, setting: object) -> list[Path]:
    """Return the directories that a setting such as `base_path` names, or site.toml's `snippet_paths`."""
    top = page.document.top
    if page.site.snippet_paths and top == page.sources.root:
        return [top / base for base in page.site.snippet_paths]
    folder = page.folder_with(*generators.MKDOCS) or top
    config = mkdocs_of(page) or Config(folder / generators.MKDOCS[0], {})
    with page.configuration("snippet_paths"):
        bases = setting if isinstance(setting, list) and setting else [setting]
        return [Path(os.path.normpath(_resolve_base(page, config, base))) for base in bases]
    return [folder]


def _resolve_base(page: Page, config: Config, base: object) -> Path:
    match base:
        case str():
            return config.path.parent / base
        case Computed("!relative", ""):
            return page.document.path.parent
        case Computed("!relative", str(value)) if value.startswith(("$config_dir", "$docs_dir")):
            name, _, rest = value.partition("/")
            if name == "$docs_dir":
                return config.folder("docs_dir", default="docs") / rest
            return config.path.parent / rest
    raise Unreadable(config.path, "its base_path is computed")


def as_python_markdown_shows(lines: list[str]) -> list[str]:
    """Return the lines with tabs expanded, blank lines emptied, and no blank line at the start."""
    return without_leading_blanks([line.expandtabs(4) if line.strip() else "" for line in lines])
