"""A block as the runners see it, what comes of it, and the protocol that each language implements."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import attrs

from arena.plugins import discover
from arena.result import BlockStatus


@attrs.frozen(kw_only=True)
class Snippet:
    """All of a block that can change its outcome. A page's key is the digest of these."""

    language: str
    text: str
    prompts: bool = False
    """Whether it mixes input behind `>>>` or `$` with output."""
    file: str = ""
    """The file that it becomes, in place of being run."""
    output: str | None = None
    """The text of the output block that follows it."""
    fails: bool = False
    """Whether the page says that it must fail."""
    skip: str = ""
    """Why the page or its target leaves it out."""
    guessed: bool = False
    """Whether its language is in doubt, so that it is no error if it does not parse."""


@attrs.frozen(kw_only=True)
class Step:
    """One piece of a block that is sent to an interpreter, such as the command behind one prompt."""

    code: str
    line: int = 0
    """Where its code starts in the block."""
    shown: tuple[str, ...] = ()
    """The lines of output that the page shows for it."""
    shown_line: int = 0
    margin: str = ""
    """The indentation of its prompt, which `shown` is without."""
    echo: bool = False
    """Whether it is typed at a prompt, which prints the value of an expression."""
    skip: bool = False
    any_message: bool = False
    """Whether the type alone of a shown exception must match."""
    status_is_shown: bool = False
    """Whether the next step shows its exit status, and so answers for it."""
    claims: int = 0
    """How many values its comments promise."""


@attrs.frozen(kw_only=True)
class Claim:
    """A value that a comment promises, and the value that the code had there."""

    line: int
    shown: str
    actual: str
    holds: bool
    is_literal: bool
    """Whether `actual` could take the place of `shown`, and still be a claim."""


@attrs.frozen(kw_only=True)
class Reply:
    """What an interpreter did with one step."""

    stdout: str = ""
    stderr: str = ""
    error: str = ""
    """Empty after a success. Otherwise the exception and its message, or how the step ended."""
    pipe_error: str = ""
    """How a command before the last of a pipeline failed, which the pipeline's own status hides."""
    exception: str = ""
    """The unqualified type of the exception, if there was one."""
    trace: str = ""
    claims: tuple[Claim, ...] = ()
    ended_early: bool = False
    """Whether it exited before its last statement."""
    stopped: bool = False
    """Whether the arena stopped it, for its time or its output. No page can expect that."""


@attrs.frozen(kw_only=True)
class Edit:
    """Stale output and its replacement: lines `start` up to `end` become `lines`."""

    start: int
    end: int
    lines: tuple[str, ...]
    in_output: bool = False
    """Whether the lines are those of the output block that follows."""


@attrs.frozen
class Outcome:
    """What parsing or running found of one block."""

    status: BlockStatus
    reason: str = ""
    line: int = 0
    detail: str = ""
    """A diff or a traceback. It names lines as `label` does."""
    raised: bool = False
    """Whether it failed in any way but by printing something else."""
    unsound: bool = False
    """Whether it does not even parse, which no other block can be the cause of."""
    stopped: bool = False
    """As in `Reply`."""
    edits: tuple[Edit, ...] = ()


def label(index: int) -> str:
    """The file name that interpreters give to a page's snippet number `index`."""
    return f"<block {index}>"


@attrs.frozen(kw_only=True)
class Settings:
    """What a `[[page]]` says about running blocks, with its placeholders filled."""

    worktree: Path
    python: str
    programs: tuple[str, ...] = ()
    preamble: Mapping[str, str] = attrs.field(factory=dict)
    replace: tuple[tuple[str, str], ...] = ()
    deadline: float
    """Seconds for each block."""

    def replaced(self, code: str) -> str:
        for old, new in self.replace:
            code = code.replace(old, new)
        return code


class NotRunnable(Exception):
    """A block is not sent to its interpreter. A reason alone makes it `unchecked`."""

    def __init__(self, why: Outcome | str) -> None:
        self.outcome = why if isinstance(why, Outcome) else unchecked(why)


class Runner(Protocol):
    """Runs one page's blocks of one language, by talking to a worker process.

    The worker reads requests on its standard input. After each it prints a line break, the token that it was
    started with, and one line of JSON: the fields of a `Reply`, or an exit `status` and those of a `pipe`.
    SIGINT ends the step.
    """

    def __init__(self, settings: Settings) -> None: ...

    def command(self, token: str) -> Sequence[str]:
        """What starts the worker."""

    def steps(self, snippet: Snippet) -> list[Step]:
        """Raises NotRunnable."""

    def request(self, step: Step, name: str) -> bytes:
        """`name` is the block's file name in tracebacks."""


@attrs.frozen(kw_only=True)
class Language:
    """The `LANGUAGE` of a module in `arena.blocks.languages`, which has the language's name."""

    parse: Callable[[Sequence[str]], list[Outcome]]
    """Judge many texts at once, since a parser may be slow to start. It runs none of them."""
    tools: tuple[str, ...] = ()
    """The programs that `parse` and the runner need."""
    split: Callable[[str], list[Step]] | None = None
    """The steps of a block with prompts."""
    runner: type[Runner] | None = None


def languages() -> Mapping[str, Language]:
    return discover("arena.languages", "LANGUAGE", "blocks")


PARSED = Outcome(BlockStatus.PARSED)
FRAGMENT = Outcome(BlockStatus.PARSED, "it is a fragment")


def unchecked(reason: str) -> Outcome:
    return Outcome(BlockStatus.UNCHECKED, reason)


def syntax_error(message: str, line: int) -> Outcome:
    """`line` counts from 1, as parsers do."""
    return Outcome(BlockStatus.FAILED, message, max(line - 1, 0), raised=True, unsound=True)
