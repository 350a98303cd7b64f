"""These types describe what a scan of the pages finds."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from arena.result import Finding

MARKDOWN_SUFFIXES = (".md", ".mdx", ".markdown", ".myst")
RST_SUFFIXES = (".rst", ".rest")
ASCIIDOC_SUFFIXES = (".adoc", ".asciidoc", ".asc")
MODULE_SUFFIX = ".py"
"""A module whose docstrings hold doctests can be listed as a page. It remains a source file too."""
# For rules of thumb that must work without a scan. `Scan.suffixes` has those of every dialect.
PAGE_SUFFIXES = MARKDOWN_SUFFIXES + RST_SUFFIXES + ASCIIDOC_SUFFIXES


class Broken(Exception):
    """A quote does not resolve. The message is a phrase, to which the page and line are added."""


class Selector(NamedTuple):
    """A selector says which part of a file a quote shows, in a form that also applies to the run side."""

    dialect: str
    """The module of `arena.pages.dialects` that understands `options`."""
    by: Literal["file", "lines", "markers"] = "file"
    """Whether it takes the whole file, counts its lines, or looks for something in it."""
    options: tuple[tuple[str, str], ...] = ()
    encoding: str = "utf-8"


class Quote(NamedTuple):
    """A quote is a directive that shows a file.

    Exactly one of `text`, `error` and `absent` says what came of it.
    """

    page: Path
    """The file that holds the directive. Absolute."""
    line: int
    path: Path
    """The quoted file. Absolute, with links resolved."""
    worktree: str | None
    file: str
    """The quoted file, relative to `worktree`, or else to the project root."""
    region: str | None
    selector: Selector
    text: str | None = None
    """The text that the renderer shows."""
    excerpt: str = ""
    """The same lines as the file has them."""
    pasted: str | None = None
    """The copy in the page, if it holds one."""
    error: str | None = None
    absent: str = ""
    """The reason why the file is not here, with the command that would bring it."""
    not_code: bool = False
    generated: bool = False
    """The file is absent because the site's build has yet to make it."""
    lines: tuple[int, ...] = ()
    """The number in the file, from 1, of each line of `excerpt`."""
    is_copy: bool = False
    """Whether it is the source of a block that stays inline. It is then `not_code`: it only has to match."""

    @property
    def is_excerpt(self) -> bool:
        """Return whether the quote repeats another block's lines. Only that block then has to run."""
        return any(name == "excerpt" for name, _ in self.selector.options)

    @property
    def key(self) -> str:
        return file_key(self.worktree, self.file)


def file_key(worktree: str | None, file: str) -> str:
    if worktree is None:
        return file
    return f"{worktree}:{file}"


class BlockKind(StrEnum):
    PROGRAM = "program"
    """Code, or text with no label that may be code."""
    SESSION = "session"
    """Python's `>>>` prompts, with their output."""
    TRANSCRIPT = "transcript"
    """A shell's `$` prompts, with their output."""
    OUTPUT = "output"
    CONFIG = "config"
    PROSE = "prose"
    PICTURE = "picture"


class Condition(NamedTuple):
    """A condition is a Python expression under which a block is skipped."""

    expression: str
    why: str


class Testing(NamedTuple):
    """These settings say how to run a block. They come from its page's markers and the project's tester."""

    tester: str = ""
    """The doc tester that the project's configuration names, such as "sybil"."""
    by_doctest: bool = False
    """Whether doctest or Sphinx would run it."""
    phase: Literal["setup", "test", "cleanup"] = "test"
    groups: tuple[str, ...] = ()
    """Its Sphinx groups, where "" is the default one and "*" is all. It runs once in each."""
    namespace: str = ""
    """The Python blocks of a page that have the same text here share their names."""
    continues: bool = False
    """Whether it takes the namespace of the Python block before it."""
    module: str = ""
    """The module whose docstring holds it. Its namespace starts with that module's globals."""
    module_name: str = ""
    """Its `__name__`. It is empty throughout a page that needs only one plain namespace."""
    global_setup: str = ""
    """The code that each namespace starts with."""
    global_cleanup: str = ""
    flags: tuple[str, ...] = ()
    """The doctest flags that its steps start with, such as "+NUMBER"."""
    is_linted: bool = False
    """Whether its tester also rejects an undefined name in code that does not run."""
    skip_if: tuple[Condition, ...] = ()
    skip_first_step: str = ""
    """Why the first prompt of a session is left out."""


