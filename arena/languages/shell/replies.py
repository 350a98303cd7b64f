"""This module reads the events that the shell's worker writes to stderr, and finds the failures in them."""

import re
import signal
from typing import NamedTuple

import attrs

from arena.judge.observations import Error, Missing, Reply, Step
from arena.judge.shown_errors import shows_end_of_stderr
from arena.languages.common.reading import text_of
from arena.languages.common.syntax import descendants
from arena.languages.shell.syntax import shell_tree
from arena.regex import Regex

MUST_FAIL = "MUST_FAIL"
"""Each step of a block marked `fails` has this flag. There, a "no" from `test` or `grep` is a failure."""
JOBS_ARE_AWAITED = "JOBS_ARE_AWAITED"
"""This flag says that a later step reads the exit code of the jobs which a step starts."""

_EVENT = Regex(r"\0arena (\w+) (\d+) ([\w ]*)\0([^\0]*)\0\n")
_QUESTION = r"(?:(?:test|[ef]?grep|diff|cmp|which|let|expr|command -[vV]|\[\[?) |\(\()"
_ASSIGNMENT = r"""\w+=(?:'[^']*'|"[^"]*"|[^\s'"])* """
# With a delimiter that never comes, `read` takes all of its input, and then reports the end of it.
_READS_ALL = r"read (?:\S+ )*?-\w*d"
_IS_QUESTION = Regex(rf"(?:{_ASSIGNMENT}|command |builtin |/\S*/|\\)*(?:{_QUESTION}|{_READS_ALL})")
_HAS_CONDITION = Regex(rf"(?<![\w-]){_QUESTION}.*&&")
_PIPES_TO_COMPOUND = Regex(r"(?<!\|)\|&?\s*((while|until|for|if|case)\b|[{(])")
_IS_WAIT = Regex(r"(builtin )?wait\b")
_BROKEN_PIPE = Regex(r"broken ?pipe|EPIPE", re.IGNORECASE)
_KILLED = {128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)}
# A shell that is not interactive puts a line number in its error messages.
_LINE_NUMBER = Regex(r"^(?:bash|environment): (?:eval: )?line \d+: ", re.MULTILINE)


class _Event(NamedTuple):
    kind: str
    """worker.bash lists the kinds of event."""
    status: int
    unset: list[str]
    """These words follow a `$` in `text`, and name no variable that is set."""
    text: str
    """The text is the command as bash prints it, or the output of background jobs."""
    stderr: str
    """This was written to stderr between the previous event and this one."""


def read_reply(step: Step, reply: Reply) -> Reply:
    """Return the reply without its events, and with the errors that they show."""
    events, stderr = _split_events(reply.stderr)
    reply = attrs.evolve(reply, stdout=_LINE_NUMBER.sub("bash: ", reply.stdout), stderr=stderr)
    if reply.error and reply.error.kind == "stopped":
        return reply
    failures, last = _find_failures(step, events)
    error = reply.error
    if any(event.kind == "end" for event in events):
        if step.status_is_shown:
            failures, error = [], None
        elif error and last:
            error = attrs.evolve(error, message=error.message + _name_unset(last))
        elif not step.has_flag(MUST_FAIL):
            error = None
    if not error and all(failure.kind == "job" for failure in failures):
        # The page may show a job's output, as it may show stderr, and need not.
        stderr = "".join(event.text for event in events if event.kind == "output") + stderr
    inner_errors = [_as_error(step, failure) for failure in failures if failure is not last]
    unshown = [inner for inner in inner_errors if not shows_end_of_stderr(step, Reply(stderr=inner.stderr))]
    return attrs.evolve(
        reply, stderr=stderr, error=error, inner_error=next(iter(unshown + inner_errors), None)
    )


def _split_events(stream: str) -> tuple[list[_Event], str]:
    """Return the events in a stream, and the rest of it."""
    events = []
    position = 0
    for found in _EVENT.finditer(stream):
        before = _LINE_NUMBER.sub("bash: ", stream[position : found.start()])
        events.append(_Event(found[1], int(found[2]), found[3].split(), found[4], before))
        position = found.end()
    rest = _LINE_NUMBER.sub("bash: ", stream[position:])
    return events, "".join(event.stderr for event in events) + rest


