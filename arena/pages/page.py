"""A dialect reads a `Page`, asks it for files and settings, and reports to it what it finds."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import attrs

from arena.config.site import Site
from arena.pages import languages
from arena.pages.document import (
    CodeEntry,
    Document,
    DocumentEntry,
    HeadingEntry,
    MarkerEntry,
    QuoteEntry,
    describe_bad_marker,
    folders_up,
)
from arena.pages.generators import Unreadable
from arena.pages.markers import BadMarker, Marker, read_comment, read_invisible_block
from arena.pages.model import RST_SUFFIXES, Block, BlockKind, Broken, Quote, Selector, Testing
from arena.pages.regions import Lines, Markers, Source, dedent, texts_of
from arena.pages.sources import LIMIT, MISSING, Absent, Location, Sources, is_in_folder
from arena.regex import Regex
from arena.result import Code, Finding, Severity

T = TypeVar("T")
MAX_DEPTH = 32
# Pages that include each other twice over grow exponentially. Each inclusion costs at least this many bytes.
_INCLUSION_COST = 2048


class Setting(NamedTuple):
    """A setting is a regular expression to look for in the nearest of a generator's configuration files."""

    files: Sequence[str]
    pattern: str = ""


class Dialect(NamedTuple):
    """A dialect is a markup, or one renderer's way to quote a file. Its module offers it as `DIALECT`."""

    suffixes: tuple[str, ...] = ()
    """The dialect reads the pages with these suffixes, which are in lower case. Dialects may share a page."""
    signs: tuple[str, ...] = ("",)
    """A sign is a regular expression. A page with a quote of this dialect, or a cause to warn, matches one.

    The dialect is not given other pages. The search is quickest if each sign starts with plain text.
    """
    inline: bool = False
    """True means that the dialect finds inline blocks.

    When inline blocks are wanted, such a dialect also reads the pages that match none of its signs.
    """
    read: Callable[["Page"], None] = lambda page: None
    """This function reports what it finds with `Page.code`, `quote`, `include` and the like, in any order."""
    select: Callable[[Source, Mapping[str, str]], Lines] = lambda source, options: source.whole()
    """This function returns the lines of a file that a `Selector`'s options select.

    The drift check also applies it to the file on the run side.
    """
    markers: Markers | None = None
    """The dialect marks a region in a file by these rules."""
    claims: Callable[["Page"], bool] = lambda page: False
    """This function returns whether a page with an unknown suffix, such as index.txt, is in this markup."""
    quotes: bool = True
    """This is False for a markup with no quotes of its own, which `dialects` in site.toml cannot name."""
    is_source: bool = False
    """True means that the dialect's files are source code, which is a page only where a glob names it."""
    default: bool = False
    """True means that the dialect is read in a project that does not set `dialects`."""
    enabled_by: "Setting | None" = None
    """A site whose generator has this setting uses the dialect, which is then read by default too."""

    def lines(self, selector: Selector, source: Source) -> Lines:
        if selector.by == "file":
            return source.whole()
        return self.select(source, dict(selector.options))


class Directive(NamedTuple):
    """A directive is a page's request for a file, or for a part of one."""

    line: int
    path: Path
    selector: Selector
    region: str | None = None
    fault: str = ""
    """This says what is wrong with the directive itself, whatever the file holds."""
    worktree: str | None = None
    language: str = ""
    """The language defaults to that of the code block around the directive, or else to the file's suffix."""
    title: str = ""
    hint: str = ""
    """The hint is a sentence that is added to the error if the file does not exist."""
    last_line: int = 0
    """A directive that takes several lines ends on this line."""


