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
# These suffixes serve heuristics that must work without a scan. `Scan.suffixes` has every dialect's.
PAGE_SUFFIXES = MARKDOWN_SUFFIXES + RST_SUFFIXES + ASCIIDOC_SUFFIXES


class Broken(Exception):
    """A quote does not resolve. The message is a phrase, to which the page and line are added."""


class Selector(NamedTuple):
    """A selector says which part of a file a quote shows, in a form that also applies to the run side."""

    dialect: str
    """The dialect is the module of `arena.pages.dialects` that understands `options`."""
    by: Literal["file", "lines", "markers"] = "file"
    """A selector takes the whole file, selects lines by number, or searches the file for markers."""
    options: tuple[tuple[str, str], ...] = ()
    encoding: str = "utf-8"


class Quote(NamedTuple):
    """A quote is a directive that shows a file.

    Exactly one of `text`, `error` and `absent` holds the outcome of reading that file.
    """

    page: Path
    """The page is the absolute path of the file that holds the directive."""
    line: int
    path: Path
    """The quoted file has this absolute path, in which symbolic links are resolved."""
    worktree: str | None
    file: str
    """The quoted file has this path relative to `worktree`, or else to the project root."""
    region: str | None
    selector: Selector
    text: str | None = None
    """The renderer shows this text."""
    excerpt: str = ""
    """The excerpt holds the lines of `text` as the file has them, before the renderer changes them."""
    pasted: str | None = None
    """The page holds this pasted copy of the text. None means that it holds no copy."""
    error: str | None = None
    absent: str = ""
    """If the file is not here, this says why, and names the command that would bring it."""
    not_code: bool = False
    generated: bool = False
    """True means that the file is absent because the site's build has yet to make it."""
    lines: tuple[int, ...] = ()
    """The lines of `excerpt` have these numbers in the file, counted from 1."""
    is_copy: bool = False
    """True means that the quote is the source of a block that stays inline.

    Such a quote is also `not_code`: the block has to match it, but the source need not run.
    """

    @property
    def is_excerpt(self) -> bool:
        """An excerpt repeats another block's lines, so only that other block has to run."""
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
    """A program is code, or unlabelled text that may be code."""
    SESSION = "session"
    """A session holds Python's `>>>` prompts, with their output."""
    TRANSCRIPT = "transcript"
    """A transcript holds a shell's `$` prompts, with their output."""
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
    """The project's configuration names this doc tester, such as "sybil"."""
    by_doctest: bool = False
    """True means that doctest or Sphinx would run the block."""
    phase: Literal["setup", "test", "cleanup"] = "test"
    groups: tuple[str, ...] = ()
    """The block runs once in each of these Sphinx groups. "" is the default group, and "*" is all groups."""
    namespace: str = ""
    """The Python blocks of a page share their variables if this value is the same for them."""
    continues: bool = False
    """True means that the block uses the namespace of the Python block before it."""
    module: str = ""
    """The block is in a docstring of this module, and its namespace starts with the module's globals."""
    module_name: str = ""
    """The block runs with this `__name__`. It is empty throughout a page that needs one plain namespace."""
    global_setup: str = ""
    """Each namespace starts by running this code."""
    global_cleanup: str = ""
    flags: tuple[str, ...] = ()
    """The block's steps start with these doctest flags, such as "+NUMBER"."""
    is_linted: bool = False
    """True means that the block's tester also rejects an undefined name in code that does not run."""
    skip_if: tuple[Condition, ...] = ()
    skip_first_step: str = ""
    """The first prompt of a session is skipped for this reason. An empty reason means that it runs."""


