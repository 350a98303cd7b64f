"""This module turns what was read of a page into JSON for the memo, and back into blocks.

Every scan goes through this form, so a remembered page and one that was just read give the same blocks.
"""

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

import attrs

from arena.config import globs
from arena.config.project import Project
from arena.config.waivers import exemption_for
from arena.pages.code import with_shown_outputs
from arena.pages.model import MODULE_SUFFIX, Block, BlockKind, Condition, Quote, Selector, Testing, file_key
from arena.pages.scripts import with_script_names
from arena.pages.sources import MISSING
from arena.result import Code, Finding, Severity

if TYPE_CHECKING:
    from arena.pages.document import Document

Fields = dict[str, Any]
_NO_DEFAULT = object()
# Making a path is slow beside the rest of a warm scan, and comparing two is quickest if they are one object.
_make_path = functools.cache(Path)


class SavedPage(TypedDict):
    """A saved page is what the memo keeps of a page. A key with an empty value is left out."""

    settings: str
    """The page was read with the settings that have this digest."""
    files: dict[str, str]
    """This maps each other path that was consulted for the page to its signature."""
    blocks: list[Fields]
    """Each block is saved as those of its fields that differ from their defaults."""
    copies: NotRequired[list[Fields]]
    """The source of each inline block that is marked as a copy is saved as the origin of a block."""
    warnings: NotRequired[list[Fields]]
    includes: NotRequired[list[str]]
    excerpts: NotRequired[list[str]]
    packages: NotRequired[list[str]]
    dialects: NotRequired[list[str]]
    in_docstrings: NotRequired[list[str]]
    """Each directive that was read in a docstring is listed as `file:line`."""
    parsed: NotRequired[str]
    """`Document.parsed` is kept as JSON text, since a warm scan should not spend time on decoding it."""
    refused: NotRequired[str]
    """The page cannot be read, for this reason."""


def save_page(document: "Document", settings: str) -> SavedPage:
    """Return the form in which a document is remembered."""
    blocks = document.blocks()
    # Naming scripts loads every language, so it is done once here and not on each warm scan.
    for index, named in enumerate(with_script_names(with_shown_outputs(blocks))):
        if named.run_as:
            blocks[index] = blocks[index]._replace(run_as=named.run_as)
    if document.quotes_only:
        blocks = [block for block in blocks if block.origin]
    files = document.sources.seen
    saved: Fields = {"settings": settings, "files": files, "blocks": []}
    for block in blocks:
        saved["blocks"].append(_save_block(block, document.path))

    copies = []
    for copy in document.copies:
        holder = Block(copy.page, copy.line, "", BlockKind.PROGRAM, copy.text or "", origin=copy)
        copies.append(_save_block(holder, document.path))
    in_docstrings = [f"{path}:{line}" for path, line in document.directives if path.suffix == MODULE_SUFFIX]
    optional = {
        "copies": copies,
        "warnings": [attrs.asdict(warning) for warning in document.warnings],
        "dialects": sorted(document.used),
        "includes": sorted(document.includes),
        "excerpts": sorted(document.excerpts),
        "packages": sorted(document.packages),
        "in_docstrings": in_docstrings,
    }
    # The parse is used again only when another file changes and the page does not.
    if document.parsed and files:
        saved["parsed"] = json.dumps(document.parsed)
    for name, value in optional.items():
        if value:
            saved[name] = value
    return cast(SavedPage, saved)


def _save_block(block: Block, page: Path) -> Fields:
    """Return a block's fields, without those that `Restorer` can fill in again."""
    fields = _changed_fields(block)
    if block.page == page:
        del fields["page"]
    else:
        fields["page"] = str(block.page)
    if "testing" in fields:
        fields["testing"] = _save_testing(block.testing)
    if block.origin:
        fields["origin"] = _save_quote(block.origin, block.text)
    return fields


@functools.lru_cache(maxsize=16)
def _save_testing(testing: Testing) -> Fields:
    return _changed_fields(testing)


def _save_quote(quote: Quote, block_text: str) -> Fields:
    fields = _changed_fields(quote)
    del fields["page"], fields["line"]
    fields["path"] = str(quote.path)
    fields["selector"] = _changed_fields(quote.selector) | {"options": dict(quote.selector.options)}
    for name, text in (("text", quote.text), ("excerpt", quote.excerpt)):
        fields[name] = text
        if text == block_text:
            del fields[name]
    return fields


def _changed_fields(value: Block | Quote | Selector | Testing) -> Fields:
    """Return the fields of a named tuple that differ from their defaults."""
    defaults = value._field_defaults
    pairs = zip(value._fields, value, strict=True)
    return {name: field for name, field in pairs if field != defaults.get(name, _NO_DEFAULT)}


def restore_warning(saved: Fields) -> Finding:
    return attrs.evolve(Finding(**saved), severity=Severity.WARNING, code=Code(saved["code"]))


class Restorer:
    """A restorer makes blocks of saved fields, and applies the project's `not_code` and exemptions."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.path = _make_path
        self._last_testing: tuple[Fields, Testing] = ({}, Testing())
        self._is_not_code = functools.cache(self._matches_not_code)

    def block(self, saved: Fields, page: Path) -> Block:
        fields: Fields = dict(
            saved,
            page=page,
            kind=BlockKind(saved["kind"]),
            headings=tuple(saved.get("headings", ())),
            options=tuple(saved.get("options", ())),
        )
        if "page" in saved:
            fields["page"] = self.path(saved["page"])
        if "testing" in saved:
            fields["testing"] = self._testing(saved["testing"])
        if "origin" in saved:
            fields["origin"] = self._quote(saved["origin"], fields)
        return Block(**fields)

    def _testing(self, saved: Fields) -> Testing:
        """Return a block's settings. Most blocks have the same as the block before them."""
        if saved != self._last_testing[0]:
            self._last_testing = (saved, _restore_testing(saved))
        return self._last_testing[1]

    def _quote(self, saved: Fields, block: Fields) -> Quote:
        options = saved["selector"]["options"]
        is_repeat = "excerpt" in options or "is_copy" in saved
        fields = {
            "page": block["page"],
            "line": block["line"],
            "text": block["text"],
            "excerpt": block["text"],
        }
        fields.update(
            saved,
            path=self.path(saved["path"]),
            selector=Selector(**saved["selector"] | {"options": tuple(options.items())}),
            lines=tuple(saved.get("lines", ())),
            not_code=is_repeat or self._is_not_code(saved["path"], saved["worktree"], saved["file"]),
        )
        quote = Quote(**fields)
        if quote.error and self._awaits_build(quote):
            return quote._replace(error=None, absent="it is generated: build the site first", generated=True)
        return quote

    def _matches_not_code(self, path: str, worktree: str | None, file: str) -> bool:
        patterns = self._project.site.not_code
        if not patterns:
            return False
        names = (file, file_key(worktree, file), self._project.show(Path(path)))
        return bool(globs.matching(patterns, names))

    def _awaits_build(self, quote: Quote) -> bool:
        """Return whether the quoted file is missing and exempt as `generated`, which is no fault."""
        is_missing = (quote.error or "").startswith(f"{quote.key} {MISSING}")
        if quote.worktree is None or not is_missing:
            return False
        exemption = exemption_for(self._project.builds[quote.worktree], quote.file)
        return exemption is not None and exemption.code == "generated"


def _restore_testing(saved: Fields) -> Testing:
    testing = Testing(**saved)
    skip_if = tuple(Condition(*condition) for condition in testing.skip_if)
    return testing._replace(groups=tuple(testing.groups), flags=tuple(testing.flags), skip_if=skip_if)
