"""This module decides whether a page shows the error that its code ended with."""

import re
from typing import NamedTuple

from arena.judge.compare import Match, compare, compare_streams, ends_with_wildcard, says_something
from arena.judge.observations import Error, Reply, Step
from arena.regex import Regex

_HEADER = Regex(
    r"^[ |+]*(?:Exception Group )?Traceback \((?:most recent call|innermost) last\):.*", re.MULTILINE
)
# These lines stand between the exceptions of a chain or of a group.
_SEPARATOR = Regex(
    r"The above exception was the direct cause of the following exception:"
    r"|During handling of the above exception, another exception occurred:"
    r"| *\+-[-+]{3,}.*"
)
# Python appends this suggestion when it prints an error, depending on the version and the prompt.
_SUGGESTION = Regex(r"\. Did you (mean: '[\w.]+'|forget to import '\w+')\?$")
_GROUP_MARGIN = Regex(r"^ +\| ?")


class Traceback(NamedTuple):
    """A `Traceback` holds what is compared of a printed traceback. As in doctest, the stack is left out."""

    before: str
    """This output stands above the first "Traceback" header."""
    messages: list[str]
    """There is one message for each exception in the traceback, and it includes the exception's type."""
    is_group: bool

    @property
    def raised(self) -> str:
        """This is the message of the exception that ended the code.

        It is the last message, except in an exception group, whose members are printed below it.
        """
        if not self.messages:
            return ""
        groups = [message for message in self.messages if "sub-exception" in message]
        return groups[0] if self.is_group and groups else self.messages[-1]


def read_traceback(text: str) -> Traceback | None:
    """Parse the traceback in `text`, or return None if there is none."""
    header = _HEADER.search(text)
    if not header:
        return None
    is_group = "Exception Group Traceback" in text
    messages: list[list[str]] = []
    in_stack = True
    for written in text[header.end() :].split("\n"):
        line = _GROUP_MARGIN.sub("", written) if is_group else written
        if _HEADER.match(written) or _SEPARATOR.fullmatch(written.rstrip()):
            in_stack = True
        elif not in_stack:
            messages[-1].append(line)
        elif re.match(r"\w", line):
            in_stack = False
            messages.append([line])
    return Traceback(text[: header.start()], ["\n".join(lines).rstrip() for lines in messages], is_group)


def compare_error(step: Step, reply: Reply) -> Match | None:
    """Return how the page shows the reply's error, or None. A wildcard alone never stands for an error."""
    shown = "\n".join(step.shown)
    error = reply.error
    if not error or error.kind == "stopped" or not says_something(shown):
        return None
    if error.type:
        return _compare_exception(shown, step, reply, error)
    printed = read_traceback(reply.stderr)
    if printed and printed.messages:
        # A separate process reports an exception only by printing it.
        raised = Error("exception", printed.raised, _type_of(printed.raised), trace=reply.stderr)
        match = _compare_exception(shown, step, reply, raised)
        if match:
            return match
    if not shows_end_of_stderr(step, reply):
        return None
    return compare_streams(shown, reply, step)


def shows_end_of_stderr(step: Step, reply: Reply) -> bool:
    """Return whether the page shows the end of the last line that a command wrote to stderr."""
    last_line = reply.stderr.strip().rpartition("\n")[2].strip()
    if not last_line:
        return False
    for line in map(str.strip, step.shown):
        if line == last_line:
            return True
        if not ends_with_wildcard(line) and compare(line, last_line):
            return True
    return False


def _type_of(message: str) -> str:
    """Return the unqualified type in a message such as "shop.Sold: no pears"."""
    return re.split(r"[:\s]", message, maxsplit=1)[0].rpartition(".")[2]


def _compare_exception(shown: str, step: Step, reply: Reply, error: Error) -> Match | None:
    traceback = read_traceback(shown)
    message = traceback.raised if traceback else shown
    if not re.search(rf"\b{re.escape(error.type)}\b", message):
        return None
    if step.has_flag("IGNORE_EXCEPTION_DETAIL") and _type_of(message) == error.type:
        return Match.WILDCARD
    if not traceback:
        # A database client prints further lines about its error, of which the page may show any.
        is_shown = any(compare(line, error.message, step) for line in step.shown if error.type in line)
        match = compare_streams(shown, reply, step) if is_shown else None
        return match or compare(shown, reply.stdout + error.message, step)
    if traceback.before.strip() and not compare_streams(traceback.before.rstrip(), reply, step):
        return None
    if len(traceback.messages) > 1 and not _shows_whole_chain(traceback, step, error):
        return None
    return _compare_message(message, error.message, step)


def _compare_message(shown: str, actual: str, step: Step) -> Match | None:
    """Compare two exceptions. The page may leave out the module of the type."""
    if bool(_SUGGESTION.search(shown)) != bool(_SUGGESTION.search(actual)):
        shown, actual = _SUGGESTION.sub("", shown), _SUGGESTION.sub("", actual)
    unqualified = actual[actual.find(_type_of(actual)) :]
    return compare(shown, actual, step) or compare(shown, unqualified, step)


def _shows_whole_chain(shown: Traceback, step: Step, error: Error) -> bool:
    """Return whether each exception of a shown chain or group was really in it, in that order."""
    printed = read_traceback(error.trace)
    remaining = iter(printed.messages if printed else ())
    for message in shown.messages:
        if not any(_compare_message(message, actual, step) for actual in remaining):
            return False
    return True
