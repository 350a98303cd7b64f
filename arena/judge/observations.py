"""These are the facts that a check can report about one block. None of them is a verdict.

Records store observations, so an observation holds no page and no page line. Lines count from 0 within the
block, which keeps a stored run true when the prose around the block is edited.
"""

from collections.abc import Iterable
from typing import Any, Literal

import attrs


@attrs.frozen(kw_only=True)
class Step:
    """A step is one piece of a block that is sent to an interpreter, such as the code behind one prompt."""

    code: str
    line: int = 0
    """The line of the block where the code starts."""
    shown: tuple[str, ...] = ()
    """The lines of output that the page shows for the step."""
    shown_line: int = 0
    remarks: tuple[str, ...] = ()
    """The lines after `shown` that look like the author's comments. They may also be output."""
    margin: str = ""
    """The indentation of the prompt, which has been removed from `shown`."""
    echo: bool = False
    """Whether the step is typed at a prompt, which prints the value of an expression."""
    is_doctest: bool = False
    """Whether doctest's rules apply, under which a step that shows no output must print none."""
    is_table: bool = False
    """Whether the step prints tables, which are compared by cell."""
    flags: tuple[str, ...] = ()
    """The doctest flags that apply, such as "+NUMBER" or "-ELLIPSIS". A later one overrides an earlier."""
    status_is_shown: bool = False
    """Whether the next step reads this step's exit code."""
    claims: int = 0
    """How many values the step's comments promise."""
    file: str = ""
    """The file that the step's code has also become, if its block has a title."""

    def has_flag(self, name: str, default: bool = False) -> bool:
        """Return whether the doctest flag `name` is on."""
        for flag in reversed(self.flags):
            if flag[1:] == name:
                return flag[0] == "+"
        return default


