"""An observation is a fact that a check reports about one block. It is never a verdict.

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
    """The step's code starts on this line of the block."""
    shown: tuple[str, ...] = ()
    """The page shows these lines as the step's output."""
    shown_line: int = 0
    remarks: tuple[str, ...] = ()
    """Remarks are the lines after `shown` that look like the author's comments. They may also be output."""
    margin: str = ""
    """The margin is the indentation of the prompt, which has been removed from `shown`."""
    echo: bool = False
    """If true, the step is typed at a prompt, which prints the value of an expression."""
    is_doctest: bool = False
    """If true, doctest's rules apply, so a step that shows no output must print none."""
    is_table: bool = False
    """If true, the step prints tables, which are compared by cell."""
    prints_sets: bool = False
    """If true, `{1, 2}` in the step's output is a set, so its order is not compared."""
    flags: tuple[str, ...] = ()
    """These doctest flags apply, such as "+NUMBER" or "-ELLIPSIS". A later one overrides an earlier one."""
    status_is_shown: bool = False
    """If true, the next step reads this step's exit code."""
    claims: int = 0
    """The step's comments promise this many values."""
    file: str = ""
    """If the step's block has a title, its code has also been written to this file."""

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
    """The language says here whether the claim is true. With None, the judge compares the texts."""
    is_literal: bool
    """If true, `actual` could be written in place of `shown` and still be read as a claim."""
    alternatives: tuple[str, ...] = attrs.field(default=(), converter=_as_strings)
    """The claim may instead refer to one of these texts, such as a value's `str` beside its `repr`."""
    was_reached: bool = True
    line_count: int = 0
    """`rewritten` would replace this many whole lines of the block."""
    rewritten: tuple[str, ...] = attrs.field(default=(), converter=_as_strings)
    """These lines would make the claim true. They have no indentation."""


@attrs.frozen
class Error:
    """An error is the way in which a step or a program went wrong."""

    kind: Literal["exception", "exit", "stopped"]
    """Code is "stopped" when the arena ends it at a time or output limit. No page can expect that."""
    message: str
    """The message is an exception as its language prints it, or a phrase such as "exited with status 1"."""
    type: str = ""
    """For an exception, this is the unqualified name of its type."""
    line: int | None = None
    """This line of the block raised the error. None means that the line is not known."""
    trace: str = ""
    stderr: str = ""
    """For a command inside a step, this is the last line that the command wrote to stderr."""


@attrs.frozen(kw_only=True)
class Reply:
    """A reply is what an interpreter or a program did with one step."""

    stdout: str = ""
    stderr: str = ""
    error: Error | None = None
    inner_error: Error | None = None
    """An inner error is the failure of a command inside the step, which the step's own exit code hides."""
    claims: tuple[Claim, ...] = ()
    unanswered: str = ""
    """If the step was abandoned before it could print what the page shows, this text says why."""
    ended_early: bool = False
    """If true, the code exited with code 0 before its last statement."""
    late: "tuple[Late, ...]" = ()
    """These reports hold what the worker has learned about any block since its last reply.

    The exchanges of a `Ran` do not keep them.
    """


@attrs.frozen
class Exchange:
    """An exchange is one step and the reply to it."""

    step: Step
    reply: Reply


@attrs.frozen(kw_only=True)
class LineHits:
    """Line hits sort the executable lines of a block by what a line probe saw of them.

    For a quote, the numbers are line numbers of the quoted file.
    """

    executed: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()
    unknown: tuple[int, ...] = ()
    was_watched: bool = True
    reason: str = ""
    """The reason says why the lines were not watched, or why some are unknown."""


@attrs.frozen
class Missing:
    """A block raised an error because this name, module, table or file does not exist."""

    kind: Literal["name", "module", "table", "file"]
    name: str
    provider: int | None = None
    """The provider is the block that would have made the missing thing, as an index into the page's run."""
    provider_failed: bool = False
    """If true, the provider failed. Otherwise the provider was left out."""


@attrs.frozen
class Parsed:
    """The language's parser accepted the block."""

    is_fragment: bool = False
    """A fragment is valid only as a part of a larger program."""


@attrs.frozen
class Compiled:
    """The block was checked against the real library, and nothing was wrong."""

    reason: str = ""
    """The reason says why the block was not run as well."""


@attrs.frozen
class Rejected:
    """A parser or a compiler found an error in the block."""

    message: str
    line: int = 0
    detail: str = ""
    is_expected: bool = False
    """If true, the output that the page shows is this kind of error."""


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
    """A lent server refused these commands while the block ran. Each comes with the server's message."""
    omission: str = ""
    """If some steps of the block were not sent to the interpreter, this text says why."""
    lines: LineHits | None = None
    missing: Missing | None = None
    after_restart: bool = False
    """If true, the interpreter ended earlier on the page, so whatever earlier blocks made in it is gone."""
    late_errors: tuple[Error, ...] = ()
    """Late errors come from work that the block began and did not wait for, such as a thread or a timer."""


@attrs.frozen(kw_only=True)
class Late:
    """A late report comes from a worker, about a block whose code may run on after its steps have ended."""

    block: str
    """The block had this name in the requests that were sent to the worker."""
    error: Error | None = None
    claims: tuple[Claim, ...] = ()
    lines: LineHits | None = None
    """These hits are all that is known of the block's lines so far."""
    diagnostic: Compiled | Unchecked | None = None
    """The diagnostic comes from checking the code that did not run against the real library."""


@attrs.frozen
class UsedAsFile:
    """The block became a file, and a passing block read that file."""

    name: str


@attrs.frozen
class UsedAsOutput:
    """The block was compared with what the program before it printed."""


@attrs.frozen
class Promised:
    """The block quotes a file in an artifact's `runs`, and every artifact that runs the file has a result."""

    all_lines: bool = False
    """If true, every executable line must have run. Otherwise one line is enough."""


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
    """Convert JSON data back to observations.

    This does not use cattrs, whose import would slow every run that has nothing to do.
    """
    if type(data) is list:
        return tuple([from_json(item) if type(item) in _CONTAINERS else item for item in data])
    if type(data) is not dict:
        return data
    fields = {name: from_json(value) if type(value) in _CONTAINERS else value for name, value in data.items()}
    return _CLASSES[fields.pop(_CLASS)](**fields)
