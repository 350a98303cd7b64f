"""This module finds the faults that can be planted in a block, and plants them.

It reads a block's code and output by rules of its own. With the arena's, it could only plant faults where the
arena already looks.
"""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path

import attrs

_PROMPT = re.compile(r"\s*(>>>|\$) ")
_CONTINUATION = re.compile(r"\s*\.\.\.( |$)")
_STRING_OR_COMMENT = re.compile(r"""#.*|(?s:'{3}.*?'{3}|"{3}.*?"{3})|'(\\.|[^'\n])*'|"(\\.|[^"\n])*\"""")
_WORD = re.compile(r"\b(?!0x|BLANKLINE)[A-Za-z0-9]\w*")
_NAMES_OF_BUILTINS = {name for kind in (dict, list, set, str, Path) for name in dir(kind)}
_SHELL_LABELS = ("bash", "sh", "shell", "console")


class Kind(StrEnum):
    CHANGED_OUTPUT = "a changed line of output"
    DELETED_OUTPUT = "a deleted line of output"
    RENAMED_MEMBER = "a renamed member of a module"
    RENAMED_METHOD = "a renamed method"
    FAILING_COMMAND = "a command that starts to fail"


@attrs.frozen
class Fault:
    """A fault replaces or deletes one line of a page."""

    kind: Kind
    page: Path
    block_line: int
    """The line of the block that it is in, as reports give it."""
    line: int
    text: str | None
    """The new line, or None to delete it."""

    def __str__(self) -> str:
        change = "" if self.text is None else f": {self.text.strip()}"
        return f"{self.page.name}:{self.line}: {self.kind}{change}"


@contextlib.contextmanager
def planted(fault: Fault) -> Iterator[None]:
    """Put a fault in its page, and take it out again."""
    original = fault.page.read_bytes()
    lines = original.decode().split("\n")
    lines[fault.line - 1 : fault.line] = [] if fault.text is None else [fault.text]
    try:
        fault.page.write_bytes("\n".join(lines).encode())
        yield
    finally:
        fault.page.write_bytes(original)


@attrs.frozen
class Library:
    """These are the names that a worktree's own code defines."""

    packages: frozenset[str]
    functions: frozenset[str]
    methods: frozenset[str]


@functools.cache
def read_library(worktree: Path) -> Library:
    packages = [*worktree.glob("*/__init__.py"), *worktree.glob("src/*/__init__.py")]
    folders = [path.parent for path in packages if path.parent.name not in ("tests", "docs")]
    source = "\n".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    return Library(
        packages=frozenset(folder.name for folder in folders),
        functions=frozenset(re.findall(r"(?m)^(?:def|class) ([A-Za-z]\w*)", source)),
        methods=frozenset(re.findall(r"(?m)^    (?:async )?def ([A-Za-z]\w*)", source)) - _NAMES_OF_BUILTINS,
    )


@attrs.frozen
class Excerpt:
    """An excerpt is a block's text, with the place where its page has each line."""

    page: Path
    line: int
    language: str
    lines: Sequence[str]
    page_lines: Sequence[tuple[int, str]]
    """The number and the whole text of each line on the page."""

    def fault(self, kind: Kind, row: int, text: str | None) -> Fault:
        number, whole = self.page_lines[row]
        margin = whole.rstrip().removesuffix(self.lines[row].rstrip())
        return Fault(kind, self.page, self.line, number, text and margin + text)


def locate(page: Path, line: int, language: str, text: str) -> Excerpt | None:
    """Find a block's text at or soon after `line`. Return None if the page does not spell it in that way."""
    lines = text.split("\n")
    numbered = list(enumerate(page.read_bytes().decode().split("\n"), 1))
    for start in range(line - 1, line + 8):
        found = numbered[start : start + len(lines)]
        pairs = zip(found, lines, strict=False)
        if len(found) == len(lines) and all(old.rstrip().endswith(new.rstrip()) for (_, old), new in pairs):
            return Excerpt(page, line, language, lines, found)
    return None


def find_faults(block: Excerpt, library: Library) -> list[Fault]:
    """Return every fault that can be planted in a block of code."""
    code, outputs = _separate(block.lines)
    faults: list[Fault] = []
    for rows, may_be_empty in outputs:
        faults += find_output_faults(block, rows, may_be_empty)
    is_session = any(line.lstrip().startswith(">>>") for line in block.lines)
    if block.language in _SHELL_LABELS and not is_session:
        return [*faults, *_break_commands(block, code)]
    return [*faults, *_rename_members(block, code, library)]