class Block(NamedTuple):
    """A block is a piece of code, or other verbatim text, in a page.

    Each quote is one block, with the same page and line.
    """

    page: Path
    """The page is the absolute path of the file that holds the block. Another page may include that file."""
    line: int
    """The block's fence or directive is on this line."""
    language: str
    """The language is the page's label in lower case, or else what the text or file suggests, if anything."""
    kind: BlockKind
    text: str
    """The reader sees this text. It has no final newline."""
    text_line: int = 0
    """`text` starts on this line of the page. 0 means that the text comes from elsewhere."""
    text_end: int = 0
    """This line of the page is the first one after `text`."""
    margin: str | None = None
    """The page has this prefix before each line of `text`. None means that `text` cannot be rewritten."""
    title: str = ""
    headings: tuple[str, ...] = ()
    """The block is in the sections with these headings, outermost first."""
    skip: str = ""
    """A marker such as `arena: skip <why>` gives this reason for skipping the block."""
    fails: bool = False
    """True means that a marker such as `arena: fails` expects the block to fail."""
    origin: Quote | None = None
    guessed: bool = False
    """True means that `language` is only a default, which the block itself does not name."""
    follows: bool = False
    """True means that the page presents this block as the output of the block before it."""
    is_approximate: bool = False
    """True means that the page says that the real output is only "something like" this block."""
    shown_output: "Block | None" = None
    """The shown output is the next block, if that block has `follows` or `may_be_output` set."""
    options: tuple[str, ...] = ()
    """The options are the bare words of the block's fence other than the language, such as `no_run`."""
    may_be_output: bool = False
    """True means that the block could be the previous program's output, though the page does not say so."""
    testing: Testing = Testing()
    run_as: str = ""
    """A later command runs the block under this file name. It is set only if the page gives no other name."""

    @property
    def has_prompts(self) -> bool:
        """A session or a transcript has prompts: it mixes input with output."""
        return self.kind is BlockKind.SESSION or self.kind is BlockKind.TRANSCRIPT

    @property
    def has_doubtful_language(self) -> bool:
        """A block with a doubtful language may be in another one, so a syntax error proves nothing."""
        return (self.guessed and not self.has_prompts) or self.language in ("zsh", "ksh")

    @property
    def has_expectations(self) -> bool:
        """A block has expectations if the page says, outside the block, what it prints or that it fails."""
        return self.fails or self.shown_output is not None

    def page_line(self, offset: int) -> int:
        """Return the line of the page that holds line `offset` of the block's text, counted from 0."""
        if self.text_line:
            return self.text_line + offset
        return self.line


class Unread(NamedTuple):
    """An unread entry names pages that were not read, and says why."""

    pages: str
    """The pages are named by a path or a glob."""
    kind: Literal["absent", "unmatched", "refused"]
    """The kind says whether the worktree is absent, the glob matches nothing, or the file cannot be read."""
    reason: str
    """The reason gives the cause and the fix."""
    worktree: str | None = None

    def is_bad_input(self, scan: "Scan") -> bool:
        """Return whether this entry always fails coverage. Other entries fail it only under `require`."""
        return self.kind == "refused" or (self.kind == "unmatched" and not scan.pages)

    def __str__(self) -> str:
        return f"{self.pages}: {self.reason}"


class Scan(NamedTuple):
    """A scan holds the pages that were read and what was found in them, in page order."""

    root: Path
    """Messages give paths relative to this directory."""
    pages: tuple[Path, ...] = ()
    quotes: tuple[Quote, ...] = ()
    """The quotes are those of `blocks`, and the sources of the inline blocks that are marked as copies."""
    unread: tuple[Unread, ...] = ()
    blocks: tuple[Block, ...] = ()
    """Each block is here once, however many pages include the part that holds it."""
    documents: Mapping[Path, tuple[Block, ...]] = MappingProxyType({})
    """This maps each page to its blocks as it is rendered, with those of the parts that it includes."""
    warnings: tuple[Finding, ...] = ()
    """These warn of whatever looks like a quote or a steering comment, and was not read as one."""
    dialects: Mapping[Path, Sequence[str]] = MappingProxyType({})
    """This maps each page to the dialects whose directives it uses."""
    parts: frozenset[Path] = frozenset()
    """A part is a file that a page includes whole, so that it is read as a part of that page."""
    excerpted: frozenset[Path] = frozenset()
    """A page includes only some lines of each of these files as a part of itself."""
    packages: frozenset[Path] = frozenset()
    """The pages show docstrings from these Python packages."""
    suffixes: tuple[str, ...] = ()
    """A file with one of these suffixes is a page."""
