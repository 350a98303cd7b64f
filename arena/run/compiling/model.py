"""This module defines what a compiled language implements, and the values that it exchanges with batch.py."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

import attrs

from arena.judge.observations import Diagnostic, Skipped
from arena.process import Finished

Command = Sequence[str | Path]


@attrs.frozen
class BlockCode:
    """`BlockCode` is the code of one block, in the form that a compiler receives."""

    index: int
    """The index is the block's position in its page's run. It makes file names unique."""
    text: str
    options: tuple[str, ...] = ()
    """The options are the words after the language in the block's fence, such as `no_run`."""
    is_file: bool = False
    """If true, the block's title is a file name, so other blocks may hold the rest of its program."""


class Origin(Enum):
    """An origin says where a line of a generated file comes from, if not from the block itself."""

    WRAPPER = auto()
    PREAMBLE = auto()
    CONTEXT = auto()
    """The line comes from an earlier block of the page, which declares a name that this block uses."""


class Listing:
    """A listing holds the text of a generated file, and remembers where each line comes from."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._origins: list[int | Origin] = []

    def add(self, text: str, origin: Origin = Origin.WRAPPER) -> None:
        """Append lines that are not the block's own."""
        for line in text.split("\n"):
            self._lines.append(line)
            self._origins.append(origin)

    def add_block(self, text: str, first_line: int = 0) -> None:
        """Append lines of the block, which start at its line `first_line`, counted from 0."""
        for number, line in enumerate(text.split("\n"), first_line):
            self._lines.append(line)
            self._origins.append(number)

    @property
    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def origin(self, line: int) -> int | Origin:
        """Return the block line that `line` of the file came from, or else its `Origin`.

        `line` counts from 1, as compilers do.
        """
        if 1 <= line <= len(self._origins):
            return self._origins[line - 1]
        return Origin.WRAPPER

    def nearest_block_line(self, line: int) -> int:
        """Return the block's last line that is not after `line`, which counts from 1."""
        for origin in reversed(self._origins[:line]):
            if isinstance(origin, int):
                return origin
        return 0


@attrs.frozen(kw_only=True, eq=False)
class Unit:
    """A unit is one block, wrapped so that a compiler accepts it as a file."""

    block: BlockCode
    listing: Listing
    path: Path
    """The batch writes the unit to this path. The file's name maps stack traces back to the page."""
    is_whole: bool = False
    """If true, the block is a whole program, in which an unknown name is an error."""
    why_not_run: str = ""
    """This reason says why the block is only compiled. An empty reason means that it should run."""
    must_not_compile: bool = False
    must_panic: bool = False
    """If true, the unit's program must exit with an error."""
    survives_uncaught_error: bool = False
    """If true, the program may exit 0 after an uncaught error in a thread. That is still a failure."""
    claimed_output: tuple[int, str] | None = None
    """If a comment says what the program prints, this holds its line, counted from 0, and that output."""
    uncaught_error: str = "(?!)"
    """This regular expression finds an uncaught error in stderr. Its one group is the error's message."""

    def write(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(self.listing.text.encode())


class ProblemKind(Enum):
    SYNTAX = auto()
    """The unit does not parse. The block's next wrapping is tried, if it has one."""
    ERROR = auto()
    """The code is really wrong, as with an unknown member, a wrong type or a wrong number of arguments."""
    FREE_NAME = auto()
    """The code uses a name that nothing declares. The page may leave that name to its reader."""
    MISSING_PACKAGE = auto()
    """The code imports a package that the project does not depend on."""
    INTENDED = auto()
    """A comment on the same line announces this error. The error confirms that comment's claim."""
    NOISE = auto()
    """The block has this error only because it is a fragment, as with an unused variable. It cannot run."""


@attrs.frozen
class Problem:
    """A problem is one error that a compiler reported in a unit. Warnings do not count."""

    unit: Unit
    line: int
    """This line number refers to the unit's file, and counts from 1."""
    kind: ProblemKind
    message: str
    name: str = ""
    """This names the free name or the missing package, for those two kinds of problem."""


@attrs.frozen(kw_only=True)
class Compilation:
    """A compilation is the outcome of compiling a batch of units."""

    problems: Sequence[Problem] = ()
    is_complete: bool
    """If true, the units without problems are proven sound. Otherwise they are recompiled by themselves."""
    output: str = ""
    """The compiler's output is shown if the compiler failed and named no unit."""
    commands: Mapping[Unit, Sequence[str]] = attrs.field(factory=dict)
    """This maps each sound unit that should run to the command that runs it."""


class ToolchainFailed(Exception):
    """The toolchain failed before it could judge any block. The exception holds a reason and the output."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class ToolchainMissing(Exception):
    """A part of the toolchain, other than a program on PATH, is not installed. The message names it."""


@attrs.frozen(kw_only=True)
class Workshop:
    """A workshop provides what a compiler needs to compile one page's blocks of one language."""

    worktree: Path
    manifest: Path | None
    """This is the language's manifest nearest to the page. It may be None if `only` names the language."""
    directory: Path
    """This private directory starts empty, and takes the generated files and programs."""
    cache: Path
    """This directory keeps the built library between runs. Other pages may be using it too."""
    preamble: str
    blocks: Sequence[BlockCode]
    """These are all of the page's blocks in this language, in page order."""
    environment: Mapping[str, str]
    """The page's commands get these environment variables."""
    execute: Callable[[Sequence[Sequence[str]], Path, Mapping[str, str]], list[Finished]]
    """This runs commands side by side, in a directory and with further environment variables."""

    def run(
        self, *argv: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> Finished:
        """Run a tool inside the page's sandbox, where there is no network. `env` adds to the environment."""
        return self.run_all([argv], cwd=cwd, env=env)[0]

    def run_all(
        self, commands: Iterable[Command], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> list[Finished]:
        """Run tools that do not depend on each other, several at a time. The results keep their order."""
        words = []
        for command in commands:
            words.append([os.fspath(word) for word in command])
        return self.execute(words, cwd or self.directory, env or {})


class Compiler(Protocol):
    """A compiler checks one language's blocks. A language names its class under `compiler`.

    Any method may raise ToolchainFailed or ToolchainMissing.
    """

    def __init__(self, workshop: Workshop) -> None: ...

    def wrap(self, block: BlockCode, context: Sequence[BlockCode]) -> Sequence[Unit] | Diagnostic | Skipped:
        """Return the ways to wrap `block`, the likeliest first, or else what is known without a compiler.

        `context` has the earlier blocks that declare names which it needs. It is empty at the first try.
        """

    def compile(self, units: Sequence[Unit]) -> Compilation:
        """Compile units whose files have been written, and build the programs of those that should run."""

    def declared_names(self, block: BlockCode) -> Collection[str]:
        """Return the names that a later block could use, if this one were its context."""


def unit_named(file_name: str, units: Iterable[Unit]) -> Unit | None:
    """Return the unit whose file a compiler's message names, or None. Only base names are compared."""
    name = os.path.basename(file_name)
    return next((unit for unit in units if unit.path.name == name), None)
