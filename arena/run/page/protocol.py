"""This module defines what a language provides so that its inline blocks can be parsed and run.

A language reports facts, as `arena.judge.observations` defines them. It never gives a block its status.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Protocol

import attrs

from arena.judge.observations import Diagnostic, Missing, Rejected, Reply, Step, Unchecked
from arena.language import all_languages, load
from arena.pages.model import Block, Testing
from arena.plugins import cached


@attrs.frozen(kw_only=True)
class Settings:
    """Settings hold the keys of a `[[page]]` that concern its blocks, with their placeholders filled in."""

    worktree: Path
    python: str
    programs: tuple[str, ...] = ()
    preamble: Mapping[str, str] = attrs.field(factory=dict)
    replace: tuple[tuple[str, str], ...] = ()
    deadline: float
    """Each block may run for this many seconds."""
    manifests: Mapping[str, Path | None] = attrs.field(factory=dict)
    """This maps each language that may be compiled to its nearest manifest.

    A language that `only` names need not have a manifest.
    """
    unavailable: Mapping[str, str] = attrs.field(factory=dict)
    """This maps each language whose tools are missing to a sentence that names them."""

    def replaced(self, code: str) -> str:
        """Return `code` with the pairs of `replace` applied."""
        for old, new in self.replace:
            code = code.replace(old, new)
        return code


class NotRunnable(Exception):
    """A runner raises this for a block that it will not send to its interpreter."""

    def __init__(self, why: Rejected | Unchecked | str, *, can_compile: bool = False) -> None:
        self.can_compile = can_compile
        self.observation = Unchecked(why) if isinstance(why, str) else why


class BlockRunner(Protocol):
    """A runner runs one page's blocks of one language, by talking to a worker process.

    The worker reads requests on its standard input. After each it prints a line break, the token that it was
    started with, and one line of JSON, which `interpreter.py` turns into a `Reply`. SIGINT ends the step.
    The list "late" of any reply holds reports on this block or earlier ones, which become `Late`.
    """

    def __init__(self, settings: Settings) -> None: ...

    def command(self, token: str) -> Sequence[str]:
        """Return the command that starts the worker."""

    def steps(self, block: Block) -> list[Step]:
        """Split a block into the steps to send. Raise NotRunnable if none should be."""

    def request(self, step: Step, name: str) -> bytes:
        """Return the request for one step. `name` is the block's file name in tracebacks."""


@attrs.frozen(kw_only=True)
class BlockSupport:
    """Block support says how to parse and run one language. Its `blocks` module exports this as `BLOCKS`."""

    parse: Callable[[Sequence[str]], Sequence[Diagnostic]] | None = None
    """This function parses many texts at once, since a parser may be slow to start. It runs none of them."""
    parser_tools: tuple[str, ...] = ()
    """`parse` needs these programs, besides the language's own `tools`."""
    split: Callable[[str], list[Step]] | None = None
    """This function splits a block that has prompts into its steps."""
    runner: type[BlockRunner] | None = None
    finish: Callable[[str, float], bytes] | None = None
    """This function returns a request to wait, up to a timeout in seconds, for a named block's work.

    The empty name means that the page has ended. The worker then waits for the work of every block, and
    reports all that it has left to report. It does not wait for a server, which is ended with the worker.
    """
    read_reply: Callable[[Step, Reply], Reply] = lambda step, reply: reply
    """This function completes the reply to a step from whatever else the language's worker has printed."""
    preload: Callable[[Iterable[str]], Sequence[str]] | None = None
    """This function returns the statements that a worker can run ahead of some code.

    The worker may be given only the first few of them. It takes the JSON request `{"fork": "prepare"}` before
    them and `"check"` after them. Then it takes `"start"` and `"end"` for each page.
    """
    tries_terminal: bool = False
    """If true, a page whose output differs through a pipe is tried again, with the worker on a terminal."""
    is_program: Callable[[str, str], bool] = lambda name, code: False
    """This function returns whether a file with the given name and code is meant to run by itself."""
    claim_sign: str = "(?!)"
    """This regular expression is found in all code whose comments claim a value or an output."""
    find_missing: Callable[[Reply], Missing | None] = lambda reply: None
    """This function returns the name or the module whose absence made a step raise."""
    defined_names: Callable[[str], Set[str]] = lambda code: frozenset()
    """This function returns the names that some code binds for later blocks. "*" stands for any name."""
    enter_namespace: Callable[[Testing], str] | None = None
    """This function returns the code that makes a block's namespace the current one."""
    print_condition: Callable[[str], str] | None = None
    """This function returns code that prints "True" if a marker's condition holds.

    One language provides it for the blocks of all languages.
    """
    set_up: Callable[[Settings, Path], None] = lambda settings, folder: None
    """This function lets code below a page's private directory find the worktree's packages."""


@cached
def support_of(name: str) -> BlockSupport:
    """Return a language's block support. An unknown or compile-only language gets the defaults."""
    language = all_languages().get(name)
    support: BlockSupport = load(language.blocks) if language and language.blocks else BlockSupport()
    return support


def syntax_error(message: str, line: int) -> Rejected:
    """Return the diagnostic for a parser's error. `line` counts from 1, as parsers do."""
    return Rejected(message, max(line - 1, 0))
