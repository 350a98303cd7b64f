"""This module finds the directories of pages that each site generator renders."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from arena.config import globs
from arena.pages import generators
from arena.pages.sources import Sources

_MARKDOWN = (".md", ".markdown")
_MKDOCS_MAKERS = ("gen-files", "api-autonav", "mkdocs-autoapi", "gallery")
# These Sphinx extensions write pages during the build. Each key is a setting that its extension needs.
_SPHINX_MAKERS = {
    "sphinx_gallery_conf": "Sphinx-Gallery",
    "autoapi_dirs": "AutoAPI",
    "autodoc2_packages": "autodoc2",
    "apidoc_modules": "apidoc",
    "apidoc_module_dir": "apidoc",
}


class ContentDirectory(NamedTuple):
    """A content directory holds pages that a generator renders."""

    folder: Path
    suffixes: tuple[str, ...]
    renders: Callable[[str], bool] = lambda page: True
    """This takes a page's path relative to `folder`, and returns whether the generator renders it."""
    makers: Sequence[str] = ()
    """The makers are the site's plugins that write further pages as the site is built."""


def _find_mkdocs_content(sources: Sources, folder: Path) -> Iterator[ContentDirectory]:
    config = generators.mkdocs(sources, folder)
    if config:
        makers = [name for name in _MKDOCS_MAKERS if name in config.get("plugins")]
        yield ContentDirectory(config.folder("docs_dir", default="docs"), _MARKDOWN, makers=makers)


def _find_mdbook_content(sources: Sources, folder: Path) -> Iterator[ContentDirectory]:
    config = generators.find(sources, folder, ["book.toml"])
    if config:
        source = config.folder("book", "src", default="src")
        if sources.exists(source / "SUMMARY.md"):
            chapters = {
                "SUMMARY.md",
                "404.md",
                *generators.parsed(sources, source / "SUMMARY.md", _find_links),
            }
            yield ContentDirectory(source, _MARKDOWN, chapters.__contains__)
        else:
            yield ContentDirectory(source, _MARKDOWN)


def _find_links(lines: Sequence[str]) -> list[str]:
    from markdown_it import MarkdownIt

    links = []
    for token in MarkdownIt().parse("\n".join(lines)):
        for child in token.children or ():
            if child.type == "link_open":
                links.append(posixpath.normpath(unquote(str(child.attrs["href"]))))
    return links


def _find_sphinx_content(sources: Sources, folder: Path) -> Iterator[ContentDirectory]:
    # A package may have a conf.py too, but no index page beside it.
    indexes = [name for name in sources.names(folder) if name.startswith(("index.", "contents."))]
    if not indexes:
        return
    config = generators.find(sources, folder, ["conf.py"])
    if config:
        patterns = []
        for setting in ("exclude_patterns", "templates_path"):
            if isinstance(config.get(setting), list):
                for pattern in config.get(setting):
                    patterns.append(str(pattern).replace("**.", "**/*."))
        is_excluded = globs.matcher(tuple(patterns))
        suffixes = list(generators.sphinx_suffixes(config))
        if "index.md" in indexes:
            suffixes.append(".md")
        makers = [name for setting, name in _SPHINX_MAKERS.items() if setting in config.settings]
        yield ContentDirectory(folder, tuple(suffixes), lambda page: not is_excluded(page), makers)


def _find_antora_content(sources: Sources, folder: Path) -> Iterator[ContentDirectory]:
    for module in sorted(sources.names(folder / "modules")):
        yield ContentDirectory(folder / "modules" / module / "pages", (".adoc",))


def _find_vitepress_content(sources: Sources, folder: Path) -> Iterator[ContentDirectory]:
    yield ContentDirectory(generators.vitepress_source(sources, folder), (".md",))


def _find_docusaurus_content(sources: Sources, folder: Path) -> Iterator[ContentDirectory]:
    config = generators.find(sources, folder, generators.DOCUSAURUS)
    # Each instance of a content plugin has a `path`. Other plugins' paths name no folder of pages.
    paths = ["docs", "versioned_docs", "blog", "src/pages"]
    if config:
        for path in config.get("path") or ():
            if isinstance(path, str) and re.match(r"(?!/).*\w", path):
                paths.append(path)
    for path in dict.fromkeys(paths):
        yield ContentDirectory(Path(os.path.normpath(folder / path)), (".md", ".mdx"))


def _find_astro_content(sources: Sources, folder: Path) -> Iterator[ContentDirectory]:
    for name in ("content", "pages"):
        inner = folder / "src" / name
        if sources.names(inner) == {"docs"}:
            inner /= "docs"
        yield ContentDirectory(inner, (".md", ".mdx", ".mdoc"))


def _find_hugo_content(sources: Sources, folder: Path) -> Iterator[ContentDirectory]:
    config = generators.find(sources, folder, generators.HUGO)
    # Many programs have a config.toml.
    if config and (config.path.stem == "hugo" or "baseurl" in map(str.lower, map(str, config.settings))):
        content = config.folder("contentDir", default="content", start=folder)
        # With `content/en`, the other languages are beside it.
        yield ContentDirectory(content.parent if content.parent == folder / "content" else content, _MARKDOWN)


GENERATORS: dict[str, tuple[Sequence[str], Callable[[Sources, Path], Iterator[ContentDirectory]]]] = {
    "Antora": (["antora.yml"], _find_antora_content),
    "Astro": (generators.ASTRO, _find_astro_content),
    "Docusaurus": (generators.DOCUSAURUS, _find_docusaurus_content),
    "Hugo": (generators.HUGO, _find_hugo_content),
    "mdBook": (["book.toml"], _find_mdbook_content),
    "MkDocs": (generators.MKDOCS, _find_mkdocs_content),
    "Sphinx": (["conf.py"], _find_sphinx_content),
    "VitePress": ([".vitepress"], _find_vitepress_content),
}
