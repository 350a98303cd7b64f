"""What a compiled language implements, and the values that pass between it and the batch."""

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
    """The code of one block, as a compiler gets it."""

    index: int
    """Its place among the blocks of its page's run. It makes file names unique."""
    text: str
    options: tuple[str, ...] = ()
    """The words after the language in its fence, such as `no_run`."""
    is_file: bool = False
    """Whether it has a file's name as its title, so that other blocks may be the rest of its program."""


class Origin(Enum):
    """Where a line of a generated file comes from, if not from the block itself."""

    WRAPPER = auto()
    PREAMBLE = auto()
    CONTEXT = auto()
    """An earlier block of the page, which declares a name that this block uses."""


class Listing:
    """The text of a generated file, which remembers where each of its lines comes from."""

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
        """Return the block's line, or else the origin, of a line as a compiler counts it, from 1."""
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
    """One block, wrapped so that a compiler accepts it as a file."""

    block: BlockCode
    listing: Listing
    path: Path
    """Where the batch writes it. Stack traces are mapped to the page by this file's name."""
    is_whole: bool = False
    """Whether the block is a whole program, in which an unknown name is an error."""
    why_not_run: str = ""
    """Why it is only compiled. It is empty for a block that should run."""
    must_not_compile: bool = False
    must_panic: bool = False
    """Whether its program must exit with an error."""
    survives_uncaught_error: bool = False
    """Whether its program may exit 0 after an uncaught error in a thread, which is then still a failure."""
    claimed_output: tuple[int, str] | None = None
    """The line of a comment that says what the program prints, counted from 0, and that output."""
    uncaught_error: str = "(?!)"
    """A regular expression for an uncaught error in stderr. Its one group is the error's message."""

    def write(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(self.listing.text.encode())


class ProblemKind(Enum):
    SYNTAX = auto()
    """The unit does not parse. The block's next wrapping is tried, if it has one."""
    ERROR = auto()
    """An unknown member, a wrong type, a wrong number of arguments, or anything else that is really wrong."""
    FREE_NAME = auto()
    """A name that nothing declares, which the page may leave to its reader."""
    MISSING_PACKAGE = auto()
    """An import of a package that the project does not depend on."""
    INTENDED = auto()
    """An error that the comment on this line announces. It settles that comment's claim."""
    NOISE = auto()
    """An error that only comes of being a fragment, such as an unused variable. It keeps it from running."""


@attrs.frozen
class Problem:
    """One error that a compiler reported in a unit. Warnings are no problems."""

    unit: Unit
    line: int
    """The line of the unit's file, counted from 1."""
    kind: ProblemKind
    message: str
    name: str = ""
    """The free name or the missing package."""


@attrs.frozen(kw_only=True)
class Compilation:
    """What came of compiling a batch of units."""

    problems: Sequence[Problem] = ()
    is_complete: bool
    """Whether the units without problems are proven sound. If not, they are compiled again by themselves."""
    output: str = ""
    """What the compiler printed. It is shown if the compiler failed and named no unit."""
    commands: Mapping[Unit, Sequence[str]] = attrs.field(factory=dict)
    """What runs each sound unit that should run."""


class ToolchainFailed(Exception):
    """The toolchain failed before it could judge any block. The arguments are a sentence and its output."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class ToolchainMissing(Exception):
    """A part of the toolchain that is no program on PATH is not installed. The message names it."""


@attrs.frozen(kw_only=True)
class Workshop:
    """Where one page's blocks of one language are compiled."""

    worktree: Path
    manifest: Path | None
    """The language's manifest that is nearest to the page. There may be none if `only` names the language."""
    directory: Path
    """An empty private directory, for generated files and programs."""
    cache: Path
    """A directory that lasts between runs, for the built library. Other pages may be using it too."""
    preamble: str
    blocks: Sequence[BlockCode]
    """All of the page's blocks in this language, from the top down."""
    environment: Mapping[str, str]
    """The environment variables that the page's commands get."""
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
    """The `compiler` part of a language. Any of its methods may raise ToolchainFailed or ToolchainMissing."""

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
    """Return the unit that a compiler's message means by a path."""
    name = os.path.basename(file_name)
    return next((unit for unit in units if unit.path.name == name), None)