def find_output_faults(block: Excerpt, rows: Sequence[int], may_be_empty: bool) -> Iterator[Fault]:
    """Yield the faults of one output. `may_be_empty` says whether a sound page could leave all of it out."""
    texts = [block.lines[row] for row in rows]
    if any("Traceback (most recent" in text for text in texts):
        # Testers may be told to ignore an exception's module and message, but never its type.
        for row in rows:
            raised = re.match(r"\s*(?:\w+\.)*(\w*(?:Error|Exception))\b", block.lines[row])
            if raised:
                yield block.fault(Kind.CHANGED_OUTPUT, row, _misspell(block.lines[row], raised.start(1)))
        return
    has_wildcard = any("..." in text for text in texts)
    for row, text in zip(rows, texts, strict=True):
        words = list(_WORD.finditer(text))
        for word in words:
            yield block.fault(Kind.CHANGED_OUTPUT, row, _misspell(text, word.start()))
        if words and not has_wildcard and (len(rows) > 1 or not may_be_empty):
            yield block.fault(Kind.DELETED_OUTPUT, row, None)


def _misspell(text: str, position: int) -> str:
    old = text[position]
    new = str(int(old) % 9 + 1) if old.isdigit() else "z" if old.lower() == "q" else "q"
    return text[:position] + new + text[position + 1 :]


def _separate(lines: Sequence[str]) -> tuple[list[str], list[tuple[list[int], bool]]]:
    """Return a block's lines with all but the code blanked, and the rows of each output that it shows."""
    if not any(map(_PROMPT.match, lines)):
        return list(lines), [(rows, True) for rows in _claimed_outputs(lines)]
    code = [""] * len(lines)
    outputs: list[tuple[list[int], bool]] = []
    starts = [row for row, line in enumerate(lines) if _PROMPT.match(line)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        row = start + 1
        while row < end and (_CONTINUATION.match(lines[row]) or lines[row - 1].endswith("\\")):
            row += 1
        if re.search(r"\+(SKIP|IGNORE_OUTPUT)", "".join(lines[start:row])):
            continue
        code[start:row] = lines[start:row]
        shown = []
        while row < end and lines[row].strip() and not lines[row].lstrip().startswith("#"):
            shown.append(row)
            row += 1
        outputs.append((shown, lines[start].lstrip().startswith("$")))
    return code, outputs


def _claimed_outputs(lines: Sequence[str]) -> Iterator[list[int]]:
    """Yield the rows of each run of `#>` comments, and of each string below a `print`."""
    text = "\n".join(lines) + "\n"
    for found in re.finditer(r'(?m)((?:^ *#> .*\n)+)|^( *)print\(.*\n\2"""\n((?s:.*?))^\2"""$', text):
        group = 1 if found[1] else 3
        first = text.count("\n", 0, found.start(group))
        yield list(range(first, first + found[group].count("\n")))


def _rename_members(block: Excerpt, code: Sequence[str], library: Library) -> Iterator[Fault]:
    """Make the page use a name that the library no longer has."""
    bare = _STRING_OR_COMMENT.sub(lambda found: re.sub(r".", " ", found[0]), "\n".join(code))
    own_names = set(re.findall(r"(?:def|class|as) (\w+)", bare))
    packages = "|".join(library.packages)
    if not packages:
        return
    # Once the library has renamed what a block imports, the import fails before any use of the name.
    imported = re.findall(r"\w+", " ".join(re.findall(r"\bimport (\([^)]*|.*)", bare)))
    lines = bare.split("\n")
    for row, line in enumerate(lines):
        is_import = re.search(rf"\bfrom ({packages})\b[\w.]* import ", line)
        if re.search(rf"\bfrom ({packages})\b[\w.]* import \([^)]*\Z", "\n".join(lines[:row])):
            is_import = re.match("", line)
        for word in re.finditer(r"\b[A-Za-z]\w*", line):
            before, after = line[: word.start()], line[word.end() :]
            is_call = after.startswith("(") and word[0] not in own_names
            is_imported = is_import and word.start() >= is_import.end() and word[0] not in {"as", *own_names}
            is_attribute = before.endswith(".")
            if (
                is_imported
                or re.search(rf"(?<![\w.])({packages})\.$", before)
                or (is_call and not is_attribute and word[0] in library.functions - set(imported))
            ):
                kind = Kind.RENAMED_MEMBER
            elif is_call and is_attribute and word[0] in library.methods:
                kind = Kind.RENAMED_METHOD
            else:
                continue
            text = block.lines[row]
            yield block.fault(kind, row, f"{text[: word.end()]}_old{text[word.end() :]}")


def _break_commands(block: Excerpt, code: Sequence[str]) -> Iterator[Fault]:
    """Give a command an option that it does not have."""
    for row, line in enumerate(code):
        if row and code[row - 1].endswith("\\"):
            continue
        for command in re.finditer(r"(?:^\s*(?:\$ )?|\| *)([a-z][\w-]*)(?= |$)", line):
            # A builtin such as `echo` takes any argument.
            if not re.fullmatch(
                r"echo|printf|export|alias|cd|for|do|done|if|then|else|fi|case|esac", command[1]
            ):
                text = f"{line[: command.end()]} --no-such-option{line[command.end() :]}"
                yield block.fault(Kind.FAILING_COMMAND, row, text)