@attrs.frozen
class Page:
    """A page is text to read: a document, a part that it includes, or a stretch of either in other markup."""

    document: Document
    dialects: Mapping[str, Dialect]
    path: Path
    """`lines` come from the file at this path."""
    lines: Lines
    suffix: str
    """The suffix decides which dialects read the page. A part has the suffix of its including page."""
    written: Mapping[int, str]
    """This maps each line number to the line as the file has it. `lines` may have lost a margin."""
    position: tuple[int, ...] = ()
    trail: tuple[tuple[str, Selector], ...] = ()
    """The trail holds the file and the selector of each inclusion that led to this page."""
    depth: int = 0
    editable: bool = True
    """This is False where `written` is not what the file has, as in a docstring."""
    testing: Testing = Testing()
    """The page's blocks start with these settings, such as the module of a docstring."""
    _derived: dict[object, Any] = attrs.field(factory=dict, init=False)

    @property
    def site(self) -> Site:
        self.document.has_read_settings = True
        return self.document.site

    @property
    def sources(self) -> Sources:
        return self.document.sources

    @functools.cached_property
    def text(self) -> str:
        return "\n".join(texts_of(self.lines))

    def find(self, pattern: Regex) -> Iterator[tuple[int, re.Match[str]]]:
        """Yield each match in `text`, with the index in `lines` at which it starts."""
        index = 0
        position = 0
        for found in pattern.finditer(self.text):
            index += self.text.count("\n", position, found.start())
            position = found.start()
            yield index, found

    def read(self) -> None:
        """Have each dialect that knows the page's suffix read the page."""
        if not self.lines:
            return
        document = self.document
        # The markup's own dialect comes last. Even if only quotes are wanted, it must read a page with
        # suspect lines, since a line that it finds in a code block needs no warning.
        for dialect in sorted(self.dialects.values(), key=lambda dialect: dialect.inline):
            if self.suffix not in dialect.suffixes:
                continue
            is_wanted = dialect.inline and (
                not document.quotes_only or any(document.list_suspect_warnings(self.path))
            )
            if is_wanted or any(re.search(sign, self.text) for sign in dialect.signs):
                dialect.read(self)

    def nested(self, lines: Lines, suffix: str = "") -> "Page":
        """Return the page for a stretch of the same file, such as the body of a directive."""
        if self.depth >= MAX_DEPTH:
            raise Broken(f"nests directives more than {MAX_DEPTH} deep")
        return attrs.evolve(self, lines=lines, suffix=suffix or self.suffix, depth=self.depth + 1)

    def derive(self, function: Callable[["Page"], T]) -> T:
        """Return `function(page)`, computed once for all the dialects that ask."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return cast(T, self._derived[function])

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        """Return the JSON value that the last scan stored under `name`, or else `compute()`.

        An edit to a quoted file then does not cause the page to be parsed again.
        """
        before = self.document.parsed_before
        value = before[name] if name in before else compute()
        self.document.parsed[name] = value
        return cast(T, value)

    # The methods below find the directories that paths start at.

    @functools.cached_property
    def folders(self) -> Sequence[Path]:
        """The folders are the document's directory and those above it, within its checkout."""
        return folders_up(self.document.path.parent, self.document.top)

    def folder_with(self, *names: str) -> Path | None:
        """Return the nearest of `folders` that holds one of `names`."""
        if names not in self._derived:
            self._derived[names] = self._find_folder_with(names)
        return cast(Path | None, self._derived[names])

    def _find_folder_with(self, names: Sequence[str]) -> Path | None:
        for folder in self.folders:
            for name in names:
                if self.sources.exists(f"{folder}/{name}"):
                    return folder
        return None

    def source_root(self, *signs: str) -> Path:
        """Return the directory where a dialect's absolute paths start.

        That is the site's `source_root` if it applies to this page. Otherwise it is the nearest directory
        that holds one of the files in `signs`, or else the root of the checkout.
        """
        if self.site.source_root is not None:
            root = Path(os.path.normpath(self.sources.root / self.site.source_root))
            if self.document.top == self.sources.root or is_in_folder(str(self.document.path), str(root)):
                return root
        return self.folder_with(*signs) or self.document.top

    # A dialect reports what it finds through the methods below.

    def heading(self, line: int, level: int, text: str) -> None:
        self._add(line, HeadingEntry(level, text))

    def comment(self, line: int, text: str) -> None:
        """Report a comment, without its delimiters. It may steer later blocks, or hold a hidden block."""
        self.document.verbatim[self.path].update(range(line + 1, line + 1 + text.count("\n")))
        with self.reading_markers(line):
            invisible = read_invisible_block(text)
            if invisible:
                language, lines = invisible
                first_line = line + text.rstrip("-").rstrip().count("\n") + 1 - len(lines)
                attrs.evolve(self, editable=False).code(line, language, list(enumerate(lines, first_line)))
                return
            marker = read_comment(text)
            if marker:
                self.mark(line, marker)
            elif ">>>" in text and "```" not in text and self._tester_reads_comments():
                lines_of_comment = list(enumerate(text.split("\n"), line))
                attrs.evolve(self, editable=False).sessions(lines_of_comment)

    def _tester_reads_comments(self) -> bool:
        """Return whether a session in a comment is a hidden test. To doctest, a page is only text."""
        name = self.document.tester.name
        return name in ("", "pytest") or (name == "sybil" and self.suffix in RST_SUFFIXES)

    def sessions(self, lines: Lines) -> None:
        """Report each `>>>` session in plain text. It ends at a blank line, or with a Markdown fence."""
        testing = self.testing._replace(by_doctest=True)
        numbers: list[int] = []
        texts: list[str] = []
        for number, text in [*lines, (0, "")]:
            stripped = text.strip()
            if texts and (not stripped or stripped.startswith("```")):
                self.code(
                    numbers[0], "pycon", list(zip(numbers, dedent(texts), strict=True)), testing=testing
                )
                numbers = []
                texts = []
            elif texts or stripped.startswith(">>>"):
                numbers.append(number)
                texts.append(text)

    def mark(self, line: int, marker: Marker) -> None:
        """Report a marker. One that belongs to a fence must be reported before that fence's code."""
        message = f'no code block follows "arena: {marker.action}" in its section'
        self._add(line, MarkerEntry(marker, self._make_warning(line, Code.BAD_STEERING, message)))

    @contextlib.contextmanager
    def reading_markers(self, line: int) -> Iterator[None]:
        """Turn a BadMarker into a warning at `line`."""
        try:
            yield
        except BadMarker as error:
            self.warn(line, describe_bad_marker(error), Code.BAD_STEERING)

    def code(
        self,
        line: int,
        language: str,
        body: Lines,
        *,
        title: str = "",
        margin: str | None = None,
        guessed: bool = False,
        options: tuple[str, ...] = (),
        testing: Testing | None = None,
        is_output: bool = False,
        tab: str = "",
    ) -> None:
        """Add a code block whose text is in the page.

        `margin` is needed only if `body` is blank. The name of its `tab` counts as its innermost heading.
        """
        text = "\n".join(texts_of(body))
        start = body[0][0] if body else line + 1
        introduction = "" if language else self.written.get(line - 1) or self.written.get(line - 2, "")
        kind = languages.kind_of(language, text, f"{introduction} {title}")
        if not self.editable:
            margin = None
        elif text.strip():
            margin = self._find_margin(body)
        block = Block(self.path, line, language, kind, text, start, start + len(body), margin, title)
        if tab:
            block = block._replace(headings=(tab,))
        block = block._replace(
            options=options, guessed=guessed, follows=is_output, testing=testing or self.testing
        )
        self.document.verbatim[self.path].update(range(start, block.text_end))
        self._add(line, CodeEntry(block, self.written))

    def _find_margin(self, body: Lines) -> str | None:
        """Return the prefix before a block's text, or None if it is more than indentation and `>`."""
        line, text = next((line, text.rstrip()) for line, text in body if text.strip())
        written = self.written[line].rstrip()
        margin = written.removesuffix(text)
        if written.endswith(text) and not margin.strip("> \t"):
            return margin
        return None

    def quote(
        self,
        directive: Directive,
        show: Callable[[Lines], list[str]] | None = None,
        pasted: str | None = None,
    ) -> list[str]:
        """Report a quote, and return the lines that it shows. `show` makes those from the selected lines."""
        if not self.is_listed(directive):
            return []
        try:
            lines = self._select_lines(directive)
            shown = show(lines) if show else texts_of(lines)
        except (Absent, Broken) as error:
            self._add_quote(directive, error, pasted=pasted)
            return []
        excerpt = "\n".join(texts_of(lines)).rstrip("\n")
        numbers = tuple([number for number, _ in lines[: excerpt.count("\n") + 1]])
        text = "\n".join(shown).rstrip("\n")
        self._add_quote(directive, None, text=text, excerpt=excerpt, pasted=pasted, lines=numbers)
        return shown

    def copy(self, directive: Directive, show: Callable[[Lines], list[str]], pasted: str) -> None:
        """Report that an inline block, whose text is `pasted`, is a copy of a part of a file."""
        try:
            lines = self._select_lines(directive)
        except (Absent, Broken) as error:
            quote = self._make_quote(directive, error, pasted=pasted)
        else:
            excerpt = "\n".join(text for _, text in lines)
            numbers = tuple(number for number, _ in lines)
            text = "\n".join(show(lines))
            quote = self._make_quote(
                directive, None, text=text, excerpt=excerpt, pasted=pasted, lines=numbers
            )
        self.document.copies.append(quote._replace(is_copy=True))

    def include(self, directive: Directive) -> "Page":
        """Return the part of this page that a directive includes, for the caller to `read`.

        The part is empty if the directive is broken, its file is absent, or its dialect is not read.
        """
        try:
            if self.is_listed(directive):
                part = self.enter(directive, self._select_lines(directive))
                if directive.selector.by == "file":
                    self.document.includes.add(str(part.path))
                else:
                    self.document.excerpts.add(str(part.path))
                return part
        except (Absent, Broken) as error:
            self._add_quote(directive, error)
        return attrs.evolve(self, lines=[])

    def enter(self, directive: Directive, lines: Lines) -> "Page":
        """Return the page for reading the directives in `lines`, which came from `directive`."""
        step = (self._locate(directive).path, directive.selector)
        if step in self.trail:
            raise Broken("includes itself")
        if len(self.trail) >= MAX_DEPTH:
            raise Broken(f"is included more than {MAX_DEPTH} pages deep")
        self.document.included_bytes += max(_INCLUSION_COST, sum(len(text) + 1 for _, text in lines))
        if self.document.included_bytes > 2 * LIMIT:
            raise Broken("takes the page over the limit on included text")
        path = Path(os.path.normpath(directive.path))
        position = (*self.position, directive.line)
        trail = (*self.trail, step)
        return Page(self.document, self.dialects, path, lines, self.suffix, dict(lines), position, trail)

    def warn(self, line: int, message: str, code: Code = Code.UNREAD_QUOTE) -> None:
        self.document.directives.add((self.path, line))
        self.document.warnings.append(self._make_warning(line, code, message))

    def suspect(self, line: int, message: str, *, in_code: bool = False) -> None:
        """Warn of a line, unless a dialect reads it, or it is in a code block or a comment."""
        self.document.suspects[self.path][line] = (
            self._make_warning(line, Code.UNREAD_QUOTE, message),
            in_code,
        )

    @contextlib.contextmanager
    def configuration(self, key: str, *, quiet: bool = False) -> Iterator[None]:
        """Turn an Unreadable configuration into a warning to set `key` in site.toml. `quiet` drops it."""
        try:
            yield
        except Unreadable as error:
            page = os.path.relpath(error.path, self.sources.root)
            message = f"{error}. Set {key} in arena.toml or site.toml"
            warning = Finding(
                severity=Severity.WARNING, code=Code.UNREAD_CONFIG, message=message, page=page, content=key
            )
            if not quiet:
                self.document.warnings.append(warning)

    def _make_warning(self, line: int, code: Code, message: str) -> Finding:
        page = os.path.relpath(self.path, self.sources.root)
        content = self.written.get(line, "").strip()
        return Finding(
            severity=Severity.WARNING, code=code, message=message, page=page, line=line, content=content
        )

    def reads_dialect(self, name: str) -> bool:
        """Return whether the quotes of a dialect count: it is listed, or the site's generator uses it."""
        setting = self.dialects[name].enabled_by
        if self.site.dialects or name in self.document.listed or not setting:
            return name in self.document.listed
        if setting not in self._derived:
            self._derived[setting] = self._has_setting(setting)
        return bool(self._derived[setting])

    def _has_setting(self, setting: Setting) -> bool:
        folder = self.folder_with(*setting.files)
        if not folder:
            return False
        for name in setting.files:
            with contextlib.suppress(Absent, Broken):
                lines = self.sources.read(self.sources.locate(folder / name)).lines
                if re.search(setting.pattern, "\n".join(line.partition("#")[0] for line in lines)):
                    return True
        return False

    def is_listed(self, directive: Directive) -> bool:
        """Return whether the directive's dialect is to be read, and warn if it is not."""
        name = directive.selector.dialect
        self.document.used.add(name)
        lines = range(directive.line, max(directive.line, directive.last_line) + 1)
        self.document.directives.update((self.path, line) for line in lines)
        if self.reads_dialect(name):
            return True
        self.warn(
            directive.line,
            f'this was not read as a quote. If it is one, add "{name}" to dialects in the configuration',
        )
        return False

    def _locate(self, directive: Directive) -> Location:
        return self.sources.locate(directive.path, directive.worktree)

    def _select_lines(self, directive: Directive) -> Lines:
        if directive.fault:
            raise Broken(directive.fault)
        selector = directive.selector
        source = self.sources.read(self._locate(directive), selector.encoding)
        lines = self.dialects[selector.dialect].lines(selector, source)
        if selector.by != "file" and not any(text.strip() for _, text in lines):
            raise Broken("has nothing in the lines that are asked for")
        return lines

    def _make_quote(self, directive: Directive, error: Exception | None, **outcome: Any) -> Quote:
        location = self._locate(directive)
        quote = Quote(
            page=self.path,
            line=directive.line,
            path=Path(location.path),
            worktree=location.worktree,
            file=location.file,
            region=directive.region,
            selector=directive.selector,
            **outcome,
        )
        if isinstance(error, Absent):
            return quote._replace(absent=str(error))
        if error:
            hint = f". {directive.hint}" if directive.hint and str(error) == MISSING else ""
            return quote._replace(error=directive.fault or f"{quote.key} {error}{hint}")
        return quote

    def _add_quote(self, directive: Directive, error: Exception | None, **outcome: Any) -> None:
        quote = self._make_quote(directive, error, **outcome)
        block = Block(
            page=self.path,
            line=directive.line,
            language=directive.language.lower(),
            kind=BlockKind.PROGRAM,
            text=quote.text or "",
            title=directive.title,
            origin=quote,
        )
        end = max(directive.line, directive.last_line) + 1
        self._add(directive.line, QuoteEntry(block, self.written, end))

    def _add(self, line: int, entry: DocumentEntry) -> None:
        self.document.entries.append(((*self.position, line), entry))


def url_fault(target: str) -> str:
    """Return the fault of a directive whose target is a URL, or else an empty string."""
    is_url = target.lower().startswith(("http://", "https://"))
    if is_url:
        return f"a URL is not supported, since nothing here can run it: {target}"
    return ""