def _as_strings(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(texts)


@attrs.frozen(kw_only=True)
class Claim:
    """A claim is a value that a comment promises, together with the value that the code had there."""

    line: int
    shown: str
    actual: str
    holds: bool | None
    """The language's own answer. If it has none, the judge compares the texts."""
    is_literal: bool
    """Whether `actual` could be written in place of `shown` and still be read as a claim."""
    alternatives: tuple[str, ...] = attrs.field(default=(), converter=_as_strings)
    """Other texts that the claim may speak of, such as a value's `str` beside its `repr`."""
    was_reached: bool = True
    line_count: int = 0
    """How many whole lines of the block `rewritten` would replace."""
    rewritten: tuple[str, ...] = attrs.field(default=(), converter=_as_strings)
    """The lines, without indentation, that would make the claim true."""


@attrs.frozen
class Error:
    """An error is the way in which a step or a program went wrong."""

    kind: Literal["exception", "exit", "stopped"]
    """Code is "stopped" when the arena ends it for its time or its output. No page can expect that."""
    message: str
    """An exception as its language prints it, or a phrase such as "exited with status 1"."""
    type: str = ""
    """The unqualified type of an exception."""
    line: int | None = None
    """The line of the block that raised, if that is known."""
    trace: str = ""
    stderr: str = ""
    """For a command inside a step, the last line that it wrote to stderr."""


@attrs.frozen(kw_only=True)
class Reply:
    """A reply is what an interpreter or a program did with one step."""

    stdout: str = ""
    stderr: str = ""
    error: Error | None = None
    inner_error: Error | None = None
    """The failure of a command inside the step, which the step's own exit code hides."""
    claims: tuple[Claim, ...] = ()
    unanswered: str = ""
    """Why the step was given up before it could print what the page shows."""
    ended_early: bool = False
    """Whether the code exited with status 0 before its last statement."""
    late: "tuple[Late, ...]" = ()
    """What the worker has learned about any block since its last reply. A run's exchanges do not keep it."""


@attrs.frozen
class Exchange:
    """An exchange is one step and the reply to it."""

    step: Step
    reply: Reply


@attrs.frozen(kw_only=True)
class LineHits:
    """These are the executable lines of a block, by what a line probe saw of them.

    For a quote, they are line numbers of the quoted file.
    """

    executed: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()
    unknown: tuple[int, ...] = ()
    was_watched: bool = True
    reason: str = ""
    """Why the lines were not watched, or why some are unknown."""


@attrs.frozen
class Missing:
    """This is something that a block raised for lack of."""

    kind: Literal["name", "module", "table", "file"]
    name: str
    provider: int | None = None
    """The index, among the blocks of the page's run, of the block that would have made it."""
    provider_failed: bool = False
    """Whether that block failed. Otherwise it was left out."""


@attrs.frozen
class Parsed:
    """The language's parser accepted the block."""

    is_fragment: bool = False
    """Whether it is sound only as a part of a larger program."""


@attrs.frozen
class Compiled:
    """The block was checked against the real library, and nothing was wrong."""

    reason: str = ""
    """Why it was not run as well."""


@attrs.frozen
class Rejected:
    """A parser or a compiler found an error in the block."""

    message: str
    line: int = 0
    detail: str = ""
    is_expected: bool = False
    """Whether the output that the page shows is this kind of error."""


@attrs.frozen
class Unchecked:
    """The check could not say anything about the block."""

    reason: str


@attrs.frozen
class Unavailable:
    """The check could not start, because a tool, a platform or a worktree is missing."""

    reason: str


@attrs.frozen
class Skipped:
    """The block's own code asks not to be run, as doctest's `+SKIP` does."""

    reason: str


@attrs.frozen
class Ran:
    """The block's code was run. A quoted program has one exchange."""

    exchanges: tuple[Exchange, ...] = ()
    refusals: tuple[str, ...] = ()
    """The commands that a lent server refused meanwhile, each with the server's own words."""
    omission: str = ""
    """Why some steps of the block were not sent."""
    lines: LineHits | None = None
    missing: Missing | None = None
    after_restart: bool = False
    """Whether its interpreter ended earlier on the page, so that what earlier blocks made is gone."""
    late_errors: tuple[Error, ...] = ()
    """The errors of work that the block began and did not wait for, such as a thread or a timer."""


@attrs.frozen(kw_only=True)
class Late:
    """This is a worker's report on a block whose code may go on running after its steps have ended."""

    block: str
    """The name that the block had in its requests."""
    error: Error | None = None
    claims: tuple[Claim, ...] = ()
    lines: LineHits | None = None
    """All that is known of the block's lines so far."""
    diagnostic: Compiled | Unchecked | None = None
    """The result of checking the code that did not run against the real library."""


@attrs.frozen
class UsedAsFile:
    """The block became a file, and a passing block read that file."""

    name: str


@attrs.frozen
class UsedAsOutput:
    """The block was compared with what the program before it printed."""


@attrs.frozen
class Promised:
    """The block quotes a file in an artifact's `runs`, and each artifact that runs it has been heard."""

    all_lines: bool = False
    """Whether every executable line must have run, and not just one."""


@attrs.frozen
class RunFailed:
    """The run that the block belongs to failed, for a reason that is not in its replies."""

    reason: str
    detail: str = ""


@attrs.frozen
class Faulted:
    """Another check reported an error at the block, such as drift."""

    reason: str


Diagnostic = Parsed | Compiled | Rejected | Unchecked
"""A diagnostic is what a language can say about a block without running it."""
Observation = (
    Diagnostic | Unavailable | Skipped | Ran | UsedAsFile | UsedAsOutput | Promised | RunFailed | Faulted
)

# In JSON, this key holds the name of an object's class.
_CLASS = "is"
_CLASSES = {name: value for name, value in dict(globals()).items() if attrs.has(value)}
_DEFAULTS = {cls: [(field.name, field.default) for field in attrs.fields(cls)] for cls in _CLASSES.values()}
_CONTAINERS = (list, dict)


def to_json(value: Any) -> Any:
    """Convert observations to JSON data. Fields that have their default are left out."""
    if isinstance(value, (tuple, list)):
        return [to_json(item) for item in value]
    if type(value) not in _DEFAULTS:
        return value
    fields = {_CLASS: type(value).__name__}
    for name, default in _DEFAULTS[type(value)]:
        field = getattr(value, name)
        if field != default:
            fields[name] = to_json(field)
    return fields


def from_json(data: Any) -> Any:
    """Undo `to_json`. This does not use cattrs, whose import would slow every run that has nothing to do."""
    if type(data) is list:
        return tuple([from_json(item) if type(item) in _CONTAINERS else item for item in data])
    if type(data) is not dict:
        return data
    fields = {name: from_json(value) if type(value) in _CONTAINERS else value for name, value in data.items()}
    return _CLASSES[fields.pop(_CLASS)](**fields)