def _find_failures(step: Step, events: list[_Event]) -> tuple[list[_Event], _Event | None]:
    """Return the commands that failed, and the one among them that gave the step its exit code."""
    failures: list[_Event] = []
    last = None
    previous = None
    previous_failure = None
    for event in events:
        if event.kind == "output" or not event.status:
            continue
        has_same_status = previous is not None and previous.status == event.status
        if event.kind == "forgive":
            if has_same_status and previous_failure:
                failures.pop()
            previous = None
            continue
        if not (previous and has_same_status and _passes_on(step, event, previous)):
            previous_failure = None if _is_answer(step, event) else event
            if previous_failure:
                failures.append(event)
        previous = event
        if event.kind == "end":
            last = previous_failure
    return failures, last


def _passes_on(step: Step, event: _Event, previous: _Event) -> bool:
    """Return whether an event only repeats the one before, as the function or subshell around it ends."""
    if event.stderr:
        return False
    # For a loop at the end of a pipeline, bash names the last command that the shell itself started.
    if (previous.kind, event.kind) == ("subshell", "command") and _PIPES_TO_COMPOUND.search(step.code):
        return True
    return (
        event.text in (previous.text, "return", "return $?")
        or _is_compound(event.text)
        or _is_source(event.text)
    )


def _is_source(command: str) -> bool:
    return command.startswith(("source ", ". "))


def _is_compound(command: str) -> bool:
    """Return whether bash reported an assignment, a subshell or a compound command in a pipeline.

    For the last of these, bash names the worker's own `eval`.
    """
    statements = shell_tree(command).named_children
    is_assignment = bool(statements) and statements[0].type.startswith("variable_assignment")
    return is_assignment or command.startswith(("( ", "builtin eval "))


def _is_answer(step: Step, event: _Event) -> bool:
    """Return whether a non-zero exit code is a command's way of answering, and no failure."""
    if event.kind == "job":
        return event.status in _KILLED or step.has_flag(JOBS_ARE_AWAITED)
    if _IS_WAIT.match(event.text):
        return event.status in _KILLED
    # A writer whose reader has stopped early, as `head` does, has not failed.
    if event.kind == "subshell" and (
        event.status == 128 + signal.SIGPIPE or _BROKEN_PIPE.search(event.stderr)
    ):
        return True
    if event.status != 1:
        return False
    if _is_compound(event.text):
        # bash triggers no trap for the left side of `&&`.
        return not event.stderr and bool(_HAS_CONDITION.search(step.code))
    # The shell itself complains of a redirection that failed, in which case the command never ran.
    return bool(_IS_QUESTION.match(event.text)) and not re.search(r"(?m)^bash: .*\n\Z", event.stderr)


def _as_error(step: Step, failure: _Event) -> Error:
    command = failure.text.partition("\n")[0]
    subject = f"`{command[:80]}`"
    if failure.kind == "job" or command.startswith("builtin wait "):
        subject = "a background job"
    elif command.startswith("builtin eval "):
        subject = "a command inside it"
    start = " ".join(command.split()[:2])
    offset = step.code.count("\n", 0, max(step.code.find(start), 0))
    said = failure.text if failure.kind == "job" else failure.stderr
    return Error(
        "exit",
        f"{subject} exited with status {failure.status}{_name_unset(failure)}",
        line=step.line + offset,
        stderr=said.strip().rpartition("\n")[2],
    )


def _name_unset(event: _Event) -> str:
    """Return a phrase about the first variable that a command expands and that is not set."""
    for node in descendants(shell_tree(event.text)) if event.unset else ():
        name = text_of(node).strip("${}")
        if node.type in ("simple_expansion", "expansion") and name in event.unset:
            return f", and ${name} is not set"
    return ""


def find_missing(reply: Reply) -> Missing | None:
    """Return the function or the variable whose absence made a step fail."""
    error = reply.inner_error or reply.error
    said = error.stderr if error and error.stderr else reply.stderr.strip().rpartition("\n")[2]
    found = re.fullmatch(r"bash: ([\w.-]+): (?:command not found|unbound variable)", said)
    found = found or re.search(r", and \$(\w+) is not set$", error.message if error else "")
    return Missing("name", found[1]) if found else None