class Block(NamedTuple):
    """A block is a piece of code, or other verbatim text, in a page.

    Each quote is one block, with the same page and line.
    """

    page: Path
    """The file that holds it, which may be a part of another page. Absolute."""
    line: int
    """The line of the block's fence or directive."""
    language: str
    """The language that the page names, in lower case, or else that the text or file suggests, if any."""
    kind: BlockKind
    text: str
    """The text that the reader sees, with no final newline."""
    text_line: int = 0
    """The line of the page where `text` starts. 0 if the text comes from elsewhere."""
    text_end: int = 0
    """The line of the page after the last of `text`."""
    margin: str | None = None
    """What the page has before each line of `text`. None if the text cannot be rewritten in place."""
    title: str = ""
    headings: tuple[str, ...] = ()
    """The headings of the sections that the block is in, outermost first."""
    skip: str = ""
    """The reason in an `arena: skip <why>` comment before it."""
    fails: bool = False
    """Whether an `arena: fails` comment is before it."""
    origin: Quote | None = None
    guessed: bool = False
    """Whether `language` is only a default, which the block itself does not name."""
    follows: bool = False
    """Whether the page presents it as the output of the block before it."""
    is_approximate: bool = False
    """Whether the page says that the real output is only "something like" this block."""
    shown_output: "Block | None" = None
    """The block that the page presents as this block's output, or that `may_be_output`."""
    options: tuple[str, ...] = ()
    """The bare words of its fence besides the language, such as `no_run`."""
    may_be_output: bool = False
    """Whether it could be the output of the program before it, although the page does not say so."""
    testing: Testing = Testing()
    run_as: str = ""
    """The file name under which a later command runs it, if the page gives it no other."""

    @property
    def has_prompts(self) -> bool:
        """Return whether the block mixes input behind prompts with output."""
        return self.kind is BlockKind.SESSION or self.kind is BlockKind.TRANSCRIPT

    @property
    def has_doubtful_language(self) -> bool:
        """Return whether the block may be in another language, so that a syntax error proves nothing."""
        return (self.guessed and not self.has_prompts) or self.language in ("zsh", "ksh")

    @property
    def has_expectations(self) -> bool:
        """Return whether the page says, outside the block, what the block prints or that it fails."""
        return self.fails or self.shown_output is not None

    def page_line(self, offset: int) -> int:
        """Return the line of the page that holds line `offset` of the block's text, counted from 0."""
        if self.text_line:
            return self.text_line + offset
        return self.line


class Unread(NamedTuple):
    """An unread entry names pages that were not read, and says why."""

    pages: str
    """A path or a glob."""
    kind: Literal["absent", "unmatched", "refused"]
    """Their worktree is absent, their glob matches nothing, or the file cannot be read."""
    reason: str
    """The cause and the fix."""
    worktree: str | None = None

    def is_bad_input(self, scan: "Scan") -> bool:
        """Return whether this always fails coverage. The other entries fail it only under `require`."""
        return self.kind == "refused" or (self.kind == "unmatched" and not scan.pages)

    def __str__(self) -> str:
        return f"{self.pages}: {self.reason}"


class Scan(NamedTuple):
    """A scan holds the pages that were read and what was found in them, in page order."""

    root: Path
    """Messages give paths relative to this directory."""
    pages: tuple[Path, ...] = ()
    quotes: tuple[Quote, ...] = ()
    """The quotes of `blocks`, and the sources of the inline blocks that are marked as copies."""
    unread: tuple[Unread, ...] = ()
    blocks: tuple[Block, ...] = ()
    """Each block is here once, however many pages include the part that holds it."""
    documents: Mapping[Path, tuple[Block, ...]] = MappingProxyType({})
    """The blocks of each page as it is rendered, with those of the parts that it includes."""
    warnings: tuple[Finding, ...] = ()
    """These warn of whatever looks like a quote or a steering comment, and was not read as one."""
    dialects: Mapping[Path, Sequence[str]] = MappingProxyType({})
    """The dialects whose directives each page uses."""
    parts: frozenset[Path] = frozenset()
    """The files that a page includes whole, as a part of itself."""
    excerpted: frozenset[Path] = frozenset()
    """The files of which a page includes only some lines in that way."""
    packages: frozenset[Path] = frozenset()
    """The Python packages whose docstrings a page shows."""
    suffixes: tuple[str, ...] = ()
    """The suffixes that make a file a page."""
