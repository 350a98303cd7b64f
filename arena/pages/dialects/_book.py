"""The Markdown and mdBook dialects both ask here whether a page belongs to an mdBook."""

import contextlib

from arena.pages import generators
from arena.pages.page import Page
from arena.regex import Regex

# rustdoc takes a fence for Rust if it has no label, or only one of its own attributes.
_NO_OTHER_LANGUAGE = Regex(r"|ignore|no_run|should_panic|compile_fail|edition\d+")


def is_chapter(page: Page) -> bool | None:
    """Return whether the page is a chapter of its book, or None if there is no book.

    A page beside a book, such as CONTRIBUTING.md, is no chapter.
    """
    with contextlib.suppress(generators.Unreadable):
        book = generators.find(page.sources, page.folder_with("book.toml"), ["book.toml"])
        if book:
            return page.document.path.is_relative_to(book.folder("book", "src", default="src"))
    return None


def language_in_book(page: Page, label: str) -> str:
    """Return the language of a fence with this label. Only in a book does that differ from the label."""
    if _NO_OTHER_LANGUAGE.fullmatch(label) and page.derive(is_chapter):
        return "rust"
    return label
